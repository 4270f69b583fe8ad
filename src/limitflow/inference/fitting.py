"""The best fit, with its errors."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from limitflow.engine import Box, Covariance, LoadedModel, Minima, Model, Search, at_bound, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.holding import Fix, holding, matching
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.profile import Profile
from limitflow.results.base import finite
from limitflow.results.fits import Estimate, FitResult

#: A fit has converged if a second one changes its deviance by less than this.
_SETTLED = 1e-3


class BestFit(FitResult):
    """A fit with its model. Errors cost more than the minimum, so each field waits for its first use."""

    def __init__(
        self,
        model: Model,
        box: Box,
        minimum: Minima,
        minos: Mapping[int, tuple[float, float]],
        extremes: Sequence[Floats] = (),
    ) -> None:
        """`extremes` are the least and greatest values in the fits at the ends of the `minos` intervals."""
        self.model, self.intervals, self._extremes = model, minos, extremes
        self.values, self.deviance = minimum.parameters[0], float(minimum.deviance[0])
        self.box = model.with_shapes_chosen(box, self.values)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Any:
        return FitResult.from_dict(record)

    @cached_property
    def converged(self) -> bool:
        """Whether `values` has this deviance, and a new descent from there finds nothing lower."""
        again = minimise(self.model, self.model.data, self.values, self.box, search=Search.NEAREST)
        here = self.model.deviance(self.values)[0]
        return bool(max(abs(again.deviance[0] - self.deviance), abs(here - self.deviance)) < _SETTLED)

    @cached_property
    def active_bounds(self) -> tuple[str, ...]:
        return active_bounds(self.model, self.box, self.values, *self._extremes)

    @property
    def poi(self) -> str | None:
        poi = self.model.layout.poi
        return None if poi is None else self.model.names[poi]

    @property
    def shapes(self) -> dict[str, str] | None:
        envelopes = self.model.layout.formulas.envelopes
        return {
            self.model.names[own.parameter]: own.label(int(self.values[own.parameter])) for own in envelopes
        } or None

    @property
    def twice_nll(self) -> float:
        return self.deviance + self.model.constant

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.model, self.values, self.model.data, self.box)

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        columns = (self.values, self.covariance.errors, at_bound(self.values, self.box), self.box.fixed)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return {
            self.model.names[i]: Estimate(value, finite(error), bounded, fixed, minos=self._minos(i, value))
            for i, (value, error, bounded, fixed) in enumerate(rows)
        }

    def _minos(self, index: int, value: float) -> tuple[float | None, float | None] | None:
        if index not in self.intervals:
            return None
        lower, upper = self.intervals[index]
        return finite(lower - value), finite(upper - value)

    def correlations(self, names: Sequence[str] | None = None) -> Floats:
        """Return the correlation matrix of the named parameters, by default of all in `parameters`."""
        indices = (
            np.array([self.model.index(name) for name in names]) if names else np.arange(self.values.size)
        )
        errors = self.covariance.errors[indices]
        errors = np.where(errors == 0.0, np.inf, errors)  # a fixed parameter is uncorrelated
        matrix: Floats = self.covariance.matrix(indices) / np.outer(errors, errors)
        np.fill_diagonal(matrix, 1.0)
        return matrix


@public
def fit(model: LoadedModel, *, minos: str | Iterable[str] = (), fix: Fix = None) -> BestFit:
    """Find the best fit and its errors.

    The errors come from the exact Hessian of -2 ln L. A MINOS interval ends where the profile of -2 ln L has
    risen by 1 (James and Roos, Comput. Phys. Commun. 10 (1975) 343). A fit that fails raises an error.

    Parameters
    ----------
    minos
        Parameters that get a MINOS interval, by a name with * and ?, or `all`.

    Examples
    --------
    >>> mu = fit(load("workspaces/search.json"), minos="mu").parameters["mu"]
    >>> round(mu.value, 2), [round(error, 2) for error in mu.minos]
    (0.78, [-0.52, 0.55])
    """
    start, box = holding(model, fix)
    minimum = minimise(model, model.data, start, box).required(model.origin, "the fit")
    if minos:
        indices = _minos_indices(model, model.with_shapes_chosen(box, minimum.parameters[0]), minos)
        return _with_intervals(model, box, minimum, indices)
    return BestFit(model, box, minimum, {})


def _minos_indices(model: Model, box: Box, minos: str | Iterable[str]) -> list[int]:
    names = [minos] if isinstance(minos, str) else list(minos)
    if "all" in names and "all" not in model.names:
        return np.flatnonzero(~box.fixed).tolist()
    for name in names:
        if box.fixed[matching(model, name)].all():
            raise InputError(f"{model.origin}: '{name}' is fixed, so it has no MINOS interval.")
    return np.flatnonzero(matching(model, names) & ~box.fixed).tolist()


def _with_intervals(model: Model, box: Box, minimum: Minima, indices: list[int]) -> BestFit:
    errors = Covariance(model, minimum.parameters[0], model.data, box).errors
    intervals, lowest, highest = {}, minimum.parameters[0], minimum.parameters[0]
    for index in indices:
        profile = Profile(model, model.data, index, box, minimum)
        intervals[index] = minos_interval(profile, float(errors[index]))
        if profile.free is not minimum:  # a lower one, which changes every interval
            return _with_intervals(model, box, profile.free, indices)
        fits = np.vstack([lowest, highest, profile.fits_near(*intervals[index])])
        lowest, highest = fits.min(axis=0), fits.max(axis=0)
    return BestFit(model, box, minimum, intervals, (lowest, highest))
