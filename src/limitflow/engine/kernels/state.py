"""The arrays that kernels read and write.

Parameters are numbered as in pyhf. The first `shared` of them may move any bin. Each of the rest
is *local*: it multiplies cells of one bin only. The Poisson *terms* are the bins, then the
constraints of the shapesys parameters, which stand together from `first_poisson` on.
"""

from limitflow.arrays import Floats, Ints
from limitflow.engine.kernels.structs import Struct

DEGREE = 6  # of both interpolating polynomials
MOST_KINKS = 16  # that one step stops at
MOST_VALLEYS = 64  # that a search remembers
MOST_STARTS = 512  # that wait to be tried


class Arrays(Struct):
    """A model. It never changes, so threads share it."""

    bins: int
    terms: int
    samples: int
    parameters: int
    shared: int
    first_poisson: int
    normsys: int
    extremes: int
    free_factors: int
    floored_cells: int
    floored_factors: int
    roots: int
    in_bin_space: int  # whether it is cheaper to factor over the bins than over the parameters
    is_large: int  # whether factoring costs far more than all else in a step
    is_small: int  # whether a wide search for other minima is cheap
    is_rough: int  # whether it is small, and gets that search whatever the signs
    is_linear: int  # whether the rates are linear in the parameters, so that there is one minimum
    random_starts: int  # that a thorough search can afford
    sample_start: Ints
    cell_bin: Ints
    nominal: Floats
    precision: Floats  # 1 / sigma² of a Gaussian constraint, else 0
    tau: Floats  # per Poisson constraint
    reach: Floats  # how far other starts move each parameter; 0 unless it interpolates
    local_bin: Ints  # (parameters,) the bin of each local parameter
    norm_start: Ints  # (samples + 1,)
    norm_parameter: Ints
    norm_polynomial: Floats  # (DEGREE, normsys)
    norm_log_hi: Floats
    norm_log_lo: Floats
    norm_concavity: Floats  # a bound on the polynomial's curvature; 0 for an extreme normsys
    norm_sample: Ints
    extreme: Ints  # the normsys that change a sample by more than half, sorted by parameter
    extreme_start: Ints  # (shared + 1,)
    extreme_concavity: Floats  # a bound on the factor's curvature within ±2
    free_factor: Ints  # the shared parameters without a constraint
    scaled_start: Ints  # (free_factors + 1,)
    scaled_sample: Ints  # the samples that each one multiplies
    scales_root: Ints  # whether one of those has a normsys with a root
    noise: Floats  # a fixed random number per parameter
    floor: Floats  # (cells,) the least nominal + shifts
    floored_cell: Ints  # the cells whose floor is finite
    floored_sample: Ints  # their samples
    floored_factor: Ints  # the normsys whose polynomial dips below zero
    root_factor: Ints  # one entry for each of their roots
    root_alpha: Floats
    shift_start: Ints  # (cells + 1,)
    shift_parameter: Ints
    shift_odd: Floats  # a histosys adds odd * alpha + even * fold(alpha)
    shift_even: Floats
    factor_start: Ints  # (cells + 1,)
    factor_parameter: Ints
    factor_slot: Ints  # where its derivative goes in the Jacobian


class Scratch(Struct):
    """The working memory of one thread. No kernel reads what an earlier call left in it."""

    # The problem.
    counts: Floats  # per term
    centre: Floats  # of each Gaussian constraint
    lower: Floats
    upper: Floats  # equal to `lower` for a fixed parameter
    theta: Floats
    # Rates and their parts.
    fold: Floats  # the even part of the histosys curve, per parameter
    fold_slope: Floats
    alpha: Floats  # per normsys
    kappa: Floats  # 1 beyond alpha = ±1, where `exponent` takes over
    exponent: Floats
    kappa_slope: Floats  # divided by kappa
    kappa_curvature: Floats  # divided by kappa
    sample_factor: Floats
    unfloored: Floats  # nominal + shifts
    cell_shape: Floats  # the same, or the cell's floor
    cell_factor: Floats
    prefix: Floats  # per factor, the product of those before it on its cell
    prefix_change: Floats
    rates: Floats  # per term
    effective: Floats  # the same, but behind a wall the rate that its Poisson term sees
    # Derivatives.
    jacobian: Floats  # (bins, shared), then one value per parameter, used by the local ones
    slope: Floats  # of the objective in each rate
    weight: Floats  # its curvature in each rate
    pull: Floats  # the slope that each rate is expected to have at the minimum
    dual: Floats  # the count / rate that each term is expected to have at the minimum
    gradient: Floats
    stiffness: Floats  # the curvature of each constraint
    bend: Floats  # the curvature that each parameter's own interpolation adds
    steepness: Floats  # the largest (κ'/κ)² + |κ''/κ| among each parameter's normsys
    pulled_yield: Floats  # the sum of pull * yield over each sample
    lean: Floats  # the sum of pull * (even part) over each parameter's histosys
    # Walls at zero rate.
    walls: Ints  # their number, then the bins that have one
    softness: Floats
    multiplier: Floats
    margin: Floats
    # The factored Newton matrix.
    pinned: Ints
    diagonal: Floats
    factored_pinned: Ints
    factored_local: Floats  # the local parameters' part of the Jacobian
    root_inverse: Floats
    inverse: Floats  # 1 / diagonal for a parameter that is eliminated, else 0
    kept: Ints  # their number, then the parameters that are solved for densely
    net_weight: Floats  # once the bin's local parameters are eliminated
    root_weight: Floats
    scaled: Floats  # (bins, shared)
    bin_matrix: Floats  # (bins, bins)
    columns: Floats  # (kept, bins)
    kept_matrix: Floats  # (kept, kept)
    # Steps and temporaries.
    step: Floats
    correction: Floats
    direction: Floats
    residual: Floats
    preconditioned: Floats
    product: Floats
    kept_vector: Floats
    origin: Floats
    best: Floats
    origin_rates: Floats
    step_change: Floats  # of each rate, to first order
    change: Floats
    bin_vector: Floats
    bin_push: Floats
    # The search for other minima.
    polynomial: Floats  # (shared, DEGREE)
    valley_count: Ints
    valleys: Floats  # (MOST_VALLEYS, parameters) the minima found so far
    valley_depth: Floats  # the objective in each
    start_valley: Ints  # a start is a valley with one parameter moved
    start_parameter: Ints
    start_value: Floats
    start_count: Ints
    extreme_weight: Floats  # the slope of the objective in each extreme normsys' factor
    extreme_gain: Floats  # the most that it can gain
    # The floors that a step runs into.
    kink_floor: Ints  # which floor: the cells come first, then the normsys
    kink_normal: Floats  # (MOST_KINKS, parameters) the gradient of the floored quantity
    kink_response: Floats  # the same, times the inverse Newton matrix
    kink_distance: Floats  # of the quantity above its floor
    kink_force: Floats  # what the kink adds to the objective's slope in that quantity
    kink_least: Floats
    kink_most: Floats
