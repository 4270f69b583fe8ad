"""The results as HEPData tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from limitflow.present.contours import EXPECTED, contours
from limitflow.present.settings import PlotSettings
from limitflow.present.text import literal, typeset
from limitflow.present.views import lines_and_planes
from limitflow.results.analyses import PointAnswers, Summary
from limitflow.results.hypothesis_tests import CLs, Significance, UpperLimit

Variable = dict[str, Any]
_Rows = Sequence[tuple[PointAnswers, CLs | UpperLimit | Significance]]

_BANDS = ("Expected −2σ", "Expected −1σ", "Expected", "Expected +1σ", "Expected +2σ")
_CONTOURS = {
    "observed": "Observed",
    "observed_cross_section_p1": "Observed, theory +1σ,",
    "observed_cross_section_m1": "Observed, theory −1σ,",
    "observed_asymptotic": "Observed, by the asymptotic formulae,",
    "expected_asymptotic": "Expected, by the asymptotic formulae,",
    **dict(zip(EXPECTED, _BANDS, strict=True)),
}


@dataclass(frozen=True, slots=True)
class DataTable:
    name: str
    description: str
    independent: list[Variable]
    dependent: list[Variable]


def point_tables(summary: Summary, settings: PlotSettings) -> Iterator[DataTable]:
    """Yield the limits, the CLs and the significance, each with a row for the points that have one."""
    poi = typeset(settings.labels.get(summary.poi, summary.poi))

    def table(name: str, about: str, rows: _Rows, columns: list[Variable]) -> DataTable:
        points = [point for point, _ in rows]
        place = [_axis(axis, [point.values[axis] for point in points], settings) for axis in summary.axes]
        columns.append(variable("Calculator", [found.calculator for _, found in rows]))
        if summary.regions:
            columns.append(variable("Region", [literal(point.region or "") for point in points]))
        return DataTable(
            name, about, place or [variable("Signal", [literal(p.point) for p in points])], columns
        )

    if limits := [(point, point.limit) for point in summary.points if point.limit]:
        unit = typeset(settings.units.get(summary.poi, ""))
        columns = _banded("upper limit", [(limit, 1.0) for _, limit in limits], unit)
        yield table("Upper limits", f"Upper limits on {poi} at {summary.level}.", limits, columns)

    if scaled := [(limit, point.cross_section.value) for point, limit in limits if point.cross_section]:
        about = f"Upper limits on the cross section at {summary.level}."
        rows = [(point, limit) for point, limit in limits if point.cross_section]
        columns = _banded("upper limit", scaled, summary.cross_section_unit)
        yield table("Upper limits on the cross section", about, rows, columns)

    if tests := [(point, point.cls) for point in summary.points if point.cls]:
        columns = _banded("CLs", [(cls, 1.0) for _, cls in tests], None)
        yield table("CLs", f"CLs for {poi} = 1.", tests, columns)

    if excesses := [(point, point.significance) for point in summary.points if point.significance]:
        columns = [
            variable("Local p-value", [f"<{s.p0}" if s.is_bound else s.p0 for _, s in excesses]),
            variable("Local significance", [f">{s.z}" if s.is_bound else s.z for _, s in excesses]),
            variable("Expected significance", [s.expected_z for _, s in excesses]),
        ]
        yield table("Significance", "The local significance of an excess.", excesses, columns)


def contour_tables(summary: Summary, settings: PlotSettings) -> Iterator[DataTable]:
    """Yield a table for each piece of each contour, since HEPData joins the rows of a table."""
    _, planes = lines_and_planes(summary, settings)
    for number, view in enumerate(planes, start=1):
        plane = f", plane {number}" if len(planes) > 1 else ""
        where = f", for {literal(view.where)}" if view.conditions else ""
        for curve, pieces in contours(view, summary.cl).items():
            for index, piece in enumerate(pieces, start=1):
                part = f", piece {index}" if len(pieces) > 1 else ""
                x, y = (
                    _axis(axis, values, settings)
                    for axis, values in zip(view.axes, piece.T.tolist(), strict=True)
                )
                about = f"{_CONTOURS[curve]} exclusion contour at {summary.level}{where}."
                yield DataTable(f"Contour {curve}{plane}{part}", about, [x], [y])


def _banded(
    quantity: str, scaled: Sequence[tuple[CLs | UpperLimit, float]], unit: str | None
) -> list[Variable]:
    """Return the columns of the observed and the five expected values, each times its factor."""
    columns = [variable(f"{kind} {quantity}", [], unit) for kind in ("Observed", *_BANDS)]
    for found, factor in scaled:
        values = (found.observed, *found.expected)
        errors = (found.observed_error, *(found.expected_error or [None] * 5))
        for column, value, error in zip(columns, values, errors, strict=True):
            cell: dict[str, Any] = {"value": "-" if value is None else factor * value}
            if error:
                cell["errors"] = [{"symerror": factor * error, "label": "Monte Carlo"}]
            column["values"].append(cell)
        if found.is_bound:
            columns[0]["values"][-1] = {"value": f"<{columns[0]['values'][-1]['value']}"}
    return columns


def _axis(name: str, values: Sequence[float | str], settings: PlotSettings) -> Variable:
    return variable(typeset(settings.labels.get(name, name)), values, typeset(settings.units.get(name, "")))


def variable(name: str, values: Sequence[float | str | None], unit: str | None = None) -> Variable:
    header = {"name": name, "units": unit} if unit else {"name": name}
    return {"header": header, "values": [{"value": "-" if value is None else value} for value in values]}
