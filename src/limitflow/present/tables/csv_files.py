"""Tables of plain values, and their CSV form."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from limitflow.foundation.files import write_file

Cell: TypeAlias = str | float | int | None

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True, slots=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @classmethod
    def of(cls, lines: Sequence[Sequence[Any]]) -> Self:
        """Take the first line as the header."""
        return cls(lines[0], lines[1:])


def write_csv(path: Path, table: Table) -> None:
    """Write numbers in full, None as an empty cell, and text so that a spreadsheet does not run it."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in (table.header, *table.rows))
    write_file(path, text.getvalue())


def _inert(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
