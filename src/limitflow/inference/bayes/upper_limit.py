"""Bayesian upper limits."""

from contextlib import suppress
from math import sqrt

import numpy as np
from scipy import special

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, NoLimitError
from limitflow.foundation.options import Prior
from limitflow.foundation.threads import spread
from limitflow.inference.bayes.posterior import Posterior
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.toys import Ensemble, MeasuredToys, report_failures
from limitflow.inference.hypotheses import Hypotheses, unless_blind
from limitflow.inference.normal import BAND, tail
from limitflow.inference.statistics import TIE, Statistic, profile_ratios
from limitflow.results.hypothesis_tests import UpperLimit

BAND_TOYS = 4000
_MORE_AT_A_STEP = 10  # times as many
_WINDOW = 0.1  # in standard deviations


def bayesian_limit(model: Model, *, cl: float, prior: Prior, options: Calculation) -> UpperLimit:
    """Return the `cl` quantile of the posterior on mu >= 0, for the data and for typical background data."""
    if options.test_stat != "qtilde":
        raise InputError("A Bayesian limit has no test statistic. Drop test_stat.")
    tested = Hypotheses(model, options)
    observed = Posterior(tested, [cl], prior, observed_precision(tested))
    typical, across_steps, errors_in_sigma, sample = _typical_data(tested, cl)
    toys, failed = len(sample.values), sample.failed_data

    def posterior(data: Floats) -> Posterior | None:
        """Data that allow any signal, such as an empty control region, leave the band without an end."""
        with suppress(NoLimitError):
            return Posterior(Hypotheses(model.with_data(data), options), [cl], prior, options.precision)
        return None

    found = list(spread(posterior, [*typical, *across_steps.values()], options.threads))
    limits = np.array([entry.ends[0] if entry else np.inf for entry in found])
    band, expected = [entry for entry in found[: len(BAND)] if entry], np.sort(limits[: len(BAND)])
    slopes = np.gradient(expected[: len(band)]) if len(band) > 1 else 0.0
    errors = np.hypot([entry.errors[0] for entry in band], slopes * errors_in_sigma[: len(band)])
    for index, other in zip(across_steps, limits[len(BAND) :], strict=True):
        if index < len(band) and other < np.inf:
            errors[index] = max(errors[index], abs(other - expected[index]))
    absent = [None] * (len(BAND) - len(band))
    return UpperLimit(
        poi=tested.name,
        cl=cl,
        method="bayes",
        observed=unless_blind(model, observed.ends[0]),
        expected=(*expected[: len(band)].tolist(), *absent),
        expected_error=(*errors.tolist(), *[0.0] * len(absent)),
        prior=prior_name(prior),
        priors=None if model.blind else {name: ends[0] for name, ends in observed.by_prior().items()},
        sampling=observed.sampling,
        calculator="sampling",
        active_bounds=tested.active_bounds(*(entry.extremes for entry in (observed, *band))),
        observed_error=unless_blind(model, observed.errors[0]),
        toys=toys,
        failed_toys=len(failed),
        failed_data=report_failures(model, failed, toys),
    )


def observed_precision(tested: Hypotheses) -> float:
    """An observed result gets a quarter of the band's error, and less where samples are cheap."""
    return tested.options.precision * min(0.03 * sqrt(len(tested.model.names)), 0.25)


def prior_name(prior: Prior) -> str:
    return "custom" if callable(prior) else prior


def _typical_data(
    tested: Hypotheses, cl: float
) -> tuple[list[Floats], dict[int, Floats], Floats, MeasuredToys]:
    """Return a dataset for each quantile of the band, other ones, the quantiles' errors in σ, and the toys.

    Toys of nearly a quantile's rank are averaged, so that the noise that does not matter cancels. The
    average never reaches across a step in the count. Where the toys cannot tell on which side of a step
    a quantile lies, the other dataset is that of the other side.
    """
    model, options = tested.model, tested.options
    toys, levels = int(options.toys or BAND_TOYS), np.array([tail(-k) for k in model.band])
    median = min(asymptotic.expected_limit(tested, 1.0 - cl, 0) - tested.null, 100.0 * tested.scale)
    mus = [
        min(asymptotic.expected_limit(tested, 1.0 - cl, k), tested.null + 10.0 * median) for k in model.band
    ]

    def measure(data: Floats, starts: Floats) -> Floats:
        return np.column_stack([_tail_masses(model, data, starts, [tested.null, *mus]), data])

    ensemble = Ensemble(model, tested.truth(tested.null), measure, options, "band")
    sample = ensemble.take(toys)
    if options.toys is None and any(_across_step(sample.values[:, i], p) for i, p in enumerate(levels)):
        sample = ensemble.take(toys := _MORE_AT_A_STEP * toys)
    typical, across_steps, data = [], {}, sample.values[:, len(BAND) :]
    for index, k in enumerate(model.band):
        ranks = np.nan_to_num(sample.values[:, index], nan=np.inf)  # a failed toy weakens the limits
        edges = [tail(side * _WINDOW - k) for side in (1, 0, -1)]
        low, middle, high = np.quantile(ranks, edges, method="inverted_cdf")
        alike = (ranks == middle) | (
            np.abs(ranks - min(middle, 1e300)) <= min(middle - low, high - middle) + TIE
        )
        typical.append(data[alike].mean(axis=0))
        for row in _across_step(ranks, levels[index]):
            across_steps[index] = data[row]
    errors = np.sqrt(2.0 * np.pi * levels * (1.0 - levels) / toys) * np.exp(0.5 * np.array(model.band) ** 2)
    return typical, across_steps, errors, sample


def _tail_masses(model: Model, data: Floats, starts: Floats, mus: list[float]) -> Floats:
    """Return ln of each posterior's mass above each of `mus` but the first, which is the null value.

    That is rough, but ranks the toys by their limits.
    It is exact for a Gaussian likelihood, and follows an uncertain signal through the profile.
    """
    ratios, best = profile_ratios(model, data, mus, Statistic.T, starts)
    logs = special.log_ndtr(np.copysign(np.sqrt(ratios), best[:, None] - mus))
    return np.asarray(logs[:, 1:] - logs[:, :1])


def _across_step(ranks: Floats, level: float) -> list[int]:
    """Return a toy from beyond a jump between two counts, if the quantile is within its error of one."""
    order = np.argsort(ranks)[: np.count_nonzero(np.isfinite(ranks))]
    centre, margin = level * ranks.size, 3.0 * sqrt(level * (1.0 - level) * ranks.size)
    first = int(max(centre - margin, 0))
    nearby = ranks[order[first : int(centre + margin) + 1]]
    if nearby.size < 2 or np.diff(nearby).max() <= 0.5 * np.ptp(nearby) + TIE:
        return []
    below = first + int(np.diff(nearby).argmax())
    return [int(order[below + 1 if centre <= below + 1 else below])]
