"""Test inversion: finding where a p-value, or a profile, crosses a level."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from limitflow.foundation.arrays import Floats

#: A search gives up this many times its first guess away.
FARTHEST = 1e6
MAX_STEPS = 200
#: With up to so many counts in the data, narrow islands are accepted beyond a crossing.
FEW_COUNTS = 3
#: The last Newton step is at most this fraction, which leaves an error of about its square.
ACCURACY = 5e-3


def solve_rising(
    function: Callable[[float], tuple[float, float]],
    target: float,
    guess: float,
    *,
    bound: float = inf,
    accuracy: float = ACCURACY,
) -> float:
    """Return the x > 0 at which a smooth function reaches `target`, by safeguarded Newton steps.

    `function` returns its value and slope, and is below `target` at 0. The result is `bound` if it
    stays below up to there.
    """
    low, high, x = 0.0, inf, min(guess, bound)
    for _ in range(MAX_STEPS):
        value, slope = function(x)
        if value < target and (x >= bound or x > FARTHEST * guess):
            return bound
        low, high = (x, high) if value < target else (low, x)
        step = (target - value) / slope if 0.0 < slope < inf and value < inf else inf
        if abs(step) <= accuracy * x and abs(target - value) < 10.0 * accuracy:
            return min(x + step, bound)
        if high - low <= 1e-9 * x or high < guess / FARTHEST**2:
            break
        if low < x + step < min(high, 20.0 * x):
            x = min(x + step, bound)
        else:
            x = min(20.0 * x, bound) if high == inf else 0.5 * (low + high) if low > 0.0 else 0.1 * high
    return low


def bracket_crossings(
    log_p: Callable[[float], Floats],
    log_level: float,
    guesses: Sequence[float],
    *,
    bound: float = inf,
    resolution: float = 1.5,
) -> tuple[Floats, Floats]:
    """Evaluate noisy, falling curves of x > 0 until each one's crossing lies between close nodes.

    `log_p(x)` returns ln p of every curve, and is taken to be 0 at x = 0. Neighbours are close when
    ln p drops by less than `resolution`. Return the nodes and the (curves, nodes) values, for
    `interpolate_crossing`. No node lies beyond `bound`.
    """
    known = {x: log_p(x) for x in {min(guess, bound) for guess in guesses}}
    for _ in range(MAX_STEPS):
        nodes = np.array(sorted(known))
        curves = np.column_stack([known[x] for x in nodes])
        wanted = (_next_node(nodes, curve, log_level, resolution) for curve in curves)
        fresh = {min(x, bound) for x in wanted if x is not None} - known.keys()
        fresh = {x for x in fresh if min(guesses) / 1e3 < x < FARTHEST * max(guesses)}
        if not fresh:
            break
        known[min(fresh)] = log_p(min(fresh))
    return nodes, curves


def _next_node(nodes: Floats, curve: Floats, log_level: float, resolution: float) -> float | None:
    after = _first_below(curve, log_level)
    if after == nodes.size:
        return float(nodes[-1] * np.clip(1.1 * log_level / min(curve[-1], -1e-9), 1.2, 3.0))
    if after == 0:
        return float(nodes[0] * np.clip(0.9 * log_level / curve[0], 0.3, 0.8))
    low, high = nodes[after - 1 : after + 1]
    coarse = curve[after - 1] - curve[after] > resolution and high - low > 1e-3 * high
    return float(low + high) / 2 if coarse else None


def _first_below(curve: Floats, log_level: float) -> int:
    """Return the first node from which on the curve stays below the level."""
    return int(np.flatnonzero(np.append(True, curve >= log_level))[-1])


def interpolate_crossing(nodes: Floats, curve: Floats, log_level: float) -> tuple[float, float]:
    """Return where a falling curve of ln p crosses the level, and its slope there.

    ln p is linear for low counts and quadratic for high ones, so a parabola through three nodes serves.
    The crossing may lie a little outside the nodes. It is inf or 0 if the curve heads for none.
    """
    finite = np.isfinite(curve)
    after = _first_below(curve, log_level)
    if finite.sum() < 2 or (0 < after < nodes.size and not finite[after]):
        return (inf, 0.0) if after == nodes.size else (float(nodes[after]), -inf)
    nodes, curve = nodes[finite], curve[finite]
    i = int(np.clip(_first_below(curve, log_level), 1, nodes.size - 1))
    (left, right), (start, end) = nodes[i - 1 : i + 1], curve[i - 1 : i + 1]
    slope = (end - start) / (right - left)
    if not slope < 0.0:
        return inf if end >= log_level else 0.0, 0.0
    x, bend = left + (log_level - start) / slope, 0.0
    if others := [j for j in (i - 2, i + 1) if 0 <= j < nodes.size]:
        j = min(others, key=lambda j: abs(nodes[j] - x))
        if abs(nodes[j] - x) < 4.0 * (right - left):
            bend = ((curve[j] - end) / (nodes[j] - right) - slope) / (nodes[j] - left)
            bend = np.clip(bend, 0.5 * slope / (right - left), 0.0)  # more than that is noise
    for _ in range(4):
        tangent = min(slope + bend * (2.0 * x - left - right), 0.25 * slope)
        x += (log_level - start - (x - left) * (slope + bend * (x - right))) / tangent
    return max(float(x), 0.0), float(tangent)
