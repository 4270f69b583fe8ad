"""A second opinion on the likelihood of a few points."""

import limitflow
from limitflow.results.provenance import provenance
from limitflow.study.batch import evaluate
from limitflow.study.signal_points import SignalPoint
from limitflow.workflow.jobs.job import Job, name_of
from limitflow.workflow.reruns.records import Record, write_record


def verify(job: Job) -> None:
    """Verify the first point, the last one, and others evenly between."""
    points = job.points()
    count = min(job.analysis.settings.diagnostics.verify, len(points))
    is_hidden = job.analysis.settings.hide_pois

    def verdict(point: SignalPoint) -> Record:
        record = limitflow.verify(point.model()).to_dict()
        return record | {"fits": []} if is_hidden else record  # their -2 ln L would give the POI away

    def compute(point: SignalPoint) -> Record:
        own = {"blind": point.blind, "region": point.region, "hide_pois": is_hidden}
        made = provenance(point.digests, job.analysis.selection | own)
        path = (
            job.paths.reusable
            / "verify"
            / job.paths.point(name_of(point), point.region).relative_to(job.paths.points)
        )
        return job.reused(path, "verification", made, lambda: verdict(point))

    chosen = [points[round(step * (len(points) - 1) / max(count - 1, 1))] for step in range(count)]
    records = [
        {"point": name_of(outcome.point), "region": outcome.point.region}
        | (outcome.result or {"agrees": None, "message": str(outcome.error or "It has no signal.")})
        for outcome in evaluate(chosen, compute)
    ]
    write_record(job.paths.verification, "verification", {"points": records})
