"""Figures with one row for each parameter: pulls, correlations and impacts."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from limitflow.present.rounding import with_error
from limitflow.present.style import BLUE, GREEN, GREY, RED, YELLOW, Style
from limitflow.results.diagnostics import Correlations, Impacts, Pulls

_ROW = 0.19  # inches
_LETTER = 0.075  # inches that a letter of a row's name takes
_ROWS_PER_COLUMN, _MOST_SHARED, _MOST_PER_BIN, _RANKED = 50, 130, 20, 20
_PULL = r"$(\hat\theta - \theta_0)\,/\,\Delta\theta$"


def pulls(result: Pulls, style: Style) -> Figure:
    """Draw the free factors, then the constrained parameters. Of very many, those that changed most."""

    def change(name: str) -> float:
        entry = result.pulls[name]
        return np.inf if entry.pull is None else abs(entry.pull) + abs(1.0 - (entry.constraint or 0.0))

    ranked = sorted(result.pulls, key=change, reverse=True)
    per_bin = [name for name in ranked if name.endswith("]")][:_MOST_PER_BIN]
    kept = {*per_bin, *[name for name in ranked if not name.endswith("]")][:_MOST_SHARED]}
    names = sorted(
        (name for name in result.pulls if name in kept),
        key=lambda name: (name.endswith("]"), result.pulls[name].pull is not None),
    )
    count = max(1, ceil(len(names) / _ROWS_PER_COLUMN))
    rows = max(1, ceil(len(names) / count))
    columns = [names[column * rows : (column + 1) * rows] for column in range(count)]
    reach = max([2.8, *(abs(result.pulls[name].pull or 0.0) + 1.2 for name in names)])

    width = sum(3.2 + name_width(column, style) for column in columns)
    with style.figure(max(width, 5.6), 1.3 + _ROW * max(rows, 5)) as figure:
        for axes, column in zip(figure.subplots(1, count, squeeze=False)[0], columns, strict=True):
            entries = [result.pulls[name] for name in column]
            name_rows(axes, column, style, rows)
            _draw_pulls(axes, entries, reach)
            for row, entry in enumerate(entries):
                if entry.pull is None:
                    text = with_error(entry.value, entry.error) + " (at bound)" * entry.at_bound
                    axes.text(
                        0,
                        row,
                        text,
                        ha="center",
                        va="center_baseline",
                        size=9,
                        bbox={"fc": "w", "lw": 0, "pad": 1},
                    )
        figure.set_label("Pulls and constraints of the nuisance parameters, and the free factors.")
        style.header(figure.axes[0])
        if len(names) < len(ranked):
            figure.supxlabel(
                f"The {len(names)} of {len(ranked)} parameters that the fit changes most", size=10
            )
    return figure


def correlations(result: Correlations, style: Style) -> Figure:
    size = max(len(result.names), 1)
    side = 1.4 + max(0.33 * size, 2.2) + name_width(result.names, style)
    with style.figure(side + 0.7, side - 0.25 * name_width(result.names, style) - 0.4) as figure:
        axes = figure.subplots()
        matrix = np.reshape(result.matrix or np.nan, (size, size))
        mesh = axes.pcolormesh(*[np.arange(size + 1) - 0.5] * 2, matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        name_rows(axes, result.names, style)
        labels = [style.label(name) for name in result.names]
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor", size=9)
        axes.tick_params(length=0, top=False)
        for row, column in np.argwhere((np.abs(matrix) >= 0.1) & ~np.eye(size, dtype=bool)):
            value = matrix[row, column]
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{100 * value:.0f}".replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", size=8, color=colour, in_layout=False)
        figure.set_label("The strongest correlations after the fit.")
        figure.colorbar(
            mesh,
            label="Correlation [%]",
            ticks=[-1, -0.5, 0, 0.5, 1],
            format=lambda x, _: f"{100 * x:.0f}".replace("-", "−"),
            aspect=30,
        )
        style.header(axes)
    return figure


def ranking(result: Impacts, style: Style) -> Figure:
    names = list(result.impacts)[:_RANKED]
    entries = [result.impacts[name] for name in names]
    rows = np.arange(len(names))
    with style.figure(6.4 + name_width(names, style), 1.8 + 1.3 * _ROW * max(len(names), 4)) as figure:
        axes, beside = figure.subplots(1, 2, width_ratios=(2.2, 1))
        name_rows(axes, names, style)
        name_rows(beside, [], style, len(names))
        for key, sign, colour, at in (("up", "+", BLUE, rows - 0.2), ("down", "−", "#f89c20", rows + 0.2)):
            after, before = (
                np.array([entry[stage + key] for entry in entries], float) for stage in ("", "prefit_")
            )
            axes.barh(
                at, np.nan_to_num(after), 0.38, color=colour, alpha=0.6, lw=0, label=f"{sign}1σ post-fit"
            )
            axes.barh(at, np.nan_to_num(before), 0.38, fill=False, ec=colour, label=f"{sign}1σ pre-fit")
        moved = [np.nan if entry.pull is None else entry.global_ for entry in entries]
        axes.plot(np.array(moved, float), rows, "kD", ms=3.5, label="Global")
        axes.axvline(0.0, color="black", lw=0.8)
        reach = max(np.abs(axes.get_xlim()))
        axes.set(
            xlim=(-reach, reach),
            xlabel=f"Shift of {style.label(result.poi)}"
            + ("" if result.value is None else f" from {with_error(result.value, result.error)}"),
        )
        axes.locator_params("x", nbins=6)
        _draw_pulls(beside, entries, max([2.8, *(abs(entry.pull or 0.0) + 1.2 for entry in entries)]))
        handles, labels = axes.get_legend_handles_labels()
        figure.legend(
            handles[1:] + handles[:1],
            labels[1:] + labels[:1],
            loc="outside lower right",
            ncols=5,
            fontsize=9,
            handlelength=1.4,
            columnspacing=1.2,
        )
        style.header(axes)
        figure.set_label("The nuisance parameters that move the POI most, with their pulls.")
    return figure


def breakdown(result: Impacts, style: Style) -> Figure:
    groups = dict(list(result.groups.items())[:_RANKED])
    labels = ["Total", "Statistical", "Systematic", *groups]
    errors = [result.error, result.statistical, result.systematic, *groups.values()]
    with style.figure(5.0 + name_width(labels, style), 1.3 + 1.3 * _ROW * len(labels)) as figure:
        axes = figure.subplots()
        name_rows(axes, labels, style)
        axes.tick_params(top=False)
        colours = [GREY] * 3 + [BLUE] * len(groups)
        bars = axes.barh(range(len(labels)), [error or 0.0 for error in errors], 0.7, color=colours)
        figure.set_label("What holding each group of parameters takes off the error, in quadrature.")
        axes.bar_label(
            bars, ["undefined" if error is None else f"{error:.3g}" for error in errors], padding=4, size=9
        )
        axes.set(xlim=(0.0, 1.2 * axes.get_xlim()[1]), xlabel=f"Error on {style.label(result.poi)}")
        style.header(axes)
    return figure


def name_rows(axes: Axes, names: Sequence[str], style: Style, rows: int = 0) -> None:
    """Write names to the left of the frame, from the top down. Plain text draws faster than ticks."""
    axes.set(ylim=(max(rows, len(names), 1) - 0.5, -0.5), yticks=[])
    for row, name in enumerate(names):
        place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
        axes.annotate(style.label(name), (0, row), (-4, 0), ha="right", va="center_baseline", size=9, **place)


def name_width(names: Sequence[str], style: Style) -> float:
    """Estimate the inches that the longest name takes."""
    return _LETTER * max((len(style.label(name)) for name in names), default=0)


def _draw_pulls(axes: Axes, entries: Sequence[Any], reach: float) -> None:
    axes.axvspan(-2, 2, color=YELLOW, alpha=0.55, lw=0)
    axes.axvspan(-1, 1, color=GREEN, alpha=0.55, lw=0)
    axes.axvline(0.0, color="black", lw=0.6, ls=":")
    values, errors = np.array([(entry.pull, entry.constraint) for entry in entries], float).reshape(-1, 2).T
    rows = np.arange(len(entries))
    axes.hlines(rows, values - errors, values + errors, color="black", lw=1.2)
    axes.scatter(values, rows, s=14, c=np.where(np.abs(values) > 2, RED, "black"), zorder=3)
    axes.set(xlim=(-reach, reach), xlabel=_PULL)
