"""A study as files that people read and edit."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import unquote

from limitflow.formats.point_names import values_in_name
from limitflow.formats.pyhf.documents import parse_document, read_document
from limitflow.formats.pyhf.patching import by_name
from limitflow.formats.pyhf.patchsets import Point
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import file_name, find, note_reading, read_file
from limitflow.foundation.problems import some
from limitflow.model.specification import Axis, Binning, Spectrum
from limitflow.results.base import plain
from limitflow.study.regions import Region, Study

INDEX = "study.json"
_FORMAT = "limitflow.study"
_VERSION = 1
BACKGROUND = "background.json"
COMPLETE = "workspace.json"

#: Files as they are about to be: their content, or None for one that will be removed.
Pending: TypeAlias = Mapping[Path, bytes | None]


def is_stored(folder: Path) -> bool:
    return note_reading(folder / INDEX).is_file() and _FORMAT.encode() in read_file(folder / INDEX)


def stored_files(folder: Path) -> list[Path]:
    """Return the files that `read_stored` may read."""
    return find(folder, "**/[!.]*.json")


def read_stored(folder: Path, pending: Pending | None = None) -> Study:
    """Read a folder of `stored_documents`. Each patch is read when its point needs it."""
    pending = pending or {}
    index = _read_index(folder, pending)
    try:
        axes = tuple(index["axes"])
        regions = tuple(_read_region(folder, entry, axes, pending) for entry in index["regions"])
        notes, blind = tuple(index["notes"]), tuple(index["blind"])
        return Study(regions, axes, _binning(index), notes, blind, **_descriptions(index))
    except (KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder, error) from None


def described_beside(path: Path, study: Study) -> Study:
    """Add the binning, blinding and goal of the stored study, if any, that the workspace at `path` lies in.

    A copy under another name holds the same placeholder counts, but need not have the same bins.
    """
    folder = next((folder for folder in path.absolute().parents[:2] if is_stored(folder)), None)
    if folder is None:
        return study
    index = _read_index(folder, {})
    try:
        binning = _binning(index) if path.name in (BACKGROUND, COMPLETE) else {}
        kept = {key: own for key, own in _descriptions(index).items() if key in ("masked", "goal")}
        return replace(study, binning=binning, blind=tuple(index["blind"]), **kept)
    except (KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder, error) from None


def blind_in_index(document: Any) -> list[str] | None:
    """Return the blind channels that a stored study's index lists, or None for any other document."""
    is_index = isinstance(document, dict) and document.get("format") == _FORMAT
    return list(map(str, document.get("blind") or ())) if is_index else None


def stored_documents(study: Study) -> Iterator[tuple[str, Any]]:
    """Yield the name of each file within the folder, and its content."""
    for region in study.regions:
        home = _home(PurePosixPath(), region.name)
        yield str(home / (BACKGROUND if region.points else COMPLETE)), region.background
        for point in region.points:
            yield str(home / "patches" / f"{file_name(point.name)}.json"), _stored_patch(region, point)
    regions = [
        {
            "name": region.name,
            "points": [{"name": point.name, "values": point.values} for point in region.points],
        }
        for region in study.regions
    ]
    index = {"format": _FORMAT, "version": _VERSION, "axes": study.axes, "blind": study.blind}
    index |= {key: plain(own) for key in ("masked", "spectra", "parts") if (own := getattr(study, key))}
    index |= {"goal": study.goal} if study.goal != "search" else {}
    binning = {channel: asdict(bins) for channel, bins in study.binning.items()}
    yield (
        INDEX,
        index | {"binning": binning, "groups": study.groups, "notes": study.notes, "regions": regions},
    )


def _stored_patch(region: Region, point: Point) -> Any:
    """Return the patch by name. A faulty one is stored as its error, and so fails only its own point."""
    try:
        return by_name(region.background, point.patch, region.origin_of(point))
    except InputError as error:
        logging.getLogger("limitflow").warning("%s", error)
        return {"error": str(error)}


def _read(path: Path, pending: Pending) -> Any:
    return parse_document(content, str(path)) if (content := pending.get(path)) else read_document(path)


def _read_patch(path: Path, pending: Pending) -> Any:
    patch = _read(path, pending)
    if isinstance(patch, dict) and "error" in patch:
        raise InputError(str(patch["error"]))
    return patch


def _read_region(folder: Path, entry: dict[str, Any], axes: tuple[str, ...], pending: Pending) -> Region:
    home = Path(_home(PurePosixPath(folder), entry["name"]))
    listed = {file_name(point["name"]): point for point in entry["points"]}
    if listed:
        found = {
            *stored_files(home / "patches"),
            *(path for path in pending if path.parent == home / "patches"),
        }
        for path in sorted(path for path in found if pending.get(path, b"") is not None):
            # A patch that someone added is one more point.
            name = unquote(path.stem)
            listed.setdefault(path.stem, {"name": name, "values": values_in_name(name) if axes else ()})
    points = []
    for stem, point in listed.items():
        path = home / "patches" / f"{stem}.json"
        if len(point["values"]) != len(axes):
            raise InputError(
                f"{path}: the point needs a value for each of {some(axes)}. Put them in the file's name, "
                f"or list the point in {INDEX}."
            )
        points.append(
            Point(
                point["name"],
                tuple(point["values"]),
                partial(_read_patch, path, pending),
                f"patches/{path.name}",
            )
        )
    path = home / (BACKGROUND if points else COMPLETE)
    return Region(_read(path, pending), str(path), tuple(points), entry["name"])


def _read_index(folder: Path, pending: Pending) -> dict[str, Any]:
    index = _read(folder / INDEX, pending)
    if not isinstance(index, dict) or index.get("version") != _VERSION:
        raise InputError(f"{folder / INDEX}: this limitflow reads version {_VERSION} only. Upgrade it.")
    return index


def _descriptions(index: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a study that an index need not have."""
    spectra = {
        name: Spectrum(
            Axis(own["axis"]["label"], tuple(own["axis"]["edges"])), tuple(own["truth"]), tuple(own["pois"])
        )
        for name, own in index.get("spectra", {}).items()
    }
    return {key: dict(index.get(key, {})) for key in ("groups", "parts")} | {
        "masked": tuple(index.get("masked", ())),
        "spectra": spectra,
        "goal": index.get("goal", "search"),
    }


def _binning(index: dict[str, Any]) -> dict[str, Binning]:
    return {
        channel: Binning(
            tuple(Axis(axis["label"], tuple(axis["edges"])) for axis in entry["axes"]),
            entry["label"],
            entry["kept"] and tuple(entry["kept"]),
        )
        for channel, entry in index["binning"].items()
    }


def _damaged(folder: Path, error: Exception) -> InputError:
    return InputError(
        f"{folder / INDEX}: an entry is missing or faulty ({error}). Delete the file and rebuild."
    )


def _home(folder: PurePosixPath, region: str | None) -> PurePosixPath:
    return folder if region is None else folder / file_name(region)
