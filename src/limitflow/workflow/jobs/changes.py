"""What each treatment of the histograms does to the expected limit, or to the expected error."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from limitflow.building.build import build_points
from limitflow.building.config import Coordinates, HistogramAnalysis
from limitflow.building.reading import Inputs, read_inputs
from limitflow.building.treatments import Change, Ledger, listing
from limitflow.diagnostics.measuring import expected_errorbars
from limitflow.formats.point_names import coordinate, point_name
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.inference.limits import limit
from limitflow.present.tables.csv_files import Table, write_csv
from limitflow.results.base import finite
from limitflow.results.provenance import provenance
from limitflow.study.choices import Choices
from limitflow.study.regions import Study
from limitflow.study.signal_points import signal_points
from limitflow.workflow.jobs.job import Job
from limitflow.workflow.reruns.records import read_record, write_record

Item = TypeVar("Item")

_ONE_BY_ONE = 30  # Each measurement is a new build. Past this many, changes of one kind are undone together.


def changes(job: Job) -> None:
    analysis, rows = job.analysis, []
    options: dict[str, Any] = {"blind": analysis.blind, "cl": analysis.settings.inference.cl}
    if isinstance(analysis.source, HistogramAnalysis) and analysis.goal != "background-only":
        rows = measure_changes(
            analysis.source, analysis.folder, **options, choices=analysis.choices, store=job.paths.filled
        )
    made = provenance(
        read_record(job.paths.sources)["provenance"]["inputs"], options | analysis.choices.given
    )
    write_record(job.paths.changes, "changes", {"changes": rows, "provenance": made})
    if rows:
        write_csv(job.paths.table("changes"), Table(list(rows[0]), [list(row.values()) for row in rows]))


def measure_changes(
    config: HistogramAnalysis,
    folder: Path,
    blind: Collection[str] = (),
    cl: float = 0.95,
    choices: Choices | None = None,
    store: Path | None = None,
) -> list[dict[str, Any]]:
    """Return the median expected limit with and without each change, at the first, middle and last point.

    In a measurement, that is the first POI's expected error.
    The limits are asymptotic, so that toy noise hides no small effect. One is None if the model has
    no limit, as when merged bins were all that kept a prediction above zero.
    """
    inputs, ledger = read_inputs(config, folder, blind, store=store), Ledger()
    points = dict(_spread(list(config.signal_points.items())))
    build_points(config, inputs, ledger, config.signal_points)
    comparisons = []
    if groups := _groups(ledger.sentences()):
        as_built = _expected(build_points(config, inputs, Ledger(), points), cl, choices)
        for text, changes in groups.items():
            without = dict.fromkeys(as_built)
            with suppress(InputError):  # a shape need not hold beyond its range
                without = _expected(build_points(config, inputs, Ledger(changes), points), cl, choices)
            comparisons.append((text, as_built, without))
    comparisons += [
        (text, _expected(interpolated, cl, choices), _expected(simulated, cl, choices))
        for text, interpolated, simulated in _interpolation_checks(config, inputs)
    ]
    return [
        {"change": text, "point": point, "expected_with": with_it[point], "expected_without": without[point]}
        for text, with_it, without in comparisons
        for point in with_it
    ]


def _groups(sentences: Mapping[Change, str]) -> dict[str, list[Change]]:
    groups = {sentence: [change] for change, sentence in sentences.items()}
    if len(groups) > _ONE_BY_ONE:
        groups = {}
        for treatment in dict.fromkeys(change.treatment for change in sentences):
            changes = [change for change in sentences if change.treatment is treatment]
            groups[f"{treatment.value}: {listing(change.subject for change in changes)}."] = changes
    return groups | ({"All of these together.": list(sentences)} if len(groups) > 1 else {})


def _interpolation_checks(config: HistogramAnalysis, inputs: Inputs) -> Iterator[tuple[str, Study, Study]]:
    """Interpolation cannot be undone. It is tried on simulated masses instead, across twice the usual gap."""
    for mass in _spread(sorted(config.simulated_masses, key=coordinate)[1:-1] if config.masses else []):
        others = [index for index, other in enumerate(config.simulated_masses) if other != mass]
        sparse = config.model_copy(update={"simulated_masses": [config.simulated_masses[i] for i in others]})
        channels = {
            name: replace(
                own, signals={key: [each[i % len(each)] for i in others] for key, each in own.signals.items()}
            )
            for name, own in inputs.channels.items()
        }
        point: dict[str, Coordinates] = {point_name({"mass": mass}): {"mass": mass}}
        yield (
            f"Signal interpolated: the simulated mass {mass}, rebuilt from its neighbours as a check.",
            build_points(sparse, replace(inputs, channels=channels), Ledger(), point),
            build_points(config, inputs, Ledger(), point),
        )


def _expected(study: Study, cl: float, choices: Choices | None) -> dict[str | None, float | None]:
    limits: dict[str | None, float | None] = {}
    names: list[str | None] = [point.name for point in study.regions[0].points]
    for point in names or [None]:
        try:
            model = signal_points(study, point, choices, announce=False)[0].model()
            if model.usage.goal == "measurement":
                limits[point] = finite(np.ptp(expected_errorbars(model).total[0]) / 2)
            else:
                limits[point] = limit(model, cl=cl, calculator="asymptotic").expected[2]
        except (InputError, ComputationError):
            limits[point] = None
    return limits


def _spread(items: list[Item]) -> list[Item]:
    return items if len(items) <= 3 else [items[0], items[len(items) // 2], items[-1]]
