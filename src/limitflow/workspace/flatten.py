"""From a pyhf workspace to a checked `Layout`, with pyhf's meaning but without pyhf."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from limitflow.arrays import Floats, Ints
from limitflow.size_limits import Limit
from limitflow.workspace.feasibility import check_rates
from limitflow.workspace.floors import announce_floors
from limitflow.workspace.layout import Factors, Histosys, Layout, Normsys
from limitflow.workspace.measurements import apply_settings, check_unused, choose_measurement, find_poi
from limitflow.workspace.parameters import PER_BIN, ParameterSets, parameter_sets
from limitflow.workspace.problems import Findings, repeated, some
from limitflow.workspace.samples import Sample, read_sample
from limitflow.workspace.schema import conforms
from limitflow.workspace.study import Workspace


class Background:
    """The samples of a region's background, so that each signal point reads only what its patch changed.

    Patches never change a sample in place, so a sample that is the same object has the same arrays.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace  # keeps the identities valid
        self.samples: dict[tuple[str, int], Sample] = {}
        if conforms(workspace, "workspace", Findings("")):
            for channel in workspace["channels"]:
                for entry in channel["samples"]:
                    findings = Findings("")
                    sample = read_sample(entry, channel["name"], findings)
                    if sample and not findings.problems:
                        self.samples[channel["name"], id(entry)] = sample

    def modifier_names(self) -> set[str]:
        return {name for sample in self.samples.values() for name in chain(*sample.modifiers.values())}


def flatten(
    workspace: Workspace,
    *,
    measurement: str | None = None,
    origin: str = "workspace",
    background: Background | None = None,
) -> Layout:
    """Check a workspace of plain Python values and return its arrays.

    Raises a WorkspaceError that lists every problem found.
    """
    findings = Findings(origin)
    try:
        with np.errstate(over="raise"):
            return _flatten(workspace, measurement, background, findings)
    except (OverflowError, FloatingPointError):
        findings.error("a number is too large to compute with", "Look for a slip in an exponent.")
        raise findings.refusal() from None


def _flatten(
    workspace: Workspace, measurement: str | None, background: Background | None, findings: Findings
) -> Layout:
    origin = findings.file
    if not conforms(workspace, "workspace", findings):
        _check_stray_samples(workspace, findings)
        findings.raise_errors()
    config = choose_measurement(workspace, measurement, origin)["config"]
    known = background.samples if background else {}
    channels = sorted(workspace["channels"], key=itemgetter("name"))
    for name in repeated(channel["name"] for channel in channels):
        findings.error("several channels have this name", "Rename or remove one.", channel=name)

    by_channel = {channel["name"]: _read_channel(channel, known, findings) for channel in channels}
    samples = list(chain(*by_channel.values()))
    is_whole = len(samples) == sum(len(channel["samples"]) for channel in channels)
    sizes = {name: found[0].nominal.size for name, found in by_channel.items() if found}
    Limit.BINS.enforce(sum(sizes.values()), origin)
    observed = _observed(workspace["observations"], list(by_channel), sizes, findings)
    sets = parameter_sets(samples, findings)
    if not is_whole:  # what follows would blame the measurement for the samples that were left out
        findings.raise_errors()
    can_be_built = observed is not None and not any(problem.sample for problem in findings.errors)
    apply_settings(config, sets, findings)
    check_unused(config, sets, findings, background.modifier_names if background else set)
    poi = find_poi(config, sets, findings)
    if not can_be_built:
        findings.raise_errors()

    assert observed is not None
    layout = _assemble(origin, sizes, observed, samples, sets, poi)
    check_rates(layout, findings)
    announce_floors(layout, findings)
    findings.raise_errors()
    return replace(layout, notices=tuple(findings.problems))


def _check_stray_samples(workspace: Any, findings: Findings) -> None:
    """Check whichever samples can still be found in a workspace whose outline is faulty."""
    channels = workspace.get("channels") if isinstance(workspace, dict) else None
    for channel in channels if isinstance(channels, list) else ():
        if isinstance(channel, dict) and isinstance(channel.get("samples"), list):
            for entry in channel["samples"]:
                read_sample(entry, str(channel.get("name", "(unnamed)")), findings)


def _read_channel(
    channel: dict[str, Any], known: dict[tuple[str, int], Sample], findings: Findings
) -> list[Sample]:
    """Return the usable samples, sorted by name."""
    name = channel["name"]
    read = (
        known.get((name, id(entry))) or read_sample(entry, name, findings) for entry in channel["samples"]
    )
    samples = sorted(filter(None, read), key=attrgetter("name"))
    for twice in repeated(sample.name for sample in samples):
        remedy = "Rename one if both count, or remove one."
        findings.error("the channel has several samples of this name", remedy, channel=name, sample=twice)
    sizes = Counter(sample.nominal.size for sample in samples)
    if len(sizes) <= 1:
        return samples
    usual = sizes.most_common(1)[0][0]
    for sample in samples:
        if sample.nominal.size != usual:
            message = f"it has {sample.nominal.size} bins where another sample has {usual}"
            findings.error(message, "Give them the same binning.", channel=name, sample=sample.name)
    return [sample for sample in samples if sample.nominal.size == usual]


def _observed(
    observations: list[dict[str, Any]], channels: list[str], sizes: dict[str, int], findings: Findings
) -> Floats | None:
    """Return the counts in the order of the channels, or None if they do not match the channels."""
    counts = {entry["name"]: entry["data"] for entry in observations}
    spare = sorted(counts.keys() - channels)
    before = len(findings.problems)
    for name in set(repeated(entry["name"] for entry in observations)).intersection(channels):
        findings.error("it has several observations", "Keep one.", channel=name)
    for name in channels:
        if name not in counts:
            hint = f", or rename one that has no channel ({some(spare)})" if spare else ""
            findings.error("it has no observation", f"Add one under 'observations'{hint}.", channel=name)
        elif len(counts[name]) != sizes.get(name, len(counts[name])):
            message = f"the observation has {len(counts[name])} bins where the samples have {sizes[name]}"
            findings.error(message, "Give one count per bin.", channel=name)
        elif min(counts[name]) < 0:
            bins = some([index for index, count in enumerate(counts[name]) if count < 0])
            message = f"the observed count is negative in bin {bins} (counting from 0)"
            findings.error(message, "Give the counts before any subtraction.", channel=name)
    if len(findings.problems) > before:
        return None
    return np.array(list(chain.from_iterable(counts[name] for name in channels)), dtype=float)


def _assemble(
    origin: str,
    sizes: dict[str, int],
    observed: Floats,
    samples: Sequence[Sample],
    sets: ParameterSets,
    poi: int | None,
) -> Layout:
    channel_index = {name: index for index, name in enumerate(sizes)}
    channel_start = _starts(list(sizes.values()))
    sample_channel = np.array([channel_index[sample.channel] for sample in samples])
    sample_start = _starts([sample.nominal.size for sample in samples])
    shift = np.repeat(channel_start[sample_channel] - sample_start[:-1], np.diff(sample_start))

    def joined(field: str) -> Any:
        return np.concatenate(list(map(attrgetter(field), samples)))

    def owners(field: str) -> Ints:
        return np.repeat(np.arange(len(samples)), [getattr(sample, field).size for sample in samples])

    def parameters_of(kind: str, field: str) -> Ints:
        names = [sample.modifiers[kind] for sample in samples]
        numbers = np.fromiter(map(sets.first.__getitem__, chain(*names)), dtype=np.int64)
        return np.asarray(numbers[_starts(list(map(len, names)))[owners(field)] + joined(field)])

    return Layout(
        origin=origin,
        channels=tuple(sizes),
        channel_start=channel_start,
        observed=observed,
        samples=tuple(sample.name for sample in samples),
        sample_channel=sample_channel,
        sample_start=sample_start,
        cell_bin=np.arange(sample_start[-1]) + shift,
        nominal=joined("nominal"),
        parameters=sets.parameters,
        poi=poi,
        normsys=Normsys(owners("hi"), parameters_of("normsys", "rate_modifier"), joined("hi"), joined("lo")),
        histosys=Histosys(
            cell=sample_start[owners("up")] + joined("shape_bin"),
            parameter=parameters_of("histosys", "shape_modifier"),
            up=joined("up"),
            down=joined("down"),
        ),
        factors=_factors(samples, sample_start, sets, origin),
    )


def _factors(samples: Sequence[Sample], sample_start: Ints, sets: ParameterSets, origin: str) -> Factors:
    uses = []  # the sample, its first parameter, and the step from one bin's parameter to the next
    for index, sample in enumerate(samples):
        for kind in ("lumi", "normfactor"):
            uses += [(index, sets.first[name], 0) for name in sample.modifiers[kind]]
        for kind in PER_BIN:
            uses += [
                (index, sets.first_in_channel[name, sample.channel], 1) for name in sample.modifiers[kind]
            ]
    owner, first, step = np.array(uses, dtype=np.int64).reshape(-1, 3).T
    sizes = np.diff(sample_start)[owner]
    Limit.FACTORS.enforce(int(sizes.sum()), origin)
    use = np.repeat(np.arange(owner.size), sizes)
    offset = np.arange(use.size) - _starts(sizes.tolist())[use]
    cell = sample_start[owner[use]] + offset
    order = np.argsort(cell, kind="stable")
    return Factors(cell[order], (first[use] + step[use] * offset)[order])


def _starts(sizes: list[int]) -> Ints:
    return np.cumsum([0, *sizes], dtype=np.int64)
