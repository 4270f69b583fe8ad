"""A likelihood that is ready to be evaluated and fitted."""

import copy
import hashlib
from dataclasses import fields
from functools import cached_property
from math import lgamma, log, pi
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from limitflow.arrays import Bools, Floats
from limitflow.errors import InputError, suggest
from limitflow.workspace.layout import Constraint, Layout
from limitflow.workspace.study import Workspace

if TYPE_CHECKING:
    from limitflow.engine.kernels.compiled import Compiled


class Box(NamedTuple):
    """Where a fit may go. A fixed parameter stays at its starting value."""

    lower: Floats
    upper: Floats
    fixed: Bools

    def with_bounds(self, index: int, lower: float, upper: float) -> "Box":
        box = Box(self.lower.copy(), self.upper.copy(), self.fixed)
        box.lower[index], box.upper[index] = lower, upper
        return box

    def fixing(self, indices: Any) -> "Box":
        fixed = self.fixed.copy()
        fixed[indices] = True
        return Box(self.lower, self.upper, fixed)


class Model:
    """A HistFactory likelihood with its data.

    A data vector holds the counts, then one auxiliary datum per parameter (0 if it has no
    constraint). `box` has the workspace's bounds, except that the POI has no upper one.
    """

    def __init__(
        self, layout: Layout, workspace: Workspace, *, point: str | None = None, blind: tuple[str, ...] = ()
    ) -> None:
        parameters = layout.parameters
        self.layout, self.workspace, self.point, self.blind = layout, workspace, point, blind
        self.projected_from: Model | None = None  # the same analysis at its real luminosity
        self.names = parameters.names
        self.bins = layout.observed.size
        self.data: Floats = np.concatenate([layout.observed, parameters.auxdata])
        self.start = parameters.inits
        self.box = Box(parameters.lower, parameters.upper, parameters.fixed)
        if layout.poi is not None and parameters.constraint[layout.poi] == Constraint.NONE:
            self.box = self.box.with_bounds(layout.poi, parameters.lower[layout.poi], np.inf)

    def __repr__(self) -> str:
        return f"<Model of {self.layout.origin}: {self.bins} bins, {len(self.names)} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    @cached_property
    def compiled(self) -> "Compiled":
        from limitflow.engine.kernels.compiled import Compiled

        return Compiled(self.layout)

    @property
    def poi(self) -> int:
        """The index of the parameter of interest."""
        if self.layout.poi is None:
            raise InputError(
                f"{self.layout.origin}: the model has no parameter of interest. "
                "Add a signal with --patch, or name one of its parameters as 'poi' in the measurement."
            )
        return self.layout.poi

    def index(self, name: str) -> int:
        if name not in self.names:
            raise InputError(
                f"{self.layout.origin}: there is no parameter '{name}'. {suggest(name, self.names)}"
            )
        return self.names.index(name)

    def with_data(self, data: Floats) -> Self:
        """Return the same likelihood with another data vector."""
        other = copy.copy(self)
        other.data, other.compiled = np.asarray(data, np.float64), self.compiled
        other.projected_from = None
        for derived in ("constant", "digest"):
            vars(other).pop(derived, None)
        return other

    def rates(self, theta: Floats) -> Floats:
        """Return the expected counts, for one parameter vector or for rows of them."""
        rates = self.compiled.evaluate(self.data, theta, rates=True)[:, 1:]
        return rates if np.ndim(theta) > 1 else rates[0]

    def yields(self, theta: Floats) -> Floats:
        """Return the expected count of each cell of the layout."""
        self.compiled.evaluate(self.data, theta)
        w = self.compiled.scratch
        return np.repeat(w.sample_factor, np.diff(self.layout.sample_start)) * w.cell_factor * w.cell_shape

    def floored_samples(self, theta: Floats) -> list[int]:
        """Return the samples that stop at zero where pyhf's do not."""
        self.compiled.evaluate(self.data, theta)
        m, w = self.compiled.arrays, self.compiled.scratch
        by_shape = m.floored_sample[w.unfloored[m.floored_cell] < 0.0]
        by_factor = m.norm_sample[m.floored_factor[w.kappa[m.floored_factor] < 1e-5]]
        samples: list[int] = np.union1d(by_shape, by_factor).tolist()
        return samples

    def expected_data(self, theta: Floats) -> Floats:
        """Return the Asimov data of one parameter vector, or of rows of them."""
        kind, width = self.layout.parameters.constraint, self.layout.parameters.width
        auxdata = theta * np.where(kind == Constraint.POISSON, width, kind == Constraint.NORMAL)
        return np.concatenate([np.maximum(self.rates(theta), 0.0), auxdata], axis=-1)

    def deviance(self, thetas: Floats, data: Floats | None = None) -> Floats:
        """Return -2 ln(L / L of the saturated model) for each row. It is inf at a negative rate."""
        return self.compiled.evaluate(self.data if data is None else data, thetas)[:, 0]

    def log_likelihood(self, theta: Floats, data: Floats) -> Floats:
        """Return ln L at one point for each row of data, up to a constant of each row."""
        return -0.5 * self.compiled.evaluate(data, theta)[:, 0]

    @cached_property
    def digest(self) -> str:
        """Identifies the likelihood and its data."""
        layout = self.layout
        parts = (layout.parameters, layout.normsys, layout.histosys, layout.factors)
        values = [getattr(part, field.name) for part in parts for field in fields(part)]
        digest = hashlib.sha256(
            repr((layout.poi, self.blind, self.projected_from and self.projected_from.digest)).encode()
        )
        for value in (self.data, layout.nominal, layout.cell_bin, layout.sample_start, *values):
            digest.update(np.asarray(value).tobytes())
        return digest.hexdigest()

    @cached_property
    def constant(self) -> float:
        """What pyhf's `twice_nll` adds to the deviance."""
        kind, width = self.layout.parameters.constraint, self.layout.parameters.width
        counts = np.concatenate([self.data[: self.bins], self.data[self.bins :][kind == Constraint.POISSON]])
        small, large = counts[(counts > 0.0) & (counts < 30.0)], counts[counts >= 30.0]
        direct = sum(map(lgamma, (small + 1.0).tolist())) + np.sum(small - small * np.log(small))
        # Stirling's series, since the direct form cancels to nothing for huge counts.
        stirling = np.sum(0.5 * np.log(2.0 * pi * large) + (1 / 12 - 1 / (360 * large**2)) / large)
        sigmas = width[kind == Constraint.NORMAL]
        return float(2.0 * (direct + stirling + np.log(sigmas).sum()) + sigmas.size * log(2.0 * pi))

    def twice_nll(self, theta: Floats, data: Floats | None = None) -> float:
        """Return pyhf's -2 ln L, with all its constants."""
        model = self if data is None else self.with_data(data)
        return float(self.compiled.evaluate(model.data, theta)[0, 0]) + model.constant

    def gradient(self, theta: Floats, data: Floats | None = None) -> Floats:
        """Return the gradient of `twice_nll`."""
        self.compiled.differentiate(self.data if data is None else data, theta)
        return 2.0 * self.compiled.scratch.gradient[: len(self.names)]

    def hessian(self, theta: Floats, data: Floats | None = None) -> Floats:
        """Return the exact Hessian of `twice_nll` as a dense matrix. `Covariance` scales better."""
        return self.compiled.differentiate(
            self.data if data is None else data, theta, np.eye(len(self.names))
        )

    def jacobian(self, theta: Floats) -> Floats:
        """Return the derivatives of the rates, with shape (bins, parameters)."""
        shared, local = self.jacobian_parts(theta)
        jacobian = np.zeros((self.bins, len(self.names)))
        jacobian[:, : shared.shape[1]] = shared
        jacobian[
            self.compiled.arrays.local_bin[shared.shape[1] :], range(shared.shape[1], len(self.names))
        ] = local
        return jacobian

    def jacobian_parts(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the columns of the first, shared parameters, and the one entry of each later column."""
        self.compiled.differentiate(self.data, theta)
        shared, values = self.compiled.arrays.shared, self.compiled.scratch.jacobian.copy()
        return values[: self.bins * shared].reshape(self.bins, shared), values[(self.bins + 1) * shared :]
