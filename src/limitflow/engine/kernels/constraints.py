"""The constraints of `model/constraints.py`, with their derivatives.

A constraint whose datum is a count is one more Poisson term, with the rate τθ. Any other has its branch in
`continuous_term`.
"""

from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.work import FitInputs, Work
from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import BIFURCATED, NORMAL

_NORMAL, _BIFURCATED = NORMAL.code, BIFURCATED.code
#: A parameter with a counted constraint stays above this, where its logarithm is finite.
_LEAST_POSITIVE = 1e-100


@kernel
def continuous_term(model: PackedModel, k: int, theta: float, auxdata: float) -> tuple[float, float, float]:
    """Return -ln of parameter k's constraint above its lowest value, and the slope and curvature of that."""
    precision, distance = model.precision[k], theta - auxdata
    if model.constraint_code[k] == _BIFURCATED and distance > 0.0:
        precision /= model.asymmetry[k] * model.asymmetry[k]
    if model.constraint_code[k] in (_NORMAL, _BIFURCATED):
        return 0.5 * precision * distance * distance, precision * distance, precision
    return 0.0, 0.0, 0.0


@kernel
def load_counted_terms(model: PackedModel, inputs: FitInputs) -> None:
    for i in range(model.terms - model.bins):
        inputs.counts[model.bins + i] = inputs.auxdata[model.counted_parameter[i]]


@kernel
def start_counted_parameters(model: PackedModel, work: Work) -> None:
    inputs = work.inputs
    for i in range(model.terms - model.bins):
        k = model.counted_parameter[i]
        if inputs.lower[k] < inputs.upper[k]:
            inputs.lower[k] = max(inputs.lower[k], _LEAST_POSITIVE)
            work.theta[k] *= (
                inputs.counts[model.bins + i] > 0.0
            )  # without a count, it nearly always ends at 0


@kernel
def fill_counted_rates(model: PackedModel, theta: Floats, rates: Floats) -> None:
    """These rates are linear, so this also turns a change of the parameters into one of the rates."""
    for i in range(model.terms - model.bins):
        rates[model.bins + i] = model.tau[i] * theta[model.counted_parameter[i]]


@kernel
def differentiate_constraints(model: PackedModel, work: Work) -> None:
    """Set `gradient` and `constraint_curvature` to what the constraints give."""
    terms = work.objective
    for k in range(model.parameters):
        _, slope, curvature = continuous_term(model, k, work.theta[k], work.inputs.auxdata[k])
        terms.gradient[k], terms.constraint_curvature[k] = slope, curvature
    for i in range(model.terms - model.bins):
        k, tau = model.counted_parameter[i], model.tau[i]
        terms.gradient[k] = tau * terms.slope[model.bins + i]
        terms.constraint_curvature[k] = tau * tau * terms.weight[model.bins + i]
