"""The record of one translation into a model: what is wrong, approximate or left out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from limitflow.formats.root.histogram_files import Histogram, RootFiles
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.patterns import matches
from limitflow.foundation.problems import ModelError, Problem, Problems, some
from limitflow.model.specification import Axis, Binning

_MOST_PROBLEMS = 100


class Translation:
    """Collects problems, so that all are reported at once, and notes. `drop` holds names or patterns."""

    def __init__(self, origin: object, drop: Iterable[str] = ()) -> None:
        self.origin = str(origin)
        self._problems = Problems(self.origin)
        self._drop = dict.fromkeys([drop] if isinstance(drop, str) else drop, False)
        self._droppable: dict[str, None] = {}
        self._notes: dict[str, dict[str, None]] = {}

    def error(self, place: str, message: str, remedy: str = "") -> None:
        """Record a problem at a place such as "line 7". An empty place stands for the whole file."""
        problem = Problem(message, remedy, f"{self.origin}, {place}" if place else self.origin)
        if problem not in self._problems.found:
            self._problems.found.append(problem)
        if len(self._problems.found) >= _MOST_PROBLEMS:
            self.raise_errors()

    @contextmanager
    def catching(self, place: str) -> Iterator[None]:
        """Record an InputError or a path that cannot be opened, and go on after the block."""
        try:
            yield
        except ModelError:
            raise
        except InputError as error:
            self.error(place, str(error))
        except OSError as error:
            self.error(place, f"{error.filename} cannot be read ({error.strerror})", "Check the path.")

    def refuse(self, place: str, name: str, what: str, remedy: str) -> None:
        """Record a part of the model that cannot be read."""
        option = f"To leave it out on purpose, give --drop {name} (in analysis.yaml: drop: [{name}])."
        self.error(place, f"'{name}' is {what}, which limitflow cannot read", f"{remedy} {option}")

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
        self._problems.raise_errors()

    def finish(self) -> tuple[str, ...]:
        """Raise the problems if there are any, and else return the notes."""
        for wish in (wish for wish, used in self._drop.items() if not used):
            self.error("", f"there is no '{wish}' to drop", suggest(wish, self._droppable))
        self.raise_errors()
        return tuple(f"{change}: {some(list(names))}." for change, names in self._notes.items())


def files_as_in_root(translation: Translation) -> RootFiles:
    change = (
        "As in Combine and ROOT, the cycle that the file lists first is read, although it has a newer one"
    )
    return RootFiles(lambda name: translation.note(change, name))


def binning_of(histogram: Histogram) -> Binning:
    axes = zip(histogram.titles, histogram.edges, strict=True)
    return Binning(tuple(Axis(title, tuple(edges.tolist())) for title, edges in axes))


def note_flow(histogram: Histogram, translation: Translation) -> None:
    if np.count_nonzero(histogram.contents) > np.count_nonzero(histogram.values):
        change = "Underflow and overflow are left out, as in Combine and ROOT"
        translation.note(change, histogram.origin.rpartition(":")[2])
