"""Tests with the worst true nuisance parameters (Berger and Boos, J. Am. Stat. Assoc. 89 (1994) 1012).

Each candidate for the truth gets its own pool of toys. A *threshold* is a value of the statistic: first that
of the data, then those of the expected results, which come from the fitted nuisance parameters.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from math import inf, log
from typing import Any

import numpy as np

from limitflow.engine import with_value
from limitflow.foundation.arrays import Bools, Floats
from limitflow.inference.calculators import worst_case
from limitflow.inference.calculators.toy_limits import INTERPOLATION_ERROR, PValues, ToyTest, thinned
from limitflow.inference.calculators.toys import BLOCK
from limitflow.inference.calculators.weighted_toys import MOST_TOYS, ToyMixture, WeightedToys
from limitflow.inference.hypotheses import AtTruth, Hypotheses
from limitflow.inference.inversion import FEW_COUNTS, bracket_crossings, interpolate_crossing
from limitflow.inference.normal import tail
from limitflow.inference.statistics import TIE, Statistic

#: Berger and Boos add beta to the p-value, so this one leaves room for 5σ.
DISCOVERY_BETA = 1e-8
#: So many candidates get the full number of toys. Each tail may have another worst one.
_FINALISTS = 5
#: With few events the p-value is a saw, so these multiples of the observed limit are tested too.
_BEYOND = np.array([1.01, 1.02, 1.03, 1.045, 1.06, 1.08])


class WorstCase:
    """Makes the tests of one result, and keeps what it must say about their toys."""

    sample: WeightedToys  # the last of the fitted nuisance parameters

    def __init__(self, tested: Hypotheses, beta: float) -> None:
        model, options = tested.model, tested.options
        self._tested, self._beta = tested, beta
        self._free = int(np.count_nonzero(~tested.box.fixing(model.poi).fixed))
        self.added = beta if options.nuisances == "berger-boos" and self._free else 0.0
        # A thousand toys give a limit to about 3%. Where toys cost little, there are more.
        wanted = 1000 * (0.04 / options.precision) ** 2 * (4 if model.compiled.packed.is_small else 1)
        self.toys = int(options.toys or min(BLOCK * np.ceil(wanted / BLOCK), MOST_TOYS))

    def fields(self) -> dict[str, Any]:
        treatment = self._tested.options.nuisances
        search = worst_case.describe(self._free, self._beta, treatment == "supremum")
        return {"nuisances": treatment, "beta": self.added or None, "search": search}

    def exclusion(
        self, mu: float, sigmas: Sequence[float], ratio: bool, level: float | None = None
    ) -> PValues:
        """Return CLs+b and CLb, each the largest of any candidate. Thresholds near `level` get the most care.

        CLs is their ratio, or the plug-in one if that is larger. Beta is added to it, and to CLs+b. The
        largest ratio of one candidate would not do: it is set by tails so rare that no toy reaches them.
        """
        tested, signals = self._tested, [mu - self._tested.null]
        fitted = ToyTest(tested, signals, [0], "worst case")
        self.sample = sample = fitted.mixture.sample(self.toys)
        plug_in = fitted.p_values(sample, 0, sigmas, ratio)
        thresholds = [tested.exclusion_statistic(mu)[0], *sample.quantiles(0, 0, [tail(-k) for k in sigmas])]
        mixtures = [
            fitted.mixture,
            *(ToyTest(own, signals, [0], "worst case").mixture for own in self._candidates(mu)),
        ]

        def measure(count: int, rival: int) -> Floats:
            own = mixtures[rival].sample(count if rival else self.toys)
            return np.hstack([_tails(own, thresholds, 1), _tails(own, thresholds, 0, failed_inside=False)])

        distances = np.abs(plug_in.log_p(ratio).clip(-1e3) - (level or 0.0))
        matters = distances <= distances.min() + 1.0 if level else np.ones(len(thresholds), bool)
        worst = self._worst(measure, len(mixtures), np.append(matters, matters & ratio))
        (log_clsb, log_clb), (clsb_error, clb_error) = worst.reshape(2, 2, -1)
        log_p = np.maximum(log_clsb - ratio * np.maximum(log_clb, -1e300), plug_in.log_p(ratio))
        error = np.where(log_p > plug_in.log_p(ratio), np.hypot(clsb_error, ratio * clb_error), 0.0)
        log_p, error = self._with_beta(log_p, np.maximum(error, plug_in.error))
        if log_p[0] == -inf and (bound := plug_in.log_bounds[0]) is not None:
            log_clsb[0], log_p[0] = bound, min(bound - ratio * log_clb[0], 0.0)
        bounds = [plug_in.log_bounds[0], *[None] * len(sigmas)]
        return PValues(self._with_beta(log_clsb, error)[0], log_clb, error, bounds, log_p if ratio else None)

    def limits(
        self, alpha: float, sigmas: Sequence[float], guesses: Sequence[float], ratio: bool
    ) -> tuple[Floats, Floats]:
        """Return the observed limit and the expected ones, and their errors."""
        tested, level, noise = self._tested, log(alpha), {}

        @cache
        def log_p(signal: float) -> Floats:
            found = self.exclusion(tested.null + signal, sigmas, ratio, level)
            noise[signal] = found.error
            return found.log_p(ratio)

        signals = [factor * (guess - tested.null) for guess in guesses for factor in (1.0, 1.2)]
        starts = thinned([(own, 0.15 * own) for own in signals if 0.0 < own < inf]) or [tested.scale]
        bound = min(30.0 * max(starts), tested.farthest)
        nodes, curves = bracket_crossings(log_p, level, starts, bound=bound, resolution=0.8)
        observed = interpolate_crossing(nodes, curves[0], level)[0]
        if tested.model.bins <= FEW_COUNTS and not tested.model.blind and 0.0 < observed < inf:
            nodes, curves = bracket_crossings(
                log_p, level, [*nodes, *observed * _BEYOND], bound=bound, resolution=0.8
            )
        limits, errors = np.where(curves[:, -1] < level, 0.0, inf), np.zeros(len(curves))
        for i in np.flatnonzero((curves.max(axis=1) >= level) & (limits == 0.0)):
            limits[i], slope = interpolate_crossing(nodes, curves[i], level)
            # Between close nodes, noise or a step may fake a steep slope.
            slope = max(slope, 2.5 * level / limits[i]) if ratio else slope
            of_toys = np.interp(limits[i], nodes, [noise[own][i] for own in nodes]) / max(-slope, 1e-100)
            errors[i] = min(np.hypot(of_toys, INTERPOLATION_ERROR * limits[i]), limits[i])
        return tested.null + limits, errors

    def discovery(self, thresholds: Floats, plug_in: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """Return ln of the largest p0 at each threshold, plus beta, and its error. `plug_in` has the same."""
        mixtures = [_reaching(own, thresholds) for own in self._candidates(self._tested.null)]

        def measure(count: int, rival: int) -> Floats:
            return _tails(mixtures[rival - 1].sample(count), thresholds, 0) if rival else np.array(plug_in)

        return self._with_beta(*self._worst(measure, 1 + len(mixtures), thresholds > TIE))

    def _candidates(self, mu: float) -> list[AtTruth]:
        tested, model = self._tested, self._tested.model
        is_supremum = tested.options.nuisances == "supremum"
        thetas = worst_case.candidates(
            model, model.data, tested.truth(mu), tested.box, np.array([model.poi]), self._beta, is_supremum
        )
        found = []
        for theta in thetas if self._free else ():
            if model.rates(np.array([theta, with_value(theta, model.poi, tested.null)])).min() >= 0.0:
                found.append(AtTruth(model, tested.options, theta))
                found[-1].observed = tested.observed
        return found

    def _worst(self, measure: Callable[[int, int], Floats], rivals: int, matters: Bools) -> Floats:
        """`measure` returns a row of logarithms of tails, and a row of their errors. Return the largest."""

        def scores(results: list[Floats], count: int) -> list[float]:
            logs = np.array(results)[:, 0].clip(-1e6)
            return [float(own[matters].max(initial=-inf)) for own in logs - logs.max(axis=0)]

        threads = self._tested.options.threads
        last = np.array([*worst_case.race(measure, rivals, self.toys, threads, scores, _FINALISTS).values()])
        return np.asarray(np.take_along_axis(last, last[None, :, :1].argmax(axis=1), axis=0)[0])

    def _with_beta(self, log_p: Floats, error: Floats) -> tuple[Floats, Floats]:
        with_beta = np.logaddexp(log_p, log(self.added) if self.added else -inf)
        return np.minimum(with_beta, 0.0), error * np.exp(log_p - np.maximum(with_beta, -1e300))


def _tails(
    sample: WeightedToys, thresholds: Iterable[float], hypothesis: int, failed_inside: bool = True
) -> Floats:
    tails = [sample.tail(0, threshold, hypothesis, failed_inside=failed_inside) for threshold in thresholds]
    return np.array([(own.log_p, sample.error(own.influence)) for own in tails]).T


def _reaching(truth: AtTruth, thresholds: Floats) -> ToyMixture:
    """Return a pool with toys of the signals that typically give each threshold of q0."""
    signals = [truth.reaching(q0) for q0 in thresholds[(thresholds > TIE) & (thresholds < inf)]]
    signals = signals or [truth.reaching(1.0)]
    turns = [*range(1, len(signals) + 1), *[1] * len(signals)]  # half of them serve the first threshold
    return ToyMixture(truth, Statistic.Q0, [truth.null], signals, turns, "worst case")
