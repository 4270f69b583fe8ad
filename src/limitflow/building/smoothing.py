"""Taking the MC noise out of a variation."""

import numpy as np

from limitflow.foundation.arrays import Floats


def smooth(nominal: Floats, varied: Floats) -> Floats:
    """Smooth the ratio to the nominal along each axis, and keep the variation's total.

    A running median of three removes spikes, and a 1-2-1 mean follows. Both leave a straight line as it
    is. Bins without a positive nominal yield have no ratio, and stay.
    """
    filled = nominal > 0
    ratio = np.divide(varied, nominal, out=np.full_like(nominal, np.nan), where=filled)
    for axis in range(ratio.ndim):
        ratio = np.apply_along_axis(_smooth_row, axis, ratio)
    smoothed = np.where(filled, ratio * nominal, varied)
    if filled.any():
        smoothed[filled] += (varied - smoothed).sum() * nominal[filled] / nominal[filled].sum()
    return smoothed


def _smooth_row(row: Floats) -> Floats:
    known = ~np.isnan(row)
    values = row[known]
    if len(values) < 4:
        return row
    values[1:-1] = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):  # Tukey's rule for the end points
        values[end] = sorted([values[end], values[near], 3 * values[near] - 2 * values[far]])[1]
    values[1:-1] = np.convolve(values, [0.25, 0.5, 0.25], mode="valid")
    smoothed = row.copy()
    smoothed[known] = values
    return smoothed
