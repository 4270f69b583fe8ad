"""The rates of a HistFactory model, and their first and second derivatives.

A cell holds (product of its sample's normsys) * (product of its factors) * (nominal + shifts).
"""

from math import copysign, exp

from limitflow.arrays import Floats
from limitflow.engine.kernels.dense import add_scaled, clear, dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.engine.kernels.structs import tail

#: With fewer shared parameters, the Jacobian's rows are too short to be the inner loop.
FEW = 8
#: Below this value a normsys' polynomial enters with this power. See `roots`.
TAPER, TAPER_POWER = 1e-5, 16


@kernel
def evaluate(m: Arrays, w: Scratch) -> None:
    """Fill `rates` at `theta`."""
    for k in range(m.shared):
        a = min(max(w.theta[k], -1.0), 1.0)
        square = a * a
        w.fold[k] = square * (15.0 + square * (3.0 * square - 10.0)) / 8.0 + abs(w.theta[k] - a)
        w.fold_slope[k] = a * (15.0 + square * (9.0 * square - 20.0)) / 4.0
    _interpolate_normsys(m, w)
    clear(w.rates, m.bins)
    for i in range(m.terms - m.bins):
        w.rates[m.bins + i] = m.tau[i] * w.theta[m.first_poisson + i]
    for s in range(m.samples):
        sample_factor, exponent = 1.0, 0.0
        for e in range(m.norm_start[s], m.norm_start[s + 1]):
            sample_factor *= w.kappa[e]
            exponent += w.exponent[e]
        if exponent != 0.0:
            sample_factor *= exp(exponent)
        w.sample_factor[s] = sample_factor
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            shape, factor = m.nominal[c], 1.0
            for e in range(m.shift_start[c], m.shift_start[c + 1]):
                k = m.shift_parameter[e]
                shape += m.shift_odd[e] * w.theta[k] + m.shift_even[e] * w.fold[k]
            for e in range(m.factor_start[c], m.factor_start[c + 1]):
                w.prefix[e] = factor
                factor *= w.theta[m.factor_parameter[e]]
            w.unfloored[c] = shape
            shape = w.cell_shape[c] = max(shape, m.floor[c])
            w.cell_factor[c] = factor
            w.rates[m.cell_bin[c]] += sample_factor * factor * shape


@kernel
def normsys_polynomial(m: Arrays, e: int, a: float) -> tuple[float, float, float]:
    """Return the value, slope and curvature of a normsys' polynomial, which holds within ±1."""
    n, c = m.normsys, m.norm_polynomial
    c1, c2, c3, c4, c5, c6 = c[e], c[n + e], c[2 * n + e], c[3 * n + e], c[4 * n + e], c[5 * n + e]
    value = 1.0 + a * (c1 + a * (c2 + a * (c3 + a * (c4 + a * (c5 + a * c6)))))
    slope = c1 + a * (2.0 * c2 + a * (3.0 * c3 + a * (4.0 * c4 + a * (5.0 * c5 + a * 6.0 * c6))))
    curvature = 2.0 * c2 + a * (6.0 * c3 + a * (12.0 * c4 + a * (20.0 * c5 + a * 30.0 * c6)))
    return value, slope, curvature


@kernel
def normsys_factor(m: Arrays, e: int, alpha: float) -> float:
    if abs(alpha) < 1.0:
        return max(normsys_polynomial(m, e, alpha)[0], 0.0)
    return exp(alpha * m.norm_log_hi[e] if alpha > 0.0 else -alpha * m.norm_log_lo[e])


@kernel
def factor_without(m: Arrays, w: Scratch, e: int) -> float:
    """Return the product of the other normsys of the same sample."""
    s = m.norm_sample[e]
    if w.kappa[e] > 0.0:
        return w.sample_factor[s] / (w.kappa[e] * exp(w.exponent[e]))
    product, exponent = 1.0, 0.0
    for other in range(m.norm_start[s], m.norm_start[s + 1]):
        if other != e:
            product, exponent = product * w.kappa[other], exponent + w.exponent[other]
    return product * exp(exponent)


@kernel
def pulled_yield_without(m: Arrays, w: Scratch, e: int) -> float:
    """After `differentiate`, return the `pulled_yield` of a normsys' sample, were that factor 1."""
    s = m.norm_sample[e]
    if w.kappa[e] > 0.0:
        return w.pulled_yield[s] / (w.kappa[e] if w.exponent[e] == 0.0 else exp(w.exponent[e]))
    total = 0.0
    for c in range(m.sample_start[s], m.sample_start[s + 1]):
        total += w.pull[m.cell_bin[c]] * w.cell_factor[c] * w.cell_shape[c]
    return total * factor_without(m, w, e)


@kernel
def _interpolate_normsys(m: Arrays, w: Scratch) -> None:
    """Evaluate every normsys in one loop without branches, which the compiler vectorises."""
    for e in range(m.normsys):
        w.alpha[e] = w.theta[m.norm_parameter[e]]
    for e in range(m.normsys):
        alpha = w.alpha[e]
        kappa, slope, curvature = normsys_polynomial(m, e, alpha * (abs(alpha) < 1.0))
        up, down = m.norm_log_hi[e], m.norm_log_lo[e]
        log_slope = 0.5 * (up - down + copysign(1.0, alpha) * (up + down))
        outside = 1.0 * (abs(alpha) >= 1.0)
        inverse = (1.0 - outside) / kappa
        w.kappa[e] = outside + (1.0 - outside) * kappa
        w.exponent[e] = outside * alpha * log_slope
        w.kappa_slope[e] = slope * inverse + outside * log_slope
        w.kappa_curvature[e] = curvature * inverse + outside * log_slope * log_slope
    for i in range(m.floored_factors):
        _stop_at_zero(w, m.floored_factor[i])


@kernel
def _stop_at_zero(w: Scratch, e: int) -> None:
    polynomial, slope = w.kappa[e], w.kappa_slope[e]
    if polynomial <= 1e-4 * TAPER:
        w.kappa[e] = w.kappa_slope[e] = w.kappa_curvature[e] = 0.0
    elif polynomial < TAPER:
        w.kappa[e] = TAPER * (polynomial / TAPER) ** TAPER_POWER
        w.kappa_slope[e] = TAPER_POWER * slope
        w.kappa_curvature[e] = TAPER_POWER * ((TAPER_POWER - 1) * slope * slope + w.kappa_curvature[e])


@kernel
def differentiate(m: Arrays, w: Scratch) -> None:
    """After `evaluate`, fill `jacobian` and `steepness`, and `bend` for the given `pull`."""
    clear(w.jacobian, m.bins * m.shared + m.parameters)
    clear(w.bend, m.shared)
    clear(w.lean, m.shared)
    clear(w.steepness, m.shared)
    for s in range(m.samples):
        pulled_yield = 0.0
        for c in range(m.sample_start[s], m.sample_start[s + 1]):
            row = tail(w.jacobian, m.cell_bin[c] * m.shared)
            outer = w.sample_factor[s] * w.cell_factor[c]
            cell_yield = outer * w.cell_shape[c]
            pull = w.pull[m.cell_bin[c]]
            pulled_yield += pull * cell_yield
            outer *= w.unfloored[c] > m.floor[c]  # on its floor, a cell follows no shift
            for e in range(m.shift_start[c], m.shift_start[c + 1]):
                k, even = m.shift_parameter[e], outer * m.shift_even[e]
                row[k] += outer * m.shift_odd[e] + even * w.fold_slope[k]
                w.lean[k] += pull * even
            for e in range(m.norm_start[s], m.norm_start[s + 1]):
                row[m.norm_parameter[e]] += cell_yield * w.kappa_slope[e]
            # Products of the other factors, without dividing: a factor may well be zero.
            suffix = w.sample_factor[s] * w.cell_shape[c]
            e = m.factor_start[c + 1]
            while e > m.factor_start[c]:
                e -= 1
                w.jacobian[m.factor_slot[e]] += w.prefix[e] * suffix
                suffix *= w.theta[m.factor_parameter[e]]
        w.pulled_yield[s] = pulled_yield
        for e in range(m.norm_start[s], m.norm_start[s + 1]):
            w.bend[m.norm_parameter[e]] += pulled_yield * w.kappa_curvature[e]
    for i in range(m.extremes):
        e = m.extreme[i]
        k, slope = m.norm_parameter[e], w.kappa_slope[e]
        if w.sample_factor[m.norm_sample[e]] > 0.0:
            w.steepness[k] = max(w.steepness[k], slope * slope + abs(w.kappa_curvature[e]))
    for k in range(m.shared):
        square = min(w.theta[k] * w.theta[k], 1.0)
        w.bend[k] += w.lean[k] * (15.0 + square * (45.0 * square - 60.0)) / 4.0


@kernel
def add_cross_terms(m: Arrays, w: Scratch, v: Floats, out: Floats) -> None:
    """Add the part of sum(pull * Hessian of the rate) @ v that `bend` leaves out."""
    for s in range(m.samples):
        add_cross_terms_of(m, w, s, v, out)


@kernel
def add_cross_terms_of(m: Arrays, w: Scratch, s: int, v: Floats, out: Floats) -> None:
    """Add what one sample contributes to `add_cross_terms`."""
    log_change = 0.0
    for e in range(m.norm_start[s], m.norm_start[s + 1]):
        log_change += w.kappa_slope[e] * v[m.norm_parameter[e]]
    pulled_change = 0.0
    for c in range(m.sample_start[s], m.sample_start[s + 1]):
        pull = w.pull[m.cell_bin[c]] * w.sample_factor[s]
        factor_change = 0.0
        for e in range(m.factor_start[c], m.factor_start[c + 1]):
            k = m.factor_parameter[e]
            w.prefix_change[e] = factor_change
            factor_change = factor_change * w.theta[k] + w.prefix[e] * v[k]
        outer_change = pull * (factor_change + w.cell_factor[c] * log_change)
        shape_change = 0.0
        for e in range(m.shift_start[c], m.shift_start[c + (w.unfloored[c] > m.floor[c])]):
            k = m.shift_parameter[e]
            slope = m.shift_odd[e] + m.shift_even[e] * w.fold_slope[k]
            shape_change += slope * v[k]
            out[k] += slope * outer_change
        suffix = pull * w.cell_shape[c]
        suffix_change = pull * shape_change + suffix * log_change
        e = m.factor_start[c + 1]
        while e > m.factor_start[c]:
            e -= 1
            k = m.factor_parameter[e]
            out[k] += w.prefix_change[e] * suffix + w.prefix[e] * suffix_change
            suffix_change = suffix_change * w.theta[k] + suffix * v[k]
            suffix *= w.theta[k]
        pulled_change += suffix_change
    for e in range(m.norm_start[s], m.norm_start[s + 1]):
        k, slope = m.norm_parameter[e], w.kappa_slope[e]
        out[k] += slope * (pulled_change - w.pulled_yield[s] * slope * v[k])


@kernel
def rate_change(m: Arrays, w: Scratch, v: Floats, out: Floats) -> None:
    """Set out = J v."""
    if m.shared < FEW:
        clear(out, m.bins)
        for k in range(m.shared):
            for b in range(m.bins):
                out[b] += w.jacobian[b * m.shared + k] * v[k]
    else:
        for b in range(m.bins):
            out[b] = dot(tail(w.jacobian, b * m.shared), v, m.shared)
    local = tail(w.jacobian, m.bins * m.shared)
    for k in range(m.shared, m.parameters):
        out[m.local_bin[k]] += local[k] * v[k]


@kernel
def add_transposed(m: Arrays, w: Scratch, u: Floats, out: Floats) -> None:
    """Add Jᵀ u."""
    if m.shared < FEW:
        for k in range(m.shared):
            total = 0.0
            for b in range(m.bins):
                total += w.jacobian[b * m.shared + k] * u[b]
            out[k] += total
    else:
        for b in range(m.bins):
            add_scaled(out, u[b], tail(w.jacobian, b * m.shared), m.shared)
    local = tail(w.jacobian, m.bins * m.shared)
    for k in range(m.shared, m.parameters):
        out[k] += local[k] * u[m.local_bin[k]]
