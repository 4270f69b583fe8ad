"""Shapes in a CSV table, with a row for each bin of each histogram.

The first columns label the histogram, one more its bin, and the last two hold sums of weights and of their
squares. `SR:top:jesUp` picks rows by their labels, and `,yield:variance` after that picks other columns.
"""

import csv
import io
from collections import defaultdict
from pathlib import Path

import numpy as np

from limitflow.formats.combine.words import is_number, number
from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import read_file
from limitflow.foundation.size_limits import SizeLimit

_Labels = tuple[str | float, ...]


class CsvShapes:
    def __init__(self) -> None:
        self._tables: dict[tuple[Path, int], tuple[list[str], dict[_Labels, list[list[str]]]]] = {}

    def has(self, path: Path, name: str) -> bool:
        labels = _labels(name)
        return path.is_file() and labels in self._table(path, len(labels))[1]

    def read(self, path: Path, name: str) -> Histogram:
        labels, origin = _labels(name), f"{path}:{name}"
        header, histograms = self._table(path, len(labels))
        if labels not in histograms:
            known = (":".join(map(str, own)) for own in histograms)
            raise InputError(f"{path}: no rows are labelled '{name}'. {suggest(name, known)}")
        columns = name.partition(",")[2].split(":") if "," in name else ["sum_w", "sum_ww"]
        if len(columns) != 2 or not set(columns) <= set(header):
            raise InputError(f"{path}: the header lacks {' and '.join(columns)}. Name two columns so.")
        try:
            numbers = [[number(row[header.index(own)]) for row in histograms[labels]] for own in columns]
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        contents, sumw2 = np.pad(numbers, ((0, 0), (1, 1)))
        return Histogram(origin, contents, sumw2, (np.arange(contents.size - 1.0),), ("",), (None,))

    def _table(self, path: Path, depth: int) -> tuple[list[str], dict[_Labels, list[list[str]]]]:
        """Return the header, and the rows by their first `depth` cells."""
        if (path, depth) not in self._tables:
            text = read_file(path, SizeLimit.TEXT_SIZE).decode("utf-8-sig", "replace")
            try:
                rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text, newline=None))]
            except csv.Error as error:
                raise InputError(f"{path}: {error}. Save it as CSV.") from None
            header, *rows = [row for row in rows if any(row)] or [[]]
            histograms = defaultdict(list)
            if len(header) < depth + 3 or any(len(row) != len(header) for row in rows):
                raise InputError(
                    f"{path}: each row needs {depth} labels, the bin and two sums, under one header. "
                    "Separate them by commas, as Combine wants it."
                )
            for row in rows:
                histograms[tuple(map(_label, row[:depth]))].append(row)
            self._tables[path, depth] = header, dict(histograms)
        return self._tables[path, depth]


def _labels(name: str) -> _Labels:
    words = name.partition(",")[0].split(":")
    return tuple(map(_label, words if len(words) >= 3 else [*words, "nominal"]))


def _label(text: str) -> str | float:
    return float(text) if is_number(text) else text
