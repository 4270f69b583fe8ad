"""All that an analysis asks of its event files, and the histograms that come of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from limitflow.building.addresses import Address, Sources
from limitflow.building.sections import SourceSection
from limitflow.building.treatments import listing
from limitflow.building.trees.filled_files import filled
from limitflow.building.trees.requests import Fill, Overlap, Request, SumOfWeights
from limitflow.building.trees.selections import TreePart
from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, about


class FillPlan:
    def __init__(self, sources: Sources, unblinded: Collection[str]) -> None:
        self._sources, self._config = sources, sources.config
        self._channels: dict[tuple[Path, str], dict[str, Fill]] = {}  # the fitted ones that read each tree
        self._varied: dict[str, bool] = {}  # whether each uncertainty asks for anything new
        for channel in filter(self._config.is_from_trees, self._config.channels):
            samples = [name for name in self._config.samples if self._config.has_histograms(channel, name)]
            self._check_files(
                channel,
                {name: self._add(channel, name) for name in [None] * (channel in unblinded) + samples},
            )
        for name in (name for name, is_new in self._varied.items() if not is_new):
            raise InputError(f"uncertainties.{name} changes no formula and no file. Check its names.")
        self.requests: dict[Path, dict[Request, None]] = {}
        for part in sources.tree_parts.values():
            totals = [SumOfWeights(part.sum_of_weights)] if isinstance(part.sum_of_weights, str) else []
            for path in part.files:
                self.requests.setdefault(path, {}).update(dict.fromkeys([part.fill, *totals]))
        for path, overlap, _ in self._overlaps():
            self.requests[path][overlap] = None

    def _add(self, channel: str, sample: str | None) -> list[TreePart]:
        """Note a sample's parts and their variations, and return the nominal ones."""
        config, sources, nominal = self._config, self._sources, []

        def parts(point: dict[str, str], other: SourceSection | None = None) -> list[TreePart]:
            addresses = (sources.address(own, point) for own in sources.parts(channel, sample, other))
            return [sources.tree_parts[own] for own in addresses if own in sources.tree_parts]

        others = [
            (key, side)
            for key, entry in (config.uncertainties_on(channel, sample) if sample else ())
            for side in (entry.up, entry.down, entry.alternative)
            if isinstance(side, SourceSection)
        ]
        with about(f"{f'Sample {sample!r}' if sample else 'Data'} in channel '{channel}'"):
            for point in config.simulated_points if sample in config.signal else [{}]:
                nominal += (own := parts(point))
                for key, other in others if own else ():
                    varied = parts(point, other)
                    self._varied[key] = self._varied.get(key, False) or varied != own or other.scale != 1.0
                    _check_apart(key, own, varied)
                for templates in config.samples[sample].interpolate.values() if sample else ():
                    for other in templates.values():
                        parts(point, other)
        for part in nominal if config.channels[channel].fit else ():
            for path in part.files:
                self._channels.setdefault((path, part.fill.tree), {}).setdefault(channel, part.fill)
        return nominal

    def _check_files(self, channel: str, parts: Mapping[str | None, list[TreePart]]) -> None:
        """A wildcard that is too wide gives two samples the same events."""
        readers: dict[tuple[Path, Fill], str] = {}
        for sample, own in parts.items():
            for key in ((path, part.fill) for part in own for path in part.files):
                if sample and (first := readers.setdefault(key, sample)) != sample:
                    raise InputError(
                        f"{key[0]} would count for '{first}' and for '{sample}' in channel '{channel}'. "
                        "Narrow their `file`, or give each its own `select`."
                    )

    def _overlaps(self) -> Iterator[tuple[Path, Overlap, list[str]]]:
        for (path, tree), fills in self._channels.items():
            if len(fills) > 1:
                yield (
                    path,
                    Overlap(tree, tuple(replace(own, weights=()) for own in fills.values())),
                    list(fills),
                )

    def keep(self, store: Path, share: int, shares: int) -> None:
        """Fill one job's share of the files into the store."""
        for path in sorted(self.requests)[share::shares]:
            filled(path, self.requests[path], store, keep=True)

    def histograms(self, store: Path | None) -> tuple[dict[Address, Histogram], list[str]]:
        """Return them, with any warning. What the store lacks is filled now."""
        answers = {path: filled(path, requests, store) for path, requests in self.requests.items()}
        histograms = {}
        for address, part in self._sources.tree_parts.items():
            contents, squares = np.sum([answers[path][part.fill] for path in part.files], axis=0)
            scale, origin = _scale(part, answers), f"{address.file}:{part}"
            axes = (np.array(part.fill.edges),), (part.fill.observable,), (None,)
            histograms[address] = Histogram(origin, scale * contents, scale**2 * squares, *axes)
        sharing = [
            name
            for path, overlap, names in self._overlaps()
            for name, count in zip(names, answers[path][overlap][0, 1:-1], strict=True)
            if count
        ]
        warning = (
            f"These channels share events, which the fit counts twice: {listing(sharing)}. Separate them."
        )
        return histograms, [warning] * bool(sharing)


def _check_apart(key: str, nominal: list[TreePart], varied: list[TreePart]) -> None:
    for ours, theirs in zip(nominal, varied, strict=False):
        if set(theirs.files) < set(ours.files):
            raise InputError(
                f"{theirs.files[0]} is a variation of {key}, and among the nominal files too. "
                "Narrow their wildcard."
            )


def _scale(part: TreePart, answers: Mapping[Path, Mapping[Request, Floats]]) -> float:
    if part.events is None or (total := part.sum_of_weights) is None:
        return 1.0
    if isinstance(total, str):
        total = float(sum(answers[path][SumOfWeights(total)][0, 1] for path in part.files))
    if not total > 0.0:
        raise InputError(f"{part.files[0]}: the sum of weights is {total:g}. Check `sum_of_weights`.")
    return part.events / total
