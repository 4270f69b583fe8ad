"""The lines of a datacard, and the numbers in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from limitflow.foundation.errors import InputError

_LARGEST = 1e30
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_DASHES = "-–—−"


@dataclass(frozen=True, slots=True)
class Line:
    place: str
    words: list[str]


def split_lines(text: str) -> list[Line]:
    """Return the lines that are not empty, a comment or a rule."""
    lines = []
    for index, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        content = line.partition("#")[0].strip()
        if content.strip(_DASHES + "=_* ") and not content.startswith("--"):
            lines.append(Line(f"line {index}", content.split()))
    return lines


def is_number(word: str) -> bool:
    return re.fullmatch(_NUMBER, word) is not None


def is_entry(word: str) -> bool:
    """Tell whether a word could stand in a column of a nuisance line."""
    return not word.strip(_DASHES) or all(map(is_number, word.split("/")))


def number(word: str) -> float:
    if not is_number(word) or abs(float(word)) > _LARGEST:
        raise InputError(f"'{word}' is not a usable number. Write it like 1.05 or 2e-3.")
    return float(word)


def entry(word: str) -> tuple[float | None, float]:
    """Read `value` or `down/value`. A dash is 0, which means no effect."""
    if not word.strip(_DASHES):
        return None, 0.0
    if "/" not in word:
        down, value = None, number(word)
    else:
        down, value = map(number, word.split("/", 1))
    if value < 0 or (down is not None and min(down, value) <= 0):
        raise InputError(f"'{word}' is not positive. Write ratios, such as 1.1 or 0.8/1.3, or - for none.")
    return down, value


def split_range(words: Sequence[str]) -> tuple[list[str], tuple[float, float] | None]:
    """Separate a closing `[low,high]` from the words before it."""
    before, bracket, after = " ".join(words).partition("[")
    if not bracket:
        return list(words), None
    ends = [number(end.strip()) for end in after.partition("]")[0].split(",")]
    if "]" not in after or len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"'[{after}' is not a range. Write it as [low,high].")
    return before.split(), (ends[0], ends[1])


def expect(words: Sequence[str], least: int, form: str) -> None:
    if len(words) < least:
        raise InputError(f"the line is too short. Write: {form}")
