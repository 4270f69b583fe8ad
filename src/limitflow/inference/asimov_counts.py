"""Counts that stand in for data which may not be looked at, or which does not exist yet."""

import logging
from dataclasses import replace

import numpy as np

from limitflow.engine import Model, minimise
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError
from limitflow.model.layout import Layout


def filled(model: Model) -> Model:
    """Return the model with a background-only fit to the open channels as its blind channels' counts."""
    layout, expected = model.layout, model.rates(_background_fit(open_channels(model)))
    for name, rates in layout.by_channel(expected).items():
        if name in model.blind and rates.sum() < 0:
            raise InputError(
                f"{layout.origin}: the background-only fit to the open channels gives the blind channel "
                f"'{name}' a negative yield. Open a channel that measures its free factors, or fix them."
            )
    if negative := np.count_nonzero(_hidden(model) & (expected < -1e-9)):
        logging.getLogger("limitflow").warning(
            "%s: the background-only fit to the open channels is negative in %d blind bin(s), which count "
            "as empty. Merge them with their neighbours.",
            layout.origin,
            negative,
        )
    observed = np.where(_hidden(model), np.maximum(expected, 0.0), layout.observed)
    return _with_layout(model, replace(layout, observed=observed), model.blind)


def projected(model: Model, scaled: Model) -> Model:
    """Return `scaled`, a model with other yields, on the Asimov data of `model`'s background-only fit."""
    data = scaled.expected_data(_background_fit(model))
    constraints = replace(scaled.constraints, auxdata=data[model.bins :])
    layout = replace(scaled.layout, observed=data[: model.bins], constraints=constraints)
    projection = _with_layout(scaled, layout, layout.channels)
    projection.projected_from = model
    return projection


def open_channels(model: Model) -> Model:
    """Return the likelihood without the blind channels, whose yields and counts become zero.

    The parameters stay. Those without a constraint that no open bin measures are fixed.
    """
    layout, hidden = model.layout, _hidden(model)
    is_open = ~hidden[layout.cell_bin]
    fixed = layout.parameters.fixed | _unmeasured(layout, is_open)
    control = replace(
        layout,
        observed=np.where(hidden, 0.0, model.data[: model.bins]),
        cell_weight=layout.cell_weight * is_open,
        parameters=replace(layout.parameters, fixed=fixed),
        constraints=replace(layout.constraints, auxdata=model.data[model.bins :]),
    )
    return _with_layout(model, control, ())


def _hidden(model: Model) -> Bools:
    return np.repeat(
        [name in model.blind for name in model.layout.channels], np.diff(model.layout.channel_start)
    )


def _unmeasured(layout: Layout, cells: Bools) -> Bools:
    """Tell which parameters have no constraint and act on none of these cells."""
    return ~layout.constraints.is_constrained & ~layout.acting_on(cells)


def _background_fit(model: Model) -> Floats:
    layout = model.layout
    held, start = _unmeasured(layout, ~layout.is_signal[layout.cell_sample]), model.start.copy()
    for index, poi in layout.pois.items():
        held[index], start[index] = True, poi.background_only
    minima = minimise(model, model.data, start, model.box.fixing(held))
    return np.asarray(
        minima.required(model.origin, "the background-only fit to the open channels").parameters[0]
    )


def _with_layout(model: Model, layout: Layout, blind: tuple[str, ...]) -> Model:
    counts = layout.by_channel(layout.observed)
    specification = model.specification.with_channels(
        counts,
        lambda channel: replace(channel, observed=counts[channel.name], is_blind=channel.name in blind),
    )
    return Model(specification, layout, model.point, model.band)
