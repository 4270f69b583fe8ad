"""The figure that goes with each kind of result."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from limitflow.counting.belts import Belt
from limitflow.counting.exact_coverage import ExactCoverage
from limitflow.counting.experiments import Count
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import file_name
from limitflow.present.canvas import save
from limitflow.present.contours import contours
from limitflow.present.figures import (
    corners,
    counting,
    curves,
    diagnostics,
    distributions,
    lines,
    measurements,
    methods,
    parameters,
    planes,
    spectra,
    variations,
)
from limitflow.present.settings import PlotSettings
from limitflow.present.style import Style
from limitflow.present.views import View, lines_and_planes
from limitflow.results.analyses import PointAnswers, Summary
from limitflow.results.base import Result
from limitflow.results.diagnostics import (
    Correlations,
    Findings,
    GoodnessOfFit,
    Impacts,
    Injection,
    PerChannel,
    Pulls,
)
from limitflow.results.fits import (
    Bias,
    Bracket,
    ConfidenceRegion,
    Coverage,
    EnsembleTest,
    Interval,
    JointPosterior,
    Scan,
)
from limitflow.results.hypothesis_tests import (
    CLs,
    CLsCurve,
    Power,
    Significance,
    ToyDistributions,
    UpperLimit,
)
from limitflow.results.measurements import Measurement, Parts, PoiScan
from limitflow.results.predictions import Templates, Yields

#: The results that are drawn across the signal points.
Across = CLs | UpperLimit | Significance
AtPoint = tuple[str | None, Mapping[str, float | str], Result]


def _yields(result: Yields, style: Style) -> Figure:
    style = style.model_copy(update={"labels": result.labels | style.labels})
    if [*map(set, result.spectra.values())] == [result.channels.keys()]:
        return spectra.spectrum(result, style, *result.spectra)
    return distributions.yields(result, style)


def _region(result: ConfidenceRegion, style: Style) -> Figure:
    return (corners.projections if result.projections else methods.region)(result, style)


_FIGURES: dict[type[Result], Callable[[Any, Style], Figure]] = {
    Belt: counting.belt,
    Count: counting.count,
    ExactCoverage: counting.exact_coverage,
    Coverage: methods.coverage,
    EnsembleTest: methods.ensemble,
    Interval: methods.interval,
    ConfidenceRegion: _region,
    JointPosterior: corners.posterior,
    Bracket: methods.bracket,
    Power: methods.power,
    Correlations: parameters.correlations,
    Findings: diagnostics.findings,
    GoodnessOfFit: diagnostics.gof,
    Impacts: parameters.ranking,
    Injection: diagnostics.injection,
    PerChannel: diagnostics.per_channel,
    Measurement: measurements.summary,
    Parts: measurements.parts,
    PoiScan: measurements.scan,
    Pulls: parameters.pulls,
    Templates: variations.templates,
    Yields: _yields,
    Bias: methods.bias,
    CLsCurve: curves.cls_curve,
    Scan: curves.profile_scan,
    ToyDistributions: curves.toy_distributions,
}


def draw(result: Result, style: Style | None = None) -> Figure:
    """Return the figure of one result, with the labels and the look of `style`."""
    style = style or Style()
    if isinstance(result, Across):
        return _across_points([(None, {}, result)], style)[0][1]
    for kind, drawer in _FIGURES.items():
        if isinstance(result, kind):
            return drawer(result, style)
    raise InputError(f"There is no figure for a result of the kind {type(result).__name__}.")


def write_plot(path: Path, results: Sequence[AtPoint], style: Style | None = None) -> list[Path]:
    """Draw the results of one command, each given with the name and the axis values of its point.

    Limits, CLs and significances of several points share a figure. Further figures go beside `path`.
    """
    style = style or Style()
    written = []
    if results and isinstance(results[0][2], Across):
        for number, (view, figure) in enumerate(_across_points(results, style)):
            written.append(path.with_stem(view.stem(path.stem, first=number == 0)))
            save(figure, written[-1])
        return written
    pois = {result.poi for _, _, result in results if isinstance(result, Impacts)}
    for name, _, result in results:
        parts = [name, result.poi if isinstance(result, Impacts) and len(pois) > 1 else None]
        stem = "_".join([path.stem, *map(file_name, filter(None, parts))])
        written.append(path.with_stem(stem) if len(results) > 1 else path)
        save(draw(result, style), written[-1])
    return written


def _across_points(results: Sequence[AtPoint], style: Style) -> list[tuple[View, Figure]]:
    points = tuple(
        PointAnswers(
            point=name or "",
            values=dict(values),
            limit=result if isinstance(result, UpperLimit) else None,
            cls=result if isinstance(result, CLs) else None,
            significance=result if isinstance(result, Significance) else None,
        )
        for name, values, result in results
    )
    first = points[0]
    summary = Summary(points, axes=tuple(first.values), cl=first.limit.cl if first.limit else 0.95)
    on_lines, in_planes = lines_and_planes(summary, PlotSettings())

    def figure(view: View) -> Figure:
        if first.limit:
            return (
                planes.limit_map(view, {}, summary, style)
                if in_planes
                else lines.brazil(view, summary, style)
            )
        if first.significance:
            return planes.significance_map(view, style) if in_planes else lines.local_p0(view, style)
        if in_planes:
            return planes.exclusion(view, contours(view, summary.cl), summary, style)
        return lines.signal_p_value(view, summary, style)

    return [(view, figure(view)) for view in in_planes or on_lines]
