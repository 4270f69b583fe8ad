"""Fitting the background shapes to the open data, for their starts and their orders."""

from collections.abc import Mapping, Sequence

import scipy

from limitflow.building.functions.formulas import Candidate
from limitflow.building.functions.samples import Functions
from limitflow.building.functions.starts import Found, fitted_starts, refined, with_starts
from limitflow.foundation.errors import InputError, about
from limitflow.foundation.problems import some
from limitflow.model.edits import with_settings_in_use
from limitflow.model.shapes.probes import behind
from limitflow.model.specification import Channel, Parameter, Specification

#: The F-test takes a higher order if its p-value is below this. It looks so many orders ahead.
F_TEST_LEVEL, _AHEAD = 0.05, 2


def settled(
    functions: Functions, channels: Sequence[Channel], settings: Mapping[str, Parameter]
) -> dict[str, Parameter]:
    """Return the settings with each shape's formula chosen, and with a start for each of its parameters."""
    settings, started = dict(settings), dict[str, float]()
    is_open = [own for own in channels if not (own.is_blind or own.is_masked)]
    chosen: dict[str, list[Candidate]] = {}
    for channel in is_open:
        with about(f"The background of channel '{channel.name}'"):
            for name in sorted(
                {name for sample in channel.samples for name in sample.factors} & functions.shapes.keys()
            ):
                fit = _ChannelFit(functions, channel, settings, name)
                for group in functions.shapes[name]:
                    candidate, found = (
                        fit.by_f_test(group) if len(group) > 1 else (group[0], fit.of(group[0]))
                    )
                    chosen.setdefault(name, []).append(candidate)
                    started = found.starts | started
    settings = with_starts(functions.with_chosen(settings, chosen), started)
    used = with_settings_in_use(Specification(channels, (), settings)).parameters
    if missing := sorted(functions.unknown & used.keys() - started.keys()):
        raise InputError(
            f"No open data measure {some(missing)}. Blind only a window, as in `blind: [120, 130]`, or "
            "give the shape a `yield` and its parameters a `start`."
        )
    model = with_settings_in_use(Specification(is_open, (), settings))
    if started and len(is_open) > 1 and _are_linked(model):
        settings = with_starts(settings, refined(model, started, [started]).starts)
    return settings


def _are_linked(model: Specification) -> bool:
    """Say whether channels share a free parameter."""
    names = [
        behind({name for sample in own.samples for name in sample.factors}, model.parameters)
        for own in model.channels
    ]
    free = [
        name
        for own in names
        for name in own
        if name in model.parameters and not model.parameters[name].constraint
    ]
    return len(set(free)) < len(free)


class _ChannelFit:
    """Fits one channel with one sample's shape replaced. Any other envelope keeps its first shape."""

    def __init__(
        self, functions: Functions, channel: Channel, settings: Mapping[str, Parameter], name: str
    ) -> None:
        self._functions, self._channel, self._settings, self._name = functions, channel, settings, name

    def of(self, candidate: Candidate) -> Found:
        settings = self._functions.with_chosen(self._settings, {self._name: [candidate]}, by_default=1)
        return fitted_starts(self._channel, settings, self._functions.unknown)

    def by_f_test(self, orders: Sequence[Candidate]) -> tuple[Candidate, Found]:
        """Raise the order for as long as Fisher's F, from the deviances, shows a gain."""
        fits, order, steps = [self.of(orders[0])], 0, []
        while len(fits) < min(order + _AHEAD + 1, len(orders)):
            fits.append(self.of(orders[len(fits)]))
            p_value = _f_test(fits[order], fits[-1], len(self._channel.samples[0].nominal))
            steps.append(
                f"{len(orders[order].own)} against {len(orders[len(fits) - 1].own)}: p = {p_value:.2g}"
            )
            order = len(fits) - 1 if p_value < F_TEST_LEVEL else order
        self._functions.notes.append(
            f"The F-test chose {orders[order].label} as the {self._name} ({'; '.join(steps)})."
        )
        return orders[order], fits[order]


def _f_test(lower: Found, higher: Found, bins: int) -> float:
    added, left = len(higher.starts) - len(lower.starts), bins - len(higher.starts)
    if left < 1:
        return 1.0
    ratio = max(lower.deviance - higher.deviance, 0.0) / added / max(higher.deviance / left, 1e-6)
    return float(scipy.special.fdtrc(added, left, ratio))
