"""A second opinion from pyhf on the likelihood at our minima."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from limitflow.arrays import Bools, Floats
from limitflow.engine.minimise import minimise
from limitflow.engine.model import Model
from limitflow.inference.bounds import active_bounds
from limitflow.inference.fitting import finite
from limitflow.results import OPTIONAL, Fitted, Rows, show
from limitflow.workspace.layout import Constraint
from limitflow.workspace.problems import some

_AGREEMENT = 1e-6
_SAME_MINIMUM = 2e-3


@dataclass(frozen=True, slots=True)
class Comparison:
    name: str
    twice_nll: float
    pyhf_twice_nll: float | None  # None if pyhf gives NaN
    difference: float | None
    agrees: bool
    floored: list[str] | None = field(default=None, metadata=OPTIONAL)  # samples that stop at zero here
    refit_twice_nll: float | None = field(default=None, metadata=OPTIONAL)  # None too if pyhf's fit failed


@dataclass(frozen=True, repr=False)
class Verification(Fitted):
    """`tolerance` is how far the two values of `twice_nll` may differ, given pyhf's round-off."""

    agrees: bool
    tolerance: float
    refit: bool
    fits: list[Comparison]

    def rows(self) -> Rows:
        columns = 6 if self.refit else 5
        rows: Rows = [("fit", "twice_nll", "pyhf", "difference", "agrees", "pyhf's refit gains")]
        for fit in self.fits:
            gain = (
                "no result" if fit.refit_twice_nll is None else f"{fit.twice_nll - fit.refit_twice_nll:.2g}"
            )
            theirs = "NaN" if fit.pyhf_twice_nll is None else f"{fit.pyhf_twice_nll:.6f}"
            verdict = "NO" if not fit.agrees else "but for a floor" if fit.floored else "yes"
            rows.append((fit.name, f"{fit.twice_nll:.6f}", theirs, show(fit.difference), verdict, gain))
        return [row[:columns] for row in rows]

    def remarks(self) -> list[str]:
        floors = [
            f"In the fit '{fit.name}', limitflow stops {some(fit.floored)} at zero and pyhf does not. "
            + ("The two agree on all else." if fit.agrees else "That is not all that differs.")
            for fit in self.fits
            if fit.floored
        ]
        return [*floors, *super().remarks()]


def verify(model: Model, *, refit: bool = False) -> Verification:
    """Evaluate pyhf's likelihood at the free fit and the fits with the POI at 0 and 1.

    With `refit`, pyhf minimises on from each. It must find nothing lower that has no negative rate.
    """
    import pyhf

    workspace = pyhf.Workspace(model.workspace, validate=False)  # loading checked it with the same schema
    pdf = workspace.model(poi_name=None, validate=False)
    constraint = model.layout.parameters.constraint
    is_used = np.concatenate([np.ones(model.bins, dtype=bool), constraint != Constraint.NONE])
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
            Comparison(name, ours, finite(theirs), finite(theirs - ours), bool(agrees), differing, lowest)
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
    free = minimise(model, model.data, model.start, model.box).required(model, "the free fit")
    minima = [("free", free.parameters[0], model.box.fixed)]
    if (poi := model.layout.poi) is not None and not model.box.fixed[poi]:
        box = model.box.fixing(poi)
        for mu in (0.0, 1.0):
            start = model.start.copy()
            start[poi] = mu
            held = minimise(model, model.data, start, box)
            if not np.isinf(held.deviance[0]):  # without signal, the data may be impossible
                name = f"{model.names[poi]} = {mu:g}"
                minima.append((name, held.required(model, f"the fit at {name}").parameters[0], box.fixed))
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
