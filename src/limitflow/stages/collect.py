"""Merging the results of all points and regions into results.json."""

from collections import defaultdict
from typing import Any

from pydantic import TypeAdapter

from limitflow.provenance import digest, provenance
from limitflow.stages.job import Job
from limitflow.stages.ownership import keep_toys
from limitflow.stages.records import Record, read_record, write_record
from limitflow.stages.references import Paper, Theory
from limitflow.stages.tables import write_tables

_SECTIONS = TypeAdapter(dict[str, Any])


def collect(job: Job) -> None:
    analysis, paths = job.analysis, job.paths
    settings, model = analysis.settings, read_record(paths.model)
    theory = Theory(analysis, model["axes"])
    paper = Paper(analysis, model["axes"], theory.unit)
    regions: dict[str, list[str | None]] = defaultdict(list)
    for entry in model["points"]:
        regions[entry["point"]].append(entry["region"])
    notices = [notice for notice in model["notices"] if notice not in model["notes"]]
    toys: set[str | None] = set()

    def answers(point: str, what_if: str | None) -> dict[str | None, Record]:
        found = {}
        for region in regions[point]:
            found[region] = record = read_record(paths.point(point, region, what_if))
            notices.extend(record.pop("notices"))
            if record["status"] != "no signal":
                toys.add(record.pop("toy_folder", None))
            del record["provenance"], record["point"], record["checksum"]
        return found

    points = []
    for point, values in sorted({e["point"]: e["values"] for e in model["points"]}.items(), key=_axis_order):
        by_region = answers(point, None)
        points.append(
            {"point": point, "values": values}
            | best_region(by_region)
            | {
                "cross_section": theory.at(values),
                "published": paper.at(values),
                "regions": {region: found for region, found in by_region.items() if region},
                "what_if": {name: best_region(answers(point, name)) for name in settings.what_if},
            }
        )
    if None not in toys:  # or else a point has failed, and its toys may hold once it is mended
        keep_toys(paths, toys)

    tables = filter(None, (settings.cross_sections.file, settings.published))
    inputs = model["provenance"]["inputs"] | {name: digest(analysis.path(name)) for name in tables}
    sections = {"what_if": settings.what_if, "cross_sections": settings.cross_sections}
    dumped = _SECTIONS.dump_python(sections, mode="json", exclude_defaults=True)
    chosen = {name: section for name, section in dumped.items() if section}
    options = settings.inference.model_dump(exclude={"look_elsewhere"}) | analysis.selection | chosen
    results = {key: model[key] for key in ("analysis", "axes", "regions", "blind", "binning", "notes")} | {
        "cl": settings.inference.cl,
        "cross_section_unit": theory.unit,
        "notices": _distinct(notices),
        "points": points,
        "provenance": provenance(inputs, options),
    }
    write_record(paths.results, "results", results)
    write_tables(results, paths)


def best_region(by_region: dict[str | None, Record]) -> Record:
    """Return the answers of the region with the lowest expected limit.

    If any region failed, the best one is unknown, and so the point fails.
    """
    records = list(by_region.values())
    failed = [record for record in records if record["status"] == "failed"]
    answered = [record for record in records if record["status"] == "ok"]
    if failed or not answered:
        return (failed or records)[0] | {"region": None}
    return min(answered, key=lambda record: (expected_limit(record), record["cls"]["expected"][2]))


def expected_limit(answers: Record) -> float:
    """Return the median expected limit, or infinity if the uncertainties allow any signal."""
    return float((answers["limit"] and answers["limit"]["expected"][2]) or "inf")


def _distinct(notices: list[str]) -> list[str]:
    """Keep each notice for the first place that has it. The file of each point keeps its own."""
    by_message: dict[str, str] = {}
    for notice in notices:
        by_message.setdefault(notice.split(": ", 1)[-1], notice)
    return list(by_message.values())


def _axis_order(item: tuple[str, dict[str, float | str]]) -> list[tuple[bool, float | str]]:
    return [(isinstance(value, str), value) for value in item[1].values()]
