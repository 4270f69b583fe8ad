"""What a model predicts: its yields, and their variations."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.results.base import Fitted, Tabular


@dataclass(frozen=True, slots=True)
class Yield:
    value: float
    error: float


@dataclass(frozen=True, slots=True)
class Distribution:
    """One channel along one of its axes."""

    label: str  # empty if the bins are only numbered
    edges: list[float]
    observed: list[float] | None  # None in a blind channel
    samples: dict[str, list[float]]
    total: list[float]
    error: list[float]


@dataclass(frozen=True, slots=True)
class Prediction:
    samples: dict[str, Yield]
    total: Yield
    distributions: list[Distribution]


@dataclass(frozen=True, slots=True)
class ChannelYields:
    label: str
    observed: float | None
    prefit: Prediction
    postfit: Prediction


@dataclass(frozen=True, slots=True)
class Total:
    """One channel after the fit."""

    value: float
    error: float
    observed: float | None
    z: float | None  # the significance of the difference
    fitted: bool


class Yields(Tabular, Fitted):
    channels: dict[str, ChannelYields]
    signals: list[str]
    totals: dict[str, Total] = field(default_factory=dict)
    spectra: dict[str, list[str]] = field(
        default_factory=dict
    )  # each channel with shapes, and its blind window
    labels: dict[str, str] = field(default_factory=dict)

    def table(self) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = [
            ("channel", "sample", "prefit", "prefit_error", "postfit", "postfit_error")
        ]
        for name, channel in self.channels.items():
            before, after = channel.prefit, channel.postfit
            pairs = [(sample, before.samples[sample], after.samples[sample]) for sample in before.samples]
            pairs.append(("total", before.total, after.total))
            rows += [(name, sample, old.value, old.error, new.value, new.error) for sample, old, new in pairs]
            rows.append((name, "observed", channel.observed, None, channel.observed, None))
        return rows

    def totals_table(self) -> list[tuple[Any, ...]]:
        rows = [
            (name, own.fitted, own.observed, own.value, own.error, own.z) for name, own in self.totals.items()
        ]
        return [("channel", "fitted", "observed", "value", "error", "z"), *rows]


@dataclass(frozen=True, slots=True)
class Nominal:
    """One sample of one channel, along one axis."""

    channel: str
    sample: str
    axis: int
    label: str
    edges: list[float]
    values: list[float]


@dataclass(frozen=True, slots=True)
class Variation:
    nominal: int  # an index into `Templates.nominals`
    up: list[float]
    down: list[float]


class Templates(Tabular, Fitted):
    """Systematics come in the order of their effect on the total, in statistical errors of the bins."""

    nominals: list[Nominal]
    variations: dict[str, list[Variation]]

    def table(self) -> list[tuple[Any, ...]]:
        rows = {}
        for name, variations in self.variations.items():
            for variation in variations:  # all axes of a sample give the same row
                nominal = self.nominals[variation.nominal]
                sums = map(sum, (nominal.values, variation.up, variation.down))
                rows[name, nominal.channel, nominal.sample] = (name, nominal.channel, nominal.sample, *sums)
        return [("parameter", "channel", "sample", "nominal", "up", "down"), *rows.values()]

    def summed(self) -> "Templates":
        """Return the templates of each channel's total."""
        totals: list[Nominal] = []
        column = []
        for _, group in groupby(self.nominals, lambda nominal: (nominal.channel, nominal.axis)):
            members = list(group)
            column += [len(totals)] * len(members)
            values = np.sum([member.values for member in members], axis=0).tolist()
            totals.append(replace(members[0], sample="total", values=values))

        def summed(variations: list[Variation]) -> list[Variation]:
            sums: dict[int, Floats] = {}
            for each in variations:
                index, change = (
                    column[each.nominal],
                    np.subtract([each.up, each.down], self.nominals[each.nominal].values),
                )
                sums[index] = sums.get(index, np.array(totals[index].values)) + change
            return [Variation(index, *sides.tolist()) for index, sides in sums.items()]

        return Templates(totals, {name: summed(each) for name, each in self.variations.items()})
