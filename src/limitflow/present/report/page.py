"""Filling in the template."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from limitflow.foundation.files import file_name, note_reading, write_file
from limitflow.present.report import answer, point_tables
from limitflow.present.report.provenance_tables import provenance_tables
from limitflow.present.settings import PlotSettings
from limitflow.present.tables.csv_files import Cell, Table
from limitflow.results.analyses import Diagnosis, LargestExcess, Summary
from limitflow.results.base import Result, Tabular, show
from limitflow.results.diagnostics import Findings
from limitflow.results.fits import FitResult, Scan
from limitflow.results.hypothesis_tests import CLsCurve, ToyDistributions
from limitflow.results.measurements import PoiScan
from limitflow.results.predictions import Templates

_NUMBER = re.compile(r"([<>] )?-?[0-9][-+0-9.e]*|-?")
_TITLES = {
    "gof": "Goodness of fit",
    "injection": "Signal injection",
    "per_channel": "Fits per channel",
}
#: Results that a table adds nothing to.
_DRAWN_ONLY = (FitResult, CLsCurve, Findings, PoiScan, Scan, Templates, ToyDistributions)


@dataclass(frozen=True, slots=True)
class Picture:
    file: str  # below the folder of figures, without a suffix
    title: str
    width: int
    height: int
    encoded: str


def write_report(
    summary: Summary,
    excess: LargestExcess,
    diagnoses: Sequence[Diagnosis],
    verification: Sequence[Mapping[str, Any]],
    changes: Sequence[Mapping[str, Any]],
    figures: Sequence[Path],
    settings: PlotSettings,
    path: Path,
) -> None:
    """Write the page. The PNG files among `figures` go into it, so that it needs no other file."""
    pictures = _pictures([figure for figure in figures if figure.suffix == ".png"])
    overview = [picture for picture in pictures if "/" not in picture.file]
    contours = [picture.file for picture in overview if picture.file.startswith("contour")]
    first = contours + ["limit_map"] * (len(contours) % 2) or ["brazil", "p0"]
    leading = [picture for picture in overview if picture.file in first or summary.goal != "search"]
    leading += [picture for picture in pictures if picture.file.endswith(("/all_regions", "/parts"))][:2]
    page = _template().render(
        summary=summary,
        subtitle=f"{settings.experiment} {settings.status}".strip(),
        statements=[*answer.statements(summary, excess.result, settings), *answer.predictions(diagnoses)],
        no_global=len(summary.points) > 1 and excess.reason,
        failed=answer.failures(summary),
        without_signal=answer.without_signal(summary),
        unverified=[entry["point"] for entry in verification if entry.get("agrees") is False],
        leading=leading,
        further=[picture for picture in overview if picture not in leading],
        answer_tables=_search_tables(summary) if summary.goal == "search" else _measurement_tables(summary),
        points=[_section(number, point, pictures) for number, point in enumerate(diagnoses)],
        provenance_tables=provenance_tables(summary, verification, changes),
    )
    write_file(path, page)


def _search_tables(summary: Summary) -> list[tuple[str, Table]]:
    return [
        (
            f"Upper limits on {summary.poi} at {summary.level}, and significances",
            point_tables.limits_table(summary),
        ),
        ("Comparison with the published limits", point_tables.comparison_table(summary)),
        *((f"What if: {name}", point_tables.what_if_table(summary, name)) for name in summary.what_ifs),
    ]


def _measurement_tables(summary: Summary) -> list[tuple[str, Table]]:
    tables = []
    for point in summary.points:
        if own := point.measurement:
            found = {"Measurement": own.table(), "Errors by group": own.breakdown()}
            found |= {"Correlations": own.correlation_table()} if len(own.pois) > 1 else {}
            found |= {
                f"What if: {name}": after.measurement.table()
                for name, after in point.what_if.items()
                if after.measurement
            }
            place = f", at {point.point}" * (len(summary.points) > 1)
            tables += [(title + place, Table.of(rows)) for title, rows in found.items()]
    return tables


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("limitflow.present", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        show=show, numeric_columns=_numeric_columns, without_empty_columns=_without_empty_columns
    )
    return environment.get_template("page.html")


def _columns(table: Table) -> list[tuple[Cell, ...]]:
    return list(zip_longest(*table.rows, fillvalue=""))


def _without_empty_columns(table: Table) -> Table:
    filled = [any(cell not in (None, "") for cell in column) for column in _columns(table)]
    return Table([*compress(table.header, filled)], [[*compress(row, filled)] for row in table.rows])


def _numeric_columns(table: Table) -> list[bool]:
    return [all(_NUMBER.fullmatch(show(cell)) for cell in column) for column in _columns(table)]


def _pictures(paths: Sequence[Path]) -> list[Picture]:
    top = min((path.parent for path in paths), key=lambda folder: len(folder.parts), default=Path())
    pictures = []
    for path in paths:
        with Image.open(note_reading(path)) as image:
            title = image.info.get("Title") or path.stem.replace("_", " ").capitalize()
            file = path.relative_to(top).with_suffix("").as_posix()
            pictures.append(Picture(file, title, *image.size, base64.b64encode(path.read_bytes()).decode()))
    return pictures


def _section(number: int, point: Diagnosis, pictures: Sequence[Picture]) -> dict[str, Any]:
    findings, fit = point.results.get("findings"), point.results.get("fit")
    return {
        "number": number,
        "title": f"{point.point} ({point.region})" if point.region else point.point,
        "findings": [own.message for own in findings.findings] if isinstance(findings, Findings) else None,
        "best_fit": isinstance(fit, FitResult) and _best_fit(fit),
        "pictures": [
            picture for picture in pictures if picture.file.startswith(f"{file_name(point.point)}/")
        ],
        "tables": [
            (_TITLES.get(key, key.capitalize()), _table(result))
            for key, result in point.results.items()
            if not isinstance(result, _DRAWN_ONLY)
        ],
        "skipped": point.skipped,
    }


def _best_fit(fit: FitResult) -> str:
    estimate = fit.parameters[str(fit.poi)]
    text = f"{fit.poi} = {show(estimate.value)}"
    if estimate.minos:
        down, up = ("(open)" if end is None else f"{abs(end):.3g}" for end in estimate.minos)
        text += f" −{down} +{up} (MINOS)"
    elif estimate.error:
        text += f" ± {estimate.error:.3g}"
    return f"{text}, at its bound" if estimate.at_bound else text


def _table(result: Result) -> Table:
    return Table.of(result.table()) if isinstance(result, Tabular) else Table((), result.rows())
