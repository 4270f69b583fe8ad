"""Signal templates between two simulated masses."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from limitflow.building.reading import Template, VariationInputs
from limitflow.foundation.arrays import Floats


def template_at(
    mass: float, masses: Sequence[float], templates: Sequence[Template], edges: Floats
) -> Template:
    """Return the template of a simulated mass, or one interpolated between its two neighbours."""
    order = sorted(range(len(masses)), key=masses.__getitem__)
    position = bisect_left(order, mass, key=masses.__getitem__)
    if masses[order[position]] == mass:
        return templates[order[position]]
    below, above = order[position - 1], order[position]
    weight = (mass - masses[below]) / (masses[above] - masses[below])
    low, high = templates[below], templates[above]

    def side(of_low: Floats | None, of_high: Floats | None) -> Floats | None:
        if of_low is None and of_high is None:
            return None
        ends = (low.nominal if of_low is None else of_low, high.nominal if of_high is None else of_high)
        return morph(*ends, weight, edges)

    variations = {}
    for name, either in (low.variations | high.variations).items():
        absent = VariationInputs(None, None, either.settings)
        first, second = low.variations.get(name, absent), high.variations.get(name, absent)
        variations[name] = VariationInputs(
            side(first.up, second.up), side(first.down, second.down), either.settings
        )
    nominal = morph(low.nominal, high.nominal, weight, edges)
    return Template(nominal, morph(low.variances, high.variances, weight, edges), variations)


def morph(low: Floats, high: Floats, weight: float, edges: Floats) -> Floats:
    """Move a histogram the fraction `weight` of the way from `low` to `high`.

    The quantiles are interpolated linearly (A. L. Read's method), so a peak moves and widens where a
    weighted mean would give two peaks. The total is interpolated in its logarithm. Negative bins move on
    their own, and the underflow and overflow, which have no position, are weighted means.
    """
    result = (1 - weight) * low + weight * high
    positive, negative = (
        _transport(np.maximum(sign * low[1:-1], 0), np.maximum(sign * high[1:-1], 0), weight, edges)
        for sign in (1, -1)
    )
    result[1:-1] = positive - negative
    return result


def _transport(low: Floats, high: Floats, weight: float, edges: Floats) -> Floats:
    if not low.any() or not high.any():
        return (1 - weight) * low + weight * high
    cumulative = [np.append(0.0, np.cumsum(contents)) for contents in (low, high)]
    cumulative = [running / running[-1] for running in cumulative]
    levels = np.union1d(*cumulative)
    # Between two levels, each histogram fills a stretch of one bin evenly.
    stretches = np.stack([levels[:-1], levels[1:]], axis=1)
    positions = np.zeros_like(stretches)
    for share, running in zip((1 - weight, weight), cumulative, strict=True):
        bins = np.searchsorted(running, stretches[:, :1], side="right") - 1
        through = (stretches - running[bins]) / (running[bins + 1] - running[bins])
        positions += share * (edges[bins] + through * (edges[bins + 1] - edges[bins]))
    shape = np.diff(np.interp(edges, np.maximum.accumulate(positions.ravel()), stretches.ravel()))
    moved: Floats = shape * low.sum() ** (1 - weight) * high.sum() ** weight
    return moved
