"""The stages that present results: figures, the report and the HEPData submission."""

from dataclasses import replace
from pathlib import Path

from limitflow.formats.pyhf.reader import with_measurement
from limitflow.foundation.errors import InputError
from limitflow.model.edits import drop_channels
from limitflow.study.regions import Region, built_study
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

    _list(job, draw_details(job.diagnoses(), job.analysis.plot_settings, job.paths.plots, job.paths.tables))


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
        job.diagnoses(),
        *checks,
        figures,
        job.analysis.plot_settings,
        paths.report,
    )


def hepdata(job: Job) -> None:
    from limitflow.present.hepdata.submission import write_submission

    analysis, results = job.analysis, job.summary()
    if analysis.choices.expect or analysis.settings.hide_pois:
        raise InputError(
            f"{analysis.yaml.path}: there is nothing to publish with `expect` or `hide_pois`. Remove it."
        )
    study = read_stored(job.paths.workspaces)
    regions = tuple(
        _as_used(job, region)
        for region in study.regions
        if region.name is None or region.name in results.regions
    )
    files = write_submission(
        results,
        replace(study, regions=regions),
        analysis.plot_settings,
        job.paths.hepdata,
        inspire=analysis.settings.inspire,
        diagnoses=job.diagnoses(),
    )
    job.say(f"upload {files[-1]}")


def _as_used(job: Job, region: Region) -> Region:
    """Return the region whose workspaces are the likelihoods that the results come from."""
    choices, points = job.analysis.choices, [own for own in job.points() if own.region == region.name]
    if choices.changes_model or points[0].masked:
        models = {own.name: own.model().specification for own in points}
        models = {name: drop_channels(own, own.masked) for name, own in models.items()}
        places = {own.name: own.values for own in points if own.name}
        return replace(built_study(models, region.origin, places=places).regions[0], name=region.name)
    source, names = (
        with_measurement(region.background, choices.measurement, choices.poi_in_file, region.origin),
        {own.name for own in points},
    )
    return replace(region, source=source, points=tuple(own for own in region.points if own.name in names))
