"""Combine's Gaussian terms of MC statistics.

A term adds α E to its bin, where E² = Σ (c e)² over its cells, with a cell's error e and the product c of
its factors. With p = ∂E/∂c, that is Σ c · α p. So each cell's shape gets the `mc_shift` α p, and the
slopes in all other parameters follow from the usual product rule.
"""

from math import sqrt

from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats


@kernel
def add_mc_shifts(model: PackedModel, work: Work) -> None:
    """Add the terms to the rates. A term of one cell keeps the sign of its factors."""
    rates, own = work.rates, work.mc_statistics
    for g in range(model.mc_terms):
        first, after = model.mc_start[g], model.mc_start[g + 1]
        variance = error = 0.0
        for e in range(first, after):
            error = (
                rates.sample_factor[model.mc_sample[e]]
                * rates.cell_factor[model.mc_cell[e]]
                * model.mc_error[e]
            )
            own.slope[e] = error * model.mc_error[e]
            variance += error * error
        is_linear = after == first + 1 or variance == 0.0
        total_error = own.total_error[g] = error if is_linear else sqrt(variance)
        inverse = own.inverse_error[g] = 0.0 if is_linear else 1.0 / total_error
        alpha = work.theta[model.mc_parameter[g]]
        for e in range(first, after):
            own.slope[e] = model.mc_error[e] if is_linear else own.slope[e] * inverse
            rates.mc_shift[model.mc_cell[e]] = alpha * own.slope[e]
        rates.total[model.mc_bin[g]] += alpha * total_error


@kernel
def add_mc_cross_terms(model: PackedModel, work: Work, v: Floats, out: Floats) -> None:
    """Add the cross terms in the rows of the terms' own parameters, and fill `shift_change`.

    `factors_change` must hold the derivative of each cell's c along v.
    """
    own = work.mc_statistics
    for g in range(model.mc_terms):
        k, error_change = model.mc_parameter[g], 0.0
        for e in range(model.mc_start[g], model.mc_start[g + 1]):
            error_change += own.slope[e] * own.factors_change[model.mc_cell[e]]
        out[k] += work.objective.expected_slope[model.mc_bin[g]] * error_change
        for e in range(model.mc_start[g], model.mc_start[g + 1]):
            c, variance = model.mc_cell[e], model.mc_error[e] * model.mc_error[e]
            slope_change = (
                variance * own.factors_change[c] - own.slope[e] * error_change
            ) * own.inverse_error[g]
            own.shift_change[c] = v[k] * own.slope[e] + work.theta[k] * slope_change
