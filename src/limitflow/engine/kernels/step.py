"""One Newton step that respects the bounds and the walls."""

from math import sqrt

from limitflow.engine.kernels.dense import add_scaled, clear, copy, dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import curvature_times
from limitflow.engine.kernels.rates import rate_change
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.engine.kernels.structured import factor, solve
from limitflow.engine.kernels.walls import lean_on_wall

MAX_ROUNDS = 30
MAX_CONJUGATE_STEPS = 20


@kernel
def newton_step(m: Arrays, w: Scratch, damping: float, reuse: bool) -> bool:
    """Fill `step` and `step_change`, and return whether nothing was in the way.

    Each round minimises the quadratic model over the parameters that are still free. What it runs
    into stays active for the later rounds, so the model only ever falls.
    With `reuse`, the last factorisation serves again if the same parameters are free.
    """
    n = m.parameters
    for k in range(n):
        at_lower, at_upper = w.theta[k] <= w.lower[k], w.theta[k] >= w.upper[k]
        blocked = (at_lower & (w.gradient[k] >= 0.0)) | (at_upper & (w.gradient[k] <= 0.0))
        w.pinned[k] = blocked
        w.residual[k] = -w.gradient[k]
    changed = 0
    for k in range(n if reuse else 0):
        changed += w.pinned[k] != w.factored_pinned[k]
    clear(w.step, n)
    clear(w.step_change, m.bins)
    for round_ in range(MAX_ROUNDS):
        if round_ > 0 or changed or not reuse:
            factor(m, w, damping)
        solve(m, w, w.residual, w.direction)
        rate_change(m, w, w.direction, w.change)
        to_bound, bound = _first_bound(m, w)
        to_wall, wall = _first_wall(w)
        if bound < 0 and wall < 0:
            add_scaled(w.step, 1.0, w.direction, n)
            add_scaled(w.step_change, 1.0, w.change, m.bins)
            return round_ == 0
        if to_wall <= to_bound:
            bound = -1
        else:
            wall = -1

        # Clipping pins many parameters at once, but may go uphill. Stopping at the first never does.
        clipped = False
        if bound >= 0:
            for k in range(n):
                here = w.theta[k] + w.step[k]
                w.correction[k] = min(max(w.direction[k], w.lower[k] - here), w.upper[k] - here)
            curvature_times(m, w, w.correction, w.product, False)
            gain = dot(w.residual, w.correction, n) - 0.5 * dot(w.product, w.correction, n)
            clipped = gain > 0.0 and _first_wall(w)[1] < 0
        if not clipped:
            clear(w.correction, n)
            add_scaled(w.correction, min(to_bound, to_wall), w.direction, n)
            curvature_times(m, w, w.correction, w.product, False)
        add_scaled(w.residual, -1.0, w.product, n)
        add_scaled(w.step_change, 1.0, w.change, m.bins)
        for k in range(n):
            if w.pinned[k] or w.direction[k] == 0.0:
                continue
            w.step[k] += w.correction[k]
            if k == bound or (clipped and abs(w.correction[k]) < abs(w.direction[k])):
                w.pinned[k] = 1
                room = (w.lower[k] if w.direction[k] < 0.0 else w.upper[k]) - w.theta[k]
                w.step[k] = room * (1.0 + 1e-15)  # to land on the bound, whatever the rounding
        if wall >= 0:
            lean_on_wall(w, wall)
    return False


@kernel
def _first_bound(m: Arrays, w: Scratch) -> tuple[float, int]:
    """Return the fraction of `direction` at which a parameter first meets a bound, and which."""
    fraction, first, beyond = 1.0, -1, 0
    for k in range(m.parameters):  # vectorised, and nearly always all there is to do
        there = w.theta[k] + w.step[k] + w.direction[k]
        beyond += ((there < w.lower[k]) | (there > w.upper[k])) & (w.pinned[k] == 0)
    for k in range(m.parameters if beyond else 0):
        here, move = w.theta[k] + w.step[k], w.direction[k]
        room = max(here - w.lower[k] if move < 0.0 else w.upper[k] - here, 0.0)
        if room < fraction * abs(move):
            fraction, first = room / abs(move), k
    return fraction, first


@kernel
def _first_wall(w: Scratch) -> tuple[float, int]:
    """Return the fraction of `change` at which an empty bin first meets its wall, and which."""
    fraction, first = 1.0, -1
    for i in range(w.walls[0]):
        b = w.walls[i + 1]
        if w.weight[b] == 0.0 and w.change[b] < 0.0:
            room = max(w.effective[b] + w.step_change[b], 0.0)
            if room < -fraction * w.change[b]:
                fraction, first = -room / w.change[b], b
    return fraction, first


@kernel
def refine_step(m: Arrays, w: Scratch) -> None:
    """Turn a free `newton_step` into that of the exact Hessian, by conjugate gradients."""
    n = m.parameters
    size = first_size = dot(w.residual, w.direction, n)
    clear(w.step, n)
    clear(w.step_change, m.bins)
    for _ in range(MAX_CONJUGATE_STEPS):
        curvature_times(m, w, w.direction, w.product, True)
        curvature = dot(w.direction, w.product, n)
        longest = max(0.5 / sqrt(size), 1.0)  # half a standard deviation
        length = size / curvature if size < longest * curvature else longest
        room = min(_first_bound(m, w)[0], _first_wall(w)[0])
        if room < 1.0:
            length = min(length, room)
        add_scaled(w.step, length, w.direction, n)
        add_scaled(w.step_change, length, w.change, m.bins)
        if room < 1.0 or length == longest:
            return
        add_scaled(w.residual, -length, w.product, n)
        solve(m, w, w.residual, w.preconditioned)
        previous, size = size, dot(w.residual, w.preconditioned, n)
        if size < first_size * min(1e-2, max(first_size, 1e-4)):
            return
        add_scaled(w.preconditioned, size / previous, w.direction, n)
        copy(w.direction, w.preconditioned, n)
