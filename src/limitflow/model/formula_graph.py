"""Formulas that are parsed before their names have values, which may be whole columns of events."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from limitflow.model.formula_parser import Calls, parse_formula
from limitflow.model.tape import Operation, TapeBuilder


class Leaf(NamedTuple):
    """A name or, with an argument, a call of a function that no tape has."""

    name: str
    argument: int | None = None


class Graph(TapeBuilder):
    """A tape whose inputs are leaves among its nodes."""

    def __init__(self) -> None:
        super().__init__(0)
        self.leaves: dict[int, Leaf] = {}
        self._known: dict[Leaf, int] = {}
        self._rows: list[tuple[int, int, int, float]] = []

    def __len__(self) -> int:
        return len(self._nodes)

    def leaf(self, name: str, argument: int | None = None) -> int:
        if (leaf := Leaf(name, argument)) not in self._known:
            self._known[leaf] = index = self._node(Operation.CONSTANT, -1, len(self._known), 0.0)
            self.leaves[index] = leaf
        return self._known[leaf]

    def add(self, formula: str, given: Mapping[str, int] | None = None, calls: Calls | None = None) -> int:
        """Return a formula's node. Names that are not `given` become leaves."""
        given = given or {}
        return parse_formula(
            formula, self, lambda name: given[name] if name in given else self.leaf(name), calls
        )

    def parts(self, node: int) -> tuple[Operation, int, int]:
        if node >= len(self._rows):
            self._rows = list(self._nodes)
        operation, left, right, _ = self._rows[node]
        return Operation(operation), left, right

    def below(self, node: int, *, into_calls: bool = True) -> list[int]:
        """Return a node with all that it is made of, each after its own parts."""
        found, waiting = set(), [node]
        while waiting:
            if (own := waiting.pop()) not in found:
                found.add(own)
                operation, left, right = self.parts(own)
                if operation:
                    waiting += [left, right]
                elif into_calls and own in self.leaves and (inner := self.leaves[own].argument) is not None:
                    waiting.append(inner)
        return sorted(found)

    def names(self, node: int) -> list[str]:
        leaves = (self.leaves[own] for own in self.below(node) if own in self.leaves)
        return [leaf.name for leaf in leaves if leaf.argument is None]

    def value(
        self,
        node: int,
        of_leaf: Callable[[Leaf], Any],
        apply: Callable[[Operation, Any, Any], Any],
        known: dict[int, Any] | None = None,
    ) -> Any:
        """Work a node out, in any kind of values. `known` keeps those of its parts for later calls."""
        known = {} if known is None else known
        for own in () if node in known else self.below(node, into_calls=False):
            if own in known:
                continue
            operation, left, right = self.parts(own)
            if operation:
                known[own] = apply(operation, known[left], known[right])
            else:
                known[own] = of_leaf(self.leaves[own]) if own in self.leaves else self.constants[own]
        return known[node]
