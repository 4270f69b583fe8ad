"""ROOT's ways to interpolate, as formulas. The kernels have the two that HistFactory uses by default."""

from collections.abc import Iterable
from enum import Enum
from math import log
from typing import NamedTuple

import numpy as np

from limitflow.foundation.errors import InputError
from limitflow.model.formula_words import spelled
from limitflow.model.interpolation import normsys_polynomial


class Interpolation(Enum):
    """By ROOT's code for histograms."""

    LINEAR = 0
    EXPONENTIAL = 1
    PARABOLIC = 2
    POLYNOMIAL_LINEAR = 4  # pyhf's histosys
    POLYNOMIAL_EXPONENTIAL = 5  # pyhf's normsys
    POLYNOMIAL_LINEAR_FACTOR = 6


class Varied(NamedTuple):
    """What one parameter makes of one number at ±1."""

    interpolation: Interpolation
    parameter: str
    up: float
    down: float


def interpolated(nominal: float, variations: Iterable[Varied]) -> str:
    """Return the formula of a number that is never negative. In ROOT, each factor acts on all before it."""
    total, is_sum = repr(float(nominal)), False
    for interpolation, parameter, up, down in variations:
        if up == down == nominal:
            continue
        alpha = spelled(parameter)
        if interpolation.value in (0, 2, 4):
            total, is_sum = f"{total} + {_shift(interpolation, alpha, up - nominal, nominal - down)}", True
            continue
        if nominal == 0.0 or (interpolation.value != 6 and min(up / nominal, down / nominal) <= 0.0):
            raise InputError(
                f"'{parameter}' interpolates ratios, but one is not positive. Choose a linear code."
            )
        factor = _factor(interpolation, alpha, up / nominal, down / nominal)
        total, is_sum = f"({total}) * {factor}" if is_sum else f"{total} * {factor}", False
    return f"max({total}, 0)"


def smooth_shift(alpha: str, up: float, down: float, width: float = 1.0) -> str:
    """Return the formula of `histosys_shift`."""
    x = alpha if width == 1.0 else f"({alpha} / {float(width)!r})"
    smooth_abs = f"({x}**2 * (15 + {x}**2 * (3 * {x}**2 - 10)) / 8 if {x}**2 < 1 else abs({x}))"
    even = f" + {float((up - down) / 2 * width)!r} * {smooth_abs}" if abs(up - down) > 1e-14 * abs(up) else ""
    return f"{float((up + down) / 2)!r} * {alpha}{even}"


def _shift(interpolation: Interpolation, alpha: str, up: float, down: float) -> str:
    if interpolation is Interpolation.LINEAR:
        return f"{float(down)!r} * {alpha} + {float(up - down)!r} * max({alpha}, 0)"
    if interpolation is Interpolation.PARABOLIC:
        square = f"({alpha}**2 if {alpha}**2 < 1 else 2 * abs({alpha}) - 1)"
        return f"{float((up + down) / 2)!r} * {alpha} + {float((up - down) / 2)!r} * {square}"
    return smooth_shift(alpha, up, down)


def _factor(interpolation: Interpolation, alpha: str, hi: float, lo: float) -> str:
    if interpolation is Interpolation.POLYNOMIAL_LINEAR_FACTOR:
        return f"(1 + {smooth_shift(alpha, hi - 1.0, 1.0 - lo)})"
    exponential = f"exp({_shift(Interpolation.LINEAR, alpha, log(hi), -log(lo))})"
    if interpolation is Interpolation.EXPONENTIAL:
        return exponential
    coefficients = normsys_polynomial(np.array([hi]), np.array([lo]))[:, 0].tolist()
    polynomial = " + ".join(f"{own!r} * {alpha}**{power}" for power, own in enumerate(coefficients, start=1))
    return f"(1 + {polynomial} if {alpha}**2 < 1 else {exponential})"
