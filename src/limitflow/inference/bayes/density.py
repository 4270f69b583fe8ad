"""From the marginal likelihood on a coarse grid to the POI's posterior on fine cells."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import PchipInterpolator

from limitflow.counting.credible import prior_density
from limitflow.engine import Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.options import Prior
from limitflow.inference.hypotheses import Hypotheses

_CELLS, _FEWER_CELLS = 400, 150  # for small models and for others


class Cells:
    """The profile likelihood on cells that are laid so that a prior may diverge as a root at the start."""

    def __init__(self, tested: Hypotheses, grid: Floats) -> None:
        model, profile, self._grid = tested.model, tested.observed, grid
        self._floor = float(tested.box.lower[model.poi])
        ridge = np.vstack([profile.fit_at(mu).parameters for mu in grid])
        self._rises = np.minimum([profile.rise(mu)[0] for mu in grid], 1e3)
        count = _CELLS if model.compiled.packed.is_small else _FEWER_CELLS
        roots = np.interp(np.linspace(0, grid.size - 1, count + 1), range(grid.size), np.sqrt(grid - grid[0]))
        self._borders, self.mus = grid[0] + roots**2, grid[0] + ((roots[:-1] + roots[1:]) / 2) ** 2
        starts = np.column_stack([np.interp(self.mus, grid, column) for column in ridge.T])
        fits = minimise(model, model.data, starts, tested.box, held=model.poi, search=Search.NEAREST)
        fits.required(model.origin, "a conditional fit")
        self._log_profile = -0.5 * (fits.deviance - fits.deviance.min())
        step = 1e-3 * tested.scale
        rates = model.rates(fits.parameters)
        shifted = model.rates(fits.parameters + step * (np.arange(starts.shape[1]) == model.poi))
        self._jeffreys = np.sqrt(np.sum(((shifted - rates) / step) ** 2 / np.maximum(rates, 1e-12), axis=1))

    def density(self, marginal: Floats, prior: Prior) -> Floats:
        """Only the smooth ratio of the marginal likelihood to the profile is interpolated."""
        log_ratio = np.log(np.maximum(marginal, 1e-300) / np.gradient(self._grid)) + 0.5 * self._rises
        likelihood = np.exp(self._log_profile + PchipInterpolator(self._grid, log_ratio)(self.mus))
        mus = self.mus - self._floor if prior == "sqrt" else self.mus
        density = likelihood * prior_density(prior, mus, lambda _: self._jeffreys)
        return np.asarray(density / (density @ np.diff(self._borders)))

    def quantiles(self, marginal: Floats, prior: Prior, levels: Sequence[float]) -> Floats:
        below = np.append(0.0, np.cumsum(self.density(marginal, prior) * np.diff(self._borders)))
        return np.asarray(np.interp(levels, below, self._borders))
