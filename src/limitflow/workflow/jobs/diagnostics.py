"""A closer look at the fit of a few chosen points."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from math import inf
from typing import Any

import limitflow
from limitflow.diagnostics.diagnosis import by_key
from limitflow.engine import Model
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import file_name
from limitflow.results.analyses import Diagnosis, Diagnostic, PointAnswers
from limitflow.results.base import Result, plain
from limitflow.results.provenance import provenance
from limitflow.study.signal_points import SignalPoint
from limitflow.workflow.jobs.job import Job, name_of, named
from limitflow.workflow.jobs.measurement_steps import Steps, measurement_steps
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
        asked |= {
            "hide_pois": settings.hide_pois,
            "luminosity": asked["model_independent"] and settings.plots.luminosity,
        }
        described = {
            "analysis": digest(
                [job.analysis.source.model_dump(mode="json"), plain(point.binning), point.groups, point.parts]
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
    model, asked = point.model(), job.analysis.settings.diagnostics
    steps: Iterable[tuple[str, Callable[[], Result], bool]] = _asked_steps(job, model, options)
    if job.analysis.goal == "search":
        usual = limitflow.diagnose(
            model,
            groups=asked.groups,
            gof_toys=asked.gof_toys,
            injected=asked.injected,
            seed=options["seed"],
            threads=job.threads,
        )
        steps = chain(_search_steps(job, model, options), steps)
    else:
        usual = Diagnosis({}, {})
        steps = chain(
            measurement_steps(job, model, asked.groups, options["seed"]),
            () if job.analysis.settings.hide_pois else steps,
        )
    results, skipped = dict[str, Diagnostic](), dict(usual.skipped)
    for key, step, requested in steps:
        try:
            results |= by_key(key, step())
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


def _search_steps(job: Job, model: Model, options: dict[str, Any]) -> Steps:
    """Yield the name of each result, how to compute it, and whether analysis.yaml asks for it."""
    poi = model.names[model.poi]
    test: dict[str, Any] = without(options, "precision", *LIMIT_ONLY) | {
        "threads": job.threads,
        "store": job.paths.toys,
    }
    yield "fit", partial(limitflow.fit, model, minos=[poi]), False
    yield "scan", partial(limitflow.scan, model), False
    yield "cls_curve", partial(limitflow.cls_curve, model, cl=options["cl"], **test), False
    if options["calculator"] == "toys":
        yield (
            "toy_distributions",
            partial(_toy_distributions, model, **without(test, "calculator", "nuisances", "beta")),
            False,
        )


def _asked_steps(job: Job, model: Model, options: dict[str, Any]) -> Steps:
    asked = job.analysis.settings.diagnostics
    if model.specification.parts and job.analysis.goal != "background-only":
        yield "parts", partial(limitflow.parts, model), False
    shared: dict[str, Any] = {
        key: options[key] for key in ("cl", "calculator", "toys", "precision", "seed") if key in options
    }
    shared |= {"luminosity": job.analysis.settings.plots.luminosity, "threads": job.threads}
    for channel in asked.model_independent:
        yield (
            file_name(f"model_independent_{channel}"),
            partial(limitflow.model_independent, model, channel=channel, **shared),
            True,
        )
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
    if joint := asked.posterior:
        own = joint.model_dump(exclude={"names"}) | {"seed": options["seed"]}
        yield "posterior", partial(limitflow.posterior, model, *joint.names, **own), True
    for function, section in (
        (limitflow.interval, asked.interval),
        (limitflow.coverage, asked.coverage),
        (limitflow.ensemble, asked.ensemble),
        (limitflow.bracket, asked.bracket),
        (limitflow.bias, asked.bias),
        (limitflow.power, asked.power),
    ):
        if section:
            yield function.__name__, partial(function, model, **section.model_dump(), **random), True
