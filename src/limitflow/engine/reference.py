"""The likelihood in plain NumPy. It is slow, and is the twin against which the kernels are tested."""

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import poisson_twice_nll
from limitflow.model.floors import floored_cells
from limitflow.model.interpolation import histosys_shift, normsys_factor
from limitflow.model.layout import Layout


def reference_rates(layout: Layout, theta: Floats) -> Floats:
    normsys, histosys, factors = layout.normsys, layout.histosys, layout.factors
    cells = layout.nominal.copy()
    np.add.at(cells, histosys.cell, histosys_shift(theta[histosys.parameter], histosys.up, histosys.down))
    floored = floored_cells(layout)
    cells[floored] = np.maximum(cells[floored], 0.0)
    np.multiply.at(cells, factors.cell, theta[factors.parameter])
    samples = np.ones(len(layout.samples))
    np.multiply.at(samples, normsys.sample, normsys_factor(theta[normsys.parameter], normsys.hi, normsys.lo))
    return np.bincount(layout.cell_bin, cells * samples[layout.cell_sample]).astype(float)


def reference_twice_nll(layout: Layout, theta: Floats, data: Floats) -> float:
    """Return -2 ln L with all its constants. `data` holds the counts, then a datum for each parameter."""
    counts, auxdata = np.split(data, [layout.observed.size])
    total = poisson_twice_nll(counts, reference_rates(layout, theta)).sum()
    for kind, own in layout.constraints.kinds:
        total += kind.twice_nll(theta[own], auxdata[own], layout.constraints.width[own]).sum()
    return float(total)
