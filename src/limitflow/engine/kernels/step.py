"""One Newton step that respects the bounds and the walls, by an active-set method."""

from math import sqrt

from limitflow.engine.kernels.dense import add_scaled, clear, copy, dot
from limitflow.engine.kernels.derivatives import jacobian_times
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.newton_matrix import factorise, solve
from limitflow.engine.kernels.objective import hessian_times
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.walls import activate_wall
from limitflow.engine.kernels.work import Work

MOST_ROUNDS = 30
MOST_CONJUGATE_STEPS = 20
#: No step of conjugate gradients goes further than this many standard deviations, or than Newton's step.
LONGEST_CONJUGATE_STEP = 0.5
#: They stop when the residual has shrunk by a factor in this range: the more, the nearer the minimum.
LOOSEST_REDUCTION, TIGHTEST_REDUCTION = 1e-2, 1e-4


@kernel
def within_bounds(work: Work, k: int, value: float) -> float:
    return min(max(value, work.inputs.lower[k]), work.inputs.upper[k])


@kernel
def is_fixed(work: Work, k: int) -> bool:
    return work.inputs.lower[k] == work.inputs.upper[k]


@kernel
def newton_step(model: PackedModel, work: Work, damping: float, reuse: bool) -> bool:
    """Fill `step.change` and `step.rate_change`, and return whether nothing was in the way.

    Each round minimises the quadratic model over the parameters that are still free. What it runs
    into stays active for the later rounds, so the model only ever falls.
    With `reuse`, the last factorisation serves again if the same parameters are free.
    """
    n, step = model.parameters, work.step
    _pin_at_bounds(model, work)
    changed = 0
    for k in range(n if reuse else 0):
        changed += step.is_pinned[k] != work.matrix.was_pinned[k]
    clear(step.change, n)
    clear(step.rate_change, model.bins)
    for round_ in range(MOST_ROUNDS):
        if round_ > 0 or changed or not reuse:
            factorise(model, work, damping)
        solve(model, work, step.residual, step.direction)
        jacobian_times(model, work, step.direction, work.objective.rate_change)
        to_bound, bound = _first_bound(model, work)
        to_wall, wall = _first_wall(work)
        if bound < 0 and wall < 0:
            add_scaled(step.change, 1.0, step.direction, n)
            add_scaled(step.rate_change, 1.0, work.objective.rate_change, model.bins)
            return round_ == 0
        if wall >= 0 and to_wall <= to_bound:
            _advance(model, work, to_wall, -1)
            activate_wall(work, wall)
        else:
            _advance(model, work, to_bound, bound)
    return False


@kernel
def unbounded_step(model: PackedModel, work: Work, damping: float) -> None:
    """Fill `step.change` with a step that passes through whatever is in its way."""
    _pin_at_bounds(model, work)
    factorise(model, work, damping)
    solve(model, work, work.step.residual, work.step.change)


@kernel
def _pin_at_bounds(model: PackedModel, work: Work) -> None:
    step, gradient, inputs = work.step, work.objective.gradient, work.inputs
    for k in range(model.parameters):
        at_lower, at_upper = work.theta[k] <= inputs.lower[k], work.theta[k] >= inputs.upper[k]
        step.is_pinned[k] = (at_lower & (gradient[k] >= 0.0)) | (at_upper & (gradient[k] <= 0.0))
        step.residual[k] = -gradient[k]


@kernel
def _advance(model: PackedModel, work: Work, fraction: float, bound: int) -> None:
    """Go along `direction` to the first obstacle, which is the bound of a parameter or, with -1, a wall."""
    n, step, lower, upper = model.parameters, work.step, work.inputs.lower, work.inputs.upper
    # Clipping pins many parameters at once, but may go uphill. Stopping at the first never does.
    is_clipped = False
    if bound >= 0:
        for k in range(n):
            here = work.theta[k] + step.change[k]
            step.advance[k] = min(max(step.direction[k], lower[k] - here), upper[k] - here)
        hessian_times(model, work, step.advance, step.product, False)
        gain = dot(step.residual, step.advance, n) - 0.5 * dot(step.product, step.advance, n)
        is_clipped = gain > 0.0 and _first_wall(work)[1] < 0
    if not is_clipped:
        clear(step.advance, n)
        add_scaled(step.advance, fraction, step.direction, n)
        hessian_times(model, work, step.advance, step.product, False)
    add_scaled(step.residual, -1.0, step.product, n)
    add_scaled(step.rate_change, 1.0, work.objective.rate_change, model.bins)
    for k in range(n):
        if step.is_pinned[k] or step.direction[k] == 0.0:
            continue
        step.change[k] += step.advance[k]
        if k == bound or (is_clipped and abs(step.advance[k]) < abs(step.direction[k])):
            step.is_pinned[k] = 1
            room = (lower[k] if step.direction[k] < 0.0 else upper[k]) - work.theta[k]
            step.change[k] = room * (1.0 + 1e-15)  # to land on the bound, whatever the rounding


@kernel
def _first_bound(model: PackedModel, work: Work) -> tuple[float, int]:
    """Return the fraction of `direction` at which a parameter first meets a bound, and which."""
    step, lower, upper = work.step, work.inputs.lower, work.inputs.upper
    fraction, first, beyond = 1.0, -1, 0
    for k in range(model.parameters):  # vectorised, and nearly always all there is to do
        there = work.theta[k] + step.change[k] + step.direction[k]
        beyond += ((there < lower[k]) | (there > upper[k])) & (step.is_pinned[k] == 0)
    for k in range(model.parameters if beyond else 0):
        here, move = work.theta[k] + step.change[k], step.direction[k]
        room = max(here - lower[k] if move < 0.0 else upper[k] - here, 0.0)
        if room < fraction * abs(move):
            fraction, first = room / abs(move), k
    return fraction, first


@kernel
def _first_wall(work: Work) -> tuple[float, int]:
    """Return the fraction of the last product's J v at which an empty bin first meets its wall, and which."""
    fraction, first, terms = 1.0, -1, work.objective
    for i in range(work.walls.count[0]):
        b = work.walls.bins[i]
        if terms.weight[b] == 0.0 and terms.rate_change[b] < 0.0:
            room = max(terms.effective_rate[b] + work.step.rate_change[b], 0.0)
            if room < -fraction * terms.rate_change[b]:
                fraction, first = -room / terms.rate_change[b], b
    return fraction, first


@kernel
def refine_step(model: PackedModel, work: Work) -> None:
    """Turn a free `newton_step` into that of the exact Hessian, by preconditioned conjugate gradients."""
    n, step = model.parameters, work.step
    size = first_size = dot(step.residual, step.direction, n)
    clear(step.change, n)
    clear(step.rate_change, model.bins)
    for _ in range(MOST_CONJUGATE_STEPS):
        hessian_times(model, work, step.direction, step.product, True)
        curvature = dot(step.direction, step.product, n)
        longest = max(LONGEST_CONJUGATE_STEP / sqrt(size), 1.0)
        length = size / curvature if size < longest * curvature else longest
        room = min(_first_bound(model, work)[0], _first_wall(work)[0])
        if room < 1.0:
            length = min(length, room)
        add_scaled(step.change, length, step.direction, n)
        add_scaled(step.rate_change, length, work.objective.rate_change, model.bins)
        if room < 1.0 or length == longest:
            return
        add_scaled(step.residual, -length, step.product, n)
        solve(model, work, step.residual, step.preconditioned)
        previous, size = size, dot(step.residual, step.preconditioned, n)
        if size < first_size * min(LOOSEST_REDUCTION, max(first_size, TIGHTEST_REDUCTION)):
            return
        add_scaled(step.preconditioned, size / previous, step.direction, n)
        copy(step.direction, step.preconditioned, n)
