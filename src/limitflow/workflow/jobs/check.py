"""Checking the workspaces before any fit, and listing their points for the later stages."""

from limitflow.foundation.problems import some
from limitflow.results.base import plain
from limitflow.results.provenance import provenance
from limitflow.study.rebuilding import edited_files
from limitflow.study.store import read_stored
from limitflow.workflow.checking import check_points
from limitflow.workflow.jobs.job import Job, name_of
from limitflow.workflow.reruns.records import read_record, write_record


def check(job: Job) -> None:
    """A fault in some points is left for them to report. One in all has already refused the run."""
    analysis, folder = job.analysis, job.paths.workspaces
    study, points = read_stored(folder), job.points()
    checked = check_points(points)
    for problem in checked.problems:
        job.say(f"{problem} The other points go ahead.")
    notes = list(study.notes)
    if edited := edited_files(folder):
        notes.append(f"Edited by hand: {some(edited, 20)}.")
        job.say(notes[-1])
    sources = read_record(job.paths.sources)
    digests = {
        "/".join(filter(None, (point.region, point.name if kind == "patch" else kind))): value
        for point in points
        for kind, value in point.digests.items()
    }
    content = {
        "analysis": analysis.name,
        "axes": study.axes,
        "regions": list(dict.fromkeys(point.region for point in points if point.region)),
        "points": [
            {"point": name_of(p), "region": p.region, "values": p.values, "origin": p.origin} for p in points
        ],
        "binning": plain(study.binning),
        "blind": sorted({*study.blind, *analysis.blind}),
        "notes": notes,
        "notices": [*sources["notices"], *map(str, checked.notices)],
        "provenance": provenance(sources["provenance"]["inputs"] | digests, analysis.selection),
    }
    write_record(job.paths.model, "model", content)
