"""Checking a whole analysis against its model, before a run touches anything."""

from collections.abc import Callable, Sequence
from functools import partial

from limitflow.engine import Goal, Model
from limitflow.foundation.errors import InputError, suggest
from limitflow.inference.holding import matching
from limitflow.present.views import lines_and_planes
from limitflow.results.analyses import PointAnswers, Summary
from limitflow.study.regions import Study
from limitflow.study.signal_points import SignalPoint, signal_points
from limitflow.workflow.analysis import Analysis
from limitflow.workflow.checking import check_points
from limitflow.workflow.jobs.job import name_of, named
from limitflow.workflow.references import Paper, Theory


def check_analysis(analysis: Analysis, study: Study) -> None:
    """Refuse settings that do not fit the model. A fault in only some points is left for them to report."""
    settings = analysis.settings
    points = signal_points(study.blinded(analysis.blind), analysis.point, analysis.choices, announce=False)
    try:
        _for_any(points, partial(_require_poi, analysis.goal))
    except InputError as error:
        problems = check_points(points).problems
        raise InputError("\nerror: ".join(map(str, problems)) or str(error)) from None
    for name, what_if in analysis.what_ifs.items():
        with analysis.yaml.blaming("what_if", name):
            _for_any(points, partial(SignalPoint.unfitted, what_if=what_if))

    named(analysis, points, settings.inference.toys_at, "inference", "toys_at")
    examined = named(analysis, points, settings.diagnostics.points or [], "diagnostics", "points")
    with analysis.yaml.blaming("diagnostics"):
        chosen = [point for point in points if name_of(point) in examined] or points
        _for_any(chosen, lambda point: _check_diagnostics(analysis, point.unfitted()))

    theory = Theory(analysis, study.axes)
    paper = Paper(analysis, study.axes, theory.unit)
    values = {name_of(point): point.values for point in points}
    for place in values.values():
        theory.at(place), paper.at(place)
    grid = Summary(
        axes=study.axes, points=tuple(PointAnswers(point=name, values=own) for name, own in values.items())
    )
    lines_and_planes(grid, analysis.plot_settings)


def _for_any(points: Sequence[SignalPoint], attempt: Callable[[SignalPoint], object]) -> None:
    """Raise the first point's error if every point has one."""
    errors = []
    for point in points:
        try:
            attempt(point)
        except InputError as error:
            errors.append(error.with_traceback(None))
        else:
            return
    raise errors[0]


def _require_poi(goal: Goal, point: SignalPoint) -> None:
    model = point.unfitted()
    tested = model.pois[:1] if goal == "search" else model.pois
    if goal != "background-only" and model.box.fixed[tested].all():
        problem = (
            "the POI is fixed, or acts only in masked channels"
            if tested
            else "the model has no parameter of interest"
        )
        raise InputError(f"{point.origin}: {problem}. Give it a free one, or set `goal: background-only`.")


def _check_diagnostics(analysis: Analysis, model: Model) -> None:
    asked = analysis.settings.diagnostics
    names = [
        name
        for own in (*asked.scans, *(own.names for own in (*asked.regions, asked.posterior) if own))
        for name in own
    ]
    names += [
        *((asked.coverage and asked.coverage.true) or ()),
        *((asked.ensemble and asked.ensemble.vary) or ()),
    ]
    for name in names:
        model.index(name)
    for name in set(asked.model_independent) - set(model.layout.channels):
        raise InputError(f"there is no channel '{name}'. {suggest(name, model.layout.channels)}")
    for patterns in (asked.groups or {}).values():
        matching(model, patterns)
