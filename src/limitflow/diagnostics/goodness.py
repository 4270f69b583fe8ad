"""The goodness of fit: the best fit against the saturated model, which matches every datum."""

import logging
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc

from limitflow.engine import Covariance, LoadedModel, Search, at_bound, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Progress, Threads, public
from limitflow.inference.asimov_counts import open_channels
from limitflow.inference.calculation import Calculation, Calculator, Seed, Toys
from limitflow.inference.calculators.toys import Ensemble, draw_data, random_stream, report_failures
from limitflow.inference.fitting import BestFit, fit
from limitflow.inference.holding import Fix
from limitflow.inference.statistics import at_least
from limitflow.results.diagnostics import GoodnessOfFit

TOYS = 2000
#: `auto` keeps to χ² while the statistic is shifted and smeared by less than this many of its σ.
_TOLERATED_BIAS, _TOLERATED_SCATTER = 0.1, 0.3
_CHECK_TOYS = 50


@public
def gof(
    model: LoadedModel,
    *,
    fix: Fix = None,
    calculator: Calculator = "auto",
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> GoodnessOfFit:
    """Test the goodness of fit against the saturated model, in the channels that are not blind.

    The statistic is that of Baker and Cousins, Nucl. Instrum. Meth. 221 (1984) 437, plus the constraints.
    The degrees of freedom are the bins that can hold events, less the free factors that act on them
    and do not rest on a bound.

    Examples
    --------
    >>> round(gof(load("workspaces/search.json"), calculator="asymptotic").p_value, 2)
    0.98
    """
    settings = Calculation(calculator=calculator, toys=toys, seed=seed, threads=threads, progress=progress)
    if len(model.blind) == len(model.layout.channels):
        raise InputError(f"{model.origin}: every channel is blind, so there are no data to compare with.")
    best = fit(open_channels(model) if model.blind else model, fix=fix)
    model, layout = best.model, best.model.layout
    alive = layout.cells_with_yield()
    bins, acting = (
        np.unique(layout.cell_bin[alive]),
        layout.acting_on(alive),
    )
    free = ~best.box.fixed & ~layout.constraints.is_constrained
    resting = int(np.count_nonzero((free & at_bound(best.values, best.box))[acting]))
    least = max(bins.size - int(np.count_nonzero(free[acting])), 0)
    freedom = max(bins.size - int(np.count_nonzero(free[acting])) + resting, 0)

    statistic = max(float(model.deviance(best.values, _without_fixed_terms(best, model.data))[0]), 0.0)
    costs = sum(own.costs[int(best.values[own.parameter])] for own in layout.formulas.envelopes)
    statistic = max(statistic - costs, 0.0)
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
        return GoodnessOfFit(**answer, asymptotic=formula, **_by_toys(best, statistic, costs, settings))
    if not freedom:
        logging.getLogger("limitflow").warning(
            "%s: there are as many free factors as bins, so the goodness of fit has no asymptotic p-value.",
            layout.origin,
        )
    return GoodnessOfFit(**answer, p_value=formula, calculator="asymptotic")


def _without_fixed_terms(best: BestFit, data: Floats) -> Floats:
    """Move the auxiliary data of fixed parameters onto them: they are settings, and measure nothing."""
    fixed = np.concatenate([np.zeros(best.model.bins, bool), best.box.fixed])
    return np.where(fixed, best.model.expected_data(best.values), data)


def _chi_bar_squared(statistic: float, least: int, most: int) -> float:
    """Return the p-value if each factor on a bound rests there in half of all experiments (Chernoff 1954)."""
    resting = np.arange(most - least + 1)
    weights = np.diff(bdtr(resting, most - least, 0.5), prepend=0.0)
    tails = np.where(least + resting > 0, chdtrc(np.maximum(least + resting, 1), statistic), 0.0)
    return float(weights @ tails)


def _fits_are_linear(best: BestFit, freedom: int) -> bool:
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


def _by_toys(best: BestFit, observed: float, costs: int, settings: Calculation) -> dict[str, Any]:
    def measure(data: Floats, truths: Floats) -> Floats:
        return (
            minimise(
                best.model, _without_fixed_terms(best, data), truths, best.box, search=Search.TOY
            ).deviance
            - costs
        )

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
