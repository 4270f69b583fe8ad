"""Time limitflow beside its peers, check the answers, and print Markdown tables."""

import argparse
import json
import os
import platform
import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    bayes,
    calculators,
    datacards,
    features,
    measurements,
    minima,
    processes,
    scaling,
    shapes,
    standings,
    toy_studies,
)
from benchmarks.inputs import DATA, MODELS, benchmark
from benchmarks.race import JOBS, OURS, Race
from benchmarks.tables import Table
from benchmarks.timing import LIMITFLOW, command

SECTIONS = {
    "datacards": datacards.datacards,
    "measurements": measurements.measurements,
    "shapes": shapes.shapes,
    "commands": processes.commands,
    "workflow": processes.workflow,
    "studies": toy_studies.studies,
    "bayes": bayes.limits,
    "features": features.features,
    "scaling": scaling.scaling,
    "seeds": bayes.seeds,
    "robustness": toy_studies.robustness,
    "minima": minima.minima,
    "auto": calculators.auto,
}
ALL = (*JOBS, *SECTIONS)
DEFAULT = tuple(name for name in ALL if name not in ("seeds", "robustness", "minima", "auto"))
PACKAGES = ("limitflow", "numba", "pyhf", "jax", "cabinetry", "nextstat", "hep-combine")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(ALL)} (all but the last four)"
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, help=f"for {', '.join(JOBS)}")
    parser.add_argument("--alone", action="store_true", help="leave the peers out of those sections")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the tables and the raw trials")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(ALL):
        parser.error(f"there is no section {', '.join(unknown)}. Choose from {', '.join(ALL)}.")
    if not benchmark("sbottom").exists():
        parser.error(f"the data are not in {DATA}. Point LIMITFLOW_DATA to their folder.")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: processes.CORES])
    print(machine := _machine(), end="\n\n")
    command(*LIMITFLOW, "fit", benchmark("sbottom"))  # compiles, if need be
    tables = []
    with TemporaryDirectory() as folder:
        race = Race(Path(folder), [OURS]) if options.alone else Race(Path(folder))
        for table in _tables(race, options.sections or DEFAULT, options.models):
            print(table, flush=True)
            tables.append(table)
            if options.json:
                heats = [asdict(heat) for heat in race.heats.values() if heat.trials]
                saved = {
                    "version": 1,
                    "machine": machine,
                    "tables": list(map(asdict, tables)),
                    "heats": heats,
                }
                options.json.write_text(json.dumps(saved, indent=1))
    return 0 if all(table.sound for table in tables) else 1


def _tables(race: Race, sections: Sequence[str], models: Sequence[str]) -> Iterator[Table]:
    start = time.perf_counter()
    if jobs := [job for job in JOBS if job in sections]:
        heats = race.run(models, jobs)
        yield standings.summary(heats, jobs)
        yield from (standings.job_table(heats, job) for job in jobs)
    for name in (name for name in SECTIONS if name in sections):
        print(f"{name}, at {time.perf_counter() - start:.0f} s", file=sys.stderr)
        yield from SECTIONS[name](race)
    print(f"Done in {time.perf_counter() - start:.0f} s", file=sys.stderr)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    return f"{processor}; Python {platform.python_version()}, {versions}."


if __name__ == "__main__":
    sys.exit(main())
