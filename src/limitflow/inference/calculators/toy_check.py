"""Tail probabilities of a nearly linear model, from a few dozen toys.

The *score* is the weighted sum of the data that best tells two hypotheses apart. Its distribution is
known without toys, from the saddle-point approximation. Where the asymptotic formulae nearly hold, the
test statistic is a smooth function of the score plus a little scatter. A few toys measure both well,
whereas counting toys in a tail would take thousands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, pi, sqrt

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.inference.calculators.toys import draw_data, random_stream
from limitflow.inference.hypotheses import Hypotheses

#: With more scatter than this, in standard deviations, the statistic is no function of the score.
MOST_SCATTER = 0.2
#: The toys' means spread over this many standard deviations to either side of the place in question.
_SPREAD = 1.0
_TILTS = np.linspace(-25.0, 25.0, 100)  # in standard deviations; an even number avoids the pole at zero


@dataclass(frozen=True, slots=True)
class Response:
    """How the statistic follows the score, and the score's distribution under both hypotheses."""

    curve: tuple[Floats, Floats]  # the statistic, and the score that gives it
    scatter: float  # of the statistic about that curve
    error: float  # of the curve
    tails: tuple[tuple[Floats, Floats], ...]  # per hypothesis, scores and the Z of their upper tails

    def scores_of(self, statistic: float) -> list[float]:
        """Return the least and the greatest score that may go with a value of the statistic."""
        return [float(np.interp(statistic + side * 2.0 * self.error, *self.curve)) for side in (-1, 1)]

    def score_of_quantile(self, sigmas: float) -> float:
        """Return the score that the second hypothesis exceeds as often as a Gaussian exceeds `sigmas`."""
        scores, z = self.tails[1]
        return float(np.interp(sigmas, z, scores))

    def sigmas(self, score: float) -> list[float]:
        """Return the Z of the statistic's upper tail under each hypothesis."""
        return [float(np.interp(score, *tail)) for tail in self.tails]


class ToyCheck:
    """Toys between and around two parameter vectors.

    `statistic` takes data and a start for their fits. By the formulae it is a unit Gaussian, which rises
    from the first hypothesis to the second. The toys lie `centre` standard deviations beyond the second.
    """

    def __init__(
        self,
        tested: Hypotheses,
        first: Floats,
        second: Floats,
        statistic: Callable[[Floats, Floats], Floats],
        centre: float,
    ) -> None:
        self._model, self._statistic, self._start = tested.model, statistic, second
        constraints = self._model.constraints
        self._expected = self._model.expected_data(np.vstack([first, second]))
        self._is_normal = np.append(np.zeros(self._model.bins, bool), constraints.is_continuous)
        self._variances = self._expected.mean(axis=0)
        self._variances[self._is_normal] = constraints.width[constraints.is_continuous] ** 2
        difference = self._expected[1] - self._expected[0]
        weights = difference / np.where(self._variances > 0.0, self._variances, np.inf)
        separation = sqrt(max(weights @ difference, 1e-100))
        self._weights, self._one_sigma = weights / separation, difference / separation
        self._centre = centre

    def measure(self, toys: int) -> Response | None:
        """Return None if the statistic is too far from a smooth, rising function of the score."""
        offsets = self._centre + np.linspace(-_SPREAD, _SPREAD, toys)
        means = self._expected[1] + np.outer(offsets, self._one_sigma)
        data = draw_data(self._model, means, random_stream(0, "check", toys))  # the seed must not decide
        scores, values = (data - self._expected[1]) @ self._weights, self._statistic(data, self._start)
        if not np.isfinite(values).all() or np.unique(scores).size < 8:
            return None
        cubic = np.polynomial.Polynomial.fit(scores, values, 3)
        scatter = sqrt(np.sum((values - cubic(scores)) ** 2) / (toys - 4))
        grid = np.linspace(scores.min(), scores.max(), 60)
        curve = cubic(grid)
        if scatter > MOST_SCATTER or np.any(np.diff(curve) <= 0.0):
            return None
        noise = scatter * np.ptp(grid) / np.ptp(curve)  # in units of the score
        tails = tuple(self._tail(expected, noise) for expected in self._expected)
        return Response((curve, grid), scatter, scatter * sqrt(2.0 / toys), tails)

    def _tail(self, expected: Floats, noise: float) -> tuple[Floats, Floats]:
        """Return scores and the Z of their tails, by Barndorff-Nielsen's r* (Biometrika 73 (1986) 307)."""
        weights, rates = self._weights[~self._is_normal], expected[~self._is_normal]
        gaussian = self._weights[self._is_normal] ** 2 @ self._variances[self._is_normal] + noise**2
        exponents = np.minimum(np.outer(_TILTS, weights), 50.0)
        growth = np.expm1(exponents)
        cumulant = (growth - exponents) @ rates + 0.5 * gaussian * _TILTS**2
        shift = growth @ (rates * weights) + gaussian * _TILTS
        variance = (growth + 1.0) @ (rates * weights**2) + gaussian
        root = np.sign(_TILTS) * np.sqrt(2.0 * np.maximum(_TILTS * shift - cumulant, 1e-100))
        z = root + np.log(np.maximum(_TILTS * np.sqrt(variance) / root, 1e-100)) / root
        # Ties count in the tail, which moves it by half a count, unless Gaussian terms blur the counts.
        count = float(rates @ np.abs(weights) ** 3 / max(rates @ weights**2, 1e-100))
        ties = 0.5 * count * exp(-2.0 * pi**2 * gaussian / max(count**2, 1e-100))
        return (expected - self._expected[1]) @ self._weights + shift + ties, np.maximum.accumulate(z)
