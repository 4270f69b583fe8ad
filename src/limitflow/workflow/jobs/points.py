"""CLs, the limits and the significance at each signal point, as it is and under each what-if."""

import logging
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import limitflow
from limitflow.engine import Model
from limitflow.formats.pyhf.writer import write_workspace
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import ComputationError, InputError, NoLimitError
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.worst_case import settled_beta
from limitflow.inference.limits import prepare_toys
from limitflow.results.base import bounds_remarks, plain
from limitflow.results.provenance import provenance, toy_folder
from limitflow.study.batch import evaluate
from limitflow.study.signal_points import SignalPoint
from limitflow.study.what_if import WhatIf
from limitflow.workflow.jobs.job import Job, name_of, named
from limitflow.workflow.references import Theory
from limitflow.workflow.reruns.records import Record
from limitflow.workflow.settings import Inference

_QUIET_SECONDS = 15
LIMIT_ONLY = ("method", "cl", "prior", "min_power", "nuisance_prior", "robustness")


@dataclass(frozen=True, slots=True)
class Task:
    point: SignalPoint
    what_if: WhatIf | None
    path: Path
    options: dict[str, Any]  # those of `limit`
    signal_uncertainty: float  # relative
    settings: Record  # all that the result depends on, besides the model

    def provenance(self) -> Record:
        inputs = dict(self.point.digests)
        if self.what_if:  # it may read other files, and look at other points
            with suppress(InputError):
                model = self.point.unfitted(self.what_if)
                inputs["what_if"] = digest(
                    [write_workspace(model.specification), list(map(str, model.layout.notices))]
                )
        return provenance(inputs, self.settings)


def compile(job: Job) -> None:
    from limitflow.engine.kernels.compiled import load_kernels

    logging.getLogger("limitflow").addHandler(logging.StreamHandler(sys.stdout))  # it says if it takes long
    load_kernels()


def pilot(job: Job) -> None:
    """Throw the first few toys of this job's points. They tell the jobs of `toys` how many are needed."""
    _prepare(job, _tasks(job, job.analysis.settings.jobs.points), None)


def toys(job: Job) -> None:
    """Fill the store with this job's share of the toys of every point. `points` then finds them there."""
    _prepare(job, _tasks(job), (job.share or 0, job.analysis.settings.jobs.toys))


def _prepare(job: Job, tasks: list[Task], share: tuple[int, int] | None) -> None:
    for task in tasks:
        if (
            job.analysis.goal == "search"
            and task.options["calculator"] != "asymptotic"
            and not job.stored(task.path, "point", task.provenance())
        ):
            with suppress(InputError, ComputationError):  # it fails again in `points`, which reports it
                model = task.point.model(task.what_if)
                options = Calculation(
                    threads=job.threads, store=job.paths.toys, **without(task.options, *LIMIT_ONLY)
                )
                prepare_toys(model, options, share, *itemgetter("method", "cl", "min_power")(task.options))


def points(job: Job) -> None:
    shares = job.analysis.settings.jobs.points
    name = f"job {(job.share or 0) + 1} of {shares}"
    counts = Counter[str]()
    tasks, told = _tasks(job, shares), time.monotonic()
    for done, task in enumerate(tasks):
        if time.monotonic() - told > _QUIET_SECONDS:
            print(f"points: {name}: {done} of {len(tasks)} done", flush=True)
            told = time.monotonic()
        made = task.provenance()
        is_stored = job.stored(task.path, "point", made) is not None
        status = job.reused(task.path, "point", made, partial(_record, task, job))["status"]
        outcome = {"ok": "computed", "no signal": "without signal"}.get(status, "failed")
        counts["unchanged" if is_stored else outcome] += 1
    if counts:
        job.say(f"{name}: " + ", ".join(f"{n} {what}" for what, n in counts.items()))


def options_of(inference: Inference, *, toys: bool) -> dict[str, Any]:
    """Return the options of `limit` at one point."""
    options: dict[str, Any] = inference.model_dump(exclude={"toys_at", "look_elsewhere"}, exclude_none=True)
    if inference.nuisances == "berger-boos":  # the same for CLs as for the limit
        options["beta"] = settled_beta(inference.beta, 1.0 - inference.cl)
    return options | {"calculator": "toys"} if toys else options


def without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _tasks(job: Job, shares: int | None = None) -> list[Task]:
    """Return the tasks of all points, or of this job's part of them if there are that many `shares`."""
    analysis, signal_points = job.analysis, job.points()
    inference = analysis.settings.inference
    with_toys = set(named(analysis, signal_points, inference.toys_at, "inference", "toys_at"))
    signal_points.sort(key=lambda point: name_of(point) not in with_toys)  # deal the slow ones out evenly
    theory = Theory(analysis, list(signal_points[0].values))
    first, tasks = signal_points[0], []
    described: Record = {}
    if analysis.goal == "measurement":  # the result also holds these
        asked = analysis.settings
        described |= {
            "hide_pois": asked.hide_pois,
            "described": digest(plain([asked.diagnostics.groups or first.groups, first.spectra])),
        }
    for name, what_if in ((None, None), *analysis.what_ifs.items()):
        for point in signal_points[job.share :: shares] if shares else signal_points:
            options = options_of(inference, toys=name_of(point) in with_toys)
            uncertainty = 0.0 if what_if else theory.relative_uncertainty(point.values)
            settings = options | {
                **analysis.choices.given,
                "blind": point.blind,
                "signal_uncertainty": uncertainty,
                **described,
                "what_if": name
                and analysis.settings.what_if[name].model_dump(mode="json", exclude_defaults=True),
            }
            path = job.paths.point(name_of(point), point.region, name)
            tasks.append(Task(point, what_if, path, options, uncertainty, settings))
    return tasks


def _record(task: Task, job: Job) -> Record:
    (outcome,) = evaluate([task.point], lambda _: _answers(task, job))
    record: Record = {"point": name_of(task.point), "region": task.point.region, "status": outcome.status}
    if outcome.error is not None:
        record |= {"message": str(outcome.error), "bad_input": isinstance(outcome.error, InputError)}
    return record | (outcome.result or {})


def _measured(model: Model, job: Job) -> Record:
    settings = job.analysis.settings
    if model.usage.goal == "background-only":
        limitflow.fit(model)  # so that a point fails if this does
        return {"toy_folder": toy_folder(model.digest)}
    found = limitflow.measure(
        model, groups=settings.diagnostics.groups, hide_pois=settings.hide_pois, threads=job.threads
    )
    for remark in bounds_remarks(found.active_bounds):
        logging.getLogger("limitflow").warning("%s: %s", model.origin, remark)
    return {"toy_folder": toy_folder(model.digest), "measurement": found.to_dict()}


def _answers(task: Task, job: Job) -> Record:
    model = task.point.model(task.what_if)
    for notice in model.layout.notices if task.what_if else ():  # the job `check` has the others
        logging.getLogger("limitflow").warning("%s", notice)
    if model.usage.goal != "search":
        return _measured(model, job)
    options: dict[str, Any] = task.options | {"threads": job.threads, "store": job.paths.toys}
    test = without(options, *LIMIT_ONLY)
    answers: Record = {
        "toy_folder": toy_folder(model.digest),
        "limit": None,
        "cls": limitflow.cls(model, **test).to_dict(),
        "significance": limitflow.significance(model, **without(test, "test_stat", "beta")).to_dict(),
    }
    try:
        answers["limit"] = limitflow.limit(model, **options).to_dict()
    except NoLimitError as error:  # an answer in itself, beside which the others stand
        logging.getLogger("limitflow").warning("%s", error)
    if (shift := task.signal_uncertainty) and not model.blind:
        answers["cls_up"] = limitflow.cls(model, mu=1 + shift, **test).observed
        answers["cls_down"] = limitflow.cls(model, mu=1 - shift, **test).observed if shift < 1 else 1.0
    # CLs at mu = 1 has its own list. Far above the limit, it meets bounds that change no conclusion.
    headlines = (answers["limit"] or answers["cls"], answers["significance"])
    stopped = (name for result in headlines for name in result.get("active_bounds", ()))
    for remark in bounds_remarks(list(dict.fromkeys(stopped))):
        logging.getLogger("limitflow").warning("%s: %s", model.origin, remark)
    return answers
