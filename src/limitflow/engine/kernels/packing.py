"""From a layout to the arrays of the kernels."""

import numpy as np

from limitflow.engine.kernels.state import DEGREE, MOST_KINKS, MOST_STARTS, MOST_VALLEYS, Arrays, Scratch
from limitflow.size_limits import Limit
from limitflow.workspace.floors import floored_cells, normsys_polynomial, normsys_roots
from limitflow.workspace.layout import Constraint, Layout

#: Work counts the entries that one step of a fit passes over. Random starts get this much in all.
SEARCH_WORK = 40_000
SMALL_WORK = 1_500
FEWEST_RANDOM_STARTS, MOST_RANDOM_STARTS = 4, 60
#: As fractions of a yield: a large shift, and the sum of the two shifts of a one-sided variation.
LARGE_VARIATION, ONE_SIDED = 0.3, 0.05
#: Among more shared parameters, some always have the slopes that show a coupling.
FEW_PARAMETERS = 25


def compile_arrays(layout: Layout) -> Arrays:
    normsys, histosys, factors = layout.normsys, layout.histosys, layout.factors
    bins, samples, cells = layout.observed.size, len(layout.samples), layout.nominal.size
    constraint, width = layout.parameters.constraint, layout.parameters.width
    poisson = np.flatnonzero(constraint == Constraint.POISSON)

    factor_bin = layout.cell_bin[factors.cell]
    local_bin = np.zeros(constraint.size, np.int64)
    local_bin[factors.parameter] = factor_bin
    spanning = factors.parameter[local_bin[factors.parameter] != factor_bin]
    # pyhf puts the per-bin parameters last, so one number separates the two kinds.
    shared = 1 + int(max(part.max(initial=-1) for part in (spanning, normsys.parameter, histosys.parameter)))

    Limit.DERIVATIVES.enforce(shared * (bins + shared), layout.origin)

    log_hi, log_lo = np.log(normsys.hi), np.log(normsys.lo)
    polynomial = normsys_polynomial(normsys.hi, normsys.lo)
    size = np.maximum(np.abs(log_hi), np.abs(log_lo))
    extreme = np.flatnonzero(size > 0.4)
    extreme = extreme[np.argsort(normsys.parameter[extreme], kind="stable")]
    concavity = np.einsum("j,je", [0.0, 2, 6, 12, 20, 30], np.abs(polynomial))
    root_entry, root_alpha = normsys_roots(normsys)
    cells_with_floor, normsys_with_floor = floored_cells(layout), np.unique(root_entry)
    free = np.flatnonzero(constraint[:shared] == Constraint.NONE)
    cell_sample = np.repeat(np.arange(samples), np.diff(layout.sample_start))
    is_free = constraint[factors.parameter] == Constraint.NONE
    scaled = np.unique(factors.parameter[is_free] * samples + cell_sample[factors.cell[is_free]])
    floor = np.full(cells, -np.inf)
    floor[cells_with_floor] = 0.0
    reach = np.zeros(constraint.size)
    reach[normsys.parameter] = reach[histosys.parameter] = 1.7
    np.minimum.at(reach, normsys.parameter[extreme], 1.7 / size[extreme])
    work = cells + normsys.hi.size + histosys.up.size + bins * shared
    return Arrays(
        bins=bins,
        terms=bins + poisson.size,
        samples=samples,
        parameters=constraint.size,
        shared=shared,
        first_poisson=int(poisson[0]) if poisson.size else 0,
        normsys=normsys.hi.size,
        extremes=extreme.size,
        in_bin_space=int(bins < np.count_nonzero(constraint[:shared] == Constraint.NORMAL)),
        is_large=int(min(bins, shared) > 150),
        is_small=int(work < SMALL_WORK),
        is_rough=int(
            shared <= FEW_PARAMETERS
            and work < SMALL_WORK
            and (extreme.size > 0 or _has_rough_variations(layout))
        ),
        is_linear=int(not reach.any() and np.all(np.diff(factors.cell) > 0)),
        random_starts=int(np.clip(SEARCH_WORK // work, FEWEST_RANDOM_STARTS, MOST_RANDOM_STARTS)),
        sample_start=layout.sample_start,
        cell_bin=layout.cell_bin,
        nominal=layout.nominal,
        precision=np.where(constraint == Constraint.NORMAL, width, np.inf) ** -2.0,
        tau=width[poisson],
        reach=reach,
        local_bin=local_bin,
        norm_start=np.searchsorted(normsys.sample, np.arange(samples + 1)),
        norm_parameter=normsys.parameter,
        norm_polynomial=polynomial.ravel(),
        norm_log_hi=log_hi,
        norm_log_lo=log_lo,
        norm_concavity=np.where(size > 0.4, 0.0, concavity),
        norm_sample=normsys.sample,
        extreme=extreme,
        extreme_start=np.searchsorted(normsys.parameter[extreme], np.arange(shared + 1)),
        extreme_concavity=np.maximum(concavity, (size * np.maximum(normsys.hi, normsys.lo)) ** 2)[extreme],
        free_factors=free.size,
        free_factor=free,
        scaled_start=np.searchsorted(scaled // samples, np.append(free, shared)),
        scaled_sample=scaled % samples,
        scales_root=np.isin(free, scaled[np.isin(scaled % samples, normsys.sample[root_entry])] // samples),
        noise=np.sin(np.arange(1.0, constraint.size + 1.0) ** 2),
        floor=floor,
        floored_cells=cells_with_floor.size,
        floored_cell=cells_with_floor,
        floored_sample=cell_sample[cells_with_floor],
        floored_factors=normsys_with_floor.size,
        floored_factor=normsys_with_floor,
        roots=root_alpha.size,
        root_factor=root_entry,
        root_alpha=root_alpha,
        shift_start=np.searchsorted(histosys.cell, np.arange(cells + 1)),
        shift_parameter=histosys.parameter,
        shift_odd=(histosys.up + histosys.down) / 2,
        shift_even=(histosys.up - histosys.down) / 2,
        factor_start=np.searchsorted(factors.cell, np.arange(cells + 1)),
        factor_parameter=factors.parameter,
        factor_slot=np.where(factors.parameter < shared, factor_bin, bins) * shared + factors.parameter,
    )


def _has_rough_variations(layout: Layout) -> bool:
    """Say whether a variation is large, or one-sided beside several free factors.

    The derivatives at one minimum say little about such a model's others.
    """
    normsys, histosys = layout.normsys, layout.histosys
    yields = np.abs(layout.nominal[histosys.cell])
    if np.any(np.maximum(np.abs(histosys.up), np.abs(histosys.down)) > LARGE_VARIATION * yields):
        return True
    return int(np.count_nonzero(layout.parameters.constraint == Constraint.NONE)) > 1 and bool(
        np.any(np.abs(histosys.up - histosys.down) > ONE_SIDED * yields)
        or np.any(np.abs(normsys.hi + normsys.lo - 2.0) > ONE_SIDED)
    )


def allocate_scratch(m: Arrays) -> Scratch:
    sizes = {
        "counts rates effective origin_rates step_change slope weight pull dual": m.terms,
        "walls": m.bins + 1,
        "alpha kappa exponent kappa_slope kappa_curvature": m.normsys,
        "sample_factor pulled_yield": m.samples,
        "cell_shape cell_factor unfloored": m.nominal.size,
        "prefix prefix_change": m.factor_parameter.size,
        "softness multiplier margin net_weight root_weight change bin_vector bin_push": m.bins,
        "jacobian": m.bins * m.shared + m.parameters,
        "scaled": m.in_bin_space * m.bins * m.shared,
        "bin_matrix": m.in_bin_space * m.bins**2,
        "columns": m.shared * m.bins,
        "kept_matrix": m.shared**2,
        "polynomial": DEGREE * m.shared,
        "kink_normal kink_response": MOST_KINKS * m.parameters * (m.floored_cells + m.floored_factors > 0),
        "kink_floor kink_distance kink_force kink_least kink_most": MOST_KINKS,
        "extreme_weight extreme_gain": m.extremes,
        "valleys": MOST_VALLEYS * m.parameters,
        "valley_depth": MOST_VALLEYS,
        "start_valley start_parameter start_value": MOST_STARTS,
    }
    size = {name: size for names, size in sizes.items() for name in names.split()}
    return Scratch.zeros(size, default=m.parameters + 1)
