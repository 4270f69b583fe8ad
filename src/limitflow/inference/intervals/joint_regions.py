"""Confidence regions of one or two parameters of a model."""

from math import log, sqrt
from typing import Any, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA, delta_threshold
from limitflow.engine import LoadedModel, Model, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.options import Level, Progress, Threads, public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Calculation, Seed, Toys
from limitflow.inference.fitting import fit
from limitflow.inference.intervals.feldman_cousins import Beta, FeldmanCousins, Nuisances, PValue
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.intervals.pieces import outer_ends
from limitflow.inference.intervals.two_sided import settled_method
from limitflow.inference.profile import Profile
from limitflow.inference.scanning import ParameterNames, scan
from limitflow.results.fits import ConfidenceRegion

_GRID = 61  # points along each axis at which the likelihood is profiled
_PROBES = 20  # points along the boundary at which toys are made
_CHECKED_PROBES = 4  # those at which plug-in toys are put to the test
_MARGIN = 1.5  # how far the grid of a construction goes beyond Wilks' region, in standard deviations


@public
def region(
    model: LoadedModel,
    *names: ParameterNames,
    method: Literal["likelihood", "feldman-cousins"] = "likelihood",
    cl: Level = ONE_SIGMA,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> ConfidenceRegion:
    """Give a confidence region of one or two parameters, with the others profiled.

    Parameters
    ----------
    method
        likelihood cuts at Wilks' threshold (Ann. Math. Stat. 9 (1938) 60). feldman-cousins takes two
        parameters, and tests them on toys.

    Examples
    --------
    >>> [round(end, 1) for end in region(load("workspaces/search.json"), "mu", "jes").upper]
    [1.6, 1.5]
    """
    settings, names = (
        Calculation(toys=toys, seed=seed, threads=threads, progress=progress),
        names or (model.names[model.poi],),
    )
    indices = [model.index(name) for name in names]
    if len(set(names)) != len(names) or len(names) > 2 or model.box.fixed[indices].any():
        raise InputError(
            f"{model.origin}: a region needs one or two different parameters that are not fixed."
        )
    delta = delta_threshold(cl, len(names))
    settled_method(method, settings, nuisances, beta, "flat")
    if len(names) == 1 and method != "likelihood":
        raise InputError(
            "A Feldman-Cousins region has two parameters. For one, use interval with it as the poi."
        )

    if method == "likelihood":
        best, extents, bounds = _extents(model, indices, delta)
        lines = []
        if len(names) == 2:
            axes, roots = _profiled(model, names, 1.1 * delta, settings)
            lines = _outlines(axes, sqrt(delta) - roots)
        lower, upper = zip(*extents, strict=True)
        return ConfidenceRegion(names, method, cl, best, lower, upper, _plain(lines), active_bounds=bounds)

    construction = FeldmanCousins(model, indices, model.box, cl, nuisances, beta, settings)
    axes, roots = _profiled(model, names, (sqrt(delta) + _MARGIN) ** 2, settings)
    construction, depth, tests = _corrected(construction, axes, roots)
    lines, (best, _, bounds) = _outlines(axes, depth), _extents(model, indices, delta)
    points = np.vstack([best, *lines])
    for index, axis, ends in zip(indices, axes, points.T, strict=True):
        if model.box.lower[index] < axis[0] >= ends.min() or model.box.upper[index] > axis[-1] <= ends.max():
            raise ComputationError(f"{model.origin}: the region does not close in '{model.names[index]}'.")
    lower, upper = tuple(points.min(axis=0).tolist()), tuple(points.max(axis=0).tolist())
    return ConfidenceRegion(
        names,
        method,
        cl,
        best,
        lower,
        upper,
        _plain(lines),
        active_bounds=bounds,
        **construction.summary(tests),
    )


def _extents(
    model: Model, indices: list[int], rise: float
) -> tuple[tuple[float, ...], list[tuple[float, float]], tuple[str, ...]]:
    """Return the best values, where their profiles have risen by `rise`, and the active bounds."""
    result = fit(model)
    free = minimise(model, model.data, result.values, model.box)
    profiles = [Profile(model, model.data, index, model.box, free) for index in indices]
    extents = [
        outer_ends(p, rise, minos_interval(p, float(result.covariance.errors[p.index]), rise))
        for p in profiles
    ]
    if not np.isfinite(extents).all():
        raise ComputationError(f"{model.origin}: the region has no end. Constrain the parameters.")
    fits = (profile.fits_near(*ends) for profile, ends in zip(profiles, extents, strict=True))
    return tuple(profile.best for profile in profiles), extents, active_bounds(model, model.box, *fits)


def _profiled(
    model: Model, names: tuple[str, ...], rise: float, options: Calculation
) -> tuple[Floats, Floats]:
    """Return the axes of a grid that holds the region up to `rise`, and the root of the rise on it."""
    ranges = _extents(model, [model.index(name) for name in names], rise)[1]
    grid = scan(model, *names, points=_GRID, ranges=ranges, threads=options.threads)
    return np.array(grid.values), np.sqrt(np.nan_to_num(np.array(grid.delta_twice_nll, dtype=float), nan=1e4))


def _corrected(
    construction: FeldmanCousins, axes: Floats, roots: Floats
) -> tuple[FeldmanCousins, Floats, list[PValue]]:
    """Return the construction that was used, how deep inside the region each grid point lies, and the tests.

    By Wilks, -2 ln p equals the rise. Toys along the boundary measure the difference, which varies slowly
    and is interpolated. The boundary moves accordingly, and is measured again.
    """
    from contourpy import contour_generator

    model, edge = construction.model, sqrt(-2.0 * log(construction.alpha))
    free = minimise(model, model.data, fit(model).values, model.box)
    cells = np.stack(np.meshgrid(range(_GRID), range(_GRID), indexing="ij"), axis=-1)
    depth, tests = edge - roots, []
    for last in (False, False, True):
        lines: Any = contour_generator(z=depth.T, line_type="Separate").lines(0.0)
        path = np.vstack(lines or [[roots.shape[0] // 2] * 2])
        probes = path[np.unique(np.linspace(0, len(path) - 1, _PROBES).round().astype(int))]
        starts = np.tile(free.parameters, (len(probes), 1))
        starts[:, construction.tested] = axes[:, 0] + probes * (axes[:, -1] - axes[:, 0]) / (_GRID - 1)
        fits = minimise(model, model.data, starts, model.box.fixing(construction.tested))
        possible = np.isfinite(fits.deviance)
        rises = np.maximum(fits.deviance[possible] - free.deviance[0], 0.0)
        tests = [
            construction.p_value(model.data, theta, rise, "region", thorough=last)
            for theta, rise in zip(fits.parameters[possible], rises, strict=True)
        ]
        shifts = np.sqrt(-2.0 * np.log([test.value for test in tests])) - np.sqrt(rises)
        weights = (np.sum((cells[:, :, None] - probes[possible]) ** 2, axis=-1) + 16.0) ** -2.0
        depth = edge - roots - weights @ shifts / weights.sum(axis=-1)
    checked = slice(None, None, _PROBES // _CHECKED_PROBES)
    if safer := construction.safer(model.data, fits.parameters[possible][checked], rises[checked].tolist()):
        return _corrected(safer, axes, roots)
    return construction, depth, tests


def _outlines(axes: Floats, depth: Floats) -> list[Floats]:
    """Return the closed lines around positive `depth`. They run along the bounds where they meet them."""
    from contourpy import contour_generator

    polygons: Any = contour_generator(axes[0], axes[1], depth.T, fill_type="OuterOffset").filled(0.0, np.inf)
    return [
        ring for points, offsets in zip(*polygons, strict=True) for ring in np.split(points, offsets[1:-1])
    ]


def _plain(lines: list[Floats]) -> tuple[tuple[tuple[float, float], ...], ...]:
    return tuple(tuple(map(tuple, line.tolist())) for line in lines)
