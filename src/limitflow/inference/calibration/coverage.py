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
from limitflow.foundation.options import Option, Prior, Progress, Threads, public
from limitflow.inference.bayes.posterior import Posterior
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Asimov, Calculation, Calculator, Precision, Seed, TestStat, Toys
from limitflow.inference.calculators.toys import Ensemble, random_stream, report_failures
from limitflow.inference.hypotest import cls_at
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.feldman_cousins import Beta, FeldmanCousins, Nuisances, likelihood_ratios
from limitflow.inference.intervals.two_sided import measurement, minos_ends, settled_method
from limitflow.inference.intervals.wilks import check_wilks
from limitflow.inference.limits import frequentist_limit
from limitflow.inference.statistics import TIE
from limitflow.results.fits import Coverage, Covered

Mus = Annotated[Sequence[float] | None, Option("A true value of the POI.", flags=("--mu",))]

_INTERVALS = ("minos", "feldman-cousins", "bayes")
#: So many equal toys share one analysis. With more, the noise of its own toys would not average out.
_SHARING = 5


@public
def coverage(
    model: LoadedModel,
    *,
    method: Literal[
        "minos", "feldman-cousins", "bayes", "cls", "clsb", "pcl", "hybrid", "bayes-limit"
    ] = "minos",
    mus: Mus = None,
    true: Mapping[str, float | Sequence[float]] | None = None,
    cl: Annotated[float | None, Option(between=(0, 1))] = None,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    prior: Prior = "flat",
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
    settled_method("bayes" if method == "bayes-limit" else method, settings, nuisances, beta, prior)
    if test_stat != "qtilde" and method in _INTERVALS:
        raise InputError(f"test_stat has no effect on the method {method}. Drop it, or choose a limit.")
    tested, toys = measurement(model, settings), toys or (2000 if method == "minos" else 500)
    inner = replace(settings, toys=inner_toys, threads=1, progress=None)
    covers = _judge(tested, method, cl, inner, nuisances, beta, prior)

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
    treatment = nuisances if method == "feldman-cousins" else None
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
    cl: float,
    inner: Calculation,
    nuisances: str,
    beta: float | None,
    prior: Prior,
) -> Callable[[Floats, Floats], Floats]:
    """Return the measure that is 1 for a toy whose result holds its true POI."""
    model, poi = tested.model, tested.model.poi
    construction = (
        FeldmanCousins(model, [poi], tested.box, cl, nuisances, beta, inner)
        if method == "feldman-cousins"
        else None
    )

    def holds(data: Floats, truth: Floats, seed: int) -> bool:
        own = replace(inner, seed=seed)
        mu, toy = float(truth[poi]), model.with_data(data)
        toy.blind = ()
        if construction is not None:
            (ratio,), (fit,) = likelihood_ratios(model, data[None], truth[None], tested.box, [poi])
            if np.isnan(ratio):
                raise ComputationError
            return ratio < np.inf and _is_accepted(construction, data, fit, ratio, str(seed))
        if method == "bayes":
            lower, upper = Posterior(
                measurement(toy, own), [(1 - cl) / 2, (1 + cl) / 2], prior, own.precision
            ).ends
            return bool(lower <= mu <= upper)
        if mu <= tested.null and method != "clsb":
            return True
        if method == "bayes-limit":
            return bool(mu <= Posterior(Hypotheses(toy, own), [cl], prior, own.precision).ends[0])
        if method == "cls":
            return (cls_at(Hypotheses(toy, own), mu).observed or 0.0) >= 1.0 - cl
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


def _is_accepted(construction: FeldmanCousins, data: Floats, fit: Floats, ratio: float, stream: str) -> bool:
    if construction.p_value(data, fit, ratio, stream).value >= construction.alpha:
        return True
    safer = construction.safer(data, fit[None], [ratio])
    return safer is not None and _is_accepted(safer, data, fit, ratio, stream)
