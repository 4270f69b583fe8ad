"""What scales each sample: the POI, a formula, a table of coefficients, or templates at several values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

import numpy as np
import scipy

from limitflow.building.config import HistogramAnalysis
from limitflow.building.functions.formulas import piecewise
from limitflow.building.sections import ParameterSection
from limitflow.formats.text_columns import read_columns
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.model.constraints import NORMAL
from limitflow.model.formula_words import spelled
from limitflow.model.modifiers import Modifier, Normfactor, Shapefactor
from limitflow.model.specification import Parameter

_BIN = re.compile("bin")


@dataclass(slots=True)
class Strengths:
    """Makes these factors, and collects the settings that they need."""

    config: HistogramAnalysis
    folder: Path
    settings: dict[str, Parameter] = field(default_factory=dict)

    def factor(self, formula: str) -> Modifier:
        if formula not in self.config.declared or formula in self.config.free:
            self.settings[name := f"({formula})"] = Parameter(formula=formula)
            return Normfactor(name)
        return Normfactor(formula)

    def polynomial(self, channel: str, sample: str, bins: int, kept: Ints) -> Modifier:
        """Return 1 + Σ coefficient · term, from a table with bins as rows and terms as columns."""
        path = self.folder / str(self.config.samples[sample].coefficients)
        formulas = _polynomials(path, channel, bins)
        return self._per_bin(f"coefficients of {channel}/{sample}", [formulas[index] for index in kept])

    def interpolated(self, channel: str, sample: str, ratios: Mapping[float, Floats]) -> Modifier:
        """Return a cubic spline in each bin, through the templates' ratios to the nominal one."""
        ((name, _),), knots = self.config.samples[sample].interpolate.items(), sorted(ratios)
        weights = [f"weight of {name} = {knot:g} among {knots}" for knot in knots]
        for weight, formula in zip(weights, _spline_weights(spelled(name), knots), strict=True):
            self.settings[weight] = Parameter(formula=formula)
        rows = np.array([ratios[knot] for knot in knots]).T.tolist()
        sums = (
            " + ".join(f"{ratio!r} * {spelled(own)}" for ratio, own in zip(row, weights, strict=True))
            for row in rows
        )
        return self._per_bin(f"{channel}/{sample} at {name}", [f"max({own}, 0)" for own in sums])

    def _per_bin(self, name: str, formulas: list[str]) -> Modifier:
        self.settings[name] = Parameter(formula=formulas)
        return Shapefactor(name)


def _polynomials(path: Path, channel: str, bins: int) -> list[str]:
    columns = read_columns(path, [_BIN], "channel,bin,c1,c2,c1*c1,c1*c2")
    places = {own.name: own for own in columns if own.name in ("bin", "channel")}
    terms, numbers = [own for own in columns if own.name not in places], places["bin"].numbers
    names = places["channel"].cells if "channel" in places else [channel.lower()] * len(numbers)
    rows = [row for row, name in enumerate(names) if name == channel.lower()]
    rows.sort(key=lambda row: numbers[row] or 0)
    if [numbers[row] for row in rows] != list(range(1, bins + 1)):
        raise InputError(f"{path}: '{channel}' needs one row for each bin, from 1 to {bins}. Complete it.")
    for own in terms:
        if None in own.numbers:
            line = own.lines[own.numbers.index(None)]
            raise InputError(f"{path}, line {line}: '{own.heading}' has no number. Write 0 if it is zero.")
    return [
        "1" + "".join(f" + {own.numbers[row]!r} * ({own.heading})" for own in terms if own.numbers[row])
        for row in rows
    ]


def _spline_weights(parameter: str, knots: list[float]) -> list[str]:
    """Return the spline that is 1 at one knot and 0 at the others, for each."""
    coefficients = scipy.interpolate.CubicSpline(knots, np.eye(len(knots))).c
    return [piecewise(parameter, knots, own) for own in np.moveaxis(coefficients, -1, 0)]


def declared_settings(section: ParameterSection) -> Parameter:
    free = Parameter(
        inits=[section.first_value], bounds=[section.range or (-inf, inf)], fixed=section.fixed or None
    )
    if not (constraint := section.constraint):
        return free
    return replace(free, constraint=NORMAL, auxdata=[constraint.mean], sigmas=[constraint.width])


def regularisation(pois: list[str], strength: float) -> dict[str, Parameter]:
    """Return Tikhonov's penalties, which add (strength · second difference)² to -2 ln L."""
    names = list(map(spelled, pois))
    return {
        f"curvature at {poi}": Parameter(formula=f"{strength!r} * ({a} - 2 * {b} + {c})", constraint=NORMAL)
        for poi, a, b, c in zip(pois[1:], names, names[1:], names[2:], strict=False)
        if strength
    }
