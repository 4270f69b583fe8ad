"""Dense linear algebra on row-major storage.

The matrices are small, so a call to BLAS would cost more than the work, and start its own threads.
"""

from math import sqrt

from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.structs import rest
from limitflow.foundation.arrays import Floats

#: Stands in for zero curvature, so that a step along a straight slope runs into a bound.
NO_CURVATURE = 1e-40
#: A pivot below this fraction of its diagonal entry is round-off.
LEAST_PIVOT = 1e-14
#: So many rows stay in the processor's cache while all later ones pass.
_BAND = 16

Four = tuple[float, float, float, float]


@kernel
def dot(x: Floats, y: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * y[i]
    return total


@kernel
def add_scaled(target: Floats, factor: float, x: Floats, size: int) -> None:
    for i in range(size):
        target[i] += factor * x[i]


@kernel
def copy(target: Floats, source: Floats, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@kernel
def clear(target: Floats, size: int) -> None:
    for i in range(size):
        target[i] = 0.0


@kernel
def gram(out: Floats, rows: Floats, count: int, length: int) -> None:
    """Fill the lower triangle of `out` with the products of `count` rows."""
    for band in range(0, count, _BAND):
        for i in range(band, count, 4):
            for j in range(band, min(band + _BAND, i + 1), 4):
                _gram_tile(out, rows, count, length, i, j)


@kernel
def _gram_tile(out: Floats, rows: Floats, count: int, length: int, i: int, j: int) -> None:
    """Multiply four rows by four, with all sums in registers. At the edge, the last row repeats."""
    left = i, min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
    right = j, min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
    zeros = 0.0, 0.0, 0.0, 0.0
    sums = zeros, zeros, zeros, zeros
    for n in range(length):
        x, y = _entries(rows, left, length, n), _entries(rows, right, length, n)
        sums = (
            _plus(sums[0], x[0], y),
            _plus(sums[1], x[1], y),
            _plus(sums[2], x[2], y),
            _plus(sums[3], x[3], y),
        )
    for a in range(4):
        for b in range(4):
            out[left[a] * count + right[b]] = sums[a][b]


@kernel
def _entries(rows: Floats, which: tuple[int, ...], length: int, n: int) -> Four:
    return (
        rows[which[0] * length + n],
        rows[which[1] * length + n],
        rows[which[2] * length + n],
        rows[which[3] * length + n],
    )


@kernel
def _plus(sums: Four, x: float, y: Four) -> Four:
    return sums[0] + x * y[0], sums[1] + x * y[1], sums[2] + x * y[2], sums[3] + x * y[3]


@kernel
def solve_lower(factor: Floats, stride: int, x: Floats, size: int) -> None:
    """Solve L x = x in place. The diagonal of `factor` holds reciprocals."""
    for i in range(size):
        row = rest(factor, i * stride)
        x[i] = (x[i] - dot(row, x, i)) * row[i]


@kernel
def solve_upper(factor: Floats, x: Floats, size: int) -> None:
    """Solve Lᵀ x = x in place."""
    for back in range(size):
        i = size - 1 - back
        row = rest(factor, i * size)
        x[i] *= row[i]
        add_scaled(x, -x[i], row, i)


@kernel
def cholesky(matrix: Floats, size: int) -> None:
    """Factor in place. A pivot lost to round-off is raised, so degenerate parameters do no harm."""
    for i in range(size):
        row = rest(matrix, i * size)
        solve_lower(matrix, size, row, i)
        row[i] = 1.0 / sqrt(max(row[i] - dot(row, row, i), LEAST_PIVOT * row[i] + NO_CURVATURE))
