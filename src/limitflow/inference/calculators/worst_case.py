"""Where Berger-Boos and supremum p-values look for the worst true nuisance parameters.

A p-value depends on them only through the expected counts. So a grid is laid in the (at most) three
directions that change those most, out to the edge of the allowed region.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from math import ceil
from typing import TypeVar

import numpy as np

from limitflow.counting.bisection import edge
from limitflow.counting.likelihood_regions import delta_threshold
from limitflow.engine import Box, Model
from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.errors import check_range
from limitflow.foundation.threads import spread
from limitflow.inference.calculators.toys import BLOCK
from limitflow.inference.fisher_information import covariance_root

_RADII = {1: 8, 2: 3, 3: 2}  # points along each ray, by dimension
_FARTHEST = 1e4  # standard deviations
_GROWTH = 4  # of the toys, from one round of a race to the next

Measured = TypeVar("Measured")


def settled_beta(beta: float | None, alpha: float) -> float:
    beta = min(0.003, alpha / 10) if beta is None else beta
    check_range("beta", beta, 0, alpha, strict=True)
    return beta


def race(
    measure: Callable[[int, int], Measured],
    rivals: int,
    toys: int,
    threads: int | None,
    scores: Callable[[list[Measured], int], list[float] | None],
    fewest: int = 1,
) -> dict[int, Measured]:
    """Give ever more toys to ever fewer rivals, and return what the last round measured.

    `measure` takes a number of toys and a rival. `scores` takes a round's results and its number of toys,
    and returns None to stop early. The highest scores go on, at least `fewest`, and so does rival 0.
    """
    left, count = list(range(rivals)), min(BLOCK, toys)
    while True:
        # Larger samples spread their own blocks over the threads.
        results = list(spread(partial(measure, count), left, threads if count <= BLOCK else 1))
        if count == toys or (ranks := scores(results, count)) is None:
            return dict(zip(left, results, strict=True))
        leaders = np.argsort(np.negative(ranks), kind="stable")[: max(ceil(len(left) / _GROWTH), fewest)]
        left, count = sorted({0, *(left[i] for i in leaders)}), min(_GROWTH * count, toys)


def candidates(
    model: Model, data: Floats, centre: Floats, box: Box, tested: Ints, beta: float, whole_box: bool
) -> Floats:
    """Return parameter vectors to draw toys from, starting with `centre`, the conditional fit to `data`.

    They fill the nuisance parameters' joint likelihood region of level 1 - beta. With `whole_box`,
    more follow, out to the bounds.
    """
    root = covariance_root(model, centre, box.fixing(tested))
    if not len(root):
        return centre[None]
    corners = np.array(
        [corner for corner in product((-1.0, 0.0, 1.0), repeat=min(len(root), 3)) if any(corner)]
    )
    directions = corners / np.linalg.norm(corners, axis=1, keepdims=True) @ _axes(model, centre, tested, root)
    rays = _Rays(model, data, centre, box.fixing(tested), directions)
    count = _RADII[min(len(root), 3)]
    inner = rays.reach(delta_threshold(1.0 - beta, len(root)))
    radii = np.linspace(0.0, inner, count + 1)[1:]
    if whole_box:
        outer = np.geomspace(np.maximum(inner, 1e-3), np.maximum(rays.reach(np.inf), 1e-3), count + 1)[1:]
        radii = np.vstack([radii, outer])
    return np.vstack([centre, np.unique(rays.at(radii).reshape(-1, centre.size), axis=0)])


def neighbours(model: Model, data: Floats, centre: Floats, box: Box, tested: Ints) -> Floats:
    """Return `centre`, and the points one standard deviation to either side of it along each axis."""
    axes = _axes(model, centre, tested, covariance_root(model, centre, box.fixing(tested)))
    rays = _Rays(model, data, centre, box.fixing(tested), np.vstack([axes, -axes]))
    return np.vstack([centre, rays.at(rays.reach(1.0))])


class _Rays:
    """Straight lines from the conditional fit, which bend along the bounds."""

    def __init__(self, model: Model, data: Floats, centre: Floats, box: Box, directions: Floats) -> None:
        self._model, self._data, self._centre, self._directions = model, data, centre, directions
        self._lower, self._upper = (np.where(box.fixed, centre, bound) for bound in box[:2])

    def at(self, radii: Floats) -> Floats:
        return np.asarray(
            np.clip(self._centre + radii[..., None] * self._directions, self._lower, self._upper)
        )

    def reach(self, rise: float) -> Floats:
        """Return the radii at which -2 ln L has risen by `rise`, or at which the bounds end the rays."""
        model, directions = self._model, self._directions
        moving: Bools = np.abs(directions) > 1e-9 * np.abs(directions).max(axis=0)
        gaps = np.where(directions > 0.0, self._upper, self._lower) - self._centre
        room = np.divide(gaps, directions, out=np.zeros_like(gaps), where=moving)
        cut = model.deviance(self._centre, self._data)[0] + rise
        return edge(
            lambda radii: model.deviance(self.at(radii), self._data) < cut,
            np.zeros(len(directions)),
            1.0,
            np.minimum(room.max(axis=1), _FARTHEST),
            halvings=12,
        )


def describe(nuisances: int, beta: float, whole_box: bool) -> str:
    """Say how the region is searched."""
    if nuisances == 0:
        return "There are no nuisance parameters."
    dimension = min(nuisances, 3)
    points = (3**dimension - 1) * _RADII[dimension] * (1 + whole_box)
    region = "their bounds" if whole_box else f"the edge of their joint region of level 1 - {beta:g}"
    space = (
        (f"all {nuisances} nuisance parameters" if nuisances > 1 else "the nuisance parameter")
        if nuisances <= 3
        else (
            f"the 3 of {nuisances} nuisance directions that most change the background under the signal, "
            "the signal and all rates"
        )
    )
    return f"At each value: the conditional fit and {points} points in {space}, out to {region}."


def _axes(model: Model, centre: Floats, tested: Ints, root: Floats) -> Floats:
    """Return up to three independent steps of one standard deviation."""
    basis = np.eye(len(root))
    if len(root) > 3:
        shifted = centre.copy()
        shifted[tested] += 1e-3 * np.maximum(np.abs(centre[tested]), 1.0)
        jacobian, rates = model.jacobian(centre), np.maximum(model.rates(centre), 0.1)
        signal_weights = np.abs(jacobian[:, tested]).sum(axis=1) / rates
        background = signal_weights @ jacobian
        signal = signal_weights @ (model.jacobian(shifted) - jacobian)
        gradients = np.column_stack([background, signal, (1.0 / rates) @ jacobian])
        basis = np.linalg.qr(root @ gradients)[0].T
    return np.asarray(basis @ root)
