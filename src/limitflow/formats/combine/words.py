"""The lines of a datacard, and the numbers in them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from limitflow.formats.combine.card import Effect
from limitflow.foundation.errors import InputError, suggest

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


def entry(word: str, kind: str, name: str) -> Effect | None:
    """Read `value` or `down/value`. A dash or 0 means no effect."""
    if not word.strip(_DASHES):
        return None
    *down, value = map(number, word.split("/", 1))
    if down and kind not in ("lnN", "lnU") and "?" not in kind:
        raise InputError(f"a {kind} cannot have the two sides of '{word}'. Write one number.")
    if min([value, *down]) <= 0 if down else value < 0 and kind != "trG":
        raise InputError(f"'{word}' is not positive. Write ratios, such as 1.1 or 0.8/1.3, or - for none.")
    return Effect(value, down[0] if down else None, name) if value else None


def matching(pattern: str, names: Collection[str], what: str) -> list[str]:
    if found := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]:
        return found
    raise InputError(f"no {what} matches '{pattern}'. {suggest(pattern, names)}")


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
