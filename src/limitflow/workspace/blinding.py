"""Taking the observed counts of chosen channels out of workspaces and patches."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from limitflow.errors import InputError, suggest
from limitflow.workspace.measurements import BLIND_MARK
from limitflow.workspace.operations import Document, tokens
from limitflow.workspace.patching import steps
from limitflow.workspace.problems import Findings
from limitflow.workspace.samples import read_sample
from limitflow.workspace.schema import check_form
from limitflow.workspace.study import Patch, Point, Region, Study, Workspace


def blinded(study: Study, channels: Iterable[str]) -> Study:
    """Return the study with the nominal background in place of these channels' observed counts.

    Channels that a workspace marks as blind stay so.
    """
    marked = [name for region in study.regions for name in marked_blind(region.background)]
    new = [name for name in dict.fromkeys([*channels, *marked]) if name not in study.blind]
    if not new:
        return study
    for region in study.regions:
        check_form(region.background, region.origin)
    known = [
        entry["name"]
        for region in study.regions
        for part in ("channels", "observations")
        for entry in region.background[part]
    ]
    for name in new:
        if name not in known:
            raise InputError(f"There is no channel '{name}' to blind. {suggest(name, dict.fromkeys(known))}")
    regions = tuple(_blinded_region(region, new) for region in study.regions)
    return replace(study, regions=regions, blind=(*study.blind, *new))


def without_counts(workspace: Workspace, channels: Collection[str]) -> Workspace:
    """Return a workspace, whose outline is sound, with nominal yields as these channels' counts."""
    observations = [_placeholder(entry, workspace, channels) for entry in workspace["observations"]]
    hidden = [entry["name"] for entry in observations if _is_blind(entry, channels)]
    return with_blind_marks(workspace | {"observations": observations}, [*marked_blind(workspace), *hidden])


def marked_blind(workspace: Any) -> list[str]:
    """Return the channels that a workspace marks as blind."""
    with suppress(LookupError, TypeError):  # a faulty workspace is refused elsewhere
        marks = {
            entry["name"] for found in workspace["measurements"] for entry in found["config"]["parameters"]
        }
        return [channel["name"] for channel in workspace["channels"] if BLIND_MARK + channel["name"] in marks]
    return []


def with_blind_marks(workspace: Workspace, channels: Iterable[str]) -> Workspace:
    """Return the workspace with just these channels marked, so that a copy is never taken for data."""
    marks = [{"name": BLIND_MARK + name} for name in sorted(set(channels))]
    measurements = []
    for entry in workspace["measurements"]:
        settings = [own for own in entry["config"]["parameters"] if not own["name"].startswith(BLIND_MARK)]
        measurements.append(entry | {"config": entry["config"] | {"parameters": settings + marks}})
    return workspace | {"measurements": measurements}


def _blinded_region(region: Region, channels: Collection[str]) -> Region:
    points = (
        replace(point, source=partial(_blinded_patch, region, point, channels)) for point in region.points
    )
    return replace(region, background=without_counts(region.background, channels), points=tuple(points))


def _blinded_patch(region: Region, point: Point, channels: Collection[str]) -> Patch:
    def hidden(value: Any) -> Any:
        """Blind a workspace, a list of observations, or one of them."""
        if isinstance(value, list):
            return list(map(hidden, value))
        if isinstance(value, dict) and "observations" in value:
            return value | {"observations": hidden(value["observations"])}
        return _placeholder(value, region.background, channels)

    origin = region.origin_of(point)
    document = Document(region.background, origin)
    patch = []
    for operation in steps(document, point.patch, Findings(origin)):
        _, *path = tokens(operation["path"])
        if path[:1] not in ([], ["observations"]) or "value" not in operation:
            patch.append(operation)
        elif len(path) <= 2:
            patch.append(operation | {"value": hidden(operation["value"])})
        elif path[2] == "name" or not _is_blind(document.get(f"/observations/{path[1]}"), channels):
            patch.append(operation)
    return patch


def _placeholder(observation: Any, workspace: Workspace, channels: Collection[str]) -> Any:
    if not _is_blind(observation, channels):
        return observation
    name = observation["name"]
    entries = (
        entry for found in workspace["channels"] if found["name"] == name for entry in found["samples"]
    )
    samples = [sample for entry in entries if (sample := read_sample(entry, name, Findings("")))]
    background = [sample.nominal for sample in samples if not _is_signal(sample.modifiers, workspace)]
    size = samples[0].nominal.size if samples else len(observation.get("data") or [0])
    counts = [
        max(sum(yields[index] for yields in background if yields.size == size), 0) for index in range(size)
    ]
    return {"name": name, "data": list(map(float, counts))}


def _is_signal(modifiers: dict[str, list[str]], workspace: Workspace) -> bool:
    return workspace["measurements"][0]["config"]["poi"] in modifiers["normfactor"]


def _is_blind(observation: Any, channels: Collection[str]) -> bool:
    return isinstance(observation, dict) and str(observation.get("name")) in channels
