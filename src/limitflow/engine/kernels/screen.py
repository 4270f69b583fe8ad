"""Which parameters may have a second valley of their own.

A variation that is one-sided, or extreme, can explain the data with either sign of its parameter.
The Poisson terms are convex in the rates, so they lie above their tangents at a minimum. Moving one
parameter therefore changes the objective by at least its constraint plus Σ slope · (change of rate),
however the others adapt to first order. This is the Lagrangian dual bound. Only where it dips is a
refit worth trying.
"""

from math import inf

from limitflow.engine.kernels.constraints import continuous_term
from limitflow.engine.kernels.dense import clear
from limitflow.engine.kernels.derivatives import jacobian_row, weighted_yield_without
from limitflow.engine.kernels.interpolation import add_smooth_abs, current_normsys, normsys_at
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.step import is_fixed, within_bounds
from limitflow.engine.kernels.structs import rest
from limitflow.engine.kernels.valleys import queue_start
from limitflow.engine.kernels.work import DEGREE, Work
from limitflow.foundation.arrays import Floats

#: The bound is looked at this far from the minimum, and then at distances that grow by a factor.
NEAREST_PROBE, PROBE_GROWTH, FARTHEST_PROBE = 0.03, 1.25, 10.0
#: A normsys that adds less curvature than this fraction of a constraint's is passed over.
NEGLIGIBLE_CURVATURE = 0.005
#: A parameter this close to a root of its normsys is on it.
ON_ROOT = 1e-3
#: The step of a numerical derivative.
DIFFERENCE = 1e-6


@kernel
def screen(model: PackedModel, work: Work, value: float, highest: float) -> float:
    """Queue a start at each dip of the bound below `highest`, and return the most that the dips could gain.

    `value` is the objective at the minimum, at which the derivatives must stand.
    """
    _fill_polynomials(model, work)
    gain = 0.0
    for k in range(model.shared):
        if is_fixed(work, k) or _concavity(model, work, k) <= work.objective.constraint_curvature[k]:
            continue
        if _is_on_root(model, work, k):  # the bound has no tangent there
            continue
        for i in range(model.extreme_start[k], model.extreme_start[k + 1]):
            work.screen.extreme_slope[i] = weighted_yield_without(model, work, model.extreme[i])
            work.screen.extreme_gain[i] = _most_gain(model, work, model.norm_sample[model.extreme[i]])
        deepest = 0.0
        for side in range(-1, 2, 2):
            dip, place = _dip(model, work, k, side, value)
            deepest = min(deepest, dip)
            if dip < highest:
                queue_start(work.valleys, k, place)
        gain -= deepest
    return gain


@kernel
def _is_on_root(model: PackedModel, work: Work, k: int) -> bool:
    near = 0
    for i in range(model.roots):
        near += (
            model.norm_parameter[model.root_factor[i]] == k
            and abs(work.theta[k] - model.root_alpha[i]) < ON_ROOT
        )
    return near > 0


@kernel
def _concavity(model: PackedModel, work: Work, k: int) -> float:
    """Return a bound on how far Σ slope · rate curves downwards in a parameter."""
    p = rest(work.screen.polynomial, k * DEGREE)
    total = -2.0 * p[1] + 6.0 * abs(p[2]) + 12.0 * abs(p[3]) + 20.0 * abs(p[4]) + 30.0 * abs(p[5])
    for i in range(model.extreme_start[k], model.extreme_start[k + 1]):
        total += abs(weighted_yield_without(model, work, model.extreme[i])) * model.extreme_concavity[i]
    return total


@kernel
def _dip(model: PackedModel, work: Work, k: int, side: int, value: float) -> tuple[float, float]:
    """Return the lowest point at which the bound falls on one side, and its place. It is inf without one."""
    here, auxdata, curvature = work.theta[k], work.inputs.auxdata[k], work.objective.constraint_curvature[k]
    level = _response(model, work, k, here)
    rise = _response(model, work, k, here + DIFFERENCE) - _response(model, work, k, here - DIFFERENCE)
    slope = rise / (2.0 * DIFFERENCE)
    dip, place, previous, distance = inf, here, 0.0, NEAREST_PROBE
    while distance < FARTHEST_PROBE:
        there = within_bounds(work, k, here + side * distance)
        if side * (there - auxdata) > 0.0 and continuous_term(model, k, there, auxdata)[0] > value + 1.0:
            break  # the constraint alone costs more than there is to gain
        move = there - here
        bound = _response(model, work, k, there) - level + move * (0.5 * curvature * move - slope)
        if bound < min(dip, previous):
            dip, place = bound, there
        previous, distance = bound, distance * PROBE_GROWTH
    return dip, place


@kernel
def _response(model: PackedModel, work: Work, k: int, alpha: float) -> float:
    """Return Σ slope · rate with one parameter at `alpha`, up to a straight line."""
    total = _extended(rest(work.screen.polynomial, k * DEGREE), alpha)
    for i in range(model.extreme_start[k], model.extreme_start[k + 1]):
        change = normsys_at(model, model.extreme[i], alpha) - current_normsys(work, model.extreme[i])
        total += max(work.screen.extreme_slope[i] * change, -work.screen.extreme_gain[i])
    return total


@kernel
def _most_gain(model: PackedModel, work: Work, s: int) -> float:
    """Return what there is to gain in a sample's bins. Their tangents would promise more without end."""
    gain = 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        b = model.cell_bin[c]
        variance, row = abs(work.rates.total[b]) + 1.0, jacobian_row(model, work, b)
        for k in range(model.shared):
            if model.precision[k] > 0.0 and work.derivatives.steepness[k] == 0.0:
                variance += row[k] * row[k] / model.precision[k]
        gain += work.objective.slope[b] * work.objective.slope[b] * variance  # twice the Gaussian estimate
    return gain


@kernel
def _fill_polynomials(model: PackedModel, work: Work) -> None:
    """Write what all but the extreme normsys add to `_response` as a polynomial in each parameter."""
    polynomials, derivatives = work.screen.polynomial, work.derivatives
    clear(polynomials, DEGREE * model.shared)
    for s in range(model.samples):
        for e in range(model.norm_start[s], model.norm_start[s + 1]):
            curvature = abs(derivatives.weighted_yield[s]) * model.norm_concavity[e]
            if curvature <= NEGLIGIBLE_CURVATURE * work.interpolation.kappa[e]:
                continue
            weight, p = (
                weighted_yield_without(model, work, e),
                rest(polynomials, model.norm_parameter[e] * DEGREE),
            )
            for j in range(1, DEGREE):
                p[j] += weight * model.norm_polynomial[j * model.normsys + e]
    for j in range(model.curves):  # a narrower blend is taken as the usual one
        add_smooth_abs(
            rest(polynomials, model.curve_parameter[j] * DEGREE), derivatives.weighted_even_shift[j]
        )


@kernel
def _extended(p: Floats, alpha: float) -> float:
    """Evaluate a polynomial within ±1, and its tangent beyond."""
    a = min(max(alpha, -1.0), 1.0)
    value = a * a * (p[1] + a * (p[2] + a * (p[3] + a * (p[4] + a * p[5]))))
    slope = a * (2.0 * p[1] + a * (3.0 * p[2] + a * (4.0 * p[3] + a * (5.0 * p[4] + a * 6.0 * p[5]))))
    return value + slope * (alpha - a)
