"""What each systematic uncertainty does to each sample at ±1σ."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from limitflow.diagnostics.projections import Binnings, projections, samples_of
from limitflow.engine import LoadedModel, Model, with_value
from limitflow.foundation.arrays import Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option, public
from limitflow.inference.holding import matching
from limitflow.results.predictions import Nominal, Templates, Variation


def interpolated(model: Model) -> Ints:
    """Return the parameters of the normsys and histosys modifiers that have an effect."""
    return np.union1d(model.layout.normsys.parameter, model.layout.histosys.parameter)


@public
def templates(
    model: LoadedModel,
    *,
    names: Annotated[str | Sequence[str], Option(flags=("--name",))] = (),
    binning: Binnings = None,
) -> Templates:
    """Compare the templates at ±1σ of each normsys and histosys with the nominal ones.

    Rate and shape under one name act together. Free factors are at their starting values, and the signal is
    the nominal one.

    Parameters
    ----------
    names
        A systematic, or a pattern with * and ?. By default, all.

    Examples
    --------
    >>> list(templates(load("workspaces/search.json"), names="j*").variations)
    ['jes']
    """
    model = model.whole
    layout, chosen, binning = model.layout, interpolated(model), binning or model.specification.binning
    theta = model.start.copy()
    for index, poi in layout.pois.items():
        theta[index] = poi.nominal
    theta[chosen] = 0.0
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
        up, down = model.yields(with_value(theta, index, 1.0)), model.yields(with_value(theta, index, -1.0))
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
