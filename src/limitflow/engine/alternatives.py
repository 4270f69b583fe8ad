"""Minima that no descent leads to: those of an envelope's other shapes, and of a peak at another place.

An envelope is the lowest of its shapes' likelihoods: the discrete profiling of Dauncey, Kenzie, Wardle and
Davies, JINST 10 (2015) P04015.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

import numpy as np

from limitflow.engine.minima import Box, Minima, Search
from limitflow.foundation.arrays import Floats, Ints
from limitflow.model.layout import Envelope, FormulaTable, Sweep

#: With more combinations of shapes, one channel changes at a time, until none gains by it.
FEW_COMBINATIONS = 27
#: A fit replaces another if it is lower by this.
LOWER = 1e-6
#: So many of the best places of a sweep are fitted freely.
RELEASED_PLACES = 3

#: Fits some rows of a batch, from their starts.
Fit = Callable[[Ints, Floats, Box, Search], Minima]


def lowest_alternative(
    fit: Fit, formulas: FormulaTable, starts: Floats, held: Ints, box: Box, search: Search
) -> Minima:
    """Fit each row of `starts`, in which the parameter `held` stays too."""
    envelopes = [own for own in formulas.envelopes if not box.fixed[own.parameter]]
    box, rows = box.fixing([own.parameter for own in envelopes]), np.arange(len(starts))
    for sweep in formulas.sweeps if search >= Search.TOY else ():
        fit = fit if box.fixed[sweep.parameter] else _sweeping(fit, sweep, held)
    if not envelopes:
        return fit(rows, starts, box, search)
    lowest = _Lowest(fit, envelopes, starts, held, box, search)
    sizes = [len(own.shapes) for own in envelopes]
    if prod(sizes) <= FEW_COMBINATIONS:
        for choice in product(*map(range, sizes)):
            lowest.attempt(rows, np.array(choice))
    else:
        lowest.change_in_turn(sizes)
    return lowest.result()


class _Lowest:
    def __init__(
        self, fit: Fit, envelopes: Sequence[Envelope], starts: Floats, held: Ints, box: Box, search: Search
    ) -> None:
        self.fit, self.envelopes, self.held, self.box, self.search = fit, envelopes, held, box, search
        self.indices = np.array([own.parameter for own in envelopes])
        self.starts = starts.copy()  # with each shape's own parameters as they were last fitted
        self.best = Minima.impossible(starts)
        self.has_failed = np.zeros(len(starts), bool)

    def attempt(self, rows: Ints, choices: Ints) -> Ints:
        """Fit these rows with the given shapes, and return those that gain by it."""
        starts, is_held = self.starts[rows], self.held[rows, None] == self.indices
        starts[:, self.indices] = np.where(is_held, starts[:, self.indices], choices)
        fits = self.fit(rows, starts, self.box, self.search)
        is_fitted = np.isfinite(fits.deviance)
        for envelope in self.envelopes:
            for number, own in enumerate(envelope.own_parameters):
                is_active = is_fitted & (starts[:, envelope.parameter] == number)
                self.starts[np.ix_(rows[is_active], own)] = fits.parameters[np.ix_(is_active, own)]
        self.has_failed[rows] |= ~fits.converged
        gains = fits.deviance < self.best.deviance[rows] - LOWER
        self.best.rows[rows[gains]] = fits.rows[gains]
        return rows[gains]

    def change_in_turn(self, sizes: list[int]) -> None:
        """Start from the given shapes, or from the same one everywhere, whichever is best."""
        rows = np.arange(len(self.starts))
        self.attempt(
            rows, np.rint(self.starts[:, self.indices]).astype(np.int64).clip(0, np.subtract(sizes, 1))
        )
        for number in range(max(sizes)):
            self.attempt(rows, np.minimum(number, np.subtract(sizes, 1)))
        while rows.size:
            changed = []
            for column, number in ((column, own) for column, size in enumerate(sizes) for own in range(size)):
                choices = self.best.parameters[np.ix_(rows, self.indices)].astype(np.int64)
                if (is_new := choices[:, column] != number).any():
                    choices[:, column] = number
                    changed.append(self.attempt(rows[is_new], choices[is_new]))
            rows = np.unique(np.concatenate(changed or [rows[:0]]))

    def result(self) -> Minima:
        """A shape that is not chosen keeps its own best parameters, for the next fit to start from."""
        best = self.best
        for envelope in self.envelopes:
            for number, own in enumerate(envelope.own_parameters):
                idle = np.ix_(best.parameters[:, envelope.parameter] != number, own)
                best.parameters[idle] = self.starts[idle]
        best.deviance[self.has_failed] = np.nan
        if self.search is not Search.TOY:
            np.maximum(best.valleys, 2.0, out=best.valleys)
        return best


def _sweeping(fit: Fit, sweep: Sweep, held: Ints) -> Fit:
    """Return a fit that also tries the parameter at each of its places, and lets it go from the best."""

    def swept(rows: Ints, starts: Floats, box: Box, search: Search) -> Minima:
        best = fit(rows, starts, box, search)
        places = [
            own for own in sweep.places if box.lower[sweep.parameter] <= own <= box.upper[sweep.parameter]
        ]
        if not places or not (free := np.flatnonzero(held[rows] != sweep.parameter)).size:
            return best
        moved = np.where(np.isfinite(best.deviance[free, None]), best.parameters[free], starts[free])
        moved = moved.repeat(len(places), axis=0)
        moved[:, sweep.parameter] = np.tile(places, free.size)
        along = fit(rows[free].repeat(len(places)), moved, box.fixing(sweep.parameter), Search.NEAREST)
        heights = np.nan_to_num(along.deviance, nan=np.inf).reshape(free.size, -1)
        padded = np.pad(heights, [(0, 0), (1, 1)], constant_values=np.inf)
        dips = np.where((heights <= padded[:, :-2]) & (heights <= padded[:, 2:]), heights, np.inf)
        for column in np.argsort(dips, axis=1).T[:RELEASED_PLACES]:
            fits = fit(
                rows[free], along.parameters[np.arange(free.size) * len(places) + column], box, Search.NEAREST
            )
            gains = fits.deviance < np.nan_to_num(best.deviance[free], nan=np.inf) - LOWER
            best.rows[free[gains]] = fits.rows[gains]
        if search is not Search.TOY:
            np.maximum(best.valleys, 2.0, out=best.valleys)
        return best

    return swept
