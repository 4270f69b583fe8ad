"""Our limits against published ones."""

import numpy as np
from matplotlib.figure import Figure

from limitflow.present.figures import frame
from limitflow.present.style import BLUE, GREY, RED, Style
from limitflow.present.text import literal
from limitflow.results.analyses import Summary


def against_published(summary: Summary, style: Style) -> Figure:
    """The ratio of the two limits at every point that has both."""
    pairs = [pair for point in summary.points for pair in point.beside_published()]
    cross_section = any(point.published and point.published.as_cross_section for point in summary.points)
    quantity = (
        f"σ [{literal(summary.cross_section_unit or '')}]" if cross_section else style.axis_label(summary.poi)
    )
    with style.figure() as figure:
        axes = figure.subplots()
        for kind, marker, colour in (("Observed", "o", "k"), ("Expected", "s", BLUE)):
            if chosen := [pair for pair in pairs if pair.kind == kind]:
                published, ratio = np.transpose([(p.published, p.ours / p.published) for p in chosen])
                label = f"{kind}: {ratio.size} points, median {np.median(ratio):.3f}"
                fill = colour if kind == "Observed" else "none"
                axes.plot(published, ratio, marker, color=colour, mfc=fill, ms=4, label=label)
            if any(pair.asymptotic for pair in chosen):
                ratio = np.array([pair.asymptotic or pair.ours for pair in chosen]) / published
                label = f"{kind}, asymptotic formulae: median {np.median(ratio):.3f}"
                axes.plot(published, ratio, "x" if kind == "Observed" else "+", color=RED, ms=4, label=label)
        axes.axhspan(0.95, 1.05, color=GREY, alpha=0.2, lw=0, label="±5%")
        axes.axhline(1, color=GREY, lw=1)
        frame.set_scale(axes, "x", logarithmic=True)
        low, high = axes.dataLim.intervaly
        frame.set_scale(axes, "y", logarithmic=bool(high > 5 * low))
        axes.set(xlabel=f"Published upper limit on {quantity}", ylabel="Recomputed / published")
        frame.legend(axes, columns=1)
        style.header(axes)
    return figure
