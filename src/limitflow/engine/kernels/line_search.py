"""Backtracking along a Newton step until the objective falls."""

from math import inf

from limitflow.engine.kernels.dense import clear, copy, dot
from limitflow.engine.kernels.derivatives import add_transposed_times, differentiate_rates
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.newton_matrix import factorise, solve
from limitflow.engine.kernels.objective import objective
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import evaluate_rates
from limitflow.engine.kernels.step import within_bounds
from limitflow.engine.kernels.work import Work

#: Armijo's condition: a trial must gain this fraction of what its slope promises, give or take round-off.
SUFFICIENT_DECREASE, RELATIVE_ROUND_OFF = 0.1, 1e-14
BACKTRACKING, SHORTEST = 0.4, 1e-15
MOST_CORRECTIONS = 5
#: A trial is corrected if its rates miss by more than this fraction of its promised gain, and as long as
#: each correction shrinks the miss by this factor.
WORTH_CORRECTING, CORRECTION_PROGRESS = 0.2, 0.05


@kernel
def line_search(model: PackedModel, work: Work, value: float) -> tuple[float, float]:
    """Return the new objective and the fraction of the step taken, which is 0 on failure.

    Huge counts, walls and extreme normsys leave curved valleys, in which only tiny straight steps succeed.
    So a trial that fails first gets second-order corrections, towards the rates that the step predicted.
    """
    n, step, line = model.parameters, work.step, work.line_search
    copy(line.origin, work.theta, n)
    copy(line.origin_rates, work.rates.total, model.bins)
    slope, length = dot(work.objective.gradient, step.change, n), 1.0
    while True:
        for k in range(n):
            work.theta[k] = within_bounds(work, k, line.origin[k] + length * step.change[k])
        miss = inf
        for corrections in range(MOST_CORRECTIONS + 1):
            evaluate_rates(model, work)
            trial, round_off = objective(model, work), RELATIVE_ROUND_OFF * (1.0 + abs(value))
            if length == 0.0 or trial <= value + SUFFICIENT_DECREASE * length * slope + round_off:
                return trial, length
            last_miss, miss = miss, 0.0
            for b in range(model.bins):
                gap = line.origin_rates[b] + length * step.rate_change[b] - work.rates.total[b]
                line.weighted_gap[b] = work.objective.weight[b] * gap
                miss += line.weighted_gap[b] * gap
            helps = -WORTH_CORRECTING * length * slope < miss < CORRECTION_PROGRESS * last_miss
            if corrections == MOST_CORRECTIONS or not helps:
                break
            _correct(model, work)
        length = BACKTRACKING * length if length > SHORTEST else 0.0


@kernel
def _correct(model: PackedModel, work: Work) -> None:
    """Make the least move that closes `weighted_gap`."""
    line = work.line_search
    differentiate_rates(model, work)
    clear(work.derivatives.interpolation_curvature, model.parameters)
    clear(line.gap_gradient, model.parameters)
    add_transposed_times(model, work, line.weighted_gap, line.gap_gradient)
    factorise(model, work, 0.0)
    solve(model, work, line.gap_gradient, line.correction)
    for k in range(model.parameters):
        work.theta[k] = within_bounds(work, k, work.theta[k] + line.correction[k])
