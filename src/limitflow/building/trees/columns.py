"""Formulas on a chunk of events. A branch holds one number for each event, or a collection of them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.model.formula_graph import Graph, Leaf
from limitflow.model.tape import FUNCTIONS, Operation

_ELEMENT = re.compile(r"(?P<branch>.*)\[(?P<index>\d+)\]")


class EventValues(NamedTuple):
    values: Floats
    sizes: Ints | None = None  # of a collection, whose values are laid end to end
    lacking: Bools | None = None  # the events that do not have an element which the values need


class EventGraph:
    """Parses them into one graph, so that what they have in common is worked out once."""

    names = ("len", "count", "sum", "any", "all", "max", "min")

    def __init__(self) -> None:
        self.graph, self.roots = Graph(), dict[str, int]()

    def add(self, formula: str) -> list[str]:
        """Return the branches that it needs."""
        try:
            if formula not in self.roots:
                self.roots[formula] = self.graph.add(formula, calls=self)
        except InputError as error:
            raise InputError(f"the formula '{formula}' cannot be read: {error}") from None
        return list(dict.fromkeys(map(branch_of, self.graph.names(self.roots[formula]))))

    def __call__(self, name: str, arguments: Sequence[int]) -> int:
        if len(arguments) != 1:
            raise InputError(f"'{name}' takes one collection, as in {name}(jet_pt). Correct the call.")
        if name == "len" and arguments[0] not in self.graph.leaves:
            raise InputError(
                "len takes a branch. For the elements that pass a cut, write count(jet_pt > 30)."
            )
        return self.graph.leaf(name, arguments[0])


class ChunkValues:
    """Gives each formula's value for the events of one chunk."""

    def __init__(self, formulas: EventGraph, branches: Mapping[str, EventValues], events: int) -> None:
        self._formulas, self._branches, self._events = formulas, branches, events
        self._known: dict[int, Any] = {}

    def __call__(self, formula: str) -> EventValues:
        try:
            values, sizes, lacking = self._of_node(self._formulas.roots[formula])
            if sizes is not None:
                raise InputError("it has several values in an event. Pick one (pt[0]), or use sum or any.")
        except InputError as error:
            raise InputError(f"in '{formula}', {error}") from None
        return EventValues(np.broadcast_to(values, self._events), None, lacking)

    def _of_node(self, node: int) -> EventValues:
        return _column(self._formulas.graph.value(node, self._of_leaf, _apply, self._known))

    def _of_leaf(self, leaf: Leaf) -> EventValues:
        if leaf.argument is not None:
            return _reduced(leaf.name, self._of_node(leaf.argument))
        if found := _ELEMENT.fullmatch(leaf.name):
            return _element(self._branches[found["branch"]], int(found["index"]))
        return self._branches[leaf.name]


def branch_of(name: str) -> str:
    return found["branch"] if (found := _ELEMENT.fullmatch(name)) else name


def _column(value: Any) -> EventValues:
    return value if isinstance(value, EventValues) else EventValues(np.asarray(value))


def _either(first: Bools | None, second: Bools | None) -> Bools | None:
    return first if second is None or second is first else second if first is None else first | second


def _apply(operation: Operation, left: Any, right: Any) -> EventValues:
    sides = _column(left), _column(right)
    first, second = (own.sizes for own in sides)
    sizes = second if first is None else first
    if not (first is None or second is None or first is second or np.array_equal(first, second)):
        raise InputError("two collections of different lengths meet. Reduce each by itself, as with sum.")
    a, b = (
        np.repeat(own.values, sizes)
        if sizes is not None and own.sizes is None and own.values.ndim
        else own.values
        for own in sides
    )
    lacking = sides[0].lacking
    if operation is Operation.ONLY_IF and lacking is not None and second is None:
        lacking = lacking & (sides[1].values != 0.0)  # as in Python, a branch that is not taken needs nothing
    with np.errstate(all="ignore"):
        return EventValues(FUNCTIONS[operation](a, b), sizes, _either(lacking, sides[1].lacking))


def _element(column: EventValues, index: int) -> EventValues:
    if column.sizes is None:
        raise InputError("a branch with one value for each event has an index. Remove that.")
    has, values = column.sizes > index, np.zeros(column.sizes.size)
    values[has] = column.values[(np.cumsum(column.sizes) - column.sizes)[has] + index]
    return EventValues(values, None, _either(column.lacking, ~has))


def _reduced(name: str, column: EventValues) -> EventValues:
    values, sizes, lacking = column
    if sizes is None:
        raise InputError(f"'{name}' is given one value for each event, and needs a collection. Correct it.")
    if name == "len":
        return EventValues(sizes.astype(float), None, lacking)
    has, results = sizes > 0, np.zeros(sizes.size)
    reduction = {"max": np.maximum, "min": np.minimum}.get(name, np.add)
    terms = values if name in ("sum", "max", "min") else 1.0 * (values != 0.0)
    results[has] = reduction.reduceat(terms, (np.cumsum(sizes) - sizes)[has])
    if name in ("any", "all"):
        results[:] = results > 0.0 if name == "any" else results == sizes
    return EventValues(results, None, _either(lacking, ~has) if name in ("max", "min") else lacking)
