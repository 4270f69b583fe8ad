"""The test of the background-only hypothesis."""

from math import exp, inf, log, pi, sqrt
from typing import Any

import numpy as np

from limitflow.engine import LoadedModel
from limitflow.foundation.errors import ComputationError
from limitflow.foundation.options import Progress, Threads, public
from limitflow.inference.calculation import (
    Asimov,
    Beta,
    Calculation,
    Calculator,
    Precision,
    Seed,
    Store,
    Toys,
    TrueNuisances,
)
from limitflow.inference.calculators.asymptotic_validity import discovery_needs_toys, excess_has_few_events
from limitflow.inference.calculators.prior_predictive import for_toys
from limitflow.inference.calculators.weighted_toys import ToyMixture, WeightedToys, toy_fields, until_precise
from limitflow.inference.calculators.worst_case_tests import DISCOVERY_BETA, WorstCase
from limitflow.inference.hypotheses import Hypotheses, unless_blind
from limitflow.inference.normal import BAND, log_tail, tail, z_value
from limitflow.inference.statistics import TIE, Statistic
from limitflow.results.base import finite
from limitflow.results.hypothesis_tests import Significance

#: The toys of the background resolve its tail up to here by themselves.
_RESOLVED_Z = 1.5


@public
def significance(
    model: LoadedModel,
    *,
    nuisances: TrueNuisances = "plug-in",
    beta: Beta = None,
    calculator: Calculator = "auto",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    store: Store = None,
    threads: Threads = None,
    progress: Progress = None,
) -> Significance:
    """Test the background-only hypothesis.

    The statistic is q0, equation 12 of Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554.
    A deficit gives Z = 0.

    Examples
    --------
    >>> round(significance(load("workspaces/search.json")).z, 1)
    1.5
    """
    options = Calculation(
        calculator, "qtilde", asimov, toys, precision, seed, store, threads, progress, nuisances, beta
    )
    tested = Hypotheses(model, options)
    q0 = tested.discovery_statistic()
    if q0 == inf:
        raise ComputationError(
            f"{model.origin}: events are seen where the background expects none, so the significance "
            "is infinite. Give the background a yield or an uncertainty there."
        )
    z, median = sqrt(q0), sqrt(tested.signal.rise(tested.null)[0])
    band = [max(median + k, 0.0) for k in BAND] if median < inf else None
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if discovery_needs_toys(tested):
        by_toys = _by_toys(for_toys(tested), q0, band is not None)
        # A mere bound says less than the formulae, unless there are too few events for them.
        if not by_toys[2]["is_bound"] or options.chosen_calculator == "toys" or excess_has_few_events(tested):
            z, band, extra = by_toys
            extra["asymptotic_expected_z"] = finite(median)
    expected = band[BAND.index(0)] if band else None
    return Significance(
        p0=unless_blind(model, tail(z)),
        z=unless_blind(model, z),
        expected_z=expected,
        expected_p0=None if expected is None else tail(expected),
        expected_z_band=tuple(band) if band else None,
        active_bounds=tested.active_bounds(
            tested.observed.fits_near(tested.null), tested.signal.fits_near(tested.null)
        ),
        **extra,
    )


def _by_toys(
    tested: Hypotheses, q0: float, expected: bool
) -> tuple[float, list[float] | None, dict[str, Any]]:
    """Sample the tail by importance, with toys of the best fit and of the expected signal."""
    truths = [tested.truth(tested.model.hypotheses.nominal), tested.truth(tested.observed.best)]
    turns = [1, 2] if q0 > TIE else [1]
    if tested.model.blind or tested.options.asimov == "pre-fit":  # their nuisance parameters follow no data
        median = sqrt(tested.signal.rise(tested.null)[0]) if expected else 0.0
        for z in (sqrt(q0), *(median + k for k in BAND[::2] if expected)):
            if z > _RESOLVED_Z and tested.options.nuisances != "cousins-highland":
                truths.append(tested.reaching(z**2))
                turns.append(len(truths))
    mixture = ToyMixture(tested, Statistic.Q0, [tested.null], truths, turns, "discovery")

    def test(sample: WeightedToys, threshold: float) -> tuple[float, float, bool]:
        """Return Z, the relative error of its p-value, and whether Z is only a lower bound."""
        if threshold <= TIE:  # no excess
            return 0.0, 0.0, False
        log_p, influence, bound = sample.tail(0, threshold, 0)
        if bound is not None:
            return z_value(bound), 1.0, True
        return z_value(min(log_p, log(1.0 - 1.0 / sample.toys))), sample.error(influence), False

    def estimate(sample: WeightedToys) -> tuple[tuple[float, float, bool], float]:
        observed = test(sample, q0)
        return observed, observed[1] / 2.0  # p0 to twice `precision`

    def expected_z(threshold: float) -> float:
        z, _, is_bound = test(sample, threshold)
        return max(z, sqrt(threshold) if is_bound else 0.0)  # so far out, the formula has to do

    (z, error, is_bound), sample, precise = until_precise(mixture, tested.options, estimate)
    thresholds = sample.quantiles(0, 1, [tail(k) for k in BAND]).tolist() if expected else []
    band, fields = [*map(expected_z, thresholds)], {}
    error *= not is_bound
    if tested.options.is_worst_case:
        search = WorstCase(tested, tested.options.beta or DISCOVERY_BETA)
        all_q0, fields = np.array([q0, *thresholds]), search.fields()
        plug_in = np.array([log_tail(own) for own in (z, *band)]), np.pad([error], (0, len(band)))
        log_p, errors = search.discovery(all_q0, plug_in)
        worst = np.array([z_value(min(own, log(1.0 - 1.0 / sample.toys))) for own in log_p])
        z, *band = np.where(all_q0 > TIE, worst, 0.0).tolist()
        error = float(errors[0]) * (q0 > TIE)
    model, density = tested.model, exp(-0.5 * z * z - 0.5 * log(2.0 * pi) - log_tail(z))
    return (
        z,
        sorted(band) or None,
        toy_fields(tested, sample, precise, tail(z) * error, tail(sqrt(q0)))
        | fields
        | {
            "z_error": unless_blind(model, error / density),
            "asymptotic_z": unless_blind(model, sqrt(q0)),
            "is_bound": is_bound,
        },
    )
