"""The figures that show all signal points of an analysis."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from limitflow.foundation.files import file_name
from limitflow.present.canvas import save_both
from limitflow.present.contours import contour_table, contours
from limitflow.present.figures import comparison, lines, measurements, planes
from limitflow.present.settings import PlotSettings
from limitflow.present.style import Style
from limitflow.present.tables.csv_files import write_csv
from limitflow.present.views import View, lines_and_planes
from limitflow.results.analyses import Summary
from limitflow.results.hypothesis_tests import GlobalSignificance

Figures = Iterator[tuple[str, str, Figure]]  # the stem of the file's name, the title and the figure


def draw_overview(
    summary: Summary,
    global_significance: GlobalSignificance | None,
    settings: PlotSettings,
    plots: Path,
    tables: Path,
) -> list[Path]:
    """Write the figures into `plots` and the contours into `tables`. A search gets `brazil` and `p0`."""
    if summary.goal != "search":
        return [
            path
            for stem, figure in _of_measurements(summary, settings)
            for path in save_both(figure, plots, stem)
        ]
    on_lines, in_planes = lines_and_planes(summary, settings)
    written: list[Path] = []

    def save(figures: Figures, view: View, *, first: bool) -> None:
        for stem, title, figure in figures:
            figure.set_label(f"{title}, at {view.where}" if view.conditions else title)
            written.extend(save_both(figure, plots, view.stem(stem, first=first)))

    for view in in_planes:
        curves = contours(view, summary.cl)
        save(_of_plane(view, curves, summary, settings), view, first=view is in_planes[0])
        written.append(tables / f"{view.stem('contour', first=view is in_planes[0])}.csv")
        write_csv(written[-1], contour_table(view, curves))
    for view in on_lines:
        # The global p-value is that of all points, and would mislead on a part of them.
        look_elsewhere = None if view.conditions else global_significance
        save(_of_line(view, look_elsewhere, summary, settings), view, first=view is on_lines[0])
    if any(point.beside_published() for point in summary.points):
        figure = comparison.against_published(summary, settings)
        figure.set_label("Comparison with the published limits")
        written += save_both(figure, plots, "comparison")
    return written


def _of_measurements(summary: Summary, style: Style) -> Iterator[tuple[str, Figure]]:
    for point in summary.points:
        if result := point.measurement:
            suffix = f"_{file_name(point.point)}" * (len(summary.points) > 1)
            yield f"measurement{suffix}", measurements.summary(result, style)
            for name, spectrum in result.spectra.items():
                if spectrum.values:
                    yield f"unfolded_{file_name(name)}{suffix}", measurements.unfolded(name, spectrum, style)
            if len(result.pois) > 1:
                yield f"poi_correlations{suffix}", measurements.correlations(result, style)


def _of_plane(view: View, curves: planes.Curves, summary: Summary, style: Style) -> Figures:
    yield "contour", "Exclusion contours", planes.exclusion(view, curves, summary, style)
    yield "limit_map", "Upper limits", planes.limit_map(view, curves, summary, style)
    yield "significance_map", "Local significance", planes.significance_map(view, style)
    if len(summary.regions) > 1:
        yield "regions", "The region that each point takes", planes.best_regions(view, curves, summary, style)
    for name in summary.what_ifs:
        figure = planes.what_if_contours(view, curves, name, summary, style)
        yield f"what_if_{file_name(name)}_contour", f"Contours before and after {name}", figure


def _of_line(
    view: View, look_elsewhere: GlobalSignificance | None, summary: Summary, style: Style
) -> Figures:
    cross_section = not np.isnan(view.cross_sections()).all()
    if cross_section:
        yield (
            "brazil",
            "Upper limits on the cross section",
            lines.brazil(view, summary, style, cross_section=True),
        )
    yield (
        "brazil_mu" if cross_section else "brazil",
        f"Upper limits on {summary.poi}",
        lines.brazil(view, summary, style),
    )
    yield "p0", "Local p-value of the background", lines.local_p0(view, style, look_elsewhere)
    yield "signal_p_value", "p-value of the nominal signal", lines.signal_p_value(view, summary, style)
    for name in summary.what_ifs:
        figure = lines.what_if_limits(view, name, summary, style)
        yield f"what_if_{file_name(name)}", f"Limits before and after {name}", figure
