"""The options that tests share, and that say how their p-values are calculated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from limitflow.foundation.options import Option, Progress, Threads

MAX_TOYS = 10**8

Calculator = Annotated[
    Literal["auto", "asymptotic", "toys"],
    Option("auto throws toys where the asymptotic formulae do not hold."),
]
TestStat = Annotated[
    Literal["qtilde", "q"],
    Option("qtilde stops the best fit at zero. q lets it go as low as the rates allow."),
]
Asimov = Annotated[
    Literal["post-fit", "pre-fit"], Option("The nuisance parameters behind expected results and toys.")
]
Toys = Annotated[
    int | None,
    Option("Toys per hypothesis, if any are thrown. By default, the method chooses.", within=(10, MAX_TOYS)),
]
Precision = Annotated[
    float,
    Option("Without a number of toys, the relative error of a limit at which they stop.", between=(0, 1)),
]
Seed = Annotated[int, Option("The same seed gives the same numbers.", within=(0, 2**63 - 1))]
Store = Annotated[
    Path | str | None, Option("A folder that keeps toys, so that a later call only adds to them.")
]


@dataclass(frozen=True, slots=True)
class Calculation:
    calculator: Calculator = "auto"
    test_stat: TestStat = "qtilde"
    asimov: Asimov = "post-fit"
    toys: Toys = None
    precision: Precision = 0.02
    seed: Seed = 0
    store: Store = None
    threads: Threads = None
    progress: Progress = None
