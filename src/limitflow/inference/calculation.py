"""The options that tests share, and that say how their p-values are calculated."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option, Prior, Progress, Threads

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
TrueNuisances = Annotated[
    Literal["plug-in", "berger-boos", "supremum", "cousins-highland"],
    Option(
        "Their true values in toys: as fitted, the worst that the data or the bounds allow, or from priors."
    ),
]
Beta = Annotated[
    float | None,
    Option(
        "For berger-boos. By default 0.003, at most a tenth of 1 - cl, and 1e-8 for a significance.",
        between=(0, 1),
    ),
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
    nuisances: TrueNuisances = "plug-in"
    beta: Beta = None

    def __post_init__(self) -> None:
        check_nuisances(self.nuisances, self.beta, self.calculator)

    @property
    def is_worst_case(self) -> bool:
        return self.nuisances in ("berger-boos", "supremum")

    @property
    def chosen_calculator(self) -> str:
        return self.calculator if self.nuisances == "plug-in" else "toys"


def check_nuisances(nuisances: str, beta: float | None, calculator: str) -> None:
    if beta is not None and nuisances != "berger-boos":
        raise InputError("beta belongs to the Berger-Boos method. Choose it with nuisances, or drop beta.")
    if calculator == "asymptotic" and nuisances not in ("auto", "plug-in"):
        raise InputError(f"The treatment {nuisances} always needs toys. Set the calculator to auto or toys.")


class Priors(NamedTuple):
    """The options of a Bayesian method."""

    poi: Prior = "flat"
    nuisances: str = "flat"
    robustness: bool = False

    def refuse_unless_bayesian(self, method: str) -> None:
        given = {"prior": self.poi != "flat", "nuisance_prior": self.nuisances != "flat"}
        refuse_unused(method, ["bayes"], **given, robustness=self.robustness)


def refuse_unused(method: str, owners: Sequence[str], **is_given: bool) -> None:
    """Refuse options that are given, unless the method is one of those that they belong to."""
    for name in (name for name, given in is_given.items() if given and method not in owners):
        raise InputError(f"{name} has no effect on the method {method}. Drop it, or choose {owners[0]}.")
