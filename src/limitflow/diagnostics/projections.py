"""A channel's bins on their real axes, and the cells that belong to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Annotated

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.options import Option
from limitflow.model.layout import Layout
from limitflow.model.specification import Binning


@dataclass(frozen=True, slots=True)
class Projection:
    label: str
    edges: list[float]
    target: Ints  # (the channel's bins,) where each one lies along this axis

    def __call__(self, values: Floats) -> list[float]:
        """Sum the values of the channel's bins over the other axes."""
        sums: list[float] = np.bincount(self.target, values, len(self.edges) - 1).tolist()
        return sums


Binnings = Annotated[
    Mapping[str, Binning] | None,
    Option("The real bins of each channel. By default, those that the model has.", is_python_only=True),
]


def projections(layout: Layout, channel: int, binning: Mapping[str, Binning]) -> list[Projection]:
    """Return one projection for each axis. Without a binning that fits, bins are numbered from 0."""
    bins = int(layout.channel_start[channel + 1] - layout.channel_start[channel])
    if real := binning.get(layout.channels[channel]):
        shape = [len(axis.edges) - 1 for axis in real.axes]
        kept = np.arange(prod(shape)) if real.kept is None else np.array(real.kept)
        if kept.size == bins:  # a hand edit may have changed the bins
            targets = np.unravel_index(kept, shape)
            return [
                Projection(axis.label, list(axis.edges), target)
                for axis, target in zip(real.axes, targets, strict=True)
            ]
    return [Projection("", (np.arange(bins + 1) - 0.5).tolist(), np.arange(bins))]


def samples_of(layout: Layout, channel: int) -> Iterator[tuple[str, slice]]:
    """Yield the name and the cells of each sample."""
    for sample in np.flatnonzero(layout.sample_channel == channel):
        yield layout.samples[sample], slice(*layout.sample_start[sample : sample + 2])
