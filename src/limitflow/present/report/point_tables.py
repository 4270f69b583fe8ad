"""The tables with one row for each signal point."""

from collections.abc import Sequence

from limitflow.present.tables.csv_files import Cell, Table
from limitflow.results.analyses import PointAnswers, Summary
from limitflow.results.base import show


def limits_table(summary: Summary) -> Table:
    def cells(point: PointAnswers) -> dict[str, Cell]:
        limit, cls, excess = point.limit, point.cls, point.significance
        bands = limit.expected if limit else (None,) * 5
        observed, expected = point.limits
        theory = point.cross_section.value if point.cross_section else None
        unit = summary.cross_section_unit
        return {
            "Region": point.region,
            "Calculator": _calculators(point),
            "Observed": observed,
            "Toy error": limit.observed_error if limit else None,
            **dict(zip(("−2σ", "−1σ", "Expected", "+1σ", "+2σ"), bands, strict=True)),
            f"Observed σ [{unit}]": theory and observed and theory * observed,
            f"Expected σ [{unit}]": theory and expected and theory * expected,
            "CLs": (f"< {show(cls.observed)}" if cls.is_bound else cls.observed) if cls else None,
            "Expected CLs": cls.expected[2] if cls else None,
            "Z": (f"> {show(excess.z)}" if excess.is_bound else excess.z) if excess else None,
            "Expected Z": excess.expected_z if excess else None,
        }

    return _by_point(summary, [(point, cells(point)) for point in summary.points])


def _calculators(point: PointAnswers) -> str:
    """Name the calculator, or which results used toys if only some did. Without results, give the status."""
    results = {"limit": point.limit, "CLs": point.cls, "Z": point.significance}
    used = {name: found.calculator for name, found in results.items() if found}
    with_toys = [name for name in used if used[name] == "toys"]
    if 0 < len(with_toys) < len(used):
        return f"toys for {', '.join(with_toys)}"
    return next(iter(used.values()), point.status)


def what_if_table(summary: Summary, what_if: str) -> Table:
    def cells(point: PointAnswers) -> dict[str, Cell]:
        changed = point.supposing(what_if)
        found: dict[str, Cell] = {}
        for kind, old, new in zip(("Observed", "Expected"), point.limits, changed.limits, strict=True):
            found |= {f"{kind} before": old, f"{kind} after": new, f"{kind} ratio": old and new and new / old}
        return found | {"Note": changed.message}

    return _by_point(summary, [(point, cells(point)) for point in summary.points])


def comparison_table(summary: Summary) -> Table:
    def cells(point: PointAnswers) -> dict[str, Cell]:
        return {
            f"{kind}{column}": value
            for kind, ours, theirs, formulae in point.beside_published()
            for column, value in (
                ("", ours),
                (", published", theirs),
                (" ratio", ours / theirs),
                (" ratio, by the formulae", formulae and formulae / theirs),
            )
        }

    return _by_point(summary, [(point, row) for point in summary.points if (row := cells(point))])


def _by_point(summary: Summary, rows: Sequence[tuple[PointAnswers, dict[str, Cell]]]) -> Table:
    """Put the name and the values of each point before its cells."""
    columns = dict.fromkeys(name for _, row in rows for name in row)
    body = [
        (point.point, *(_axis_value(point.values[axis]) for axis in summary.axes), *map(row.get, columns))
        for point, row in rows
    ]
    return Table(("Point", *summary.axes, *columns), body)


def _axis_value(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
