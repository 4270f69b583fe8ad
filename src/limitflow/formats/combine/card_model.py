"""A parsed datacard and its histograms as one model."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

import numpy as np

from limitflow.formats.combine.auto_mc_stats import add_mc_statistics
from limitflow.formats.combine.card import Column, Effect, Nuisance, Shapes
from limitflow.formats.combine.parameters import CardParameters
from limitflow.formats.combine.physics_model import PhysicsModel
from limitflow.formats.combine.processes import Process
from limitflow.formats.combine.shapes import DATA, ShapeFinder
from limitflow.formats.root.histogram_files import Histogram
from limitflow.formats.translation import Translation, binning_of, note_flow
from limitflow.foundation.errors import InputError
from limitflow.model.edits import with_settings_in_use
from limitflow.model.formula_words import spelled
from limitflow.model.specification import Channel, Parameter, Poi, Specification
from limitflow.model.template_modifiers import whole_counts

#: The rate of a process that has only the weight of a gmN.
_NO_EVENTS = 1e-6


class CardModel:
    """Builds the model for one value of $MASS. Problems go to `translation`."""

    def __init__(
        self,
        finder: ShapeFinder,
        physics: PhysicsModel,
        translation: Translation,
        *,
        rates_from_histograms: bool,
        blind: Collection[str],
    ) -> None:
        self.card, self.finder, self.physics, self.translation = finder.card, finder, physics, translation
        self.rates_from_histograms, self.blind = rates_from_histograms, blind
        mass = finder.keywords.get("MASS")
        self.parameters = CardParameters(self.card, physics, float(mass) if mass else None, translation)
        self.processes: dict[Column, Process] = {}
        self.binning: dict[str, Histogram] = {}  # the first histogram of each channel
        self.observed: dict[str, list[float]] = {}

    def specification(self) -> Specification:
        for channel in self.card.channels:
            self._add_observation(channel)
        weighted = {column for line in self.card.nuisances if line.kind == "gmN" for column in line.effects}
        for column in self.card.columns:
            if (column.rate != 0 or column in weighted) and self.physics.scales.get(column) != "0":
                self._add_process(column)
        for line in self.card.nuisances:
            for column, effect in line.effects.items():
                try:  # this is the innermost loop, where `catching` would cost more than the work
                    if column in self.processes:
                        self._add_effect(line, effect, self.processes[column])
                except InputError as error:
                    self.translation.error(line.place, str(error))
        by_channel: dict[str, list[Process]] = {channel: [] for channel in self.card.channels}
        for column, process in self.processes.items():
            by_channel[column.channel].append(process)
            self.observed.setdefault(column.channel, [0.0] * process.contents.size)  # if it is blind
        self._add_factors()
        self.translation.raise_errors()
        channels = [self._channel(name, processes) for name, processes in by_channel.items() if processes]
        return self._finished(channels)

    def _channel(self, name: str, processes: list[Process]) -> Channel:
        if (rule := processes[0].rule) and rule.threshold >= 0:
            factors = [own.scale * math.prod(map(self.parameters.start, own.factors)) for own in processes]
            add_mc_statistics(f"prop_bin{name}", processes, rule, np.array(factors))
            for process in processes:
                if process.histogram and process.histogram.sumw2 is None:
                    self.translation.note("Without Sumw2, errors are roots of yields", str(process.column))
        widest = max((own.values.size for own in self.binning.values()), default=0)
        for process in processes:
            process.is_padded = process.contents.size < widest
        binning = binning_of(self.binning[name]) if name in self.binning else None
        return Channel(name, [process.sample() for process in processes], self.observed[name], binning)

    def _finished(self, channels: list[Channel]) -> Specification:
        pois = [Poi(name) for name in self.physics.pois]
        model = with_settings_in_use(Specification(channels, pois, self.parameters.settings))
        for name in sorted(self.card.names - model.parameters.keys()):
            self.translation.note("These change no yield, in Combine either, and get no parameter", name)
        real = {name for name, own in model.parameters.items() if not own.formula}
        groups = {name: sorted(own.keys() & real) for name, own in self.card.groups.items()}
        statistics = (own.mc_statistics.name for own in self.processes.values() if own.mc_statistics)
        groups.setdefault("autoMCStats", sorted(set(statistics)))
        return replace(model, groups={name: members for name, members in groups.items() if members})

    def _add_observation(self, channel: str) -> None:
        stated = self.card.observed.get(channel, -1)
        place = self.card.places.get("observation", "")
        if not any(column.rate for column in self.card.channels[channel]):
            message = f"every rate in '{channel}' is 0"
            self.translation.error(self.card.places["rate"], message, "Remove the channel, or fill it.")
        if channel in self.blind:
            return
        if (line := self.finder.line(channel, DATA)) is None:
            self.observed[channel] = [stated]
            if stated < 0:
                message = f"'{channel}' has no observed count, and no histogram to take it from"
                self.translation.error(
                    place, message, f"Give it on the `observation` line, or --blind {channel}."
                )
            return
        with self.translation.catching(line.place):
            counts = self._read(line, channel, DATA).values
            self.observed[channel] = whole_counts(counts).tolist()
            if stated != -1 and not math.isclose(counts.sum(), stated, rel_tol=0.005, abs_tol=0.01):
                message = f"'{channel}' observes {stated:g}, but its histogram holds {counts.sum():g}"
                self.translation.error(place, message, "Correct it, or write -1 to take the histogram's.")

    def _read(self, line: Shapes, channel: str, process: str, variation: str = "") -> Histogram:
        histogram = self.finder.read(line, channel, process, variation)
        histogram.check_same_bins(self.binning.setdefault(channel, histogram))
        if not variation:
            note_flow(histogram, self.translation)
        return histogram

    def _add_process(self, column: Column) -> None:
        channel, place = column.channel, self.card.places["rate"]
        line = self.finder.line(channel, column.process)
        if line is None:
            if column.rate == -1 or len(self.observed.get(channel, ())) > 1:
                message = f"{column} needs a histogram, but no `shapes` line gives one"
                return self.translation.error(place, message, "Add that line.")
            self.processes[column] = Process(column, None, column.rate or _NO_EVENTS)
            return None
        with self.translation.catching(line.place):
            histogram, rule = self._read(line, channel, column.process), self.card.mc_statistics.get(channel)
            is_count = channel not in self.blind and self.finder.line(channel, DATA) is None
            if is_count and histogram.values.size > 1:
                raise InputError(f"'{channel}' has shapes, but none for {DATA}. Add a `shapes` line.")
            scale = self._scale(column, histogram, rescales=rule is None)
            self.processes[column] = Process(column, histogram, scale, rule)
            if histogram.values.min() < 0:
                self.translation.note("Negative bins are set to zero, as in Combine", str(column))
        return None

    def _scale(self, column: Column, histogram: Histogram, *, rescales: bool) -> float:
        """Return the factor that takes a histogram to its rate, within Combine's tolerance of 1%."""
        total = float(histogram.values.sum())
        if total < 0:
            raise InputError(f"{histogram.origin} has a negative total. Add it to another process.")
        if column.rate in (-1, 0):
            return 1.0
        agrees = abs(total - column.rate) <= 0.01 * max(1, column.rate)
        if not agrees and self.rates_from_histograms:
            self.translation.note("The histogram's total replaces the `rate` line for", str(column))
        elif not agrees:
            self.translation.error(
                self.card.places["rate"],
                f"{column} has the rate {column.rate:g}, but {histogram.origin} holds {total:g}",
                "Correct the rate, write -1, or give --rates-from-histograms "
                "(in analysis.yaml: rates_from_histograms: true).",
            )
        return column.rate / total if rescales and total > 0 and not self.rates_from_histograms else 1.0

    def _add_effect(self, line: Nuisance, effect: Effect, process: Process) -> None:
        if line.kind in ("lnN", "lnU"):
            process.add_rate(line.name, *effect.sides)
        elif line.kind == "gmN":
            self._add_gamma(line, effect.value, process)
        elif line.kind == "gmM":
            process.factors.append(line.name)
        elif line.kind in ("trG", "unif"):
            process.factors.append(self._formula(f"1 + {effect.value!r} * {spelled(line.name)}"))
        else:
            self._add_shape(line, effect, process)

    def _add_shape(self, line: Nuisance, effect: Effect, process: Process) -> None:
        where, sides = (process.column.channel, process.column.process), ("Down", "Up")
        shapes, names = self.finder.line(*where), [effect.template + side for side in sides]
        if "?" in line.kind and not (shapes and any(self.finder.has(shapes, *where, name) for name in names)):
            process.add_rate(line.name, *effect.sides)
        elif shapes is None:
            self.translation.note(
                "As in Combine, a shape does nothing to a count without histograms", line.name
            )
        elif effect.down is not None:
            raise InputError(f"{process.column} has templates, so its entry is one number. Correct it.")
        elif process.contents.sum() > 0.0:
            down, up = (self._read(shapes, *where, name).values for name in names)
            process.add_shape(line.name, down, up, effect.value, is_logarithmic="N" in line.kind)

    def _add_gamma(self, line: Nuisance, weight: float, process: Process) -> None:
        """The yield becomes the weight times the parameter, which is a number of events."""
        (events,), total = line.arguments, float(process.contents.sum())
        rate = total * process.scale
        if any(
            own is not line and own.kind == "gmN" and process.column in own.effects
            for own in self.card.nuisances
        ):
            raise InputError(f"{process.column} has a second gmN. Remove one.")
        if total <= 0.0 or abs(weight * events - rate) > max(0.05 * max(rate, 1.0), weight):
            raise InputError(
                f"{events:g} events of weight {weight:g} do not give the rate {rate:g} of {process.column}. "
                "Correct one of them."
            )
        process.scale = 1.0 / max(events, 1.0) if process.rule else weight / total
        process.factors.append(line.name)

    def _add_factors(self) -> None:
        """Add the signal strengths and the rateParams."""
        varied = set(chain.from_iterable((*own.rates, *own.shapes) for own in self.processes.values()))
        for column, process in self.processes.items():
            scale = [self.physics.scales[column]] if column in self.physics.scales else []
            rate_params = self.card.rate_params.get((column.channel, column.process), ())
            counts = Counter([*scale, *(name for name, _ in rate_params), *process.factors])
            process.factors = []
            for name, power in counts.items():
                if name not in self.parameters.settings:
                    self.translation.error(
                        "--map", f"'{name}' is not defined", f"Write it like {name}[1,0,5]."
                    )
                elif power > 1:
                    self.translation.note("As in Combine, a factor that is given twice acts twice", name)
                is_plain = power == 1 and name not in varied  # a variation's name cannot also be a factor's
                process.factors.append(name if is_plain else self._formula(f"{spelled(name)}**{power}"))

    def _formula(self, formula: str) -> str:
        """Define a factor that is named by its own formula."""
        self.parameters.define(formula, Parameter(formula=formula))
        return formula
