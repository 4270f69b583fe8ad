"""pyhf's patchsets: many named patches for one background."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from limitflow.formats.pyhf.documents import Patch, Workspace
from limitflow.formats.pyhf.operations import PatchTarget
from limitflow.formats.pyhf.patching import steps
from limitflow.formats.pyhf.schema import conforms
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problems, repeated


@dataclass(frozen=True, slots=True)
class Point:
    """A signal point, as a patch on a background."""

    name: str
    values: tuple[float | str, ...]  # one for each axis
    source: Patch | Callable[[], Patch]  # a function, if the patch is made only when it is needed
    file: str = ""  # names the patch's file in messages

    @property
    def patch(self) -> Patch:
        return self.source() if callable(self.source) else self.source

    def origin(self, background: str) -> str:
        """Name the point in messages, given the name of its background."""
        return f"{background}{f' with {self.file}' if self.file else ''}, point '{self.name}'"


@dataclass(frozen=True, slots=True)
class Patchset:
    origin: str
    axes: tuple[str, ...]
    points: tuple[Point, ...]
    digests: dict[str, str] = field(default_factory=dict)  # of the background, by algorithm

    def belongs_to(self, background: Workspace) -> bool:
        return all(
            workspace_digest(background, name) == value.lower() for name, value in self.digests.items()
        )

    def mismatch(self, background: str) -> InputError:
        return InputError(
            f"{self.origin}: its digest does not match {background}, so that is not the background these "
            "patches were made for, or it was edited. Use the original files. To edit a published model on "
            "purpose, run `limitflow init` on the originals and change the copy under workspaces/."
        )


def workspace_digest(workspace: Workspace, algorithm: str = "sha256") -> str:
    """Return the digest of a workspace as pyhf defines it."""
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False)
    return hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def is_patchset(document: Any) -> bool:
    return isinstance(document, dict) and "patches" in document


def read_patchset(document: dict[str, Any], origin: str) -> Patchset:
    problems = Problems(origin)
    conforms(document, "patchset", problems)
    problems.raise_errors()
    axes = tuple(document["metadata"]["labels"])
    points = tuple(
        Point(
            entry["metadata"]["name"],
            tuple(map(_number, entry["metadata"]["values"])),
            entry["patch"],
            PurePath(origin).name,
        )
        for entry in document["patches"]
    )
    for label in repeated(axes):
        problems.error(f"the label '{label}' is repeated", "Give each axis its own label.")
    for name in repeated(point.name for point in points):
        problems.error(f"several patches are named '{name}'", "Rename or remove one.")
    first_at: dict[tuple[float | str, ...], str] = {}
    for point in points:
        if len(point.values) != len(axes):
            message = f"the patch '{point.name}' has {len(point.values)} values for {len(axes)} labels"
            problems.error(message, "Give one value per label.")
        elif axes and (first := first_at.setdefault(point.values, point.name)) != point.name:
            problems.error(f"the patches '{first}' and '{point.name}' have the same values", "Correct one.")
    problems.raise_errors()
    return Patchset(origin, axes, points, document["metadata"].get("digests", {}))


def write_patchset(
    patchset: Patchset, background: Workspace, *, description: str, inspire: str
) -> dict[str, Any]:
    """Return the JSON of a patchset, with positions that hold for its background as it is now."""
    names = _plain_names(point.name for point in patchset.points)

    def entry(point: Point) -> dict[str, Any]:
        origin = point.origin(patchset.origin)
        patch = list(steps(PatchTarget(background, origin), point.patch, Problems(origin)))
        return {
            "metadata": {"name": names[point.name], "values": list(point.values or [point.name])},
            "patch": patch,
        }

    metadata = {
        "description": description,
        "digests": {"sha256": workspace_digest(background)},
        "labels": list(_plain_names(patchset.axes or ["point"]).values()),
        "references": {"hepdata": inspire},
    }
    return {"version": "1.0.0", "metadata": metadata, "patches": list(map(entry, patchset.points))}


def _plain_names(names: Iterable[str]) -> dict[str, str]:
    """pyhf takes only letters, digits and underscores. Different names stay different."""
    plain: dict[str, str] = {}
    taken = set(names := list(names))
    for name in names:
        simple = re.sub(r"\W+", "_", re.sub(r"(?<=\d)\.(?=\d)", "p", name), flags=re.ASCII)
        if simple != name or not name:
            simple = simple.strip("_") or "_"
            while simple in taken:
                simple += "_"
        taken.add(simple)
        plain[name] = simple
    return plain


def _number(value: float | str) -> float | str:
    """Read a mass that was written as text."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return str(value)
    return number if math.isfinite(number) and "_" not in str(value) else str(value)
