"""Contours and maps over a plane of signal points."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.scale import LogTransform
from matplotlib.transforms import IdentityTransform, Transform, blended_transform_factory

from limitflow.foundation.arrays import Floats
from limitflow.present.contours import MOST_SIGMA, contours, exclusion_significances, triangles
from limitflow.present.figures import frame
from limitflow.present.figures.lines import limit_label
from limitflow.present.style import BLUE, GREEN, GREY, RED, YELLOW, Style
from limitflow.present.views import View
from limitflow.results.analyses import Summary

Curves = dict[str, list[Floats]]

_MARKERS = "os^DvP*X<>"


def exclusion(view: View, curves: Curves, summary: Summary, style: Style) -> Figure:
    """The observed and expected contours, with the bands of the expected one."""
    z = exclusion_significances(view)
    level = NormalDist().inv_cdf(summary.cl)
    with style.figure(6.4, 5.6) as figure:
        axes = figure.subplots()
        _curve(axes, curves, "observed", color=RED, lw=2.2, label="Observed")
        _curve(axes, curves, "observed_cross_section_p1", color=RED, ls=":", label="Observed, theory ±1σ")
        _curve(axes, curves, "observed_cross_section_m1", color=RED, ls=":")
        _curve(axes, curves, "expected", color="k", ls="--", label="Expected")
        _curve(axes, curves, "observed_asymptotic", color=BLUE, lw=1, label="Observed, asymptotic")
        _curve(axes, curves, "expected_asymptotic", color=BLUE, lw=1, ls="--", label="Expected, asymptotic")
        if "expected" in z and (mesh := triangles(view, z["expected"])):
            # Each area lies within the one before it, so painting them in turn leaves the bands.
            for name, colour in (("m2", YELLOW), ("m1", GREEN), ("p1", YELLOW), ("p2", "white")):
                heights, levels = z[f"expected_{name}"], [level, MOST_SIGMA + 1]
                axes.tricontourf(mesh, heights, levels, colors=colour, zorder=0, transform=_flat(axes, view))
            axes.fill([], [], color=GREEN, label="Expected ±1σ")
            axes.fill([], [], color=YELLOW, label="Expected ±2σ")
        _points(axes, view)
        signal = "" if summary.mu == 1 else f" of {style.label(summary.poi)} = {summary.mu:g}"
        _finish(axes, view, style, [f"Exclusion{signal} at {summary.level}{_verdict(z, level)}"])
    return figure


def _verdict(z: dict[str, Floats], level: float) -> str:
    """Explain a plane without a contour."""
    kind = "observed" if "observed" in z else "expected"
    heights = z.get(kind, np.array([]))
    excluded = heights[~np.isnan(heights)] > level
    if excluded.size == 0 or (excluded.any() and not excluded.all()):
        return ""
    verb = "is excluded" if kind == "observed" else "is expected to be excluded"
    return f": {'every' if excluded.any() else 'no'} point {verb}"


def limit_map(view: View, curves: Curves, summary: Summary, style: Style) -> Figure:
    """The observed upper limits in colour, or the expected ones while blind."""
    limits, kind = view.observed("limit"), "Observed"
    if np.isnan(limits).all():
        limits, kind = view.expected("limit")[2], "Expected"
    cross_section = not np.isnan(view.cross_sections()).all()
    limits = np.where(limits > 0, limits, np.nan) * (view.cross_sections() if cross_section else 1.0)
    with style.figure(7.2, 5.6) as figure:
        axes = figure.subplots()
        if not np.isnan(limits).all():
            scale = LogNorm(np.nanmin(limits) / 1.01, np.nanmax(limits) * 1.01)
            label = limit_label(summary, style, cross_section=cross_section)
            _colours(axes, view, limits, scale, "YlGnBu", label)
        _curve(axes, curves, "observed", color=RED, lw=2.2, label="Observed exclusion")
        _curve(axes, curves, "expected", color="k", ls="--", label="Expected exclusion")
        _finish(axes, view, style, [f"{kind} upper limits"])
    return figure


def significance_map(view: View, style: Style) -> Figure:
    """The observed local significance in colour, or the expected one while blind."""
    z, kind = view.column(lambda point: point.significance and point.significance.z), "Observed"
    if np.isnan(z).all():
        z, kind = view.column(lambda point: point.significance and point.significance.expected_z), "Expected"
    with style.figure(7.2, 5.6) as figure:
        axes = figure.subplots()
        scale = Normalize(0, np.fmax.reduce(z, initial=2.0) * 1.01)
        _colours(axes, view, z, scale, "OrRd", "Local significance [σ]")
        _finish(axes, view, style, [f"{kind} significance"])
    return figure


def best_regions(view: View, curves: Curves, summary: Summary, style: Style) -> Figure:
    """The region whose result each point takes."""
    x, y = view.coordinates(0), view.coordinates(1)
    with style.figure(6.4, 5.6) as figure:
        axes = figure.subplots()
        for index, region in enumerate(summary.regions):
            if (taken := np.array([p.region == region and p.status == "ok" for p in view.points])).any():
                marker = _MARKERS[index % len(_MARKERS)]
                axes.plot(x[taken], y[taken], marker, color=f"C{index}", ms=6, label=style.label(region))
        _curve(axes, curves, "expected", color="k", ls="--", label="Expected exclusion")
        _finish(axes, view, style, ["Region with the best expected sensitivity"])
    return figure


def what_if_contours(view: View, curves: Curves, what_if: str, summary: Summary, style: Style) -> Figure:
    """The contours before and after a what-if."""
    changed = contours(view.supposing(what_if), summary.cl)
    with style.figure(6.4, 5.6) as figure:
        axes = figure.subplots()
        for name, line in (("observed", "-"), ("expected", "--")):
            for when, found, colour in (("before", curves, "k"), ("after", changed, RED)):
                _curve(axes, found, name, color=colour, ls=line, label=f"{name.capitalize()}, {when}")
        _points(axes, view)
        _finish(axes, view, style, [f"Exclusion at {summary.level}. What if: {style.label(what_if)}"])
    return figure


def _curve(axes: Axes, curves: Curves, name: str, **look: Any) -> None:
    if name in curves:
        gap = np.full((1, 2), np.nan)
        axes.plot(*np.vstack([gap, *(part for piece in curves[name] for part in (piece, gap))]).T, **look)


def _flat(axes: Axes, view: View) -> Transform:
    """Return the transform for what is drawn in flattened coordinates."""
    scales = [LogTransform(np.e).inverted() if log else IdentityTransform() for log in view.logarithmic]
    return blended_transform_factory(*scales) + axes.transData if any(view.logarithmic) else axes.transData


def _colours(axes: Axes, view: View, values: Floats, scale: Normalize, palette: str, label: str) -> None:
    """Colour each point, and the triangles between them."""
    pale = frame.pale(palette)
    if mesh := triangles(view, values):
        shares = np.ma.filled(scale(np.ma.masked_invalid(values)), np.nan)
        steps = np.linspace(0, 1, 25)
        axes.tricontourf(mesh, shares, steps, cmap=pale, zorder=0, transform=_flat(axes, view))
    x, y = view.coordinates(0), view.coordinates(1)
    dots = axes.scatter(x, y, 14, values, edgecolors=GREY, linewidths=0.4, zorder=1, cmap=pale, norm=scale)
    bar = axes.figure.colorbar(dots, pad=0.02, aspect=30)
    bar.set_label(label)
    if isinstance(scale, LogNorm):
        frame.plain_decades(bar.ax.yaxis, 300)


def _points(axes: Axes, view: View) -> None:
    toys = np.array([bool(point.cls and point.cls.calculator == "toys") for point in view.points])
    x, y = view.coordinates(0), view.coordinates(1)
    axes.plot(x, y, ".", color=GREY, ms=2.5, zorder=1, label="Signal points")
    if toys.any():
        axes.plot(x[toys], y[toys], "s", color=BLUE, mfc="none", ms=4, mew=0.7, zorder=1, label="From toys")


def _finish(axes: Axes, view: View, style: Style, notes: list[str]) -> None:
    left_and_right, bottom_and_top = view.extent()
    x, y = view.coordinates(0), view.coordinates(1)
    for status, marker in frame.MISSING:
        if (missing := np.array([point.status == status for point in view.points])).any():
            axes.plot(x[missing], y[missing], marker, color="k", label=status.capitalize())
    axes.set(xlim=left_and_right, ylim=bottom_and_top)
    axes.set(xlabel=style.axis_label(view.axes[0]), ylabel=style.axis_label(view.axes[1]))
    frame.set_scale(axes, "x", logarithmic=view.logarithmic[0])
    frame.set_scale(axes, "y", logarithmic=view.logarithmic[1])
    frame.legend(axes, [*notes, *frame.conditions(view, style)])
    style.header(axes)
