"""The rates of the model.

A cell holds (the product of its sample's normsys) · (the product of its factors) · (nominal + shifts).
Indices are named alike in all kernels: k for a parameter, b for a bin, t for a term, s for a sample, c for
a cell, and e for an entry in a list of modifiers.
"""

from math import exp

from limitflow.engine.kernels.constraints import fill_counted_rates
from limitflow.engine.kernels.dense import clear
from limitflow.engine.kernels.interpolation import current_normsys, interpolate
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.work import Work


@kernel
def evaluate_rates(model: PackedModel, work: Work) -> None:
    """Fill `work.rates` at `theta`."""
    theta, curves, rates = work.theta, work.interpolation, work.rates
    interpolate(model, work)
    clear(rates.total, model.bins)
    fill_counted_rates(model, theta, rates.total)
    for s in range(model.samples):
        sample_factor, exponent = 1.0, 0.0
        for e in range(model.norm_start[s], model.norm_start[s + 1]):
            sample_factor *= curves.kappa[e]
            exponent += curves.exponent[e]
        if exponent != 0.0:
            sample_factor *= exp(exponent)
        rates.sample_factor[s] = sample_factor
        for c in range(model.sample_start[s], model.sample_start[s + 1]):
            shape, factor = model.nominal[c], 1.0
            for e in range(model.shift_start[c], model.shift_start[c + 1]):
                k = model.shift_parameter[e]
                shape += model.shift_odd[e] * theta[k] + model.shift_even[e] * curves.smooth_abs[k]
            for e in range(model.factor_start[c], model.factor_start[c + 1]):
                rates.earlier_factors[e] = factor
                factor *= theta[model.factor_parameter[e]]
            rates.unfloored_shape[c] = shape
            shape = rates.cell_shape[c] = max(shape, model.floor[c])
            rates.cell_factor[c] = factor
            rates.total[model.cell_bin[c]] += sample_factor * factor * shape


@kernel
def other_normsys(model: PackedModel, work: Work, e: int) -> float:
    """Return the product of the normsys on the sample of `e`, but for that one."""
    s, curves = model.norm_sample[e], work.interpolation
    if curves.kappa[e] > 0.0:
        return work.rates.sample_factor[s] / current_normsys(work, e)
    product, exponent = 1.0, 0.0
    for other in range(model.norm_start[s], model.norm_start[s + 1]):
        if other != e:
            product, exponent = product * curves.kappa[other], exponent + curves.exponent[other]
    return product * exp(exponent)
