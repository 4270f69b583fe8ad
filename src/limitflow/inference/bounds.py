"""Which bounds shaped a result."""

import numpy as np

from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Floats

#: Asimov data that were made at a bound come back to it only within the fit's accuracy.
_NEAR = 1e-5
#: pyhf stops per-bin factors here, and means zero.
_ZERO = 1e-10


def active_bounds(model: Model, box: Box, *fits: Floats) -> tuple[str, ...]:
    """Name the parameters that one of the model's bounds stopped in any of the fits.

    That a factor cannot go negative is no news, unless the file says so or it is a further POI. Nor is a
    bound that `box` has put in the place of the model's, as a test statistic does.
    """
    parameters, thetas = model.layout.parameters, np.vstack(fits)
    box = box.fixing([own.parameter for own in model.layout.formulas.envelopes])
    lower, upper = box.lower, box.upper
    is_news = parameters.has_written_bounds | (np.abs(lower) > _ZERO)
    is_news[model.pois[1:]] = True
    with np.errstate(invalid="ignore"):  # an infinite bound gives NaN, which stops nothing
        below = is_news & (lower == parameters.lower) & (thetas.min(axis=0) <= lower + _NEAR * np.abs(lower))
        above = (upper == parameters.upper) & (thetas.max(axis=0) >= upper - _NEAR * np.abs(upper))
    return tuple(model.names[index] for index in np.flatnonzero((below | above) & ~box.fixed))
