"""What a model is, in the terms in which people describe one.

    rate[bin] = Σ over samples of  Π(factors) · (nominal + Σ shifts)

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
from limitflow.model.modifiers import Modifier, Numbers
from limitflow.model.sample_arrays import SampleArrays, sample_arrays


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

    @cached_property
    def checked(self) -> tuple[SampleArrays | None, list[Problem]]:
        """Its arrays, unless its problems prevent them, and those problems."""
        return sample_arrays(self.nominal, self.modifiers)

    @cached_property
    def factors(self) -> set[str]:
        """The names of the parameters that multiply it as they are."""
        return {modifier.name for modifier in self.modifiers if modifier.is_factor}

    def times(self, factor: float) -> Self:
        """Multiply the yields, and keep their relative uncertainties."""
        modifiers = [modifier.times(factor) for modifier in self.modifiers]
        return replace(self, nominal=np.multiply(self.nominal, factor), modifiers=modifiers)


def modifier_names(samples: Iterable[Sample]) -> set[str]:
    return {modifier.name for sample in samples for modifier in sample.modifiers}


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    samples: Sequence[Sample]
    observed: Numbers | None  # None only in a faulty model
    binning: Binning | None = None
    is_blind: bool = False  # if so, the counts are placeholders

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
    constraint: Constraint | None = None


@dataclass(frozen=True, slots=True)
class Poi:
    """A parameter of interest, with its value under each reference hypothesis."""

    name: str
    background_only: float = 0.0
    nominal: float = 1.0


@dataclass(eq=False)
class Specification:
    channels: Sequence[Channel]
    pois: Sequence[Poi] = ()  # a test is one of the first, with the others profiled
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    name: str = "measurement"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of parameters, by a label
    #: The pyhf workspace that it was read from, if any. A changed copy has none.
    source: dict[str, Any] | None = field(default=None, init=False)

    @property
    def samples(self) -> list[Sample]:
        return [sample for channel in self.channels for sample in channel.samples]

    @property
    def blind(self) -> tuple[str, ...]:
        return tuple(sorted(channel.name for channel in self.channels if channel.is_blind))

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

    def with_poi(self, name: str) -> Self:
        """Return the model with this one POI, and with the samples that it scales as the signal."""

        def marked(sample: Sample) -> Sample:
            is_scaled = name in sample.factors
            return sample if sample.is_signal == is_scaled else replace(sample, is_signal=is_scaled)

        return replace(self.with_samples(marked), pois=[Poi(name)] if name else [])
