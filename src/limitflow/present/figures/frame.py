"""What the figures of results share: bands, axes, and a legend that covers no data."""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from limitflow.foundation.arrays import Floats
from limitflow.present.style import GREEN, YELLOW, Style
from limitflow.present.text import literal
from limitflow.present.views import View

MISSING = (("failed", "x"), ("no signal", "+"))  # the marker for each status without an answer
_MOST_NAMES = 40  # that fit along an axis


def bands(axes: Axes, x: Floats, expected: Floats, label: str = "Expected", *, joined: bool = True) -> None:
    """Draw the median and the green and yellow bands of `expected`, which has the shape (5, x.size)."""
    if np.isnan(expected).all():
        return
    if not joined:  # a box at each point
        x = (x[:, None] + [-0.35, 0.35, 0.5]).ravel()
        expected = (expected[:, :, None] * [1, 1, np.nan]).reshape(5, -1)
    axes.plot(x, expected[2], "k--", label=label)
    # A band whose upper limit does not exist runs out of the frame.
    top = max(axes.dataLim.y1, np.nanmax(expected))
    edges = np.where(np.isnan(expected) & ~np.isnan(expected[0]), 1e3 * top, expected)
    axes.fill_between(x, edges[1], edges[3], color=GREEN, lw=0, zorder=0.2, label=f"{label} ±1σ")
    axes.fill_between(x, edges[0], edges[4], color=YELLOW, lw=0, zorder=0.1, label=f"{label} ±2σ")
    axes.dataLim.y1 = top


def set_scale(axes: Axes, which: Literal["x", "y"], *, logarithmic: bool) -> None:
    """Choose the scale once the data are drawn."""
    axis: Axis = axes.xaxis if which == "x" else axes.yaxis
    if not logarithmic:
        axis.minorticks_on()
        return
    axes.set(**{f"{which}scale": "log"})
    plain_decades(axis, 300 if which == "x" else 30)


def plain_decades(axis: Axis, widest: float) -> None:
    """Label a logarithmic axis with 1, 2, 5, 10 if its ends are less than a factor `widest` apart."""
    low, high = axis.get_view_interval()
    if low > 1e-3 and high < 1e5 and 4 < high / low < widest:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def along(axes: Axes, view: View, style: Style) -> None:
    """Make the horizontal axis that of a line of points, or their names."""
    x = view.coordinates()
    if view.axes:
        axes.set_xlim(*view.extent()[0])
        axes.set_xlabel(style.axis_label(view.axes[0]))
        set_scale(axes, "x", logarithmic=view.logarithmic[0])
        return
    axes.set_xlim(-0.75, x[-1] + 0.75)
    if x.size > _MOST_NAMES:
        axes.set_xlabel("Number of the signal point")
        return
    names = [style.label(point.point) for point in view.points]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": 8}
    axes.set_xticks(x, names, **(slanted if x.size * max(map(len, names)) > 50 else {}))


def pale(palette: str) -> Colormap:
    """Return the light part of a palette, on which lines stay visible."""
    return ListedColormap(colormaps[palette](np.linspace(0, 0.7, 24)))


def conditions(view: View, style: Style) -> list[str]:
    """Return the lines that say which part of the grid is shown, if it is only a part."""
    parts = []
    for condition in view.conditions:
        left = " − ".join(map(style.label, filter(None, (condition.axis, condition.minus))))
        parts.append(f"{left} = {style.quantity(condition.axis, literal(condition.shown_value))}")
    return parts


def legend(axes: Axes, notes: Sequence[str] = (), *, below: bool = False, columns: int = 2) -> None:
    """Put notes and the legend in a corner of the frame, and extend the frame to make room for them.

    A curve that leaves the present frame passes behind the legend.
    """
    # A line with math cannot be broken safely.
    lines = [line for note in notes for line in ([note] if "$" in note else textwrap.wrap(note, 72))]
    box = axes.legend(
        *axes.get_legend_handles_labels(),
        loc="upper left" if not below else "lower right" if _dips_on_the_left(axes) else "lower left",
        ncols=columns,
        title="\n".join(lines),
        title_fontsize=10,
        alignment="left",
        borderaxespad=0.9,
        labelspacing=0.35,
        columnspacing=1.5,
        frameon=True,
        framealpha=1,
        fancybox=False,
        edgecolor="0.8" if below else "none",
    )
    box.set_in_layout(False)
    share = min(box.get_window_extent().height / axes.bbox.height + 0.03, 0.6)
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(axes.get_ylim())
    room = (high - low) * share / (1 - share)
    axes.set_ylim(*scale.inverted().transform([low - room, high] if below else [low, high + room]))


def _dips_on_the_left(axes: Axes) -> bool:
    """Say in which half of the frame the curves come nearest to its bottom edge."""
    to_frame = axes.transAxes.inverted()
    drawn = [(line.get_transform() + to_frame).transform(line.get_xydata()) for line in axes.lines]
    x, y = np.vstack([[(1.0, 1.0)], *drawn]).T
    return bool(x[np.nanargmin(np.abs(y))] < 0.5)
