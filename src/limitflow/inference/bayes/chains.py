"""Markov chains that integrate the nuisance parameters out of the likelihood.

The POI lives on a grid. The nuisance parameters are an offset from a *ridge*, their fitted values there, so
the two are nearly independent. Each sweep moves the offset by Hamiltonian Monte Carlo, then evaluates the
POI's whole conditional distribution and draws from it. The mean of those distributions has far less
noise than a histogram of the draws.

Datasets that differ mainly in their signal leave the offset nearly the same posterior. They share chains,
which then draw the dataset along with the POI.
"""

import numpy as np

from limitflow.engine import Box, Model, Search, minimise, valleys, with_value
from limitflow.foundation.arrays import Floats
from limitflow.inference.bayes.hamiltonian import Hamiltonian
from limitflow.inference.bayes.mixing import CHAINS, Mixing
from limitflow.inference.fisher_information import covariance_root

#: A valley of the profile gets its own chains if the ridge is higher there by this much in -2 ln L.
_DEEPER = 0.5
#: With an error of this fraction of its range, a parameter's fit leaps between its bounds, so it is held.
_UNMEASURED = 0.15


class Chains:
    """`marginals` has the marginal likelihood times the grid's spacing, for each chain and dataset."""

    def __init__(
        self,
        model: Model,
        box: Box,
        datasets: Floats,
        fits: Floats,
        centre: int,
        prior: str,
        rng: np.random.Generator,
    ) -> None:
        """`fits` has the profiled parameters at each grid point; the chains start at row `centre`."""
        box, self._spacing = box.fixing(model.poi), np.gradient(fits[:, model.poi])
        self._fits, self._rng, self._at = _continued(model, box, fits, centre), rng, np.full(CHAINS, centre)
        starts = np.vstack(
            [valleys(model, fits[centre], box), _other_valleys(model, box, self._fits, fits, centre)]
        )
        self.sampler = sampler = Hamiltonian(model, box, starts, prior, rng)
        self._ridge = sampler.coordinates.of(self._fits[:, sampler.free])
        self.marginals, self.mixing = np.zeros((CHAINS, len(datasets), len(fits))), Mixing()
        self._datasets, self._weights = datasets, np.ones(len(datasets))

    def tune(self, sweeps: int) -> Floats:
        """Advance, learn from that, and return each dataset's marginal likelihood, normalised."""
        if not self.sampler.free.size:
            return self._balanced(self._draw_poi()[0])
        offsets, gradients, mass = [], [], np.zeros(self.marginals.shape[1:])
        for _ in range(sweeps):
            offsets.append(self.sampler.u - self._ridge[self._at])
            gradients.append(self.sampler.advance(tuning=True))
            mass += self._draw_poi().mean(axis=0) / sweeps
        self.sampler.learn(np.array(offsets[sweeps // 4 :]), np.array(gradients[sweeps // 4 :]))
        return self._balanced(mass)

    def _balanced(self, mass: Floats) -> Floats:
        """Give all datasets the same share of the chains' time."""
        totals = np.maximum(mass.sum(axis=1), 1e-100)
        self._weights /= totals * np.max(self._weights / totals)
        return np.asarray(mass / totals[:, None])

    def run(self, sweeps: int) -> None:
        if not self.sampler.free.size:
            self.marginals += self._draw_poi()
            return
        draws = np.empty((sweeps, *self.sampler.u.shape))
        for draw in draws:
            self.sampler.advance(tuning=False)
            self.marginals += self._draw_poi()
            draw[:] = self.sampler.u
        self.mixing.add(draws)

    def _draw_poi(self) -> Floats:
        sampler = self.sampler
        places = self._ridge + (sampler.u - self._ridge[self._at])[:, None]
        potentials = sampler.potentials(places, self._fits, self._datasets).swapaxes(1, 2)
        mass = np.exp(potentials.min(axis=(1, 2), keepdims=True) - potentials) * np.outer(
            self._weights, self._spacing
        )
        drawn = np.argmax((mass / self._rng.exponential(size=mass.shape)).reshape(CHAINS, -1), axis=1)
        datasets, self._at = np.unravel_index(drawn, mass.shape[1:])
        sampler.u, sampler.thetas = places[np.arange(CHAINS), self._at], self._fits[self._at]
        sampler.data = self._datasets[datasets]
        return np.asarray(mass / mass.sum(axis=(1, 2), keepdims=True))


def _continued(model: Model, box: Box, fits: Floats, centre: int) -> Floats:
    """Follow the valley of the central fit along the grid. A ridge that jumped would tie the POI down."""
    ridge, errors = fits.copy(), np.linalg.norm(covariance_root(model, fits[centre], box), axis=0)
    box = box.fixing(errors > _UNMEASURED * (box.upper - box.lower))
    for row in (*range(centre + 1, len(fits)), *range(centre - 1, -1, -1)):
        start = with_value(ridge[row - np.sign(row - centre)], model.poi, fits[row, model.poi])
        fit = minimise(model, model.data, start, box, search=Search.NEAREST)
        ridge[row] = fit.parameters[0] if np.isfinite(fit.deviance[0]) else fits[row]
    return ridge


def _other_valleys(model: Model, box: Box, ridge: Floats, fits: Floats, centre: int) -> Floats:
    """Return the valleys into which the profile turns on either side, moved along the ridge to the centre."""
    rows = np.flatnonzero(model.deviance(fits) < model.deviance(ridge) - _DEEPER)
    nearest = [*rows[rows < centre][-1:], *rows[rows > centre][:1]]
    moved = np.clip(ridge[centre] + fits[nearest] - ridge[nearest], box.lower, box.upper)
    return np.asarray(moved[np.isfinite(model.deviance(moved))]) if nearest else moved
