"""Steps that stop where a yield meets its floor.

A floor replaces a quantity x by max(x, 0). If the data ask for less of it, the objective has a V-shaped
kink there, on which the minimum may lie. Newton's quadratic model would step across, again and again.
So the step minimises that model plus the exact kinks, with x taken as linear in the parameters. Each kink
then adds a multiple of the gradient of its x, anywhere between the slopes of its two sides: a subgradient.
"""

from limitflow.engine.kernels.dense import add_scaled, clear, dot
from limitflow.engine.kernels.interpolation import TAPER, polynomial_at, shift_slope
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.newton_matrix import solve
from limitflow.engine.kernels.normsys_roots import response_to_factor
from limitflow.engine.kernels.objective import TINY
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.step import newton_step
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import MOST_KINKS, KinkWork, Work
from limitflow.foundation.arrays import Floats

MOST_KINK_ROUNDS = 4
MOST_SWEEPS = 50
#: The multipliers have settled when a sweep over them gains less than this.
SETTLED_MULTIPLIERS = 1e-20


@kernel
def stop_at_kinks(model: PackedModel, work: Work, damping: float, is_stuck: bool) -> tuple[int, float]:
    """Redo a `newton_step` with the subgradients of the kinks that it crosses, which also enter `gradient`.

    Return the number of kinks, and what they add to the gain that the step promises.
    """
    n, kinks, count = model.parameters, work.kinks, 0
    for _ in range(MOST_KINK_ROUNDS):
        known = count
        for floor in range(model.floors):
            if (
                count < MOST_KINKS
                and _is_new(kinks, floor, known)
                and _add_if_crossed(model, work, floor, count)
            ):
                count += 1
        if count == known:
            break
        _solve_multipliers(model, work, count)
    if count == 0:
        return 0, 0.0
    _add_subgradients(model, work, count, 1.0)
    newton_step(model, work, damping, True)
    for _ in range(MOST_KINK_ROUNDS * is_stuck):  # the first step ran into bounds that this one may not reach
        _add_subgradients(model, work, count, -1.0)
        for i in range(count):
            solve(model, work, rest(kinks.normal, i * n), rest(kinks.response, i * n))
        _solve_multipliers(model, work, count)
        _add_subgradients(model, work, count, 1.0)
        newton_step(model, work, damping, True)
    return count, -dot(kinks.multiplier, kinks.distance, count)


@kernel
def _add_subgradients(model: PackedModel, work: Work, count: int, sign: float) -> None:
    n, kinks = model.parameters, work.kinks
    for i in range(count):
        add_scaled(work.objective.gradient, sign * kinks.multiplier[i], rest(kinks.normal, i * n), n)


@kernel
def _is_new(kinks: KinkWork, floor: int, count: int) -> bool:
    repeats = 0
    for i in range(count):
        repeats += kinks.floor[i] == floor
    return repeats == 0


@kernel
def _add_if_crossed(model: PackedModel, work: Work, floor: int, i: int) -> bool:
    """Make a floor kink number `i`, if the objective falls towards it and the step passes it."""
    n, kinks = model.parameters, work.kinks
    normal, response = rest(kinks.normal, i * n), rest(kinks.response, i * n)
    if floor < model.floored_cells:
        distance, slope = _cell_crossing(model, work, floor, normal)
    else:
        distance, slope = _factor_crossing(
            model, work, model.floored_factor[floor - model.floored_cells], normal
        )
    if not slope > 0.0:
        return False
    solve(model, work, normal, response)
    kinks.floor[i], kinks.distance[i], kinks.multiplier[i] = floor, distance, 0.0
    kinks.least_multiplier[i], kinks.most_multiplier[i] = (-slope, 0.0) if distance > 0.0 else (0.0, slope)
    return dot(normal, response, n) > 0.0


@kernel
def _cell_crossing(model: PackedModel, work: Work, floor: int, normal: Floats) -> tuple[float, float]:
    """Return a cell's height above its floor, and the objective's slope in it if the step crosses, else 0.

    If it does, `normal` gets the gradient of the height.
    """
    c, rates, change = model.floored_cell[floor], work.rates, 0.0
    height = rates.unfloored_shape[c] - model.floor[c]
    for e in range(model.shift_start[c], model.shift_start[c + 1]):
        change += shift_slope(model, work, e) * work.step.change[model.shift_parameter[e]]
    if (height > 0.0) == (height + change > 0.0):
        return height, 0.0
    clear(normal, model.parameters)
    for e in range(model.shift_start[c], model.shift_start[c + 1]):
        normal[model.shift_parameter[e]] += shift_slope(model, work, e)
    slope = work.objective.slope[model.cell_bin[c]]
    return height, slope * rates.sample_factor[model.floored_sample[floor]] * rates.cell_factor[c]


@kernel
def _factor_crossing(model: PackedModel, work: Work, e: int, normal: Floats) -> tuple[float, float]:
    """Do the same for the polynomial of a normsys. All of its taper counts as lying on the floor."""
    k = model.norm_parameter[e]
    height, change, _ = polynomial_at(model, e, work.theta[k])
    after = height + change * work.step.change[k]
    if abs(work.theta[k]) >= 1.0 or (after > 0.0 if height > TAPER else after <= TAPER):
        return height, 0.0
    clear(normal, model.parameters)
    normal[k] = change
    slope, curvature = response_to_factor(model, work, e)
    if height > TAPER:
        return height, slope
    return min(height, 0.0), slope + 0.5 * curvature * after  # too much of the sample stops the step too


@kernel
def _solve_multipliers(model: PackedModel, work: Work, count: int) -> None:
    """Set each in turn so that the step ends on its kink, as far as its range allows (Gauss-Seidel)."""
    n, kinks = model.parameters, work.kinks
    for _ in range(MOST_SWEEPS):
        progress = 0.0
        for i in range(count):
            normal, response, old = (
                rest(kinks.normal, i * n),
                rest(kinks.response, i * n),
                kinks.multiplier[i],
            )
            miss = kinks.distance[i] + dot(normal, work.step.change, n)
            wanted = old + miss / max(dot(normal, response, n), TINY)
            new = kinks.multiplier[i] = min(max(wanted, kinks.least_multiplier[i]), kinks.most_multiplier[i])
            add_scaled(work.step.change, old - new, response, n)
            progress += abs((new - old) * miss)
        if progress < SETTLED_MULTIPLIERS:
            return
