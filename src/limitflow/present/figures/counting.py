"""Belts and coverage curves of the exact small models."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from limitflow.counting.belts import Belt
from limitflow.counting.exact_coverage import ExactCoverage
from limitflow.counting.experiments import Count
from limitflow.foundation.errors import InputError
from limitflow.present.style import BLUE, GREY, RED, Style

#: The observation and the parameter of each model.
_AXES = {
    "poisson": ("Observed events", "mean signal"),
    "binomial": ("Observed successes", "success probability"),
    "gaussian": ("Measured value", "mean"),
}


def belt(result: Belt, style: Style) -> Figure:
    with style.figure() as figure:
        axes = figure.subplots()
        _draw_belt(axes, result, None)
        axes.set(xlabel="Outcome", ylabel="Parameter")
        style.header(axes)
    return figure


def count(result: Count, style: Style) -> Figure:
    """The belt, cut by the observation."""
    recipe = result.recipe
    observation, parameter = _AXES[recipe.model]
    with style.figure() as figure:
        axes = figure.subplots()
        top = _draw_belt(axes, result.belt(), f"{100 * recipe.cl:g}% belt, {recipe.method}")
        axes.axvline(result.observed, ymax=0.8, color=GREY, linestyle="--", linewidth=1)
        ends = [] if result.empty else [result.lower, top if result.upper is None else result.upper]
        label = f"Observed {result.observed:g}: {result.interval_text}"
        axes.plot(
            [result.observed] * len(ends), ends, color=RED, linewidth=3, solid_capstyle="butt", label=label
        )
        axes.set(xlabel=observation, ylabel=parameter.capitalize())
        axes.legend(loc="upper left")
        style.header(axes)
    return figure


def exact_coverage(result: ExactCoverage, style: Style) -> Figure:
    with style.figure() as figure:
        axes = figure.subplots()
        axes.axhline(result.cl, color=GREY, linestyle="--", label=f"{100 * result.cl:g}%")
        axes.plot(result.true, result.coverage, color=BLUE, label=result.method)
        margin = 0.4 * (1.0 - min(result.cl, *result.coverage))
        axes.set(
            xlim=(0, result.true[-1] or None),
            ylim=(min(result.cl, *result.coverage) - margin, 1.0 + margin / 8),
        )
        axes.set(xlabel=f"True {_AXES[result.model][1]}", ylabel="Coverage")
        axes.legend(loc="lower right", ncols=2)
        style.header(axes)
    return figure


def _draw_belt(axes: Axes, result: Belt, label: str | None) -> float:
    """Draw each outcome's interval as a column, and return the top of the frame."""
    if result.outcomes.ndim != 1:
        raise InputError("Only a belt whose outcomes are single numbers can be drawn.")
    filled = result.lower <= result.upper
    finite = np.isfinite(result.upper[filled]).all()
    bottom = min(result.lower[filled].min(), 0.0)
    top = float(1.25 * result.upper[filled].max() if finite else 2.0 * result.lower.max() or 1.0)
    x, lower, upper = result.outcomes[filled], result.lower[filled], np.minimum(result.upper[filled], top)
    if result.discrete:
        width = 0.9 * np.diff(result.outcomes).min(initial=np.ptp(result.outcomes) or 1.0)
        axes.bar(x, upper - lower, width, lower, color=BLUE, alpha=0.35, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.35, linewidth=0, label=label)
    axes.set_ylim(bottom, top)
    return top
