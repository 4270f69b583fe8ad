"""What a batch of fits is asked for, and what it gives."""

from enum import IntEnum
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import ComputationError

#: The kernels write each fit as one row: the parameters, and then these columns.
VALLEYS_COLUMN, DEVIANCE_COLUMN, SLOPE_COLUMN = -3, -2, -1
EXTRA_COLUMNS = 3


class Search(IntEnum):
    """How far a fit looks beyond the nearest minimum."""

    NEAREST = 0  # not at all
    SCREENED = 1  # where one parameter may have a second valley
    TOY = 2  # also from coupled factors and, in small models, from a few random starts
    THOROUGH = 3  # from many random starts too, if there is any sign of further valleys


class Box(NamedTuple):
    """Where a fit may go. A fixed parameter stays at its starting value."""

    lower: Floats
    upper: Floats
    fixed: Bools

    def with_bounds(self, index: int, lower: float, upper: float) -> "Box":
        box = Box(self.lower.copy(), self.upper.copy(), self.fixed)
        box.lower[index], box.upper[index] = lower, upper
        return box

    def fixing(self, indices: Any) -> "Box":
        fixed = self.fixed.copy()
        fixed[indices] = True
        return Box(self.lower, self.upper, fixed)


class Minima:
    """One row for each fit. The deviance is NaN where a fit failed, and inf where the data are impossible."""

    def __init__(self, rows: Floats) -> None:
        self.rows, self.parameters = rows, rows[:, :-EXTRA_COLUMNS]
        self.deviance = rows[:, DEVIANCE_COLUMN]
        self.slope = rows[:, SLOPE_COLUMN]  # of the profiled deviance, in the held parameter
        self.valleys = rows[:, VALLEYS_COLUMN]  # how many minima the search came across

    @classmethod
    def known(cls, theta: Floats, deviance: float) -> "Minima":
        """Wrap one minimum that needs no fit."""
        minima = cls(np.zeros((1, theta.size + EXTRA_COLUMNS)))
        minima.parameters[0], minima.deviance[0] = theta, deviance
        return minima

    @classmethod
    def impossible(cls, thetas: Floats) -> "Minima":
        """Return rows that any fit improves on."""
        minima = cls(np.pad(thetas, [(0, 0), (0, EXTRA_COLUMNS)]))
        minima.deviance[:] = np.inf
        return minima

    def __getitem__(self, rows: Any) -> "Minima":
        return Minima(self.rows[rows])

    @property
    def converged(self) -> Bools:
        return ~np.isnan(self.deviance)

    def required(self, origin: str, what: str) -> "Minima":
        """Return these minima if all are finite, or raise an error that names `what` was fitted."""
        if isfinite(sum(self.deviance.tolist())):
            return self
        problem = "has a likelihood of zero" if self.converged.all() else "did not converge"
        raise ComputationError(f"{origin}: {what} {problem}. Run 'limitflow check' on the model.")
