"""The Neyman construction: p-values of the profile likelihood ratio, from toys."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import asin, ceil, log, sqrt
from typing import Annotated, Any, Literal

import numpy as np

from limitflow.engine import Box, Model, Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators import worst_case
from limitflow.inference.calculators.prior_predictive import PriorPredictive
from limitflow.inference.calculators.toys import BLOCK, Ensemble, MeasuredToys, ToySource, report_failures
from limitflow.inference.fisher_information import MOST_PARAMETERS
from limitflow.inference.normal import z_value
from limitflow.inference.statistics import at_least

Nuisances = Annotated[
    Literal["auto", "plug-in", "berger-boos", "supremum", "cousins-highland"],
    Option("Their true values in toys. auto is plug-in where that covers, and else berger-boos."),
]

_CLEAR = 3.5  # standard errors from the level, at which a p-value needs no more toys
#: Plug-in toys are not trusted if true nuisance parameters one standard deviation away raise the p-value by
#: this fraction of 1 - CL. In exact sums over on/off experiments, that catches the worst undercoverage.
SENSITIVITY = 0.15


def likelihood_ratios(
    model: Model, data: Floats, truths: Floats, box: Box, tested: Sequence[int], side: int = 0
) -> tuple[Floats, Floats]:
    """Return -2 ln of the profile likelihood ratio of the `tested` true values, and the conditional fits.

    It is inf where the true values cannot give the data, and NaN where a fit failed. A test for the upper
    end has the `side` 1, and counts only best fits below the true value. For the lower end it is -1.
    """
    starts = np.where(box.fixed, model.start, truths)
    held = minimise(model, data, starts, box.fixing(list(tested)), search=Search.TOY)
    possible = np.isfinite(held.deviance)
    free = minimise(model, data, np.where(possible[:, None], held.parameters, starts), box, search=Search.TOY)
    ratios = np.maximum(held.deviance - np.where(possible, free.deviance, 0.0), 0.0)
    is_beyond = side * (free.parameters - starts)[:, tested[0]] > 0.0
    return np.where(is_beyond & ~np.isnan(ratios), 0.0, ratios), held.parameters


@dataclass(frozen=True, slots=True)
class PValue:
    value: float  # with Berger and Boos' beta
    toys: int  # from all true values that were tried
    failed_data: Floats


class Construction:
    """Tests values of some parameters. `nuisances` says which true values the toys get for the rest.

    With "auto" it is a plug-in test, which `safer` replaces where that would undercover. Without a `side`,
    the ordering is Feldman and Cousins'. `configurations` turns a conditional fit into the true values to
    try.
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
        *,
        side: int = 0,
        configurations: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.model, self.tested, self.box, self.side = model, tested, box, side
        self.nuisances, self._is_auto = "plug-in" if nuisances == "auto" else nuisances, nuisances == "auto"
        self.options, self.alpha, self._configurations = options, 1.0 - cl, configurations
        self.beta = worst_case.settled_beta(beta, self.alpha)
        self._free = int(np.count_nonzero(~box.fixing(list(tested)).fixed))
        self.toys = int(options.toys or min(BLOCK * ceil(max(4000, 500 / self.alpha) / BLOCK - 1e-6), 10**6))
        if self.toys * self.level < 5:
            raise InputError(
                f"{self.toys} toys cannot resolve a level of {cl:g}. Ask for {50 / self.level:.0f} or more."
            )

    @property
    def _added(self) -> float:
        return self.beta if self.nuisances == "berger-boos" and self._free else 0.0

    @property
    def level(self) -> float:
        """What the toys' tail must reach."""
        return self.alpha - self._added

    @property
    def critical_root(self) -> float:
        """The root of the ratio at which Wilks' theorem would end the interval."""
        return z_value(log(self.alpha if self.side else self.alpha / 2))

    @property
    def error(self) -> float:
        """The relative error of a p-value near the level."""
        return sqrt(self.level * (1.0 - self.level) / self.toys) / self.alpha

    def ratios(self, data: Floats, truths: Floats) -> tuple[Floats, Floats]:
        return likelihood_ratios(self.model, data, truths, self.box, self.tested, self.side)

    def p_value(
        self, data: Floats, fit: Floats, observed: float, stream: str, *, thorough: bool = False
    ) -> PValue:
        """Return the p-value of a dataset, given its conditional `fit` and `observed` likelihood ratio.

        Unless `thorough`, toys stop once p is clearly on one side of the level. Until then, the true
        values with the largest p so far get more.
        """
        truths, source = fit[None], None
        if self._configurations:
            truths = self._configurations(fit)
        elif self.nuisances == "cousins-highland":
            source = PriorPredictive(self.model.with_data(data), self.tested)
            truths = source.centred(fit, self.box.fixing(list(self.tested)))[None]
        elif self.nuisances != "plug-in":
            whole_box = self.nuisances == "supremum"
            truths = worst_case.candidates(
                self.model, data, fit, self.box, np.array(self.tested), self.beta, whole_box
            )
        return self._race(truths, observed, stream, thorough, source)[0]

    def safer(self, data: Floats, fits: Floats, observed: Sequence[float]) -> "Construction | None":
        """Return the Berger-Boos test, if the choice is ours and plug-in p-values here cannot be trusted."""
        if not self._is_auto or not 0 < self._free <= MOST_PARAMETERS:
            return None
        for fit, ratio in zip(fits, observed, strict=True):
            truths = worst_case.neighbours(self.model, data, fit, self.box, np.array(self.tested))
            worst, plug_in = self._race(truths, ratio, "sensitivity", thorough=True)
            if worst.value - plug_in > SENSITIVITY * self.alpha:
                return self.with_berger_boos()
        return None

    def with_berger_boos(self) -> "Construction":
        other = copy.copy(self)
        other.nuisances, other._is_auto = "berger-boos", False
        return other

    def _race(
        self, truths: Floats, observed: float, stream: str, thorough: bool, source: ToySource | None = None
    ) -> tuple[PValue, float]:
        """Return the largest p-value of the true values, and the tail of the first."""
        model, options, source = self.model, self.options, source or ToySource(self.model)

        def measure(toys: Floats, starts: Floats) -> Floats:
            return self.ratios(source.as_fitted(toys), starts)[0]

        ensembles = [Ensemble(model, truth, measure, options, stream, source=source) for truth in truths]
        taken: dict[int, MeasuredToys] = {}

        def tail(count: int, rival: int) -> float:
            taken[rival] = ensembles[rival].take(count)
            return float(at_least(taken[rival].values[:, 0], observed).mean())

        def unless_clear(tails: list[float], count: int) -> list[float] | None:
            distance = 2 * sqrt(count) * abs(asin(sqrt(max(tails))) - asin(sqrt(self.level)))
            return tails if thorough or distance <= _CLEAR else None

        tails = worst_case.race(tail, len(truths), self.toys, options.threads, unless_clear)
        p = max(*tails.values(), 0.5 / len(taken[0].values) * self.alpha)
        total = sum(len(toys.values) for toys in taken.values())
        failed = np.vstack([taken[rival].failed_data for rival in sorted(taken)])
        return PValue(min(p + self._added, 1.0), total, failed), tails[0]

    def summary(self, tests: Sequence[PValue]) -> dict[str, Any]:
        """Return what a result says about the toys of these tests."""
        failed = np.vstack([np.empty((0, self.model.data.size)), *(test.failed_data for test in tests)])
        searched = worst_case.describe(self._free, self.beta, self.nuisances == "supremum")
        return {
            "nuisances": self.nuisances,
            "beta": self._added or None,
            "search": searched if self.nuisances in ("berger-boos", "supremum") else None,
            "toys": self.toys,
            "failed_toys": len(failed),
            "failed_data": report_failures(self.model, failed, sum(test.toys for test in tests)),
        }
