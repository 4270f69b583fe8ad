"""The fit that sets the POI's bound aside."""

from limitflow.engine import Model, minimise
from limitflow.inference.fitting import BestFit
from limitflow.inference.statistics import Statistic, poi_box


def released_fit(model: Model) -> BestFit:
    """Fit with the POI free to go as low as the rates allow, since its shifts mean nothing on a bound."""
    box = poi_box(model, Statistic.T)
    minimum = minimise(model, model.data, model.start, box).required(model.origin, "the fit")
    return BestFit(model, box, minimum, {})
