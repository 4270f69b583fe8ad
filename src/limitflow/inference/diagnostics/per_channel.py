"""The POI fitted in each channel, with all nuisance parameters still shared."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from limitflow.arrays import Floats, Ints
from limitflow.engine.covariance import Covariance
from limitflow.engine.minimise import Minima, minimise
from limitflow.engine.model import Box, Model
from limitflow.errors import InputError
from limitflow.inference.bounds import active_bounds
from limitflow.inference.diagnostics.priors import released_fit
from limitflow.inference.diagnostics.templates import at
from limitflow.inference.fitting import finite, fit
from limitflow.inference.minos import minos_interval
from limitflow.inference.profile import Profile
from limitflow.results import Fitted, Rows, Tabular, show
from limitflow.workspace.layout import Factors, Parameters

_SENSITIVE = 1e-3  # a channel's least share of the sum of s²/b


@dataclass(frozen=True, slots=True)
class Strength:
    value: float
    down: float | None  # to the ends of the MINOS interval; None if it has no end
    up: float | None


@dataclass(frozen=True, repr=False)
class PerChannel(Tabular, Fitted):
    poi: str
    combined: Strength
    channels: dict[str, Strength]
    p_value: float | None  # asymptotic, that all channels share one value; None if blind

    def table(self) -> list[tuple[Any, ...]]:
        entries = [*self.channels.items(), ("combined", self.combined)]
        return [
            ("channel", self.poi, "down", "up"),
            *((name, entry.value, entry.down, entry.up) for name, entry in entries),
        ]

    def rows(self) -> Rows:
        return [*super().rows(), ("p-value", show(self.p_value))]


def per_channel(model: Model) -> PerChannel:
    """Give each channel that is sensitive to the signal a POI of its own, which may go negative.

    The others keep the combined value. So does a control region whose signal a free factor could mimic.
    """
    layout, poi = model.layout, model.poi
    if layout.parameters.kinds[poi] != "normfactor":
        raise InputError(f"{layout.origin}: a fit per channel needs a POI that is a normfactor.")
    combined, physical = released_fit(model), fit(model).values
    without, signal = (model.rates(at(physical, poi, value)) for value in (0.0, 1.0))
    information = np.add.reduceat(
        (signal - without) ** 2 / np.maximum(without, 1.0), layout.channel_start[:-1]
    )
    chosen = np.argsort(-information, kind="stable")[
        : np.count_nonzero(information > _SENSITIVE * information.sum())
    ]

    while chosen.size > 1:
        split, count = _split(model, chosen), chosen.size
        box = split.box.fixing(count + poi)
        box.lower[:count], box.upper[:count] = -np.inf, np.inf
        probe = np.concatenate([np.ones(count), physical])
        if np.isfinite(Covariance(split, probe, split.expected_data(probe), box).errors[:count]).all():
            break
        chosen = chosen[:-1]
    else:
        raise InputError(
            f"{layout.origin}: fewer than two channels measure '{model.names[poi]}' on their own."
        )

    start = np.concatenate([np.full(count, combined.values[poi]), combined.values])
    minimum = minimise(split, split.data, start, box).required(split, "the fit per channel")
    gain = max(combined.deviance - minimum.deviance[0], 0.0)
    return PerChannel(
        poi=model.names[poi],
        combined=_strength(
            model, poi, combined.box, minimise(model, model.data, combined.values, combined.box)
        ),
        channels={
            layout.channels[chosen[k]]: _strength(split, int(k), box, minimum) for k in np.argsort(chosen)
        },
        p_value=None if model.blind else float(chdtrc(count - 1, gain)),
        active_bounds=active_bounds(model, combined.box, combined.values, minimum.parameters[0, count:]),
    )


def _strength(model: Model, index: int, box: Box, minimum: Minima) -> Strength:
    profile = Profile(model, model.data, index, box, minimum)
    error = Covariance(model, minimum.parameters[0], model.data, box).errors[index]
    lower, upper = minos_interval(profile, float(error))
    return Strength(profile.best, finite(lower - profile.best), finite(upper - profile.best))


def _split(model: Model, channels: Ints) -> Model:
    """Return the model with one copy of the POI for each of the channels, ahead of its own parameters."""
    layout, count = model.layout, channels.size
    source = np.concatenate([np.full(count, model.poi), np.arange(len(model.names))])

    def copied(column: Floats | tuple[str, ...]) -> Any:
        return tuple(column[index] for index in source) if isinstance(column, tuple) else column[source]

    own = np.full(len(layout.channels), count + model.poi)
    own[channels] = np.arange(count)
    cells, parameters = layout.factors.cell, layout.factors.parameter
    channel = np.searchsorted(layout.channel_start, layout.cell_bin[cells], "right") - 1
    split = replace(
        layout,
        parameters=Parameters(
            *(copied(getattr(layout.parameters, field.name)) for field in fields(Parameters))
        ),
        poi=None,
        normsys=replace(layout.normsys, parameter=layout.normsys.parameter + count),
        histosys=replace(layout.histosys, parameter=layout.histosys.parameter + count),
        factors=Factors(cells, np.where(parameters == model.poi, own[channel], parameters + count)),
    )
    data = np.concatenate([model.data[: model.bins], model.data[model.bins :][source]])
    return Model(split, model.workspace).with_data(data)
