"""Shapes are integrated to be accurate near their starts, so the starts must be near the fit."""

from dataclasses import replace

import numpy as np

from limitflow.engine import Model, Search, minimise
from limitflow.foundation.problems import Problems
from limitflow.model.assembly import assemble
from limitflow.model.edits import with_settings

#: A fit that changes a yield by more than this fraction is checked, to this accuracy.
_FAR, _ACCURACY = 0.5, 1e-6
_MOST_ROUNDS = 3


def with_accurate_shapes(model: Model) -> Model:
    """Return the model or, if its fit lies where the integration is too coarse, one that starts there."""
    formulas = model.layout.formulas
    for _ in range(_MOST_ROUNDS if formulas.is_shape.any() and not model.blind else 0):
        fit = minimise(model, model.data, model.start, model.box, search=Search.NEAREST)
        theta, is_moved = fit.parameters[0], model.compiled.packed.is_free_in_shape.astype(bool)
        is_moved[model.pois] = False
        start = np.where(is_moved, model.start, theta)
        if not fit.converged[0] or np.allclose(model.yields(start), model.yields(theta), _FAR, 1e-3):
            break
        specification = model.specification
        for index in np.flatnonzero(is_moved & ~model.box.fixed):
            specification = with_settings(specification, model.names[index], inits=[float(theta[index])])
        layout = assemble(specification, Problems(model.origin))
        finer = model.changed(specification, replace(layout, notices=model.layout.notices))
        if np.allclose(finer.rates(theta), model.rates(theta), _ACCURACY, 1e-9):
            break
        model = finer
    return model
