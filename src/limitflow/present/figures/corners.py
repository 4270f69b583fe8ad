"""Corner plots: a panel for each pair of several parameters."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from limitflow.present.style import BLUE, Style
from limitflow.results.fits import ConfidenceRegion, JointPosterior

_BINS = 48
_SHADES = {0.95: "#c5d8f5", 0.68: "#6f9ee6"}  # by the probability inside


def _panels(figure: Figure, across: Sequence[str], down: Sequence[str], style: Style) -> Any:
    """Return a square of axes, of which the lower triangle shows."""
    panels = figure.subplots(len(down), len(across), sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        axes.set_visible(column <= row)
        axes.tick_params(labelsize=9, labelleft=column == 0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, prune="both"))
    for axes, name in zip(panels[-1], across, strict=True):
        axes.set_xlabel(style.axis_label(name), loc="center")
    for axes, name in zip(panels[:, 0], down, strict=True):
        axes.set_ylabel(style.axis_label(name), loc="center")
    style.header(panels[0, 0])
    return panels


def _size(panels: int) -> tuple[float, float]:
    side = max(5.6, 1.2 + 1.7 * panels)
    return side, side


def projections(result: ConfidenceRegion, style: Style) -> Figure:
    names = result.names
    with style.figure(*_size(len(names) - 1)) as figure:
        figure.set_label("The confidence region, projected onto each pair of its parameters.")
        panels = _panels(figure, names[:-1], names[1:], style)
        for (x, y), own in zip(combinations(range(len(names)), 2), result.projections or (), strict=True):
            axes = panels[y - 1, x]
            lines = [axes.plot(*np.transpose(line), color=BLUE)[0] for line in own.contours]
            (best,) = axes.plot(result.best[x], result.best[y], "k+", markersize=10)
            for index, set_limits in ((x, axes.set_xlim), (y, axes.set_ylim)):
                margin = 0.1 * (result.upper[index] - result.lower[index])
                set_limits(result.lower[index] - margin, result.upper[index] + margin)
        label = f"{100 * result.cl:g}% joint region,\n{result.method}"
        figure.legend([best, *lines[:1]], ["Best fit", label], loc="upper right", bbox_to_anchor=(0.98, 0.94))
    return figure


def posterior(result: JointPosterior, style: Style) -> Figure:
    names, draws = list(result.posterior), [np.ravel(own) for own in result.posterior.values()]
    edges = [np.linspace(np.quantile(own, 5e-4), np.quantile(own, 1.0 - 5e-4), _BINS + 1) for own in draws]
    with style.figure(*_size(len(names))) as figure:
        figure.set_label("The posterior of each parameter with its central interval, and of each pair.")
        panels = _panels(figure, names, names, style)
        for index, (axes, marginal) in enumerate(
            zip(panels.diagonal(), result.marginals.values(), strict=True)
        ):
            axes.stairs(
                np.histogram(draws[index], edges[index], density=True)[0], edges[index], color="black"
            )
            axes.axvspan(marginal.lower, marginal.upper, color="0.88", linewidth=0, zorder=0)
            axes.set(xlim=edges[index][[0, -1]], yticks=[], ylabel="")
        for x, y in combinations(range(len(names)), 2):
            counts = scipy.ndimage.gaussian_filter(
                np.histogram2d(draws[x], draws[y], (edges[x], edges[y]))[0], 1.3
            )
            falling = np.sort(counts.ravel())[::-1]
            places = [np.linspace(own[0], own[-1], _BINS) for own in (edges[x], edges[y])]
            for inside, shade in _SHADES.items():
                level = np.interp(inside * draws[x].size, np.cumsum(falling), falling)
                panels[y, x].contourf(*places, counts.T, [level, np.inf], colors=[shade])
        handles = [Patch(color="0.88", label=f"Central {100 * result.cl:.4g}%")]
        handles += [Patch(color=shade, label=f"Densest {p:.0%}") for p, shade in _SHADES.items() if names[1:]]
        figure.legend(handles=handles, loc="upper right", bbox_to_anchor=(0.97, 0.93))
    return figure
