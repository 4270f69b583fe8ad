"""Fits in batches, with fallbacks for the few that Newton's method does not finish."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import isfinite, isnan
from typing import Any

import numpy as np

from limitflow.arrays import Bools, Floats, Ints
from limitflow.engine.model import Box, Model
from limitflow.errors import ComputationError
from limitflow.workspace.layout import Constraint

#: How far above its minimum a fit may stop, in half the deviance.
PRECISE = 1e-7
#: The same for a toy. The step that is left is still counted.
TOY_TOLERANCE = 1e-4
OTHER_STARTS = 8


class Search(IntEnum):
    """How far a fit looks beyond the nearest minimum. The values are those of `kernels.search`."""

    NEAREST = 0
    TOY = 2  # also stops at `TOY_TOLERANCE`
    THOROUGH = 3


@dataclass(slots=True)
class Minima:
    """One row for each fit. The deviance is NaN where a fit failed, and inf where the data are impossible."""

    parameters: Floats
    deviance: Floats
    slope: Floats  # of the profiled deviance, in the held parameter
    valleys: Floats  # how many minima the search came across

    @classmethod
    def known(cls, theta: Floats, deviance: float) -> "Minima":
        """Wrap one minimum that needs no fit."""
        return cls(theta[None], np.array([deviance]), np.zeros(1), np.zeros(1))

    def __getitem__(self, rows: Any) -> "Minima":
        return Minima(self.parameters[rows], self.deviance[rows], self.slope[rows], self.valleys[rows])

    @property
    def converged(self) -> Bools:
        return ~np.isnan(self.deviance)

    def required(self, model: Model, what: str) -> "Minima":
        """Return these minima if all are finite, or raise an error that names `what` was fitted."""
        if isfinite(sum(self.deviance.tolist())):
            return self
        problem = (
            "did not converge" if self.converged.sum() < self.deviance.size else "has a likelihood of zero"
        )
        raise ComputationError(
            f"{model.layout.origin}: {what} {problem}. Run 'limitflow check' on the model."
        )


def minimise(
    model: Model,
    data: Floats,
    start: Floats,
    box: Box,
    *,
    held: int | Ints | None = None,
    search: Search = Search.THOROUGH,
    tolerance: float | None = None,
) -> Minima:
    """Fit each row of `data` from each row of `start`. A single row serves for all.

    `held` is the index of one more fixed parameter, or one index per row (-1 for none).
    The GIL is released meanwhile.
    """
    held = -1 if held is None else held
    tolerance = tolerance or (TOY_TOLERANCE if search is Search.TOY else PRECISE)
    out = model.compiled.minimise(data, start, box, held, tolerance, int(search))
    if isnan(out[0, -2] if len(out) == 1 else out[:, -2].sum()):
        rows = (np.broadcast_to(part, (len(out), np.shape(part)[-1])) for part in (data, start))
        data, start = rows
        held = np.broadcast_to(held, len(out))
        for row in np.flatnonzero(np.isnan(out[:, -2])):
            out[row] = _retry(model, data[row], start[row], box, held[row], tolerance, search, out[row])
    return Minima(out[:, :-3], out[:, -2], out[:, -1], out[:, -3])


def _retry(
    model: Model,
    data: Floats,
    start: Floats,
    box: Box,
    held: int,
    tolerance: float,
    search: Search,
    failed: Floats,
) -> Floats:
    free = ~box.fixed & (np.arange(start.size) != held)
    for starts in _other_starts(
        model, data, np.where(np.isfinite(failed[:-3]), failed[:-3], start), box, free
    ):
        out = model.compiled.minimise(
            data, np.where(free, starts, start), box, held, tolerance, Search.NEAREST
        )
        if not np.isnan(out[:, -2]).all():
            lowest: Floats = out[np.nanargmin(out[:, -2])]
            searched: Floats = model.compiled.minimise(data, lowest[:-3], box, held, tolerance, search)[0]
            return lowest if isnan(searched[-2]) else searched
    return failed


def _other_starts(model: Model, data: Floats, stuck: Floats, box: Box, free: Bools) -> Iterator[Floats]:
    """Yield ever more costly batches of starts. Newton's method always has the last word."""
    parameters = model.layout.parameters
    widths = np.where(parameters.constraint == Constraint.NORMAL, parameters.width, 0.0)
    scatter = np.random.default_rng(0).normal(size=(OTHER_STARTS, stuck.size)) * widths
    yield np.vstack([stuck, model.start, stuck + 0.1 * scatter, model.start + 0.5 * scatter])
    yield _migrad(model, data, stuck, box, free)


def _migrad(model: Model, data: Floats, start: Floats, box: Box, free: Bools) -> Floats:
    from iminuit import Minuit

    def whole(values: Floats) -> Floats:
        theta = start.copy()
        theta[free] = values
        return theta

    if not 0 < np.count_nonzero(free) <= 2000:  # beyond that, Minuit would take hours
        return start
    minuit = Minuit(
        lambda values: min(model.deviance(whole(values), data)[0], 1e30),
        start[free],
        grad=lambda values: np.nan_to_num(model.gradient(whole(values), data)[free]),
    )
    minuit.limits = np.column_stack([box.lower, box.upper])[free]
    minuit.strategy = 0
    return whole(np.array(minuit.migrad(ncall=5000, iterate=2).values))
