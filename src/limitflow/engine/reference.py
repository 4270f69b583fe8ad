"""The likelihood in plain NumPy. It is slow, and is the twin against which the kernels are tested."""

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import poisson_twice_nll
from limitflow.model.floors import cell_floors
from limitflow.model.interpolation import histosys_shift, lognormal_factor, normsys_factor
from limitflow.model.layout import Layout


def reference_rates(layout: Layout, theta: Floats) -> Floats:
    factors, mc = _factors(layout, theta), layout.mc_statistics
    rates = np.bincount(layout.cell_bin, factors * _shapes(layout, theta)).astype(float)
    for parameter in np.unique(mc.parameter):
        own = mc.parameter == parameter
        errors = factors[mc.cell[own]] * mc.error[own]
        total_error = errors[0] if errors.size == 1 else np.linalg.norm(errors)
        rates[layout.cell_bin[mc.cell[own][0]]] += theta[parameter] * total_error
    return rates


def _shapes(layout: Layout, theta: Floats) -> Floats:
    histosys, morphing, sample = layout.histosys, layout.morphing, layout.cell_sample
    entries = histosys_shift(theta[histosys.parameter], histosys.up, histosys.down, histosys.width)
    shifts = np.bincount(histosys.cell, entries, sample.size)
    shapes, logarithmic = layout.nominal + shifts, morphing.is_logarithmic[sample]
    shapes[logarithmic] = np.maximum(layout.nominal[logarithmic], 0.0) * np.exp(shifts[logarithmic])
    shapes = np.maximum(shapes, cell_floors(layout))
    for own in np.flatnonzero(morphing.keeps_total):
        shapes[sample == own] *= layout.nominal[sample == own].sum() / shapes[sample == own].sum()
    return shapes


def _factors(layout: Layout, theta: Floats) -> Floats:
    """Return the product of all factors on each cell."""
    normsys, formulas, cells = layout.normsys, layout.formulas, layout.cell_weight.copy()
    np.multiply.at(cells, layout.factors.cell, theta[layout.factors.parameter])
    np.multiply.at(cells, formulas.cell, np.array(formulas.tape.values(theta))[formulas.value])
    arguments, samples = (theta[normsys.parameter], normsys.hi, normsys.lo), np.ones(len(layout.samples))
    kappas = np.where(normsys.is_lognormal, lognormal_factor(*arguments), normsys_factor(*arguments))
    np.multiply.at(samples, normsys.sample, kappas)
    return np.asarray(cells * samples[layout.cell_sample])


def reference_twice_nll(layout: Layout, theta: Floats, data: Floats) -> float:
    """Return -2 ln L with all its constants. `data` holds the counts, then a datum for each parameter."""
    counts, auxdata = np.split(data, [layout.observed.size])
    total = poisson_twice_nll(counts, reference_rates(layout, theta)).sum()
    for kind, own in layout.constraints.kinds:
        total += kind.twice_nll(theta[own], auxdata[own], layout.constraints.width[own]).sum()
    penalties = np.array(layout.formulas.tape.values(theta))[layout.formulas.penalty]
    return float(total + np.sum(penalties**2))
