"""Where a command's results go: JSON Lines for programs, tables and figures for people."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, cast

import orjson

from limitflow.cli import point_listing
from limitflow.cli.arguments import take
from limitflow.cli.point_listing import Labelled
from limitflow.foundation.files import write_file
from limitflow.foundation.options import Option
from limitflow.results.base import Result
from limitflow.results.provenance import provenance


@dataclass(frozen=True, slots=True, kw_only=True)
class Destination:
    """Where a result goes.

    Parameters
    ----------
    json
        Prints JSON Lines instead of a table.
    output
        Writes to a file instead: .json, .jsonl, .csv, .tex or text.
    plot
        Also draws the result: .pdf, .png or .svg.
    """

    json: bool = False
    output: Annotated[Path | None, Option(flags=("-o", "--output"))] = None
    plot: Path | None = None

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> Self:
        return cls(**take(given, cls))

    def __post_init__(self) -> None:
        if self.plot is not None:  # before the work, not after it
            from limitflow.present.canvas import check_format

            check_format(self.plot)

    @property
    def wants_json(self) -> bool:
        return self.json or self._suffix in (".json", ".jsonl")

    @property
    def _suffix(self) -> str:
        return self.output.suffix.lower() if self.output else ""

    def deliver(self, result: Result, settings: dict[str, Any], inputs: dict[str, str] | None = None) -> None:
        """Show and draw a result that belongs to no signal point."""
        if self.wants_json:
            origin = provenance(inputs or {}, settings)
            self.write_records([{"point": None, **result.to_dict(), "provenance": origin}])
        else:
            self.write_tables([({}, result)])
        self.draw([(None, {}, result)])

    def write_records(self, records: Iterable[dict[str, Any]]) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
        self.write(b"".join(orjson.dumps(record, str, options) for record in records).decode())

    def write_tables(self, results: Sequence[Labelled]) -> None:
        if self._suffix == ".csv":
            from limitflow.present.tables.csv_files import Table, write_csv

            write_csv(cast(Path, self.output), Table.of(point_listing.cells(results)))
        elif self._suffix == ".tex":
            self.write(point_listing.latex(results))
        else:
            self.write(point_listing.text(results))

    def write(self, text: str) -> None:
        if self.output is None:
            sys.stdout.write(text)
        else:
            write_file(self.output, text)

    def draw(self, results: Sequence[tuple[str | None, dict[str, Any], Result]]) -> None:
        if self.plot is not None:
            from limitflow.present.draw import write_plot

            write_plot(self.plot, results)


@contextmanager
def progress_bar(total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished work. A terminal shows the bar once a second has passed."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, delay=1.0, leave=False) as bar:
        yield bar.update
