"""limitflow's part in the race."""

from math import inf
from pathlib import Path
from typing import Any

import numpy as np

import limitflow as lf
from benchmarks.inputs import reference, six, with_poi_bounds, workspace_file
from benchmarks.jobs import TOYS, Case, Job, clock
from limitflow.diagnostics.impacts import impacts
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import Ensemble
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.statistics import Statistic, profile_ratios

CHECKED_TOYS = 8


def prepare(name: str, folder: Path) -> Case:
    path = workspace_file(name, folder)
    model = lf.load(path)
    best, limits = lf.fit(model), _limits(model)
    written = model.layout.parameters.upper[model.poi]
    top = max(written if written < inf else 10.0, 2.0 * max(limits))
    ranking = impacts(model, refit=3, threads=1)
    released_bounds = (min(ranking.value, 0.0) - 2.0 * limits[3], top)
    released = lf.fit(lf.load(with_poi_bounds(path, released_bounds))).parameters
    leader = next(name for name, impact in ranking.impacts.items() if impact.refitted)
    nuisances = np.random.default_rng(0).permutation(sorted(ranking.impacts)).tolist()
    toys = _toys(model, limits[3], CHECKED_TOYS, keep_data=True)
    return Case(
        name=name,
        path=path,
        bins=model.bins,
        poi=ranking.poi,
        best=dict(zip(model.names, best.values.tolist(), strict=True)),
        twice_nll=best.twice_nll,
        limits=limits,
        tested_bounds=(0.0, top),
        released_bounds=released_bounds,
        released={name: estimate.value for name, estimate in released.items()},
        errors={name: released[name].error or 0.0 for name in nuisances},
        top=leader,
        top_impact=ranking.value + ranking.impacts[leader].up - released[ranking.poi].value,
        poi_error=ranking.error or limits[3] / 2.0,
        toys=toys[:, 1:],
        statistics=toys[:, 0].tolist(),
    )


def _limits(model: lf.Model) -> list[float]:
    return six(lf.limit(model, calculator="asymptotic").to_dict())


def _toys(model: lf.Model, mu: float, count: int, keep_data: bool = False) -> Any:
    """Draw from the background and the signal in turn. A two-sided statistic takes both fits of each toy."""

    def measure(data: Any, truths: Any) -> Any:
        statistic = profile_ratios(model, data, [mu], Statistic.TTILDE, truths)[0]
        return np.hstack([statistic, data]) if keep_data else statistic

    options = Calculation(threads=1)
    tested = Hypotheses(model, options)
    truths = np.array([tested.truth(0.0), tested.truth(mu)])
    return Ensemble(model, truths, measure, options, "benchmark").take(count).values


class Tool:
    """Each timed answer is held against the reference, or else against the case that the peers check."""

    def __init__(self, case: Case) -> None:
        self.case, self.model, self.reference = case, lf.load(case.path), reference(case.name)
        lf.fit(self.model)

    def load(self) -> Job:
        def run(_: int) -> Any:
            model = lf.load(self.case.path)
            return model, model.compiled

        best = np.array(list(self.case.best.values()))
        return Job(run, lambda answer: abs(self.case.fit_miss(answer[0].twice_nll(best))))

    def fit(self) -> Job:
        def check(twice_nll: float) -> float:
            above = twice_nll - self.reference.get("twice_nll", self.case.twice_nll)
            if above < -0.01:  # a lower minimum is right if pyhf's likelihood confirms it
                return 0.0 if lf.verify(self.model).agrees else inf
            return max(above, 0.0) / (0.01 if self.case.name == "3L_eRJR" else 0.002)

        return Job(lambda _: lf.fit(self.model).twice_nll, check)

    def limits(self) -> Job:
        truths = six(self.reference["limit"]) if "limit" in self.reference else self.case.limits
        if self.case.name == "sleptons":  # at its two highest limits, pyhf takes a sample below zero
            truths[4:] = self.case.limits[4:]
        return Job(
            lambda _: _limits(self.model), lambda found: max(abs(np.divide(found, truths) - 1)) / 0.005
        )

    def toys(self) -> Job:
        def run(count: int) -> Any:
            return _toys(self.model, self.case.mu, count)[:, 0]

        def check(statistics: Any) -> float:
            return inf if np.isnan(statistics).any() else self.case.toys_miss(statistics)

        return Job(run, check, total=TOYS, least=CHECKED_TOYS, shared=clock(lambda: run(1)).seconds)

    def ranking(self) -> Job:
        def run(parameters: int) -> Any:
            return impacts(self.model, refit=parameters, threads=1)

        def check(ranking: Any) -> float:
            return self.case.impact_miss(ranking.value + ranking.impacts[self.case.top].up)

        shared = clock(lambda: run(0)).seconds
        return Job(run, check, total=len(self.case.errors), least=3, shared=shared, timeout=60.0)
