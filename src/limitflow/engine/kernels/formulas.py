"""The formulas, by automatic differentiation of their tape (Griewank and Walther, 2008).

`theta` holds the parameters, and then the value of each node. A *tangent* is a value's derivative along
some direction in the parameters. An *adjoint* is the slope of the weighted sum of rates in a value.
"""

from limitflow.engine.kernels.dense import clear
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.operations import expand
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import PARTIALS, Work
from limitflow.foundation.arrays import Floats
from limitflow.model.tape import Operation

#: Larger derivatives, and undefined ones, come from a branch that is not taken. They count as zero.
_LARGEST = 1e150


@kernel
def evaluate_formulas(model: PackedModel, work: Work) -> None:
    """Fill the nodes' values and their partial derivatives."""
    values = work.theta
    for n in range(model.nodes):
        if model.operation[n] == Operation.CONSTANT:
            values[model.parameters + n] = model.number[n]
            continue
        expansion = expand(model.operation[n], values[model.left[n]], values[model.right[n]])
        values[model.parameters + n] = expansion[0]
        for i in range(PARTIALS):
            partial = expansion[1 + i]
            work.formulas.partials[n * PARTIALS + i] = partial if abs(partial) < _LARGEST else 0.0


@kernel
def fill_tangents(model: PackedModel, work: Work, tangents: Floats) -> None:
    """Given those of the parameters, fill those of the nodes."""
    for n in range(model.nodes):
        p = rest(work.formulas.partials, n * PARTIALS)
        tangents[model.parameters + n] = p[0] * tangents[model.left[n]] + p[1] * tangents[model.right[n]]


@kernel
def pull_back(model: PackedModel, work: Work, adjoints: Floats) -> None:
    """Add each node's adjoint to those of the values that it is made of, by the chain rule."""
    for back in range(model.nodes):
        n = model.nodes - 1 - back
        p, adjoint = rest(work.formulas.partials, n * PARTIALS), adjoints[model.parameters + n]
        adjoints[model.left[n]] += p[0] * adjoint
        adjoints[model.right[n]] += p[1] * adjoint


@kernel
def fill_adjoints(model: PackedModel, work: Work, slopes: Floats, adjoints: Floats) -> None:
    """Fill the adjoints, for these weights of the rates."""
    clear(adjoints, model.parameters + model.nodes)
    for n in range(model.nodes):
        for i in range(model.use_start[n], model.use_start[n + 1]):
            adjoints[model.parameters + n] += slopes[model.use_bin[i]] * _use_slopes(model, work)[i]
    pull_back(model, work, adjoints)


@kernel
def _use_slopes(model: PackedModel, work: Work) -> Floats:
    """Return for each use of a node the slope of its bin's rate in that node."""
    return rest(work.derivatives.jacobian, model.bins * model.shared + model.parameters)


@kernel
def differentiate_formulas(model: PackedModel, work: Work) -> None:
    """Add the formulas' part to the Jacobian and to `interpolation_curvature`, one parameter at a time."""
    own, slopes, jacobian = work.formulas, _use_slopes(model, work), work.derivatives.jacobian
    for i in range(model.bins - model.poisson_bins):
        slopes[model.penalty_use[i]] = 1.0
    fill_adjoints(model, work, work.objective.expected_slope, own.adjoint)
    tangents = own.tangent
    clear(tangents, model.parameters + model.nodes)
    for k in range(model.shared):
        tangents[k], curvature = 1.0, 0.0
        for j in range(model.dependent_start[k], model.dependent_start[k + 1]):
            n = model.dependent[j]
            p, a, b = rest(own.partials, n * PARTIALS), tangents[model.left[n]], tangents[model.right[n]]
            tangent = tangents[model.parameters + n] = p[0] * a + p[1] * b
            curvature += own.adjoint[model.parameters + n] * (
                p[2] * a * a + 2.0 * p[3] * a * b + p[4] * b * b
            )
            for i in range(model.use_start[n], model.use_start[n + 1]):
                jacobian[model.use_bin[i] * model.shared + k] += slopes[i] * tangent
        own.curvature[k] = curvature
        work.derivatives.interpolation_curvature[k] += curvature
        tangents[k] = 0.0
        for j in range(model.dependent_start[k], model.dependent_start[k + 1]):
            tangents[model.parameters + model.dependent[j]] = 0.0


@kernel
def add_formula_cross_terms(model: PackedModel, work: Work, tangents: Floats, out: Floats) -> None:
    """Given the change of each value's adjoint from the factors alone, complete those of the parameters."""
    own = work.formulas
    for n in range(model.nodes):
        p, a, b = rest(own.partials, n * PARTIALS), tangents[model.left[n]], tangents[model.right[n]]
        out[model.left[n]] += own.adjoint[model.parameters + n] * (p[2] * a + p[3] * b)
        out[model.right[n]] += own.adjoint[model.parameters + n] * (p[3] * a + p[4] * b)
    pull_back(model, work, out)
    for k in range(model.shared):
        out[k] -= own.curvature[k] * tangents[k]
