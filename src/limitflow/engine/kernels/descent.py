"""Newton's method from one start to the nearest minimum."""

from math import inf, nan

from limitflow.engine.kernels.dense import dot
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.kinks import stop_at_kinks
from limitflow.engine.kernels.line_search import line_search
from limitflow.engine.kernels.objective import TINY, expand, objective
from limitflow.engine.kernels.rates import differentiate, evaluate
from limitflow.engine.kernels.roots import revive_sample
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.engine.kernels.step import newton_step, refine_step
from limitflow.engine.kernels.structured import caution
from limitflow.engine.kernels.walls import raise_walls, remove_walls, update_walls, wall_violation

MAX_ITERATIONS = 300
FIRST_DAMPING = 0.1
#: A fit gives up if a step promises less than this fraction of its height above the ceiling.
HOPELESS = 0.03
#: A fit that round-off stops this close to its minimum has converged.
ROUND_OFF = 1e-6


@kernel
def descend(m: Arrays, w: Scratch, tolerance: float, ceiling: float, released: int) -> float:
    """Move `theta` to a minimum, and return half the deviance there.

    The fit has converged when a Newton step promises less than `tolerance`. The result is NaN if it
    has not, and inf if no rates make the data possible. A fit that plainly ends above `ceiling` stops
    early. `released` is a parameter that has just been let go from a new start, or -1.
    """
    n = m.parameters
    for t in range(m.terms):
        w.dual[t], w.pull[t] = 1.0, 1.0 * (w.counts[t] == 0.0)
    evaluate(m, w)
    differentiate(m, w)
    raise_walls(m, w, tolerance)
    value = objective(m, w)
    last_gain = last_violation = inf
    damping, reuse, is_stuck, watch_floors = 0.0, False, False, m.floored_factors > 0
    for iteration in range(MAX_ITERATIONS):
        expand(m, w)
        for _ in range(m.floored_factors):
            if not revive_sample(m, w, released):
                break
            evaluate(m, w)
            value = objective(m, w)
            differentiate(m, w)
            expand(m, w)
        violation, negative = wall_violation(m, w)
        free = newton_step(m, w, damping, reuse)
        kinks, gain = stop_at_kinks(m, w, damping, is_stuck) if watch_floors else (0, 0.0)
        free = free and kinks == 0
        gain -= 0.5 * dot(w.gradient, w.step, n)
        if iteration == 0 and gain > 1.0 and _is_steep(m, w):
            damping = FIRST_DAMPING
            continue
        if not abs(gain) < inf:
            return nan
        trusted, released = damping == 0.0, -1
        settled = abs(gain) < tolerance and trusted
        if settled and violation < tolerance and not negative:
            _take_last_step(m, w, tolerance)
            return value - max(gain, 0.0)
        if 0.0 < gain < HOPELESS * (value - ceiling) and trusted and iteration > 0:
            return value - gain
        if free and trusted and iteration > 1 and tolerance < gain < 1.0 and gain > 0.02 * last_gain:
            refine_step(m, w)
        # After a step of under a standard deviation per parameter, the factors are still a good guide.
        reuse = m.is_large > 0 and gain < min(n, 0.3 * last_gain) and free and trusted
        reuse = reuse and w.walls[0] == 0 and not _is_steep(m, w)
        last_gain = gain

        value, length = line_search(m, w, value)
        reuse, is_stuck = reuse and length == 1.0, is_stuck or length < 1e-6
        if length < 1.0 and not watch_floors and m.floored_cells > 0:
            watch_floors, length = True, max(length, 1e-9)
        if length < 0.3 or (length < 1.0 and _is_steep(m, w)):
            damping = min(max(3.0 * damping, 0.1 * FIRST_DAMPING), 100.0)
        else:
            damping = 0.1 * damping if damping > 1e-3 and gain > 1e-3 else 0.0
        if length == 0.0 and abs(gain) > max(tolerance, ROUND_OFF):
            return nan
        if length == 0.0 and trusted and violation < ROUND_OFF and not negative:
            return value
        _update_duals(m, w, length)
        if (violation > 0.0 or negative) and (settled or gain < violation or length == 0.0):
            if not update_walls(w, violation > 0.1 * last_violation):
                return inf
            value, last_gain, last_violation = objective(m, w), inf, violation
        if negative and remove_walls(w):
            value = objective(m, w)
        differentiate(m, w)
    return nan


@kernel
def _take_last_step(m: Arrays, w: Scratch, tolerance: float) -> None:
    """Take it unseen, unless it is long, moves the rates too far, or could turn a tiny one negative."""
    strain = 0.0
    for b in range(m.bins):
        strain += w.weight[b] * w.step_change[b] * w.step_change[b]
    risky = int(strain > 4.0 * tolerance)
    for i in range(w.walls[0]):
        risky += w.rates[w.walls[i + 1]] < 1e6 * w.margin[w.walls[i + 1]]
    for k in range(m.parameters):
        risky += w.step[k] * w.step[k] * caution(w, k) > 1e-4
    for k in range(0 if risky else m.parameters):
        w.theta[k] = min(max(w.theta[k] + w.step[k], w.lower[k]), w.upper[k])


@kernel
def _is_steep(m: Arrays, w: Scratch) -> bool:
    """Say whether a normsys changes so fast that its parameter needs shorter steps than the rest."""
    steepest = 0.0
    for k in range(m.shared):
        steepest = max(steepest, 0.0 if w.lower[k] == w.upper[k] else w.steepness[k])
    return steepest > 20.0


@kernel
def _update_duals(m: Arrays, w: Scratch, length: float) -> None:
    """Advance each term's expected count / rate along the step, and keep it near the actual one."""
    for i in range(m.terms - m.bins):
        w.step_change[m.bins + i] = m.tau[i] * w.step[m.first_poisson + i]
    for t in range(m.terms):
        pull = w.pull[t] + length * (w.slope[t] + w.weight[t] * w.step_change[t] - w.pull[t])
        actual = w.counts[t] / max(w.effective[t], TINY)
        w.dual[t] = min(max(1.0 - pull, 0.2 * actual), 5.0 * actual)
        w.pull[t] = 1.0 - w.dual[t] if actual > 0.0 else pull
