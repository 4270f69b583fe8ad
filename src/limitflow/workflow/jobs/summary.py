"""The last stage: the answer in a few lines, and an error if any point has none."""

from collections import defaultdict
from collections.abc import Iterator

from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import write_file
from limitflow.foundation.problems import some
from limitflow.present.report.answer import failures, predictions, statements, without_signal
from limitflow.present.tables.csv_files import Cell
from limitflow.results.analyses import Summary
from limitflow.workflow.jobs.job import Job
from limitflow.workflow.reruns.records import read_record

_MOST_LINES = 10


def summary(job: Job) -> None:
    results = job.summary()
    text = "".join(f"{line}\n" for line in _lines(job, results))
    print(f"\n{text}", flush=True)
    _raise_failures(job, results)
    write_file(job.paths.summary, text)


def _lines(job: Job, answers: Summary) -> Iterator[str]:
    paths = job.paths
    for notice in _first([*answers.notes, *answers.notices], f"in {paths.report}"):
        yield f"Note: {notice}"
    found = statements(answers, job.largest_excess().result, job.analysis.plot_settings)
    for statement in (*found, *predictions(job.diagnoses())):
        yield f"{statement.topic}: {statement.value.strip()}. {statement.detail}".strip()
    if answers.blind:
        yield f"Blind: {some(answers.blind)}. These are expected results."
    if with_toys := [p.point for p in answers.points if p.limit and p.limit.calculator == "toys"]:
        yield f"Limits from toys: {some(with_toys)}"
    if empty := without_signal(answers):
        yield f"No signal: {some(empty, _MOST_LINES)}"
    yield f"Tables: {paths.folder}  Figures: {paths.plots}  Report: {paths.report}"


def _raise_failures(job: Job, summary: Summary) -> None:
    by_cause: dict[tuple[Cell, str], list[tuple[Cell, Cell]]] = defaultdict(list)
    origins = job.origins()
    for point, where, reason in failures(summary).rows:
        origin = origins.get((str(point), str(where))) or origins.get((str(point), None), "")
        by_cause[where, str(reason).removeprefix(origin)].append((point, reason))
    failed = [
        f"{some([point for point, _ in alike])} failed{f' in {where}' if where else ''}: {alike[0][1]}"
        for (where, _), alike in by_cause.items()
    ]
    disputed = [
        f"{entry['by']}'s likelihood differs from ours at {entry['point']}. See {job.paths.verification}."
        for entry in read_record(job.paths.verification)["points"]
        if entry["agrees"] is False
    ]
    records = [found for point in summary.points for found in (point, *point.what_if.values())]
    bad_input = not disputed and all(found.bad_input is not False for found in records)
    if problems := _first([*failed, *disputed], f"in {job.paths.report}"):
        kept = ["The results of the other points are written."] * any(r.status == "ok" for r in records)
        raise (InputError if bad_input else ComputationError)(
            "\nerror: ".join(problems) + "\n" + "".join(kept)
        )


def _first(lines: list[str], rest_is: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + [f"{more} more are {rest_is}."] * (more > 0)
