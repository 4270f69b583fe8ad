"""Bins whose expected count cannot be made to fit, whatever the parameters."""

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.problems import Problems, some
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.layout import Layout


def check_rates(layout: Layout, problems: Problems) -> None:
    """Record bins that have events but no positive rate, or a background that is bound to be negative."""
    factors, inits = layout.factors, layout.parameters.inits
    formulas, floors = layout.formulas, layout.morphing.floor[layout.cell_sample]
    yields = np.maximum(layout.nominal, floors) * layout.cell_weight
    if formulas.cell.size:
        np.multiply.at(yields, formulas.cell, np.array(formulas.tape.values(inits))[formulas.value])
    np.multiply.at(yields, factors.cell, inits[factors.parameter])
    background = ~layout.is_signal[layout.cell_sample]

    negative = _per_bin(layout, yields * background) < 0
    starved = (_per_bin(layout, yields) <= 0) & (layout.observed > 0)
    if negative.any():
        stuck = negative & (_highest_rates(layout, background & negative[layout.cell_bin]) < 0)
        for channel, bins in _by_channel(layout, stuck):
            problems.error(
                f"the total background is negative in bin {bins} (counting from 0), and no nuisance "
                "parameter can lift it, so there is no background-only hypothesis",
                "Merge the bin with a neighbour, or correct the negative yields.",
                channel=channel,
            )
        for channel, bins in _by_channel(layout, negative & ~stuck):
            message = f"the nominal background is negative in bin {bins} (counting from 0)"
            problems.notice(message, "Fits pull nuisance parameters until it is not.", channel=channel)
        starved &= ~stuck
    if starved.any():
        for channel, bins in _by_channel(
            layout, starved & (_highest_rates(layout, starved[layout.cell_bin]) <= 0)
        ):
            problems.error(
                f"bin {bins} (counting from 0) has observed events but expects none for any parameter "
                "values, so the likelihood is zero",
                "Merge the bin with a neighbour, or give it a background estimate.",
                channel=channel,
            )


def _highest_rates(layout: Layout, included: Bools) -> Floats:
    """Return a number per bin that is negative, or zero, only if the included cells' sum always is.

    It is an upper bound by interval arithmetic. A positive factor on a whole bin cannot change the
    sign, and is left out.
    """
    parameters, shapes = layout.parameters, layout.histosys
    lower, upper = np.where(parameters.fixed, parameters.inits, [parameters.lower, parameters.upper])
    upper[[poi for poi in layout.pois if not parameters.fixed[poi]]] = np.inf  # that never caps a result
    ends = np.stack([np.maximum(lower, -1e12), np.minimum(upper, 1e12), np.clip(0.0, lower, upper)])

    alpha = ends[:, shapes.parameter]
    shifts = np.where(alpha > 0, alpha * shapes.up, alpha * shapes.down)
    cells = layout.nominal.size
    span = layout.nominal + [np.bincount(shapes.cell, end, cells) for end in (shifts.min(0), shifts.max(0))]
    span = np.maximum(span, layout.morphing.floor[layout.cell_sample]) * layout.cell_weight
    live = included & (span != 0).any(axis=0)

    cell, parameter, values = _factor_ranges(layout, np.flatnonzero(live), ends)
    kept = ~_scales_whole_bin(layout, live, cell, parameter, values)
    reach = np.ones((2, cells))
    with np.errstate(over="ignore", invalid="ignore"):
        np.multiply.at(reach[0], cell[kept], values[:, kept].min(axis=0).clip(0))
        np.multiply.at(reach[1], cell[kept], values[:, kept].max(axis=0))
        highest = np.where(span[1] > 0, reach[1], reach[0]) * span[1]
    changes_sign = cell[kept & (values.min(axis=0) < 0)]
    highest[changes_sign] = np.inf
    highest[layout.formulas.cell] = np.inf  # no bound is tried for these
    highest[(layout.morphing.is_logarithmic[layout.cell_sample]) & (layout.nominal > 0)] = np.inf
    highest = np.where(live, highest, 0.0)
    highest[layout.mc_statistics.cell[included[layout.mc_statistics.cell]]] = np.inf
    return _per_bin(layout, highest)


def _factor_ranges(layout: Layout, cells: Ints, ends: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the cell, the parameter and the values at `ends` of each factor on these cells, normsys too."""
    rates, factors = layout.normsys, layout.factors
    sample = layout.cell_sample[cells]
    first, after = (np.searchsorted(rates.sample, sample, side=side) for side in ("left", "right"))
    SizeLimit.FACTORS.enforce(int((after - first).sum()), layout.origin)
    owner = np.repeat(np.arange(cells.size), after - first)
    entry = first[owner] + np.arange(owner.size) - np.searchsorted(owner, owner)
    alpha = ends[:, rates.parameter]
    kappa = np.exp(np.clip(np.abs(alpha) * np.log(np.where(alpha > 0, rates.hi, rates.lo)), -50, 50))
    plain = np.isin(factors.cell, cells)
    return (
        np.concatenate([factors.cell[plain], cells[owner]]),
        np.concatenate([factors.parameter[plain], rates.parameter[entry]]),
        np.concatenate([ends[:, factors.parameter[plain]], kappa[:, entry]], axis=1),
    )


def _scales_whole_bin(layout: Layout, live: Bools, cell: Ints, parameter: Ints, values: Floats) -> Bools:
    """Tell for each factor whether it can be positive, is never negative, and is on every live cell."""
    bins = layout.cell_bin[cell]
    keys = np.column_stack([bins, parameter, *values])
    group = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    everywhere = np.bincount(group)[group] == _per_bin(layout, live.astype(float))[bins]
    return np.asarray(everywhere & (values.min(axis=0) >= 0) & (values.max(axis=0) > 0))


def _per_bin(layout: Layout, cells: Floats) -> Floats:
    return np.bincount(layout.cell_bin, cells, layout.observed.size).astype(float)


def _by_channel(layout: Layout, marked: Bools) -> list[tuple[str, str]]:
    parts = layout.by_channel(marked).items()
    return [(channel, some(np.flatnonzero(part).tolist())) for channel, part in parts if part.any()]
