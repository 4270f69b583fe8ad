"""Tests of a signal: CLs at one value of the POI or at many, and the statistic's distribution."""

from collections.abc import Sequence
from math import exp, inf
from typing import Annotated, Any

import numpy as np

from limitflow.engine import LoadedModel
from limitflow.foundation.options import Level, Option, Progress, Threads, public
from limitflow.inference.calculation import (
    Asimov,
    Beta,
    Calculation,
    Calculator,
    Precision,
    Seed,
    Store,
    TestStat,
    Toys,
    TrueNuisances,
)
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.asymptotic_validity import exclusion_needs_toys
from limitflow.inference.calculators.prior_predictive import for_toys
from limitflow.inference.calculators.toy_limits import PValues, ToyTest
from limitflow.inference.calculators.toys import report_failures
from limitflow.inference.calculators.weighted_toys import (
    FIRST_TOYS,
    ToyMixture,
    WeightedToys,
    toy_fields,
    until_precise,
)
from limitflow.inference.calculators.worst_case import settled_beta
from limitflow.inference.calculators.worst_case_tests import WorstCase
from limitflow.inference.hypotheses import Hypotheses, unless_blind
from limitflow.inference.normal import BAND
from limitflow.results.hypothesis_tests import CLs, CLsCurve, ToyDistributions

_MEDIAN = 1 + BAND.index(0)


@public
def cls(
    model: LoadedModel,
    *,
    mu: Annotated[float, Option(within=(0, 1e300))] = 1.0,
    nuisances: TrueNuisances = "plug-in",
    beta: Beta = None,
    calculator: Calculator = "auto",
    test_stat: TestStat = "qtilde",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    store: Store = None,
    threads: Threads = None,
    progress: Progress = None,
) -> CLs:
    """Test one value of the POI.

    CLs = CLs+b / CLb (Read, J. Phys. G 28 (2002) 2693). The statistic is q̃, equation 16 of Cowan, Cranmer,
    Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554, or their q, equation 14.

    Parameters
    ----------
    mu
        The value to test.

    Examples
    --------
    >>> round(cls(load("workspaces/search.json"), mu=2).observed, 3)
    0.019
    """
    options = Calculation(
        calculator, test_stat, asimov, toys, precision, seed, store, threads, progress, nuisances, beta
    )
    return cls_at(Hypotheses(model, options), mu)


def cls_at(tested: Hypotheses, mu: float, alpha: float = 0.05) -> CLs:
    model = tested.model
    p = formulae = _by_formulae(tested, mu)
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if exclusion_needs_toys(tested):
        p, sample, precise, fields = _by_toys(tested, mu, alpha)
        for i, bound in enumerate(p.log_bounds):
            if (
                bound is not None and p.log_cls is None
            ):  # over a small CLb, the bound would hide an expected exclusion
                p.log_clsb[i], p.error[i] = min(bound, formulae.log_clsb[i]) if i else bound, 0.0
        errors = np.exp(p.log_p(True)) * p.error
        by_formulae = np.exp(formulae.log_p(True)).tolist()
        extra = toy_fields(tested, sample, precise, errors[0], by_formulae[0]) | fields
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


def _by_toys(
    tested: Hypotheses, mu: float, alpha: float
) -> tuple[PValues, WeightedToys, bool | None, dict[str, Any]]:
    band = tested.model.band
    if tested.options.is_worst_case:
        search = WorstCase(tested, tested.options.beta or settled_beta(None, alpha))
        return search.exclusion(mu, band, True), search.sample, None, search.fields()
    test = ToyTest(for_toys(tested), [mu - tested.null], [0], "cls")

    def estimate(sample: WeightedToys) -> tuple[PValues, float]:
        p = test.p_values(sample, 0, band)
        # `precision` is that of a limit, which varies the less with CLs the smaller that is.
        errors = p.error / np.maximum(2.0, -0.7 * p.log_p(True))
        return p, max(errors[0], errors[_MEDIAN])

    return *until_precise(test.mixture, tested.options, estimate, most=10_000), {}


def _by_formulae(tested: Hypotheses, mu: float) -> PValues:
    rows = [
        asymptotic.observed_log_p(tested, mu),
        *(asymptotic.expected_log_p(tested, mu, k) for k in tested.model.band),
    ]
    log_clsb, log_clb = np.array(rows).T
    return PValues(log_clsb, log_clb, np.zeros(len(rows)), ())


@public
def cls_curve(
    model: LoadedModel,
    *,
    mus: Annotated[Sequence[float] | None, Option(within=(0, 1e300))] = None,
    cl: Level = 0.95,
    nuisances: TrueNuisances = "plug-in",
    beta: Beta = None,
    calculator: Calculator = "auto",
    test_stat: TestStat = "qtilde",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    seed: Seed = 0,
    store: Store = None,
    threads: Threads = None,
    progress: Progress = None,
) -> CLsCurve:
    """Return CLs, as `cls` defines it, against the POI.

    Parameters
    ----------
    mus
        The values to test. By default they run from no signal to beyond every limit.

    Examples
    --------
    >>> [round(value, 2) for value in cls_curve(load("workspaces/search.json"), mus=[0, 1, 2]).observed]
    [1.0, 0.37, 0.02]
    """
    options = Calculation(
        calculator, test_stat, asimov, toys, 0.02, seed, store, threads, progress, nuisances, beta
    )
    tested = Hypotheses(model, options)
    needs_toys = exclusion_needs_toys(tested)
    if mus is None:
        ends = [asymptotic.expected_limit(tested, 1 - cl, k) for k in tested.model.band]
        ends.append(asymptotic.observed_limit(tested, 1 - cl))
        top = max((end - tested.null for end in ends if end < inf), default=10.0 * tested.scale)
        mus = (tested.null + 1.15 * top * np.linspace(0.0, 1.0, 16 if needs_toys else 61) ** 1.3).tolist()
    values = sorted(map(float, mus))
    if options.is_worst_case:
        tests = [_by_toys(tested, mu, 1.0 - cl)[0] for mu in values]
    elif needs_toys:
        test = ToyTest(for_toys(tested), [mu - tested.null for mu in values], range(len(values)), "curve")
        sample = test.mixture.sample(toys or FIRST_TOYS)
        report_failures(model, sample.failed_data, 2 * sample.toys)
        tests = [test.p_values(sample, column, model.band) for column in range(len(values))]
    else:
        tests = [_by_formulae(tested, mu) for mu in values]
    curves = np.exp([p.log_p(True) for p in tests]).T
    observed, expected = None if model.blind else curves[0].tolist(), np.sort(curves[1:], axis=0).tolist()
    bounds = tested.active_bounds(tested.exclusion_fits(values, []))
    return CLsCurve(
        tested.name,
        values,
        observed,
        expected,
        cl,
        "toys" if needs_toys else "asymptotic",
        active_bounds=bounds,
    )


@public
def toy_distributions(
    model: LoadedModel,
    *,
    mu: Annotated[float, Option(between=(0, 1e300))] = 1.0,
    bins: Annotated[int, Option(within=(1, 10**5))] = 40,
    test_stat: TestStat = "qtilde",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    seed: Seed = 0,
    store: Store = None,
    threads: Threads = None,
    progress: Progress = None,
) -> ToyDistributions:
    """Compare the test statistic in toys with the asymptotic formulae.

    Those are in sections 3.6 and 3.7 of Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554.

    Parameters
    ----------
    mu
        The value of the POI that is tested, and that signal toys have.
    bins
        The number of bins of the statistic.

    Examples
    --------
    >>> len(toy_distributions(load("workspaces/search.json"), bins=10, toys=100).signal)
    10
    """
    options = Calculation(
        "toys", test_stat, asimov, toys, seed=seed, store=store, threads=threads, progress=progress
    )
    tested = Hypotheses(model, options)
    statistic = tested.statistic
    mixture = ToyMixture(tested, statistic, [mu], [tested.truth(mu)], [1], "cls")
    sample = mixture.sample(toys or 2 * FIRST_TOYS)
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
        test_stat,
        edges.tolist(),
        counted(1),
        counted(0),
        signal,
        background,
        unless_blind(model, observed),
        active_bounds=tested.active_bounds(tested.exclusion_fits([mu], [])),
    )
