"""A pattern such as `cards/{mass}.txt`, which stands for one file at each signal point."""

import re
from glob import escape
from pathlib import Path

from limitflow.formats.point_names import coordinate
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import find, note_reading

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


def is_pattern(path: Path) -> bool:
    """Braces in the name of a file or folder that exists are no placeholder."""
    return any(
        _PLACEHOLDER.search(own.name) and not note_reading(own).exists() for own in (path, *path.parents)
    )


def files_of(pattern: Path) -> list[tuple[dict[str, float], Path]]:
    """Return each file with the numbers that stand in the placeholders, in their order."""
    folder = next(parent for parent in pattern.parents if not is_pattern(parent))
    parts = _PLACEHOLDER.split(pattern.relative_to(folder).as_posix())
    texts, names = parts[::2], parts[1::2]
    expression = re.compile(r"(-?\d+(?:[.p]\d+)?)".join(map(re.escape, texts)))
    found: dict[tuple[float, ...], tuple[dict[str, float], Path]] = {}
    for path in find(folder, "*".join(map(escape, texts))):
        if match := expression.fullmatch(path.relative_to(folder).as_posix()):
            pairs = [
                (name, float(coordinate(text))) for name, text in zip(names, match.groups(), strict=True)
            ]
            if len(set(pairs)) == len(place := dict(pairs)):  # a placeholder may come twice
                if (values := tuple(place.values())) in found:
                    raise InputError(f"{found[values][1]} and {path} are at the same point. Remove one.")
                found[values] = place, path
    if not found:
        raise InputError(f"{pattern}: no file matches, with a number for each placeholder. Check the path.")
    return [found[values] for values in sorted(found)]
