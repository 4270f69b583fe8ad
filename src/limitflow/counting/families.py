"""The distributions of one observation x, each with one parameter mu >= 0. All methods broadcast."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from limitflow.counting.bisection import edge
from limitflow.foundation.arrays import Floats

Values: TypeAlias = Floats | float

_UNDERFLOW = 1e-250


class Family(ABC):
    discrete = True
    floor = 0.0  # the mu below which x has no distribution. It may be unphysical.
    ceiling = np.inf  # the largest mu
    largest = np.inf  # the largest x

    @abstractmethod
    def log_density(self, x: Values, mu: Values) -> Floats: ...

    @abstractmethod
    def log_at_most(self, x: Values, mu: Values) -> Floats:
        """Return ln P(X <= x)."""

    @abstractmethod
    def log_at_least(self, x: Values, mu: Values) -> Floats:
        """Return ln P(X >= x)."""

    @abstractmethod
    def estimate(self, x: Values) -> Floats:
        """Return the mu whose mean is x, physical or not."""

    @abstractmethod
    def mean(self, mu: Values) -> Floats: ...

    @abstractmethod
    def resolution(self, x: Values) -> Floats:
        """Return the rough error on mu."""

    @abstractmethod
    def jeffreys(self, mu: Floats) -> Floats:
        """Return the root of the Fisher information."""

    @abstractmethod
    def tilt(self, mu: float, shift: Floats) -> Floats:
        """Return the mu whose density is that of `mu` times exp(shift * x), renormalised."""

    def best(self, x: Values) -> Floats:
        return np.asarray(np.maximum(self.estimate(x), 0.0))

    def quantile(self, probability: Values, mu: float) -> Floats:
        """Return the smallest x with P(X <= x) >= probability."""
        level = np.log(probability)
        below = edge(
            lambda x: self.log_at_most(np.floor(x), mu) < level, np.zeros_like(level), 1.0, self.largest
        )
        return np.asarray(np.round(below))

    def outcomes(self, low: float, high: float, tail: float = 1e-9) -> Floats:
        """Return the values of x that occur for mu from `low` to `high`."""
        return np.arange(float(self.quantile(tail, low)), float(self.quantile(1.0 - tail, high)) + 1.0)


@dataclass(frozen=True)
class Poisson(Family):
    """x ~ Poisson(mu + background)."""

    background: float = 0.0

    @property
    def floor(self) -> float:  # type: ignore[override]
        return -self.background

    def log_density(self, x: Values, mu: Values) -> Floats:
        rate = self.mean(mu)
        return np.asarray(special.xlogy(x, rate) - rate - special.gammaln(x + 1.0))

    def log_at_most(self, x: Values, mu: Values) -> Floats:
        rate = self.mean(mu)
        tail = np.where(x < 0, 0.0, special.gammaincc(x + 1.0, rate))
        with np.errstate(divide="ignore", invalid="ignore"):
            if tail.min(initial=1.0) > _UNDERFLOW:
                return np.asarray(np.log(tail))
            gap = rate - x  # Far out, two terms of Legendre's continued fraction are enough.
            far = self.log_density(x, mu) + np.log(rate / (gap + x / (gap + 2.0)))
            return np.where((tail > _UNDERFLOW) | (x < 0), np.log(tail), far)

    def log_at_least(self, x: Values, mu: Values) -> Floats:
        rate = self.mean(mu)
        return _upper_tail(
            np.where(x > 0, special.gammainc(x, rate), 1.0), self.log_density(x, mu), rate / (x + 1.0)
        )

    def estimate(self, x: Values) -> Floats:
        return np.asarray(x - self.background)

    def mean(self, mu: Values) -> Floats:
        return np.asarray(np.maximum(mu + self.background, 0.0))

    def resolution(self, x: Values) -> Floats:
        return np.asarray(np.sqrt(x + 1.0))

    def jeffreys(self, mu: Floats) -> Floats:
        return self.mean(mu) ** -0.5

    def tilt(self, mu: float, shift: Floats) -> Floats:
        return np.asarray(self.mean(mu) * np.exp(shift) - self.background)


@dataclass(frozen=True)
class Binomial(Family):
    """x ~ Binomial(trials, mu)."""

    trials: int
    ceiling = 1.0

    @property
    def largest(self) -> float:  # type: ignore[override]
        return float(self.trials)

    def log_density(self, x: Values, mu: Values) -> Floats:
        rest = self.trials - x
        ways = -special.betaln(x + 1.0, rest + 1.0) - np.log(self.trials + 1.0)
        return np.asarray(ways + special.xlogy(x, mu) + special.xlog1py(rest, -mu))

    def log_at_most(self, x: Values, mu: Values) -> Floats:
        return self.log_at_least(self.trials - x, 1.0 - mu)

    def log_at_least(self, x: Values, mu: Values) -> Floats:
        rest = self.trials - x
        tail = np.where(x > 0, np.where(rest < 0, 0.0, special.betainc(x, rest + 1.0, mu)), 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.divide(rest * mu, (x + 1.0) * (1.0 - mu))
            return _upper_tail(tail, np.where(rest < 0, -np.inf, self.log_density(x, mu)), ratio)

    def estimate(self, x: Values) -> Floats:
        return np.asarray(x / self.trials)

    def mean(self, mu: Values) -> Floats:
        return np.asarray(mu * self.trials)

    def resolution(self, x: Values) -> Floats:
        return np.asarray(np.sqrt(np.minimum(x, self.trials - x) + 1.0) / self.trials)

    def jeffreys(self, mu: Floats) -> Floats:
        return (mu * (1.0 - mu)) ** -0.5

    def tilt(self, mu: float, shift: Floats) -> Floats:
        return np.asarray(special.expit(special.logit(mu) + shift))


@dataclass(frozen=True)
class Gaussian(Family):
    """x ~ Normal(mu, sigma)."""

    sigma: float = 1.0
    discrete = False
    floor = -np.inf

    def log_density(self, x: Values, mu: Values) -> Floats:
        return np.asarray(-0.5 * ((x - mu) / self.sigma) ** 2 - np.log(self.sigma * np.sqrt(2 * np.pi)))

    def log_at_most(self, x: Values, mu: Values) -> Floats:
        return np.asarray(special.log_ndtr((x - mu) / self.sigma))

    def log_at_least(self, x: Values, mu: Values) -> Floats:
        return self.log_at_most(-x, -mu)

    def estimate(self, x: Values) -> Floats:
        return np.asarray(x)

    def mean(self, mu: Values) -> Floats:
        return np.asarray(mu)

    def resolution(self, x: Values) -> Floats:
        return np.full(np.shape(x), self.sigma)

    def jeffreys(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def tilt(self, mu: float, shift: Floats) -> Floats:
        return mu + shift * self.sigma**2

    def quantile(self, probability: Values, mu: float) -> Floats:
        return np.asarray(mu + self.sigma * special.ndtri(probability))

    def outcomes(self, low: float, high: float, tail: float = 1e-9) -> Floats:
        return np.linspace(self.quantile(tail, low), self.quantile(1.0 - tail, high), 401)


def _upper_tail(tail: Floats, log_first: Floats, ratio: Floats) -> Floats:
    """Return ln(tail). Where it underflows, its terms fall by `ratio` like a geometric series."""
    with np.errstate(divide="ignore", invalid="ignore"):
        far = np.where(np.isneginf(log_first), -np.inf, log_first - np.log1p(-ratio))
        return np.where(tail > _UNDERFLOW, np.log(tail), far)
