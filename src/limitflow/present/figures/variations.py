"""The up and down templates of systematic uncertainties."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from limitflow.foundation.arrays import Floats
from limitflow.present.figures.distributions import span_edges
from limitflow.present.figures.parameters import name_rows, name_width
from limitflow.present.style import BLUE, RED, Style
from limitflow.results.predictions import Templates

_MOST_PANELS, _MOST_STRIPS, _MOST_NAMED_COLUMNS = 24, 400, 90
_SIDES = (("up", "+1σ", RED), ("down", "−1σ", BLUE))


def templates(result: Templates, style: Style) -> Figure:
    """Draw one systematic in detail, or several at a glance."""
    names = list(result.variations)
    return detail(result, style, names[0]) if len(names) == 1 else overview(result, style)


def detail(result: Templates, style: Style, name: str, most: int = _MOST_PANELS) -> Figure:
    """Draw each sample's templates over their relative change. Of many, those that move most events."""
    every = result.variations[name]
    moved = [
        np.abs(np.subtract([each.up, each.down], result.nominals[each.nominal].values)).sum()
        for each in every
    ]
    shown = [every[index] for index in sorted(np.argsort(moved)[::-1][:most])]
    columns = min(len(shown), 4 if len(shown) > 6 else 3)
    rows = ceil(len(shown) / columns)
    with style.figure(max(3.9 * columns, 5.0), 3.4 * rows + 0.4) as figure:
        grid = figure.add_gridspec(2 * rows, columns, height_ratios=[2, 1] * rows)
        for number, variation in enumerate(shown):
            row, column = divmod(number, columns)
            main, ratio = (figure.add_subplot(grid[2 * row + low, column]) for low in (0, 1))
            nominal = result.nominals[variation.nominal]
            x = np.repeat(nominal.edges, 2)[1:-1]
            main.plot(x, np.repeat(nominal.values, 2), color="black", label="Nominal", zorder=3, lw=1)
            for side, label, colour in _SIDES:
                varied = getattr(variation, side)
                main.plot(x, np.repeat(varied, 2), color=colour, label=label, lw=1)
                ratio.plot(x, 100 * _relative(varied, nominal.values).repeat(2), color=colour, lw=1)
            ratio.axhline(0.0, color="black", lw=0.8)
            main.set_title(
                f"{style.label(nominal.channel)}: {style.label(nominal.sample)}", loc="left", size=9
            )
            main.set_ylim(min(0.0, main.get_ylim()[0]), 1.05 * main.get_ylim()[1])
            main.tick_params(labelbottom=False)
            ratio.set_xlabel(style.axis_label(nominal.label) if nominal.label else "Bin", size=9)
            for axes, label in ((main, "Events / bin"), (ratio, "Change [%]")):
                axes.locator_params("x", nbins=5, integer=not nominal.label, min_n_ticks=1)
                span_edges(axes, nominal.edges)
                axes.set_ylabel(label * (column == 0), size=9)
                axes.locator_params("y", nbins=4 if axes is main else 3)
                axes.tick_params(labelsize=8)
        figure.set_label("The up and down templates of one systematic.")
        part = f" (the {len(shown)} largest of {len(every)})" * (len(shown) < len(every))
        figure.legend(
            *main.get_legend_handles_labels(),
            loc="outside upper center",
            ncols=3,
            title=style.label(name) + part,
        )
    return figure


def overview(result: Templates, style: Style) -> Figure:
    """Draw a strip for each systematic, with the relative changes of the samples side by side."""
    if len(result.nominals) > _MOST_NAMED_COLUMNS:
        result = result.summed()
    names = list(result.variations)[:_MOST_STRIPS]
    used = sorted({each.nominal for name in names for each in result.variations[name]})
    place = {nominal: column for column, nominal in enumerate(used)}
    labels = [
        f"{style.label(result.nominals[i].channel)}: {style.label(result.nominals[i].sample)}" for i in used
    ]
    labels = labels if len(labels) <= _MOST_NAMED_COLUMNS else []
    width = min(max(0.5 * len(used), 5.0), 13.0) + 1.0 + name_width(names, style)
    with style.figure(
        width, 1.2 + 0.24 * max(len(names), 4) + 0.06 * max(map(len, labels), default=0)
    ) as figure:
        axes = figure.subplots()
        name_rows(axes, names, style)
        lines: list[list[Floats]] = [[], []]
        for row, name in enumerate(names):
            changes = {
                place[each.nominal]: _relative([each.up, each.down], result.nominals[each.nominal].values)
                for each in result.variations[name]
            }
            # Nearly empty bins must not set the scale.
            sizes = np.nan_to_num(np.abs(np.hstack(list(changes.values()))).max(axis=0))
            events = sizes * np.abs(np.hstack([result.nominals[used[column]].values for column in changes]))
            scale = sizes[events >= 0.02 * events.max()].max() or 1.0
            for column, change in changes.items():
                x = np.linspace(column + 0.04, column + 0.96, change.shape[1] + 1).repeat(2)[1:-1]
                for side, heights in zip(lines, np.clip(change / scale, -1.15, 1.15), strict=True):
                    side.append(np.column_stack([x, row - 0.4 * heights.repeat(2)]))
            axes.text(
                1.01,
                row,
                f"±{100 * scale:.2g}%" if scale < 1 else f"±{100 * scale:.0f}%",
                transform=axes.get_yaxis_transform(),
                va="center_baseline",
                size=8,
            )
        for side, (_, label, colour) in zip(lines, _SIDES, strict=True):
            axes.add_collection(LineCollection(side, color=colour, lw=0.8, label=label), autolim=False)
        axes.hlines(range(len(names)), 0, len(used), color="#999999", lw=0.4, zorder=1, label="Nominal")
        axes.vlines(range(1, len(used)), -0.5, len(names) - 0.5, color="#dddddd", lw=0.4, zorder=0.5)
        axes.set_xticks(np.arange(len(labels)) + 0.5, labels, rotation=90, size=8)
        axes.tick_params(length=0)
        axes.set_xlim(0, max(len(used), 1))
        figure.set_label("Each systematic's relative change of the bins, on the scale at the right.")
        part = f"The {len(names)} largest of {len(result.variations)} systematics" * (
            len(names) < len(result.variations)
        )
        figure.legend(loc="outside upper right", ncols=3, title=part)
    return figure


def _relative(varied: Sequence[object], nominal: Sequence[float]) -> Floats:
    """Return the relative change, with NaN in empty bins."""
    base = np.array(nominal)
    return np.asarray((np.array(varied, float) - base) / np.where(base != 0.0, np.abs(base), np.nan))
