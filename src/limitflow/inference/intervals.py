"""Two-sided intervals for the POI."""

from dataclasses import dataclass, field
from math import exp, inf, isfinite, log, pi, sqrt
from typing import Any

import numpy as np

from limitflow.counting.posterior import Prior
from limitflow.counting.regions import ONE_SIGMA, delta_threshold
from limitflow.engine.covariance import Covariance
from limitflow.engine.model import Model
from limitflow.errors import ComputationError, InputError, check_choice, check_range
from limitflow.inference.answers import TestResult
from limitflow.inference.bayes import observed_precision, prior_name
from limitflow.inference.bounds import active_bounds
from limitflow.inference.construction import Construction, PValue
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.inversion import bracket_crossings, interpolate_crossing
from limitflow.inference.minos import minos_interval
from limitflow.inference.options import Options
from limitflow.inference.posterior import Posterior, Sampling
from limitflow.inference.wilks import WilksCheck, check_wilks
from limitflow.results import OPTIONAL, Rows

METHODS = ("auto", "minos", "feldman-cousins", "bayes")

#: Where the construction looks first: offsets from Wilks' end, in standard deviations.
_COMB = (-0.5, -0.25, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3)
#: With only a few counts in the data, narrow islands are accepted beyond the main interval.
_FINE_COMB = tuple(np.arange(-0.7, 1.3, 0.02).tolist())
_FEW_COUNTS = 3
_FARTHEST = 30.0  # times the end of the comb, from where an interval counts as endless
_RESOLUTION = 0.2  # in ln p. A steeper drop is a step of a discrete count, and is closed in on.
_STEP_ERROR = 1e-3  # the relative width to which it is closed in on


@dataclass(frozen=True, repr=False, kw_only=True)
class Interval(TestResult):
    """`curve` is what the ends were read from at `mus`: -2 Δ ln L, the p-value or the posterior density."""

    poi: str
    cl: float
    method: str  # the one that was used, never "auto"
    best: float
    lower: float
    upper: float
    blind: bool  # the hidden counts were replaced by the background, so the interval is an expected one
    lower_error: float | None = field(default=None, metadata=OPTIONAL)  # Monte Carlo
    upper_error: float | None = field(default=None, metadata=OPTIONAL)
    wilks: WilksCheck | None = field(default=None, metadata=OPTIONAL)
    nuisances: str | None = field(default=None, metadata=OPTIONAL)
    beta: float | None = field(default=None, metadata=OPTIONAL)
    search: str | None = field(default=None, metadata=OPTIONAL)
    prior: str | None = field(default=None, metadata=OPTIONAL)
    priors: dict[str, list[float]] | None = field(default=None, metadata=OPTIONAL)
    sampling: Sampling | None = field(default=None, metadata=OPTIONAL)
    mus: tuple[float, ...]
    curve: tuple[float, ...]

    def rows(self) -> Rows:
        hidden = ("mus", "curve", "wilks", "calculator", *([] if self.blind else ["blind"]))
        rows = [row for row in super().rows() if row[0] not in hidden]
        return [*rows, ("wilks", self.wilks.verdict)] if self.wilks else rows


def interval(
    model: Model,
    *,
    method: str = "auto",
    cl: float = ONE_SIGMA,
    nuisances: str = "auto",
    beta: float | None = None,
    prior: Prior = "flat",
    **options: Any,
) -> Interval:
    """Return an interval for the POI, down to its lower bound. The other keywords are those of `Options`.

    "auto" gives the MINOS interval if toys confirm Wilks' theorem, and otherwise that of Feldman and
    Cousins: with plug-in toys, or by Berger and Boos where those would undercover.
    `nuisances` and `beta` belong to the latter, and `prior` to the central Bayesian interval.
    """
    check_choice("method", method, METHODS)
    tested = measurement(model, cl, Options(**options))
    method = settled_method(method, tested.options, nuisances, beta, prior)
    if method == "bayes":
        fields = _bayesian(tested, cl, prior)
    else:
        construction = None
        if method != "minos":
            construction = Construction(model, [model.poi], tested.box, cl, nuisances, beta, tested.options)
        ends = minos_ends(tested, cl)
        wilks = check_wilks(tested, cl, ends) if method == "auto" else None
        if construction is None or (wilks and wilks.trusted):
            fields = _minos(tested, ends) | {"wilks": wilks}
        else:
            fields = _feldman_cousins(tested, construction) | {"wilks": wilks}
    if not isfinite(fields["lower"] + fields["upper"]):
        raise ComputationError(
            f"{model.layout.origin}: the interval of '{tested.name}' has no end at a level of {cl:g}. "
            "Constrain the parameters that can cancel the signal."
        )
    profile = tested.observed
    fits = (
        fields.pop("extremes", profile.free.parameters),
        profile.fits_near(fields["lower"], fields["upper"]),
    )
    bounds = active_bounds(model, tested.box, *fits)
    return Interval(
        poi=tested.name, cl=cl, best=profile.best, blind=bool(model.blind), active_bounds=bounds, **fields
    )


def measurement(model: Model, cl: float, options: Options) -> Hypotheses:
    """Return the fits behind an interval. Unlike a limit, it keeps the workspace's lower bound of the POI."""
    check_range("cl", cl, 0, 1, strict=True)
    tested = Hypotheses(model, options)
    tested.box = model.box
    return tested


def settled_method(method: str, options: Options, nuisances: str, beta: float | None, prior: Prior) -> str:
    """Let a chosen calculator or treatment of nuisances decide "auto". Refuse settings without effect."""
    if method == "auto" and (options.calculator == "toys" or nuisances not in ("auto", "plug-in")):
        method = "feldman-cousins"
    elif method == "auto" and options.calculator == "asymptotic":
        method = "minos"
    if nuisances not in ("auto", "plug-in") and method != "feldman-cousins":
        raise InputError(
            f"nuisances has no effect on the method {method}. Drop it, or choose feldman-cousins."
        )
    if beta is not None and nuisances != "berger-boos":
        raise InputError("beta belongs to the Berger-Boos method. Choose it with nuisances, or drop beta.")
    if prior != "flat" and method != "bayes":
        raise InputError(f"prior has no effect on the method {method}. Drop it, or choose bayes.")
    return method


def minos_ends(tested: Hypotheses, cl: float) -> tuple[float, float]:
    model, profile = tested.model, tested.observed
    error = Covariance(model, profile.free.parameters[0], model.data, tested.box).errors[model.poi]
    return minos_interval(profile, float(error), delta_threshold(cl))


def _minos(tested: Hypotheses, ends: tuple[float, float]) -> dict[str, Any]:
    profile = tested.observed
    mus = np.empty(0)
    if isfinite(sum(ends)):
        margin = 0.4 * (ends[1] - ends[0])
        mus = np.linspace(max(ends[0] - margin, tested.box.lower[profile.index]), ends[1] + margin, 31)
    curve = {mu: rise for mu in mus.tolist() if (rise := profile.rise(mu)[0]) < inf}
    return {
        "method": "minos",
        "calculator": "asymptotic",
        "lower": ends[0],
        "upper": ends[1],
        "mus": tuple(curve),
        "curve": tuple(curve.values()),
    }


def _bayesian(tested: Hypotheses, cl: float, prior: Prior) -> dict[str, Any]:
    posterior = Posterior(tested, [(1.0 - cl) / 2, (1.0 + cl) / 2], prior, 2.0 * observed_precision(tested))
    mus, density = posterior.density(prior)
    return {
        "method": "bayes",
        "calculator": "sampling",
        **dict(zip(("lower", "upper"), posterior.ends.tolist(), strict=True)),
        **dict(zip(("lower_error", "upper_error"), posterior.errors.tolist(), strict=True)),
        "prior": prior_name(prior),
        "priors": posterior.by_prior(),
        "sampling": posterior.sampling,
        "extremes": posterior.extremes,
        "mus": tuple(mus.tolist()),
        "curve": tuple(density.tolist()),
    }


def _feldman_cousins(tested: Hypotheses, construction: Construction) -> dict[str, Any]:
    tests: dict[float, PValue] = {}
    (lower, lower_error), (upper, upper_error) = (_end(tested, construction, side, tests) for side in (-1, 1))
    profile = tested.observed
    ends = [mu for mu in (lower, upper) if tested.box.lower[profile.index] < mu < inf]
    fits = np.array([profile.fit_at(mu).parameters[0] for mu in ends])
    if safer := construction.safer(profile.data, fits, [profile.rise(mu)[0] for mu in ends]):
        return _feldman_cousins(tested, safer)
    curve = dict(
        sorted(({tested.observed.best: 1.0} | {mu: test.value for mu, test in tests.items()}).items())
    )
    return construction.summary(list(tests.values())) | {
        "method": "feldman-cousins",
        "calculator": "toys",
        "lower": lower,
        "upper": upper,
        "lower_error": lower_error,
        "upper_error": upper_error,
        "mus": tuple(curve),
        "curve": tuple(curve.values()),
    }


def _end(
    tested: Hypotheses, construction: Construction, side: int, tests: dict[float, PValue]
) -> tuple[float, float]:
    """Return the outermost accepted value on one side of the best fit, and its error."""
    profile, best = tested.observed, tested.observed.best
    bound = float((tested.box.upper if side > 0 else tested.box.lower)[profile.index])
    room = abs(bound - best)
    if room == 0.0:
        return bound, 0.0

    def log_p(distance: float) -> Any:
        mu = bound if distance == room else best + side * distance
        if (rise := profile.rise(mu)[0]) == inf:
            return np.array([-inf])
        tests[mu] = construction.p_value(profile.data, profile.fit_at(mu).parameters[0], rise, "construction")
        return np.array([log(tests[mu].value)])

    def by_wilks(root: float) -> float:
        return abs(profile.crossing(root**2, side * root * tested.scale / 2, accuracy=0.01) - best)

    z = sqrt(delta_threshold(1.0 - construction.alpha))
    if by_wilks(z) == inf:  # far out on a plateau, the toys' fits stall and would fake an end
        return bound, 0.0
    fine = tested.model.bins <= _FEW_COUNTS and not tested.model.layout.parameters.constraint.any()
    roots = {max(z + offset, 0.3 * z) for offset in (_FINE_COMB if fine else _COMB)}
    guesses = [guess for root in sorted(roots) if 0.0 < (guess := by_wilks(root)) < inf] or [tested.scale]
    level = log(construction.alpha)
    resolution = max(_RESOLUTION, 5.0 * construction.error)
    reach = room if room < inf else _FARTHEST * max(guesses)
    nodes, (curve,) = bracket_crossings(log_p, level, guesses, bound=reach, resolution=resolution)

    def crossing(shift: float) -> float:
        return float(
            min(interpolate_crossing(nodes, curve, level + shift * construction.error)[0], nodes[-1])
        )

    if curve[-1] >= level:
        doubtful = curve[-1] < level + 2.0 * construction.error and room < inf
        return bound, (room - crossing(2.0)) / 2 if doubtful else 0.0
    distance = crossing(0.0)
    smooth = construction.error * construction.alpha * sqrt(pi / 2) * exp(z**2 / 2) * distance / z
    on_step = np.count_nonzero(np.abs(nodes - distance) < 2e-3 * distance) >= 2
    least = _STEP_ERROR * distance if on_step else smooth  # noise may fake a steep slope
    # A shift by more than three smooth errors is a jump, to an island that only just passes or fails.
    shift = max(abs(crossing(k) - distance) for k in (-3.0, 3.0))
    return best + side * distance, max(least, shift / 3, (shift - smooth) / 2)
