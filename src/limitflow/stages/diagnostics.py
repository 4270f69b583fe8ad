"""A closer look at the fit of a few chosen points."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import limitflow
from limitflow.errors import ComputationError, InputError
from limitflow.files import file_name
from limitflow.inputs.histograms.config import HistogramAnalysis
from limitflow.provenance import digest, provenance
from limitflow.results import Result, plain
from limitflow.stages.collect import expected_limit
from limitflow.stages.job import Job, name_of, named
from limitflow.stages.points import options_of, shared_options
from limitflow.stages.records import Record, read_record, write_record

if TYPE_CHECKING:
    from limitflow.engine.model import Model
    from limitflow.loading import SignalPoint


def diagnostics(job: Job) -> None:
    settings, points = job.analysis.settings, job.points()
    answered = {p["point"]: p for p in read_record(job.paths.results)["points"] if p["status"] == "ok"}
    if settings.diagnostics.points is None:
        names = _most_telling(list(answered.values()))
    else:
        names = named(job.analysis, points, settings.diagnostics.points, "diagnostics", "points")
    by_place = {(name_of(point), point.region): point for point in points}
    records = []
    for name in filter(answered.__contains__, names):
        point = by_place[name, answered[name]["region"]]
        options = options_of(settings.inference, toys=answered[name]["cls"]["calculator"] == "toys")
        asked = settings.diagnostics.model_dump(exclude={"points", "verify"}) | job.analysis.selection
        described = {
            "analysis": digest([job.analysis.source.model_dump(), plain(point.binning), point.groups])
        }
        made = provenance(
            point.digests | described, options | asked | {"blind": point.blind, "region": point.region}
        )
        path = job.paths.reusable / "diagnostics" / f"{file_name(name)}.json"
        records.append(job.reused(path, "diagnosis", made, partial(_diagnose, job, point, options)))
    write_record(job.paths.diagnostics, "diagnostics", {"points": records})


def _most_telling(points: list[Record]) -> list[str]:
    """Pick the largest excess or, without one, the point whose expected limit is nearest to 1."""

    def interest(point: Record) -> tuple[float, float]:
        expected = expected_limit(point)
        return max(point["significance"]["z"] or 0.0, 0.0), min(expected, 1 / expected)

    return [max(points, key=interest)["point"]] if points else []


def _diagnose(job: Job, point: "SignalPoint", options: dict[str, Any]) -> Record:
    from limitflow.inference.diagnostics.diagnosis import diagnose

    model, source, asked = point.model(), job.analysis.source, job.analysis.settings.diagnostics
    groups = asked.groups or (
        source.categories(model.names) if isinstance(source, HistogramAnalysis) else point.groups
    )
    diagnosis = diagnose(
        model,
        binning=point.binning,
        groups=groups or None,
        gof_toys=asked.gof_toys,
        injected=asked.injection,
        seed=options["seed"],
        threads=job.threads,
    )
    results, skipped = {}, dict(diagnosis.skipped)
    for key, step, requested in _further_steps(job, model, options):
        try:
            results[key] = step()
        except (InputError, ComputationError) as error:
            if requested and not model.blind:
                raise type(error)(f"{job.analysis.yaml.where('diagnostics')}: {key}: {error}") from None
            skipped[key] = str(error)
    results |= diagnosis.results
    return {
        "point": name_of(point),
        "region": point.region,
        "results": {key: result.to_dict() for key, result in results.items()},
        "types": {key: f"{type(found).__module__}:{type(found).__name__}" for key, found in results.items()},
        "skipped": skipped,
    }


def _toy_distributions(model: "Model", **options: Any) -> Result:
    """Test the limit, where the two distributions overlap, and not a signal far beyond it."""
    limit = limitflow.limit(model, calculator="asymptotic", asimov=options["asimov"])
    mu = limit.observed or limit.expected[2] or 1.0
    return limitflow.toy_distributions(model, mu=float(f"{mu:.2g}"), **options)


def _further_steps(
    job: Job, model: "Model", options: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], Result], bool]]:
    """Yield the name of each result, how to compute it, and whether analysis.yaml asks for it."""
    asked, poi = job.analysis.settings.diagnostics, model.names[model.poi]
    test: dict[str, Any] = shared_options(options) | {"threads": job.threads, "store": job.paths.toys}
    yield "fit", partial(limitflow.fit, model, minos=[poi]), False
    yield "scan", partial(limitflow.scan, model), False
    yield "cls_curve", partial(limitflow.cls_curve, model, cl=options["cl"], **test), False
    if options["calculator"] == "toys":
        drawn = {key: value for key, value in test.items() if key != "calculator"}
        yield "toy_distributions", partial(_toy_distributions, model, **drawn), False
    for names in asked.scans:
        yield file_name("_".join(["scan", *names])), partial(limitflow.scan, model, *names), True
    random = {"seed": options["seed"], "threads": job.threads}
    for region in asked.regions:
        key = file_name("_".join(["region", *region.names, region.method or "likelihood"]))
        yield key, partial(limitflow.region, model, *region.names, **region.keywords(), **random), True
    for key in ("interval", "coverage", "ensemble"):
        if section := getattr(asked, key):
            yield key, partial(getattr(limitflow, key), model, **section.keywords(), **random), True
