"""A model as an HS3 document that ROOT reads."""

from math import inf
from typing import Any

from limitflow import __version__
from limitflow.inputs.histfactory.to_root import RootModel
from limitflow.workspace.layout import Constraint
from limitflow.workspace.parameters import FAR

_ANALYSIS = "simPdf_obsData"


def to_hs3(model: RootModel) -> dict[str, Any]:
    parameters = model.layout.parameters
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
        lower, upper = float(parameters.lower[index]), float(parameters.upper[index])
        span = {"name": name, "min": lower, "max": upper if upper < inf else FAR}
        ranges["parameters_of_interest" if name == model.poi else "nuisance_parameters"].append(span)
        if parameters.kinds[index] in ("normsys", "histosys", "lumi"):
            centre, sigma = float(parameters.auxdata[index]), float(parameters.width[index])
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
        elif parameters.constraint[index] != Constraint.NONE and not parameters.fixed[index]:
            ranges["global_observables"].append({"name": f"nom_{name}", "min": 0.0})

    labels = [channel["name"] for channel in model.channels]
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
            {"name": name, "type": "binned", "axes": _axes(channel), "contents": channel["observed"]}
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


def _axes(channel: dict[str, Any]) -> list[dict[str, Any]]:
    bins = len(channel["observed"])
    return [{"name": f"obs_x_{channel['name']}", "min": 0.0, "max": float(bins), "nbins": bins}]


def _distribution(name: str, channel: dict[str, Any]) -> dict[str, Any]:
    samples = []
    for sample in channel["samples"]:
        errors = [entry["data"] for entry in sample["modifiers"] if entry["type"] == "staterror"]
        data = {"contents": sample["data"], **({"errors": errors[0]} if errors else {})}
        samples.append(
            {"name": sample["name"], "data": data, "modifiers": list(map(_modifier, sample["modifiers"]))}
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


def _modifier(modifier: dict[str, Any]) -> dict[str, Any]:
    name, kind, data, variables = (modifier[key] for key in ("name", "type", "data", "variables"))
    if kind == "staterror":
        return {"name": kind, "type": kind, "parameters": variables, "constraint_type": "Gauss"}
    if kind == "shapesys":
        errors = {"constraint_type": modifier["constraint"], "data": {"vals": modifier["relative"]}}
        return {"name": name, "type": kind, "parameters": variables, **errors}
    if kind == "shapefactor":
        return {"name": name, "type": kind, "parameters": variables}
    scalar = {"name": variables[0], "type": "normfactor", "parameter": variables[0]}
    if kind == "normfactor":
        return scalar
    scalar["constraint_name"] = f"{variables[0]}Constraint"
    if kind == "lumi":
        return scalar
    if kind == "histosys":
        data = {"hi": {"contents": data["hi_data"]}, "lo": {"contents": data["lo_data"]}}
    return {**scalar, "name": name, "type": kind, "data": data}
