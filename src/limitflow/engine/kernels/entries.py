"""The kernels that Python calls. An argument with one row serves for every row."""

from math import inf

from limitflow.engine.kernels.constraints import load_counted_terms, start_counted_parameters
from limitflow.engine.kernels.derivatives import differentiate_rates
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import differentiate_objective, hessian_times, objective
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import evaluate_rates
from limitflow.engine.kernels.search import find_minimum
from limitflow.engine.kernels.step import within_bounds
from limitflow.engine.kernels.walls import ROUNDS_TO_ZERO
from limitflow.engine.kernels.work import FitInputs, Work
from limitflow.engine.minima import DEVIANCE_COLUMN, SLOPE_COLUMN, VALLEYS_COLUMN, Search
from limitflow.foundation.arrays import Bools, Floats, Ints

#: A smaller count, as Asimov data have at a wall or a bound, is fitted as zero.
NEGLIGIBLE_COUNT = 1e-7
#: The rows of a batch are toys of one model. While the screen has found every valley in them, the other
#: starts are kept for the first so many, and then for one in so many.
FIRST_SEARCHED, ONE_SEARCHED_IN = 25, 10


@kernel
def _load_data(model: PackedModel, inputs: FitInputs, data: Floats, row: int, negligible: float) -> None:
    for b in range(model.poisson_bins):
        inputs.counts[b] = data[row, b]
    for k in range(model.parameters):
        inputs.auxdata[k] = data[row, model.poisson_bins + k]
    load_counted_terms(model, inputs)
    for t in range(model.terms):
        inputs.counts[t] *= inputs.counts[t] >= negligible


def minimise_rows(
    model: PackedModel,
    work: Work,
    data: Floats,
    starts: Floats,
    lower: Floats,
    upper: Floats,
    fixed: Bools,
    held: Ints,
    tolerance: float,
    search: int,
    out: Floats,
) -> None:
    """Fill each row of `out` with one fit, in the columns of `Minima`."""
    n, inputs, is_rugged = model.parameters, work.inputs, False
    for row in range(out.shape[0]):
        start, hold = row % starts.shape[0], held[row % held.size]
        _load_data(model, inputs, data, row % data.shape[0], NEGLIGIBLE_COUNT)
        for k in range(n):
            work.theta[k], inputs.lower[k], inputs.upper[k] = starts[start, k], lower[k], upper[k]
        for k in range(n):
            if fixed[k] or k == hold:
                inputs.lower[k] = inputs.upper[k] = work.theta[k]
        start_counted_parameters(model, work)
        for k in range(n):
            work.theta[k] = within_bounds(work, k, work.theta[k])
        is_spared = (
            search == Search.TOY and not is_rugged and row >= FIRST_SEARCHED and row % ONE_SEARCHED_IN > 0
        )
        effort = Search.SCREENED.value if is_spared else search
        value, slope, is_surprising = find_minimum(model, work, tolerance, hold, effort)
        is_rugged = is_rugged or is_surprising or model.roots > 0
        for k in range(n):
            out[row, k] = work.best[k]
        out[row, DEVIANCE_COLUMN], out[row, SLOPE_COLUMN] = 2.0 * value, 2.0 * slope
        out[row, VALLEYS_COLUMN] = work.valleys.count[0]


def evaluate_rows(model: PackedModel, work: Work, data: Floats, thetas: Floats, out: Floats) -> None:
    """Fill each row of `out` with the rates, if it has room for them, and last with the deviance.

    With more rows than `thetas` has, each of those serves several in a row, while the data take turns.
    """
    work.walls.count[0], repeats = 0, max(out.shape[0] // max(thetas.shape[0], 1), 1)
    for row in range(out.shape[0]):
        _load_data(model, work.inputs, data, row % data.shape[0], 0.0)
        if row % repeats == 0:
            for k in range(model.parameters):
                work.theta[k] = thetas[row // repeats, k]
            evaluate_rates(model, work)
        for b in range(out.shape[1] - 1):
            out[row, b] = work.rates.total[b]
        out[row, -1] = _deviance(model, work)


def gradient_rows(model: PackedModel, work: Work, data: Floats, thetas: Floats, out: Floats) -> None:
    """Fill each row of `out` with the gradient of the deviance, and last with the deviance."""
    work.walls.count[0] = 0
    for row in range(out.shape[0]):
        _load_data(model, work.inputs, data, row % data.shape[0], 0.0)
        for k in range(model.parameters):
            work.theta[k] = thetas[row % thetas.shape[0], k]
        evaluate_rates(model, work)
        out[row, -1] = _deviance(model, work)
        differentiate_rates(model, work)
        differentiate_objective(model, work)
        for k in range(model.parameters):
            out[row, k] = 2.0 * work.objective.gradient[k]


@kernel
def _deviance(model: PackedModel, work: Work) -> float:
    """After `evaluate_rates`, return it, or inf at a negative rate."""
    value, lowest = objective(model, work), 0.0
    for b in range(model.poisson_bins):
        lowest = min(lowest, work.rates.total[b])
    return 2.0 * value if lowest >= -ROUNDS_TO_ZERO and value < inf else inf


def differentiate_rows(model: PackedModel, work: Work, wall_multipliers: Floats, vectors: Floats) -> None:
    """After `evaluate_rows`, fill the Jacobian and the gradient, and multiply each row by the Hessian.

    With `wall_multipliers`, which has one entry per bin or none, the Hessian is that along the walls.
    """
    counts, terms, step = work.inputs.counts, work.objective, work.step
    for t in range(model.terms):
        terms.expected_ratio[t] = counts[t] / work.rates.total[t] if counts[t] > 0.0 else 0.0
        terms.expected_slope[t] = 1.0 - terms.expected_ratio[t]
    for b in range(model.poisson_bins, model.bins):
        terms.expected_slope[b] = work.rates.total[b]
    for b in range(wall_multipliers.size):
        terms.expected_slope[b] -= wall_multipliers[b]
    differentiate_rates(model, work)
    differentiate_objective(model, work)
    for row in range(vectors.shape[0]):
        for k in range(model.parameters):
            step.direction[k] = vectors[row, k]
        hessian_times(model, work, step.direction, step.product, True)
        for k in range(model.parameters):
            vectors[row, k] = step.product[k]
