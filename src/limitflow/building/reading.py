"""Read every sample's nominal histogram and variations, and add up their parts."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from limitflow.building.addresses import ANY, Address, Sources, Summand
from limitflow.building.config import Coordinates, HistogramAnalysis
from limitflow.building.labels import ChannelBins, MoreLabels
from limitflow.building.sections import SourceSection, Uncertainty
from limitflow.building.treatments import listing
from limitflow.building.trees.plan import FillPlan
from limitflow.building.unfolding import read_spectra, truth_slice
from limitflow.building.variations import Catalogue, Side, is_glued, sides, uses
from limitflow.formats.root.histogram_files import Histogram, MissingHistogram, RootFiles, without_flow
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.patterns import fill, is_wildcard
from limitflow.model.specification import Spectrum


@dataclass(frozen=True, slots=True)
class VariationInputs:
    up: Floats | None
    down: Floats | None
    settings: Uncertainty


@dataclass(frozen=True, slots=True)
class Template:
    """One sample in one channel. The arrays share one shape."""

    nominal: Floats
    variances: Floats
    variations: dict[str, VariationInputs]
    at_values: dict[float, Floats] = field(
        default_factory=dict
    )  # of the parameter that it is interpolated in
    slice_of: tuple[str, str] | None = None  # the sample that is unfolded, and the strength of this truth bin


@dataclass(frozen=True, slots=True)
class ChannelInputs:
    """One channel in the bins of the files, underflow and overflow included."""

    bins: Histogram  # any one of its histograms
    data: Floats | None  # None while blind
    backgrounds: dict[str, Template]
    signals: dict[str, list[Template]]  # for each of the simulated points


@dataclass(frozen=True, slots=True)
class Inputs:
    channels: dict[str, ChannelInputs]
    notes: tuple[str, ...]
    folder: Path
    spectra: dict[str, Spectrum]


def read_inputs(
    config: HistogramAnalysis,
    folder: Path,
    blind: Collection[str] = (),
    *,
    store: Path | None = None,
    in_memory: Mapping[Address, Histogram] | None = None,
) -> Inputs:
    """Read all that an analysis needs. The data of a blind channel are not touched.

    `store` is the folder with the histograms that have been filled from trees.
    """
    sources, unblinded = checked_sources(config, folder, blind)
    filled, warnings = FillPlan(sources, unblinded).histograms(store)
    with RootFiles() as files:
        for address, histogram in {**filled, **(in_memory or {})}.items():
            files.provide(*address, histogram)
        reader = _Reader(sources, files)
        channels = {name: reader.channel(name, blind=name not in unblinded) for name in config.channels}
    reader.check_shapes_found()
    reader.check_names_differ()
    return Inputs(channels, (*warnings, *reader.notes()), folder, reader.spectra)


def checked_sources(
    config: HistogramAnalysis, folder: Path, blind: Collection[str]
) -> tuple[Sources, list[str]]:
    """Return them with the channels whose data may be read."""
    for name in set(blind) - {*config.channels, *config.blind_channels}:
        raise InputError(f"There is no channel '{name}' to blind. {suggest(name, config.channels)}")
    sources = Sources(config, folder)
    unblinded = [name for name in config.channels if name not in (*blind, *config.blind_channels)]
    sources.check(unblinded)
    return sources, unblinded


@dataclass(frozen=True, slots=True)
class _Term:
    """A part of a sample at one point."""

    scale: float
    nominal: Address
    variations: dict[str, Address]  # by the text of {variation}
    glued: bool


class _Reader:
    def __init__(self, sources: Sources, files: RootFiles) -> None:
        self.sources, self.files, self.config = sources, files, sources.config
        self._catalogue = Catalogue(files)
        self._bins: dict[str, ChannelBins] = {}  # by channel
        self._used: set[Address] = set()
        self._used_entries: set[int] = set()
        self._found_names: dict[str, None] = {}  # by wildcards
        self._varied: dict[object, str] = {}  # the sample that each named variation stands for
        self._remarks: dict[str, list[str]] = {}
        self.spectra = read_spectra(self.config, sources.folder, files)
        self._slice: Callable[[Histogram], Histogram] | None = None  # while a truth bin is being read

    def channel(self, channel: str, *, blind: bool) -> ChannelInputs:
        while True:
            with suppress(MoreLabels):
                inputs = self._channel(channel, blind)
                self._bins[channel].check_complete()
                return inputs

    def _channel(self, channel: str, blind: bool) -> ChannelInputs:
        templates: dict[str, list[Template]] = {}
        for sample in (*self.config.backgrounds, *self.config.signal):
            if parts := self.sources.parts(channel, sample):
                is_unfolded = sample in self.spectra
                templates |= (
                    self._slices(channel, sample, parts)
                    if is_unfolded
                    else {sample: self._sample(channel, sample, parts)}
                )
        data = None if blind else self._data(channel)
        bins = self._bins[channel].reference if channel in self._bins else self._empty_bins(channel)
        nothing = np.zeros_like(bins.contents)
        for sample in (own for own in self.config.samples if self.config.shape_in(channel, own)):
            self._check_no_variation(channel, sample, is_fitted=sample in templates)
            templates.setdefault(sample, [Template(nothing, nothing, {})])
        return ChannelInputs(
            bins,
            data,
            backgrounds={name: own[0] for name, own in templates.items() if name in self.config.backgrounds},
            signals={name: own for name, own in templates.items() if name not in self.config.backgrounds},
        )

    def _empty_bins(self, channel: str) -> Histogram:
        """Return the bins of a blind channel that has nothing but shapes. Only its data can tell them."""
        if edges := self.config.is_from_trees(channel) and (
            self.config.channels[channel].bins or self.config.bins
        ):
            title = str(self.config.channels[channel].observable or self.config.observable)
            bins = Histogram(channel, np.zeros(len(edges) + 1), None, (np.array(edges),), (title,), (None,))
        else:
            with _about(f"The bins of channel '{channel}'", "Name its data with `data:`."):
                bins = self.files.read(*self.sources.address(self.sources.parts(channel, None)[0], {}))
        self._bins[channel] = ChannelBins(replace(bins, contents=np.zeros_like(bins.contents), sumw2=None))
        return self._bins[channel].reference

    def _check_no_variation(self, channel: str, sample: str, *, is_fitted: bool) -> None:
        for key, entry in self.config.uncertainties_on(channel, sample):
            if entry.has_shape and not is_fitted and sample in (entry.samples or ()):
                raise InputError(
                    f"uncertainties.{key}: '{sample}' is a function, and has no histograms to vary. Put a "
                    "parameter with a `constraint` into its shape."
                )

    def _slices(self, channel: str, sample: str, parts: list[Summand]) -> dict[str, list[Template]]:
        """Return a template for each truth bin, and for any events from outside the truth's range."""
        spectrum, unfolding, found = self.spectra[sample], self.config.signal[sample].unfold, {}
        assert unfolding is not None
        places = {f"{sample}_{i}": ([i], poi) for i, poi in enumerate(spectrum.pois, start=1)}
        for name, (bins, strength) in (places | {f"{sample}_outside": ([0, -1], "1")}).items():
            self._slice = partial(
                truth_slice, spectrum=spectrum, axis="xy".index(unfolding.truth_axis), bins=bins
            )
            try:
                (template,) = self._sample(channel, sample, parts)
            finally:
                self._slice = None
            if template.nominal.any():
                found[name] = [replace(template, slice_of=(sample, strength))]
        return found

    def check_shapes_found(self) -> None:
        for key, entries in self.config.uncertainties.items():
            for entry in entries:
                if entry.has_shape and id(entry) not in self._used_entries:
                    wanted = sides(entry, key, self.config.histograms)[0]
                    raise InputError(
                        f"uncertainties.{key}: none of its samples has a variation '{wanted}'. "
                        f"{suggest(str(wanted), sorted(set(self._catalogue.seen.values())))} Check the name, "
                        "{variation} in the pattern, and the endings `up` and `down` under `histograms`."
                    )

    def check_names_differ(self) -> None:
        """With mixed endings, such as `Up` and `_Up`, a wildcard would split one uncertainty in two."""
        for name in self._found_names:
            if (plain := re.sub(r"(__1|[_.-]+)$", "", name)) != name and plain in self._found_names:
                raise InputError(
                    f"A wildcard finds the uncertainties '{plain}' and '{name}', which look like one. "
                    "If they are, give the wildcard an entry for each pair of endings, as in "
                    f"`[{{shape: true}}, {{up: '{{name}}{name.removeprefix(plain)}Up', down: ...}}]`. "
                    f"If not, list '{name}' by its name."
                )

    def notes(self) -> tuple[str, ...]:
        unused = [text for address, text in self._catalogue.seen.items() if address not in self._used]
        remarks = self._remarks | {"No uncertainty uses these variations": unused}
        return tuple(f"{remark}: {listing(places)}." for remark, places in remarks.items() if places)

    def _data(self, channel: str) -> Floats:
        with _about(f"Data of channel '{channel}'", "Name the data with `data:`, or make the channel blind."):
            if not (parts := self.sources.parts(channel, None)):
                raise InputError("no part of `data` is in this channel. Add one, or make the channel blind.")
            return self._add(channel, [(part.scale, self.sources.address(part, {})) for part in parts])

    def _sample(self, channel: str, sample: str, parts: list[Summand]) -> list[Template]:
        remedy = "If the sample is absent from this channel, list its `channels`."
        with _about(f"Sample '{sample}' in channel '{channel}'", remedy):
            entries = [
                (fill(key, {"channel": channel, "sample": sample}), entry)
                for key, entry in self.config.uncertainties_on(channel, sample)
                if entry.has_shape or entry.ignore
            ]
            points = self.config.simulated_points if sample in self.config.signal else [{}]
            templates = [self._template(channel, sample, parts, entries, point) for point in points]
        names = [set(template.variations) for template in templates]
        for name in sorted(set.union(*names) - set.intersection(*names)):
            self._remark("These variations exist at only some signal points", f"{name} of {channel}/{sample}")
        return templates

    def _template(
        self,
        channel: str,
        sample: str,
        parts: list[Summand],
        entries: list[tuple[str, Uncertainty]],
        point: Coordinates,
    ) -> Template:
        terms = [self._term(part, point) for part in parts]
        nominal = self._add(channel, [(term.scale, term.nominal) for term in terms])
        factor = _normalisation(self.config.samples[sample].normalise, nominal)
        texts = {text: None for term in terms for text in term.variations}

        def read(side: Side) -> Floats | None:
            if isinstance(side, SourceSection):
                others = self.sources.parts(channel, sample, side)
                found = [(part.scale, self.sources.address(part, point)) for part in others]
                if found and (first := self._varied.setdefault((channel, *found), sample)) != sample:
                    raise InputError(
                        f"a variation, {found[0][1].histogram}, would stand for '{first}' too. "
                        "Name its `samples`."
                    )
            elif side is not None and side in texts:
                found = [(term.scale, term.variations.get(side, term.nominal)) for term in terms]
                if not all(side in term.variations for term in terms):
                    remark = "Parts of a sum that lack a variation stay nominal in it"
                    self._remark(remark, f"{side} of {channel}/{sample}")
            else:
                return None
            return factor * self._add(channel, found) if found else None

        variations: dict[str, VariationInputs] = {}
        settled: set[str] = set()  # by a more specific entry
        for key, entry, name in uses(entries, texts, self.config.histograms, terms[0].glued):
            both = sides(entry, name, self.config.histograms)
            if entry.ignore:
                self._used |= {at for term in terms for text, at in term.variations.items() if text in both}
            elif name not in settled:
                up, down = map(read, both)
                if up is None and down is None and not entry.samples:
                    continue
                _check_sides(name, VariationInputs(up, down, entry), both, texts)
                variations[name] = VariationInputs(up, down, entry)
                if is_wildcard(key):
                    self._found_names[name] = None
            elif not is_wildcard(key) and name in variations:
                raise InputError(f"uncertainties.{key} gives it two shapes. Narrow the `samples` of one.")
            self._used_entries.add(id(entry))
            settled.add(name)
        variances = [
            (term.scale * factor) ** 2 * self._variances(self._histogram(channel, term.nominal), sample)
            for term in terms
        ]
        sources = {
            value: own
            for each in self.config.samples[sample].interpolate.values()
            for value, own in each.items()
        }
        at_values = {value: own for value, source in sources.items() if (own := read(source)) is not None}
        return Template(factor * nominal, np.sum(variances, axis=0), variations, at_values)

    def _term(self, part: Summand, point: Coordinates) -> _Term:
        nominal, pattern = self.sources.address(part, point), self.sources.address(part, point, ANY)
        self.files.read(*nominal)  # A missing file is best reported under its nominal name.
        return _Term(part.scale, nominal, self._catalogue.find(pattern, nominal), is_glued(pattern))

    def _add(self, channel: str, terms: list[tuple[float, Address]]) -> Floats:
        scaled = []
        for scale, address in terms:
            self._used.add(address)
            scaled.append(scale * self._histogram(channel, address).contents)
        return sum(scaled[1:], start=scaled[0])

    def _histogram(self, channel: str, address: Address) -> Histogram:
        histogram = self.files.read(*address)
        histogram = self._slice(histogram) if self._slice else histogram
        if channel not in self._bins:
            self._bins[channel] = ChannelBins(histogram)
        return self._bins[channel].aligned(histogram)

    def _variances(self, histogram: Histogram, sample: str) -> Floats:
        if not self.config.needs_errors(sample):
            return np.zeros_like(histogram.contents)
        if histogram.sumw2 is not None:
            return histogram.checked_sumw2()
        counts = bool(np.all(histogram.contents == np.abs(np.rint(histogram.contents))))
        as_counts = "Histograms without Sumw2 hold whole numbers, which are taken as unweighted MC events"
        unknown = "Weighted histograms without Sumw2 have no known MC uncertainty, and get none"
        self._remark(as_counts if counts else unknown, sample)
        return histogram.contents * counts

    def _remark(self, remark: str, place: str) -> None:
        self._remarks.setdefault(remark, []).append(place)


def _normalisation(total: float | None, nominal: Floats) -> float:
    if total is None:
        return 1.0
    if (own := float(without_flow(nominal).sum())) <= 1e-100:
        raise InputError("its yield is not positive, so it cannot be normalised. Use `scale`.")
    return total / own


def _check_sides(
    name: str, variation: VariationInputs, both: tuple[Side, Side], found: Collection[str]
) -> None:
    missing = [side for side, own in zip(both, (variation.up, variation.down), strict=True) if own is None]
    if len(missing) > bool(variation.settings.one_sided or variation.settings.alternative):
        text = missing[0] if isinstance(missing[0], str) else name
        raise InputError(
            f"the uncertainty '{name}' has no variation '{text}'. {suggest(text, found)} If it has one side "
            "only, set `one_sided: mirror` or `one_sided: nominal`. If it has none, narrow its `samples`."
        )


@contextmanager
def _about(place: str, if_absent: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        remedy = f" {if_absent}" if isinstance(error, MissingHistogram) else ""
        raise InputError(f"{place}: {error}{remedy}") from error
