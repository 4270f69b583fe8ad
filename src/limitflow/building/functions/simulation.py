"""A signal's shape, fitted to its simulated histograms and interpolated between their masses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from limitflow.building.binning import Rebinning
from limitflow.building.functions.formulas import piecewise
from limitflow.building.functions.starts import fitted_starts, refined
from limitflow.building.reading import Template
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.model.edits import with_settings_in_use
from limitflow.model.formula_words import spelled
from limitflow.model.modifiers import Normfactor, Shapefactor
from limitflow.model.shapes.integration import shape_of
from limitflow.model.specification import Channel, Parameter, Sample, Specification

#: A flat floor with this fraction of the events keeps a stray one from pulling the fit.
_FLOOR = 1e-9
_SHAPE, _YIELD = "simulated shape", "simulated yield"


@dataclass(frozen=True, slots=True)
class FittedShape:
    """At one simulated point."""

    values: dict[str, float]
    total: float
    slopes: dict[str, dict[str, float]]  # of each value, in each uncertainty
    rates: dict[str, tuple[float, float]]  # down and up
    deviance_per_bin: float
    centre: float  # of the histogram


def fitted(
    shape: Parameter,
    names: Sequence[str],
    settings: Mapping[str, Parameter],
    template: Template,
    rebin: Rebinning,
    neighbour: FittedShape | None,
) -> FittedShape:
    """Fit the parameters `names` to the nominal histogram, and from there to each variation."""
    nominal, variances = rebin(template.nominal), rebin(template.variances)
    if not (total := float(nominal.sum())) > 0.0:
        raise InputError("it has no simulated events to fit its shape to. Check its histograms.")
    weight = float(variances.sum()) / total or total / 1e4  # so that the counts are the effective ones
    settings = {**settings, _SHAPE: shape, _YIELD: Parameter(inits=[total / weight])}
    ones = np.ones(nominal.size)
    samples = [
        Sample("signal", ones, [Shapefactor(_SHAPE), Normfactor(_YIELD)]),
        Sample("floor", _FLOOR * total / weight * ones),
    ]

    def channel(contents: Floats) -> Channel:
        return Channel("simulation", samples, np.maximum(contents / weight, 0.0))

    unknown = [*names, _YIELD]
    centre, hints = float(np.convolve(rebin.axes[0].edges, [0.5, 0.5], "valid") @ nominal / total), []
    if neighbour:  # from there, each parameter keeps its part in the shape
        roles, shift = (
            shape_of(shape.formulas[0], rebin.axes[0].edges, False).roles,
            centre - neighbour.centre,
        )
        hints = [{name: own + shift * (roles.get(name) == "mean") for name, own in neighbour.values.items()}]
    found = fitted_starts(channel(nominal), settings, unknown, hints)
    slopes, rates = {}, {}
    for name, variation in template.variations.items():
        sides = [nominal if own is None else rebin(own) for own in (variation.down, variation.up)]
        models = (Specification([channel(own)], (), settings) for own in sides)
        down, up = (refined(with_settings_in_use(own), unknown, [found.starts]).starts for own in models)
        is_mirrored = (
            variation.up is None or variation.down is None
        ) and variation.settings.one_sided != "nominal"
        low, high = (float(own.sum()) / total for own in sides)
        if variation.settings.keep != "rate":
            slopes[name] = {own: (up[own] - down[own]) / (2 - is_mirrored) for own in names}
        has_rate = variation.settings.keep != "shape"
        rates[name] = (
            (1.0, 1.0) if not has_rate else (1 + low - high, 1 + high - low) if is_mirrored else (low, high)
        )
    bins = max(int(np.count_nonzero(nominal)) - len(unknown), 1)
    return FittedShape(
        {name: found.starts[name] for name in names}, total, slopes, rates, found.deviance / bins, centre
    )


class AlongMass:
    """Gives numbers at a mass, or formulas in a parameter of that name. The curves do not overshoot."""

    def __init__(self, masses: Sequence[float], fits: Sequence[FittedShape], mass: float | str) -> None:
        self._masses, self._fits, self._mass = masses, fits, mass

    def total(self) -> str:
        return self._text([own.total for own in self._fits])

    def number(self, name: str) -> float:
        """Return a value at a given mass, without variations."""
        return float(self._text([own.values[name] for own in self._fits]).strip("()"))

    def value(self, name: str) -> str:
        terms = [self._text([own.values[name] for own in self._fits])]
        for uncertainty in dict.fromkeys(key for own in self._fits for key in own.slopes):
            slopes = [own.slopes.get(uncertainty, {}).get(name, 0.0) for own in self._fits]
            terms.append(f"{spelled(uncertainty)} * {self._text(slopes)}")
        return " + ".join(terms)

    def rates(self) -> dict[str, tuple[float, float]]:
        """Where the mass is a parameter, they are the means over the simulated ones."""
        rates = {}
        for name in dict.fromkeys(key for own in self._fits for key in own.rates):
            sides = np.array([own.rates.get(name, (1.0, 1.0)) for own in self._fits])
            down, up = (
                own.mean() if isinstance(self._mass, str) else self._text(own.tolist()).strip("()")
                for own in sides.T
            )
            rates[name] = float(down), float(up)
        return rates

    def _text(self, values: Sequence[float]) -> str:
        if len(values) == 1:
            return f"({values[0]!r})"
        curve = scipy.interpolate.PchipInterpolator(self._masses, values)
        if isinstance(self._mass, str):
            return f"({piecewise(spelled(self._mass), self._masses, curve.c)})"
        return f"({float(curve(self._mass)):.9g})"
