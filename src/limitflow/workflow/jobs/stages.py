"""The command with which a rule runs its job."""

from pathlib import Path

from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.jobs import (
    build,
    changes,
    check,
    collect,
    diagnostics,
    look_elsewhere,
    points,
    publish,
    summary,
    verify,
)
from limitflow.workflow.jobs.job import run_job

_WORK = (
    *(
        build.simulate,
        build.fill,
        build.build,
        check.check,
        points.compile,
        points.pilot,
        points.toys,
        points.points,
    ),
    *(
        collect.collect,
        diagnostics.diagnostics,
        look_elsewhere.look_elsewhere,
        verify.verify,
        changes.changes,
    ),
    *(publish.overview, publish.details, publish.report, publish.hepdata, summary.summary),
)
STAGES = {work.__name__: work for work in _WORK}


def stage(name: str, analysis: Path, *inputs: Path, share: int | None = None, threads: int = 1) -> None:
    """Run one job, after those whose marks are among the `inputs`."""
    after = [path.stem for path in inputs if path.suffix == ".done"]
    run_job(STAGES[name], read_analysis(analysis), name, share=share, threads=threads, after=after)
