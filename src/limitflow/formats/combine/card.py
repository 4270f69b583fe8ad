"""What a datacard says. A `place` names the line that said it."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    channel: str
    process: str
    is_signal: bool
    rate: float  # -1 asks for the total of the histogram

    def __str__(self) -> str:
        return f"'{self.process}' in '{self.channel}'"


@dataclass(frozen=True, slots=True)
class Shapes:
    """Where histograms are, as patterns. The file is "FAKE" for a counting channel."""

    place: str
    file: str
    nominal: str = ""
    varied: str = ""


class Effect(NamedTuple):
    """One entry of a nuisance line: `value`, or `down/value`."""

    value: float
    down: float | None = None
    template: str = ""  # what $SYSTEMATIC stands for, which renaming leaves as it is

    @property
    def sides(self) -> tuple[float, float]:
        """The factors at -1σ and at +1σ."""
        return 1.0 / self.value if self.down is None else self.down, self.value


@dataclass(slots=True)
class Nuisance:
    """A line with an entry for each column. Those without an effect are left out."""

    place: str
    name: str
    kind: str  # as Combine spells it, such as "lnN" or "shape?"
    effects: dict[Column, Effect] = field(default_factory=dict)
    arguments: tuple[float, ...] = ()  # the numbers before the entries, such as the N of gmN


@dataclass(slots=True)
class Param:
    """A Gaussian constraint, with a width on each side."""

    place: str
    name: str
    mean: float
    down: float
    up: float
    bounds: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Definition:
    """What a rateParam, an extArg or a constr gives its name: a start and a range, or else a formula."""

    place: str = field(compare=False)
    start: float = 0.0
    bounds: tuple[float, float] | None = None
    is_constant: bool = False
    formula: str | None = None


@dataclass(frozen=True, slots=True)
class AutoMCStats:
    threshold: float  # negative for no MC uncertainties
    include_signal: bool
    splits_rate: bool


@dataclass(slots=True)
class Card:
    columns: list[Column] = field(default_factory=list)
    channels: dict[str, list[Column]] = field(default_factory=dict)  # the same columns, by channel
    processes: dict[str, bool] = field(default_factory=dict)  # whether each is signal
    observed: dict[str, float] = field(default_factory=dict)  # by channel; -1 asks for the histogram
    shapes: dict[tuple[str, str], Shapes] = field(default_factory=dict)  # by process and channel
    constrained: list[Nuisance | Param] = field(default_factory=list)  # in the order of their lines
    #: By channel and process.
    rate_params: dict[tuple[str, str], list[tuple[str, Definition]]] = field(default_factory=dict)
    external: dict[str, Definition] = field(default_factory=dict)  # extArg
    penalties: dict[str, Definition] = field(default_factory=dict)  # constr, in units of its width
    flat: set[str] = field(default_factory=set)
    mc_statistics: dict[str, AutoMCStats] = field(default_factory=dict)  # by channel
    groups: dict[str, dict[str, str]] = field(default_factory=dict)  # the place of each member
    frozen: set[str] = field(default_factory=set)
    places: dict[str, str] = field(default_factory=dict)  # of lines such as `rate` and `kmax`
    declared: dict[str, float] = field(default_factory=dict)  # imax, jmax and kmax, unless they are `*`

    @property
    def nuisances(self) -> list[Nuisance]:
        return [line for line in self.constrained if isinstance(line, Nuisance)]

    @property
    def free_names(self) -> set[str]:
        """The names that rateParam, extArg and flatParam lines give."""
        return {name for own in self.rate_params.values() for name, _ in own} | {*self.external, *self.flat}

    @property
    def names(self) -> set[str]:
        return self.free_names | {line.name for line in self.constrained} | self.penalties.keys()
