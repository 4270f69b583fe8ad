"""Which parameters may have a second valley of their own.

A variation that is one-sided, or extreme, can explain the data with either sign of its parameter.
The Poisson terms are convex in the rates, so they lie above their tangents at a minimum. Moving one
parameter therefore changes the objective by at least its constraint plus sum(slope * change of rate),
however the others adapt to first order. This is the Lagrangian dual bound. Only where it dips is a
refit worth trying.
"""

from math import exp, inf

from limitflow.arrays import Floats
from limitflow.engine.kernels.dense import clear
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.rates import normsys_factor, pulled_yield_without
from limitflow.engine.kernels.state import DEGREE, Arrays, Scratch
from limitflow.engine.kernels.structs import tail
from limitflow.engine.kernels.valleys import queue_start

#: The bound is looked at this far from the minimum, and then in steps that grow.
NEAREST, GROWTH, FARTHEST = 0.03, 1.25, 10.0
#: A normsys that adds less curvature than this fraction of a constraint's is passed over.
NEGLIGIBLE = 0.005
#: A parameter this close to a root of its normsys is on it.
ON_ROOT = 1e-3


@kernel
def screen(m: Arrays, w: Scratch, value: float, highest: float) -> float:
    """Queue a start at each dip of the bound below `highest`, and return the most that the dips could gain.

    `value` is the objective at the minimum, at which the derivatives must stand.
    """
    _fill_polynomials(m, w)
    gain = 0.0
    for k in range(m.shared):
        if w.lower[k] == w.upper[k] or _concavity(m, w, k) <= w.stiffness[k]:
            continue
        if _is_on_root(m, w, k):  # the bound has no tangent there
            continue
        for i in range(m.extreme_start[k], m.extreme_start[k + 1]):
            w.extreme_weight[i] = pulled_yield_without(m, w, m.extreme[i])
            w.extreme_gain[i] = _most_gain(m, w, m.norm_sample[m.extreme[i]])
        deepest = 0.0
        for side in range(-1, 2, 2):
            dip, place = _dip(m, w, k, side, value)
            deepest = min(deepest, dip)
            if dip < highest:
                queue_start(w, k, place)
        gain -= deepest
    return gain


@kernel
def _is_on_root(m: Arrays, w: Scratch, k: int) -> bool:
    near = 0
    for i in range(m.roots):
        near += m.norm_parameter[m.root_factor[i]] == k and abs(w.theta[k] - m.root_alpha[i]) < ON_ROOT
    return near > 0


@kernel
def _concavity(m: Arrays, w: Scratch, k: int) -> float:
    """Return a bound on how far sum(slope * rate) curves downwards in a parameter."""
    p = tail(w.polynomial, k * DEGREE)
    total = -2.0 * p[1] + 6.0 * abs(p[2]) + 12.0 * abs(p[3]) + 20.0 * abs(p[4]) + 30.0 * abs(p[5])
    for i in range(m.extreme_start[k], m.extreme_start[k + 1]):
        total += abs(pulled_yield_without(m, w, m.extreme[i])) * m.extreme_concavity[i]
    return total


@kernel
def _dip(m: Arrays, w: Scratch, k: int, side: int, value: float) -> tuple[float, float]:
    """Return the lowest point at which the bound falls on one side, and its place. It is inf without one."""
    here = w.theta[k]
    level = _response(m, w, k, here)
    tilt = (_response(m, w, k, here + 1e-6) - _response(m, w, k, here - 1e-6)) / 2e-6
    dip, place, previous, distance = inf, here, 0.0, NEAREST
    while distance < FARTHEST:
        there = min(max(here + side * distance, w.lower[k]), w.upper[k])
        if (
            side * (there - w.centre[k]) > 0.0
            and 0.5 * m.precision[k] * (there - w.centre[k]) ** 2 > value + 1.0
        ):
            break  # the constraint alone costs more than there is to gain
        move = there - here
        bound = _response(m, w, k, there) - level + move * (0.5 * w.stiffness[k] * move - tilt)
        if bound < min(dip, previous):
            dip, place = bound, there
        previous, distance = bound, distance * GROWTH
    return dip, place


@kernel
def _response(m: Arrays, w: Scratch, k: int, alpha: float) -> float:
    """Return sum(slope * rate) with one parameter at `alpha`, up to a straight line."""
    total = _extended(tail(w.polynomial, k * DEGREE), alpha)
    for i in range(m.extreme_start[k], m.extreme_start[k + 1]):
        e = m.extreme[i]
        change = normsys_factor(m, e, alpha) - w.kappa[e] * exp(w.exponent[e])
        total += max(w.extreme_weight[i] * change, -w.extreme_gain[i])
    return total


@kernel
def _most_gain(m: Arrays, w: Scratch, s: int) -> float:
    """Return what there is to gain in a sample's bins. Their tangents would promise more without end."""
    gain = 0.0
    for c in range(m.sample_start[s], m.sample_start[s + 1]):
        b = m.cell_bin[c]
        variance, row = abs(w.rates[b]) + 1.0, tail(w.jacobian, b * m.shared)
        for k in range(m.shared):
            if m.precision[k] > 0.0 and w.steepness[k] == 0.0:
                variance += row[k] * row[k] / m.precision[k]
        gain += w.slope[b] * w.slope[b] * variance  # twice the Gaussian estimate
    return gain


@kernel
def _fill_polynomials(m: Arrays, w: Scratch) -> None:
    """Write what all but the extreme normsys add to `_response` as a polynomial in each parameter."""
    clear(w.polynomial, DEGREE * m.shared)
    for s in range(m.samples):
        for e in range(m.norm_start[s], m.norm_start[s + 1]):
            if abs(w.pulled_yield[s]) * m.norm_concavity[e] <= NEGLIGIBLE * w.kappa[e]:
                continue
            without, p = pulled_yield_without(m, w, e), tail(w.polynomial, m.norm_parameter[e] * DEGREE)
            for j in range(1, DEGREE):
                p[j] += without * m.norm_polynomial[j * m.normsys + e]
    for k in range(m.shared):
        p = tail(w.polynomial, k * DEGREE)
        p[1] += w.lean[k] * 15.0 / 8.0
        p[3] -= w.lean[k] * 10.0 / 8.0
        p[5] += w.lean[k] * 3.0 / 8.0


@kernel
def _extended(p: Floats, alpha: float) -> float:
    """Evaluate a polynomial within ±1, and its tangent beyond."""
    a = min(max(alpha, -1.0), 1.0)
    value = a * a * (p[1] + a * (p[2] + a * (p[3] + a * (p[4] + a * p[5]))))
    slope = a * (2.0 * p[1] + a * (3.0 * p[2] + a * (4.0 * p[3] + a * (5.0 * p[4] + a * 6.0 * p[5]))))
    return value + slope * (alpha - a)
