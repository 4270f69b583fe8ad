"""Likelihood regions by Wilks' theorem: the thresholds, and the region of a user's own function."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from math import exp
from typing import Annotated

import numpy as np
import scipy

from limitflow.foundation.errors import ComputationError, InputError, suggest
from limitflow.foundation.options import Level, Option, public
from limitflow.results.base import Result
from limitflow.results.fits import ConfidenceRegion, RegionProjection

ONE_SIGMA = 0.6827


def delta_threshold(cl: float, parameters: int = 1) -> float:
    """Return the rise of -2 ln L that bounds a joint region of this level."""
    return float(scipy.special.chdtri(parameters, 1.0 - cl))


class Threshold(Result):
    parameters: int
    cl: float
    delta: float


@public
def threshold(
    *,
    cl: Annotated[float | None, Option(between=(0, 1))] = None,
    delta: Annotated[float | None, Option(within=(0, 1e9))] = None,
    parameters: Annotated[int, Option(within=(1, 1e9))] = 1,
) -> Threshold:
    """Convert between a confidence level and the rise of -2 ln L.

    By Wilks' theorem (Ann. Math. Stat. 9 (1938) 60), that rise follows χ².

    Parameters
    ----------
    cl
        The confidence level. Give this or delta.
    delta
        The rise of -2 ln L.
    parameters
        The dimension of the region.

    Examples
    --------
    >>> round(threshold(cl=0.95, parameters=2).delta, 2)
    5.99
    """
    if cl is not None and delta is None:
        return Threshold(parameters, cl, delta_threshold(cl, parameters))
    if delta is not None and cl is None:
        return Threshold(parameters, float(scipy.special.chdtr(parameters, delta)), delta)
    raise InputError("Give either cl or delta.")


@public
def likelihood_region(
    twice_nll: Callable[..., float],
    start: Mapping[str, float],
    names: Sequence[str] | str | None = None,
    *,
    cl: Level = ONE_SIGMA,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
) -> ConfidenceRegion:
    """Return the joint region of some parameters of any likelihood, at Wilks' `threshold`.

    Parameters
    ----------
    twice_nll
        Returns -2 ln L, and takes the parameters as keywords.
    start
        A starting value for each parameter.
    names
        The parameters of the region, by default all. The others are profiled.
    bounds
        The lowest and highest value of some parameters. None is no bound.

    Examples
    --------
    >>> found = likelihood_region(lambda x: ((x - 3) / 2) ** 2, {"x": 0})
    >>> round(found.lower[0], 2), round(found.upper[0], 2)
    (1.0, 5.0)
    """
    from iminuit import Minuit

    chosen = (names,) if isinstance(names, str) else tuple(names or start)
    for name in (*chosen, *(bounds or {})):
        if name not in start:
            raise InputError(f"start has no parameter '{name}'. {suggest(name, start)}")
    if len(set(chosen)) != len(chosen):
        raise InputError("A region's parameters must be different. Correct names.")

    minuit = Minuit(
        lambda *values: twice_nll(**dict(zip(start, values, strict=True))), *start.values(), name=tuple(start)
    )
    minuit.tol = 1e-4
    for name, limits in (bounds or {}).items():
        minuit.limits[name] = limits
    if not minuit.migrad().valid:
        raise ComputationError(
            "No minimum was found. Give a closer start, or bounds where the function is defined."
        )
    best = tuple(float(minuit.values[name]) for name in chosen)

    minuit.errordef = delta_threshold(cl, len(chosen))
    minuit.minos(*chosen)
    errors = [minuit.merrors[name] for name in chosen]
    if not all(error.is_valid for error in errors):
        raise ComputationError("The region has no edge that MINOS can find. Give bounds, or a lower cl.")
    minuit.errordef = 1.0
    level_of_pair = 1.0 - exp(-0.5 * delta_threshold(cl, len(chosen)))  # that has the same threshold
    projections = [
        RegionProjection(
            pair,
            (tuple(map(tuple, np.asarray(minuit.mncontour(*pair, cl=level_of_pair, size=60)).tolist())),),
        )
        for pair in combinations(chosen, 2)
    ]
    return ConfidenceRegion(
        chosen,
        "likelihood",
        cl,
        best,
        tuple(value + error.lower for value, error in zip(best, errors, strict=True)),
        tuple(value + error.upper for value, error in zip(best, errors, strict=True)),
        projections[0].contours if len(chosen) == 2 else (),
        projections=projections if len(chosen) > 2 else None,
    )
