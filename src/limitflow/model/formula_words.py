"""The words of a formula: numbers, names and signs."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from limitflow.foundation.errors import InputError
from limitflow.foundation.size_limits import SizeLimit

#: What a shape calls the channel's axis.
AXIS = "x"

_NAME = r"[^\W\d][\w.]*(?:\[\d+\])?"
_WORD = re.compile(
    rf"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<sign>\*\*|&&|\|\||[<>=!]=|[-+*/%^<>!?:(),]|(?:and|or|not|if|else)\b)
    |(?P<function>(?:\w+::)?\w+)(?=\s*\()
    |(?P<name>{_NAME}|@\d+|'[^']+'|"[^"]+")
    |(?P<other>\S)""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "if", "else")


class Word(NamedTuple):
    kind: str | None  # a group of `_WORD`, or None after the last word
    text: str
    start: int


def words(formula: str) -> Iterator[Word]:
    if len(formula) > SizeLimit.FORMULA_SIZE.most:
        raise InputError(
            f"it has over {SizeLimit.FORMULA_SIZE.most:,} characters. Split it into named parts."
        )
    for found in _WORD.finditer(formula):
        yield Word(found.lastgroup, found[0].strip("'\"") or found[0], found.start())


def names_in(formula: str) -> list[str]:
    return list(dict.fromkeys(word.text for word in words(formula) if word.kind == "name"))


def spelled(name: str) -> str:
    """Return a name as a formula has it: in quotes, if it holds a sign."""
    return name if re.fullmatch(_NAME, name) and name not in _KEYWORDS else f"'{name}'"


def substituted(formula: str, texts: Mapping[str, str]) -> str:
    """Put other text in the place of names."""

    def replacement(found: re.Match[str]) -> str:
        return texts.get(found[0].strip("'\""), found[0]) if found.lastgroup == "name" else found[0]

    return _WORD.sub(replacement, formula)
