"""Profile-likelihood scans in one or two parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import isfinite
from typing import Any

import numpy as np

from limitflow.arrays import Floats
from limitflow.engine.covariance import Covariance
from limitflow.engine.minimise import minimise
from limitflow.engine.model import Model
from limitflow.errors import ComputationError, InputError, check_range
from limitflow.inference.bounds import active_bounds
from limitflow.inference.fitting import holding
from limitflow.inference.minos import minos_interval
from limitflow.inference.profile import LOWER, Profile
from limitflow.results import Fitted, Tabular
from limitflow.threads import spread

#: By default a scan goes as far as this rise of -2 ln L.
REACH = 10.0


@dataclass(frozen=True, repr=False)
class Scan(Tabular, Fitted):
    """With two names, `values` holds both axes and `delta_twice_nll[i][j]` belongs to their i and j.

    A point at which the data are impossible has None.
    """

    names: tuple[str, ...]
    values: list[Any]
    delta_twice_nll: list[Any]
    best: tuple[float, ...]
    interval: tuple[float, float] | None  # by MINOS, for one name

    def table(self) -> list[tuple[Any, ...]]:
        axes = [self.values] if len(self.names) == 1 else self.values
        deltas = np.array(self.delta_twice_nll, object).ravel()
        rows = [(*point, delta) for point, delta in zip(product(*axes), deltas, strict=True)]
        return [(*self.names, "delta_twice_nll"), *rows]


def scan(
    model: Model,
    *names: str,
    points: int | None = None,
    ranges: Sequence[tuple[float, float]] | None = None,
    fix: Mapping[str, float] | None = None,
    threads: int | None = None,
) -> Scan:
    """Profile the likelihood in the named parameters, by default the POI. `ranges` has a pair for each.

    A range beyond a parameter's bound lifts that bound, for the best fit too.
    """
    names = names or (model.names[model.poi],)
    indices = [model.index(name) for name in names]
    if len(names) > 2 or len(set(names)) < len(names) or (ranges and len(ranges) != len(names)):
        raise InputError("Scan one parameter or two different ones, with a range for each or for none.")
    points = points or (41 if len(names) == 1 else 25)
    check_range("points", points, 2, 10 ** (6 // len(names)), whole=True)
    start, box = holding(model, fix or {})
    if fixed := [name for name, index in zip(names, indices, strict=True) if box.fixed[index]]:
        raise InputError(f"{model.layout.origin}: '{fixed[0]}' is fixed. Let it float to scan it.")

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
        fits = minimise(model, model.data, starts, box.fixing(indices))
        if not fits.converged.all():
            raise ComputationError(f"{model.layout.origin}: the fit at {rows[~fits.converged][0]} failed.")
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


def _span(profile: Profile, error: float) -> tuple[float, float]:
    step = 3.0 * error if error > 0.0 else max(abs(profile.best), 1.0)
    low, high = (profile.crossing(REACH, side * step, accuracy=0.01, farthest=5.0 * step) for side in (-1, 1))
    return max(low, profile.best - 5.0 * step), min(high, profile.best + 5.0 * step)
