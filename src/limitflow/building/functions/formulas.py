"""The formulas that a `shape` in analysis.yaml stands for."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from limitflow.building.sections import ShapeSection
from limitflow.foundation.arrays import Floats
from limitflow.foundation.patterns import fill
from limitflow.model.formula_words import spelled, substituted
from limitflow.model.shapes.named import FAMILIES, INTEGRALS

#: The F-test goes no higher.
HIGHEST_ORDER = 10


class Candidate(NamedTuple):
    formula: str
    own: tuple[str, ...] = ()  # the parameters that it declares by itself
    label: str = ""


def candidates(shape: ShapeSection, stem: str, values: Mapping[str, str]) -> list[Candidate]:
    """Return one or, if the F-test is to choose, one of each order. `stem` starts their parameters' names."""
    name = shape.function
    if name in INTEGRALS:
        return [_call(name, f"{stem}_{name}", INTEGRALS[name][0])]
    if name not in FAMILIES:
        return [Candidate(at_point(name, values))]
    orders = range(1 + (name == "dijet"), HIGHEST_ORDER + 1) if shape.order == "auto" else [shape.order or 0]
    first = {"bernstein": ["1"], "dijet": [repr(shape.energy)]}.get(name, [])
    letter = "p" if name == "dijet" else "c"
    return [
        _call(name, f"{stem}_{name}{order}", [f"{letter}{i}" for i in range(1, order + 1)], first)._replace(
            label=f"{name} of order {order}"
        )
        for order in orders
    ]


def _call(function: str, stem: str, roles: Sequence[str], first: Sequence[str] = ()) -> Candidate:
    names = tuple(f"{stem}_{role}" for role in roles)
    return Candidate(f"{function}({', '.join([*first, *map(spelled, names)])})", names)


def at_point(formula: str, values: Mapping[str, str]) -> str:
    """Fill in {channel} and {sample}, and put the point's numbers in the place of its axes."""
    places = {key: values[key] for key in ("channel", "sample")}
    filled = re.sub(r"\w*(?:\{\w+\}\w*)+", lambda found: spelled(fill(found[0], places)), formula)
    return substituted(filled, {axis: f"({text})" for axis, text in values.items() if axis not in places})


def piecewise(parameter: str, knots: Sequence[float], coefficients: Floats) -> str:
    """Return cubic pieces, given as SciPy has them, as a formula. It is level beyond the ends."""
    first, last = knots[0], knots[-1]
    inside = f"({first} if {parameter} < {first} else {last} if {parameter} > {last} else {parameter})"
    pieces = []
    for index, (a, b, c, d) in enumerate(coefficients.T.tolist()):
        x = f"({inside} - {knots[index]!r})"
        after = f"({parameter} >= {knots[index]!r})" if index else "1"
        before = f"({parameter} < {knots[index + 1]!r})" if index + 2 < len(knots) else "1"
        pieces.append(f"{after} * {before} * ({d!r} + {x} * ({c!r} + {x} * ({b!r} + {x} * {a!r})))")
    return " + ".join(pieces)
