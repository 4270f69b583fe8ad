"""From the bins in the files to those of the fit: ranges, rebinning, underflow and overflow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from limitflow.building.reading import ChannelInputs
from limitflow.building.sections import AutoBins, AxisSettings, ChannelSection, Flow
from limitflow.building.treatments import Ledger, Treatment
from limitflow.formats.root.histogram_files import edge_tolerance, without_flow
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.specification import Axis

_NEGLIGIBLE_FLOW = 1e-8  # of the sample; some programs fill every bin with a tiny number


@dataclass(frozen=True, slots=True)
class Rebinning:
    axes: tuple[Axis, ...]
    cuts: tuple[Ints, ...]  # per axis, where each new bin starts and the last ends; 0 is the underflow

    def __call__(self, contents: Floats) -> Floats:
        contents = contents[tuple(slice(cuts[0], cuts[-1]) for cuts in self.cuts)]
        for axis, cuts in enumerate(self.cuts):
            if len(cuts) - 1 < contents.shape[axis]:
                contents = np.add.reduceat(contents, cuts[:-1] - cuts[0], axis=axis)
        return contents


def plan_bins(
    name: str, channel: ChannelSection, flow: Flow, inputs: ChannelInputs, ledger: Ledger
) -> Rebinning:
    bins = inputs.bins
    if len(channel.axis) > len(bins.edges):
        raise InputError(
            f"channels.{name}.axis lists {len(channel.axis)} axes, but {bins.origin} has {len(bins.edges)}."
        )
    fold_under, fold_over = _folding(name, flow, inputs, ledger)
    axes, all_cuts = [], []
    for index, edges in enumerate(bins.edges):
        settings = channel.axis_settings(index)
        if isinstance(settings.rebin, AutoBins):
            settings = settings.model_copy(
                update={"rebin": _automatic(name, settings, settings.rebin, inputs)}
            )
        chosen = _choose_edges(name, settings, edges, ledger)
        axes.append(Axis(settings.label or bins.titles[index], tuple(edges[chosen].tolist())))
        cuts = chosen + 1
        cuts[0] -= fold_under and chosen[0] == 0
        cuts[-1] += fold_over and chosen[-1] == len(edges) - 1
        all_cuts.append(cuts)
    SizeLimit.BINS.enforce(int(np.prod([len(cuts) - 1 for cuts in all_cuts])), f"channel '{name}'")
    return Rebinning(tuple(axes), tuple(all_cuts))


def _folding(name: str, flow: Flow, inputs: ChannelInputs, ledger: Ledger) -> tuple[bool, bool]:
    """Say whether to fold the underflow, and the overflow. To undo either treatment is to do the other."""
    fold = [flow in ("fold", "fold-underflow"), flow in ("fold", "fold-overflow")]
    result = list(fold)
    for sample, contents in _nominal_histograms(inputs):
        size = np.abs(contents)
        if size.sum() == without_flow(size).sum():
            continue
        for side, (end, word) in enumerate([(0, "underflow"), (-1, "overflow")]):
            outside = sum(size.take(end, axis).sum() for axis in range(size.ndim))
            if outside > _NEGLIGIBLE_FLOW * size.sum():
                treatment = Treatment.FLOW_FOLDED if fold[side] else Treatment.FLOW_DROPPED
                amount = "" if sample in inputs.signals else f" {outside:.3g}"
                if not ledger.allows(treatment, name, f"{sample} {word}{amount}"):
                    result[side] = not fold[side]
    return result[0], result[1]


def _nominal_histograms(inputs: ChannelInputs) -> Iterator[tuple[str, Floats]]:
    if inputs.data is not None:
        yield "data", inputs.data
    for sample, template in inputs.backgrounds.items():
        yield sample, template.nominal
    for sample, templates in inputs.signals.items():
        yield from ((sample, template.nominal) for template in templates)


def _automatic(name: str, settings: AxisSettings, rule: AutoBins, inputs: ChannelInputs) -> list[float]:
    """Return the edges that the backgrounds allow. What is left at the lower end joins its neighbour."""
    edges, templates = inputs.bins.edges[0], inputs.backgrounds.values()
    if len(inputs.bins.edges) > 1 or not any(own.nominal.any() for own in templates):
        raise InputError(
            f"channels.{name}.rebin: `auto` needs background templates on one axis. List the edges."
        )
    first, last = (
        _indices(list(settings.range), edges, f"channels.{name}.range")
        if settings.range
        else (0, edges.size - 1)
    )
    yields, variances = (
        np.cumsum(sum(getattr(own, key) for own in templates)) for key in ("nominal", "variances")
    )
    cuts = [last]
    for cut in range(last - 1, first - 1, -1):
        total, variance = yields[cuts[-1]] - yields[cut], variances[cuts[-1]] - variances[cut]
        if total >= rule.min_background and total > 0.0 and variance <= (rule.max_error * total) ** 2:
            cuts.append(cut)
    return [float(edges[cut]) for cut in reversed([*cuts[: max(len(cuts) - 1, 1)], first])]


def _choose_edges(name: str, settings: AxisSettings, edges: Floats, ledger: Ledger) -> Ints:
    """Return the indices of the edges that remain."""
    whole = np.arange(len(edges))
    chosen = whole
    if settings.range:
        first, last = _indices(list(settings.range), edges, f"channels.{name}.range")
        chosen = whole[first : last + 1]
    if isinstance(settings.rebin, list):
        merged = _indices(settings.rebin, edges, f"channels.{name}.rebin")
        if merged[0] < chosen[0] or merged[-1] > chosen[-1]:
            raise InputError(f"channels.{name}: the edges of `rebin` reach outside `range`. Drop `range`.")
        chosen = whole[merged[0] : merged[-1] + 1]
    elif isinstance(settings.rebin, AutoBins) or (len(chosen) - 1) % settings.rebin:
        raise InputError(
            f"channels.{name}.rebin: {len(chosen) - 1} bins do not divide into groups of {settings.rebin}. "
            "Choose a divisor, set a `range`, or list the new edges."
        )
    else:
        merged = chosen[:: settings.rebin]
    result = chosen
    if len(merged) < len(chosen):
        summary = f"{len(chosen) - 1} to {len(merged) - 1} bins"
        result = merged if ledger.allows(Treatment.REBINNED, name, summary) else chosen
    span = f"{edges[chosen[0]]:g} to {edges[chosen[-1]]:g}"
    if len(chosen) < len(whole) and not ledger.allows(Treatment.CUT, name, span):
        result = np.concatenate([whole[: chosen[0]], result, whole[chosen[-1] + 1 :]])
    return result


def _indices(wanted: list[float], edges: Floats, place: str) -> Ints:
    nearest = np.rint(np.interp(wanted, edges, np.arange(len(edges)))).astype(np.int64)
    tolerance = edge_tolerance(edges)
    for value, index in zip(wanted, nearest, strict=True):
        if abs(edges[index] - value) > tolerance[index]:
            raise InputError(f"{place}: {value:g} is no bin edge. The nearest is {edges[index]:.10g}.")
    if len(nearest) < 2 or np.any(np.diff(nearest) <= 0):
        raise InputError(f"{place}: list at least two edges, in rising order.")
    return nearest
