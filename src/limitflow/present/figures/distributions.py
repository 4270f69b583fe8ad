"""Data against the stacked model, before and after the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, dist

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from scipy.special import gammaincinv

from limitflow.foundation.arrays import Floats
from limitflow.present.style import RED, Style
from limitflow.present.text import literal
from limitflow.results.predictions import Distribution, Yields

_FEW_BINS = 4  # channels with no more numbered bins than this share a panel
_CHANNELS_PER_PANEL = 16
_MOST_SAMPLES = 9
_ROWS = 10


@dataclass(frozen=True, slots=True)
class Panel:
    name: str
    title: str
    stages: Sequence[Distribution]  # before and after the fit
    channels: dict[str, tuple[int, int]] = field(default_factory=dict)  # the bins of each, in a shared panel


def panels(result: Yields, style: Style) -> list[Panel]:
    found, small = [], {}
    for name, channel in result.channels.items():
        pairs = list(zip(channel.prefit.distributions, channel.postfit.distributions, strict=True))
        if (
            not pairs[0][0].label
            and len(pairs) == 1
            and len(pairs[0][0].total) <= _FEW_BINS
            and pairs[0][0].edges[0] == -0.5
        ):
            small[name] = pairs[0]
            continue
        title = literal(channel.label) if channel.label and name not in style.labels else style.label(name)
        found += [
            Panel(f"{name}_{axis + 1}" if pairs[1:] else name, title, pair) for axis, pair in enumerate(pairs)
        ]
    count = ceil(len(small) / _CHANNELS_PER_PANEL)
    for number in range(count):
        names = list(small)[number * len(small) // count : (number + 1) * len(small) // count]
        ends = np.cumsum([len(small[name][0].total) for name in names]).tolist()
        spans = dict(zip(names, zip([0, *ends], ends, strict=False), strict=True))
        stages = [_joined([small[name][stage] for name in names]) for stage in (0, 1)]
        found.append(Panel(f"regions_{number + 1}" if count > 1 else "regions", "", stages, spans))
    return found


def _joined(parts: Sequence[Distribution]) -> Distribution:
    def join(columns: Sequence[list[float] | None], absent: float = 0.0) -> list[float]:
        return [
            value
            for part, column in zip(parts, columns, strict=True)
            for value in column or [absent] * len(part.total)
        ]

    names = dict.fromkeys(name for part in parts for name in part.samples)
    total = join([part.total for part in parts])
    return Distribution(
        label="",
        edges=list(range(len(total) + 1)),
        observed=join([part.observed for part in parts], np.nan),
        samples={name: join([part.samples.get(name) for part in parts]) for name in names},
        total=total,
        error=join([part.error for part in parts]),
    )


def yields(result: Yields, style: Style, shown: Sequence[Panel] = ()) -> Figure:
    """Draw the given panels, by default all. Each has the pre-fit model on the left."""
    shown = shown or panels(result, style)
    columns = ceil(len(shown) / _ROWS)
    rows = ceil(len(shown) / columns)
    colours = sample_colours(result)
    height = max(5.0, 1.8 + 0.3 * len(colours))  # the legend must fit beside the upper panel
    with style.figure(11.6 * columns, height * rows) as figure:
        figure.set_label("Data against the model before and after the fit.")
        grid = figure.add_gridspec(2 * rows, 2 * columns, height_ratios=[3, 1] * rows)
        for number, panel in enumerate(shown):
            column, row = divmod(number, rows)
            pairs = [
                [figure.add_subplot(grid[2 * row + low, 2 * column + side]) for low in (0, 1)]
                for side in (0, 1)
            ]
            for (main, ratio), stage, when in zip(pairs, panel.stages, ("pre-fit", "post-fit"), strict=True):
                _draw(main, ratio, stage, colours, style, real_edges=not panel.channels)
                blind = stage.observed is None or np.isnan(stage.observed).any()
                caption = (f"{panel.title}, {when}" if panel.title else when.capitalize()) + ", blind" * bool(
                    blind
                )
                main.text(0.03, 0.96, caption, transform=main.transAxes, va="top", in_layout=False)
                style.header(main)
                if panel.channels:
                    _name_channels(main, ratio, panel.channels, style)
            _share_scales(pairs, panel.stages)
            main = pairs[1][0]
            handles, labels = main.get_legend_handles_labels()
            main.legend(
                handles[::-1],
                labels[::-1],
                loc="upper left",
                bbox_to_anchor=(1, 1),
                fontsize=9,
                handlelength=1.4,
            )
    return figure


def sample_colours(result: Yields) -> dict[str, str | None]:
    """Give each sample one colour in all channels, in the order of the stack. The smallest get none."""
    shares: dict[str, float] = {}
    for channel in result.channels.values():
        for name, part in channel.postfit.samples.items():
            shares[name] = shares.get(name, 0.0) + abs(part.value) / (abs(channel.postfit.total.value) or 1.0)
    backgrounds = sorted(set(shares) - set(result.signals), key=lambda name: (-shares[name], name))
    cycle = map(to_hex, rcParams["axes.prop_cycle"].by_key()["color"])
    palette = [colour for colour in cycle if dist(to_rgb(colour), to_rgb(RED)) > 0.3]  # red is for signals
    chosen = dict(zip(backgrounds, palette[:_MOST_SAMPLES], strict=False))
    reds = (RED, "#f4978e", "#6a040f")
    signals = {name: reds[index % len(reds)] for index, name in enumerate(result.signals)}
    return {name: chosen.get(name) for name in backgrounds[::-1]} | signals


def _draw(
    main: Axes,
    ratio: Axes,
    stage: Distribution,
    colours: dict[str, str | None],
    style: Style,
    *,
    real_edges: bool,
) -> None:
    edges, total, error = map(np.array, (stage.edges, stage.total, stage.error))
    layers = [
        (style.label(name), colour, np.array(stage.samples[name]))
        for name, colour in colours.items()
        if colour and name in stage.samples
    ]
    if others := [values for name, values in stage.samples.items() if colours[name] is None]:
        layers.insert(0, ("Smaller samples", "#dddddd", np.sum(others, axis=0)))
    # A negative sample lowers those above it, so the top of the stack is the total.
    tops = np.cumsum([values for _, _, values in layers], axis=0)
    for depth, ((label, colour, _), top) in enumerate(zip(layers, tops, strict=True)):
        _fill(
            main,
            edges,
            np.zeros_like(top),
            np.minimum(top, tops[depth:].min(axis=0)),
            color=colour,
            label=label,
            zorder=1 - depth / 1000,
        )
    band = {"facecolor": "none", "edgecolor": "#444444", "hatch": "/////", "zorder": 1.5}
    _fill(main, edges, total - error, total + error, label="Uncertainty", **band)
    scale = np.divide(1.0, total, out=np.full_like(total, np.nan), where=total > 0.0)
    _fill(ratio, edges, 1.0 - error * scale, 1.0 + error * scale, **band)
    ratio.axhline(1.0, color="black", lw=0.8)

    if stage.observed is not None and not np.isnan(stage.observed).all():
        counts, centres = np.array(stage.observed), (edges[1:] + edges[:-1]) / 2
        low, high = poisson_interval(counts)
        for axes, factor in ((main, 1.0), (ratio, scale)):
            axes.vlines(centres, low * factor, high * factor, color="black", lw=1)
            axes.plot(centres, counts * factor, "ko", ms=4 if counts.size < 60 else 2, label="Data")
    for axes in (main, ratio):
        span_edges(axes, stage.edges)
    main.set_ylabel("Events / bin")
    main.tick_params(labelbottom=False)
    ratio.set_ylabel("Data / model", loc="center", size=10)
    if real_edges:
        ratio.set_xlabel(style.axis_label(stage.label) if stage.label else "Bin" * (stage.edges[0] == -0.5))


def span_edges(axes: Axes, edges: Sequence[float]) -> None:
    """Fit the horizontal axis to the bins. It is logarithmic if they grow too fast for the first to show."""
    widths = np.diff(edges)
    if edges[0] >= 0.0 and widths[-1] > 10 * widths[0] and edges[-1] > 30 * edges[1]:
        axes.set_xscale("symlog", linthresh=edges[1], linscale=0.15)
        ticks = LogLocator(subs=(1, 3) if edges[-1] < 1e3 * edges[1] else (1,)).tick_values(
            edges[1], edges[-1]
        )
        ticks = [tick for tick in ticks if edges[1] <= tick <= edges[-1]]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlim(edges[0], edges[-1])


def _fill(axes: Axes, edges: Floats, low: Floats, high: Floats, **look: object) -> None:
    axes.fill_between(edges.repeat(2)[1:-1], low.repeat(2), high.repeat(2), lw=0, **look)  # type: ignore[arg-type]


def poisson_interval(counts: Floats) -> tuple[Floats, Floats]:
    """Return Garwood's central 68.27% interval."""
    tail = 0.158655
    return gammaincinv(np.maximum(counts, 1e-300), tail), gammaincinv(counts + 1.0, 1.0 - tail)


def _share_scales(pairs: list[list[Axes]], stages: Sequence[Distribution]) -> None:
    """Give both stages the same ranges, logarithmic if the bins differ widely."""
    totals, errors = np.array([stage.total for stage in stages]), np.array([stage.error for stage in stages])
    counts = np.array(stages[0].observed or np.nan * totals[0])
    top = np.nanmax([(totals + errors).max(), *poisson_interval(counts)[1], 1e-3])
    bottom = max(np.min([*totals[totals > 0.0], *counts[counts > 0.0], top]), min(0.1, top / 1e3))
    filled = totals > 0.0
    away = np.abs(np.broadcast_to(counts, totals.shape)[filled] / totals[filled] - 1.0)
    spreads = np.concatenate([away[~np.isnan(away)], errors[filled] / totals[filled]])
    reach = max(1.25 * spreads.max(initial=0.0), 0.01)
    for main, ratio in pairs:
        if top > 40 * bottom:
            main.set(yscale="log", ylim=(bottom / 8, top * (8 * top / bottom) ** 0.17))
            main.yaxis.set_minor_locator(NullLocator())
        else:
            main.set_ylim(0.0, 1.2 * top)
        ratio.set_ylim(max(1.0 - reach, 0.0), 1.0 + min(reach, 1.9))
        ratio.locator_params("y", nbins=4)


def _name_channels(main: Axes, ratio: Axes, spans: dict[str, tuple[int, int]], style: Style) -> None:
    names = [style.label(name) for name in spans]
    widths = [end - start for start, end in spans.values()]
    slanted = any(len(name) > 36 * width / sum(widths) for name, width in zip(names, widths, strict=True))
    look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "size": 8} if slanted else {}
    ratio.set_xticks([sum(span) / 2 for span in spans.values()], names, **look)  # type: ignore[arg-type]
    ratio.tick_params("x", length=0)
    main.set_xticks([])
    for axes, height in ((main, 0.87), (ratio, 1.0)):
        starts = [start for start, _ in spans.values()][1:]
        axes.vlines(starts, 0, height, transform=axes.get_xaxis_transform(), color="black", lw=0.6, ls=":")
