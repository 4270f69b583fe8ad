"""The stages that present results: figures, the report and the HEPData submission."""

from dataclasses import replace
from pathlib import Path

from limitflow.results.analyses import Diagnosis
from limitflow.study.store import read_stored
from limitflow.workflow.jobs.job import Job
from limitflow.workflow.reruns.records import read_record, write_record


def overview(job: Job) -> None:
    from limitflow.present.overview import draw_overview

    paths = job.paths
    _list(
        job,
        draw_overview(
            job.summary(),
            job.largest_excess().result,
            job.analysis.plot_settings,
            paths.plots,
            paths.contours,
        ),
    )


def details(job: Job) -> None:
    from limitflow.present.details import draw_details

    _list(job, draw_details(_diagnoses(job), job.analysis.plot_settings, job.paths.plots, job.paths.tables))


def _diagnoses(job: Job) -> list[Diagnosis]:
    return list(map(Diagnosis.from_dict, read_record(job.paths.diagnostics)["points"]))


def _list(job: Job, drawn: list[Path]) -> None:
    write_record(job.paths.figures(job.stage), "files", {"files": list(map(str, drawn))})


def report(job: Job) -> None:
    from limitflow.present.report.page import write_report

    paths = job.paths
    figures = [
        Path(name) for stage in ("overview", "details") for name in read_record(paths.figures(stage))["files"]
    ]
    checks = read_record(paths.verification)["points"], read_record(paths.changes)["changes"]
    write_report(
        job.summary(),
        job.largest_excess(),
        _diagnoses(job),
        *checks,
        figures,
        job.analysis.plot_settings,
        paths.report,
    )


def hepdata(job: Job) -> None:
    from limitflow.present.hepdata.submission import write_submission

    analysis, results = job.analysis, job.summary()
    names = {point.point for point in results.points}
    study = read_stored(job.paths.workspaces)
    regions = tuple(
        replace(region, points=tuple(point for point in region.points if point.name in names))
        for region in study.regions
        if region.name is None or region.name in results.regions
    )
    files = write_submission(
        results,
        replace(
            study, regions=tuple(region.with_choices(analysis.choices, study.groups) for region in regions)
        ),
        analysis.plot_settings,
        job.paths.hepdata,
        inspire=analysis.settings.inspire,
    )
    job.say(f"upload {files[-1]}")
