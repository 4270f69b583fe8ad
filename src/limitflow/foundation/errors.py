"""The two ways in which a call can fail."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The input cannot be used. The message names the file, the place and the remedy."""


class ComputationError(RuntimeError):
    """The input is valid, but no trustworthy answer came out of it."""


class NoLimitError(ComputationError):
    """However large the signal, other parameters make up for it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or lists a few if none is near."""
    names = list(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
    return f"Choose from: {listed}." if names else "There are none."


def check_range(
    name: str, value: float, low: float, high: float, *, strict: bool = False, whole: bool = False
) -> None:
    """Refuse a value outside its range. NaN is outside every range; `strict` excludes the ends."""
    inside = low < value < high if strict else low <= value <= high
    if not inside or (whole and value % 1 != 0):
        span = f"above {low:g} and below {high:g}" if strict else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a {'whole ' if whole else ''}number {span}, not {value:g}.")


@contextmanager
def about(place: str) -> Iterator[None]:
    """Put a place before any InputError from inside the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
