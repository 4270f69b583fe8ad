"""The CSV tables of results.json."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from limitflow.foundation.files import file_name
from limitflow.present.tables.csv_files import Cell, Table, write_csv
from limitflow.results.analyses import Answers, PointAnswers, Summary
from limitflow.results.hypothesis_tests import CLs, UpperLimit
from limitflow.workflow.paths import Paths

_BANDS = ("observed", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")

_Rows = Iterator[tuple[PointAnswers, Sequence[Cell]]]


def write_tables(summary: Summary, paths: Paths) -> None:
    """Write a row for each point that has a result. A table that does not apply is left out."""
    if summary.goal != "search":
        return _write_measurements(summary, paths)
    points, unit = summary.points, summary.cross_section_unit
    before_and_after = [f"{kind}_{when}" for kind in ("observed", "expected") for when in ("before", "after")]
    tables: dict[str, tuple[Sequence[str], _Rows]] = {
        "limits": ((*_BANDS, "calculator"), ((p, _cells(p.limit)) for p in points if p.limit)),
        "significance": (
            ("p0", "z", "expected_z", "calculator"),
            ((p, (s.p0, s.z, s.expected_z, s.calculator)) for p in points if (s := p.significance)),
        ),
        "cls": (
            (*_BANDS, "calculator", "observed_signal_up", "observed_signal_down", "region", "status"),
            ((p, (*_cells(p.cls), p.cls_up, p.cls_down, p.region, p.status)) for p in points),
        ),
        "regions": (
            ("region", "status", *_BANDS, "calculator", *(f"cls_{band}" for band in _BANDS)),
            (
                (p, (region, found.status, *_cells(found.limit), *_cells(found.cls)[:-1]))
                for p in points
                for region, found in p.regions.items()
            ),
        ),
        "cross_section_limits": (
            [f"{name}_{unit}" for name in (*_BANDS, "theory", "theory_uncertainty")],
            (
                (p, (*_cells(p.limit, theory.value)[:-1], theory.value, theory.uncertainty))
                for p in points
                if p.limit and (theory := p.cross_section)
            ),
        ),
        "what_if": (
            ("what_if", *before_and_after, "status"),
            (
                (p, (name, *_compared(p, after), after.status))
                for p in points
                for name, after in p.what_if.items()
            ),
        ),
        "comparison": (
            ("kind", "limit", "published", "ratio", "asymptotic", "asymptotic_ratio"),
            (
                (
                    p,
                    (
                        kind.lower(),
                        ours,
                        theirs,
                        ours / theirs,
                        formulae or ours,
                        (formulae or ours) / theirs,
                    ),
                )
                for p in points
                for kind, ours, theirs, formulae in p.beside_published()
            ),
        ),
    }
    for name, (header, rows) in tables.items():
        body = [(point.point, *map(_axis_cell, point.values.values()), *cells) for point, cells in rows]
        if body or paths.table(name) in (paths.limits, paths.significance):
            write_csv(paths.table(name), Table(("point", *summary.axes, *header), body))
    return None


def _write_measurements(summary: Summary, paths: Paths) -> None:
    """With several signal points, each row ends with its point."""
    found: dict[str, list[tuple[Cell, ...]]] = defaultdict(list)
    for point in summary.points:
        place = {"point": point.point, **point.values} if summary.axes or summary.points[1:] else {}
        tables = {}
        if own := point.measurement:
            tables = {
                "measurement": own.table(),
                "breakdown": own.breakdown(),
                "correlations": own.correlation_table(),
            }
            tables |= {
                f"{key}_{file_name(name)}": table
                for name, spectrum in own.spectra.items()
                if spectrum.values
                for key, table in spectrum.tables().items()
            }
            changed = [
                (name, *row)
                for name, after in point.what_if.items()
                if after.measurement
                for row in after.measurement.table()[1:]
            ]
            tables |= {"what_if": [("what_if", *own.table()[0]), *changed]} if changed else {}
        for name, (header, *rows) in tables.items():
            found[name] = found[name] or [(*header, *place)]
            found[name] += [(*row, *map(_axis_cell, place.values())) for row in rows]
    for name, rows in found.items():
        write_csv(paths.table(name), Table.of(rows))


def _cells(result: CLs | UpperLimit | None, scale: float = 1.0) -> list[Cell]:
    if result is None:
        return [None] * 7
    values = (result.observed, *result.expected)
    return [*(value and value * scale for value in values), result.calculator]


def _compared(before: Answers, after: Answers) -> tuple[Cell, ...]:
    old, new = _cells(before.limit), _cells(after.limit)
    return old[0], new[0], old[3], new[3]


def _axis_cell(value: float | str) -> Cell:
    return int(value) if isinstance(value, float) and value.is_integer() else value
