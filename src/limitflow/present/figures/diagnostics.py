"""The simple figures of diagnostics."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from scipy.special import chdtr

from limitflow.present.figures import frame, parameters
from limitflow.present.rounding import rounded
from limitflow.present.style import BLUE, GREEN, RED, Style
from limitflow.present.text import literal
from limitflow.results.diagnostics import (
    Findings,
    GoodnessOfFit,
    Injection,
    PerChannel,
)


def gof(result: GoodnessOfFit, style: Style) -> Figure:
    freedom = result.degrees_of_freedom
    with style.figure() as figure:
        axes = figure.subplots()
        end = 1.1 * max(
            result.statistic, freedom + 5 * np.sqrt(2 * max(freedom, 1)), *(result.edges or [0.0])
        )
        if result.edges and result.density:
            axes.stairs(
                result.density, result.edges, fill=True, color=BLUE, alpha=0.45, label=f"{result.toys} toys"
            )
        if freedom > 0:
            x = np.linspace(0.0, end, 201)
            density = np.diff(chdtr(freedom, x)) / np.diff(x)
            axes.plot((x[1:] + x[:-1]) / 2, density, color="black", label=f"χ², {freedom} degrees of freedom")
        axes.set(
            xlim=(0.0, end), ylim=(0.0, None), xlabel="−2 ln(L / saturated L)", ylabel="Probability density"
        )
        axes.vlines(result.statistic, *axes.get_ylim(), color=RED, label=f"Observed: {result.statistic:.4g}")
        figure.set_label("The goodness of fit against the saturated model.")
        relation = "<" if result.is_bound else "="
        note = (
            "No degree of freedom is left" if result.p_value is None else f"p {relation} {result.p_value:.2g}"
        )
        frame.legend(axes, [note])
        style.header(axes)
    return figure


def injection(result: Injection, style: Style) -> Figure:
    poi = style.label(result.poi)
    with style.figure() as figure:
        axes = figure.subplots()
        figure.set_label("A signal injected into Asimov data, and what the fit makes of it.")
        ends = [min(result.injected), max(result.injected)]
        axes.plot(ends, ends, "k--", lw=1, label="Injected")
        axes.errorbar(result.injected, result.fitted, np.array(result.error, float), fmt="ko", label="Fitted")
        axes.plot(result.injected, np.array(result.limit, float), "v-", color=RED, label="95% CL limit")
        axes.set(xlabel=f"Injected {poi}", ylabel=style.axis_label(result.poi))
        frame.legend(axes, ["Asimov data"], columns=3)
        style.header(axes)
    return figure


def per_channel(result: PerChannel, style: Style) -> Figure:
    names = [*result.channels, "Combined"]
    entries = [(each.value, each.down, each.up) for each in (*result.channels.values(), result.combined)]
    values, down, up = np.array(entries, float).T
    with style.figure(5.6 + parameters.name_width(names, style), 1.4 + 0.35 * len(names)) as figure:
        axes = figure.subplots()
        parameters.name_rows(axes, names, style)
        axes.axvspan(
            values[-1] + np.nan_to_num(down[-1]),
            values[-1] + np.nan_to_num(up[-1]),
            color=GREEN,
            alpha=0.4,
            lw=0,
        )
        axes.axvline(0.0, color="black", lw=0.6, ls=":")
        figure.set_label("The POI fitted in each channel, with MINOS intervals.")
        axes.errorbar(values, range(len(names)), xerr=np.abs([down, up]), fmt="ko")
        for row, (value, *ends) in enumerate(entries):
            text = "{}  {}  +{}".format(*rounded(value, *ends)).replace("-", "−")
            axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center_baseline", size=9)
        axes.set_xlabel(style.axis_label(result.poi))
        if result.p_value is not None:
            figure.supxlabel(f"Compatibility of the channels: p = {result.p_value:.2g}", size=10)
        style.header(axes)
    return figure


def findings(result: Findings, style: Style) -> Figure:
    messages = [finding.message for finding in result.findings] or ["Nothing stands out."]
    lines = [
        line
        for text in messages
        for line in textwrap.wrap(text, 90, initial_indent="• ", subsequent_indent="   ")
    ]
    with style.figure(7.6, 0.4 + 0.21 * len(lines)) as figure:
        axes = figure.subplots()
        axes.set_axis_off()
        axes.text(
            0.0, 0.5, "\n".join(map(literal, lines)), va="center", size=10, linespacing=1.45, in_layout=False
        )
    return figure
