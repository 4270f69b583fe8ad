"""Finding the histograms that the `shapes` lines of a datacard name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from limitflow.formats.combine.card import Card, Shapes
from limitflow.formats.combine.csv_shapes import CsvShapes
from limitflow.formats.combine.words import Line
from limitflow.formats.root.histogram_files import Histogram, RootFiles
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import note_reading

DATA = "data_obs"


@dataclass(frozen=True, slots=True)
class ShapeFinder:
    card: Card
    folder: Path
    files: RootFiles
    tables: CsvShapes
    keywords: Mapping[str, str]  # MASS, if it is given, and the user's own

    def line(self, channel: str, process: str) -> Shapes | None:
        """Return the line that applies, in Combine's order. None means a plain count."""
        for key in ((process, channel), ("*", channel), (process, "*"), ("*", "*")):
            if found := self.card.shapes.get(key):
                return None if found.file == "FAKE" else found
        return None

    def has(self, line: Shapes, channel: str, process: str, variation: str) -> bool:
        if not line.varied:
            return False
        path, name = self._locate(line, channel, process, variation)
        if _is_table(path):
            return self.tables.has(path, name)
        return path.is_file() and name.partition(":")[0] in self.files.names(path)

    def read(self, line: Shapes, channel: str, process: str, variation: str = "") -> Histogram:
        """Return the nominal histogram, or a variation such as "jesUp"."""
        if variation and not line.varied:
            raise InputError(f"{line.place} has no pattern for variations. Add one with $SYSTEMATIC.")
        path, name = self._locate(line, channel, process, variation)
        if _is_table(path):
            return self.tables.read(path, name)
        if ":" in name and name.partition(":")[0] not in self.files.names(path):
            raise InputError(_in_workspace(name))
        return self.files.read(
            path, name.partition(":")[0]
        )  # after the colon, a histogram has its axis' name

    def _locate(self, line: Shapes, channel: str, process: str, variation: str) -> tuple[Path, str]:
        pattern = line.varied if variation else line.nominal
        values = {**self.keywords, "CHANNEL": channel, "PROCESS": process, "SYSTEMATIC": variation}
        path = Path(_fill(line.file, values))
        if note_reading(self.folder / path).exists() or not path.exists():
            path = self.folder / path
        name = _fill(pattern, values).strip("/")
        if unknown := re.search(r"\$([A-Z]+)", f"{path.name} {name}"):
            raise InputError(f"{unknown[0]} has no value. Give --keyword {unknown[1]}=VALUE.")
        return path, name

    def masses(self) -> list[str]:
        """Return the values of $MASS for which the first process that needs one has a histogram."""
        for column in self.card.columns:
            line = self.line(column.channel, column.process)
            if (
                line
                and "$MASS" in line.nominal
                and not _is_table(Path(line.file))
                and (path := note_reading(self.folder / line.file)).is_file()
            ):
                name = _fill(line.nominal, {"CHANNEL": column.channel, "PROCESS": column.process})
                pattern = re.compile(r"(\d+(?:\.\d+)?)".join(map(re.escape, name.split("$MASS"))))
                matches = map(pattern.fullmatch, self.files.names(path))
                return sorted({match[1] for match in matches if match}, key=float)
        return []


def refuse_workspaces(lines: list[Line], folder: Path, files: RootFiles, translation: Translation) -> None:
    """Say first of all if a card has its shapes in a RooWorkspace, since no other remedy helps then."""
    for line in lines:
        match line.words:
            case [keyword, _, _, file, name, *_] if keyword.lower() == "shapes" and ":" in name:
                holder, path = name.partition(":")[0], folder / file
                if "$" in holder or _is_table(path) or (path.is_file() and holder in files.names(path)):
                    continue
                translation.error(line.place, _in_workspace(name))
                translation.raise_errors()


def _in_workspace(name: str) -> str:
    return (
        f"'{name}' is in a RooWorkspace or a tree, which limitflow cannot open. Save the shapes as ROOT "
        "histograms (createHistogram does that), and name those in the `shapes` lines."
    )


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _fill(pattern: str, values: Mapping[str, str]) -> str:
    words = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.sub(rf"\$({words})", lambda match: values[match[1]], pattern)
