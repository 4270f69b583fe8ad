"""Test statistics of many datasets at once."""

from collections.abc import Sequence
from enum import Enum
from math import inf

import numpy as np

from limitflow.engine import TOY_TOLERANCE, Box, Model, Search, minimise
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError
from limitflow.model.formula_reach import goes_on

#: Two values of a statistic this close are a tie.
TIE = 2e-4
MAX_VALLEYS = 20


class Statistic(Enum):
    """The statistics of Cowan, Cranmer, Gross and Vitells. Each is -2 ln of a profile likelihood ratio.

    `zero_side` is the side of the tested value on which a best fit makes it zero. With `is_bounded`, the
    best fit stops at the background-only value.
    """

    QTILDE, Q, Q0 = (1, True), (1, False), (-1, True)
    TTILDE, T = (0, True), (0, False)

    def __init__(self, zero_side: int, is_bounded: bool) -> None:
        self.zero_side, self.is_bounded = zero_side, is_bounded


def poi_box(model: Model, statistic: Statistic) -> Box:
    """Return the box of a statistic's fits: the POI stops at no signal, or only where a rate would."""
    if model.box.fixed[model.poi]:
        raise InputError(
            f"{model.origin}: the measurement has the parameter of interest, '{model.hypotheses.name}', "
            "fixed. A test needs it to float: remove its 'fixed' setting."
        )
    layout, poi = model.layout, model.poi
    lowest = -inf if goes_on(layout, poi, -1) else model.box.lower[poi]
    upper = inf if goes_on(layout, poi, 1) else model.box.upper[poi]
    return model.box.with_bounds(
        poi, model.hypotheses.background_only if statistic.is_bounded else lowest, upper
    )


def profile_ratios(
    model: Model, data: Floats, mus: Sequence[float] | Floats, statistic: Statistic, start: Floats
) -> tuple[Floats, Floats]:
    """Return a statistic with shape (datasets, mus), and each dataset's best-fit POI.

    It is NaN where a fit failed. `start` is one parameter vector or one per dataset. `mus` should be sorted.
    """
    box, poi, side = poi_box(model, statistic), model.poi, statistic.zero_side
    free = minimise(model, data, start, box, search=Search.TOY)
    held = np.full((len(data), len(mus)), -np.inf)  # -inf: not fitted, so the statistic is 0
    for _ in range(MAX_VALLEYS):
        starts, moved = free.parameters.copy(), np.zeros(len(data), bool)
        for column, mu in enumerate(mus):
            distance = free.parameters[:, poi] - mu
            rows = np.flatnonzero((side * distance <= 0.0) & (distance != 0.0) & (held[:, column] == -np.inf))
            if rows.size == 0:
                continue
            starts[:, poi] = mu
            fits = minimise(model, data[rows], starts[rows], box, held=poi, search=Search.TOY)
            held[rows, column] = fits.deviance
            possible = fits.deviance < np.inf
            starts[rows[possible]] = fits.parameters[possible]
            below = free.deviance[rows] - 10.0 * TOY_TOLERANCE
            # A valley that only this fit has found may be the deepest for the free fit too.
            if (rivals := np.flatnonzero(possible & ((fits.valleys > 1) | ~(fits.deviance > below)))).size:
                again = minimise(model, data[rows[rivals]], fits.parameters[rivals], box, search=Search.TOY)
                deeper = ~(np.fmin(again.deviance, fits.deviance[rivals]) > below[rivals])
                rows, again = rows[rivals[deeper]], again[deeper]
                free.parameters[rows], free.deviance[rows] = again.parameters, again.deviance
                held[rows], moved[rows] = -np.inf, True  # the other fits are redone from there
                held[rows, column] = fits.deviance[rivals[deeper]]
        if not moved.any():
            break
    held[moved] = np.nan
    best = free.parameters[:, poi]
    held[side * (best[:, None] - mus) > 0.0] = -np.inf
    return np.maximum(held - np.where(free.deviance < np.inf, free.deviance, np.nan)[:, None], 0.0), best


def at_least(values: Floats, threshold: float) -> Bools:
    """Say which values are in the tail. Ties count, so round-off must not split them.

    The NaN of a failed fit counts too, since a larger p-value is the weaker claim.
    """
    return ~(values < threshold * (1.0 - 1e-9) - TIE)
