"""Half the deviance, with its gradient and curvature."""

from math import inf, log

from limitflow.engine.kernels.constraints import continuous_term, differentiate_constraints
from limitflow.engine.kernels.cross_terms import add_cross_terms
from limitflow.engine.kernels.dense import copy
from limitflow.engine.kernels.derivatives import add_transposed_times, jacobian_times
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.packing import PackedModel
from limitflow.engine.kernels.walls import activate_wall, slack_rate, wall_gap
from limitflow.engine.kernels.work import Work
from limitflow.foundation.arrays import Floats

#: Up to this |rate - count| / (rate + count), a series takes the place of the logarithm.
NEAR = 0.15
TINY = 1e-300


@kernel
def _near_poisson(count: float, rate: float) -> float:
    """Return rate - count + count * ln(count / rate) with all its digits, or 0 unless they are near."""
    u = (rate - count) / (abs(rate) + count + TINY)
    s = u * u  # ln(rate / count) = 2 atanh(u)
    series = 1 / 9 + s * (1 / 11 + s * (1 / 13 + s * (1 / 15 + s / 17)))
    series = 1 / 3 + s * (1 / 5 + s * (1 / 7 + s * series))
    return _is_near(count, rate) * u * (rate - count - 2.0 * count * s * series)


@kernel
def _is_near(count: float, rate: float) -> bool:
    return abs(rate - count) <= NEAR * (rate + count)


@kernel
def _far_poisson(count: float, rate: float) -> float:
    if count == 0.0:
        return rate
    return rate - count + count * log(count / rate) if rate > 0.0 else inf


@kernel
def objective(model: PackedModel, work: Work) -> float:
    """Return half the deviance, after `evaluate_rates`."""
    counts, rates, walls = work.inputs.counts, work.objective.effective_rate, work.walls
    total = 0.0
    copy(rates, work.rates.total, model.terms)
    for i in range(walls.count[0]):
        b = walls.bins[i]
        rates[b] = slack_rate(work, b)
        gap = wall_gap(work, b)
        total += walls.margin[b] + gap * (walls.multiplier[b] + 0.5 * gap / walls.inverse_penalty[b])
    for b in range(model.poisson_bins, model.bins):
        total += 0.5 * rates[b] * rates[b]
        rates[b] = 0.0  # with its count of zero, the Poisson terms below pass over it
    for t in range(model.terms):  # vectorised, unlike the logarithms
        total += _near_poisson(counts[t], rates[t])
    for t in range(model.terms):
        if not _is_near(counts[t], rates[t]):
            total += _far_poisson(counts[t], rates[t])
    for k in range(model.parameters):
        total += continuous_term(model, k, work.theta[k], work.inputs.auxdata[k])[0]
    return total


@kernel
def differentiate_objective(model: PackedModel, work: Work) -> None:
    """After `objective` and `differentiate_rates`, fill the slopes, the weights and the gradient.

    A Poisson term has the curvature n/ν². It is taken as `expected_ratio`/ν, which is the same at the
    minimum. With an expected ratio of 1 at the start, a free rate reaches its count in one step.
    """
    counts, terms, walls = work.inputs.counts, work.objective, work.walls
    for t in range(model.terms):
        inverse = (counts[t] > 0.0) / max(terms.effective_rate[t], TINY)
        terms.slope[t] = 1.0 - counts[t] * inverse
        terms.weight[t] = terms.expected_ratio[t] * inverse
    for b in range(model.poisson_bins, model.bins):
        terms.slope[b], terms.weight[b] = work.rates.total[b], 1.0
    for i in range(walls.count[0]):
        b = walls.bins[i]
        rate = terms.effective_rate[b]
        if counts[b] > 0.0:
            terms.weight[b] = 1.0 / (walls.inverse_penalty[b] + rate * rate / counts[b])
        elif rate == 0.0:
            activate_wall(work, b)
    differentiate_constraints(model, work)
    add_transposed_times(model, work, terms.slope, terms.gradient)


@kernel
def hessian_times(model: PackedModel, work: Work, v: Floats, out: Floats, exact: bool) -> None:
    """Multiply v by the exact Hessian, or by the Newton matrix H. This leaves J v in `rate_change`."""
    terms = work.objective
    jacobian_times(model, work, v, terms.rate_change)
    for b in range(model.bins):
        terms.weighted_rate_change[b] = terms.weight[b] * terms.rate_change[b]
    for k in range(model.parameters):
        exact_diagonal = terms.constraint_curvature[k] + work.derivatives.interpolation_curvature[k]
        out[k] = (exact_diagonal if exact else work.matrix.diagonal[k]) * v[k]
    add_transposed_times(model, work, terms.weighted_rate_change, out)
    if exact:
        add_cross_terms(model, work, v, out)
