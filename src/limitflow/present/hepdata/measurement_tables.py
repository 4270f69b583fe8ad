"""Measurements and predictions as HEPData tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from limitflow.present.hepdata.data_tables import DataTable, Variable, variable
from limitflow.present.text import literal, typeset
from limitflow.results.analyses import Diagnosis, Summary
from limitflow.results.measurements import Errors, Measurement
from limitflow.results.predictions import Yields


def measurement_tables(summary: Summary, diagnoses: Sequence[Diagnosis]) -> Iterator[DataTable]:
    for point in summary.points:
        if point.measurement:
            yield from _of_measurement(
                point.measurement, f" at {literal(point.point)}"[:30] * (len(summary.points) > 1)
            )
    for diagnosis in diagnoses[:1] if summary.goal == "background-only" else ():
        if isinstance(found := diagnosis.results.get("yields"), Yields):
            totals = list(found.totals.values())
            predicted = [_entry(own.value, total=(-own.error, own.error)) for own in totals]
            columns = [
                variable("Observed", [own.observed for own in totals]),
                _column("Background", predicted),
            ]
            about = "The yields of all regions after the background-only fit."
            yield DataTable("Yields", about, [variable("Region", list(map(literal, found.totals)))], columns)


def _of_measurement(result: Measurement, suffix: str) -> Iterator[DataTable]:
    names, pois = list(map(literal, result.pois)), list(result.pois.values())
    rows = [variable("Parameter", names)]
    observed = [_entry(own.value, stat=own.stat, syst=own.syst) for own in pois]
    expected = [_entry(own.expected_at, stat=own.expected_stat, syst=own.expected_syst) for own in pois]
    about = "The measured values, with errors from the profile likelihood."
    yield DataTable(
        f"Measurement{suffix}", about, rows, [_column("Observed", observed), _column("Expected", expected)]
    )
    if pois[0].groups:
        shares = [
            _entry(own.value, **{literal(label): errors for label, errors in own.groups.items()})
            for own in pois
        ]
        about = "What holding each group of parameters takes off the errors, in quadrature."
        yield DataTable(f"Breakdown{suffix}", about, rows, [_column("Observed", shares)])
    if len(pois) > 1:
        yield _matrix(f"Correlations{suffix}", "Correlation", names, result.correlations)
    for number, (name, own) in enumerate(result.spectra.items(), start=1):
        bins = [{"low": low, "high": high} for low, high in zip(own.edges, own.edges[1:], strict=False)]
        values = [
            _entry(value, total=errors) for value, errors in zip(own.values or (), own.errors, strict=True)
        ]
        columns = [_column("Unfolded", values), variable("Prediction", own.truth)]
        axis = _column(typeset(own.label) or "Truth bin", bins)
        yield DataTable(
            f"Spectrum {number}{suffix}", f"The unfolded spectrum of {literal(name)}.", [axis], columns
        )
        yield _matrix(
            f"Covariance {number}{suffix}", "Covariance", list(range(1, len(bins) + 1)), own.covariance
        )


def _matrix(
    name: str, quantity: str, labels: Sequence[float | str], matrix: list[list[float | None]]
) -> DataTable:
    pairs = [
        variable("First", [a for a in labels for _ in labels]),
        variable("Second", [*labels] * len(labels)),
    ]
    about = f"The {quantity.lower()} matrix, from the curvature of the likelihood."
    return DataTable(name, about, pairs, [variable(quantity, [own for row in matrix for own in row])])


def _column(name: str, values: list[dict[str, Any]]) -> Variable:
    return {"header": {"name": name}, "values": values}


def _entry(value: float | None, /, **errors: Errors) -> dict[str, Any]:
    """HEPData takes no error that is open or zero on both sides."""
    listed = [
        {
            "label": label,
            "asymerror": {"minus": "" if down is None else down, "plus": "" if up is None else up},
        }
        for label, (down, up) in errors.items()
        if down or up
    ]
    return {"value": value} | ({"errors": listed} if listed else {})
