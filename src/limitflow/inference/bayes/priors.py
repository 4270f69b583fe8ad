"""The nuisance parameters' priors, as a change to the usual: flat, times the constraints."""

from math import sqrt

import numpy as np

from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Floats

_FREEDOM = 4.0


class NuisancePriors:
    def __init__(self, model: Model, box: Box, name: str) -> None:
        self._name, self.box, self._centre = name, box, model.data[model.bins :]
        constraints, is_nuisance = model.constraints, ~box.fixed & (box.upper > box.lower)
        is_nuisance[model.pois] = False
        self._widths, self._asymmetry = constraints.width, constraints.asymmetry
        is_free_factor = ~constraints.is_constrained & (box.lower >= 0.0) & ~model.in_formulas
        kind = is_free_factor if name == "sqrt" else constraints.is_continuous
        chosen = is_nuisance & kind & (name != "flat")
        self.changed = np.flatnonzero(chosen)
        if name == "uniform":
            reach = np.where(chosen, sqrt(3.0) * self._widths, np.inf)
            lower, upper = self._centre - reach, self._centre + reach * self._asymmetry
            self.box = Box(np.maximum(box.lower, lower), np.minimum(box.upper, upper), box.fixed)

    def change(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Return what they add to -ln of the posterior, and its slopes in the `changed` parameters."""
        own = thetas[..., self.changed]
        if self._name == "sqrt":
            return 0.5 * np.log(own).sum(axis=-1), 0.5 / own
        distances, widths = own - self._centre[self.changed], self._widths[self.changed]
        widths = np.where(distances > 0.0, widths * self._asymmetry[self.changed], widths)
        pulls = distances / widths
        values, slopes = -0.5 * pulls**2, -pulls
        if self._name == "student":
            values += 0.5 * (_FREEDOM + 1.0) * np.log1p(pulls**2 / _FREEDOM)
            slopes += (_FREEDOM + 1.0) * pulls / (_FREEDOM + pulls**2)
        return values.sum(axis=-1), slopes / widths
