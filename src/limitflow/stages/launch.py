"""Starting Snakemake on the workflow that comes with the package."""

import logging
from collections.abc import Sequence
from pathlib import Path

from limitflow.errors import ComputationError
from limitflow.inputs import demo
from limitflow.stages import supervision
from limitflow.stages.analysis import FILE_NAME, Analysis, read_analysis
from limitflow.stages.records import logged

#: What profiles/default gives `snakemake` in a checkout.
_DEFAULTS = ("--keep-going", "--nolock", "--rerun-incomplete", "--scheduler", "greedy")


def workflow_folder() -> Path:
    """Return the folder inside an installed package, or the one beside src/ in a checkout."""
    package = Path(__file__).parents[1]
    return package / "workflow" if (package / "workflow").is_dir() else package.parents[1] / "workflow"


def find_analysis(path: Path | None) -> Analysis:
    """Read the file given, else the analysis.yaml of the working folder, else the demo."""
    return read_analysis(path or (Path(FILE_NAME) if Path(FILE_NAME).exists() else demo.ANALYSIS))


def run(
    analysis: Analysis,
    *,
    cores: str = "all",
    profile: str | None = None,
    hepdata: bool = False,
    forceall: bool = False,
    dry_run: bool = False,
    snakemake: Sequence[str] = (),
) -> int:
    """Run the workflow, and return 0, 1 (a failed computation) or 2 (bad input)."""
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
