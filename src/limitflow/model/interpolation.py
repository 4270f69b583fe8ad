"""How a variation acts between its nominal value and its values at ±1σ, in plain NumPy.

These are the definitions. `engine/kernels/interpolation.py` has the same functions with their derivatives.
"""

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints

#: No `normsys_polynomial` dips below zero while both factors lie within this ratio of 1.
HARMLESS_RATIO = 5.0
#: A lognormal blends its two sides up to this α.
LOGNORMAL_WIDTH = 0.5


def histosys_shift(alpha: Floats, up: Floats, down: Floats, width: Floats | float = 1.0) -> Floats:
    """Return the shift of a yield by pyhf's code 4p, where `up` is hi - nominal and `down` nominal - lo.

    Beyond ±width the shift is linear. Within, a polynomial rounds off the corner of |α|.
    """
    x = alpha / width
    polynomial = width * (15.0 * x**2 - 10.0 * x**4 + 3.0 * x**6) / 8.0
    smooth_abs = np.where(np.abs(x) < 1.0, polynomial, np.abs(alpha))
    return (up + down) / 2 * alpha + (up - down) / 2 * smooth_abs


def lognormal_factor(alpha: Floats, hi: Floats, lo: Floats) -> Floats:
    """Return Combine's lnN, whose logarithm moves like a histosys."""
    return np.exp(histosys_shift(alpha, np.log(hi), -np.log(lo), LOGNORMAL_WIDTH))


def normsys_factor(alpha: Floats, hi: Floats, lo: Floats) -> Floats:
    """Return the factor by pyhf's code 4, but never below zero. Beyond ±1 it is exponential."""
    inside = 1.0 + np.sum(normsys_polynomial(hi, lo) * alpha ** np.arange(1, 7)[:, None], axis=0)
    outside = np.where(alpha > 0.0, hi, lo) ** np.abs(alpha)
    return np.where(np.abs(alpha) < 1.0, np.maximum(inside, 0.0), outside)


def normsys_polynomial(hi: Floats, lo: Floats) -> Floats:
    """Return c1..c6 of 1 + sum(c_k alpha^k), which meets hi^alpha and lo^-alpha smoothly at ±1."""
    log_hi, log_lo = np.log(hi), np.log(lo)
    ups = np.array([hi - 1, hi * log_hi, hi * log_hi**2])
    downs = np.array([lo - 1, lo * log_lo, lo * log_lo**2])
    polynomial = np.empty((6, hi.size))
    polynomial[0::2] = np.einsum("ij,je->ie", [[15.0, -7, 1], [-10, 10, -2], [3, -3, 1]], ups - downs) / 16
    polynomial[1::2] = np.einsum("ij,je->ie", [[24.0, -9, 1], [-24, 14, -2], [8, -5, 1]], ups + downs) / 16
    return polynomial


def normsys_roots(hi: Floats, lo: Floats, is_lognormal: Bools) -> tuple[Ints, Floats]:
    """Return the entry and the alpha of each place where a polynomial crosses zero."""
    suspects = np.flatnonzero((largest_ratio(hi, lo) > HARMLESS_RATIO) & ~is_lognormal)
    if not suspects.size:
        return suspects, np.empty(0)
    # The roots in 1 / alpha are the eigenvalues of a companion matrix.
    companions = np.tile(np.eye(6, k=-1), (suspects.size, 1, 1))
    companions[:, 0] = -normsys_polynomial(hi[suspects], lo[suspects]).T
    inverses = np.linalg.eigvals(companions)
    which, _ = inside = np.nonzero((inverses.imag == 0.0) & (np.abs(inverses) > 1.0))
    return suspects[which], 1.0 / inverses[inside].real


def largest_ratio(hi: Floats, lo: Floats) -> Floats:
    """Return how far a normsys scales a yield at ±1σ, up or down, as a factor of at least 1."""
    return np.maximum(np.maximum(hi, lo), 1.0 / np.minimum(hi, lo))
