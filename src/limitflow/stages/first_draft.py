"""`limitflow init`: a first analysis.yaml for ROOT files or a finished model."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from limitflow.errors import InputError
from limitflow.files import write_file
from limitflow.inputs.sources import read_study
from limitflow.stages.analysis import FILE_NAME, default_name, read_analysis
from limitflow.stages.build import describe
from limitflow.stages.paths import Paths
from limitflow.stages.records import earlier
from limitflow.stages.settings import VERSION
from limitflow.workspace.problems import some
from limitflow.workspace.rebuilding import plan_update
from limitflow.workspace.schema import check_form
from limitflow.workspace.study import Study

_MORE = """
# cross_sections: cross_sections.csv  # the axes, cross_section_pb, uncertainty_pb
# published: published_limits.csv     # the axes, observed_pb, expected_pb

# what_if:
#   twice_the_data: {luminosity_scale: 2}
"""


def init(sources: Sequence[Path], folder: Path, **reading: Any) -> str:
    """Write analysis.yaml into `folder`, and a finished model under workspaces/. Return what was found."""
    target = folder / FILE_NAME
    if target.exists():
        raise InputError(f"{target} exists, and is left as it is. Name another folder, or move it away.")
    first = sources[0].resolve()
    name = _unused(default_name(re.sub(r"([-_]likelihoods?)?(\.tar)?(\.\w+)?$", "", first.name)), target)
    head = f"version: {VERSION}\nname: {_quoted(name)}\n\n"
    if root_files := _root_files(sources):
        from limitflow.inputs.histograms.draft import draft_analysis

        write_file(target, head + draft_analysis(root_files, folder))
        lines = [f"Drafted {target} from the histograms in {some(root_files)}. Read it before you run it."]
    else:
        if len(sources) > 1:
            raise InputError("Give one model, or several ROOT files, and then at most one folder.")
        study = read_study(sources[0], **reading)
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
    read_analysis(target).take_ownership()
    command = "limitflow run" if folder == Path() else f"limitflow run {shlex.quote(str(target))}"
    return "\n".join([*lines, f"Next: {command}"])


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
        return sorted(sources[0].rglob("*.root"))
    return list(sources) if all(source.suffix.lower() == ".root" for source in sources) else []


def _model_lines(source: Path, folder: Path, study: Study, reading: dict[str, Any]) -> Iterator[str]:
    yield from (f"# {' '.join(line.split())}" for line in _inventory(study, notes=False))
    yield f"model: {_quoted(_relative(source, folder))}"
    for option, value in reading.items():
        key = {"patch": "patches", "mass": "masses", "region": "regions"}.get(option, option)
        written = [_relative(path, folder) for path in value] if option == "patch" else value
        yield f"{key}: {json.dumps(written, ensure_ascii=False)}"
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
