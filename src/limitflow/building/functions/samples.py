"""The yields and modifiers of the samples that have a shape or a transfer factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from limitflow.building.binning import Rebinning
from limitflow.building.config import MASS, Coordinates, HistogramAnalysis, for_channel
from limitflow.building.functions.formulas import Candidate, at_point, candidates
from limitflow.building.functions.search import start_of
from limitflow.building.functions.simulation import AlongMass, FittedShape, fitted
from limitflow.building.reading import Template
from limitflow.formats.point_names import coordinate
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, about, suggest
from limitflow.model.formula_words import AXIS, names_in, spelled, substituted
from limitflow.model.modifiers import Modifier, Normfactor, Shapefactor
from limitflow.model.shapes.arithmetic import Arithmetic
from limitflow.model.shapes.integration import shape_of
from limitflow.model.shapes.probes import values_of
from limitflow.model.specification import WINDOW, Parameter

#: Where a parameter in each role stays, unless it is given a range. Beyond, a tail no longer matters.
_RANGES = {
    "alpha_low": (0.05, 10.0),
    "alpha_high": (0.05, 10.0),
    "alpha": (-10.0, 10.0),
    "fraction": (0.0, 1.0),
}
_RANGES |= dict.fromkeys(("n", "n_low", "n_high"), (0.1, 200.0))


class Function(NamedTuple):
    nominal: Floats | None  # None for a factor on a template
    modifiers: list[Modifier]
    rates: Mapping[str, tuple[float, float]] = {}  # of its simulated variations


@dataclass(frozen=True, slots=True)
class Place:
    channel: str
    sample: str
    rebin: Rebinning
    point: Coordinates
    settings: dict[str, Parameter]  # which gets those of this sample

    @property
    def edges(self) -> tuple[float, ...]:
        if len(self.rebin.axes) > 1:
            raise InputError(
                "a shape is a function of one axis, and the channel has several. Use a template."
            )
        return self.rebin.axes[0].edges

    def values(self, point: Coordinates | None = None) -> dict[str, str]:
        numbers = {
            axis: repr(coordinate(own)) for axis, own in (self.point if point is None else point).items()
        }
        return numbers | {"channel": self.channel, "sample": self.sample}


@dataclass(slots=True)
class Functions:
    config: HistogramAnalysis
    declared: dict[str, Parameter]  # the parameters of analysis.yaml, and those that shapes bring
    unknown: set[str] = field(default_factory=set)  # those of backgrounds that have no start yet
    shapes: dict[str, list[list[Candidate]]] = field(
        default_factory=dict
    )  # of backgrounds: of each, its orders
    notes: list[str] = field(default_factory=list)
    _fits: dict[tuple[str, str], list[FittedShape]] = field(default_factory=dict)

    def _background(self, place: Place, events: float) -> Function:
        """`events` is a first guess of a free yield."""
        own, stem = self.config.backgrounds[place.sample], f"{place.sample}_{place.channel}"
        groups = [candidates(shape, stem, place.values()) for shape in for_channel(own.shape, place.channel)]
        if not (total := for_channel(own.total, place.channel, "")):
            self.declared[name := f"{stem}_yield"] = Parameter(inits=[max(events, 1.0)])
            self.unknown.add(name)
            total = spelled(name)
        return self._with_yield(place, at_point(total, place.values()), self._factor(place, "shape", groups))

    def of(self, place: Place, simulated: Sequence[Template], events: float) -> Function | None:
        """Return what a sample has in the place of its template, or as a factor on it, if anything."""
        config, function = self.config, None
        with about(f"Sample '{place.sample}' in channel '{place.channel}'"):
            if config.shape_in(place.channel, place.sample):
                is_signal = place.sample in config.signal
                function = self._signal(place, simulated) if is_signal else self._background(place, events)
            if text := for_channel(config.samples[place.sample].transfer, place.channel, ""):
                factor = self._factor(place, "transfer factor", [[Candidate(at_point(text, place.values()))]])
                function = function or Function(None, [])
                function.modifiers.append(factor)
        return function

    def _signal(self, place: Place, simulated: Sequence[Template]) -> Function:
        own = self.config.signal[place.sample]
        (shape,) = for_channel(own.shape, place.channel)
        stem = f"{place.sample}_{place.channel}"
        (candidate,) = candidates(shape, stem, place.values())
        total, rates = for_channel(own.total, place.channel, ""), {}
        if names := (*candidate.own, *own.from_simulation):
            points = self.config.simulated_points
            formulas = [
                candidates(shape, stem, place.values(point or self._start_mass()))[0].formula
                for point in points
            ]
            curve = self._interpolation(place, names, formulas, simulated)
            if (
                len(self.config.simulated_masses) == 1
                and len(self.config.masses) != 1
                and MASS not in names_in(shape.function)
            ):
                raise InputError(
                    "one simulated mass cannot say how its shape moves. Put `mass` into the shape, as in "
                    "gaussian(mass + shift, sigma) with `from_simulation: [shift, sigma]`."
                )
            texts = {name: f"({curve.value(name)})" for name in names}
            candidate = Candidate(substituted(candidate.formula, texts))
            total, rates = total or curve.total(), curve.rates()
        function = self._with_yield(
            place, at_point(total or "1", place.values()), self._factor(place, "shape", [[candidate]])
        )
        return function._replace(rates=rates)

    def _start_mass(self) -> Coordinates:
        return {MASS: repr(start_of(self.declared[MASS]))} if MASS in self.declared else {}

    def _interpolation(
        self, place: Place, names: Sequence[str], formulas: Sequence[str], simulated: Sequence[Template]
    ) -> AlongMass:
        config, points = self.config, self.config.simulated_points
        masses = [float(coordinate(mass)) for mass in config.simulated_masses]
        order = np.argsort(masses).tolist() if masses else range(len(points))
        if (key := (place.channel, place.sample)) not in self._fits:
            fits = self._fits[key] = []
            for index in order:
                roles = shape_of(formulas[index], place.edges, False).roles
                settings = self.declared | {name: _free(roles.get(name), place.edges) for name in names}
                settings |= {name: Parameter(formula="0") for name in config.uncertainties}
                shape = Parameter(formula=formulas[index], edges=place.edges)
                fits.append(
                    fitted(shape, names, settings, simulated[index], place.rebin, fits[-1] if fits else None)
                )
            for pair in pairwise(range(len(masses))):
                self._check_between(place, names, sorted(masses), fits, pair)
            worst = max(own.deviance_per_bin for own in fits)
            self.notes.append(
                f"The shape of {'/'.join(key)} is fitted to its simulation, with χ²/ndf up to {worst:.3g}."
            )
        if not masses:
            return AlongMass([], [self._fits[key][points.index(place.point)]], 0.0)
        return AlongMass(
            sorted(masses), self._fits[key], float(coordinate(place.point[MASS])) if place.point else MASS
        )

    def _check_between(
        self,
        place: Place,
        names: Sequence[str],
        masses: list[float],
        fits: list[FittedShape],
        pair: tuple[int, int],
    ) -> None:
        """Refuse parameters that swap their roles between two masses, as those of two equal terms can."""
        (section,), low, high = (
            for_channel(self.config.signal[place.sample].shape, place.channel),
            *np.take(masses, pair),
        )
        widths = []
        for mass in (low, (low + high) / 2, high):
            formula = candidates(section, f"{place.sample}_{place.channel}", place.values({MASS: str(mass)}))[
                0
            ].formula
            shape, curve = shape_of(formula, place.edges, False), AlongMass(masses, fits, float(mass))
            given = {
                name: np.array([curve.number(name) if name in names else start_of(self.declared.get(name))])
                for name in shape.parameters
            }
            shares, middles = shape.estimate(given)[0], np.convolve(place.edges, [0.5, 0.5], "valid")
            widths.append(
                np.sqrt(shares @ (middles - shares @ middles) ** 2 + shares @ np.diff(place.edges) ** 2)
            )
        if not 0.8 * min(widths[::2]) < widths[1] < 1.2 * max(widths[::2]):
            raise InputError(
                f"its fitted shapes at {low:g} and {high:g} have no like shape between them. Give it fewer "
                "parameters, or count its positions from `mass`."
            )

    def _factor(self, place: Place, kind: str, groups: list[list[Candidate]]) -> Modifier:
        name = f"{kind} of {place.channel}/{place.sample}"
        is_background, is_factor = place.sample in self.config.backgrounds, kind != "shape"
        for candidate in (own for group in groups for own in group):
            try:
                roles = shape_of(candidate.formula, place.edges, is_factor).roles
            except InputError as error:
                raise InputError(f"its {kind} cannot be read: {error}") from None
            self.declared |= {own: _free(roles.get(own), place.edges) for own in candidate.own}
            self.unknown |= {*candidate.own}
            for parameter in self._parameters(candidate.formula, is_background):
                role = roles.get(parameter)
                if role and (is_background or role != "mean") and self.config.lacks(parameter, "range"):
                    self._bound(parameter, *_range(role, place.edges))
            if not (is_background or is_factor):
                self._bound_positions(candidate.formula, place.edges)
        place.settings[name] = Parameter(
            formula=groups[0][0].formula, edges=place.edges, is_factor=is_factor or None
        )
        if is_background:
            self.shapes[name] = groups
        return Shapefactor(name)

    def _parameters(self, formula: str, is_background: bool) -> list[str]:
        names = [name for name in names_in(formula) if name != AXIS]
        for name in names:
            if (
                name not in self.declared
                and name not in self.config.declared
                and name not in self.config.uncertainties
            ):
                remedy = f"Declare it under `parameters`. {suggest(name, sorted(self.config.declared))}"
                raise InputError(f"'{name}' is not declared. {remedy}")
        self.unknown |= {name for name in names if is_background and self.config.lacks(name, "start")}
        return names

    def _bound(self, name: str, lower: float, upper: float) -> None:
        start = start_of(self.declared[name])
        if not lower < start < upper and self.config.lacks(name, "start"):
            start = (lower + upper) / 2
        self.declared[name] = replace(
            self.declared[name], inits=[start], bounds=[(min(lower, start), max(upper, start))]
        )

    def _bound_positions(self, formula: str, edges: tuple[float, ...]) -> None:
        """Give the axis as its range to a parameter that says where the peak is."""
        shape, places = shape_of(formula, edges, False), np.interp([0.3, 0.7], [0, 1], [edges[0], edges[-1]])
        starts = {name: np.array([start_of(self.declared.get(name))]) for name in shape.parameters}
        for name in (name for name in shape.parameters if self.config.lacks(name, "range")):
            if np.isfinite(np.array(self.declared[name].bounds or inf)).all():
                continue
            peaks = np.nan_to_num(shape.estimate(starts | {name: places}) / np.diff(edges)).argmax(axis=1)
            if (np.abs(np.take(edges, peaks) - places) < 0.1 * np.ptp(edges) + np.diff(edges)[peaks]).all():
                self._bound(name, edges[0], edges[-1])

    def _with_yield(self, place: Place, total: str, shape: Modifier) -> Function:
        """What depends on no parameter becomes numbers, as in a template."""
        setting, modifiers = place.settings[shape.name], list[Modifier]()
        nominal, names = (
            np.ones(len(place.edges) - 1),
            self._parameters(total, place.sample in self.config.backgrounds),
        )
        nominal *= (
            self.config.samples[place.sample].scale
            if not self.config.has_histograms(place.channel, place.sample)
            else 1.0
        )
        if not names:
            nominal *= values_of(["yield"], {"yield": Parameter(formula=total)}, {})["yield"]
        elif total == spelled(names[0]) and names[0] not in (*self.config.free, *self.config.uncertainties):
            modifiers.append(Normfactor(names[0]))
        else:
            place.settings[name := f"yield of {place.channel}/{place.sample}"] = Parameter(formula=total)
            modifiers.append(Normfactor(name))
        if setting.formula_names or len(self.shapes.get(shape.name, ())) > 1:
            return Function(nominal, [*modifiers, shape])
        del place.settings[shape.name]
        self.shapes.pop(shape.name, None)
        nominal *= shape_of(setting.formulas[0], place.edges, False).values(Arithmetic(), {}, {})
        if not np.isfinite(nominal).all():
            raise InputError(
                "its shape is undefined, or lies outside the channel's range. Check the formula."
            )
        return Function(nominal, modifiers)

    def with_chosen(
        self,
        settings: Mapping[str, Parameter],
        chosen: Mapping[str, list[Candidate]],
        by_default: int | None = None,
    ) -> dict[str, Parameter]:
        """Return the settings with these formulas. Other shapes get up to `by_default` of their own."""
        settings = dict(settings)
        for name, groups in self.shapes.items():
            formulas = [
                own.formula for own in chosen.get(name) or [group[0] for group in groups[:by_default]]
            ]
            channel, _, sample = name.partition(" of ")[2].rpartition("/")
            index = f"{sample}_{channel}_shape" if len(formulas) > 1 else None
            for key in (key for key in (name, name + WINDOW) if key in settings):
                settings[key] = replace(
                    settings[key], formula=formulas if index else formulas[0], index=index
                )
            settings |= {index: Parameter(inits=[0.0], bounds=[(0.0, len(formulas) - 1.0)])} if index else {}
        return settings


def _range(role: str | None, edges: Sequence[float]) -> tuple[float, float]:
    span = edges[-1] - edges[0]
    if role in ("sigma", "width"):
        return 1e-7 * span, 100.0 * span
    return (
        (edges[0] - 10.0 * span, edges[-1] + 10.0 * span)
        if role == "mean"
        else _RANGES.get(str(role), (-inf, inf))
    )


def _free(role: str | None, edges: Sequence[float]) -> Parameter:
    lower, upper = _range(role, edges)
    return Parameter(inits=[1.0 if lower < 1.0 < upper else (lower + upper) / 2], bounds=[(lower, upper)])
