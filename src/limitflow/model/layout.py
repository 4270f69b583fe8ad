"""A checked model as flat arrays, with the channels, samples and parameters in pyhf's order.

A *bin* is one observed count. A *sample* is one sample of one channel. A *cell* is one bin of one
sample. Cells are numbered sample by sample.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.problems import Problem
from limitflow.model.constraints import ConstraintTable
from limitflow.model.specification import Poi


@dataclass(frozen=True, slots=True)
class ParameterTable:
    """One entry per parameter, with the model's settings applied."""

    names: tuple[str, ...]  # `name[i]` for per-bin parameters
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


@dataclass(frozen=True, slots=True)
class HistosysTable:
    """One entry per cell that a histosys moves, sorted by cell."""

    cell: Ints
    parameter: Ints
    up: Floats  # hi - nominal
    down: Floats  # nominal - lo


@dataclass(frozen=True, slots=True)
class FactorTable:
    """One entry per cell and parameter that multiplies it as it is, sorted by cell."""

    cell: Ints
    parameter: Ints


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
    parameters: ParameterTable
    constraints: ConstraintTable
    pois: dict[int, Poi]  # by parameter. A background-only model lacks those that it names.
    normsys: NormsysTable
    histosys: HistosysTable
    factors: FactorTable
    notices: tuple[Problem, ...] = ()  # what is accepted, but worth saying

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
        return np.asarray(has_yield)

    def by_channel(self, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Split an array over the bins."""
        return dict(zip(self.channels, np.split(values, self.channel_start[1:-1]), strict=True))
