"""Bayesian limits on the benchmark workspaces: their time, and whether their errors are honest."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.inputs import benchmark
from benchmarks.race import Race
from benchmarks.tables import Row, Table, checked, duration, row
from benchmarks.timing import isolated, timed

MODELS = ("sbottom", "3L_eRJR", "1Lbb", "ttZ_3l", "tHu", "sleptons", "3L_offshell", "wide")
SEEDS = 20


def limits(race: Race) -> Iterator[Table]:
    header = ("Model", "Time", "Observed", "Its error", "Largest error in the band", "Checked by")
    yield Table("Bayesian limits", header, [row(name, isolated, _limit, name) for name in MODELS])


def seeds(race: Race) -> Iterator[Table]:
    header = ("Model", "Mean limit", "Scatter", "Quoted error", "Checked by")
    yield Table(f"Over {SEEDS} seeds", header, [row(name, isolated, _scatter, name) for name in MODELS])


def _model(name: str) -> Any:
    import limitflow as lf

    logging.getLogger("limitflow").setLevel(logging.ERROR)
    model = lf.load(benchmark(name))
    lf.fit(model)
    return model


def _limit(name: str) -> Row:
    import limitflow as lf

    model = _model(name)
    run = timed(lambda: lf.limit(model, method="bayes"))
    found = run.answer
    errors = found.observed_error / found.observed, max(np.divide(found.expected_error, found.expected))
    mixed = checked(found.sampling.r_hat < 1.2, f"R̂ = {found.sampling.r_hat:.2f}")
    return [duration(run.seconds), f"{found.observed:.4g}", *(f"{own:.1%}" for own in errors), mixed]


def _scatter(name: str) -> Row:
    from limitflow.foundation.threads import spread
    from limitflow.inference.bayes.posterior import posterior_of
    from limitflow.inference.bayes.upper_limit import observed_precision
    from limitflow.inference.calculation import Calculation, Priors
    from limitflow.inference.hypotheses import Hypotheses

    model = _model(name)

    def observed(seed: int) -> tuple[float, float]:
        tested = Hypotheses(model, Calculation(seed=seed))
        found = posterior_of(tested, [0.95], Priors(), observed_precision(tested))
        return found.ends[0], found.errors[0]

    values, errors = np.transpose(list(spread(observed, range(SEEDS), None)))
    scatter, quoted = values.std(ddof=1) / values.mean(), np.sqrt(np.mean(errors**2)) / values.mean()
    return [f"{values.mean():.4g}", f"{scatter:.2%}", f"{quoted:.2%}", checked(scatter < 1.5 * quoted, "χ²")]
