"""A closer look at the fit of a few chosen points."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

import limitflow
from limitflow.building.config import HistogramAnalysis
from limitflow.engine import Model
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import file_name
from limitflow.results.analyses import Diagnosis, Diagnostic, PointAnswers
from limitflow.results.base import plain
from limitflow.results.provenance import provenance
from limitflow.study.signal_points import SignalPoint
from limitflow.workflow.jobs.job import Job, name_of, named
from limitflow.workflow.jobs.points import LIMIT_ONLY, options_of, without
from limitflow.workflow.reruns.records import Record, write_record


def diagnostics(job: Job) -> None:
    settings, points = job.analysis.settings, job.points()
    answered = {point.point: point for point in job.summary().points if point.status == "ok"}
    if settings.diagnostics.points is None:
        names = _most_telling(list(answered.values()))
    else:
        names = named(job.analysis, points, settings.diagnostics.points, "diagnostics", "points")
    by_place = {(name_of(point), point.region): point for point in points}
    records = []
    for name in filter(answered.__contains__, names):
        point = by_place[name, answered[name].region]
        tested = answered[name].cls
        options = options_of(settings.inference, toys=tested is not None and tested.calculator == "toys")
        asked = settings.diagnostics.model_dump(exclude={"points", "verify"}) | job.analysis.selection
        described = {
            "analysis": digest(
                [job.analysis.source.model_dump(mode="json"), plain(point.binning), point.groups]
            )
        }
        made = provenance(
            point.digests | described, options | asked | {"blind": point.blind, "region": point.region}
        )
        path = job.paths.reusable / "diagnostics" / f"{file_name(name)}.json"
        records.append(job.reused(path, "diagnosis", made, partial(_diagnose, job, point, options)))
    write_record(job.paths.diagnostics, "diagnostics", {"points": records})


def _most_telling(points: list[PointAnswers]) -> list[str]:
    """Pick the largest excess or, without one, the point whose expected limit is nearest to 1."""

    def interest(point: PointAnswers) -> tuple[float, float]:
        z, expected = point.significance and point.significance.z, point.limits[1] or inf
        return max(z or 0.0, 0.0), min(expected, 1 / expected)

    return [max(points, key=interest).point] if points else []


def _diagnose(job: Job, point: SignalPoint, options: dict[str, Any]) -> Record:
    model, source, asked = point.model(), job.analysis.source, job.analysis.settings.diagnostics
    groups = asked.groups or (
        source.categories(model.names) if isinstance(source, HistogramAnalysis) else None
    )
    usual = limitflow.diagnose(
        model,
        groups=groups,
        gof_toys=asked.gof_toys,
        injected=asked.injected,
        seed=options["seed"],
        threads=job.threads,
    )
    results, skipped = {}, dict(usual.skipped)
    for key, step, requested in _further_steps(job, model, options):
        try:
            results[key] = step()
        except (InputError, ComputationError) as error:
            if requested and not model.blind:
                raise type(error)(f"{job.analysis.yaml.where('diagnostics')}: {key}: {error}") from None
            skipped[key] = str(error)
    return Diagnosis(results | usual.results, skipped, name_of(point), point.region).to_dict()


def _toy_distributions(model: Model, **options: Any) -> Diagnostic:
    """Test the limit, where the two distributions overlap, and not a signal far beyond it."""
    limit = limitflow.limit(model, calculator="asymptotic", asimov=options["asimov"])
    mu = limit.observed or limit.expected[2] or 1.0
    return limitflow.toy_distributions(model, mu=float(f"{mu:.2g}"), **options)


def _further_steps(
    job: Job, model: Model, options: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], Diagnostic], bool]]:
    """Yield the name of each result, how to compute it, and whether analysis.yaml asks for it."""
    asked, poi = job.analysis.settings.diagnostics, model.names[model.poi]
    test: dict[str, Any] = without(options, "precision", *LIMIT_ONLY) | {
        "threads": job.threads,
        "store": job.paths.toys,
    }
    yield "fit", partial(limitflow.fit, model, minos=[poi]), False
    yield "scan", partial(limitflow.scan, model), False
    yield "cls_curve", partial(limitflow.cls_curve, model, cl=options["cl"], **test), False
    if options["calculator"] == "toys":
        yield "toy_distributions", partial(_toy_distributions, model, **without(test, "calculator")), False
    for names in asked.scans:
        yield file_name("_".join(["scan", *names])), partial(limitflow.scan, model, *names), True
    random = {"seed": options["seed"], "threads": job.threads}
    for region in asked.regions:
        key = file_name("_".join(["region", *region.names, region.method]))
        yield (
            key,
            partial(limitflow.region, model, *region.names, **region.model_dump(exclude={"names"}), **random),
            True,
        )
    for function, section in (
        (limitflow.interval, asked.interval),
        (limitflow.coverage, asked.coverage),
        (limitflow.ensemble, asked.ensemble),
    ):
        if section:
            yield function.__name__, partial(function, model, **section.model_dump(), **random), True
