"""A spectrum with its fitted function: the figure of a bump hunt."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from limitflow.foundation.arrays import Floats
from limitflow.present.figures.distributions import poisson_interval
from limitflow.present.style import BLUE, GREY, RED, Style
from limitflow.results.predictions import Yields

#: More bins are drawn in groups, as papers do.
_MOST_BINS = 100


def spectrum(result: Yields, style: Style, channel: str) -> Figure:
    """Draw the data with the fit, and below them what is left over the background, in statistical errors."""
    parts = [result.channels[name].postfit.distributions[0] for name in result.spectra[channel]]
    edges = np.array(parts[0].edges)
    size = next(
        (n for n in range(1, 21) if edges.size - 1 <= n * _MOST_BINS and (edges.size - 1) % n == 0), 1
    )

    def added(rows: list[list[float]]) -> Floats:
        return np.asarray(np.reshape(rows, (-1, (edges.size - 1) // size, size)).sum(axis=(0, 2)))

    total, error = added([own.total for own in parts]), added([own.error for own in parts])
    signal = added([row for own in parts for name, row in own.samples.items() if name in result.signals])
    is_hidden = added([own.total for own in parts if own.observed is None]) > 0.0
    counts = np.where(is_hidden, np.nan, added([own.observed for own in parts if own.observed is not None]))
    edges, background = edges[::size], total - signal
    widths, centres = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    is_even = np.allclose(widths, widths[0])
    unit = 1.0 if is_even else widths
    with style.figure(6.4, 5.8) as figure:
        figure.set_label("The data with the fitted shapes, and their difference from the background.")
        main, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1.2])
        spread = np.sqrt(np.maximum(background, 1e-9))
        low, high = poisson_interval(counts)
        for axes, offset, scale in ((main, 0.0, unit), (lower, background, spread)):
            rows = (
                np.array([total, total - error, total + error, background, counts, low, high]) - offset
            ) / scale
            _draw(axes, centres, rows, has_signal=bool(signal.any()))
        if signal.any():
            main.stairs(signal / unit, edges, color=RED, fill=True, alpha=0.25, label="Signal")
        for start, end in zip(edges[:-1][is_hidden], edges[1:][is_hidden], strict=True):
            main.axvspan(start, end, color=GREY, alpha=0.15, lw=0)
        heights = background / unit
        if heights.max() > 300 * heights.min() > 0.0:
            main.set(yscale="log", ylim=(heights.min() / 5, heights.max() * 20))
        else:
            main.set_ylim(0.0, 1.25 * np.nanmax([*(high / unit), *(total / unit)]))
        main.set(
            xlim=edges[[0, -1]], ylabel=f"Events / {widths[0]:.3g}" if is_even else "Events / unit width"
        )
        lower.set_xlabel(style.axis_label(parts[0].label))
        lower.set_ylabel("(Data − B) / √B", loc="center", size=10)
        own = result.channels[channel].label
        main.legend(
            title=style.label(channel if channel in style.labels else own or channel)
            + ", blind" * bool(is_hidden.any())
        )
        style.header(main)
    return figure


def _draw(axes: Axes, centres: Floats, rows: Floats, *, has_signal: bool) -> None:
    total, below, above, background, counts, low, high = rows
    if not np.isnan(counts).all():
        axes.vlines(centres, low, high, color="black", lw=0.8)
        axes.plot(centres, counts, "ko", ms=3, label="Data", zorder=3)
    axes.plot(centres, background, color=BLUE, ls="--" if has_signal else "-", lw=1.3, label="Background")
    if has_signal:
        axes.plot(centres, total, color=RED, lw=1.3, label="Signal + background")
    axes.fill_between(centres, below, above, color=GREY, alpha=0.3, lw=0, label="±1σ of the fit")
