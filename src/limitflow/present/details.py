"""The figures and tables of the points chosen for diagnostics."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from matplotlib.figure import Figure

from limitflow.foundation.files import file_name, write_file
from limitflow.present.canvas import save_both
from limitflow.present.draw import draw
from limitflow.present.figures import distributions, measurements, parameters, spectra, variations
from limitflow.present.style import Style
from limitflow.present.tables.csv_files import Table, write_csv
from limitflow.present.tables.latex_yields import as_latex
from limitflow.results.analyses import Diagnosis
from limitflow.results.base import Result, Tabular
from limitflow.results.diagnostics import Correlations, Findings, GoodnessOfFit, Impacts
from limitflow.results.fits import FitResult
from limitflow.results.measurements import ModelIndependent, independent_table
from limitflow.results.predictions import Templates, Yields


def draw_details(diagnoses: Iterable[Diagnosis], style: Style, plots: Path, tables: Path) -> list[Path]:
    """Write each point's figures into its folder under `plots`, and its tables into that under `tables`."""
    written: list[Path] = []
    for diagnosis in diagnoses:
        folder = file_name(diagnosis.point)
        for key, result in diagnosis.results.items():
            for stem, figure in report_figures(key, result, style):
                written += save_both(figure, plots / folder, file_name(stem))
            if isinstance(result, Tabular):
                written.append(tables / folder / f"{key}.csv")
                write_csv(written[-1], Table.of(result.table()))
            if isinstance(result, Yields):
                written.append(tables / folder / f"{key}.tex")
                write_file(written[-1], as_latex(result))
                written.append(tables / folder / "totals.csv")
                write_csv(written[-1], Table.of(result.totals_table()))
        if limits := [own for own in diagnosis.results.values() if isinstance(own, ModelIndependent)]:
            written.append(tables / folder / "model_independent.csv")
            write_csv(written[-1], Table.of(independent_table(limits)))
    return written


def report_figures(key: str, result: Result, style: Style) -> Iterator[tuple[str, Figure]]:
    """Yield a name and a figure for everything that the report shows of a result."""
    match result:
        case (
            FitResult()
            | Findings()
            | Correlations(names=[] | [_])
            | GoodnessOfFit(p_value=None)
            | ModelIndependent()
        ):
            pass  # words say more
        case Impacts():
            if result.impacts:
                yield key, parameters.ranking(result, style)
                yield key.replace("impacts", "error_breakdown", 1), parameters.breakdown(result, style)
        case Yields():
            if not all(own.fitted for own in result.totals.values()):
                yield "all_regions", measurements.regions(result, style)
            for channel in result.spectra:
                yield f"spectrum_{channel}", spectra.spectrum(result, style, channel)
            for panel in distributions.panels(result, style):
                if not any(panel.name in own for own in result.spectra.values()):
                    yield f"{key}_{panel.name}", distributions.yields(result, style, [panel])
        case Templates():
            for largest in list(result.variations)[:1]:
                yield key, variations.overview(result, style)
                yield f"{key}_{largest}", variations.detail(result, style, largest, most=3)
        case _:
            yield key, draw(result, style)
