"""The POI fitted in each channel, with all nuisance parameters still shared."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from limitflow.diagnostics.released_fit import released_fit
from limitflow.engine import Box, Covariance, LoadedModel, Minima, Model, minimise, with_value
from limitflow.foundation.arrays import Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.fitting import fit
from limitflow.inference.intervals.minos import minos_interval
from limitflow.inference.profile import Profile
from limitflow.model.layout import FactorTable
from limitflow.results.base import finite
from limitflow.results.diagnostics import PerChannel, Strength

_SENSITIVE = 1e-3  # a channel's least share of the sum of s²/b


@public
def per_channel(model: LoadedModel) -> PerChannel:
    """Fit the POI in each channel, with all nuisance parameters still shared.

    Each channel that is sensitive to the signal gets a POI of its own, which may go negative. The others
    keep the combined value. So does a control region whose signal a free factor could mimic. The p-value
    compares what the extra POIs gain with χ², by Wilks' theorem.

    Examples
    --------
    >>> mu = {"name": "mu", "type": "normfactor", "data": None}
    >>> signal = {"name": "signal", "data": [10], "modifiers": [mu]}
    >>> workspace = {
    ...     "version": "1.0.0",
    ...     "channels": [{"name": name, "samples": [signal]} for name in ("ee", "mm")],
    ...     "observations": [{"name": "ee", "data": [8]}, {"name": "mm", "data": [13]}],
    ...     "measurements": [{"name": "both", "config": {"poi": "mu", "parameters": []}}],
    ... }
    >>> [round(own.value, 2) for own in per_channel(load(workspace)).channels.values()]
    [0.8, 1.3]
    """
    layout, poi = model.layout, model.poi
    formulas = layout.formulas
    in_formulas = formulas.tape.needed_for(np.append(formulas.value, formulas.penalty), len(model.names))
    if layout.parameters.kinds[poi] != "normfactor" or in_formulas[poi]:
        raise InputError(
            f"{layout.origin}: a fit per channel needs a POI that is a normfactor, and in no formula."
        )
    combined, physical = released_fit(model), fit(model).values
    without, signal = (
        model.rates(with_value(physical, poi, value))
        for value in (model.hypotheses.background_only, model.hypotheses.nominal)
    )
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
    minimum = minimise(split, split.data, start, box).required(split.origin, "the fit per channel")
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

    def copied(table: Any) -> Any:
        columns = (getattr(table, field.name) for field in fields(table))
        return type(table)(
            *(tuple(own[i] for i in source) if isinstance(own, tuple) else own[source] for own in columns)
        )

    own = np.full(len(layout.channels), count + model.poi)
    own[channels] = np.arange(count)
    cells, parameters = layout.factors.cell, layout.factors.parameter
    channel = np.searchsorted(layout.channel_start, layout.cell_bin[cells], "right") - 1
    formulas = layout.formulas
    split = replace(
        layout,
        parameters=copied(layout.parameters),
        constraints=copied(layout.constraints),
        pois={},
        normsys=replace(layout.normsys, parameter=layout.normsys.parameter + count),
        histosys=replace(layout.histosys, parameter=layout.histosys.parameter + count),
        mc_statistics=replace(layout.mc_statistics, parameter=layout.mc_statistics.parameter + count),
        formulas=formulas.after(count),
        factors=FactorTable(cells, np.where(parameters == model.poi, own[channel], parameters + count)),
    )
    data = np.concatenate([model.data[: model.bins], model.data[model.bins :][source]])
    return Model(model.specification, split).with_data(data)
