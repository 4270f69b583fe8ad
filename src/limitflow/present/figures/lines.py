"""Limits and p-values along a line of signal points."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from limitflow.foundation.arrays import Floats
from limitflow.inference.normal import tail, z_value
from limitflow.present.figures import frame
from limitflow.present.ranges import excluded_ranges, shown_ranges
from limitflow.present.style import BLUE, GREY, RED, Style
from limitflow.present.text import literal
from limitflow.present.views import AnswerName, View
from limitflow.results.analyses import Summary
from limitflow.results.base import show
from limitflow.results.hypothesis_tests import GlobalSignificance

_METHODS = {"clsb": "CLs+b", "pcl": "Power-constrained", "bayes": "Bayesian", "hybrid": "Hybrid CLs"}
_LEAST_P = 1e-100  # leaves room for a legend below it


def limit_label(summary: Summary, style: Style, *, cross_section: bool) -> str:
    if not cross_section:
        return f"{summary.level} upper limit on {style.axis_label(summary.poi)}"
    name = style.label("cross_section") if "cross_section" in style.labels else "σ"
    return f"{summary.level} upper limit on {name} [{literal(summary.cross_section_unit or '')}]"


def is_strength(summary: Summary, style: Style) -> bool:
    """Whether a POI of 1 is the theory's prediction. A POI with a unit is a quantity in itself."""
    return summary.poi not in style.units


def brazil(view: View, summary: Summary, style: Style, *, cross_section: bool = False) -> Figure:
    """The observed limit over the expected bands, on the POI or as a cross section."""
    x = view.coordinates()
    scale = view.cross_sections() if cross_section else np.ones(x.size)
    observed, expected = view.observed("limit") * scale, view.expected("limit") * scale
    values = np.append(expected, observed)
    values = values[np.isfinite(values)]
    notes = frame.conditions(view, style)
    methods = {point.limit.method for point in view.points if point.limit}
    notes += [f"{_METHODS[method]} limits" for method in _METHODS if method in methods]
    with style.figure() as figure:
        axes = figure.subplots()
        _observed(axes, view, observed)
        frame.bands(axes, x, expected, joined=bool(view.axes))
        _toy_limits(axes, view, "limit", scale)
        if cross_section:
            _theory(axes, view)
        elif is_strength(summary, style) and values.size and values.min() < 1.5 and values.max() > 0.5:
            axes.axhline(1, color=RED, lw=1, zorder=1)
        _mark_missing(axes, view)
        frame.along(axes, view, style)
        wide = values.size > 0 and values.min() > 0 and (cross_section or values.max() > 20 * values.min())
        frame.set_scale(axes, "y", logarithmic=bool(wide))
        if not wide:
            axes.set_ylim(bottom=values.min(initial=0.0))
        axes.set_ylabel(limit_label(summary, style, cross_section=cross_section))
        if view.axes and (cross_section or is_strength(summary, style)):
            signal = "" if cross_section else f" for {style.label(summary.poi)} = 1"
            notes += _exclusion_notes(view, style, signal)
        elif x.size == 1 and values.size:
            numbers = {"Observed": observed[0], "Expected": expected[2, 0]}
            notes += [f"{kind}: {show(limit)}" for kind, limit in numbers.items() if not np.isnan(limit)]
        frame.legend(axes, notes, columns=3 if x.size == 1 else 2)
        style.header(axes)
    return figure


def _observed(axes: Axes, view: View, values: Floats, label: str = "Observed") -> None:
    if not np.isnan(values).all():
        size = 4 if values.size < 60 else 0
        line = "-" if view.axes else ""
        axes.plot(view.coordinates(), values, f"ko{line}", ms=size if view.axes else 6, label=label)


def _without_bounds(view: View, answer: AnswerName, values: Floats) -> Floats:
    """An upper bound has a marker of its own, and no curve passes through it."""
    is_bound = view.column(lambda point: (found := getattr(point, answer)) and found.is_bound) == 1
    return np.where(is_bound, np.nan, values)


def _toy_limits(axes: Axes, view: View, answer: AnswerName, scale: Floats) -> None:
    """Mark the observed and the median value, with their errors, where toys gave them."""
    marks, bounds = [], []
    for x, factor, point in zip(view.coordinates(), scale, view.points, strict=True):
        if (found := getattr(point, answer)) and found.calculator == "toys":
            if found.is_bound and found.observed:
                bounds.append((x, factor * found.observed))
            elif found.observed is not None:
                marks.append((x, factor * found.observed, factor * (found.observed_error or 0.0)))
            if found.expected[2] is not None:
                errors = found.expected_error or (0.0,) * 5
                marks.append((x, factor * found.expected[2], factor * (errors[2] or 0.0)))
    _toy_marks(axes, marks, bounds)


def _toy_marks(
    axes: Axes, marks: list[tuple[float, float, float]], bounds: list[tuple[float, float]]
) -> None:
    if bounds:
        axes.plot(
            *np.transpose(bounds), "v", color=BLUE, mfc="white", ms=7, zorder=3, label="Upper bound from toys"
        )
    if marks:
        x, y, error = np.transpose(marks)
        axes.errorbar(x, y, error, fmt="s", color=BLUE, mfc="none", ms=7, lw=1, zorder=3, label="From toys")


def _theory(axes: Axes, view: View) -> None:
    x, value = view.coordinates(), view.cross_sections()
    error = np.nan_to_num(view.column(lambda point: point.cross_section and point.cross_section.uncertainty))
    label = "Theory ±1σ" if error.any() else "Theory"
    if view.axes:
        axes.plot(x, value, color=RED, lw=1.2, label=label)
        axes.fill_between(x, value - error, value + error, color=RED, alpha=0.3, lw=0)
    else:
        axes.errorbar(x, value, error, 0.35, fmt="none", color=RED, label=label)


def _mark_missing(axes: Axes, view: View) -> None:
    for status, marker in frame.MISSING:
        if x := [x for x, p in zip(view.coordinates(), view.points, strict=True) if p.status == status]:
            floor = axes.get_xaxis_transform()
            axes.plot(x, [0.04] * len(x), marker, color=GREY, transform=floor, label=status.capitalize())


def _exclusion_notes(view: View, style: Style, signal: str) -> list[str]:
    limits = {f"Excluded{signal}": view.observed("limit"), "Expected exclusion": view.expected("limit")[2]}
    ranges = {kind: shown_ranges(excluded_ranges(view, values)) for kind, values in limits.items()}
    return [f"{kind}: {style.quantity(view.axes[0], text)}" for kind, text in ranges.items() if text]


def local_p0(view: View, style: Style, look_elsewhere: GlobalSignificance | None = None) -> Figure:
    """The observed and the expected p-value of the background, with lines at whole sigmas."""
    x = view.coordinates()
    found = [(at, point.significance) for at, point in zip(x, view.points, strict=True) if point.significance]
    observed = np.maximum(view.column(lambda point: point.significance and point.significance.p0), _LEAST_P)
    expected = view.column(lambda point: point.significance and point.significance.expected_p0)
    # A strong signal's expected p0 would squeeze the observed one into the top of the frame.
    least = np.fmin.reduce(np.append(observed, np.maximum(expected, tail(4.0))), initial=tail(3.0))
    notes = frame.conditions(view, style)
    with style.figure() as figure:
        axes = figure.subplots()
        _observed(axes, view, _without_bounds(view, "significance", observed))
        line, label = "--" if view.axes else "_", "Expected with signal"
        axes.plot(x, np.maximum(expected, _LEAST_P), line, color=BLUE, ms=20, label=label)
        toys = [(at, s.p0, s) for at, s in found if s.calculator == "toys" and s.p0]
        marks = [(at, p0, s.observed_error or 0.0) for at, p0, s in toys if not s.is_bound]
        _toy_marks(axes, marks, [(at, p0) for at, p0, s in toys if s.is_bound])
        frame.along(axes, view, style)
        axes.set(yscale="log", ylim=(least / 4, 1), ylabel="Local $p_0$")
        if excess := [(s.z, at) for at, s in found if s.z]:
            z, at = max(excess)
            place = f" at {style.quantity(view.axes[0], f'{at:g}')}" if view.axes else ""
            notes.append(f"{'Local' if x.size > 1 else 'Observed'}: {z:.1f}σ{place}")
        if x.size == 1:
            notes += [f"Expected: {s.expected_z:.1f}σ" for _, s in found if s.expected_z]
        if look_elsewhere:
            notes.append(f"Global: {look_elsewhere.headline}")
        frame.legend(axes, notes, below=True, columns=1)
        _sigma_lines(axes)
        style.header(axes)
    return figure


def _sigma_lines(axes: Axes) -> None:
    deepest = int(z_value(np.log(axes.get_ylim()[0])))
    sigmas = [z for z in range(1, deepest + 1) if deepest <= 8 or z % (2 if deepest <= 14 else 5) == 0]
    beside = axes.get_yaxis_transform()
    axes.hlines(
        [tail(z) for z in sigmas], 0, 1, transform=beside, colors=RED, linestyles=":", lw=0.8, zorder=1
    )
    for z in sigmas:
        axes.text(1.012, tail(z), f"{z}σ", transform=beside, color=RED, va="center", size=10)


def signal_p_value(view: View, summary: Summary, style: Style) -> Figure:
    """The median expected p-value of the tested signal, with its CLs, along a line."""
    x = view.coordinates()
    observed, expected = (np.maximum(cls, _LEAST_P) for cls in (view.observed("cls"), view.expected("cls")))
    median = np.maximum(view.column(lambda point: point.cls and point.cls.expected_clsb), _LEAST_P)
    least = np.fmin.reduce([*observed, *expected[0], *median], initial=(1 - summary.cl) / 5)
    if view.axes:  # a line is followed down to a millionth of its top
        least = max(least, 1e-6 * np.fmax.reduce(median, initial=0.0))
    with style.figure() as figure:
        axes = figure.subplots()
        axes.plot(x, median, "-" if view.axes else "D", color=BLUE, lw=2, label="Median expected p-value")
        _observed(axes, view, _without_bounds(view, "cls", observed), "Observed CLs")
        frame.bands(axes, x, expected, "Expected CLs", joined=bool(view.axes))
        _toy_limits(axes, view, "cls", np.ones(x.size))
        axes.axhline(1 - summary.cl, color=RED, lw=1, label=summary.level)
        frame.along(axes, view, style)
        axes.set(yscale="log", ylim=(least / 2, 1.3))
        axes.set_ylabel(f"p-value of {style.label(summary.poi)} = {summary.mu:g}")
        frame.legend(axes, frame.conditions(view, style), below=True, columns=1)
        style.header(axes)
    return figure


def what_if_limits(view: View, what_if: str, summary: Summary, style: Style) -> Figure:
    """The limits before and after a what-if, and their ratio."""
    x, after = view.coordinates(), view.supposing(what_if)
    kinds = {
        "Observed": (view.observed("limit"), after.observed("limit"), "o-" if view.axes else "o"),
        "Expected": (view.expected("limit")[2], after.expected("limit")[2], "--" if view.axes else "_"),
    }
    with style.figure(6.4, 5.6) as figure:
        axes, ratio = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        for kind, (old, new, line) in kinds.items():
            size = 20 if line == "_" else 4
            for when, values, colour in (("before", old, "k"), ("after", new, RED)):
                if not np.isnan(values).all():
                    axes.plot(x, values, line, color=colour, ms=size, label=f"{kind}, {when}")
            ratio.plot(x, new / np.where(old > 0, old, np.nan), line, color=RED, ms=size)
        ratio.axhline(1, color="k", lw=0.8)
        ratio.set_ylabel("After / before", size=10, loc="center")
        frame.along(ratio, view, style)
        low, high = axes.dataLim.intervaly
        frame.set_scale(axes, "y", logarithmic=bool(low > 0 and high > 10 * low))
        axes.set_ylabel(limit_label(summary, style, cross_section=False))
        frame.legend(axes, [f"What if: {style.label(what_if)}", *frame.conditions(view, style)])
        style.header(axes)
    return figure
