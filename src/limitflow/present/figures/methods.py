"""Intervals, regions, power, coverage and ensemble tests."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from limitflow.present.figures.frame import legend
from limitflow.present.style import BLUE, GREEN, GREY, RED, Style
from limitflow.present.text import literal
from limitflow.results.fits import Bias, Bracket, ConfidenceRegion, Coverage, EnsembleTest, Interval
from limitflow.results.hypothesis_tests import Power

_CURVES = {"minos": "−2 Δ ln L", "bayes": "Posterior density"}
_CLAIMS = {
    "evidence": ("3σ evidence", BLUE),
    "discovery": ("5σ discovery", RED),
    "exclusion": ("Exclusion", GREY),
}


def interval(result: Interval, style: Style) -> Figure:
    """The curve from which the ends were read."""
    with style.figure() as figure:
        figure.set_label("Interval")
        axes = figure.subplots()
        from_toys = result.calculator == "toys"
        if result.tails and from_toys:  # each end has its own test
            for side, tail in zip((-1, 1), result.tails, strict=True):
                points = [
                    own
                    for own in zip(result.mus, result.curve, strict=True)
                    if side * (own[0] - result.best) > 0
                ]
                if points and tail:
                    axes.plot(*np.transpose(points), "ko-", markersize=3)
                    axes.plot([points[0][0], points[-1][0]], [tail, tail], color=RED, linewidth=1)
        else:
            axes.plot(result.mus, result.curve, color="black", marker="o" if from_toys else "", markersize=3)
            if from_toys:
                axes.axhline(1.0 - result.cl, color=RED, linewidth=1)
        left, right = axes.get_xlim()
        spans = [
            (left if low is None else low, right if high is None else high) for low, high in result.pieces
        ]
        label = f"{100 * result.cl:g}%: {result.shown_pieces}"
        for number, span in enumerate(spans or [(left, left)]):
            axes.axvspan(*span, color=BLUE, alpha=0.15, linewidth=0, label=None if number else label)
        if result.method == "bayes":
            shown = np.array(result.mus)[np.array(result.curve) > 2e-3 * max(result.curve)]
            axes.set_xlim(min(shown[0], result.lower or shown[0]), max(shown[-1], result.upper or shown[-1]))
        axes.set(
            xlabel=style.axis_label(result.poi), ylabel=_CURVES.get(result.method, "p-value"), ylim=(0, None)
        )
        details = (
            result.method,
            result.nuisances,
            result.prior and f"{result.prior} prior",
            result.blind and "expected",
        )
        legend(axes, [", ".join(detail for detail in details if isinstance(detail, str))])
        style.header(axes)
    return figure


def region(result: ConfidenceRegion, style: Style) -> Figure:
    with style.figure(6.4, 4.8 if result.contours else 2.4) as figure:
        figure.set_label("Confidence region")
        axes = figure.subplots()
        label = f"{100 * result.cl:g}% region, {result.method}"
        for number, line in enumerate(result.contours):
            axes.plot(*np.transpose(line), color=BLUE, label=None if number else label)
        if result.contours:
            axes.set_ylabel(style.axis_label(result.names[1]))
        else:
            axes.plot([*result.lower, *result.upper], [0, 0], color=BLUE, marker="|", label=label)
            axes.set_yticks([])
        axes.plot(*(*result.best, 0.0)[:2], "k+", markersize=10, label="Best fit")
        axes.set_xlabel(style.axis_label(result.names[0]))
        legend(axes)
        style.header(axes)
    return figure


def power(result: Power, style: Style) -> Figure:
    """A colour for each claim, and a kind of line for each luminosity."""
    scales = list(dict.fromkeys(own.luminosity for own in result.curves))
    dashes = dict(zip(scales, cycle(["-", "--", ":", "-."]), strict=False))
    with style.figure() as figure:
        figure.set_label("The chance to find a signal that is there, and to exclude one that is not.")
        axes = figure.subplots()
        axes.axhline(0.5, color=GREY, linewidth=0.6)
        for own in result.curves:
            label, colour = _CLAIMS[own.claim]
            label += f" at {100 * result.cl:g}% CL" * (own.claim == "exclusion")
            look: dict[str, Any] = {"color": colour, "linestyle": dashes[own.luminosity], "markersize": 3}
            look |= {
                "marker": "o" if own.errors else "",
                "label": label if own.luminosity == scales[0] else None,
            }
            axes.plot(own.mus, own.power, **look)
        for scale in scales if scales != [1.0] else ():
            axes.plot([], [], color="black", linestyle=dashes[scale], label=f"Luminosity × {scale:g}")
        axes.set(xlabel=style.axis_label(result.poi), ylabel="Power", ylim=(0, 1.02))
        axes.set_yticks(np.linspace(0, 1, 6))
        axes.margins(x=0)
        legend(axes)
        style.header(axes)
    return figure


def bracket(result: Bracket, style: Style) -> Figure:
    """Both intervals, and under them where the fit points in each configuration."""
    labels = ["All configurations", "As fitted", *(literal(own.name) for own in result.configurations)]
    with style.figure(6.4, 1.6 + 0.3 * len(labels)) as figure:
        figure.set_label("Intervals with and without bracketing, and the shift in each configuration.")
        axes = figure.subplots()
        axes.axvline(result.best, color=GREY, linewidth=0.8, linestyle="--")
        axes.plot([result.lower, result.upper], [0, 0], color=BLUE, marker="|", linewidth=2, markersize=10)
        axes.plot(result.fitted_only, [1, 1], color="black", marker="|", markersize=10)
        shifted = [result.best + own.shift for own in result.configurations]
        axes.plot(shifted, range(2, len(labels)), "o", color=RED, markersize=4)
        axes.set_yticks(range(len(labels)), labels)
        axes.tick_params(axis="y", which="minor", left=False, right=False)
        axes.set(xlabel=style.axis_label(result.poi), ylim=(len(labels) - 0.4, -0.6))
        style.header(axes)
    return figure


def coverage(result: Coverage, style: Style) -> Figure:
    """One curve for each choice of true nuisance values."""
    curves: dict[str, list[tuple[float, float, float]]] = {}
    for point in result.points:
        label = ", ".join(f"{style.label(name)} = {value:g}" for name, value in point.true.items())
        curves.setdefault(label or "Fitted nuisance parameters", []).append(
            (point.mu, point.coverage, point.error)
        )
    with style.figure() as figure:
        figure.set_label("Coverage")
        axes = figure.subplots()
        axes.axhline(result.cl, color=GREY, linestyle="--", label=f"Nominal, {100 * result.cl:g}%")
        for label, points in curves.items():
            axes.errorbar(*np.transpose(sorted(points)), marker="o", markersize=4, linewidth=1, label=label)
        axes.set(xlabel=f"True {style.axis_label(result.poi)}", ylabel="Coverage")
        method = ", ".join(filter(None, (result.method, result.nuisances)))
        legend(axes, [f"{method}; {result.toys} toys at each point"], below=True)
        style.header(axes)
    return figure


def ensemble(result: EnsembleTest, style: Style) -> Figure:
    """Each configuration's bias with its spread, and the mean of its pulls with their width."""
    entries = result.ensembles
    rows, poi = np.arange(len(entries)), style.label(result.poi)
    with style.figure(7.2, 1.9 + 0.3 * len(entries)) as figure:
        figure.set_label("Ensemble test")
        left, right = figure.subplots(1, 2, sharey=True)
        bias, error, spread, mean, width = np.array(
            [
                (entry.bias, entry.bias_error, entry.spread, entry.pull_mean, entry.pull_width)
                for entry in entries
            ],
            dtype=float,
        ).T
        left.errorbar(bias, rows, xerr=spread, fmt="none", color=GREY, linewidth=1)
        left.errorbar(bias, rows, xerr=error, fmt="o", color=BLUE, markersize=4, linewidth=3)
        right.axvspan(-1, 1, color=GREEN, alpha=0.25, linewidth=0)
        right.errorbar(mean, rows, xerr=width, fmt="o", color="black", markersize=4, linewidth=1)
        for axes, label in ((left, f"Bias and spread of {poi}"), (right, "Mean and width of the pull")):
            axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
            axes.set_xlabel(label)
            axes.tick_params(axis="y", which="minor", left=False, right=False)
        left.set_yticks(
            rows, [f"{poi} = {entry.mu:.3g}, {literal(entry.configuration)}" for entry in entries]
        )
        left.set_ylim(len(entries) - 0.4, -0.6)
        style.header(left)
    return figure


def bias(result: Bias, style: Style) -> Figure:
    generated = list(dict.fromkeys(own.generated for own in result.pairs))
    fitted = list(dict.fromkeys(own.fitted for own in result.pairs))
    with style.figure(6.8, 1.9 + 0.25 * len(result.pairs)) as figure:
        figure.set_label("The mean pull of the POI, for each shape that generates and each that fits.")
        axes = figure.subplots()
        for number, name in enumerate(fitted):
            pairs = [own for own in result.pairs if own.fitted == name]
            rows = np.arange(len(pairs)) + 0.7 * ((number + 0.5) / len(fitted) - 0.5)
            pulls, errors = [own.mean_pull for own in pairs], [own.mean_pull_error for own in pairs]
            axes.errorbar(pulls, rows, xerr=errors, fmt="osD^v"[number % 5], ms=5, label=literal(name))
        axes.axvline(0.0, color="black", lw=0.8)
        axes.set_yticks(range(len(generated)), [literal(name) for name in generated])
        axes.set(xlabel=f"Mean pull of {style.label(result.poi)}", ylim=(len(generated) - 0.5, -0.5))
        axes.set_ylabel("Generated with", loc="center")
        axes.tick_params("y", which="minor", length=0)
        figure.legend(title="Fitted with", loc="outside lower center", ncols=2)
        style.header(axes)
    return figure
