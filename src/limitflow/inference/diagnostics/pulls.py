"""How far the fit moves and narrows each parameter, and how it ties them together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from limitflow.engine.covariance import at_bound
from limitflow.engine.model import Model
from limitflow.errors import check_range
from limitflow.inference.diagnostics.priors import prior
from limitflow.inference.fitting import FitResult, finite, fit
from limitflow.results import Fitted, Tabular

_COLUMNS_AT_ONCE = 200  # so that the full matrix of a large model is never in memory


@dataclass(frozen=True, slots=True)
class Pull:
    value: float
    error: float | None  # None where the curvature gives none
    pull: float | None  # (value - centre) / width of the constraint; None without one
    constraint: float | None  # error / width of the constraint
    kind: str
    at_bound: bool


@dataclass(frozen=True, repr=False)
class Pulls(Tabular, Fitted):
    pulls: dict[str, Pull]

    def table(self) -> list[tuple[Any, ...]]:
        rows = [
            (name, entry.value, entry.error, entry.pull, entry.constraint, "at bound" * entry.at_bound)
            for name, entry in self.pulls.items()
        ]
        return [("parameter", "value", "error", "pull", "constraint", "note"), *rows]


@dataclass(frozen=True, repr=False)
class Correlations(Tabular, Fitted):
    names: list[str]
    matrix: list[list[float]]

    def table(self) -> list[tuple[Any, ...]]:
        """List the pairs, the strongest first."""
        pairs = [
            (self.names[j], name, self.matrix[i][j]) for i, name in enumerate(self.names) for j in range(i)
        ]
        return [("first", "second", "correlation"), *sorted(pairs, key=lambda pair: -abs(pair[2]))]


def pulls(model: Model, *, fix: Mapping[str, float] | None = None) -> Pulls:
    """Return the pull and the constraint of every parameter that floats."""
    return pulls_of(fit(model, fix=fix))


def pulls_of(best: FitResult) -> Pulls:
    parameters = best.model.layout.parameters
    centres, widths = prior(parameters)
    widths = np.where(widths > 0.0, widths, np.nan)
    errors = best.covariance.errors
    columns = (best.values, errors, (best.values - centres) / widths, errors / widths)
    numbers, bounded = np.column_stack(columns).tolist(), at_bound(best.values, best.box).tolist()
    entries = {}
    for index in np.flatnonzero(~best.box.fixed).tolist():
        value, (error, pull, constraint) = numbers[index][0], map(finite, numbers[index][1:])
        entries[parameters.names[index]] = Pull(
            value, error, pull, constraint, parameters.kinds[index], bounded[index]
        )
    return Pulls(entries, active_bounds=best.active_bounds)


def correlations(
    model: Model, *, threshold: float = 0.1, most: int = 20, fix: Mapping[str, float] | None = None
) -> Correlations:
    """Return the correlations among the POI and the parameters with one of at least `threshold`.

    Of more than `most` such parameters, those with the strongest are kept.
    """
    check_range("threshold", threshold, 0, 1)
    check_range("most", most, 1, np.inf)
    return correlations_of(fit(model, fix=fix), threshold, most)


def correlations_of(best: FitResult, threshold: float, most: int) -> Correlations:
    errors = best.covariance.errors
    known = np.flatnonzero(errors > 0.0)
    strongest = np.full(errors.size, -1.0)
    for start in range(0, known.size, _COLUMNS_AT_ONCE):
        part = known[start : start + _COLUMNS_AT_ONCE]
        block = np.abs(best.covariance.columns(part)[known]) / errors[known, None] / errors[part]
        block[start + np.arange(part.size), np.arange(part.size)] = 0.0
        strongest[part] = block.max(axis=0)
    if (poi := best.model.layout.poi) in known:
        strongest[poi] = np.inf
    chosen = np.argsort(-strongest.round(9), kind="stable")[:most]
    chosen = chosen[strongest[chosen] >= threshold]
    matrix = (
        best.covariance.matrix(chosen) / np.outer(errors[chosen], errors[chosen]) if chosen.size else chosen
    )
    names = [best.model.names[index] for index in chosen]
    return Correlations(names, np.clip(matrix, -1, 1).tolist(), active_bounds=best.active_bounds)
