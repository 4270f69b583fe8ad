"""Published yields and their covariance as the simplified likelihood (CMS NOTE-2017/001).

The backgrounds follow a multivariate Gaussian. Along its principal axes that is a product of unit Gaussians,
so each axis becomes a histosys, and the model is plain pyhf.
"""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from limitflow.formats.point_names import coordinate, values_in_name
from limitflow.formats.text_columns import TextColumn, read_columns, read_matrix
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Histosys, Modifier, Normfactor
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification

CHANNEL = "bins"

_OBSERVED = re.compile("n?(obs(erved)?|data)(events|yields?)?")
_BACKGROUND = re.compile(
    "n?(total|sm|expected|predicted)?(backgrounds?|bkg|bg|sm|prediction)(events|yields?)?"
)
_ERROR = re.compile("(backgrounds?|bkg|bg)?(errors?|unc(ertainty)?)")
_SIGNAL = re.compile(r"sig(nal)?(?![a-z])[\W_]*(.*)", re.IGNORECASE)
#: Rounding leaves eigenvalues of a published correlation matrix this far below zero.
_ROUNDING = 0.02
_REACH = 100.0  # standard deviations, in the place of no bound

_Places = dict[str, dict[str, float | str]]


def read_tables(
    yields: Path, covariance: Path, blind: Collection[str]
) -> tuple[dict[str | None, Specification], _Places, tuple[str, ...]]:
    """Return a model for each signal column, their places if there are several, and notes."""
    columns = read_columns(yields, [_BACKGROUND], "bin,observed,background,signal")
    background, errors = (_numbers(yields, columns, name) for name in (_BACKGROUND, _ERROR))
    assert background is not None
    observed = background if CHANNEL in blind else _numbers(yields, columns, _OBSERVED)
    signals = {found[2]: _filled(own) for own in columns if (found := _SIGNAL.fullmatch(own.heading))}
    if (
        observed is None
        or not signals
        or len(signals) < sum(bool(_SIGNAL.fullmatch(own.heading)) for own in columns)
    ):
        raise InputError(
            f"{yields}: the table needs the columns `observed` and `signal`, or several like `signal_500`."
        )
    shifts, notes = _principal_axes(_covariance(covariance, columns[0].cells, errors), covariance)
    modifiers: list[Modifier] = [
        Histosys(f"background_{index + 1}", background + shift, background - shift)
        for index, shift in enumerate(shifts)
    ]
    common = Sample("background", background, modifiers)
    settings = {own.name: Parameter(bounds=[[-_REACH, _REACH]]) for own in modifiers}

    def model(signal: Floats) -> Specification:
        samples = [Sample("signal", signal, [Normfactor("mu")], is_signal=True), common]
        return Specification([Channel(CHANNEL, samples, observed)], [Poi("mu")], settings)

    if len(signals) == 1:
        return {None: model(*signals.values())}, {}, notes
    names = [re.sub(r"\W+", "_", f"signal_{label}".replace(".", "p")).strip("_") for label in signals]
    values = list(map(values_in_name, names))
    count = len(values[0]) if len(set(map(len, values))) == 1 else 0
    axes = ["mass"] if count == 1 else [f"m{index + 1}" for index in range(count)]
    places: _Places = {
        name: dict(zip(axes, own, strict=False)) for name, own in zip(names, values, strict=True)
    }
    return dict(zip(names, map(model, signals.values()), strict=True)), places, notes


def _numbers(path: Path, columns: list[TextColumn], name: re.Pattern[str]) -> Floats | None:
    found = [column for column in columns if name.fullmatch(column.name)]
    if len(found) > 1:
        raise InputError(f"{path}: '{found[0].heading}' and '{found[1].heading}' mean the same. Remove one.")
    return _filled(found[0]) if found else None


def _filled(column: TextColumn) -> Floats:
    if None in column.numbers:
        line = column.lines[column.numbers.index(None)]
        raise InputError(f"{column.path}, line {line}: there is no number under '{column.heading}'. Add it.")
    return np.array(column.numbers)


def _matrix(path: Path, names: list[str]) -> Floats:
    """Read a square matrix, or HEPData's rows of two bins and a value, in the order of the bins' `names`.

    If the file's labels are not those names, it is taken in its own order.
    """
    numbers, words, headings = read_matrix(path)
    table, bins = np.array(numbers), len(names)
    labels: list[float | str] = [*map(coordinate, [own[0] for own in words if own] or headings[-bins:])]
    if len(table) in (bins**2, bins * (bins + 1) // 2) and len(words[0]) + table.shape[1] >= 3 and bins > 1:
        table, labels = _from_pairs(
            [[*map(coordinate, a), *b] for a, b in zip(words, numbers, strict=True)], path
        )
    elif table.shape == (bins + 1, bins) and {*table[0]} == {*map(coordinate, names)}:
        table, labels = table[1:], table[0].tolist()
    elif table.shape in ((bins + 1, bins + 1), (bins, bins + 1)):  # the bins' numbers label it
        table, labels = table[-bins:, -bins:], table[-bins:, 0].tolist()
    if table.shape != (bins, bins):
        raise InputError(
            f"{path}: it has {table.shape[0]} rows of {table.shape[1]} numbers, for {bins} bins. "
            "Give a square matrix, or a row with both bins and the value for each pair."
        )
    wanted = list(map(coordinate, names))
    order = list(map(labels.index, wanted)) if len({*labels} & {*wanted}) == bins else list(range(bins))
    return table[np.ix_(order, order)]


def _covariance(path: Path, names: list[str], errors: Floats | None) -> Floats:
    """Correlations need `errors`."""
    table = _matrix(path, names)
    diagonal = np.diag(table)
    if diagonal.min() < 0.0 or np.any(np.abs(table - table.T) > 0.01 * np.sqrt(np.outer(diagonal, diagonal))):
        raise InputError(f"{path}: the matrix is not symmetric, or has a negative variance. Correct it.")
    if errors is not None and np.allclose(np.sqrt(diagonal), errors, rtol=0.1, atol=0.051):
        return table
    if np.allclose(diagonal, 1.0, rtol=0.02) or np.allclose(diagonal, 100.0, rtol=0.02):
        if errors is None:
            raise InputError(f"{path} looks like correlations. Give the yields a column `error` as well.")
        return np.asarray(table * np.outer(errors, errors) / np.sqrt(np.outer(diagonal, diagonal)))
    if errors is not None:
        worst = int(np.argmax(np.abs(np.sqrt(diagonal) - errors)))
        raise InputError(
            f"{path}: it gives row {worst + 1} the error {diagonal[worst] ** 0.5:g}, and the yields give it "
            f"{errors[worst]:g}. Put both in the same order, or remove the column of errors."
        )
    return table


def _from_pairs(rows: list[list[float | str]], path: Path) -> tuple[Floats, list[float | str]]:
    """Each bin has as many columns, such as its centre and its edges. The value comes last."""
    pairs = [(row[0], row[(len(row) - 1) // 2]) for row in rows]
    labels = list(dict.fromkeys(label for pair in pairs for label in pair))
    labels = labels if any(isinstance(label, str) for label in labels) else sorted(labels)
    places = {label: place for place, label in enumerate(labels)}
    first, second = np.array([[places[label] for label in pair] for pair in pairs]).T
    matrix = np.full((len(labels),) * 2, np.nan)
    matrix[second, first] = values = [row[-1] for row in rows]
    matrix[first, second] = values
    if np.isnan(matrix).any():
        raise InputError(f"{path}: its rows do not give each pair of bins. Check the first columns.")
    return matrix, labels


def _principal_axes(covariance: Floats, path: Path) -> tuple[Floats, tuple[str, ...]]:
    """Return the shift of the backgrounds by one standard deviation along each axis, the largest first."""
    errors = np.sqrt(np.diag(covariance))
    scale = np.where(errors > 0.0, errors, 1.0)
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2 / np.outer(scale, scale))
    if values[0] < -_ROUNDING * np.sqrt(values.size):
        raise InputError(
            f"{path}: no covariance has this matrix's negative eigenvalue. Check its signs and order."
        )
    notes = [f"Rounding has left {path.name} with negative eigenvalues, which count as zero."] * bool(
        values[0] < -1e-9
    )
    kept = np.flatnonzero(values > 1e-12)[::-1]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(values.size)]
    return (vectors[:, kept] * np.sign(largest[kept]) * np.sqrt(values[kept])).T * scale, tuple(notes)
