"""`limitflow init`: a first analysis.yaml for ROOT files or a finished model."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from limitflow.formats.pyhf.schema import check_form
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import write_file
from limitflow.foundation.problems import some
from limitflow.study.rebuilding import plan_update
from limitflow.study.regions import Study
from limitflow.study.sources import Reading, read_study
from limitflow.workflow.analysis import FILE_NAME, default_name, read_analysis
from limitflow.workflow.jobs.build import describe
from limitflow.workflow.paths import Paths
from limitflow.workflow.reruns.records import earlier
from limitflow.workflow.schema import SCHEMA_FILE, SCHEMA_LINE, schema
from limitflow.workflow.settings import PLURALS, VERSION

_INPUTS = (".root", ".parquet", ".pq")
_GOALS = """
# The goal is a search, with limits and significances. If the signal is known to be there, write
# `goal: measurement` for its value and errors. To fit control regions alone, `goal: background-only`.
"""
_MORE = """
# cross_sections: cross_sections.csv  # the axes, cross_section_pb, uncertainty_pb
# published: published_limits.csv     # the axes, observed_pb, expected_pb

# what_if:
#   twice_the_data: {luminosity_scale: 2}
"""


def init(*sources: Path, **reading: Any) -> str:
    """Write an analysis.yaml for histograms, event trees, a published archive or another model.

    Parameters
    ----------
    sources
        ROOT or Parquet files, a configuration of cabinetry, or one MODEL.
        Then the folder to write to, by default this one.
    """
    if not sources:
        raise InputError("Name ROOT files, a published archive or another model.")
    names_folder = (
        len(sources) > 1 and sources[-1].suffix.lower() not in _INPUTS and not sources[-1].is_file()
    )
    sources, folder = (sources[:-1], sources[-1]) if names_folder else (sources, Path())
    target = folder / FILE_NAME
    if target.exists():
        raise InputError(f"{target} exists, and is left as it is. Name another folder, or move it away.")
    first = sources[0].resolve()
    stem = re.sub(r"[-_]?\{\w+\}|([-_]likelihoods?)?(\.tar)?(\.\w+)?$", "", first.name)
    name = _unused(default_name(stem or first.parent.name), target)
    head = f"{SCHEMA_LINE}\nversion: {VERSION}\nname: {_quoted(name)}\n{_GOALS}\n"
    if drafted := _drafted(sources, folder):
        write_file(target, head + drafted[0])
        lines = [f"Drafted {target} from {drafted[1]}. Read it before you run it.", *drafted[2]]
    else:
        if len(sources) > 1:
            raise InputError("Give one model, or several ROOT files, and then at most one folder.")
        study = read_study(sources[0], Reading(**reading))
        for region in study.regions:
            check_form(region.background, region.origin)
        body = "".join(f"{line}\n" for line in _model_lines(sources[0], folder, study, reading))
        update = plan_update(study, Paths(name).workspaces)
        write_file(target, head + body + _MORE + _example_what_if(study))
        update.apply()
        lines = [
            *_inventory(study),
            f"Wrote {target}. The model is in {update.folder}, to read or edit.",
        ]
    write_file(folder / SCHEMA_FILE, schema())
    read_analysis(target).take_ownership()
    command = "limitflow run" if folder == Path() else f"limitflow run {shlex.quote(str(target))}"
    return "\n".join([*lines, f"Next: {command}"])


def _drafted(sources: Sequence[Path], folder: Path) -> tuple[str, str, list[str]] | None:
    """Return the sections, what they are made from, and notes, unless the source is a finished model."""
    from limitflow.building.draft import draft_analysis
    from limitflow.building.trees.cabinetry import from_cabinetry, is_cabinetry
    from limitflow.building.trees.draft import draft_from_trees, has_trees

    if len(sources) == 1 and is_cabinetry(sources[0]):
        text, notes = from_cabinetry(sources[0], folder)
        return text, f"cabinetry's {sources[0]}", [f"Note: {note}" for note in notes]
    if not (files := _root_files(sources)):
        return None
    if all(map(Path.is_file, files)) and has_trees(files):
        return draft_from_trees(files, folder), f"the trees in {some(files)}", []
    return draft_analysis(files, folder), f"the histograms in {some(files)}", []


def _unused(name: str, target: Path) -> str:
    """Number a name whose folders hold another analysis."""

    def is_free(paths: Paths) -> bool:
        owner = earlier(paths.owners[0]).get("analysis", "")
        return Path(owner).resolve() == target.resolve() or not (
            paths.workspaces.exists() or paths.folder.exists()
        )

    names = chain([name], (f"{name[:70]}_{number}" for number in count(2)))
    return next(own for own in names if is_free(Paths(own)))


def _root_files(sources: Sequence[Path]) -> list[Path]:
    """Return the ROOT files meant, if that is what the sources are. A folder with JSON in it is a model."""
    if len(sources) == 1 and sources[0].is_dir() and not any(sources[0].rglob("*.json")):
        return sorted(path for suffix in _INPUTS for path in sources[0].rglob(f"*{suffix}"))
    return list(sources) if all(source.suffix.lower() in _INPUTS for source in sources) else []


def _model_lines(source: Path, folder: Path, study: Study, reading: dict[str, Any]) -> Iterator[str]:
    yield from (f"# {' '.join(line.split())}" for line in _inventory(study, notes=False))
    yield f"model: {_quoted(_relative(source, folder))}"
    for option, value in reading.items():
        written = [_relative(path, folder) for path in value] if option == "patch" else value
        written = _relative(Path(value), folder) if option == "covariance" else written
        yield f"{PLURALS.get(option, option)}: {json.dumps(written, ensure_ascii=False)}"
    if len(names := _measurements(study)) > 1 and "measurement" not in reading:
        yield f"measurement: {_quoted(names[0])}"
    if len(study.regions) > 1 and "region" not in reading:
        yield f"# regions: [{_quoted(str(study.regions[0].name))}]  # by default, each point takes its best"
    if study.axes:
        yield f"# axes: [{', '.join(map(_quoted, study.axes))}]  # to rename them"


def _example_what_if(study: Study) -> str:
    channel = study.regions[0].background["channels"][0]["name"]
    return f"#   one_channel_less: {{drop_channel: {_quoted(channel)}}}\n"


def _inventory(study: Study, *, notes: bool = True) -> Iterator[str]:
    yield f"Found {describe(study)}."
    for region in study.regions:
        channels = [channel["name"] for channel in region.background["channels"]]
        points = f"{len(region.points)} points, " if len(study.regions) > 1 and region.points else ""
        yield f"  {f'{region.name}: ' if region.name else ''}{points}channels {some(channels)}"
    for index, axis in enumerate(study.axes):
        values = [point.values[index] for region in study.regions for point in region.points]
        numbers = [value for value in values if not isinstance(value, str)]
        span = (
            f"{min(numbers):g} to {max(numbers):g}" if numbers == values else some([*dict.fromkeys(values)])
        )
        yield f"  axis {axis}: {span}"
    yield f"  measurements: {some(_measurements(study))}"
    if notes:
        yield from (f"Note: {note}" for note in study.notes)


def _measurements(study: Study) -> list[str]:
    return [entry["name"] for entry in study.regions[0].background["measurements"]]


def _relative(path: Path, folder: Path) -> str:
    """Keep an absolute path, and write a relative one as seen from the folder."""
    return str(path) if path.is_absolute() else os.path.relpath(path.resolve(), folder.resolve())


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./+-]*", text) and text.lower() not in ("true", "false", "null")
    return text if plain and not re.fullmatch(r"[\d.eE+-]+", text) else json.dumps(text, ensure_ascii=False)
