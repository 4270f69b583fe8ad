"""The commands around analysis.yaml."""

from argparse import REMAINDER
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from limitflow.cli import options as shared
from limitflow.cli.options import Command, Option

#: The module under `stages` and the function of each job of the workflow.
STAGES = {
    "simulate": "build.simulate",
    "build": "build.build",
    "check": "check.check",
    "compile": "points.compile_engine",
    "pilot": "points.pilot",
    "toys": "points.toys",
    "points": "points.points",
    "collect": "collect.collect",
    "diagnostics": "diagnostics.diagnostics",
    "look_elsewhere": "look_elsewhere.look_elsewhere",
    "verify": "verify.verify",
    "changes": "changes.changes",
    "overview": "publish.overview",
    "details": "publish.details",
    "report": "publish.report",
    "hepdata": "publish.hepdata",
    "summary": "summary.summary",
}


def _init(source: list[Path], **reading: Any) -> None:
    from limitflow.stages.first_draft import init

    names_folder = len(source) > 1 and source[-1].suffix.lower() != ".root" and not source[-1].is_file()
    print(init(source[:-1], source[-1], **reading) if names_folder else init(source, Path(), **reading))


def _build(analysis: Path | None = None, keep_edits: bool = False) -> None:
    from limitflow.stages.build import build_now
    from limitflow.stages.launch import find_analysis

    print(build_now(find_analysis(analysis), keep_edits=keep_edits))


def _run(analysis: Path | None = None, **options: Any) -> int:
    from limitflow.stages.launch import find_analysis, run

    return run(find_analysis(analysis), **options)


def _stage(stage: str, analysis: Path, inputs: Sequence[Path] = (), **options: Any) -> None:
    from limitflow.stages.analysis import read_analysis
    from limitflow.stages.job import run_job

    module, function = STAGES[stage].split(".")
    work = getattr(import_module(f"limitflow.stages.{module}"), function)
    after = [path.stem for path in inputs if path.suffix == ".done"]
    run_job(work, read_analysis(analysis), stage, after=after, **options)


def _cores(text: str) -> str:
    return text if text == "all" else str(shared.positive(text))


_ANALYSIS = Option(
    "analysis",
    nargs="?",
    type=Path,
    default=None,
    metavar="ANALYSIS",
    help="an analysis.yaml, or its folder (default: the one here, or else the simulated demo)",
)
_SOURCE = Option(
    "source",
    nargs="+",
    type=Path,
    metavar="SOURCE",
    help="ROOT files, a published archive or any other MODEL; then the FOLDER to write to (default: here)",
)
_READING = ("patch", "region", "measurement", "blind", "mass", "drop", "rates_from_histograms", "keywords")

COMMANDS = (
    Command(
        "init",
        "Write an analysis.yaml for ROOT files, a published archive or another model.",
        (_SOURCE, *(option for option in shared.LOADING if option.keyword in _READING)),
        _init,
    ),
    Command(
        "run",
        "Run the workflow: workspaces, limits, figures and the report.",
        (
            _ANALYSIS,
            Option("-c", "--cores", type=_cores, metavar="N", help="a number, or all (default)"),
            Option("--profile", help="`slurm`, or the folder of a Snakemake profile"),
            Option("--hepdata", action="store_true", help="also write a HEPData submission"),
            Option("-F", "--forceall", action="store_true", help="compute everything again; hand edits stay"),
            Option("-n", "--dry-run", action="store_true", help="only list the jobs"),
            Option("--snakemake", nargs=REMAINDER, help="pass all that follows to Snakemake"),
        ),
        _run,
    ),
    Command(
        "build",
        "Write the workspaces of an analysis, and nothing else.",
        (
            _ANALYSIS,
            Option(
                "--keep-edits", action="store_true", help="let hand edits stand, though their source changed"
            ),
        ),
        _build,
    ),
    Command(
        "stage",
        None,
        (
            Option("stage", choices=STAGES),
            Option("analysis", type=Path),
            Option("--share", type=shared.whole),
            Option("--inputs", nargs="*", type=Path),
            shared.THREADS,
        ),
        _stage,
    ),
)
