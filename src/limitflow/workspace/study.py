"""What every reader returns: background models, and a patch for each signal point."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Workspace: TypeAlias = dict[str, Any]
Patch: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Point:
    name: str
    values: tuple[float | str, ...]  # one for each axis of the study
    source: Patch | Callable[[], Patch]  # a function, if the patch is read only when it is needed
    file: str = ""  # names the patch's file in messages

    @property
    def patch(self) -> Patch:
        """RFC 6902 operations on the region's background."""
        return self.source() if callable(self.source) else self.source


@dataclass(frozen=True, slots=True)
class Region:
    """One likelihood. Without points, `background` is the complete model."""

    background: Workspace
    origin: str  # names the file in messages
    points: tuple[Point, ...] = ()
    name: str | None = None  # None in a study with one region

    def origin_of(self, point: Point) -> str:
        files = f"{self.origin} with {point.file}" if point.file else self.origin
        return f"{files}, point '{point.name}'"


@dataclass(frozen=True, slots=True)
class Axis:
    label: str
    edges: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Binning:
    """The real bins of one channel. Several axes are flattened in C order."""

    axes: tuple[Axis, ...]
    label: str = ""
    kept: tuple[int, ...] | None = None  # the flat indices in the workspace, if it omits some bins


@dataclass(frozen=True, slots=True)
class Study:
    regions: tuple[Region, ...]
    axes: tuple[str, ...] = ()  # such as ("mass",)
    binning: dict[str, Binning] = field(default_factory=dict)  # by channel, where known
    notes: tuple[str, ...] = ()  # everything that the reader changed, approximated or left out
    blind: tuple[str, ...] = ()  # channels whose observed counts are placeholders
    groups: dict[str, list[str]] = field(default_factory=dict)  # parameters, as a datacard groups them


def values_in_name(name: str) -> tuple[float, ...]:
    """Read the masses from a name such as `sbottom_1300_205_60`, `C1N2_Wh_152p5_22p5` or `mass200`."""
    for prefix in ("", "[A-Za-z]+"):
        matches = (
            re.fullmatch(prefix + r"(\d+(?:[p.]\d+)?)(?:GeV)?", word) for word in re.split("[_-]", name)
        )
        if values := tuple(float(match[1].replace("p", ".")) for match in matches if match):
            return values
    return ()
