"""Every method of the exact models, as a map from observations to the ends of their intervals."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal

import numpy as np
from scipy import special

from limitflow.counting import credible as posterior
from limitflow.counting import hybrid, orderings
from limitflow.counting.bisection import edge
from limitflow.counting.families import Binomial, Family, Gaussian, Poisson
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option

MOST_EVENTS = 1e9

_EVERYWHERE = ("classical", "lower", "central", "probability", "feldman-cousins", "bayes", "bayes-central")
_SEARCHES = ("cls", "pcl", "flip-flop", *_EVERYWHERE)
_HYBRIDS = ("cousins-highland", "convolution", "quadrature")
#: The methods of each model, its default first.
METHODS = {
    "poisson": _SEARCHES + _HYBRIDS,
    "binomial": ("clopper-pearson", *_EVERYWHERE),
    "gaussian": _SEARCHES,
}


CountModel = Annotated[Literal["poisson", "binomial", "gaussian"], Option("What is observed.")]
CountMethod = Annotated[
    str | None,
    Option(
        " ".join(
            f"For {model}: {first} (default), {', '.join(rest)}." for model, (first, *rest) in METHODS.items()
        )
    ),
]
Background = Annotated[float, Option("The mean background of a poisson count.", within=(0, MOST_EVENTS))]
BackgroundError = Annotated[float, Option(f"In events, for {', '.join(_HYBRIDS)}.", within=(0, MOST_EVENTS))]
SignalError = Annotated[
    float, Option("The efficiency's relative error, for the same methods.", within=(0, 1))
]
Trials = Annotated[int, Option("The number of trials of a binomial.", within=(0, MOST_EVENTS))]
Sigma = Annotated[float, Option("The resolution of a gaussian.", between=(0, inf))]
FlipFlopZ = Annotated[float, Option("The Z from which flip-flop quotes a central interval.", within=(0, 30))]


@dataclass(frozen=True)
class Recipe:
    """A model, a method and its settings: all that is fixed before the data are seen."""

    model: str
    method: str = ""  # by default, the model's first
    cl: float = 0.95
    background: float = 0.0
    background_error: float = 0.0
    signal_error: float = 0.0
    trials: int = 0
    sigma: float = 1.0
    prior: Any = "flat"  # a name or a function
    min_power: float = 0.16
    threshold: float = 3.0

    def __post_init__(self) -> None:
        """Refuse settings that would have no effect."""
        if self.model not in METHODS:
            raise InputError(f"There is no model '{self.model}'. {suggest(self.model, METHODS)}")
        object.__setattr__(self, "method", self.method or METHODS[self.model][0])
        if self.method not in METHODS[self.model]:
            known = ", ".join(METHODS[self.model])
            raise InputError(f"count {self.model} has no method '{self.method}'. Choose from: {known}.")
        if self.model == "binomial" and not self.trials:
            raise InputError("A binomial needs its number of trials. Give trials.")
        for name, users in _USED_BY.items():
            if getattr(self, name) != getattr(Recipe, name) and not {self.model, self.method} & set(users):
                raise InputError(f"{name} has no effect here. Drop it, or choose {' or '.join(users)}.")

    @property
    def family(self) -> Family:
        if self.model == "poisson":
            return Poisson(self.background)
        return Binomial(int(self.trials)) if self.model == "binomial" else Gaussian(self.sigma)

    def ends(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper end for each observation. An upper end below zero means it is empty."""
        family, alpha, zeros = self.family, 1.0 - self.cl, np.zeros_like(x)
        match self.method:
            case "classical":
                return zeros, _upper(family, x, alpha)
            case "lower":
                return _lower(family, x, alpha), np.full_like(x, family.ceiling)
            case "cls":
                return zeros, _cls(family, x, alpha)
            case "pcl":
                least_with_power = _upper(family, family.quantile(self.min_power, 0.0), alpha)
                return zeros, np.maximum(_upper(family, x, alpha), least_with_power)
            case "flip-flop":
                found = family.log_at_least(x, 0.0) <= special.log_ndtr(-self.threshold)
                limit = _upper(family, np.maximum(x, family.quantile(0.5, 0.0)), alpha)
                lower, upper = _lower(family, x, alpha / 2), _upper(family, x, alpha / 2)
                return np.where(found, lower, 0.0), np.where(found, upper, limit)
            case "bayes":
                return zeros, posterior.quantiles(family, x, [self.cl], self.prior)[0]
            case "bayes-central":
                lower, upper = posterior.quantiles(family, x, [alpha / 2, 1.0 - alpha / 2], self.prior)
                return lower, upper
            case "feldman-cousins" | "probability" if family.discrete:
                lower, upper = np.array([self._ranked(n) for n in x]).T
                return lower, upper
            case "feldman-cousins":
                return _gaussian_unified(x / self.sigma, alpha, self.sigma)
            case "cousins-highland" | "convolution" | "quadrature":
                limits = _cls(family, x, alpha)
                return zeros, np.array([self._hybrid(n, limit) for n, limit in zip(x, limits, strict=True)])
        return _lower(family, x, alpha / 2), _upper(family, x, alpha / 2)

    def log_tails(self, x: float, mu: float) -> tuple[float, float]:
        """Return ln P(X >= x) and ln P(X <= x), averaged over the background if it has an error."""
        if self.background_error:
            return hybrid.averaged_log_tails(x, mu, self.background, self.background_error)
        return float(self.family.log_at_least(x, mu)), float(self.family.log_at_most(x, mu))

    def _ranked(self, n: float) -> tuple[float, float]:
        family, by_ratio = self.family, self.method == "feldman-cousins"
        if not isinstance(family, Poisson):
            return orderings.ranked_interval(family, n, self.cl, by_ratio=by_ratio)
        if by_ratio:
            return orderings.poisson_unified(family, n, self.cl)
        lower, upper = orderings.ranked_interval(Poisson(), n, self.cl, by_ratio=False)
        return max(lower - self.background, 0.0), upper - self.background

    def _hybrid(self, n: float, statistical_limit: float) -> float:
        if self.method == "cousins-highland":
            return hybrid.cousins_highland(
                n, self.cl, self.background, self.background_error, self.signal_error
            )
        systematic = float(np.hypot(self.background_error, self.signal_error * statistical_limit))
        if self.method == "convolution":
            return hybrid.convolution(n, self.cl, self.background, systematic)
        return hybrid.quadrature(n, self.cl, self.background, systematic, statistical_limit)


_USED_BY = {
    "background": ("poisson",),
    "trials": ("binomial",),
    "sigma": ("gaussian",),
    "background_error": _HYBRIDS,
    "signal_error": _HYBRIDS,
    "prior": ("bayes", "bayes-central"),
    "min_power": ("pcl",),
    "threshold": ("flip-flop",),
}


def _upper(family: Family, x: Floats, alpha: float) -> Floats:
    """Solve P(X <= x) = alpha, also below the physical boundary."""
    step = family.resolution(x)
    start = np.maximum(family.estimate(x) - 10.0 * step, family.floor)
    return edge(lambda mu: family.log_at_most(x, mu) > np.log(alpha), start, step, family.ceiling)


def _lower(family: Family, x: Floats, alpha: float) -> Floats:
    """Solve P(X >= x) = alpha, down to the physical boundary."""
    step = family.resolution(x)
    start = np.minimum(family.best(x) + 10.0 * step, family.ceiling)
    return edge(lambda mu: family.log_at_least(x, mu) > np.log(alpha), start, -step, 0.0)


def _cls(family: Family, x: Floats, alpha: float) -> Floats:
    level = np.log(alpha) + family.log_at_most(x, 0.0)
    return edge(lambda mu: family.log_at_most(x, mu) > level, 0.0, family.resolution(x), family.ceiling)


def _gaussian_unified(x: Floats, alpha: float, sigma: float) -> tuple[Floats, Floats]:
    best = np.maximum(x, 0.0)
    lower = edge(lambda mu: orderings.gaussian_unified_p(x, mu) > alpha, best, -1.0, 0.0)
    upper = edge(lambda mu: orderings.gaussian_unified_p(x, mu) > alpha, best, 1.0)
    return sigma * lower, sigma * upper
