"""What each systematic uncertainty does to each sample at ±1σ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from limitflow.arrays import Floats, Ints
from limitflow.engine.model import Model
from limitflow.errors import InputError
from limitflow.inference.diagnostics.groups import matching
from limitflow.inference.diagnostics.projections import projections, samples_of
from limitflow.results import Fitted, Tabular
from limitflow.workspace.study import Binning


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


@dataclass(frozen=True, repr=False)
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


def interpolated(model: Model) -> Ints:
    """Return the parameters of the normsys and histosys modifiers that have an effect."""
    return np.union1d(model.layout.normsys.parameter, model.layout.histosys.parameter)


def at(theta: Floats, index: int, value: float) -> Floats:
    moved = theta.copy()
    moved[index] = value
    return moved


def templates(
    model: Model, *, names: str | Sequence[str] = (), binning: Mapping[str, Binning] | None = None
) -> Templates:
    """Return the templates of every normsys and histosys, or of those that `names` selects.

    Rate and shape under one name act together. Free factors are at their starting values, and the POI at 1.
    """
    layout, chosen = model.layout, interpolated(model)
    theta = model.start.copy()
    theta[chosen] = 0.0
    if layout.poi is not None and layout.poi not in chosen:
        theta[layout.poi] = 1.0
    if names and not (chosen := chosen[matching(model, names)[chosen]]).size:
        raise InputError(f"{layout.origin}: only a normsys or a histosys has templates. Name one of those.")

    nominal = model.yields(theta)
    parts = [
        (channel, sample, axis, cells, project)
        for index, channel in enumerate(layout.channels)
        for axis, project in enumerate(projections(layout, index, binning))
        for sample, cells in samples_of(layout, index)
    ]
    noise = np.sqrt(np.maximum(model.rates(theta), 1.0))
    variations, effects = {}, {}
    for index in chosen.tolist():
        up, down = model.yields(at(theta, index, 1.0)), model.yields(at(theta, index, -1.0))
        changed = np.maximum(abs(up - nominal), abs(down - nominal)) > 1e-12 * abs(nominal)
        shifts = [np.bincount(layout.cell_bin, varied - nominal, model.bins) for varied in (up, down)]
        effects[model.names[index]] = np.linalg.norm(shifts / noise)
        variations[model.names[index]] = [
            Variation(number, project(up[cells]), project(down[cells]))
            for number, (*_, cells, project) in enumerate(parts)
            if changed[cells].any()
        ]
    return Templates(
        [
            Nominal(channel, sample, axis, project.label, project.edges, project(nominal[cells]))
            for channel, sample, axis, cells, project in parts
        ],
        {
            name: variations[name]
            for name in sorted(effects, key=lambda name: -effects[name])
            if variations[name]
        },
    )
