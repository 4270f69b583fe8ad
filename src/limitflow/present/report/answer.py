"""The answer of an analysis, in a few statements, and the points that have none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from limitflow.present.ranges import excluded_ranges, shown_edge, shown_ranges
from limitflow.present.rounding import with_error
from limitflow.present.settings import PlotSettings
from limitflow.present.tables.csv_files import Table
from limitflow.present.views import View, lines_and_planes
from limitflow.results.analyses import Diagnosis, PointAnswers, Summary
from limitflow.results.base import show
from limitflow.results.hypothesis_tests import PLAIN_SIGNAL, GlobalSignificance
from limitflow.results.measurements import ModelIndependent, Parts, shown_errors, shown_pieces, shown_value
from limitflow.results.predictions import Yields

_MOST_POIS = 12


@dataclass(frozen=True, slots=True)
class Statement:
    topic: str
    value: str
    detail: str = ""


def statements(
    summary: Summary, look_elsewhere: GlobalSignificance | None, settings: PlotSettings
) -> Iterator[Statement]:
    yield from _measurements(summary, settings)
    answered = [point for point in summary.points if point.limit]
    if len(summary.points) == 1 and answered:
        yield _single_limit(answered[0], summary, settings)
    elif answered and summary.poi in settings.units:  # a quantity with no predicted value to exclude
        yield _range_of_limits(summary, settings)
    elif answered:
        yield from _exclusions(summary, settings)
    yield from _largest_excess(summary.points)
    if look_elsewhere:
        detail = f"From {look_elsewhere.toys:,} toys." + (
            f" The trials factor is {trials:.3g}." if (trials := look_elsewhere.trials_factor) else ""
        )
        yield Statement("Global significance", look_elsewhere.headline, detail)


def _measurements(summary: Summary, settings: PlotSettings) -> Iterator[Statement]:
    found = [
        (point, *item)
        for point in summary.points
        if point.measurement
        for item in point.measurement.pois.items()
    ]
    for point, name, own in found[:_MOST_POIS]:
        topic = (
            ("Expected " if summary.blind else "") + name + f" at {point.point}" * (len(summary.points) > 1)
        )
        value = f"{shown_value(own.value, own.error)} {settings.units.get(name, '')}"
        detail = (
            f"Stat {shown_errors(own.stat)}, syst {shown_errors(own.syst)}. "
            f"Expected {shown_errors(own.expected_error)}."
        )
        yield Statement(
            topic, value, detail + (f" The 68% set is {shown_pieces(own.pieces)}." if own.pieces else "")
        )
    if found[_MOST_POIS:]:
        yield Statement("Further POIs", str(len(found) - _MOST_POIS), "They are in measurement.csv.")


def predictions(diagnoses: Sequence[Diagnosis]) -> Iterator[Statement]:
    """Say what the first point predicts for the channels that are not fitted, and how its parts agree."""
    for result in diagnoses[0].results.values() if diagnoses else ():
        if isinstance(result, Yields):
            for name, own in [item for item in result.totals.items() if not item[1].fitted][:_MOST_POIS]:
                seen = "" if own.z is None else f"Observed {show(own.observed)} ({own.z:+.1f}σ)."
                yield Statement(f"Predicted in {name}", with_error(own.value, own.error), seen)
        elif isinstance(result, ModelIndependent):
            expected = f"Expected {show(result.s95_expected[2])}."
            yield Statement(
                f"Limit on signal events in {result.channel}", show(result.s95_observed), expected
            )
        elif isinstance(result, Parts) and result.p_value is not None:
            yield Statement("Compatibility of the parts", f"p = {result.p_value:.2g}")


def _single_limit(point: PointAnswers, summary: Summary, settings: PlotSettings) -> Statement:
    unit = settings.units.get(summary.poi, "")
    observed, expected = (
        "none" if limit is None else f"{summary.poi} < {show(limit)} {unit}".strip() for limit in point.limits
    )
    if summary.blind:
        return Statement(f"Expected upper limit at {summary.level}", expected)
    return Statement(f"Upper limit at {summary.level}", observed, f"Expected: {expected}")


def _range_of_limits(summary: Summary, settings: PlotSettings) -> Statement:
    observed, expected = zip(*(point.limits for point in summary.points), strict=True)
    limits = [limit for limit in (expected if summary.blind else observed) if limit is not None]
    topic = f"{'Expected upper' if summary.blind else 'Upper'} limits on {summary.poi} at {summary.level}"
    unit = settings.units[summary.poi]
    return Statement(topic, f"{min(limits):.3g} to {max(limits):.3g} {unit}" if limits else "none")


def _exclusions(summary: Summary, settings: PlotSettings) -> Iterator[Statement]:
    lines, planes = lines_and_planes(summary, settings)
    kind = "Expected exclusion" if summary.blind else "Excluded"
    for view in planes + (lines if settings.slices or not planes else []):
        topic = ", ".join(filter(None, (f"{kind} at {summary.level} for {summary.poi} = 1", view.where)))
        observed, expected = _excluded(view, summary, settings)
        yield (
            Statement(topic, expected)
            if summary.blind
            else Statement(topic, observed, f"Expected: {expected}")
        )


def _excluded(view: View, summary: Summary, settings: PlotSettings) -> list[str]:
    """Say what is excluded, and what is expected to be."""
    limits = (view.observed("limit"), view.expected("limit")[2])
    if not view.axes:
        return [f"{(limit < 1).sum()} of {limit.size} points" for limit in limits]
    if len(view.axes) == 1:
        spans = [shown_ranges(excluded_ranges(view, limit)) for limit in limits]
    else:
        from limitflow.present.contours import reaches

        found = reaches(view, summary.cl)
        spans = [
            f"up to {shown_edge(found[kind])}" if kind in found else "" for kind in ("observed", "expected")
        ]
    axis = view.axes[0]
    return [f"{axis} {span} {settings.units.get(axis, '')}".strip() if span else "nothing" for span in spans]


def _largest_excess(points: Sequence[PointAnswers]) -> Iterator[Statement]:
    tested = [(found, p.point) for p in points if (found := p.significance) and found.z is not None]
    if not tested:
        return
    found, name = max(tested, key=lambda pair: pair[0].z or 0.0)
    topic = "Largest local excess" if len(points) > 1 else "Excess"
    if not found.z or found.z < 0:
        yield Statement(topic, "none", "The data do not exceed the background.")
        return
    place = f"At {name}: " if len(points) > 1 else ""
    detail = f"{place}p₀ {'<' if found.is_bound else '='} {found.p0:.2g} ({found.calculator})"
    if found.z >= PLAIN_SIGNAL:
        detail += ". The signal is plainly there: `goal: measurement` measures it."
    yield Statement(topic, f"{'> ' if found.is_bound else ''}{found.z:.2f}σ", detail)


def failures(summary: Summary) -> Table:
    rows = [
        (point.point, where, answers.message)
        for point in summary.points
        for where, answers in (
            *((point.regions or {"": point}).items()),
            *((f"what if {name}", changed) for name, changed in point.what_if.items()),
        )
        if answers.status == "failed"
    ]
    return Table(("Point", "In", "Reason"), rows)


def without_signal(summary: Summary) -> list[str]:
    return [
        f"{point.point} in {region}" if region else point.point
        for point in summary.points
        for region, answers in (point.regions or {"": point}).items()
        if answers.status == "no signal"
    ]
