"""A model in compiled form, which any number of threads may use at once."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from limitflow.engine.kernels import entries
from limitflow.engine.kernels.jit import entry_point
from limitflow.engine.kernels.packing import PackedModel, pack
from limitflow.engine.kernels.work import Work
from limitflow.engine.minima import EXTRA_COLUMNS, Box, Minima, Search
from limitflow.foundation.arrays import Floats, Ints
from limitflow.model.layout import Layout


def _given(dtype: Any, dimensions: int) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


_ROWS, _VECTOR, _OUT = _given(types.float64, 2), _given(types.float64, 1), types.float64[:, ::1]
_BOX = (_VECTOR, _VECTOR, _given(types.bool_, 1), _given(types.int64, 1))
_SIGNATURES: dict[Callable[..., None], tuple[Any, ...]] = {
    entries.minimise_rows: (_ROWS, _ROWS, *_BOX, types.float64, types.int64, _OUT),
    entries.evaluate_rows: (_ROWS, _ROWS, _OUT),
    entries.gradient_rows: (_ROWS, _ROWS, _OUT),
    entries.differentiate_rows: (_VECTOR, _OUT),
}
_loading = threading.Lock()


@cache
def load_kernels() -> dict[Callable[..., None], Callable[..., None]]:
    """Load every kernel from the cache, or compile it into there."""
    structs = (PackedModel._numba_type_, Work._numba_type_)
    return {entry: entry_point(entry, (*structs, *rest)) for entry, rest in _SIGNATURES.items()}


class _PerThread(threading.local):
    def __init__(self, packed: PackedModel) -> None:
        self.work = Work.zeros(packed)


class Compiled:
    def __init__(self, layout: Layout) -> None:
        self.packed = pack(layout)
        self.with_one_shape: dict[tuple[float, ...], Compiled] = {}  # by the index of each envelope
        self._thread = _PerThread(self.packed)
        with _loading:
            self._kernels = load_kernels()

    @property
    def work(self) -> Work:
        return self._thread.work

    def minimise(
        self, data: Floats, starts: Floats, box: Box, held: int | Ints, tolerance: float, search: Search
    ) -> Minima:
        packed = self.packed
        data, starts = _rows(data, packed.poisson_bins + packed.parameters), _rows(starts, packed.parameters)
        held = np.array(held, np.int64, ndmin=1)
        out = np.empty((_count(data, starts, held), packed.parameters + EXTRA_COLUMNS))
        self._kernels[entries.minimise_rows](
            packed, self._thread.work, data, starts, *box, held, tolerance, int(search), out
        )
        return Minima(out)

    def evaluate(self, data: Floats, thetas: Floats, *, with_rates: bool = False) -> tuple[Floats, Floats]:
        """Return the deviance at each point, and a row of rates if they are asked for."""
        packed = self.packed
        data, thetas = _rows(data, packed.poisson_bins + packed.parameters), _rows(thetas, packed.parameters)
        out = np.empty((_count(data, thetas), with_rates * packed.poisson_bins + 1))
        self._kernels[entries.evaluate_rows](packed, self.work, data, thetas, out)
        return out[:, -1], out[:, :-1]

    def deviance_table(self, data: Floats, thetas: Floats) -> Floats:
        """Return the deviance of each dataset at each point, with shape (points, datasets)."""
        packed = self.packed
        data, thetas = _rows(data, packed.poisson_bins + packed.parameters), _rows(thetas, packed.parameters)
        out = np.empty((len(thetas) * len(data), 1))
        self._kernels[entries.evaluate_rows](packed, self.work, data, thetas, out)
        return out.reshape(len(thetas), len(data))

    def gradients(self, data: Floats, thetas: Floats) -> tuple[Floats, Floats]:
        """Return the deviance at each point, and its gradient."""
        packed = self.packed
        data, thetas = _rows(data, packed.poisson_bins + packed.parameters), _rows(thetas, packed.parameters)
        out = np.empty((_count(data, thetas), packed.parameters + 1))
        self._kernels[entries.gradient_rows](packed, self.work, data, thetas, out)
        return out[:, -1], out[:, :-1]

    def differentiate(
        self,
        data: Floats,
        theta: Floats,
        vectors: Floats | None = None,
        wall_multipliers: Floats | None = None,
    ) -> Floats:
        """Fill this thread's `work` at `theta`, and return the deviance's Hessian times each vector."""
        self.evaluate(data, theta)
        size = self.packed.parameters
        multipliers = (
            np.empty(0) if wall_multipliers is None else _rows(wall_multipliers, self.packed.poisson_bins)[0]
        )
        products = np.empty((0, size)) if vectors is None else 2.0 * _rows(vectors, size)
        self._kernels[entries.differentiate_rows](self.packed, self.work, multipliers, products)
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
