"""The coverage of a method, measured on toys."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import product
from math import isfinite, sqrt
from typing import Any

import numpy as np

from limitflow.arrays import Floats
from limitflow.counting.posterior import Prior
from limitflow.counting.regions import ONE_SIGMA, delta_threshold
from limitflow.engine.model import Model
from limitflow.errors import ComputationError, InputError, NoLimitError, check_choice
from limitflow.inference import limits
from limitflow.inference.bounds import active_bounds
from limitflow.inference.construction import Construction, likelihood_ratios
from limitflow.inference.hypotest import cls
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals import measurement, minos_ends, settled_method
from limitflow.inference.options import Options
from limitflow.inference.posterior import Posterior
from limitflow.inference.statistics import TIE
from limitflow.inference.toys import Ensemble, random_stream, report_failures
from limitflow.inference.wilks import WilksCheck, check_wilks
from limitflow.results import Fitted, Rows, Tabular

LIMITS = ("cls", "clsb", "pcl", "hybrid", "bayes-limit")
METHODS = ("minos", "feldman-cousins", "bayes", *LIMITS)
#: So many equal toys share one analysis. With more, the noise of its own toys would not average out.
_SHARING = 5


@dataclass(frozen=True, slots=True)
class Covered:
    mu: float
    true: dict[str, float]  # the nuisance parameters that were chosen
    coverage: float
    error: float


@dataclass(frozen=True, repr=False)
class Coverage(Tabular, Fitted):
    poi: str
    method: str
    nuisances: str | None
    cl: float
    points: list[Covered]
    wilks: WilksCheck
    toys: int  # at each point
    failed_toys: int

    def table(self) -> list[tuple[Any, ...]]:
        header = (self.poi, *self.points[0].true, "coverage", "error")
        return [
            header,
            *((point.mu, *point.true.values(), point.coverage, point.error) for point in self.points),
        ]

    def rows(self) -> Rows:
        return [*super().rows(), (f"{self.method}, nominally {self.cl:.2%}",), (self.wilks.verdict,)]


def coverage(
    model: Model,
    *,
    method: str = "minos",
    mus: Sequence[float] | None = None,
    true: Mapping[str, float | Sequence[float]] | None = None,
    cl: float | None = None,
    nuisances: str = "auto",
    beta: float | None = None,
    prior: Prior = "flat",
    inner_toys: int | None = None,
    **options: Any,
) -> Coverage:
    """Repeat the experiment `toys` times at each true POI in `mus`, and count how often the method covers it.

    `true` gives nuisance parameters one or more true values, of which every combination is run. The
    others take their conditional fit. `inner_toys` is for methods that need toys themselves.
    """
    check_choice("method", method, METHODS)
    cl = (0.95 if method in LIMITS else ONE_SIGMA) if cl is None else cl
    settings = Options(**options)
    settled_method(method.removesuffix("-limit"), settings, nuisances, beta, prior)
    tested = measurement(model, cl, settings)
    toys = int(settings.toys or (2000 if method == "minos" else 500))
    inner = replace(settings, toys=inner_toys, threads=1, progress=None, store=None)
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
    wilks = check_wilks(measurement(model, cl, replace(settings, toys=None)), cl, minos_ends(tested, cl))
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
            raise InputError(
                f"{model.layout.origin}: the true value {value:g} of '{name}' is outside its bounds."
            )
        theta[index] = value
    if model.rates(theta).min() < -1e-6:
        raise InputError(f"{model.layout.origin}: the true values {dict(chosen)} make a rate negative.")
    return theta


def _judge(
    tested: Hypotheses,
    method: str,
    cl: float,
    inner: Options,
    nuisances: str,
    beta: float | None,
    prior: Prior,
) -> Callable[[Floats, Floats], Floats]:
    """Return the measure that is 1 for a toy whose result holds its true POI."""
    model, poi = tested.model, tested.model.poi
    construction = (
        Construction(model, [poi], tested.box, cl, nuisances, beta, inner)
        if method == "feldman-cousins"
        else None
    )

    def holds(data: Floats, truth: Floats, seed: int) -> bool:
        own = replace(inner, seed=seed)
        mu, toy = float(truth[poi]), model.with_data(data)
        toy.blind = ()
        keywords = asdict(own)
        if construction is not None:
            (ratio,), (fit,) = likelihood_ratios(model, data[None], truth[None], tested.box, [poi])
            if np.isnan(ratio):
                raise ComputationError
            return ratio < np.inf and _is_accepted(construction, data, fit, ratio, str(seed))
        if method == "bayes":
            lower, upper = Posterior(
                measurement(toy, cl, own), [(1 - cl) / 2, (1 + cl) / 2], prior, own.precision
            ).ends
            return bool(lower <= mu <= upper)
        if mu <= 0.0 and method != "clsb":
            return True
        if method == "bayes-limit":
            return bool(mu <= Posterior(Hypotheses(toy, own), [cl], prior, own.precision).ends[0])
        if method == "cls":
            return (cls(toy, mu=mu, **keywords).observed or 0.0) >= 1.0 - cl
        try:
            limit = limits.limit(toy, cl=cl, method=method, **keywords).observed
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


def _is_accepted(construction: Construction, data: Floats, fit: Floats, ratio: float, stream: str) -> bool:
    if construction.p_value(data, fit, ratio, stream).value >= construction.alpha:
        return True
    safer = construction.safer(data, fit[None], [ratio])
    return safer is not None and _is_accepted(safer, data, fit, ratio, stream)
