"""What is asked of one file of events. Each answer is a histogram, with an underflow and an overflow."""

from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Fill:
    tree: str
    selections: tuple[str, ...]
    weights: tuple[str, ...]
    observable: str
    edges: tuple[float, ...]
    label: str = field(default="", compare=False, repr=False)  # for people who open the filled file

    @property
    def formulas(self) -> tuple[str, ...]:
        return (*self.selections, *self.weights, self.observable)


@dataclass(frozen=True, slots=True)
class Overlap:
    """Counts for each of these channels the events that another one has too."""

    tree: str
    fills: tuple[Fill, ...]
    label = "overlap"

    @property
    def edges(self) -> tuple[float, ...]:
        return tuple(map(float, range(len(self.fills) + 1)))

    @property
    def formulas(self) -> tuple[str, ...]:
        return tuple(text for own in self.fills for text in own.formulas)


@dataclass(frozen=True, slots=True)
class SumOfWeights:
    """Names a histogram, one of its bins as in `cutflow[1]`, a TParameter, or a branch as in `Runs/sumw`."""

    name: str
    edges, label = (0.0, 1.0), "sum_of_weights"


Request: TypeAlias = Fill | Overlap | SumOfWeights
