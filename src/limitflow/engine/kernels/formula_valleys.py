"""Further valleys of a parameter whose formulas are not monotonic, such as the mirror image in 1 + ac + bc².

Nothing bounds what a formula does. So the objective is looked at along that parameter, with the others held.
"""

from math import inf

from limitflow.engine.kernels.constraints import continuous_term
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import objective
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import evaluate_rates
from limitflow.engine.kernels.step import is_fixed, within_bounds
from limitflow.engine.kernels.valleys import queue_start
from limitflow.engine.kernels.work import Work

#: As fractions of a parameter's span: the first step without and with a constraint, and the longest.
FIRST_STEP, FIRST_CONSTRAINED_STEP, LONGEST_STEP = 1e-4, 0.02, 0.05
#: Each step adds this fraction to the distance.
GROWTH = 0.4
#: A smaller fall of the objective is round-off.
LEAST_FALL = 1e-9


@kernel
def queue_formula_valleys(model: PackedModel, work: Work, value: float, is_thorough: bool) -> None:
    """Queue a start at each dip along these parameters. `value` is the objective at the minimum."""
    for i in range(model.turning):
        k = model.turning_parameter[i]
        if not is_fixed(work, k) and (model.precision[k] == 0.0 or is_thorough or model.is_small):
            here = work.theta[k]
            for side in range(-1, 2, 2):
                _queue_dips(model, work, k, side * model.turning_span[i], value)
                work.theta[k] = here
    _height(model, work)


@kernel
def _queue_dips(model: PackedModel, work: Work, k: int, span: float, value: float) -> None:
    here, auxdata, is_constrained = work.theta[k], work.inputs.auxdata[k], model.precision[k] > 0.0
    place, height, is_falling = here, _height(model, work), False
    distance = FIRST_CONSTRAINED_STEP if is_constrained else FIRST_STEP
    while distance < 1.0 + LONGEST_STEP:
        there = work.theta[k] = within_bounds(work, k, here + span * distance)
        is_outward = is_constrained and span * (there - auxdata) > 0.0
        if there == place or (is_outward and continuous_term(model, k, there, auxdata)[0] > value + 1.0):
            break
        next_height = _height(model, work)
        if is_falling and next_height >= height:
            queue_start(work.valleys, k, place)
        is_falling, place, height = next_height < height - LEAST_FALL, there, next_height
        distance += min(GROWTH * distance, LONGEST_STEP)
    if is_falling:
        queue_start(work.valleys, k, place)


@kernel
def _height(model: PackedModel, work: Work) -> float:
    evaluate_rates(model, work)
    value = objective(model, work)
    return value if value < inf else inf
