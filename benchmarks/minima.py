"""Whether random starts find a lower minimum than the fits behind our results."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

import limitflow as lf
from benchmarks.inputs import benchmark
from benchmarks.random_models import rugged
from benchmarks.tables import Table, checked
from limitflow.engine import Minima, Search
from limitflow.foundation.threads import spread
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators import asymptotic
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import BAND
from limitflow.inference.statistics import Statistic, profile_ratios

STARTS = 200
#: These models played no part in choosing the search's thresholds.
SEEDS = range(1_000_000, 1_002_000)


def minima(_: object) -> Iterator[Table]:
    logging.getLogger("limitflow").setLevel(logging.ERROR)
    gains = np.concatenate(list(spread(lambda seed: gains_on_results(lf.load(rugged(seed))), SEEDS, None)))
    random_toys = np.concatenate(
        list(spread(lambda s: toy_errors(lf.load(rugged(s)), 20), SEEDS[:1000], None))
    )
    sleptons = lf.load(benchmark("sleptons"))
    real_toys = np.concatenate(list(spread(lambda s: toy_errors(sleptons, 250, 40, s), range(4), None)))
    rows = [
        _row(f"Fits behind the results of {len(SEEDS):,} random models", gains, 0.01, 0.0),
        _row("q̃ in toys of 1,000 of them", random_toys, 0.1, 0.001),
        _row("q̃ in toys of sleptons, against 40 starts", real_toys, 0.1, 0.01),
    ]
    yield Table(f"Against {STARTS} random starts", ("Work", "Checked", "Off", "Largest", "Allowed"), rows)


def _row(label: str, errors: Any, tolerance: float, allowed: float) -> list[str]:
    off = int(np.count_nonzero(~(np.abs(errors) <= tolerance)))
    verdict = checked(off <= allowed * errors.size, f"{allowed:.1%}")
    return [label, f"{errors.size:,}", f"{off} by over {tolerance:g}", f"{np.abs(errors).max():.2g}", verdict]


def gains_on_results(model: lf.Model, starts: int = STARTS) -> list[float]:
    """Return what random starts gain on each fit behind the best fit, MINOS, Z and the six limits."""
    best, tested = lf.fit(model, minos=["mu"]), Hypotheses(model, Calculation())
    claims = [
        (model.data, None, best.deviance),
        (model.data, 0.0, best.deviance + tested.discovery_statistic()),
    ]
    claims += [
        (model.data, end, best.deviance + 1.0) for end in best.intervals[model.poi] if 0.0 < end < np.inf
    ]
    limits = [(tested.background, asymptotic.expected_limit(tested, 0.05, k)) for k in BAND]
    observed = asymptotic.observed_limit(tested, 0.05)
    for profile, mu in (*limits, (tested.observed, observed), (tested.background, observed)):
        if mu < np.inf:
            claims.append((profile.data, mu, profile.fit_at(mu).deviance[0]))
    rng = np.random.default_rng(0)
    return [max(ours - lowest(tested, data, mu, rng, starts)[0], 0.0) for data, mu, ours in claims]


def toy_errors(model: lf.Model, toys: int, starts: int = STARTS, seed: int = 0) -> Any:
    """Return by how much q̃ changes if random starts may lower both fits of a toy."""
    tested, rng = Hypotheses(model, Calculation()), np.random.default_rng(seed)
    mu = min(asymptotic.expected_limit(tested, 0.05, 0), 100.0 * tested.scale)
    truths, rows = np.array([tested.truth(0.0), tested.truth(mu)]), np.arange(toys) % 2
    data = tested.source.draw(truths, rows, rng)
    ours = profile_ratios(model, data, [mu], Statistic.QTILDE, truths[rows])[0][:, 0]
    right = []
    for toy, truth in zip(data, truths[rows], strict=True):
        (free, best), (held, _) = (lowest(tested, toy, value, rng, starts, truth) for value in (None, mu))
        right.append(max(held - free, 0.0) * (best < mu))
    return ours - right


def lowest(
    tested: Hypotheses, data: Any, mu: float | None, rng: np.random.Generator, starts: int, truth: Any = None
) -> tuple[float, float]:
    """Return the lowest deviance that plain descents from random starts reach, and the POI there.

    With a `truth`, a thorough search from there takes part.
    """
    model, box, kinds = tested.model, tested.box, np.array(tested.model.layout.parameters.kinds)
    thetas = np.tile(model.start, (starts, 1))
    alphas, factors = np.isin(kinds, ("normsys", "histosys")), (kinds == "normfactor") & ~box.fixed
    thetas[:, alphas] = rng.uniform(-1.0, 1.0, (starts, alphas.sum())) * rng.choice(
        [1.0, 1.7, 2.5], (starts, 1)
    )
    thetas[:, factors] = np.exp(rng.uniform(-1.2, 1.2, (starts, factors.sum())))
    attempts = [(thetas, Search.NEAREST), *([] if truth is None else [(truth[None].copy(), Search.THOROUGH)])]
    fits = []
    for rows, search in attempts:
        if mu is not None:
            rows[:, model.poi] = mu
        fits.append(model.compiled.minimise(data, rows, box, -1 if mu is None else model.poi, 1e-5, search))
    found = Minima(np.vstack([own.rows for own in fits]))
    winner = np.nanargmin(found.deviance)
    return float(found.deviance[winner]), float(found.parameters[winner, model.poi])
