"""A global p-value from the number of regions in which the background has an excess. That takes few toys."""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
import scipy

from limitflow.foundation.arrays import Floats, Ints
from limitflow.inference.calculators.toys import random_stream
from limitflow.inference.normal import log_tail

#: The q0 at which upcrossings are counted.
REFERENCE = 0.5
_FIELDS = 4000  # Gaussian fields in which the Euler characteristic is counted


class Excursions(NamedTuple):
    log_p: float | None = None
    upcrossings: float | None = None


def by_excursions(q0: Floats, scores: Floats, places: Floats, observed: float, seed: int) -> Excursions:
    """`q0` and `scores` have a row for each toy, and `places` one for each of their columns."""
    # Ranks make an uneven grid even, and a curve through it straight.
    ranks = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in places.T]).astype(float)
    _, sizes, directions = np.linalg.svd(ranks - ranks.mean(axis=0), full_matrices=False)
    ranks = ranks @ directions[sizes > 1e-9 * sizes[0]].T
    if ranks.shape[1] > 2:
        return Excursions()
    if ranks.shape[1] == 2:
        triangles = scipy.spatial.Delaunay(ranks).simplices
        # At low levels the holes take over, and the number is no longer a p-value.
        levels = [sqrt(observed), *(z for z in (0.5, 1.0, 1.5, 2.0) if z**2 > observed)]
        logs = (log_tail(z) + log(_euler_trials(scores, triangles, z, seed)) for z in levels)
        return Excursions(min(max(logs), 0.0))
    above = q0[:, np.lexsort(places.T[::-1])] > REFERENCE
    upcrossings = float(np.sum(above[:, 1:] & ~above[:, :-1], axis=1).mean())
    log_local = log_tail(sqrt(observed))
    # They become rarer as exp(-q0 / 2).
    trials = 1.0 + upcrossings * exp((REFERENCE - observed) / 2 - log_local)
    return Excursions(min(log_local + log(trials), 0.0), upcrossings)


def _euler_trials(scores: Floats, triangles: Ints, z: float, seed: int) -> float:
    """Return the mean number of islands above `z`, less their holes, over the local p-value.

    That number is points - edges + triangles, counting those whose corners are all above. Each is counted at
    its highest corner, in Gaussian fields that have the scores' correlations and are above `z` at that
    corner.
    """
    rng, units = random_stream(seed, "euler"), scores - scores.mean(axis=0)
    units /= np.maximum(np.linalg.norm(units, axis=0), 1e-300)
    fields, trials = rng.normal(size=(_FIELDS, len(units))) @ units, 0.0
    for point in np.unique(triangles):
        own = triangles[(triangles == point).any(axis=1)]
        neighbours, pairs = np.unique(own[own != point], return_inverse=True)
        heights = -scipy.special.ndtri_exp(log_tail(z) - rng.exponential(size=(_FIELDS, 1)))
        around = fields[:, neighbours] + (heights - fields[:, [point]]) * (
            units[:, point] @ units[:, neighbours]
        )
        between = (around > z) & (
            around < heights + 1e-9 * np.sign(neighbours - point)
        )  # equal ones take turns
        trials += 1.0 + (between[:, pairs.reshape(-1, 2)].all(axis=-1).sum() - between.sum()) / _FIELDS
    return max(trials, 1.0)
