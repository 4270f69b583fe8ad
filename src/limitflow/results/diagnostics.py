"""The results of the diagnostics of a fit."""

from dataclasses import dataclass, field
from typing import Any

from limitflow.results.base import Calculated, Fitted, Result, Rows, Tabular, optional, show


@dataclass(frozen=True, slots=True)
class Pull:
    value: float
    error: float | None  # None where the curvature gives none
    pull: float | None  # (value - centre) / width of the constraint; None without one
    constraint: float | None  # error / width of the constraint
    kind: str
    at_bound: bool


class Pulls(Tabular, Fitted):
    pulls: dict[str, Pull]

    def table(self) -> list[tuple[Any, ...]]:
        rows = [
            (name, entry.value, entry.error, entry.pull, entry.constraint, "at bound" * entry.at_bound)
            for name, entry in self.pulls.items()
        ]
        return [("parameter", "value", "error", "pull", "constraint", "note"), *rows]


class Correlations(Tabular, Fitted):
    names: list[str]
    matrix: list[list[float]]

    def table(self) -> list[tuple[Any, ...]]:
        """List the pairs, the strongest first."""
        pairs = [
            (self.names[j], name, self.matrix[i][j]) for i, name in enumerate(self.names) for j in range(i)
        ]
        return [("first", "second", "correlation"), *sorted(pairs, key=lambda pair: -abs(pair[2]))]


class Impact(Result):
    """Shifts of the POI. A free factor has no constraint, so its pre-fit and global ones are 0.

    A shift is None if the parameter's error has no end, or the refit no minimum.
    """

    up: float | None  # with the parameter held one post-fit error above its best value
    down: float | None
    prefit_up: float | None  # the same with the width of its constraint
    prefit_down: float | None
    global_: float | None = field(metadata={"alias": "global"})  # for +1σ of its auxiliary datum
    pull: float | None
    constraint: float | None
    refitted: bool  # False if the shifts are estimates from the covariance

    def __getitem__(self, key: str) -> Any:
        """Give the JSON keys too, since Python reserves the word `global`."""
        return getattr(self, key)


setattr(Impact, "global", property(lambda impact: impact.global_))


class Impacts(Tabular, Fitted):
    """The impacts, largest first, and parts of the POI's error. None stands for an undefined error."""

    poi: str
    value: float | None  # None while it is hidden
    error: float | None
    statistical: float | None  # the error with all constrained parameters held
    systematic: float | None  # the rest, in quadrature
    groups: dict[str, float | None]  # what holding a group takes off the error, in quadrature
    global_groups: dict[str, float]  # a group's global impacts, in quadrature
    impacts: dict[str, Impact]

    def table(self) -> list[tuple[Any, ...]]:
        keys = ("up", "down", "prefit_up", "prefit_down", "global", "pull", "constraint")
        rows = [(name, *(entry[key] for key in keys)) for name, entry in self.impacts.items()]
        return [("parameter", *keys), *rows]

    def rows(self) -> Rows:
        parts = {"error": self.error, "statistical": self.statistical, "systematic": self.systematic}
        return [
            *super().rows(),
            (),
            ("group", "error", "global"),
            *((label, show(error), show(self.global_groups[label])) for label, error in self.groups.items()),
            (),
            *((name, show(value)) for name, value in [(self.poi, self.value), *parts.items()]),
        ]


class ImpactsByPoi(Result):
    pois: dict[str, Impacts]

    def each(self) -> dict[str | None, Result]:
        return {name: own for name, own in self.pois.items()}  # noqa: C416 (for the wider type)

    def rows(self) -> Rows:
        return [row for name, own in self.pois.items() for row in (*[()], (name,), *own.rows())][1:]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str  # second minimum, degenerate, at bound, pull, constraint, one-sided
    parameters: list[str]
    message: str


class Findings(Tabular, Fitted):
    findings: list[Finding]

    def table(self) -> list[tuple[Any, ...]]:
        return [("kind", "finding"), *((finding.kind, finding.message) for finding in self.findings)]

    def rows(self) -> Rows:
        return super().rows() if self.findings else [("Nothing stands out.",)]


class GoodnessOfFit(Calculated):
    statistic: float  # -2 ln(L / L of the saturated model)
    degrees_of_freedom: int
    p_value: float | None  # None if no degree of freedom is left
    is_bound: bool | None = optional()  # no toy in the tail: an upper bound
    edges: list[float] | None = optional()  # of a histogram of the toys
    density: list[float] | None = optional()
    unlisted = ("edges", "density")


class Injection(Tabular, Fitted):
    """The 95% CLs limit and the significance are asymptotic."""

    poi: str
    injected: list[float]
    fitted: list[float]
    error: list[float | None]
    limit: list[float | None]
    z: list[float | None]

    def table(self) -> list[tuple[Any, ...]]:
        columns = (self.injected, self.fitted, self.error, self.limit, self.z)
        return [("injected", "fitted", "error", "limit", "z"), *zip(*columns, strict=True)]


@dataclass(frozen=True, slots=True)
class Strength:
    value: float
    down: float | None  # to the ends of the MINOS interval; None if it has no end
    up: float | None


class PerChannel(Tabular, Fitted):
    poi: str
    combined: Strength
    channels: dict[str, Strength]
    p_value: float | None  # asymptotic, that all channels share one value; None if blind

    def table(self) -> list[tuple[Any, ...]]:
        entries = [*self.channels.items(), ("combined", self.combined)]
        return [
            ("channel", self.poi, "down", "up"),
            *((name, entry.value, entry.down, entry.up) for name, entry in entries),
        ]

    def rows(self) -> Rows:
        return [*super().rows(), ("p-value", show(self.p_value))]
