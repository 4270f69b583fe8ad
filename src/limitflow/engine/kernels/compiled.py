"""A model in compiled form, which any number of threads may use at once."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from limitflow.arrays import Bools, Floats, Ints
from limitflow.engine.kernels import entries
from limitflow.engine.kernels.jit import entry_point
from limitflow.engine.kernels.packing import allocate_scratch, compile_arrays
from limitflow.engine.kernels.state import Arrays, Scratch
from limitflow.workspace.layout import Layout


def _given(dtype: Any, dimensions: int) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


_ROWS, _VECTOR, _OUT = _given(types.float64, 2), _given(types.float64, 1), types.float64[:, ::1]
_BOX = (_VECTOR, _VECTOR, _given(types.bool_, 1), _given(types.int64, 1))
_SIGNATURES: dict[Callable[..., None], tuple[Any, ...]] = {
    entries.minimise_rows: (_ROWS, _ROWS, *_BOX, types.float64, types.int64, _OUT),
    entries.evaluate_rows: (_ROWS, _ROWS, _OUT),
    entries.differentiate_rows: (_VECTOR, _OUT),
}
_loading = threading.Lock()


@cache
def load_kernels() -> dict[Callable[..., None], Callable[..., None]]:
    """Load every kernel from the cache, or compile it into there."""
    structs = (Arrays._numba_type_, Scratch._numba_type_)
    return {entry: entry_point(entry, (*structs, *rest)) for entry, rest in _SIGNATURES.items()}


class _PerThread(threading.local):
    def __init__(self, arrays: Arrays) -> None:
        self.scratch = allocate_scratch(arrays)


class Compiled:
    def __init__(self, layout: Layout) -> None:
        self.arrays = compile_arrays(layout)
        self._thread = _PerThread(self.arrays)
        with _loading:
            self._kernels = load_kernels()

    @property
    def scratch(self) -> Scratch:
        return self._thread.scratch

    def minimise(
        self,
        data: Floats,
        starts: Floats,
        box: tuple[Floats, Floats, Bools],
        held: int | Ints,
        tolerance: float,
        search: int,
    ) -> Floats:
        """Return one row for each fit: parameters, number of valleys, deviance, and slope in `held`."""
        m = self.arrays
        data, starts = _rows(data, m.bins + m.parameters), _rows(starts, m.parameters)
        held = np.array(held, np.int64, ndmin=1)
        out = np.empty((_count(data, starts, held), m.parameters + 3))
        self._kernels[entries.minimise_rows](
            m, self._thread.scratch, data, starts, *box, held, tolerance, search, out
        )
        return out

    def evaluate(self, data: Floats, thetas: Floats, *, rates: bool = False) -> Floats:
        """Return one row for each point: the deviance, and the rates if asked for."""
        m = self.arrays
        data, thetas = _rows(data, m.bins + m.parameters), _rows(thetas, m.parameters)
        out = np.empty((_count(data, thetas), 1 + rates * m.bins))
        self._kernels[entries.evaluate_rows](m, self.scratch, data, thetas, out)
        return out

    def differentiate(
        self, data: Floats, theta: Floats, vectors: Floats | None = None, wall_forces: Floats | None = None
    ) -> Floats:
        """Fill this thread's scratch at `theta`, and return the deviance's Hessian times each vector."""
        self.evaluate(data, theta)
        size = self.arrays.parameters
        forces = np.empty(0) if wall_forces is None else _rows(wall_forces, self.arrays.bins)[0]
        products = np.empty((0, size)) if vectors is None else 2.0 * _rows(vectors, size)
        self._kernels[entries.differentiate_rows](self.arrays, self.scratch, forces, products)
        return products


def _rows(values: Floats, length: int) -> Floats:
    """Kernels check no index, so shapes are checked here."""
    values = np.ascontiguousarray(values, np.float64)
    if values.shape[-1] != length:
        raise ValueError(f"Expected {length} values in each row, but got {values.shape[-1]}.")
    return values.reshape(-1, length)


def _count(*batches: Floats | Ints) -> int:
    count = 1
    for batch in batches:
        if len(batch) != 1:
            if count not in (1, len(batch)):
                raise ValueError(f"Batches of {count} and {len(batch)} rows do not go together.")
            count = len(batch)
    return count
