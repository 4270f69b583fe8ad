"""A likelihood that is ready to be evaluated and fitted."""

import copy
import hashlib
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from limitflow.engine.alternatives import FEW_COMBINATIONS
from limitflow.engine.minima import Box
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option
from limitflow.model.constraints import saturated_twice_nll
from limitflow.model.formula_reach import goes_on
from limitflow.model.layout import Layout
from limitflow.model.masking import bins_of
from limitflow.model.specification import Poi, Specification

if TYPE_CHECKING:
    from limitflow.engine.kernels.compiled import Compiled

#: A normsys below this factor is at the root of its polynomial.
_AT_ROOT = 1e-5


Goal = Literal["search", "measurement", "background-only"]


class Usage(NamedTuple):
    """What results need to know about a model, besides its likelihood."""

    point: str | None = None
    band: tuple[float, ...] = (-2, -1, 0, 1, 2)  # where expected limits are, in standard deviations
    goal: Goal = "search"
    kept_bounds: frozenset[str] = frozenset()  # the POIs whose bounds the user has just given
    coordinates: tuple[float | str, ...] = ()  # of the point, on the axes of its study


class Model:
    """A checked `Specification`, with its arrays, its data and its compiled likelihood.

    A data vector holds the counts, then one auxiliary datum per parameter (0 if it has no
    constraint). `box` has the model's bounds, except that a free POI has no upper one, nor in a measurement
    one at no signal, as long as its formulas go on beyond.
    """

    def __init__(self, specification: Specification, layout: Layout, usage: Usage | None = None) -> None:
        parameters, self.usage = layout.parameters, usage or Usage()
        self.specification, self.layout, self.point = specification, layout, self.usage.point
        self.origin, self.names, self.constraints = layout.origin, parameters.names, layout.constraints
        self.band, self.pois = self.usage.band, list(layout.pois)
        self.blind = specification.blind  # the channels whose counts are placeholders
        self.projected_from: Model | None = None  # the same analysis at its real luminosity
        self.held_from: tuple[Model, list[str]] | None = None  # with the names that are held at its best fit
        self.bins = layout.observed.size
        self.data: Floats = np.concatenate([layout.observed, self.constraints.auxdata])
        self.start = parameters.inits
        self.box = box = Box(parameters.lower.copy(), parameters.upper.copy(), parameters.fixed)
        for index, poi in layout.pois.items():
            if not self.constraints.is_constrained[index]:
                box.upper[index] = np.inf if goes_on(layout, index, 1) else box.upper[index]
                is_released = self.usage.goal == "measurement" and poi.name not in self.usage.kept_bounds
                if is_released and box.lower[index] == poi.background_only and goes_on(layout, index, -1):
                    box.lower[index] = -np.inf

    def changed(self, specification: Specification, layout: Layout) -> "Model":
        """Return another likelihood for the same use."""
        return Model(specification, layout, self.usage)

    @cached_property
    def whole(self) -> "Model":
        """The same with its masked channels, to predict them."""
        if (unmasked := self.layout.unmasked) is None:
            return self
        observed = np.where(
            bins_of(self.layout, self.specification.masked), unmasked.observed, self.data[: self.bins]
        )
        layout = replace(self.layout, cell_weight=unmasked.cell_weight, observed=observed, unmasked=None)
        return self.changed(self.specification, layout)

    @cached_property
    def in_formulas(self) -> Bools:
        """Which parameters the formulas on the samples use, other than as they are."""
        formulas = self.layout.formulas
        return formulas.tape.needed_for(formulas.value[formulas.value >= len(self.names)], len(self.names))

    def with_shapes_chosen(self, box: Box, theta: Floats) -> Box:
        """Fix what has no error at a fit: each envelope's index, and the parameters of its other shapes."""
        for envelope in self.layout.formulas.envelopes:
            others = (own for i, own in enumerate(envelope.own_parameters) if i != theta[envelope.parameter])
            box = box.fixing([envelope.parameter, *chain(*others)])
        return box

    def is_turning(self, index: int) -> bool:
        """Say whether a formula both rises and falls in a parameter."""
        return index in self.compiled.packed.turning_parameter

    @cached_property
    def nominal(self) -> Floats:
        """The start, but with the nominal signal where a plain factor starts without any."""
        theta = self.start.copy()
        for index, poi in self.layout.pois.items():
            is_factor = self.layout.parameters.kinds[index] == "normfactor" and not self.in_formulas[index]
            if is_factor and theta[index] == poi.background_only and not self.box.fixed[index]:
                theta[index] = poi.nominal
        return theta

    def __repr__(self) -> str:
        return f"<Model of {self.origin}: {self.bins} bins, {len(self.names)} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("compiled", "whole")}

    @cached_property
    def compiled(self) -> "Compiled":
        from limitflow.engine.kernels.compiled import Compiled

        return Compiled(self.layout)

    def compiled_for(self, starts: Floats) -> "Compiled":
        """Return kernels that pass over the shapes which none of these rows chooses."""
        formulas = self.layout.formulas
        if not 1 < prod(len(own.shapes) for own in formulas.envelopes) <= FEW_COMBINATIONS:
            return self.compiled
        numbers = np.atleast_2d(starts)[:, [own.parameter for own in formulas.envelopes]]
        if (numbers != numbers[0]).any():
            return self.compiled
        known = self.compiled.with_one_shape
        if (key := tuple(numbers[0].tolist())) not in known:
            known[key] = type(self.compiled)(
                replace(self.layout, formulas=formulas.choosing(key, len(self.names)))
            )
        return known[key]

    @cached_property
    def poi(self) -> int:
        """The index of the parameter of interest that a test is about."""
        if self.layout.poi is None:
            raise InputError(
                f"{self.origin}: the model has no parameter of interest. "
                "Add a signal with --patch, or name one of its parameters as 'poi' in the measurement."
            )
        return self.layout.poi

    @cached_property
    def hypotheses(self) -> Poi:
        """The values of that parameter under the reference hypotheses."""
        return self.layout.pois[self.poi]

    @cached_property
    def is_count(self) -> Bools:
        """Which entries of a data vector are counts."""
        return np.append(np.ones(self.bins, bool), self.constraints.is_count)

    def index(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"{self.origin}: there is no parameter '{name}'. {suggest(name, self.names)}")
        return self.names.index(name)

    def with_data(self, data: Floats) -> Self:
        """Return the same likelihood with another data vector."""
        other = copy.copy(self)
        other.data, other.compiled = np.asarray(data, np.float64), self.compiled
        other.projected_from = other.held_from = None
        for derived in ("constant", "digest", "whole"):
            vars(other).pop(derived, None)
        return other

    def rates(self, theta: Floats) -> Floats:
        """Return the expected counts, for one parameter vector or for rows of them."""
        rates = self.compiled.evaluate(self.data, theta, with_rates=True)[1]
        return rates if np.ndim(theta) > 1 else rates[0]

    def yields(self, theta: Floats) -> Floats:
        """Return the expected count of each cell of the layout."""
        self.deviance(theta)
        parts = self.compiled.work.rates
        return (
            np.repeat(parts.sample_factor, np.diff(self.layout.sample_start))
            * parts.cell_factor
            * (parts.cell_shape + parts.mc_shift)
        )

    def floored_samples(self, theta: Floats) -> list[int]:
        """Return the samples that stop at zero where pyhf's do not."""
        self.deviance(theta)
        packed, work = self.compiled.packed, self.compiled.work
        by_shape = packed.floored_sample[work.rates.unfloored_shape[packed.floored_cell] < 0.0]
        at_root = packed.floored_factor[work.interpolation.kappa[packed.floored_factor] < _AT_ROOT]
        return [*map(int, np.union1d(by_shape, packed.norm_sample[at_root]))]

    def expected_data(self, theta: Floats) -> Floats:
        """Return the Asimov data of one parameter vector, or of rows of them."""
        return np.concatenate([np.maximum(self.rates(theta), 0.0), self.constraints.asimov(theta)], axis=-1)

    def deviance(self, thetas: Floats, data: Floats | None = None) -> Floats:
        """Return -2 ln(L / L of the saturated model) for each row. It is inf at a negative rate."""
        return self.compiled.evaluate(self.data if data is None else data, thetas)[0]

    @cached_property
    def digest(self) -> str:
        """Identifies the likelihood and its data."""
        layout, formulas = self.layout, self.layout.formulas
        parts: tuple[Any, ...] = (
            layout.parameters,
            layout.constraints,
            layout.normsys,
            layout.histosys,
            layout.factors,
        )
        parts += (layout.morphing, layout.mc_statistics, formulas.tape)
        values = [getattr(part, field.name) for part in parts for field in fields(part)]
        values += [layout.cell_weight, formulas.cell, formulas.value, formulas.penalty]
        earlier = self.projected_from and self.projected_from.digest
        digest = hashlib.sha256(
            repr((layout.pois, self.blind, earlier, self.box.lower[self.pois].tolist())).encode()
        )
        for value in (self.data, layout.nominal, layout.cell_bin, layout.sample_start, *values):
            digest.update(np.asarray(value).tobytes())
        return digest.hexdigest()

    @cached_property
    def constant(self) -> float:
        """What pyhf's `twice_nll` adds to the deviance."""
        counts, auxdata, width = self.data[: self.bins], self.data[self.bins :], self.constraints.width
        constraints = (kind.best_twice_nll(auxdata[own], width[own]) for kind, own in self.constraints.kinds)
        return float(sum(part.sum() for part in (saturated_twice_nll(counts), *constraints)))

    def twice_nll(self, theta: Floats, data: Floats | None = None) -> float:
        """Return pyhf's -2 ln L, with all its constants."""
        model = self if data is None else self.with_data(data)
        return float(model.deviance(theta)[0]) + model.constant

    def gradient(self, theta: Floats, data: Floats | None = None) -> Floats:
        """Return the gradient of `twice_nll`."""
        self.compiled.differentiate(self.data if data is None else data, theta)
        return 2.0 * self.compiled.work.objective.gradient

    def jacobian(self, theta: Floats) -> Floats:
        """Return the derivatives of the rates, with shape (bins, parameters)."""
        shared, local = self.jacobian_parts(theta)
        first, jacobian = shared.shape[1], np.zeros((self.bins, len(self.names)))
        jacobian[:, :first] = shared
        jacobian[self.compiled.packed.local_bin[first:], range(first, len(self.names))] = local
        return jacobian

    def jacobian_parts(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the columns of the first, shared parameters, and the one entry of each later column."""
        self.compiled.differentiate(self.data, theta)
        packed, values = self.compiled.packed, self.compiled.work.derivatives.jacobian.copy()
        shared, local = packed.shared, values[packed.bins * packed.shared :]
        return values[: self.bins * shared].reshape(self.bins, shared), local[shared : packed.parameters]


LoadedModel = Annotated[Model, Option("What `load` returns.")]


def with_value(theta: Floats, index: int, value: float) -> Floats:
    """Return a parameter vector with one entry changed."""
    moved = theta.copy()
    moved[index] = value
    return moved
