"""The walls that keep rates from going negative.

The term of an empty bin is just its rate, which would run through zero. A bin with a wall therefore gets
the augmented Lagrangian of `rate = slack, slack >= 0` in place of its Poisson term:

    min over slack of  poisson(count, slack) + multiplier * gap + gap² / (2 * inverse_penalty)

with gap = rate - slack. That is smooth for every rate, and exact once the multiplier has settled. A filled
bin has a wall only while a start with a negative rate is being repaired.
"""

from math import sqrt

from limitflow.engine.kernels.dense import clear, dot
from limitflow.engine.kernels.derivatives import jacobian_row, local_jacobian
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.work import WallWork, Work

#: No rate at a minimum is further below zero.
ROUNDS_TO_ZERO = 1e-7
#: The inverse penalty at first, in units of the rate's squared slope; its shrinking; and its least value.
FIRST_INVERSE_PENALTY, STIFFENING, LEAST_INVERSE_PENALTY = 0.01, 0.1, 1e-30
#: A wall stands this many tolerances above zero, so that the fit ends on the right side.
MARGIN = 0.1
#: From a rate this small, a filled bin is too steep for any step to pass the line search.
NEARLY_IMPOSSIBLE = 1e-30
#: A factor below this stands for zero, since pyhf's bound is 1e-10.
SWITCHED_OFF = 1e-9


@kernel
def raise_walls(model: PackedModel, work: Work, tolerance: float) -> None:
    """Give a wall to the empty bins, and to those that start at an impossible rate. Needs the Jacobian."""
    counts, rates, walls, local = (
        work.inputs.counts,
        work.rates.total,
        work.walls,
        local_jacobian(model, work),
    )
    clear(walls.local_slopes_squared, model.bins)
    for k in range(model.shared, model.parameters):
        walls.local_slopes_squared[model.local_bin[k]] += local[k] * local[k]
    walls.count[0] = 0
    for b in range(model.poisson_bins):
        if counts[b] == 0.0 or not rates[b] > NEARLY_IMPOSSIBLE:
            row = jacobian_row(model, work, b)
            scale = min(
                dot(row, row, model.shared) + walls.local_slopes_squared[b] + rates[b] * rates[b], 1.0
            )
            if scale < 1e-100:  # nothing moves this rate
                scale = 1.0
            _add_wall(walls, b)
            walls.inverse_penalty[b] = FIRST_INVERSE_PENALTY * scale
            walls.margin[b] = MARGIN * tolerance * sqrt(scale)
            walls.multiplier[b] = 1.0 if counts[b] == 0.0 else 0.0


@kernel
def _add_wall(walls: WallWork, b: int) -> None:
    walls.bins[walls.count[0]] = b
    walls.count[0] += 1


@kernel
def slack_rate(work: Work, b: int) -> float:
    """Return the slack at which the augmented Lagrangian is lowest. It solves a quadratic equation."""
    walls = work.walls
    linear = work.rates.total[b] - walls.margin[b] - walls.inverse_penalty[b] * (1.0 - walls.multiplier[b])
    constant = walls.inverse_penalty[b] * work.inputs.counts[b]
    root = sqrt(linear * linear + 4.0 * constant)
    return 0.5 * (linear + root) if linear >= 0.0 else 2.0 * constant / (root - linear)


@kernel
def wall_gap(work: Work, b: int) -> float:
    return work.rates.total[b] - work.walls.margin[b] - work.objective.effective_rate[b]


@kernel
def activate_wall(work: Work, b: int) -> None:
    """Give an empty bin the slope and weight that hold beyond its wall."""
    terms, walls = work.objective, work.walls
    terms.weight[b] = 1.0 / walls.inverse_penalty[b]
    terms.slope[b] = walls.multiplier[b] + (work.rates.total[b] - walls.margin[b]) * terms.weight[b]


@kernel
def release_walls(work: Work) -> bool:
    """Undo `activate_wall` where only a planned step had reached the wall. Say whether there was any."""
    terms, released = work.objective, False
    for i in range(work.walls.count[0]):
        b = work.walls.bins[i]
        if work.inputs.counts[b] == 0.0 and terms.effective_rate[b] > 0.0 and terms.weight[b] > 0.0:
            terms.weight[b], terms.slope[b], released = 0.0, 1.0, True
    return released


@kernel
def wall_violation(model: PackedModel, work: Work) -> tuple[float, bool]:
    """Return how far the multipliers are from settled, and whether a rate is still impossible."""
    violation, is_impossible, walls = 0.0, False, work.walls
    for i in range(walls.count[0]):
        b = walls.bins[i]
        shift = work.objective.slope[b] - walls.multiplier[b]
        violation += walls.inverse_penalty[b] * shift * shift
        is_impossible = is_impossible or work.inputs.counts[b] > 0.0 or _is_negative(model, work, b)
    return violation, is_impossible


@kernel
def _is_negative(model: PackedModel, work: Work, b: int) -> bool:
    """Say whether a rate is below zero, and not only because a factor stops at 1e-10 and not at 0."""
    local, rate = local_jacobian(model, work), work.rates.total[b]
    if -ROUNDS_TO_ZERO < rate < 0.0:
        for k in range(model.shared, model.parameters):
            if model.local_bin[k] == b and work.theta[k] <= min(work.inputs.lower[k], SWITCHED_OFF):
                rate -= 1.001 * min(work.theta[k] * local[k], 0.0)  # a little more, for round-off
    return rate < 0.0


@kernel
def update_walls(work: Work, stiffen: bool) -> bool:
    """Move the multipliers to the present slopes. Return False if a wall cannot be satisfied."""
    counts, rates, walls = work.inputs.counts, work.rates.total, work.walls
    for i in range(walls.count[0]):
        b = walls.bins[i]
        if work.objective.effective_rate[b] > 0.0 and counts[b] == 0.0:
            walls.multiplier[b] = 1.0
            continue
        walls.multiplier[b] += wall_gap(work, b) / walls.inverse_penalty[b]
        if stiffen and rates[b] <= 0.0 and (rates[b] < 0.0 or counts[b] > 0.0):
            walls.inverse_penalty[b] *= STIFFENING
            if walls.inverse_penalty[b] < LEAST_INVERSE_PENALTY:
                return False
    return True


@kernel
def remove_walls(work: Work) -> bool:
    """Give their Poisson terms back to the filled bins that have reached a positive rate."""
    walls = work.walls
    before, walls.count[0] = walls.count[0], 0
    for i in range(before):
        b = walls.bins[i]
        if work.inputs.counts[b] > 0.0 and work.rates.total[b] > 0.0:
            work.objective.expected_slope[b], work.objective.expected_ratio[b] = 0.0, 1.0
        else:
            _add_wall(walls, b)
    return walls.count[0] < before
