import csv
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay
from summaries import point, results, triangle, unanswered

from limitflow.foundation.errors import InputError
from limitflow.present.contours import contours, reaches
from limitflow.present.ranges import excluded_ranges, shown_ranges
from limitflow.present.settings import PlotSettings
from limitflow.present.views import lines_and_planes

Z95 = NormalDist().inv_cdf(0.95)


def views(points, **settings):
    return lines_and_planes(results(points), PlotSettings(**settings))


def ranges(points, **settings):
    (line,), _ = views(points, **settings)
    return excluded_ranges(line, line.observed("limit"))


def test_ranges_end_where_the_logarithm_of_the_limit_crosses_zero():
    heights = {100: 1, 200: -1, 300: -3, 400: 1, 500: 2}
    found = ranges([point(Z95 + z, mass=mass) for mass, z in heights.items()])
    assert np.array(found) == pytest.approx(np.array([(100, 150), (375, 500)]))


def test_ranges_follow_a_logarithmic_axis():
    points = [point(Z95 + 1, mass=10), point(Z95 - 1, mass=1000)]
    assert ranges(points, scales={"mass": "log"})[0] == pytest.approx((10, 100))


def test_a_failed_point_is_not_inside_an_excluded_range():
    points = [point(3, mass=1), point(3, mass=2), unanswered("failed", mass=3), point(3, mass=4)]
    assert ranges(points) == [(1, 2), (4, 4)]


def test_shown_ranges_tell_their_edges_apart():
    assert shown_ranges([(150, 737.4), (1200.2, 1200.2)]) == "150–737, 1200"
    assert shown_ranges([(125.01, 125.32), (0.00123, 0.5)]) == "125.01–125.32, 0.00123–0.5"


@pytest.mark.parametrize("cl", [0.9, 0.95])
def test_a_significance_that_is_linear_in_the_masses_gives_its_exact_line(cl):
    _, (plane,) = views(triangle(lambda m1, m2: 4 - m1 / 200 - m2 / 300))
    for name, shift in (("observed", 0), ("expected", 0), ("expected_p1", 0.5), ("expected_m1", -0.5)):
        (piece,) = contours(plane, cl)[name]
        assert 4 - piece @ [1 / 200, 1 / 300] - shift == pytest.approx(NormalDist().inv_cdf(cl))


def test_contours_are_interpolated_on_logarithmic_axes():
    points = [point(Z95 + 2.5 - m / 10 - k, m=m, g=10.0**k) for m in (0, 5, 10) for k in range(5)]
    _, (plane,) = views(points)
    m, g = contours(plane, 0.95)["observed"][0].T
    assert plane.logarithmic == (False, True)
    assert m / 10 + np.log10(g) == pytest.approx(2.5)


@given(st.integers(0, 10_000))
def test_no_contour_leaves_the_hull_of_the_points_with_results(seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(1, 2, (12, 2)) * [1000, 0.01]
    points = [point(rng.normal(Z95), x=x, y=y) for x, y in places.tolist()]
    _, (plane,) = views([*points, unanswered("failed", x=3000, y=0.03)])
    hull = Delaunay(places / [1000, 0.01])
    for pieces in contours(plane, 0.95).values():
        for piece in pieces:
            assert (hull.find_simplex(piece / [1000, 0.01], tol=1e-9) >= 0).all()


def test_the_reach_stops_at_the_edge_of_the_grid():
    _, (plane,) = views(triangle(lambda m1, _: Z95 + 0.75 - m1 / 1000))
    found = reaches(plane, 0.95)
    assert (found["observed"], found["expected_p1"]) == pytest.approx((600, 250))
    assert "expected_p2" not in found


def test_a_point_without_signal_is_not_excluded():
    corners = [point(4, m1=m1, m2=m2) for m1 in (0, 2) for m2 in (0, 2)]
    _, (plane,) = views([*corners, unanswered("no signal", m1=1, m2=1)])
    (hole,) = contours(plane, 0.95)["observed"]
    assert hole.min() < 1 < hole.max()


def test_the_published_reach_of_1lbb(data):
    with (data / "atlas_1Lbb" / "cls_by_pyhf.csv").open() as table:
        rows = list(csv.DictReader(table))
    z = [-NormalDist().inv_cdf(float(row["observed"])) for row in rows]
    _, (plane,) = views(
        [point(z, m1=float(r["m1"]), m2=float(r["m2"])) for z, r in zip(z, rows, strict=True)]
    )
    (observed,) = contours(plane, 0.95)["observed"]
    assert observed[:, 0].max() == pytest.approx(740, abs=5)
    # (250, 100) is barely excluded and (300, 150) is not. Flat triangles along the hull would pass both.
    assert observed[observed[:, 0] < 300, 1].max() < 130


THREE_MASSES = [
    point(2, m1=m1, m2=m2, m3=m3)
    for m1 in (600, 800, 1000)
    for m2, m3 in ((200, 60), (300, 60), (400, 60), (500, 60), (230, 100), (330, 200), (430, 300))
]


def test_planes_of_three_masses_are_found_or_chosen():
    _, found = views(THREE_MASSES)
    _, chosen = views(THREE_MASSES, planes=["m3=60", " m2 − m3 == 130.0"])
    assert found == chosen
    assert [(plane.where, plane.axes, len(plane.points)) for plane in found] == [
        ("m3 = 60", ("m1", "m2"), 12),
        ("m2 - m3 = 130", ("m1", "m2"), 9),
    ]
    assert views(THREE_MASSES, planes="m2 - m3 = 130", axes=["m1", "m3"])[1][0].axes == ("m1", "m3")


def test_points_on_a_diagonal_are_a_line():
    (line,), planes = views([point(2, m1=m, m2=m / 2) for m in (300, 100, 200)])
    assert (line.axes, line.coordinates().tolist(), planes) == (("m1",), [100, 200, 300], [])


def test_each_text_value_has_its_own_line():
    lines, _ = views([point(2, model=model, mass=mass) for model in "AB" for mass in (1, 2)])
    assert [(line.where, line.axes) for line in lines] == [("model = A", ("mass",)), ("model = B", ("mass",))]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"planes": ["m3 = 61"]}, "selects 0 of 21 points"),
        ({"slices": ["m3 = 60"]}, "do not form a line"),
        ({"planes": ["m33 = 60"]}, "Did you mean 'm3'"),
        ({"scales": {"mass": "log"}}, "no axis 'mass'"),
    ],
)
def test_a_selection_that_fits_no_points_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        views(THREE_MASSES, **settings)
