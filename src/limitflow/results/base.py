"""What every result can do: become JSON, come back from it, and print."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from html import escape
from inspect import get_annotations
from math import isfinite
from typing import Any, ClassVar, Self, cast, dataclass_transform

from limitflow.foundation.problems import some

Rows = list[tuple[str, ...]]


def optional() -> Any:
    """Declare a field that is left out of the JSON while it is None."""
    return field(default=None, kw_only=True, metadata={"optional": True})


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Result:
    """Every subclass is a frozen dataclass of plain values, with its JSON keys as fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    #: The fields that the printed table leaves out.
    unlisted: ClassVar[tuple[str, ...]] = ()
    #: Whether a table of many signal points can show it in one row.
    fits_on_one_line: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if get_annotations(cls):  # or else it has no new fields
            dataclass(frozen=True, repr=False, eq=False)(cls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON keys and their values."""
        return _plain_fields(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Rebuild a result from `to_dict`. Other keys, such as `point`, are passed over."""
        return cast(Self, _validator(cast(type, cls))(record))

    def each(self) -> dict[str | None, "Result"]:
        """Return itself or, if it holds a result for each POI, those by their names."""
        return {None: self}

    def rows(self) -> Rows:
        """Return the table that people see. Rows may differ in length."""
        hidden = ("active_bounds", "failed_data", *self.unlisted)
        return [(key, show(value)) for key, value in self.to_dict().items() if key not in hidden]

    @property
    def exit_status(self) -> int:
        """That of a command with this result."""
        return 0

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


class Fitted(Result):
    """A result that rests on fits of a model."""

    #: The parameters that one of the model's bounds stopped in those fits.
    active_bounds: tuple[str, ...] = field(default=(), kw_only=True)

    def remarks(self) -> list[str]:
        return bounds_remarks(self.active_bounds)


class Calculated(Fitted):
    """A result that may come from toys. If not, it has none of the fields about them."""

    _: KW_ONLY
    calculator: str
    observed_error: float | None = optional()  # Monte Carlo
    toys: int | None = optional()  # per hypothesis
    precision_reached: bool | None = optional()  # None if `toys` was given
    failed_toys: int | None = optional()
    failed_data: list[list[float]] | None = optional()
    nuisances: str | None = optional()  # their true values in the toys
    beta: float | None = optional()
    search: str | None = optional()  # where the worst of them were looked for
    asymptotic: float | None = optional()  # the observed value by the formulae
    fits_on_one_line = True

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict()
        shared = {key: record.pop(key) for key in Calculated.__dataclass_fields__ if key in record}
        return record | shared

    def rows(self) -> Rows:
        return [row for row in super().rows() if row != ("precision_reached", "True")]


class Tabular(Result):
    """A result that is a table of values under a header, which can also be written as CSV."""

    def table(self) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    def rows(self) -> Rows:
        return [tuple(map(show, row)) for row in self.table()]


def bounds_remarks(names: Sequence[str]) -> list[str]:
    return [f"This result depends on the bounds of {some(names)}."] if names else []


def finite(value: float) -> float | None:
    """JSON has no infinity and no NaN."""
    return float(value) if isfinite(value) else None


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
        own.metadata.get("alias", own.name): plain(value)
        for own in dataclasses.fields(record)
        if (value := getattr(record, own.name)) is not None or not own.metadata.get("optional")
    }


@cache
def _validator(kind: type) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python
