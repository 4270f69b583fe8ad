"""The results of several signal points as one table."""

from collections.abc import Sequence
from typing import Any

from limitflow.foundation.errors import InputError
from limitflow.results.base import Result, Tabular, show

#: What names a point (and its status, if it has no result), and the result.
Labelled = tuple[dict[str, Any], Result | None]

_PARTS = {"expected": ("_m2", "_m1", "", "_p1", "_p2"), "minos": ("_down", "_up")}


class _Overview(Tabular):
    lines: list[tuple[Any, ...]]

    def table(self) -> list[tuple[Any, ...]]:
        return self.lines


def text(results: Sequence[Labelled]) -> str:
    """Return one line for each point where that is enough, and else one table for each."""
    if len(results) == 1 and (result := results[0][1]) is not None:
        return f"{result!r}\n"
    if any(result is not None and not result.fits_on_one_line for _, result in results):
        return "\n".join(
            f"{show(label)}\n" + (f"{result!r}\n" if result else "") for label, result in results
        )
    records = [label | (_flat(result.to_dict()) if result else {}) for label, result in results]
    # Settings, which every answer shares, are said once.
    answers = [record for record in records if "status" not in record]
    common = {key: answers[0][key] for key in ("poi", "cl", "method", "mu") if answers and key in answers[0]}
    common = {key: value for key, value in common.items() if all(row.get(key) == value for row in answers)}
    lines = _lines([{key: record[key] for key in record if key not in common} for record in records], "")
    return (f"{show(common)}\n" if common else "") + f"{_Overview(lines)!r}\n"


def cells(results: Sequence[Labelled]) -> list[tuple[Any, ...]]:
    """Return a header and rows of plain values."""
    return _lines([label | row for label, result in results for row in _rows(result)], None)


def latex(results: Sequence[Labelled]) -> str:
    from limitflow.present.tables.latex_yields import as_latex
    from limitflow.results.predictions import Yields

    if len(results) > 1 or not isinstance(result := results[0][1], Yields):
        raise InputError("LaTeX is written for the yields of one point. Give --output a .csv or .json file.")
    return as_latex(result)


def _rows(result: Result | None) -> list[dict[str, Any]]:
    if isinstance(result, Tabular):
        header, *rows = result.table()
        return [dict(zip(header, row, strict=False)) for row in rows]
    if result is not None and not result.fits_on_one_line:
        raise InputError("This result is no single table. Give --output a .json file.")
    record = result.to_dict() if result else {}
    if isinstance(parameters := record.get("parameters"), dict):
        return [{"parameter": name, **_flat(estimate)} for name, estimate in parameters.items()]
    return [_flat(record)]


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Return the single values, with a column for each part of a band. Of a fit, only the POI is kept."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key in _PARTS and isinstance(value, list):
            flat.update(zip((key + suffix for suffix in _PARTS[key]), value, strict=False))
        elif key == "parameters" and isinstance(value, dict):
            flat |= _flat(value.get(record["poi"], {}))
        elif not isinstance(value, list | dict):
            flat[key] = value
    return flat


def _lines(records: Sequence[dict[str, Any]], absent: Any) -> list[tuple[Any, ...]]:
    header = sorted({key: None for record in records for key in record}, key=lambda key: key == "status")
    return [tuple(header), *(tuple(record.get(key, absent) for key in header) for record in records)]
