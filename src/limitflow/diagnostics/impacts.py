"""How much each nuisance parameter moves the POI, and what the POI's error is made of."""

import logging
from functools import partial
from typing import Annotated

import numpy as np

from limitflow.diagnostics.groups import Groups, categories
from limitflow.diagnostics.pulls import pulls_of
from limitflow.diagnostics.refits import refitted_shifts
from limitflow.diagnostics.released_fit import held_at_released_fit, released_fit
from limitflow.engine import Covariance, LoadedModel
from limitflow.engine.nearby import Neighbourhood, pays_off
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.options import HidePois, Option, Progress, Threads, public
from limitflow.foundation.threads import spread
from limitflow.inference.fitting import BestFit
from limitflow.results.base import finite
from limitflow.results.diagnostics import Impact, Impacts, ImpactsByPoi

#: By default, refitted parameters times all parameters stay below this. That is all, up to 3,162.
_WORK = 10_000_000
_BATCH = 64  # parameters
_DENSE = 2000  # the most parameters whose block of the covariance is inverted as it is


@public
def impacts(
    model: LoadedModel,
    *,
    groups: Groups = None,
    refit: Annotated[int | None, Option(within=(0, 10**9))] = None,
    hide_pois: HidePois = False,
    threads: Threads = None,
    progress: Progress = None,
) -> Impacts | ImpactsByPoi:
    """Rank the nuisance parameters, and break the POI's error down. The POI may go below its bound.

    An impact is the POI's shift in a refit with one parameter held at ±1σ. A global impact shifts its
    auxiliary datum instead (Pinto and others, Eur. Phys. J. C 84 (2024) 593).
    With several POIs, each gets its own result.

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
    model = held_at_released_fit(model)
    best = released_fit(model)
    pois = np.array([index for index in model.pois if not best.box.fixed[index]])
    nuisances = np.setdiff1d(np.flatnonzero(~best.box.fixed), pois)
    members = categories(model, nuisances, model.specification.groups if groups is None else groups)

    shifts = _linear_shifts(best, pois)
    chosen = _ranked(
        np.nan_to_num(np.abs(shifts / best.covariance.errors[pois, None, None])).max(axis=0), nuisances
    )[:refit]
    batches = [chosen[start : start + _BATCH] for start in range(0, chosen.size, _BATCH)]
    nearby = Neighbourhood(model, best.box, best.covariance) if chosen.size and pays_off(model) else None
    found = spread(partial(refitted_shifts, best, pois, nearby), batches, threads)
    for batch, real in zip(batches, found, strict=True):
        shifts[:, batch] = real
        if progress is not None:
            progress(batch.size)
    if chosen.size < nuisances.size:
        message = "%s: %d parameters were refitted. The smaller impacts are linear estimates; see --refit."
        logging.getLogger("limitflow").warning(message, model.origin, chosen.size)

    constrained = nuisances[model.constraints.is_constrained[nuisances]]
    systematic, shares = (
        _share(best, pois, constrained),
        {key: _share(best, pois, own) for key, own in members.items()},
    )
    pulls, refitted = pulls_of(best).pulls, set(chosen.tolist())

    def of_poi(row: int) -> Impacts:
        own, error, entries = shifts[row], best.covariance.errors[pois[row]], {}
        for index in _ranked(own, nuisances).tolist():
            pull = pulls[model.names[index]]
            up, down, prefit_up, prefit_down, moved = map(finite, own[index].tolist())
            entries[model.names[index]] = Impact(
                up, down, prefit_up, prefit_down, moved, pull.pull, pull.constraint, index in refitted
            )
        labels = sorted(shares, key=lambda label: -np.nan_to_num(shares[label][row]))
        return Impacts(
            poi=model.names[pois[row]],
            value=None if hide_pois else float(best.values[pois[row]]),
            error=finite(error),
            statistical=finite(np.sqrt(np.maximum(error**2 - systematic[row] ** 2, 0.0))),
            systematic=finite(systematic[row]),
            groups={label: finite(shares[label][row]) for label in labels},
            global_groups={label: float(np.sqrt(np.nansum(own[members[label], 4] ** 2))) for label in labels},
            impacts=entries,
            active_bounds=best.active_bounds,
        )

    results = list(map(of_poi, range(pois.size)))
    return results[0] if len(results) == 1 else ImpactsByPoi({own.poi: own for own in results})


def _linear_shifts(best: BestFit, pois: Ints) -> Floats:
    """Return what `refitted_shifts` would, were the likelihood Gaussian."""
    errors, widths = best.covariance.errors, best.model.constraints.estimates()[1]
    errors = np.where(errors > 0.0, errors, np.nan)
    with_poi = best.covariance.columns(pois).T
    post, pre = with_poi / errors, with_poi * widths / errors**2
    return np.stack([post, -post, pre, -pre, with_poi / np.where(widths > 0.0, widths, np.inf)], axis=-1)


def _ranked(shifts: Floats, indices: Ints) -> Ints:
    sizes = np.nan_to_num(np.abs(shifts[indices, :2])).max(axis=1)
    return indices[np.argsort(-sizes, kind="stable")]


def _share(best: BestFit, pois: Ints, indices: Ints) -> Floats:
    """Return what holding these parameters takes off each POI's error, in quadrature."""
    model, errors = best.model, best.covariance.errors
    if indices.size <= _DENSE and (errors[[*pois, *indices]] > 0.0).all():
        columns = best.covariance.columns(indices) / errors[indices]
        correlation, with_pois = columns[indices] / errors[indices, None], columns[pois].T
        variances = np.sum(with_pois * np.linalg.solve(correlation, with_pois), axis=0)
    else:
        held = Covariance(model, best.values, model.data, best.box.fixing(indices))
        variances = errors[pois] ** 2 - held.errors[pois] ** 2
    return np.asarray(np.sqrt(np.maximum(variances, 0.0)))
