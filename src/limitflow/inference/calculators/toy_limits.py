"""CLs and CLs+b from toys, and the limits that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, inf, log

import numpy as np

from limitflow.engine import minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, NoLimitError
from limitflow.inference.calculators.toys import BLOCK
from limitflow.inference.calculators.weighted_toys import FIRST_TOYS, ToyMixture, WeightedToys
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.inversion import bracket_crossings, interpolate_crossing
from limitflow.inference.normal import tail
from limitflow.inference.statistics import Statistic, poi_box

#: The relative error of interpolating ln p between tested values, which more toys do not lower.
INTERPOLATION_ERROR = 0.002
#: How many standard errors to either side a quantile of the background is moved, to see its effect.
_WINDOW = 2.5
#: How often values are added where the first toys show that the pilot missed a crossing.
_CORRECTIONS = 3
#: Where toys cost little, a limit starts with this many times as many.
_MORE_IF_CHEAP = 4
#: And it tests these multiples of a crossing too.
_FURTHER = np.array([1.4, 1.9, 2.6])


@dataclass(frozen=True, slots=True)
class PValues:
    """One entry for the data, then one for each quantile of the background."""

    log_clsb: Floats
    log_clb: Floats
    error: Floats  # of the logarithm of CLs, or of CLs+b
    log_bounds: Sequence[float | None]  # on CLs+b, where the toys do not resolve it
    log_cls: Floats | None = None  # where it is not the plain ratio

    def log_p(self, ratio: bool) -> Floats:
        if ratio and self.log_cls is not None:
            return self.log_cls
        log_p: Floats = self.log_clsb - ratio * np.maximum(self.log_clb, -1e300)
        return np.minimum(log_p, 0.0)


class ToyTest:
    """Toys that test several values of the POI, which are given as their `signals` above the null value.

    `turns` says from which of them toys are drawn.
    """

    def __init__(
        self, tested: Hypotheses, signals: Sequence[float], turns: Sequence[int], stream: str
    ) -> None:
        self.tested, self.signals = tested, signals
        self.mus = mus = [tested.null + signal for signal in signals]
        truths = [tested.truth(mu) for mu in mus]
        hypotheses = [turn + 1 for turn in turns]
        if (near_data := _near_data(tested, max(mus))) is not None:
            truths.append(near_data)
            hypotheses += [len(truths)] * -(-len(turns) // 3)
        self.mixture = ToyMixture(tested, tested.statistic, mus, truths, hypotheses, stream)

    def p_values(
        self, sample: WeightedToys, column: int, sigmas: Sequence[float], ratio: bool = True
    ) -> PValues:
        """Test one value. An expected p-value is that of data which lie `sigmas` above the background."""

        def test(threshold: float) -> tuple[float, float, Floats, Floats, float | None]:
            signal = sample.tail(column, threshold, column + 1)
            background = sample.tail(column, threshold, 0, failed_inside=False)
            influence = signal.influence - ratio * background.influence
            return signal.log_p, background.log_p, influence, background.influence, signal.log_bound

        *logs, influence, _, log_bound = test(self.tested.exclusion_statistic(self.mus[column])[0])
        rows, log_bounds = [(*logs, sample.error(influence))], [log_bound]
        levels = np.array([tail(-k) for k in sigmas])
        shifts = _WINDOW * np.sqrt(levels * (1.0 - levels) / sample.toys)
        ends = np.stack([levels, np.maximum(levels - shifts, 0.3 * levels), np.minimum(levels + shifts, 1.0)])
        for (middle, *sides), (_, low, high) in zip(sample.quantiles(column, 0, ends).T, ends.T, strict=True):
            *logs, influence, of_level, log_bound = test(middle)
            log_bounds.append(log_bound)
            # The quantile is uncertain too. With discrete data, it may jump to the next count.
            below, above = (clsb - ratio * clb for clsb, clb, *_ in map(test, sides))
            response, jump, here = 0.0, 0.0, logs[0] - ratio * logs[1]
            if below > -inf:
                response, jump = (above - below) / log(high / low), abs(above - 2.0 * here + below)
            rows.append((*logs, hypot(sample.error(influence - response * of_level), jump / _WINDOW)))
        log_clsb, log_clb, error = np.array(rows).T
        return PValues(log_clsb, log_clb, error, log_bounds)


def _near_data(tested: Hypotheses, largest: float) -> Floats | None:
    """Return the best fit, even at a negative POI, if background toys would seldom look like the data.

    Without toys near the data, the weights would seem to resolve a tail whose main part they miss.
    """
    model, best = tested.model, tested.observed.free
    if model.blind or tested.observed.best > largest:
        return None
    if tested.observed.best <= tested.null:
        best = minimise(model, model.data, best.parameters, poi_box(model, Statistic.Q))
    return (
        best.parameters[0]
        if tested.observed.fit_at(tested.null).deviance[0] - best.deviance[0] > 3.0
        else None
    )


class ToyLimits:
    """Limits for the data and for quantiles of the background, from one mixture of toys.

    A few toys at each of several values find the crossings roughly. The mixture then tests just there.
    Those values do not depend on the number of toys, so more can be added later. Inside, all values
    count from the null hypothesis.
    """

    def __init__(
        self, tested: Hypotheses, alpha: float, sigmas: Sequence[float], guesses: Sequence[float], ratio: bool
    ) -> None:
        self.tested, self.log_level, self.sigmas, self.ratio = tested, log(alpha), sigmas, ratio
        guesses = [guess - tested.null for guess in guesses]
        starts = thinned([(guess, 0.2 * guess) for guess in guesses if 0.0 < guess < inf]) or [tested.scale]
        nodes, curves = bracket_crossings(
            self._pilot, self.log_level, starts, bound=min(30.0 * max(starts), tested.farthest)
        )
        crossings, slopes = np.array([interpolate_crossing(nodes, c, self.log_level) for c in curves]).T
        # CLs+b may exclude every value, and a signal that its uncertainties can hide is never excluded.
        self._defaults = np.where(curves[:, -1] < self.log_level, 0.0, inf)
        found = (curves.max(axis=1) >= self.log_level) & (self._defaults == 0.0)
        found[0] &= not tested.model.blind
        self._precise = [i for i in (0, 1 + list(sigmas).index(0)) if found[i]]
        if not found.any():
            raise NoLimitError(f"{tested.model.origin}: toys exclude no value of '{tested.name}'.")
        # A width is the distance over which ln p falls by 1.
        widths = np.clip(-1.0 / np.minimum(slopes, -1e-300), 1e-3 * crossings, 0.4 * crossings)
        order = list(dict.fromkeys([*self._precise, *np.flatnonzero(found).tolist()]))
        mus = thinned(list(zip(crossings[order], 0.5 * widths[order], strict=True)))
        for crossing, width in zip(crossings[order], widths[order], strict=True):
            if sum(abs(mu - crossing) < 2.5 * width for mu in mus) < 2:  # a slope takes two
                mus = thinned([*((mu, 0.0) for mu in mus), (crossing + 1.5 * width, 0.0)])
        self._order, is_cheap = order, tested.model.compiled.packed.is_small
        self.first_toys = FIRST_TOYS * (_MORE_IF_CHEAP if is_cheap else 1)
        for i in self._precise if is_cheap else ():  # small models are the ones whose curves have kinks
            sides = [(crossings[i] + side * 0.7 * widths[i], 0.4 * widths[i]) for side in (-1, 1)]
            # CLs may come back above the level, where the fits change valleys. The last crossing counts.
            beyond = [(mu, 0.2 * mu) for mu in crossings[i] * _FURTHER if mu < crossings[order].max()]
            mus = thinned([*((mu, 0.0) for mu in mus), *sides, *beyond])
        self._place(mus, crossings[order])
        for _ in range(_CORRECTIONS if int(tested.options.toys or FIRST_TOYS) >= FIRST_TOYS else 0):
            limits, slopes, _ = self._crossings(self.test.mixture.sample(FIRST_TOYS))
            # A crossing is adrift if ln p changes much on the way to the nearest tested value.
            gaps = np.abs(limits[:, None] - self.test.signals).min(axis=1)
            leeway = np.where(np.isin(order, self._precise), 1.0, 2.0)
            adrift = (gaps * -slopes > 0.5 * leeway) & (gaps > 0.05 * leeway * limits) & (limits < inf)
            if not adrift.any():
                break
            known = [(mu, 0.0) for mu in self.test.signals]
            self._place(thinned([*known, *((mu, 0.05 * mu) for mu in limits[adrift])]), limits)

    def _place(self, mus: list[float], crossings: Floats) -> None:
        """Test these values, and draw the signal toys at those nearest to the crossings."""
        mus = sorted(mus)
        nearest = np.abs(np.minimum(crossings, mus[-1])[:, None] - mus).argmin(axis=1).tolist()
        self.test = ToyTest(self.tested, mus, [*nearest, *nearest[: len(self._precise)] * 2], "limit")

    def _pilot(self, mu: float) -> Floats:
        test = ToyTest(self.tested, [mu], [0], "pilot")
        return test.p_values(test.mixture.sample(BLOCK), 0, self.sigmas, self.ratio).log_p(self.ratio)

    def estimate(self, sample: WeightedToys) -> tuple[tuple[Floats, Floats], float]:
        """Return the limits with their errors, and the larger relative error of observed and median."""
        found, slopes, noise = self._crossings(sample)
        outside = np.maximum(np.maximum(self.test.signals[0] - found, found - self.test.signals[-1]), 0.0)
        if np.any(outside > self.test.signals[-1]):
            raise ComputationError(f"{self.tested.model.origin}: too few toys for a limit. Use more.")
        parts = [noise / np.maximum(-slopes, 1e-100), INTERPOLATION_ERROR * found, 0.1 * outside]
        limits, errors = self._defaults.copy(), np.zeros(self._defaults.size)
        limits[self._order], errors[self._order] = found, np.minimum(np.linalg.norm(parts, axis=0), found)
        worst = max((errors[i] / limits[i] for i in self._precise if limits[i]), default=0.0)
        return (self.tested.null + limits, errors), worst

    def _crossings(self, sample: WeightedToys) -> tuple[Floats, Floats, Floats]:
        """Return the limits that exist, with the slope and the error of ln p at each."""
        mus = np.array(self.test.signals)
        tests = [self.test.p_values(sample, column, self.sigmas, self.ratio) for column in range(mus.size)]
        curves = np.column_stack([test.log_p(self.ratio) for test in tests])[self._order]
        noise = np.column_stack([test.error for test in tests])[self._order]
        limits, slopes = np.array([self._crossing(mus, curve) for curve in curves]).T
        return (
            limits,
            slopes,
            np.array([np.interp(mu, mus, own) for mu, own in zip(limits, noise, strict=True)]),
        )

    def _crossing(self, mus: Floats, curve: Floats) -> tuple[float, float]:
        """CLs is 1 without a signal. That holds a noisy curve where it must be continued beyond the toys."""
        if self.ratio and curve.max() < self.log_level:
            return interpolate_crossing(np.append(0.0, mus), np.append(0.0, curve), self.log_level)
        crossing, slope = interpolate_crossing(mus, curve, self.log_level)
        if self.ratio and not 0.0 < crossing < inf and -inf < curve[-1] < 0.0:
            return mus[-1] * self.log_level / curve[-1], curve[-1] / mus[-1]
        return crossing, slope


def thinned(values: Sequence[tuple[float, float]]) -> list[float]:
    """Keep, in order, each value that is further than its spacing from the earlier ones."""
    kept: list[float] = []
    for value, spacing in values:
        if all(abs(value - other) > spacing for other in kept):
            kept.append(float(f"{value:.5g}"))  # round-off must not change which toys are drawn
    return kept
