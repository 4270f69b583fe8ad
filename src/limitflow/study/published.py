"""Working out the regions and signal points of a published set of JSON files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from limitflow.formats.archives import Members
from limitflow.formats.point_names import values_in_name
from limitflow.formats.pyhf.documents import Workspace, parse_document
from limitflow.formats.pyhf.patchsets import Patchset, Point, is_patchset, read_patchset
from limitflow.formats.pyhf.reader import WorkspaceReader
from limitflow.formats.pyhf.schema import check_form
from limitflow.formats.pyhf.splitting import split_background
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problems, repeated, some
from limitflow.study.regions import Region, Study
from limitflow.study.store import blind_in_index

_BACKGROUND = re.compile(r"(bkg|background|b)[_.-]?only|bkg|background", re.IGNORECASE)
_PATCH_PREFIX = re.compile(r"^patch[._-](?!set)|[._-]patch$", re.IGNORECASE)
_PATCHSET = re.compile(r"patch[._-]?set", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class RegionWithAxes:
    region: Region
    axes: tuple[str, ...] = ()


def read_published(members: Members, origin: str) -> tuple[list[RegionWithAxes], list[str], list[str]]:
    """Return the regions that the files make up, notes on what was passed over, and the blind channels.

    Channels are blind where the files are, or include, a folder under workspaces/ that says so.
    """
    files = _Files(members, origin)
    groups: list[
        tuple[str, str, RegionWithAxes]
    ] = []  # the background's path, the patches' path, and their region
    for path, patchset in files.patchsets.items():
        background = files.background_of_patchset(path)
        groups.append(
            (background, path, RegionWithAxes(files.region(background, patchset.points), patchset.axes))
        )
    for folder, paths in files.loose.items():
        background = files.background_in(folder)
        axes, points = _grid(paths, [partial(files.parse, path) for path in paths], origin)
        groups.append((background, f"{folder}/", RegionWithAxes(files.region(background, points), axes)))

    users = [background for background, _, _ in groups]
    parts = {patches if users.count(base) > 1 else base: part for base, patches, part in groups}
    unused = files.others
    for folder, paths in files.workspaces_by_folder.items():
        signals = [path for path in paths if path not in users and not files.is_background(path)]
        chosen = [] if set(paths) & set(users) else signals or paths
        unused += [path for path in paths if path not in users and path not in chosen]
        if len(chosen) == 1 or not signals:
            parts |= {path: RegionWithAxes(files.region(path, ())) for path in chosen}
        elif chosen:
            parts[f"{folder}/"] = files.complete_workspaces(folder, chosen)
    if not parts:
        raise InputError(
            f"{origin}: it holds no pyhf workspace. Give the archive or folder with the JSON likelihood, "
            "or name a datacard or XML file itself."
        )
    named = zip(_region_names(sorted(parts)), (parts[path] for path in sorted(parts)), strict=True)
    notes = [f"{origin}: {some(unused)} is not part of any model here, and was not used."] if unused else []
    return [replace(part, region=replace(part.region, name=name)) for name, part in named], notes, files.blind


def joined(parts: Sequence[RegionWithAxes], notes: Sequence[str] = ()) -> Study:
    """Return the regions as one study, with the axes that they have in common."""
    distinct = list(dict.fromkeys(part.axes for part in parts if part.region.points))
    axes = distinct[0] if distinct else ()
    if any(set(other) != set(axes) for other in distinct):
        axes = ()
        listed = some([f"({', '.join(other)})" for other in distinct])
        notes = [
            *notes,
            f"The regions have different axes: {listed}. Choose regions that agree to get a grid.",
        ]

    def ordered(point: Point, own: tuple[str, ...]) -> Point:
        return replace(point, values=tuple(point.values[own.index(axis)] for axis in axes))

    regions = (
        replace(part.region, points=tuple(ordered(point, part.axes) for point in part.region.points))
        for part in parts
    )
    return Study(tuple(regions), axes, notes=tuple(notes))


class _Files:
    """The members, sorted by what they hold."""

    def __init__(self, members: Members, origin: str) -> None:
        self._members = members
        self._origin = origin
        self.workspaces: dict[str, Workspace] = {}
        self.workspaces_by_folder: dict[str, list[str]] = defaultdict(list)
        self.patchsets: dict[str, Patchset] = {}
        self.loose: dict[str, list[str]] = defaultdict(list)
        self.others: list[str] = []
        self.blind: list[str] = []
        for path in members:
            stem = PurePosixPath(path).stem
            # A loose patch is parsed with its point, so that a damaged one loses no other.
            is_loose = _PATCH_PREFIX.search(stem) and not _PATCHSET.search(stem)
            document: Any = None if is_loose else self.parse(path)
            if is_loose or _is_patch(document):
                self.loose[posixpath.dirname(path)].append(path)
            elif is_patchset(document):
                self.patchsets[path] = read_patchset(document, f"{origin}/{path}")
            elif isinstance(document, dict) and "channels" in document:
                self.workspaces[path] = document
                self.workspaces_by_folder[posixpath.dirname(path)].append(path)
            elif (blind := blind_in_index(document)) is not None:
                self.blind += blind
            else:
                self.others.append(path)

    def parse(self, path: str) -> Any:
        return parse_document(self._members[path](), f"{self._origin}/{path}")

    def is_background(self, path: str) -> bool:
        """Go by the name, unless there is a signal all the same, as in `signal_plus_bkg_300.json`."""
        if not _looks_like_background(path):
            return False
        problems = Problems(f"{self._origin}/{path}")
        model = WorkspaceReader().read(self.workspaces[path], problems)
        problems.raise_errors()
        return not any(sample.is_signal and any(sample.nominal) for sample in model.samples)

    def region(self, path: str, points: tuple[Point, ...]) -> Region:
        return Region(self.workspaces[path], f"{self._origin}/{path}", points)

    def background_of_patchset(self, path: str) -> str:
        patchset = self.patchsets[path]
        if not patchset.digests:
            return self.background_in(posixpath.dirname(path))
        nearby = self._nearest_workspaces(posixpath.dirname(path))
        alike = sorted(nearby, key=lambda other: -len(posixpath.commonprefix([other, path])))
        for candidate in dict.fromkeys([*alike, *self.workspaces]):
            if patchset.belongs_to(self.workspaces[candidate]):
                return candidate
        raise patchset.mismatch(some(alike))

    def background_in(self, folder: str) -> str:
        nearby = self._nearest_workspaces(folder)
        candidates = list(filter(_looks_like_background, nearby)) or nearby
        if len(candidates) > 1:
            raise InputError(
                f"{self._origin}: the patches in '{folder or '.'}' could belong to {some(candidates)}. "
                "Put each background in a folder with its own patches, or give one with --patch."
            )
        return candidates[0]

    def complete_workspaces(self, folder: str, paths: list[str]) -> RegionWithAxes:
        for path in paths:
            check_form(self.workspaces[path], f"{self._origin}/{path}", samples=True)
        background, patches = split_background([self.workspaces[path] for path in paths])
        origin = f"{self._origin}/{folder}".rstrip("/")
        axes, points = _grid(paths, patches, origin)
        return RegionWithAxes(Region(background, origin, points), axes)

    def _nearest_workspaces(self, folder: str) -> list[str]:
        """Return the workspaces in a folder, else in the nearest one above it, else all of them."""
        while folder and folder not in self.workspaces_by_folder:
            folder = posixpath.dirname(folder)
        if nearby := self.workspaces_by_folder.get(folder) or list(self.workspaces):
            return nearby
        raise InputError(f"{self._origin}: it holds patches but no background workspace. Add that file.")


def _grid(paths: list[str], patches: Sequence[Any], origin: str) -> tuple[tuple[str, ...], tuple[Point, ...]]:
    """Return the axes and points for patches whose masses stand only in their files' names."""
    files = [posixpath.basename(path) for path in paths]
    names = [_PATCH_PREFIX.sub("", PurePosixPath(file).stem) for file in files]
    if twice := repeated(names):
        raise InputError(f"{origin}: several files hold the point '{twice[0]}'. Rename or remove one.")
    values = list(map(values_in_name, names))
    if len(set(map(len, values))) > 1 or len(set(values)) < len(values):
        values = [()] * len(names)
    count = len(values[0])
    axes = ("mass",) if count == 1 else tuple(f"m{index + 1}" for index in range(count))
    return axes, tuple(sorted(map(Point, names, values, patches, files), key=lambda point: point.values))


def _region_names(paths: list[str]) -> list[str | None]:
    """Name each region by what tells its file from the others."""
    if len(paths) == 1:
        return [None]
    folders = [posixpath.dirname(path) for path in paths]
    shared = len(posixpath.commonpath(folders))
    names = []
    for path, folder in zip(paths, folders, strict=True):
        stem = posixpath.basename(path)[: -len(".json")]
        own = _PATCHSET.sub("", _BACKGROUND.sub("", stem)).strip("._-") if folders.count(folder) > 1 else ""
        names.append(f"{folder[shared:]}/{own}".strip("/") or stem or "main")
    return [*paths] if repeated(names) else [*names]


def _looks_like_background(path: str) -> bool:
    return bool(_BACKGROUND.search(posixpath.basename(path)))


def _is_patch(document: Any) -> bool:
    return isinstance(document, list) and all(isinstance(entry, dict) and "op" in entry for entry in document)
