"""Hamiltonian Monte Carlo (Neal, arXiv:1206.1901), for many chains at once.

The *potential* is -ln of the posterior, in coordinates without bounds. Between trajectories, jumps carry
the chains from one valley to another, and along tails.
"""

from math import ceil

import numpy as np

from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.inference.bayes.coordinates import Coordinates, Metric
from limitflow.inference.bayes.mixing import CHAINS
from limitflow.inference.bayes.priors import NuisancePriors
from limitflow.inference.fisher_information import covariance_root

#: A trajectory lasts this long, which takes a Gaussian a quarter of the way round, in at most so many steps.
_DURATION, _MOST_STEPS = 1.5, 10
_TURNS = 0.12  # the fraction of steps that should be refused
_BULK = 2.5  # standard deviations
_JUMPS = 3  # after each trajectory


class Hamiltonian:
    """`thetas` and `data` have a row for each chain. Its free parameters are those of the coordinates `u`."""

    def __init__(
        self, model: Model, box: Box, valleys: Floats, nuisance_prior: str, rng: np.random.Generator
    ) -> None:
        """The chains start around the `valleys`, of which the first is the lowest."""
        for own in (own for own in model.layout.formulas.envelopes if not box.fixed[own.parameter]):
            raise InputError(
                f"{model.origin}: the shapes of an envelope have no prior. Choose one for a Bayesian "
                f"result, as with --fix {model.names[own.parameter]}=0."
            )
        self._priors = NuisancePriors(model, model.with_shapes_chosen(box, valleys[0]), nuisance_prior)
        self._model, self._rng, box = model, rng, self._priors.box
        self.free = free = np.flatnonzero(~box.fixed & (box.upper > box.lower))
        self._lower, self._upper = box.lower[free], box.upper[free]
        self._changed = np.searchsorted(free, self._priors.changed)
        root = covariance_root(model, valleys[0], box)[:, free]
        errors, is_factor = (
            np.linalg.norm(root, axis=0),
            (box.lower >= 0.0) & ~model.constraints.is_continuous,
        )
        is_factor[model.pois] = False
        self.coordinates = Coordinates(valleys[0, free], errors, self._lower, self._upper, is_factor[free])
        self._valleys, turns = self.coordinates.of(valleys[:, free]), np.arange(CHAINS) % len(valleys)
        self.thetas, self.u, self.data = (
            valleys[turns],
            self._valleys[turns],
            np.tile(model.data, (CHAINS, 1)),
        )
        self._step, self._slowness = 0.5 * max(free.size, 1) ** -0.25, np.ones(free.size)
        if free.size:
            root /= self.coordinates.slopes(self._valleys[0])[0]
            self._metric = Metric(root.T @ root)
            self._start()

    def _start(self) -> None:
        """Leaving a bound may make a rate negative. Such a chain starts from a random place nearby."""
        centres = self.u.copy()
        for size in np.geomspace(0.05, 2.0, 30):
            if not (is_stuck := ~(self._potential(self.u) < np.inf)).any():
                return
            nearby = centres + size * self._metric.step(self._rng.normal(size=centres.shape))
            self.u[is_stuck] = nearby[is_stuck]

    def parameters(self) -> Floats:
        return self._filled(self.u, self.thetas)[0]

    def extremes(self) -> Floats:
        """Return how far down and up the bulk of the posterior reaches in each parameter, bounds aside."""
        thetas = self.parameters()
        return np.asarray(thetas.mean(axis=0) + np.outer([-_BULK, _BULK], thetas.std(axis=0)))

    def _filled(self, u: Floats, thetas: Floats) -> tuple[Floats, Floats]:
        """Return all parameters, and the part of the potential that is not the model's."""
        own, log_jacobian = self.coordinates.parameters(u)
        thetas = np.array(np.broadcast_to(thetas, (*u.shape[:-1], thetas.shape[-1])))
        thetas[..., self.free] = own
        is_inside = ((own >= self._lower) & (own <= self._upper)).all(axis=-1)
        return thetas, np.where(is_inside, self._priors.change(thetas)[0] - log_jacobian, np.inf)

    def _potential(self, u: Floats) -> Floats:
        with np.errstate(all="ignore"):
            thetas, others = self._filled(u, self.thetas)
            return np.nan_to_num(
                0.5 * self._model.deviance(thetas, self.data) + others, nan=np.inf, posinf=np.inf
            )

    def potentials(self, u: Floats, thetas: Floats, datasets: Floats) -> Floats:
        """Return the potential at any array of places, with a last axis for the datasets."""
        with np.errstate(all="ignore"):
            thetas, others = self._filled(u, thetas)
            deviances = self._model.compiled.deviance_table(datasets, thetas.reshape(others.size, -1))
            return np.asarray(np.fmin(0.5 * deviances.reshape(*others.shape, -1) + others[..., None], 1e300))

    def _with_gradient(self, u: Floats) -> tuple[Floats, Floats]:
        thetas, others = self._filled(u, self.thetas)
        deviances, gradients = self._model.compiled.gradients(self.data, thetas)
        gradients = 0.5 * gradients[:, self.free]
        gradients[:, self._changed] += self._priors.change(thetas)[1]
        slopes, of_jacobian = self.coordinates.slopes(u)
        gradients = gradients * slopes - of_jacobian
        return 0.5 * deviances + others, np.where(np.isfinite(gradients), gradients, 0.0)

    def advance(self, *, tuning: bool) -> Floats:
        """Move every chain along one trajectory, and return the gradients at its start.

        A chain turns back where a step would take its energy above a random ceiling. That is Metropolis'
        test, but a chain that meets a cliff keeps the way that it has made.
        """
        rng, metric = self._rng, self._metric
        with np.errstate(all="ignore"):
            potential, first = self._with_gradient(self.u)
            # Some steps are short, or a chain would stick where the posterior is narrower than elsewhere.
            steps = self._step * rng.choice([0.3, 0.8, 1.0, 1.2], (CHAINS, 1), p=[0.1, 0.3, 0.3, 0.3])
            momenta, forces, turns = rng.normal(size=self.u.shape), metric.force(first), 0.0
            ceilings = potential + 0.5 * np.sum(momenta**2, axis=1) + rng.exponential(size=CHAINS)
            for _ in range(count := min(ceil(_DURATION / self._step), _MOST_STEPS)):
                halfway = momenta - 0.5 * steps * forces
                new, gradients = self._with_gradient(u := self.u + steps * metric.step(halfway))
                new_forces = metric.force(gradients)
                ahead = halfway - 0.5 * steps * new_forces
                goes = new + 0.5 * np.sum(ahead**2, axis=1) < ceilings
                momenta, turns = np.where(goes[:, None], ahead, -momenta), turns + np.mean(~goes) / count
                self.u[goes], potential[goes], forces[goes] = u[goes], new[goes], new_forces[goes]
            if tuning:
                self._step = float(np.clip(self._step * np.exp(2.0 * (_TURNS - turns)), 0.01, 1.0))
            for _ in range(_JUMPS):
                new = self._potential(u := self.u + self._jumps())
                goes = new < potential + rng.exponential(size=CHAINS)
                self.u[goes], potential[goes] = u[goes], new[goes]
        return first

    def _jumps(self) -> Floats:
        """Return long steps in one of the slowest parameters, or from one valley to another."""
        rng, jumps = self._rng, np.zeros(self.u.shape)
        chosen = rng.choice(self.free.size, CHAINS, p=self._slowness / self._slowness.sum())
        jumps[np.arange(CHAINS), chosen] = 2.0 * self._metric.widths[chosen] * rng.normal(size=CHAINS)
        # In half of them, the other parameters follow as they are correlated.
        following = self._metric.step(self._metric.force(jumps / self._metric.widths**2))
        jumps = np.where(rng.random((CHAINS, 1)) < 0.5, following, jumps)
        origins, targets = rng.integers(len(self._valleys), size=(2, CHAINS))
        return np.where((origins != targets)[:, None], self._valleys[targets] - self._valleys[origins], jumps)

    def learn(self, offsets: Floats, gradients: Floats) -> None:
        """Tune the metric and the jumps. Both arguments have the shape (draws, chains, coordinates)."""
        self._metric = self._metric.learned(
            *(own.reshape(-1, self.free.size) for own in (offsets, gradients))
        )
        self._slowness = (offsets.mean(axis=0).var(axis=0) / (offsets.var(axis=(0, 1)) + 1e-300) + 1e-6) ** 3
