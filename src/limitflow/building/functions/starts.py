"""Starting values from nothing: fits from the best finds of a random search."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from limitflow.building.functions.search import ShapeSearch
from limitflow.engine import PRECISE, Model, Search
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problems
from limitflow.model.assembly import assemble
from limitflow.model.edits import with_settings, with_settings_in_use
from limitflow.model.specification import Channel, Parameter, Specification

#: The search is repeated, up to so often, while the fit is poor or has just got better. A shape with at most
#: so many parameters needs no repeat.
_MOST_SEARCHES, _FEW_PARAMETERS = 5, 2
#: Of two fits whose deviances are this close, the first is taken.
_AS_GOOD = 1e-2
#: More would only record round-off.
_DIGITS = 9


class Found(NamedTuple):
    starts: dict[str, float]
    deviance: float


def fitted_starts(
    channel: Channel,
    settings: Mapping[str, Parameter],
    unknown: Collection[str],
    hints: Sequence[Mapping[str, float]] = (),
) -> Found:
    """Fit the `unknown` parameters to one channel's counts, with all others at their starts."""
    model = with_settings_in_use(Specification([channel], (), settings))
    search, bins = ShapeSearch(channel, model.parameters, unknown), len(channel.samples[0].nominal)
    finds = search.finds()
    found = refined(model, unknown, [*(finds[0] | dict(own) for own in hints), *finds], search)
    for _ in range(1, _MOST_SEARCHES if len(search.names) > _FEW_PARAMETERS and search.is_rugged else 2):
        before = found
        found = refined(
            model, unknown, [found.starts, *(search.finds(found.starts) if search.is_rugged else ())], search
        )
        if before.deviance - 1.0 < found.deviance < bins + 3.0 * sqrt(2 * bins):
            break
    return found


def refined(
    model: Specification,
    unknown: Collection[str],
    trials: Sequence[Mapping[str, float]],
    search: ShapeSearch | None = None,
) -> Found:
    """Return the best of the fits from some starts, among those whose shapes `search` finds possible."""
    for name in trials[0].keys() & model.parameters.keys():
        model = with_settings(model, name, inits=[_inside(trials[0][name], model.parameters[name])])
    fitted = Model(model, assemble(model, Problems("analysis.yaml")))
    starts = np.array(
        [
            [own.get(name, start) for name, start in zip(fitted.names, fitted.start, strict=True)]
            for own in trials
        ]
    )
    is_unknown = np.isin(fitted.names, list(unknown))
    box = fitted.box.fixing(~is_unknown if len(model.channels) == 1 else [])
    fits = fitted.compiled.minimise(fitted.data, starts, box, -1, PRECISE, Search.NEAREST)
    # Where no fit converges, as along a valley without an end, the lowest place still makes a start.
    ends = np.vstack([fits.parameters, starts])
    deviances = np.nan_to_num(fitted.deviance(ends), nan=inf, posinf=inf)
    if search and search.names:
        shares = search.shares({name: ends[:, fitted.index(name)] for name in search.names})
        deviances[~np.isfinite(shares).all(axis=(0, 2))] = inf
    if deviances.min() == inf:
        raise InputError(
            "no values of its parameters give every bin with events a positive yield. Check the shape."
        )
    ranks = deviances - 2.0 * _AS_GOOD * np.pad(fits.converged, (0, len(starts)))
    best = int(np.argmax(ranks <= ranks.min() + _AS_GOOD))
    found = {fitted.names[k]: float(f"{ends[best, k]:.{_DIGITS}g}") for k in np.flatnonzero(is_unknown)}
    return Found(
        {name: _inside(value, model.parameters[name]) for name, value in found.items()},
        float(deviances[best]),
    )


def _inside(value: float, setting: Parameter) -> float:
    return float(np.clip(value, *setting.bounds[0])) if setting.bounds else value


def with_starts(settings: Mapping[str, Parameter], starts: Mapping[str, float]) -> dict[str, Parameter]:
    return {
        name: replace(own, inits=[starts[name]]) if name in starts else own for name, own in settings.items()
    }
