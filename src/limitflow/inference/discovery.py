"""The test of the background-only hypothesis."""

from dataclasses import dataclass, field, replace
from math import exp, inf, log, pi, sqrt
from typing import Any

from limitflow.engine.model import Model
from limitflow.errors import ComputationError
from limitflow.inference.answers import TestResult, toy_fields, unless_blind
from limitflow.inference.choice import discovery_needs_toys, excess_has_few_events
from limitflow.inference.fitting import finite
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import BAND, log_tail, tail, z_value
from limitflow.inference.options import Options
from limitflow.inference.pool import Pool, Sample, until_precise
from limitflow.inference.statistics import TIE
from limitflow.results import OPTIONAL


@dataclass(frozen=True, repr=False, kw_only=True)
class Significance(TestResult):
    """The expected values are those of a signal with POI = 1; None if it is where no background is.

    With toys, `observed_error` is that of `p0`, and `asymptotic` is p0 by the formulae.
    """

    p0: float | None  # None for a blind model; 0 beyond 38σ, where only `z` can be written
    z: float | None
    expected_z: float | None
    expected_p0: float | None
    expected_z_band: tuple[float, ...] | None
    z_error: float | None = field(default=None, metadata=OPTIONAL)
    asymptotic_z: float | None = field(default=None, metadata=OPTIONAL)
    asymptotic_expected_z: float | None = field(default=None, metadata=OPTIONAL)
    is_bound: bool | None = field(default=None, metadata=OPTIONAL)  # no toy in the tail: p0 is an upper bound


def significance(model: Model, **options: Any) -> Significance:
    """Return the p-value of the background and its significance. The keywords are those of `Options`."""
    tested = Hypotheses(model, replace(Options(**options), test_stat="qtilde"))
    q0 = tested.discovery_statistic()
    if q0 == inf:
        raise ComputationError(
            f"{model.layout.origin}: events are seen where the background expects none, so the significance "
            "is infinite. Give the background a yield or an uncertainty there."
        )
    z, median = sqrt(q0), sqrt(tested.signal.rise(0.0)[0])
    band = [max(median + k, 0.0) for k in BAND] if median < inf else None
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if discovery_needs_toys(tested):
        by_toys = _by_toys(tested, q0, band is not None)
        # A mere bound says less than the formulae, unless there are too few events for them.
        if not by_toys[2]["is_bound"] or tested.options.calculator == "toys" or excess_has_few_events(tested):
            z, band, extra = by_toys
            extra["asymptotic_expected_z"] = finite(median)
    expected = band[BAND.index(0)] if band else None
    return Significance(
        p0=unless_blind(model, tail(z)),
        z=unless_blind(model, z),
        expected_z=expected,
        expected_p0=None if expected is None else tail(expected),
        expected_z_band=tuple(band) if band else None,
        active_bounds=tested.active_bounds(tested.observed.fits_near(0.0), tested.signal.fits_near(0.0)),
        **extra,
    )


def _by_toys(
    tested: Hypotheses, q0: float, expected: bool
) -> tuple[float, list[float] | None, dict[str, Any]]:
    """Sample the tail by importance, with toys of the best fit and of the expected signal."""
    truths = [tested.truth(1.0), tested.truth(tested.observed.best)]
    pool = Pool(tested, "q0", [0.0], truths, [1, 2] if q0 > TIE else [1], "discovery")

    def test(sample: Sample, threshold: float) -> tuple[float, float, bool]:
        """Return Z, the relative error of its p-value, and whether Z is only a lower bound."""
        if threshold <= TIE:  # no excess
            return 0.0, 0.0, False
        log_p, influence, bound = sample.tail(0, threshold, 0)
        if bound is not None:
            return z_value(bound), 1.0, True
        return z_value(min(log_p, log(1.0 - 1.0 / sample.toys))), sample.error(influence), False

    def estimate(sample: Sample) -> tuple[tuple[float, float, bool], float]:
        observed = test(sample, q0)
        return observed, observed[1] / 2.0  # p0 to twice `precision`

    def expected_z(threshold: float) -> float:
        z, _, is_bound = test(sample, threshold)
        return max(z, sqrt(threshold) if is_bound else 0.0)  # so far out, the formula has to do

    (z, error, is_bound), sample, precise = until_precise(pool, tested.options, estimate)
    band = sorted(map(expected_z, sample.quantiles(0, 1, [tail(k) for k in BAND]))) if expected else None
    error *= not is_bound
    model, density = tested.model, exp(-0.5 * z * z - 0.5 * log(2.0 * pi) - log_tail(z))
    return (
        z,
        band,
        toy_fields(model, sample, precise, tail(z) * error, tail(sqrt(q0)))
        | {
            "z_error": unless_blind(model, error / density),
            "asymptotic_z": unless_blind(model, sqrt(q0)),
            "is_bound": is_bound,
        },
    )
