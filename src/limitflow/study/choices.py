"""What the user changes in a model after it is read, whatever its format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option
from limitflow.foundation.patterns import is_wildcard, matches
from limitflow.foundation.problems import Problems
from limitflow.model import edits
from limitflow.model.modifiers import Normfactor
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification

MeasurementName = Annotated[str | None, Option("By default, the first.")]
PoiName = Annotated[str | None, Option("Another parameter of interest than the measurement's.")]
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
    poi: PoiName = None
    bounds: Bounds = None
    start: Starts = None
    strength: Strengths = None
    bands: Bands = "sigma"

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    @property
    def changes_model(self) -> bool:
        return bool(self.given.keys() - {"measurement", "poi", "bands"})

    @property
    def poi_in_file(self) -> str | None:
        """The POI to read the model with. Formulas for the strengths first need the default one."""
        return None if self.strength else self.poi

    def applied(self, model: Specification, problems: Problems) -> Specification:
        try:
            return self._with_ranges(self._with_strengths(model) if self.strength else model)
        except InputError as error:
            raise InputError(f"{problems.file}: {error}") from None

    def _with_strengths(self, model: Specification) -> Specification:
        assert self.strength
        default = {poi.name for poi in model.pois}
        model = edits.with_modifiers(model, default, lambda own, _: [] if own.is_factor else [own])
        settings = dict(model.parameters)
        for pattern, formula in self.strength.items():
            settings[name := f"strength of {pattern}"] = Parameter(formula=formula)
            model = _scaled(model, pattern, Normfactor(name))
        given = (name for name in (self.poi, *(self.bounds or ()), *(self.start or ())) if name)
        inputs = replace(model, parameters=settings).formula_inputs()
        settings |= {name: Parameter() for name in given if name in inputs and name not in settings}
        pois = [Poi(self.poi)] if self.poi else [poi for poi in model.pois if poi.name in inputs]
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


def named(model: Specification, known: Iterable[str], pattern: str) -> list[str]:
    """Return the parameters that a name, a name with * and ?, or a group's name stands for."""
    names = list(known)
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
