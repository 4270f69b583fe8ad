"""How strongly the parameters act on each other, which is what makes valleys that no single one has.

Factors multiply each other and the shifts. Weighted with the objective's slope in each rate, these
products add a matrix C to the Hessian. A coupling is the size of C in units of the parameters' errors.
Near 1, it can cancel the curvature that holds the minimum in place.
"""

from math import sqrt

from limitflow.engine.kernels.dense import clear, dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.rates import add_cross_terms, add_cross_terms_of
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.engine.kernels.structured import factor, solve


@kernel
def release_factors(m: Arrays, w: Scratch) -> None:
    """Let the free factors that rest on a bound have errors in the factored Newton matrix."""
    released = 0
    for i in range(m.free_factors):
        k = m.free_factor[i]
        if w.pinned[k] and w.lower[k] < w.upper[k]:
            w.pinned[k], released = 0, released + 1
    if released:
        factor(m, w, 0.0)


@kernel
def factor_coupling(m: Arrays, w: Scratch, i: int) -> float:
    """Return the coupling of free factor number `i` to all constrained parameters."""
    n, k = m.parameters, m.free_factor[i]
    clear(w.direction, n)
    clear(w.residual, n)
    w.direction[k] = 1.0
    for j in range(m.scaled_start[i], m.scaled_start[i + 1]):
        add_cross_terms_of(m, w, m.scaled_sample[j], w.direction, w.residual)
    size = _constrained_size(m, w)
    if size == 0.0:
        return 0.0
    clear(w.residual, n)
    w.residual[k] = 1.0
    solve(m, w, w.residual, w.direction)
    return size * sqrt(abs(w.direction[k]))


@kernel
def nuisance_coupling(m: Arrays, w: Scratch) -> float:
    """Return the largest coupling among the constrained parameters, from two steps of the power method."""
    for k in range(m.parameters):
        w.residual[k] = m.noise[k] * sqrt(w.stiffness[k])
    previous, size = 0.0, _constrained_size(m, w)
    for _ in range(2):
        if not size > 0.0:
            return 0.0
        clear(w.residual, m.parameters)
        add_cross_terms(m, w, w.direction, w.residual)
        previous, size = size, _constrained_size(m, w)
    return size / previous


@kernel
def _constrained_size(m: Arrays, w: Scratch) -> float:
    """Return by how many errors the force `residual` moves the constrained parameters (`direction`)."""
    for k in range(m.parameters):
        w.residual[k] *= w.stiffness[k] > 0.0
    solve(m, w, w.residual, w.direction)
    for k in range(m.parameters):
        w.direction[k] *= w.stiffness[k] > 0.0
    return sqrt(abs(dot(w.residual, w.direction, m.parameters)))
