"""The stages that present results: figures, the report and the HEPData submission."""

from dataclasses import replace
from pathlib import Path

from limitflow.stages.job import Job
from limitflow.stages.records import read_record, write_record


def overview(job: Job) -> None:
    from limitflow.present.overview import draw_overview

    paths = job.paths
    results, excess = read_record(paths.results), read_record(paths.global_significance)
    _list(job, draw_overview(results, excess, job.analysis.plot_settings, paths.plots, paths.contours))


def details(job: Job) -> None:
    from limitflow.present.details import draw_details

    paths = job.paths
    _list(
        job,
        draw_details(read_record(paths.diagnostics), job.analysis.plot_settings, paths.plots, paths.tables),
    )


def _list(job: Job, drawn: list[Path]) -> None:
    write_record(job.paths.figures(job.stage), "files", {"files": list(map(str, drawn))})


def report(job: Job) -> None:
    from limitflow.present.report.page import write_report

    paths = job.paths
    results = read_record(paths.results)
    results |= {
        "changes": read_record(paths.changes)["changes"],
        "notes": results["notes"] + results["notices"],
    }
    diagnostics = read_record(paths.diagnostics) | {"verification": read_record(paths.verification)["points"]}
    figures = [
        Path(name) for stage in ("overview", "details") for name in read_record(paths.figures(stage))["files"]
    ]
    excess = read_record(paths.global_significance)
    write_report(results, excess, diagnostics, figures, job.analysis.plot_settings, paths.report)


def hepdata(job: Job) -> None:
    from limitflow.present.hepdata.submission import write_submission
    from limitflow.workspace.measurements import with_measurement
    from limitflow.workspace.store import read_stored

    analysis, results = job.analysis, read_record(job.paths.results)
    measurement, poi = analysis.selection.get("measurement"), analysis.selection.get("poi")
    names = {point["point"] for point in results["points"]}
    study = read_stored(job.paths.workspaces)
    regions = tuple(
        replace(
            region,
            background=with_measurement(region.background, measurement, poi, region.origin),
            points=tuple(point for point in region.points if point.name in names),
        )
        for region in study.regions
        if region.name is None or region.name in results["regions"]
    )
    files = write_submission(
        results,
        replace(study, regions=regions),
        analysis.plot_settings,
        job.paths.hepdata,
        inspire=analysis.settings.inspire,
    )
    job.say(f"upload {files[-1]}")
