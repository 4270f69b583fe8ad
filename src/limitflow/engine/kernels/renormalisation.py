"""Samples that keep their total, as Combine's do.

With u = nominal + shifts, a cell holds h(u) = max(u, floor), or nominal · exp(shifts) if the morphing is
logarithmic. That is scaled by T/S, where T is the nominal total and S = Σ h. Linear shifts add up to zero,
so only the cells on their floor change S. Most samples have none, and then nothing here takes any time.
"""

from math import exp

from limitflow.engine.kernels.dense import add_scaled, clear
from limitflow.engine.kernels.interpolation import shift_slope
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats


@kernel
def renormalise(model: PackedModel, work: Work, s: int) -> None:
    """Scale `cell_shape` and `shape_slope`, and fill `total_slope`, which is ∂ ln S/∂u."""
    rates, own, is_logarithmic = work.rates, work.renormalisation, model.is_logarithmic[s]
    total = 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        if is_logarithmic:
            shape = max(model.nominal[c], 0.0) * exp(rates.unfloored_shape[c] - model.nominal[c])
            rates.shape_slope[c] = shape * (shape > model.floor[c])
            rates.cell_shape[c] = max(shape, model.floor[c])
        total += rates.cell_shape[c]
    scale, is_active = model.kept_total[s] / total, 0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        is_shifted = model.shift_start[c + 1] > model.shift_start[c]
        own.total_slope[c] = is_shifted * (rates.shape_slope[c] - (1 - is_logarithmic)) / total
        is_active |= own.total_slope[c] != 0.0
        rates.cell_shape[c] *= scale
        rates.shape_slope[c] *= scale
    own.scale[s], own.is_active[s] = scale, is_active


@kernel
def weighted_shape(model: PackedModel, work: Work, s: int, slopes: Floats) -> float:
    """Return the sum of the sample's yields, without MC shifts, times their bins' slopes."""
    rates, total = work.rates, 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        total += slopes[model.cell_bin[c]] * rates.cell_factor[c] * rates.cell_shape[c]
    return total * rates.sample_factor[s]


@kernel
def differentiate_total(model: PackedModel, work: Work, s: int) -> None:
    """Add what 1/S gives to the Jacobian and to `weighted_even_shift`."""
    rates, own = work.rates, work.renormalisation
    weighted = own.weighted_shape[s] = weighted_shape(model, work, s, work.objective.expected_slope)
    clear(own.gradient, model.shared)
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        slope = own.total_slope[c]
        for e in range(model.shift_start[c], model.shift_start[c + (slope != 0.0)]):
            own.gradient[model.shift_parameter[e]] += slope * shift_slope(model, work, e)
            work.derivatives.weighted_even_shift[model.shift_curve[e]] -= (
                weighted * slope * model.shift_even[e]
            )
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        row = rest(work.derivatives.jacobian, model.cell_bin[c] * model.shared)
        cell_yield = rates.sample_factor[s] * rates.cell_factor[c] * rates.cell_shape[c]
        add_scaled(row, -cell_yield, own.gradient, model.shared)


@kernel
def log_total_change(model: PackedModel, work: Work, s: int, v: Floats) -> float:
    """Return the derivative of ln S along v."""
    own, total = work.renormalisation, 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        change = 0.0
        for e in range(model.shift_start[c], model.shift_start[c + (own.total_slope[c] != 0.0)]):
            change += shift_slope(model, work, e) * v[model.shift_parameter[e]]
        own.shift_change[c] = change
        total += own.total_slope[c] * change
    return total


@kernel
def add_total_cross_terms(
    model: PackedModel, work: Work, s: int, log_change: float, weighted_change: float, out: Floats
) -> None:
    """Add the cross terms that S and exp give, after `log_total_change`, whose result is `log_change`.

    `weighted_change` is the derivative of `weighted_shape` along the same direction.
    """
    rates, own = work.rates, work.renormalisation
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        weight = (
            work.objective.expected_slope[model.cell_bin[c]] * rates.sample_factor[s] * rates.cell_factor[c]
        )
        slope = weight * rates.shape_slope[c] - own.weighted_shape[s] * own.total_slope[c]  # in u
        change = slope * (model.is_logarithmic[s] * own.shift_change[c] - log_change)
        change -= weighted_change * own.total_slope[c]
        for e in range(model.shift_start[c], model.shift_start[c + 1]):
            out[model.shift_parameter[e]] += change * shift_slope(model, work, e)
