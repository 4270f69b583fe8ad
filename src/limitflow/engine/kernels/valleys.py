"""The minima that a search has found, and the starts that it has yet to try."""

from limitflow.engine.kernels.dense import copy
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.state import MOST_STARTS, MOST_VALLEYS, Arrays, Scratch
from limitflow.engine.kernels.structs import tail

#: Two minima whose objectives are closer than this count as one.
SAME_DEPTH = 5e-4


@kernel
def is_known(w: Scratch, value: float) -> bool:
    matches = 0
    for i in range(w.valley_count[0]):
        matches += abs(value - w.valley_depth[i]) < SAME_DEPTH
    return matches > 0


@kernel
def add_valley(m: Arrays, w: Scratch, value: float) -> None:
    """Remember `theta`. Once the list is full, it takes the last place."""
    place = min(w.valley_count[0], MOST_VALLEYS - 1)
    w.valley_count[0], w.valley_depth[place] = place + 1, value
    copy(tail(w.valleys, place * m.parameters), w.theta, m.parameters)


@kernel
def queue_start(w: Scratch, k: int, value: float) -> None:
    """Plan a fit from the newest valley, with one parameter moved."""
    i = w.start_count[0]
    if i < MOST_STARTS:
        w.start_valley[i], w.start_parameter[i], w.start_value[i] = w.valley_count[0] - 1, k, value
        w.start_count[0] += 1


@kernel
def take_start(m: Arrays, w: Scratch) -> tuple[int, float]:
    """Set `theta` to the newest start. Return the parameter that it moves, and by how much."""
    i = w.start_count[0] = w.start_count[0] - 1
    copy(w.theta, tail(w.valleys, w.start_valley[i] * m.parameters), m.parameters)
    k = w.start_parameter[i]
    move, w.theta[k] = w.start_value[i] - w.theta[k], w.start_value[i]
    return k, move
