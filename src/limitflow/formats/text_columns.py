"""Columns of numbers in a text table, as people and spreadsheets save them.

The separator is the first of tab, semicolon, comma and bar that the header holds, or else spaces.
The decimal mark is the one that the table's unambiguous numbers have, such as `0,5`. The other mark may
group thousands. If there are no such numbers, `1.500` has a decimal point unless semicolons separate the
columns, and all else that could be read in two ways is refused.
"""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, dropwhile, takewhile
from pathlib import Path

from limitflow.foundation.errors import InputError
from limitflow.foundation.files import read_file
from limitflow.foundation.size_limits import SizeLimit

_SEPARATORS = "\t;,|"
_HEADER_WITHIN = 200  # lines that are not empty
_UNIT = re.compile(r"(.*?)(?:[\W_]+(?:in )?([afpnuμm]b|[mgt]ev|percent)|[\W_]*(%))[\W_]*")
_MISSING = {"", "-", "--", "na", "n/a", "nan", "none", "null"}
_ROW = re.compile(r'[\s"|]*[0-9][0-9eE.,;|+\-"\s]*')
_COMMENT = re.compile(r"(?<![^\s,;])#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*")  # not a spreadsheet's #REF!
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}((\.[0-9]{3})+|(,[0-9]{3})+)")
_NUMERIC = re.compile(r"[-+]?[.,]?[0-9][0-9.,' ]*(e[-+]?[0-9]+)?")


@dataclass(frozen=True, eq=False)
class TextColumn:
    path: Path
    heading: str
    name: str  # the heading in lower case, without its unit, spaces and punctuation
    unit: str | None
    cells: list[str]
    lines: list[int]
    decimal_mark: str | None  # None where nothing in the table settles it

    @cached_property
    def numbers(self) -> list[float | None]:
        """The cells as numbers, and None where one is empty."""
        return [self._number(cell, line) for cell, line in zip(self.cells, self.lines, strict=True)]

    def _number(self, cell: str, line: int) -> float | None:
        if cell in _MISSING:
            return None
        place = f"{self.path}, line {line}: '{cell[:60]}' under '{self.heading}'"
        text = cell.removesuffix("%").strip() if self.unit == "%" else cell
        if self.decimal_mark is None and re.search("[.,]", text):
            raise InputError(
                f"{place} may have a decimal mark or a thousands separator. "
                "Save the table with commas between columns, decimal points and no thousands separators."
            )
        whole, mark, rest = text.partition(self.decimal_mark or ".")
        if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}([.,' ][0-9]{3})+", whole):
            whole = re.sub("[.,' ]", "", whole)
        text = whole + ("." if mark else "") + rest
        if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", text) or math.isinf(
            float(text)
        ):
            raise InputError(f"{place} is no number. Write it like 1234.5, with one decimal mark throughout.")
        return float(text)


def read_columns(path: Path, names: Sequence[re.Pattern[str]], example: str) -> list[TextColumn]:
    """Read the table whose header has one of the `names`. Titles, comments and empty rows are passed over."""
    lines = _lines(path)
    above = takewhile(lambda entry: not _ROW.fullmatch(entry[1]), lines[:_HEADER_WITHIN])
    for start, (_, line) in reversed(list(enumerate(above))):  # a title may hold the same words
        separator = next((mark for mark in _SEPARATORS if mark in line), " ")
        headings = _split(line.lstrip("# "), separator, header=True)
        if any(name.fullmatch(_name_and_unit(heading)[0]) for heading in headings for name in names):
            rows = _rows(path, lines[start + 1 :], separator, headings)
            mark = _decimal_mark(list(chain(*rows.values())), separator)
            return [
                TextColumn(path, heading, *_name_and_unit(heading), list(cells), list(rows), mark)
                for heading, cells in zip(headings, zip(*rows.values(), strict=False), strict=False)
                if heading
            ]
    raise InputError(f"{path}: found no header. Save it as UTF-8 text that starts like `{example}`.")


def read_matrix(path: Path) -> tuple[list[list[float]], list[list[str]], list[str]]:
    """Read the rows that end in a number. Return their numbers, the words before those, and any headings."""
    lines = [(number, line) for number, line in _lines(path) if not line.lstrip().startswith(("#", "`"))]
    separator = next((mark for mark in _SEPARATORS if lines and mark in lines[-1][1]), " ")
    rows, words, headings = {}, {}, []
    for number, line in lines:
        cells = _split(line.rstrip(" " + separator).lower().replace("−", "-"), separator)
        if _NUMERIC.fullmatch(cells[-1]):
            rows[number] = list(dropwhile(lambda cell: not _NUMERIC.fullmatch(cell), cells))
            words[number] = cells[: -len(rows[number])]
        elif rows and any(map(_NUMERIC.fullmatch, cells)):
            raise InputError(f"{path}, line {number}: '{cells[-1][:60]}' is no number. Correct or remove it.")
        elif not rows:
            headings = cells
    width = len(list(rows.values())[-1]) if rows else 0
    if len(rows) > 1 and len(rows[min(rows)]) == width - 1:  # numbers as headings, beside an empty corner
        del rows[min(rows)]
    if not rows:
        raise InputError(f"{path}: found no rows that end in a number. Put any labels first.")
    if ragged := [number for number, cells in rows.items() if len(cells) != width]:
        raise InputError(
            f"{path}, line {ragged[0]}: each row needs as many numbers as the last. Complete it."
        )
    mark = _decimal_mark(list(chain(*rows.values())), separator)
    columns = (
        TextColumn(path, f"column {index + 1}", "", None, list(cells), list(rows), mark).numbers
        for index, cells in enumerate(zip(*rows.values(), strict=True))
    )
    matrix = [list(row) for row in zip(*columns, strict=True)]
    for number, row in zip(rows, matrix, strict=True):
        if None in row:
            raise InputError(f"{path}, line {number}: a cell is empty. Write its number.")
    return matrix, [words[number] for number in rows], headings


def _lines(path: Path) -> list[tuple[int, str]]:
    """Return those that are not empty, with their numbers."""
    text = read_file(path, SizeLimit.TEXT_SIZE).decode("utf-8-sig", errors="replace")
    numbered = enumerate(unicodedata.normalize("NFKC", text).splitlines(), start=1)
    return [(number, line) for number, line in numbered if line.strip(' \t,;|"')]


def _split(line: str, separator: str, *, header: bool = False) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
        line = re.sub(r" (?=[\[(])", "", line) if header else line  # keeps `mass [GeV]` together
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _name_and_unit(heading: str) -> tuple[str, str | None]:
    text = heading.lower()[:200]
    found = _UNIT.fullmatch(text)
    unit = (found[2] or found[3]).replace("percent", "%").replace("μ", "u") if found else None
    return re.sub(r"[\W_]", "", found[1] if found else text), unit


def _rows(
    path: Path, lines: list[tuple[int, str]], separator: str, headings: list[str]
) -> dict[int, list[str]]:
    rows = {}
    for number, line in lines:
        cells = [cell.lower().replace("−", "-") for cell in _split(_COMMENT.sub("", line), separator)]
        if not any(re.match(r"[-+]?[.,]?[0-9]", cell) for cell in cells):
            continue  # a comment, a rule, a footnote or the header again
        if any(cells[len(headings) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under {len(headings)} headings. "
                "Give every column a heading, and write numbers with a decimal point and no commas."
            )
        rows[number] = cells + [""] * (len(headings) - len(cells))
    if not rows:
        raise InputError(f"{path}: there are no rows of numbers below the header.")
    return rows


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    unambiguous = (cell for cell in cells if _NUMERIC.fullmatch(cell) and not _GROUPED.fullmatch(cell))
    marks = {mark for cell in unambiguous for mark in re.findall("[.,]", cell)[-1:]}
    if marks:
        return marks.pop() if len(marks) == 1 else None
    return None if separator == ";" or any("," in cell for cell in cells) else "."
