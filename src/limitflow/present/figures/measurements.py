"""The figures of measurements, combinations and background-only fits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from limitflow.foundation.arrays import Floats
from limitflow.present.figures import frame, parameters
from limitflow.present.figures.distributions import sample_colours
from limitflow.present.style import BLUE, GREEN, GREY, RED, YELLOW, Style
from limitflow.present.text import typeset
from limitflow.results.base import show
from limitflow.results.diagnostics import Correlations
from limitflow.results.measurements import (
    Errors,
    Measurement,
    Parts,
    PoiScan,
    Unfolded,
    shown_errors,
    shown_value,
)
from limitflow.results.predictions import Yields


def summary(result: Measurement, style: Style) -> Figure:
    names, pois = list(result.pois), list(result.pois.values())
    is_hidden = any(own.value is None for own in pois)
    values, rows = np.array([own.value or 0.0 for own in pois]), np.arange(len(pois))
    with style.figure(8.0 + parameters.name_width(names, style), 2.0 + 0.33 * len(names)) as figure:
        figure.set_label("The measured values, with their total and statistical errors.")
        axes = figure.subplots()
        parameters.name_rows(axes, names, style)
        stat = _lengths([own.stat for own in pois])
        axes.barh(rows, stat.sum(axis=0), 0.5, values - stat[0], color=BLUE, alpha=0.35, label="Statistical")
        axes.errorbar(
            values, rows, xerr=_lengths([own.error for own in pois]), fmt="ko", capsize=3, label="Total"
        )
        others = [(row, piece) for row, own in enumerate(pois) for piece in own.pieces or ()]
        for row, piece in others:
            axes.plot(np.array(piece, float), [row, row], "k|-", lw=1)
        if not is_hidden:
            axes.plot([own.expected_at for own in pois], rows, "|", color=RED, ms=16, label="Nominal")
        axes.use_sticky_edges = False
        axes.set_xlabel(
            "Distance from the hidden value" if is_hidden else "Expected value" if result.blind else "Value"
        )
        words = [f"{shown_value(own.value, own.error)}   (stat {shown_errors(own.stat)})" for own in pois]
        _write_beside(axes, words)
        figure.legend(loc="outside lower left", ncols=3)
        style.header(axes)
    return figure


def correlations(result: Measurement, style: Style) -> Figure:
    matrix = np.array(result.correlations, float).tolist()
    figure = parameters.correlations(Correlations(list(result.pois), matrix), style)
    figure.set_label("The correlations of the POIs.")
    return figure


def scan(result: PoiScan, style: Style) -> Figure:
    with style.figure() as figure:
        figure.set_label(f"The profile likelihood of {result.total.names[0]}, with and without systematics.")
        axes = figure.subplots()
        for curve, look, label in (
            (result.total, "k-", "Total"),
            (result.statistical, "b--", "Statistical only"),
        ):
            axes.plot(curve.values, np.array(curve.delta_twice_nll, float), look, label=label)
        for level in (1, 4):
            axes.axhline(level, color=GREY, lw=0.7, ls=":")
        axes.set(xlabel=style.axis_label(result.total.names[0]), ylabel="−2 Δ ln L", ylim=(0, 10))
        axes.set_xlim(result.total.values[0], result.total.values[-1])
        frame.legend(axes)
        style.header(axes)
    return figure


def unfolded(name: str, spectrum: Unfolded, style: Style) -> Figure:
    edges, truth = np.array(spectrum.edges), np.array(spectrum.truth)
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    values, errors, stat = np.array(spectrum.values), _lengths(spectrum.errors), _lengths(spectrum.stat)
    with style.figure(6.4, 5.6) as figure:
        figure.set_label(f"The unfolded spectrum of {name}.")
        top, ratio = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        for axes, unit in ((top, widths), (ratio, np.where(truth > 0, truth, np.nan))):
            axes.stairs(truth / unit, edges, color=RED, baseline=None, label="Prediction")
            bottom = (values - stat[0]) / unit
            axes.bar(
                centres, stat.sum(axis=0) / unit, widths, bottom, color=BLUE, alpha=0.3, label="Statistical"
            )
            axes.errorbar(centres, values / unit, errors / unit, fmt="ko", ms=3, label="Unfolded")
            axes.use_sticky_edges = False
        top.set(ylabel="Per unit of the axis", xlim=edges[[0, -1]])
        ratio.set(xlabel=typeset(spectrum.label) or "Truth bin", ylabel="Ratio")
        frame.legend(top)
        style.header(top)
    return figure


def parts(result: Parts, style: Style) -> Figure:
    entries = [
        (name if len(result.combined.values) == 1 else f"{poi}: {name}", own, poi)
        for poi in result.combined.values
        for name, own in (*result.parts.items(), ("Combined", result.combined))
        if poi in own.values
    ]
    names = [name for name, _, _ in entries]
    with style.figure(7.4 + parameters.name_width(names, style), 2.0 + 0.35 * len(names)) as figure:
        figure.set_label("The parts of the combination, each on its own.")
        axes = figure.subplots()
        parameters.name_rows(axes, names, style)
        for row, (_, own, poi) in enumerate(entries):
            colour = RED if own is result.combined else "black"
            axes.errorbar(
                own.values[poi], row, xerr=_lengths([own.errors[poi]]), fmt="o", color=colour, capsize=3
            )
        words = [shown_value(own.values[poi], own.errors[poi]) for _, own, poi in entries]
        limits = [
            f"   limit {show(own.limits[0])} ({show(own.limits[1])})" if own.limits else ""
            for _, own, _ in entries
        ]
        _write_beside(axes, list(map(str.__add__, words, limits)))
        axes.set_xlabel(style.axis_label(entries[0][2]) if len(result.combined.values) == 1 else "Value")
        if result.p_value is not None:
            figure.supxlabel(f"Compatibility: p = {result.p_value:.2g}", size=10, x=0.02, ha="left")
        style.header(axes)
    return figure


def regions(result: Yields, style: Style) -> Figure:
    names = sorted(result.totals, key=lambda name: not result.totals[name].fitted)
    totals, x = [result.totals[name] for name in names], np.arange(len(names))
    values, errors, counts, z = np.array([(t.value, t.error, t.observed, t.z) for t in totals], float).T
    samples = list(
        dict.fromkeys(sample for name in names for sample in result.channels[name].postfit.samples)
    )
    with style.figure(max(6.4, 2.0 + 0.3 * len(names)), 5.6) as figure:
        figure.set_label("All regions after the fit, with the significance of each difference.")
        top, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        stacks = {
            sample: np.array(
                [
                    own.value if (own := result.channels[name].postfit.samples.get(sample)) else 0.0
                    for name in names
                ]
            )
            for sample in samples
        }
        base, colours = np.zeros(x.size), sample_colours(result)
        for sample in sorted(
            (own for own in samples if stacks[own].any()), key=lambda own: stacks[own].sum()
        ):
            top.bar(x, stacks[sample], 1.0, base, color=colours[sample], label=style.label(sample))
            base = base + stacks[sample]
        top.bar(x, 2 * errors, 1.0, values - errors, fill=False, hatch="////", lw=0, label="Uncertainty")
        top.errorbar(x, counts, np.sqrt(counts), fmt="ko", label="Data")
        if values.min() > 0 and values.max() > 20 * values.min():
            top.set(yscale="log", ylim=(0.2 * values.min(), None))
        below.axhspan(-2, 2, color=YELLOW, lw=0)
        below.axhspan(-1, 1, color=GREEN, lw=0)
        below.bar(x, np.nan_to_num(z), 0.6, color="black")
        reach = max(3.0, 1.1 * np.nan_to_num(np.abs(z)).max())
        labels = [
            style.label(name) + " (fitted)" * total.fitted for name, total in zip(names, totals, strict=True)
        ]
        below.set_xticks(x, labels, rotation=45, ha="right", rotation_mode="anchor")
        below.set(ylabel="Significance", ylim=(-reach, reach), xlim=(-0.5, x.size - 0.5))
        top.set_ylabel("Events")
        frame.legend(top, columns=3)
        style.header(top)
    return figure


def _lengths(errors: list[Errors]) -> Floats:
    """Return the rows down and up. An open end gets no bar."""
    return np.asarray(np.nan_to_num(np.abs(np.array(errors, float))).T)


def _write_beside(axes: Axes, lines: list[str]) -> None:
    for row, line in enumerate(lines):
        place = {"xycoords": axes.get_yaxis_transform(), "xytext": (8, 0), "textcoords": "offset points"}
        axes.annotate(line, (1, row), va="center", size=9, annotation_clip=False, **place)  # type: ignore[arg-type]
