"""The search for the lowest minimum.

From each minimum that is nearly as low as the lowest, three kinds of new start are tried:

1. One parameter on its other side, where a lower bound of the objective dips (`screen`).
2. One free factor at zero, or much larger, if it is strongly coupled to other parameters (`coupling`).
   Likewise for huge uncertainties.
3. Random points, if there is any sign of further valleys, or the model is small and its variations are
   rough. The more valleys turn up, the more are tried.

A likelihood that shows none of these signs costs one descent.
"""

from math import exp, inf, sqrt

from limitflow.engine.kernels.coupling import factor_coupling, nuisance_coupling, release_factors
from limitflow.engine.kernels.dense import copy
from limitflow.engine.kernels.descent import descend
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import curvature_times
from limitflow.engine.kernels.rates import differentiate
from limitflow.engine.kernels.screen import ON_ROOT, screen
from limitflow.engine.kernels.state import MOST_VALLEYS, Arrays, Scratch
from limitflow.engine.kernels.valleys import SAME_DEPTH, add_valley, is_known, queue_start, take_start

#: How far a search goes: nowhere, the screen's starts, few random starts, or many.
NEAREST, SCREENED, TOY, THOROUGH = range(4)

#: The search goes on from minima up to this far above the lowest, in half the deviance.
WINDOW = 2.0
#: The bound neglects products of two variations, so a dip to this height is tried too.
SLACK = 0.3
#: A new start is followed to this tolerance at first.
ROUGH = 1e-4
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
#: The `steepness` of a normsys that may trade places with another, and the events in a loose constraint.
STEEP_NORMSYS, LOOSE_CONSTRAINT = 2.0, 0.3


@kernel
def find_minimum(
    m: Arrays, w: Scratch, tolerance: float, held: int, search: int
) -> tuple[float, float, bool]:
    """Fit from `theta` into `best`. Return half the deviance, and its slope in the parameter `held`.

    Also say whether a start other than the screen's led to a new valley.
    """
    w.valley_count[0] = w.start_count[0] = 0
    lowest = descend(m, w, tolerance, inf, -1)
    slope = _keep_best(m, w, held)
    if search == NEAREST or not lowest < inf:
        return lowest, slope, False
    rugged = _visit(m, w, lowest, lowest, search)
    surprised = False
    random_starts, state = 0, 1 + int(1e3 * lowest % 1e6)  # other places for each fit
    for _ in range(MOST_DESCENTS):
        if w.start_count[0] > 0:
            moved, move = take_start(m, w)
            if not _may_lead_elsewhere(m, w, moved, move, lowest):
                continue
        elif rugged and random_starts < _random_starts(m, w, search):
            # Every third goes far, and farther if the fit is poor enough to pay for large pulls.
            far = min(max(sqrt(abs(2.0 * lowest)), 2.5), 5.0) * (random_starts % 3 == 2)
            moved, state, random_starts = -1, _scatter(m, w, state, far), random_starts + 1
        else:
            break
        value = descend(m, w, max(tolerance, ROUGH), lowest + WINDOW, moved)
        is_lowest = value < lowest - SAME_DEPTH
        if is_lowest and tolerance < ROUGH:
            value = descend(m, w, tolerance, inf, -1)
        if is_lowest and value < lowest:
            lowest, slope = value, _keep_best(m, w, held)
        elif not value < lowest + WINDOW or is_known(w, value) or w.valley_count[0] == MOST_VALLEYS:
            continue
        rugged |= _visit(m, w, value, lowest, search)
        surprised |= moved < 0 or m.reach[moved] == 0.0
    return lowest, slope, surprised


@kernel
def _may_lead_elsewhere(m: Arrays, w: Scratch, k: int, move: float, lowest: float) -> bool:
    """Let the others adapt to a moved parameter. Say whether it is worth letting that one go too.

    It is not for a free factor whose profile has only become steeper, as a parabola does.
    """
    lower, upper = w.lower[k], w.upper[k]
    w.lower[k] = w.upper[k] = w.theta[k]
    height = descend(m, w, ADAPTED, lowest, -1) - lowest
    w.lower[k], w.upper[k] = lower, upper
    if m.reach[k] > 0.0 or m.roots > 0 or not height > WINDOW:
        return height < inf
    return height < inf and height > CONVEX * _profile_slope(m, w, k) * move


@kernel
def _profile_slope(m: Arrays, w: Scratch, k: int) -> float:
    """Stiff directions leave noise in the gradient, which the last step would remove."""
    curvature_times(m, w, w.step, w.product, False)
    return w.gradient[k] + w.product[k]


@kernel
def _keep_best(m: Arrays, w: Scratch, held: int) -> float:
    """Copy `theta` into `best`, and return the slope of the profile in `held`."""
    copy(w.best, w.theta, m.parameters)
    return _profile_slope(m, w, held) if held >= 0 else 0.0


@kernel
def _visit(m: Arrays, w: Scratch, value: float, lowest: float, search: int) -> bool:
    """Record the minimum at `theta`, queue the starts around it, and say whether it calls for random ones."""
    add_valley(m, w, value)
    if m.is_linear:
        return False
    _settle_pulls(m, w)
    gain = screen(m, w, value, lowest - value + SLACK)
    if value < lowest + SLACK and search != SCREENED:
        _queue_extremes(m, w)
    if value > lowest or search == SCREENED:
        return False
    scale = CHEAP if m.is_small and search == THOROUGH else 1.0
    coupling = _queue_factors(m, w, scale * MOVED_COUPLING)
    if search == TOY and not m.is_small:
        return False
    if search == THOROUGH and m.is_rough:
        return True
    threshold = scale * RUGGED_COUPLING
    return gain > RUGGED_GAIN or coupling > threshold or nuisance_coupling(m, w) > threshold


@kernel
def _queue_extremes(m: Arrays, w: Scratch) -> None:
    """Queue the starts that only huge uncertainties call for."""
    for i in range(m.roots):
        k, alpha = m.norm_parameter[m.root_factor[i]], m.root_alpha[i]
        if w.lower[k] < alpha < w.upper[k] and abs(w.theta[k] - alpha) > ON_ROOT:
            queue_start(w, k, alpha)
    for k in range(m.shared if m.roots > 0 else 0):  # another normsys may raise the same sample for less
        if w.steepness[k] > STEEP_NORMSYS and abs(w.theta[k]) > 0.5 and w.lower[k] < 0.0 < w.upper[k]:
            queue_start(w, k, 0.0)
    for i in range(m.terms - m.bins):  # at zero, a barely constrained factor hides its sample's variations
        k = m.first_poisson + i
        is_idle = w.counts[m.bins + i] == 0.0 and w.theta[k] < 1.0 and w.slope[m.local_bin[k]] < 0.0
        if is_idle and m.tau[i] < LOOSE_CONSTRAINT and w.upper[k] > w.lower[k]:
            queue_start(w, k, min(0.5 / m.tau[i], w.upper[k]))


@kernel
def _settle_pulls(m: Arrays, w: Scratch) -> None:
    """Make the derivatives those of the true slopes. A fit that starts at a stationary point has none yet."""
    miss = size = 0.0
    for b in range(m.bins):
        miss += abs((w.pull[b] - w.slope[b]) * w.rates[b])
        size += abs(w.slope[b] * w.rates[b])
    if miss > 0.03 * size:
        copy(w.pull, w.slope, m.bins)
        differentiate(m, w)


@kernel
def _queue_factors(m: Arrays, w: Scratch, least_coupling: float) -> float:
    """Try each coupled factor at zero, where it doubles the rates, and where it dwarfs them.

    Return the strongest coupling.
    """
    release_factors(m, w)
    strongest = 0.0
    for i in range(m.free_factors):
        k = m.free_factor[i]
        if w.lower[k] == w.upper[k]:
            continue
        coupling, here = factor_coupling(m, w, i), w.theta[k]
        strongest = max(strongest, coupling)
        if coupling > least_coupling:
            doubling = _doubling(m, w, k)
            for place in (0.0, here + doubling, here + 6.0 * doubling):
                inside = min(max(place, w.lower[k]), w.upper[k])
                if inside != here:
                    queue_start(w, k, inside)
        elif m.scales_root[i] and w.lower[k] < 0.0:  # at zero it sets the yield as freely as a root does
            queue_start(w, k, 0.0)
    return strongest


@kernel
def _doubling(m: Arrays, w: Scratch, k: int) -> float:
    """Return the step of a factor that doubles the rates where it matters most."""
    total = information = 1e-100
    for b in range(m.bins):
        slope = w.jacobian[b * m.shared + k]
        total += abs(slope)
        information += slope * slope / max(w.rates[b], 1e-9)
    return total / information


@kernel
def _random_starts(m: Arrays, w: Scratch, search: int) -> int:
    further_valleys = w.valley_count[0] - 1
    if search == TOY:
        return 1 + further_valleys
    return m.random_starts + RANDOM_STARTS_PER_VALLEY * further_valleys


@kernel
def _scatter(m: Arrays, w: Scratch, state: int, least_reach: float) -> int:
    """Set `theta` to a pseudo-random start, and return the generator's new state.

    Half of the free factors stay. The others go to zero, or to between 1/20 and 4 times their doubling.
    """
    copy(w.theta, w.best, m.parameters)
    for k in range(m.shared):
        state = state * 48271 % 2147483647  # Park and Miller
        uniform, place = state / 2**30 - 1.0, w.theta[k]
        if m.reach[k] > 0.0:
            place = w.centre[k] + max(m.reach[k], least_reach) * uniform
        elif w.stiffness[k] == 0.0 and uniform > 0.0:
            place = _doubling(m, w, k) * exp(6.0 * uniform - 4.5) * (uniform > 0.25)
        w.theta[k] = min(max(place, w.lower[k]), w.upper[k])
    return state
