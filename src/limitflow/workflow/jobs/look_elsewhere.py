"""The global significance of the largest excess in a scan."""

import limitflow
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.results.analyses import LargestExcess
from limitflow.results.provenance import provenance
from limitflow.study.signal_points import SignalPoint
from limitflow.workflow.jobs.job import Job, name_of
from limitflow.workflow.reruns.records import Record, write_record
from limitflow.workflow.settings import Inference


def look_elsewhere(job: Job) -> None:
    inference, points = job.analysis.settings.inference, job.points()
    options = {
        "toys": inference.look_elsewhere.toys,
        "seed": inference.seed,
        "calculator": inference.calculator,
    }
    inputs = {"points": digest([[name_of(p), p.region, p.values, p.digests] for p in points])}
    made = provenance(
        inputs,
        options | job.analysis.selection | {"is_asked": _is_asked(inference)} | {"blind": points[0].blind},
    )

    def compute() -> Record:
        try:
            if job.analysis.goal != "search":
                return LargestExcess().to_dict()
            models = [point.model() for point in _scan(points, inference)]
            return LargestExcess(
                limitflow.global_significance(models, threads=job.threads, **options)
            ).to_dict()
        except (InputError, ComputationError) as error:
            return LargestExcess(reason=str(error)).to_dict()

    record = job.reused(job.paths.reusable / "look_elsewhere.json", "global_significance", made, compute)
    write_record(job.paths.global_significance, "global_significance", record)


def _is_asked(inference: Inference) -> bool:
    return "look_elsewhere" in inference.model_fields_set


def _scan(points: list[SignalPoint], inference: Inference) -> list[SignalPoint]:
    """Return the points in the order of their axes, or say why they have no global significance."""
    if not inference.look_elsewhere.toys:
        raise InputError("It is switched off.")
    if points[0].blind:
        raise InputError("The analysis is blind.")
    are_numbers = all(p.values and not any(isinstance(x, str) for x in p.values.values()) for p in points)
    if len(points) < 2 or not are_numbers or points[0].region != points[-1].region:
        raise InputError("It needs a scan of one region along axes of numbers.")
    if len(points[0].values) > 1 and not _is_asked(inference):
        raise InputError("On a grid it takes long. Ask for it with `look_elsewhere` under `inference`.")
    return sorted((point for point in points if point.has_signal), key=lambda point: [*point.values.values()])
