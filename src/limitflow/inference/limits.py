"""Upper limits on the POI."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any, Literal

import numpy as np

from limitflow.engine import LoadedModel, Model
from limitflow.foundation.errors import NoLimitError
from limitflow.foundation.options import (
    Level,
    MinPower,
    NuisancePrior,
    Prior,
    Progress,
    Robustness,
    Threads,
    public,
)
from limitflow.inference.calculation import (
    Asimov,
    Beta,
    Calculation,
    Calculator,
    Precision,
    Priors,
    Seed,
    Store,
    TestStat,
    Toys,
    TrueNuisances,
    refuse_unused,
)
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.asymptotic_validity import exclusion_needs_toys
from limitflow.inference.calculators.prior_predictive import for_toys
from limitflow.inference.calculators.toy_limits import ToyLimits
from limitflow.inference.calculators.weighted_toys import toy_fields, toys_needed, until_precise
from limitflow.inference.calculators.worst_case import settled_beta
from limitflow.inference.calculators.worst_case_tests import WorstCase
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import BAND, z_value
from limitflow.results.base import finite
from limitflow.results.hypothesis_tests import PLAIN_SIGNAL, UpperLimit

MIN_POWER = 0.16
_log = logging.getLogger("limitflow")


@public
def limit(
    model: LoadedModel,
    *,
    method: Literal["cls", "clsb", "pcl", "bayes", "hybrid"] = "cls",
    cl: Level = 0.95,
    min_power: MinPower = MIN_POWER,
    prior: Prior = "flat",
    nuisance_prior: NuisancePrior = "flat",
    robustness: Robustness = False,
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
) -> UpperLimit:
    """Set observed and expected upper limits.

    A limit is where the p-value of `cls` falls to 1 - cl. The asymptotic formulae are those of Cowan,
    Cranmer, Gross and Vitells, Eur. Phys. J. C 71 (2011) 1554, sections 3.6 and 3.7.

    Parameters
    ----------
    method
        CLs, CLs+b, power-constrained (arXiv:1105.3166), Bayesian, or CLs with Cousins and Highland's toys.

    Examples
    --------
    >>> result = limit(load("workspaces/search.json"))
    >>> round(result.observed, 2), round(result.expected[2], 2), result.calculator
    (1.74, 1.04, 'asymptotic')
    """
    options = Calculation(
        calculator, test_stat, asimov, toys, precision, seed, store, threads, progress, nuisances, beta
    )
    refuse_unused(method, ["pcl"], min_power=min_power != MIN_POWER)
    priors = Priors(prior, nuisance_prior, robustness)
    priors.refuse_unless_bayesian(method)
    refuse_unused(method, ["cls", "clsb", "pcl"], nuisances=nuisances != "plug-in")
    if method == "bayes":
        from limitflow.inference.bayes.upper_limit import bayesian_limit

        return bayesian_limit(model, cl, priors, options)
    return frequentist_limit(model, options, method, cl, min_power)


def frequentist_limit(
    model: Model, options: Calculation, method: str, cl: float, min_power: float = MIN_POWER
) -> UpperLimit:
    plan = _Plan(model, cl, method, min_power, options)
    tested, limits = plan.tested, plan.by_formulae
    fits = [tested.exclusion_fits(limits[:1], limits[1:])]
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if plan.needs_toys:
        limits, extra, mus = plan.by_toys()
        fits += map(tested.truth, mus)
    observed, *expected = (float(limits[i]) for i in _reported(limits))
    if observed == tested.null and not model.blind:
        _log.warning("%s: the deficit is so large that CLs+b excludes every signal.", model.origin)
    if not model.blind and tested.discovery_statistic() > PLAIN_SIGNAL**2:
        _log.warning("%s: the signal is plainly there. `measure` gives its value and errors.", model.origin)
    if inf in (*expected, 0.0 if model.blind else observed):
        _log.warning(
            "%s: some limits do not exist, and are left empty. However large the signal, its own "
            "uncertainties can hide it at this confidence level.",
            model.origin,
        )
    return UpperLimit(
        poi=model.names[model.poi],
        cl=cl,
        method=method,
        observed=None if model.blind else finite(observed),
        expected=tuple(map(finite, expected)),
        active_bounds=tested.active_bounds(*fits),
        **extra,
    )


def _reported(limits: Any) -> list[int]:
    """Pick the observed limit and the rising band. A seventh limit is the least that has enough power."""
    order = [0, *sorted(range(1, 1 + len(BAND)), key=limits.__getitem__)]
    floor = 1 + len(BAND)
    return [floor if len(limits) > floor and limits[floor] > limits[i] else i for i in order]


class _Plan:
    """The fits, the asymptotic limits, and the toys that are to replace them."""

    def __init__(self, model: Model, cl: float, method: str, min_power: float, options: Calculation) -> None:
        if method == "hybrid":
            options = replace(options, nuisances="cousins-highland")
        self.tested = tested = Hypotheses(model, options)
        self._alpha, self._ratio = alpha, ratio = 1.0 - cl, method in ("cls", "hybrid")
        self._sigmas = [*model.band, *([-z_value(float(np.log(min_power)))] if method == "pcl" else [])]
        # From the highest down: a second valley of the likelihood shows first far from the best fit.
        limits = [asymptotic.expected_limit(tested, alpha, k, ratio=ratio) for k in reversed(self._sigmas)]
        self.by_formulae = [asymptotic.observed_limit(tested, alpha, ratio=ratio), *reversed(limits)]
        if min(self.by_formulae) == inf:
            raise NoLimitError(_without_limit(tested))
        self.needs_toys = exclusion_needs_toys(tested, min(alpha, 0.32))

    def toy_limits(self) -> ToyLimits:
        return ToyLimits(for_toys(self.tested), self._alpha, self._sigmas, self.by_formulae, self._ratio)

    def by_toys(self) -> tuple[Any, dict[str, Any], Sequence[float]]:
        """Return the limits, what the result says about the toys, and the values that they tested."""
        tested, options, fields = self.tested, self.tested.options, {}
        if options.is_worst_case:
            search = WorstCase(tested, settled_beta(options.beta, self._alpha))
            limits, errors = search.limits(self._alpha, self._sigmas, self.by_formulae, self._ratio)
            sample, precise, fields, mus = search.sample, None, search.fields(), limits[limits < inf].tolist()
        else:
            toys = self.toy_limits()
            (limits, errors), sample, precise = until_precise(
                toys.test.mixture, options, toys.estimate, toys.first_toys
            )
            mus = toys.test.mus
        observed, *expected = (self.by_formulae[i] for i in _reported(self.by_formulae))
        observed_error, *expected_error = errors[_reported(limits)].tolist()
        fields |= {
            "expected_error": tuple(expected_error),
            "asymptotic_expected": tuple(map(finite, expected)),
        }
        return limits, toy_fields(tested, sample, precise, observed_error, observed) | fields, mus


def _without_limit(tested: Hypotheses) -> str:
    model, upper = tested.model, tested.box.upper[tested.model.poi]
    if model.in_formulas[model.poi] and upper < inf:
        return (
            f"{model.origin}: '{tested.name}' has no upper limit, since its bound of "
            f"{upper:g} is not excluded. `interval` gives the allowed values."
        )
    return (
        f"{model.origin}: no value of '{tested.name}' can be excluded, because other parameters "
        "make up for any signal. Constrain or fix the factors that scale it."
    )


def prepare_toys(
    model: Model,
    options: Calculation,
    share: tuple[int, int] | None,
    method: str,
    cl: float,
    min_power: float,
) -> None:
    """Put toys into the store, so that `limit` with the same options finds them there.

    `share` is (job, jobs), counted from 0. None makes only the few toys that every job needs first.
    """
    if method == "bayes" or options.is_worst_case:  # neither keeps its toys
        return
    if not (plan := _Plan(model, cl, method, min_power, options)).needs_toys:
        return
    toys = plan.toy_limits()
    count = options.toys or toys.first_toys
    if not options.toys and (error := toys.estimate(toys.test.mixture.sample(count))[1]) > options.precision:
        count = toys_needed(count, error, options.precision)
    if share is not None:
        toys.test.mixture.prepare(count, *share)
