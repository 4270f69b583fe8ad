"""The exclusion contours in a plane of signal points."""

from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from limitflow.foundation.arrays import Floats, Ints
from limitflow.present.tables.csv_files import Cell, Table
from limitflow.present.views import View
from limitflow.results.hypothesis_tests import by_formulae

EXPECTED = ("expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")
#: Farther out, significance is far from linear in the masses and would drag a contour outwards.
MOST_SIGMA = 5.0
_FLAT_ANGLE = np.radians(140)


def significance(cls: Floats) -> Floats:
    """Return the Z with which each CLs excludes, within `MOST_SIGMA`. NaN stays NaN."""
    normal = NormalDist()
    least = normal.cdf(-MOST_SIGMA)
    return np.array([p if np.isnan(p) else -normal.inv_cdf(p) for p in np.clip(cls, least, 1 - least)])


def exclusion_significances(view: View) -> dict[str, Floats]:
    """Return Z at every point of a plane for each curve that has values, by the name of the curve."""
    curves = {
        "observed": view.observed("cls"),
        "observed_cross_section_p1": view.column(lambda point: point.cls_up),
        "observed_cross_section_m1": view.column(lambda point: point.cls_down),
        **dict(zip(EXPECTED, view.expected("cls"), strict=True)),
    }
    if any(point.cls and point.cls.calculator == "toys" for point in view.points):
        formulae = np.array([by_formulae(p.cls) if p.cls else (None, None) for p in view.points], dtype=float)
        curves["observed_asymptotic"], curves["expected_asymptotic"] = formulae.T
    without_signal = np.array([point.status == "no signal" for point in view.points])
    return {
        name: significance(np.where(without_signal, 1.0, cls))
        for name, cls in curves.items()
        if not np.isnan(cls).all()
    }


def triangles(view: View, heights: Floats) -> Triangulation | None:
    """Join the points that have a height, in flattened coordinates. None if they span no plane.

    Delaunay triangles never reach beyond the hull of the points.
    """
    known = np.flatnonzero(~np.isnan(heights))
    x, y = view.flattened(0), view.flattened(1)
    # They are chosen on the unit square, so that the units of an axis do not matter.
    unit = np.array([(axis[known] - axis.min()) / np.ptp(axis) for axis in (x, y)])
    if known.size < 3 or np.linalg.matrix_rank(unit - unit[:, :1], tol=1e-7) < 2:
        return None
    return Triangulation(x, y, known[_without_slivers(Triangulation(*unit))])


def _without_slivers(mesh: Triangulation) -> Ints:
    """Peel off the flat triangles along the hull.

    Their long edge joins far-apart points and passes by nearer ones, which would draw spikes of exclusion.
    """
    corners = (mesh.x + 1j * mesh.y)[mesh.triangles]
    facing = np.roll(corners, -2, axis=1)  # edge k runs from corner k to corner k + 1
    is_long = np.abs(np.angle((corners - facing) / (np.roll(corners, -1, axis=1) - facing))) > _FLAT_ANGLE
    kept = np.ones(len(corners), dtype=bool)
    while True:
        outer = (mesh.neighbors < 0) | ~kept[mesh.neighbors]
        # A triangle with two outer edges holds the only link to a point.
        peeled = kept & (outer & is_long).any(axis=1) & (outer.sum(axis=1) == 1)
        if not peeled.any():
            return mesh.triangles[kept].astype(np.int64)
        kept[np.argmax(peeled)] = False


def contours(view: View, cl: float) -> dict[str, list[Floats]]:
    """Return the pieces of each exclusion contour, interpolated linearly in significance.

    A piece has the shape (vertices, 2).
    """
    tracer = Figure().add_axes((0, 0, 1, 1))  # matplotlib traces contours only onto axes
    curves = {}
    for name, z in exclusion_significances(view).items():
        if mesh := triangles(view, z):
            (pieces,) = tracer.tricontour(mesh, z, levels=[NormalDist().inv_cdf(cl)]).allsegs
            curves[name] = [view.restored(piece) for piece in pieces if len(piece) > 1]
    return curves


def reaches(view: View, cl: float) -> dict[str, float]:
    """Return how far along the first axis each curve excludes, if it excludes anything."""
    curves, found = contours(view, cl), {}
    for name, z in exclusion_significances(view).items():
        excluded = view.coordinates()[z > NormalDist().inv_cdf(cl)]
        if excluded.size:  # the excluded area may run into the edge of the grid, where no contour is
            found[name] = max(x.max() for x in (excluded, *(piece[:, 0] for piece in curves.get(name, ()))))
    return found


def contour_table(view: View, curves: dict[str, list[Floats]]) -> Table:
    rows: list[tuple[Cell, ...]] = [
        (name, number, *vertex)
        for name, pieces in curves.items()
        for number, piece in enumerate(pieces, start=1)
        for vertex in piece.tolist()
    ]
    return Table(("contour", "piece", *view.axes), rows)
