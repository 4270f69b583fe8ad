"""The parameters, functions and constraints of an HS3 document, as the settings of a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import e, inf, pi
from typing import Any

import numpy as np

from limitflow.formats.hs3.document import (
    Hs3Analysis,
    Hs3Axis,
    Hs3Distribution,
    Hs3Document,
    Hs3Function,
    Hs3Variable,
)
from limitflow.formats.point_names import coordinate
from limitflow.formats.root.interpolations import interpolated
from limitflow.foundation.arrays import Bools
from limitflow.foundation.errors import InputError, suggest
from limitflow.model.constraints import BIFURCATED, NORMAL, POISSON
from limitflow.model.formula_words import spelled, substituted
from limitflow.model.specification import Parameter

_CONSTANTS = {"PI": repr(pi), "EULER": repr(e), "TRUE": "1", "FALSE": "0"}
_GAUSSIANS = ("gaussian_dist", "normal_dist")


class Variables:
    def __init__(self, document: Hs3Document, analysis: Hs3Analysis) -> None:
        self.distributions = {distribution.name: distribution for distribution in document.distributions}
        self.functions = {function.name: function for function in document.functions}
        self.settings: dict[str, Parameter] = {}
        self.used_constraints: set[str] = set()
        self._variables: dict[str, Hs3Variable] = {}
        # Later entries win: the analysis's own start point and domains come last.
        for point in sorted(document.parameter_points, key=lambda point: point.name == analysis.init):
            self._variables.update((variable.name, variable) for variable in point.parameters)
        domains = sorted(document.domains, key=lambda domain: domain.name in analysis.domains)
        for axis in (axis for domain in domains for axis in domain.axes):
            variable = self._variables.setdefault(axis.name, Hs3Variable(name=axis.name))
            variable.min, variable.max = axis.min, axis.max

    def setting(self, names: Sequence[str], start: float, low: float, high: float) -> Parameter:
        """Return the settings of a set of parameters. The numbers are ROOT's for undeclared ones."""
        inits, bounds = [], []
        for name in names:
            variable = self._variables.get(name) or Hs3Variable(name=name, min=low, max=high)
            inits.append(init := start if variable.value is None else variable.value)
            lower, upper = (
                side * inf if end is None or not abs(end) < 1e30 else end
                for side, end in ((-1, variable.min), (1, variable.max))
            )
            is_idle = variable.const and (lower, upper) == (-inf, inf)  # so that pyhf can express it
            bounds.append([init - 1.0, init + 1.0] if is_idle else [min(lower, init), max(upper, init)])
        return Parameter(inits=inits, bounds=bounds, fixed=bool(self.are_constant(names).all()) or None)

    def are_constant(self, names: Sequence[str]) -> Bools:
        return np.array([name in self._variables and self._variables[name].const for name in names])

    def value(self, reference: object) -> float | None:
        """Return the value of a variable, or a number that stands in its place, in quotes or not."""
        if variable := self._variables.get(str(reference)):
            return variable.value
        number = coordinate(str(reference))
        return None if isinstance(number, str) else number

    def number(self, reference: object) -> float | None:
        """Return the number that stands in the place of a name, if one does."""
        return None if str(reference) in self._variables else self.value(reference)

    def axis(self, axis: Hs3Axis) -> Hs3Axis:
        """Return it with its variable's range, if it has none itself."""
        if axis.edges or "max" in axis.model_fields_set or axis.name not in self._variables:
            return axis
        return axis.model_copy(
            update=self._variables[axis.name].model_dump(include={"min", "max"}, exclude_none=True)
        )

    def expression(self, text: str) -> str:
        constants = {name: own for name, own in _CONSTANTS.items() if name not in self._variables}
        return substituted(text.replace("===", "==").replace("!==", "!="), constants)

    def declare(self, name: str, centres: dict[str, list[float]] | None = None) -> None:
        """Add a function with all that it uses, or a variable.

        `centres` has the coordinates of a channel's bins. A function of those gets a formula for each bin.
        """
        waiting, order = [name], []
        while waiting:
            if (own := waiting.pop()) in self.settings or own in (centres or ()):
                continue
            if own in self.functions:
                self.settings[own] = Parameter(formula=self.formula(self.functions[own]))
                waiting += self.settings[own].formula_names
                order.append(own)
            elif own in self._variables:
                self.settings[own] = self.setting([own], 1.0, -inf, inf)
            else:
                known = [*self.functions, *self._variables]
                raise InputError(f"'{own}' is neither a function nor a parameter. {suggest(own, known)}")
        if centres:
            self._bin_by_bin(order, centres)

    def _bin_by_bin(self, names: list[str], centres: dict[str, list[float]]) -> None:
        varying = {
            name for name, own in self.settings.items() if own.formula and not isinstance(own.formula, str)
        }
        while (
            new := {own for own in names if {*centres, *varying} & {*self.settings[own].formula_names}}
            - varying
        ):
            varying |= new
        for name in varying.intersection(names):
            formulas = []
            for index, place in enumerate(zip(*centres.values(), strict=True)):
                texts = {own: spelled(f"{own}[{index}]") for own in varying}
                texts |= {axis: f"({x!r})" for axis, x in zip(centres, place, strict=True)}
                formulas.append(substituted(self.settings[name].formulas[0], texts))
            self.settings[name] = Parameter(formula=formulas)

    def formula(self, function: Hs3Function) -> str:
        def term(reference: str | float) -> str:
            number = self.number(reference)
            return spelled(str(reference)) if number is None else f"({number!r})"

        match function:
            case Hs3Function(type="generic_function", expression=str(text)) if text:
                return self.expression(text)
            case Hs3Function(type="product", factors=[_, *_]):
                return " * ".join(map(term, function.factors))
            case Hs3Function(type="sum", summands=[_, *_]):
                return " + ".join(map(term, function.summands))
            case Hs3Function(type="polynomial", x=str(x), coefficients=[_, *_]):
                return " + ".join(
                    f"{term(own)} * {term(x)}**{n}" for n, own in enumerate(function.coefficients)
                )
            case Hs3Function(type="interpolation0d"):
                return interpolated(function.nom, function.variations())
        raise InputError(
            f"the function '{function.name}' is no complete generic_function, product, sum, polynomial or "
            "interpolation0d. Write it as one."
        )

    def constraint(self, name: str) -> Hs3Distribution:
        if name not in self.distributions:
            raise InputError(f"its constraint '{name}' is not defined. {suggest(name, self.distributions)}")
        self.used_constraints.add(name)
        return self.distributions[name]

    def subjects(self, names: Sequence[str]) -> dict[str, str]:
        """Return the constraints among these distributions by what they constrain."""
        found = {}
        for name in names:
            with suppress(InputError, KeyError):  # `add_constraint` will say what is wrong
                found[self.read_constraint(self.distributions[name], None)[0]] = name
        return found

    def add_constraint(self, name: str, parameter: str | None = None) -> None:
        """Let a distribution constrain its parameter. A Gaussian of a function becomes a penalty."""
        found = self.constraint(name)
        if found.type == "uniform_dist":
            return
        subject, settings = self.read_constraint(found, parameter)
        self.declare(subject)
        known = self.settings[subject]
        if known.formula:
            if settings["constraint"] is not NORMAL:
                raise InputError(f"'{name}' constrains a function, and is no Gaussian. Make it one.")
            self.settings[name] = Parameter(formula=spelled(subject), **settings)
        elif known.constraint and replace(known, **settings) != known:
            raise InputError(f"'{subject}' has another constraint besides '{name}'. Keep one.")
        else:
            self.settings[subject] = replace(known, **settings)

    def read_constraint(self, found: Hs3Distribution, parameter: str | None) -> tuple[str, dict[str, Any]]:
        """Return what a distribution constrains, and the settings that say so."""
        x, mean = str(found.x), str(found.mean)
        if found.type in (*_GAUSSIANS, "bifurkated_gaussian_dist"):
            is_swapped = parameter == mean or (parameter != x and self._is_datum(x))
            subject, datum = (mean, x) if is_swapped else (x, mean)
            settings = {"constraint": NORMAL, "auxdata": [self._number(datum, found)]}
            if found.type in _GAUSSIANS:
                return subject, settings | {"sigmas": [self._number(found.sigma, found)]}
            down, up = (
                self._number(side, found) for side in (found.sigmaL, found.sigmaR)[:: -1 if is_swapped else 1]
            )
            return subject, settings | {
                "constraint": BIFURCATED,
                "sigmas": [down],
                "asymmetry": [up / (down or 1.0)],
            }
        if found.type == "poisson_dist":
            factors = list(map(str, self.functions[mean].factors)) if mean in self.functions else [mean]
            subjects = [own for own in factors if own == parameter or not self._is_datum(own)]
            subjects = subjects or [own for own in factors if own in self._variables][:1]  # a fixed one
            if len(subjects) == 1:
                tau = float(np.prod([self._number(own, found) for own in factors if own != subjects[0]]))
                return subjects[0], {
                    "constraint": POISSON,
                    "auxdata": [self._number(x, found)],
                    "factors": [tau],
                }
        if (
            found.type == "gamma_dist"
            and not self.value(found.mu)
            and (scale := self._number(found.beta, found))
        ):
            return x, {
                "constraint": POISSON,
                "auxdata": [self._number(found.gamma, found) - 1.0],
                "factors": [1.0 / scale],
            }
        raise InputError(
            f"the constraint '{found.name}' is no Gaussian, Poisson, gamma or uniform distribution of one "
            "parameter. Write it as one."
        )

    def _is_datum(self, reference: str) -> bool:
        variable = self._variables.get(reference)
        return (
            variable.const
            if variable
            else reference not in self.functions and self.value(reference) is not None
        )

    def _number(self, reference: object, owner: Hs3Distribution) -> float:
        parts = self.functions[str(reference)].summands if str(reference) in self.functions else [reference]
        values = [
            self.value(own) if self._is_datum(str(own)) or str(own).startswith("nom") else None
            for own in parts
        ]
        if not values or None in values:
            raise InputError(
                f"the constraint '{owner.name}' needs a constant where it has '{reference}'. Give one."
            )
        return sum(filter(None, values))
