"""Filling all histograms of one file, in one pass over each of its trees."""

from collections.abc import Collection
from functools import reduce
from pathlib import Path

import numpy as np

from limitflow.building.trees.columns import ChunkValues, EventGraph
from limitflow.building.trees.event_files import EventFile, opened
from limitflow.building.trees.requests import Fill, Overlap, Request, SumOfWeights
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError

#: A chunk has as many events as keep the values of all formulas below this many numbers, within these bounds.
_NUMBERS_AT_ONCE, _FEWEST_EVENTS, _MOST_EVENTS = 10_000_000, 2_000, 250_000


def fill_file(path: Path, requests: Collection[Request]) -> dict[Request, Floats]:
    """Return for each request two rows: the sums of weights, and of their squares."""
    sums = {own: np.zeros((2, len(own.edges) + 1)) for own in requests}
    by_tree: dict[str, dict[Fill | Overlap, Floats]] = {}
    with opened(path) as file:
        for own in requests:
            if isinstance(own, SumOfWeights):
                sums[own][0, 1] = file.sum_of_weights(own.name)
            else:
                by_tree.setdefault(file.tree_name(own.tree), {})[own] = sums[own]
        for tree, own_sums in by_tree.items():
            _fill_tree(file, tree, own_sums)
    return sums


def _fill_tree(file: EventFile, tree: str, sums: dict[Fill | Overlap, Floats]) -> None:
    formulas, origin = EventGraph(), f"{file.path}:{tree}".rstrip(":")
    texts = dict.fromkeys(text for own in sums for text in own.formulas)
    branches = list(dict.fromkeys(name for text in texts for name in formulas.add(text)))
    size = int(np.clip(_NUMBERS_AT_ONCE // (len(formulas.graph) + len(texts)), _FEWEST_EVENTS, _MOST_EVENTS))
    for first, events, columns in file.chunks(tree, branches, size):
        chunk = _Chunk(ChunkValues(formulas, columns, events), first)
        try:
            for request, own in sums.items():
                own += chunk.filled(request) if isinstance(request, Fill) else chunk.shared(request)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None


class _Chunk:
    def __init__(self, evaluate: ChunkValues, first: int) -> None:
        self._evaluate, self._first = evaluate, first
        self._places: dict[object, tuple[Ints, Ints]] = {}

    def filled(self, fill: Fill) -> Floats:
        events, bins = self._placed(fill)
        weights = reduce(
            np.multiply, (self._weight(text, events) for text in fill.weights), np.ones(events.size)
        )
        return np.array([np.bincount(bins, own, len(fill.edges) + 1) for own in (weights, weights**2)])

    def shared(self, overlap: Overlap) -> Floats:
        inside = []
        for fill in overlap.fills:
            events, bins = self._placed(fill)
            inside.append(events[(bins > 0) & (bins < len(fill.edges))])
        channels = np.bincount(np.concatenate(inside))
        return np.pad([float(np.count_nonzero(channels[own] > 1)) for own in inside], 1)

    def _placed(self, fill: Fill) -> tuple[Ints, Ints]:
        key = fill.selections, fill.observable, fill.edges  # the variations of the weight share this
        if key not in self._places:
            self._places[key] = self._place(*key)
        return self._places[key]

    def _place(
        self, selections: tuple[str, ...], observable: str, edges: tuple[float, ...]
    ) -> tuple[Ints, Ints]:
        """Return the events that pass, and the bin of each."""
        columns = list(map(self._evaluate, (observable, *selections)))
        passes = np.ones(columns[0].values.size, bool)
        for text, own in zip(selections, columns[1:], strict=True):
            passes &= np.abs(own.values) > 0.0
            self._refuse(
                np.flatnonzero(own.values > np.floor(own.values)), f"the selection '{text}' is a weight"
            )
        for own in columns:
            passes &= True if own.lacking is None else ~own.lacking
        events = np.flatnonzero(passes)
        values = columns[0].values[events]
        self._refuse(events[np.isnan(values)], f"the observable '{observable}' is NaN")
        return events, np.searchsorted(edges, values, side="right")

    def _weight(self, formula: str, events: Ints) -> Floats:
        values, _, lacking = self._evaluate(formula)
        if lacking is not None:
            self._refuse(events[lacking[events]], f"the weight '{formula}' lacks an element")
        values = values[events]
        self._refuse(events[~np.isfinite(values)], f"the weight '{formula}' is NaN or infinite")
        return values

    def _refuse(self, events: Ints, problem: str) -> None:
        if events.size:
            raise InputError(
                f"{problem} in entry {self._first + events[0]}. Correct it, or cut such events away."
            )
