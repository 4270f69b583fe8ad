"""Taking the observed counts of chosen channels out of workspaces and patches, before they are stored."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from limitflow.formats.pyhf.documents import Patch, Workspace
from limitflow.formats.pyhf.operations import PatchTarget, tokens
from limitflow.formats.pyhf.patching import steps
from limitflow.formats.pyhf.patchsets import Point
from limitflow.formats.pyhf.reader import BLIND_MARK, WorkspaceReader, marked_blind
from limitflow.foundation.problems import Problems
from limitflow.model.specification import Channel


def without_counts(workspace: Workspace, channels: Collection[str]) -> Workspace:
    """Return a workspace, whose outline is sound, with nominal yields as these channels' counts."""
    observations = [_placeholder(entry, workspace, channels) for entry in workspace["observations"]]
    hidden = [entry["name"] for entry in observations if _is_blind(entry, channels)]
    return with_blind_marks(workspace | {"observations": observations}, [*marked_blind(workspace), *hidden])


def with_blind_marks(workspace: Workspace, channels: Iterable[str]) -> Workspace:
    """Return the workspace with just these channels marked, so that a copy is never taken for data."""
    marks = [{"name": BLIND_MARK + name} for name in sorted(set(channels))]
    measurements = []
    for entry in workspace["measurements"]:
        settings = [own for own in entry["config"]["parameters"] if not own["name"].startswith(BLIND_MARK)]
        measurements.append(entry | {"config": entry["config"] | {"parameters": settings + marks}})
    return workspace | {"measurements": measurements}


def blinded_patch(background: Workspace, point: Point, origin: str, channels: Collection[str]) -> Patch:
    def hidden(value: Any) -> Any:
        """Blind a workspace, a list of observations, or one of them."""
        if isinstance(value, list):
            return list(map(hidden, value))
        if isinstance(value, dict) and "observations" in value:
            return value | {"observations": hidden(value["observations"])}
        return _placeholder(value, background, channels)

    document = PatchTarget(background, origin)
    patch = []
    for operation in steps(document, point.patch, Problems(origin)):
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
    alone = workspace | {"channels": [own for own in workspace["channels"] if own["name"] == name]}
    found = (
        WorkspaceReader().read(alone, Problems("")).channels if alone["channels"] else [Channel(name, [], [])]
    )
    return {"name": name, "data": np.asarray(found[0].blinded().observed).tolist()}


def _is_blind(observation: Any, channels: Collection[str]) -> bool:
    return isinstance(observation, dict) and str(observation.get("name")) in channels
