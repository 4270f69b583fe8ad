"""The models that are timed, and the answers that other programs gave for them."""

import csv
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import limitflow as lf
from benchmarks import simulated
from benchmarks.simulated import Json

REPOSITORY = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("LIMITFLOW_DATA", REPOSITORY.parent / "shared" / "data")).resolve()
ARCHIVE_1LBB = DATA / "atlas_1Lbb" / "1Lbb-likelihoods.tar.gz"
ARCHIVE_SBOTTOM = DATA / "atlas_sbottom" / "sbottom-likelihoods.tar.gz"

BENCHMARKS = ("sbottom", "3L_eRJR", "1Lbb", "ttZ_3l", "tHu", "sleptons", "3L_offshell", "wide", "lhcb_rdst")
LARGE = ("simulated_20000_bins", "simulated_3000_shared")
UNTUNED: dict[str, Callable[[], Json]] = {
    "simulated_one_bin": lambda: simulated.counting([20.0], [50.0], [55], error=0.1),
    "1Lbb_400_150": lambda: lf.convert(lf.load(ARCHIVE_1LBB, point="C1N2_Wh_hbb_400_150")).document,
    "sbottom_B": lambda: (
        lf.convert(lf.load(ARCHIVE_SBOTTOM, region="RegionB", point="sbottom_1400_550_60")).document
    ),
    "sbottom_C": lambda: (
        lf.convert(lf.load(ARCHIVE_SBOTTOM, region="RegionC", point="sbottom_1600_850_60")).document
    ),
    "simulated_20000_bins": lambda: simulated.per_bin(20_000),
    "simulated_3000_shared": lambda: simulated.shared(3_000, 500),
}
MODELS = (*BENCHMARKS, *UNTUNED)


def benchmark(name: str) -> Path:
    return DATA / "benchmarks" / f"{name}.json"


def workspace_file(name: str, folder: Path) -> Path:
    return benchmark(name) if name in BENCHMARKS else write_json(folder / f"{name}.json", UNTUNED[name]())


def write_json(path: Path, document: Json) -> Path:
    path.write_text(json.dumps(document))
    return path


def with_poi_bounds(path: Path, bounds: tuple[float, float]) -> Json:
    workspace: Json = json.loads(path.read_text())
    config = workspace["measurements"][0]["config"]
    if not any(entry["name"] == config["poi"] for entry in config["parameters"]):
        config["parameters"].append({"name": config["poi"]})
    for entry in config["parameters"]:
        if entry["name"] == config["poi"]:
            entry["bounds"] = [list(bounds)]
    return workspace


def reference(name: str) -> Json:
    """Return pyhf's answers at tight tolerance, if there are any."""
    entries = json_lines((DATA / "benchmarks" / "reference.jsonl").read_text())
    return next((entry for entry in entries if entry["name"] == name), {})


def json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.splitlines()]


def six(result: Json) -> list[float]:
    return [result["observed"], *result["expected"]]


def six_by(column: str, path: Path) -> dict[Any, list[float]]:
    """Read the observed and expected values of each row of a table."""
    keys = ("observed", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")
    rows = csv.DictReader(path.read_text().splitlines())
    return {row[column]: [float(row[key]) for key in keys] for row in rows}
