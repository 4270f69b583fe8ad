"""Profile-likelihood scans in one or two parameters."""

from collections.abc import Sequence
from math import isfinite
from typing import Annotated

import numpy as np

from limitflow.engine import Box, Covariance, LoadedModel, Minima, Model, Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError, check_range
from limitflow.foundation.options import Option, Threads, public
from limitflow.foundation.threads import spread
from limitflow.inference.bounds import active_bounds
from limitflow.inference.holding import Fix, holding
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.intervals.pieces import outer_ends
from limitflow.inference.profile import LOWER, Profile, hasty_search
from limitflow.results.fits import Scan

ParameterNames = Annotated[str, Option("One parameter or two. By default, the POI.")]

#: By default a scan goes as far as this rise of -2 ln L.
REACH = 10.0
_SPOT_CHECKS = 11  # one in so many points


@public
def scan(
    model: LoadedModel,
    *names: ParameterNames,
    points: int | None = None,
    ranges: Annotated[Sequence[tuple[float, float]] | None, Option(flags=("--range",))] = None,
    fix: Fix = None,
    threads: Threads = None,
) -> Scan:
    """Profile the likelihood in one or two parameters.

    The result is -2 ln of the profile likelihood ratio, equation 7 of Cowan, Cranmer, Gross and Vitells,
    Eur. Phys. J. C 71 (2011) 1554.

    Parameters
    ----------
    points
        The number of values along each parameter. By default 41, or 25 for two parameters.
    ranges
        The lowest and highest value, once for each parameter. A range beyond a bound lifts that bound, for
        the best fit too.

    Examples
    --------
    >>> result = scan(load("workspaces/search.json"), points=3, ranges=[(0, 2)])
    >>> [round(rise, 1) for rise in result.delta_twice_nll]
    [2.3, 0.2, 4.5]
    """
    names = names or (model.names[model.poi],)
    indices = [model.index(name) for name in names]
    if len(names) > 2 or len(set(names)) < len(names) or (ranges and len(ranges) != len(names)):
        raise InputError("Scan one parameter or two different ones, with a range for each or for none.")
    points = (41 if len(names) == 1 else 25) if points is None else points
    check_range("points", points, 2, 10 ** (6 // len(names)), whole=True)
    start, box = holding(model, fix or {})
    if fixed := [name for name, index in zip(names, indices, strict=True) if box.fixed[index]]:
        raise InputError(f"{model.origin}: '{fixed[0]}' is fixed. Let it float to scan it.")

    for index, ends in zip(indices, ranges or (), strict=False):
        lower, upper = box.lower[index], box.upper[index]
        box = box.with_bounds(
            index, lower if min(ends) >= lower else -np.inf, upper if max(ends) <= upper else np.inf
        )

    free = minimise(model, model.data, start, box)
    profiles = [Profile(model, model.data, index, box, free) for index in indices]
    errors = Covariance(model, free.parameters[0], model.data, box).errors[indices]
    spans = ranges or [_span(profile, error) for profile, error in zip(profiles, errors, strict=True)]
    axes = [np.linspace(low, high, points) for low, high in spans]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(names))

    def fit_rows(rows: Floats) -> tuple[Floats, Floats, Floats]:
        starts = np.tile(free.parameters, (len(rows), 1))
        starts[:, indices] = rows
        fits = _grid_fits(model, starts, box.fixing(indices))
        if not fits.converged.all():
            raise ComputationError(f"{model.origin}: the fit at {rows[~fits.converged][0]} failed.")
        possible = np.vstack([free.parameters, fits.parameters[fits.deviance < np.inf]])
        extremes = np.array([possible.min(axis=0), possible.max(axis=0)])
        return fits.deviance, fits.parameters[np.argmin(fits.deviance)], extremes

    parts = list(spread(fit_rows, np.array_split(grid, -(-len(grid) // 64)), threads))
    deviance = np.concatenate([part[0] for part in parts])
    lowest = min(parts, key=lambda part: part[0].min())[1]
    rivals = minimise(model, model.data, np.vstack([lowest, *(p.free.parameters for p in profiles)]), box)
    if np.nanmin(rivals.deviance) < free.deviance[0] - LOWER:
        free = rivals[[int(np.nanargmin(rivals.deviance))]]

    interval = None
    if len(names) == 1:
        profile = Profile(model, model.data, indices[0], box, free)
        interval, free = minos_interval(profile, errors[0]), profile.free
    delta = np.maximum(deviance - free.deviance[0], 0.0).reshape([points] * len(names))
    return Scan(
        names,
        axes[0].tolist() if len(names) == 1 else [axis.tolist() for axis in axes],
        np.where(np.isfinite(delta), delta.astype(object), np.array(None)).tolist(),
        tuple(free.parameters[0, indices].tolist()),
        interval if interval and all(map(isfinite, interval)) else None,
        active_bounds=active_bounds(model, box, free.parameters, *(part[2] for part in parts)),
    )


def _grid_fits(model: Model, starts: Floats, box: Box) -> Minima:
    """Where the search for other minima is costly, make it everywhere only if a spot check finds one."""
    if hasty_search(model) is Search.NEAREST:
        fits = minimise(model, model.data, starts, box, search=Search.NEAREST)
        checks = minimise(model, model.data, starts[::_SPOT_CHECKS], box)
        is_confirmed = (checks.valleys <= 1) & (checks.deviance >= fits.deviance[::_SPOT_CHECKS] - LOWER)
        if fits.converged.all() and is_confirmed.all():
            return fits
    return minimise(model, model.data, starts, box)


def _span(profile: Profile, error: float) -> tuple[float, float]:
    step = 3.0 * error if error > 0.0 else max(abs(profile.best), 1.0)
    low, high = (profile.crossing(REACH, side * step, accuracy=0.01, farthest=5.0 * step) for side in (-1, 1))
    span = max(low, profile.best - 5.0 * step), min(high, profile.best + 5.0 * step)
    widest = outer_ends(profile, REACH, span) if profile.model.is_turning(profile.index) else span
    return widest if isfinite(sum(widest)) else span
