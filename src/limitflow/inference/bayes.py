"""Bayesian upper limits."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from limitflow.arrays import Floats
from limitflow.counting.posterior import Prior
from limitflow.engine.model import Model
from limitflow.errors import InputError, check_range
from limitflow.inference import asymptotic
from limitflow.inference.answers import unless_blind
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.limits import UpperLimit
from limitflow.inference.normal import BAND, tail
from limitflow.inference.options import Options
from limitflow.inference.posterior import Posterior, Sampling
from limitflow.inference.statistics import TIE, profile_ratios
from limitflow.inference.toys import Ensemble, Toys, report_failures
from limitflow.threads import spread

BAND_TOYS = 4000
_MORE_AT_A_STEP = 10  # times as many
_WINDOW = 0.1  # in standard deviations


@dataclass(frozen=True, repr=False, kw_only=True)
class BayesianLimit(UpperLimit):
    prior: str
    priors: dict[str, float] | None  # the observed limit under each standard prior
    sampling: Sampling


def bayesian_limit(model: Model, *, cl: float, prior: Prior, options: Options) -> BayesianLimit:
    """Return the `cl` quantile of the posterior on mu >= 0, for the data and for typical background data."""
    check_range("cl", cl, 0, 1, strict=True)
    if options.test_stat != "qtilde":
        raise InputError("A Bayesian limit has no test statistic. Drop test_stat.")
    tested = Hypotheses(model, options)
    typical, errors_in_sigma, sample = _typical_data(tested, cl)
    toys, failed = len(sample.values), sample.failed_data

    def posterior(which: int) -> Posterior:
        if which == 0:
            return Posterior(tested, [cl], prior, observed_precision(tested))
        other = Hypotheses(model.with_data(typical[which - 1]), options)
        return Posterior(other, [cl], prior, options.precision)

    observed, *band = spread(posterior, range(1 + len(BAND)), options.threads)
    expected = np.sort([entry.ends[0] for entry in band])
    errors = np.hypot([entry.errors[0] for entry in band], np.gradient(expected) * errors_in_sigma)
    return BayesianLimit(
        poi=tested.name,
        cl=cl,
        method="bayes",
        observed=unless_blind(model, observed.ends[0]),
        expected=tuple(expected.tolist()),
        expected_error=tuple(errors.tolist()),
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


def _typical_data(tested: Hypotheses, cl: float) -> tuple[Floats, Floats, Toys]:
    """Return a dataset for each quantile of the band, the quantiles' errors in σ, and the toys.

    Background toys are ranked by how signal-like they are, and those of nearly a quantile's rank are
    averaged, so that the noise that does not matter cancels. The average never reaches across a step in
    the count: a low count stays a whole number.
    """
    model, options = tested.model, tested.options
    mu, toys = asymptotic.expected_limit(tested, 1.0 - cl, 0), int(options.toys or BAND_TOYS)

    def measure(data: Floats, starts: Floats) -> Floats:
        ratios = profile_ratios(model, data, [0.0, mu], "ttilde", starts)[0]
        return np.column_stack([ratios[:, 0] - ratios[:, 1], data])

    ensemble = Ensemble(model, tested.truth(0.0), measure, options, "band")
    levels = np.array([tail(-k) for k in BAND])
    sample = ensemble.take(toys)
    if options.toys is None and _is_near_a_step(sample.values[:, 0], levels):
        sample = ensemble.take(toys := _MORE_AT_A_STEP * toys)
    ranks = np.nan_to_num(sample.values[:, 0], nan=np.inf, posinf=np.inf)  # a failed toy weakens the limits
    edges = [[tail(side * _WINDOW - k) for k in BAND] for side in (1, 0, -1)]
    low, middle, high = np.quantile(ranks, edges, method="inverted_cdf")
    alike = np.abs(ranks - middle[:, None]) <= np.minimum(middle - low, high - middle)[:, None] + TIE
    errors = np.sqrt(2.0 * np.pi * levels * (1.0 - levels) / toys) * np.exp(0.5 * np.array(BAND) ** 2)
    return np.array([sample.values[rows, 1:].mean(axis=0) for rows in alike]), errors, sample


def _is_near_a_step(ranks: Floats, levels: Floats) -> bool:
    """Say whether a quantile is within its error of a jump between two counts."""
    ordered = np.sort(ranks[np.isfinite(ranks)])
    centres, margins = levels * ordered.size, 3.0 * np.sqrt(levels * (1.0 - levels) * ordered.size)
    nearby = (ordered[int(max(c - m, 0)) : int(c + m) + 1] for c, m in zip(centres, margins, strict=True))
    return any(np.diff(part).max() > 0.5 * np.ptp(part) + TIE for part in nearby)
