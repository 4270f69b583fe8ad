"""Bayesian upper limits."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import sqrt
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import special

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, NoLimitError
from limitflow.foundation.options import Prior
from limitflow.foundation.threads import spread
from limitflow.inference.bayes.posterior import Posterior, posterior_of, posteriors_of, under_nuisance_priors
from limitflow.inference.calculation import Calculation, Priors
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.toys import Ensemble, MeasuredToys, report_failures
from limitflow.inference.hypotheses import Hypotheses, unless_blind
from limitflow.inference.normal import BAND, tail
from limitflow.inference.statistics import TIE, Statistic, profile_ratios
from limitflow.results.hypothesis_tests import UpperLimit

#: So many toys place the band to 1%. A model with much data gets fewer, so that they hold `_MOST_NUMBERS`.
BAND_TOYS, _FEWEST_TOYS, _MOST_NUMBERS = 30_000, 4000, 10**7
_MORE_AT_A_STEP = 3  # times as many
_BAND_SHARE = 0.4  # of the precision, that the chains of each expected limit aim at
_WINDOW = 0.1  # in standard deviations


class _Band(NamedTuple):
    limits: list[float]  # those that exist, from the lowest up
    errors: list[float]
    extremes: list[Floats]
    toys: MeasuredToys


def bayesian_limit(model: Model, cl: float, priors: Priors, options: Calculation) -> UpperLimit:
    """Return the `cl` quantile of the posterior on mu >= 0, for the data and for typical background data."""
    if options.test_stat != "qtilde":
        raise InputError("A Bayesian limit has no test statistic. Drop test_stat.")
    tested = Hypotheses(model, options)
    for_band, precision = (
        Hypotheses(model, options),
        observed_precision(tested),
    )  # fits are not shared by threads
    work: list[Callable[[], Any]] = [
        partial(_band, for_band, cl, priors),
        partial(posterior_of, tested, [cl], priors, precision),
    ]
    band, observed = cast(tuple[_Band, Posterior], tuple(spread(lambda job: job(), work, options.threads)))
    robustness = None
    if priors.robustness and not model.blind:
        robustness = _single(under_nuisance_priors(tested, [cl], priors, precision, observed))
    absent, failed = len(BAND) - len(band.limits), band.toys.failed_data
    return UpperLimit(
        poi=tested.name,
        cl=cl,
        method="bayes",
        observed=unless_blind(model, observed.ends[0]),
        expected=(*band.limits, *[None] * absent),
        expected_error=(*band.errors, *[0.0] * absent),
        prior=prior_name(priors.poi),
        priors=None if model.blind else _single(observed.by_prior()),
        nuisance_prior=None if priors.nuisances == "flat" else priors.nuisances,
        nuisance_priors=robustness,
        sampling=observed.sampling,
        calculator="sampling",
        active_bounds=tested.active_bounds(observed.extremes, *band.extremes),
        observed_error=unless_blind(model, observed.errors[0]),
        toys=len(band.toys.values),
        failed_toys=len(failed),
        failed_data=report_failures(model, failed, len(band.toys.values)),
    )


def _band(tested: Hypotheses, cl: float, priors: Priors) -> _Band:
    model, options = tested.model, tested.options
    typical, across_steps, errors_in_sigma, sample = _typical_data(tested, cl)
    group = [Hypotheses(model.with_data(data), options) for data in (*typical, *across_steps.values())]
    found, precision = list[Posterior | None](), _BAND_SHARE * options.precision

    def alone(own: Hypotheses) -> Posterior | None:
        with suppress(NoLimitError):  # data that allow any signal leave the band without an end
            return posterior_of(own, [cl], priors, precision)
        return None

    # Few events make the datasets too different to share chains. So do priors that follow the auxiliary data.
    if not model.compiled.packed.is_small and priors.nuisances in ("flat", "sqrt"):
        with suppress(NoLimitError):
            found += posteriors_of(group, [cl], priors, precision)
    found = found or list(map(alone, group))
    limits = np.array([entry.ends[0] if entry else np.inf for entry in found])
    band, expected = [entry for entry in found[: len(BAND)] if entry], np.sort(limits[: len(BAND)])
    slopes = np.gradient(expected[: len(band)]) if len(band) > 1 else 0.0
    errors = np.hypot([entry.errors[0] for entry in band], slopes * errors_in_sigma[: len(band)])
    for index, other in zip(across_steps, limits[len(BAND) :], strict=True):
        if index < len(band) and other < np.inf:
            errors[index] = max(errors[index], abs(other - expected[index]))
    return _Band(expected[: len(band)].tolist(), errors.tolist(), [entry.extremes for entry in band], sample)


def _single(ends: dict[str, list[float]]) -> dict[str, float]:
    return {name: own[0] for name, own in ends.items()}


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
    is_fitted, levels = model.compiled.packed.is_small, np.array([tail(-k) for k in model.band])
    toys = int(options.toys or np.clip(_MOST_NUMBERS // model.data.size, _FEWEST_TOYS, BAND_TOYS))
    median = min(asymptotic.expected_limit(tested, 1.0 - cl, 0) - tested.null, 100.0 * tested.scale)
    mus = [
        min(asymptotic.expected_limit(tested, 1.0 - cl, k), tested.null + 10.0 * median) for k in model.band
    ]

    weights = None if is_fitted else _ratio_weights(tested, mus)

    def measure(data: Floats, starts: Floats) -> Floats:
        ranks = _tail_masses(model, data, starts, [tested.null, *mus]) if weights is None else data @ weights
        return np.column_stack([ranks, data])

    ensemble = Ensemble(model, tested.truth(tested.null), measure, options, "band")
    sample = ensemble.take(toys)
    if (
        is_fitted
        and options.toys is None
        and any(_across_step(sample.values[:, i], p) for i, p in enumerate(levels))
    ):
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


def _ratio_weights(tested: Hypotheses, mus: list[float]) -> Floats:
    """Return the weights of the data in ln of the likelihood ratio of each of `mus` to the background.

    With the nuisance parameters as they would be fitted, that ranks toys without a fit of their own.
    """
    model, fits = tested.model, [tested.background.fit_at(mu).parameters[0] for mu in mus]
    background, signals = model.expected_data(tested.truth(tested.null)), model.expected_data(np.array(fits))
    weights = np.log(np.maximum(signals, 1e-9) / np.maximum(background, 1e-9)) * model.is_count
    gaussian = np.flatnonzero(model.constraints.is_continuous)
    shifts = (signals - background)[:, model.bins + gaussian]
    weights[:, model.bins + gaussian] = shifts / model.constraints.width[gaussian] ** 2
    return np.asarray(weights.T)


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
