"""The exact ends of intervals with likelihood-ratio or probability ordering.

The counts that outrank the observed count n form a run that starts beside n. The run grows by one
at each mu where another count ties with n, and those values are known in closed form. So no grid
in mu is needed, and no narrow island of accepted values is missed.
"""

import numpy as np
from scipy import special

from limitflow.counting.bisection import edge
from limitflow.counting.families import Family, Poisson
from limitflow.foundation.arrays import Floats


def ranked_interval(family: Family, n: float, cl: float, *, by_ratio: bool) -> tuple[float, float]:
    """Return the smallest and largest mu whose acceptance region holds the count n."""
    return _end(family, n, cl, by_ratio, -1)[0], _end(family, n, cl, by_ratio, +1)[0]


def poisson_unified(family: Poisson, n: float, cl: float) -> tuple[float, float]:
    """Return the Feldman-Cousins interval, with their rule that more background never raises its upper end.

    As the background grows, the upper end falls, except for a jump whenever a new island opens.
    The first such jump above the actual background is the highest.
    """
    lower, _ = _end(family, n, cl, True, -1)
    upper, last = _end(family, n, cl, True, +1)

    def island(background: float) -> tuple[float, bool]:
        other = Poisson(background)
        tie = _ties(other, n, np.array([last + 2.0]), True)
        return tie[0], _run_probability(other, n, last + 1.0, tie, +1)[0] < cl

    if family.background + _reach(cl) * np.sqrt(n + 1.0) > n:  # otherwise the boundary plays no part
        opening = edge(lambda b: np.asarray(not island(float(b))[1]), family.background, 1.0)
        upper = max(upper, island(float(opening))[0])
    return lower, upper


def gaussian_unified_p(x: Floats, mu: Floats) -> Floats:
    """Return the p-value of the two-sided likelihood ratio, for a mean mu >= 0 and unit width."""
    statistic = np.maximum((x - mu) ** 2 - np.minimum(x, 0.0) ** 2, 0.0)
    root = np.sqrt(statistic)
    with np.errstate(divide="ignore", invalid="ignore"):
        below = np.where(root <= mu, root, (statistic + mu**2) / (2 * mu))
    return np.asarray(special.ndtr(-root) + special.ndtr(-below))


def _end(family: Family, n: float, cl: float, by_ratio: bool, side: int) -> tuple[float, float]:
    """Return one end of the interval, and the far end of the outranking run there."""
    best = float(family.best(n))
    centre = float(family.mean(best))
    span = np.ceil(_reach(cl) * (np.sqrt(centre) + _reach(cl)))
    if side > 0:
        runs = np.arange(max(n, np.floor(centre) - span), min(centre + 2 * span, family.largest) + 1.0)
    else:
        runs = np.arange(n, max(n - 2 * span, 0.0) - 1.0, -1.0)
    longest = runs[-1]
    while (stride := runs.size // 64) > 4:  # with many counts, close in on the last accepted runs
        coarse = runs[::stride]
        starts = np.clip(_ties(family, n, coarse, by_ratio), 0.0, family.ceiling)
        i = np.flatnonzero(_run_probability(family, n, coarse, starts, side) < cl).max(initial=0)
        runs = runs[max(i - 1, 0) * stride : (i + 3) * stride]
    # The run that ends at runs[i] holds from near[i] to far[i].
    ties = _ties(family, n, runs, by_ratio)
    near = np.clip(np.where(runs == n, best, ties), 0.0, family.ceiling)
    far = np.append(near[1:], near[-1])
    if side < 0 and runs[-1] == longest:  # near the boundary, every lower count outranks n
        runs[-1] = far[-1] = 0.0
    elif side > 0 and runs[-1] == family.largest:
        far[-1] = family.ceiling
    real = far != near
    at_far = real & (_run_probability(family, n, runs, far, side) < cl)
    at_near = real & (_run_probability(family, n, runs, near, side) < cl)
    if not (accepted := np.flatnonzero(at_far | at_near)).size:
        return best, max(n, np.floor(centre) - 1.0)
    i = accepted[-1]
    if at_far[i]:
        return float(far[i]), float(runs[i])
    end = edge(
        lambda mu: _run_probability(family, n, runs[i], mu, side) < cl, near[i], far[i] - near[i], far[i]
    )
    return float(end), float(runs[i])


def _reach(cl: float) -> float:
    """Return a safe bound on the half-width of an acceptance region, in standard deviations."""
    return float(special.ndtri((1.0 + cl) / 2) + 2.0)


def _ties(family: Family, n: float, others: Floats, by_ratio: bool) -> Floats:
    """Return the mu at which each other count ranks equal with n. Ranks are linear in the tilt."""
    inner = float(family.estimate(np.clip(n, 0.5, family.largest - 0.5)))
    counts = np.append(others, n)
    score = family.log_density(counts, inner)
    if by_ratio:
        score = score - family.log_density(counts, family.best(counts))
    return family.tilt(inner, (score[-1] - score[:-1]) / np.where(others == n, 1.0, others - n))


def _run_probability(family: Family, n: float, ends: Floats | float, mu: Floats, side: int) -> Floats:
    """Return the probability of the counts from beside n up or down to `ends`."""
    tail = family.log_at_most if side > 0 else family.log_at_least
    return np.asarray(np.exp(tail(ends, mu)) - np.exp(tail(n, mu)))
