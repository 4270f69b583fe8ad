"""One job of the workflow, and the signal points that it works on."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from limitflow.foundation.errors import ComputationError, InputError, suggest
from limitflow.foundation.files import witnessed, write_file
from limitflow.results.analyses import Diagnosis, LargestExcess, Summary
from limitflow.study.signal_points import SignalPoint, signal_points
from limitflow.study.store import read_stored
from limitflow.workflow.analysis import Analysis
from limitflow.workflow.paths import Paths
from limitflow.workflow.reruns import ownership
from limitflow.workflow.reruns.receipts import Receipts, Recorder
from limitflow.workflow.reruns.records import Record, earlier, logged, read_record, reused, stored

#: What the tables call a model that has no signal points.
NOMINAL = "nominal"


@dataclass(frozen=True, slots=True)
class Job:
    analysis: Analysis  # it notes the settings that the job reads
    receipts: Receipts
    stage: str
    share: int | None = None
    threads: int = 1
    afresh: bool = False  # reuse no result

    @property
    def paths(self) -> Paths:
        return self.analysis.paths

    def say(self, message: str) -> None:
        print(f"{self.stage}: {message}", flush=True)

    def points(self) -> list[SignalPoint]:
        """Return every chosen point of every region, from the workspaces as they now are."""
        study = read_stored(self.paths.workspaces).blinded(self.analysis.blind)
        return signal_points(study, self.analysis.point, self.analysis.choices, announce=False)

    def summary(self) -> Summary:
        return Summary.from_dict(read_record(self.paths.results))

    def largest_excess(self) -> LargestExcess:
        return LargestExcess.from_dict(read_record(self.paths.global_significance))

    def diagnoses(self) -> list[Diagnosis]:
        return list(map(Diagnosis.from_dict, read_record(self.paths.diagnostics)["points"]))

    def origins(self) -> dict[tuple[str, str | None], str]:
        """Return how messages name each point of each region."""
        return {
            (own["point"], own["region"]): own["origin"] for own in read_record(self.paths.model)["points"]
        }

    def stored(self, path: Path, kind: str, provenance: Record) -> Record | None:
        return None if self.afresh else stored(path, kind, provenance)

    def reused(self, path: Path, kind: str, provenance: Record, compute: Callable[[], Record]) -> Record:
        return reused(path, kind, provenance, compute, afresh=self.afresh)


def run_job(
    work: Callable[[Job], None],
    analysis: Analysis,
    stage: str,
    *,
    share: int | None = None,
    threads: int = 1,
    after: Sequence[str] = (),
) -> None:
    """Do the work, unless its receipt is current. `after` names the jobs whose outputs it takes."""
    name, paths, receipts = stage if share is None else f"{stage}_{share}", analysis.paths, Receipts(analysis)
    run = earlier(paths.run)
    if outdated := [other for other in after if not receipts.is_current(other)]:
        raise ComputationError(f"The inputs of the job {outdated[0]} changed during the run. Run again.")

    def before_writing(path: Path) -> bool:
        if earlier(paths.run) != run:  # this job has outlived its own run
            raise ComputationError(f"A newer run has taken over {paths.folder}.")
        is_output = not path.is_relative_to(paths.toys) and not path.is_relative_to(paths.workspaces)
        ownership.claim(paths, name, [path] * is_output)
        return is_output

    if run.get("afresh") or stage == "summary" or not receipts.is_current(name):
        recorder = Recorder(receipts, before_writing)
        with witnessed(recorder):
            with logged() as said:
                work(Job(recorder.analysis, receipts, stage, share, threads, bool(run.get("afresh"))))
            if stage != "compile":  # it runs beside the checks, which may yet refuse the run
                write_file(paths.log(name), "".join(f"{line}\n" for line in (*said, f"{name} is done.")))
        if last := receipts.of(name):
            ownership.claim(paths, name, map(Path, last.outputs.keys() - recorder.receipt.outputs.keys()))
        receipts.issue(name, recorder.receipt)
    # Something new each time: Snakemake takes an input with the same content as unchanged.
    write_file(paths.done(name), uuid.uuid4().hex)


def named(analysis: Analysis, points: Sequence[SignalPoint], wanted: Sequence[str], *place: str) -> list[str]:
    """Return the names of the points that a setting lists: by name, by pattern, or by their one value."""
    names: dict[str, None] = {}
    for text in wanted:
        if not (found := [name_of(point) for point in points if _is_called(point, text)]):
            hint = suggest(text, dict.fromkeys(map(name_of, points)))
            raise InputError(f"{analysis.yaml.where(*place)}: there is no point '{text}'. {hint}")
        names |= dict.fromkeys(found)
    return list(names)


def name_of(point: SignalPoint) -> str:
    return point.name or NOMINAL


def _is_called(point: SignalPoint, text: str) -> bool:
    with suppress(ValueError):
        if [float(text)] == list(point.values.values()):
            return True
    return name_of(point) == text or fnmatchcase(name_of(point), text)
