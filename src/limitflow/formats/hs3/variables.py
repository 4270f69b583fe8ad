"""The values, ranges and constraints that an HS3 document gives its parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from limitflow.formats.hs3.document import Hs3Analysis, Hs3Distribution, Hs3Document, Hs3Variable
from limitflow.formats.point_names import coordinate
from limitflow.foundation.arrays import Bools
from limitflow.foundation.errors import InputError, suggest

_NO_LIMIT = 1e6  # times the start value


class Variables:
    def __init__(self, document: Hs3Document, analysis: Hs3Analysis) -> None:
        self.distributions = {distribution.name: distribution for distribution in document.distributions}
        self.functions = {function.name for function in document.functions}
        self.used_constraints: set[str] = set()
        self._variables: dict[str, Hs3Variable] = {}
        # Later entries win: the analysis's own start point and domains come last.
        for point in sorted(document.parameter_points, key=lambda point: point.name == analysis.init):
            self._variables.update((variable.name, variable) for variable in point.parameters)
        domains = sorted(document.domains, key=lambda domain: domain.name in analysis.domains)
        for axis in (axis for domain in domains for axis in domain.axes):
            variable = self._variables.setdefault(axis.name, Hs3Variable(name=axis.name))
            variable.min, variable.max = axis.min, axis.max

    def setting(self, names: Sequence[str], start: float, low: float, high: float) -> dict[str, Any]:
        """Return the settings of a set of parameters. The numbers are ROOT's for undeclared ones."""
        inits, bounds = [], []
        for name in names:
            variable = self._variables.get(name) or Hs3Variable(name=name, min=low, max=high)
            inits.append(init := start if variable.value is None else variable.value)
            reach = _NO_LIMIT * max(1, abs(init))
            ends = variable.min, variable.max
            lower, upper = (
                side * reach if end is None or not abs(end) < 1e30 else end
                for side, end in zip((-1, 1), ends, strict=True)
            )
            bounds.append([min(lower, init), max(upper, init)])
        return {
            "inits": inits,
            "bounds": bounds,
            **({"fixed": True} if self.are_constant(names).all() else {}),
        }

    def are_constant(self, names: Sequence[str]) -> Bools:
        return np.array([name in self._variables and self._variables[name].const for name in names])

    def constraint(self, name: str) -> Hs3Distribution:
        if name not in self.distributions:
            raise InputError(f"its constraint '{name}' is not defined. {suggest(name, self.distributions)}")
        self.used_constraints.add(name)
        return self.distributions[name]

    def gaussian(self, constraint: str | None, parameter: str) -> tuple[float, float] | None:
        """Return the mean and width of a parameter's constraint, or None if it is no plain Gaussian."""
        if constraint is None or constraint == "Gauss":
            self.used_constraints.add(f"{parameter}Constraint")
            return self._value(f"nom_{parameter}") or 0.0, 1.0
        if constraint in ("Const", "Poisson", "Lognormal"):
            return None
        found = self.constraint(constraint)
        if found.type not in ("gaussian_dist", "normal_dist") or parameter not in (found.x, found.mean):
            return None
        mean, sigma = self._value(found.mean if found.x == parameter else found.x), self._value(found.sigma)
        return None if mean is None or sigma is None else (mean, sigma)

    def _value(self, reference: object) -> float | None:
        """Return the value of a variable, or a number that stands in its place, in quotes or not."""
        if variable := self._variables.get(str(reference)):
            return variable.value
        number = coordinate(str(reference))
        return None if isinstance(number, str) else number
