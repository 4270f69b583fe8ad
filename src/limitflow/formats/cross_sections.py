"""Cross sections and published limits, by signal point."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from limitflow.formats.text_columns import TextColumn, read_columns
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError

PICOBARNS = {"ab": 1e-6, "fb": 1e-3, "pb": 1.0, "nb": 1e3, "ub": 1e6, "mb": 1e9}

_CROSS_SECTION = re.compile(r"(theory)?(crosssections?|xsec(tion)?|xs|sigma|σ)")
_UNCERTAINTY = re.compile(r"(crosssection|xsec|xs|sigma|total)?(uncertainty|uncert|unc|error|err)")
_OBSERVED = re.compile(r"obs(erved)?(upper)?(limit)?")
_EXPECTED = re.compile(r"(median)?exp(ected)?(upper)?(limit)?")

Row = TypeVar("Row")
Key: TypeAlias = tuple[float, ...]
Values: TypeAlias = Mapping[str, float | str]


@dataclass(frozen=True, slots=True)
class CrossSectionTable:
    origin: Path
    axes: tuple[str, ...]  # those of the study's axes that the table has
    unit: str
    rows: dict[Key, tuple[float, float]]  # the cross section and its absolute uncertainty

    def at(self, point: Values) -> tuple[float, float]:
        """Return the cross section and its uncertainty. Between rows, the logarithm is linear."""
        key = _key(point, self.axes)
        if key in self.rows:
            return self.rows[key]
        known = np.array([(np.log(value), error / value) for value, error in self.rows.values()])
        log_value, relative = _interpolate(np.array(list(self.rows)), known, key)
        if np.isnan(log_value):
            where = ", ".join(f"{axis} = {point[axis]}" for axis in self.axes)
            raise InputError(f"{self.origin}: the rows do not reach {where}. Add one, and check the units.")
        return float(np.exp(log_value)), float(relative * np.exp(log_value))


@dataclass(frozen=True, slots=True)
class PublishedTable:
    axes: tuple[str, ...]
    unit: str | None  # None for limits on the signal strength
    rows: dict[Key, tuple[float | None, float | None]]

    def at(self, point: Values) -> tuple[float | None, float | None] | None:
        """Return the observed and the expected limit, if the table has this point."""
        return self.rows.get(_key(point, self.axes))


def read_cross_sections(path: Path, axes: Sequence[str]) -> CrossSectionTable:
    """Read the axes, `cross_section_<unit>`, and any `uncertainty_<unit>` or `uncertainty_%`."""
    columns = read_columns(path, [_CROSS_SECTION], "mass,cross_section_pb,uncertainty_pb")
    values, errors = _take(path, columns, _CROSS_SECTION), _take(path, columns, _UNCERTAINTY)
    if values is None or values.unit not in PICOBARNS:
        raise InputError(f"{path}: the cross section has no unit. Name its column like cross_section_pb.")
    found = _take_axes(path, columns, axes)
    for column in columns:
        logging.getLogger("limitflow").warning("%s: the column '%s' is not used.", path, column.heading)
    rows = []
    for row, value in enumerate(values.numbers):
        error = errors.numbers[row] if errors else 0.0
        if value is None or value <= 0 or error is None or error < 0:
            raise InputError(
                f"{path}, line {values.lines[row]}: give a cross section above 0, "
                "and an uncertainty of 0 or more."
            )
        if errors:
            error *= value / 100 if errors.unit == "%" else _ratio(path, errors, values.unit)
        rows.append((value, error))
    return CrossSectionTable(path, tuple(found), values.unit, _by_point(path, found, values.lines, rows))


def read_published(path: Path, axes: Sequence[str]) -> PublishedTable:
    """Read the axes and the columns `observed` and `expected`, with a unit for limits on a cross section."""
    columns = read_columns(path, [_OBSERVED, _EXPECTED], f"{','.join([*axes, 'observed'])},expected")
    limits = [_take(path, columns, name) for name in (_OBSERVED, _EXPECTED)]
    first = next(column for column in limits if column)
    found = _take_axes(path, columns, axes)
    if missing := [axis for axis in axes if axis not in found]:
        raise InputError(f"{path}: there is no column for the axis '{missing[0]}'. Add one.")
    observed, expected = (
        [None if limit is None else limit * _ratio(path, column, first.unit) for limit in column.numbers]
        if column
        else [None] * len(first.lines)
        for column in limits
    )
    rows = list(zip(observed, expected, strict=True))
    return PublishedTable(tuple(found), first.unit, _by_point(path, found, first.lines, rows))


def _take(path: Path, columns: list[TextColumn], name: re.Pattern[str]) -> TextColumn | None:
    """Remove the column of that name from the list, and return it."""
    found = [column for column in columns if name.fullmatch(column.name)]
    if len(found) > 1:
        raise InputError(f"{path}: '{found[0].heading}' and '{found[1].heading}' mean the same. Keep one.")
    return columns.pop(columns.index(found[0])) if found else None


def _take_axes(path: Path, columns: list[TextColumn], axes: Sequence[str]) -> dict[str, TextColumn]:
    headings = ", ".join(column.heading for column in columns) or "no other"
    named = {axis: _take(path, columns, re.compile(re.sub(r"[\W_]", "", axis.lower()))) for axis in axes}
    found = {axis: column for axis, column in named.items() if column}
    if not found and len(axes) == len(columns) == 1:
        return {axes[0]: columns.pop()}
    if axes and not found:
        raise InputError(f"{path}: name a column after an axis ({', '.join(axes)}). It has {headings}.")
    return found


def _ratio(path: Path, column: TextColumn, unit: str | None) -> float:
    """Return what turns a column's numbers into `unit`."""
    if column.unit in PICOBARNS and unit in PICOBARNS:
        return PICOBARNS[column.unit] / PICOBARNS[unit]
    if column.unit is None and unit is None:
        return 1.0
    raise InputError(
        f"{path}: the unit of the column '{column.heading}' is unclear. End the name of every "
        "column of values with its unit, such as _pb or _fb. An uncertainty may also end in _%."
    )


def _by_point(path: Path, axes: dict[str, TextColumn], lines: list[int], rows: list[Row]) -> dict[Key, Row]:
    table: dict[Key, Row] = {}
    for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
        key = tuple(value for column in axes.values() if (value := column.numbers[index]) is not None)
        if len(key) < len(axes):
            raise InputError(f"{path}, line {line}: fill in {' and '.join(axes)}.")
        if table.setdefault(key, row) != row:
            raise InputError(
                f"{path}, line {line}: an earlier row has other values for this point. Keep one."
            )
    return table


def _key(point: Values, axes: Sequence[str]) -> Key:
    try:
        return tuple(float(point[axis]) for axis in axes)
    except ValueError:
        raise InputError(f"The point {dict(point)} is not numeric, so no table can list it.") from None


def _interpolate(points: Floats, known: Floats, key: Key) -> Floats:
    """Interpolate the rows of `known` linearly. Outside the hull of the points, they are NaN."""
    if len(key) == 1:
        order = np.argsort(points[:, 0])
        return np.array([np.interp(key[0], points[order, 0], own, np.nan, np.nan) for own in known[order].T])
    from scipy.interpolate import griddata
    from scipy.spatial import QhullError

    try:
        return np.asarray(griddata(points, known, [key], rescale=True)[0])
    except QhullError:  # the points lie on a line
        return np.full(known.shape[1], np.nan)
