"""The language of formulas: Python's arithmetic, also in the spelling of ROOT. Nothing is ever executed."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import log, pi
from typing import Protocol

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.formula_words import Word, words
from limitflow.model.tape import Operation, TapeBuilder

_PRIMITIVES = {
    "exp": Operation.EXP,
    "log": Operation.LOG,
    "erf": Operation.ERF,
    "floor": Operation.FLOOR,
    "sin": Operation.SIN,
    "cos": Operation.COS,
    "asin": Operation.ASIN,
    "tanh": Operation.TANH,
}
_BINARY_PRIMITIVES = {"pow": Operation.POWER, "power": Operation.POWER, "atan2": Operation.ATAN2}
#: The other functions, by their arguments and their formula.
_DEFINED = {
    "abs": ("a", "max(a, -a)"),
    "fabs": ("a", "max(a, -a)"),
    "sqrt": ("a", "a**0.5"),
    "log10": ("a", f"log(a) / {log(10.0)!r}"),
    "erfc": ("a", "1 - erf(a)"),
    "tan": ("a", "sin(a) / cos(a)"),
    "acos": ("a", f"{pi / 2!r} - asin(a)"),
    "atan": ("a", "atan2(a, 1)"),
    "sinh": ("a", "(exp(a) - exp(-a)) / 2"),
    "cosh": ("a", "(exp(a) + exp(-a)) / 2"),
    "hypot": ("ab", "sqrt(a*a + b*b)"),
    "pi": ("", repr(pi)),
}
#: The operation, whether its sides are swapped, and whether its result is negated.
_COMPARISONS = {
    ">": (Operation.GREATER, False, False),
    "<": (Operation.GREATER, True, False),
    ">=": (Operation.AT_LEAST, False, False),
    "<=": (Operation.AT_LEAST, True, False),
    "==": (Operation.EQUAL, False, False),
    "!=": (Operation.EQUAL, False, True),
}


class Calls(Protocol):
    """Further functions. A call returns the index of its value."""

    @property
    def names(self) -> Sequence[str]: ...

    def __call__(self, name: str, arguments: Sequence[int]) -> int: ...


def parse_formula(
    formula: str, builder: TapeBuilder, value_of: Callable[[str], int], calls: Calls | None = None
) -> int:
    """Add a formula to a tape, and return its value's index. `value_of` gives that of a name, or raises."""
    parser = _Parser(formula, builder, value_of, calls)
    value = parser.expression()
    if parser.next.kind is not None:
        raise parser.refusal("a sign such as * or +")
    return value


class _Parser:
    """Recursive descent, with one method for each level of precedence, from the loosest."""

    def __init__(
        self, formula: str, builder: TapeBuilder, value_of: Callable[[str], int], calls: Calls | None
    ) -> None:
        self._calls = calls
        self._words, self._end = words(formula), Word(None, "", len(formula))
        self._tape, self._value_of, self._depth = builder, value_of, 0
        self.next = next(self._words, self._end)

    def refusal(self, wanted: str) -> InputError:
        found = f"'{self.next.text}' at character {self.next.start + 1}" if self.next.kind else "its end"
        meant = {"&": "and", "|": "or", "~": "not", "=": "=="}.get(self.next.text)
        return InputError(
            f"it has {found}, where {wanted} belongs. {f'Write `{meant}`.' if meant else 'Correct it.'}"
        )

    def expression(self) -> int:
        return self._nested(self._conditional)

    def _nested(self, part: Callable[[], int]) -> int:
        self._depth += 1
        if self._depth > SizeLimit.FORMULA_NESTING.most:
            raise InputError(f"it is nested over {self._depth - 1} levels deep. Split it into named parts.")
        value = part()
        self._depth -= 1
        return value

    def _conditional(self) -> int:
        first = self._either()
        if self._take("if"):
            chosen, condition = first, self._either()
            self._expect("else")
        elif self._take("?"):
            condition, chosen = first, self.expression()
            self._expect(":")
        else:
            return first
        other = self._tape.apply(Operation.ONLY_IF, self.expression(), self._not(condition))
        return self._tape.total([self._tape.apply(Operation.ONLY_IF, chosen, condition), other])

    def _either(self) -> int:
        value = self._both()
        while self._take("or", "||"):
            value = self._not(self._and(self._not(value), self._not(self._both())))
        return value

    def _both(self) -> int:
        value = self._comparison()
        while self._take("and", "&&"):
            value = self._and(value, self._comparison())
        return value

    def _comparison(self) -> int:
        if self._take("not"):
            return self._not(self._nested(self._comparison))
        left, results = self._sum(), []
        while sign := self._take(*_COMPARISONS):
            right, (operation, is_swapped, is_negated) = self._sum(), _COMPARISONS[sign]
            result = self._tape.apply(operation, *((right, left) if is_swapped else (left, right)))
            results.append(self._not(result) if is_negated else result)
            left = right
        return reduce(self._and, results) if results else left

    def _sum(self) -> int:
        added, subtracted = [self._product()], list[int]()
        while sign := self._take("+", "-"):
            (added if sign == "+" else subtracted).append(self._product())
        value = self._tape.total(added)
        return (
            self._tape.apply(Operation.SUBTRACT, value, self._tape.total(subtracted)) if subtracted else value
        )

    def _product(self) -> int:
        value = self._signed()
        while sign := self._take("*", "/", "%"):
            if sign == "%":
                value = self._by_formula("a - b * floor(a / b)", {"a": value, "b": self._signed()})
            else:
                operation = Operation.MULTIPLY if sign == "*" else Operation.DIVIDE
                value = self._tape.apply(operation, value, self._signed())
        return value

    def _signed(self) -> int:
        if sign := self._take("+", "-", "!"):
            value = self._nested(self._signed)
            return value if sign == "+" else self._tape.negative(value) if sign == "-" else self._not(value)
        base = self._atom()
        if self._take("**", "^"):
            return self._tape.apply(Operation.POWER, base, self._nested(self._signed))
        return base

    def _atom(self) -> int:
        if self._take("("):
            value = self.expression()
            self._expect(")")
            return value
        word = self.next
        if word.kind not in ("number", "name", "function"):
            raise self.refusal("a number, a name or (")
        self._advance()
        if word.kind == "function":
            return self._call(word.text)
        return self._tape.constant(float(word.text)) if word.kind == "number" else self._value_of(word.text)

    def _call(self, written: str) -> int:
        self._expect("(")
        arguments: list[int] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self.expression())
        name, tape = written.removeprefix("TMath::").removeprefix("std::").lower(), self._tape
        if name in ("max", "min") and len(arguments) >= 2:
            signed = tape.negative if name == "min" else int
            return signed(reduce(lambda a, b: tape.apply(Operation.MAX, a, b), map(signed, arguments)))
        if self._calls and name in self._calls.names:
            return self._calls(name, arguments)
        if operation := {1: _PRIMITIVES, 2: _BINARY_PRIMITIVES}.get(len(arguments), {}).get(name):
            return tape.apply(operation, *arguments)
        if name in _DEFINED and len(_DEFINED[name][0]) == len(arguments):
            return self._by_formula(_DEFINED[name][1], dict(zip(_DEFINED[name][0], arguments, strict=True)))
        if name in (known := ["max", "min", *_PRIMITIVES, *_BINARY_PRIMITIVES, *_DEFINED]):
            raise InputError(f"'{written}' cannot take {len(arguments)} argument(s). Correct the call.")
        known += self._calls.names if self._calls else []
        raise InputError(f"'{written}' is no function. {suggest(name, known)}")

    def _by_formula(self, formula: str, values: dict[str, int]) -> int:
        return parse_formula(formula, self._tape, values.__getitem__)

    def _not(self, value: int) -> int:
        return self._tape.apply(Operation.EQUAL, value, self._tape.constant(0.0))

    def _and(self, left: int, right: int) -> int:
        return self._tape.apply(Operation.ONLY_IF, self._not(self._not(right)), left)

    def _take(self, *signs: str) -> str:
        """Pass over the next word and return it, if it is one of these."""
        word = self.next
        if word.kind != "sign" or word.text not in signs:
            return ""
        self._advance()
        return word.text

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            raise self.refusal(f"'{sign}'")

    def _advance(self) -> None:
        self.next = next(self._words, self._end)
