"""Arithmetic on arrays whose items are numbers or, as integers, values on a tape."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from limitflow.foundation.arrays import Ints
from limitflow.model.tape import FUNCTIONS, Operation, TapeBuilder

Values: TypeAlias = NDArray[Any]


def is_on_tape(values: Values) -> bool:
    return np.asarray(values).dtype.kind == "i"


class Arithmetic:
    """What is known already is worked out by NumPy, and only the rest goes on the tape."""

    def __init__(self, builder: TapeBuilder | None = None) -> None:
        self._builder = builder or TapeBuilder(0)

    def apply(self, operation: Operation, left: Values, right: Values) -> Values:
        if not (is_on_tape(left) or is_on_tape(right)):
            with np.errstate(all="ignore"):
                return np.asarray(FUNCTIONS[operation](np.asarray(left), np.asarray(right)), float)
        if operation is Operation.POWER and not is_on_tape(left) and np.all(np.asarray(left) > 0.0):
            exponent = self.apply(Operation.MULTIPLY, np.log(left), right)  # a third of the time
            return self.apply(Operation.EXP, exponent, exponent)
        a, b = np.broadcast_arrays(self.on_tape(left), self.on_tape(right))
        pairs = zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
        return np.array([self._builder.apply(operation, *pair) for pair in pairs]).reshape(a.shape)

    def sums(self, terms: Values, starts: Ints) -> Values:
        """Add up the runs that begin at `starts`, along the last axis."""
        if not is_on_tape(terms):
            return np.asarray(np.add.reduceat(terms, starts, axis=-1))
        return np.array([self._builder.total(own.tolist()) for own in np.split(terms, starts[1:])])

    def on_tape(self, values: Values) -> Ints:
        if is_on_tape(values):
            return values
        return np.array(list(map(self._builder.constant, np.ravel(values).tolist()))).reshape(
            np.shape(values)
        )
