"""The first and second derivatives of the rates.

The second ones enter the objective only in the sum Σ s ∂²ν/∂θ∂θ over the bins. Its diagonal part from each
parameter's own variations and formulas is stored. The rest is in `cross_terms`.
"""

from math import exp

from limitflow.engine.kernels.dense import add_scaled, clear, dot
from limitflow.engine.kernels.formulas import differentiate_formulas
from limitflow.engine.kernels.interpolation import smooth_abs_curvature
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import other_normsys
from limitflow.engine.kernels.renormalisation import differentiate_total
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats

#: With fewer shared parameters, the Jacobian's rows are too short to be the inner loop.
SHORT_ROW = 8


@kernel
def differentiate_rates(model: PackedModel, work: Work) -> None:
    """After `evaluate_rates`, fill `work.derivatives`."""
    curves, rates, out = work.interpolation, work.rates, work.derivatives
    clear(out.jacobian, model.jacobian_size)
    clear(out.interpolation_curvature, model.shared)
    clear(out.weighted_even_shift, model.curves)
    clear(out.steepness, model.shared)
    for s in range(model.samples):
        weighted_yield = 0.0
        for c in range(model.sample_start[s], model.sample_start[s + 1]):
            row = rest(out.jacobian, model.cell_bin[c] * model.shared)
            all_factors = rates.sample_factor[s] * rates.cell_factor[c]
            shape = rates.cell_shape[c] + rates.mc_shift[c]
            cell_yield = all_factors * shape
            weight = work.objective.expected_slope[model.cell_bin[c]]
            weighted_yield += weight * cell_yield
            all_factors *= rates.shape_slope[c]
            for e in range(model.shift_start[c], model.shift_start[c + 1]):
                j, even = model.shift_curve[e], all_factors * model.shift_even[e]
                row[model.shift_parameter[e]] += (
                    all_factors * model.shift_odd[e] + even * curves.smooth_abs_slope[j]
                )
                out.weighted_even_shift[j] += weight * even
            for e in range(model.norm_start[s], model.norm_start[s + 1]):
                row[model.norm_parameter[e]] += cell_yield * curves.relative_slope[e]
            # Products of the other factors, without dividing: a factor may well be zero.
            later_factors = rates.sample_factor[s] * shape
            e = model.factor_start[c + 1]
            while e > model.factor_start[c]:
                e -= 1
                out.jacobian[model.factor_slot[e]] += rates.earlier_factors[e] * later_factors
                later_factors *= work.theta[model.factor_parameter[e]]
        out.weighted_yield[s] = weighted_yield
        if work.renormalisation.is_active[s]:
            differentiate_total(model, work, s)
        for e in range(model.norm_start[s], model.norm_start[s + 1]):
            out.interpolation_curvature[model.norm_parameter[e]] += (
                weighted_yield * curves.relative_curvature[e]
            )
    for i in range(model.extremes):
        e = model.extreme[i]
        k, slope = model.norm_parameter[e], curves.relative_slope[e]
        if rates.sample_factor[model.norm_sample[e]] > 0.0:
            out.steepness[k] = max(out.steepness[k], slope * slope + abs(curves.relative_curvature[e]))
    for k in range(model.shared):
        out.interpolation_curvature[k] += out.weighted_even_shift[k] * smooth_abs_curvature(work.theta[k])
    for j in range(model.shared, model.curves):
        curvature = smooth_abs_curvature(curves.argument[j] / model.curve_width[j]) / model.curve_width[j]
        out.interpolation_curvature[model.curve_parameter[j]] += out.weighted_even_shift[j] * curvature
    for g in range(model.mc_terms):
        out.jacobian[model.mc_slot[g]] += work.mc_statistics.total_error[g]
    if model.nodes > 0:
        differentiate_formulas(model, work)


@kernel
def weighted_yield_without(model: PackedModel, work: Work, e: int) -> float:
    """Return the `weighted_yield` of the sample of normsys `e`, were that factor 1."""
    s, rates = model.norm_sample[e], work.rates
    kappa, exponent = work.interpolation.kappa[e], work.interpolation.exponent[e]
    if kappa > 0.0:
        return work.derivatives.weighted_yield[s] / (kappa if exponent == 0.0 else exp(exponent))
    total = 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        total += work.objective.expected_slope[model.cell_bin[c]] * rates.cell_factor[c] * rates.cell_shape[c]
    return total * other_normsys(model, work, e)


@kernel
def jacobian_row(model: PackedModel, work: Work, b: int) -> Floats:
    """Return the derivatives of one rate in the shared parameters."""
    return rest(work.derivatives.jacobian, b * model.shared)


@kernel
def local_jacobian(model: PackedModel, work: Work) -> Floats:
    """Return for each local parameter the derivative of its own bin's rate."""
    return jacobian_row(model, work, model.bins)


@kernel
def jacobian_times(model: PackedModel, work: Work, v: Floats, out: Floats) -> None:
    """Set out = J v."""
    if model.shared < SHORT_ROW:
        clear(out, model.bins)
        for k in range(model.shared):
            for b in range(model.bins):
                out[b] += jacobian_row(model, work, b)[k] * v[k]
    else:
        for b in range(model.bins):
            out[b] = dot(jacobian_row(model, work, b), v, model.shared)
    local = local_jacobian(model, work)
    for k in range(model.shared, model.parameters):
        out[model.local_bin[k]] += local[k] * v[k]


@kernel
def add_transposed_times(model: PackedModel, work: Work, u: Floats, out: Floats) -> None:
    """Add Jᵀ u."""
    if model.shared < SHORT_ROW:
        for k in range(model.shared):
            total = 0.0
            for b in range(model.bins):
                total += jacobian_row(model, work, b)[k] * u[b]
            out[k] += total
    else:
        for b in range(model.bins):
            add_scaled(out, u[b], jacobian_row(model, work, b), model.shared)
    local = local_jacobian(model, work)
    for k in range(model.shared, model.parameters):
        out[k] += local[k] * u[model.local_bin[k]]
