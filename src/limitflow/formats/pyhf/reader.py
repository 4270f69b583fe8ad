"""A pyhf workspace as a `Specification`."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from limitflow.formats.pyhf.documents import Workspace
from limitflow.formats.pyhf.schema import conforms
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import Problem, Problems, repeated, some
from limitflow.model.assembly import check_sample
from limitflow.model.modifiers import (
    Histosys,
    Lumi,
    Modifier,
    Normfactor,
    Normsys,
    Shapefactor,
    Shapesys,
    Staterror,
)
from limitflow.model.specification import Channel, Parameter, Sample, Specification

#: A setting for this name, followed by a channel's, says that its counts are placeholders. pyhf ignores it.
BLIND_MARK = "limitflow_blind:"

_WITHOUT_DATA = {kind.kind: kind for kind in (Normfactor, Lumi, Shapefactor)}


class WorkspaceReader:
    """Reads a background workspace and its patched copies, and the samples that they share only once.

    Patches never change a sample in place, so the same object always means the same sample.
    """

    def __init__(self, background: Workspace | None = None) -> None:
        self._background = background  # keeps the identities valid
        self._known: dict[int, Sample] = {}
        if background is not None and conforms(background, "workspace", Problems("")):
            entries = (entry for channel in background["channels"] for entry in channel["samples"])
            valid = (entry for entry in entries if conforms(entry, "sample", Problems("")))
            self._known = {id(entry): read_sample(entry) for entry in valid}

    @property
    def background_samples(self) -> Collection[Sample]:
        return self._known.values()

    def read(self, workspace: Workspace, problems: Problems) -> Specification:
        """Return the model of the first measurement. Its signal is what the POI scales.

        A faulty sample is recorded and left out. A faulty outline is an error at once.
        """
        if not conforms(workspace, "workspace", problems):
            self._check_stray_samples(workspace, problems)
            problems.raise_errors()
        measurement = workspace["measurements"][0]
        entries = measurement["config"]["parameters"]
        for name in repeated(entry["name"] for entry in entries):
            problems.error(
                "the measurement has several entries for it", "Merge them into one.", modifier=name
            )
        settings = {
            entry["name"]: Parameter(**{key: value for key, value in entry.items() if key != "name"})
            for entry in entries
            if not entry["name"].startswith(BLIND_MARK)
        }
        counts, blind = _observations(workspace, problems), marked_blind(workspace)
        channels = [
            Channel(name, self._samples(entry, problems), counts.get(name), is_blind=name in blind)
            for entry in workspace["channels"]
            if (name := entry["name"]) is not None
        ]
        model = Specification(channels, parameters=settings, name=measurement["name"])
        model = model.with_poi(measurement["config"]["poi"])
        model.source = workspace
        return model

    def _samples(self, channel: dict[str, Any], problems: Problems) -> list[Sample]:
        name = str(channel.get("name", "(unnamed)"))
        return [
            self._known.get(id(entry)) or read_sample(entry)
            for entry in channel["samples"]
            if id(entry) in self._known or conforms(entry, "sample", problems, channel=name)
        ]

    def _check_stray_samples(self, workspace: Any, problems: Problems) -> None:
        """Check whichever samples can still be found in a workspace whose outline is faulty."""
        channels = workspace.get("channels") if isinstance(workspace, dict) else None
        for channel in channels if isinstance(channels, list) else ():
            if isinstance(channel, dict) and isinstance(channel.get("samples"), list):
                for sample in self._samples(channel, problems):
                    check_sample(sample, str(channel.get("name", "(unnamed)")), problems)


def read_sample(entry: dict[str, Any]) -> Sample:
    """Read a sample that conforms to the schema."""
    modifiers: list[Modifier] = []
    for modifier in entry["modifiers"]:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        if kind == "normsys":
            modifiers.append(Normsys(name, data["hi"], data["lo"]))
        elif kind == "histosys":
            modifiers.append(Histosys(name, data["hi_data"], data["lo_data"]))
        elif kind in _WITHOUT_DATA:
            modifiers.append(_WITHOUT_DATA[kind](name))
        else:
            modifiers.append((Shapesys if kind == "shapesys" else Staterror)(name, data))
    return Sample(entry["name"], entry["data"], modifiers)


def marked_blind(workspace: Any) -> list[str]:
    """Return the channels that a workspace marks as blind."""
    with suppress(LookupError, TypeError):  # a faulty workspace is refused elsewhere
        marks = {
            entry["name"] for found in workspace["measurements"] for entry in found["config"]["parameters"]
        }
        return [channel["name"] for channel in workspace["channels"] if BLIND_MARK + channel["name"] in marks]
    return []


def with_measurement(workspace: Workspace, name: str | None, poi: str | None, origin: str) -> Workspace:
    """Return the workspace with the named measurement first, and with another POI if one is given."""
    measurements = workspace["measurements"]
    named = measurements[:1] if name is None else [entry for entry in measurements if entry["name"] == name]
    if not named:
        known = (entry["name"] for entry in measurements)
        raise InputError(Problem(f"there is no measurement '{name}'", suggest(str(name), known), origin))
    if any(entry != named[0] for entry in named):
        raise InputError(Problem(f"several measurements are named '{name}'", "Rename all but one.", origin))
    chosen = named[0] if poi is None else named[0] | {"config": named[0]["config"] | {"poi": poi}}
    return workspace | {"measurements": [chosen, *(entry for entry in measurements if entry is not named[0])]}


def _observations(workspace: Workspace, problems: Problems) -> dict[str, list[float]]:
    counts = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    channels = {channel["name"] for channel in workspace["channels"]}
    for name in channels.intersection(repeated(entry["name"] for entry in workspace["observations"])):
        problems.error("it has several observations", "Keep one.", channel=name)
    spare = sorted(counts.keys() - channels)
    for name in sorted(channels - counts.keys()):
        hint = f", or rename one that has no channel ({some(spare)})" if spare else ""
        problems.error("it has no observation", f"Add one under 'observations'{hint}.", channel=name)
    return counts
