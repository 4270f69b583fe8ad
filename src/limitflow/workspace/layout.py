"""A checked workspace as flat arrays, in pyhf's order.

A *bin* is one observed count. A *sample* is one sample of one channel. A *cell* is one bin of one
sample. Cells are numbered sample by sample.
"""

from dataclasses import dataclass
from enum import IntEnum

from limitflow.arrays import Bools, Floats, Ints
from limitflow.workspace.problems import Problem


class Constraint(IntEnum):
    NONE = 0
    NORMAL = 1  # Normal(auxdata; value, width)
    POISSON = 2  # Poisson(auxdata; value * width)


@dataclass(frozen=True, slots=True)
class Parameters:
    """One entry per parameter, with the measurement's overrides applied."""

    names: tuple[str, ...]  # `name[i]` for per-bin parameters
    kinds: tuple[str, ...]  # the modifier type; "histosys" where a normsys shares the name
    inits: Floats
    lower: Floats
    upper: Floats
    has_written_bounds: Bools
    fixed: Bools
    constraint: Ints  # values of Constraint
    auxdata: Floats  # 0 where unconstrained
    width: Floats  # sigma or tau; 0 where unconstrained


@dataclass(frozen=True, slots=True)
class Normsys:
    """One entry per normsys that has an effect, sorted by sample."""

    sample: Ints
    parameter: Ints
    hi: Floats
    lo: Floats


@dataclass(frozen=True, slots=True)
class Histosys:
    """One entry per cell that a histosys moves, sorted by cell."""

    cell: Ints
    parameter: Ints
    up: Floats  # hi - nominal
    down: Floats  # nominal - lo


@dataclass(frozen=True, slots=True)
class Factors:
    """One entry per cell and parameter that multiplies it as it is, sorted by cell.

    These are normfactor, lumi, shapesys, staterror and shapefactor.
    """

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
    cell_bin: Ints  # (cells,)
    nominal: Floats  # (cells,)
    parameters: Parameters
    poi: int | None  # None if the measurement names none, or one that a background-only model lacks
    normsys: Normsys
    histosys: Histosys
    factors: Factors
    notices: tuple[Problem, ...] = ()  # what is accepted, but worth saying
