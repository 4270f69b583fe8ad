"""What XML and HS3 share on the way out: a model in the terms that ROOT's HistFactory knows."""

import re
from collections import Counter
from dataclasses import replace
from math import inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from limitflow.formats.root.from_root import ALPHA, gamma_names, shared_errors
from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats
from limitflow.model.layout import Layout
from limitflow.model.modifiers import FAR, BinUncertainty, Lumi, Modifier, Shapesys, Staterror
from limitflow.model.specification import Channel, Sample, Specification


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


class RootModel:
    """A model with names that RooFit accepts, and with at most one staterror in each channel."""

    def __init__(self, specification: Specification, layout: Layout) -> None:
        self.layout, self.translation = layout, Translation(layout.origin)
        self.variables: dict[str, int] = {}  # the index in the layout, by ROOT's name
        self._names = _Names(self.translation, layout.channels)
        self._index = {name: index for index, name in enumerate(layout.parameters.names)}
        self._bins_before = Counter[str]()  # of a staterror that several channels use
        counts = layout.by_channel(layout.observed)
        channels = sorted(specification.channels, key=attrgetter("name"))
        self.channels = [self._channel(channel, counts[channel.name]) for channel in channels]
        self.blind = [self._names.clean(name, "channel") for name in specification.blind]
        self.poi = next((name for name, index in self.variables.items() if index == layout.poi), "")
        if len(self.variables) < len(layout.parameters.names):
            remedy = "Rename those that start with alpha_ or gamma_."
            self.translation.error("", "two parameters get the same name in ROOT", remedy)

    def bounds(self, index: int) -> tuple[float, float]:
        lower, upper = self.layout.parameters.lower[index], self.layout.parameters.upper[index]
        return float(lower), float(upper) if upper < inf else FAR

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
        if not isinstance(modifier, BinUncertainty):
            return RootModifier(replace(modifier, name=clean), variables, np.empty(0), False)

        constraints, span = self.layout.constraints, slice(start, start + len(variables))
        width, floats = constraints.width[span], ~self.layout.parameters.fixed[span]
        is_poisson = bool(constraints.is_count[start])
        if not np.allclose(
            constraints.auxdata[span][floats], width[floats] if is_poisson else 1.0, rtol=1e-9, atol=0
        ):
            message = f"ROOT cannot hold the 'auxdata' of '{name}', such as a gmN of 0 events has"
            self.translation.error("", message, "Remove that setting, or keep the model as a pyhf workspace.")
        # ROOT stores relative errors, which an empty sample lacks, so the total is shared out by yield.
        carriers = [other for other in channel.samples if name in other.factors]
        relative = floats * (width**-0.5 if is_poisson else width)
        errors = shared_errors(np.array([other.nominal for other in carriers], float), relative)
        kind = Staterror if is_statistics else Shapesys
        return RootModifier(kind(clean, errors[carriers.index(sample)]), variables, relative, is_poisson)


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
