"""The histogram sections of analysis.yaml, checked against each other."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, TypeVar

from pydantic import Field, field_validator, model_validator

from limitflow.building.quantities import Masses
from limitflow.building.sections import (
    AutoBins,
    Bins,
    ChannelSection,
    EffectSection,
    Entries,
    EventFormulas,
    Free,
    Histograms,
    McStatisticsRule,
    ParameterSection,
    PoiSection,
    Prune,
    SampleSection,
    SourceSection,
    Trees,
    Uncertainty,
)
from limitflow.formats.point_names import coordinate, point_name
from limitflow.foundation.errors import suggest
from limitflow.foundation.patterns import is_wildcard, matches, most_specific_first
from limitflow.foundation.problems import some
from limitflow.foundation.yaml_files import OneOrMore, Place, as_list, problem_at
from limitflow.model.formula_words import names_in
from limitflow.model.shapes.named import NAMES
from limitflow.model.specification import WINDOW

#: A signal point: the text that stands for each axis in histogram names. Empty for backgrounds.
Coordinates: TypeAlias = dict[str, str]

Entry = TypeVar("Entry")

MC_STATISTICS = "MC statistics"
MASS = "mass"


def for_channel(entries: Mapping[str, Entry], channel: str, default: Entry | None = None) -> Entry:
    """Return the entry whose key fits a channel best."""
    found = next((entries[key] for key in most_specific_first(entries) if matches(channel, [key])), default)
    assert found is not None
    return found


class HistogramAnalysis(EventFormulas):
    histograms: Histograms = Field(default_factory=Histograms)
    trees: Trees = Field(default_factory=Trees)
    bins: Bins | None = None
    channels: dict[str, ChannelSection] = Field(min_length=1)
    data: SourceSection = Field(default_factory=SourceSection)
    signal: dict[str, SampleSection] = Field(default={})
    backgrounds: dict[str, SampleSection] = Field(default={})
    masses: Masses = Field(default=[])
    simulated_masses: Masses = Field(default=[])
    points: list[Coordinates] = Field(default=[])
    poi: OneOrMore[PoiSection] = Field(default=[])
    parameters: dict[str, ParameterSection] = Field(default={})
    free: dict[str, Free] = Field(default={})
    uncertainties: dict[str, Entries] = Field(default={})
    mc_statistics: McStatisticsRule = Field(default_factory=McStatisticsRule)
    prune: Prune = Field(default_factory=Prune)
    negative_bins: Literal["keep", "zero"] = "keep"

    @field_validator("channels", "signal", "backgrounds", "parameters", mode="before")
    @classmethod
    def _names_alone(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        entries: dict[str, Any] = {}
        for item in as_list(given):
            for name, settings in item.items() if isinstance(item, dict) else [(str(item), None)]:
                if name in entries or "," in name:
                    raise ValueError(f"list '{name}' as separate names, each once, as in [a, b].")
                entries[name] = settings
        return entries

    @cached_property
    def samples(self) -> dict[str, SampleSection]:
        return self.signal | self.backgrounds

    @cached_property
    def pois(self) -> dict[str, PoiSection]:
        """Those of analysis.yaml, or else `mu` if a signal needs it. Unfolding adds its own."""
        is_needed = any(not own.unfold for own in self.signal.values())
        return {own.name: own for own in self.poi or [PoiSection()] * is_needed}

    @cached_property
    def all_parameters(self) -> dict[str, ParameterSection]:
        """`parameters`, with one for each channel where a name has {channel} in it."""
        return {
            key.replace("{channel}", name): own
            for key, own in self.parameters.items()
            for name in self.channels
        }

    def lacks(self, name: str, key: Literal["start", "range"]) -> bool:
        """Say whether a name is that of a free parameter to which nobody gave this."""
        own, poi = self.all_parameters.get(name), self.pois.get(name)
        if own is None and (poi is None or name not in self.in_shapes):
            return False
        own = own or ParameterSection()
        return not (
            own.constraint
            or own.fixed
            or getattr(own, key) is not None
            or (poi and key in poi.model_fields_set)
        )

    @cached_property
    def in_shapes(self) -> set[str]:
        shapes = (
            shape.function for own in self.samples.values() for each in own.shape.values() for shape in each
        )
        texts = [*shapes, *(text for own in self.samples.values() for text in own.transfer.values())]
        return {
            name
            for text in texts
            for channel in self.channels
            for name in names_in(text.replace("{channel}", channel))
        }

    def shape_in(self, channel: str, sample: str) -> bool:
        """Say whether a sample is a function in this channel."""
        own = self.samples[sample]
        return matches(channel, own.shape) and matches(channel, own.channels)

    def has_histograms(self, channel: str, sample: str) -> bool:
        """A function has some only if it is a signal that is fitted to them."""
        if not self.shape_in(channel, sample):
            return True
        own = self.samples[sample]
        is_bare = for_channel(own.shape, channel)[0].function in NAMES
        return sample in self.signal and (is_bare or bool(own.from_simulation))

    def is_from_trees(self, channel: str) -> bool:
        return bool(self.channels[channel].observable or self.observable)

    @cached_property
    def declared(self) -> set[str]:
        """The names that formulas may use."""
        interpolated = (name for sample in self.samples.values() for name in sample.interpolate)
        return {*self.pois, *self.all_parameters, *self.free, *interpolated}

    @cached_property
    def common_poi(self) -> str | None:
        """The POI that scales every signal without a strength: the one that has no other job."""
        used = {
            name for own in self.samples.values() for text in own.strength.values() for name in names_in(text)
        }
        used |= {
            name for own in self.samples.values() for text in own.total.values() for name in names_in(text)
        }
        used |= self.in_shapes | ({MASS} if self.simulated_masses and not self.masses else set())
        used |= {*self.free, *(name for own in self.samples.values() for name in own.interpolate)}
        used |= {*self.parameters} if any(own.coefficients for own in self.samples.values()) else set()
        idle = [name for name in self.pois if name not in used]
        if len(idle) > 1:
            raise problem_at(
                ("poi",), f"nothing says what {some(idle)} scale. Give each signal a `strength`."
            )
        return idle[0] if idle else None

    def strength_of(self, channel: str, sample: str) -> str | None:
        own = self.samples[sample]
        if strength := for_channel(own.strength, channel, ""):
            return strength
        return self.common_poi if sample in self.signal and not (own.unfold or own.strength) else None

    @cached_property
    def signal_points(self) -> dict[str, Coordinates]:
        """The signal points by name, in the order given."""
        return {point_name(point): point for point in self._listed_points()}

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(next(iter(self.signal_points.values()), ()))

    @property
    def simulated_points(self) -> list[Coordinates]:
        """The points whose histograms are read. A signal without axes is one point."""
        return [{"mass": mass} for mass in self.simulated_masses] or self._listed_points() or [{}]

    @property
    def blind_channels(self) -> tuple[str, ...]:
        return tuple(name + WINDOW * bool(own.window) for name, own in self.channels.items() if own.blind)

    @property
    def labels(self) -> dict[str, str]:
        """What figures show in place of the names of channels, samples and parameters."""
        effects = [(place[1], effect) for place, effect in self.effects()]
        named: list[tuple[str, Any]] = [*self.channels.items(), *self.samples.items(), *effects]
        return {name: entry.label for name, entry in named if entry.label}

    def channel_ids(self, channel: str) -> list[str]:
        return self.channels[channel].id or [channel]

    def acts_on(self, effect: EffectSection, channel: str, sample: str) -> bool:
        chosen = effect.samples
        group = "signal" if sample in self.signal else "backgrounds"
        return matches(channel, effect.channels) and (
            chosen is None or matches(sample, chosen) or (group in chosen and group not in self.samples)
        )

    def effects(self) -> Iterator[tuple[tuple[str, str] | tuple[str, str, int], EffectSection]]:
        """Yield the free factors and the uncertainties, each with its place in the file."""
        for key, free in self.free.items():
            yield ("free", key), free
        for key, entries in self.uncertainties.items():
            for index, entry in enumerate(entries):
                yield ("uncertainties", key, index), entry

    def in_mc_statistics(self, sample: str) -> bool:
        return self.mc_statistics.enabled and self.samples[sample].mc_statistics

    def needs_errors(self, sample: str) -> bool:
        axes = (own.axis_settings(0) for own in self.channels.values())
        is_used = self.samples[sample].shape or any(isinstance(own.rebin, AutoBins) for own in axes)
        return self.in_mc_statistics(sample) or self._has_errors_per_bin or bool(is_used)

    @cached_property
    def _has_errors_per_bin(self) -> bool:
        return any(entry.per_bin == "errors" for entries in self.uncertainties.values() for entry in entries)

    def uncertainties_on(self, channel: str, sample: str) -> list[tuple[str, Uncertainty]]:
        """Return the entries that select a sample, each with its key, the most specific key first."""
        return [
            (key, entry)
            for key in most_specific_first(self.uncertainties)
            for entry in self.uncertainties[key]
            if self.acts_on(entry, channel, sample)
            and (self.samples[sample].simulated or not entry.has_shape or sample in (entry.samples or ()))
        ]

    def categories(self, parameters: Iterable[str]) -> dict[str, list[str]]:
        """Group a model's parameter names by their `category`. Those without one are left out."""
        by_pattern = {"staterror_*": MC_STATISTICS}
        for (_, key, *_), effect in self.effects():
            if effect.category:
                pattern = re.sub(r"\{\w+\}", "*", key)
                suffixed = isinstance(effect, Uncertainty) and effect.per_bin is not None
                by_pattern[pattern + "_*" if suffixed and pattern.count("*") < 2 else pattern] = (
                    effect.category
                )
        patterns = sorted(most_specific_first(by_pattern), key=lambda pattern: pattern != "staterror_*")
        groups: dict[str, list[str]] = {}
        for parameter in parameters:
            name = re.sub(r"\[\d+\]$", "", parameter)
            found = next((pattern for pattern in patterns if matches(name, [pattern])), None)
            named_elsewhere = name != found and (name in self.uncertainties or name in self.free)
            if found and name not in self.pois and not named_elsewhere:
                groups.setdefault(by_pattern[found], []).append(parameter)
        return groups

    def _listed_points(self) -> list[Coordinates]:
        in_order = [{axis: point[axis] for axis in self.points[0]} for point in self.points]
        return in_order or [{"mass": mass} for mass in self.masses]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        key = "points" if self.points else "masses"
        if self.points and (self.masses or self.simulated_masses):
            raise problem_at(("points",), "`points` takes the place of masses. Give one or the other.")
        for index, point in enumerate(self.points):
            if set(point) != set(self.points[0]) or not all(
                re.fullmatch(r"\w+", axis, re.A) for axis in point
            ):
                raise problem_at((key, index), "give every point the same axes, named by letters and digits.")
        for name, count in Counter(map(point_name, self._listed_points())).items():
            if count > 1:
                raise problem_at((key,), f"the point {name} is listed {count} times. Keep one.")
        simulated = [float(coordinate(mass)) for mass in self.simulated_masses]
        are_shapes = all(own.shape for own in self.signal.values())
        if MASS in self.declared and self.masses and MASS in self.in_shapes:
            raise problem_at(("masses",), "`mass` is a parameter too. Keep it or the list of masses.")
        if simulated and not (are_shapes and (len(simulated) == 1 or MASS in self.declared)):
            wanted = [float(coordinate(mass)) for mass in self.masses]
            if not wanted or min(wanted) < min(simulated) or max(wanted) > max(simulated):
                problem = f"list masses from {min(simulated):g} to {max(simulated):g}, the simulated range."
                raise problem_at(("masses",), problem)
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in self.signal.keys() & self.backgrounds.keys():
            raise problem_at(("backgrounds", name), "this is also the name of a signal. Rename one.")
        self._check_source(("data",), self.data)
        for name, sample in self.samples.items():
            self._check_source(("signal" if name in self.signal else "backgrounds", name), sample)
        for place, effect in self.effects():
            _check_selection((*place, "channels"), effect.channels, self.channels)
            _check_selection(
                (*place, "samples"), effect.samples or [], [*self.samples, "signal", "backgrounds"]
            )
            key = place[1]
            if key in self.uncertainties and key in self.declared:
                raise problem_at(
                    place, "a free factor, a POI or a parameter already has this name. Rename one."
                )
            if is_wildcard(key) and not _picks_up_shapes(effect):
                raise problem_at(place, "a name with * or ? only picks up shapes. Name this one in full.")
            if isinstance(effect, Uncertainty) and effect.luminosity and (key, place[-1]) != ("lumi", 0):
                raise problem_at(place, "pyhf has one luminosity, named `lumi`. Make any other a rate.")
        return self

    @model_validator(mode="after")
    def _check_strengths(self) -> Self:
        if not self.samples:
            raise problem_at((), "there are no samples. List `backgrounds`, and any `signal`.")
        for name in self.parameters.keys() & self.free.keys():
            raise problem_at(("parameters", name), "this is also a free factor. Keep one.")
        for name, own in self.samples.items():
            place = ("signal" if name in self.signal else "backgrounds", name)
            _check_selection((*place, "strength"), list(own.strength), self.channels)
            for used in (used for text in own.strength.values() for used in names_in(text)):
                if used not in self.declared and used not in self.uncertainties:
                    remedy = f"Declare it under `parameters`. {suggest(used, sorted(self.declared))}"
                    raise problem_at((*place, "strength"), f"'{used}' is not declared. {remedy}")
            if own.unfold and (name not in self.signal or self.signal_points):
                raise problem_at((*place, "unfold"), "only a signal without masses can be unfolded. Move it.")
            by_factor = any(
                self.acts_on(free, channel, name)
                for key, free in self.free.items()
                if key in self.pois
                for channel in self.channels
            )
            self._check_shape(place, name, own)
            is_scaled = (
                own.shape or own.strength or own.coefficients or own.interpolate or own.unfold or by_factor
            )
            if self.common_poi is None and name in self.signal and not is_scaled:
                raise problem_at(place, "no POI scales this signal. Give it a `strength`, or 1 to hold it.")
        return self

    def _check_shape(self, place: Place, name: str, own: SampleSection) -> None:
        for key, entries in (("shape", own.shape), ("yield", own.total), ("transfer", own.transfer)):
            _check_selection((*place, key), list(entries), self.channels)
        shapes = [shape for each in own.shape.values() for shape in each]
        if name in self.signal and (
            len(shapes) > len(own.shape) or any(shape.order == "auto" for shape in shapes)
        ):
            raise problem_at(
                (*place, "shape"), "only a background has an envelope or an F-test. Give one shape."
            )
        if name not in self.signal and own.from_simulation:
            raise problem_at(
                (*place, "from_simulation"), "only a signal is fitted to its simulation. Remove it."
            )
        for fitted in own.from_simulation:
            if fitted in self.declared or not any(fitted in names_in(shape.function) for shape in shapes):
                raise problem_at(
                    (*place, "from_simulation"), f"'{fitted}' must be in the shape, and no parameter."
                )
        if own.shape and own.normalise is not None:
            raise problem_at((*place, "normalise"), "a shape has a `yield` instead. Write that.")

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        for name, own in self.channels.items():
            if self.is_from_trees(name) != bool(own.bins or (self.bins and self.is_from_trees(name))):
                raise problem_at(
                    ("channels", name), "a channel from trees needs `observable` and `bins`. Give both."
                )
            if (own.select or own.weight) and not self.is_from_trees(name):
                raise problem_at(("channels", name), "`select` and `weight` need an `observable`. Add one.")
            if own.window and name + WINDOW in self.channels:
                raise problem_at(
                    ("channels", name + WINDOW), f"the blind window of {name} gets this name. Rename it."
                )
        entries = (self.data, *self.samples.values())
        is_meant = self.trees.file or self.select or self.weight or any(own.is_of_events for own in entries)
        if is_meant and not any(map(self.is_from_trees, self.channels)):
            raise problem_at(
                ("channels",), "trees are described, but no channel has an `observable`. Add one."
            )
        return self

    def _check_source(self, place: Place, source: SourceSection) -> None:
        known = [*self.channels, *(name for channel in self.channels.values() for name in channel.id)]
        _check_selection((*place, "channels"), source.channels, known)
        for index, part in enumerate(source.sum):
            self._check_source((*place, "sum", index), part)


def _picks_up_shapes(effect: EffectSection) -> bool:
    if not isinstance(effect, Uncertainty) or effect.rate or effect.alternative:
        return False
    by_name = all(isinstance(side, str) and "{name}" in side for side in (effect.up, effect.down) if side)
    return effect.ignore or (effect.has_shape and by_name)


def _check_selection(place: Place, selection: list[str], known: Iterable[str]) -> None:
    for pattern in selection:
        if not any(matches(name, [pattern]) for name in known):
            raise problem_at(place, f"nothing is named '{pattern}'. {suggest(pattern, known)}")
