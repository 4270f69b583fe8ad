"""The exact coverage of a method, as a function of the true value."""

from typing import Annotated

import numpy as np

from limitflow.counting.bisection import edge
from limitflow.counting.experiments import mean_upper
from limitflow.counting.recipes import (
    MOST_EVENTS,
    Background,
    BackgroundError,
    CountMethod,
    CountModel,
    FlipFlopZ,
    Recipe,
    Sigma,
    SignalError,
    Trials,
)
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, check_range
from limitflow.foundation.options import Level, MinPower, Option, Prior, public
from limitflow.results.base import Result, Rows, show

_MOST_OUTCOMES = 5000


class ExactCoverage(Result):
    model: str
    method: str
    cl: float
    true: tuple[float, ...]
    coverage: tuple[float, ...]
    mean_upper: tuple[float, ...] | None  # None for a lower limit

    def rows(self) -> Rows:
        worst = int(np.argmin(self.coverage))
        shown = np.unique(np.linspace(0, len(self.true) - 1, 11).astype(int))
        means = self.mean_upper or [None] * len(self.true)
        return [
            ("true", "coverage", "mean upper end"),
            *((show(self.true[i]), show(self.coverage[i]), show(means[i])) for i in shown),
            ("lowest", show(self.coverage[worst]), f"at {show(self.true[worst])}"),
        ]


@public
def count_coverage(
    model: CountModel,
    *,
    method: CountMethod = None,
    cl: Level = 0.95,
    background: Background = 0.0,
    background_error: BackgroundError = 0.0,
    signal_error: SignalError = 0.0,
    trials: Trials = 0,
    sigma: Sigma = 1.0,
    prior: Prior = "flat",
    min_power: MinPower = 0.16,
    threshold: FlipFlopZ = 3.0,
    up_to: float | None = None,
    points: Annotated[int, Option(within=(2, 10_000))] = 401,
) -> ExactCoverage:
    """Give the exact coverage of a method of `count`, and its mean upper end.

    The coverage is the probability of all outcomes whose interval holds the true value. The true background
    is the nominal one.

    Parameters
    ----------
    up_to
        The largest true value.
    points
        The number of true values, from zero on.

    Examples
    --------
    >>> min(count_coverage("poisson", background=3, method="feldman-cousins", cl=0.9).coverage) >= 0.9
    True
    """
    errors = background_error, signal_error
    recipe = Recipe(model, method or "", cl, background, *errors, trials, sigma, prior, min_power, threshold)
    family = recipe.family
    if up_to is None:
        up_to = 1.0 if model == "binomial" else 8.0 * float(family.resolution(family.mean(0.0)))
    check_range("up_to", up_to, 0.0, min(family.ceiling, MOST_EVENTS * recipe.sigma))
    true = np.linspace(0.0, up_to, points)
    covered = _summed(recipe, true) if family.discrete else _integrated(recipe, true)
    means = None if recipe.method == "lower" else tuple(mean_upper(recipe, true).tolist())
    return ExactCoverage(
        model, recipe.method, recipe.cl, tuple(true.tolist()), tuple(covered.tolist()), means
    )


def _summed(recipe: Recipe, true: Floats) -> Floats:
    family = recipe.family
    if family.mean(true[-1]) - family.mean(0.0) + 12.0 * np.sqrt(family.mean(0.0)) > _MOST_OUTCOMES:
        raise InputError(
            f"This curve needs more than {_MOST_OUTCOMES} intervals. Lower up_to, or use the gaussian model."
        )
    x = family.outcomes(0.0, true[-1])
    lower, upper = recipe.ends(x)
    return np.array([np.exp(family.log_density(x[(lower <= mu) & (mu <= upper)], mu)).sum() for mu in true])


def _integrated(recipe: Recipe, true: Floats) -> Floats:
    """Both ends rise with x, so the observations that cover a true value form one range."""
    family, reach = recipe.family, 8.0 * recipe.sigma
    first = edge(lambda x: recipe.ends(x)[1] >= true, true + reach, -2 * reach, true - reach, halvings=22)
    last = edge(lambda x: recipe.ends(x)[0] <= true, true - reach, 2 * reach, true + reach, halvings=22)
    return np.asarray(np.exp(family.log_at_most(last, true)) - np.exp(family.log_at_most(first, true)))
