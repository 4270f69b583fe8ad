"""The interpolations of `model/interpolation.py`, with their derivatives."""

from math import copysign, exp

from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.work import InterpolationWork, Work
from limitflow.foundation.arrays import Floats
from limitflow.model.interpolation import LOGNORMAL_WIDTH

#: Below this value, a normsys' polynomial enters with this power. `normsys_roots` says why.
TAPER, TAPER_POWER = 1e-5, 16
#: Below this value it counts as zero.
TAPER_END = 1e-4 * TAPER


@kernel
def interpolate(model: PackedModel, work: Work) -> None:
    """Fill `work.interpolation` at `theta`. The loops have no branches, so the compiler vectorises them."""
    curves = work.interpolation
    for k in range(model.shared):
        curves.argument[k] = work.theta[k]
        curves.smooth_abs[k], curves.smooth_abs_slope[k] = _smooth_abs(work.theta[k])
    for j in range(model.shared, model.curves):
        curves.argument[j] = work.theta[model.curve_parameter[j]]
        value, slope = _smooth_abs(curves.argument[j] / model.curve_width[j])
        curves.smooth_abs[j], curves.smooth_abs_slope[j] = model.curve_width[j] * value, slope
    for e in range(model.normsys):
        curves.alpha[e] = work.theta[model.norm_parameter[e]]
    for e in range(model.normsys if model.lognormals < model.normsys else 0):
        alpha = curves.alpha[e]
        kappa, slope, curvature = polynomial_at(model, e, alpha * (abs(alpha) < 1.0))
        up, down = model.norm_log_hi[e], model.norm_log_lo[e]
        log_slope = 0.5 * (up - down + copysign(1.0, alpha) * (up + down))
        outside = 1.0 * (abs(alpha) >= 1.0)
        inverse = (1.0 - outside) / kappa
        curves.kappa[e] = outside + (1.0 - outside) * kappa
        curves.exponent[e] = outside * alpha * log_slope
        curves.relative_slope[e] = slope * inverse + outside * log_slope
        curves.relative_curvature[e] = curvature * inverse + outside * log_slope * log_slope
    for e in range(model.normsys if model.lognormals > 0 else 0):
        exponent, slope, curvature = _lognormal_at(model, e, curves.alpha[e])
        if model.is_lognormal[e]:
            curves.kappa[e], curves.exponent[e] = 1.0, exponent
            curves.relative_slope[e], curves.relative_curvature[e] = slope, curvature + slope * slope
    for i in range(model.floored_factors):
        _taper_to_zero(curves, model.floored_factor[i])


@kernel
def _smooth_abs(alpha: float) -> tuple[float, float]:
    """Return its value and its slope."""
    inside = min(max(alpha, -1.0), 1.0)
    square = inside * inside
    value = square * (15.0 + square * (3.0 * square - 10.0)) / 8.0 + abs(alpha - inside)
    return value, inside * (15.0 + square * (9.0 * square - 20.0)) / 4.0


@kernel
def _lognormal_at(model: PackedModel, e: int, alpha: float) -> tuple[float, float, float]:
    """Return ln of the factor, with its slope and curvature."""
    odd, even = (
        0.5 * (model.norm_log_hi[e] - model.norm_log_lo[e]),
        0.5 * (model.norm_log_hi[e] + model.norm_log_lo[e]),
    )
    value, slope = _smooth_abs(alpha / LOGNORMAL_WIDTH)
    curvature = smooth_abs_curvature(alpha / LOGNORMAL_WIDTH) / LOGNORMAL_WIDTH
    return odd * alpha + even * LOGNORMAL_WIDTH * value, odd + even * slope, even * curvature


@kernel
def _taper_to_zero(curves: InterpolationWork, e: int) -> None:
    polynomial, slope, curvature = curves.kappa[e], curves.relative_slope[e], curves.relative_curvature[e]
    if polynomial <= TAPER_END:
        curves.kappa[e] = curves.relative_slope[e] = curves.relative_curvature[e] = 0.0
    elif polynomial < TAPER:
        curves.kappa[e] = TAPER * (polynomial / TAPER) ** TAPER_POWER
        curves.relative_slope[e] = TAPER_POWER * slope
        curves.relative_curvature[e] = TAPER_POWER * ((TAPER_POWER - 1) * slope * slope + curvature)


@kernel
def shift_slope(model: PackedModel, work: Work, e: int) -> float:
    """After `interpolate`, return the slope of histosys entry `e`."""
    return (
        model.shift_odd[e] + model.shift_even[e] * work.interpolation.smooth_abs_slope[model.shift_curve[e]]
    )


@kernel
def smooth_abs_curvature(alpha: float) -> float:
    square = min(alpha * alpha, 1.0)
    return (15.0 + square * (45.0 * square - 60.0)) / 4.0


@kernel
def add_smooth_abs(coefficients: Floats, weight: float) -> None:
    """Add a multiple of its polynomial to the coefficients of α, α², ... α⁶."""
    coefficients[1] += weight * 15.0 / 8.0
    coefficients[3] -= weight * 10.0 / 8.0
    coefficients[5] += weight * 3.0 / 8.0


@kernel
def polynomial_at(model: PackedModel, e: int, a: float) -> tuple[float, float, float]:
    """Return the value, slope and curvature of the polynomial of normsys `e`, which holds within ±1."""
    n, c = model.normsys, model.norm_polynomial
    c1, c2, c3, c4, c5, c6 = c[e], c[n + e], c[2 * n + e], c[3 * n + e], c[4 * n + e], c[5 * n + e]
    value = 1.0 + a * (c1 + a * (c2 + a * (c3 + a * (c4 + a * (c5 + a * c6)))))
    slope = c1 + a * (2.0 * c2 + a * (3.0 * c3 + a * (4.0 * c4 + a * (5.0 * c5 + a * 6.0 * c6))))
    curvature = 2.0 * c2 + a * (6.0 * c3 + a * (12.0 * c4 + a * (20.0 * c5 + a * 30.0 * c6)))
    return value, slope, curvature


@kernel
def normsys_at(model: PackedModel, e: int, alpha: float) -> float:
    if model.is_lognormal[e]:
        return exp(_lognormal_at(model, e, alpha)[0])
    if abs(alpha) < 1.0:
        return max(polynomial_at(model, e, alpha)[0], 0.0)
    return exp(alpha * model.norm_log_hi[e] if alpha > 0.0 else -alpha * model.norm_log_lo[e])


@kernel
def current_normsys(work: Work, e: int) -> float:
    """After `interpolate`, return the factor of normsys `e`."""
    return work.interpolation.kappa[e] * exp(work.interpolation.exponent[e])
