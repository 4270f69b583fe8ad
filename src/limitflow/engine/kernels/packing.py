"""A `Layout` as the arrays that the kernels read.

The first `shared` parameters may move any bin. Each of the rest is *local*: it multiplies cells of one bin
only. Lists of varying length are laid end to end, and `x_start[i]` says where that of item i begins.
"""

from itertools import chain
from typing import Any

import numpy as np

from limitflow.engine.kernels.search_tables import search_tables
from limitflow.engine.kernels.structs import Struct
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.floors import cell_floors
from limitflow.model.interpolation import normsys_polynomial, normsys_roots
from limitflow.model.layout import Layout
from limitflow.model.tape import Operation

#: With more bins and shared parameters than this, factoring costs far more than all else in a step.
LARGE_MATRIX = 150


class PackedModel(Struct):
    poisson_bins: int
    bins: int  # those, and then one for each penalty, whose rate is the formula's value
    terms: int
    samples: int
    parameters: int
    shared: int
    sample_start: Ints
    cell_bin: Ints
    nominal: Floats
    cell_weight: Floats
    jacobian_size: int
    local_bin: Ints  # (parameters,) the bin of each local parameter
    # Constraints.
    constraint_code: Ints  # (parameters,)
    precision: Floats  # (parameters,) 1 / width² if the datum is continuous, else 0
    asymmetry: Floats  # (parameters,)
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
    lognormals: int
    is_lognormal: Ints
    # Histosys, by cell. Each adds odd * α + even * smooth_abs(α).
    shift_start: Ints
    shift_parameter: Ints
    shift_curve: Ints
    shift_odd: Floats
    shift_even: Floats
    curves: int  # each is one smooth_abs: those of width 1 of all shared parameters, and then any others
    curve_parameter: Ints
    curve_width: Floats
    kept_total: Floats  # (samples,) 0 unless it is kept
    is_logarithmic: Ints  # (samples,)
    # Other factors, by cell.
    factor_start: Ints
    factor_parameter: Ints  # or the node, counted on from the parameters
    factor_slot: Ints  # where its derivative goes in the Jacobian
    # Formulas.
    nodes: int
    operation: Ints
    left: Ints
    right: Ints
    number: Floats
    dependent_start: Ints
    dependent: Ints  # the nodes that depend on each shared parameter
    use_start: Ints
    use_bin: Ints  # for each node, the bins of the cells that it multiplies, and of its penalty
    penalty: Ints  # their values
    penalty_use: Ints
    # Gaussian terms of MC statistics.
    mc_terms: int
    mc_parameter: Ints
    mc_bin: Ints
    mc_slot: Ints
    mc_start: Ints
    mc_cell: Ints  # the cells of each term
    mc_sample: Ints
    mc_error: Floats
    # Floors.
    floors: int  # the floored cells, the floored normsys and the maxima together
    maxima: int
    maximum: Ints  # the nodes that take a maximum
    floor: Floats  # (cells,) the least nominal + shifts
    floored_cells: int
    floored_cell: Ints  # those whose floor is finite, and that a histosys moves
    floored_sample: Ints  # their samples
    floored_factors: int
    floored_factor: Ints  # the normsys whose polynomial dips below zero
    roots: int
    root_factor: Ints  # one entry for each of their roots
    root_alpha: Floats
    # How to solve.
    is_free_in_shape: Ints  # (parameters,)
    in_bin_space: int  # whether it is cheaper to factor over the bins than over the parameters
    is_large: int  # see LARGE_MATRIX
    # The search for other minima.
    is_linear: int  # whether the rates are linear in the parameters, so that there is one minimum
    is_small: int  # whether a wide search is cheap
    is_rough: int  # whether it is small, and gets that search whatever the signs
    random_starts: int  # that a thorough search can afford
    reach: Floats  # (parameters,) how far a random start moves it; 0 for a plain factor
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
    turning: int
    turning_parameter: Ints  # those in which a formula is not monotonic
    turning_span: Floats  # how far to look along each


def pack(layout: Layout) -> PackedModel:
    constraints, morphing, formulas = layout.constraints, layout.morphing, layout.formulas
    parameters, bins = constraints.codes.size, layout.observed.size + formulas.penalty.size
    counted, dependents = np.flatnonzero(constraints.is_count), formulas.tape.dependents(parameters)
    in_formulas = np.array([k for k, own in enumerate(dependents) if own], np.int64)
    local_bin, shared = _local_parameters(layout, in_formulas)
    SizeLimit.DERIVATIVES.enforce(shared * (bins + shared), layout.origin)
    normsys, floors = _normsys(layout), _floors(layout)
    samples_with_root = layout.normsys.sample[floors["root_factor"]]
    polynomial = normsys["norm_polynomial"].reshape(6, -1)
    return PackedModel(
        poisson_bins=layout.observed.size,
        bins=bins,
        terms=bins + counted.size,
        samples=len(layout.samples),
        parameters=parameters,
        shared=shared,
        sample_start=layout.sample_start,
        cell_bin=layout.cell_bin,
        nominal=layout.nominal,
        cell_weight=layout.cell_weight,
        local_bin=local_bin,
        constraint_code=constraints.codes,
        precision=np.where(constraints.is_continuous, constraints.width, np.inf) ** -2.0,
        asymmetry=constraints.asymmetry,
        counted_parameter=counted,
        tau=constraints.width[counted],
        kept_total=morphing.keeps_total * np.add.reduceat(layout.nominal, layout.sample_start[:-1]),
        is_logarithmic=morphing.is_logarithmic,
        dependent_start=np.cumsum([0, *map(len, dependents[:shared])]),
        dependent=np.fromiter(chain.from_iterable(dependents), np.int64),
        is_free_in_shape=formulas.tape.needed_for(formulas.value[formulas.is_shape], parameters)
        & ~constraints.is_constrained,
        in_bin_space=int(bins < np.count_nonzero(constraints.is_continuous[:shared])),
        is_large=int(min(bins, shared) > LARGE_MATRIX),
        **normsys,
        **floors,
        **_histosys(layout, shared),
        **_factors(layout, bins, shared),
        **_mc_statistics(layout, bins, shared),
        **search_tables(layout, shared, polynomial, samples_with_root, in_formulas),
    )


def _local_parameters(layout: Layout, in_formulas: Ints) -> tuple[Ints, int]:
    """Return the bin of each, and the number of shared ones. The per-bin parameters come last."""
    formulas, local_bin = layout.formulas, np.zeros(layout.constraints.codes.size, np.int64)
    shared = [layout.normsys.parameter, layout.histosys.parameter, in_formulas]
    shared.append(formulas.value[formulas.value < local_bin.size])
    for table in (layout.factors, layout.mc_statistics):
        local_bin[table.parameter] = bins = layout.cell_bin[table.cell]
        shared.append(table.parameter[local_bin[table.parameter] != bins])
    return local_bin, 1 + int(max(part.max(initial=-1) for part in shared))


def _slots(parameter: Ints, bin_: Ints, bins: int, shared: int) -> Ints:
    """Return where the derivatives of these bins in these parameters go in the Jacobian."""
    return np.where(parameter < shared, bin_, bins) * shared + parameter


def _normsys(layout: Layout) -> dict[str, Any]:
    normsys = layout.normsys
    return {
        "normsys": normsys.hi.size,
        "norm_start": np.searchsorted(normsys.sample, np.arange(len(layout.samples) + 1)),
        "norm_sample": normsys.sample,
        "norm_parameter": normsys.parameter,
        "norm_polynomial": normsys_polynomial(normsys.hi, normsys.lo).ravel(),
        "norm_log_hi": np.log(normsys.hi),
        "norm_log_lo": np.log(normsys.lo),
        "lognormals": np.count_nonzero(normsys.is_lognormal),
        "is_lognormal": normsys.is_lognormal,
    }


def _histosys(layout: Layout, shared: int) -> dict[str, Any]:
    histosys, curve = layout.histosys, layout.histosys.parameter
    others = np.empty((0, 2))
    if (is_other := histosys.width != 1.0).any():
        pairs, curve = np.column_stack([curve, histosys.width])[is_other], curve.copy()
        others, places = np.unique(pairs, axis=0, return_inverse=True)
        curve[is_other] = shared + places.ravel()
    return {
        "shift_start": np.searchsorted(histosys.cell, np.arange(layout.nominal.size + 1)),
        "shift_parameter": histosys.parameter,
        "shift_curve": curve,
        "shift_odd": (histosys.up + histosys.down) / 2,
        "shift_even": (histosys.up - histosys.down) / 2,
        "curves": shared + len(others),
        "curve_parameter": np.append(np.arange(shared), others[:, 0]),
        "curve_width": np.append(np.ones(shared), others[:, 1]),
    }


def _factors(layout: Layout, bins: int, shared: int) -> dict[str, Any]:
    """Return the factors, those that are formulas too, and the tape."""
    formulas, tape, parameters = layout.formulas, layout.formulas.tape, layout.constraints.codes.size
    cell = np.append(layout.factors.cell, formulas.cell)
    value = np.concatenate([layout.factors.parameter, formulas.value, formulas.penalty])
    bin_ = np.append(layout.cell_bin[cell], np.arange(layout.observed.size, bins))
    uses = np.flatnonzero(value >= parameters)
    uses = uses[np.argsort(value[uses], kind="stable")]
    slot, first_use = _slots(value, bin_, bins, shared), bins * shared + parameters
    slot[uses] = first_use + np.arange(uses.size)
    order = np.argsort(cell, kind="stable")
    return {
        "jacobian_size": first_use + uses.size,
        "factor_start": np.searchsorted(cell[order], np.arange(layout.nominal.size + 1)),
        "factor_parameter": value[order],
        "factor_slot": slot[order],
        "nodes": tape.operation.size,
        "operation": tape.operation,
        "left": tape.left,
        "right": tape.right,
        "number": tape.number,
        "use_start": np.searchsorted(value[uses], parameters + np.arange(tape.operation.size + 1)),
        "use_bin": bin_[uses],
        "penalty": formulas.penalty,
        "penalty_use": slot[cell.size :] - first_use,
    }


def _mc_statistics(layout: Layout, bins: int, shared: int) -> dict[str, Any]:
    table = layout.mc_statistics
    parameter, first = np.unique(table.parameter, return_index=True)
    bin_ = layout.cell_bin[table.cell[first]]
    return {
        "mc_terms": parameter.size,
        "mc_parameter": parameter,
        "mc_bin": bin_,
        "mc_slot": _slots(parameter, bin_, bins, shared),
        "mc_start": np.append(first, table.cell.size),
        "mc_cell": table.cell,
        "mc_sample": np.searchsorted(layout.sample_start, table.cell, "right") - 1,
        "mc_error": table.error,
    }


def _floors(layout: Layout) -> dict[str, Any]:
    floor, normsys, sample = cell_floors(layout), layout.normsys, layout.cell_sample
    is_moved = np.bincount(layout.histosys.cell, minlength=floor.size) > 0
    cells = np.flatnonzero(is_moved & np.isfinite(floor) & ~layout.morphing.is_logarithmic[sample])
    root_factor, root_alpha = normsys_roots(normsys.hi, normsys.lo, normsys.is_lognormal)
    factors, maxima = np.unique(root_factor), np.flatnonzero(layout.formulas.tape.operation == Operation.MAX)
    return {
        "floors": cells.size + factors.size + maxima.size,
        "floor": floor,
        "floored_cells": cells.size,
        "floored_cell": cells,
        "floored_sample": sample[cells],
        "floored_factors": factors.size,
        "floored_factor": factors,
        "roots": root_alpha.size,
        "root_factor": root_factor,
        "root_alpha": root_alpha,
        "maxima": maxima.size,
        "maximum": maxima,
    }
