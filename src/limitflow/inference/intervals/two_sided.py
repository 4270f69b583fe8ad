"""Two-sided intervals for the POI."""

from math import exp, inf, isfinite, log, pi, sqrt
from typing import Any, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA, delta_threshold
from limitflow.engine import Covariance, LoadedModel, Model
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.options import Level, Prior, Progress, Threads, public
from limitflow.inference.bayes.posterior import Posterior
from limitflow.inference.bayes.upper_limit import observed_precision, prior_name
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Calculation, Calculator, Precision, Seed, Toys
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.feldman_cousins import Beta, FeldmanCousins, Nuisances, PValue
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.intervals.pieces import Piece, landmarks, likelihood_set, may_have_gaps, pieces_below
from limitflow.inference.intervals.wilks import check_wilks
from limitflow.inference.inversion import bracket_crossings, interpolate_crossing
from limitflow.results.fits import Interval

#: Where the construction looks first: offsets from Wilks' end, in standard deviations.
_COMB = (-0.5, -0.25, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3)
#: With only a few counts in the data, narrow islands are accepted beyond the main interval.
_FINE_COMB = tuple(np.arange(-0.7, 1.3, 0.02).tolist())
_FEW_COUNTS = 3
_FARTHEST = 30.0  # times the end of the comb, from where an interval counts as endless
_RESOLUTION = 0.2  # in ln p. A steeper drop is a step of a discrete count, and is closed in on.
_STEP_ERROR = 1e-3  # the relative width to which it is closed in on


@public
def interval(
    model: LoadedModel,
    *,
    method: Literal["auto", "minos", "feldman-cousins", "bayes"] = "auto",
    cl: Level = ONE_SIGMA,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    prior: Prior = "flat",
    calculator: Calculator = "auto",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Interval:
    """Give a two-sided interval for the POI, down to its lower bound.

    A set with gaps comes as `pieces`. The construction is that of Feldman and Cousins, Phys. Rev. D 57 (1998)
    3873, with the nuisance parameters profiled. The Bayesian interval is the central one.

    Parameters
    ----------
    method
        auto gives MINOS if toys confirm Wilks' theorem, and otherwise Feldman and Cousins' interval.

    Examples
    --------
    >>> result = interval(load("workspaces/search.json"), method="minos")
    >>> round(result.lower, 2), round(result.upper, 2)
    (0.26, 1.34)
    """
    options = Calculation(
        calculator, toys=toys, precision=precision, seed=seed, threads=threads, progress=progress
    )
    tested, chosen = measurement(model, options), settled_method(method, options, nuisances, beta, prior)
    if chosen == "bayes":
        fields = _bayesian(tested, cl, prior)
    else:
        construction = None
        if chosen != "minos":
            construction = FeldmanCousins(model, [model.poi], tested.box, cl, nuisances, beta, tested.options)
        ends = minos_ends(tested, cl)
        pieces = likelihood_set(tested.observed, delta_threshold(cl), ends)
        wilks = (
            check_wilks(tested, cl, [end for piece in pieces for end in piece]) if chosen == "auto" else None
        )
        if construction is None or (wilks and wilks.trusted):
            fields = _minos(tested, pieces) | {"wilks": wilks}
        else:
            fields = _feldman_cousins(tested, construction) | {"wilks": wilks}
    if not isfinite(fields["lower"] + fields["upper"]):
        raise ComputationError(
            f"{model.origin}: the interval of '{tested.name}' has no end at a level of {cl:g}. "
            "Constrain the parameters that can cancel the signal."
        )
    profile = tested.observed
    fields.setdefault("pieces", [(fields["lower"], fields["upper"])])
    fits = (
        fields.pop("extremes", profile.free.parameters),
        profile.fits_near(fields["lower"], fields["upper"]),
    )
    bounds = active_bounds(model, tested.box, *fits)
    return Interval(
        poi=tested.name, cl=cl, best=profile.best, blind=bool(model.blind), active_bounds=bounds, **fields
    )


def measurement(model: Model, options: Calculation) -> Hypotheses:
    """Return the fits behind an interval. Unlike a limit, it keeps the workspace's lower bound of the POI."""
    tested = Hypotheses(model, options)
    tested.box = model.box
    return tested


def settled_method(
    method: str, options: Calculation, nuisances: str, beta: float | None, prior: Prior
) -> str:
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


def _minos(tested: Hypotheses, pieces: list[Piece]) -> dict[str, Any]:
    profile, ends = tested.observed, (pieces[0][0], pieces[-1][1])
    mus = np.empty(0)
    if isfinite(sum(ends)):
        margin = 0.4 * (ends[1] - ends[0])
        mus = np.linspace(
            max(ends[0] - margin, tested.box.lower[profile.index]),
            min(ends[1] + margin, tested.box.upper[profile.index]),
            1 + 30 * len(pieces),
        )
    curve = {mu: rise for mu in mus.tolist() if (rise := profile.rise(mu)[0]) < inf}
    return {
        "method": "minos",
        "calculator": "asymptotic",
        "lower": ends[0],
        "upper": ends[1],
        "pieces": pieces,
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


def _feldman_cousins(tested: Hypotheses, construction: FeldmanCousins) -> dict[str, Any]:
    tests: dict[float, PValue] = {}
    profile, gaps = tested.observed, _accepted_pieces(tested, construction, tests)
    (lower, lower_error), (upper, upper_error) = (
        (gaps[0][0], gaps[-1][1]) if gaps else (_end(tested, construction, side, tests) for side in (-1, 1))
    )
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
        "pieces": [(low[0], high[0]) for low, high in gaps] or [(lower, upper)],
        "lower_error": lower_error,
        "upper_error": upper_error,
        "mus": tuple(curve),
        "curve": tuple(curve.values()),
    }


def _accepted_pieces(
    tested: Hypotheses, construction: FeldmanCousins, tests: dict[float, PValue]
) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Return the ends of each piece, with their errors, or nothing if the likelihood has one valley.

    Toys are thrown where the profile crosses each level of the comb, and at its valleys and ridges.
    """
    profile, z = tested.observed, sqrt(delta_threshold(1.0 - construction.alpha))
    if not may_have_gaps(profile):
        return []
    marks = landmarks(profile, minos_ends(tested, ONE_SIGMA))
    sets = [pieces_below(profile, max(z + offset, 0.3 * z) ** 2, marks) for offset in _COMB[::2]]
    if max(map(len, sets)) == 1:
        return []
    rises, ends = np.array([profile.rise(mu)[0] for mu in marks]), np.concatenate(sets).ravel()
    turns = np.flatnonzero(np.diff(np.sign(np.diff(rises.clip(max=1e6))))) + 1
    nodes = np.unique([*ends[np.isfinite(ends)], *np.array(marks)[[0, *turns, -1]]])
    logs = np.full(nodes.size, log(1e-6 * construction.alpha))
    for i, mu in enumerate(nodes.tolist()):
        if (rise := profile.rise(mu)[0]) <= 1.01 * (z + _COMB[-1]) ** 2:
            tests[mu] = construction.p_value(
                profile.data, profile.fit_at(mu).parameters[0], rise, "construction"
            )
            logs[i] = log(tests[mu].value)
    depth = logs - log(construction.alpha)
    found = [(float(tested.box.lower[profile.index]), 0.0)] * bool(depth[0] > 0.0)
    for i in np.flatnonzero(np.diff(depth > 0.0)).tolist():
        run = (nodes[i + 1] - nodes[i]) / (depth[i + 1] - depth[i])
        found.append((float(nodes[i] - depth[i] * run), float(abs(run) * construction.error)))
    found += [(float(tested.box.upper[profile.index]), 0.0)] * bool(depth[-1] > 0.0)
    return list(zip(found[::2], found[1::2], strict=True))


def _end(
    tested: Hypotheses, construction: FeldmanCousins, side: int, tests: dict[float, PValue]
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
    fine = tested.model.bins <= _FEW_COUNTS and not tested.model.constraints.kinds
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
