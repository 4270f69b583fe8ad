"""Counts that stand in for data which may not be looked at, or which does not exist yet."""

import logging
from dataclasses import replace

import numpy as np

from limitflow.arrays import Bools, Floats
from limitflow.engine.minimise import minimise
from limitflow.engine.model import Model
from limitflow.errors import InputError
from limitflow.workspace.blinding import with_blind_marks
from limitflow.workspace.edits import replace_observed
from limitflow.workspace.layout import Constraint, Layout


def filled(model: Model) -> Model:
    """Return the model with a background-only fit to the open channels as its blind channels' counts."""
    layout, expected = model.layout, model.rates(_background_fit(open_channels(model)))
    for name, total in zip(
        layout.channels, np.add.reduceat(expected, layout.channel_start[:-1]), strict=True
    ):
        if name in model.blind and total < 0:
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
    parameters = replace(scaled.layout.parameters, auxdata=data[model.bins :])
    layout = replace(scaled.layout, observed=data[: model.bins], parameters=parameters)
    projection = _with_layout(scaled, layout, layout.channels)
    projection.projected_from = model
    return projection


def open_channels(model: Model) -> Model:
    """Return the likelihood without the blind channels, whose yields and counts become zero.

    The parameters stay. Those without a constraint that no open bin measures are fixed.
    """
    layout, hidden = model.layout, _hidden(model)
    shapes, is_open = layout.histosys, ~hidden[layout.cell_bin]
    fixed = layout.parameters.fixed | _unmeasured(layout, is_open)
    moves = is_open[shapes.cell]
    control = replace(
        layout,
        observed=np.where(hidden, 0.0, model.data[: model.bins]),
        nominal=layout.nominal * is_open,
        parameters=replace(layout.parameters, fixed=fixed, auxdata=model.data[model.bins :]),
        histosys=replace(shapes, up=shapes.up * moves, down=shapes.down * moves),
    )
    return Model(control, model.workspace, point=model.point)


def _hidden(model: Model) -> Bools:
    return np.repeat(
        [name in model.blind for name in model.layout.channels], np.diff(model.layout.channel_start)
    )


def _unmeasured(layout: Layout, cells: Bools) -> Bools:
    """Tell which parameters have no constraint and act on none of these cells."""
    unmeasured = np.asarray(layout.parameters.constraint == Constraint.NONE)
    has_yield = layout.nominal != 0
    has_yield[layout.histosys.cell[(layout.histosys.up != 0) | (layout.histosys.down != 0)]] = True
    unmeasured[layout.factors.parameter[(cells & has_yield)[layout.factors.cell]]] = False
    return unmeasured


def _background_fit(model: Model) -> Floats:
    layout = model.layout
    is_background = np.ones(layout.nominal.size, dtype=bool)
    is_background[layout.factors.cell[layout.factors.parameter == layout.poi]] = False
    held, start = _unmeasured(layout, is_background), model.start.copy()
    if layout.poi is not None:
        held[layout.poi], start[layout.poi] = True, 0.0
    minima = minimise(model, model.data, start, model.box.fixing(held))
    return np.asarray(minima.required(model, "the background-only fit to the open channels").parameters[0])


def _with_layout(model: Model, layout: Layout, blind: tuple[str, ...]) -> Model:
    parts = zip(layout.channels, np.split(layout.observed, layout.channel_start[1:-1]), strict=True)
    workspace = replace_observed(model.workspace, {name: part.tolist() for name, part in parts})
    return Model(layout, with_blind_marks(workspace, blind), point=model.point, blind=blind)
