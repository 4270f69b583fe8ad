"""What a datacard says. A `place` names the line that said it."""

from dataclasses import dataclass, field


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


@dataclass(frozen=True, slots=True)
class Effect:
    """One entry of a nuisance line."""

    place: str
    name: str
    kind: str  # as Combine spells it, such as "lnN" or "shape?"
    column: Column
    value: float
    down: float | None  # of an entry `down/value`
    template: str  # what $SYSTEMATIC stands for, which renaming leaves as it is
    events: float = 0.0  # the N of gmN


@dataclass(frozen=True, slots=True)
class RateParam:
    place: str
    name: str
    columns: tuple[Column, ...]
    init: float
    bounds: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Param:
    """A Gaussian constraint, with a width on each side."""

    place: str
    mean: float
    down: float
    up: float
    bounds: tuple[float, float] | None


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
    effects: list[Effect] = field(default_factory=list)
    rate_params: list[RateParam] = field(default_factory=list)
    params: dict[str, Param] = field(default_factory=dict)
    mc_statistics: dict[str, AutoMCStats] = field(default_factory=dict)  # by channel
    groups: dict[str, dict[str, str]] = field(default_factory=dict)  # the place of each member
    frozen: set[str] = field(default_factory=set)
    places: dict[str, str] = field(default_factory=dict)  # of lines such as `rate` and `kmax`
    declared: dict[str, float] = field(default_factory=dict)  # imax, jmax and kmax, unless they are `*`

    @property
    def names(self) -> set[str]:
        """The names of the parameters."""
        return {effect.name for effect in self.effects} | {factor.name for factor in self.rate_params}
