"""A model as an HS3 document that ROOT reads."""

from typing import Any

from limitflow import __version__
from limitflow.formats.root.to_root import RootChannel, RootModel, RootModifier
from limitflow.model.modifiers import Histosys, Normsys, Shapesys, Staterror
from limitflow.results.base import plain

_ANALYSIS = "simPdf_obsData"


def to_hs3(model: RootModel) -> dict[str, Any]:
    parameters, table = model.layout.parameters, model.layout.constraints
    values, constraints = [], []
    ranges: dict[str, list[dict[str, Any]]] = {
        "nuisance_parameters": [],
        "global_observables": [],
        "parameters_of_interest": [],
    }
    for name, index in model.variables.items():
        values.append(
            {"name": name, "value": float(parameters.inits[index]), "const": bool(parameters.fixed[index])}
        )
        span = {"name": name, **dict(zip(("min", "max"), model.bounds(index), strict=True))}
        ranges["parameters_of_interest" if name == model.poi else "nuisance_parameters"].append(span)
        if parameters.kinds[index] in ("normsys", "histosys", "lumi"):
            centre, sigma = float(table.auxdata[index]), float(table.width[index])
            values.append({"name": f"nom_{name}", "value": centre, "const": True})
            ranges["global_observables"].append(
                {"name": f"nom_{name}", "min": centre - 10 * sigma, "max": centre + 10 * sigma}
            )
            constraints.append(
                {
                    "name": f"{name}Constraint",
                    "type": "gaussian_dist",
                    "x": name,
                    "mean": f"nom_{name}",
                    "sigma": sigma,
                }
            )
        elif table.is_constrained[index] and not parameters.fixed[index]:
            ranges["global_observables"].append({"name": f"nom_{name}", "min": 0.0})

    labels = [channel.name for channel in model.channels]
    pdfs, data = [f"model_{label}" for label in labels], [f"obsData_{label}" for label in labels]
    domains = {f"{_ANALYSIS}_{role}": axes for role, axes in ranges.items()}
    every = [axis for role, axes in ranges.items() for axis in axes if role != "global_observables"]
    category = {"index_cat": "channelCat", "indices": list(range(len(labels))), "labels": labels}
    return {
        "metadata": {"hs3_version": "0.2", "packages": [{"name": "limitflow", "version": __version__}]},
        "analyses": [
            {
                "name": _ANALYSIS,
                "likelihood": _ANALYSIS,
                "parameters_of_interest": [model.poi] if model.poi else [],
                "domains": list(domains),
            }
        ],
        "likelihoods": [{"name": _ANALYSIS, "distributions": pdfs, "data": data}],
        "distributions": [*map(_distribution, pdfs, model.channels), *constraints],
        "data": [
            {"name": name, "type": "binned", "axes": _axes(channel), "contents": channel.observed.tolist()}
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
                "attributes": {f"{label}_model": {"tags": ["BinnedLikelihood"]} for label in labels},
                "combined_datasets": {"obsData": category},
                "combined_distributions": {"simPdf": {**category, "distributions": pdfs}},
            },
            **({"limitflow": {"blind": model.blind}} if model.blind else {}),
        },
    }


def _axes(channel: RootChannel) -> list[dict[str, Any]]:
    bins = channel.observed.size
    return [{"name": f"obs_x_{channel.name}", "min": 0.0, "max": float(bins), "nbins": bins}]


def _distribution(name: str, channel: RootChannel) -> dict[str, Any]:
    samples = []
    for sample in channel.samples:
        errors = [plain(own.errors) for own, *_ in sample.modifiers if isinstance(own, Staterror)]
        data = {"contents": sample.nominal.tolist()} | ({"errors": errors[0]} if errors else {})
        samples.append(
            {"name": sample.name, "data": data, "modifiers": list(map(_modifier, sample.modifiers))}
        )
    # ROOT takes the constraint of the staterror from here, and makes it Poisson otherwise.
    rule = {"constraint_type": "Gauss", "relThreshold": 0.0}
    return {
        "name": name,
        "type": "histfactory_dist",
        "axes": _axes(channel),
        "staterror": rule,
        "samples": samples,
    }


def _modifier(entry: RootModifier) -> dict[str, Any]:
    modifier, first = entry.modifier, entry.variables[0]
    per_bin = {"name": modifier.name, "type": modifier.kind, "parameters": entry.variables}
    factor = {"name": first, "type": "normfactor", "parameter": first}
    constrained = factor | {"constraint_name": f"{first}Constraint"}
    match modifier:
        case Staterror():
            return per_bin | {"name": modifier.kind, "constraint_type": "Gauss"}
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
