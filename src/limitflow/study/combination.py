"""Several analyses as one study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.patterns import matches
from limitflow.foundation.problems import Problems, some
from limitflow.model.combining import combine, shared_names
from limitflow.model.specification import Specification
from limitflow.study.regions import Study, built_study
from limitflow.study.signal_points import SignalPoint

#: Names with * and ?, or for a name of the combination those that other parts have for it.
Correlated = Sequence[str] | Mapping[str, Sequence[str]]


def combined_study(parts: Mapping[str, list[SignalPoint]], correlate: Correlated, origin: str) -> Study:
    """Combine the points that all parts have. A part without points joins every one."""
    for name, points in parts.items():
        if len({point.region for point in points}) > 1:
            raise InputError(
                f"{origin}: '{name}' has several regions. Choose one in an analysis.yaml of its own."
            )
    by_place = {name: {_place(point): point for point in points} for name, points in parts.items()}
    scans = [own for own in by_place.values() if () not in own]
    common = [place for place in (scans[0] if scans else [()]) if all(place in own for own in scans)]
    if not common:
        raise InputError(f"{origin}: the parts have no signal point in common. Give them the same masses.")
    combiner, models = _Combiner(correlate, origin), {}
    for place in common:
        chosen = {name: own.get(place) or own[()] for name, own in by_place.items()}
        models[scans[0][place].name if scans else None] = combiner.combined(chosen)
    if left := [str(point.name) for own in scans for place, point in own.items() if place not in common]:
        combiner.notes[f"Not all parts have these points, which are left out: {some(left)}."] = None
    places = {str(scans[0][place].name): scans[0][place].values for place in common} if scans else None
    return built_study(models, origin, combiner.finish(), places)


def _place(point: SignalPoint) -> tuple[float | str, ...]:
    return tuple(point.values.values()) or ((point.name,) if point.name else ())


class _Combiner:
    def __init__(self, correlate: Correlated, origin: str) -> None:
        self.correlate, self.origin = correlate, origin
        self.notes: dict[str, None] = {}
        self._shared: dict[str, bool] = {}  # whether each name that two parts have is correlated
        self._renamed: set[str] = set()

    def combined(self, points: Mapping[str, SignalPoint]) -> Specification:
        problems, whole, parts = Problems(self.origin), None, {}
        for name, point in points.items():
            model, before = point.unfitted().specification, len(whole.channels) if whole else 0
            self.notes |= dict.fromkeys(f"{name}: {note}" for note in point.notes)
            pois: list[str] = [poi.name for poi in (*whole.pois, *model.pois)] if whole else []
            if len(set(pois)) == len(pois) == 2 and len(model.pois) == 1:
                self.notes[f"The POI {pois[1]} of {name} is taken to be {pois[0]}."] = None
            whole = combine(whole, model, self._pairs(whole, model), problems, f"_{name}") if whole else model
            parts[name] = [channel.name for channel in whole.channels[before:]]
        problems.raise_errors()
        self.notes |= dict.fromkeys(
            f"{own.message[0].upper()}{own.message[1:]}. {own.remedy}" for own in problems.found
        )
        assert whole is not None
        return replace(whole, parts=parts)

    def _pairs(self, first: Specification, second: Specification) -> dict[str, str]:
        shared, pairs = shared_names(first, second), {}
        if isinstance(self.correlate, Mapping):
            theirs = shared_names(second, second)
            known = shared_names(first, first)
            pairs = {
                own: name
                for name, others in self.correlate.items()
                for own in others
                if own in theirs and name in known
            }
            self._renamed |= pairs.keys()
        else:
            members = [
                name
                for label in self.correlate
                for own in (first, second)
                for name in own.groups.get(label, ())
            ]
            pairs = {name: name for name in shared if matches(name, self.correlate) or name in members}
            self._renamed |= {
                label
                for label in self.correlate
                if pairs.keys() & {*first.groups.get(label, ()), *second.groups.get(label, ())}
            }
        self._shared |= {name: name in pairs for name in shared}
        return pairs

    def finish(self) -> list[str]:
        is_mapping = isinstance(self.correlate, Mapping)
        wanted = (
            [own for names in self.correlate.values() for own in names]
            if isinstance(self.correlate, Mapping)
            else self.correlate
        )
        for pattern in (own for own in wanted if own not in self._renamed):
            if is_mapping or not any(matches(name, [pattern]) for name in self._shared):
                hint = suggest(pattern, self._shared)
                raise InputError(
                    f"{self.origin}: `correlate` has '{pattern}', which no two parts share. {hint}"
                )
        apart = [name for name, is_correlated in self._shared.items() if not is_correlated]
        said = f"These names are in several parts, and are not correlated: {some(apart, 1000)}."
        return [*[said] * bool(apart), *self.notes]
