"""A model as an HS3 document that ROOT reads."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from limitflow import __version__
from limitflow.formats.hs3.shape_writer import ShapeWriter
from limitflow.formats.root.to_root import RootChannel, RootModel, RootModifier
from limitflow.model.constraints import BIFURCATED, CONSTRAINTS, POISSON, ConstraintTable
from limitflow.model.modifiers import BinUncertainty, Histosys, Lumi, Normsys, Shapesys, Staterror
from limitflow.results.base import plain

_ANALYSIS = "simPdf_obsData"


def to_hs3(model: RootModel) -> dict[str, Any]:
    parameters, table = model.layout.parameters, model.layout.constraints
    values, constraints, functions = [], [], list(_functions(model))
    ranges: dict[str, list[dict[str, Any]]] = {
        "nuisance_parameters": [],
        "global_observables": [],
        "parameters_of_interest": [],
    }
    templates = [own for own in model.channels if not _edges(model, own)]
    entries = [entry for channel in templates for sample in channel.samples for entry in sample.modifiers]
    implied = {
        name for entry in entries if isinstance(entry.modifier, BinUncertainty) for name in entry.variables
    }
    for name, index in model.variables.items():
        values.append(
            {"name": name, "value": float(parameters.inits[index]), "const": bool(parameters.fixed[index])}
        )
        span = {"name": name, **dict(zip(("min", "max"), model.bounds(index), strict=True))}
        ranges["parameters_of_interest" if name in model.pois else "nuisance_parameters"].append(span)
        if name in implied and parameters.fixed[index]:
            continue
        if table.is_constrained[index]:
            values.append({"name": f"nom_{name}", "value": float(table.auxdata[index]), "const": True})
            ranges["global_observables"].append({"name": f"nom_{name}"})
        if name not in implied and (
            table.is_constrained[index] or parameters.kinds[index] in ("normsys", "histosys")
        ):
            constraints.append({"name": f"{name}Constraint", **_constraint(name, table, index, functions)})
    for name, own in model.formulas.items():
        if own.constraint:
            centre, width = own.auxdata or [0.0], own.sigmas or [1.0]
            penalty = {"type": "gaussian_dist", "x": name, "mean": float(centre[0]), "sigma": float(width[0])}
            constraints.append({"name": f"{name}Constraint", **penalty})
    named = {f"{entry.variables[0]}Constraint" for entry in entries if _names_its_constraint(entry)}
    others = [own["name"] for own in constraints if own["name"] not in named]
    for name in others:
        model.translation.note("In ROOT, fit with ModelConfig.fitTo, since the pdf alone lacks", name)

    labels = [channel.name for channel in model.channels]
    pdfs, data = [f"model_{label}" for label in labels], [f"obsData_{label}" for label in labels]
    domains = {f"{_ANALYSIS}_{role}": axes for role, axes in ranges.items()}
    every = [axis for role, axes in ranges.items() for axis in axes if role != "global_observables"]
    distributions = [
        own
        for pair in zip(pdfs, model.channels, strict=True)
        for own in _distributions(model, *pair, functions)
    ]
    if functions:  # ROOT reads them first, and they may need an axis
        axes = [axis for channel in model.channels for axis in _axes(channel, _edges(model, channel))]
        every += [{key: axis[key] for key in ("name", "min", "max")} for axis in axes]
        values += [{"value": axis["min"] + 0.5} | axis for axis in axes]
    # The second is that of a channel without constraints.
    sums = [name for own in templates for name in (f"{own.name}_model", f"model_{own.name}")]
    category = {"index_cat": "channelCat", "indices": list(range(len(labels))), "labels": labels}
    return {
        "metadata": {"hs3_version": "0.2", "packages": [{"name": "limitflow", "version": __version__}]},
        "analyses": [
            {
                "name": _ANALYSIS,
                "likelihood": _ANALYSIS,
                "parameters_of_interest": model.pois,
                "domains": list(domains),
            }
        ],
        "likelihoods": [
            {"name": _ANALYSIS, "distributions": pdfs, "data": data}
            | ({"aux_distributions": others} if others else {})
        ],
        **({"functions": functions} if functions else {}),
        "distributions": [*distributions, *constraints],
        "data": [
            {
                "name": name,
                "type": "binned",
                "axes": _axes(channel, _edges(model, channel)),
                "contents": channel.observed.tolist(),
            }
            for name, channel in zip(data, model.channels, strict=True)
        ],
        "domains": [
            {"name": name, "type": "product_domain", "axes": axes}
            for name, axes in {**domains, "default_domain": every}.items()
        ],
        "parameter_points": [{"name": "default_values", "parameters": values}],
        "misc": {
            "ROOT_internal": {
                "ModelConfigs": {_ANALYSIS: {"mcName": "ModelConfig", "pdfName": "simPdf"}},
                "attributes": {name: {"tags": ["BinnedLikelihood"]} for name in sums},
                "combined_datasets": {"obsData": category},
                "combined_distributions": {"simPdf": {**category, "distributions": pdfs}},
            },
            **({"limitflow": {"blind": model.blind}} if model.blind else {}),
        },
    }


def _constraint(
    name: str, table: ConstraintTable, index: int, functions: list[dict[str, Any]]
) -> dict[str, Any]:
    kind, width, datum = CONSTRAINTS.get(int(table.codes[index])), float(table.width[index]), f"nom_{name}"
    if kind is None:
        return {"type": "uniform_dist", "x": [name]}
    if kind is POISSON:
        functions.append({"name": f"{name}_mean", "type": "product", "factors": [name, width]})
        return {"type": "poisson_dist", "x": datum, "mean": f"{name}_mean", "integer": False}
    if kind is BIFURCATED:
        widths = {"sigmaL": width, "sigmaR": width * float(table.asymmetry[index])}
        return {"type": "bifurkated_gaussian_dist", "x": name, "mean": datum, **widths}
    return {"type": "gaussian_dist", "x": name, "mean": datum, "sigma": width}


def _names_its_constraint(entry: RootModifier) -> bool:
    return bool(entry.variables) and isinstance(entry.modifier, Normsys | Histosys | Lumi)


def _functions(model: RootModel) -> Iterator[dict[str, Any]]:
    """A formula for each bin becomes a function of the channel's axis, which picks among them."""

    def function(name: str, expression: str) -> dict[str, Any]:
        return {"name": name, "type": "generic_function", "expression": expression}

    def picked(name: str, axis: str, first: int, after: int) -> str:
        if after == (middle := (first + after) // 2) + 1 and middle == first:
            return f"{name}_{first}"
        return f"({axis}<{middle}?{picked(name, axis, first, middle)}:{picked(name, axis, middle, after)})"

    for name, own in model.formulas.items():
        if isinstance(own.formula, str):
            yield function(name, own.formula)
        else:
            yield from (function(f"{name}_{index}", text) for index, text in enumerate(own.formulas))
    for channel in (own for own in model.channels if not _edges(model, own)):
        entries = (entry for sample in channel.samples for entry in sample.modifiers if not entry.variables)
        for name in dict.fromkeys(entry.modifier.name for entry in entries if entry.modifier.is_per_bin):
            yield function(
                f"{name}_in_{channel.name}", picked(name, f"obs_x_{channel.name}", 0, channel.observed.size)
            )


def _edges(model: RootModel, channel: RootChannel) -> Sequence[float]:
    """Return those of a channel that consists of shapes."""
    names = (own.modifier.name for own in channel.samples[0].modifiers)
    return next((model.shapes[name].edges or () for name in names if name in model.shapes), ())


def _axes(channel: RootChannel, edges: Sequence[float] = ()) -> list[dict[str, Any]]:
    bins = channel.observed.size
    low, high = (edges[0], edges[-1]) if edges else (0.0, float(bins))
    is_even = not edges or np.allclose(edges, np.linspace(low, high, bins + 1), 0.0, 1e-12 * (high - low))
    axis = {"name": f"obs_x_{channel.name}", "min": low, "max": high}
    return [axis | ({"nbins": bins} if is_even else {"edges": list(edges)})]


def _distributions(
    model: RootModel, name: str, channel: RootChannel, functions: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return a channel's distribution, after those that it is made of."""
    if not _edges(model, channel):
        return [_distribution(name, channel)]
    parts, stems = [], [f"{channel.name}_{sample.name}" for sample in channel.samples]
    for stem, sample in zip(stems, channel.samples, strict=True):
        names = [(own.variables or [own.modifier.name])[0] for own in sample.modifiers]
        (shape,) = (model.shapes[own] for own in names if own in model.shapes)
        writer = ShapeWriter(shape, model.names, f"obs_x_{channel.name}", stem)
        factors = [float(sample.nominal[0]), *(own for own in names if own not in model.shapes)]
        functions += [*writer.functions, {"name": f"{stem}_events", "type": "product", "factors": factors}]
        parts += writer.distributions
        if any(own["type"] == "voigtian_dist" for own in writer.distributions):
            model.translation.note("ROOT 6.40 cannot import the voigtian_dist of", sample.name)
    mixture = {"extended": True, "summands": stems, "coefficients": [f"{stem}_events" for stem in stems]}
    return [*parts, {"name": name, "type": "mixture_dist", **mixture}]


def _distribution(name: str, channel: RootChannel) -> dict[str, Any]:
    samples = []
    for sample in channel.samples:
        errors = [plain(own.errors) for own, *_ in sample.modifiers if isinstance(own, Staterror)]
        data = {"contents": sample.nominal.tolist()} | ({"errors": errors[0]} if errors else {})
        samples.append(
            {
                "name": sample.name,
                "data": data,
                "modifiers": [_modifier(own, channel.name) for own in sample.modifiers],
            }
        )
    # ROOT takes the constraint of the staterror from here, and makes it Poisson otherwise.
    rule = {"constraint_type": "Poisson" if channel.has_poisson_statistics else "Gauss", "relThreshold": 0.0}
    return {
        "name": name,
        "type": "histfactory_dist",
        "axes": _axes(channel),
        "staterror": rule,
        "samples": samples,
    }


def _modifier(entry: RootModifier, channel: str) -> dict[str, Any]:
    if not entry.variables:
        return {"name": entry.modifier.name + f"_in_{channel}" * entry.modifier.is_per_bin, "type": "custom"}
    modifier, first = entry.modifier, entry.variables[0]
    per_bin = {"name": modifier.name, "type": modifier.kind, "parameters": entry.variables}
    factor = {"name": first, "type": "normfactor", "parameter": first}
    constrained = factor | {"constraint_name": f"{first}Constraint"}
    match modifier:
        case Staterror():
            return per_bin | {
                "name": modifier.kind,
                "constraint_type": "Poisson" if entry.is_poisson else "Gauss",
            }
        case Shapesys():
            errors = {"vals": entry.relative_errors.tolist()}
            return per_bin | {"constraint_type": "Poisson" if entry.is_poisson else "Gauss", "data": errors}
        case Normsys():
            data: dict[str, Any] = {"hi": modifier.up, "lo": modifier.down}
        case Histosys():
            data = {"hi": {"contents": plain(modifier.up)}, "lo": {"contents": plain(modifier.down)}}
        case _:
            return per_bin if modifier.is_per_bin else constrained if modifier.constraint else factor
    return {**constrained, "name": modifier.name, "type": modifier.kind, "data": data}
