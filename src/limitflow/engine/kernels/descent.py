"""Newton's method from one start to the nearest minimum.

A step's *gain* is the fall of the objective that the quadratic model promises.
"""

from math import inf, nan

from limitflow.engine.kernels.constraints import fill_counted_rates
from limitflow.engine.kernels.dense import dot
from limitflow.engine.kernels.derivatives import differentiate_rates
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.kinks import stop_at_kinks
from limitflow.engine.kernels.line_search import line_search
from limitflow.engine.kernels.newton_matrix import damping_scale
from limitflow.engine.kernels.normsys_roots import revive_sample
from limitflow.engine.kernels.objective import TINY, differentiate_objective, objective
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import evaluate_rates
from limitflow.engine.kernels.step import is_fixed, newton_step, refine_step, within_bounds
from limitflow.engine.kernels.walls import raise_walls, remove_walls, update_walls, wall_violation
from limitflow.engine.kernels.work import Work

MOST_ITERATIONS = 300
#: A fit gives up if a step promises less than this fraction of its height above the ceiling.
HOPELESS = 0.03
#: A fit that round-off stops this close to its minimum has converged.
ROUND_OFF = 1e-6
#: With a gain above this fraction of the last, convergence is slow, and the exact Hessian takes over.
SLOW_CONVERGENCE = 0.02
#: With a gain below this fraction of the last, a large model's factors serve for another step.
FAST_CONVERGENCE = 0.3
#: The walls get stiffer unless their violation shrinks by this factor.
WALL_PROGRESS = 0.1
#: The `steepness` from which a parameter needs shorter steps than the rest.
STEEP = 20.0
#: Fractions of a step: one that calls for damping, and one that counts as no move at all.
SHORT_STEP, STUCK = 0.3, 1e-6
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING, NEGLIGIBLE_DAMPING = 0.1, 0.1 * 0.1, 100.0, 1e-3
DAMPING_GROWTH, DAMPING_DECAY = 3.0, 0.1
#: The expected n/ν stays within this factor of the actual one.
RATIO_LEEWAY = 5.0
#: The last step is taken unseen only while step² · `damping_scale` is below this.
LINEAR_STEP = 1e-4
#: And while every rate at a wall is this many margins above it.
CLEAR_OF_WALL = 1e6


@kernel
def descend(model: PackedModel, work: Work, tolerance: float, ceiling: float, released: int) -> float:
    """Move `theta` to a minimum, and return half the deviance there.

    The fit has converged when a Newton step promises less than `tolerance`. The result is NaN if it
    has not, and inf if no rates make the data possible. A fit that plainly ends above `ceiling` stops
    early. `released` is a parameter that has just been let go from a new start, or -1.
    """
    value = _begin(model, work, tolerance)
    last_gain = last_violation = inf
    damping, reuse, is_stuck, watch_floors = 0.0, False, False, model.floored_factors > 0
    for iteration in range(MOST_ITERATIONS):
        # Find the step.
        differentiate_objective(model, work)
        value = _revive_samples(model, work, released, value)
        violation, is_impossible = wall_violation(model, work)
        is_free = newton_step(model, work, damping, reuse)
        kinks, gain = stop_at_kinks(model, work, damping, is_stuck) if watch_floors else (0, 0.0)
        gain -= 0.5 * dot(work.objective.gradient, work.step.change, model.parameters)
        if iteration == 0 and gain > 1.0 and _is_steep(model, work):
            damping = FIRST_DAMPING
            continue

        # Stop if there is nothing left to gain.
        if not abs(gain) < inf:
            return nan
        is_undamped, released = damping == 0.0, -1
        is_settled = abs(gain) < tolerance and is_undamped
        if is_settled and violation < tolerance and not is_impossible:
            _take_last_step(model, work, tolerance)
            return value - max(gain, 0.0)
        if 0.0 < gain < HOPELESS * (value - ceiling) and is_undamped and iteration > 0:
            return value - gain

        # Take it.
        is_plain = is_free and kinks == 0 and is_undamped
        if is_plain and iteration > 1 and max(tolerance, SLOW_CONVERGENCE * last_gain) < gain < 1.0:
            refine_step(model, work)
        # After a step of under a standard deviation per parameter, the factors are still a good guide.
        reuse = model.is_large > 0 and is_plain and gain < min(model.parameters, FAST_CONVERGENCE * last_gain)
        reuse = reuse and work.walls.count[0] == 0 and not _is_steep(model, work)
        value, length = line_search(model, work, value)

        # Learn from how far it went.
        last_gain, reuse, is_stuck = gain, reuse and length == 1.0, is_stuck or length < STUCK
        if length < 1.0 and not watch_floors and model.floors > 0:
            watch_floors, length = True, max(length, 1e-9)  # a floor may be to blame, so this is no failure
        damping = _next_damping(model, work, damping, length, gain)
        if length == 0.0 and abs(gain) > max(tolerance, ROUND_OFF):
            return nan
        if length == 0.0 and is_undamped and violation < ROUND_OFF and not is_impossible:
            return value
        _update_expectations(model, work, length)
        if (violation > 0.0 or is_impossible) and (is_settled or gain < violation or length == 0.0):
            if not update_walls(work, violation > WALL_PROGRESS * last_violation):
                return inf
            value, last_gain, last_violation = objective(model, work), inf, violation
        if is_impossible and remove_walls(work):
            value = objective(model, work)
        differentiate_rates(model, work)
    return nan


@kernel
def _begin(model: PackedModel, work: Work, tolerance: float) -> float:
    """Expect every rate to end at its count, and return the objective at the start."""
    for t in range(model.terms):
        work.objective.expected_ratio[t] = 1.0
        work.objective.expected_slope[t] = 1.0 * (work.inputs.counts[t] == 0.0)
    for b in range(model.poisson_bins, model.bins):
        work.objective.expected_slope[b] = 0.0
    evaluate_rates(model, work)
    differentiate_rates(model, work)
    raise_walls(model, work, tolerance)
    return objective(model, work)


@kernel
def _revive_samples(model: PackedModel, work: Work, released: int, value: float) -> float:
    for _ in range(model.floored_factors):
        if not revive_sample(model, work, released):
            break
        evaluate_rates(model, work)
        value = objective(model, work)
        differentiate_rates(model, work)
        differentiate_objective(model, work)
    return value


@kernel
def _next_damping(model: PackedModel, work: Work, damping: float, length: float, gain: float) -> float:
    if length < SHORT_STEP or (length < 1.0 and _is_steep(model, work)):
        return min(max(DAMPING_GROWTH * damping, LEAST_DAMPING), MOST_DAMPING)
    return DAMPING_DECAY * damping if min(damping, gain) > NEGLIGIBLE_DAMPING else 0.0


@kernel
def _take_last_step(model: PackedModel, work: Work, tolerance: float) -> None:
    """Take it unseen, unless it is long, moves the rates too far, or could turn a tiny one negative."""
    step, walls, rate_chi2 = work.step, work.walls, 0.0
    for b in range(model.bins):
        rate_chi2 += work.objective.weight[b] * step.rate_change[b] * step.rate_change[b]
    risks = int(rate_chi2 > 4.0 * tolerance)
    for i in range(walls.count[0]):
        risks += work.rates.total[walls.bins[i]] < CLEAR_OF_WALL * walls.margin[walls.bins[i]]
    for k in range(model.parameters):
        risks += step.change[k] * step.change[k] * damping_scale(work, k) > LINEAR_STEP
    for k in range(0 if risks else model.parameters):
        work.theta[k] = within_bounds(work, k, work.theta[k] + step.change[k])


@kernel
def _is_steep(model: PackedModel, work: Work) -> bool:
    steepest = 0.0
    for k in range(model.shared):
        steepest = max(steepest, 0.0 if is_fixed(work, k) else work.derivatives.steepness[k])
    return steepest > STEEP


@kernel
def _update_expectations(model: PackedModel, work: Work, length: float) -> None:
    """Advance each term's expected slope along the step, as a primal-dual method does with its duals."""
    terms, step = work.objective, work.step
    fill_counted_rates(model, step.change, step.rate_change)
    for t in range(model.terms):
        predicted = terms.slope[t] + terms.weight[t] * step.rate_change[t]
        slope = terms.expected_slope[t] + length * (predicted - terms.expected_slope[t])
        actual = work.inputs.counts[t] / max(terms.effective_rate[t], TINY)
        terms.expected_ratio[t] = min(max(1.0 - slope, (1.0 / RATIO_LEEWAY) * actual), RATIO_LEEWAY * actual)
        terms.expected_slope[t] = 1.0 - terms.expected_ratio[t] if actual > 0.0 else slope
