"""Counts that stand in for data which may not be looked at, or which does not exist yet."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from limitflow.engine import Model, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.problems import Problems
from limitflow.inference.holding import held_at_best_fit, with_values
from limitflow.model.assembly import assemble
from limitflow.model.layout import Layout
from limitflow.model.masking import bins_of, masked, unmeasured

#: Signal in the open channels matters if it moves the blind ones by this many statistical errors, unless the
#: data rule it out, or if it lowers -2 ln L by this.
_NOTABLE_SHIFT, _PLAIN_SIGNAL = 0.5, 9.0


def filled(model: Model) -> Model:
    """Return the model with a fit to the open channels as its blind channels' counts.

    That fit has no signal, or in a measurement the nominal one.
    """
    control = open_channels(model)
    layout, expected = model.layout, model.rates(_reference_fit(control, model))
    if model.usage.goal == "search":
        _announce_contamination(model, control, expected)
    for name, rates in layout.by_channel(expected).items():
        if name in model.blind and rates.sum() < 0:
            raise InputError(
                f"{layout.origin}: the fit to the open channels gives the blind channel "
                f"'{name}' a negative yield. Open a channel that measures its free factors, or fix them."
            )
    if negative := np.count_nonzero(bins_of(layout, model.blind) & (expected < -1e-9)):
        logging.getLogger("limitflow").warning(
            "%s: the fit to the open channels is negative in %d blind bin(s), which count "
            "as empty. Merge them with their neighbours.",
            layout.origin,
            negative,
        )
    observed = np.where(bins_of(layout, model.blind), np.maximum(expected, 0.0), layout.observed)
    return _with_layout(model, replace(layout, observed=observed), model.blind)


def as_measurement(model: Model) -> Model:
    """Return the model whose POIs may go negative, and whose blind channels have the nominal signal."""
    if model.usage.goal == "measurement":
        return model
    if model.held_from:
        return held_at_best_fit(as_measurement(model.held_from[0]), model.held_from[1])
    data, layout = model.data, model.layout
    layout = replace(
        layout,
        observed=data[: model.bins],
        constraints=replace(layout.constraints, auxdata=data[model.bins :]),
    )
    other = Model(model.specification, layout, model.usage._replace(goal="measurement"))
    other.compiled = model.compiled
    return filled(other) if model.blind else other


def expecting(model: Model, values: Mapping[str, float]) -> Model:
    """Return the model with the Asimov data of these values, and of the other parameters' starts."""
    theta, layout = with_values(model, values)[0], model.layout
    data, rates = model.expected_data(theta), model.whole.rates(theta)
    if not rates.min() >= 0.0:
        raise InputError(
            f"{layout.origin}: a rate is negative or undefined at {dict(values)}. Expect other values."
        )
    constraints = replace(layout.constraints, auxdata=data[model.bins :])
    unmasked = layout.unmasked and layout.unmasked._replace(observed=rates)
    return _with_layout(
        model, replace(layout, observed=data[: model.bins], constraints=constraints, unmasked=unmasked), ()
    )


def projected(model: Model, scale: float) -> Model:
    """Return the model at a multiple of its luminosity, on the Asimov data of its fit, as in `filled`."""
    projection = at_luminosity(model, scale, _reference_fit(model, model))
    projection.projected_from = model
    return projection


def at_luminosity(model: Model, scale: float, theta: Floats) -> Model:
    """Return the blind model with every yield scaled, on the Asimov data of `theta`."""
    specification = model.specification.with_samples(lambda sample: sample.times(scale))
    known = specification.parameters.keys  # its names have been checked
    scaled = model.changed(specification, assemble(specification, Problems(model.origin), known))
    data = scaled.expected_data(theta)
    constraints = replace(scaled.constraints, auxdata=data[model.bins :])
    layout = replace(scaled.layout, observed=data[: model.bins], constraints=constraints)
    return _with_layout(scaled, layout, layout.channels)


def open_channels(model: Model) -> Model:
    """Return the likelihood without the blind channels."""
    constraints = replace(model.constraints, auxdata=model.data[model.bins :])
    layout = replace(model.layout, observed=model.data[: model.bins], constraints=constraints)
    return _with_layout(model, masked(layout, model.blind), ())


def _reference_fit(fitted: Model, model: Model, *, with_signal: bool = False) -> Floats:
    """Fit with the POIs at no signal, or at their nominal values in a measurement."""
    layout, start = fitted.layout, model.nominal.copy()
    held = np.isin(np.arange(start.size), model.pois)
    if model.usage.goal != "measurement" and not with_signal:
        held |= unmeasured(layout, ~layout.is_signal[layout.cell_sample])
        for index, poi in layout.pois.items():
            start[index] = start[index] if model.box.fixed[index] else poi.background_only
    minima = minimise(fitted, fitted.data, start, fitted.box.fixing(held))
    return np.asarray(minima.required(model.origin, "the fit to the open channels").parameters[0])


def _announce_contamination(model: Model, control: Model, background: Floats) -> None:
    """Say if the open channels hold signal that the fit takes for background."""
    layout = control.layout
    if not (layout.is_signal[layout.cell_sample] & layout.cells_with_yield()).any():
        return
    with suppress(ComputationError):
        theta = _reference_fit(control, model, with_signal=True)
        gain = control.deviance(_reference_fit(control, model))[0] - control.deviance(theta)[0]
        theta[model.pois] = [poi.background_only for poi in layout.pois.values()]
        shifts = (model.rates(theta) - background) ** 2 / np.maximum(background, 1.0)
        shift = float(np.sqrt(shifts[bins_of(layout, model.blind)].sum()))
        if gain > _PLAIN_SIGNAL or (shift > _NOTABLE_SHIFT and gain > -_PLAIN_SIGNAL):
            logging.getLogger("limitflow").warning(
                "%s: the open channels are fitted without signal, but the nominal one would change the "
                "blind channels' background by %.1fσ%s. If the signal is known to be there, use the goal "
                "`measurement`.",
                layout.origin,
                shift,
                ", and their data prefer it" * bool(gain > _PLAIN_SIGNAL),
            )


def _with_layout(model: Model, layout: Layout, blind: tuple[str, ...]) -> Model:
    observed = layout.observed
    if layout.unmasked:
        observed = np.where(bins_of(layout, model.specification.masked), layout.unmasked.observed, observed)
    counts = layout.by_channel(observed)
    specification = model.specification.with_channels(
        counts,
        lambda channel: replace(channel, observed=counts[channel.name], is_blind=channel.name in blind),
    )
    return model.changed(specification, layout)
