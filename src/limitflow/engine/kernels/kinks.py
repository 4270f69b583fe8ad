"""Steps that stop where a yield meets its floor.

A floor replaces a quantity x by max(x, 0), and so does a formula's max(a, b) = b + max(a - b, 0).
If the data ask for less of it, the objective has a V-shaped kink there, on which the minimum may lie.
Newton's quadratic model would step across, again and again. So the step minimises that model plus the
exact kinks, with x taken as linear in the parameters. Each kink then adds a multiple of the gradient of
its x, anywhere between the slopes of its two sides: a subgradient.
"""

from limitflow.engine.kernels.dense import add_scaled, clear, copy, dot
from limitflow.engine.kernels.formulas import fill_adjoints, fill_tangents, pull_back
from limitflow.engine.kernels.interpolation import TAPER, polynomial_at, shift_slope
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.newton_matrix import solve
from limitflow.engine.kernels.normsys_roots import response_to_factor
from limitflow.engine.kernels.objective import TINY
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.renormalisation import weighted_shape
from limitflow.engine.kernels.step import newton_step, unbounded_step
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.walls import release_walls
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
    n, kinks, count = model.parameters, work.kinks, _find_kinks(model, work)
    # A wall or a bound beyond a kink hides how the step responds to it.
    if (count > 0 or is_stuck) and (release_walls(work) or count == 0):
        unbounded_step(model, work, damping)
        count = _find_kinks(model, work)
        if count == 0:
            newton_step(model, work, damping, True)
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
        newton_step(model, work, damping, not release_walls(work))
    return count, -dot(kinks.multiplier, kinks.distance, count)


@kernel
def _find_kinks(model: PackedModel, work: Work) -> int:
    """Collect those that the step crosses, set their multipliers, and return their number."""
    n, kinks, count = model.parameters, work.kinks, 0
    if model.maxima > 0:
        fill_adjoints(model, work, work.objective.slope, kinks.node_adjoint)
    for _ in range(MOST_KINK_ROUNDS):
        known = count
        if model.maxima > 0:
            copy(kinks.node_change, work.step.change, n)
            fill_tangents(model, work, kinks.node_change)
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
    return count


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
    factor = floor - model.floored_cells
    if factor < 0:
        distance, slope = _cell_crossing(model, work, floor, normal)
    elif factor < model.floored_factors:
        distance, slope = _factor_crossing(model, work, model.floored_factor[factor], normal)
    else:
        distance, slope = _maximum_crossing(
            model, work, model.maximum[factor - model.floored_factors], normal
        )
    if not slope > 0.0:
        return False
    solve(model, work, normal, response)
    is_above = distance > 0.0 or (distance == 0.0 and not 0 <= factor < model.floored_factors)
    kinks.floor[i], kinks.distance[i], kinks.multiplier[i] = floor, distance, 0.0
    kinks.least_multiplier[i], kinks.most_multiplier[i] = (-slope, 0.0) if is_above else (0.0, slope)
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
    if (height >= 0.0) == (height + change >= 0.0):
        return height, 0.0
    clear(normal, model.parameters)
    for e in range(model.shift_start[c], model.shift_start[c + 1]):
        normal[model.shift_parameter[e]] += shift_slope(model, work, e)
    s = model.floored_sample[floor]
    slope = work.objective.slope[model.cell_bin[c]] * rates.sample_factor[s] * rates.cell_factor[c]
    if model.kept_total[s] > 0.0:  # what this cell gains, the others lose
        slope -= weighted_shape(model, work, s, work.objective.slope) / model.kept_total[s]
        slope *= work.renormalisation.scale[s]
    return height, slope


@kernel
def _maximum_crossing(model: PackedModel, work: Work, n: int, normal: Floats) -> tuple[float, float]:
    """Do the same for the difference of the two sides of a `max`."""
    kinks, left, right = work.kinks, model.left[n], model.right[n]
    height, change = work.theta[left] - work.theta[right], kinks.node_change[left] - kinks.node_change[right]
    if (height >= 0.0) == (height + change >= 0.0):
        return height, 0.0
    clear(kinks.node_normal, model.parameters + model.nodes)
    kinks.node_normal[left], kinks.node_normal[right] = 1.0, -1.0
    pull_back(model, work, kinks.node_normal)
    copy(normal, kinks.node_normal, model.parameters)
    return height, kinks.node_adjoint[model.parameters + n]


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
