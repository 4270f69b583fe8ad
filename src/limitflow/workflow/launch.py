"""Starting Snakemake on the workflow that comes with the package."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.options import Option
from limitflow.workflow import supervision
from limitflow.workflow.analysis import AnalysisFile, find_analysis
from limitflow.workflow.reruns.records import logged

#: What profiles/default gives `snakemake` in a checkout.
_DEFAULTS = ("--keep-going", "--nolock", "--rerun-incomplete", "--scheduler", "greedy")


def workflow_folder() -> Path:
    """Return the folder inside an installed package, or the one beside src/ in a checkout."""
    installed = Path(__file__).with_name("snakefiles")
    return installed if installed.is_dir() else Path(__file__).parents[3] / "workflow"


def run(
    file: AnalysisFile = None,
    *,
    cores: Annotated[str, Option(flags=("-c", "--cores"))] = "all",
    profile: str | None = None,
    hepdata: bool = False,
    forceall: Annotated[bool, Option(flags=("-F", "--forceall"))] = False,
    dry_run: Annotated[bool, Option(flags=("-n", "--dry-run"))] = False,
    snakemake: Sequence[str] = (),
) -> int:
    """Run the workflow: workspaces, limits, figures and the report.

    Parameters
    ----------
    cores
        A number, or all.
    profile
        `slurm`, or the folder of a Snakemake profile.
    hepdata
        Also writes a HEPData submission.
    forceall
        Computes everything again. Hand edits and toys stay.
    dry_run
        Only lists the jobs.
    snakemake
        Passes all that follows to Snakemake.
    """
    if cores != "all" and not (cores.isdecimal() and int(cores)):
        raise InputError(f"cores must be a number from 1 on, or all, not '{cores}'.")
    analysis = find_analysis(file)
    paths, folder = analysis.paths, workflow_folder()
    analysis.check_owner()
    planned = supervision.Run(analysis)
    planned.aim_at(["hepdata"] * hepdata)
    if not (forceall or dry_run or snakemake or planned.outdated()):  # that spares the start of Snakemake
        print(f"The results are up to date.\n\n{paths.summary.read_text(encoding='utf-8')}")
        return 0
    arguments = ["all", *["hepdata"] * hepdata, *["--forceall"] * forceall, *["--dry-run"] * dry_run]
    arguments += ["--snakefile", str(folder / "Snakefile"), "--config", supervision.override_for(analysis)]
    arguments += [*_DEFAULTS, "--workflow-profile", "none"]
    if profile is None:
        arguments += ["--cores", cores]
    else:
        shipped = folder / "profiles" / profile
        arguments += [
            "--profile",
            str(shipped) if shipped.is_dir() and not Path(profile).is_dir() else profile,
        ]
    quiet = not (dry_run or snakemake or profile)
    status, errors = _snakemake([*arguments, *["--quiet", "all"] * quiet, *snakemake])
    if status:
        statuses = set(supervision.failures(paths).values())
        if quiet and errors and not statuses:  # no job is at fault, so nothing has been said yet
            raise ComputationError("\n".join(errors))
        return 2 if status == 2 or statuses == {2} else 1
    return 0


def _snakemake(arguments: list[str]) -> tuple[object, list[str]]:
    """Run Snakemake in this process, and return its exit status and the errors that it logged."""
    from snakemake.cli import main

    logger = logging.getLogger("snakemake")
    logger.propagate = False  # it has handlers of its own
    status: object = 0
    with logged(logger, logging.ERROR) as errors:
        try:
            main(arguments)
        except SystemExit as stop:
            status = stop.code
    return status, errors
