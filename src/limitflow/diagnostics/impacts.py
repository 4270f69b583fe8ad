"""How much each nuisance parameter moves the POI, and what the POI's error is made of."""

import logging
from functools import partial
from typing import Annotated

import numpy as np

from limitflow.diagnostics.groups import Groups, categories
from limitflow.diagnostics.pulls import pulls_of
from limitflow.diagnostics.refits import refitted_shifts
from limitflow.diagnostics.released_fit import released_fit
from limitflow.engine import Covariance, LoadedModel
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.options import Option, Progress, Threads, public
from limitflow.foundation.threads import spread
from limitflow.inference.fitting import BestFit
from limitflow.results.base import finite
from limitflow.results.diagnostics import Impact, Impacts

#: By default, refitted parameters times all parameters stay below this. That is all, up to 3,162.
_WORK = 10_000_000
_BATCH = 64  # parameters
_DENSE = 400  # the most parameters whose block of the covariance is inverted as it is


@public
def impacts(
    model: LoadedModel,
    *,
    groups: Groups = None,
    refit: Annotated[int | None, Option(within=(0, 10**9))] = None,
    threads: Threads = None,
    progress: Progress = None,
) -> Impacts:
    """Rank the nuisance parameters, and break the POI's error down. The POI may go below its bound.

    An impact is the POI's shift in a refit with one parameter held at ±1σ. A global impact shifts its
    auxiliary datum instead (Pinto and others, Eur. Phys. J. C 84 (2024) 593).

    Parameters
    ----------
    refit
        Refits only this many parameters, those with the largest impacts, and estimates the others.

    Examples
    --------
    >>> result = impacts(load("workspaces/search.json"))
    >>> next(iter(result.impacts)), round(result.statistical, 2), round(result.systematic, 2)
    ('jes', 0.41, 0.35)
    """
    refit = _WORK // len(model.names) if refit is None else refit
    best, poi = released_fit(model), model.poi
    nuisances = np.flatnonzero(~best.box.fixed & (np.arange(len(model.names)) != poi))
    members = categories(model, nuisances, model.specification.groups if groups is None else groups)
    error, widths = best.covariance.errors[poi], model.constraints.estimates()[1]

    shifts = _linear_shifts(best, widths)
    chosen = _ranked(shifts, nuisances)[:refit]
    batches = [chosen[start : start + _BATCH] for start in range(0, chosen.size, _BATCH)]
    for batch, real in zip(batches, spread(partial(refitted_shifts, best), batches, threads), strict=True):
        shifts[batch] = real
        if progress is not None:
            progress(batch.size)
    if chosen.size < nuisances.size:
        message = "%s: %d parameters were refitted. The smaller impacts are linear estimates; see --refit."
        logging.getLogger("limitflow").warning(message, model.origin, chosen.size)

    pulls, refitted, entries = pulls_of(best).pulls, set(chosen.tolist()), {}
    for index in _ranked(shifts, nuisances).tolist():
        name, (up, down, prefit_up, prefit_down, moved) = (
            model.names[index],
            map(finite, shifts[index].tolist()),
        )
        pull, constraint = pulls[name].pull, pulls[name].constraint
        entries[name] = Impact(up, down, prefit_up, prefit_down, moved, pull, constraint, index in refitted)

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


def _linear_shifts(best: BestFit, widths: Floats) -> Floats:
    """Return what `refitted_shifts` would, were the likelihood Gaussian."""
    errors = best.covariance.errors
    errors = np.where(errors > 0.0, errors, np.nan)
    with_poi = best.covariance.columns(np.array([best.model.poi]))[:, 0]
    post, pre = with_poi / errors, with_poi * widths / errors**2
    return np.column_stack([post, -post, pre, -pre, with_poi / np.where(widths > 0.0, widths, np.inf)])


def _ranked(shifts: Floats, indices: Ints) -> Ints:
    sizes = np.nan_to_num(np.abs(shifts[indices, :2])).max(axis=1)
    return indices[np.argsort(-sizes, kind="stable")]


def _share(best: BestFit, indices: Ints) -> float:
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
