"""A normsys at the root of its polynomial.

If a sample's other factors are huge, a factor that is almost zero sets its yield at no cost. That can
take a factor of 1e-20, which no floating-point α gives. So below `TAPER` the factor falls as a high
power of the polynomial. That moves each small value by a negligible step in α, to where it exists.
"""

from math import copysign, inf

from limitflow.engine.kernels.interpolation import TAPER, TAPER_POWER, polynomial_at
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.rates import other_normsys
from limitflow.engine.kernels.step import is_fixed, within_bounds
from limitflow.engine.kernels.work import Work

#: In α: how far beyond a root a parameter is put, and the longest nudge off one.
JUST_BEYOND, LONGEST_NUDGE = 0.01, 0.2
#: A nudge must raise the factor this many times.
LEAST_GROWTH = 10.0
#: It must promise this gain, plus this many times its length, which outweighs the parameter's other effects.
LEAST_GAIN, NUDGE_COST = 1e-3, 20.0


@kernel
def response_to_factor(model: PackedModel, work: Work, e: int) -> tuple[float, float]:
    """Return the slope and the expected curvature of the objective in one normsys' factor."""
    s, rates, others = model.norm_sample[e], work.rates, other_normsys(model, work, e)
    slope = curvature = 0.0
    for c in range(model.sample_start[s], model.sample_start[s + 1]):
        b, unit = model.cell_bin[c], others * rates.cell_factor[c] * rates.cell_shape[c]
        slope += work.objective.slope[b] * unit
        curvature += unit * unit / max(rates.total[b], 1.0)
    return slope, curvature


@kernel
def revive_sample(model: PackedModel, work: Work, released: int) -> bool:
    """Nudge a parameter off its root, if that alone gives its sample the yield that the data ask for.

    A parameter that has just been `released` was put there to try this, and goes further.
    """
    for i in range(model.floored_factors):
        e = model.floored_factor[i]
        k = model.norm_parameter[e]
        value, change, _ = polynomial_at(model, e, work.theta[k])
        if abs(work.theta[k]) >= 1.0 or abs(value) >= TAPER or is_fixed(work, k):
            continue
        if k == released and _leave_other_floor(model, work, e):
            return True
        slope, curvature = response_to_factor(model, work, e)
        wanted = -slope / curvature
        if not wanted > LEAST_GROWTH * work.interpolation.kappa[e]:
            continue
        target = max(wanted, TAPER * min(wanted / TAPER, 1.0) ** (1.0 / TAPER_POWER))
        nudge = min(max((target - value) / change, -LONGEST_NUDGE), LONGEST_NUDGE)
        cost = 0.0 if k == released else NUDGE_COST * abs(nudge)
        if -slope * wanted > cost + LEAST_GAIN:
            work.theta[k] = within_bounds(work, k, work.theta[k] + nudge)
            return True
    return False


@kernel
def _leave_other_floor(model: PackedModel, work: Work, e: int) -> bool:
    """If another normsys of the same sample is zero too, move it just beyond its nearest root."""
    nearest, place, least_distance = -1, inf, inf
    for i in range(model.roots):
        other, alpha = model.root_factor[i], model.root_alpha[i]
        if (
            other == e
            or model.norm_sample[other] != model.norm_sample[e]
            or work.interpolation.kappa[other] > 0.0
        ):
            continue
        k, beyond = (
            model.norm_parameter[other],
            alpha + copysign(JUST_BEYOND, polynomial_at(model, other, alpha)[1]),
        )
        distance = abs(beyond - work.theta[k])
        if work.inputs.lower[k] < beyond < work.inputs.upper[k] and distance < least_distance:
            nearest, place, least_distance = k, beyond, distance
    if nearest >= 0:
        work.theta[nearest] = place
    return nearest >= 0
