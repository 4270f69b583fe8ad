"""Where acceptance ends, for many exact problems at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import ComputationError

_DOUBLINGS = 80


def edge(
    accepts: Callable[[Floats], Bools],
    start: ArrayLike,
    step: ArrayLike,
    bound: ArrayLike | None = None,
    halvings: int = 40,
) -> Floats:
    """Walk from `start` in doubling steps until `accepts` fails, then bisect.

    The result is `bound` where all is accepted up to it, and `start` where nothing beyond it is.
    """
    inside, stride = (np.array(part, dtype=float) for part in np.broadcast_arrays(start, step))
    stop = np.minimum if np.all(stride >= 0) else np.maximum
    for _ in range(_DOUBLINGS):
        outside = inside + stride if bound is None else stop(inside + stride, bound)
        onwards = accepts(outside) & (outside != inside)
        if not onwards.any():
            break
        inside, stride = np.where(onwards, outside, inside), np.where(onwards, 2 * stride, stride)
    else:
        raise ComputationError("The interval has no end: the data exclude no value, however large.")
    for _ in range(halvings):
        middle = (inside + outside) / 2
        accepted = accepts(middle)
        inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
    return inside
