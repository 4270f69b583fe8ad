"""Steps that stop where a yield meets its floor.

A floor replaces a quantity x by max(x, 0). If the data ask for less of it, the objective has a V-shaped
kink there, on which the minimum may lie. Newton's quadratic model would step across, again and again.
So the step minimises that model plus the exact kinks, with x taken as linear in the parameters. Each
kink then adds a force along the gradient of its x, anywhere between the slopes of its two sides.
"""

from limitflow.arrays import Floats
from limitflow.engine.kernels.dense import add_scaled, clear, dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.rates import TAPER, normsys_polynomial
from limitflow.engine.kernels.roots import response_to_factor
from limitflow.engine.kernels.state import MOST_KINKS, Arrays, Scratch
from limitflow.engine.kernels.step import newton_step
from limitflow.engine.kernels.structs import tail
from limitflow.engine.kernels.structured import solve

MAX_ROUNDS = 4
MAX_SWEEPS = 50


@kernel
def stop_at_kinks(m: Arrays, w: Scratch, damping: float, is_stuck: bool) -> tuple[int, float]:
    """Redo a `newton_step` with the forces of the kinks that it crosses, which also enter `gradient`.

    Return the number of kinks, and what they add to the gain that the step promises.
    """
    kinks = 0
    for _ in range(MAX_ROUNDS):
        known = kinks
        for floor in range(m.floored_cells + m.floored_factors):
            if kinks < MOST_KINKS and _is_new(w, floor, known) and _add_if_crossed(m, w, floor, kinks):
                kinks += 1
        if kinks == known:
            break
        _balance_forces(m, w, kinks)
    if kinks == 0:
        return 0, 0.0
    _add_forces(m, w, kinks, 1.0)
    newton_step(m, w, damping, True)
    for _ in range(MAX_ROUNDS * is_stuck):  # the first step ran into bounds that this one may not reach
        _add_forces(m, w, kinks, -1.0)
        for i in range(kinks):
            solve(m, w, tail(w.kink_normal, i * m.parameters), tail(w.kink_response, i * m.parameters))
        _balance_forces(m, w, kinks)
        _add_forces(m, w, kinks, 1.0)
        newton_step(m, w, damping, True)
    return kinks, -dot(w.kink_force, w.kink_distance, kinks)


@kernel
def _add_forces(m: Arrays, w: Scratch, kinks: int, sign: float) -> None:
    for i in range(kinks):
        add_scaled(w.gradient, sign * w.kink_force[i], tail(w.kink_normal, i * m.parameters), m.parameters)


@kernel
def _is_new(w: Scratch, floor: int, kinks: int) -> bool:
    repeats = 0
    for i in range(kinks):
        repeats += w.kink_floor[i] == floor
    return repeats == 0


@kernel
def _add_if_crossed(m: Arrays, w: Scratch, floor: int, i: int) -> bool:
    """Make a floor kink number `i`, if the data press onto it and `step` passes it."""
    n = m.parameters
    normal, response = tail(w.kink_normal, i * n), tail(w.kink_response, i * n)
    if floor < m.floored_cells:
        distance, pressure = _cell_crossing(m, w, floor, normal)
    else:
        distance, pressure = _factor_crossing(m, w, m.floored_factor[floor - m.floored_cells], normal)
    if not pressure > 0.0:
        return False
    solve(m, w, normal, response)
    w.kink_floor[i], w.kink_distance[i], w.kink_force[i] = floor, distance, 0.0
    w.kink_least[i], w.kink_most[i] = (-pressure, 0.0) if distance > 0.0 else (0.0, pressure)
    return dot(normal, response, n) > 0.0


@kernel
def _cell_crossing(m: Arrays, w: Scratch, floor: int, normal: Floats) -> tuple[float, float]:
    """Return a cell's height above its floor, and the objective's slope in it if `step` crosses, else 0.

    If it does, `normal` gets the gradient of the height.
    """
    c, change = m.floored_cell[floor], 0.0
    height = w.unfloored[c] - m.floor[c]
    for e in range(m.shift_start[c], m.shift_start[c + 1]):
        k = m.shift_parameter[e]
        change += (m.shift_odd[e] + m.shift_even[e] * w.fold_slope[k]) * w.step[k]
    if (height > 0.0) == (height + change > 0.0):
        return height, 0.0
    clear(normal, m.parameters)
    for e in range(m.shift_start[c], m.shift_start[c + 1]):
        k = m.shift_parameter[e]
        normal[k] += m.shift_odd[e] + m.shift_even[e] * w.fold_slope[k]
    return height, w.slope[m.cell_bin[c]] * w.sample_factor[m.floored_sample[floor]] * w.cell_factor[c]


@kernel
def _factor_crossing(m: Arrays, w: Scratch, e: int, normal: Floats) -> tuple[float, float]:
    """Do the same for the polynomial of a normsys. All of its taper counts as lying on the floor."""
    k = m.norm_parameter[e]
    height, change, _ = normsys_polynomial(m, e, w.theta[k])
    after = height + change * w.step[k]
    if abs(w.theta[k]) >= 1.0 or (after > 0.0 if height > TAPER else after <= TAPER):
        return height, 0.0
    clear(normal, m.parameters)
    normal[k] = change
    slope, curvature = response_to_factor(m, w, e)
    if height > TAPER:
        return height, slope
    return min(height, 0.0), slope + 0.5 * curvature * after  # too much of the sample is a wall too


@kernel
def _balance_forces(m: Arrays, w: Scratch, kinks: int) -> None:
    """Set each force in turn so that `step` ends on its kink, as far as its range allows."""
    n = m.parameters
    for _ in range(MAX_SWEEPS):
        work = 0.0
        for i in range(kinks):
            normal, response = tail(w.kink_normal, i * n), tail(w.kink_response, i * n)
            miss, compliance = w.kink_distance[i] + dot(normal, w.step, n), dot(normal, response, n)
            force = min(
                max(w.kink_force[i] + miss / max(compliance, 1e-300), w.kink_least[i]), w.kink_most[i]
            )
            add_scaled(w.step, w.kink_force[i] - force, response, n)
            work += abs((force - w.kink_force[i]) * miss)
            w.kink_force[i] = force
        if work < 1e-20:
            return
