"""Reading any MODEL, and the patches given with it, as a study."""

import codecs
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

import orjson

from limitflow.formats.archives import (
    SUFFIXES,
    Members,
    archive_members,
    compressed_text,
    folder_members,
    is_archive,
)
from limitflow.formats.file_patterns import files_of, is_pattern
from limitflow.formats.point_names import point_name
from limitflow.formats.pyhf.documents import Patch, looks_like_json, parse_document, read_document
from limitflow.formats.pyhf.patching import apply_patch, by_name, chained
from limitflow.formats.pyhf.patchsets import Patchset, Point, is_patchset, read_patchset
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import collection_paused, read_file
from limitflow.foundation.options import Option
from limitflow.foundation.problems import Problem, Problems, repeated, some
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.specification import Specification
from limitflow.study.choices import MeasurementName
from limitflow.study.published import RegionWithAxes, joined, read_published
from limitflow.study.regions import Region, Study, built_study
from limitflow.study.store import described_beside, is_stored, read_stored

PatchSource: TypeAlias = str | os.PathLike[str] | dict[str, Any] | Patch
Names: TypeAlias = str | Iterable[str] | None

ModelSource = Annotated[
    str | os.PathLike[str] | dict[str, Any] | Specification | Study,
    Option(
        "A pyhf workspace (- for standard input), an archive or folder, HistFactory XML, a datacard, HS3, "
        "an analysis.yaml, a table of yields, or a pattern of files such as cards/{mass}.txt.",
        as_text=str,
    ),
]
Patches = Annotated[
    PatchSource | Iterable[PatchSource] | None,
    Option("A patch or a patchset.", flags=("-p", "--patch"), as_text=list[Path]),
]
PointNames = Annotated[Names, Option("A signal point. By default, all.")]
RegionNames = Annotated[Names, Option("One folder of an archive that has several. By default, all.")]
BlindChannels = Annotated[
    Names, Option("A channel whose counts stay hidden. Observed results are then null.")
]
CardMasses = Annotated[float | Iterable[float] | None, Option("A value of $MASS in a datacard.")]
CardKeywords = Annotated[
    Mapping[str, str] | None, Option("The value of $NAME in a datacard.", flags=("--keyword",))
]
CardMaps = Annotated[
    Names, Option("For a datacard, one map of Combine's multiSignalModel, as in '.*/ggH:r_gg[1,-5,5]'.")
]
CovarianceFile = Annotated[
    Path | str | None, Option("The covariance of the backgrounds, if MODEL is a table of yields.")
]
DroppedNames = Annotated[Names, Option("A part of a datacard, XML or HS3 file to leave out on purpose.")]
RatesFromHistograms = Annotated[bool, Option("Take a datacard's rates from its histograms.")]


class Reading(NamedTuple):
    """How a MODEL is read. The fields are the options of `load`."""

    patch: Patches = None
    region: RegionNames = None
    measurement: MeasurementName = None
    blind: BlindChannels = None
    mass: CardMasses = None
    keywords: CardKeywords = None
    drop: DroppedNames = None
    rates_from_histograms: RatesFromHistograms = False
    map: CardMaps = None
    covariance: CovarianceFile = None


class _Kind(Enum):
    JSON, ARCHIVE, FOLDER, STORED, DATACARD, XML, HS3, TABLE = range(8)


def read_study(source: ModelSource, reading: Reading | None = None) -> Study:
    """Read a workspace (`-` is standard input), archive, folder, XML file, datacard or HS3 file.

    A patchset adds signal points. A plain patch changes every point that there is so far, or the workspace
    itself. XML and HS3 files give only one measurement, where a workspace keeps all. The counts of blind
    channels are replaced, and in a datacard or XML file not even read.
    """
    reading = reading or Reading()
    if isinstance(source, Specification):
        source = built_study({None: source}, "model")
    study = _select(source, several(reading.region)) if isinstance(source, Study) else _read(source, reading)
    return _with_patches(study, _patch_documents(reading.patch)).blinded(several(reading.blind))


def several(given: Any) -> tuple[Any, ...]:
    """Return an option that takes nothing, one value or several as a tuple."""
    if given is None:
        return ()
    is_one = isinstance(given, str | dict) or not isinstance(given, Iterable)
    return (given,) if is_one else tuple(given)


def _read(source: ModelSource, reading: Reading) -> Study:
    path = Path(source) if isinstance(source, str | os.PathLike) and source != "-" else None
    if path and is_pattern(path):
        return _from_pattern(path, reading)
    origin, kind, content = _from_path(path) if path else _from_memory(source)
    if kind is _Kind.ARCHIVE and (start := compressed_text(content, origin)):
        kind = _Kind.JSON if looks_like_json(start) or path is None else _Kind.DATACARD
    if reading.covariance and kind is _Kind.DATACARD:
        kind = _Kind.TABLE
    document: Any = parse_document(content, origin) if kind is _Kind.JSON else None
    if isinstance(document, dict) and "distributions" in document:
        kind = _Kind.HS3
    _refuse_idle_options(reading, kind, origin)

    regions = several(reading.region)
    if kind in (_Kind.ARCHIVE, _Kind.FOLDER):
        members = archive_members(content, origin) if content else folder_members(Path(origin))
        return _published(members, origin, regions)
    if kind is _Kind.STORED:
        return _select(read_stored(Path(origin)), regions)
    if kind is not _Kind.JSON:
        return _select(_translated(kind, origin, document, reading), regions)
    if is_patchset(document) or isinstance(document, list):
        raise InputError(
            Problem("this holds patches", "Give it as --patch, with the background as model.", origin)
        )
    study = Study((Region(document, origin),))
    return _select(described_beside(path, study) if path else study, regions)


def _from_pattern(pattern: Path, reading: Reading) -> Study:
    """Read one complete model for each file. A card's {mass} is also its $MASS."""
    files, masses = files_of(pattern), [float(mass) for mass in several(reading.mass)]
    if "mass" in files[0][0] and masses:
        if missing := set(masses) - {place["mass"] for place, _ in files}:
            raise InputError(f"{pattern}: there is no file for the mass {min(missing):g}. Leave it out.")
        files = [(place, path) for place, path in files if place["mass"] in masses]
    models: dict[str | None, Specification] = {}
    notes: dict[str, None] = {}
    for place, path in files:
        if "mass" in place:
            is_card = _from_path(path)[1] is _Kind.DATACARD or path.name.endswith(".txt.gz")
            reading = reading._replace(mass=place["mass"] if is_card else None)
        study, problems = _read(path, reading), Problems(str(path))
        if len(study.regions) > 1 or study.regions[0].points:
            raise InputError(
                f"{path} holds several models, and a pattern needs one in each file. Give it alone."
            )
        models[point_name(place)] = study.regions[0].specification(None, problems, reading.measurement)
        problems.raise_errors()
        notes |= dict.fromkeys(study.notes)
    return built_study(models, str(pattern), list(notes), {point_name(place): place for place, _ in files})


def _refuse_idle_options(reading: Reading, kind: _Kind, origin: str) -> None:
    card, any_translated = [_Kind.DATACARD], [_Kind.DATACARD, _Kind.XML, _Kind.HS3]
    for option, given, kinds in (
        ("mass", several(reading.mass), card),
        ("keywords", reading.keywords, card),
        ("rates_from_histograms", reading.rates_from_histograms, card),
        ("map", reading.map, card),
        ("covariance", reading.covariance, [_Kind.TABLE]),
        ("drop", reading.drop, any_translated),
    ):
        if given and kind not in kinds:
            readers = " or ".join(own.name.lower() for own in kinds)
            raise InputError(
                Problem(f"the option '{option}' is for a {readers} file only", "Leave it out.", origin)
            )


def _from_memory(source: ModelSource) -> tuple[str, _Kind, bytes]:
    """Return the name for messages, the kind and the bytes of a dictionary or of standard input."""
    if isinstance(source, dict):
        return "workspace", _Kind.JSON, _as_json(source, "workspace")
    if source != "-":
        raise InputError(f"A model is a path or a workspace dictionary, not a {type(source).__name__}.")
    content = sys.stdin.buffer.read(SizeLimit.FILE_SIZE.most + 1)
    SizeLimit.FILE_SIZE.enforce(len(content), "standard input")
    return "standard input", _Kind.ARCHIVE if is_archive(content) else _Kind.JSON, content


def _from_path(path: Path) -> tuple[str, _Kind, bytes]:
    """Return the name, the kind and, of JSON or an archive, the bytes. Other kinds have their own readers."""
    if path.is_dir():
        return str(path), _Kind.STORED if is_stored(path) else _Kind.FOLDER, b""
    if not path.is_file():  # a pipe can be read only once
        content = read_file(path)
        return str(path), _kind(path, content[:1000]), content
    kind = _kind(path, read_file(path, first=1000))
    return str(path), kind, read_file(path) if kind in (_Kind.ARCHIVE, _Kind.JSON) else b""


def _kind(path: Path, start: bytes) -> _Kind:
    suffix = path.suffix.lower()
    if suffix in SUFFIXES or is_archive(start):
        return _Kind.ARCHIVE
    if suffix in (".root", ".yaml", ".yml"):
        command = "init" if suffix == ".root" else "run"
        raise InputError(f"{path}: this is not a statistical model yet. Give it to `limitflow {command}`.")
    if suffix == ".json" or looks_like_json(start):
        return _Kind.JSON
    is_xml = suffix == ".xml" or start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")
    return _Kind.XML if is_xml else _Kind.DATACARD


def _translated(kind: _Kind, origin: str, document: Any, reading: Reading) -> Study:
    drop, blind = several(reading.drop), several(reading.blind)
    if kind is _Kind.HS3:
        from limitflow.formats.hs3.reader import read_hs3

        model, notes = read_hs3(document, origin, measurement=reading.measurement, drop=drop)
    elif kind is _Kind.TABLE and reading.covariance:
        from limitflow.formats.covariance_tables import read_tables

        models, places, notes = read_tables(Path(origin), Path(reading.covariance), blind)
        return built_study(models, origin, notes, places)
    elif kind is _Kind.XML:
        from limitflow.formats.histfactory_xml.reader import read_xml

        model, notes = read_xml(Path(origin), measurement=reading.measurement, drop=drop, blind=blind)
    else:
        from limitflow.formats.combine.reader import read_datacard

        by_mass, notes = read_datacard(
            Path(origin),
            masses=several(reading.mass),
            drop=drop,
            rates_from_histograms=reading.rates_from_histograms,
            keywords=reading.keywords,
            maps=several(reading.map),
            blind=blind,
        )
        if len(by_mass) > 1:
            places = {point_name({"mass": mass}): {"mass": mass} for mass in by_mass if mass is not None}
            return built_study(dict(zip(places, by_mass.values(), strict=True)), origin, notes, places)
        (model,) = by_mass.values()
    return built_study({None: model}, origin, notes)


def _published(members: Members, origin: str, regions: tuple[str, ...]) -> Study:
    with collection_paused():
        parts, notes, blind = read_published(members, origin)
    chosen = _select(Study(tuple(part.region for part in parts)), regions).regions
    study = joined([part for part in parts if any(part.region is region for region in chosen)], notes)
    return replace(study, blind=tuple(dict.fromkeys(blind)))


def _select(study: Study, names: tuple[str, ...]) -> Study:
    known = [region.name for region in study.regions if region.name]
    for name in names:
        if name not in known:
            raise InputError(
                f"{study.regions[0].origin}: there is no region '{name}'. {suggest(name, known)}"
            )
    return replace(study, regions=tuple(r for r in study.regions if r.name in names)) if names else study


def _as_json(value: Any, origin: str) -> bytes:
    """Serialise a Python value, so that it is read like a file and later changes to it have no effect."""
    try:
        return orjson.dumps(value, default=lambda array: array.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise InputError(f"{origin}: {error}. Use only dictionaries, lists, text and numbers.") from None


def _patch_documents(patch: Patches) -> list[tuple[str, Any]]:
    given = several(patch)
    if given and all(isinstance(item, dict) and "op" in item for item in given):
        given = (list(given),)
    return [
        (str(item), read_document(Path(item)))
        if isinstance(item, str | os.PathLike)
        else ("patch", parse_document(_as_json(item, "patch"), "patch"))
        for item in given
    ]


def _with_patches(study: Study, documents: list[tuple[str, Any]]) -> Study:
    originals = study.regions
    for origin, document in documents:
        if is_patchset(document):
            study = _with_patchset(study, read_patchset(document, origin), originals)
        elif isinstance(document, list):
            study = replace(
                study, regions=tuple(_patched(region, document, origin) for region in study.regions)
            )
        else:
            raise InputError(f"{origin}: this is neither a JSON patch nor a patchset. Check the file.")
    return study


def _patched(region: Region, patch: Patch, origin: str) -> Region:
    origin = f"{region.origin} with {origin}"
    if not region.points:
        return replace(region, source=apply_patch(region.background, patch, origin), origin=origin)

    def extended(point: Point) -> Patch:
        return chained(point.patch, patch)

    points = tuple(replace(point, source=partial(extended, point)) for point in region.points)
    return replace(region, points=points, origin=origin)


def _with_patchset(study: Study, patchset: Patchset, originals: tuple[Region, ...]) -> Study:
    """Add the points to each region whose background, before any patch, they were made for."""
    parts = []
    for region, original in zip(study.regions, originals, strict=True):
        points = patchset.points
        if not patchset.belongs_to(original.background):
            continue
        if region.background is not original.background:  # an earlier patch may have moved things
            anchored = partial(by_name, original.background, origin=patchset.origin)
            points = tuple(replace(point, source=partial(anchored, point.patch)) for point in points)
        if region.points and study.axes != patchset.axes:
            raise InputError(
                f"{patchset.origin}: its labels differ from the other points'. Run it by itself."
            )
        if twice := repeated(point.name for point in (*region.points, *points)):
            raise InputError(
                f"{patchset.origin}: the point '{twice[0]}' is already there. Give it only once."
            )
        parts.append((region, replace(region, points=(*region.points, *points))))
    if not parts:
        raise patchset.mismatch(some([region.origin for region in originals]))
    grown = {id(region): RegionWithAxes(new, patchset.axes) for region, new in parts}
    whole = joined(
        [grown.get(id(region), RegionWithAxes(region, study.axes)) for region in study.regions], study.notes
    )
    return replace(study, regions=whole.regions, axes=whole.axes, notes=whole.notes)
