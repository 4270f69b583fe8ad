"""The tail of the normal distribution, in logarithms, since p-values underflow long before Z does.

Importing `scipy.special` takes as long as a hundred limits, so the standard library serves while it can.
"""

from math import erfc, exp, log, sqrt
from statistics import NormalDist

import scipy

#: The expected band, from the lowest limit to the highest, in standard deviations.
BAND = (-2, -1, 0, 1, 2)
BANDS = {"sigma": BAND, "percent": tuple(map(NormalDist().inv_cdf, (0.025, 0.16, 0.5, 0.84, 0.975)))}


def log_tail(z: float) -> float:
    """Return ln P(Z > z)."""
    return log(0.5 * erfc(z / sqrt(2.0))) if z < 30.0 else float(scipy.special.log_ndtr(-z))


def tail(z: float) -> float:
    return exp(log_tail(z))


def z_value(log_p: float) -> float:
    """Return the Z whose upper tail is exp(log_p)."""
    if -600.0 < log_p < -1e-15:
        return -NormalDist().inv_cdf(exp(log_p))
    return -float(scipy.special.ndtri_exp(min(log_p, 0.0)))
