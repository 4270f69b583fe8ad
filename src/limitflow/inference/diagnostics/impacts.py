"""How much each nuisance parameter moves the POI, and what the POI's error is made of."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from limitflow.arrays import Floats, Ints
from limitflow.engine.covariance import Covariance
from limitflow.engine.model import Model
from limitflow.errors import check_range
from limitflow.inference.diagnostics.groups import Groups, categories
from limitflow.inference.diagnostics.priors import prior, released_fit
from limitflow.inference.diagnostics.pulls import pulls_of
from limitflow.inference.diagnostics.refits import refitted_shifts
from limitflow.inference.fitting import FitResult, finite
from limitflow.results import Fitted, Result, Rows, Tabular, show
from limitflow.threads import spread

#: By default, refitted parameters times all parameters stay below this. That is all, up to 3,162.
_WORK = 10_000_000
_BATCH = 64  # parameters
_DENSE = 400  # the most parameters whose block of the covariance is inverted as it is


@dataclass(frozen=True, repr=False)
class Impact(Result):
    """Shifts of the POI. A free factor has no constraint, so its pre-fit and global ones are 0.

    A shift is None if the parameter's error has no end, or the refit no minimum.
    """

    up: float | None  # with the parameter held one post-fit error above its best value
    down: float | None
    prefit_up: float | None  # the same with the width of its constraint
    prefit_down: float | None
    global_: float | None = field(metadata={"alias": "global"})  # for +1σ of its auxiliary datum
    pull: float | None
    constraint: float | None
    refitted: bool  # False if the shifts are estimates from the covariance

    def to_dict(self) -> dict[str, Any]:
        return {key.rstrip("_"): value for key, value in vars(self).items()}

    def __getitem__(self, key: str) -> Any:
        """Give the JSON keys too, since Python reserves the word `global`."""
        return getattr(self, key)


setattr(Impact, "global", property(lambda impact: impact.global_))


@dataclass(frozen=True, repr=False)
class Impacts(Tabular, Fitted):
    """The impacts, largest first, and parts of the POI's error. None stands for an undefined error."""

    poi: str
    value: float
    error: float | None
    statistical: float | None  # the error with all constrained parameters held
    systematic: float | None  # the rest, in quadrature
    groups: dict[str, float | None]  # what holding a group takes off the error, in quadrature
    global_groups: dict[str, float]  # a group's global impacts, in quadrature
    impacts: dict[str, Impact]

    def table(self) -> list[tuple[Any, ...]]:
        keys = ("up", "down", "prefit_up", "prefit_down", "global", "pull", "constraint")
        rows = [(name, *(entry[key] for key in keys)) for name, entry in self.impacts.items()]
        return [("parameter", *keys), *rows]

    def rows(self) -> Rows:
        parts = {"error": self.error, "statistical": self.statistical, "systematic": self.systematic}
        return [
            *super().rows(),
            (),
            ("group", "error", "global"),
            *((label, show(error), show(self.global_groups[label])) for label, error in self.groups.items()),
            (),
            *((name, show(value)) for name, value in [(self.poi, self.value), *parts.items()]),
        ]


def impacts(
    model: Model,
    *,
    groups: Groups | None = None,
    refit: int | None = None,
    threads: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Impacts:
    """Rank the nuisance parameters by refitting with each one shifted. The POI may go below its bound.

    `groups` maps a label to names or shell patterns. `refit` keeps the refits to that many parameters,
    those with the largest impacts in the linear estimate. `progress` is told how many more are done.
    """
    refit = _WORK // len(model.names) if refit is None else refit
    check_range("refit", refit, 0, np.inf, whole=True)
    best, poi = released_fit(model), model.poi
    nuisances = np.flatnonzero(~best.box.fixed & (np.arange(len(model.names)) != poi))
    members = categories(model, nuisances, groups or {})
    error, widths = best.covariance.errors[poi], prior(model.layout.parameters)[1]

    shifts = _linear_shifts(best, widths)
    chosen = _ranked(shifts, nuisances)[: int(refit)]
    batches = [chosen[start : start + _BATCH] for start in range(0, chosen.size, _BATCH)]
    for batch, real in zip(batches, spread(partial(refitted_shifts, best), batches, threads), strict=True):
        shifts[batch] = real
        if progress is not None:
            progress(batch.size)
    if chosen.size < nuisances.size:
        message = "%s: %d parameters were refitted. The smaller impacts are linear estimates; see --refit."
        logging.getLogger("limitflow").warning(message, model.layout.origin, chosen.size)

    pulls, refitted, entries = pulls_of(best).pulls, set(chosen.tolist()), {}
    for index in _ranked(shifts, nuisances).tolist():
        name, numbers = model.names[index], shifts[index].tolist()
        up, down, prefit_up, prefit_down, moved = map(finite, numbers)
        entries[name] = Impact(
            up,
            down,
            prefit_up,
            prefit_down,
            moved,
            pulls[name].pull,
            pulls[name].constraint,
            index in refitted,
        )

    systematic = _share(best, nuisances[widths[nuisances] > 0.0])
    shares = {label: finite(_share(best, indices)) for label, indices in members.items()}
    shares = dict(sorted(shares.items(), key=lambda item: -(item[1] or 0.0)))
    return Impacts(
        poi=model.names[poi],
        value=float(best.values[poi]),
        error=finite(error),
        statistical=finite(np.sqrt(np.maximum(error**2 - systematic**2, 0.0))),
        systematic=finite(systematic),
        groups=shares,
        global_groups={label: float(np.sqrt(np.nansum(shifts[members[label], 4] ** 2))) for label in shares},
        impacts=entries,
        active_bounds=best.active_bounds,
    )


def _linear_shifts(best: FitResult, widths: Floats) -> Floats:
    """Return what `refitted_shifts` would, were the likelihood Gaussian."""
    errors = best.covariance.errors
    errors = np.where(errors > 0.0, errors, np.nan)
    with_poi = best.covariance.columns(np.array([best.model.poi]))[:, 0]
    post, pre = with_poi / errors, with_poi * widths / errors**2
    return np.column_stack([post, -post, pre, -pre, with_poi / np.where(widths > 0.0, widths, np.inf)])


def _ranked(shifts: Floats, indices: Ints) -> Ints:
    sizes = np.nan_to_num(np.abs(shifts[indices, :2])).max(axis=1)
    return indices[np.argsort(-sizes, kind="stable")]


def _share(best: FitResult, indices: Ints) -> float:
    """Return what holding these parameters takes off the POI's error, in quadrature."""
    model, errors = best.model, best.covariance.errors
    if indices.size <= _DENSE and (errors[[model.poi, *indices]] > 0.0).all():
        columns = best.covariance.columns(indices) / errors[indices]
        correlation, with_poi = columns[indices] / errors[indices, None], columns[model.poi]
        variance = with_poi @ np.linalg.solve(correlation, with_poi)
    else:
        held = Covariance(model, best.values, model.data, best.box.fixing(indices))
        variance = errors[model.poi] ** 2 - held.errors[model.poi] ** 2
    return float(np.sqrt(np.maximum(variance, 0.0)))
