"""A normsys at the root of its polynomial.

If a sample's other factors are huge, a factor that is almost zero sets its yield at no cost. That can
take a factor of 1e-20, which no floating-point alpha gives. So below `TAPER` the factor falls as a high
power of the polynomial. That moves each small value by a negligible step in alpha, to where it exists.
"""

from math import copysign, inf

from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.rates import TAPER, TAPER_POWER, factor_without, normsys_polynomial
from limitflow.engine.kernels.state import Arrays, Scratch

JUST_BEYOND, LONGEST_NUDGE = 0.01, 0.2
#: A nudge must promise this many times its length, which outweighs the other forces on the parameter.
NUDGE_COST = 20.0


@kernel
def response_to_factor(m: Arrays, w: Scratch, e: int) -> tuple[float, float]:
    """Return the slope and the expected curvature of the objective in one normsys' factor."""
    s, others = m.norm_sample[e], factor_without(m, w, e)
    slope = curvature = 0.0
    for c in range(m.sample_start[s], m.sample_start[s + 1]):
        b, unit = m.cell_bin[c], others * w.cell_factor[c] * w.cell_shape[c]
        slope += w.slope[b] * unit
        curvature += unit * unit / max(w.rates[b], 1.0)
    return slope, curvature


@kernel
def revive_sample(m: Arrays, w: Scratch, released: int) -> bool:
    """Nudge a parameter off its root, if that alone gives its sample the yield that the data ask for.

    A parameter that has just been `released` was put there to try this, and goes further.
    """
    for i in range(m.floored_factors):
        e = m.floored_factor[i]
        k = m.norm_parameter[e]
        value, change, _ = normsys_polynomial(m, e, w.theta[k])
        if abs(w.theta[k]) >= 1.0 or abs(value) >= TAPER or w.lower[k] == w.upper[k]:
            continue
        if k == released and _leave_other_floor(m, w, e):
            return True
        slope, curvature = response_to_factor(m, w, e)
        wanted = -slope / curvature
        if not wanted > 10.0 * w.kappa[e]:
            continue
        target = max(wanted, TAPER * min(wanted / TAPER, 1.0) ** (1.0 / TAPER_POWER))
        step = min(max((target - value) / change, -LONGEST_NUDGE), LONGEST_NUDGE)
        cost = 0.0 if k == released else NUDGE_COST * abs(step)
        if -slope * wanted > cost + 1e-3:
            w.theta[k] = min(max(w.theta[k] + step, w.lower[k]), w.upper[k])
            return True
    return False


@kernel
def _leave_other_floor(m: Arrays, w: Scratch, e: int) -> bool:
    """If another normsys of the same sample is zero too, move it just beyond its nearest root."""
    k, place = -1, inf
    for i in range(m.roots):
        other, alpha = m.root_factor[i], m.root_alpha[i]
        own = m.norm_parameter[other]
        if other == e or m.norm_sample[other] != m.norm_sample[e] or w.kappa[other] > 0.0:
            continue
        beyond = alpha + copysign(JUST_BEYOND, normsys_polynomial(m, other, alpha)[1])
        if w.lower[own] < beyond < w.upper[own] and (
            k < 0 or abs(beyond - w.theta[own]) < abs(place - w.theta[k])
        ):
            k, place = own, beyond
    if k >= 0:
        w.theta[k] = place
    return k >= 0
