"""The posterior of the POI, with the nuisance parameters integrated out."""

import logging
from collections.abc import Sequence
from typing import get_args

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import NoLimitError
from limitflow.foundation.options import NuisancePriorName, PriorName
from limitflow.inference.bayes.chains import Chains
from limitflow.inference.bayes.density import Cells
from limitflow.inference.bayes.grids import Grid, common_grid, grid_of
from limitflow.inference.bayes.mixing import CHAINS, MIXED_R_HAT, MOST_R_HAT, check_mixed
from limitflow.inference.calculation import Priors
from limitflow.inference.calculators.toys import random_stream
from limitflow.inference.hypotheses import Hypotheses

_WARM_UP = (6, 10, 14, 24)  # sweeps
_STRETCH = 32  # sweeps between two looks at the errors
_REACHES = (5.6, 9.1, 16.1)  # of the grid, in the root of the profile's rise
#: For so many sweeps the chains aim at the precision. Then, up to the most, at `_GOOD_ENOUGH` and at mixing.
_SWEEPS, _MOST_SWEEPS = 400, 4000
_GOOD_ENOUGH = 0.01


class Posterior:
    """The quantiles (`ends`) of the POI's posterior at `levels`, with their Monte Carlo `errors`.

    `relative_error` is the largest, over the distance between two ends, or from the posterior's start to one.
    """

    def __init__(
        self, cells: Cells, chains: Chains, dataset: int, levels: Sequence[float], priors: Priors
    ) -> None:
        self._cells, self._levels, self._prior = cells, levels, priors.poi
        by_chain = chains.marginals[:, dataset]
        self.marginal = by_chain.sum(axis=0) / by_chain.sum()
        self.ends = cells.quantiles(self.marginal, priors.poi, levels)
        without_one = [
            cells.quantiles(np.delete(by_chain, i, 0).sum(axis=0), priors.poi, levels) for i in range(CHAINS)
        ]
        self.errors = np.sqrt(CHAINS - 1) * np.std(without_one, axis=0)  # the jackknife
        start, median = cells.quantiles(self.marginal, priors.poi, [0.001, 0.5])
        self.relative_error = float(
            self.errors.max() / (np.ptp(self.ends) or max(self.ends[0], median) - start)
        )
        self.sampling, self.extremes = chains.mixing.summary(), chains.sampler.extremes()

    def by_prior(self) -> dict[str, list[float]]:
        """Return the quantiles under each standard prior."""
        return {
            own: self._cells.quantiles(self.marginal, own, self._levels).tolist()
            for own in get_args(PriorName)
        }

    def density(self) -> tuple[Floats, Floats]:
        """Return values of the POI, and the posterior's density there."""
        every = self._cells.mus.size // 100
        return self._cells.mus[every // 2 :: every], self._cells.density(self.marginal, self._prior)[
            every // 2 :: every
        ]


def posterior_of(tested: Hypotheses, levels: Sequence[float], priors: Priors, precision: float) -> Posterior:
    """The POI ranges over `tested.box`. The chains aim at `precision` as their relative error."""
    return posteriors_of([tested], levels, priors, precision)[0]


def posteriors_of(
    group: Sequence[Hypotheses], levels: Sequence[float], priors: Priors, precision: float
) -> list[Posterior]:
    """The same for datasets of one model that are much alike, and so can share their chains."""
    model, tail = group[0].model, min(1.0 - max(levels), *levels)
    grid, chains = _warm_chains(group, priors, tail)
    cells, found = [Cells(tested, grid.mus) for tested in group], list[Posterior]()
    while not found or not _suffices(found, precision, chains.mixing.draws):
        for _ in range(1 + chains.mixing.draws // (6 * _STRETCH)):
            chains.run(_STRETCH)
        found = [Posterior(own, chains, dataset, levels, priors) for dataset, own in enumerate(cells)]
    check_mixed(model, found[0].sampling)
    if not grid.holds(np.array([own.marginal for own in found]), tail):
        logging.getLogger("limitflow").warning(
            "%s: the Markov chains found a second mode far from the fit, which they do not cover. "
            "The interval may be too short. Look for extreme variations with 'limitflow check'.",
            model.origin,
        )
    return found


def under_nuisance_priors(
    tested: Hypotheses, levels: Sequence[float], priors: Priors, precision: float, known: Posterior
) -> dict[str, list[float]]:
    """Return the quantiles under each prior of the nuisance parameters. `known` is that of `priors`."""
    return {
        name: (
            known
            if name == priors.nuisances
            else posterior_of(tested, levels, priors._replace(nuisances=name), precision)
        ).ends.tolist()
        for name in get_args(NuisancePriorName)
    }


def _suffices(found: Sequence[Posterior], precision: float, sweeps: int) -> bool:
    error, r_hat = max(own.relative_error for own in found), found[0].sampling.r_hat
    if sweeps < _SWEEPS:
        return error <= precision and r_hat <= MIXED_R_HAT
    return (error <= max(precision, _GOOD_ENOUGH) and r_hat <= MOST_R_HAT) or sweeps >= _MOST_SWEEPS


def _warm_chains(group: Sequence[Hypotheses], priors: Priors, tail: float) -> tuple[Grid, Chains]:
    """Start chains on a grid that holds the posteriors, which may reach further than their profiles."""
    middle = group[len(group) // 2]
    rng = random_stream(middle.options.seed, "posterior")
    for reach in _REACHES:
        grids = [grid_of(tested, reach) for tested in group]
        if min(own.mus.size for own in grids) < 4:
            break
        grid = common_grid(grids)
        fits = np.vstack([middle.observed.fit_at(mu).parameters for mu in grid.mus])
        centre = min(int(np.abs(grid.mus - middle.observed.best).argmin()) + 2, grid.mus.size - 1)
        datasets = np.array([tested.model.data for tested in group])
        chains = Chains(middle.model, middle.box, datasets, fits, centre, priors.nuisances, rng)
        for sweeps in _WARM_UP:
            marginals = chains.tune(sweeps)
        if grid.holds(marginals, tail):
            return grid, chains
    raise NoLimitError(
        f"{middle.model.origin}: the likelihood does not fall off with '{middle.name}', so its "
        "posterior cannot be normalised. Constrain the parameters that can cancel the signal."
    )
