"""Assemble the study: the background model once, and a patch for each signal point."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from limitflow.arrays import Floats, Ints
from limitflow.errors import InputError
from limitflow.inputs.histograms.binning import Rebinning, plan_bins
from limitflow.inputs.histograms.changes import Ledger, Treatment, listing
from limitflow.inputs.histograms.config import Coordinates, HistogramAnalysis
from limitflow.inputs.histograms.morphing import template_at
from limitflow.inputs.histograms.reading import ChannelInputs, Inputs, Template, read_inputs
from limitflow.inputs.histograms.samples import Sample, SampleBuilder
from limitflow.inputs.histograms.sections import Parameter
from limitflow.inputs.patterns import fill
from limitflow.inputs.point_names import coordinate
from limitflow.inputs.templates import whole_counts
from limitflow.workspace.blinding import with_blind_marks
from limitflow.workspace.flatten import Background, flatten
from limitflow.workspace.parameters import FAR
from limitflow.workspace.patching import apply_patch
from limitflow.workspace.study import Binning, Patch, Point, Region, Study

_PYHF_BOUND = 10.0  # pyhf refuses a higher start, unless the workspace gives bounds
_EMPTY = 1e-10  # of a sample's total; some programs fill empty bins with a tiny number


@dataclass(frozen=True, slots=True)
class _Channel:
    backgrounds: list[Sample]
    signals: dict[str, list[Sample]]  # by point
    observed: list[float]
    binning: Binning
    notes: list[str]


def build_study(config: HistogramAnalysis, folder: Path, blind: Collection[str] = ()) -> Study:
    """Read the histograms, whose paths are relative to `folder`, and turn them into pyhf JSON.

    `blind` adds to the channels that are marked so. Their observation is the nominal background.
    """
    study = assemble(config, read_inputs(config, folder, blind), Ledger(), config.signal_points)
    _check(study.regions[0])
    return study


def _check(region: Region) -> None:
    """Refuse now what a fit would refuse later."""
    background = Background(region.background) if region.points else None
    for point in region.points or [None]:
        origin = region.origin_of(point) if point else region.origin
        workspace = apply_patch(region.background, point.patch, origin) if point else region.background
        flatten(workspace, origin=origin, background=background)


def assemble(
    config: HistogramAnalysis, inputs: Inputs, ledger: Ledger, points: Mapping[str, Coordinates]
) -> Study:
    """Build the given points. With none, the signal is part of the one complete model."""
    channels = {name: _channel(config, name, own, ledger, points) for name, own in inputs.channels.items()}
    samples = {name: own.backgrounds + own.signals.get("", []) for name, own in channels.items()}
    settings = {config.poi.name: _settings(config.poi.name, config.poi)} | _parameters(config, samples)
    measurement = {"poi": config.poi.name, "parameters": list(settings.values())}
    background = {
        "version": "1.0.0",
        "measurements": [{"name": "measurement", "config": measurement}],
        "observations": [{"name": name, "data": own.observed} for name, own in channels.items()],
        "channels": [{"name": name, "samples": own} for name, own in samples.items()],
    }

    def patch(point: str) -> Patch:
        signals = {name: own.signals[point] for name, own in channels.items()}
        additions = [
            (f"/channels/{index}/samples/-", s) for index, own in enumerate(signals.values()) for s in own
        ]
        additions += [
            ("/measurements/0/config/parameters/-", entry)
            for name, entry in _parameters(config, signals).items()
            if name not in settings
        ]
        return [{"op": "add", "path": path, "value": value} for path, value in additions]

    patched = tuple(
        Point(name, tuple(coordinate(point[axis]) for axis in config.axes), patch(name))
        for name, point in points.items()
    )
    notes = [*ledger.sentences().values(), *_interpolation_note(config), *inputs.notes]
    blind = tuple(name for name, own in inputs.channels.items() if own.data is None)
    return Study(
        regions=(Region(with_blind_marks(background, blind), "analysis.yaml", patched),),
        axes=config.axes,
        binning={name: own.binning for name, own in channels.items()},
        notes=(*notes, *(note for own in channels.values() for note in own.notes)),
        blind=blind,
    )


def _channel(
    config: HistogramAnalysis,
    name: str,
    inputs: ChannelInputs,
    ledger: Ledger,
    points: Mapping[str, Coordinates],
) -> _Channel:
    settings = config.channels[name]
    rebin = plan_bins(name, settings, settings.flow or config.histograms.flow, inputs, ledger)
    signals = dict(_signal_templates(config, name, inputs, points))
    counts = None if inputs.data is None else rebin(inputs.data).ravel()
    templates = [*inputs.backgrounds.items(), *(item for own in signals.values() for item in own.items())]
    kept = _kept_bins(config, name, rebin, templates, counts, ledger)
    builder = SampleBuilder(config, name, rebin, kept, ledger)
    backgrounds = builder.backgrounds(inputs.backgrounds)
    signal_samples = {point: builder.signals(own) for point, own in signals.items()}
    everything = [*backgrounds, *(sample for own in signal_samples.values() for sample in own)]
    notes = []
    if negative := listing(sample["name"] for sample in everything if min(sample["data"]) < 0):
        notes.append(f"Negative bins are kept as they are: {name} ({negative}).")
    if counts is None:
        observed = np.maximum(np.sum([sample["data"] for sample in backgrounds], axis=0), 0.0)
    else:
        observed = _counts(name, counts[kept], notes)
    complete = len(kept) == np.prod([len(axis.edges) - 1 for axis in rebin.axes])
    binning = Binning(rebin.axes, settings.label or "", None if complete else tuple(kept.tolist()))
    return _Channel(backgrounds, signal_samples, observed.tolist(), binning, notes)


def _signal_templates(
    config: HistogramAnalysis, name: str, inputs: ChannelInputs, points: Mapping[str, Coordinates]
) -> Iterator[tuple[str, dict[str, Template]]]:
    if not config.simulated_masses:
        order = {point: index for index, point in enumerate(config.signal_points or [""])}
        for point in points or [""]:
            yield point, {sample: own[order[point]] for sample, own in inputs.signals.items()}
        return
    if inputs.signals and len(inputs.bins.edges) > 1:
        raise InputError(
            f"Channel '{name}' has several axes, and signals are interpolated along one only. "
            "Drop `simulated_masses`, and list the simulated ones under `masses`."
        )
    masses, edges = [float(coordinate(mass)) for mass in config.simulated_masses], inputs.bins.edges[0]
    for point, coordinates in points.items():
        mass = float(coordinate(coordinates["mass"]))
        yield point, {sample: template_at(mass, masses, own, edges) for sample, own in inputs.signals.items()}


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


def _parameters(config: HistogramAnalysis, samples: Mapping[str, list[Sample]]) -> dict[str, dict[str, Any]]:
    """Return the measurement's entries for the free factors and the luminosity of some samples."""
    entries = {}
    for channel, own in samples.items():
        for sample in own:
            for key, free in config.free.items():
                if config.acts_on(free, channel, sample["name"]):
                    name = fill(key, {"channel": channel, "sample": sample["name"]})
                    entry = _settings(name, free, len(sample["data"]) if free.per_bin else 1)
                    entries[name] = entry | ({"fixed": True} if free.fixed else {})
            if any(modifier["type"] == "lumi" for modifier in sample["modifiers"]):
                sigma = config.uncertainties["lumi"][0].luminosity or 0.0
                lumi = Parameter(range=(max(1 - 5 * sigma, 0.0), 1 + 5 * sigma))
                entries["lumi"] = _settings("lumi", lumi) | {"auxdata": [1.0], "sigmas": [sigma]}
    return entries


def _settings(name: str, parameter: Parameter, size: int = 1) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "inits": [parameter.start] * size}
    beyond_pyhf = (0.0, FAR * parameter.start) if parameter.start > _PYHF_BOUND else None
    if bounds := parameter.range or beyond_pyhf:
        entry["bounds"] = [list(bounds) for _ in range(size)]
    return entry


def _interpolation_note(config: HistogramAnalysis) -> list[str]:
    simulated = set(map(coordinate, config.simulated_masses))
    between = [mass for mass in config.masses if simulated and coordinate(mass) not in simulated]
    return [f"Signal interpolated between simulated masses: {', '.join(between)}."] if between else []
