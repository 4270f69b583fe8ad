"""Refits with one nuisance parameter, or its auxiliary datum, shifted."""

import numpy as np

from limitflow.engine import Minima, Search, minimise
from limitflow.engine.nearby import Neighbourhood
from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.inference.fitting import BestFit
from limitflow.inference.profile import Profile

_ACCURACY = 5e-4  # of a shift, in errors of the POI
_TOLERANCE = 1e-6  # of a refit, whose last Newton step makes it far more accurate
_NEARBY = 0.05  # the most by which a step may differ from a refitted one, and still be scaled from it
_UP_DOWN = np.array([1.0, -1.0])


def refitted_shifts(best: BestFit, pois: Ints, nearby: Neighbourhood | None, indices: Ints) -> Floats:
    """Return the shifts with shape (POIs, parameters, 5): post-fit up and down, pre-fit up and down, global.

    A shift is NaN if its refit fails, or if the shifted value makes the data impossible.
    """
    model = best.model
    widths = model.constraints.estimates()[1][indices, None]
    refits = _Refits(best, pois, nearby, indices)
    prefit = refits.shifts(widths * _UP_DOWN)

    is_count = model.constraints.is_count[indices, None]
    sigmas = widths * np.where(is_count, model.constraints.width[indices, None], 1.0)  # of the auxiliary data
    auxdata = model.data[model.bins + indices, None]
    changes = np.maximum(sigmas * _UP_DOWN, np.where(is_count, -auxdata, -np.inf))
    with np.errstate(divide="ignore", invalid="ignore"):
        # The new auxiliary datum tilts the profile. The parameter goes to where its slope cancels the tilt.
        tilts = 2.0 * changes / np.where(is_count, best.values[indices, None] + refits.steps, widths**2)
        steps = refits.steps * tilts / refits.slopes
        steps = np.where(np.abs(steps) < 3.0 * widths, steps, widths * _UP_DOWN)
        up, down = np.moveaxis(refits.shifts(steps, auxdata + changes), -1, 0)
        moved = np.where(widths[:, 0] > 0.0, (up - down) * sigmas[:, 0] / np.ptp(changes, axis=1), 0.0)
    return np.concatenate([refits.postfit, prefit, moved[..., None]], axis=-1)


class _Refits:
    """Each parameter held one error up and down, and further refits that start from those two.

    Arrays have the shape (parameters, 2), and shifts a first axis for the POIs. A refit follows the best
    fit's minimum: a jump to another one would measure the distance between the two, and not what
    the parameter does.
    """

    def __init__(self, best: BestFit, pois: Ints, nearby: Neighbourhood | None, indices: Ints) -> None:
        self.best, self.pois, self.nearby, self.indices = best, pois, nearby, indices
        errors = best.covariance.errors[indices]
        steps = np.outer(errors, _UP_DOWN)
        for row in np.flatnonzero(np.isnan(errors)):
            steps[row] = _profile_errors(best, indices[row])
        self.steps = self._bounded(steps)
        #: How all parameters follow a unit step: by the covariance at first, and then by the refits.
        self.follow = np.nan_to_num(best.covariance.columns(indices) / errors**2).T[:, None].repeat(2, axis=1)
        self.postfit = np.tile(np.where(self.steps == 0.0, 0.0, np.nan), (pois.size, 1, 1))
        self.slopes = np.full(self.steps.shape, np.nan)  # of the profile

        moving = np.isfinite(steps) & (self.steps != 0.0)
        if moving.any():
            moves, self.slopes[moving] = self._refit(moving, self.steps)
            self.postfit[:, moving] = moves[:, pois].T
            self.follow[moving] = np.nan_to_num(moves) / self.steps[moving][:, None]

    def shifts(self, steps: Floats, auxdata: Floats | None = None) -> Floats:
        """Return the POI's shifts with each parameter held at a step, or with `auxdata` and the step a guess.

        Most parameters are hardly constrained, so their steps are nearly those already refitted. Where
        scaling that refit changes the shift by less than the accuracy, another one would add nothing.
        """
        idle, steps = steps == 0.0, self._bounded(steps)
        ratio = steps / np.where(self.steps == 0.0, np.nan, self.steps)
        sizes = np.abs(self.postfit) / self.best.covariance.errors[self.pois, None, None]
        change = np.abs(ratio - 1.0) * sizes.max(axis=(0, 2))[:, None]
        needed = ~idle & ~((np.abs(ratio - 1.0) < _NEARBY) & (change < _ACCURACY))
        shifts = np.where(idle, 0.0, ratio * self.postfit)
        if needed.any():
            shifts[:, needed] = self._refit(needed, steps, auxdata)[0][:, self.pois].T
        return shifts

    def _bounded(self, steps: Floats) -> Floats:
        lower, upper = ((bound - self.best.values)[self.indices, None] for bound in self.best.box[:2])
        return np.clip(steps, lower, upper)

    def _refit(self, chosen: Bools, steps: Floats, auxdata: Floats | None = None) -> tuple[Floats, Floats]:
        """Return how all parameters move in each chosen refit, and the slope of its profile."""
        best, model = self.best, self.best.model
        index = self.indices[np.nonzero(chosen)[0]]
        each = np.arange(index.size)
        starts = best.values + steps[chosen][:, None] * self.follow[chosen]
        starts[each, index] = best.values[index] + steps[chosen]
        data, held = model.data, index if auxdata is None else None
        if auxdata is not None:
            data = np.tile(data, (index.size, 1))
            data[each, model.bins + index] = auxdata[chosen]
        if self.nearby:
            minima = self.nearby.minimise(data, starts, held)
        else:
            minima = minimise(
                model, data, starts, best.box, held=held, tolerance=_TOLERANCE, search=Search.NEAREST
            )
        minima.parameters[~np.isfinite(minima.deviance)] = np.nan
        return minima.parameters - best.values, minima.slope


def _profile_errors(best: BestFit, index: int) -> list[float]:
    """Return how far up and down the profile rises by 1, for a parameter on a bound or without curvature."""
    minimum = Minima.known(best.values, best.deviance)
    profile, value = Profile(best.model, best.model.data, index, best.box, minimum), best.values[index]
    return [profile.crossing(1.0, side * max(abs(value), 1.0)) - value for side in _UP_DOWN]
