"""Names with wildcards, and patterns with placeholders such as `{channel}/{sample}[_m{mass}]`."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from limitflow.foundation.errors import InputError, suggest

SEPARATORS = "_-./"

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_OPTIONAL = re.compile(r"\[([^\[\]]*\{[^\[\]]*)\]|([_\-./]*\{[^{}]*\})")


def is_wildcard(name: str) -> bool:
    return "*" in name or "?" in name


def matches(name: str, selection: Iterable[str]) -> bool:
    """Say whether any entry is the name, or matches it with `*` and `?`."""
    return any(
        name == entry or (is_wildcard(entry) and fnmatchcase(name, entry.replace("[", "[[]")))
        for entry in selection
    )


def most_specific_first(names: Iterable[str]) -> list[str]:
    """Order plain names as they are, then wildcards by falling number of fixed characters."""
    return sorted(names, key=lambda name: (1, name.count("*") - len(name)) if is_wildcard(name) else (0, 0))


def fill(pattern: str, values: Mapping[str, str]) -> str:
    """Replace placeholders. An empty one takes with it its square brackets, or the separators before it."""

    def value(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            hint = suggest(placeholder[1].lower(), values)
            raise InputError(f"The pattern '{pattern}' has the unknown placeholder {placeholder[0]}. {hint}")
        return values[placeholder[1]]

    def part(found: re.Match[str]) -> str:
        text = found[1] or found[2]
        if all(map(value, _PLACEHOLDER.finditer(text))):
            return _PLACEHOLDER.sub(value, text)
        # In `a/{mass}b` and `../{mass}`, the slash still separates two names.
        return text[: text.rfind("/") + 1] if found[2] else ""

    return _OPTIONAL.sub(part, pattern)


class NameIndex:
    """Finds the names with a given beginning and end without going through all of them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._forwards = sorted(names)
        self._backwards = sorted(name[::-1] for name in self._forwards)

    def around(self, prefix: str, suffix: str) -> list[str]:
        """Return candidates, among which is every name that has both."""
        starting, ending = _starting(self._forwards, prefix), _starting(self._backwards, suffix[::-1])
        if len(starting) <= len(ending):
            return [self._forwards[index] for index in starting]
        return sorted(self._backwards[index][::-1] for index in ending)


def _starting(names: list[str], prefix: str) -> range:
    return range(bisect_left(names, prefix), bisect_left(names, prefix + "\U0010ffff"))
