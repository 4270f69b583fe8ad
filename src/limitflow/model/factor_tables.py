"""The tables that say, cell by cell, which parameters and formulas multiply a yield."""

from collections.abc import Sequence

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.formula_assembly import FormulaValues
from limitflow.model.layout import FactorTable, FormulaTable, McTable
from limitflow.model.modifiers import Lumi, Normfactor, Shapefactor
from limitflow.model.numbering import PER_BIN, ParameterSets
from limitflow.model.sample_arrays import PlacedSample


def factors(
    samples: Sequence[PlacedSample], sample_start: Ints, sets: ParameterSets, origin: str
) -> tuple[FactorTable, Floats]:
    """Return the parameters that are factors, and each cell's constant weight."""
    uses = []  # the first cell, the number of cells, the first parameter, and the step to the next bin's
    for start, (channel, _, _, arrays) in zip(sample_start.tolist(), samples, strict=False):
        bins = arrays.nominal.size
        for kind in (Lumi, Normfactor):
            uses += [(start, bins, sets.first[name], 0) for name in arrays.names[kind] if name in sets.first]
        for per_bin in PER_BIN:
            names = (name for name in arrays.names[per_bin] if name in sets.first)
            uses += [(start, bins, sets.first_in_channel[name, channel], 1) for name in names]
    weights = np.ones(sample_start[-1])
    for own in (own for own in sets.mc_parameters if own.events):
        uses.append((sample_start[own.samples[0]] + own.bin, 1, sets.first[own.name], 0))
        weights[uses[-1][0]] = 1.0 / own.events
    first_cell, sizes, first, step = np.array(uses, dtype=np.int64).reshape(-1, 4).T
    SizeLimit.FACTORS.enforce(int(sizes.sum()), origin)
    use = np.repeat(np.arange(sizes.size), sizes)
    offset = np.arange(use.size) - (np.cumsum(sizes) - sizes)[use]
    cell = first_cell[use] + offset
    order = np.argsort(cell, kind="stable")
    return FactorTable(cell[order], (first[use] + step[use] * offset)[order]), weights


def formula_factors(
    samples: Sequence[PlacedSample], sample_start: Ints, formulas: FormulaValues
) -> FormulaTable:
    cells: list[int] = []
    values: list[int] = []
    is_shape: list[bool] = []
    for start, sample in zip(sample_start.tolist(), samples if formulas.values else (), strict=False):
        bins = sample.arrays.nominal.size
        for name in (*sample.arrays.names[Normfactor], *sample.arrays.names[Shapefactor]):
            if own := formulas.values.get(name):
                cells += range(start, start + bins)
                values += own * (bins // len(own))
                is_shape += [name in formulas.shapes.names] * bins
    penalties = np.array(list(formulas.penalties.values()), np.int64)
    of_signals = {name for own in samples if own.is_signal for name in own.arrays.names[Shapefactor]}
    return FormulaTable(
        formulas.tape,
        np.array(cells, np.int64),
        np.array(values, np.int64),
        penalties,
        np.array(is_shape, bool),
        formulas.shapes.envelopes(),
        formulas.shapes.sweeps(of_signals),
    )


def gaussian_terms(sample_start: Ints, sets: ParameterSets) -> McTable:
    starts = sample_start.tolist()
    entries = [
        (starts[sample] + own.bin, sets.first[own.name], error)
        for own in sets.mc_parameters
        if not own.events
        for sample, error in zip(own.samples, own.errors, strict=True)
    ]
    cell, parameter, error = np.array(entries, float).reshape(-1, 3).T
    return McTable(cell.astype(np.int64), parameter.astype(np.int64), error.copy())
