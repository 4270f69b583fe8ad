"""The rates of the model.

A cell holds (the product of its sample's normsys) · (the product of its factors) · (nominal + shifts).
Indices are named alike in all kernels: k for a parameter, b for a bin, t for a term, s for a sample, c for
a cell, n for a node of the formulas, and e for an entry in a list of modifiers.
"""

from math import exp

from limitflow.engine.kernels.constraints import fill_counted_rates
from limitflow.engine.kernels.dense import clear
from limitflow.engine.kernels.formulas import evaluate_formulas
from limitflow.engine.kernels.interpolation import current_normsys, interpolate
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.mc_statistics import add_mc_shifts
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.renormalisation import renormalise
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import Work


@kernel
def evaluate_rates(model: PackedModel, work: Work) -> None:
    """Fill `work.rates` at `theta`."""
    theta, curves, rates = work.theta, work.interpolation, work.rates
    interpolate(model, work)
    evaluate_formulas(model, work)
    clear(rates.total, model.poisson_bins)
    for i in range(model.bins - model.poisson_bins):
        rates.total[model.poisson_bins + i] = theta[model.penalty[i]]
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
            shape, factor = model.nominal[c], model.cell_weight[c]
            for e in range(model.shift_start[c], model.shift_start[c + 1]):
                j = model.shift_curve[e]
                shape += model.shift_odd[e] * curves.argument[j] + model.shift_even[e] * curves.smooth_abs[j]
            for e in range(model.factor_start[c], model.factor_start[c + 1]):
                rates.earlier_factors[e] = factor
                factor *= theta[model.factor_parameter[e]]
            rates.unfloored_shape[c], rates.cell_shape[c] = shape, max(shape, model.floor[c])
            rates.shape_slope[c], rates.cell_factor[c] = 1.0 * (shape >= model.floor[c]), factor
        if model.kept_total[s] > 0.0:
            renormalise(model, work, s)
        first, total = model.sample_start[s], rest(rates.total, model.cell_bin[model.sample_start[s]])
        for i in range(model.sample_start[s + 1] - first):
            total[i] += sample_factor * rates.cell_factor[first + i] * rates.cell_shape[first + i]
    add_mc_shifts(model, work)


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
