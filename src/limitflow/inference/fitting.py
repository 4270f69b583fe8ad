"""The best fit, with its errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from limitflow.arrays import Floats
from limitflow.engine.covariance import Covariance, at_bound
from limitflow.engine.minimise import Minima, Search, minimise
from limitflow.engine.model import Box, Model
from limitflow.errors import InputError
from limitflow.inference.bounds import active_bounds
from limitflow.inference.minos import minos_interval
from limitflow.inference.profile import Profile
from limitflow.results import OPTIONAL, Result, Rows, bounds_remarks, plain, show

#: A fit has converged if a second one changes its deviance by less than this.
_SETTLED = 1e-3


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    error: float | None  # 0 if fixed; None where the curvature gives no error
    at_bound: bool
    fixed: bool
    minos: tuple[float | None, float | None] | None = field(default=None, metadata=OPTIONAL)  # None: no end


@dataclass(frozen=True, repr=False, eq=False)
class FitResult(Result):
    """A minimum. Its errors are worked out on first use. A fit that fails raises an error instead."""

    model: Model
    box: Box
    values: Floats
    deviance: float
    intervals: Mapping[int, tuple[float, float]]  # by MINOS
    extremes: tuple[Floats, ...] = ()  # the least and greatest values in the fits at their ends

    @cached_property
    def converged(self) -> bool:
        """Whether `values` has this deviance, and a new descent from there finds nothing lower."""
        again = minimise(self.model, self.model.data, self.values, self.box, search=Search.NEAREST)
        here = self.model.deviance(self.values)[0]
        return bool(max(abs(again.deviance[0] - self.deviance), abs(here - self.deviance)) < _SETTLED)

    @cached_property
    def active_bounds(self) -> tuple[str, ...]:
        return active_bounds(self.model, self.box, self.values, *self.extremes)

    @property
    def poi(self) -> str | None:
        poi = self.model.layout.poi
        return None if poi is None else self.model.names[poi]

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
            self.model.names[i]: Estimate(value, finite(error), bounded, fixed, self._minos(i, value))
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

    def to_dict(self) -> dict[str, Any]:
        keys = ("poi", "twice_nll", "converged", "parameters", "active_bounds")
        return {key: plain(getattr(self, key)) for key in keys}

    def remarks(self) -> list[str]:
        return bounds_remarks(self.active_bounds)

    def rows(self) -> Rows:
        rows: Rows = [("parameter", "value", "error", "minos" if self.intervals else "", "")]
        for name, estimate in sorted(self.parameters.items(), key=lambda item: item[0] != self.poi):
            minos = " ".join("open" if end is None else f"{end:+.4g}" for end in estimate.minos or ())
            note = "fixed" if estimate.fixed else "at bound" if estimate.at_bound else ""
            rows.append((name, show(estimate.value), show(estimate.error), minos, note))
        return [*rows, ("twice_nll", f"{self.twice_nll:.5f}")]


def fit(
    model: Model, *, minos: str | Iterable[str] = (), fix: Mapping[str, float] | None = None
) -> FitResult:
    """Find the lowest minimum.

    `minos` names the parameters that get MINOS intervals, or is "all". `fix` holds parameters at values.
    """
    start, box = holding(model, fix or {})
    minimum = minimise(model, model.data, start, box).required(model, "the fit")
    if minos:
        return _with_intervals(model, box, minimum, _minos_indices(model, box, minos))
    return FitResult(model, box, minimum.parameters[0], float(minimum.deviance[0]), {})


def holding(model: Model, fix: Mapping[str, float]) -> tuple[Floats, Box]:
    """Return the start and the box of a fit in which some more parameters are fixed."""
    if not fix:
        return model.start, model.box
    start, indices = model.start.copy(), [model.index(name) for name in fix]
    start[indices] = list(fix.values())
    if not np.isfinite(start).all():
        raise InputError(f"Parameters can only be fixed to finite values, not {dict(fix)}.")
    return start, model.box.fixing(indices)


def finite(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _minos_indices(model: Model, box: Box, minos: str | Iterable[str]) -> list[int]:
    names = [minos] if isinstance(minos, str) else list(minos)
    if "all" in names and "all" not in model.names:
        return np.flatnonzero(~box.fixed).tolist()
    for name in names:
        if box.fixed[model.index(name)]:
            raise InputError(f"{model.layout.origin}: '{name}' is fixed, so it has no MINOS interval.")
    return [model.index(name) for name in names]


def _with_intervals(model: Model, box: Box, minimum: Minima, indices: list[int]) -> FitResult:
    errors = Covariance(model, minimum.parameters[0], model.data, box).errors
    intervals, lowest, highest = {}, minimum.parameters[0], minimum.parameters[0]
    for index in indices:
        profile = Profile(model, model.data, index, box, minimum)
        intervals[index] = minos_interval(profile, float(errors[index]))
        if profile.free is not minimum:  # a lower one, which changes every interval
            return _with_intervals(model, box, profile.free, indices)
        fits = np.vstack([lowest, highest, profile.fits_near(*intervals[index])])
        lowest, highest = fits.min(axis=0), fits.max(axis=0)
    return FitResult(
        model, box, minimum.parameters[0], float(minimum.deviance[0]), intervals, (lowest, highest)
    )
