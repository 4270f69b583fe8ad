"""The values that a shape's parameters may take, at which its integration is tried."""

from collections.abc import Iterable, Mapping

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import ConstraintTable
from limitflow.model.formula_graph import Graph
from limitflow.model.layout import ParameterTable
from limitflow.model.shapes.arithmetic import Arithmetic
from limitflow.model.specification import Parameter

#: A constrained parameter moves by so many widths, and a free one by this fraction of its start.
_WIDTHS, _FRACTION = 3.0, 0.1


def values_of(
    names: Iterable[str], settings: Mapping[str, Parameter], given: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Return the values of parameters and of formulas, from those of the parameters behind them."""
    known, graph = dict(given), Graph()

    def value(name: str) -> Floats:
        if name not in known:
            root = graph.add(settings[name].formulas[0])
            known[name] = np.asarray(graph.value(root, lambda leaf: value(leaf.name), Arithmetic().apply))
        return known[name]

    return {name: value(name) for name in names}


def behind(names: Iterable[str], settings: Mapping[str, Parameter]) -> list[str]:
    """Return the parameters on which these names depend."""
    seen, waiting = dict[str, None](), list(names)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen[name] = None
            waiting += settings[name].formula_names if name in settings else []
    return sorted(name for name in seen if name not in settings or not settings[name].formula)


def nearby(
    indices: Mapping[str, int], table: ParameterTable, constraints: ConstraintTable
) -> dict[str, Floats]:
    """Return the starts, and then each parameter moved to either side."""
    own = np.array(list(indices.values()), np.int64)
    starts = table.inits[own]
    steps = np.where(constraints.is_continuous[own], _WIDTHS * constraints.width[own], _FRACTION * starts)
    moves = np.diag(steps)[~table.fixed[own]]
    rows = np.clip(np.vstack([starts, starts + moves, starts - moves]), table.lower[own], table.upper[own])
    return dict(zip(indices, np.ascontiguousarray(rows.T), strict=True))
