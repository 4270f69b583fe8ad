"""Formulas on their way from ROOT, and to it."""

import re
from collections.abc import Sequence

from limitflow.foundation.errors import InputError
from limitflow.model.formula_parser import parse_formula
from limitflow.model.formula_words import names_in, spelled, substituted
from limitflow.model.tape import Operation, TapeBuilder

_WHOLE_QUOTIENT = re.compile(r"(?<![\w.@*/^])(?<![\d.][eE][-+])(\d+)\s*/\s*(\d+)(?![\w.]|\s*(?:\^|\*\*))")
_SPELLINGS = {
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
    inputs = names_in(formula)
    builder = TapeBuilder(len(inputs))
    result = parse_formula(formula, builder, inputs.index)
    tape, texts = builder.tape(), [names[name] for name in inputs]
    for code, left, right, number in zip(tape.operation, tape.left, tape.right, tape.number, strict=True):
        if (operation := Operation(code)) is Operation.CONSTANT:
            texts.append(f"({float(number)!r})" if number < 0 else repr(abs(float(number))))
        else:
            texts.append(
                _SPELLINGS.get(operation, operation.name.lower() + "({})").format(texts[left], texts[right])
            )
    return texts[result]
