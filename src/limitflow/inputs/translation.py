"""The record of one translation into a workspace: what is wrong, approximate or left out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from limitflow.errors import InputError, suggest
from limitflow.inputs.patterns import matches
from limitflow.inputs.root_files import Histogram
from limitflow.workspace.problems import Findings, Problem, WorkspaceError, some
from limitflow.workspace.study import Axis, Binning, Workspace

_MOST_PROBLEMS = 100


class Translation:
    """Collects problems, so that all are reported at once, and notes. `drop` holds names or patterns."""

    def __init__(self, origin: object, drop: Iterable[str] = ()) -> None:
        self.origin = str(origin)
        self._findings = Findings(self.origin)
        self._drop = dict.fromkeys([drop] if isinstance(drop, str) else drop, False)
        self._droppable: dict[str, None] = {}
        self._notes: dict[str, dict[str, None]] = {}

    def error(self, place: str, message: str, remedy: str = "") -> None:
        """Record a problem at a place such as "line 7". An empty place stands for the whole file."""
        problem = Problem(message, remedy, f"{self.origin}, {place}" if place else self.origin)
        if problem not in self._findings.problems:
            self._findings.problems.append(problem)
        if len(self._findings.problems) >= _MOST_PROBLEMS:
            self.raise_errors()

    @contextmanager
    def catching(self, place: str) -> Iterator[None]:
        """Record an InputError or a path that cannot be opened, and go on after the block."""
        try:
            yield
        except WorkspaceError:
            raise
        except InputError as error:
            self.error(place, str(error).removesuffix("."))
        except OSError as error:
            self.error(place, f"{error.filename} cannot be read ({error.strerror})", "Check the path.")

    def refuse(self, place: str, name: str, what: str, remedy: str) -> None:
        """Record a part of the model that a workspace cannot express."""
        option = f"To leave it out on purpose, give --drop {name} (in analysis.yaml: drop: [{name}])."
        self.error(place, f"'{name}' is {what}, which a pyhf workspace cannot express", f"{remedy} {option}")

    def drops(self, name: str, *aliases: str) -> bool:
        """Tell whether the user asked to leave a part out, by its name or an alias, and note it if so."""
        names = (name, *aliases)
        self._droppable.update(dict.fromkeys(names))
        asked = [wish for wish in self._drop if any(matches(own, [wish]) for own in names)]
        if asked:
            self._drop.update(dict.fromkeys(asked, True))
            self.note("Dropped on purpose", name)
        return bool(asked)

    def note(self, change: str, name: str) -> None:
        """Record a change or approximation. Names with the same change share a sentence."""
        self._notes.setdefault(change, {})[name] = None

    def raise_errors(self) -> None:
        self._findings.raise_errors()

    def finish(self) -> tuple[str, ...]:
        """Raise the problems if there are any, and else return the notes."""
        for wish in (wish for wish, used in self._drop.items() if not used):
            self.error("", f"there is no '{wish}' to drop", suggest(wish, self._droppable))
        self.raise_errors()
        return tuple(f"{change}: {some(list(names))}." for change, names in self._notes.items())


def assemble(
    samples: dict[str, list[dict[str, Any]]],
    observed: dict[str, list[float]],
    *,
    measurement: str,
    poi: str,
    settings: dict[str, dict[str, Any]],
) -> Workspace:
    """Join samples and counts, both by channel, and the parameters' settings by name."""
    parameters = [{"name": name, **setting} for name, setting in settings.items()]
    return {
        "channels": [{"name": name, "samples": listed} for name, listed in samples.items()],
        "observations": [{"name": name, "data": observed[name]} for name in samples],
        "measurements": [{"name": measurement, "config": {"poi": poi, "parameters": parameters}}],
        "version": "1.0.0",
    }


def modifier_names(samples: Iterable[dict[str, Any]]) -> set[str]:
    return {modifier["name"] for sample in samples for modifier in sample["modifiers"]}


def binning_of(histogram: Histogram) -> Binning:
    axes = zip(histogram.titles, histogram.edges, strict=True)
    return Binning(tuple(Axis(title, tuple(edges.tolist())) for title, edges in axes))


def note_flow(histogram: Histogram, translation: Translation) -> None:
    if np.count_nonzero(histogram.contents) > np.count_nonzero(histogram.values):
        change = "Underflow and overflow are left out, as in Combine and ROOT"
        translation.note(change, histogram.origin.rpartition(":")[2])
