"""Intervals for the POI."""

from collections.abc import Callable, Sequence
from math import inf, isfinite
from typing import Annotated, Any, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA, delta_threshold
from limitflow.engine import LoadedModel, Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.options import (
    Level,
    NuisancePrior,
    Option,
    Prior,
    Progress,
    Robustness,
    Threads,
    public,
)
from limitflow.inference.bayes.posterior import posterior_of, under_nuisance_priors
from limitflow.inference.bayes.upper_limit import observed_precision, prior_name
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import (
    Beta,
    Calculation,
    Calculator,
    Precision,
    Priors,
    Seed,
    Toys,
    check_nuisances,
    refuse_unused,
)
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.constructed import feldman_cousins, with_tails
from limitflow.inference.intervals.construction import Construction, Nuisances
from limitflow.inference.intervals.minos import minos_ends
from limitflow.inference.intervals.pieces import Piece, likelihood_set
from limitflow.inference.intervals.wilks import check_wilks
from limitflow.inference.statistics import Statistic, poi_box
from limitflow.results.base import finite
from limitflow.results.fits import Interval

CONSTRUCTIONS = ("feldman-cousins", "neyman", "lower")
Tails = Annotated[
    tuple[float, float] | None,
    Option(
        "For neyman and bayes, in place of cl: the chances that the truth is below, and above.",
        within=(0, 0.5),
    ),
]


@public
def interval(
    model: LoadedModel,
    *,
    method: Literal["auto", "minos", "feldman-cousins", "neyman", "lower", "bayes"] = "auto",
    cl: Level = ONE_SIGMA,
    tails: Tails = None,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    prior: Prior = "flat",
    nuisance_prior: NuisancePrior = "flat",
    robustness: Robustness = False,
    calculator: Calculator = "auto",
    toys: Toys = None,
    precision: Precision = 0.02,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Interval:
    """Give an interval for the POI, down to its lower bound.

    A set with gaps comes as `pieces`. The constructions are those of Feldman and Cousins, Phys. Rev. D 57
    (1998) 3873, and of Neyman, Phil. Trans. R. Soc. A 236 (1937) 333, with the nuisance parameters profiled.

    Parameters
    ----------
    method
        auto gives MINOS if toys confirm Wilks' theorem, and otherwise Feldman and Cousins' interval. neyman
        and bayes have equal tails by default. lower is a lower limit.

    Examples
    --------
    >>> result = interval(load("workspaces/search.json"), method="minos")
    >>> round(result.lower, 2), round(result.upper, 2)
    (0.26, 1.34)
    """
    options = Calculation(
        calculator, toys=toys, precision=precision, seed=seed, threads=threads, progress=progress
    )
    priors = Priors(prior, nuisance_prior, robustness)
    tested, chosen = measurement(model, options), settled_method(method, options, nuisances, beta, priors)
    below, above = settled_tails(chosen, cl, tails)
    cl = round(1.0 - below - above, 12) if tails else cl
    if chosen == "bayes":
        fields = _bayesian(tested, below, above, priors)
    elif chosen in ("neyman", "lower"):
        unbounded = without_bounds(model, options)
        fields = with_tails(unbounded, one_sided_tests(unbounded, below, above, nuisances, beta))
    else:
        fields = _by_likelihood_ratio(tested, chosen, cl, nuisances, beta)
    ends = fields["lower"], fields.pop("upper")
    if (below and not isfinite(ends[0])) or (above and not isfinite(ends[1])):
        raise ComputationError(
            f"{model.origin}: the interval of '{tested.name}' has no end at a level of {cl:g}. "
            "Constrain the parameters that can cancel the signal."
        )
    profile = tested.observed
    bounds = active_bounds(
        model, tested.box, fields.pop("extremes", profile.free.parameters), profile.fits_near(*ends)
    )
    fields |= {"lower": finite(ends[0]), "upper": finite(ends[1])}
    fields |= {"tails": (below, above)} if tails or chosen in ("neyman", "lower") else {}
    fields = {"method": chosen, "pieces": [(fields["lower"], fields["upper"])]} | fields
    return Interval(
        poi=tested.name, cl=cl, best=profile.best, blind=bool(model.blind), active_bounds=bounds, **fields
    )


def measurement(model: Model, options: Calculation) -> Hypotheses:
    """Return the fits behind an interval. Unlike a limit, it keeps the workspace's lower bound of the POI."""
    tested = Hypotheses(model, options)
    tested.box = model.box
    return tested


def without_bounds(model: Model, options: Calculation) -> Hypotheses:
    """Return fits in which the POI goes as far as the rates allow."""
    tested = Hypotheses(model, options)
    tested.box = poi_box(model, Statistic.T)
    return tested


def one_sided_tests(
    tested: Hypotheses,
    below: float,
    above: float,
    nuisances: str,
    beta: float | None,
    configurations: Callable[[Floats], Floats] | None = None,
) -> list[Construction]:
    model = tested.model
    if model.is_turning(model.poi):
        raise InputError(
            f"{model.origin}: a rate both rises and falls with '{tested.name}', so no outcome lies above or "
            "below another. Use the method feldman-cousins."
        )
    return [
        Construction(
            model,
            [model.poi],
            tested.box,
            1.0 - tail,
            nuisances,
            beta,
            tested.options,
            side=side,
            configurations=configurations,
        )
        for side, tail in ((-1, below), (1, above))
        if tail
    ]


def settled_method(
    method: str, options: Calculation, nuisances: str, beta: float | None, priors: Priors
) -> str:
    """Let a chosen calculator or treatment of nuisances decide "auto". Refuse settings without effect."""
    is_treated = nuisances not in ("auto", "plug-in")
    if method == "auto" and (options.calculator == "toys" or is_treated):
        method = "feldman-cousins"
    elif method == "auto" and options.calculator == "asymptotic":
        method = "minos"
    refuse_unused(method, CONSTRUCTIONS, nuisances=is_treated)
    check_nuisances(nuisances, beta, options.calculator)
    priors.refuse_unless_bayesian(method)
    if method in ("neyman", "lower") and options.calculator == "asymptotic":
        raise InputError(f"The method {method} always needs toys. Its asymptotic form is minos.")
    return method


def settled_tails(method: str, cl: float, tails: Sequence[float] | None) -> tuple[float, float]:
    """Return the chances that the truth is below the interval, and above it."""
    refuse_unused(method, ["neyman", "bayes"], tails=tails is not None)
    if tails is None:
        if method == "lower" and cl <= 0.5:
            raise InputError("A lower limit needs a level above 0.5.")
        return (1.0 - cl, 0.0) if method == "lower" else ((1.0 - cl) / 2, (1.0 - cl) / 2)
    if len(tails) != 2 or not any(tails) or max(tails) >= 0.5:
        raise InputError("tails are two chances below 0.5, of which one may be 0, such as 0.01 and 0.04.")
    if cl != ONE_SIGMA and abs(1.0 - cl - sum(tails)) > 1e-9:
        raise InputError(f"These tails leave a level of {1.0 - sum(tails):g}, not {cl:g}. Drop cl.")
    return float(tails[0]), float(tails[1])


def _by_likelihood_ratio(
    tested: Hypotheses, method: str, cl: float, nuisances: str, beta: float | None
) -> dict[str, Any]:
    model, construction = tested.model, None
    if method != "minos":
        construction = Construction(model, [model.poi], tested.box, cl, nuisances, beta, tested.options)
    pieces = likelihood_set(tested.observed, delta_threshold(cl), minos_ends(tested, cl))
    wilks = check_wilks(tested, cl, [end for piece in pieces for end in piece]) if method == "auto" else None
    if construction is None or (wilks and wilks.trusted):
        return _minos(tested, pieces) | {"wilks": wilks}
    return feldman_cousins(tested, construction) | {"method": "feldman-cousins", "wilks": wilks}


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


def _bayesian(tested: Hypotheses, below: float, above: float, priors: Priors) -> dict[str, Any]:
    box, poi = tested.box, tested.model.poi
    levels = {end: level for end, level in (("lower", below), ("upper", 1.0 - above)) if 0.0 < level < 1.0}
    asked = tested, [*levels.values()], priors, len(levels) * observed_precision(tested)
    posterior = posterior_of(*asked)
    mus, density = posterior.density()
    return {
        "calculator": "sampling",
        "lower": float(box.lower[poi]),
        "upper": float(box.upper[poi]),
        **dict(zip(levels, posterior.ends.tolist(), strict=True)),
        **{f"{end}_error": error for end, error in zip(levels, posterior.errors.tolist(), strict=True)},
        "prior": prior_name(priors.poi),
        "priors": posterior.by_prior(),
        "nuisance_prior": None if priors.nuisances == "flat" else priors.nuisances,
        "nuisance_priors": under_nuisance_priors(*asked, posterior) if priors.robustness else None,
        "sampling": posterior.sampling,
        "extremes": posterior.extremes,
        "mus": tuple(mus.tolist()),
        "curve": tuple(density.tolist()),
    }
