"""The search for the lowest minimum.

From each minimum that is nearly as low as the lowest, three kinds of new start are tried:

1. One parameter on its other side, where a lower bound of the objective dips (`screen`).
   Likewise along a parameter whose formulas are not monotonic (`formula_valleys`).
2. One free factor at zero, or much larger, if it is strongly coupled to other parameters (`coupling`).
   Likewise for huge uncertainties.
3. Random points, if there is any sign of further valleys, or the model is small and its variations are
   rough. The more valleys turn up, the more are tried.

A likelihood that shows none of these signs costs one descent.
"""

from math import exp, inf, sqrt

from limitflow.engine.kernels.coupling import factor_coupling, nuisance_coupling, unpin_factors
from limitflow.engine.kernels.dense import copy
from limitflow.engine.kernels.derivatives import differentiate_rates, jacobian_row
from limitflow.engine.kernels.descent import descend
from limitflow.engine.kernels.formula_valleys import queue_formula_valleys
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import hessian_times
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.screen import ON_ROOT, screen
from limitflow.engine.kernels.step import is_fixed, within_bounds
from limitflow.engine.kernels.valleys import SAME_DEPTH, add_valley, is_known, queue_start, take_start
from limitflow.engine.kernels.work import MOST_VALLEYS, Work
from limitflow.engine.minima import Search

#: The search goes on from minima up to this far above the lowest, in half the deviance.
WINDOW = 2.0
#: The screen's bound neglects products of two variations, so a dip to this height is tried too.
SLACK = 0.3
#: A new start is followed to this tolerance at first.
ROUGH_TOLERANCE = 1e-4
#: The others have adapted to a moved parameter when a step promises less than this.
ADAPTED = 0.1
#: A profile's height over its slope times the distance. It is 1/2 for a parabola, and 1 for a straight line.
CONVEX = 0.8
MOST_DESCENTS = 400
#: The coupling from which a free factor is moved, and from which random starts follow. In 50,000 fits
#: of simulated models, the weakest that hid a lower minimum was 0.18, and 99% of those were above 0.4.
MOVED_COUPLING, RUGGED_COUPLING = 0.3, 0.5
#: Where a search is cheap, it starts at this fraction of those couplings.
CHEAP = 0.25
#: What the screen's dips must promise for random starts.
RUGGED_GAIN = 0.005
RANDOM_STARTS_PER_VALLEY = 3
#: Every so many random starts go far: as far as the fit is poor enough to pay for, within this range of α.
ONE_FAR_IN, LEAST_FAR, MOST_FAR = 3, 2.5, 5.0
#: A normsys may trade places with another from this `steepness`, if its α is beyond this.
STEEP_NORMSYS, PULLED_NORMSYS = 2.0, 0.5
#: A counted constraint with a smaller τ is loose. Its parameter is tried where it expects this many events.
LOOSE_CONSTRAINT, TRIED_EVENTS = 0.3, 0.5
#: A factor dwarfs the rates after this many of its doublings.
DWARFING = 6.0
#: The derivatives are made again if the expected slopes are off by this fraction.
STALE_SLOPES = 0.03


@kernel
def find_minimum(
    model: PackedModel, work: Work, tolerance: float, held: int, search: int
) -> tuple[float, float, bool]:
    """Fit from `theta` into `best`. Return half the deviance, and its slope in the parameter `held`.

    Also say whether a start other than the screen's led to a new valley.
    """
    valleys = work.valleys
    valleys.count[0] = valleys.start_count[0] = 0
    lowest = descend(model, work, tolerance, inf, -1)
    slope = _keep_best(model, work, held)
    if search == Search.NEAREST or not lowest < inf:
        return lowest, slope, False
    is_rugged, is_surprising = _visit(model, work, lowest, lowest, search), False
    random_starts, seed = 0, 1 + int(1e3 * lowest % 1e6)  # other places for each fit
    for _ in range(MOST_DESCENTS):
        if valleys.start_count[0] > 0:
            moved, move = take_start(model, work)
            if not _may_lead_elsewhere(model, work, moved, move, lowest):
                continue
        elif is_rugged and random_starts < _random_starts(model, work, search):
            random_starts += 1
            far = min(max(sqrt(abs(2.0 * lowest)), LEAST_FAR), MOST_FAR) * (random_starts % ONE_FAR_IN == 0)
            moved, seed = -1, _scatter(model, work, seed, far)
        else:
            break
        value = descend(model, work, max(tolerance, ROUGH_TOLERANCE), lowest + WINDOW, moved)
        is_lowest = value < lowest - SAME_DEPTH
        if is_lowest and tolerance < ROUGH_TOLERANCE:
            value = descend(model, work, tolerance, inf, -1)
        if is_lowest and value < lowest:
            lowest, slope = value, _keep_best(model, work, held)
        elif not value < lowest + WINDOW or is_known(valleys, value) or valleys.count[0] == MOST_VALLEYS:
            continue
        is_rugged |= _visit(model, work, value, lowest, search)
        is_surprising |= moved < 0 or model.reach[moved] == 0.0
    return lowest, slope, is_surprising


@kernel
def _may_lead_elsewhere(model: PackedModel, work: Work, k: int, move: float, lowest: float) -> bool:
    """Let the others adapt to a moved parameter. Say whether it is worth letting that one go too.

    It is not for a free factor whose profile has only become steeper, as a parabola does.
    """
    for i in range(model.turning):
        if model.turning_parameter[i] == k:  # its start lies beside a valley that may be narrow
            return True
    inputs = work.inputs
    lower, upper = inputs.lower[k], inputs.upper[k]
    inputs.lower[k] = inputs.upper[k] = work.theta[k]
    height = descend(model, work, ADAPTED, lowest, -1) - lowest
    inputs.lower[k], inputs.upper[k] = lower, upper
    if model.reach[k] > 0.0 or model.roots > 0 or not height > WINDOW:
        return height < inf
    return height < inf and height > CONVEX * _profile_slope(model, work, k) * move


@kernel
def _profile_slope(model: PackedModel, work: Work, k: int) -> float:
    """Stiff directions leave noise in the gradient, which the last step would remove."""
    hessian_times(model, work, work.step.change, work.step.product, False)
    return work.objective.gradient[k] + work.step.product[k]


@kernel
def _keep_best(model: PackedModel, work: Work, held: int) -> float:
    """Copy `theta` into `best`, and return the slope of the profile in `held`."""
    copy(work.best, work.theta, model.parameters)
    return _profile_slope(model, work, held) if held >= 0 else 0.0


@kernel
def _visit(model: PackedModel, work: Work, value: float, lowest: float, search: int) -> bool:
    """Record the minimum at `theta`, queue the starts around it, and say whether it calls for random ones."""
    add_valley(model, work, value)
    if model.is_linear:
        return False
    _use_actual_slopes(model, work)
    gain = screen(model, work, value, lowest - value + SLACK)
    if model.turning > 0:
        queue_formula_valleys(model, work, value, search == Search.THOROUGH)
    if value < lowest + SLACK and search != Search.SCREENED:
        _queue_extremes(model, work)
    if value > lowest or search == Search.SCREENED:
        return False
    scale = CHEAP if model.is_small and search == Search.THOROUGH else 1.0
    coupling = _queue_factors(model, work, scale * MOVED_COUPLING)
    if search == Search.TOY and not model.is_small:
        return False
    if search == Search.THOROUGH and model.is_rough:
        return True
    threshold = scale * RUGGED_COUPLING
    return gain > RUGGED_GAIN or coupling > threshold or nuisance_coupling(model, work) > threshold


@kernel
def _queue_extremes(model: PackedModel, work: Work) -> None:
    """Queue the starts that only huge uncertainties call for."""
    theta, lower, upper = work.theta, work.inputs.lower, work.inputs.upper
    for i in range(model.roots):
        k, alpha = model.norm_parameter[model.root_factor[i]], model.root_alpha[i]
        if lower[k] < alpha < upper[k] and abs(theta[k] - alpha) > ON_ROOT:
            queue_start(work.valleys, k, alpha)
    for k in range(model.shared if model.roots > 0 else 0):  # another normsys may raise the sample for less
        is_pulled = work.derivatives.steepness[k] > STEEP_NORMSYS and abs(theta[k]) > PULLED_NORMSYS
        if is_pulled and lower[k] < 0.0 < upper[k]:
            queue_start(work.valleys, k, 0.0)
    for i in range(model.terms - model.bins):  # at zero, a loose factor hides its sample's variations
        k = model.counted_parameter[i]
        is_idle = work.inputs.counts[model.bins + i] == 0.0 and theta[k] < 1.0
        has_excess = work.objective.slope[model.local_bin[k]] < 0.0
        if is_idle and has_excess and model.tau[i] < LOOSE_CONSTRAINT and not is_fixed(work, k):
            queue_start(work.valleys, k, min(TRIED_EVENTS / model.tau[i], upper[k]))


@kernel
def _use_actual_slopes(model: PackedModel, work: Work) -> None:
    """Weight the derivatives with them. A fit that starts at a stationary point has not done so yet."""
    terms, rates = work.objective, work.rates.total
    miss = size = 0.0
    for b in range(model.bins):
        miss += abs((terms.expected_slope[b] - terms.slope[b]) * rates[b])
        size += abs(terms.slope[b] * rates[b])
    if miss > STALE_SLOPES * size:
        copy(terms.expected_slope, terms.slope, model.bins)
        differentiate_rates(model, work)


@kernel
def _queue_factors(model: PackedModel, work: Work, least_coupling: float) -> float:
    """Try each coupled factor at zero, where it doubles the rates, and where it dwarfs them.

    Return the strongest coupling.
    """
    unpin_factors(model, work)
    strongest = 0.0
    for i in range(model.free_factors):
        k = model.free_factor[i]
        if is_fixed(work, k):
            continue
        coupling, here = factor_coupling(model, work, i), work.theta[k]
        strongest = max(strongest, coupling)
        if coupling > least_coupling:
            doubling = _doubling(model, work, k)
            for place in (0.0, here + doubling, here + DWARFING * doubling):
                if within_bounds(work, k, place) != here:
                    queue_start(work.valleys, k, within_bounds(work, k, place))
        elif model.scales_root[i] and work.inputs.lower[k] < 0.0:
            queue_start(work.valleys, k, 0.0)  # at zero it sets the yield as freely as a root does
    return strongest


@kernel
def _doubling(model: PackedModel, work: Work, k: int) -> float:
    """Return the step of a factor that doubles the rates where it matters most."""
    total = information = 1e-100
    for b in range(model.poisson_bins):
        slope = jacobian_row(model, work, b)[k]
        total += abs(slope)
        information += slope * slope / max(work.rates.total[b], 1e-9)
    return total / information


@kernel
def _random_starts(model: PackedModel, work: Work, search: int) -> int:
    further_valleys = work.valleys.count[0] - 1
    if search == Search.TOY:
        return 1 + further_valleys
    return model.random_starts + RANDOM_STARTS_PER_VALLEY * further_valleys


@kernel
def _scatter(model: PackedModel, work: Work, seed: int, least_reach: float) -> int:
    """Set `theta` to a pseudo-random start, and return the generator's new state.

    Half of the free factors stay. The others go to between 1/20 and 4 times their doubling, or a little
    below zero if they may.
    """
    copy(work.theta, work.best, model.parameters)
    for k in range(model.shared):
        seed = seed * 48271 % 2147483647  # Park and Miller
        uniform, place = seed / 2**30 - 1.0, work.theta[k]
        if model.reach[k] > 0.0:
            far = least_reach / sqrt(max(model.precision[k], 1.0))
            place = work.inputs.auxdata[k] + max(model.reach[k], far) * uniform
        elif work.objective.constraint_curvature[k] == 0.0 and uniform > 0.0:
            place = _doubling(model, work, k) * (exp(6.0 * uniform - 4.5) if uniform > 0.25 else -uniform)
        work.theta[k] = within_bounds(work, k, place)
    return seed
