"""Where a yield stops at zero, as in ROOT, although pyhf would let it go negative.

A large normsys does harm in two ways. Its polynomial can dip below zero. And it can blow up a yield that
a histosys has taken just below zero: a sample of 0.03 events then cancels dozens of signal events.
"""

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.problems import Problems
from limitflow.model.interpolation import largest_ratio, normsys_roots
from limitflow.model.layout import Layout, NormsysTable

#: A sample with a normsys factor above this stops at zero in every bin.
LARGE_FACTOR = 3.0


def cell_floors(layout: Layout) -> Floats:
    """Return the least value of each cell's nominal + shifts."""
    floors = layout.morphing.floor[layout.cell_sample]
    floors[_cells_at_risk(layout)] = 0.0
    return np.asarray(floors)


def _cells_at_risk(layout: Layout) -> Ints:
    """Return the cells that a histosys moves and a large normsys scales, unless they start below zero."""
    scaled = np.zeros(len(layout.samples), bool)
    scaled[layout.normsys.sample[_is_large(layout.normsys)]] = True
    scaled &= np.isinf(layout.morphing.floor) & ~layout.morphing.is_logarithmic
    at_risk = scaled[layout.cell_sample] & (layout.nominal >= 0.0)
    return np.unique(layout.histosys.cell[at_risk[layout.histosys.cell]])


def announce_floors(layout: Layout, problems: Problems) -> None:
    """Name the modifiers that make the likelihood differ from pyhf's."""
    normsys = layout.normsys
    if not np.any(largest_ratio(normsys.hi, normsys.lo) > LARGE_FACTOR):
        return
    floored_samples = layout.cell_sample[_cells_at_risk(layout)]
    amplifiers = np.flatnonzero(_is_large(normsys) & np.isin(normsys.sample, floored_samples))
    for entries, harm in (
        (
            np.unique(normsys_roots(normsys.hi, normsys.lo, normsys.is_lognormal)[0]),
            "pyhf's polynomial for it dips below zero",
        ),
        (amplifiers, "it would blow up a yield that a histosys has taken below zero"),
    ):
        for entry in entries.tolist():
            sample = normsys.sample[entry]
            problems.notice(
                f"the normsys has hi = {normsys.hi[entry]:g} and lo = {normsys.lo[entry]:g}, and {harm}",
                "The yield stops at zero, as in ROOT. `limitflow verify` says where that differs from pyhf.",
                channel=layout.channels[layout.sample_channel[sample]],
                sample=layout.samples[sample],
                modifier=layout.parameters.names[normsys.parameter[entry]],
            )


def _is_large(normsys: NormsysTable) -> Bools:
    return (np.maximum(normsys.hi, normsys.lo) > LARGE_FACTOR) & ~normsys.is_lognormal
