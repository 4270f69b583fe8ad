"""From complete workspaces to one background and a patch for each."""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from limitflow.formats.pyhf import additions
from limitflow.formats.pyhf.documents import Patch, Workspace

Entry: TypeAlias = dict[str, Any]


def split_background(
    workspaces: Sequence[Workspace], signals: Collection[str] = ()
) -> tuple[Workspace, list[Patch]]:
    """Return what the workspaces have in common, and the patches that give each one back.

    A sample is background if every workspace that has its channel has it unchanged, and it is not one of
    the `signals`. A patch touches only what differs, so that an edit of the background reaches every
    point. The order of channels, samples and settings, which has no meaning, is not kept.
    """
    common: dict[str, list[Entry]] = {}
    observations: dict[str, Entry] = {}
    for workspace in workspaces:
        for channel in workspace["channels"]:
            own = [sample for sample in channel["samples"] if sample["name"] not in signals]
            common[channel["name"]] = [sample for sample in common.get(channel["name"], own) if sample in own]
        for observation in workspace["observations"]:
            observations.setdefault(observation["name"], observation)
    channels = [{"name": name, "samples": samples} for name, samples in common.items() if samples]
    background = workspaces[0] | {
        "channels": channels or workspaces[0]["channels"],  # the format wants at least one
        "observations": list(observations.values()),
    }
    if any(map(additions.are_in, workspaces)):
        background = additions.marked(background)
    if all(_outline(workspace) == _outline(background) for workspace in workspaces):
        background["measurements"] = _common_measurements(background, workspaces)
    return background, [_difference(background, workspace) for workspace in workspaces]


def _outline(workspace: Workspace) -> list[tuple[str, str, Any]]:
    return [
        (own["name"], own["config"]["poi"], own["config"].get("pois")) for own in workspace["measurements"]
    ]


def _modifier_names(workspace: Workspace) -> set[str]:
    samples = (sample for channel in workspace["channels"] for sample in channel["samples"])
    return {modifier["name"] for sample in samples for modifier in sample["modifiers"]}


def _common_measurements(background: Workspace, workspaces: Sequence[Workspace]) -> list[Entry]:
    """Keep the settings that all share, less those of parameters that only a patch brings."""
    later = _modifier_names(workspaces[0]) - _modifier_names(background) - {_outline(background)[0][1]}
    later = set() if additions.are_in(background) else later  # a formula may need any of them
    measurements = []
    for first, *others in zip(*(workspace["measurements"] for workspace in workspaces), strict=True):
        shared = [entry for entry in first["config"]["parameters"] if entry["name"] not in later]
        for other in others:
            by_name = {entry["name"]: entry for entry in other["config"]["parameters"]}
            shared = [entry for entry in shared if by_name.get(entry["name"]) == entry]
        measurements.append(first | {"config": first["config"] | {"parameters": shared}})
    return measurements


def _difference(background: Workspace, workspace: Workspace) -> Patch:
    patch: Patch = []
    removals: Patch = []
    channels = list(workspace["channels"])
    for index, base in enumerate(background["channels"]):
        if channel := next((channel for channel in channels if channel["name"] == base["name"]), None):
            channels.remove(channel)
            patch += _list_difference(f"/channels/{index}/samples", base["samples"], channel["samples"])
        else:
            removals.insert(0, {"op": "remove", "path": f"/channels/{index}"})
    patch += removals + _list_difference("/channels", [], channels)
    patch += _list_difference("/observations", background["observations"], workspace["observations"])
    if _outline(workspace) != _outline(background):
        return [*patch, {"op": "replace", "path": "/measurements", "value": workspace["measurements"]}]
    for index, pair in enumerate(zip(background["measurements"], workspace["measurements"], strict=True)):
        base, own = (measurement["config"]["parameters"] for measurement in pair)
        patch += _list_difference(f"/measurements/{index}/config/parameters", base, own)
    return patch


def _list_difference(path: str, base: list[Entry], own: list[Entry]) -> Patch:
    """Return the operations that turn one list into another, in any order."""
    extra, gone = list(own), []
    for index, entry in enumerate(base):
        if entry in extra:
            extra.remove(entry)
        else:
            gone.append(index)
    removals: Patch = [{"op": "remove", "path": f"{path}/{index}"} for index in reversed(gone)]
    return removals + [{"op": "add", "path": f"{path}/-", "value": entry} for entry in extra]
