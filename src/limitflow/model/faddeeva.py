"""The integral of Faddeeva's function w(z), whose real part is the Voigt profile.

Weideman (SIAM J. Numer. Anal. 31 (1994) 1497) expands w in powers of Z = (L + iz) / (L - iz):

    w(z) = 1 / (√π (L - iz)) + 2 / (L - iz)² Σ aₙ Zⁿ⁻¹

Since dZ/dz = 2iL / (L - iz)², each term can be integrated. The errors are near 1e-13.
"""

from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats

TERMS = 32
SCALE = float(np.sqrt(TERMS / np.sqrt(2.0)))  # L


def _fourier_coefficients() -> Floats:
    angles = np.pi * np.arange(1 - 2 * TERMS, 2 * TERMS) / (2 * TERMS)
    t = SCALE * np.tan(angles / 2)
    cosines = np.cos(np.outer(np.arange(1, TERMS + 1), angles))
    return np.asarray(cosines @ (np.exp(-t * t) * (SCALE**2 + t * t)) / (4 * TERMS))


COEFFICIENTS = _fourier_coefficients()  # a₁, a₂, ...


def voigt_integral(x: Any, y: Any) -> Any:
    """Return the real part of the integral of w up to x + iy, for y ≥ 0, less a constant."""
    below = SCALE + y - 1j * x
    series = np.polynomial.polynomial.polyval(
        2.0 * SCALE / below - 1.0, np.append(0.0, COEFFICIENTS / np.arange(1, TERMS + 1))
    )
    return series.imag / SCALE - np.angle(below) / np.sqrt(np.pi)
