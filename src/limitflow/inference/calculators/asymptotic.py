"""The formulae of Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554.

With s the root of the statistic on background Asimov data, and t the data's distance from the
background in standard deviations (positive for a deficit), CLs+b = Φ(-t - s) and CLb = Φ(-t).
A limit is inf if no signal is large enough, as when an uncertainty of its own can cancel it.
"""

from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np
import scipy

from limitflow.foundation.arrays import Floats
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.inversion import solve_rising
from limitflow.inference.normal import log_tail, z_value
from limitflow.inference.profile import solved_on
from limitflow.inference.statistics import Statistic

#: Where a formula turns, so many values are tested, up to so many times the first limit.
_TURN_PROBES, _TURNS_WITHIN = 40, 1000.0
#: The same where an envelope has further shapes.
_ENVELOPE_PROBES = 10, 4.0


def distances(roots: Floats, q_asimov: float, statistic: Statistic) -> Floats:
    """Return t for signed roots of the statistic. Beyond the Asimov value, q̃ is linear in t."""
    s = sqrt(q_asimov)
    if not statistic.is_bounded or s == 0.0:
        return roots - s
    return np.where(roots > s, (roots**2 - q_asimov) / (2.0 * s), roots - s)


def log_p_values(q: float, q_asimov: float, statistic: Statistic) -> tuple[float, float]:
    """Return ln CLs+b and ln CLb."""
    if q == inf or q_asimov == inf:
        return -inf, 0.0
    t = float(distances(np.sqrt(q), q_asimov, statistic))
    return log_tail(t + sqrt(q_asimov)), log_tail(t)


def observed_log_p(tested: Hypotheses, mu: float) -> tuple[float, float]:
    q_asimov = tested.background.rise(mu)[0]
    return log_p_values(tested.exclusion_statistic(mu)[0], q_asimov, tested.statistic)


def expected_log_p(tested: Hypotheses, mu: float, sigmas: float) -> tuple[float, float]:
    """Return ln CLs+b and ln CLb for data that lie `sigmas` above the background."""
    return log_tail(sqrt(tested.background.rise(mu)[0]) - sigmas), log_tail(-sigmas)


def expected_limit(tested: Hypotheses, alpha: float, sigmas: float, *, ratio: bool = True) -> float:
    """Return the limit of data that lie `sigmas` above the background, by CLs or by CLs+b."""
    s = sigmas + z_value(log(alpha) + ratio * log_tail(-sigmas))
    if s <= 0.0:
        return tested.null
    profile = tested.background
    end = profile.crossing(s * s, profile.guess(s * s) or 0.5 * s * tested.scale, farthest=tested.farthest)
    return _outermost(tested, end, lambda mu: sqrt(profile.rise(mu)[0]) - s)


def observed_limit(tested: Hypotheses, alpha: float, *, ratio: bool = True) -> float:
    """Return the limit by CLs or by CLs+b. The latter is 0 if a deficit excludes every value."""
    statistic, median = (
        tested.statistic,
        min(tested.background.guess(4.0) or tested.scale, 1e3 * tested.scale),
    )
    best = tested.observed.best
    origin, step = max(best, tested.null), 1e-5 * median

    room = min(tested.farthest, tested.box.upper[tested.model.poi] - origin)

    def depth(q: float, q_asimov: float) -> float:  # nearly linear in mu
        log_clsb, log_clb = log_p_values(max(q, 0.0), max(q_asimov, 0.0), statistic)
        return sqrt(-2.0 * min(log_clsb - ratio * log_clb, 0.0))

    def rising(distance: float) -> tuple[float, float]:
        if distance < 1e-4 * median and not ratio:  # the statistics are lost in round-off
            return inf, 0.0
        q, slope = tested.exclusion_statistic(origin + distance)
        q_asimov, slope_asimov = tested.background.rise(origin + distance)
        value = depth(q, q_asimov)
        return value, (depth(q + step * slope, q_asimov + step * slope_asimov) - value) / step

    def solve() -> float:
        distance = solve_rising(rising, sqrt(-2.0 * log(alpha)), median, bound=room)
        return origin + distance if distance < room else inf

    answer = solved_on([tested.observed, tested.background], solve) if room > 0.0 else inf
    if tested.observed.best != best:  # a lower minimum turned up
        return observed_limit(tested, alpha, ratio=ratio)
    return _outermost(tested, answer, lambda mu: rising(mu - origin)[0] - sqrt(-2.0 * log(alpha)))


def _outermost(tested: Hypotheses, limit: float, depth: Callable[[float], float]) -> float:
    """Return the value above which all is excluded, which is where `depth` is positive.

    A formula that turns back, or an envelope's other shape, can leave allowed values above the first limit.
    """
    model, upper = tested.model, float(tested.box.upper[tested.model.poi])
    if limit >= upper or not (model.is_turning(model.poi) or model.layout.formulas.envelopes):
        return limit if limit < upper else inf
    probes, within = (_TURN_PROBES, _TURNS_WITHIN) if model.is_turning(model.poi) else _ENVELOPE_PROBES
    top = min(upper - tested.null, within * (limit - tested.null))
    mus = tested.null + np.geomspace(min(1.02 * (limit - tested.null), top), top, probes)
    depths = np.array([min(depth(mu), 1e6) for mu in mus])
    for i in np.flatnonzero(
        (depths[1:-1] < depths[:-2]) & (depths[1:-1] < depths[2:]) & (depths[1:-1] > 0.0)
    ):
        bottom = scipy.optimize.minimize_scalar(
            depth, bounds=mus[[i, i + 2]], options={"xatol": 1e-4 * top / _TURNS_WITHIN}
        )
        mus[i + 1], depths[i + 1] = bottom.x, bottom.fun
    if not (allowed := np.flatnonzero(depths <= 0.0)).size:
        return limit
    last = allowed[-1]
    if last < mus.size - 1:
        return float(scipy.optimize.brentq(depth, mus[last], mus[last + 1], rtol=1e-5))
    return (
        inf
        if model.is_turning(model.poi) or mus[last] >= upper
        else _outermost(tested, mus[last] / 1.02, depth)
    )
