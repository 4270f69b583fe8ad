"""The minima that a search has found, and the starts that it has yet to try."""

from limitflow.engine.kernels.dense import copy
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import MOST_STARTS, MOST_VALLEYS, ValleyWork, Work

#: Two minima whose objectives are closer than this count as one.
SAME_DEPTH = 5e-4


@kernel
def is_known(valleys: ValleyWork, value: float) -> bool:
    matches = 0
    for i in range(valleys.count[0]):
        matches += abs(value - valleys.depth[i]) < SAME_DEPTH
    return matches > 0


@kernel
def add_valley(model: PackedModel, work: Work, value: float) -> None:
    """Remember `theta`. Once the list is full, it takes the last place."""
    place = min(work.valleys.count[0], MOST_VALLEYS - 1)
    work.valleys.count[0], work.valleys.depth[place] = place + 1, value
    copy(rest(work.valleys.minima, place * model.parameters), work.theta, model.parameters)


@kernel
def queue_start(valleys: ValleyWork, k: int, value: float) -> None:
    """Plan a fit from the newest valley, with one parameter moved."""
    i = valleys.start_count[0]
    if i < MOST_STARTS:
        valleys.start_valley[i], valleys.start_parameter[i], valleys.start_value[i] = (
            valleys.count[0] - 1,
            k,
            value,
        )
        valleys.start_count[0] += 1


@kernel
def take_start(model: PackedModel, work: Work) -> tuple[int, float]:
    """Set `theta` to the newest start. Return the parameter that it moves, and by how much."""
    valleys = work.valleys
    i = valleys.start_count[0] = valleys.start_count[0] - 1
    copy(work.theta, rest(valleys.minima, valleys.start_valley[i] * model.parameters), model.parameters)
    k = valleys.start_parameter[i]
    move, work.theta[k] = valleys.start_value[i] - work.theta[k], valleys.start_value[i]
    return k, move
