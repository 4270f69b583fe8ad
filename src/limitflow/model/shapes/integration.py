"""One shape's share in each bin.

Sums and multiples of named shapes are integrated exactly, term by term. The rest is left to quadrature.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.formula_graph import Graph, Leaf
from limitflow.model.formula_words import AXIS
from limitflow.model.shapes.arithmetic import Arithmetic, Values
from limitflow.model.shapes.named import FROM, INTEGRATED, NORMALISED, TO, NamedShapes
from limitflow.model.shapes.quadrature import Rule, adapted_rule, uniform_rule
from limitflow.model.tape import Operation

_ROUGH_ORDER = 4
#: A named shape inside another function is the slope of its integral, over this fraction of the axis.
_SLOPE_STEP = 1e-6
_DEEPEST = 100
_SIZES = ("sigma", "width", "n", "alpha_")


class Shape:
    """A formula in x. Its values are the fractions in the bins or, of a factor, the means over them."""

    def __init__(self, formula: str, edges: tuple[float, ...], is_factor: bool) -> None:
        self.edges, self.is_factor, self.graph = np.array(edges), is_factor, Graph()
        if self.edges.size < 2 or not (np.diff(self.edges) > 0.0).all():
            raise InputError("it needs two edges or more, in rising order. Correct them.")
        named = NamedShapes(self.graph, edges[0], edges[-1], is_factor=is_factor)
        self.root, self.calls = self.graph.add(formula, calls=named), named.calls
        self._sizes = [node for node, role in named.roles.items() if role.startswith(_SIZES)]
        #: What the parameters are that a named shape takes as they are.
        self.roles = {
            leaf.name: named.roles[node] for node, leaf in self.graph.leaves.items() if node in named.roles
        }
        self.roles |= dict.fromkeys(self._fractions(), "fraction")
        self.parameters = [name for name in self.graph.names(self.root) if name not in (AXIS, FROM, TO)]
        self._rules: dict[tuple[int, bytes], Rule] = {}

    def _fractions(self) -> Iterator[str]:
        """Yield each f of a term like (1 - f) * gaussian(...)."""
        graph = self.graph
        for operation, *sides in map(graph.parts, graph.below(self.root)):
            for factor, other in (sides, sides[::-1]) if operation is Operation.MULTIPLY else ():
                inner, one, name = graph.parts(factor)
                is_rest = inner is Operation.SUBTRACT and graph.constants.get(one) == 1.0
                if is_rest and other in self.calls and name in graph.leaves and name not in self.calls:
                    yield graph.leaves[name].name

    def values(
        self, arithmetic: Arithmetic, given: Mapping[str, Values], probes: Mapping[str, Floats]
    ) -> Values:
        """Return them for the `given` parameters. Quadrature is made accurate at the `probes`."""
        return _Integration(self, arithmetic, given, lambda node: self._rule(node, probes)).result()

    def estimate(self, given: Mapping[str, Floats]) -> Floats:
        """Return a row of rough values for each item of the parameters. A negative width gives NaN."""
        integration = self._roughly(given)
        with np.errstate(all="ignore"):
            values = np.atleast_2d(integration.result())
        for node in self._sizes:
            values = np.where(integration.at(node, {}) > 0.0, values, np.nan)
        return values

    def _roughly(self, given: Mapping[str, Floats]) -> "_Integration":
        columns = {name: np.reshape(own, (-1, 1)).astype(float) for name, own in given.items()}
        return _Integration(self, Arithmetic(), columns, lambda _: uniform_rule(self.edges, _ROUGH_ORDER))

    def _rule(self, node: int, probes: Mapping[str, Floats]) -> Rule:
        key = node, b"".join(probes[name].tobytes() for name in self.parameters)
        if key not in self._rules:
            rough = self._roughly(probes)
            self._rules = dict(list(self._rules.items())[-20:])
            self._rules[key] = adapted_rule(
                lambda x: np.atleast_2d(rough.at(node, {AXIS: x}) + 0.0 * x), self.edges
            )
        return self._rules[key]


#: The signal points of a study have the same backgrounds.
shape_of = lru_cache(256)(Shape)


class _Integrals(NamedTuple):
    bins: Values
    whole: Values


class _Integration:
    def __init__(
        self, shape: Shape, arithmetic: Arithmetic, given: Mapping[str, Values], rule: Callable[[int], Rule]
    ) -> None:
        self.shape, self.graph, self.given, self.rule = shape, shape.graph, given, rule
        self.arithmetic, self.apply = arithmetic, arithmetic.apply
        self._known: dict[int, _Integrals] = {}

    def result(self) -> Values:
        integrals = self.integrals(self.shape.root)
        if self.shape.is_factor:
            return self.apply(Operation.DIVIDE, integrals.bins, np.diff(self.shape.edges))
        return self._normalised(integrals).bins

    def at(self, node: int, places: Mapping[str, Floats]) -> Values:
        def of_leaf(leaf: Leaf) -> Values:
            if leaf.argument is None:
                return places[leaf.name] if leaf.name in places else self.given[leaf.name]
            if leaf.name == NORMALISED:
                whole = self.integrals(leaf.argument).whole
                return self.apply(Operation.DIVIDE, self.at(leaf.argument, places), whole)
            step = _SLOPE_STEP * np.ptp(self.shape.edges)
            around = {FROM: places[AXIS] - step / 2, TO: places[AXIS] + step / 2}
            return self.apply(Operation.DIVIDE, self.at(leaf.argument, {**places, **around}), step)

        return np.asarray(self.graph.value(node, of_leaf, self.apply))

    def integrals(self, node: int, depth: int = 0) -> _Integrals:
        if node not in self._known:
            self._known[node] = (depth < _DEEPEST and self._exactly(node, depth + 1)) or self._numerically(
                node
            )
        return self._known[node]

    def _exactly(self, node: int, depth: int) -> _Integrals | None:
        edges, leaf = self.shape.edges, self.graph.leaves.get(node)
        spans = (edges[:-1], edges[1:]), (edges[:1], edges[-1:])
        if not self._varies(node):
            return _Integrals(*(self.apply(Operation.MULTIPLY, self.at(node, {}), b - a) for a, b in spans))
        if leaf and leaf.argument is not None:
            if leaf.name != INTEGRATED:
                return self._normalised(self.integrals(leaf.argument, depth))
            if AXIS in self.graph.names(leaf.argument):
                raise InputError("a named shape has x among its arguments. Give it only its parameters.")
            return _Integrals(*(self.at(leaf.argument, {FROM: a, TO: b}) for a, b in spans))
        operation, left, right = self.graph.parts(node)
        if operation is Operation.MULTIPLY and not self._varies(left):
            left, right = right, left
        if operation in (Operation.ADD, Operation.SUBTRACT):
            others = self.integrals(right, depth)
        elif operation in (Operation.MULTIPLY, Operation.DIVIDE, Operation.ONLY_IF) and not self._varies(
            right
        ):
            others = _Integrals(*[self.at(right, {})] * 2)
        else:
            return None
        return _Integrals(*map(self.apply, [operation] * 2, self.integrals(left, depth), others))

    def _numerically(self, node: int) -> _Integrals:
        rule = self.rule(node)
        terms = self.apply(Operation.MULTIPLY, self.at(node, {AXIS: rule.points}), rule.weights)
        bins = self.arithmetic.sums(terms, rule.bin_start)
        return _Integrals(bins, self.arithmetic.sums(bins, np.zeros(1, np.int64)))

    def _normalised(self, integrals: _Integrals) -> _Integrals:
        inverse = self.apply(Operation.DIVIDE, np.ones(1), integrals.whole)
        return _Integrals(self.apply(Operation.MULTIPLY, integrals.bins, inverse), np.ones(1))

    def _varies(self, node: int) -> bool:
        return not {AXIS, FROM, TO}.isdisjoint(self.graph.names(node))
