"""Confidence regions of several parameters of a model."""

from itertools import combinations
from math import sqrt
from typing import Annotated, Any, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA, delta_threshold
from limitflow.engine import LoadedModel, Model, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.options import Level, Option, Progress, Threads, public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Beta, Calculation, Priors, Seed, Toys
from limitflow.inference.fisher_information import covariance_root
from limitflow.inference.fitting import fit
from limitflow.inference.intervals.construction import Construction, Nuisances, PValue
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.intervals.pieces import outer_ends
from limitflow.inference.intervals.two_sided import settled_method
from limitflow.inference.profile import Profile
from limitflow.inference.scanning import scan
from limitflow.results.fits import ConfidenceRegion, RegionProjection

MOST_NAMES = 12
_GRID = 61  # points along each axis at which the likelihood is profiled
_PROBES = 20  # points along the boundary at which toys are made
_CHECKED_PROBES = 4  # those at which plug-in toys are put to the test
_ASIDE = 0.7  # how far a probe also looks along the parameters that a projection hides, in their errors
_MARGIN = 1.5  # how far the grid of a construction goes beyond Wilks' region, in standard deviations


@public
def region(
    model: LoadedModel,
    *names: Annotated[str, Option("The parameters. By default, the POI.")],
    method: Literal["likelihood", "feldman-cousins"] = "likelihood",
    cl: Level = ONE_SIGMA,
    nuisances: Nuisances = "auto",
    beta: Beta = None,
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> ConfidenceRegion:
    """Give a confidence region of one or more parameters, with the others profiled.

    With three or more, the result has the region's projection onto each pair.

    Parameters
    ----------
    method
        likelihood cuts at Wilks' threshold (Ann. Math. Stat. 9 (1938) 60). feldman-cousins takes two
        or more parameters, and tests them on toys.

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
    if len(set(names)) != len(names) or len(names) > MOST_NAMES or model.box.fixed[indices].any():
        raise InputError(
            f"{model.origin}: a region needs up to {MOST_NAMES} different parameters that are not fixed."
        )
    settled_method(method, settings, nuisances, beta, Priors())
    if len(names) == 1 and method != "likelihood":
        raise InputError(
            "A Feldman-Cousins region has two or more parameters. For one, use interval with it as the poi."
        )
    delta, pairs = delta_threshold(cl, len(names)), list(combinations(names, 2))
    best, extents, bounds = _extents(model, indices, delta)
    if method == "likelihood":
        grids = (_profiled(model, pair, 1.1 * delta, settings) for pair in pairs)
        lines, toy_fields = [_outlines(axes, sqrt(delta) - roots) for axes, roots in grids], dict[str, Any]()
    else:
        construction = Construction(model, indices, model.box, cl, nuisances, beta, settings)
        lines, toy_fields = _constructed(construction, pairs, (sqrt(delta) + _MARGIN) ** 2)
        reached = {name: [value] for name, value in zip(names, best, strict=True)}
        for pair, own in zip(pairs, lines, strict=True):
            for name, values in zip(pair, np.vstack([np.empty((0, 2)), *own]).T, strict=True):
                reached[name] += values.tolist()
        extents = [(min(values), max(values)) for values in reached.values()]
    projections = [RegionProjection(pair, _plain(own)) for pair, own in zip(pairs, lines, strict=True)]
    lower, upper = zip(*extents, strict=True)
    return ConfidenceRegion(
        names,
        method,
        cl,
        best,
        lower,
        upper,
        projections[0].contours if len(names) == 2 else (),
        projections=projections if len(names) > 2 else None,
        active_bounds=bounds,
        **toy_fields,
    )


def _constructed(
    construction: Construction, pairs: list[tuple[str, str]], reach: float
) -> tuple[list[list[Floats]], dict[str, Any]]:
    """Return the outlines of each projection, and what the result says about the toys."""
    model, lines, tests = construction.model, [], []
    for pair in pairs:
        shown = [model.index(name) for name in pair]
        axes, roots = _profiled(model, pair, reach, construction.options)
        depth, own_tests, safer = _corrected(construction, shown, axes, roots)
        if safer:
            return _constructed(safer, pairs, reach)
        for index, axis, edges in zip(shown, axes, (depth[[0, -1]], depth.T[[0, -1]]), strict=True):
            has_room = [model.box.lower[index] < axis[0], model.box.upper[index] > axis[-1]]
            if (edges[has_room] > 0.0).any():
                raise ComputationError(
                    f"{model.origin}: the region does not close in '{model.names[index]}'."
                )
        lines.append(_outlines(axes, depth))
        tests += own_tests
    return lines, construction.summary(tests)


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
    construction: Construction, shown: list[int], axes: Floats, roots: Floats
) -> tuple[Floats, list[PValue], Construction | None]:
    """Return how deep inside a projection each grid point lies, the tests, and any safer construction.

    By Wilks, the rise is χ² at the p-value. Toys along the boundary measure the difference, which varies
    slowly and is interpolated. The boundary moves accordingly, and is measured again.
    """
    from contourpy import contour_generator

    model, freedom = construction.model, len(construction.tested)
    free = minimise(model, model.data, fit(model).values, model.box)
    edge = sqrt(delta_threshold(1.0 - construction.alpha, freedom))
    cells = np.stack(np.meshgrid(range(_GRID), range(_GRID), indexing="ij"), axis=-1)
    depth = edge - roots

    def tested(theta: Floats, thorough: bool) -> PValue:
        rise = max(model.deviance(theta)[0] - free.deviance[0], 0.0)
        return construction.p_value(model.data, theta, rise, "region", thorough=thorough)

    for last in (False, False, True):
        lines: Any = contour_generator(z=depth.T, line_type="Separate").lines(0.0)
        path = np.vstack(lines or [[roots.shape[0] // 2] * 2])
        probes = path[np.unique(np.linspace(0, len(path) - 1, _PROBES).round().astype(int))]
        starts = np.tile(free.parameters, (len(probes), 1))
        starts[:, shown] = axes[:, 0] + probes * (axes[:, -1] - axes[:, 0]) / (_GRID - 1)
        fits = minimise(model, model.data, starts, model.box.fixing(shown))
        possible = np.isfinite(fits.deviance)
        thetas, rises = fits.parameters[possible], np.maximum(fits.deviance[possible] - free.deviance[0], 0.0)
        tests = [tested(theta, last) for theta in thetas]
        for number, theta in enumerate(thetas if last else ()):  # a point is in if any point behind it is
            others = (tested(other, False) for other in _behind(construction, shown, theta))
            tests[number] = max([tests[number], *others], key=lambda test: test.value)
        shifts = np.sqrt([delta_threshold(1.0 - test.value, freedom) for test in tests]) - np.sqrt(rises)
        weights = (np.sum((cells[:, :, None] - probes[possible]) ** 2, axis=-1) + 16.0) ** -2.0
        depth = edge - roots - weights @ shifts / weights.sum(axis=-1)
    checked = slice(None, None, _PROBES // _CHECKED_PROBES)
    return depth, tests, construction.safer(model.data, thetas[checked], rises[checked].tolist())


def _behind(construction: Construction, shown: list[int], theta: Floats) -> Floats:
    """Return conditional fits to either side of `theta`, in each parameter that the projection hides."""
    model, box = construction.model, construction.box
    hidden = [index for index in construction.tested if index not in shown]
    if not hidden:
        return np.empty((0, theta.size))
    root = covariance_root(model, theta, box.fixing(shown))
    steps = _ASIDE * (root[:, hidden] / np.linalg.norm(root[:, hidden], axis=0)).T @ root
    starts = np.clip(theta + np.vstack([steps, -steps]), box.lower, box.upper)
    fits = minimise(model, model.data, starts, box.fixing(list(construction.tested)))
    return np.asarray(fits.parameters[np.isfinite(fits.deviance)])


def _outlines(axes: Floats, depth: Floats) -> list[Floats]:
    """Return the closed lines around positive `depth`. They run along the bounds where they meet them."""
    from contourpy import contour_generator

    polygons: Any = contour_generator(axes[0], axes[1], depth.T, fill_type="OuterOffset").filled(0.0, np.inf)
    return [
        ring for points, offsets in zip(*polygons, strict=True) for ring in np.split(points, offsets[1:-1])
    ]


def _plain(lines: list[Floats]) -> tuple[tuple[tuple[float, float], ...], ...]:
    return tuple(tuple(map(tuple, line.tolist())) for line in lines)
