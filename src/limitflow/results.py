"""What every result can do: become JSON, come back from it, and print."""

import dataclasses
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, Self

#: Metadata for a field that is left out of the JSON while it is None.
OPTIONAL = {"optional": True}

Rows = list[tuple[str, ...]]


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """The base of all results. Subclasses are `@dataclass(frozen=True, repr=False)` of plain values."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON keys and their values."""
        return _plain_fields(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Rebuild a result from `to_dict`. Other keys, such as `point`, are passed over."""
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(record)

    def rows(self) -> Rows:
        """Return the table that people see. Rows may differ in length."""
        return [(key, show(value)) for key, value in self.to_dict().items() if key != "active_bounds"]

    def remarks(self) -> list[str]:
        """Return the sentences that go under the table."""
        return []

    def __repr__(self) -> str:
        rows = [*self.rows(), *((remark,) for remark in self.remarks())]
        widths: dict[int, int] = {}
        for row in rows:
            for column, cell in enumerate(row[:-1]):
                widths[column] = max(widths.get(column, 0), len(cell))
        return "\n".join(
            "  ".join(cell.ljust(widths.get(column, 0)) for column, cell in enumerate(row)).rstrip()
            for row in rows
        )

    def _repr_html_(self) -> str:
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in self.rows())
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks())
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>" + remarks


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Fitted(Result):
    """A result that rests on fits of a model."""

    active_bounds: tuple[str, ...] = ()  # the parameters that one of the model's bounds stopped in those fits

    def remarks(self) -> list[str]:
        return bounds_remarks(self.active_bounds)


def bounds_remarks(names: Sequence[str]) -> list[str]:
    listed = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    return [f"This result depends on the bounds of {listed}."] if names else []


class Tabular(Result):
    """A result that is a table of values under a header, which can also be written as CSV."""

    def table(self) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    def rows(self) -> Rows:
        return [tuple(map(show, row)) for row in self.table()]


def show(value: Any) -> str:
    """Format a value for a table, with four significant digits."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return "  ".join(map(show, value))
    if isinstance(value, dict):
        return ", ".join(f"{key} {show(item)}" for key, item in value.items())
    return "-" if value is None else str(value)


def plain(value: Any) -> Any:
    """Turn results, dataclasses and NumPy values into what JSON can hold."""
    if isinstance(value, Result):
        return value.to_dict()
    if dataclasses.is_dataclass(value):
        return _plain_fields(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _plain_fields(record: Any) -> dict[str, Any]:
    return {
        field.name: plain(value)
        for field in dataclasses.fields(record)
        if (value := getattr(record, field.name)) is not None or not field.metadata.get("optional")
    }
