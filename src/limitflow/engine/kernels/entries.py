"""The kernels that Python calls. An argument with one row serves for every row."""

from math import inf

from limitflow.arrays import Bools, Floats, Ints
from limitflow.engine.kernels.jit import kernel
from limitflow.engine.kernels.objective import curvature_times, expand, objective
from limitflow.engine.kernels.rates import differentiate, evaluate
from limitflow.engine.kernels.search import SCREENED, TOY, find_minimum
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.engine.kernels.walls import ROUNDS_TO_ZERO

#: A smaller count, as Asimov data have at a wall or a bound, is fitted as zero.
NEGLIGIBLE_COUNT = 1e-7
#: The rows of a batch are toys of one model. While the screen has found every valley in them, the other
#: starts are kept for the first so many, and then for one in so many.
FIRST_SEARCHED, ONE_SEARCHED_IN = 25, 10


@kernel
def _load(m: Arrays, w: Scratch, data: Floats, row: int, negligible: float) -> None:
    for b in range(m.bins):
        w.counts[b] = data[row, b]
    for k in range(m.parameters):
        w.centre[k] = data[row, m.bins + k]
    for i in range(m.terms - m.bins):
        w.counts[m.bins + i] = w.centre[m.first_poisson + i]
    for t in range(m.terms):
        w.counts[t] *= w.counts[t] >= negligible


def minimise_rows(
    m: Arrays,
    w: Scratch,
    data: Floats,
    starts: Floats,
    lower: Floats,
    upper: Floats,
    fixed: Bools,
    held: Ints,
    tolerance: float,
    search: int,
    out: Floats,
) -> None:
    """Fill each row of `out` with the parameters, the valleys seen, the deviance and its slope in `held`."""
    n, is_rugged = m.parameters, False
    for row in range(out.shape[0]):
        s, hold = row % starts.shape[0], held[row % held.size]
        _load(m, w, data, row % data.shape[0], NEGLIGIBLE_COUNT)
        for k in range(n):
            w.theta[k], w.lower[k], w.upper[k] = starts[s, k], lower[k], upper[k]
        for k in range(n):
            if fixed[k] or k == hold:
                w.lower[k] = w.upper[k] = w.theta[k]
        for i in range(m.terms - m.bins):
            k = m.first_poisson + i
            if w.lower[k] < w.upper[k]:
                w.lower[k] = max(w.lower[k], 1e-100)
                w.theta[k] *= w.counts[m.bins + i] > 0.0  # without a count, it nearly always ends at 0
        for k in range(n):
            w.theta[k] = min(max(w.theta[k], w.lower[k]), w.upper[k])
        is_spared = search == TOY and not is_rugged and row >= FIRST_SEARCHED and row % ONE_SEARCHED_IN > 0
        value, slope, surprised = find_minimum(m, w, tolerance, hold, SCREENED if is_spared else search)
        is_rugged = is_rugged or surprised or m.roots > 0
        for k in range(n):
            out[row, k] = w.best[k]
        out[row, n], out[row, n + 1], out[row, n + 2] = w.valley_count[0], 2.0 * value, 2.0 * slope


def evaluate_rows(m: Arrays, w: Scratch, data: Floats, thetas: Floats, out: Floats) -> None:
    """Fill each row of `out` with the deviance, and with the rates if it has room for them."""
    w.walls[0] = 0
    for row in range(out.shape[0]):
        _load(m, w, data, row % data.shape[0], 0.0)
        t = row % thetas.shape[0]
        for k in range(m.parameters):
            w.theta[k] = thetas[t, k]
        if row == 0 or thetas.shape[0] > 1:
            evaluate(m, w)
        value, lowest = objective(m, w), 0.0
        for b in range(m.bins):
            lowest = min(lowest, w.rates[b])
        out[row, 0] = 2.0 * value if lowest >= -ROUNDS_TO_ZERO else inf
        for b in range(out.shape[1] - 1):
            out[row, b + 1] = w.rates[b]


def differentiate_rows(m: Arrays, w: Scratch, wall_forces: Floats, vectors: Floats) -> None:
    """After `evaluate_rows`, fill `jacobian` and `gradient`, and multiply each row by half the Hessian.

    With `wall_forces`, which has one entry per bin or none, the Hessian is that along the walls.
    """
    for t in range(m.terms):
        w.dual[t] = w.counts[t] / w.rates[t] if w.counts[t] > 0.0 else 0.0
        w.pull[t] = 1.0 - w.dual[t]
    for b in range(wall_forces.size):
        w.pull[b] -= wall_forces[b]
    differentiate(m, w)
    expand(m, w)
    for row in range(vectors.shape[0]):
        for k in range(m.parameters):
            w.direction[k] = vectors[row, k]
        curvature_times(m, w, w.direction, w.product, True)
        for k in range(m.parameters):
            vectors[row, k] = w.product[k]
