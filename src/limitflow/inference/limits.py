"""Upper limits on the POI."""

import logging
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from limitflow.engine.model import Model
from limitflow.errors import InputError, NoLimitError, check_choice, check_range
from limitflow.inference import asymptotic
from limitflow.inference.answers import TestResult, toy_fields
from limitflow.inference.choice import exclusion_needs_toys
from limitflow.inference.exclusion import ToyLimits
from limitflow.inference.fitting import finite
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import BAND, z_value
from limitflow.inference.options import Options
from limitflow.inference.pool import toys_needed, until_precise
from limitflow.results import OPTIONAL

METHODS = ("cls", "clsb", "pcl", "bayes", "hybrid")
MIN_POWER = 0.16
_log = logging.getLogger("limitflow")


@dataclass(frozen=True, repr=False, kw_only=True)
class UpperLimit(TestResult):
    """`expected` runs from -2σ to +2σ. None is a limit that does not exist, or a blind one."""

    poi: str
    cl: float
    method: str
    observed: float | None
    expected: tuple[float | None, ...]
    expected_error: tuple[float, ...] | None = field(default=None, metadata=OPTIONAL)
    asymptotic_expected: tuple[float | None, ...] | None = field(default=None, metadata=OPTIONAL)


def limit(
    model: Model,
    *,
    cl: float = 0.95,
    method: str = "cls",
    min_power: float = MIN_POWER,
    prior: str = "flat",
    **options: Any,
) -> UpperLimit:
    """Return the observed and expected upper limits. The other keywords are those of `Options`.

    `min_power` belongs to the power-constrained method, and `prior` to the Bayesian one.
    """
    check_choice("method", method, METHODS)
    settings = Options(**options)
    if min_power != MIN_POWER and method != "pcl":
        raise InputError(f"min_power has no effect on the method {method}. Drop it, or choose pcl.")
    if method == "bayes":
        from limitflow.inference.bayes import bayesian_limit

        return bayesian_limit(model, cl=cl, prior=prior, options=settings)
    if prior != "flat":
        raise InputError(f"prior has no effect on the method {method}. Drop it, or choose bayes.")

    tested, limits, toys = _plan(model, cl, method, min_power, settings)
    fits = [tested.exclusion_fits(limits[:1], limits[1:])]
    extra: dict[str, Any] = {"calculator": "asymptotic"}
    if toys is not None:
        by_formulae = [limits[i] for i in _reported(limits)]
        (limits, errors), sample, precise = until_precise(
            toys.test.pool, settings, toys.estimate, toys.first_toys
        )
        observed_error, *expected_error = errors[_reported(limits)].tolist()
        extra = toy_fields(model, sample, precise, observed_error, by_formulae[0]) | {
            "expected_error": tuple(expected_error),
            "asymptotic_expected": tuple(map(finite, by_formulae[1:])),
        }
        fits += map(tested.truth, toys.test.mus)
    observed, *expected = (float(limits[i]) for i in _reported(limits))
    if observed == 0.0 and not model.blind:
        _log.warning("%s: the deficit is so large that CLs+b excludes every signal.", model.layout.origin)
    if inf in (*expected, 0.0 if model.blind else observed):
        _log.warning(
            "%s: some limits do not exist, and are left empty. However large the signal, its own "
            "uncertainties can hide it at this confidence level.",
            model.layout.origin,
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


def _plan(
    model: Model, cl: float, method: str, min_power: float, options: Options
) -> tuple[Hypotheses, Any, ToyLimits | None]:
    """Return the fits, the asymptotic limits, and the toys that are to replace them, if any."""
    check_range("cl", cl, 0, 1, strict=True)
    check_range("min_power", min_power, 0, 1, strict=True)
    tested, ratio = Hypotheses(model, options), method in ("cls", "hybrid")
    sigmas = [*BAND, *([-z_value(float(np.log(min_power)))] if method == "pcl" else [])]
    # From the highest down: a second valley of the likelihood shows first far from the best fit.
    limits = [asymptotic.expected_limit(tested, 1 - cl, k, ratio=ratio) for k in reversed(sigmas)]
    limits = [asymptotic.observed_limit(tested, 1 - cl, ratio=ratio), *reversed(limits)]
    if min(limits) == inf:
        raise NoLimitError(
            f"{model.layout.origin}: no value of '{tested.name}' can be excluded, because other parameters "
            "make up for any signal. Constrain or fix the factors that scale it."
        )
    if method == "hybrid":
        from limitflow.inference.hybrid import HybridHypotheses

        return tested, limits, ToyLimits(HybridHypotheses(model, options), 1 - cl, sigmas, limits, ratio)
    needs_toys = exclusion_needs_toys(tested, min(1 - cl, 0.32))
    return tested, limits, ToyLimits(tested, 1 - cl, sigmas, limits, ratio) if needs_toys else None


def prepare_toys(
    model: Model,
    *,
    share: tuple[int, int] | None,
    cl: float = 0.95,
    method: str = "cls",
    min_power: float = MIN_POWER,
    prior: str = "flat",
    **options: Any,
) -> None:
    """Put toys into `store`, so that `limit` with the same keywords finds them there.

    `share` is (job, jobs), counted from 0. None makes only the few toys that every job needs first.
    """
    settings = Options(**options)
    toys = _plan(model, cl, method, min_power, settings)[2] if method != "bayes" else None
    if toys is None:
        return
    count = settings.toys
    if count is None:
        error = toys.estimate(toys.test.pool.sample(toys.first_toys))[1]
        count = (
            toys_needed(toys.first_toys, error, settings.precision)
            if error > settings.precision
            else toys.first_toys
        )
    if share is not None:
        toys.test.pool.prepare(count, *share)
