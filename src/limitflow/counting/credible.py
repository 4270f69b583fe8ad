"""Bayesian quantiles of one parameter, by direct integration."""

from collections.abc import Callable, Sequence

import numpy as np

from limitflow.counting.bisection import edge
from limitflow.counting.families import Family
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Prior

_CELLS = 600
_DROP = 30.0  # of ln L, where the integration ends


def prior_density(prior: Prior, mu: Floats, jeffreys: Callable[[Floats], Floats]) -> Floats:
    """Return the unnormalised prior: 1, 1/sqrt(mu), the root of the information, or a user's function."""
    if callable(prior):
        density = np.broadcast_to(np.asarray(prior(mu), dtype=float), mu.shape)
        if not (np.all(np.isfinite(density) & (density >= 0)) and density.any()):
            raise InputError(
                "The prior must be finite, never negative, and positive where the likelihood is."
            )
        return density
    return jeffreys(mu) if prior == "jeffreys" else mu ** (-0.5 if prior == "sqrt" else 0.0)


def quantiles(family: Family, x: Floats, levels: Sequence[float], prior: Prior) -> Floats:
    """Return the posterior's quantiles, shaped (levels, observations)."""
    best, step = family.best(x), family.resolution(x)
    cut = family.log_density(x, best) - _DROP
    low = edge(lambda mu: family.log_density(x, mu) > cut, best, -step, 0.0)[:, None]
    high = edge(lambda mu: family.log_density(x, mu) > cut, best, step, family.ceiling)[:, None]
    # With mu ~ sin^2 of the angle, priors that diverge as a root at either end integrate smoothly.
    borders = np.linspace(0.0, np.pi / 2, _CELLS + 1)
    angles = (borders[1:] + borders[:-1]) / 2
    mu = low + (high - low) * np.sin(angles) ** 2
    mass = np.exp(family.log_density(x[:, None], mu) - cut[:, None]) * np.sin(2 * angles)
    below = np.cumsum(np.pad(mass * prior_density(prior, mu, family.jeffreys), ((0, 0), (1, 0))), axis=1)
    found = np.array([np.interp(levels, row / row[-1], borders) for row in below])
    return np.asarray((low + (high - low) * np.sin(found) ** 2).T)
