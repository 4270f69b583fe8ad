"""Fits in batches, with fallbacks for the few that Newton's method does not finish."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from limitflow.engine.alternatives import lowest_alternative
from limitflow.engine.likelihood import Model
from limitflow.engine.minima import Box, Minima, Search
from limitflow.foundation.arrays import Bools, Floats, Ints

#: How far above its minimum a fit may stop, in half the deviance.
PRECISE = 1e-7
#: The same for a toy. The step that is left is still counted.
TOY_TOLERANCE = 1e-4
OTHER_STARTS = 8
#: With more free parameters, Minuit would take hours.
MOST_FOR_MINUIT = 2000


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
    formulas = model.layout.formulas
    if not (formulas.envelopes or formulas.sweeps):
        return _descend(model, data, start, box, held, search, tolerance)
    count = max(len(np.atleast_2d(data)), len(np.atleast_2d(start)), np.size(held))
    datasets, starts = (np.broadcast_to(part, (count, np.shape(part)[-1])) for part in (data, start))
    holds = np.broadcast_to(held, count)

    def fit(rows: Ints, starts: Floats, box: Box, search: Search) -> Minima:
        return _descend(model, datasets[rows], starts, box, holds[rows], search, tolerance)

    return lowest_alternative(fit, formulas, starts, holds, box, search)


def _descend(
    model: Model, data: Floats, start: Floats, box: Box, held: int | Ints, search: Search, tolerance: float
) -> Minima:
    fits = model.compiled_for(start).minimise(data, start, box, held, tolerance, search)
    count = len(fits.rows)
    if isnan(fits.deviance[0] if count == 1 else fits.deviance.sum()):
        data, start = (np.broadcast_to(part, (count, np.shape(part)[-1])) for part in (data, start))
        held = np.broadcast_to(held, count)
        for row in np.flatnonzero(~fits.converged):
            stuck = np.where(np.isfinite(fits.parameters[row]), fits.parameters[row], start[row])
            if rescued := _retry(model, data[row], start[row], stuck, box, held[row], tolerance, search):
                fits.rows[row] = rescued.rows[0]
    return fits


def _retry(
    model: Model,
    data: Floats,
    start: Floats,
    stuck: Floats,
    box: Box,
    held: int,
    tolerance: float,
    search: Search,
) -> Minima | None:
    free = ~box.fixed & (np.arange(start.size) != held)
    for starts in _other_starts(model, data, stuck, box, free):
        fits = model.compiled.minimise(
            data, np.where(free, starts, start), box, held, tolerance, Search.NEAREST
        )
        if fits.converged.any():
            lowest = fits[[np.nanargmin(fits.deviance)]]
            searched = model.compiled.minimise(data, lowest.parameters, box, held, tolerance, search)
            return searched if searched.converged[0] else lowest
    return None


def _other_starts(model: Model, data: Floats, stuck: Floats, box: Box, free: Bools) -> Iterator[Floats]:
    """Yield ever more costly batches of starts. Newton's method always has the last word."""
    widths = model.constraints.width * model.constraints.is_continuous
    scatter = np.random.default_rng(0).normal(size=(OTHER_STARTS, stuck.size)) * widths
    yield np.vstack([stuck, model.start, stuck + 0.1 * scatter, model.start + 0.5 * scatter])
    yield _migrad(model, data, stuck, box, free)


def _migrad(model: Model, data: Floats, start: Floats, box: Box, free: Bools) -> Floats:
    from iminuit import Minuit

    def whole(values: Floats) -> Floats:
        theta = start.copy()
        theta[free] = values
        return theta

    if not 0 < np.count_nonzero(free) <= MOST_FOR_MINUIT:
        return start
    minuit = Minuit(
        lambda values: min(model.deviance(whole(values), data)[0], 1e30),
        start[free],
        grad=lambda values: np.nan_to_num(model.gradient(whole(values), data)[free]),
    )
    minuit.limits = np.column_stack([box.lower, box.upper])[free]
    minuit.strategy = 0
    return whole(np.array(minuit.migrad(ncall=5000, iterate=2).values))
