"""What is wrong with a model, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from limitflow.foundation.errors import InputError

_SHOWN = 30


@dataclass(frozen=True, slots=True)
class Problem:
    message: str
    remedy: str = ""
    file: str = ""
    channel: str | None = None
    sample: str | None = None
    modifier: str | None = None
    severity: Literal["error", "notice"] = "error"

    def __str__(self) -> str:
        levels = {"channel": self.channel, "sample": self.sample, "modifier": self.modifier}
        place = ", ".join(f"{level} '{name}'" for level, name in levels.items() if name is not None)
        text = f"{self.message}. {self.remedy}" if self.remedy else self.message
        return ": ".join(filter(None, (self.file, place, text)))


class ModelError(InputError):
    """A model was refused. `problems` holds everything that was found, notices included."""

    problems: tuple[Problem, ...] = ()


def problems_in(error: InputError) -> tuple[Problem, ...]:
    """Return what an error reports. It may have been raised with a `Problem` in place of a text."""
    if isinstance(error, ModelError):
        return error.problems
    return (error.args[0] if isinstance(error.args[0], Problem) else Problem(str(error)),)


@dataclass(slots=True)
class Problems:
    """The problems of one file, collected so that they are all reported at once."""

    file: str
    found: list[Problem] = field(default_factory=list)

    def error(self, message: str, remedy: str, **place: str | None) -> None:
        self.found.append(Problem(message, remedy, self.file, severity="error", **place))

    def notice(self, message: str, remedy: str, **place: str | None) -> None:
        self.found.append(Problem(message, remedy, self.file, severity="notice", **place))

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.found if problem.severity == "error"]

    def refusal(self) -> ModelError:
        errors = self.errors
        lines = [str(problem) for problem in errors[:_SHOWN]]
        if len(errors) > _SHOWN:
            lines.append(f"There are {len(errors) - _SHOWN} more problems. `limitflow check` lists them.")
        refusal = ModelError("\n".join(lines))
        refusal.problems = tuple(self.found)
        return refusal

    def raise_errors(self) -> None:
        if self.errors:
            raise self.refusal()


def some(items: Sequence[object], most: int = 5) -> str:
    """List the first few items, and count the rest."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def repeated(names: Iterable[str]) -> list[str]:
    """Return the names that occur more than once."""
    listed = sorted(names)
    return list(dict.fromkeys(name for name, after in pairwise(listed) if name == after))
