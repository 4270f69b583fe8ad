"""Markov chains that integrate the nuisance parameters out of the likelihood.

The POI lives on a grid. The nuisance parameters are an offset from their profiled values there, so
the two are nearly independent. Each sweep moves the offset by Metropolis steps, then evaluates the
POI's whole conditional distribution and draws from it. The mean of those distributions has far less
noise than a histogram of the draws.
"""

from dataclasses import dataclass

import numpy as np

from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Floats
from limitflow.inference.fisher_information import covariance_root

CHAINS = 32
_STEPS = 15  # of each kind in a sweep
_ACCEPTANCE = 0.4
_BULK = 2.5  # standard deviations


@dataclass(frozen=True, slots=True)
class Stage:
    """What one stretch of the chains found."""

    marginals: Floats  # (chains, grid) the marginal likelihood times the grid's spacing, summing to one
    r_hat: float  # the split Gelman-Rubin statistic of the slowest nuisance parameter
    effective_samples: float | None  # of the same parameter; None if there is nothing to sample
    samples: int


class Chains:
    """Independent chains. The nuisance parameters have flat priors, times their constraints."""

    def __init__(self, model: Model, box: Box, ridge: Floats, centre: int, rng: np.random.Generator) -> None:
        """`ridge` has the profiled parameters at each grid point; the chains start at row `centre`."""
        self._model, self._box, self._ridge, self._rng = model, box, ridge, rng
        self._spacing = np.gradient(ridge[:, model.poi])
        self._root = covariance_root(model, ridge[centre], box.fixing(model.poi))
        size = len(self._root)
        self._z = np.zeros((CHAINS, size))  # the offsets, in units of `_root`
        self._at = np.full(CHAINS, centre)
        self._deviance = self._evaluate(ridge[self._at])
        self._mean, self._width, self._slowness = np.zeros(size), np.ones(size), np.ones(size)
        self._stride = 0.3

    def run(self, sweeps: int) -> Stage:
        """Advance with fixed proposals, then tune them for the next stage."""
        if not self._z.size:
            return Stage(self._draw_poi(), 1.0, None, 0)
        marginals, accepted = np.zeros((CHAINS, len(self._ridge))), 0.0
        sums = np.zeros((2, 2, *self._z.shape))  # of z and of its square, in each half of the stage
        for sweep in range(sweeps):
            for _ in range(_STEPS):
                accepted += self._move_all() / (sweeps * _STEPS)
                self._move_one()
            marginals += self._draw_poi() / sweeps
            sums[:, 2 * sweep // sweeps] += self._z, self._z**2
        means, squares = sums.reshape(2, 2 * CHAINS, -1) / (sweeps / 2)
        between = means.var(axis=0, ddof=1) + 1e-12
        variance = between + np.mean(squares - means**2, axis=0)
        slowness = between / variance
        self._mean, self._width = means.mean(axis=0), np.sqrt(np.maximum(variance, 0.01))
        self._slowness = (slowness * np.maximum(variance, 1.0)) ** 4
        self._stride = min(self._stride * np.exp(2.0 * (accepted - _ACCEPTANCE)), 1.0)
        worst = float(slowness.max())
        return Stage(marginals, max(1.0 - worst, 1e-6) ** -0.5, 2 * CHAINS / worst, sweeps * CHAINS)

    def extremes(self) -> Floats:
        """Return how far down and up the bulk of the posterior reaches in each parameter, bounds aside."""
        thetas = self._ridge[self._at] + self._z @ self._root
        return np.asarray(thetas.mean(axis=0) + np.outer([-_BULK, _BULK], thetas.std(axis=0)))

    def _move_all(self) -> float:
        """A Crank-Nicolson step. It is always accepted in a Gaussian posterior, whatever the dimension."""
        # Some strides are short, or a chain would stick where the tails are heavier than a Gaussian's.
        stride = np.minimum(self._stride * self._rng.choice([0.25, 0.7, 1.0, 1.5], (CHAINS, 1)), 1.0)
        old = (self._z - self._mean) / self._width
        new = np.sqrt(1.0 - stride**2) * old + stride * self._rng.normal(size=old.shape)
        return self._try(self._mean + self._width * new, np.sum(new**2 - old**2, axis=1))

    def _move_one(self) -> None:
        """A long step in one of the slowest parameters, which crosses between modes and along tails."""
        chosen = self._rng.choice(self._slowness.size, CHAINS, p=self._slowness / self._slowness.sum())
        z = self._z.copy()
        z[np.arange(CHAINS), chosen] += 2.0 * self._width[chosen] * self._rng.normal(size=CHAINS)
        self._try(z, 0.0)

    def _try(self, z: Floats, asymmetry: Floats | float) -> float:
        deviance = self._evaluate(self._ridge[self._at] + z @ self._root)
        accepted = deviance < self._deviance + asymmetry + 2.0 * self._rng.exponential(size=CHAINS)
        self._z[accepted], self._deviance[accepted] = z[accepted], deviance[accepted]
        return float(accepted.mean())

    def _draw_poi(self) -> Floats:
        thetas = self._ridge + (self._z @ self._root)[:, None]
        deviance = self._evaluate(thetas.reshape(-1, thetas.shape[-1])).reshape(CHAINS, -1)
        mass = self._spacing * np.exp(-0.5 * (deviance - deviance.min(axis=1, keepdims=True)))
        self._at = np.argmax(mass / self._rng.exponential(size=mass.shape), axis=1)
        self._deviance = deviance[np.arange(CHAINS), self._at]
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))

    def _evaluate(self, thetas: Floats) -> Floats:
        inside = ((thetas >= self._box.lower) & (thetas <= self._box.upper) | self._box.fixed).all(axis=1)
        deviance = np.full(len(thetas), np.inf)
        if inside.any():
            deviance[inside] = self._model.deviance(thetas[inside])
        return np.where(np.isnan(deviance), np.inf, deviance)
