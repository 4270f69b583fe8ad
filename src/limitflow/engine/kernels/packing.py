"""A `Layout` as the arrays that the kernels read.

The first `shared` parameters may move any bin. Each of the rest is *local*: it multiplies cells of one bin
only. Lists of varying length are laid end to end, and `x_start[i]` says where that of item i begins.
"""

from typing import Any

import numpy as np

from limitflow.engine.kernels.structs import Struct
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.floors import floored_cells
from limitflow.model.interpolation import normsys_polynomial, normsys_roots
from limitflow.model.layout import Layout

#: A fit's cost counts the entries that one step passes over. Random starts get this much in all.
SEARCH_COST = 40_000
SMALL_COST = 1_500
FEWEST_RANDOM_STARTS, MOST_RANDOM_STARTS = 4, 60
#: With more bins and shared parameters than this, factoring costs far more than all else in a step.
LARGE_MATRIX = 150
#: Among more shared parameters, some always have the slopes that show a coupling.
FEW_PARAMETERS = 25
#: As fractions of a yield: a large shift, and the sum of the two shifts of a one-sided variation.
LARGE_VARIATION, ONE_SIDED = 0.3, 0.05
#: A normsys is *extreme* if ln of one of its factors is larger than this.
EXTREME_LOG = 0.4
#: Random starts move α this far, and an extreme one until ln of its factor is this.
START_REACH = 1.7


class PackedModel(Struct):
    bins: int
    terms: int
    samples: int
    parameters: int
    shared: int
    sample_start: Ints
    cell_bin: Ints
    nominal: Floats
    local_bin: Ints  # (parameters,) the bin of each local parameter
    # Constraints.
    constraint_code: Ints  # (parameters,)
    precision: Floats  # (parameters,) 1 / width² if the datum is continuous, else 0
    counted_parameter: Ints  # those whose datum is a count
    tau: Floats  # of the same
    # Normsys, by sample.
    normsys: int
    norm_start: Ints
    norm_sample: Ints
    norm_parameter: Ints
    norm_polynomial: Floats  # (DEGREE, normsys)
    norm_log_hi: Floats
    norm_log_lo: Floats
    # Histosys, by cell. Each adds odd * α + even * smooth_abs(α).
    shift_start: Ints
    shift_parameter: Ints
    shift_odd: Floats
    shift_even: Floats
    # Other factors, by cell.
    factor_start: Ints
    factor_parameter: Ints
    factor_slot: Ints  # where its derivative goes in the Jacobian
    # Floors.
    floors: int  # the floored cells and the floored normsys together
    floor: Floats  # (cells,) the least nominal + shifts
    floored_cells: int
    floored_cell: Ints  # those whose floor is finite
    floored_sample: Ints  # their samples
    floored_factors: int
    floored_factor: Ints  # the normsys whose polynomial dips below zero
    roots: int
    root_factor: Ints  # one entry for each of their roots
    root_alpha: Floats
    # How to solve.
    in_bin_space: int  # whether it is cheaper to factor over the bins than over the parameters
    is_large: int  # see LARGE_MATRIX
    # The search for other minima.
    is_linear: int  # whether the rates are linear in the parameters, so that there is one minimum
    is_small: int  # whether a wide search is cheap
    is_rough: int  # whether it is small, and gets that search whatever the signs
    random_starts: int  # that a thorough search can afford
    reach: Floats  # (parameters,) how far a random start moves it; 0 unless it interpolates
    noise: Floats  # (parameters,) fixed random numbers
    norm_concavity: Floats  # a bound on the polynomial's curvature; 0 for an extreme normsys
    extremes: int
    extreme: Ints  # the extreme normsys, by parameter
    extreme_start: Ints
    extreme_concavity: Floats  # a bound on the factor's curvature within α = ±2
    free_factors: int
    free_factor: Ints  # the shared parameters without a constraint
    scaled_start: Ints
    scaled_sample: Ints  # the samples that each of those multiplies
    scales_root: Ints  # whether one of its samples has a normsys with a root


def pack(layout: Layout) -> PackedModel:
    normsys, histosys, factors, constraints = (
        layout.normsys,
        layout.histosys,
        layout.factors,
        layout.constraints,
    )
    bins, samples, cells = layout.observed.size, len(layout.samples), layout.nominal.size
    counted = np.flatnonzero(constraints.is_count)

    factor_bin = layout.cell_bin[factors.cell]
    local_bin = np.zeros(constraints.codes.size, np.int64)
    local_bin[factors.parameter] = factor_bin
    spanning = factors.parameter[local_bin[factors.parameter] != factor_bin]
    # The per-bin parameters come last, so one number separates the two kinds.
    shared = 1 + int(max(part.max(initial=-1) for part in (spanning, normsys.parameter, histosys.parameter)))
    SizeLimit.DERIVATIVES.enforce(shared * (bins + shared), layout.origin)

    polynomial = normsys_polynomial(normsys.hi, normsys.lo)
    root_factor, root_alpha = normsys_roots(normsys.hi, normsys.lo)
    floored_cell, floored_factor = floored_cells(layout), np.unique(root_factor)
    floor = np.full(cells, -np.inf)
    floor[floored_cell] = 0.0
    return PackedModel(
        bins=bins,
        terms=bins + counted.size,
        samples=samples,
        parameters=local_bin.size,
        shared=shared,
        sample_start=layout.sample_start,
        cell_bin=layout.cell_bin,
        nominal=layout.nominal,
        local_bin=local_bin,
        constraint_code=constraints.codes,
        precision=np.where(constraints.is_continuous, constraints.width, np.inf) ** -2.0,
        counted_parameter=counted,
        tau=constraints.width[counted],
        normsys=normsys.hi.size,
        norm_start=np.searchsorted(normsys.sample, np.arange(samples + 1)),
        norm_sample=normsys.sample,
        norm_parameter=normsys.parameter,
        norm_polynomial=polynomial.ravel(),
        norm_log_hi=np.log(normsys.hi),
        norm_log_lo=np.log(normsys.lo),
        shift_start=np.searchsorted(histosys.cell, np.arange(cells + 1)),
        shift_parameter=histosys.parameter,
        shift_odd=(histosys.up + histosys.down) / 2,
        shift_even=(histosys.up - histosys.down) / 2,
        factor_start=np.searchsorted(factors.cell, np.arange(cells + 1)),
        factor_parameter=factors.parameter,
        factor_slot=np.where(factors.parameter < shared, factor_bin, bins) * shared + factors.parameter,
        floors=floored_cell.size + floored_factor.size,
        floor=floor,
        floored_cells=floored_cell.size,
        floored_cell=floored_cell,
        floored_sample=layout.cell_sample[floored_cell],
        floored_factors=floored_factor.size,
        floored_factor=floored_factor,
        roots=root_alpha.size,
        root_factor=root_factor,
        root_alpha=root_alpha,
        in_bin_space=int(bins < np.count_nonzero(constraints.is_continuous[:shared])),
        is_large=int(min(bins, shared) > LARGE_MATRIX),
        **_for_the_search(layout, shared, polynomial, normsys.sample[root_factor]),
    )


def _for_the_search(
    layout: Layout, shared: int, polynomial: Floats, samples_with_root: Ints
) -> dict[str, Any]:
    normsys, histosys, factors, samples = layout.normsys, layout.histosys, layout.factors, len(layout.samples)
    is_free = ~layout.constraints.is_constrained
    cost = layout.nominal.size + normsys.hi.size + histosys.up.size + layout.observed.size * shared

    largest_log = np.abs(np.log([normsys.hi, normsys.lo])).max(axis=0)
    extreme = np.flatnonzero(largest_log > EXTREME_LOG)
    extreme = extreme[np.argsort(normsys.parameter[extreme], kind="stable")]
    concavity = np.einsum("j,je", [0.0, 2, 6, 12, 20, 30], np.abs(polynomial))
    concavity_beyond = (largest_log * np.maximum(normsys.hi, normsys.lo)) ** 2
    reach = np.zeros(is_free.size)
    reach[normsys.parameter] = reach[histosys.parameter] = START_REACH
    np.minimum.at(reach, normsys.parameter[extreme], START_REACH / largest_log[extreme])

    free, uses = np.flatnonzero(is_free[:shared]), is_free[factors.parameter]
    pairs = np.unique(factors.parameter[uses] * samples + layout.cell_sample[factors.cell[uses]])
    scaling, scaled = np.divmod(pairs, samples)
    is_tiny = shared <= FEW_PARAMETERS and cost < SMALL_COST
    return {
        "is_linear": int(not reach.any() and np.all(np.diff(factors.cell) > 0)),
        "is_small": int(cost < SMALL_COST),
        "is_rough": int(is_tiny and (extreme.size > 0 or _has_rough_variations(layout))),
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
    }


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
