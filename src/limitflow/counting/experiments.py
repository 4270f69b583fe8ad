"""`count`: the interval, the p-value and the sensitivity of one observation."""

from typing import Annotated, Any

import numpy as np
from scipy import special

from limitflow.counting.belts import Belt
from limitflow.counting.families import Family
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
from limitflow.results.base import Result, Rows, optional, show

_POOR_FIT = 0.01
_NODES = 40  # intervals that are computed for a mean or a belt; the rest are interpolated


class Count(Result):
    """An exact interval. If it is `empty`, `upper` is the formal solution, which lies below zero."""

    recipe: Recipe
    observed: float
    lower: float
    upper: float | None  # None for a lower limit
    empty: bool
    expected: tuple[float, ...] | None  # the upper end without signal, from -2 sigma to +2 sigma
    mean_upper: float | None
    p_value: float  # P(X >= observed) under the null hypothesis
    two_sided_p_value: float
    z: float | None  # 0 for a deficit; None if the null hypothesis cannot give the observation
    goodness_of_fit: float  # P(X <= observed) at the best physical value
    poor_fit: bool
    power: float | None = optional()
    expected_z: float | None = optional()
    fits_on_one_line = True

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict()
        if callable(self.recipe.prior):
            record["recipe"]["prior"] = "custom"
        return {"method": self.recipe.method, "cl": self.recipe.cl, **record}

    @property
    def interval_text(self) -> str:
        if self.empty:
            return f"empty (the upper limit would be {show(self.upper)})"
        return f"[{show(self.lower)}, {'∞' if self.upper is None else show(self.upper)}]"

    def rows(self) -> Rows:
        rows: Rows = [
            ("method", f"{self.recipe.method}, {100 * self.recipe.cl:g}%"),
            ("interval", self.interval_text),
        ]
        labelled = {
            "expected upper end (−2σ to +2σ)": self.expected,
            "mean upper end": self.mean_upper,
            "p-value": self.p_value,
            "two-sided p-value": self.two_sided_p_value,
            "Z": self.z,
            "power": self.power,
            "expected Z": self.expected_z,
        }
        rows += [(label, show(value)) for label, value in labelled.items() if value is not None]
        if self.poor_fit:
            rows.append(("goodness of fit", f"{show(self.goodness_of_fit)}, below 1%: doubt the model"))
        return rows

    def belt(self) -> Belt:
        """Return the intervals that other observations, around this one, would have given."""
        family = self.recipe.family
        top = min(float(family.best(self.observed) + 2.0 * family.resolution(self.observed)), family.ceiling)
        seen = family.outcomes(0.0, family.ceiling if family.largest <= _NODES else top, tail=2e-3)
        x = _nodes(family, np.append(seen, self.observed), _NODES if family.discrete else 5 * _NODES)
        return Belt(x, *self.recipe.ends(x), discrete=family.discrete)


@public
def count(
    model: CountModel,
    *,
    observed: float,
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
    null: float | None = None,
    signal: float | None = None,
    size: Annotated[float | None, Option(between=(0, 1))] = None,
) -> Count:
    """Give the exact interval and p-value of one observation.

    docs/counting.md gives the formula and the source of each method.

    Parameters
    ----------
    observed
        The count, the number of successes, or the measured value.
    null
        The true value that the p-value tests. By default 0, or 0.5 for a binomial.
    signal
        Also gives the power of that test against this true value.
    size
        The size of that test. By default, 1 - cl.

    Examples
    --------
    >>> round(count("poisson", observed=0, background=3, method="feldman-cousins", cl=0.9).upper, 2)
    1.08
    """
    errors = background_error, signal_error
    recipe = Recipe(model, method or "", cl, background, *errors, trials, sigma, prior, min_power, threshold)
    family, x = recipe.family, float(observed)
    if family.discrete:
        check_range("observed", x, 0, min(family.largest, MOST_EVENTS), whole=True)
    else:
        check_range("observed", x, -1e6 * recipe.sigma, 1e9 * recipe.sigma)
    if null is None:
        null = 0.5 if model == "binomial" else 0.0
    check_range("null", null, 0.0, min(family.ceiling, np.finfo(float).max))
    if size is not None and signal is None:
        raise InputError("size only sets the test whose power is computed. Give signal too.")

    lower, upper = (float(end[0]) for end in recipe.ends(np.array([x])))
    has_sensitivity = model != "binomial" and recipe.method != "lower"
    band = family.quantile(special.ndtr(np.arange(-2.0, 3.0)), 0.0)
    log_above, log_below = recipe.log_tails(x, null)
    goodness = float(np.exp(recipe.log_tails(x, float(family.best(x)))[1]))
    power, expected_z = (None, None) if signal is None else _power(recipe, null, signal, size)
    return Count(
        recipe=recipe,
        observed=x,
        lower=lower,
        upper=upper if np.isfinite(upper) else None,
        empty=upper < 0.0,
        expected=tuple(recipe.ends(band)[1].tolist()) if has_sensitivity else None,
        mean_upper=float(mean_upper(recipe, np.zeros(1))[0]) if has_sensitivity else None,
        p_value=float(np.exp(log_above)),
        two_sided_p_value=min(2.0 * float(np.exp(min(log_above, log_below))), 1.0),
        z=excess_z(log_above),
        goodness_of_fit=goodness,
        poor_fit=goodness < _POOR_FIT,
        power=power,
        expected_z=expected_z,
    )


def excess_z(log_p: float) -> float | None:
    return max(-float(special.ndtri_exp(log_p)), 0.0) + 0.0 if log_p > -np.inf else None


def mean_upper(recipe: Recipe, true: Floats) -> Floats:
    """Return the mean upper end of the interval at each true value."""
    family = recipe.family
    x = family.outcomes(true.min(), true.max(), tail=1e-7)
    nodes = _nodes(family, x, (_NODES if family.discrete else 5 * _NODES) * min(true.size, 5))
    upper = np.interp(x, nodes, recipe.ends(nodes)[1])
    return np.array([np.average(upper, weights=np.exp(family.log_density(x, mu))) for mu in true])


def _nodes(family: Family, x: Floats, most: int) -> Floats:
    spaced = np.linspace(x.min(), x.max(), most)
    return np.unique(np.round(spaced)) if family.discrete else spaced


def _power(recipe: Recipe, null: float, signal: float, size: float | None) -> tuple[float, float | None]:
    """Return the chance that `signal` rejects `null`, and its median significance."""
    family = recipe.family
    size = 1.0 - recipe.cl if size is None else size
    check_range("signal", signal, null, min(family.ceiling, MOST_EVENTS * recipe.sigma))
    if recipe.background_error or recipe.signal_error:
        raise InputError("The power is computed for a known background only. Drop signal, or the errors.")
    critical = family.quantile(1.0 - size, null) + family.discrete
    median = family.quantile(0.5, signal)
    return float(np.exp(family.log_at_least(critical, signal))), excess_z(
        float(family.log_at_least(median, null))
    )
