"""Channels that are predicted, but not fitted."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from limitflow.foundation.arrays import Bools
from limitflow.model.layout import Layout, Unmasked


def masked(layout: Layout, channels: Collection[str]) -> Layout:
    """Return the likelihood without these channels, whose yields and counts become zero.

    The parameters stay. Those without a constraint that no other bin measures are fixed, a POI at no signal.
    """
    hidden, parameters = bins_of(layout, channels), layout.parameters
    is_fitted = ~hidden[layout.cell_bin]
    idle, inits = unmeasured(layout, is_fitted) & ~parameters.fixed, parameters.inits.copy()
    for index, poi in layout.pois.items():
        inits[index] = poi.background_only if idle[index] else inits[index]
    return replace(
        layout,
        observed=np.where(hidden, 0.0, layout.observed),
        cell_weight=layout.cell_weight * is_fitted,
        parameters=replace(parameters, fixed=parameters.fixed | idle, inits=inits),
        unmasked=layout.unmasked or Unmasked(layout.cell_weight, layout.observed),
    )


def bins_of(layout: Layout, channels: Collection[str]) -> Bools:
    return np.repeat([name in channels for name in layout.channels], np.diff(layout.channel_start))


def unmeasured(layout: Layout, cells: Bools) -> Bools:
    """Tell which parameters have no constraint and act on none of these cells."""
    formulas, is_free = layout.formulas, ~layout.constraints.is_constrained
    return is_free & ~layout.acting_on(cells) & ~formulas.tape.needed_for(formulas.penalty, is_free.size)
