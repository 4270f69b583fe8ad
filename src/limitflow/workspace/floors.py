"""Where a yield stops at zero, as in ROOT, although pyhf would let it go negative.

A large normsys does harm in two ways. Its polynomial can dip below zero. And it can blow up a yield that
a histosys has taken just below zero: a sample of 0.03 events then cancels dozens of signal events.
"""

import numpy as np

from limitflow.arrays import Bools, Floats, Ints
from limitflow.workspace.layout import Layout, Normsys
from limitflow.workspace.problems import Findings

#: A sample with a normsys factor above this stops at zero in every bin.
LARGE_FACTOR = 3.0
#: No polynomial dips below zero while both factors lie within this ratio of 1.
_HARMLESS_RATIO = 5.0


def normsys_polynomial(hi: Floats, lo: Floats) -> Floats:
    """Return c1..c6 of 1 + sum(c_k alpha^k), which meets hi^alpha and lo^-alpha smoothly at ±1."""
    log_hi, log_lo = np.log(hi), np.log(lo)
    ups = np.array([hi - 1, hi * log_hi, hi * log_hi**2])
    downs = np.array([lo - 1, lo * log_lo, lo * log_lo**2])
    polynomial = np.empty((6, hi.size))
    polynomial[0::2] = np.einsum("ij,je->ie", [[15.0, -7, 1], [-10, 10, -2], [3, -3, 1]], ups - downs) / 16
    polynomial[1::2] = np.einsum("ij,je->ie", [[24.0, -9, 1], [-24, 14, -2], [8, -5, 1]], ups + downs) / 16
    return polynomial


def normsys_roots(normsys: Normsys) -> tuple[Ints, Floats]:
    """Return the entry and the alpha of each place where a polynomial crosses zero."""
    suspects = np.flatnonzero(_ratios(normsys) > _HARMLESS_RATIO)
    if not suspects.size:
        return suspects, np.empty(0)
    coefficients = normsys_polynomial(normsys.hi[suspects], normsys.lo[suspects])
    # The roots in 1 / alpha are the eigenvalues of a companion matrix.
    companions = np.tile(np.eye(6, k=-1), (suspects.size, 1, 1))
    companions[:, 0] = -coefficients.T
    inverses = np.linalg.eigvals(companions)
    which, _ = inside = np.nonzero((inverses.imag == 0.0) & (np.abs(inverses) > 1.0))
    return suspects[which], 1.0 / inverses[inside].real


def floored_cells(layout: Layout) -> Ints:
    """Return the cells that a histosys moves and a large normsys scales, unless they start below zero."""
    scaled = np.zeros(len(layout.samples), bool)
    scaled[layout.normsys.sample[_is_large(layout.normsys)]] = True
    at_risk = np.repeat(scaled, np.diff(layout.sample_start)) & (layout.nominal >= 0.0)
    return np.unique(layout.histosys.cell[at_risk[layout.histosys.cell]])


def announce_floors(layout: Layout, findings: Findings) -> None:
    """Name the modifiers that make the likelihood differ from pyhf's."""
    normsys = layout.normsys
    if not np.any(_ratios(normsys) > LARGE_FACTOR):
        return
    floored_samples = np.searchsorted(layout.sample_start, floored_cells(layout), "right") - 1
    amplifiers = np.flatnonzero(_is_large(normsys) & np.isin(normsys.sample, floored_samples))
    for entries, harm in (
        (np.unique(normsys_roots(normsys)[0]), "pyhf's polynomial for it dips below zero"),
        (amplifiers, "it would blow up a yield that a histosys has taken below zero"),
    ):
        for entry in entries.tolist():
            sample = normsys.sample[entry]
            findings.notice(
                f"the normsys has hi = {normsys.hi[entry]:g} and lo = {normsys.lo[entry]:g}, and {harm}",
                "The yield stops at zero, as in ROOT. `limitflow verify` says where that differs from pyhf.",
                channel=layout.channels[layout.sample_channel[sample]],
                sample=layout.samples[sample],
                modifier=layout.parameters.names[normsys.parameter[entry]],
            )


def _is_large(normsys: Normsys) -> Bools:
    return np.maximum(normsys.hi, normsys.lo) > LARGE_FACTOR


def _ratios(normsys: Normsys) -> Floats:
    return np.maximum(np.maximum(normsys.hi, normsys.lo), 1.0 / np.minimum(normsys.hi, normsys.lo))
