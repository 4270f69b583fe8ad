"""Gauss-Legendre rules with as few points as integrate a function over each bin."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError

#: The error of each panel, as a fraction of its bin or, in a far tail, of this fraction of all bins.
TOLERANCE, NEGLIGIBLE = 1e-7, 1e-10
ORDERS, REFERENCE_ORDER = (2, 3, 4, 6, 8), 20
MOST_HALVINGS = 24
#: Beyond 8 for each bin.
MOST_POINTS = 50_000
#: A peak is looked for among so many points. It is *narrow* below this many bins in its width at half height.
_GRID, _NARROW, _PEAK_ORDER = 2**13, 2.0, 4

#: Takes places on the axis, and returns a row of values for each of some settings of the parameters.
Integrand = Callable[[Floats], Floats]


class Rule(NamedTuple):
    points: Floats
    weights: Floats
    bin_start: Ints


def uniform_rule(edges: Floats, order: int) -> Rule:
    points, weights = _panels(edges[:-1], edges[1:], order)
    return Rule(points.ravel(), weights.ravel(), order * np.arange(edges.size - 1))


def adapted_rule(integrand: Integrand, edges: Floats) -> Rule:
    """Return a rule that serves for every row. The first is the start, and the others tell what can move."""
    more_cuts, least_order = _for_peak(integrand, edges)
    cuts = np.union1d(edges, more_cuts)
    lows, highs, sizes, parts = cuts[:-1], cuts[1:], None, []
    for halvings in range(MOST_HALVINGS + 1):
        exact, bins = _integrals(integrand, lows, highs, REFERENCE_ORDER), _bin_of(lows, edges)
        if sizes is None:
            sizes = np.abs(np.add.reduceat(exact, np.searchsorted(bins, np.arange(edges.size - 1)), axis=1))
            sizes = np.maximum(sizes, NEGLIGIBLE * sizes.sum(axis=1, keepdims=True))
        is_open = np.ones(lows.size, bool)
        for order in (own for own in ORDERS if own >= least_order):
            round_off = NEGLIGIBLE * sizes.sum(axis=1, keepdims=True) * (order == ORDERS[-1])
            misses = (
                np.abs(_integrals(integrand, lows, highs, order) - exact)
                > TOLERANCE * sizes[:, bins] + round_off
            )
            is_done = is_open & (~misses.any(axis=0) | (halvings == MOST_HALVINGS))
            parts.append(np.reshape(_panels(lows[is_done], highs[is_done], order), (2, -1)))
            is_open &= ~is_done
        if not is_open.any():
            break
        middles = (lows + highs)[is_open] / 2
        lows, highs = np.append(lows[is_open], middles), np.append(middles, highs[is_open])
        _check_size(sum(own.shape[1] for own in parts) + 2 * lows.size, edges)
    points, weights = np.hstack(parts)
    _check_size(points.size, edges)
    in_order = np.argsort(points)
    return Rule(points[in_order], weights[in_order], np.searchsorted(points[in_order], edges[:-1]))


def _for_peak(integrand: Integrand, edges: Floats) -> tuple[Floats, int]:
    """Return the cuts and the least order that resolve a peak. If it can move, they cover the whole axis."""
    low, high = edges[[0, -1]]
    for _ in range(3):
        grid, step = np.linspace(low, high, _GRID, retstep=True)
        rows = np.nan_to_num(np.abs(integrand(grid)))
        top, count = int(rows[0].argmax()), np.count_nonzero(rows[0] > rows[0].max() / 2)
        if not 0 < top < _GRID - 1:
            return np.empty(0), 0
        if count * step > _NARROW * np.diff(edges).max():
            return np.empty(0), _PEAK_ORDER
        if count > 4:
            break
        low, high = grid[top] - 8 * step, grid[top] + 8 * step
    panel = count * step / 2
    if len(rows) == 1:
        return np.clip(grid[top] + panel * np.arange(-12, 13), edges[0], edges[-1]), 0
    _check_size(int(_PEAK_ORDER * (edges[-1] - edges[0]) / panel), edges)
    return np.arange(edges[0], edges[-1], panel), _PEAK_ORDER


def _check_size(points: int, edges: Floats) -> None:
    if points > MOST_POINTS + 8 * edges.size:
        raise InputError(
            "it changes too quickly to be integrated numerically. Write a narrow peak as a named shape, "
            "such as gaussian(mean, sigma)."
        )


def _bin_of(places: Floats, edges: Floats) -> Ints:
    return np.searchsorted(edges[1:-1], places, side="right")


def _integrals(integrand: Integrand, lows: Floats, highs: Floats, order: int) -> Floats:
    points, weights = _panels(lows, highs, order)
    with np.errstate(all="ignore"):
        sums = (integrand(points.ravel()).reshape(-1, *points.shape) * weights).sum(axis=2)
    return np.where(np.isfinite(sums), sums, np.nan)


def _panels(lows: Floats, highs: Floats, order: int) -> tuple[Floats, Floats]:
    places, weights = _legendre(order)
    halves = (highs - lows)[:, None] / 2
    return lows[:, None] + halves * (1.0 + places), halves * weights


_legendre = cache(np.polynomial.legendre.leggauss)
