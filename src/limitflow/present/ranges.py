"""The excluded ranges along a line of signal points."""

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.present.views import View


def excluded_ranges(view: View, limits: Floats) -> list[tuple[float, float]]:
    """Return the ranges of a line where the limit on the signal strength is below 1.

    The logarithm of the limit is interpolated between neighbours. A point without one ends a range.
    """
    x = view.flattened()
    height = np.log(np.maximum(limits, np.finfo(float).tiny))

    def edge(inside: int, outside: int) -> float:
        if not 0 <= outside < x.size or np.isnan(height[outside]):
            return float(view.coordinates()[inside])
        share = height[inside] / (height[inside] - height[outside])
        return float(view.restored(x[[inside]] + share * (x[outside] - x[inside]))[0])

    changes = np.flatnonzero(np.diff(height < 0, prepend=False, append=False))
    return [(edge(first, first - 1), edge(after - 1, after)) for first, after in changes.reshape(-1, 2)]


def shown_ranges(ranges: list[tuple[float, float]]) -> str:
    """Return ranges such as `150–737, 820–900`."""
    edges = [dict.fromkeys(shown_edge(edge, high - low) for edge in (low, high)) for low, high in ranges]
    return ", ".join("–".join(pair) for pair in edges)


def shown_edge(edge: float, width: float = 0.0) -> str:
    """Round to three digits, or to as many as tell the edges of a range of this width apart."""
    digits = 3 + (max(0, int(np.log10(abs(edge) / width))) if edge and width else 0)
    return f"{edge:.0f}" if digits <= 4 and 100 <= abs(edge) < 1e6 else f"{edge:.{digits}g}"
