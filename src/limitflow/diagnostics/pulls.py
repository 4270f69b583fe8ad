"""How far the fit moves and narrows each parameter, and how it ties them together."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from limitflow.engine import LoadedModel, at_bound
from limitflow.foundation.options import HidePois, Option, public
from limitflow.inference.fitting import BestFit, fit
from limitflow.inference.holding import Fix
from limitflow.results.base import finite
from limitflow.results.diagnostics import Correlations, Pull, Pulls

_COLUMNS_AT_ONCE = 200  # so that the full matrix of a large model is never in memory


@public
def pulls(model: LoadedModel, *, fix: Fix = None, hide_pois: HidePois = False) -> Pulls:
    """List the pull and the constraint of every parameter that floats.

    The pull is (value - centre) / width of the parameter's constraint, and the constraint is error / width.

    Examples
    --------
    >>> round(pulls(load("workspaces/search.json")).pulls["jes"].constraint, 2)
    0.9
    """
    found, hidden = pulls_of(fit(model, fix=fix)), [model.names[index] for index in model.pois] * hide_pois
    return replace(found, pulls={name: own for name, own in found.pulls.items() if name not in hidden})


def pulls_of(best: BestFit) -> Pulls:
    parameters = best.model.layout.parameters
    centres, widths = best.model.constraints.estimates()
    widths = np.where(widths > 0.0, widths, np.nan)
    errors = best.covariance.errors
    columns = (best.values, errors, (best.values - centres) / widths, errors / widths)
    numbers, bounded = np.column_stack(columns).tolist(), at_bound(best.values, best.box).tolist()
    entries = {}
    for index in np.flatnonzero(~best.box.fixed).tolist():
        value, (error, pull, constraint) = numbers[index][0], map(finite, numbers[index][1:])
        entries[parameters.names[index]] = Pull(
            value, error, pull, constraint, parameters.kinds[index], bounded[index]
        )
    return Pulls(entries, active_bounds=best.active_bounds)


@public
def correlations(
    model: LoadedModel,
    *,
    threshold: Annotated[float, Option(within=(0, 1))] = 0.1,
    most: Annotated[int, Option(within=(1, 10**6))] = 20,
    fix: Fix = None,
) -> Correlations:
    """List the correlations that matter, from the inverse of the exact Hessian.

    Parameters
    ----------
    threshold
        Besides the POI, a parameter is kept if one of its correlations is at least this.
    most
        The most parameters to keep. Those with the strongest correlations come first.

    Examples
    --------
    >>> correlations(load("workspaces/search.json"), most=2).names
    ['mu', 'top_norm']
    """
    return correlations_of(fit(model, fix=fix), threshold, most)


def correlations_of(best: BestFit, threshold: float, most: int) -> Correlations:
    errors = best.covariance.errors
    known = np.flatnonzero(errors > 0.0)
    strongest = np.full(errors.size, -1.0)
    for start in range(0, known.size, _COLUMNS_AT_ONCE):
        part = known[start : start + _COLUMNS_AT_ONCE]
        block = np.abs(best.covariance.columns(part)[known]) / errors[known, None] / errors[part]
        block[start + np.arange(part.size), np.arange(part.size)] = 0.0
        strongest[part] = block.max(axis=0)
    if (poi := best.model.layout.poi) in known:
        strongest[poi] = np.inf
    chosen = np.argsort(-strongest.round(9), kind="stable")[:most]
    chosen = chosen[strongest[chosen] >= threshold]
    matrix = (
        best.covariance.matrix(chosen) / np.outer(errors[chosen], errors[chosen]) if chosen.size else chosen
    )
    names = [best.model.names[index] for index in chosen]
    return Correlations(names, np.clip(matrix, -1, 1).tolist(), active_bounds=best.active_bounds)
