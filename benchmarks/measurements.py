"""Measurements with several POIs: five against Combine, where that is installed, and fifty alone."""

import json
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.inputs import DATA, REPOSITORY
from benchmarks.race import Race
from benchmarks.tables import Row, Table, checked, close, duration, memory, number, row, target
from benchmarks.timing import LIMITFLOW, Timed, command, isolated, timed, typical

CARD = DATA / "cms_vhbb" / "combined_ratesOnly.txt"
MAPS = yaml.safe_load((REPOSITORY / "examples/cms_vhbb/analysis.yaml").read_text("utf-8"))["map"]
#: A line of Combine's output, such as "r_GT400 :    -5.697   -3.618/+4.081 (68%)".
SINGLE = re.compile(r"^\s*r_\w+ :\s+\S+\s+(\S+)/(\S+) \(68%\)", re.MULTILINE)


def measurements(race: Race) -> Iterator[Table]:
    rows = [
        row("Five POIs of VHbb: the fit and all intervals", _five, race.folder),
        row("50 POIs, 1,000 nuisance parameters, 1,000 bins: `measure` and `impacts`", _fifty, race.folder),
    ]
    yield Table("Measurements", ("Work", "Time", "Against", "Target", "Checked by"), rows)


def _five(folder: Path) -> Row:
    ours = isolated(_intervals)
    if not shutil.which("combine"):
        return [duration(ours.seconds), "Combine is not installed", "", ""]
    model = ("-P", "HiggsAnalysis.CombinedLimit.PhysicsModel:multiSignalModel")
    maps = [word for own in MAPS for word in ("--PO", f"map={own}")]
    command("text2workspace.py", CARD, "-m", 125, *model, *maps, "-o", "vhbb.root", folder=folder)
    theirs = command(
        "combine", "vhbb.root", "-m", 125, "-M", "MultiDimFit", "--algo", "singles", folder=folder
    )
    seconds = theirs.seconds - command("combine", "--help", folder=folder).seconds
    widths = [float(up) - float(down) for down, up in SINGLE.findall(theirs.answer[0])]
    ratio = seconds / ours.seconds
    return [
        duration(ours.seconds),
        f"Combine: {duration(seconds)}, {number(ratio)}×",
        target("100×", ratio >= 100.0),
        checked(close(ours.answer, widths, 0.01), "Combine"),
    ]


def _intervals() -> Timed:
    import limitflow as lf

    logging.getLogger("limitflow").setLevel(logging.ERROR)
    model = lf.load(CARD, mass=125, map=MAPS)
    pois = [model.names[index] for index in model.pois]

    def widths() -> list[float]:
        best = lf.fit(model, minos=pois)
        return [up - down for down, up in (best.parameters[name].minos for name in pois)]

    widths()  # to warm up
    return typical(lambda: timed(widths))


def _fifty(folder: Path) -> Row:
    isolated(_write_fifty, path := folder / "fifty.json")
    runs = [command(*LIMITFLOW, name, path, "--poi", "mu_*", "--json") for name in ("measure", "impacts")]
    seconds, megabytes = sum(run.seconds for run in runs), max(run.megabytes for run in runs)
    ours = json.loads(runs[0].answer[0])["pois"]["mu_7"]["error"]
    minos = json.loads(command(*LIMITFLOW, "fit", path, "--minos", "mu_7", "--json").answer[0])
    is_right = close(ours, minos["parameters"]["mu_7"]["minos"], 1e-3) and runs[1].answer[0].count("\n") == 50
    return [
        duration(seconds),
        memory(megabytes),
        target("30 s, 1 GB", seconds < 30.0 and megabytes < 1024),
        checked(is_right, "MINOS"),
    ]


def _write_fifty(path: Path) -> None:
    from benchmarks.simulated import differential

    path.write_text(json.dumps(differential(50, 1000, 1000)))
