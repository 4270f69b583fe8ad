"""pyhf's patchsets: many named patches for one background."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from limitflow.errors import InputError
from limitflow.workspace.operations import Document
from limitflow.workspace.patching import steps
from limitflow.workspace.problems import Findings, repeated
from limitflow.workspace.schema import conforms
from limitflow.workspace.study import Point, Region, Workspace


@dataclass(frozen=True, slots=True)
class Patchset:
    origin: str
    axes: tuple[str, ...]
    points: tuple[Point, ...]
    digests: dict[str, str]  # of the background, by algorithm

    def belongs_to(self, background: Workspace) -> bool:
        return all(digest(background, name) == value.lower() for name, value in self.digests.items())

    def mismatch(self, background: str) -> InputError:
        return InputError(
            f"{self.origin}: its digest does not match {background}, so that is not the background these "
            "patches were made for, or it was edited. Use the original files. To edit a published model on "
            "purpose, run `limitflow init` on the originals and change the copy under workspaces/."
        )


def digest(workspace: Workspace, algorithm: str = "sha256") -> str:
    """Return the digest of a workspace as pyhf defines it."""
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False)
    return hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def is_patchset(document: Any) -> bool:
    return isinstance(document, dict) and "patches" in document


def read_patchset(document: dict[str, Any], origin: str) -> Patchset:
    findings = Findings(origin)
    conforms(document, "patchset", findings)
    findings.raise_errors()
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
        findings.error(f"the label '{label}' is repeated", "Give each axis its own label.")
    for name in repeated(point.name for point in points):
        findings.error(f"several patches are named '{name}'", "Rename or remove one.")
    first_at: dict[tuple[float | str, ...], str] = {}
    for point in points:
        if len(point.values) != len(axes):
            message = f"the patch '{point.name}' has {len(point.values)} values for {len(axes)} labels"
            findings.error(message, "Give one value per label.")
        elif axes and (first := first_at.setdefault(point.values, point.name)) != point.name:
            findings.error(f"the patches '{first}' and '{point.name}' have the same values", "Correct one.")
    findings.raise_errors()
    return Patchset(origin, axes, points, document["metadata"].get("digests", {}))


def write_patchset(
    region: Region, axes: tuple[str, ...], *, description: str, inspire: str
) -> dict[str, Any]:
    """Return a region's points as a patchset, with positions that hold for its background as it is now."""

    names = _plain_names(point.name for point in region.points)

    def entry(point: Point) -> dict[str, Any]:
        origin = region.origin_of(point)
        patch = list(steps(Document(region.background, origin), point.patch, Findings(origin)))
        return {
            "metadata": {"name": names[point.name], "values": list(point.values or [point.name])},
            "patch": patch,
        }

    metadata = {
        "description": description,
        "digests": {"sha256": digest(region.background)},
        "labels": list(_plain_names(axes or ["point"]).values()),
        "references": {"hepdata": inspire},
    }
    return {"version": "1.0.0", "metadata": metadata, "patches": list(map(entry, region.points))}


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
