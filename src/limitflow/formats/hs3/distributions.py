"""The `histfactory_dist` distributions of an HS3 document as samples, read as ROOT reads them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from limitflow.formats.hs3.document import Hs3Channel, Hs3Contents, Hs3Modifier, Hs3Sample
from limitflow.formats.hs3.variables import Variables
from limitflow.formats.root.from_root import (
    ALPHA,
    SampleDraft,
    add_bin_factors,
    gamma_names,
    relative_errors,
    shared_errors,
)
from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Bools
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, Lumi, Modifier, Normfactor, Normsys, Shapefactor
from limitflow.model.specification import Sample

_PYHF_INTERPOLATIONS = {
    "normsys": (None, 4, 5, {"type": "mult", "in": "poly6", "out": "exp"}),
    "histosys": (None, 4, {"type": "add", "in": "poly6", "out": "poly1"}),
}


Carrier = tuple[SampleDraft, Hs3Sample, Hs3Modifier]


@dataclass(slots=True)
class ChannelReader:
    parameters: Variables
    translation: Translation
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    owners: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the set of each per-bin parameter
    labels: dict[tuple[str, ...], str] = field(default_factory=dict)  # the name of each such set
    lumi: str | None = None  # the normfactor that has become `lumi`

    def samples(self, channel: Hs3Channel, name: str) -> list[Sample]:
        samples = []
        per_bin: dict[tuple[str, ...], list[Carrier]] = {}
        for entry in channel.samples:
            sample = SampleDraft(entry.name, np.array(entry.data.contents), [])
            samples.append(sample)
            for modifier in entry.modifiers:
                place = f"channel '{name}', sample '{entry.name}'"
                if self.translation.drops(modifier.name):
                    continue
                if modifier.type in ("shapefactor", "shapesys", "staterror"):
                    stem = f"stat_{name}" if modifier.type == "staterror" else modifier.name
                    gammas = tuple(modifier.parameters or gamma_names(stem, len(entry.data.contents)))
                    per_bin.setdefault(gammas, []).append((sample, entry, modifier))
                    continue
                with self.translation.catching(f"{place}, modifier '{modifier.name}'"):
                    sample.modifiers.extend(self._scalar(modifier, channel, place))
        for gammas, carriers in per_bin.items():
            with self.translation.catching(f"channel '{name}', modifier '{carriers[0][2].name}'"):
                self._add_per_bin(gammas, carriers, channel, name)
        return [Sample(*sample) for sample in samples]

    def _scalar(self, modifier: Hs3Modifier, channel: Hs3Channel, place: str) -> list[Modifier]:
        is_factor = modifier.type == "normfactor"
        name = modifier.parameter or (modifier.name if is_factor else ALPHA + modifier.name)
        is_function = name in self.parameters.functions
        if is_function or not (is_factor or modifier.type in _PYHF_INTERPOLATIONS):
            what = "a function" if is_function else f"a modifier of type '{modifier.type}'"
            self.translation.refuse(place, modifier.name, what, "Use HistFactory's own modifiers.")
            return []
        setting = self.parameters.setting([name], *((1.0, -3.0, 5.0) if is_factor else (0.0, -5.0, 5.0)))
        is_free = is_factor and modifier.constraint is None
        gaussian = None if is_free else self.parameters.gaussian(modifier.constraint, name)
        needs_constraint = name == "Lumi" or "fixed" not in setting
        if is_factor and gaussian and needs_constraint and self.lumi in (None, name):
            self.lumi = name
            self.settings["lumi"] = {**setting, "auxdata": [gaussian[0]], "sigmas": [gaussian[1]]}
            if name.lower() != "lumi":
                self.translation.note("The one normfactor with a constraint is named lumi", name)
            return [Lumi("lumi")]
        if not (is_free or "fixed" in setting or (not is_factor and gaussian and gaussian[1] == 1)):
            what = "a second constrained normfactor" if is_factor else "without a unit Gaussian constraint"
            self.translation.refuse("", modifier.name, what, "Write it as a normsys, or make it constant.")
            return []
        self.settings[name] = setting
        if is_factor:
            return [Normfactor(name)]
        if gaussian and gaussian[0]:
            setting["auxdata"] = [gaussian[0]]
        interpolation = (
            channel.default_interpolation if modifier.interpolation is None else modifier.interpolation
        )
        if interpolation not in _PYHF_INTERPOLATIONS[modifier.type]:
            change = "Variations keep their 1 sigma values, but take pyhf's interpolation"
            self.translation.note(change, modifier.name)
        return [_variation(modifier, name)]

    def _add_per_bin(
        self, gammas: tuple[str, ...], carriers: list[Carrier], channel: Hs3Channel, name: str
    ) -> None:
        modifier = carriers[0][2]
        relative = modifier.data.vals if modifier.data else []
        order = channel.factor_order()
        if len(gammas) != order.size or len(relative) not in (0, order.size):
            raise InputError(f"the channel has {order.size} bins. Give as many parameters and values.")
        is_free = modifier.type != "staterror" and not any(relative)
        owner = gammas if is_free else (name, *gammas)
        if len(set(gammas)) < len(gammas) or any(
            self.owners.setdefault(gamma, owner) != owner for gamma in gammas
        ):
            what = "a set of factors shared between bins or channels"
            self.translation.refuse(f"channel '{name}'", modifier.name, what, "Give each bin its own.")
            return

        label = f"staterror_{name}" if modifier.type == "staterror" else modifier.name
        label = self.labels.setdefault(gammas, f"{label}_{name}" if label in self.labels.values() else label)
        ordered = [gammas[index] for index in order]
        setting = self.parameters.setting(ordered, 1.0, 0.0, 1000.0)
        constant = self.parameters.are_constant(ordered)
        if is_free:
            for sample, _, _ in carriers:
                sample.modifiers.append(Shapefactor(label))
            for index in np.flatnonzero(constant):  # a set has only one `fixed`
                setting["bounds"][index] = [setting["inits"][index]] * 2
        elif not self._add_constrained(label, carriers, channel, constant):
            if set(setting["inits"]) != {1.0}:
                raise InputError("its factors are constant, but not 1. Multiply them into the yields.")
            return
        self.settings[label] = setting

    def _add_constrained(
        self, name: str, carriers: list[Carrier], channel: Hs3Channel, constant: Bools
    ) -> bool:
        """Add a staterror or shapesys, and tell whether any of its factors floats."""
        samples, modifier = [sample for sample, _, _ in carriers], carriers[0][2]
        yields, constraint = np.array([sample.nominal for sample in samples]), modifier.constraint
        order = channel.factor_order()
        if modifier.type != "staterror" and modifier.data:
            errors = shared_errors(yields, np.array(modifier.data.vals)[order])
        else:
            stored = [entry.data for _, entry, _ in carriers]
            errors = np.array([data.errors or np.sqrt(np.abs(data.contents)) for data in stored])
            relative = relative_errors(yields, errors)[order]
            errors = shared_errors(yields, relative) if len(channel.axes) > 1 else errors
            constant = constant | (relative < channel.staterror.threshold)
            constraint = constraint or channel.staterror.constraint
        kinds = {constraint, *(self.parameters.constraint(pdf).type for pdf in modifier.constraints if pdf)}
        constant = constant | (constraint == "Const")
        if kinds & {"Lognormal", "lognormal_dist"}:
            self.translation.note("A log-normal constraint becomes a Gaussian of the same width", name)
        if errors[:, constant].any():
            self.translation.note("Per-bin factors that the file holds constant are fixed", name)
        poisson = bool(kinds & {"Poisson", "poisson_dist"})
        return add_bin_factors(
            name, samples, errors * ~constant, poisson=poisson, translation=self.translation
        )


def _variation(modifier: Hs3Modifier, name: str) -> Modifier:
    up, down = (modifier.data.hi, modifier.data.lo) if modifier.data else (None, None)
    if modifier.type == "normsys" and isinstance(up, float) and isinstance(down, float):
        return Normsys(name, up=up, down=down)
    if modifier.type == "histosys" and isinstance(up, Hs3Contents) and isinstance(down, Hs3Contents):
        return Histosys(name, up.contents, down.contents)
    raise InputError("its data lack `hi` and `lo`. Give numbers for a normsys, `contents` for a histosys.")
