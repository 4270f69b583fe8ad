"""The results of hypothesis tests and limits. Observed values are None for a blind model."""

from dataclasses import dataclass
from typing import Any

from limitflow.results.base import Calculated, Fitted, Rows, Tabular, optional, show

#: From this significance on, a search is told that it could be a measurement.
PLAIN_SIGNAL = 5.0
_MOST_PRINTED = 10  # points of a power curve


class CLs(Calculated):
    mu: float
    observed: float | None
    expected: tuple[float, ...]  # from -2σ to +2σ
    clsb: float | None
    clb: float | None
    expected_clsb: float  # the median p-value of this signal, if there is only background
    expected_error: tuple[float, ...] | None = optional()
    asymptotic_expected: tuple[float, ...] | None = optional()
    is_bound: bool | None = optional()  # no toy in the tail: the observed value is an upper bound


@dataclass(frozen=True, slots=True)
class Sampling:
    """How well Markov chains mixed. The last two figures are those of the slowest nuisance parameter."""

    chains: int
    samples: int
    r_hat: float
    effective_samples: float | None


class UpperLimit(Calculated):
    poi: str
    cl: float
    method: str
    observed: float | None
    expected: tuple[float | None, ...]  # from -2σ to +2σ. None is a limit that does not exist.
    expected_error: tuple[float, ...] | None = optional()
    asymptotic_expected: tuple[float | None, ...] | None = optional()
    prior: str | None = optional()
    priors: dict[str, float] | None = optional()  # the observed limit under each standard prior
    nuisance_prior: str | None = optional()
    nuisance_priors: dict[str, float] | None = optional()  # likewise, with `robustness`
    sampling: Sampling | None = optional()
    is_bound = False  # unlike a CLs value


def by_formulae(result: CLs | UpperLimit) -> tuple[float | None, float | None]:
    """Return the observed and the median expected value by the asymptotic formulae."""
    if result.calculator == "asymptotic":
        return result.observed, result.expected[2]
    return result.asymptotic, result.asymptotic_expected[2] if result.asymptotic_expected else None


class CLsCurve(Fitted):
    poi: str
    mus: list[float]
    observed: list[float] | None
    expected: list[list[float]]  # five curves
    cl: float
    calculator: str


class ToyDistributions(Fitted):
    """The probability of each bin of the statistic. The first bin includes its spike at zero."""

    mu: float
    test_stat: str
    edges: list[float]
    signal: list[float]
    background: list[float]
    signal_asymptotic: list[float]
    background_asymptotic: list[float]
    observed: float | None


class Significance(Calculated):
    """The expected values are those of the nominal signal; None if it is where no background is.

    With toys, `observed_error` is that of `p0`, and `asymptotic` is p0 by the formulae.
    """

    p0: float | None  # 0 beyond 38σ, where only `z` can be written
    z: float | None
    expected_z: float | None
    expected_p0: float | None
    expected_z_band: tuple[float, ...] | None
    z_error: float | None = optional()
    asymptotic_z: float | None = optional()
    asymptotic_expected_z: float | None = optional()
    is_bound: bool | None = optional()  # no toy in the tail: p0 is an upper bound


@dataclass(frozen=True, slots=True)
class PowerCurve:
    claim: str  # evidence, discovery or exclusion
    luminosity: float  # as a multiple of the present one
    reach: float | None  # the signal with an even chance; None if there is none
    calculator: str
    mus: list[float]
    power: list[float]
    reach_error: float | None = optional()  # Monte Carlo
    errors: list[float] | None = optional()


class Power(Tabular, Fitted):
    poi: str
    cl: float
    curves: list[PowerCurve]
    nominal: float
    luminosity_needed: dict[str, float | None]  # for an even chance with that signal; None if none suffices
    luminosity_error: dict[str, float]  # of those that are from toys

    def table(self) -> list[tuple[Any, ...]]:
        points = (
            (own.claim, own.luminosity, *point)
            for own in self.curves
            for point in zip(own.mus, own.power, strict=True)
        )
        return [("claim", "luminosity", self.poi, "power"), *points]

    def rows(self) -> Rows:
        reaches = ((own.claim, own.luminosity, own.reach, own.calculator) for own in self.curves)
        needed = (
            (claim, "never" if scale is None else f"{scale:.3g}", show(self.nominal), "luminosity needed")
            for claim, scale in self.luminosity_needed.items()
        )
        summary = [("claim", "luminosity", "reach", ""), *(tuple(map(show, row)) for row in reaches), *needed]
        is_short = max(len(own.mus) for own in self.curves) <= _MOST_PRINTED
        return [*super().rows(), (), *summary] if is_short else summary


class GlobalSignificance(Fitted):
    most_significant: str | None  # the point with the largest q0
    local_p: float  # as `significance` gives it
    local_z: float
    global_p: float  # the fraction of toys with as large a q0 anywhere
    global_p_error: float
    global_z: float
    is_bound: bool  # no toy reached the data: global_p is a 95% upper bound, and global_z a lower one
    trials_factor: float | None  # global over local p; from the formula if the toys give only a bound
    upcrossings: float | None  # their mean number in the toys, along one axis
    gross_vitells_p: float | None  # None with three or more axes
    gross_vitells_z: float | None
    toys: int
    failed_toys: int
    failed_data: list[list[float]] | None = optional()
    fits_on_one_line = True

    @property
    def headline(self) -> str:
        if self.is_bound:
            return f"p < {self.global_p:.2g} (> {self.global_z:.1f}σ)"
        return f"p = {self.global_p:.2g} ({self.global_z:.1f}σ)"
