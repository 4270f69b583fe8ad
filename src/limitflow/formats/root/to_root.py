"""What XML and HS3 share on the way out: a model in the terms that ROOT's HistFactory knows."""

import re
from collections import Counter
from dataclasses import replace
from math import inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from limitflow.formats.root.formulas import to_root
from limitflow.formats.root.from_root import ALPHA, can_reach_floor, gamma_names, shared_errors
from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats
from limitflow.model.layout import Layout
from limitflow.model.modifiers import FAR, Histosys, Lumi, Modifier, Shapesys, Staterror
from limitflow.model.specification import Channel, Parameter, Sample, Specification

_POISSON_REACH = 50.0  # standard deviations


class RootModifier(NamedTuple):
    modifier: Modifier
    variables: list[str]  # ROOT's names of its parameters
    relative_errors: Floats  # of constrained per-bin factors
    is_poisson: bool


class RootSample(NamedTuple):
    name: str
    nominal: Floats
    modifiers: list[RootModifier]


class RootChannel(NamedTuple):
    name: str
    samples: list[RootSample]
    observed: Floats

    @property
    def has_poisson_statistics(self) -> bool:
        entries = (entry for sample in self.samples for entry in sample.modifiers)
        return any(entry.is_poisson and isinstance(entry.modifier, Staterror) for entry in entries)


class RootModel:
    """A model with names that RooFit accepts, and with at most one staterror in each channel."""

    def __init__(self, specification: Specification, layout: Layout) -> None:
        self.layout, self.translation = layout, Translation(layout.origin)
        self.variables: dict[str, int] = {}  # the index in the layout, by ROOT's name
        self._estimates = layout.constraints.estimates()
        self._settings = specification.parameters
        self._names = _Names(self.translation, layout.channels)
        self._index = {name: index for index, name in enumerate(layout.parameters.names)}
        self._bins_before = Counter[str]()  # of a staterror that several channels use
        counts = layout.by_channel(layout.observed)
        channels = sorted(specification.channels, key=attrgetter("name"))
        self.channels = [self._channel(channel, counts[channel.name]) for channel in channels]
        self.blind = [self._names.clean(name, "channel") for name in specification.blind]
        self.formulas = self._formulas(specification)
        by_index = {index: name for name, index in self.variables.items()}
        self.pois = [by_index[index] for index in layout.pois if index in by_index]
        if any(
            own.morphing.floor is None and _is_floored(own, specification) for own in specification.samples
        ):
            self.translation.note(
                "ROOT stops a yield at zero where a histosys takes it below, unlike", "pyhf"
            )
        if len(self.variables) < len(layout.parameters.names):
            remedy = "Rename those that start with alpha_ or gamma_."
            self.translation.error("", "two parameters get the same name in ROOT", remedy)

    def bounds(self, index: int) -> tuple[float, float]:
        lower, upper = self.layout.parameters.lower[index], self.layout.parameters.upper[index]
        reach = FAR * max(1.0, abs(self.layout.parameters.inits[index]))
        if self.layout.constraints.is_count[index]:
            # RooFit may normalise a Poisson term over this range, and misses its peak in a vast one.
            values, errors = self._estimates
            reach = max(values[index], self.layout.parameters.inits[index]) + _POISSON_REACH * errors[index]
        return float(lower) if lower > -inf else -reach, float(upper) if upper < inf else float(reach)

    def _formulas(self, specification: Specification) -> dict[str, Parameter]:
        """Return them in ROOT's spelling and by ROOT's names, and name the parameters that only they use."""
        names = {self.layout.parameters.names[index]: name for name, index in self.variables.items()}
        for name in sorted(specification.formula_inputs() & self._index.keys() - names.keys()):
            names[name] = self._names.clean(name, "modifier")
            self.variables[names[name]] = self._index[name]
        formulas = {name: own for name, own in self._settings.items() if own.formula}
        for name, own in formulas.items():
            names[name] = clean = self._names.clean(name, "modifier", quietly=True)
            names |= {f"{name}[{index}]": f"{clean}_{index}" for index in range(len(own.formulas))}
        self.names = names
        self.shapes = {names[name]: own for name, own in formulas.items() if own.edges is not None}
        return {
            names[name]: replace(own, formula=texts[0] if isinstance(own.formula, str) else texts)
            for name, own in formulas.items()
            if own.edges is None
            and names.keys() >= set(own.formula_names)
            and (texts := [to_root(text, names) for text in own.formulas])
        }

    def _channel(self, channel: Channel, observed: Floats) -> RootChannel:
        uses = Counter(
            own.name for sample in channel.samples for own in sample.modifiers if type(own) is Staterror
        )
        widest = max(uses, key=uses.__getitem__, default=None)
        samples = []
        for sample in channel.samples:
            modifiers = [self._modifier(own, sample, channel, own.name == widest) for own in sample.modifiers]
            samples.append(
                RootSample(
                    self._names.clean(sample.name, "sample"), np.array(sample.nominal, float), modifiers
                )
            )
        self._bins_before.update(dict.fromkeys(uses, observed.size))
        return RootChannel(self._names.clean(channel.name, "channel"), samples, observed)

    def _modifier(
        self, modifier: Modifier, sample: Sample, channel: Channel, is_statistics: bool
    ) -> RootModifier:
        name, before = modifier.name, self._bins_before[modifier.name]
        if self._settings.get(name, Parameter()).formula:
            return RootModifier(
                replace(modifier, name=self._names.clean(name, "modifier", quietly=True)),
                [],
                np.empty(0),
                False,
            )
        if is_statistics:
            clean = f"stat_{self._names.clean(channel.name, 'channel')}"
        else:
            clean = self._names.clean(f"{name}_{channel.name}" if before else name, "modifier")
        if modifier.is_per_bin:
            start, variables = self._index[f"{name}[{before}]"], gamma_names(clean, len(sample.nominal))
        else:
            start, variables = (
                self._index[name],
                ["Lumi" if type(modifier) is Lumi else ALPHA * (not modifier.is_factor) + clean],
            )
        self.variables.update(zip(variables, range(start, start + len(variables)), strict=True))
        if not (modifier.is_per_bin and self.layout.constraints.is_constrained[start]):
            return RootModifier(replace(modifier, name=clean), variables, np.empty(0), False)

        constraints, span = self.layout.constraints, slice(start, start + len(variables))
        width, floats = constraints.width[span], ~self.layout.parameters.fixed[span]
        is_poisson = bool(constraints.is_count[start])
        # ROOT stores relative errors, which an empty sample lacks, so the total is shared out by yield.
        carriers = [other for other in channel.samples if name in other.factors]
        relative = floats * (width**-0.5 if is_poisson else width)
        errors = shared_errors(np.array([other.nominal for other in carriers], float), relative)
        kind = Staterror if is_statistics else Shapesys
        return RootModifier(kind(clean, errors[carriers.index(sample)]), variables, relative, is_poisson)


def _is_floored(sample: Sample, model: Specification) -> bool:
    return any(isinstance(own, Histosys) for own in sample.modifiers) and can_reach_floor(
        sample, model.parameters
    )


class _Names:
    """RooFit takes only names that would do in C++, and its formulas only those that start with a letter."""

    def __init__(self, translation: Translation, channels: tuple[str, ...]) -> None:
        self._translation = translation
        self._given: dict[tuple[str, str], str] = {}
        self._taken = {("Lumi", "modifier"), ("data", "sample")}
        self._taken.update([(f"stat_{self.clean(channel, 'channel')}", "modifier") for channel in channels])

    def clean(self, name: str, level: str, *, quietly: bool = False) -> str:
        if (name, level) not in self._given:
            clean = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))
            while (clean, level) in self._taken:
                clean += "_"
            self._taken.add((clean, level))
            self._given[name, level] = clean
            if clean != name and not quietly:
                self._translation.note("Names are changed for ROOT", f"{name} to {clean}")
        return self._given[name, level]
