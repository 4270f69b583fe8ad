"""What the user changes in a model after it is read, whatever its format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from limitflow.engine import Goal
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option
from limitflow.foundation.patterns import is_wildcard, matches
from limitflow.foundation.problems import Problems
from limitflow.inference.holding import Fix
from limitflow.model import edits
from limitflow.model.modifiers import Normfactor
from limitflow.model.specification import WINDOW, Channel, Parameter, Poi, Sample, Specification

MeasurementName = Annotated[str | None, Option("By default, the first.")]
PoiNames = Annotated[
    str | Iterable[str] | None,
    Option(
        "A parameter of interest, in place of the model's. A test is of the first, with the others profiled."
    ),
]
Masks = Annotated[str | Iterable[str] | None, Option("A channel that is predicted, but not fitted.")]
Expectations = Annotated[
    Mapping[str, float] | None,
    Option(
        "Replaces all data by the Asimov data of these values, with the other parameters at their starts."
    ),
]
Goals = Annotated[
    Goal | None,
    Option(
        "In a measurement, POIs may go negative and blind channels get the nominal signal. "
        "background-only holds them at none. By default a search, or the goal that built these workspaces."
    ),
]
Bounds = Annotated[
    Mapping[str, Sequence[float]] | None,
    Option("A parameter's range, as in r=-5,5, in place of the model's."),
]
Starts = Annotated[Mapping[str, float] | None, Option("A parameter's start, in place of the model's.")]
Strengths = Annotated[
    Mapping[str, str] | None,
    Option("Scales samples, such as ggH or SR*/ggH*, by a formula. The default POI then scales nothing."),
]
Bands = Annotated[
    Literal["sigma", "percent"],
    Option("Expected limits at ±1σ and ±2σ, or at Combine's 2.5, 16, 84 and 97.5%."),
]


class Choices(NamedTuple):
    """The fields are options of `load`."""

    measurement: MeasurementName = None
    poi: PoiNames = None
    bounds: Bounds = None
    start: Starts = None
    strength: Strengths = None
    bands: Bands = "sigma"
    fix: Fix = None
    mask: Masks = None
    expect: Expectations = None
    goal: Goals = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    @property
    def changes_model(self) -> bool:
        is_simple = (
            len(self.pois) <= 1 and not any(map(is_wildcard, self.pois)) and self.goal != "background-only"
        )
        return not is_simple or bool(self.given.keys() - {"measurement", "poi", "bands", "goal"})

    @property
    def pois(self) -> list[str]:
        return _listed(self.poi)

    @property
    def poi_in_file(self) -> str | None:
        """The POI to read the model with. Formulas for the strengths first need the default one."""
        is_plain = len(self.pois) == 1 and not is_wildcard(self.pois[0]) and not self.strength
        return self.pois[0] if is_plain else None

    def applied(self, model: Specification, problems: Problems) -> Specification:
        try:
            return self._with_masks(
                self._with_ranges(self._with_strengths(model) if self.strength else self._with_pois(model))
            )
        except InputError as error:
            raise InputError(f"{problems.file}: {error}") from None

    def _with_pois(self, model: Specification) -> Specification:
        if not self.pois or self.poi_in_file:
            return model
        known = {poi.name: poi for poi in model.pois}
        candidates = [*known, *edits.parameter_counts(model)]
        names = dict.fromkeys(name for pattern in self.pois for name in named(model, candidates, pattern))
        return model.with_pois([known.get(name, Poi(name)) for name in names])

    def _with_masks(self, model: Specification) -> Specification:
        known = [channel.name for channel in model.channels]
        for pattern in _listed(self.mask):
            if not (names := [name for name in known if name == pattern or matches(name, [pattern])]):
                raise InputError(f"there is no channel '{pattern}' to mask. {suggest(pattern, known)}")
            model = model.with_channels([*names, *(name + WINDOW for name in names)], Channel.masked)
        return model

    def _with_strengths(self, model: Specification) -> Specification:
        assert self.strength
        default = {poi.name for poi in model.pois}
        model = edits.with_modifiers(model, default, lambda own, _: [] if own.is_factor else [own])
        settings = dict(model.parameters)
        for pattern, formula in self.strength.items():
            settings[name := f"strength of {pattern}"] = Parameter(formula=formula)
            model = _scaled(model, pattern, Normfactor(name))
        given = (name for name in (*self.pois, *(self.bounds or ()), *(self.start or ())) if name)
        inputs = replace(model, parameters=settings).formula_inputs()
        settings |= {
            name: Parameter()
            for own in given
            for name in sorted(inputs)
            if matches(name, [own]) and name not in settings
        }
        pois = [
            Poi(name)
            for own in self.pois
            for name in named(model, [*sorted(inputs), *edits.parameter_counts(model)], own)
        ] or [poi for poi in model.pois if poi.name in inputs]
        if not pois:
            raise InputError("with --strength, the default POI scales nothing. Name another with --poi.")
        idle = default - inputs - model.modifiers().keys()
        return edits.without_settings(replace(model, parameters=settings), idle).with_pois(pois)

    def _with_ranges(self, model: Specification) -> Specification:
        if not (self.bounds or self.start):
            return model
        sizes = edits.parameter_counts(model)
        for pattern, ends in (self.bounds or {}).items():
            if len(ends) != 2 or not ends[0] <= ends[1]:
                raise InputError(f"the bounds of '{pattern}' are no range. Write {pattern}=LOW,HIGH.")
            for name in named(model, sizes, pattern):
                inits = model.parameters.get(name, Parameter()).inits
                inside = None if inits is None else [min(max(own, ends[0]), ends[1]) for own in inits]
                model = edits.with_settings(model, name, bounds=[list(ends)] * sizes[name], inits=inside)
        for pattern, value in (self.start or {}).items():
            for name in named(model, sizes, pattern):
                model = edits.with_settings(model, name, inits=[value] * sizes[name])
        return model


def _listed(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def named(model: Specification, known: Iterable[str], pattern: str) -> list[str]:
    """Return the parameters that a name, a name with * and ?, or a group's name stands for."""
    names = list(dict.fromkeys(known))
    if pattern in names:
        return [pattern]
    members = model.groups.get(pattern, [pattern] if is_wildcard(pattern) else [])
    if found := [name for name in names if matches(name, members)]:
        return found
    raise InputError(f"'{pattern}' matches no parameter. {suggest(pattern, [*names, *model.groups])}")


def _scaled(model: Specification, pattern: str, factor: Normfactor) -> Specification:
    def is_meant(channel: Channel, sample: Sample) -> bool:
        return matches(sample.name, [pattern]) or matches(f"{channel.name}/{sample.name}", [pattern])

    def scaled(channel: Channel) -> Channel:
        samples = [
            replace(own, modifiers=[*own.modifiers, factor]) if is_meant(channel, own) else own
            for own in channel.samples
        ]
        return replace(channel, samples=samples)

    if not any(is_meant(channel, own) for channel in model.channels for own in channel.samples):
        known = dict.fromkeys(sample.name for sample in model.samples)
        raise InputError(f"the strength '{pattern}' matches no sample. {suggest(pattern, known)}")
    return replace(model, channels=list(map(scaled, model.channels)))
