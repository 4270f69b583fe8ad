"""The working memory of one thread, in one part for each module that writes it.

No kernel reads what an earlier call from Python left here.
"""

from typing import Annotated

from limitflow.engine.kernels.structs import Struct
from limitflow.foundation.arrays import Floats, Ints

DEGREE = 6  # of both interpolating polynomials
PARTIALS = 5  # the first and second derivatives of a node
MOST_KINKS = 16  # that one step stops at
MOST_VALLEYS = 64  # that a search remembers
MOST_STARTS = 512  # that wait to be tried

# Each type says how long its arrays are for a given model.
OneInt = Annotated[Ints, lambda model: 1]
PerParameter = Annotated[Floats, lambda model: model.parameters]
IntPerParameter = Annotated[Ints, lambda model: model.parameters]
PerValue = Annotated[Floats, lambda model: model.parameters + model.nodes]
PerCurve = Annotated[Floats, lambda model: model.curves]
PerMcTerm = Annotated[Floats, lambda model: model.mc_terms]
PerBin = Annotated[Floats, lambda model: model.bins]
PerTerm = Annotated[Floats, lambda model: model.terms]
PerSample = Annotated[Floats, lambda model: model.samples]
PerCell = Annotated[Floats, lambda model: model.nominal.size]
PerFactor = Annotated[Floats, lambda model: model.factor_parameter.size]
PerNormsys = Annotated[Floats, lambda model: model.normsys]
PerExtreme = Annotated[Floats, lambda model: model.extremes]
PerKink = Annotated[Floats, lambda model: MOST_KINKS]
VectorPerKink = Annotated[Floats, lambda model: MOST_KINKS * model.parameters * (model.floors > 0)]
IntPerStart = Annotated[Ints, lambda model: MOST_STARTS]


class FitInputs(Struct):
    """Written by `entries`."""

    counts: PerTerm
    auxdata: PerParameter
    lower: PerParameter
    upper: PerParameter  # equal to `lower` for a fixed parameter


class InterpolationWork(Struct):
    argument: PerCurve  # α
    smooth_abs: PerCurve  # |α| with its corner rounded off: the even part of a histosys
    smooth_abs_slope: PerCurve
    alpha: PerNormsys
    kappa: PerNormsys  # the factor where it is a polynomial, and else 1
    exponent: PerNormsys  # the factor's logarithm where it is not, and else 0
    relative_slope: PerNormsys  # κ'/κ
    relative_curvature: PerNormsys  # κ''/κ


class RateWork(Struct):
    sample_factor: PerSample  # the product of its normsys
    unfloored_shape: PerCell  # nominal + shifts
    cell_shape: PerCell  # the same, or the cell's floor
    shape_slope: PerCell  # of `cell_shape` in `unfloored_shape`
    mc_shift: PerCell  # adds to `cell_shape`
    cell_factor: PerCell  # the product of its other factors
    earlier_factors: PerFactor  # the product of those before it on its cell
    total: PerTerm  # ν


class FormulaWork(Struct):
    partials: Annotated[Floats, lambda model: model.nodes * PARTIALS]
    adjoint: PerValue
    tangent: PerValue
    product: PerValue
    curvature: PerParameter  # their part of `interpolation_curvature`


class McStatisticsWork(Struct):
    total_error: PerMcTerm  # E
    inverse_error: PerMcTerm  # 0 where E is linear
    slope: Annotated[Floats, lambda model: model.mc_cell.size]  # p
    factors_change: PerCell
    shift_change: PerCell


class RenormalisationWork(Struct):
    scale: PerSample  # T/S
    is_active: Annotated[Ints, lambda model: model.samples]  # whether any parameter moves S
    total_slope: PerCell
    weighted_shape: PerSample
    gradient: PerParameter  # of ln S
    shift_change: PerCell


class DerivativeWork(Struct):
    """Where a sum is *weighted*, each bin counts with its `expected_slope`."""

    #: J = ∂ν/∂θ: a (bins, shared) matrix, then one value per parameter, of which the local ones are used,
    #: and then the slope for each use of a formula.
    jacobian: Annotated[Floats, lambda model: model.jacobian_size]
    interpolation_curvature: PerParameter  # the weighted sum of ∂²ν/∂θ², from the parameter's own variations
    steepness: PerParameter  # the largest (κ'/κ)² + |κ''/κ| among its extreme normsys
    weighted_yield: PerSample
    weighted_even_shift: PerCurve
    earlier_factors_change: PerFactor


class ObjectiveWork(Struct):
    effective_rate: PerTerm  # ν, or behind a wall the rate that the Poisson term sees
    slope: PerTerm  # s = 1 - n/ν, of the objective in each rate
    weight: PerTerm  # W, its curvature in each rate
    expected_ratio: PerTerm  # the n/ν that is expected at the minimum
    expected_slope: PerTerm  # the s that is expected there
    gradient: PerParameter
    constraint_curvature: PerParameter
    rate_change: PerBin  # J v, for the last product with the Hessian
    weighted_rate_change: PerBin


class WallWork(Struct):
    count: OneInt
    bins: Annotated[Ints, lambda model: model.bins]  # the first `count` have a wall
    inverse_penalty: PerBin
    multiplier: PerBin
    margin: PerBin
    local_slopes_squared: PerBin


class NewtonMatrixWork(Struct):
    """The factors of H = D + Jᵀ W J."""

    was_pinned: IntPerParameter
    local_jacobian: PerParameter
    diagonal: PerParameter  # D
    inverse_diagonal: PerParameter  # 0 unless the parameter is eliminated
    root_inverse_diagonal: PerParameter
    reduced_weight: PerBin  # W, once the bin's local parameters are eliminated
    root_weight: PerBin
    scaled_jacobian: Annotated[Floats, lambda model: model.in_bin_space * model.bins * model.shared]
    bin_cholesky: Annotated[Floats, lambda model: model.in_bin_space * model.bins**2]
    dense_count: OneInt
    dense_parameters: IntPerParameter  # those that are neither pinned nor eliminated
    dense_columns: Annotated[Floats, lambda model: model.shared * model.bins]
    dense_cholesky: Annotated[Floats, lambda model: model.shared**2]
    dense_solution: PerParameter
    bin_solution: PerBin


class StepWork(Struct):
    is_pinned: IntPerParameter  # held on a bound: the active set
    change: PerParameter  # the step itself
    rate_change: PerTerm  # what it does to each rate, to first order
    residual: PerParameter  # minus the gradient of the quadratic model, at the end of the step so far
    direction: PerParameter
    advance: PerParameter  # as much of `direction` as the bounds and walls allow
    preconditioned: PerParameter
    product: PerParameter


class LineSearchWork(Struct):
    origin: PerParameter
    origin_rates: PerBin
    weighted_gap: PerBin  # between the predicted rates and the real ones
    gap_gradient: PerParameter
    correction: PerParameter


class KinkWork(Struct):
    floor: Annotated[Ints, lambda model: MOST_KINKS]  # cells, then normsys, then `max` in formulas
    normal: VectorPerKink  # the gradient of the floored quantity
    response: VectorPerKink  # the same, times H⁻¹
    node_adjoint: PerValue  # for the actual slopes
    node_change: PerValue  # along the step
    node_normal: PerValue
    distance: PerKink  # of the quantity above its floor
    multiplier: PerKink  # what the kink adds to the objective's slope in that quantity
    least_multiplier: PerKink
    most_multiplier: PerKink


class ScreenWork(Struct):
    polynomial: Annotated[Floats, lambda model: model.shared * DEGREE]
    extreme_slope: PerExtreme  # of the objective in each extreme normsys' factor
    extreme_gain: PerExtreme  # the most that it can gain


class CouplingWork(Struct):
    gradient: PerParameter
    response: PerParameter  # H⁻¹ gradient


class ValleyWork(Struct):
    count: OneInt
    minima: Annotated[Floats, lambda model: MOST_VALLEYS * model.parameters]
    depth: Annotated[Floats, lambda model: MOST_VALLEYS]  # the objective in each
    start_count: OneInt
    start_valley: IntPerStart  # a start is a minimum with one parameter moved
    start_parameter: IntPerStart
    start_value: Annotated[Floats, lambda model: MOST_STARTS]


class Work(Struct):
    theta: PerValue  # θ, where the fit now is, and then the formulas' nodes
    best: PerParameter  # the lowest minimum so far
    inputs: FitInputs
    interpolation: InterpolationWork
    rates: RateWork
    formulas: FormulaWork
    mc_statistics: McStatisticsWork
    renormalisation: RenormalisationWork
    derivatives: DerivativeWork
    objective: ObjectiveWork
    walls: WallWork
    matrix: NewtonMatrixWork
    step: StepWork
    line_search: LineSearchWork
    kinks: KinkWork
    screen: ScreenWork
    coupling: CouplingWork
    valleys: ValleyWork
