"""A second opinion on the likelihood at our minima."""

import warnings
from typing import Any

import numpy as np
import scipy

from limitflow.engine import LoadedModel, Model, minimise, with_value
from limitflow.engine.reference import reference_twice_nll
from limitflow.formats.pyhf.writer import is_plain, write_workspace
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
    A model that pyhf cannot express is recomputed by limitflow's second, plain NumPy likelihood.

    Parameters
    ----------
    refit
        Also minimises that likelihood from there. It must find nothing lower that has no negative rate.

    Examples
    --------
    >>> verify(load("workspaces/search.json")).agrees
    True
    """
    second = _Pyhf(model) if is_plain(model.specification) and model.whole is model else _Twin(model)
    # pyhf subtracts terms of the size n ln n, and loses their last digits.
    size = float(np.sum(np.abs(model.data) * np.log1p(np.abs(model.data))))
    tolerance = float(_AGREEMENT + 16 * np.finfo(float).eps * size)

    fits, minima = [], _minima(model)
    for name, theta, fixed in minima:
        ours, floored = model.twice_nll(theta), second.floored_samples(theta)
        with warnings.catch_warnings(action="ignore"):
            theirs = second.twice_nll(theta)
            comparable = second.with_our_floors(theta) if floored else theirs
            lowest = _refit(second, theta, fixed) if refit else None
        is_lowest = lowest is None or lowest > ours - _SAME_MINIMUM - tolerance
        layout = model.layout
        names = [f"{layout.channels[layout.sample_channel[s]]}/{layout.samples[s]}" for s in floored]
        comparison = Comparison(
            name,
            ours,
            finite(theirs) if isinstance(second, _Pyhf) else None,
            finite(theirs - ours),
            bool(abs(comparable - ours) <= tolerance and is_lowest),
            floored=None if abs(theirs - ours) <= tolerance else names or None,
            refit_twice_nll=lowest,
        )
        fits.append(comparison)
    agrees, bounds = all(fit.agrees for fit in fits), active_bounds(model, model.box, minima[0][1])
    return Verification(agrees, tolerance, refit, fits, second.name, active_bounds=bounds)


class _Twin:
    name = "NumPy"

    def __init__(self, model: Model) -> None:
        self.model = model

    def twice_nll(self, theta: Floats) -> float:
        return reference_twice_nll(self.model.layout, theta, self.model.data)

    def floored_samples(self, theta: Floats) -> list[int]:
        """Return the samples that stop at zero for us, and not in this likelihood."""
        return []

    def with_our_floors(self, theta: Floats) -> float:
        return self.twice_nll(theta)


class _Pyhf(_Twin):
    name = "pyhf"

    def __init__(self, model: Model) -> None:
        import pyhf

        super().__init__(model)
        workspace = pyhf.Workspace(write_workspace(model.specification), validate=False)  # it was checked
        self.pdf: Any = workspace.model(poi_name=None, validate=False)
        is_used = np.append(np.ones(model.bins, dtype=bool), model.constraints.is_constrained)
        is_own_data = model.specification.source is not None and np.array_equal(
            model.data[: model.bins], model.layout.observed
        )
        self.data = np.asarray(workspace.data(self.pdf) if is_own_data else model.data[is_used])

    def twice_nll(self, theta: Floats) -> float:
        return -2.0 * float(self.pdf.logpdf(theta, self.data)[0])

    def floored_samples(self, theta: Floats) -> list[int]:
        return self.model.floored_samples(theta)

    def with_our_floors(self, theta: Floats) -> float:
        import pyhf

        layout, pdf, ours = self.model.layout, self.pdf, self.model.yields(theta)
        counts, auxdata = np.split(self.data, [self.model.bins])
        theirs = np.array(pdf.main_model.expected_data(theta, return_by_sample=True))
        for sample in self.floored_samples(theta):
            cells = slice(*layout.sample_start[sample : sample + 2])
            theirs[pdf.config.samples.index(layout.samples[sample]), layout.cell_bin[cells]] = ours[cells]
        main = pyhf.probability.Poisson(theirs.sum(axis=0)).log_prob(counts).sum()
        return -2.0 * float(main + pdf.constraint_logpdf(auxdata, theta))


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


def _refit(second: _Twin, theta: Floats, fixed: Bools) -> float | None:
    """Return where pyhf's default optimiser ends, or None if it fails or goes below a wall or a floor."""
    if fixed.all():
        return None
    box = second.model.box
    lower = np.where(fixed, theta, np.minimum(box.lower, theta))
    upper = np.where(fixed, theta, np.maximum(box.upper, theta))
    bounds, options = scipy.optimize.Bounds(lower, upper), {"maxiter": 100_000}
    found = scipy.optimize.minimize(
        second.twice_nll, theta, method="SLSQP", bounds=bounds, tol=1e-9, options=options
    )
    is_allowed = np.isfinite(second.model.deviance(found.x)[0]) and not second.floored_samples(found.x)
    return float(found.fun) if found.success and np.isfinite(found.fun) and is_allowed else None
