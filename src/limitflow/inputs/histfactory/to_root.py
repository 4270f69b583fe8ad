"""What XML and HS3 share on the way out: a model in the terms that ROOT's HistFactory knows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from limitflow.inputs.histfactory.from_root import ALPHA, gamma_names, shared_errors
from limitflow.inputs.translation import Translation
from limitflow.workspace.blinding import marked_blind
from limitflow.workspace.layout import Constraint, Layout
from limitflow.workspace.parameters import PER_BIN
from limitflow.workspace.study import Workspace


@dataclass(slots=True)
class RootModel:
    """Channels as in a workspace, with names that RooFit accepts and at most one staterror each.

    A channel also has `observed`. A modifier also has `variables`, ROOT's names of its parameters.
    A staterror or shapesys has `relative` widths and a `constraint`, "Gauss" or "Poisson".
    """

    layout: Layout
    translation: Translation
    channels: list[dict[str, Any]] = field(default_factory=list)
    variables: dict[str, int] = field(default_factory=dict)  # the index in the layout, by ROOT's name
    poi: str = ""
    blind: list[str] = field(default_factory=list)  # the channels whose counts are placeholders


def to_root(workspace: Workspace, layout: Layout) -> RootModel:
    model = RootModel(layout, Translation(layout.origin))
    names = _Names(model.translation, layout.channels)
    starts = {
        name.removesuffix("[0]") if kind in PER_BIN else name: index
        for index, (name, kind) in enumerate(
            zip(layout.parameters.names, layout.parameters.kinds, strict=True)
        )
    }
    samples = {channel["name"]: channel["samples"] for channel in workspace["channels"]}
    for title, observed in zip(
        layout.channels, np.split(layout.observed, layout.channel_start[1:-1]), strict=True
    ):
        listed = _samples(model, title, samples[title], names, starts)
        model.channels.append(
            {"name": names.clean(title, "channel"), "samples": listed, "observed": observed.tolist()}
        )
    model.blind = [names.clean(title, "channel") for title in marked_blind(workspace)]
    model.poi = next((name for name, index in model.variables.items() if index == layout.poi), "")
    if len(model.variables) < len(layout.parameters.names):
        remedy = "Rename those that start with alpha_ or gamma_."
        model.translation.error("", "two parameters get the same name in ROOT", remedy)
    return model


def _samples(
    model: RootModel, channel: str, entries: list[dict[str, Any]], names: "_Names", starts: dict[str, int]
) -> list[dict[str, Any]]:
    """Convert a channel's samples, and move `starts` on for a staterror that further channels may use."""
    bins = len(entries[0]["data"])
    staterrors = Counter(
        m["name"] for entry in entries for m in entry["modifiers"] if m["type"] == "staterror"
    )
    widest = max(staterrors, key=staterrors.__getitem__, default=None)
    samples = []
    for entry in entries:
        modifiers = []
        for modifier in entry["modifiers"]:
            name, kind, start = modifier["name"], modifier["type"], starts[modifier["name"]]
            is_reused = kind == "staterror" and not model.layout.parameters.names[start].endswith("[0]")
            if name == widest:
                clean = f"stat_{names.clean(channel, 'channel')}"
            else:
                clean = names.clean(f"{name}_{channel}" if is_reused else name, "modifier")
            variables = _variables(kind, clean, bins)
            model.variables.update(zip(variables, range(start, start + len(variables)), strict=True))
            converted = modifier | {"name": clean, "variables": variables}
            if kind in ("staterror", "shapesys"):
                converted |= _bin_errors(model, modifier, entry, entries, start)
                converted["type"] = "staterror" if name == widest else "shapesys"
            modifiers.append(converted)
        yields = list(map(float, entry["data"]))
        samples.append({"name": names.clean(entry["name"], "sample"), "data": yields, "modifiers": modifiers})
    starts.update({name: starts[name] + bins for name in staterrors})
    return samples


def _variables(kind: str, stem: str, bins: int) -> list[str]:
    if kind in ("normsys", "histosys"):
        return [ALPHA + stem]
    if kind in ("lumi", "normfactor"):
        return ["Lumi" if kind == "lumi" else stem]
    return gamma_names(stem, bins)


def _bin_errors(
    model: RootModel,
    modifier: dict[str, Any],
    sample: dict[str, Any],
    samples: list[dict[str, Any]],
    start: int,
) -> dict[str, Any]:
    """ROOT stores relative errors, which an empty sample lacks, so the total is shared out by yield."""
    parameters, span = model.layout.parameters, slice(start, start + len(sample["data"]))
    width, floats = parameters.width[span], ~parameters.fixed[span]
    poisson = parameters.constraint[start] == Constraint.POISSON
    if not np.allclose(
        parameters.auxdata[span][floats], width[floats] if poisson else 1.0, rtol=1e-9, atol=0
    ):
        message = f"ROOT cannot hold the 'auxdata' of '{modifier['name']}', such as a gmN of 0 events has"
        model.translation.error("", message, "Remove that setting, or keep the model as a pyhf workspace.")
    carriers = [other for other in samples if any(m["name"] == modifier["name"] for m in other["modifiers"])]
    relative = floats * (width**-0.5 if poisson else width)
    errors = shared_errors(np.array([other["data"] for other in carriers], dtype=float), relative)
    return {
        "data": errors[carriers.index(sample)].tolist(),
        "relative": relative.tolist(),
        "constraint": "Poisson" if poisson else "Gauss",
    }


class _Names:
    """RooFit takes only names that would do in C++."""

    def __init__(self, translation: Translation, channels: tuple[str, ...]) -> None:
        self._translation = translation
        self._given: dict[tuple[str, str], str] = {}
        self._taken = {("Lumi", "modifier"), ("data", "sample")}
        self._taken.update([(f"stat_{self.clean(channel, 'channel')}", "modifier") for channel in channels])

    def clean(self, name: str, level: str) -> str:
        if (name, level) not in self._given:
            clean = re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII)
            while (clean, level) in self._taken:
                clean += "_"
            self._taken.add((clean, level))
            self._given[name, level] = clean
            if clean != name:
                self._translation.note("Names are changed for ROOT", f"{name} to {clean}")
        return self._given[name, level]
