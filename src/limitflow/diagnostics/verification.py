"""A second opinion from pyhf on the likelihood at our minima."""

import warnings
from typing import Any

import numpy as np

from limitflow.engine import LoadedModel, Model, minimise, with_value
from limitflow.formats.pyhf.writer import write_workspace
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.options import public
from limitflow.inference.bounds import active_bounds
from limitflow.results.base import finite
from limitflow.results.checks import Comparison, Verification

_AGREEMENT = 1e-6
_SAME_MINIMUM = 2e-3


@public
def verify(model: LoadedModel, *, refit: bool = False) -> Verification:
    """Recompute the likelihood at our minima with pyhf (Heinrich and others, JOSS 6 (2021) 2823).

    The minima are the free fit, and those of the background alone and of the nominal signal.

    Parameters
    ----------
    refit
        Also lets pyhf minimise from there. It must find nothing lower that has no negative rate.

    Examples
    --------
    >>> verify(load("workspaces/search.json")).agrees
    True
    """
    import pyhf

    workspace = pyhf.Workspace(write_workspace(model.specification), validate=False)  # it has been checked
    pdf = workspace.model(poi_name=None, validate=False)
    is_used = np.append(np.ones(model.bins, dtype=bool), model.constraints.is_constrained)
    is_own_data = not model.blind and np.array_equal(model.data[: model.bins], model.layout.observed)
    data = np.asarray(workspace.data(pdf) if is_own_data else model.data[is_used])
    # pyhf subtracts terms of the size n ln n, and loses their last digits.
    tolerance = _AGREEMENT + 16 * np.finfo(float).eps * float(np.sum(np.abs(data) * np.log1p(np.abs(data))))

    fits, minima = [], _minima(model)
    for name, theta, fixed in minima:
        ours, floored = model.twice_nll(theta), model.floored_samples(theta)
        with warnings.catch_warnings(action="ignore"):
            theirs = float(pyhf.infer.mle.twice_nll(theta, data, pdf)[0])
            comparable = _with_our_floors(model, pdf, data, theta, floored) if floored else theirs
            lowest = _refit(model, pdf, data, theta, fixed) if refit else None
        agrees = abs(comparable - ours) <= tolerance and (
            lowest is None or lowest > ours - _SAME_MINIMUM - tolerance
        )
        names = [
            f"{model.layout.channels[model.layout.sample_channel[s]]}/{model.layout.samples[s]}"
            for s in floored
        ]
        differing = None if abs(theirs - ours) <= tolerance else names or None
        fits.append(
            Comparison(
                name,
                ours,
                finite(theirs),
                finite(theirs - ours),
                bool(agrees),
                floored=differing,
                refit_twice_nll=lowest,
            )
        )
    bounds = active_bounds(model, model.box, minima[0][1])
    return Verification(all(fit.agrees for fit in fits), float(tolerance), refit, fits, active_bounds=bounds)


def _with_our_floors(model: Model, pdf: Any, data: Floats, theta: Floats, samples: list[int]) -> float:
    """Return pyhf's `twice_nll` with our yields for the samples that stop at zero."""
    import pyhf

    layout, ours = model.layout, model.yields(theta)
    theirs = np.array(pdf.main_model.expected_data(theta, return_by_sample=True))
    for sample in samples:
        cells = slice(*layout.sample_start[sample : sample + 2])
        theirs[pdf.config.samples.index(layout.samples[sample]), layout.cell_bin[cells]] = ours[cells]
    main = pyhf.probability.Poisson(theirs.sum(axis=0)).log_prob(data[: model.bins]).sum()
    return -2.0 * float(main + pdf.constraint_logpdf(data[model.bins :], theta))


def _minima(model: Model) -> list[tuple[str, Floats, Bools]]:
    """Return the name, the parameters and the fixed flags of each fit that has a minimum."""
    free = minimise(model, model.data, model.start, model.box).required(model.origin, "the free fit")
    minima = [("free", free.parameters[0], model.box.fixed)]
    if (poi := model.layout.poi) is not None and not model.box.fixed[poi]:
        box = model.box.fixing(poi)
        for mu in (model.hypotheses.background_only, model.hypotheses.nominal):
            held = minimise(model, model.data, with_value(model.start, poi, mu), box)
            if not np.isinf(held.deviance[0]):  # without signal, the data may be impossible
                name = f"{model.names[poi]} = {mu:g}"
                minima.append(
                    (name, held.required(model.origin, f"the fit at {name}").parameters[0], box.fixed)
                )
    return minima


def _refit(model: Model, pdf: Any, data: Floats, theta: Floats, fixed: Bools) -> float | None:
    """Return where pyhf's default optimiser ends, or None if it fails or goes below a wall or a floor."""
    import pyhf

    if fixed.all():
        return None
    bounds = np.column_stack([np.minimum(model.box.lower, theta), np.maximum(model.box.upper, theta)])
    held = [(int(index), theta[index]) for index in np.flatnonzero(fixed)]
    try:
        found, value = pyhf.optimize.scipy_optimizer(tolerance=1e-9).minimize(
            pyhf.infer.mle.twice_nll, data, pdf, theta.tolist(), bounds.tolist(), held, return_fitted_val=True
        )
    except pyhf.exceptions.FailedMinimization:
        return None
    is_allowed = np.isfinite(model.deviance(np.asarray(found))[0]) and not model.floored_samples(
        np.asarray(found)
    )
    return float(value) if np.isfinite(value) and is_allowed else None
