"""The ways in which a parameter acts on a sample, by their names in HistFactory.

Modifiers of one name follow one parameter, or one set of them. Samples share modifiers, so none is changed
in place. They are not frozen only because that would double the time to read a large model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf
from typing import ClassVar, TypeAlias

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import NORMAL, POISSON, Constraint

#: One number for each bin.
Numbers: TypeAlias = Sequence[float] | Floats

#: Stands for no upper bound where a file must give one.
FAR = 1e6


@dataclass(slots=True)
class Modifier:
    """The class variables say what its parameter is like, unless the model has settings for that."""

    name: str
    kind: ClassVar[str]
    is_factor: ClassVar[bool] = True  # whether the parameter multiplies the yield as it is
    is_per_bin: ClassVar[bool] = False
    start: ClassVar[float] = 1.0
    # pyhf stops factors at 10. Nobody chose that for their analysis, so it is left out.
    bounds: ClassVar[tuple[float, float]] = (0.0, inf)
    constraint: ClassVar[Constraint | None] = None

    def times(self, factor: float) -> "Modifier":
        """Return the same relative effect on a sample whose yields are multiplied by `factor`."""
        return self

    def widened(self, factor: float, nominal: Numbers) -> "Modifier":
        """Return an uncertainty that is `factor` times as large."""
        return self


class Normfactor(Modifier):
    """A factor on all bins: a free parameter, or a formula of this name."""

    kind = "normfactor"


class FormulaInput(Modifier):
    """It stands for a parameter that only formulas use, and is on no sample."""

    kind, bounds = "normfactor", (-inf, inf)


class Lumi(Modifier):
    """A factor on all bins, whose constraint the settings give."""

    kind, constraint = "lumi", NORMAL


class Shapefactor(Modifier):
    """A free factor on each bin. Channels that share the name share the factors, bin by bin."""

    kind, is_per_bin = "shapefactor", True


@dataclass(slots=True)
class BinUncertainty(Modifier):
    """A constrained factor on each bin."""

    errors: Numbers  # in events
    is_per_bin, bounds = True, (1e-10, inf)

    def times(self, factor: float) -> Modifier:
        return replace(self, errors=np.multiply(self.errors, factor))

    def widened(self, factor: float, nominal: Numbers) -> Modifier:
        return self.times(factor)


class Shapesys(BinUncertainty):
    """It belongs to one sample."""

    kind, constraint = "shapesys", POISSON


class Staterror(BinUncertainty):
    """The samples of a channel share it, and their errors add in quadrature."""

    kind, constraint = "staterror", NORMAL


@dataclass(slots=True)
class Normsys(Modifier):
    """A factor on all bins, which is `up` at +1σ and `down` at -1σ."""

    up: float
    down: float
    is_lognormal: bool = False  # whether it interpolates as Combine's lnN does
    kind, is_factor, start, bounds, constraint = "normsys", False, 0.0, (-5.0, 5.0), NORMAL

    def widened(self, factor: float, nominal: Numbers) -> Modifier:
        up, down = (side**factor if side > 0 else side for side in (self.up, self.down))
        return replace(self, up=up, down=down)


@dataclass(slots=True)
class Histosys(Modifier):
    """A shift of each bin, to the yields `up` at +1σ and `down` at -1σ."""

    up: Numbers
    down: Numbers
    width: float = 1.0  # up to this α, the two sides are blended
    kind, is_factor, start, bounds, constraint = "histosys", False, 0.0, (-5.0, 5.0), NORMAL

    def times(self, factor: float) -> Modifier:
        return replace(self, up=np.multiply(self.up, factor), down=np.multiply(self.down, factor))

    def widened(self, factor: float, nominal: Numbers) -> Modifier:
        if not len(self.up) == len(self.down) == len(nominal):  # left for the checks to find
            return self
        centre, sides = np.asarray(nominal), np.array([self.up, self.down])
        up, down = centre + factor * (sides - centre)
        return replace(self, up=up, down=down)


class McTerm(StrEnum):
    NONE = "none"
    SHARED = "shared"  # one Gaussian for all samples of the bin that say so
    GAUSSIAN = "gaussian"
    POISSON = "poisson"


@dataclass(slots=True)
class McStatistics(BinUncertainty):
    """Combine's autoMCStats. A Gaussian term adds α · √Σ(factors · error)² to its bin.

    A Poisson term multiplies the yield by its number of events over the simulated number.
    """

    terms: Sequence[McTerm]  # of each bin
    kind, is_factor, start, bounds, constraint = "mc_statistics", False, 0.0, (-7.0, 7.0), NORMAL

    def parameter_names(self, sample: str) -> list[str]:
        """Return Combine's name for the term of each bin, or "" where it has none."""
        return [
            f"{self.name}_bin{index}{'' if term == McTerm.SHARED else '_' + sample}"
            if term != McTerm.NONE and error > 0.0
            else ""
            for index, (term, error) in enumerate(zip(self.terms, self.errors, strict=False))
        ]


#: In the order in which pyhf numbers their parameters.
MODIFIERS: tuple[type[Modifier], ...] = (
    Histosys,
    Lumi,
    Normfactor,
    Normsys,
    FormulaInput,
    Shapefactor,
    Shapesys,
    Staterror,
    McStatistics,
)
