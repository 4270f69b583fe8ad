"""The model of each signal point. They all share the background samples."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from limitflow.building.binning import Rebinning, plan_bins
from limitflow.building.config import MASS, Coordinates, HistogramAnalysis
from limitflow.building.functions.backgrounds import settled
from limitflow.building.functions.samples import Function, Functions, Place
from limitflow.building.morphing import template_at
from limitflow.building.reading import ChannelInputs, Inputs, Template, read_inputs
from limitflow.building.samples import SampleBuilder
from limitflow.building.sections import FactorSection, ParameterSection
from limitflow.building.strengths import Strengths, declared_settings, regularisation
from limitflow.building.treatments import Ledger, Treatment, listing
from limitflow.building.windows import WindowPart, window_bins
from limitflow.formats.point_names import coordinate
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.patterns import fill
from limitflow.foundation.problems import Problems
from limitflow.model.assembly import assemble
from limitflow.model.edits import with_settings_in_use, without_settings
from limitflow.model.modifiers import FAR, Lumi
from limitflow.model.specification import Binning, Channel, Parameter, Poi, Sample, Specification
from limitflow.model.template_modifiers import whole_counts
from limitflow.study.regions import Study, built_study

_PYHF_BOUND = 10.0  # pyhf refuses a higher start, unless the workspace gives bounds
_EMPTY = 1e-10  # of a sample's total; some programs fill empty bins with a tiny number


@dataclass(frozen=True, slots=True)
class _BuiltChannel:
    background: Channel
    signals: dict[str, list[Sample]]  # by point
    settings: dict[
        str | None, dict[str, Parameter]
    ]  # of the functions: of the backgrounds, and of each point


def build_study(
    config: HistogramAnalysis, folder: Path, blind: Collection[str] = (), **reading: Any
) -> Study:
    """Read the histograms, whose paths are relative to `folder`, and refuse what a fit would refuse later.

    `blind` adds to the channels that are marked so. Their observation is the nominal background.
    `reading` has further options of `read_inputs`.
    """
    study = build_points(
        config, read_inputs(config, folder, blind, **reading), Ledger(), config.signal_points
    )
    (region,) = study.regions
    for point in region.points or [None]:
        problems = Problems(region.origin_of(point))
        assemble(region.specification(point, problems), problems)
    return study


def build_points(
    config: HistogramAnalysis, inputs: Inputs, ledger: Ledger, points: Mapping[str, Coordinates]
) -> Study:
    """Build the given points. With none, the signal is part of the one complete model."""
    strengths, functions, notes = (
        Strengths(config, inputs.folder),
        Functions(config, _declared(config, inputs)),
        list[str](),
    )
    channels = {
        part.background.name: part
        for name, own in inputs.channels.items()
        for part in _channel(strengths, functions, name, own, ledger, points, notes)
    }
    backgrounds = [own.background for own in channels.values()]
    shared = functions.declared | _parameters(config, {own.name: own.samples for own in backgrounds})
    shared |= strengths.settings | {
        key: own for each in channels.values() for key, own in each.settings[None].items()
    }
    if functions.shapes or functions.unknown:
        shared = settled(functions, backgrounds, shared)

    def model(point: str) -> Specification:
        signals = {name: own.signals[point] for name, own in channels.items()}
        whole = [replace(own, samples=[*own.samples, *signals[own.name]]) for own in backgrounds]
        settings = _parameters(config, signals) | shared
        settings |= {key: own for each in channels.values() for key, own in each.settings[point].items()}
        built = Specification(
            whole, list(map(Poi, pois)), settings, spectra=inputs.spectra, labels=config.labels
        )
        idle = settings.keys() - with_settings_in_use(built).parameters.keys() - config.all_parameters.keys()
        built = without_settings(built, idle & functions.unknown)  # of the orders that the F-test passed over
        return replace(built, groups=config.categories(built.modifiers()))

    pois = [*config.pois, *(poi for own in inputs.spectra.values() for poi in own.pois)]
    notes[:0] = [
        *ledger.sentences().values(),
        *_interpolation_note(config),
        *_ratio_notes(config),
        *inputs.notes,
    ]
    places = {name: {axis: coordinate(point[axis]) for axis in config.axes} for name, point in points.items()}
    models = {name or None: model(name) for name in points or [""]}
    return built_study(models, "analysis.yaml", [*notes, *functions.notes], places)


def _channel(
    strengths: Strengths,
    functions: Functions,
    name: str,
    inputs: ChannelInputs,
    ledger: Ledger,
    points: Mapping[str, Coordinates],
    notes: list[str],
) -> list[_BuiltChannel]:
    """Return the channel, or its sidebands and its blind window."""
    config = strengths.config
    settings = config.channels[name]
    if settings.window and inputs.data is not None:  # so that nothing below can see it
        hidden = np.pad(window_bins(name, settings.window, inputs.bins.edges), 1)
        inputs = replace(inputs, data=np.where(hidden, 0.0, inputs.data))
    rebin = plan_bins(name, settings, settings.flow or config.histograms.flow, inputs, ledger)
    signals = dict(_signal_templates(config, name, inputs, points))
    counts = None if inputs.data is None else rebin(inputs.data).ravel()
    templates = [*inputs.backgrounds.items(), *(item for own in signals.values() for item in own.items())]
    kept = _kept_bins(config, name, rebin, templates, counts, ledger)
    formulas: dict[str | None, dict[str, Parameter]] = {point: {} for point in (None, *signals)}

    def functions_of(point: str | None, simulated: Mapping[str, Sequence[Template]]) -> dict[str, Function]:
        places = (
            Place(name, own, rebin, points.get(point or "", {}), formulas[point])
            for own in simulated
            if own in config.samples
        )
        found = {
            own.sample: functions.of(own, simulated[own.sample], 0.0 if counts is None else counts.sum())
            for own in places
        }
        return {sample: own for sample, own in found.items() if own}

    builder = SampleBuilder(config, name, rebin, kept, ledger, strengths)
    backgrounds = builder.backgrounds(
        inputs.backgrounds, functions_of(None, dict.fromkeys(inputs.backgrounds, ()))
    )
    signal_samples = {
        point: builder.signals(own, functions_of(point, inputs.signals)) for point, own in signals.items()
    }
    everything = [*backgrounds, *(sample for own in signal_samples.values() for sample in own)]
    if negative := listing(sample.name for sample in everything if min(sample.nominal) < 0):
        notes.append(f"Negative bins are kept as they are: {name} ({negative}).")
    complete = len(kept) == np.prod([len(axis.edges) - 1 for axis in rebin.axes])
    binning = Binning(rebin.axes, settings.label or "", None if complete else tuple(kept.tolist()))
    channel = Channel(
        name, backgrounds, None if counts is None else _counts(name, counts[kept], notes), binning
    )
    if counts is None:  # the signals give the number of bins where there is no background
        channel = replace(replace(channel, samples=everything).blinded(), samples=backgrounds)
    built = _BuiltChannel(channel if settings.fit else channel.masked(), signal_samples, formulas)
    if not settings.window:
        return [built]
    inside = window_bins(name, settings.window, [np.array(axis.edges) for axis in rebin.axes])
    whole = dict(strengths.settings)
    return [
        _part(built, own, whole, strengths)
        for own in (WindowPart(~inside, is_window=False), WindowPart(inside, is_window=True))
    ]


def _part(
    whole: _BuiltChannel, part: WindowPart, shared: Mapping[str, Parameter], strengths: Strengths
) -> _BuiltChannel:
    samples: dict[str | None, Sequence[Sample]] = {None: whole.background.samples}
    samples.update(whole.signals.items())
    for own in samples.values():
        strengths.settings |= part.settings(own, shared)
    settings = {key: own | part.settings(samples[key], own) for key, own in whole.settings.items()}
    if part.suffix:  # the sidebands keep the plain names
        settings = {
            key: {name: each for name, each in own.items() if name.endswith(part.suffix)}
            for key, own in settings.items()
        }
    signals = {point: list(map(part.sample, own)) for point, own in whole.signals.items()}
    return _BuiltChannel(part.channel(whole.background), signals, settings)


def _signal_templates(
    config: HistogramAnalysis, name: str, inputs: ChannelInputs, points: Mapping[str, Coordinates]
) -> Iterator[tuple[str, dict[str, Template]]]:
    shapes = {
        sample: own[0]
        for sample, own in inputs.signals.items()
        if sample in config.signal and config.shape_in(name, sample)
    }
    templates = {sample: own for sample, own in inputs.signals.items() if sample not in shapes}
    if not (config.simulated_masses and templates):
        order = {point: index for index, point in enumerate(config.signal_points or [""])}
        for point in points or [""]:
            yield point, {sample: own[order[point]] for sample, own in templates.items()} | shapes
        return
    if inputs.signals and len(inputs.bins.edges) > 1:
        raise InputError(
            f"Channel '{name}' has several axes, and signals are interpolated along one only. "
            "Drop `simulated_masses`, and list the simulated ones under `masses`."
        )
    masses, edges = [float(coordinate(mass)) for mass in config.simulated_masses], inputs.bins.edges[0]
    for point, coordinates in points.items():
        mass = float(coordinate(coordinates["mass"]))
        yield (
            point,
            {sample: template_at(mass, masses, own, edges) for sample, own in templates.items()} | shapes,
        )


def _kept_bins(
    config: HistogramAnalysis,
    name: str,
    rebin: Rebinning,
    templates: list[tuple[str, Template]],
    counts: Floats | None,
    ledger: Ledger,
) -> Ints:
    """Leave out the bins of a TH2 or TH3 that hold nothing, unless per-bin factors count on their order."""
    filled = np.zeros(rebin(templates[0][1].nominal).size, dtype=bool)
    aligned = any(
        free.per_bin and config.acts_on(free, name, sample)
        for free in config.free.values()
        for sample, _ in templates
    )
    if len(rebin.axes) == 1 or aligned:
        return np.arange(filled.size)
    for _, template in templates:
        sides = [
            side for own in template.variations.values() for side in (own.up, own.down) if side is not None
        ]
        sizes = [np.abs(rebin(contents)).ravel() for contents in (template.nominal, *sides)]
        sizes.append(np.sqrt(rebin(template.variances)).ravel())
        filled |= np.max(sizes, axis=0) > _EMPTY * sizes[0].sum()
    if counts is not None:
        filled |= counts != 0
    summary = f"{np.sum(~filled)} of {filled.size}"
    dropped = filled.any() and not filled.all() and ledger.allows(Treatment.EMPTY_DROPPED, name, summary)
    return np.flatnonzero(filled) if dropped else np.arange(filled.size)


def _counts(name: str, counts: Floats, notes: list[str]) -> Floats:
    counts = whole_counts(counts)
    if np.any(counts % 1):
        notes.append(f"The data of {name} are not whole numbers, and are used as they are.")
    if counts.min() < 0:
        raise InputError(
            f"The data of channel '{name}' are negative in bin {counts.argmin() + 1}. Give the counts as "
            "observed, and list what was subtracted from them under `backgrounds`."
        )
    return counts


def _parameters(config: HistogramAnalysis, samples: Mapping[str, Sequence[Sample]]) -> dict[str, Parameter]:
    """Return the settings of the free factors and the luminosity of some samples."""
    settings = {}
    for channel, own in samples.items():
        for sample in own:
            for key, free in config.free.items():
                if (name := fill(key, {"channel": channel, "sample": sample.name})) in sample.factors:
                    size = len(sample.nominal) if free.per_bin else 1
                    settings[name] = replace(_settings(free, size), fixed=free.fixed or None)
            if any(isinstance(modifier, Lumi) for modifier in sample.modifiers):
                sigma = config.uncertainties["lumi"][0].luminosity or 0.0
                bounds = max(1 - 5 * sigma, 0.0), 1 + 5 * sigma
                settings["lumi"] = Parameter(inits=[1.0], bounds=[bounds], auxdata=[1.0], sigmas=[sigma])
    return settings


def _declared(config: HistogramAnalysis, inputs: Inputs) -> dict[str, Parameter]:
    """Return the settings of the POIs, and of the parameters of formulas."""
    settings = {name: _settings(own) for name, own in config.pois.items() if name not in config.free}
    sections = {
        name: ParameterSection(start=own.start if "start" in own.model_fields_set else None, range=own.range)
        for name, own in config.pois.items()
        if own.model_fields_set - {"name"}
    }
    for sample in config.samples.values():
        for name, templates in sample.interpolate.items():
            given = config.parameters.get(name) or sections.get(name) or ParameterSection()
            start = median(templates) if given.start is None else given.start
            settings[name] = declared_settings(
                given.model_copy(
                    update={"start": start, "range": given.range or (min(templates), max(templates))}
                )
            )
    interpolated = {name for sample in config.samples.values() for name in sample.interpolate}
    settings |= {
        name: declared_settings(own)
        for name, own in config.all_parameters.items()
        if name not in interpolated
    }
    for name in config.in_shapes & config.pois.keys() - config.all_parameters.keys() - interpolated:
        settings[name] = declared_settings(sections.get(name) or ParameterSection())
    masses = [float(coordinate(mass)) for mass in config.simulated_masses]
    if len(masses) > 1 and not config.masses:
        given = config.parameters.get(MASS) or sections.get(MASS) or ParameterSection()
        span = given.range or (min(masses), max(masses))
        settings[MASS] = declared_settings(given.model_copy(update={"range": span}))
    for name, spectrum in inputs.spectra.items():
        unfolding = config.signal[name].unfold
        settings |= regularisation(list(spectrum.pois), unfolding.regularisation if unfolding else 0.0)
    return settings


def _ratio_notes(config: HistogramAnalysis) -> Iterator[str]:
    for key, free in config.free.items():
        scaled = [
            name
            for name in config.signal
            for channel in config.channels
            if config.acts_on(free, channel, name) and config.strength_of(channel, name) == config.common_poi
        ]
        if (
            scaled
            and config.common_poi
            and not free.fixed
            and not any(
                config.acts_on(free, channel, name)
                for name in config.backgrounds
                for channel in config.channels
            )
        ):
            yield (
                f"{key} multiplies {config.common_poi} on {listing(scaled)}, and so is a ratio to it. "
                "For a strength of its own, list it under `poi` and give each signal a `strength`."
            )


def _settings(factor: FactorSection, size: int = 1) -> Parameter:
    bounds = factor.range or ((0.0, FAR * factor.start) if factor.start > _PYHF_BOUND else None)
    return Parameter(inits=[factor.start] * size, bounds=bounds and [bounds] * size)


def _interpolation_note(config: HistogramAnalysis) -> list[str]:
    simulated = set(map(coordinate, config.simulated_masses))
    between = [mass for mass in config.masses if len(simulated) > 1 and coordinate(mass) not in simulated]
    return [f"Signal interpolated between simulated masses: {', '.join(between)}."] if between else []
