"""The lines and planes of a grid of signal points that figures show."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Literal

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import file_name
from limitflow.present.selection import Condition, parse_conditions
from limitflow.present.settings import PlotSettings
from limitflow.results.analyses import PointAnswers, Summary

AnswerName = Literal["limit", "cls", "significance"]

_MOST_PLANES = 4  # that are chosen unasked, for each combination of text values


@dataclasses.dataclass(frozen=True, slots=True)
class View:
    """Points in a plane (two axes), along a line (one, in rising order) or side by side (none)."""

    points: tuple[PointAnswers, ...]
    axes: tuple[str, ...]
    logarithmic: tuple[bool, ...]
    conditions: tuple[Condition, ...] = ()

    def column(self, pick: Callable[[PointAnswers], object]) -> Floats:
        """Return one number for each point, and NaN where `pick` gives None."""
        return np.array([pick(point) for point in self.points], dtype=float)

    def observed(self, answer: AnswerName) -> Floats:
        """Return the observed `limit` or `cls` of each point."""
        return self.column(lambda point: (found := getattr(point, answer)) and found.observed)

    def expected(self, answer: AnswerName) -> Floats:
        """Return the expected `limit` or `cls`, with shape (5, points)."""
        bands = [(found := getattr(point, answer)) and found.expected for point in self.points]
        return np.array([band or [np.nan] * 5 for band in bands], dtype=float).T

    def cross_sections(self) -> Floats:
        return self.column(lambda point: point.cross_section and point.cross_section.value)

    def coordinates(self, index: int = 0) -> Floats:
        if not self.axes:
            return np.arange(float(len(self.points)))
        return self.column(lambda point: point.values[self.axes[index]])

    def flattened(self, index: int = 0) -> Floats:
        """Return the coordinates on the scale of the figure, which is where we interpolate."""
        return np.log(self.coordinates(index)) if self.logarithmic[index] else self.coordinates(index)

    def restored(self, flattened: Floats) -> Floats:
        """Undo `flattened` for an array whose last dimension runs over the axes."""
        return np.exp(flattened, out=flattened.copy(), where=np.array(self.logarithmic))

    def extent(self) -> Floats:
        """Return both ends of each axis, with a margin that keeps the markers whole."""
        ends = np.array([(flat.min(), flat.max()) for flat in map(self.flattened, range(len(self.axes)))]).T
        return self.restored(ends + np.outer([-0.015, 0.015], ends[1] - ends[0])).T

    def supposing(self, what_if: str) -> "View":
        return dataclasses.replace(self, points=tuple(point.supposing(what_if) for point in self.points))

    @property
    def where(self) -> str:
        return ", ".join(map(str, self.conditions))

    def stem(self, name: str, *, first: bool) -> str:
        """Name a file for this view, such as `contour_m2-m3_130`. The first view takes the plain name."""
        where = self.where.replace(" - ", "-").replace(" = ", "_").replace(", ", "_")
        return name if first else f"{name}_{file_name(where)}"


def lines_and_planes(summary: Summary, settings: PlotSettings) -> tuple[list[View], list[View]]:
    """Return the views for curves, of which there is at least one, and those for contours and maps."""
    for name in (*settings.axes, *settings.scales):
        _check_axis(name, summary)
    planes = [_chosen(text, "planes", 2, summary, settings) for text in settings.planes]
    lines = [_chosen(text, "slices", 1, summary, settings) for text in settings.slices]
    wholes = list(_by_text_values(summary, settings))
    if not planes:
        planes = [plane for whole in wholes for plane in _fullest_planes(whole, summary, settings)]
    if not lines:
        lines = [whole for whole in wholes if len(whole.axes) == 1]
        lines += [line for plane in planes for line in _fullest_slice(plane, summary, settings)]
    return lines or [View(summary.points, (), ())], planes


def _check_axis(name: str, summary: Summary) -> None:
    if name not in summary.axes:
        raise InputError(f"plots: the signal points have no axis '{name}'. {suggest(name, summary.axes)}")


def _chosen(text: str, key: str, dimensions: int, summary: Summary, settings: PlotSettings) -> View:
    conditions = parse_conditions(text)
    for condition in conditions:
        for name in filter(None, (condition.axis, condition.minus)):
            _check_axis(name, summary)
    view = _view(conditions, summary, settings)
    if len(view.axes) != dimensions:
        shape = "a plane" if dimensions == 2 else "a line"
        raise InputError(
            f"plots: {key}: '{text}' selects {len(view.points)} of {len(summary.points)} points, and they "
            f"do not form {shape}. Change the values, or the number of conditions."
        )
    return view


def _by_text_values(summary: Summary, settings: PlotSettings) -> Iterator[View]:
    """Nothing lies between two text values, so each combination of them is a grid of its own."""
    seen = {axis: {point.values[axis] for point in summary.points} for axis in summary.axes}
    axes = [axis for axis in seen if len(seen[axis]) > 1 and any(isinstance(v, str) for v in seen[axis])]
    for values in dict.fromkeys(tuple(point.values[axis] for axis in axes) for point in summary.points):
        conditions = (Condition(axis, None, value) for axis, value in zip(axes, values, strict=True))
        yield _view(tuple(conditions), summary, settings)


def _view(conditions: tuple[Condition, ...], summary: Summary, settings: PlotSettings) -> View:
    points = [p for p in summary.points if all(condition.holds(p.values) for condition in conditions)]
    spanning: dict[str, Floats] = {}
    for axis in dict.fromkeys((*settings.axes, *summary.axes)):
        distinct = {point.values[axis] for point in points}
        if len(distinct) > 1 and not any(isinstance(value, str) for value in distinct):
            values = _values(points, axis)
            columns = np.array([(v - v.mean()) / np.ptp(v) for v in (*spanning.values(), values)])
            if np.linalg.matrix_rank(columns, tol=1e-7) > len(spanning):  # the others do not determine it
                spanning[axis] = values
    if len({tuple(point.values[axis] for axis in spanning) for point in points}) < len(points):
        spanning = {}  # several results at one place make no curve
    points.sort(key=lambda point: [point.values[axis] for axis in spanning])
    scales = [settings.scales.get(axis) or _natural_scale(values) for axis, values in spanning.items()]
    logarithmic = (s == "log" and bool(v.min() > 0) for s, v in zip(scales, spanning.values(), strict=True))
    return View(tuple(points), tuple(spanning), tuple(logarithmic), conditions)


def _values(points: Sequence[PointAnswers], axis: str) -> Floats:
    return np.array([point.values[axis] for point in points], dtype=float)


def _natural_scale(values: Floats) -> str:
    """Choose a logarithmic scale for a wide range, if it spreads the points more evenly."""
    steps = np.unique(values)
    if steps[0] <= 0 or steps[-1] < 10 * steps[0]:
        return "linear"
    linear, log = (np.mean((np.diff(scaled) / np.ptp(scaled)) ** 2) for scaled in (steps, np.log(steps)))
    return "log" if log < linear else "linear"


def _commonest(points: Sequence[PointAnswers], axis: str, minus: str | None) -> tuple[int, Condition]:
    """Return how many points share the commonest value of an axis or a difference, and its condition."""
    values = _values(points, axis) - (_values(points, minus) if minus else 0.0)
    ((value, count),) = Counter(float(f"{value:.10g}") for value in values).most_common(1)
    return count, Condition(axis, minus, value)


def _fullest_planes(whole: View, summary: Summary, settings: PlotSettings) -> Iterator[View]:
    """Yield the planes that between them hold most of the points."""
    if len(whole.axes) == 2:
        yield whole
    held = [*((axis, None) for axis in reversed(whole.axes)), *combinations(whole.axes, 2)]
    left = list(whole.points) if len(whole.axes) == 3 else []
    for _ in range(_MOST_PLANES):
        if len(left) < max(3, len(whole.points) / 10):
            return
        _, best = max((_commonest(left, *pair) for pair in held), key=lambda found: found[0])
        if len((plane := _view((*whole.conditions, best), summary, settings)).axes) == 2:
            yield plane
        left = [point for point in left if not best.holds(point.values)]


def _fullest_slice(plane: View, summary: Summary, settings: PlotSettings) -> Iterator[View]:
    """Yield the longest row of a plane or, failing that, its longest diagonal or column."""
    x, y = plane.axes
    for held in ((y, None), (x, y), (x, None)):
        count, best = _commonest(plane.points, *held)
        if count >= 3:
            yield _view((*plane.conditions, best), summary, settings)
            return
