"""Whether a POI's formulas still make sense beyond one of its bounds."""

from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.layout import Layout
from limitflow.model.tape import Operation

#: Where they are tried, in units of the POI's range. The first place lies inside.
_BEYOND = np.append([-1e-2, 0.0], np.geomspace(1e-2, 1e3, 40))


def goes_on(layout: Layout, index: int, side: int) -> bool:
    """Say whether the formulas keep rising or falling past a bound, as c² does above 1 and not below 0.

    They do not for a root below zero, a sine, or a mass beyond its last template.
    """
    table, formulas = layout.parameters, layout.formulas
    lower, upper = table.lower[index], table.upper[index]
    if not np.isfinite(bound := upper if side > 0 else lower) or not formulas.tape.operation.size:
        return True
    if not formulas.tape.needed_for(formulas.value, table.inits.size)[index]:
        return True
    curves = _curves(layout, index, bound + side * _BEYOND * min(upper - lower, max(abs(bound), 1.0)))
    with np.errstate(all="ignore"):
        steps = np.diff(np.clip(curves, -1e300, 1e300)).reshape(len(curves), _BEYOND.size - 1)
    is_monotonic = (steps >= 0.0).all(axis=1) | (steps <= 0.0).all(axis=1)
    return not curves or bool(is_monotonic.all() and steps[:, 1].any())


def stop_at_roots(layout: Layout) -> None:
    """Give the lower bound 0 to each parameter whose formulas end there, as its square root does."""
    table, tape = layout.parameters, layout.formulas.tape
    if Operation.POWER not in tape.operation:
        return
    in_formulas = tape.needed_for(layout.formulas.value[~layout.formulas.is_shape], len(table.names))
    for index in np.flatnonzero(in_formulas & (table.lower < 0.0) & (table.inits >= 0.0)).tolist():
        below, at = np.reshape(_curves(layout, index, np.array([-1e-9, 0.0])), (-1, 2)).T
        if np.isnan(below).any() and np.isfinite(at).all():
            table.lower[index] = 0.0


def _curves(layout: Layout, index: int, places: Floats) -> list[Floats]:
    """Return the formulas on the samples that depend on a parameter, with the others at their starts."""
    thetas: list[Any] = list(layout.parameters.inits)
    thetas[index] = places
    values = layout.formulas.tape.values(thetas)
    return [values[own] for own in set(layout.formulas.value.tolist()) if np.ndim(values[own])]
