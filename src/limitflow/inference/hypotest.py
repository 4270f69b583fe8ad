"""Tests of a signal: CLs at one value of the POI or at many, and the statistic's distribution."""

from dataclasses import dataclass, field
from math import exp, inf
from typing import Any

import numpy as np

from limitflow.engine.model import Model
from limitflow.errors import check_range
from limitflow.inference import asymptotic
from limitflow.inference.answers import TestResult, toy_fields, unless_blind
from limitflow.inference.choice import exclusion_needs_toys
from limitflow.inference.exclusion import PValues, ToyTest
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import BAND
from limitflow.inference.options import Options
from limitflow.inference.pool import FIRST_TOYS, Pool, Sample, until_precise
from limitflow.inference.toys import report_failures
from limitflow.results import OPTIONAL, Fitted

_MEDIAN = 1 + BAND.index(0)


@dataclass(frozen=True, repr=False, kw_only=True)
class CLs(TestResult):
    """`expected` runs from -2σ to +2σ. The observed values are None for a blind model."""

    mu: float
    observed: float | None
    expected: tuple[float, ...]
    clsb: float | None
    clb: float | None
    expected_clsb: float  # the median p-value of this signal, if there is only background
    expected_error: tuple[float, ...] | None = field(default=None, metadata=OPTIONAL)
    asymptotic_expected: tuple[float, ...] | None = field(default=None, metadata=OPTIONAL)
    is_bound: bool | None = field(default=None, metadata=OPTIONAL)  # no toy in the tail: an upper bound


@dataclass(frozen=True, repr=False)
class CLsCurve(Fitted):
    poi: str
    mus: list[float]
    observed: list[float] | None
    expected: list[list[float]]  # five curves
    cl: float
    calculator: str


@dataclass(frozen=True, repr=False)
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


def cls(model: Model, *, mu: float = 1.0, **options: Any) -> CLs:
    """Test one value of the POI. The keywords are those of `Options`."""
    check_range("mu", mu, 0, 1e300)
    tested = Hypotheses(model, Options(**options))
    p = formulae = _by_formulae(tested, mu)
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if exclusion_needs_toys(tested):
        test = ToyTest(tested, [mu], [0], "cls")

        def estimate(sample: Sample) -> tuple[PValues, float]:
            p = test.p_values(sample, 0, BAND)
            # `precision` is that of a limit, which varies the less with CLs the smaller that is.
            errors = p.error / np.maximum(2.0, -0.7 * p.log_p(True))
            return p, max(errors[0], errors[_MEDIAN])

        p, sample, precise = until_precise(test.pool, tested.options, estimate, most=10_000)
        for i, bound in enumerate(p.log_bounds):
            if bound is not None:  # over a small CLb, the bound would hide an expected exclusion
                p.log_clsb[i], p.error[i] = min(bound, formulae.log_clsb[i]) if i else bound, 0.0
        errors = np.exp(p.log_p(True)) * p.error
        by_formulae = np.exp(formulae.log_p(True)).tolist()
        extra = toy_fields(model, sample, precise, errors[0], by_formulae[0])
        extra |= {"asymptotic_expected": tuple(by_formulae[1:])}
        extra |= {"expected_error": tuple(errors[1:].tolist()), "is_bound": p.log_bounds[0] is not None}
    values = np.exp(p.log_p(True))
    return CLs(
        mu=mu,
        observed=unless_blind(model, values[0]),
        expected=tuple(np.sort(values[1:]).tolist()),
        clsb=unless_blind(model, exp(p.log_clsb[0])),
        clb=unless_blind(model, exp(p.log_clb[0])),
        expected_clsb=exp(p.log_clsb[_MEDIAN]),
        active_bounds=tested.active_bounds(tested.exclusion_fits([mu], [])),
        **extra,
    )


def _by_formulae(tested: Hypotheses, mu: float) -> PValues:
    rows = [asymptotic.observed_log_p(tested, mu), *(asymptotic.expected_log_p(tested, mu, k) for k in BAND)]
    log_clsb, log_clb = np.array(rows).T
    return PValues(log_clsb, log_clb, np.zeros(len(rows)), ())


def cls_curve(model: Model, *, mus: Any = None, cl: float = 0.95, **options: Any) -> CLsCurve:
    """Return CLs against the POI, by default from zero to beyond every limit."""
    check_range("cl", cl, 0, 1, strict=True)
    tested = Hypotheses(model, Options(**options))
    toys = exclusion_needs_toys(tested)
    if mus is None:
        ends = [asymptotic.expected_limit(tested, 1 - cl, k) for k in BAND]
        ends.append(asymptotic.observed_limit(tested, 1 - cl))
        top = max((end for end in ends if end < inf), default=10.0 * tested.scale)
        mus = 1.15 * top * np.linspace(0.0, 1.0, 16 if toys else 61) ** 1.3
    values = np.sort(np.asarray(mus, float)).tolist()
    for mu in values:
        check_range("mu", mu, 0, 1e300)
    if toys:
        test = ToyTest(tested, values, range(len(values)), "curve")
        sample = test.pool.sample(int(tested.options.toys or FIRST_TOYS))
        report_failures(model, sample.failed_data, 2 * sample.toys)
        tests = [test.p_values(sample, column, BAND) for column in range(len(values))]
    else:
        tests = [_by_formulae(tested, mu) for mu in values]
    curves = np.exp([p.log_p(True) for p in tests]).T
    observed, expected = None if model.blind else curves[0].tolist(), np.sort(curves[1:], axis=0).tolist()
    bounds = tested.active_bounds(tested.exclusion_fits(values, []))
    return CLsCurve(
        tested.name, values, observed, expected, cl, "toys" if toys else "asymptotic", active_bounds=bounds
    )


def toy_distributions(model: Model, *, mu: float = 1.0, bins: int = 40, **options: Any) -> ToyDistributions:
    """Histogram the statistic in plain toys of a signal and of the background, beside the formulae."""
    check_range("mu", mu, 0, 1e300, strict=True)
    tested = Hypotheses(model, Options(**options))
    statistic = tested.options.test_stat
    pool = Pool(tested, statistic, [mu], [tested.truth(mu)], [1], "cls")
    sample = pool.sample(int(tested.options.toys or 2 * FIRST_TOYS))
    report_failures(model, sample.failed_data, 2 * sample.toys, "stand at zero")
    values, observed = np.fmax(sample.statistics[0], 0.0), tested.exclusion_statistic(mu)[0]
    top = max(np.quantile(values[values < inf], 0.998), 0.0 if model.blind else observed, 1.0)
    edges = np.linspace(0.0, 1.05 * top, bins + 1)

    def counted(hypothesis: int) -> list[float]:
        chosen = values[sample.drawn_from == hypothesis]
        return (np.histogram(chosen, edges)[0] / chosen.size).tolist()  # type: ignore[no-any-return]

    q_asimov = tested.background.rise(mu)[0]
    beyond = np.exp([(0.0, 0.0), *(asymptotic.log_p_values(q, q_asimov, statistic) for q in edges[1:])])
    signal, background = (-np.diff(beyond, axis=0)).T.tolist()
    return ToyDistributions(
        mu,
        statistic,
        edges.tolist(),
        counted(1),
        counted(0),
        signal,
        background,
        unless_blind(model, observed),
        active_bounds=tested.active_bounds(tested.exclusion_fits([mu], [])),
    )
