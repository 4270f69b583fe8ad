"""From the histograms, or a finished model, to the folder of workspaces."""

from dataclasses import replace
from pathlib import Path

from limitflow.formats.point_names import coordinate
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import files_read, witnessed
from limitflow.foundation.problems import some
from limitflow.results.provenance import provenance
from limitflow.study.combination import combined_study
from limitflow.study.rebuilding import Update, plan_update
from limitflow.study.regions import Study
from limitflow.study.signal_points import SignalPoint, signal_points
from limitflow.study.sources import Reading, read_study
from limitflow.workflow.analysis import (
    FILE_NAME,
    Analysis,
    AnalysisFile,
    default_name,
    find_analysis,
    read_analysis,
)
from limitflow.workflow.gate import check_analysis
from limitflow.workflow.jobs.job import Job, run_job
from limitflow.workflow.reruns import ownership
from limitflow.workflow.reruns.receipts import Receipts
from limitflow.workflow.reruns.records import logged, write_record
from limitflow.workflow.settings import ModelSection


def simulate(job: Job) -> None:
    from limitflow.workflow.demo import simulation

    simulation.simulate(job.paths.simulation)
    job.say(f"simulated histograms are in {job.paths.simulation}")


def fill(job: Job) -> None:
    from limitflow.building.reading import checked_sources
    from limitflow.building.trees.plan import FillPlan

    analysis = job.analysis
    assert not isinstance(analysis.source, ModelSection) and job.share is not None
    plan = FillPlan(*checked_sources(analysis.source, analysis.folder, analysis.blind))
    plan.keep(job.paths.filled, job.share, analysis.fill_jobs)


def build(job: Job) -> None:
    analysis = job.analysis
    with logged() as said:
        study, files, update = _plan(analysis)
    _store(job.receipts, update)
    _ = analysis.built  # noted only now, so that the next run builds if this is no longer there
    # A source's digest would change with the counts that it hides, and a simulated one's with the time.
    shown = [] if study.blind or analysis.is_demo else files
    digests = {_shown(path, analysis): job.receipts.digests.of(path) or "" for path in shown}
    content = {"notices": said, "provenance": provenance(digests, {"blind": analysis.blind})}
    write_record(job.paths.sources, "sources", content)
    job.say(f"{describe(study)} in {job.paths.workspaces}")


def build_now(file: AnalysisFile = None, *, keep_edits: bool = False) -> str:
    """Write the workspaces of an analysis, and nothing else.

    Parameters
    ----------
    keep_edits
        Lets hand edits stand, though their source has changed.
    """
    analysis = find_analysis(file)
    analysis.check_owner()
    with analysis.lock():
        if analysis.is_demo:
            run_job(simulate, analysis, "simulate")
        for share in range(analysis.fill_jobs):
            run_job(fill, analysis, "fill", share=share)
        study, _, update = _plan(analysis, keep_edits=keep_edits)
        _store(Receipts(analysis), update)
    lines = [f"Note: {note}" for note in study.notes]
    lines += [f"Kept the hand edit in {path}" for path in update.edited]
    return "\n".join([*lines, f"Built {describe(study)} in {analysis.paths.workspaces}"])


def _plan(analysis: Analysis, *, keep_edits: bool = False) -> tuple[Study, list[Path], Update]:
    """Return the study, the files that it is read from, and what the workspaces need."""
    folder = analysis.paths.workspaces
    with files_read() as read:
        study = replace(read_source(analysis), goal=analysis.goal)
    files = [path for path in dict.fromkeys(read) if path.is_file() and path.parent != analysis.paths.filled]
    if inside := [path for path in files if path.resolve().is_relative_to(folder.resolve())]:
        raise InputError(
            f"{analysis.yaml.path}: {some(inside, 1)} lies in {folder}, which this analysis writes to. "
            "Give the analysis another `name`, or move the file."
        )
    return study, files, plan_update(study, folder, keep_edits=keep_edits)


def _store(receipts: Receipts, update: Update) -> None:
    """Check the whole analysis against the new model, and only then touch a file."""
    with witnessed(None):
        check_analysis(receipts.analysis, update.study())
        ownership.note_unblinding(receipts)
        ownership.forget_unblinded(receipts)
    receipts.analysis.take_ownership()
    update.apply()


def read_source(analysis: Analysis, within: tuple[Path, ...] = ()) -> Study:
    """Return the study that analysis.yaml describes, blinded. It may be a part of those `within`."""
    source = analysis.source
    if not isinstance(source, ModelSection):
        from limitflow.building.build import build_study

        return build_study(
            source, analysis.folder, analysis.blind, store=analysis.paths.filled, in_memory=analysis.in_memory
        )
    if len(source.model) > 1:
        parts = _parts(
            analysis, [analysis.path(name) for name in source.model], (*within, analysis.file.resolve())
        )
        study = combined_study(parts, source.correlate or [], str(analysis.yaml.path)).blinded(analysis.blind)
    else:
        patches = [analysis.path(name) for name in source.patch or ()]
        masses = [float(coordinate(mass)) for mass in source.masses]
        same = source.model_dump(include=set(Reading._fields) - {"patch"})
        same["covariance"] = source.covariance and analysis.path(source.covariance)
        study = read_study(
            analysis.path(source.model[0]), Reading(patches, blind=analysis.blind, mass=masses, **same)
        )
    if source.axes and not len(source.axes) == len(set(source.axes)) == len(study.axes):
        raise InputError(
            f"{analysis.yaml.where('axes')}: give one name for each of the model's {len(study.axes)} axes "
            f"({', '.join(study.axes)}), all different."
        )
    return replace(study, axes=tuple(source.axes) or study.axes)


def _parts(analysis: Analysis, paths: list[Path], within: tuple[Path, ...]) -> dict[str, list[SignalPoint]]:
    parts: dict[str, list[SignalPoint]] = {}
    for path in paths:
        if path.suffix.lower() in (".yaml", ".yml") or (path / FILE_NAME).is_file():
            if (own := read_analysis(path)).file.resolve() in within:
                raise InputError(
                    f"{analysis.yaml.where('model')}: {path} would be a part of itself. Remove it."
                )
            if own.settings.hide_pois and not analysis.settings.hide_pois:
                raise InputError(
                    f"{analysis.yaml.where('model')}: {path} hides its POIs, and the combination would show "
                    "them. Give it `goal: measurement` and `hide_pois: true` too."
                )
            name, points = (
                own.name,
                signal_points(read_source(own, within), own.point, own.choices, announce=False),
            )
        else:
            name, points = (
                default_name(path.name.partition(".")[0]),
                signal_points(read_study(path), announce=False),
            )
        parts[f"{name}_{len(parts) + 1}" if name in parts else name] = points
    return parts


def describe(study: Study) -> str:
    names = {point.name for region in study.regions for point in region.points}
    points = f"{len(names)} signal point{'s' * (len(names) > 1)}" if names else "one complete model"
    return points + (f" of {len(study.regions)} regions" if len(study.regions) > 1 else "")


def _shown(path: Path, analysis: Analysis) -> str:
    return str(path.relative_to(analysis.folder) if path.is_relative_to(analysis.folder) else path)
