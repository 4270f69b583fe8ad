"""The fit that sets the POI's bound aside."""

from math import inf

import numpy as np

from limitflow.engine import Model, minimise
from limitflow.inference.fitting import BestFit
from limitflow.inference.holding import held, matching
from limitflow.inference.statistics import Statistic, poi_box
from limitflow.model.formula_reach import goes_on


def released_fit(model: Model) -> BestFit:
    """Fit with the POI free to go as low as the rates allow, since its shifts mean nothing on a bound."""
    box = poi_box(model, Statistic.T)
    for index in model.pois[1:]:
        if box.lower[index] == model.layout.pois[index].background_only and goes_on(model.layout, index, -1):
            box = box.with_bounds(index, -inf, box.upper[index])
    minimum = minimise(model, model.data, model.start, box).required(model.origin, "the fit")
    return BestFit(model, box, minimum, {})


def held_at_released_fit(model: Model) -> Model:
    """Return the model in which what is held at the best fit is held at this one."""
    if not model.held_from:
        return model
    free, names = model.held_from
    values = released_fit(free).values
    return held(free, {free.names[index]: values[index] for index in np.flatnonzero(matching(free, names))})
