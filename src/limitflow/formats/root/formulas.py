"""Formulas on their way from ROOT, and to it."""

import re
from collections.abc import Mapping, Sequence

from limitflow.foundation.errors import InputError
from limitflow.model.formula_graph import Graph
from limitflow.model.formula_words import names_in, spelled, substituted
from limitflow.model.tape import Operation

_WHOLE_QUOTIENT = re.compile(r"(?<![\w.@*/^])(?<![\d.][eE][-+])(\d+)\s*/\s*(\d+)(?![\w.]|\s*(?:\^|\*\*))")
_SPELLINGS = {
    Operation.CONSTANT: "{}",
    Operation.ADD: "({}+{})",
    Operation.SUBTRACT: "({}-{})",
    Operation.MULTIPLY: "({}*{})",
    Operation.DIVIDE: "({}/{})",
    Operation.POWER: "pow({},{})",
    Operation.MAX: "max({},{})",
    Operation.GREATER: "(1.0*({}>{}))",
    Operation.AT_LEAST: "(1.0*({}>={}))",
    Operation.EQUAL: "(1.0*({}=={}))",
    Operation.ONLY_IF: "({1}!=0.0?{0}:0.0)",
    Operation.ATAN2: "atan2({},{})",
}


def from_root(formula: str, arguments: Sequence[str]) -> str:
    """Put names in the place of `@0` and `x[0]`."""
    for found in _WHOLE_QUOTIENT.finditer(formula):
        if int(found[2]) and int(found[1]) % int(found[2]):
            raise InputError(f"ROOT rounds {found[0]} down to a whole number. Write {found[1]}./{found[2]}.")
    texts = {form.format(i): spelled(name) for i, name in enumerate(arguments) for form in ("@{}", "x[{}]")}
    named = substituted(formula, texts)
    if left := [name for name in names_in(named) if name.startswith("@")]:
        raise InputError(f"the formula has {left[0]}, but only {len(arguments)} parameter(s). List them all.")
    return named


def to_root(formula: str, names: dict[str, str]) -> str:
    """Spell a formula so that C++ reads the same, with ROOT's `names` for ours."""
    graph = Graph()
    return text_of(graph, graph.add(formula), names)


def text_of(graph: Graph, node: int, names: Mapping[str, str]) -> str:
    return _text(graph.value(node, lambda leaf: names[leaf.name], spelled_for_root))


def spelled_for_root(operation: Operation, left: str | float, right: str | float) -> str:
    """A constant has its number on both sides."""
    spelling = _SPELLINGS.get(operation, operation.name.lower() + "({})")
    return spelling.format(_text(left), _text(right))


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"({value!r})" if value < 0 else repr(abs(value))
