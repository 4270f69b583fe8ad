"""Refits of a large model near its minimum, which all use that minimum's covariance.

A Newton step of the engine factors a matrix, and in a large model that costs as much as dozens of gradients.
Near the minimum the matrix hardly changes, so these steps need the gradient alone (the chord method).
"""

from copy import copy
from typing import Self

import numpy as np

from limitflow.engine.covariance import Covariance
from limitflow.engine.likelihood import Model
from limitflow.engine.minima import EXTRA_COLUMNS, Box, Minima, Search
from limitflow.engine.minimiser import minimise
from limitflow.foundation.arrays import Bools, Floats, Ints

#: With more parameters, the whole covariance would take too much memory.
MOST_PARAMETERS = 6000
MOST_STEPS = 12
#: A refit has converged when a step promises less than this in -2 ln L. That step is still taken.
SETTLED = 1e-5


def pays_off(model: Model) -> bool:
    is_smooth = not model.layout.formulas.envelopes
    return is_smooth and bool(model.compiled.packed.is_large) and len(model.names) <= MOST_PARAMETERS


class Neighbourhood:
    def __init__(self, model: Model, box: Box, covariance: Covariance) -> None:
        self.model, self.box = model, box
        moves = covariance.errors > 0.0
        self.matrix = np.nan_to_num(covariance.matrix()) * np.outer(moves, moves)

    def fixing(self, indices: Ints) -> Self:
        """Return the neighbourhood in which these parameters stay where they are."""
        other, moving = copy(self), indices[np.diag(self.matrix)[indices] > 0.0]
        rows = self.matrix[moving]
        other.matrix = self.matrix - rows.T @ np.linalg.solve(rows[:, moving], rows)
        other.matrix[indices] = other.matrix[:, indices] = 0.0
        other.box = self.box.fixing(indices)
        return other

    def minimise(self, data: Floats, starts: Floats, held: Ints | None) -> Minima:
        """Fit each row of `starts`, as `minimise` does. Rows that do not settle are left to that."""
        model, box = self.model, self.box
        data = np.broadcast_to(data, (len(starts), data.shape[-1]))
        fits = Minima(np.pad(starts, [(0, 0), (0, EXTRA_COLUMNS)]))
        fits.deviance[:], rows = np.nan, np.arange(len(starts))
        for _ in range(MOST_STEPS):
            thetas = fits.parameters[rows]
            is_inside = ((thetas >= box.lower) & (thetas <= box.upper) | box.fixed).all(axis=1)
            if not (rows := rows[is_inside]).size:
                break
            thetas = thetas[is_inside]
            gradients = model.compiled.gradients(data[rows], thetas)[1]
            steps, slopes = self._steps(gradients, None if held is None else held[rows])
            gains = -0.5 * np.sum(steps * gradients, axis=1)
            fits.parameters[rows], fits.slope[rows] = thetas + steps, slopes
            if (done := rows[(np.abs(gains) < SETTLED) & ~self._pulls_off_bound(thetas, gradients)]).size:
                fits.deviance[done] = model.deviance(fits.parameters[done], data[done])
            rows = rows[gains >= SETTLED]
        if (rows := np.flatnonzero(~np.isfinite(fits.deviance))).size:
            own = None if held is None else held[rows]
            fits.rows[rows] = minimise(
                model, data[rows], starts[rows], box, held=own, search=Search.NEAREST
            ).rows
        return fits

    def _steps(self, gradients: Floats, held: Ints | None) -> tuple[Floats, Floats]:
        """Return the steps, and the slopes of the profiles in the held parameters."""
        steps = -0.5 * gradients @ self.matrix
        if held is None:
            return steps, np.zeros(len(steps))
        each, variances = np.arange(len(steps)), self.matrix[held, held]
        forces = steps[each, held] / np.where(variances > 0.0, variances, np.nan)
        steps -= forces[:, None] * self.matrix[held]
        steps[each, held] = 0.0
        return steps, -2.0 * forces

    def _pulls_off_bound(self, thetas: Floats, gradients: Floats) -> Bools:
        """Say in which rows a parameter that the covariance leaves out wants to move."""
        resting = np.flatnonzero((np.diag(self.matrix) == 0.0) & ~self.box.fixed)
        here, pull = thetas[:, resting], -gradients[:, resting]
        can_move = np.where(pull > 0.0, here < self.box.upper[resting], here > self.box.lower[resting] + 1e-9)
        return np.asarray((can_move & (np.abs(pull) > 1e-6)).any(axis=1))
