"""What a model is, in the terms in which people describe one.

    rate[bin] = Σ over samples of  Π(factors) · morphing(nominal + Σ shifts)

Each bin has a Poisson term, and each parameter may have a constraint. A specification may be faulty:
`assembly` checks it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from limitflow.foundation.problems import Problem
from limitflow.model.constraints import Constraint
from limitflow.model.formula_words import AXIS, names_in
from limitflow.model.modifiers import Modifier, Numbers
from limitflow.model.sample_arrays import Morphing, SampleArrays, sample_arrays

#: What the name of a channel's blind window ends in.
WINDOW = "_window"


@dataclass(frozen=True, slots=True)
class Axis:
    label: str
    edges: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Binning:
    """The real bins of one channel. Several axes are flattened in C order."""

    axes: tuple[Axis, ...]
    label: str = ""
    kept: tuple[int, ...] | None = None  # the flat indices that the channel has, if it omits some bins


@dataclass(frozen=True, eq=False)
class Sample:
    """One process in one channel. Signal points share the samples that they have in common."""

    name: str
    nominal: Numbers
    modifiers: Sequence[Modifier] = ()
    is_signal: bool = False
    morphing: Morphing = field(default_factory=Morphing)

    @cached_property
    def checked(self) -> tuple[SampleArrays | None, list[Problem]]:
        """Its arrays, unless its problems prevent them, and those problems."""
        return sample_arrays(self.nominal, self.modifiers, self.morphing)

    @cached_property
    def factors(self) -> set[str]:
        """The names of the parameters and formulas that multiply it as they are."""
        return {modifier.name for modifier in self.modifiers if modifier.is_factor}

    def times(self, factor: float) -> Self:
        """Multiply the yields, and keep their relative uncertainties."""
        modifiers = [modifier.times(factor) for modifier in self.modifiers]
        nominal, floor = np.multiply(self.nominal, factor), self.morphing.floor
        morphing = self.morphing._replace(floor=floor and floor * factor)
        return replace(self, nominal=nominal, modifiers=modifiers, morphing=morphing)


def modifier_names(samples: Iterable[Sample]) -> set[str]:
    return {modifier.name for sample in samples for modifier in sample.modifiers}


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    samples: Sequence[Sample]
    observed: Numbers | None  # None only in a faulty model
    binning: Binning | None = None
    is_blind: bool = False  # if so, the counts are placeholders
    is_masked: bool = False  # if so, it is predicted but not fitted

    def masked(self) -> Self:
        return replace(self, is_masked=True)

    def blinded(self) -> Self:
        """Return the channel with the nominal background in place of its counts."""
        usable = [sample for sample in self.samples if sample.checked[0]]
        counts = np.zeros(len(usable[0].nominal) if usable else 1)
        for sample in usable:
            if not sample.is_signal and len(sample.nominal) == counts.size:
                counts += sample.nominal
        return replace(self, observed=np.maximum(counts, 0.0), is_blind=True)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The settings of one name, with an item for each of its parameters. None keeps the modifier's."""

    inits: Numbers | None = None
    bounds: Sequence[Numbers] | None = None  # pairs
    fixed: bool | None = None
    auxdata: Numbers | None = None
    sigmas: Numbers | None = None  # the width of most constraints
    factors: Numbers | None = None  # that of a Poisson constraint
    asymmetry: Numbers | None = None  # of a bifurcated constraint
    constraint: Constraint | None = None
    is_constrained: bool = True  # False takes the modifier's constraint away
    #: With a formula, or one for each bin, the name is no parameter. With a constraint too, it is a
    #: *penalty*: a Gaussian term whose datum stays as it is in toys and Asimov data.
    formula: str | Sequence[str] | None = None
    #: With edges, the formula is a *shape*: a density in x, whose values are its fractions in these bins.
    edges: Sequence[float] | None = None
    is_factor: bool | None = None  # whether they are its means over the bins instead
    bins: Sequence[int] | None = None  # those that the channel has, if not all
    index: str | None = None  # the parameter that chooses among a list of shapes

    @property
    def formulas(self) -> Sequence[str]:
        return [self.formula] if isinstance(self.formula, str) else self.formula or []

    @property
    def formula_names(self) -> list[str]:
        names = dict.fromkeys(name for text in self.formulas for name in names_in(text))
        if self.edges is None:
            return list(names)
        return [name for name in (*names, self.index) if name and name != AXIS]


@dataclass(frozen=True, slots=True)
class Poi:
    """A parameter of interest, with its value under each reference hypothesis."""

    name: str
    background_only: float = 0.0
    nominal: float = 1.0


@dataclass(frozen=True, slots=True)
class Spectrum:
    """A truth histogram, each of whose bins one POI scales."""

    axis: Axis
    truth: tuple[float, ...]
    pois: tuple[str, ...]


@dataclass(eq=False)
class Specification:
    channels: Sequence[Channel]
    pois: Sequence[Poi] = ()  # a test is one of the first, with the others profiled
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    name: str = "measurement"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of parameters, by a label
    spectra: Mapping[str, Spectrum] = field(default_factory=dict)  # that are unfolded, by sample
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the channels of each combined analysis
    labels: Mapping[str, str] = field(default_factory=dict)  # what figures show in the place of names
    #: The pyhf workspace that it was read from, if any. A changed copy has none.
    source: dict[str, Any] | None = field(default=None, init=False)

    @property
    def samples(self) -> list[Sample]:
        return [sample for channel in self.channels for sample in channel.samples]

    @property
    def blind(self) -> tuple[str, ...]:
        return tuple(sorted(channel.name for channel in self.channels if channel.is_blind))

    @property
    def masked(self) -> tuple[str, ...]:
        return tuple(sorted(channel.name for channel in self.channels if channel.is_masked))

    @property
    def binning(self) -> dict[str, Binning]:
        return {channel.name: channel.binning for channel in self.channels if channel.binning}

    def modifiers(self) -> dict[str, Modifier]:
        """Return one modifier of each name."""
        return {modifier.name: modifier for sample in self.samples for modifier in sample.modifiers}

    def with_channels(self, names: Collection[str], change: Callable[[Channel], Channel]) -> Self:
        channels = [change(channel) if channel.name in names else channel for channel in self.channels]
        return replace(self, channels=channels)

    def with_samples(self, change: Callable[[Sample], Sample]) -> Self:
        channels = [replace(channel, samples=list(map(change, channel.samples))) for channel in self.channels]
        return replace(self, channels=channels)

    def formula_inputs(self) -> set[str]:
        """Return the names of the parameters that formulas use."""
        formulas = {name: own for name, own in self.parameters.items() if own.formula}
        return {name for own in formulas.values() for name in own.formula_names} - formulas.keys()

    def following(self, names: Iterable[str]) -> set[str]:
        """Return these parameters, and the formulas that depend on them."""
        uses = {name: own.formula_names for name, own in self.parameters.items() if own.formula}
        found = new = set(names)
        while new := {name for name, inputs in uses.items() if not new.isdisjoint(inputs)} - found:
            found = found | new
        return found

    def with_pois(self, pois: Sequence[Poi]) -> Self:
        """Return the model with these POIs, and with the samples that they scale as the signal."""
        scaling = self.following(poi.name for poi in pois)

        def marked(sample: Sample) -> Sample:
            is_scaled = not scaling.isdisjoint(sample.factors)
            return sample if sample.is_signal == is_scaled else replace(sample, is_signal=is_scaled)

        return replace(self.with_samples(marked), pois=pois)

    def with_poi(self, name: str) -> Self:
        return self.with_pois([Poi(name)] if name else [])

    def testing(self, name: str) -> Self:
        """Return the model with this POI first. One that it does not have takes the place of all."""
        if all(poi.name != name for poi in self.pois):
            return self.with_poi(name)
        return replace(self, pois=sorted(self.pois, key=lambda poi: poi.name != name))
