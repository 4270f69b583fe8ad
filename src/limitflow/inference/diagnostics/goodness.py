"""The goodness of fit: the best fit against the saturated model, which matches every datum."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc

from limitflow.arrays import Floats
from limitflow.engine.covariance import Covariance, at_bound
from limitflow.engine.minimise import Search, minimise
from limitflow.engine.model import Model
from limitflow.errors import InputError
from limitflow.inference.answers import TestResult
from limitflow.inference.fitting import FitResult, fit
from limitflow.inference.options import Options
from limitflow.inference.statistics import at_least
from limitflow.inference.toys import Ensemble, draw_data, random_stream, report_failures
from limitflow.results import OPTIONAL, Rows
from limitflow.workspace.layout import Constraint

TOYS = 2000
#: `auto` keeps to χ² while the statistic is shifted and smeared by less than this many of its σ.
_TOLERATED_BIAS, _TOLERATED_SCATTER = 0.1, 0.3
_CHECK_TOYS = 50


@dataclass(frozen=True, repr=False, kw_only=True)
class GoodnessOfFit(TestResult):
    statistic: float  # -2 ln(L / L of the saturated model)
    degrees_of_freedom: int
    p_value: float | None  # None if no degree of freedom is left
    is_bound: bool | None = field(default=None, metadata=OPTIONAL)  # no toy in the tail: an upper bound
    edges: list[float] | None = field(default=None, metadata=OPTIONAL)  # of a histogram of the toys
    density: list[float] | None = field(default=None, metadata=OPTIONAL)

    def rows(self) -> Rows:
        return [row for row in super().rows() if row[0] not in ("edges", "density")]


def gof(model: Model, *, fix: Mapping[str, float] | None = None, **options: Any) -> GoodnessOfFit:
    """Test the fit to the channels that are not blind. The other keywords are those of `Options`.

    The degrees of freedom are the bins that can hold events, less the free factors that act on them
    and do not rest on a bound.
    """
    from limitflow.inference import blinding

    settings = Options(**options)
    if len(model.blind) == len(model.layout.channels):
        raise InputError(
            f"{model.layout.origin}: every channel is blind, so there are no data to compare with."
        )
    best = fit(blinding.open_channels(model) if model.blind else model, fix=fix)
    model, layout = best.model, best.model.layout
    alive = np.zeros(layout.nominal.size, bool)
    alive[layout.nominal != 0.0] = True
    alive[layout.histosys.cell[(layout.histosys.up != 0.0) | (layout.histosys.down != 0.0)]] = True
    bins, acting = (
        np.unique(layout.cell_bin[alive]),
        np.unique(layout.factors.parameter[alive[layout.factors.cell]]),
    )
    free = ~best.box.fixed & (layout.parameters.constraint == Constraint.NONE)
    resting = int(np.count_nonzero((free & at_bound(best.values, best.box))[acting]))
    least = max(bins.size - int(np.count_nonzero(free[acting])), 0)
    freedom = max(bins.size - int(np.count_nonzero(free[acting])) + resting, 0)

    statistic = max(float(model.deviance(best.values, _without_fixed_terms(best, model.data))[0]), 0.0)
    formula = _chi_bar_squared(statistic, least, freedom) if freedom else None
    answer: dict[str, Any] = {
        "statistic": statistic,
        "degrees_of_freedom": freedom,
        "active_bounds": best.active_bounds,
    }
    if settings.calculator == "toys" or (
        settings.calculator == "auto"
        and freedom
        and (_has_low_counts(model.rates(best.values)[bins], freedom) or not _fits_are_linear(best, freedom))
    ):
        return GoodnessOfFit(**answer, asymptotic=formula, **_by_toys(best, statistic, settings))
    if not freedom:
        logging.getLogger("limitflow").warning(
            "%s: there are as many free factors as bins, so the goodness of fit has no asymptotic p-value.",
            layout.origin,
        )
    return GoodnessOfFit(**answer, p_value=formula, calculator="asymptotic")


def _without_fixed_terms(best: FitResult, data: Floats) -> Floats:
    """Move the auxiliary data of fixed parameters onto them: they are settings, and measure nothing."""
    fixed = np.concatenate([np.zeros(best.model.bins, bool), best.box.fixed])
    return np.where(fixed, best.model.expected_data(best.values), data)


def _chi_bar_squared(statistic: float, least: int, most: int) -> float:
    """Return the p-value if each factor on a bound rests there in half of all experiments (Chernoff 1954)."""
    resting = np.arange(most - least + 1)
    weights = np.diff(bdtr(resting, most - least, 0.5), prepend=0.0)
    tails = np.where(least + resting > 0, chdtrc(np.maximum(least + resting, 1), statistic), 0.0)
    return float(weights @ tails)


def _fits_are_linear(best: FitResult, freedom: int) -> bool:
    """Say whether the fits of a few toys gain what one Newton step from the truth predicts."""
    model, truth = best.model, best.values
    expected = model.expected_data(truth)
    data = draw_data(model, np.tile(expected, (_CHECK_TOYS, 1)), random_stream(0, "check"))
    data = _without_fixed_terms(best, data)
    gains = model.deviance(truth, data) - minimise(model, data, truth, best.box, search=Search.TOY).deviance
    scores = 0.5 * np.column_stack([model.gradient(truth, toy) for toy in data])
    predicted = np.sum(scores * Covariance(model, truth, expected, best.box).times(scores), axis=0)
    misses = (gains - predicted) / sqrt(2 * freedom)
    return bool(abs(misses.mean()) < _TOLERATED_BIAS and misses.std() < _TOLERATED_SCATTER)


def _has_low_counts(rates: Floats, freedom: int) -> bool:
    """A bin adds about 1 + 1/(6ν) to the mean of the statistic, and far less than 1 below ν = 1."""
    bias = np.where(rates > 1.0, 1.0 / (6.0 * np.maximum(rates, 1.0)), np.maximum(1.0 - rates, 1 / 6))
    return bool(bias.sum() > _TOLERATED_BIAS * sqrt(2 * freedom) or np.median(rates) < 5.0)


def _by_toys(best: FitResult, observed: float, settings: Options) -> dict[str, Any]:
    def measure(data: Floats, truths: Floats) -> Floats:
        return minimise(
            best.model, _without_fixed_terms(best, data), truths, best.box, search=Search.TOY
        ).deviance

    count = int(settings.toys or TOYS)
    toys = Ensemble(best.model, best.values, measure, settings, "gof").take(count)
    failed_data = report_failures(best.model, toys.failed_data, count)
    values = toys.values[:, 0]
    beyond = int(np.count_nonzero(at_least(values, observed)))
    p_value = beyond / values.size if beyond else 1.0 - 0.05 ** (1 / values.size)  # at 95% confidence
    density, edges = np.histogram(
        np.fmax(values, 0.0), 40, (0.0, max(values[values < np.inf].max(), 1.0)), density=True
    )
    return {
        "calculator": "toys",
        "p_value": p_value,
        "observed_error": sqrt(p_value * (1.0 - p_value) / values.size),
        "is_bound": not beyond,
        "toys": count,
        "failed_toys": len(toys.failed_data),
        "failed_data": failed_data,
        "edges": edges.tolist(),
        "density": density.tolist(),
    }
