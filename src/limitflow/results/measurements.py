"""The results of measurements, of combinations and of background-only fits."""

from dataclasses import dataclass, field, replace
from math import floor, log10
from typing import Any, Self

from limitflow.results.base import Calculated, Fitted, Result, Rows, Tabular, optional, show
from limitflow.results.fits import Scan

#: As [-down, +up]. None stands for no end.
Errors = tuple[float | None, float | None]
COLUMNS = (
    "value",
    "down",
    "up",
    "stat_down",
    "stat_up",
    "syst_down",
    "syst_up",
    "expected_down",
    "expected_up",
)


@dataclass(frozen=True, slots=True)
class Measured:
    """`stat` holds all constrained parameters at their best fit. `syst` is the rest, in quadrature.

    A group's entry is what holding it takes off the error, likewise.
    """

    value: float | None  # None while it is hidden
    error: Errors
    stat: Errors
    syst: Errors
    expected_error: Errors
    expected_stat: Errors
    expected_syst: Errors
    expected_at: float
    groups: dict[str, Errors]
    pieces: list[Errors] | None = optional()  # of the 68% set, if it has gaps

    @property
    def numbers(self) -> tuple[float | None, ...]:
        """Those of `COLUMNS`."""
        return self.value, *self.error, *self.stat, *self.syst, *self.expected_error


@dataclass(frozen=True, slots=True)
class Unfolded:
    """A spectrum with one POI for each of its bins, in the units of its truth histogram."""

    label: str
    edges: list[float]
    pois: list[str]
    truth: list[float]
    values: list[float] | None
    errors: list[Errors]
    stat: list[Errors]
    covariance: list[list[float | None]]

    def tables(self) -> dict[str, list[tuple[Any, ...]]]:
        columns = zip(
            self.edges, self.edges[1:], self.truth, self.values or (), self.errors, self.stat, strict=False
        )
        rows = [(*numbers, *errors, *stat) for *numbers, errors, stat in columns]
        return {
            "unfolded": [("low", "high", "truth", "value", "down", "up", "stat_down", "stat_up"), *rows],
            "covariance": [
                ("poi", *self.pois),
                *((name, *row) for name, row in zip(self.pois, self.covariance, strict=True)),
            ],
        }


class Measurement(Tabular, Fitted):
    pois: dict[str, Measured]
    correlations: list[list[float | None]]  # in the order of `pois`
    blind: bool = False  # if so, Asimov data stand in for the hidden counts
    spectra: dict[str, Unfolded] = field(default_factory=dict)

    def table(self) -> list[tuple[Any, ...]]:
        return [("poi", *COLUMNS), *((name, *own.numbers) for name, own in self.pois.items())]

    @property
    def expected_width(self) -> float:
        """The mean of the first POI's two expected errors."""
        down, up = next(iter(self.pois.values())).expected_error
        return float("inf") if down is None or up is None else (up - down) / 2

    def breakdown(self) -> list[tuple[Any, ...]]:
        rows = [
            (name, label, *errors) for name, own in self.pois.items() for label, errors in own.groups.items()
        ]
        return [("poi", "group", "down", "up"), *rows]

    def correlation_table(self) -> list[tuple[Any, ...]]:
        return [
            ("poi", *self.pois),
            *((name, *row) for name, row in zip(self.pois, self.correlations, strict=True)),
        ]

    def rows(self) -> Rows:
        rows: Rows = [("poi", "value", "error", "stat", "syst", "expected error")]
        for name, own in self.pois.items():
            errors = map(shown_errors, (own.error, own.stat, own.syst, own.expected_error))
            rows.append((name, "hidden" if own.value is None else show(own.value), *errors))
        if len(self.pois) == 1:
            (own,) = self.pois.values()
            rows += [(), *((label, "", shown_errors(errors)) for label, errors in own.groups.items())]
        return rows

    def remarks(self) -> list[str]:
        gaps = [
            f"The 68% set of {name} is {shown_pieces(own.pieces)}."
            for name, own in self.pois.items()
            if own.pieces
        ]
        return [*gaps, *["Asimov data stand in for the blind counts."] * self.blind, *super().remarks()]

    def hidden(self) -> Self:
        """Return it without the central values."""
        pois = {name: replace(own, value=None, pieces=None) for name, own in self.pois.items()}
        spectra = {name: replace(own, values=None) for name, own in self.spectra.items()}
        bounds = tuple(name for name in self.active_bounds if name not in pois)
        return replace(self, pois=pois, spectra=spectra, active_bounds=bounds)


def shown_errors(errors: Errors) -> str:
    ends = ("open" if own is None else _rounded(abs(own), errors) for own in errors)
    return "−{} +{}".format(*ends)


def shown_value(value: float | None, errors: Errors) -> str:
    centre = "hidden" if value is None else _rounded(value, errors).replace("-", "−")
    return f"{centre} {shown_errors(errors)}"


def _rounded(number: float, errors: Errors) -> str:
    """Keep as many decimals as give the larger error three digits."""
    size = max((abs(own) for own in errors if own), default=abs(number)) or 1.0
    return f"{number:.{max(2 - floor(log10(size)), 0)}f}"


def shown_pieces(pieces: list[Errors]) -> str:
    return " and ".join(f"[{show(lower)}, {show(upper)}]" for lower, upper in pieces)


@dataclass(frozen=True, slots=True)
class Part:
    """One analysis of a combination on its own, or all together."""

    values: dict[str, float]  # of the POIs that it measures
    errors: dict[str, Errors]
    limits: tuple[float | None, float | None] | None = optional()  # observed and expected, asymptotic


class Parts(Tabular, Fitted):
    """`p_value` is that of the parts' compatibility, by Wilks' theorem."""

    parts: dict[str, Part]
    combined: Part
    degrees_of_freedom: int
    p_value: float | None

    def table(self) -> list[tuple[Any, ...]]:
        rows = [
            (name, poi, value, *own.errors[poi], *(own.limits or (None, None)))
            for name, own in (*self.parts.items(), ("combined", self.combined))
            for poi, value in own.values.items()
        ]
        return [("part", "poi", "value", "down", "up", "observed_limit", "expected_limit"), *rows]

    def remarks(self) -> list[str]:
        return [f"Compatibility: p = {show(self.p_value)}", *super().remarks()]


class ModelIndependent(Calculated):
    """Limits on the number of signal events in one channel, and on σ·A·ε in fb."""

    channel: str
    observed: float | None
    background: float
    background_error: float
    s95_observed: float | None
    s95_expected: tuple[float | None, ...]  # from -2σ to +2σ
    visible_cross_section: float | None
    clb: float | None  # at the observed limit
    p0: float | None
    z: float | None


def independent_table(results: list[ModelIndependent]) -> list[tuple[Any, ...]]:
    keys = ("channel", "observed", "background", "background_error", "visible_cross_section", "s95_observed")
    rows = [
        (*(getattr(own, key) for key in keys), *own.s95_expected[1:4], own.clb, own.p0, own.z, own.calculator)
        for own in results
    ]
    return [
        (*keys, "s95_expected_m1", "s95_expected", "s95_expected_p1", "clb", "p0", "z", "calculator"),
        *rows,
    ]


class PoiScan(Result):
    total: Scan
    statistical: Scan  # with the constrained parameters held at their best fit
