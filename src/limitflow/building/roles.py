"""Guess from their names which samples are signal, and at which points."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

from limitflow.building.survey import is_data
from limitflow.formats.point_names import coordinate

_SIGNAL = re.compile(r"(?i)sig(?!n[^a])|higgs|(gg|bb|qq|tt|vbf|[wzv])_?h|prime|susy|grav|resonance|bsm|^s$")
_TOTAL = re.compile(r"(?i)total|^(all|sum)_?(bkgs?|backgrounds?|mc)?$")
_NUMBER = re.compile(r"(\d+(?:[p.]\d+)?)")

Values: TypeAlias = tuple[str, ...]  # of one point, as spelled in the names


@dataclass(frozen=True, slots=True)
class NameFamily:
    """Samples whose names differ only in numbers, or one sample alone."""

    id: str  # with a placeholder for each axis
    axes: tuple[str, ...]
    members: dict[Values, str]

    @property
    def name(self) -> str:
        return re.sub(r"(_[mM]?|-)?\{\w+\}(GeV)?", "", self.id).strip("_") or "signal"


@dataclass(frozen=True, slots=True)
class Roles:
    signals: list[NameFamily]
    backgrounds: list[NameFamily]
    points: list[Values]  # those that every signal has
    left_out: list[str]


def assign_roles(samples: Collection[str]) -> Roles:
    """A series of masses is the signal, unless another sample is called so."""
    names = [name for name in samples if not _TOTAL.search(name) and not is_data(name)]
    series = sorted(_series(names), key=lambda family: -len(family.members))
    called_signal = [name for name in names if _SIGNAL.search(name) and "sig" in name.lower()]
    scans = [family for family in series if _SIGNAL.search(family.id)]
    if not scans and not called_signal:
        fewest = 3 if len(series) > 1 or any(map(_SIGNAL.search, names)) else 2
        scans = [family for family in series if len(family.members) == len(series[0].members) >= fewest]
    scanned = {name for family in scans for name in family.members.values()}
    rest = [name for name in names if name not in scanned and name not in called_signal]
    signals: list[NameFamily] = []
    points = set(scans[0].members if scans else ())
    for family in scans:
        if shared := points & family.members.keys():
            signals.append(family)
            points = shared
    if not scans:
        chosen = called_signal or list(filter(_SIGNAL.search, rest)) or rest[-1:]
        signals, rest = list(map(_alone, chosen)), [name for name in rest if name not in chosen]
    used = {*rest, *(family.members[point] for family in signals for point in points or [()])}
    ordered = sorted(points, key=lambda point: list(map(coordinate, point)))
    return Roles(signals, list(map(_alone, rest)), ordered, [name for name in samples if name not in used])


def _alone(name: str) -> NameFamily:
    return NameFamily(name, (), {(): name})


def _series(names: list[str]) -> list[NameFamily]:
    alike: dict[Values, list[list[str]]] = {}
    for pieces in map(_NUMBER.split, names):
        alike.setdefault(tuple(pieces[::2]), []).append(pieces)
    families = []
    for split in alike.values():
        varying = [index for index, texts in enumerate(zip(*split, strict=True)) if len(set(texts)) > 1]
        members = {tuple(pieces[index] for index in varying): "".join(pieces) for pieces in split}
        if any(len(text) > 1 for point in members for text in point):  # W1jets and W2jets are no masses
            axes = ("mass",) if len(varying) == 1 else tuple(f"m{n + 1}" for n in range(len(varying)))
            placeholders = {index: f"{{{axis}}}" for index, axis in zip(varying, axes, strict=True)}
            pattern = "".join(placeholders.get(index, text) for index, text in enumerate(split[0]))
            families.append(NameFamily(pattern, axes, members))
    return families
