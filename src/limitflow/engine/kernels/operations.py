"""The operations of `model/tape.py`, with their derivatives."""

from math import erf, pi

import numpy as np

from limitflow.engine.kernels.jit import kernel
from limitflow.model.faddeeva import COEFFICIENTS, SCALE, TERMS
from limitflow.model.tape import Operation

#: A root's slope is infinite at zero. It is taken this far from there.
NEAR_ZERO = 1e-12
ERF_IS_FLAT = 6.0

#: f(a, b), its slopes in a and b, and its curvatures in aa, ab and bb.
Expansion = tuple[float, float, float, float, float, float]


@kernel
def expand(operation: int, a: float, b: float) -> Expansion:
    if operation == Operation.MULTIPLY:
        return a * b, b, a, 0.0, 1.0, 0.0
    if operation == Operation.ADD:
        return a + b, 1.0, 1.0, 0.0, 0.0, 0.0
    if operation == Operation.SUBTRACT:
        return a - b, 1.0, -1.0, 0.0, 0.0, 0.0
    if operation == Operation.DIVIDE:
        f = a / b
        return f, 1.0 / b, -f / b, 0.0, -1.0 / (b * b), 2.0 * f / (b * b)
    if operation == Operation.POWER:
        return _power(a, b)
    if operation == Operation.MAX:
        return np.maximum(a, b), 1.0 * (a >= b), 1.0 * (a < b), 0.0, 0.0, 0.0
    if operation == Operation.ONLY_IF:
        return a if b != 0.0 else 0.0, 1.0 * (b != 0.0), 0.0, 0.0, 0.0, 0.0
    if operation == Operation.ATAN2:
        r = a * a + b * b
        twist = 2.0 * a * b / (r * r)
        return np.arctan2(a, b), b / r, -a / r, -twist, (a * a - b * b) / (r * r), twist
    if operation == Operation.VOIGT:
        return _voigt(a, b)
    if operation < Operation.EXP:
        is_true = (
            a > b if operation == Operation.GREATER else a >= b if operation == Operation.AT_LEAST else a == b
        )
        return 1.0 * is_true, 0.0, 0.0, 0.0, 0.0, 0.0
    f, slope, curvature = _of_one_value(operation, a)
    return f, slope, 0.0, curvature, 0.0, 0.0


@kernel
def _power(a: float, b: float) -> Expansion:
    f = base_power = np.power(a, b)
    base = a
    if abs(a) < NEAR_ZERO:
        base, base_power = NEAR_ZERO, np.power(NEAR_ZERO, b)
    lower, logarithm = base_power / base, np.log(abs(base))
    mixed = lower * (1.0 + b * logarithm)
    return f, b * lower, f * logarithm, b * (b - 1.0) * lower / base, mixed, f * logarithm * logarithm


@kernel
def _voigt(x: float, y: float) -> Expansion:
    """The integral's derivative is w, and w' = 2i / √π - 2zw."""
    below = complex(SCALE + y, -x)
    inverse = below.conjugate() * (1.0 / (x * x + below.real * below.real))
    ratio, series, integrated = 2.0 * SCALE * inverse - 1.0, 0j, 0j
    for n in range(TERMS, 0, -1):
        series = series * ratio + COEFFICIENTS[n - 1]
        integrated = (integrated + COEFFICIENTS[n - 1] / n) * ratio
    w = inverse * (1.0 / np.sqrt(pi) + 2.0 * inverse * series)
    slope = 2j / np.sqrt(pi) - 2.0 * complex(x, y) * w
    value = integrated.imag / SCALE + np.arctan2(x, below.real) / np.sqrt(pi)
    return value, w.real, -w.imag, slope.real, -slope.imag, -slope.real


@kernel
def _of_one_value(operation: int, a: float) -> tuple[float, float, float]:
    if operation == Operation.EXP:
        f = np.exp(a)
        return f, f, f
    if operation == Operation.LOG:
        return np.log(a), 1.0 / a, -1.0 / (a * a)
    if operation == Operation.ERF:
        if abs(a) > ERF_IS_FLAT:  # as in most bins of a narrow peak
            return np.sign(a), 0.0, 0.0
        slope = 2.0 / np.sqrt(pi) * np.exp(-a * a)
        return erf(a), slope, -2.0 * a * slope
    if operation == Operation.SIN:
        return np.sin(a), np.cos(a), -np.sin(a)
    if operation == Operation.COS:
        return np.cos(a), -np.sin(a), -np.cos(a)
    if operation == Operation.ASIN:
        slope = 1.0 / np.sqrt(max(1.0 - a * a, NEAR_ZERO))
        return np.arcsin(a), slope, a * slope**3
    if operation == Operation.TANH:
        f = np.tanh(a)
        return f, 1.0 - f * f, -2.0 * f * (1.0 - f * f)
    return np.floor(a), 0.0, 0.0
