"""The Feldman-Cousins test: p-values of the profile likelihood ratio, from toys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import asin, ceil, sqrt
from typing import Annotated, Any, Literal

import numpy as np

from limitflow.engine import Box, Model, Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, check_range
from limitflow.foundation.options import Option
from limitflow.foundation.threads import spread
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import BLOCK, Ensemble, MeasuredToys, report_failures
from limitflow.inference.fisher_information import MOST_PARAMETERS
from limitflow.inference.intervals import worst_case
from limitflow.inference.statistics import at_least

Nuisances = Annotated[
    Literal["auto", "plug-in", "berger-boos", "supremum"],
    Option(
        "Their true values in Feldman-Cousins toys. auto is plug-in where that covers, and else berger-boos."
    ),
]
Beta = Annotated[
    float | None,
    Option("For berger-boos. By default, the smaller of 0.003 and (1 - cl) / 10.", between=(0, 1)),
]

_CLEAR = 3.5  # standard errors from the level, at which a p-value needs no more toys
_GROWTH = 4
#: Plug-in toys are not trusted if true nuisance parameters one standard deviation away raise the p-value by
#: this fraction of 1 - CL. In exact sums over on/off experiments, that catches the worst undercoverage.
SENSITIVITY = 0.15


def likelihood_ratios(
    model: Model, data: Floats, truths: Floats, box: Box, tested: Sequence[int]
) -> tuple[Floats, Floats]:
    """Return -2 ln of the profile likelihood ratio of the `tested` true values, and the conditional fits.

    It is inf where the true values cannot give the data, and NaN where a fit failed.
    """
    starts = np.where(box.fixed, model.start, truths)
    held = minimise(model, data, starts, box.fixing(list(tested)), search=Search.TOY)
    possible = np.isfinite(held.deviance)
    free = minimise(model, data, np.where(possible[:, None], held.parameters, starts), box, search=Search.TOY)
    return np.maximum(held.deviance - np.where(possible, free.deviance, 0.0), 0.0), held.parameters


@dataclass(frozen=True, slots=True)
class PValue:
    value: float  # with Berger and Boos' beta
    toys: int  # from all true values that were tried
    failed_data: Floats


class FeldmanCousins:
    """Tests values of one or two parameters. `nuisances` says which true values the toys get for the rest.

    With "auto" it is a plug-in test, which `safer` replaces where that would undercover.
    """

    def __init__(
        self,
        model: Model,
        tested: Sequence[int],
        box: Box,
        cl: float,
        nuisances: str,
        beta: float | None,
        options: Calculation,
    ) -> None:
        self.model, self.tested, self.box = model, tested, box
        self.nuisances, self._is_auto = "plug-in" if nuisances == "auto" else nuisances, nuisances == "auto"
        self.options, self.cl, self.alpha = options, cl, 1.0 - cl
        self.beta = min(0.003, self.alpha / 10) if beta is None else beta
        check_range("beta", self.beta, 0, self.alpha, strict=True)
        self._free = int(np.count_nonzero(~box.fixing(list(tested)).fixed))
        self._added = self.beta if nuisances == "berger-boos" and self._free else 0.0
        self.level = self.alpha - self._added  # that the toys' tail must reach
        self.toys = int(options.toys or min(BLOCK * ceil(max(4000, 500 / self.alpha) / BLOCK - 1e-6), 10**6))
        if self.toys * self.level < 5:
            raise InputError(
                f"{self.toys} toys cannot resolve a level of {cl:g}. Ask for {50 / self.level:.0f} or more."
            )

    @property
    def error(self) -> float:
        """The relative error of a p-value near the level."""
        return sqrt(self.level * (1.0 - self.level) / self.toys) / self.alpha

    def p_value(
        self, data: Floats, fit: Floats, observed: float, stream: str, *, thorough: bool = False
    ) -> PValue:
        """Return the p-value of a dataset, given its conditional `fit` and `observed` likelihood ratio.

        Unless `thorough`, toys stop once p is clearly on one side of the level. Until then, the true
        values with the largest p so far get more.
        """
        truths = fit[None]
        if self.nuisances != "plug-in":
            whole_box = self.nuisances == "supremum"
            truths = worst_case.candidates(
                self.model, data, fit, self.box, np.array(self.tested), self.beta, whole_box
            )
        return self._race(truths, observed, stream, thorough)[0]

    def safer(self, data: Floats, fits: Floats, observed: Sequence[float]) -> "FeldmanCousins | None":
        """Return the Berger-Boos test, if the choice is ours and plug-in p-values here cannot be trusted."""
        if not self._is_auto or not 0 < self._free <= MOST_PARAMETERS:
            return None
        for fit, ratio in zip(fits, observed, strict=True):
            truths = worst_case.neighbours(self.model, data, fit, self.box, np.array(self.tested))
            worst, plug_in = self._race(truths, ratio, "sensitivity", thorough=True)
            if worst.value - plug_in > SENSITIVITY * self.alpha:
                return FeldmanCousins(
                    self.model, self.tested, self.box, self.cl, "berger-boos", None, self.options
                )
        return None

    def _race(self, truths: Floats, observed: float, stream: str, thorough: bool) -> tuple[PValue, float]:
        """Return the largest p-value of the true values, and the tail of the first."""
        model, options = self.model, self.options

        def measure(toys: Floats, starts: Floats) -> Floats:
            return likelihood_ratios(model, toys, starts, self.box, self.tested)[0]

        ensembles = [Ensemble(model, truth, measure, options, stream) for truth in truths]
        taken: dict[int, MeasuredToys] = {}
        rivals, count = list(range(len(truths))), min(BLOCK, self.toys)
        while True:
            threads = options.threads if count <= BLOCK else 1  # larger samples spread their own blocks
            samples = spread(partial(Ensemble.take, count=count), [ensembles[i] for i in rivals], threads)
            taken.update(zip(rivals, samples, strict=True))
            tails = {i: _tail(taken[i].values[:, 0], observed) for i in rivals}
            p = max(tails.values())
            clear = 2 * sqrt(count) * abs(asin(sqrt(p)) - asin(sqrt(self.level))) > _CLEAR
            if count == self.toys or (clear and not thorough):
                break
            leaders = sorted(rivals, key=tails.__getitem__, reverse=True)[: ceil(len(rivals) / _GROWTH)]
            rivals, count = sorted({0, *leaders}), min(_GROWTH * count, self.toys)
        total = sum(len(toys.values) for toys in taken.values())
        failed = np.vstack([toys.failed_data for toys in taken.values()])
        return PValue(min(max(p, 0.5 / count * self.alpha) + self._added, 1.0), total, failed), tails[0]

    def summary(self, tests: Sequence[PValue]) -> dict[str, Any]:
        """Return what a result says about the toys of these tests."""
        failed = np.vstack([test.failed_data for test in tests])
        searched = worst_case.describe(self._free, self.beta, self.nuisances == "supremum")
        return {
            "nuisances": self.nuisances,
            "beta": self._added or None,
            "search": None if self.nuisances == "plug-in" else searched,
            "toys": self.toys,
            "failed_toys": len(failed),
            "failed_data": report_failures(self.model, failed, sum(test.toys for test in tests)),
        }


def _tail(values: Floats, observed: float) -> float:
    return float(at_least(values, observed).mean())
