"""The fields of `PackedModel` that guide the search for other minima."""

from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.model.layout import Layout

#: A fit's cost counts the entries that one step passes over. Random starts get this much in all.
SEARCH_COST = 40_000
SMALL_COST = 1_500
FEWEST_RANDOM_STARTS, MOST_RANDOM_STARTS = 4, 60
#: Among more shared parameters, some always have the slopes that show a coupling.
FEW_PARAMETERS = 25
#: As fractions of a yield: a large shift, and the sum of the two shifts of a one-sided variation.
LARGE_VARIATION, ONE_SIDED = 0.3, 0.05
#: A normsys is *extreme* if ln of one of its factors is larger than this.
EXTREME_LOG = 0.4
#: Random starts move α this far, and an extreme one until ln of its factor is this.
START_REACH = 1.7
#: A parameter without bounds is followed this many times as far as its size, or so many σ of its constraint.
UNBOUNDED_SPAN, CONSTRAINED_SPAN = 100.0, 6.0
#: The places at which formulas are tried for a turn, as fractions of the span.
_PROBES = np.unique(np.outer([-1.0, 1.0], np.append(np.geomspace(1e-4, 0.1, 8), np.linspace(0.15, 1.0, 12))))
#: With more nodes times parameters, the formulas are taken to turn without trying.
_MOST_TRIED = 200_000


def search_tables(
    layout: Layout, shared: int, polynomial: Floats, samples_with_root: Ints, in_formulas: Ints
) -> dict[str, Any]:
    normsys, histosys, factors, samples = layout.normsys, layout.histosys, layout.factors, len(layout.samples)
    is_free = ~layout.constraints.is_constrained
    cost = layout.nominal.size + normsys.hi.size + histosys.up.size + layout.observed.size * shared
    cost += layout.formulas.tape.operation.size

    largest_log = np.abs(np.log([normsys.hi, normsys.lo])).max(axis=0)
    extreme = np.flatnonzero(largest_log > EXTREME_LOG)
    extreme = extreme[np.argsort(normsys.parameter[extreme], kind="stable")]
    concavity = np.einsum("j,je", [0.0, 2, 6, 12, 20, 30], np.abs(polynomial))
    concavity_beyond = (largest_log * np.maximum(normsys.hi, normsys.lo)) ** 2
    reach = np.zeros(is_free.size)
    reach[in_formulas] = (
        START_REACH * (layout.constraints.width * layout.constraints.is_continuous)[in_formulas]
    )
    reach[normsys.parameter] = reach[histosys.parameter] = START_REACH
    np.minimum.at(reach, normsys.parameter[extreme], START_REACH / largest_log[extreme])

    free, uses = np.flatnonzero(is_free[:shared]), is_free[factors.parameter]
    pairs = np.unique(factors.parameter[uses] * samples + layout.cell_sample[factors.cell[uses]])
    scaling, scaled = np.divmod(pairs, samples)
    nonlinear = layout.formulas.tape.operation.size + layout.mc_statistics.cell.size
    is_tiny = shared <= FEW_PARAMETERS and cost < SMALL_COST
    turning, span = _turning(layout, in_formulas)
    return {
        "is_linear": int(not (reach.any() or nonlinear) and np.all(np.diff(factors.cell) > 0)),
        "is_small": int(cost < SMALL_COST),
        "is_rough": int(is_tiny and (extreme.size + turning.size > 0 or _has_rough_variations(layout))),
        "random_starts": int(np.clip(SEARCH_COST // cost, FEWEST_RANDOM_STARTS, MOST_RANDOM_STARTS)),
        "reach": reach,
        "noise": np.sin(np.arange(1.0, is_free.size + 1.0) ** 2),
        "norm_concavity": np.where(largest_log > EXTREME_LOG, 0.0, concavity),
        "extremes": extreme.size,
        "extreme": extreme,
        "extreme_start": np.searchsorted(normsys.parameter[extreme], np.arange(shared + 1)),
        "extreme_concavity": np.maximum(concavity, concavity_beyond)[extreme],
        "free_factors": free.size,
        "free_factor": free,
        "scaled_start": np.searchsorted(scaling, np.append(free, shared)),
        "scaled_sample": scaled,
        "scales_root": np.isin(free, scaling[np.isin(scaled, samples_with_root)]),
        "turning": turning.size,
        "turning_parameter": turning,
        "turning_span": span,
    }


def _turning(layout: Layout, inputs: Ints) -> tuple[Ints, Floats]:
    """Return the parameters in which some formula both rises and falls, and how far to follow each."""
    if not inputs.size:
        return inputs, np.empty(0)
    table, constraints, formulas = layout.parameters, layout.constraints, layout.formulas
    span = np.minimum(table.upper - table.lower, UNBOUNDED_SPAN * np.maximum(np.abs(table.inits), 1.0))
    span = np.where(constraints.is_continuous, np.minimum(span, CONSTRAINED_SPAN * constraints.width), span)
    # Nearly every bin of a shape turns, and no valley comes of it. Peaks have their sweeps.
    penalties = formulas.penalty[: formulas.penalty.size - len(formulas.envelopes)]
    outputs = np.append(formulas.value[~formulas.is_shape], penalties)
    inputs = inputs[(formulas.tape.needed_for(outputs, span.size) & ~constraints.is_count)[inputs]]
    if not inputs.size:
        return inputs, np.empty(0)
    if inputs.size * formulas.tape.operation.size > _MOST_TRIED:
        return inputs, span[inputs]
    # The others stand a little off their starts, where a factor of zero could hide a turn.
    others = np.clip(table.inits + 1e-3 * span * np.sin(1.0 + np.arange(span.size)), table.lower, table.upper)
    thetas: list[Any] = list(others)
    for row, k in enumerate(inputs.tolist()):
        thetas[k] = np.full((inputs.size, _PROBES.size), others[k])
        thetas[k][row] = np.clip(table.inits[k] + span[k] * _PROBES, table.lower[k], table.upper[k])
    values, turns = formulas.tape.values(thetas), np.zeros(inputs.size, bool)
    for value in (values[own] for own in set(outputs.tolist())):
        if np.ndim(value):
            with np.errstate(all="ignore"):
                steps, noise = np.diff(value), 1e-12 * np.abs(value[:, 1:])
            turns |= (steps > noise).any(axis=1) & (steps < -noise).any(axis=1)
    return inputs[turns], span[inputs[turns]]


def _has_rough_variations(layout: Layout) -> bool:
    """Say whether a variation is large, or one-sided beside several free factors.

    The derivatives at one minimum say little about such a model's others.
    """
    normsys, histosys = layout.normsys, layout.histosys
    yields = np.abs(layout.nominal[histosys.cell])
    if np.any(np.maximum(np.abs(histosys.up), np.abs(histosys.down)) > LARGE_VARIATION * yields):
        return True
    return int(np.count_nonzero(~layout.constraints.is_constrained)) > 1 and bool(
        np.any(np.abs(histosys.up - histosys.down) > ONE_SIDED * yields)
        or np.any(np.abs(normsys.hi + normsys.lo - 2.0) > ONE_SIDED)
    )
