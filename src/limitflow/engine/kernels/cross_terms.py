"""What `derivatives` leaves out of Σ s ∂²ν/∂θ∂θ. It is only ever multiplied by a vector v.

The loops are those of the Jacobian, and each `_change` is a derivative along v.
"""

from limitflow.engine.kernels.dense import add_scaled, clear, copy
from limitflow.engine.kernels.formulas import add_formula_cross_terms, fill_tangents
from limitflow.engine.kernels.interpolation import shift_slope
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.mc_statistics import add_mc_cross_terms
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.renormalisation import add_total_cross_terms, log_total_change
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats


@kernel
def add_cross_terms(model: PackedModel, work: Work, v: Floats, out: Floats) -> None:
    """Add the cross terms times v."""
    if model.nodes == 0:
        _add_for_values(model, work, v, out)
        return
    tangent, product = work.formulas.tangent, work.formulas.product
    copy(tangent, v, model.parameters)
    fill_tangents(model, work, tangent)
    clear(product, model.parameters + model.nodes)
    _add_for_values(model, work, tangent, product)
    add_formula_cross_terms(model, work, tangent, product)
    add_scaled(out, 1.0, product, model.parameters)


@kernel
def _add_for_values(model: PackedModel, work: Work, v: Floats, out: Floats) -> None:
    """Here the formulas count as parameters of their own."""
    rates = work.rates
    for s in range(model.samples if model.mc_terms > 0 else 0):
        log_change = _log_normsys_change(model, work, s, v)
        for c in range(model.sample_start[s], model.sample_start[s + 1]):
            change = _factor_change(model, work, c, v) + rates.cell_factor[c] * log_change
            work.mc_statistics.factors_change[c] = rates.sample_factor[s] * change
    add_mc_cross_terms(model, work, v, out)
    for s in range(model.samples):
        add_cross_terms_of(model, work, s, v, out)


@kernel
def add_cross_terms_of(model: PackedModel, work: Work, s: int, v: Floats, out: Floats) -> None:
    """Add those of one sample. Only a model without formulas and MC terms needs nothing before this."""
    theta, rates, relative_slope = work.theta, work.rates, work.interpolation.relative_slope
    earlier, earlier_change = rates.earlier_factors, work.derivatives.earlier_factors_change
    is_renormalised, log_change = work.renormalisation.is_active[s], _log_normsys_change(model, work, s, v)
    total_change = log_total_change(model, work, s, v) if is_renormalised else 0.0
    yield_change = weighted_shape_change = 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        weight = work.objective.expected_slope[model.cell_bin[c]] * rates.sample_factor[s]
        all_factors_change = weight * (_factor_change(model, work, c, v) + rates.cell_factor[c] * log_change)
        shift_change, shift_weight_change = 0.0, all_factors_change * rates.shape_slope[c]
        for e in range(model.shift_start[c], model.shift_start[c + 1]):
            k, slope = model.shift_parameter[e], shift_slope(model, work, e)
            shift_change += slope * v[k]
            out[k] += slope * shift_weight_change
        shape_change = rates.shape_slope[c] * shift_change - rates.cell_shape[c] * total_change
        weighted_shape_change += (
            all_factors_change * rates.cell_shape[c] + weight * rates.cell_factor[c] * shape_change
        )
        later = weight * (rates.cell_shape[c] + rates.mc_shift[c])
        later_change = weight * (shape_change + work.mc_statistics.shift_change[c]) + later * log_change
        e = model.factor_start[c + 1]
        while e > model.factor_start[c]:
            e -= 1
            k = model.factor_parameter[e]
            out[k] += earlier_change[e] * later + earlier[e] * later_change
            later_change = later_change * theta[k] + later * v[k]
            later *= theta[k]
        yield_change += later_change * model.cell_weight[c]
    for e in range(model.norm_start[s], model.norm_start[s + 1]):
        k, slope = model.norm_parameter[e], relative_slope[e]
        out[k] += slope * (yield_change - work.derivatives.weighted_yield[s] * slope * v[k])
    if is_renormalised:
        add_total_cross_terms(model, work, s, total_change, weighted_shape_change, out)


@kernel
def _log_normsys_change(model: PackedModel, work: Work, s: int, v: Floats) -> float:
    change = 0.0
    for e in range(model.norm_start[s], model.norm_start[s + 1]):
        change += work.interpolation.relative_slope[e] * v[model.norm_parameter[e]]
    return change


@kernel
def _factor_change(model: PackedModel, work: Work, c: int, v: Floats) -> float:
    """Return that of `cell_factor`, and fill `earlier_factors_change` on the way."""
    change = 0.0
    for e in range(model.factor_start[c], model.factor_start[c + 1]):
        k = model.factor_parameter[e]
        work.derivatives.earlier_factors_change[e] = change
        change = change * work.theta[k] + work.rates.earlier_factors[e] * v[k]
    return change
