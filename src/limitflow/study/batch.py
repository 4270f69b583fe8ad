"""One computation on many signal points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.threads import spread
from limitflow.study.signal_points import SignalPoint

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Outcome(Generic[Answer]):
    """A point with its result, or with the error that it met, or with neither if it has no signal."""

    point: SignalPoint
    result: Answer | None = None
    error: InputError | ComputationError | None = None

    @property
    def status(self) -> Literal["ok", "no signal", "failed"]:
        if self.error is not None:
            return "failed"
        return "no signal" if self.result is None else "ok"


def evaluate(
    points: Sequence[SignalPoint], compute: Callable[[SignalPoint], Answer], threads: int = 1
) -> Iterator[Outcome[Answer]]:
    """Yield the outcome of each point, in the order given. A point that fails does not stop the others."""

    def attempt(point: SignalPoint) -> Outcome[Answer]:
        try:
            return Outcome(point, compute(point)) if point.has_signal else Outcome(point)
        except (InputError, ComputationError) as error:
            return Outcome(point, error=error.with_traceback(None))  # the frames would keep the model alive

    return spread(attempt, points, threads)
