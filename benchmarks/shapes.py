"""Bump hunts, and filling histograms from a simulated tree."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.inputs import REPOSITORY, six_by
from benchmarks.race import Race
from benchmarks.tables import Row, Table, checked, close, duration, memory, row
from benchmarks.timing import LIMITFLOW, command, isolated, timed

EXAMPLES, EVENTS, VARIATIONS = REPOSITORY / "examples", 5_000_000, 10


def shapes(race: Race) -> Iterator[Table]:
    rows = [
        row(
            "cms_dijet, the whole run: 100 masses and 10,000 toys of the global p-value", _dijet, race.folder
        ),
        row("20,000 toys of cms_dijet at 3 TeV", isolated, _toys, "cms_dijet", "mass_3000"),
        row("20,000 toys of diphoton's envelope at 125 GeV", isolated, _toys, "diphoton", "mass_125"),
        row(
            f"`build` from {EVENTS:,} simulated events, with {2 * VARIATIONS} varied weights",
            _tree,
            race.folder,
        ),
    ]
    yield Table("Shapes and trees", ("Work", "Time", "Remark", "Checked by"), rows)


def _dijet(folder: Path) -> Row:
    run = command(*LIMITFLOW, "run", EXAMPLES / "cms_dijet" / "analysis.yaml", folder=folder)
    limits = six_by("point", folder / "results/cms_dijet/limits.csv")["mass_3000"]
    return [
        duration(run.seconds),
        "",
        checked(close([limits[0], limits[3]], [1038.6, 869.23], 0.005), "SciPy"),
    ]


def _toys(example: str, point: str) -> Row:
    import limitflow as lf

    logging.getLogger("limitflow").setLevel(logging.ERROR)
    model = lf.load(EXAMPLES / example / "analysis.yaml", point=point)
    mu = lf.limit(model, calculator="asymptotic").observed
    run = timed(lambda: lf.cls(model, mu=mu, calculator="toys", toys=10_000))
    is_right = not run.answer.failed_toys and close([run.answer.observed], [0.05], 0.2)
    return [duration(run.seconds), f"{run.answer.failed_toys} failed fits", checked(is_right, "the formulae")]


def _tree(folder: Path) -> Row:
    import limitflow as lf

    total = isolated(_write_tree, folder)
    run = command(*LIMITFLOW, "build", "events.yaml", folder=folder)
    filled = lf.load(folder / "workspaces/events").layout.nominal.sum()
    return [duration(run.seconds), memory(run.megabytes), checked(close([filled], [total], 1e-9), "NumPy")]


def _write_tree(folder: Path) -> float:
    import uproot
    import yaml

    rng = np.random.default_rng(0)
    names = ["x", "met", "w", *(f"sf{i}_{side}" for i in range(VARIATIONS) for side in ("up", "down"))]
    events = {name: rng.random(EVENTS, np.float32) for name in names}
    with uproot.recreate(folder / "events.root", compression=uproot.LZ4(1)) as file:
        file.mktree("events", {name: own.dtype for name, own in events.items()})
        for first in range(0, EVENTS, 100_000):
            file["events"].extend({name: own[first : first + 100_000] for name, own in events.items()})
    channels = {"SR": {"select": "met >= 0.5", "blind": True}, "CR": {"select": "met < 0.5", "blind": True}}
    weights = {
        f"sf{i}": {"weight": {side: f"w * sf{i}_{side}" for side in ("up", "down")}}
        for i in range(VARIATIONS)
    }
    analysis = {
        "trees": "events.root",
        "weight": "w",
        "observable": "x",
        "bins": {"n": 20, "from": 0, "to": 1},
    }
    (folder / "events.yaml").write_text(
        yaml.safe_dump(analysis | {"channels": channels, "backgrounds": ["b"], "uncertainties": weights})
    )
    return float(events["w"].sum(dtype=float))
