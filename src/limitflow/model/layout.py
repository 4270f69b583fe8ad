"""A checked model as flat arrays, with the channels, samples and parameters in pyhf's order.

A *bin* is one observed count. A *sample* is one sample of one channel. A *cell* is one bin of one
sample. Cells are numbered sample by sample.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.problems import Problem
from limitflow.model.constraints import ConstraintTable
from limitflow.model.specification import Poi
from limitflow.model.tape import Tape


@dataclass(frozen=True, slots=True)
class ParameterTable:
    """One entry per parameter, with the model's settings applied."""

    names: tuple[str, ...]  # `name[i]` for per-bin parameters
    stems: tuple[str, ...]  # the name of the modifier
    kinds: tuple[str, ...]  # of the modifier; "histosys" where a normsys shares the name
    inits: Floats
    lower: Floats
    upper: Floats
    has_written_bounds: Bools
    fixed: Bools


@dataclass(frozen=True, slots=True)
class NormsysTable:
    """One entry per normsys that has an effect, sorted by sample."""

    sample: Ints
    parameter: Ints
    hi: Floats
    lo: Floats
    is_lognormal: Bools


@dataclass(frozen=True, slots=True)
class HistosysTable:
    """One entry per cell that a histosys moves, sorted by cell."""

    cell: Ints
    parameter: Ints
    up: Floats  # hi - nominal, or the same of their logarithms
    down: Floats  # nominal - lo
    width: Floats


@dataclass(frozen=True, slots=True)
class FactorTable:
    """One entry per cell and parameter that multiplies it as it is, sorted by cell."""

    cell: Ints
    parameter: Ints


class Envelope(NamedTuple):
    """A choice among shapes, which fits make anew."""

    parameter: int  # it counts them from 0
    shapes: tuple[str, ...]
    own_parameters: tuple[tuple[int, ...], ...]  # of each shape, which nothing else uses
    costs: tuple[int, ...]  # in -2 ln L

    def label(self, number: int) -> str:
        """Return a shape's name if that tells it from the others, and else its formula."""
        named = [own[1] if (own := re.fullmatch(r"(\w+)\([^()]*\)", text)) else text for text in self.shapes]
        counted = [f"{name} with {cost} parameters" for name, cost in zip(named, self.costs, strict=True)]
        return next(
            (own[number] for own in (named, counted) if own.count(own[number]) == 1), self.shapes[number]
        )


class Sweep(NamedTuple):
    """A parameter such as a peak's mass, which fits try at each of some places."""

    parameter: int
    places: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class FormulaTable:
    """The *values* are the parameters, and then the nodes of the tape."""

    tape: Tape
    cell: Ints  # one entry per cell and formula that multiplies it
    value: Ints
    penalty: Ints  # the values whose squares add to -2 ln L
    is_shape: Bools  # of each entry
    envelopes: tuple[Envelope, ...]
    sweeps: tuple[Sweep, ...]

    def choosing(self, numbers: Sequence[float], inputs: int) -> "FormulaTable":
        """Return the same with one shape of each envelope, and without the nodes of the others."""
        given = {own.parameter: number for own, number in zip(self.envelopes, numbers, strict=True)}
        tape, index = self.tape.given(given, inputs)
        tape, kept = tape.pruned(index[np.append(self.value, self.penalty)], inputs)
        return replace(self, tape=tape, value=kept[index[self.value]], penalty=kept[index[self.penalty]])

    def after(self, count: int) -> "FormulaTable":
        """Return the same, for a model with so many more parameters at the front."""
        envelopes = (
            Envelope(k + count, shapes, tuple(tuple(i + count for i in own) for own in owns), costs)
            for k, shapes, owns, costs in self.envelopes
        )
        return replace(
            self,
            tape=replace(self.tape, left=self.tape.left + count, right=self.tape.right + count),
            value=self.value + count,
            penalty=self.penalty + count,
            envelopes=tuple(envelopes),
            sweeps=tuple(Sweep(k + count, places) for k, places in self.sweeps),
        )


@dataclass(frozen=True, slots=True)
class MorphingTable:
    """One entry per sample."""

    floor: Floats  # -inf without one
    keeps_total: Bools
    is_logarithmic: Bools


@dataclass(frozen=True, slots=True)
class McTable:
    """One entry per cell with a Gaussian term of MC statistics, sorted by parameter."""

    cell: Ints
    parameter: Ints
    error: Floats


class Unmasked(NamedTuple):
    """What a layout was before some channels were masked."""

    cell_weight: Floats
    observed: Floats


@dataclass(frozen=True, slots=True)
class Layout:
    origin: str  # names the file, and the point, in messages
    channels: tuple[str, ...]
    channel_start: Ints  # (channels + 1,) the first bin of each channel
    observed: Floats  # (bins,)
    samples: tuple[str, ...]
    sample_channel: Ints  # (samples,)
    sample_start: Ints  # (samples + 1,) the first cell of each sample
    is_signal: Bools  # (samples,)
    cell_bin: Ints  # (cells,)
    nominal: Floats  # (cells,)
    cell_weight: Floats  # (cells,) a constant factor
    parameters: ParameterTable
    constraints: ConstraintTable
    pois: dict[int, Poi]  # by parameter. A background-only model lacks those that it names.
    normsys: NormsysTable
    histosys: HistosysTable
    factors: FactorTable
    formulas: FormulaTable
    morphing: MorphingTable
    mc_statistics: McTable
    notices: tuple[Problem, ...] = ()  # what is accepted, but worth saying
    unmasked: Unmasked | None = None

    @property
    def poi(self) -> int | None:
        """The parameter that a test is about."""
        return next(iter(self.pois), None)

    @property
    def cell_sample(self) -> Ints:
        return np.repeat(np.arange(len(self.samples)), np.diff(self.sample_start))

    def cells_with_yield(self) -> Bools:
        """Say which cells are not zero for all values of the parameters."""
        shapes, has_yield = self.histosys, self.nominal != 0.0
        has_yield[shapes.cell[(shapes.up != 0.0) | (shapes.down != 0.0)]] = True
        has_yield[self.mc_statistics.cell] = True
        return np.asarray(has_yield & (self.cell_weight != 0.0))

    def acting_on(self, cells: Bools) -> Bools:
        """Say which parameters can change the yield of any of these cells."""
        cells, formulas = cells & self.cells_with_yield(), self.formulas
        acts = formulas.tape.needed_for(formulas.value[cells[formulas.cell]], len(self.parameters.names))
        for table in (self.factors, self.histosys, self.mc_statistics):
            acts[table.parameter[cells[table.cell]]] = True
        samples = np.logical_or.reduceat(cells, self.sample_start[:-1])
        acts[self.normsys.parameter[samples[self.normsys.sample]]] = True
        return acts

    def by_channel(self, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Split an array over the bins."""
        return dict(zip(self.channels, np.split(values, self.channel_start[1:-1]), strict=True))
