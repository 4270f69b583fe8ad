"""The results of fits, scans and intervals, and of their tests on toys."""

from dataclasses import astuple, dataclass, field, fields
from itertools import product
from math import inf
from typing import Any

import numpy as np

from limitflow.results.base import Calculated, Fitted, Result, Rows, Tabular, bounds_remarks, optional, show
from limitflow.results.hypothesis_tests import Sampling


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    error: float | None  # 0 if fixed; None where the curvature gives no error
    at_bound: bool
    fixed: bool
    minos: tuple[float | None, float | None] | None = optional()  # None stands for no end


class FitResult(Result):
    poi: str | None
    twice_nll: float
    converged: bool
    parameters: dict[str, Estimate]
    active_bounds: tuple[str, ...] = ()
    shapes: dict[str, str] | None = optional()  # that the envelopes have chosen, by their index
    fits_on_one_line = True

    def remarks(self) -> list[str]:
        chosen = [f"The envelope {index} takes {shape}." for index, shape in (self.shapes or {}).items()]
        return [*chosen, *bounds_remarks(self.active_bounds)]

    def rows(self) -> Rows:
        has_minos = any(estimate.minos for estimate in self.parameters.values())
        rows: Rows = [("parameter", "value", "error", "minos" * has_minos, "")]
        for name, estimate in sorted(self.parameters.items(), key=lambda item: item[0] != self.poi):
            minos = " ".join("open" if end is None else f"{end:+.4g}" for end in estimate.minos or ())
            note = "fixed" if estimate.fixed else "at bound" if estimate.at_bound else ""
            rows.append((name, show(estimate.value), show(estimate.error), minos, note))
        return [*rows, ("twice_nll", f"{self.twice_nll:.5f}")]


class Scan(Tabular, Fitted):
    """With two names, `values` holds both axes and `delta_twice_nll[i][j]` belongs to their i and j.

    A point at which the data are impossible has None.
    """

    names: tuple[str, ...]
    values: list[Any]
    delta_twice_nll: list[Any]
    best: tuple[float, ...]
    interval: tuple[float, float] | None  # by MINOS, for one name

    def table(self) -> list[tuple[Any, ...]]:
        axes = [self.values] if len(self.names) == 1 else self.values
        deltas = np.array(self.delta_twice_nll, object).ravel()
        rows = [(*point, delta) for point, delta in zip(product(*axes), deltas, strict=True)]
        return [(*self.names, "delta_twice_nll"), *rows]


@dataclass(frozen=True, slots=True)
class WilksCheck:
    """The coverage of MINOS, with the true POI at each end of the observed interval and at the best fit."""

    trusted: bool
    mus: tuple[float, ...]
    coverage: tuple[float, ...]
    allowed: tuple[float, float]  # the range of coverage that passes
    toys: int

    @property
    def verdict(self) -> str:
        found = f"it covers {min(self.coverage):.1%} to {max(self.coverage):.1%} near the data"
        low, high = self.allowed
        return (
            f"MINOS {'can' if self.trusted else 'cannot'} be trusted: {found}; {low:.1%} to {high:.1%} passes"
        )


class Interval(Calculated):
    """`curve` is what the ends were read from at `mus`: -2 Δ ln L, the p-value or the posterior density."""

    poi: str
    cl: float
    method: str  # the one that was used, never "auto"
    best: float
    lower: float | None  # None is the open end of a one-sided interval
    upper: float | None
    blind: bool  # the hidden counts were replaced by the background, so the interval is an expected one
    #: `lower` and `upper` are the outer ends. An empty interval has no piece, and both ends on a bound.
    pieces: list[tuple[float | None, float | None]] = field(default_factory=list)
    tails: tuple[float, float] | None = optional()
    lower_error: float | None = optional()  # Monte Carlo
    upper_error: float | None = optional()
    wilks: WilksCheck | None = optional()
    prior: str | None = optional()
    priors: dict[str, list[float]] | None = optional()
    nuisance_prior: str | None = optional()
    nuisance_priors: dict[str, list[float]] | None = optional()
    sampling: Sampling | None = optional()
    mus: tuple[float, ...] = ()
    curve: tuple[float, ...] = ()
    unlisted = ("pieces", "mus", "curve", "wilks", "calculator")

    @property
    def shown_pieces(self) -> str:
        ends = ((-inf if low is None else low, inf if high is None else high) for low, high in self.pieces)
        return " and ".join(f"[{show(low)}, {show(high)}]" for low, high in ends) or "empty"

    def rows(self) -> Rows:
        rows = [row for row in super().rows() if row != ("blind", "False")]
        if len(self.pieces) > 1 or (self.tails and not self.pieces):
            rows.append(("pieces", self.shown_pieces))
        return [*rows, ("wilks", self.wilks.verdict)] if self.wilks else rows


Contours = tuple[tuple[tuple[float, float], ...], ...]  # closed lines


@dataclass(frozen=True, slots=True)
class RegionProjection:
    names: tuple[str, str]
    contours: Contours


class ConfidenceRegion(Fitted):
    """A confidence region of some parameters. `lower` and `upper` are its extent in each."""

    names: tuple[str, ...]
    method: str
    cl: float
    best: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    contours: Contours  # only with two parameters
    projections: list[RegionProjection] | None = optional()  # with more
    nuisances: str | None = optional()  # this and the rest belong to a construction
    toys: int | None = optional()
    failed_toys: int | None = optional()
    beta: float | None = optional()
    search: str | None = optional()
    failed_data: list[list[float]] | None = optional()
    fits_on_one_line = True

    def rows(self) -> Rows:
        extents = zip(self.names, self.best, self.lower, self.upper, strict=True)
        header = (f"{self.method}, {100 * self.cl:g}%", "best", "from", "to")
        how = [(f"{self.nuisances}, {self.toys} toys. {self.search or ''}",)] if self.toys else []
        return [header, *(tuple(map(show, row)) for row in extents), *how]


@dataclass(frozen=True, slots=True)
class Covered:
    mu: float
    true: dict[str, float]  # the nuisance parameters that were chosen
    coverage: float
    error: float


class Coverage(Tabular, Fitted):
    poi: str
    method: str
    nuisances: str | None
    cl: float
    points: list[Covered]
    wilks: WilksCheck
    toys: int  # at each point
    failed_toys: int

    def table(self) -> list[tuple[Any, ...]]:
        header = (self.poi, *self.points[0].true, "coverage", "error")
        return [
            header,
            *((point.mu, *point.true.values(), point.coverage, point.error) for point in self.points),
        ]

    def rows(self) -> Rows:
        return [*super().rows(), (f"{self.method}, nominally {self.cl:.2%}",), (self.wilks.verdict,)]


@dataclass(frozen=True, slots=True)
class Universe:
    """The fits to the toys of one true configuration."""

    mu: float
    configuration: str
    true: dict[str, float]  # the nuisance parameters that were moved on purpose
    bias: float
    bias_error: float
    spread: float  # the standard deviation of the fitted POI
    quantiles: tuple[float, ...]  # of the fitted POI, at 16%, 50% and 84%
    pull_mean: float | None  # of (fitted - true) / error
    pull_width: float | None
    without_error: int  # toys that have no pull, since the curvature gives no error


class EnsembleTest(Tabular, Fitted):
    poi: str
    ensembles: list[Universe]
    toys: int  # in each ensemble
    failed_toys: int

    def table(self) -> list[tuple[Any, ...]]:
        keys = ("configuration", "bias", "bias_error", "spread", "pull_mean", "pull_width", "without_error")
        return [
            (self.poi, *keys),
            *((entry.mu, *(getattr(entry, key) for key in keys)) for entry in self.ensembles),
        ]


@dataclass(frozen=True, slots=True)
class Configuration:
    name: str
    true: dict[str, float]  # the nuisance parameters that were moved on purpose
    shift: float  # of the fitted POI, on Asimov data


class Bracket(Calculated):
    """An interval that covers in each of some configurations of the nuisance parameters."""

    poi: str
    cl: float
    best: float
    lower: float
    upper: float
    fitted_only: tuple[float, float]  # the interval if they are as fitted
    systematic: tuple[float, float]  # down and up: how far the truth can be from where the fit points
    configurations: list[Configuration]
    lower_error: float
    upper_error: float
    is_empty: bool
    unlisted = ("configurations", "calculator")

    def rows(self) -> Rows:
        shifts = [(f"shift, {own.name}", f"{own.shift:+.4g}") for own in self.configurations]
        return [*(row for row in super().rows() if row != ("is_empty", "False")), *shifts]


@dataclass(frozen=True, slots=True)
class Marginal:
    mean: float
    std: float
    median: float
    lower: float  # of the central interval
    upper: float
    error: float  # Monte Carlo, of either end


class JointPosterior(Tabular, Fitted):
    cl: float
    marginals: dict[str, Marginal]
    correlations: list[list[float]]
    sampling: Sampling
    posterior: dict[str, list[list[float]]]  # each parameter's draws, by chain
    blind: bool

    def table(self) -> list[tuple[Any, ...]]:
        header = ("parameter", *(own.name for own in fields(Marginal)))
        return [header, *((name, *astuple(own)) for name, own in self.marginals.items())]

    def remarks(self) -> list[str]:
        mixing = f"R-hat is {self.sampling.r_hat:.2f}, from {self.sampling.samples} samples."
        return [f"Central {100 * self.cl:g}% intervals. {mixing}", *super().remarks()]


@dataclass(frozen=True, slots=True)
class ShapeBias:
    generated: str
    fitted: str
    mean_pull: float
    mean_pull_error: float
    pull_width: float
    spurious_signal: float  # in units of the POI
    error: float | None  # of the POI, in that fit


class Bias(Tabular):
    poi: str
    true_value: float
    pairs: list[ShapeBias]
    toys: int
    failed_toys: int

    def table(self) -> list[tuple[Any, ...]]:
        return [tuple(own.name for own in fields(ShapeBias)), *map(astuple, self.pairs)]
