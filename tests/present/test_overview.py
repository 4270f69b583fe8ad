import csv

import numpy as np
import pytest
from summaries import look_elsewhere, point, results, triangle, unanswered, with_limit

from limitflow.present.figures import lines
from limitflow.present.overview import draw_overview
from limitflow.present.settings import PlotSettings
from limitflow.present.views import lines_and_planes

STYLE = PlotSettings(units={"mass": "GeV"})
LINE = [point(4 - mass / 100, mass=mass) for mass in (100, 200, 300, 400)]


def line_of(points, **keys):
    summary = results(points, **keys)
    return lines_and_planes(summary, STYLE)[0][0], summary


def curves(figure):
    handles, labels = figure.axes[0].get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def notes(figure):
    return figure.axes[0].get_legend().get_title().get_text()


def test_the_brazil_plot_shows_cross_sections_and_states_the_range():
    points = [entry | {"cross_section": {"value": 10.0**-index}} for index, entry in enumerate(LINE)]
    view, summary = line_of(points, cross_section_unit="fb")
    figure = lines.brazil(view, summary, STYLE, cross_section=True)
    limits = [entry["limit"]["observed"] * entry["cross_section"]["value"] for entry in points]
    assert curves(figure)["Observed"].get_ydata() == pytest.approx(limits)
    assert curves(figure)["Theory"].get_ydata() == pytest.approx([1, 0.1, 0.01, 0.001])
    assert "Excluded: 100–236 GeV" in notes(figure)
    assert figure.axes[0].get_ylabel() == "95% CL upper limit on σ [fb]"


def test_a_poi_with_a_unit_excludes_no_range():
    assert notes(lines.brazil(*line_of(LINE), PlotSettings(units={"mu": "pb"}))) == ""


def test_toy_points_are_marked_with_their_errors():
    toys = point(-1, calculator="toys", mass=500)
    marks, _, (bars,) = curves(lines.brazil(*line_of([*LINE, toys]), STYLE))["From toys"]
    assert set(marks.get_xdata()) == {500}
    assert np.ptp(bars.get_segments()[0][:, 1]) == pytest.approx(2 * 0.02)


def test_the_legend_covers_no_band():
    figure = lines.brazil(*line_of(LINE), STYLE)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    highest = max(entry["limit"]["expected"][4] for entry in LINE)
    assert axes.transData.transform((400, highest))[1] < axes.get_legend().get_window_extent().y0


def test_the_p0_plot_gives_the_global_p_value_or_its_bound():
    for is_bound, text in ((False, "p = 0.001 (3.1σ)"), (True, "p < 0.001 (> 3.1σ)")):
        figure = lines.local_p0(line_of(LINE)[0], STYLE, look_elsewhere(1e-3, is_bound))
        assert text in notes(figure)


def test_an_upper_bound_is_not_drawn_as_a_value():
    bounded = point(3, calculator="toys", mass=500)
    bounded["significance"] |= {"p0": 3e-3, "z": 2.75, "is_bound": True}
    drawn = curves(lines.local_p0(line_of([*LINE, bounded])[0], STYLE))
    assert np.isnan(drawn["Observed"].get_ydata()[-1])
    assert drawn["Upper bound from toys"].get_xydata().tolist() == [[500, 3e-3]]


def test_blind_figures_show_nothing_observed():
    view, summary = line_of([point(z, blind=True, mass=z) for z in (1, 2, 3)])
    for figure in (
        lines.brazil(view, summary, STYLE),
        lines.local_p0(view, STYLE),
        lines.signal_p_value(view, summary, STYLE),
    ):
        assert not any("Observed" in label for label in curves(figure))
        assert "Excluded" not in notes(figure)


@pytest.mark.parametrize(
    "points",
    [
        [point(1)],
        [
            point(1, mass=1),
            with_limit(point(1, mass=2), observed=None, expected=[1, 2, None, None, None]),
        ],
        [unanswered("failed", mass=1), unanswered("no signal", mass=2)],
        [point(45, "$a$", model="x"), point(-3, "_b<", calculator="toys", model="y")],
        [
            point(1, blind=True, m1=1, m2=1),
            point(1, blind=True, m1=2, m2=1),
            unanswered("failed", m1=1, m2=2),
        ],
    ],
    ids=["one point", "no limit exists", "no answers", "named points", "too few for a contour"],
)
def test_brazil_and_p0_are_drawn_for_any_points(points, tmp_path):
    written = draw_overview(results(points), None, STYLE.model_copy(update={"units": {}}), tmp_path, tmp_path)
    assert {"brazil.pdf", "brazil.png", "p0.pdf", "p0.png"} <= {path.name for path in written}
    assert set(written) == set(tmp_path.iterdir())


def test_a_grid_gets_contours_maps_and_their_table(tmp_path):
    extras = {
        "region": "low",
        "cls_up": 0.01,
        "cls_down": 0.1,
        "published": {"observed": 1.0, "expected": None, "as_cross_section": False},
        "what_if": {"../twice": point(2, blind=True)},
    }
    points = [entry | extras for entry in triangle(lambda m1, _: 4 - m1 / 150)]
    written = draw_overview(results(points, regions=["low", "high"]), None, STYLE, tmp_path, tmp_path)
    assert {"contour", "limit_map", "significance_map", "regions", "comparison"} < {
        path.stem for path in written
    }
    assert {path.parent for path in written} == {tmp_path}
    with (tmp_path / "contour.csv").open() as table:
        observed = [float(row["m1"]) for row in csv.DictReader(table) if row["contour"] == "observed"]
    assert observed
    assert observed == pytest.approx([150 * (4 - 1.644854)] * len(observed))
