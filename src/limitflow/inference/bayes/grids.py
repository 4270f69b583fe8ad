"""The values of the POI among which the chains move."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.pieces import landmarks, pieces_below

_SPACING, _COARSE_SPACING = 0.35, 0.5  # in the root of the profile's rise; for small models and for others
_MOST_PARTS = 16  # into which a wide step is cut
_NEGLIGIBLE = 2e-3  # of a tail's mass, at the last value


class Grid(NamedTuple):
    mus: Floats
    is_closed: tuple[bool, bool]  # whether a bound or a wall ends the posterior below, and above

    def holds(self, marginals: Floats, tail: float) -> bool:
        """Say whether each open end has next to nothing of the smallest `tail` that is wanted."""
        return bool(np.all((marginals[..., [0, -1]] < _NEGLIGIBLE * tail) | self.is_closed))


def grid_of(tested: Hypotheses, reach: float) -> Grid:
    """Space values evenly in the root of the profile's rise, up to `reach`."""
    profile, scale = tested.observed, tested.scale
    spacing = _SPACING if tested.model.compiled.packed.is_small else _COARSE_SPACING
    rises = np.arange(spacing, reach + spacing / 2, spacing) ** 2
    ends = [
        profile.crossing(rise, side * 0.5 * scale * rise**0.5, accuracy=0.02)
        for side in (-1, 1)
        for rise in rises
    ]
    if tested.model.is_turning(profile.index):
        marks = landmarks(profile, (ends[2], ends[rises.size + 2]))
        ends = [end for rise in rises for piece in pieces_below(profile, rise, marks) for end in piece]
    mus = np.unique([profile.best, *ends])
    is_endless = ~np.isfinite(mus[[0, -1]])  # the profile levels off, as under a Gaussian signal error
    mus = mus[np.isfinite(mus)]
    mus = mus[np.append(True, np.diff(mus) > 1e-9 * scale)]  # a wall is found many times
    mus = _without_gaps(np.array([mu for mu in mus if profile.rise(mu)[0] < np.inf]))
    below, above = (not is_endless[i] and profile.rise(mus[i])[0] < (reach - spacing) ** 2 for i in (0, -1))
    return Grid(mus, (below, above))


def common_grid(grids: Sequence[Grid]) -> Grid:
    """Return one that spans all, and is everywhere about as fine as those that are there."""
    if len(grids) == 1:
        return grids[0]
    lowest, highest = min(grids, key=lambda own: own.mus[0]), max(grids, key=lambda own: own.mus[-1])
    places = np.unique(np.concatenate([own.mus for own in grids]))
    steps = [np.interp(places, own.mus, np.gradient(own.mus), np.nan, np.nan) for own in grids]
    counted = np.append(0.0, np.cumsum(np.diff(places) / np.nanmedian(steps, axis=0)[1:]))
    mus = np.interp(np.linspace(0.0, counted[-1], int(counted[-1]) + 2), counted, places)
    return Grid(mus, (lowest.is_closed[0], highest.is_closed[1]))


def _without_gaps(grid: Floats) -> Floats:
    """Fill the wide steps where the profile is flat, since the nuisance parameters' volume is not."""
    if grid.size < 4:
        return grid
    steps = np.diff(grid)
    neighbours = np.minimum(np.append(np.inf, steps[:-1]), np.append(steps[1:], np.inf))
    parts = np.where(steps > 2.0 * neighbours, np.minimum(3.0 * steps / neighbours, _MOST_PARTS), 1)
    filled = (
        np.linspace(a, b, int(n), endpoint=False) for a, b, n in zip(grid, grid[1:], parts, strict=False)
    )
    return np.concatenate([*filled, grid[-1:]])
