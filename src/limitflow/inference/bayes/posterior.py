"""The posterior of the POI, with the nuisance parameters integrated out."""

import logging
from collections.abc import Sequence
from typing import get_args

import numpy as np
from scipy.interpolate import PchipInterpolator

from limitflow.counting.credible import prior_density
from limitflow.engine import Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, NoLimitError
from limitflow.foundation.options import Prior, PriorName
from limitflow.inference.bayes.chains import CHAINS, Chains
from limitflow.inference.calculators.toys import random_stream
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.pieces import landmarks, pieces_below
from limitflow.results.hypothesis_tests import Sampling

MOST_R_HAT = 1.2
_WARM_UP = (4, 4, 8, 8)  # sweeps
_STAGES = (16, 32, 64, 128, 256, 512, 1024, 2048)
_EFFORT = 30_000  # sweeps times parameters, beyond which only a failure to mix earns a longer stage
_SPACING = 0.35  # of the chains' grid, in the root of the profile's rise
_REACHES = (5.6, 9.1, 16.1)  # likewise
_CELLS = 400
_MOST_PARTS = 16  # into which a wide step of that grid is cut
_NEGLIGIBLE = 2e-3  # of a tail's mass, in the grid's last cell


class Posterior:
    """The quantiles (`ends`) of the POI's posterior at `levels`, with their Monte Carlo `errors`.

    The POI ranges over `tested.box`. The chains run until the errors are below `precision`, relative
    to the distance between two ends, or from the lower bound to a single one.
    """

    def __init__(self, tested: Hypotheses, levels: Sequence[float], prior: Prior, precision: float) -> None:
        self._tested, self._levels = tested, levels
        self._floor = float(tested.box.lower[tested.model.poi])
        chains = self._warm_chains()
        self._lay_cells()
        for sweeps in _STAGES:
            stage = chains.run(sweeps)
            self._marginal = stage.marginals.mean(axis=0)
            self.ends = self._quantiles(self._marginal, prior)
            without_one = (CHAINS * self._marginal - stage.marginals) / (CHAINS - 1)  # the jackknife
            self.errors = np.sqrt(CHAINS - 1) * np.std(
                [self._quantiles(m, prior) for m in without_one], axis=0
            )
            span = self.ends[-1] - (self.ends[0] if len(levels) > 1 else self._floor)
            enough = self.errors.max() <= precision * span or sweeps * len(tested.model.names) >= _EFFORT
            if enough and stage.r_hat <= MOST_R_HAT:
                break
        if stage.r_hat > MOST_R_HAT:
            raise ComputationError(
                f"{tested.model.origin}: the Markov chains did not mix (R-hat is {stage.r_hat:.2f}). "
                "Fix parameters that are degenerate, or use a method that profiles them."
            )
        if not self._contains(self._marginal):
            logging.getLogger("limitflow").warning(
                "%s: the Markov chains found a second mode far from the fit, which they do not cover. "
                "The interval may be too short. Look for extreme variations with 'limitflow check'.",
                tested.model.origin,
            )
        self.extremes = chains.extremes()
        self.sampling = Sampling(CHAINS, stage.samples, stage.r_hat, stage.effective_samples)

    def by_prior(self) -> dict[str, list[float]]:
        """Return the quantiles under each standard prior."""
        return {prior: self._quantiles(self._marginal, prior).tolist() for prior in get_args(PriorName)}

    def density(self, prior: Prior) -> tuple[Floats, Floats]:
        """Return values of the POI, and the posterior's density there."""
        mass = self._mass(self._marginal, prior)
        return self._cells[2::4], (mass / mass.sum() / np.diff(self._borders))[2::4]

    def _warm_chains(self) -> Chains:
        """Start chains on a grid that holds the posterior, which may reach further than the profile."""
        tested, profile = self._tested, self._tested.observed
        rng = random_stream(tested.options.seed, "posterior")
        for reach in _REACHES:
            self._grid = self._spaced(reach)
            if self._grid.size < 4:
                break
            self._ridge = np.vstack([profile.fit_at(mu).parameters for mu in self._grid])
            self._rises = np.array([profile.rise(mu)[0] for mu in self._grid])
            centre = min(int(self._rises.argmin()) + 2, self._grid.size - 1)
            chains = Chains(tested.model, tested.box, self._ridge, centre, rng)
            for sweeps in _WARM_UP:
                mass = chains.run(sweeps).marginals.mean(axis=0)
            if self._contains(mass):
                return chains
        raise NoLimitError(
            f"{tested.model.origin}: the likelihood does not fall off with '{tested.name}', so its "
            "posterior cannot be normalised. Constrain the parameters that can cancel the signal."
        )

    def _contains(self, marginal: Floats) -> bool:
        """Say whether the grid holds the posterior: each end is a bound or a wall, or has next to nothing."""
        negligible = _NEGLIGIBLE * min(1.0 - max(self._levels), *self._levels)
        return all(marginal[i] < negligible or is_closed for i, is_closed in self._closed_ends.items())

    def _spaced(self, reach: float) -> Floats:
        profile, scale = self._tested.observed, self._tested.scale
        rises = np.arange(_SPACING, reach + _SPACING / 2, _SPACING) ** 2
        ends = [
            profile.crossing(rise, side * 0.5 * scale * rise**0.5, accuracy=0.02)
            for side in (-1, 1)
            for rise in rises
        ]
        if self._tested.model.is_turning(profile.index):
            marks = landmarks(profile, (ends[2], ends[rises.size + 2]))
            ends = [end for rise in rises for piece in pieces_below(profile, rise, marks) for end in piece]
        grid = np.unique([profile.best, *ends])
        is_endless = ~np.isfinite(grid[[0, -1]])  # the profile levels off, as under a Gaussian signal error
        grid = grid[np.isfinite(grid)]
        grid = grid[np.append(True, np.diff(grid) > 1e-9 * scale)]  # a wall is found many times
        grid = np.array([mu for mu in grid if profile.rise(mu)[0] < np.inf])
        grid = _without_gaps(grid)
        self._closed_ends = {
            i: not is_endless[i] and profile.rise(grid[i])[0] < (reach - _SPACING) ** 2 for i in (0, -1)
        }
        return grid

    def _lay_cells(self) -> None:
        """Profile the likelihood on fine cells, laid so that a prior may diverge as a root at the start."""
        model, grid = self._tested.model, self._grid
        roots = np.interp(
            np.linspace(0, grid.size - 1, _CELLS + 1), range(grid.size), np.sqrt(grid - grid[0])
        )
        self._borders, self._cells = grid[0] + roots**2, grid[0] + ((roots[:-1] + roots[1:]) / 2) ** 2
        starts = np.column_stack([np.interp(self._cells, grid, column) for column in self._ridge.T])
        fits = minimise(model, model.data, starts, self._tested.box, held=model.poi, search=Search.NEAREST)
        fits.required(model.origin, "a conditional fit")
        self._log_profile = -0.5 * (fits.deviance - fits.deviance.min())
        step = 1e-3 * self._tested.scale
        rates, shifted = (
            model.rates(fits.parameters + d * (np.arange(starts.shape[1]) == model.poi)) for d in (0, step)
        )
        self._jeffreys = np.sqrt(np.sum(((shifted - rates) / step) ** 2 / np.maximum(rates, 1e-12), axis=1))

    def _mass(self, marginal: Floats, prior: Prior) -> Floats:
        """Return each cell's share. Only the smooth ratio of marginal to profile is interpolated."""
        log_ratio = np.log(np.maximum(marginal, 1e-100) / np.gradient(self._grid)) + 0.5 * self._rises
        likelihood = np.exp(self._log_profile + PchipInterpolator(self._grid, log_ratio)(self._cells))
        mu = self._cells - self._floor if prior == "sqrt" else self._cells
        return np.asarray(
            likelihood * prior_density(prior, mu, lambda _: self._jeffreys) * np.diff(self._borders)
        )

    def _quantiles(self, marginal: Floats, prior: Prior) -> Floats:
        below = np.append(0.0, np.cumsum(self._mass(marginal, prior)))
        return np.asarray(np.interp(self._levels, below / below[-1], self._borders))


def _without_gaps(grid: Floats) -> Floats:
    """Fill the wide steps where the profile is flat, since the nuisance parameters' volume is not."""
    if grid.size < 4:
        return grid
    steps = np.diff(grid)
    neighbours = np.minimum(np.append(np.inf, steps[:-1]), np.append(steps[1:], np.inf))
    parts = np.where(steps > 2.0 * neighbours, np.minimum(3.0 * steps / neighbours, _MOST_PARTS), 1)
    filled = (
        np.linspace(a, b, int(n), endpoint=False) for a, b, n in zip(grid, grid[1:], parts, strict=False)
    )
    return np.concatenate([*filled, grid[-1:]])
