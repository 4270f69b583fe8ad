"""Figures of one signal point: CLs against the POI, likelihood scans and toy distributions."""

from math import floor, log10

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from limitflow.inference.normal import tail
from limitflow.present.figures import frame
from limitflow.present.style import BLUE, GREY, RED, Style
from limitflow.results.fits import Scan
from limitflow.results.hypothesis_tests import CLsCurve, ToyDistributions

_STATISTICS = {"qtilde": r"$\tilde{q}_\mu$", "q": r"$q_\mu$", "q0": "$q_0$"}


def cls_curve(curve: CLsCurve, style: Style) -> Figure:
    mus = np.array(curve.mus)
    with style.figure() as figure:
        figure.set_label(f"CLs against {curve.poi}")
        axes = figure.subplots()
        if curve.observed is not None:
            axes.plot(mus, curve.observed, "k-", label="Observed")
        frame.bands(axes, mus, np.array(curve.expected))
        axes.axhline(1 - curve.cl, color=RED, lw=1, label=f"{100 * curve.cl:.4g}% CL")
        axes.set(
            xlim=(mus.min(), mus.max()), ylim=(0, 1.05), xlabel=style.axis_label(curve.poi), ylabel="CLs"
        )
        axes.minorticks_on()
        title = "From toys" if curve.calculator == "toys" else "Asymptotic formulae"
        axes.legend(loc="upper right", title=title, alignment="left", borderaxespad=0.9)
        style.header(axes)
    return figure


def profile_scan(scan: Scan, style: Style) -> Figure:
    with style.figure() as figure:
        figure.set_label(f"Profile likelihood of {' and '.join(scan.names)}")
        axes = figure.subplots()
        axes.set_xlabel(style.axis_label(scan.names[0]))
        axes.minorticks_on()
        (_profile_curve if len(scan.names) == 1 else _profile_regions)(axes, scan, style)
        style.header(axes)
    return figure


def _profile_curve(axes: Axes, scan: Scan, style: Style) -> None:
    x, delta = np.ravel(scan.values), np.array(scan.delta_twice_nll, dtype=float)
    best = float(np.ravel(scan.best)[0])
    axes.plot(x, delta, "k-", label="Profile likelihood")
    top = min(max(1.05 * np.nanmax(delta), 1.5), 12)
    beside = axes.get_yaxis_transform()
    for sigma in range(1, int(np.sqrt(top)) + 1):
        axes.axhline(sigma**2, color=GREY, ls=":", lw=0.8)
        axes.text(1.012, sigma**2, f"{sigma}σ", transform=beside, color=GREY, va="center", size=10)
    notes = []
    if scan.interval:
        low, high = scan.interval
        axes.fill_between([low, high], 0, 1, color=BLUE, alpha=0.2, lw=0, label="MINOS interval")
        notes.append(f"{style.label(scan.names[0])} = {measured(best, low, high)}")
    axes.set(xlim=(x.min(), x.max()), ylim=(0, top), ylabel="−2 Δ ln L")
    frame.legend(axes, notes)


def measured(best: float, low: float, high: float) -> str:
    """Write a value with its errors as math, rounded to two digits of the smaller error."""
    errors = (best - low, high - best)
    decimals = 1 - floor(log10(min(filter(None, map(abs, errors)), default=1.0)))
    power = 0 if -4 <= decimals <= 6 else floor(log10(max(abs(best), *errors)))
    value, down, up = (f"{number / 10.0**power:.{max(decimals + power, 0)}f}" for number in (best, *errors))
    text = f"{value}^{{+{up}}}_{{-{down}}}"
    return rf"$({text}) \times 10^{{{power}}}$" if power else f"${text}$"


def _profile_regions(axes: Axes, scan: Scan, style: Style) -> None:
    x, y = map(np.array, scan.values)
    delta = np.ma.masked_invalid(np.array(scan.delta_twice_nll, dtype=float)).T
    # Two parameters: chi-squared with two degrees of freedom, whose quantile is -2 ln(1 - CL).
    tails = [2 * tail(sigma) for sigma in (1, 2)]
    levels = -2 * np.log(tails)
    shades = axes.contourf(
        x, y, delta, np.linspace(0, 12, 25), cmap=frame.pale("Blues").reversed(), extend="max"
    )
    axes.figure.colorbar(shades, label="−2 Δ ln L", ticks=range(0, 13, 2), pad=0.02, aspect=30)
    axes.contour(x, y, delta, levels, colors="k", linestyles=["-", "--"])
    axes.plot(*scan.best, "P", color="white", mec="k", ms=9, clip_on=False, zorder=3, label="Best fit")
    for outside, line in zip(tails, ("k-", "k--"), strict=True):
        axes.plot([], [], line, label=f"{100 * (1 - outside):.1f}% CL")
    axes.set_ylabel(style.axis_label(scan.names[1]))
    frame.legend(axes, columns=3)


def toy_distributions(toys: ToyDistributions, style: Style) -> Figure:
    edges = np.array(toys.edges)
    hypotheses = (
        (toys.mu, toys.signal, toys.signal_asymptotic, RED),
        (0.0, toys.background, toys.background_asymptotic, BLUE),
    )
    with style.figure() as figure:
        figure.set_label("The test statistic in toys, and its asymptotic distribution")
        axes = figure.subplots()
        for mu, counted, asymptotic, colour in hypotheses:
            axes.stairs(
                counted, edges, color=colour, alpha=0.25, fill=True, lw=0, label=f"Toys, μ = {mu:.4g}"
            )
            centres = (edges[1:] + edges[:-1]) / 2
            axes.plot(centres, asymptotic, color=colour, label=f"Asymptotic, μ = {mu:.4g}")
        least = min(1e-3, *filter(None, (*toys.signal, *toys.background))) / 2
        if toys.observed is not None:
            axes.vlines(toys.observed, least, 1, color="k", label="Observed")
        axes.set(yscale="log", ylim=(least, 1), xlim=(edges[0], edges[-1]))
        axes.set(xlabel=_STATISTICS[toys.test_stat], ylabel="Probability per bin")
        axes.xaxis.minorticks_on()
        frame.legend(axes, columns=2)
        style.header(axes)
    return figure
