"""Whether the asymptotic formulae hold. There are two tests, and the formulae must pass both.

The formulae need the log-likelihood ratio of two hypotheses to be Gaussian. It is a sum of independent
terms, one per bin and constraint, so the Berry-Esseen theorem bounds its distance from a Gaussian
by sum(third absolute moments) / variance^(3/2). For one bin that is 1 / sqrt(count). Its inverse
square is therefore an effective count. It stays small when a few nearly empty bins carry the
sensitivity, however large the rest of the model, and grows when Gaussian uncertainties dominate.

They also need the fits to respond linearly to the data, which one-sided variations, bounds and large
relative uncertainties prevent. A few toys measure how far that moves the result: see `toy_check`.
"""

from collections.abc import Callable
from math import inf, log, sqrt

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.toy_check import Response, ToyCheck
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import log_tail
from limitflow.inference.statistics import Statistic, profile_ratios

#: The least effective count for the formulae. tests/inference/test_auto.py calibrates it.
ENOUGH_EVENTS = 20.0
#: By how much the formulae may miss the observed and median limits, the ±1σ ones, and Z.
LIMIT_TOLERANCE, BAND_TOLERANCE, Z_TOLERANCE = 0.04, 0.10, 0.1
#: Beyond this Z, no claim turns on the calculator, and toys of a non-linear model do not resolve the tail.
HIGHEST_CHECKED_Z = 15.0
#: A statistic that scatters less than this about the score is judged on a few toys. More scatter hints at
#: rare toys that behave quite differently, and takes more toys.
SMOOTH, FEW_TOYS, MORE_TOYS = 0.03, 48, 300


def effective_count(model: Model, first: Floats, second: Floats) -> float:
    """Return the number of events on which the difference between two parameter vectors rests."""
    expected = model.expected_data(np.vstack([first, second]))
    difference, mean = np.abs(expected[1] - expected[0]), expected.mean(axis=0)
    poisson, continuous = model.is_count & (mean > 0.0), model.constraints.is_continuous
    weights = difference[poisson] / mean[poisson]
    variance = weights @ difference[poisson]
    variance += np.sum((difference[model.bins :][continuous] / model.constraints.width[continuous]) ** 2)
    third = weights**2 @ difference[poisson]
    return float(variance**3 / third**2) if third > 1e-100 else inf


def exclusion_needs_toys(tested: Hypotheses, alpha: float = 0.05) -> bool:
    """Judge the formulae at their own median and observed limits, for a test of size `alpha`."""
    if tested.options.chosen_calculator != "auto":
        return tested.options.chosen_calculator == "toys"
    median = asymptotic.expected_limit(tested, alpha, 0)
    if median == inf:  # uncertainties, not counts, set the sensitivity
        return False
    at_median = tested.background.fit_at(median).parameters[0]
    if effective_count(tested.model, tested.truth(tested.null), at_median) < ENOUGH_EVENTS:
        return True
    if not _expected_limits_hold(tested, median):
        return True
    observed = inf if tested.model.blind else asymptotic.observed_limit(tested, alpha)
    return observed < inf and not _observed_limit_holds(tested, observed, alpha)


def discovery_needs_toys(tested: Hypotheses) -> bool:
    """Judge the formulae for the observed excess, and for the expected one."""
    if tested.options.chosen_calculator != "auto":
        return tested.options.chosen_calculator == "toys"
    z = sqrt(tested.discovery_statistic())
    if excess_has_few_events(tested):
        return True
    if z > HIGHEST_CHECKED_Z:
        return False
    if z > 1e-3 and not _significance_holds(tested, tested.observed.best, z, expected=False):
        return True
    expected = sqrt(tested.signal.rise(tested.null)[0])
    return 0.5 < expected < HIGHEST_CHECKED_Z and not _significance_holds(
        tested, tested.model.hypotheses.nominal, expected, expected=True
    )


def reach_needs_toys(tested: Hypotheses, mu: float, z: float) -> bool:
    """Judge the formulae for a signal `mu`, to which they give the median significance `z`."""
    if tested.options.calculator != "auto":
        return tested.options.calculator == "toys"
    signal = tested.asimov(mu)
    without = signal.fit_at(tested.null)
    if without.deviance[0] == inf:  # there is no background
        return True
    if effective_count(tested.model, without.parameters[0], signal.free.parameters[0]) < ENOUGH_EVENTS:
        return True
    return not _significance_holds(tested, mu, z, expected=True)


def excess_has_few_events(tested: Hypotheses) -> bool:
    profiles = [tested.signal, *([tested.observed] if tested.discovery_statistic() > 1e-6 else [])]
    pairs = [(profile.fit_at(tested.null).parameters[0], profile.free.parameters[0]) for profile in profiles]
    return min(effective_count(tested.model, *pair) for pair in pairs) < ENOUGH_EVENTS


def _expected_limits_hold(tested: Hypotheses, mu: float) -> bool:
    def misses(response: Response) -> list[float]:
        found = []
        for sigmas, tolerance in ((-1, BAND_TOLERANCE), (0, LIMIT_TOLERANCE), (1, BAND_TOLERANCE)):
            here, beyond = (
                np.subtract(*asymptotic.expected_log_p(tested, value, sigmas))
                for value in (mu, _two_percent_beyond(tested, mu))
            )
            by_toys = _log_cls(response, response.score_of_quantile(-sigmas))
            found.append(_relative_shift(by_toys - here, beyond - here) / tolerance)
        return found

    return _passes(_exclusion_check(tested, mu, 0.0), misses)


def _observed_limit_holds(tested: Hypotheses, mu: float, alpha: float) -> bool:
    q, q_asimov = tested.exclusion_statistic(mu)[0], tested.background.rise(mu)[0]
    distance = float(asymptotic.distances(np.sqrt(q), q_asimov, tested.statistic))
    beyond = np.subtract(*asymptotic.observed_log_p(tested, _two_percent_beyond(tested, mu)))

    def misses(response: Response) -> list[float]:
        by_toys = (_log_cls(response, score) for score in response.scores_of(distance))
        return [
            _relative_shift(value - log(alpha), beyond - log(alpha)) / LIMIT_TOLERANCE for value in by_toys
        ]

    return _passes(_exclusion_check(tested, mu, distance), misses)


def _significance_holds(tested: Hypotheses, mu: float, z: float, *, expected: bool) -> bool:
    def signed_roots(data: Floats, start: Floats) -> Floats:
        ratios, best = profile_ratios(tested.model, data, [tested.null], Statistic.T, start)
        return np.asarray(np.copysign(np.sqrt(ratios[:, 0]), best - tested.null))

    def misses(response: Response) -> list[float]:
        scores = [response.score_of_quantile(0.0)] if expected else response.scores_of(z)
        return [(response.sigmas(score)[0] - z) / Z_TOLERANCE for score in scores]

    # Without data, the truths have equal nuisance parameters. The statistic compares with fitted ones.
    without = (
        tested.asimov(mu).fit_at(tested.null).parameters[0]
        if tested.model.blind
        else tested.truth(tested.null)
    )
    return _passes(ToyCheck(tested, without, tested.truth(mu), signed_roots, 0.0), misses)


def _exclusion_check(tested: Hypotheses, mu: float, centre: float) -> ToyCheck:
    statistic, q_asimov = tested.statistic, tested.background.rise(mu)[0]
    two_sided = Statistic.TTILDE if statistic.is_bounded else Statistic.T

    def distances(data: Floats, start: Floats) -> Floats:
        ratios, best = profile_ratios(tested.model, data, [mu], two_sided, start)
        return asymptotic.distances(np.copysign(np.sqrt(ratios[:, 0]), mu - best), q_asimov, statistic)

    with_signal = tested.background.fit_at(mu).parameters[0] if tested.model.blind else tested.truth(mu)
    return ToyCheck(tested, with_signal, tested.truth(tested.null), distances, centre)


def _log_cls(response: Response, score: float) -> float:
    of_signal, of_background = response.sigmas(score)
    return log_tail(of_signal) - log_tail(of_background)


def _two_percent_beyond(tested: Hypotheses, mu: float) -> float:
    return tested.null + 1.02 * (mu - tested.null)


def _relative_shift(change: float, change_at_two_percent: float) -> float:
    """Turn a change of ln CLs into one of the limit."""
    return 0.02 * change / max(-change_at_two_percent, 1e-12)


def _passes(check: ToyCheck, misses: Callable[[Response], list[float]]) -> bool:
    """`misses` gives what the toys make of the formulae's errors, in units of the tolerance."""
    response = check.measure(FEW_TOYS)
    if response is not None and response.scatter > SMOOTH:
        response = check.measure(MORE_TOYS)
    return response is not None and bool(np.abs(misses(response)).max() < 1.0)
