"""A pyhf workspace as a `Specification`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

from limitflow.formats.pyhf import additions
from limitflow.formats.pyhf.documents import Workspace
from limitflow.formats.pyhf.schema import conforms
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.problems import Problem, Problems, repeated, some
from limitflow.model.assembly import check_sample
from limitflow.model.constraints import CONSTRAINTS, Constraint
from limitflow.model.modifiers import (
    Histosys,
    Lumi,
    McStatistics,
    McTerm,
    Modifier,
    Normfactor,
    Normsys,
    Shapefactor,
    Shapesys,
    Staterror,
)
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification

#: A setting for this name, followed by a channel's, says that its counts are placeholders. pyhf ignores it.
BLIND_MARK = "limitflow_blind:"

_WITHOUT_DATA = {kind.kind: kind for kind in (Normfactor, Lumi, Shapefactor)}
_CONSTRAINTS: dict[str | None, Constraint] = {kind.name: kind for kind in CONSTRAINTS.values()}


class WorkspaceReader:
    """Reads a background workspace and its patched copies, and the samples that they share only once.

    Patches never change a sample in place, so the same object always means the same sample.
    """

    def __init__(self, background: Workspace | None = None) -> None:
        self._background = background  # keeps the identities valid
        self._known: dict[int, Sample] = {}
        if background is not None and conforms(background, "workspace", Problems("")):
            entries = (entry for channel in background["channels"] for entry in channel["samples"])
            extended = additions.are_in(background)
            valid = (entry for entry in entries if conforms(entry, "sample", Problems(""), extended=extended))
            self._known = {id(entry): read_sample(entry) for entry in valid}

    @property
    def background_samples(self) -> Collection[Sample]:
        return self._known.values()

    def read(self, workspace: Workspace, problems: Problems) -> Specification:
        """Return the model of the first measurement. By default, its signal is what the POIs scale.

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
        settings = {own["name"]: _parameter(own) for own in entries if not own["name"].startswith(BLIND_MARK)}
        extended = additions.are_in(workspace)
        counts, blind = _observations(workspace, problems), marked_blind(workspace)
        channels = [
            Channel(name, self._samples(entry, extended, problems), counts.get(name), is_blind=name in blind)
            for entry in workspace["channels"]
            if (name := entry["name"]) is not None
        ]
        model = Specification(channels, parameters=settings, name=measurement["name"])
        model = model.with_pois(_pois(measurement["config"]))
        if extended:
            model = _with_stated_signal(model, workspace)
        model.source = workspace
        return model

    def _samples(self, channel: dict[str, Any], extended: bool, problems: Problems) -> list[Sample]:
        name = str(channel.get("name", "(unnamed)"))
        return [
            self._known.get(id(entry)) or read_sample(entry)
            for entry in channel["samples"]
            if id(entry) in self._known
            or conforms(entry, "sample", problems, extended=extended, channel=name)
        ]

    def _check_stray_samples(self, workspace: Any, problems: Problems) -> None:
        """Check whichever samples can still be found in a workspace whose outline is faulty."""
        channels = workspace.get("channels") if isinstance(workspace, dict) else None
        for channel in channels if isinstance(channels, list) else ():
            if isinstance(channel, dict) and isinstance(channel.get("samples"), list):
                for sample in self._samples(channel, additions.are_in(workspace), problems):
                    check_sample(sample, str(channel.get("name", "(unnamed)")), problems)


def read_sample(entry: dict[str, Any]) -> Sample:
    """Read a sample that conforms to the schema."""
    modifiers: list[Modifier] = []
    for modifier in entry["modifiers"]:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        if kind == "normsys":
            modifiers.append(Normsys(name, data["hi"], data["lo"]))
        elif kind == "histosys":
            modifiers.append(Histosys(name, data["hi_data"], data["lo_data"], data.get("width", 1.0)))
        elif kind == "lognormal":
            modifiers.append(Normsys(name, data["hi"], data["lo"], is_lognormal=True))
        elif kind == "mc_statistics":
            modifiers.append(McStatistics(name, data["errors"], list(map(McTerm, data["terms"]))))
        elif kind in _WITHOUT_DATA:
            modifiers.append(_WITHOUT_DATA[kind](name))
        else:
            modifiers.append((Shapesys if kind == "shapesys" else Staterror)(name, data))
    morphing = Morphing(entry.get("floor"), entry.get("keeps_total", False), entry.get("logarithmic", False))
    return Sample(entry["name"], entry["data"], modifiers, morphing=morphing)


def _parameter(entry: dict[str, Any]) -> Parameter:
    given = {key: value for key, value in entry.items() if key not in ("name", "constraint")}
    if any(None in pair for pair in entry.get("bounds", ())):
        given["bounds"] = [
            [(inf if side else -inf) if end is None else end for side, end in enumerate(pair)]
            for pair in entry["bounds"]
        ]
    name = entry.get("constraint")
    return Parameter(
        **given, constraint=_CONSTRAINTS.get(name), is_constrained=name != additions.NO_CONSTRAINT
    )


def _pois(config: dict[str, Any]) -> list[Poi]:
    """`poi` comes first. If it is not among `pois`, it takes their place."""
    listed = {entry["name"]: Poi(**entry) for entry in config.get("pois", ())}
    if (name := config["poi"]) in listed:
        return [listed.pop(name), *listed.values()]
    return [Poi(name)] if name else []


def _with_stated_signal(model: Specification, workspace: Workspace) -> Specification:
    stated = {
        channel["name"]: {own["name"]: own["signal"] for own in channel["samples"] if _states_signal(own)}
        for channel in workspace["channels"]
    }

    def marked(channel: Channel) -> Channel:
        flags = stated[channel.name]
        samples = [
            replace(own, is_signal=flags[own.name]) if own.name in flags else own for own in channel.samples
        ]
        return replace(channel, samples=samples)

    return model.with_channels(stated, marked)


def _states_signal(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str) and "signal" in entry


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
