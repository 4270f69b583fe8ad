"""How strongly the parameters act on each other, which is what makes valleys that no single one has.

Factors multiply each other and the shifts, which adds the cross terms to the Hessian. A *coupling* is
their size in units of the parameters' errors. Near 1, they can cancel the curvature at the minimum.
"""

from math import sqrt

from limitflow.engine.kernels.cross_terms import add_cross_terms, add_cross_terms_of
from limitflow.engine.kernels.dense import clear, dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.newton_matrix import factorise, solve
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.step import is_fixed
from limitflow.engine.kernels.work import Work

POWER_ITERATIONS = 2


@kernel
def unpin_factors(model: PackedModel, work: Work) -> None:
    """Let the free factors that rest on a bound have errors in the factored Newton matrix."""
    unpinned = 0
    for i in range(model.free_factors):
        k = model.free_factor[i]
        if work.step.is_pinned[k] and not is_fixed(work, k):
            work.step.is_pinned[k], unpinned = 0, unpinned + 1
    if unpinned:
        factorise(model, work, 0.0)


@kernel
def factor_coupling(model: PackedModel, work: Work, i: int) -> float:
    """Return the coupling of free factor number `i` to all constrained parameters."""
    n, k, gradient, response = (
        model.parameters,
        model.free_factor[i],
        work.coupling.gradient,
        work.coupling.response,
    )
    clear(response, n)
    clear(gradient, n)
    response[k] = 1.0
    if model.nodes + model.mc_terms > 0:
        add_cross_terms(model, work, response, gradient)
    else:
        for j in range(model.scaled_start[i], model.scaled_start[i + 1]):
            add_cross_terms_of(model, work, model.scaled_sample[j], response, gradient)
    size = _constrained_response(model, work)
    if size == 0.0:
        return 0.0
    clear(gradient, n)
    gradient[k] = 1.0
    solve(model, work, gradient, response)
    return size * sqrt(abs(response[k]))  # the root is the factor's error


@kernel
def nuisance_coupling(model: PackedModel, work: Work) -> float:
    """Return the largest coupling among the constrained parameters, by the power method."""
    gradient = work.coupling.gradient
    for k in range(model.parameters):
        gradient[k] = model.noise[k] * sqrt(work.objective.constraint_curvature[k])
    previous, size = 0.0, _constrained_response(model, work)
    for _ in range(POWER_ITERATIONS):
        if not size > 0.0:
            return 0.0
        clear(gradient, model.parameters)
        add_cross_terms(model, work, work.coupling.response, gradient)
        previous, size = size, _constrained_response(model, work)
    return size / previous


@kernel
def _constrained_response(model: PackedModel, work: Work) -> float:
    """Fill `response` for the constrained parameters alone, and return its length in their errors."""
    gradient, response = work.coupling.gradient, work.coupling.response
    for k in range(model.parameters):
        gradient[k] *= work.objective.constraint_curvature[k] > 0.0
    solve(model, work, gradient, response)
    for k in range(model.parameters):
        response[k] *= work.objective.constraint_curvature[k] > 0.0
    return sqrt(abs(dot(gradient, response, model.parameters)))
