"""Solving with H = D + Jᵀ W J over the parameters that are not pinned.

Local parameters are eliminated first: each only lowers its bin's weight. With fewer bins than constrained
parameters, those go next, through a matrix over the bins (Woodbury's formula). What is left is solved
densely. So the cost is linear in the larger of the two counts.
"""

from math import sqrt

from limitflow.engine.kernels.dense import (
    NO_CURVATURE,
    add_scaled,
    cholesky,
    clear,
    copy,
    dot,
    gram,
    solve_lower,
    solve_upper,
)
from limitflow.engine.kernels.derivatives import jacobian_row, local_jacobian
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats

#: Concave interpolation may lower a constraint's curvature to this fraction, and no further.
LEAST_CURVATURE = 0.1
#: A free local parameter gets this fraction of its bin's curvature, so that it can be eliminated.
LOCAL_REGULARISATION = 1e-11
#: Woodbury's formula would lose the tiny step of a parameter this steep to cancellation.
TOO_STEEP_TO_ELIMINATE = 1e4


@kernel
def damping_scale(work: Work, k: int) -> float:
    """Return the inverse square of the step over which the rates stay linear in a parameter."""
    return work.derivatives.steepness[k] + 1.0 / (1.0 + work.theta[k] * work.theta[k])


@kernel
def factorise(model: PackedModel, work: Work, damping: float) -> None:
    """Factor H, with `damping` times each parameter's scale added to D (Levenberg and Marquardt)."""
    matrix, bins = work.matrix, model.bins
    for k in range(model.parameters):
        matrix.was_pinned[k] = work.step.is_pinned[k]
    _eliminate_local(model, work, damping)
    _choose_dense(model, work, damping)
    if model.in_bin_space:
        _eliminate_constrained(model, work)
    dense = matrix.dense_count[0]
    for i in range(dense):
        column, k = rest(matrix.dense_columns, i * bins), matrix.dense_parameters[i]
        for b in range(bins):
            column[b] = matrix.root_weight[b] * jacobian_row(model, work, b)[k]
        if model.in_bin_space:
            solve_lower(matrix.bin_cholesky, bins, column, bins)
    gram(matrix.dense_cholesky, matrix.dense_columns, dense, bins)
    for i in range(dense):
        matrix.dense_cholesky[i * dense + i] += matrix.diagonal[matrix.dense_parameters[i]]
    cholesky(matrix.dense_cholesky, dense)


@kernel
def _eliminate_local(model: PackedModel, work: Work, damping: float) -> None:
    matrix, terms, local = work.matrix, work.objective, work.matrix.local_jacobian
    copy(local, local_jacobian(model, work), model.parameters)
    clear(matrix.reduced_weight, model.bins)
    for k in range(model.shared, model.parameters):
        least = LOCAL_REGULARISATION * terms.weight[model.local_bin[k]] * local[k] * local[k] + NO_CURVATURE
        matrix.diagonal[k] = max(terms.constraint_curvature[k], least)
    for k in range(model.shared, model.parameters):
        matrix.diagonal[k] += damping * damping_scale(work, k)
        matrix.inverse_diagonal[k] = (1.0 - work.step.is_pinned[k]) / matrix.diagonal[k]
    for k in range(model.shared, model.parameters):  # for now, the variance that they add to the rate
        matrix.reduced_weight[model.local_bin[k]] += local[k] * local[k] * matrix.inverse_diagonal[k]
    for b in range(model.bins):
        matrix.reduced_weight[b] = terms.weight[b] / (1.0 + terms.weight[b] * matrix.reduced_weight[b])
        matrix.root_weight[b] = sqrt(matrix.reduced_weight[b])


@kernel
def _choose_dense(model: PackedModel, work: Work, damping: float) -> None:
    """Fill D for the shared parameters, and list those that are not to be eliminated."""
    matrix, derivatives, dense = work.matrix, work.derivatives, 0
    for k in range(model.shared):
        own = work.objective.constraint_curvature[k]
        # A shape's parameters are so correlated that their own curvatures, without the mixed ones, mislead.
        curvature = 0.0 if model.is_free_in_shape[k] else derivatives.interpolation_curvature[k]
        matrix.diagonal[k] = max(abs(own + curvature), LEAST_CURVATURE * own)
        matrix.diagonal[k] += damping * damping_scale(work, k)
        matrix.inverse_diagonal[k] = 0.0
        if work.step.is_pinned[k]:
            continue
        if (
            model.in_bin_space
            and model.precision[k] > 0.0
            and derivatives.steepness[k] < TOO_STEEP_TO_ELIMINATE
        ):
            matrix.inverse_diagonal[k] = 1.0 / matrix.diagonal[k]
        else:
            matrix.dense_parameters[dense] = k
            dense += 1
    matrix.dense_count[0] = dense


@kernel
def _eliminate_constrained(model: PackedModel, work: Work) -> None:
    """Factor 1 + A Aᵀ, where A = √W J / √D is the scaled Jacobian."""
    matrix = work.matrix
    for k in range(model.shared):
        matrix.root_inverse_diagonal[k] = sqrt(matrix.inverse_diagonal[k])
    for b in range(model.bins):
        row, scaled = jacobian_row(model, work, b), rest(matrix.scaled_jacobian, b * model.shared)
        root_weight = matrix.root_weight[b]
        for k in range(model.shared):
            scaled[k] = root_weight * row[k] * matrix.root_inverse_diagonal[k]
    gram(matrix.bin_cholesky, matrix.scaled_jacobian, model.bins, model.shared)
    for b in range(model.bins):
        matrix.bin_cholesky[b * model.bins + b] += 1.0
    cholesky(matrix.bin_cholesky, model.bins)


@kernel
def solve(model: PackedModel, work: Work, right: Floats, out: Floats) -> None:
    """Set out = H⁻¹ right, with H as it was at the last `factorise`."""
    matrix, bins, shared = work.matrix, model.bins, model.shared
    local, dense, x, y = (
        matrix.local_jacobian,
        matrix.dense_count[0],
        matrix.dense_solution,
        matrix.bin_solution,
    )

    # y is √W times the change of each rate, if every eliminated parameter moved on its own.
    clear(y, bins)
    for k in range(shared, model.parameters):
        y[model.local_bin[k]] += local[k] * right[k] * matrix.inverse_diagonal[k]
    for k in range(shared):
        out[k] = right[k] * matrix.root_inverse_diagonal[k]
    for b in range(bins):
        y[b] *= matrix.root_weight[b]
    if model.in_bin_space:
        for b in range(bins):
            y[b] += dot(rest(matrix.scaled_jacobian, b * shared), out, shared)
        solve_lower(matrix.bin_cholesky, bins, y, bins)

    # x is the solution for the dense parameters.
    for i in range(dense):
        x[i] = right[matrix.dense_parameters[i]] - dot(rest(matrix.dense_columns, i * bins), y, bins)
    solve_lower(matrix.dense_cholesky, dense, x, dense)
    solve_upper(matrix.dense_cholesky, x, dense)
    for i in range(dense):
        add_scaled(y, x[i], rest(matrix.dense_columns, i * bins), bins)

    # Now y becomes W J out, from which the eliminated parameters follow.
    if model.in_bin_space:
        solve_upper(matrix.bin_cholesky, y, bins)
        for b in range(bins):
            add_scaled(out, -y[b], rest(matrix.scaled_jacobian, b * shared), shared)
        for k in range(shared):
            out[k] *= matrix.root_inverse_diagonal[k]
    for b in range(bins):
        y[b] *= matrix.root_weight[b]
    for i in range(dense):
        out[matrix.dense_parameters[i]] = x[i]
    for k in range(shared, model.parameters):
        out[k] = (right[k] - local[k] * y[model.local_bin[k]]) * matrix.inverse_diagonal[k]
