"""A parsed datacard and its histograms as one model."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

import numpy as np

from limitflow.formats.combine import auto_mc_stats, factors
from limitflow.formats.combine.card import Column, Effect, RateParam, Shapes
from limitflow.formats.combine.processes import Process
from limitflow.formats.combine.shapes import DATA, ShapeFinder
from limitflow.formats.root.histogram_files import Histogram
from limitflow.formats.translation import Translation, binning_of, note_flow
from limitflow.foundation.errors import InputError
from limitflow.model.modifiers import Modifier, Normfactor
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification, modifier_names
from limitflow.model.template_modifiers import whole_counts

POI = "r"


class CardModel:
    """Builds the model for one value of $MASS. Problems go to `translation`."""

    def __init__(
        self,
        finder: ShapeFinder,
        translation: Translation,
        *,
        rates_from_histograms: bool,
        blind: Collection[str],
    ) -> None:
        self.card, self.finder, self.translation = finder.card, finder, translation
        self.rates_from_histograms, self.blind = rates_from_histograms, blind
        self.processes: dict[Column, Process] = {}
        self.binning: dict[str, Histogram] = {}  # the first histogram of each channel
        self.observed: dict[str, list[float]] = {}
        self.settings = {POI: Parameter(inits=[1.0], bounds=[[0.0, 20.0]])}
        self.controls: dict[str, list[Sample]] = {}

    def specification(self) -> Specification:
        for channel in self.card.channels:
            self._add_observation(channel)
        weighted = {effect.column for effect in self.card.effects if effect.kind == "gmN"}
        for column in self.card.columns:
            if column.rate != 0 or column in weighted:
                self._add_process(column)
        self._add_effects()
        self._add_rate_params()
        channels: dict[str, list[Process]] = {channel: [] for channel in self.card.channels}
        for column, process in self.processes.items():
            channels[column.channel].append(process)
            self.observed.setdefault(column.channel, [0.0] * process.raw.size)  # if it is blind
        self.translation.raise_errors()

        self._add_mc_statistics(channels)
        for name in self.card.frozen & self.settings.keys():
            self.settings[name] = replace(self.settings[name], fixed=True)
        samples = {channel: [process.sample() for process in listed] for channel, listed in channels.items()}
        samples.update(self.controls)
        used = modifier_names(chain(*samples.values()))
        for name in sorted(self.card.names - used):
            self.translation.note("These change no yield, in Combine either, and get no parameter", name)
        binning = {channel: binning_of(histogram) for channel, histogram in self.binning.items()}
        return Specification(
            [Channel(name, own, self.observed[name], binning.get(name)) for name, own in samples.items()],
            [Poi(POI)],
            {name: setting for name, setting in self.settings.items() if name in used},
            groups={
                name: kept for name, own in self.card.groups.items() if (kept := sorted(own.keys() & used))
            },
        )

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
            self.processes[column] = Process(column, None, np.ones(1), column.rate, keeps_total=True)
        else:
            with self.translation.catching(line.place):
                histogram = self._read(line, channel, column.process)
                is_count = channel not in self.blind and self.finder.line(channel, DATA) is None
                if is_count and histogram.values.size > 1:
                    raise InputError(f"'{channel}' has shapes, but none for {DATA}. Add a `shapes` line.")
                keeps_total = channel not in self.card.mc_statistics
                scale = self._scale(column, histogram, rescales=keeps_total)
                self.processes[column] = Process(column, histogram, histogram.values, scale, keeps_total)
                if histogram.values.min() < 0:
                    self.translation.note("Negative bins are set to zero, as in Combine", str(column))
        if column.is_signal and column in self.processes:
            self.processes[column].factors.append(Normfactor(POI))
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

    def _add_effects(self) -> None:
        seen: dict[tuple[str, Column, bool], str] = {}
        gammas: dict[str, list[Effect]] = defaultdict(list)
        for effect in self.card.effects:
            if effect.column not in self.processes:
                continue
            with self.translation.catching(effect.place):
                key = "" if effect.kind == "gmN" else effect.name, effect.column, effect.kind[:5] == "shape"
                if key in seen:
                    what = f"'{effect.name}'" if key[0] else "a gmN"
                    raise InputError(f"{effect.column} has {what} on {seen[key]} already. Remove one.")
                seen[key] = effect.place
                if effect.kind == "gmN":
                    gammas[effect.name].append(effect)
                else:
                    for note in self._add_gaussian(effect, self.processes[effect.column]):
                        self.translation.note(note, effect.name)
        for effects in gammas.values():
            with self.translation.catching(effects[0].place):
                self._add_gamma(effects)

    def _add_gaussian(self, effect: Effect, process: Process) -> list[str]:
        where = effect.column.channel, effect.column.process
        line, names = self.finder.line(*where), (f"{effect.template}Down", f"{effect.template}Up")
        is_shape = effect.kind != "lnN"
        if effect.kind.endswith("?"):
            is_shape = line is not None and any(self.finder.has(line, *where, name) for name in names)
        if not is_shape:
            self.settings.setdefault(effect.name, Parameter(bounds=[[-7.0, 7.0]]))
            down = 1 / effect.value if effect.down is None else effect.down
            return process.add_rate(effect.name, down, effect.value)
        if line is None:
            raise InputError(f"{effect.column} has no histograms to vary. Use lnN, or add a `shapes` line.")
        if not process.raw.any():
            return []
        self.settings[effect.name] = Parameter(bounds=[[-4.0, 4.0]])
        rule = self.card.mc_statistics.get(effect.column.channel)
        below, above = (self._read(line, *where, name).values for name in names)
        return process.add_shape(effect, below, above, splits_rate=rule is None or rule.splits_rate)

    def _add_gamma(self, effects: list[Effect]) -> None:
        name, channel = effects[0].name, f"{effects[0].name}_control"
        if name in self.settings or channel in self.observed:
            raise InputError(f"'{name}' has another type too, or '{channel}' is a channel. Rename one.")
        processes = [self.processes[effect.column] for effect in effects]
        self.settings[name], control = factors.add_gamma(effects, processes)
        if control:
            self.controls[channel], self.observed[channel] = [control], [effects[0].events]
            self.translation.note(factors.CONTROL_NOTE, name)

    def _add_rate_params(self) -> None:
        by_name: dict[str, list[RateParam]] = defaultdict(list)
        for factor in self.card.rate_params:
            by_name[factor.name].append(factor)
        for name, lines in by_name.items():
            columns = dict.fromkeys(column for line in lines for column in line.columns)
            processes = [self.processes[column] for column in columns if column in self.processes]
            if len({(line.init, line.bounds) for line in lines}) > 1:
                self.translation.note("As in Combine, the first line gives the start and range of", name)
            if param := self.card.params.get(name):
                with self.translation.catching(param.place):
                    self.settings[name] = factors.add_constrained_factor(lines[0], param, processes)
                self.translation.note(factors.CONSTRAINED_NOTE, name)
            else:
                self.settings[name] = factors.add_free_factor(lines[0], processes, self.observed)

    def _add_mc_statistics(self, channels: dict[str, list[Process]]) -> None:
        rules = {
            name: rule
            for name, rule in self.card.mc_statistics.items()
            if name in self.binning and rule.threshold >= 0
        }
        exact = (
            sum(process.raw.size for name in rules for process in channels[name])
            <= auto_mc_stats.MOST_EXACT_CELLS
        )
        for channel in filter(rules.__contains__, channels):
            processes = channels[channel]
            weights = np.array([math.prod(map(self._start, process.factors)) for process in processes], float)
            self.settings.update(
                auto_mc_stats.add_mc_statistics(processes, rules[channel], weights, exact=exact)
            )
            self.translation.note(auto_mc_stats.NOTES[exact], channel)
            for process in processes:
                if process.histogram and process.histogram.sumw2 is None:
                    self.translation.note("Without Sumw2, errors are roots of yields", str(process.column))

    def _start(self, factor: Modifier) -> float:
        inits = self.settings[factor.name].inits
        return factor.start if inits is None else float(inits[0])
