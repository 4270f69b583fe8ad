"""The minima beside the lowest, which a posterior must weigh too."""

import numpy as np

from limitflow.engine.likelihood import Model
from limitflow.engine.minima import Box, Search
from limitflow.engine.minimiser import PRECISE, minimise
from limitflow.foundation.arrays import Floats

#: A minimum that is higher by this in -2 ln L holds nothing, and beyond so many none is kept.
_TOO_HIGH, _MOST = 16.0, 12
#: A pull of less than this many σ has no mirror image of its own.
_LEAST_PULL = 0.2
#: Two minima differ if -2 ln L has a hill of this height between them.
_HILL = 0.05


def valleys(model: Model, start: Floats, box: Box) -> Floats:
    """Return the minima of the data, from the lowest up.

    They are those that a thorough fit comes across, and the mirror images of its pulls: a fit passes over the
    other side of a one-sided variation if that cannot be lower.
    """
    best = minimise(model, model.data, start, box).required(model.origin, "the fit").parameters[0]
    model.compiled.minimise(model.data, best, box, -1, PRECISE, Search.THOROUGH)
    seen = model.compiled.work.valleys
    starts = [best, *seen.minima.reshape(-1, best.size)[: seen.count[0]].copy()]
    centres, constraints = model.data[model.bins :], model.constraints
    is_pulled = (
        constraints.is_continuous & ~box.fixed & (np.abs(best - centres) > _LEAST_PULL * constraints.width)
    )
    for index in np.flatnonzero(is_pulled):
        for stretch in (1.0, 2.0):
            starts.append(best.copy())
            starts[-1][index] = centres[index] - stretch * (best[index] - centres[index])
    fits = minimise(model, model.data, np.clip(starts, box.lower, box.upper), box, search=Search.NEAREST)
    found = [best]
    for row in np.argsort(fits.deviance):
        if fits.deviance[row] < fits.deviance[0] + _TOO_HIGH and len(found) < _MOST:
            between = model.deviance((np.array(found) + fits.parameters[row]) / 2)
            found += [fits.parameters[row]] * bool((between > fits.deviance[row] + _HILL).all())
    return np.array(found)
