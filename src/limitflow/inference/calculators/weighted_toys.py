"""Tail probabilities from toys of several hypotheses, each toy weighted for the one in question.

The toys are a sample of the mixture of the hypotheses that they were drawn from. A toy's weight for
any other hypothesis is its likelihood there over its likelihood in the mixture (Veach and Guibas'
balance heuristic). So background toys resolve the far tail of a signal, and the reverse, and the
toys of one value of the POI serve its neighbours.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, log, sqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import BLOCK, Ensemble, report_failures
from limitflow.inference.hypotheses import Hypotheses, unless_blind
from limitflow.inference.statistics import TIE, Statistic, at_least, profile_ratios

FIRST_TOYS = 1000
#: Without a number of toys, the search for precision stops here.
MOST_TOYS = 50_000
#: A tail without a toy of its own hypothesis needs as much as this many equal weights.
FEWEST_IN_TAIL = 10

Answer = TypeVar("Answer")


class Tail(NamedTuple):
    """The probability of a statistic at least as large as a threshold."""

    log_p: float  # -inf if the tail is empty
    influence: Floats  # each toy's share in the error of log_p
    log_bound: float | None  # a 95% upper bound, to report in its place if too few toys resolve the tail


@dataclass(frozen=True, slots=True)
class WeightedToys:
    """Hypothesis 0 is the background. A toy whose fit failed has NaN for its statistics."""

    toys: int  # per hypothesis
    statistics: Floats  # (tested values, toys)
    log_weights: Floats  # (hypotheses, toys), normalised
    drawn_from: Ints
    failed_data: Floats

    def tail(self, column: int, threshold: float, hypothesis: int, *, failed_inside: bool = True) -> Tail:
        """Failed toys must weaken the claim. That puts them inside the tail, unless it is a denominator."""
        values = (
            self.statistics[column]
            if failed_inside
            else np.nan_to_num(self.statistics[column], nan=-1.0, posinf=inf)
        )
        inside, log_weights = at_least(values, threshold), self.log_weights[hypothesis]
        in_tail = np.where(inside, log_weights, -inf)
        own = self.drawn_from == hypothesis
        bound = None if (own & inside).any() else log(3.0 / max(int(own.sum()), 3))
        if (top := in_tail.max()) == -inf:
            return Tail(-inf, np.zeros(inside.size), bound)
        shares = np.exp(in_tail - top)
        total = shares.sum()
        shares /= total
        resolved = FEWEST_IN_TAIL * np.sum(shares**2) < 1.0
        return Tail(
            min(float(top + log(total)), 0.0), shares - np.exp(log_weights), None if resolved else bound
        )

    def quantiles(self, column: int, hypothesis: int, tails: Sequence[float] | Floats) -> Floats:
        """Return the thresholds that a hypothesis reaches with the given probabilities."""
        values = np.fmax(self.statistics[column], 0.0)  # failed toys weaken the expected results
        order = np.argsort(values)[::-1]
        reached = np.searchsorted(np.cumsum(np.exp(self.log_weights[hypothesis][order])), tails)
        return np.take(values, order[np.minimum(reached, order.size - 1)])

    def log_tails(self, column: int, hypothesis: int) -> Floats:
        """Return for each toy ln of the probability of a statistic at least as large as its own."""
        values = np.fmax(self.statistics[column], 0.0)
        order = np.argsort(values)
        from_top = np.logaddexp.accumulate(self.log_weights[hypothesis][order[::-1]])[::-1]
        return np.asarray(from_top[np.searchsorted(values[order], values * (1.0 - 1e-9) - TIE)])

    def parts(self, count: int) -> list["WeightedToys"]:
        """Cut the sample into smaller ones, whose scatter gives the error of any result."""
        found = []
        for own in np.array_split(np.arange(self.toys), count):
            rows = np.append(own, self.toys + own)
            log_weights = self.log_weights[:, rows] - _log_sum(self.log_weights[:, rows], axis=1)
            found.append(
                WeightedToys(
                    own.size, self.statistics[:, rows], log_weights, self.drawn_from[rows], self.failed_data
                )
            )
        return found

    def error(self, influence: Floats) -> float:
        """Return the standard error. The number of toys from each hypothesis is fixed, not random."""
        sums, counts = np.bincount(self.drawn_from, influence), np.bincount(self.drawn_from)
        return sqrt(max(float(np.sum(influence**2) - np.sum(sums**2 / np.maximum(counts, 1))), 0.0))


class ToyMixture:
    """Background toys, and as many that are drawn in turn from the hypotheses numbered in `turns`.

    Hypothesis 0 is the background, and `others` follow. Each toy gets the statistic at each of `mus`.
    """

    def __init__(
        self,
        tested: Hypotheses,
        statistic: Statistic,
        mus: Sequence[float],
        others: Sequence[Floats],
        turns: Sequence[int],
        stream: str,
    ) -> None:
        model, options, source = tested.model, tested.options, tested.source
        truths = np.vstack([tested.truth(tested.null), *others])
        self._turns, self.origin = np.array(turns), model.origin

        def measure(data: Floats, starts: Floats) -> Floats:
            ratios = profile_ratios(model, source.as_fitted(data), mus, statistic, starts)[0]
            return np.column_stack([ratios, *(source.log_likelihood(truth, data) for truth in truths)])

        purpose = (
            statistic.name,
            options.asimov,
            list(mus),
            list(turns),
            [f"{t[model.poi]:.6g}" for t in truths],
        )
        self._columns = len(mus)
        self._ensembles = (
            Ensemble(model, truths[0], measure, options, f"{stream} background", purpose, source),
            Ensemble(model, truths[self._turns], measure, options, f"{stream} signal", purpose, source),
        )

    def prepare(self, toys: int, job: int, jobs: int) -> None:
        for offset, ensemble in enumerate(self._ensembles):
            ensemble.prepare(toys, (job + offset) % jobs, jobs)

    def sample(self, toys: int) -> WeightedToys:
        background, signal = (ensemble.take(toys) for ensemble in self._ensembles)
        values = np.vstack([background.values, signal.values])
        drawn_from = np.concatenate([np.zeros(toys, np.int64), np.resize(self._turns, toys)])
        statistics, log_likelihoods = np.split(np.ascontiguousarray(values.T), [self._columns])
        counts = np.bincount(drawn_from, minlength=len(log_likelihoods))
        mixture = log_likelihoods[counts > 0] + np.log(counts[counts > 0])[:, None]
        log_weights = log_likelihoods - _log_sum(mixture, axis=0)
        log_weights -= _log_sum(log_weights, axis=1)
        failed = np.vstack([background.failed_data, signal.failed_data])
        return WeightedToys(toys, statistics, log_weights, drawn_from, failed)


def _log_sum(logs: Floats, axis: int) -> Floats:
    top = np.maximum(logs.max(axis=axis, keepdims=True), -1e300)
    return top + np.log(np.maximum(np.exp(logs - top).sum(axis=axis, keepdims=True), 1e-300))  # type: ignore[no-any-return]


def until_precise(
    mixture: ToyMixture,
    options: Calculation,
    estimate: Callable[[WeightedToys], tuple[Answer, float]],
    first: int = FIRST_TOYS,
    most: int = MOST_TOYS,
) -> tuple[Answer, WeightedToys, bool | None]:
    """Add toys until the error that `estimate` returns with its answer is within the precision.

    Also say whether it is, unless the number of toys was given.
    """
    toys = int(options.toys or first)
    while True:
        sample = mixture.sample(toys)
        answer, error = estimate(sample)
        if options.toys or error <= options.precision:
            return answer, sample, None if options.toys else True
        if toys >= most:
            logging.getLogger("limitflow").warning(
                "%s: the toys stopped at %d per hypothesis, with %.1f times the error that the precision "
                "asks for. Set the number of toys for more.",
                mixture.origin,
                toys,
                error / options.precision,
            )
            return answer, sample, False
        toys = min(toys_needed(toys, error, options.precision), most)


def toys_needed(toys: int, error: float, precision: float) -> int:
    """Extrapolate with a margin, and not too far: the error is itself an estimate."""
    return BLOCK * int(np.ceil(toys * min(1.2 * (error / precision) ** 2, 8.0) / BLOCK))


def toy_fields(
    tested: Hypotheses, sample: WeightedToys, precise: bool | None, error: float, asymptotic: float
) -> dict[str, Any]:
    """Return what a `Calculated` result says about its toys."""
    model, treatment = tested.model, tested.options.nuisances
    return {
        "nuisances": None if treatment == "plug-in" else treatment,
        "calculator": "toys",
        "observed_error": unless_blind(model, error),
        "toys": sample.toys,
        "precision_reached": precise,
        "failed_toys": len(sample.failed_data),
        "failed_data": report_failures(model, sample.failed_data, 2 * sample.toys),
        "asymptotic": unless_blind(model, asymptotic),
    }
