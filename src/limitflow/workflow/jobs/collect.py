"""Merging the results of all points and regions into results.json."""

from collections import defaultdict
from dataclasses import replace
from math import inf
from operator import itemgetter
from typing import Any

from pydantic import TypeAdapter

from limitflow.foundation.digests import digest
from limitflow.results.analyses import Answers, PointAnswers, Summary
from limitflow.results.provenance import provenance
from limitflow.workflow.jobs.job import Job
from limitflow.workflow.jobs.result_tables import write_tables
from limitflow.workflow.references import Paper, Theory
from limitflow.workflow.reruns.ownership import keep_toys
from limitflow.workflow.reruns.records import read_record, write_record

_SECTIONS = TypeAdapter(dict[str, Any])


def collect(job: Job) -> None:
    analysis, paths = job.analysis, job.paths
    settings, model = analysis.settings, read_record(paths.model)
    theory = Theory(analysis, model["axes"])
    paper = Paper(analysis, model["axes"], theory.unit)
    regions: dict[str, list[str | None]] = defaultdict(list)
    for entry in model["points"]:
        regions[entry["point"]].append(entry["region"])
    notices = {notice: notice for notice in model["notices"] if notice not in model["notes"]}
    origins, toys = job.origins(), set[str | None]()

    def answers(point: str, what_if: str | None) -> list[Answers]:
        records = [read_record(paths.point(point, region, what_if)) for region in regions[point]]
        for record in records:
            for notice in record["notices"]:  # each is kept for the first point that has it
                notices.setdefault(notice.removeprefix(origins[point, record["region"]]), notice)
            if record["status"] != "no signal":
                toys.add(record.get("toy_folder"))
        return list(map(Answers.from_dict, records))

    points = []
    for point, values in sorted({e["point"]: e["values"] for e in model["points"]}.items(), key=_axis_order):
        by_region = answers(point, None)
        points.append(
            PointAnswers(
                **vars(_best_region(by_region)),
                point=point,
                values=values,
                cross_section=theory.at(values),
                published=paper.at(values),
                regions={found.region: found for found in by_region if found.region},
                what_if={name: _best_region(answers(point, name)) for name in settings.what_if},
            )
        )
    if None not in toys:  # or else a point has failed, and its toys may hold once it is mended
        keep_toys(paths, toys)

    tables = filter(None, (settings.cross_sections.file, settings.published))
    inputs = model["provenance"]["inputs"] | {name: digest(analysis.path(name)) for name in tables}
    sections = {"what_if": settings.what_if, "cross_sections": settings.cross_sections}
    dumped = _SECTIONS.dump_python(sections, mode="json", exclude_defaults=True)
    chosen = {name: section for name, section in dumped.items() if section}
    options = settings.inference.model_dump(exclude={"look_elsewhere"}) | analysis.selection | chosen
    summary = replace(
        Summary.from_dict(model | {"points": ()}),
        points=tuple(points),
        notices=tuple(dict.fromkeys(notices.values())),
        goal=analysis.goal,
        cl=settings.inference.cl,
        cross_section_unit=theory.unit,
        provenance=provenance(inputs, options),
    )
    write_record(paths.results, "results", summary.to_dict())
    write_tables(summary, paths)


def _best_region(regions: list[Answers]) -> Answers:
    """Return the answers of the region with the lowest expected limit, or the smallest expected error.

    If any region failed, the best one is unknown, and so the point fails.
    """
    failed = [found for found in regions if found.status == "failed"]
    answered = [(found.limits[1] or inf, found.cls.expected[2], found) for found in regions if found.cls]
    if not failed and (measured := [found for found in regions if found.measurement]):
        return min(measured, key=lambda found: found.measurement.expected_width if found.measurement else inf)
    if failed or not answered:
        return replace((failed or regions)[0], region=None)
    return min(answered, key=itemgetter(0, 1))[-1]


def _axis_order(item: tuple[str, dict[str, float | str]]) -> list[tuple[bool, float | str]]:
    return [(isinstance(value, str), value) for value in item[1].values()]
