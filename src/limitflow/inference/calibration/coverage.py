"""The coverage of a method, measured on toys."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from math import isfinite, sqrt
from typing import Annotated, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA, delta_threshold
from limitflow.engine import LoadedModel
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError, NoLimitError
from limitflow.foundation.options import NuisancePrior, Option, Prior, Progress, Threads, public
from limitflow.inference.bayes.posterior import posterior_of
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import (
    Asimov,
    Beta,
    Calculation,
    Calculator,
    Precision,
    Priors,
    Seed,
    TestStat,
    Toys,
)
from limitflow.inference.calculators.toys import Ensemble, random_stream, report_failures
from limitflow.inference.hypotest import cls_at
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.construction import Construction, Nuisances, likelihood_ratios
from limitflow.inference.intervals.minos import minos_ends
from limitflow.inference.intervals.two_sided import (
    CONSTRUCTIONS,
    Tails,
    measurement,
    one_sided_tests,
    settled_method,
    settled_tails,
    without_bounds,
)
from limitflow.inference.intervals.wilks import check_wilks
from limitflow.inference.limits import frequentist_limit
from limitflow.inference.statistics import TIE
from limitflow.results.fits import Coverage, Covered

Mus = Annotated[Sequence[float] | None, Option("A true value of the POI.", flags=("--mu",))]

_INTERVALS = ("minos", *CONSTRUCTIONS, "bayes")
#: So many equal toys share one analysis. With more, the noise of its own toys would not average out.
_SHARING = 5


@public
def coverage(
    model: LoadedModel,
    *,
    method: Literal[
        "minos", "feldman-cousins", "neyman", "lower", "bayes", "cls", "clsb", "pcl", "hybrid", "bayes-limit"
    ] = "minos",
    mus: Mus = None,
    true: Mapping[str, float | Sequence[float]] | None = None,
    cl: Annotated[float | None, Option(between=(0, 1))] = None,
    tails: Tails = None,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    prior: Prior = "flat",
    nuisance_prior: NuisancePrior = "flat",
    inner_toys: Toys = None,
    calculator: Calculator = "auto",
    test_stat: TestStat = "qtilde",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Coverage:
    """Measure a method's coverage on toys, and check Wilks' theorem.

    The coverage is the fraction of toys whose result holds the true POI (Neyman, Phil. Trans. R. Soc. A 236
    (1937) 333). By default five true values span the 2σ interval.

    Parameters
    ----------
    method
        One of the methods of `interval` or `limit`.
    true
        One or more true values of a nuisance parameter. Every combination is run. The other parameters
        take their conditional fit.
    cl
        The confidence level. By default 0.6827 for an interval, and 0.95 for a limit.
    inner_toys
        The toys for each toy, if the method needs toys itself.

    Examples
    --------
    >>> round(coverage(load("workspaces/search.json"), mus=[1]).points[0].coverage, 1)
    0.7
    """
    cl = cl or (ONE_SIGMA if method in _INTERVALS else 0.95)
    settings = Calculation(calculator, test_stat, asimov, toys, precision, seed, None, threads, progress)
    priors, kind = Priors(prior, nuisance_prior), "bayes" if method == "bayes-limit" else method
    inner = replace(settings, toys=inner_toys, threads=1, progress=None)
    if method in ("cls", "clsb", "pcl") and nuisances != "auto":
        inner = replace(inner, nuisances=nuisances, beta=beta)
        priors.refuse_unless_bayesian(method)
    else:
        settled_method(kind, settings, nuisances, beta, priors)
    below, above = settled_tails(method, cl, tails)
    cl = round(1.0 - below - above, 12) if tails else cl
    if test_stat != "qtilde" and method in _INTERVALS:
        raise InputError(f"test_stat has no effect on the method {method}. Drop it, or choose a limit.")
    tested, toys = measurement(model, settings), toys or (2000 if method == "minos" else 500)
    constructions = []
    if method == "feldman-cousins":
        constructions = [Construction(model, [model.poi], tested.box, cl, nuisances, beta, inner)]
    elif method in CONSTRUCTIONS:
        constructions = one_sided_tests(without_bounds(model, inner), below, above, nuisances, beta)
    covers = _judge(tested, method, (below, above), inner, constructions, priors)

    points, failed, truths = [], [], []
    choices = {name: np.atleast_1d(values).tolist() for name, values in (true or {}).items()}
    for values, mu in product(product(*choices.values()), true_values(tested, mus, 5)):
        chosen = dict(zip(choices, values, strict=True))
        truth = truth_with(tested, mu, chosen)
        with _without_notices():
            sample = Ensemble(model, truth, covers, settings, f"coverage {mu!r}").take(toys)
        judged = np.nan_to_num(sample.values)  # a failed toy is not covered
        truths.append(truth)
        failed.append(sample.failed_data)
        report_failures(model, sample.failed_data, toys)
        centre = (judged.sum() + 1) / (judged.size + 2)  # keeps the error above zero
        points.append(Covered(mu, chosen, float(judged.mean()), sqrt(centre * (1.0 - centre) / judged.size)))
    if not points:
        raise InputError("mus, and each name in true, need at least one value.")
    wilks = check_wilks(measurement(model, replace(settings, toys=None)), cl, minos_ends(tested, cl))
    treatment = nuisances if constructions or inner.nuisances != "plug-in" else None
    bounds = active_bounds(model, tested.box, *truths)
    return Coverage(
        tested.name, method, treatment, cl, points, wilks, toys, sum(map(len, failed)), active_bounds=bounds
    )


@contextmanager
def _without_notices() -> Iterator[None]:
    """A notice about a toy would read as one about the data, and come hundreds of times."""
    logger, nothing = logging.getLogger("limitflow"), logging.Filter("nothing")
    logger.addFilter(nothing)
    try:
        yield
    finally:
        logger.removeFilter(nothing)


def true_values(tested: Hypotheses, mus: Sequence[float] | None, count: int) -> list[float]:
    """Return `mus`, or by default `count` values that span two standard deviations around the best fit."""
    if mus is None:
        low, high = (tested.observed.crossing(4.0, side * tested.scale, accuracy=0.01) for side in (-1, 1))
        low, high = (end if isfinite(end) else tested.observed.best for end in (low, high))
        digits = 2 - int(np.floor(np.log10(high - low or 1.0)))
        return [max(round(mu, digits), low) for mu in np.linspace(low, high, count).tolist()]
    floor = tested.box.lower[tested.model.poi]
    values = np.atleast_1d(np.asarray(mus, dtype=float))
    if not (np.isfinite(values) & (values >= floor)).all():
        raise InputError(
            f"True values of '{tested.name}' must be finite and at least its lower bound, {floor:g}."
        )
    return values.tolist()  # type: ignore[no-any-return]


def truth_with(tested: Hypotheses, mu: float, chosen: Mapping[str, float]) -> Floats:
    """Return the conditional fit at `mu`, with some nuisance parameters replaced."""
    model, theta = tested.model, tested.truth(mu)
    for name, value in chosen.items():
        index = model.index(name)
        if index == model.poi:
            raise InputError(f"'{name}' is the parameter of interest. Give its true values as mus.")
        if not model.box.lower[index] <= value <= model.box.upper[index]:
            raise InputError(f"{model.origin}: the true value {value:g} of '{name}' is outside its bounds.")
        theta[index] = value
    if model.rates(theta).min() < -1e-6:
        raise InputError(f"{model.origin}: the true values {dict(chosen)} make a rate negative.")
    return theta


def _judge(
    tested: Hypotheses,
    method: str,
    tails: tuple[float, float],
    inner: Calculation,
    constructions: Sequence[Construction],
    priors: Priors,
) -> Callable[[Floats, Floats], Floats]:
    """Return the measure that is 1 for a toy whose result holds its true POI."""
    model, poi, cl = tested.model, tested.model.poi, 1.0 - sum(tails)

    def holds(data: Floats, truth: Floats, seed: int) -> bool:
        own = replace(inner, seed=seed)
        mu, toy = float(truth[poi]), model.with_data(data)
        toy.blind = ()
        if constructions:
            return all(_is_accepted(construction, data, truth, str(seed)) for construction in constructions)
        if method == "bayes":
            levels = {
                side: level for side, level in ((-1, tails[0]), (1, 1.0 - tails[1])) if 0.0 < level < 1.0
            }
            ends = posterior_of(measurement(toy, own), [*levels.values()], priors, own.precision).ends
            return all(side * (end - mu) >= 0.0 for side, end in zip(levels, ends, strict=True))
        if mu <= tested.null and method != "clsb":
            return True
        if method == "bayes-limit":
            return bool(mu <= posterior_of(Hypotheses(toy, own), [cl], priors, own.precision).ends[0])
        if method == "cls":
            return (cls_at(Hypotheses(toy, own), mu, 1.0 - cl).observed or 0.0) >= 1.0 - cl
        try:
            limit = frequentist_limit(toy, own, method, cl).observed
        except NoLimitError:
            return True
        return limit is None or mu < limit  # a limit that does not exist excludes nothing

    def measure(data: Floats, truths: Floats) -> Floats:
        if method == "minos":
            ratios = likelihood_ratios(model, data, truths, tested.box, [poi])[0]
            return np.where(np.isnan(ratios), np.nan, ratios <= delta_threshold(cl) + TIE)
        covered = np.full(len(data), np.nan)
        seeds = random_stream(inner.seed, repr(data[:10].tolist())).integers(2**62, size=len(data))
        kinds = np.unique(data, axis=0, return_inverse=True)[1].ravel()
        for kind in range(kinds.max() + 1):  # low counts repeat
            rows = np.flatnonzero(kinds == kind)
            for shared in np.split(rows, range(_SHARING, rows.size, _SHARING)):
                with suppress(ComputationError):  # counted as a failed toy
                    covered[shared] = holds(data[shared[0]], truths[0], int(seeds[shared[0]]))
        return covered

    return measure


def _is_accepted(construction: Construction, data: Floats, truth: Floats, stream: str) -> bool:
    (ratio,), (fit,) = construction.ratios(data[None], truth[None])
    if np.isnan(ratio):
        raise ComputationError
    if ratio == np.inf:
        return False
    if construction.p_value(data, fit, ratio, stream).value >= construction.alpha:
        return True
    safer = construction.safer(data, fit[None], [ratio])
    return safer is not None and _is_accepted(safer, data, truth, stream)
