"""Shapes as RooFit's distributions where they are such, and else as a formula for each bin."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from limitflow.formats.root.formulas import spelled_for_root, text_of
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problems
from limitflow.model.edits import with_settings_in_use
from limitflow.model.formula_assembly import FormulaValues, formulas_in_use
from limitflow.model.formula_words import AXIS, spelled
from limitflow.model.layout import Layout
from limitflow.model.modifiers import Lumi, Normfactor, Normsys
from limitflow.model.shapes.integration import Shape, shape_of
from limitflow.model.shapes.named import FROM, dijet_density
from limitflow.model.specification import Channel, Parameter, Sample, Specification, modifier_names
from limitflow.model.tape import Operation

#: The type of each named shape, with the keys of its observable and of its arguments.
_TYPES = {
    "gaussian": ("gaussian_dist", "x", "mean", "sigma"),
    "voigtian": ("voigtian_dist", "x", "mean", "width", "sigma"),
    "crystal_ball": ("crystalball_dist", "m", "m0", "sigma", "alpha", "n"),
    "double_crystal_ball": (
        "crystalball_doublesided_dist",
        "m",
        "m0",
        "sigma_L",
        "alpha_L",
        "n_L",
        "alpha_R",
        "n_R",
    ),
}
_POLYNOMIALS = {"bernstein": "bernstein_poly_dist", "chebyshev": "chebychev_dist"}
_EXPRESSIONS = {
    "breit_wigner": "1/(pow({x}-{0},2)+pow({1},2)/4.0)",
    "power_law": "pow({x},{0})",
}


def shape_on(sample: Sample, model: Specification) -> Parameter | None:
    found = (model.parameters.get(own.name, Parameter()) for own in sample.modifiers)
    return next((own for own in found if own.edges is not None), None)


def with_writable_shapes(model: Specification, layout: Layout) -> Specification:
    """Return it with shapes only in the channels that are sums of RooFit's distributions."""
    settings, table = dict(model.parameters), layout.parameters
    for name, own in model.parameters.items():
        if own.index and not table.fixed[index := table.names.index(own.index)]:
            raise InputError(
                f"{layout.origin}: HS3 has no envelope. Choose a shape, as with --fix {own.index}=0."
            )
        if own.index:
            settings[name] = replace(own, formula=own.formulas[int(table.inits[index])], index=None)
    model, problems = replace(model, parameters=settings), Problems(layout.origin)
    others = [
        sample for channel in model.channels if not _is_a_sum(channel, model) for sample in channel.samples
    ]
    if names := [name for name in sorted(modifier_names(others)) if settings.get(name, Parameter()).edges]:
        order = formulas_in_use(settings, names, problems)[0]
        settings |= _bin_by_bin(
            FormulaValues(settings, order, table, layout.constraints, problems), names, table.names
        )
    return with_settings_in_use(replace(model, parameters=settings))


def _is_a_sum(channel: Channel, model: Specification) -> bool:
    def is_plain(sample: Sample) -> bool:
        shape, others = (
            shape_on(sample, model),
            [own for own in sample.modifiers if type(own) not in (Normfactor, Normsys, Lumi)],
        )
        if (
            shape is None
            or len(others) > 1
            or shape.is_factor
            or shape.bins is not None
            or np.ptp(sample.nominal)
        ):
            return False
        return _terms(found := _shape(shape), found.root) is not None

    return all(map(is_plain, channel.samples))


def _shape(setting: Parameter) -> Shape:
    return shape_of(setting.formulas[0], tuple(setting.edges or ()), False)


def _terms(shape: Shape, node: int) -> list[tuple[list[int], int]] | None:
    """Return a plain formula, or a sum of named shapes, as terms that each have some factors."""
    graph, has_calls = shape.graph, not shape.calls.keys().isdisjoint(shape.graph.below(node))
    if node in shape.calls:
        name, arguments = shape.calls[node]
        return [([], node)] if name != "normalised" or _terms(shape, arguments[0]) else None
    if not has_calls:
        return [([], node)]
    operation, left, right = graph.parts(node)
    if operation is Operation.ADD:
        sides = [_terms(shape, own) or [([], -1)] for own in (left, right)]
        return sides[0] + sides[1] if all(own in shape.calls for side in sides for _, own in side) else None
    for factor, other in ((left, right), (right, left)) if operation is Operation.MULTIPLY else ():
        if {AXIS, FROM}.isdisjoint(graph.names(factor)) and (terms := _terms(shape, other)):
            return [([*factors, factor], own) for factors, own in terms]
    return None


class ShapeWriter:
    """Collects the distributions and the functions of one shape. `names` has ROOT's for ours."""

    def __init__(self, setting: Parameter, names: Mapping[str, str], observable: str, stem: str) -> None:
        self._shape, self._names, self._x, self._stem = (
            _shape(setting),
            {**names, AXIS: observable},
            observable,
            stem,
        )
        self.distributions: list[dict[str, Any]] = []
        self.functions: list[dict[str, Any]] = []
        inner = self._distribution(self._shape.root)
        integrated = {"type": "binsampling_dist", "pdf": inner, "observable": observable, "epsilon": 1e-7}
        self.distributions.append({"name": stem, **integrated})

    def _distribution(self, node: int) -> str:
        terms = _terms(self._shape, node)
        assert terms is not None
        if len(terms) == 1:
            entry = self._single(terms[0][1])
        else:
            sizes = ["*".join(map(self._text, factors)) or "1.0" for factors, _ in terms]
            fractions = [self._function(f"{own}/({'+'.join(sizes)})") for own in sizes[:-1]]
            summands = [self._distribution(own) for _, own in terms]
            entry = {
                "type": "mixture_dist",
                "extended": False,
                "summands": summands,
                "coefficients": fractions,
            }
        self.distributions.append({"name": (name := f"{self._stem}_pdf{len(self.distributions)}"), **entry})
        return name

    def _single(self, node: int) -> dict[str, Any]:
        if node not in self._shape.calls:
            return {"type": "generic_dist", "expression": self._text(node)}
        name, nodes = self._shape.calls[node]
        if name == "normalised":
            return {"type": "product_dist", "factors": [self._distribution(nodes[0])]}
        if name == "exponential":
            return {"type": "exponential_dist", "x": self._x, "c": self._function(f"-{self._text(nodes[0])}")}
        arguments = [self._function(self._text(own)) for own in nodes]
        if name in _POLYNOMIALS:
            return {"type": _POLYNOMIALS[name], "x": self._x, "coefficients": arguments}
        if name in _TYPES:
            entry = dict(
                zip(("type", *_TYPES[name][1:]), (_TYPES[name][0], self._x, *arguments), strict=True)
            )
            return entry | ({"sigma_R": entry["sigma_L"]} if "sigma_L" in entry else {})
        if name == "dijet":
            return {
                "type": "generic_dist",
                "expression": dijet_density(arguments, self._x).replace("**", "^"),
            }
        return {"type": "generic_dist", "expression": _EXPRESSIONS[name].format(*arguments, x=self._x)}

    def _text(self, node: int) -> str:
        return text_of(self._shape.graph, node, self._names)

    def _function(self, text: str) -> str:
        if text in self._names.values():
            return text
        name = f"{self._stem}_value{len(self.functions)}"
        is_number = text.strip("()-").replace(".", "", 1).isdecimal()
        kind = (
            {"type": "product", "factors": [float(text.strip("()"))]}
            if is_number and "-(" not in text
            else None
        )
        self.functions.append({"name": name, **(kind or {"type": "generic_function", "expression": text})})
        return name


def _bin_by_bin(
    values: FormulaValues, names: list[str], parameters: tuple[str, ...]
) -> Iterator[tuple[str, Parameter]]:
    """Write out the tape. A node that many others use becomes a formula of its own."""
    tape, texts = values.tape, list(map(spelled, parameters))
    if Operation.VOIGT in tape.operation:
        raise InputError(
            "HS3 can hold a Voigtian only in a channel that has nothing but shapes. Use --to limitflow."
        )
    uses = Counter([*tape.left.tolist(), *tape.right[tape.left != tape.right].tolist()])
    for code, left, right, number in zip(
        tape.operation, tape.left, tape.right, tape.number.tolist(), strict=True
    ):
        text = spelled_for_root(Operation(code), *((texts[left], texts[right]) if code else (number, number)))
        if code and len(text) * (uses[len(texts)] - 1) > 200:
            yield (name := f"shape_part{len(texts)}"), Parameter(formula=text)
            text = name
        texts.append(text)
    for name in names:
        yield name, Parameter(formula=[texts[own] for own in values.values[name]])
