"""RooFit's distributions of one observable, as samples with shapes."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from limitflow.formats.hs3.document import Dataset, Hs3Distribution
from limitflow.formats.hs3.variables import Variables
from limitflow.formats.translation import Translation
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.size_limits import SizeLimit
from limitflow.model.formula_words import AXIS, names_in, spelled, substituted
from limitflow.model.modifiers import Modifier, Normfactor, Shapefactor
from limitflow.model.specification import Axis, Binning, Channel, Parameter, Sample

#: Unbinned events get so many bins, which changes no fit noticeably unless a peak is as narrow.
FINE_BINS = 1000
#: Each as a formula of its keys.
_FORMULAS = {
    "gaussian_dist": "gaussian({mean}, {sigma})",
    "normal_dist": "gaussian({mean}, {sigma})",
    "voigtian_dist": "voigtian({mean}, {width}, {sigma})",
    "crystalball_dist": "crystal_ball({m0}, {sigma}, {alpha}, {n})",
    "crystalball_doublesided_dist": "double_crystal_ball({m0},{sigma_L},{alpha_L},{n_L},{alpha_R},{n_R})",
    "exponential_dist": "exponential(-{c})",
    "bernstein_poly_dist": "bernstein({coefficients})",
    "chebychev_dist": "chebyshev({coefficients})",
    "uniform_dist": "normalised(1)",
    "bifurkated_gaussian_dist": "normalised(exp(-((x-{mean}) / ({sigmaL} if x<{mean} else {sigmaR}))**2/2))",
}


class ShapeReader:
    """Reads one channel. `constraints` gets the factors of a product that do not depend on the observable."""

    def __init__(self, variables: Variables, translation: Translation, name: str, data: Dataset) -> None:
        if len(data.axes) != 1:
            raise InputError(
                f"shapes need data with one axis, and '{data.name}' has {len(data.axes)}. Give it one."
            )
        self._variables, self._translation, self._name, self._data = variables, translation, name, data
        self._axis, self.constraints, self._visits = variables.axis(data.axes[0]), list[str](), 0
        if data.type != "binned":
            translation.note(f"Unbinned data are put into {FINE_BINS} bins", name)
            self._axis = self._axis.model_copy(update={"nbins": FINE_BINS, "edges": []})
        self._edges = self._axis.bin_edges()

    def channel(self, distribution: str) -> Channel:
        data = self._data
        counts = (
            data.contents
            if data.type == "binned"
            else np.histogram(np.ravel(data.entries), self._edges, weights=data.weights)[0].tolist()
        )
        samples = [
            self._sample(own, total or self._free_yield(sum(counts)))
            for own, total in self._summands(distribution)
        ]
        return Channel(
            self._name, samples, counts, Binning((Axis(self._axis.name, tuple(self._edges.tolist())),))
        )

    def _found(self, name: str) -> Hs3Distribution:
        self._visits += 1
        if self._visits > SizeLimit.NESTING.most:
            raise InputError("its distributions depend on themselves, or are too many. Simplify them.")
        if name not in self._variables.distributions:
            raise InputError(f"'{name}' is no distribution. {suggest(name, self._variables.distributions)}")
        found = self._variables.distributions[name]
        if found.type != "product_dist":
            return found
        factors = _listed(found, "factors")
        if len(ours := [own for own in factors if self._has_observable(own)]) != 1:
            raise InputError(f"one factor of '{name}' must depend on {self._axis.name}. Write it so.")
        self.constraints += [own for own in factors if own not in (*ours, *self.constraints)]
        return self._found(ours[0])

    def _has_observable(self, start: str) -> bool:
        known, seen, waiting = self._variables.distributions | self._variables.functions, set[str](), [start]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                for value in (
                    known[name].model_dump(exclude={"name", "type"}).values() if name in known else ()
                ):
                    texts = (
                        own for own in (value if isinstance(value, list) else [value]) if isinstance(own, str)
                    )
                    waiting += [own for text in texts for own in (text, *names_in(text))]
                if name in known and known[name].type == "histogram_dist":
                    return True
        return self._axis.name in seen

    def _summands(self, name: str) -> Iterator[tuple[str, str | None]]:
        """Yield each with its yield. One that is not extended has none, which is as good as a free one."""
        found = self._found(name)
        summands, coefficients = _listed(found, "summands"), _listed(found, "coefficients")
        if found.type in ("extend_pdf", "rate_extended_dist"):
            yield _key(found, "pdf", "distribution"), _key(found, "norm", "rate")
        elif found.type == "mixture_dist" and len(coefficients) == len(summands):
            yield from zip(summands, coefficients, strict=True)
        elif found.type == "mixture_dist" and not coefficients:
            yield from (part for own in summands for part in self._summands(own))
        else:
            yield found.name, None

    def _free_yield(self, events: float) -> str:
        self._variables.settings[name := f"{self._name}_yield"] = Parameter(inits=[max(events, 1.0)])
        return name

    def _sample(self, distribution: str, total: str) -> Sample:
        nominal, modifiers, found = np.ones(self._edges.size - 1), list[Modifier](), self._found(distribution)
        if (number := self._variables.number(total)) is None:
            self._variables.declare(total)
            modifiers.append(Normfactor(total))
        else:
            nominal *= number
        if found.type == "histogram_dist":
            histogram = Dataset.model_validate({"name": "", "type": "binned", **getattr(found, "data", {})})
            if len(histogram.axes) != 1 or not np.array_equal(histogram.axes[0].bin_edges(), self._edges):
                raise InputError(f"'{distribution}' has other bins than the data. Give them the same.")
            return Sample(distribution, nominal * histogram.contents / sum(histogram.contents), modifiers)
        if found.type != "binsampling_dist" and self._data.type == "binned":
            change = "Shapes are integrated over each bin, as RooFit does only with IntegrateBins"
            self._translation.note(change, distribution)
        formula = self._formula(distribution)
        for name in (name for name in names_in(formula) if name != AXIS):
            self._variables.declare(name)
        self._variables.settings[name := f"shape of {self._name}/{distribution}"] = Parameter(
            formula=formula, edges=self._edges.tolist()
        )
        return Sample(distribution, nominal, [*modifiers, Shapefactor(name)])

    def _formula(self, name: str) -> str:
        """Return a density whose area is 1."""
        found, term = self._found(name), self._term
        keys: dict[str, Any] = found.model_dump(exclude_none=True)
        coefficients = list(map(term, _listed(found, "coefficients")))
        if found.type in ("binsampling_dist", "extend_pdf"):
            return self._formula(_key(found, "pdf"))
        if found.type == "mixture_dist" and coefficients:
            parts = list(map(self._formula, _listed(found, "summands")))
            coefficients.append(f"(1 - {' - '.join(coefficients)})")
            return (
                f"normalised({' + '.join(f'{a} * {b}' for a, b in zip(coefficients, parts, strict=False))})"
            )
        if found.type == "generic_dist":
            text = self._variables.expression(_key(found, "expression"))
            return f"normalised({self._expanded(text)})"
        if found.type in ("gaussian_dist", "normal_dist") and keys.get("mean") == self._axis.name:
            keys["x"], keys["mean"] = keys["mean"], keys["x"]
        if found.type not in (*_FORMULAS, "polynomial_dist") or keys.get("sigma_L") != keys.get("sigma_R"):
            raise InputError(
                f"'{name}' is a {found.type} that limitflow cannot read. Write it as a generic_dist."
            )
        if keys.get("x", keys.get("m")) not in (self._axis.name, [self._axis.name]):
            raise InputError(
                f"'{name}' is not a distribution of {self._axis.name}. Write it as a generic_dist."
            )
        if found.type == "polynomial_dist":
            return f"normalised({' + '.join(f'{own} * x**{n}' for n, own in enumerate(coefficients))})"
        wanted = {
            key: term(_key(found, key) if key not in keys else keys[key])
            for key in re.findall(r"\{(\w+)\}", _FORMULAS[found.type])
            if key != "coefficients"
        }
        return _FORMULAS[found.type].format(**wanted, coefficients=", ".join(coefficients))

    def _term(self, reference: Any) -> str:
        number = self._variables.number(reference)
        return self._expanded(spelled(str(reference))) if number is None else f"({number!r})"

    def _expanded(self, formula: str, depth: int = 0) -> str:
        """Call the observable x, and write out the functions that depend on it."""
        variables, names = self._variables, names_in(formula)
        if depth > SizeLimit.FORMULA_NESTING.most or (AXIS in names and self._axis.name != AXIS):
            raise InputError("a function depends on itself, or a parameter is named x. Change that.")
        inner = (name for name in names if name in variables.functions and self._has_observable(name))
        texts = {
            name: f"({self._expanded(variables.formula(variables.functions[name]), depth + 1)})"
            for name in inner
        }
        return substituted(formula, texts | {self._axis.name: AXIS})


def _listed(found: Hs3Distribution, key: str) -> list[str]:
    value = getattr(found, key, None)
    return list(map(str, value)) if isinstance(value, list) else []


def _key(found: Hs3Distribution, *keys: str) -> str:
    if not (values := [value for key in keys if (value := getattr(found, key, None)) is not None]):
        raise InputError(f"'{found.name}' lacks '{keys[0]}'. Add it.")
    return str(values[0])
