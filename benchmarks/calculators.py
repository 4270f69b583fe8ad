"""Whether the default calculator gives what a long run of toys does."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import limitflow as lf
from benchmarks.random_models import non_gaussian
from benchmarks.tables import Table, checked
from limitflow.foundation.threads import spread

SEEDS = range(1_000_000, 1_000_300)
LONG_RUN = 40_000  # toys per hypothesis
ALLOWED = {"Observed limit": 0.07, "Median limit": 0.07, "Z": 0.15}


class Miss(NamedTuple):
    """How far the default and the formulae are from the long run: relative for a limit, absolute for Z."""

    calculator: str
    default: float
    formulae: float


def auto(_: object) -> Iterator[Table]:
    logging.getLogger("limitflow").setLevel(logging.ERROR)
    found = list(spread(lambda seed: misses(lf.load(non_gaussian(seed))), SEEDS, None))
    rows = []
    for name, allowed in ALLOWED.items():
        own = [entry[name] for entry in found if name in entry]
        worst = max(abs(miss.default) for miss in own)
        kept = sum(miss.calculator == "asymptotic" for miss in own)
        wrong = sum(abs(miss.formulae) > allowed for miss in own)
        rows.append(
            [
                name,
                f"{len(own)}",
                f"{kept}",
                f"{wrong}",
                f"{worst:.3f}",
                checked(worst <= allowed, f"{allowed:g}"),
            ]
        )
    header = (
        "Result",
        "Models",
        "auto keeps the formulae",
        "Formulae off",
        "Largest miss of auto",
        "Allowed",
    )
    yield Table(f"auto against {LONG_RUN:,} toys per hypothesis", header, rows)


def misses(model: lf.Model, toys: int = LONG_RUN) -> dict[str, Miss]:
    runs = [{}, {"calculator": "asymptotic"}, {"calculator": "toys", "toys": toys, "seed": 1}]
    default, formulae, long = (lf.significance(model, threads=1, **options) for options in runs)
    found = (
        {"Z": Miss(default.calculator, default.z - long.z, formulae.z - long.z)} if not long.is_bound else {}
    )
    limits = [lf.limit(model, threads=1, **options) for options in runs]
    for name, values in (
        ("Observed limit", [limit.observed for limit in limits]),
        ("Median limit", [limit.expected[2] for limit in limits]),
    ):
        if values[2] is not None:
            found[name] = Miss(
                limits[0].calculator, *((value or 0.0) / values[2] - 1.0 for value in values[:2])
            )
    return found
