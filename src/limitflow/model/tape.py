"""Formulas as data: a list of *nodes*, each one operation on one or two earlier *values*.

The values are the inputs, and then the nodes. Formulas share their common parts. The functions here are the
definitions, and `engine/kernels/operations.py` has the same with their derivatives.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import scipy

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.model.faddeeva import voigt_integral


class Operation(IntEnum):
    CONSTANT = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    POWER = 5
    MAX = 6
    GREATER = 7
    AT_LEAST = 8
    EQUAL = 9
    ONLY_IF = 10  # the first value where the second is true. Elsewhere 0, even in the place of a NaN
    ATAN2 = 11
    VOIGT = 12  # see `voigt_integral`
    # These take one value.
    EXP = 13
    LOG = 14
    ERF = 15
    FLOOR = 16
    SIN = 17
    COS = 18
    ASIN = 19
    TANH = 20


FUNCTIONS: dict[int, Callable[[Any, Any], Any]] = {
    Operation.ADD: np.add,
    Operation.SUBTRACT: np.subtract,
    Operation.MULTIPLY: np.multiply,
    Operation.DIVIDE: np.divide,
    Operation.POWER: np.power,
    Operation.MAX: np.maximum,
    Operation.GREATER: lambda a, b: 1.0 * (a > b),
    Operation.AT_LEAST: lambda a, b: 1.0 * (a >= b),
    Operation.EQUAL: lambda a, b: 1.0 * (a == b),
    Operation.ONLY_IF: lambda a, b: np.where(b != 0.0, a, 0.0),
    Operation.ATAN2: np.arctan2,
    Operation.VOIGT: voigt_integral,
    Operation.EXP: lambda a, _: np.exp(a),
    Operation.LOG: lambda a, _: np.log(a),
    Operation.ERF: lambda a, _: scipy.special.erf(a),
    Operation.FLOOR: lambda a, _: np.floor(a),
    Operation.SIN: lambda a, _: np.sin(a),
    Operation.COS: lambda a, _: np.cos(a),
    Operation.ASIN: lambda a, _: np.arcsin(a),
    Operation.TANH: lambda a, _: np.tanh(a),
}


@dataclass(frozen=True, slots=True)
class Tape:
    """One entry per node. An operation on one value has it on both sides."""

    operation: Ints
    left: Ints
    right: Ints
    number: Floats  # of a constant

    def values(self, inputs: Floats | Sequence[Any]) -> list[Any]:
        """Return all values. Inputs may be arrays."""
        values = list(inputs)
        with np.errstate(all="ignore"):
            for operation, left, right, number in zip(
                self.operation.tolist(), self.left.tolist(), self.right.tolist(), self.number, strict=True
            ):
                values.append(FUNCTIONS[operation](values[left], values[right]) if operation else number)
        return values

    def needed_for(self, outputs: Ints, inputs: int) -> Bools:
        """Say on which of the inputs these values depend."""
        return self._needed(outputs, inputs)[:inputs]

    def _needed(self, outputs: Ints, inputs: int) -> Bools:
        needed, left, right = (
            [False] * (inputs + self.operation.size),
            self.left.tolist(),
            self.right.tolist(),
        )
        for value in np.ravel(outputs).tolist():
            needed[value] = True
        for node in np.flatnonzero(self.operation)[::-1].tolist():
            if needed[inputs + node]:
                needed[left[node]] = needed[right[node]] = True
        return np.array(needed, bool)

    def pruned(self, outputs: Ints, inputs: int) -> tuple["Tape", Ints]:
        """Return only the nodes that these values need, and the new index of each value."""
        needed = self._needed(outputs, inputs)
        needed[:inputs] = True
        index, kept = np.cumsum(needed) - 1, needed[inputs:]
        left, right = (np.where(self.operation > 0, index[own], 0)[kept] for own in (self.left, self.right))
        return Tape(self.operation[kept], left, right, self.number[kept]), index

    def given(self, numbers: Mapping[int, float], inputs: int) -> tuple["Tape", Ints]:
        """Return the tape in which some inputs are constants, and the new index of each value."""
        builder = TapeBuilder(inputs)
        index = [builder.constant(numbers[k]) if k in numbers else k for k in range(inputs)]
        columns = (self.operation, self.left, self.right, self.number)
        for operation, left, right, number in zip(*(own.tolist() for own in columns), strict=True):
            index.append(
                builder.apply(operation, index[left], index[right]) if operation else builder.constant(number)
            )
        return builder.tape(), np.array(index)

    def dependents(self, inputs: int) -> list[list[int]]:
        """Return for each input the nodes that depend on it, in order."""
        if not self.operation.size:
            return [[]] * inputs
        sources = [frozenset([index]) for index in range(inputs)]
        found: list[list[int]] = [[] for _ in range(inputs)]
        rows = zip(self.operation.tolist(), self.left.tolist(), self.right.tolist(), strict=True)
        for node, (operation, left, right) in enumerate(rows):
            sources.append(sources[left] | sources[right] if operation else frozenset())
            for index in sources[-1]:
                found[index].append(node)
        return found


class TapeBuilder:
    """Each method returns the index of a value. What is constant is worked out at once."""

    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.constants: dict[int, float] = {}  # by index
        self._nodes: dict[tuple[int, int, int, float], int] = {}

    def constant(self, number: float) -> int:
        index = self._node(Operation.CONSTANT, 0, 0, number)
        self.constants[index] = number
        return index

    def apply(self, operation: Operation, left: int, right: int | None = None) -> int:
        right = left if right is None else right
        a, b = self.constants.get(left), self.constants.get(right)
        if a is None and b is None:
            return self._node(operation, left, right, 0.0)
        if a is not None and b is not None:
            with np.errstate(all="ignore"):
                return self.constant(float(FUNCTIONS[operation](np.float64(a), np.float64(b))))
        match operation, a, b:
            case Operation.ONLY_IF, _, float():
                return left if b else right
            case (Operation.ADD, 0.0, _) | (Operation.MULTIPLY, 1.0, _):
                return right
            case (Operation.ADD | Operation.SUBTRACT, _, 0.0) | (
                Operation.MULTIPLY | Operation.POWER,
                _,
                1.0,
            ):
                return left
            case Operation.POWER, _, 2.0:
                return self._node(Operation.MULTIPLY, left, left, 0.0)
        return self._node(operation, left, right, 0.0)

    def negative(self, value: int) -> int:
        return self.apply(Operation.SUBTRACT, self.constant(0.0), value)

    def total(self, terms: Sequence[int]) -> int:
        """Add in pairs, so that each parameter of a long sum enters few nodes."""
        if len(terms) <= 1:
            return terms[0] if terms else self.constant(0.0)
        half = len(terms) // 2
        return self.apply(Operation.ADD, self.total(terms[:half]), self.total(terms[half:]))

    def tape(self) -> Tape:
        operation, left, right, number = np.array(list(self._nodes), float).reshape(-1, 4).T
        return Tape(operation.astype(np.int64), left.astype(np.int64), right.astype(np.int64), number)

    def _node(self, operation: Operation, left: int, right: int, number: float) -> int:
        return self._nodes.setdefault((operation, left, right, number), self.inputs + len(self._nodes))
