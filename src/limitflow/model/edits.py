"""Common changes to a model. Each returns a new one, which shares what it does not change.

A name that a model lacks changes nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from limitflow.model.modifiers import FAR, Lumi, Modifier, Shapesys, Staterror
from limitflow.model.specification import Parameter, Sample, Specification


def with_modifiers(
    model: Specification, names: Collection[str], change: Callable[[Modifier, Sample], list[Modifier]]
) -> Specification:
    """Replace each modifier of these names by the list `change(modifier, sample)`."""

    def changed(sample: Sample) -> Sample:
        if not any(modifier.name in names for modifier in sample.modifiers):
            return sample
        lists = (change(own, sample) if own.name in names else [own] for own in sample.modifiers)
        return replace(sample, modifiers=list(chain(*lists)))

    return model.with_samples(changed)


def with_settings(model: Specification, name: str, **settings: Any) -> Specification:
    parameter = replace(model.parameters.get(name, Parameter()), **settings)
    return replace(model, parameters={**model.parameters, name: parameter})


def without_settings(model: Specification, names: Collection[str]) -> Specification:
    return replace(
        model, parameters={name: own for name, own in model.parameters.items() if name not in names}
    )


def renamed(model: Specification, names: Mapping[str, str]) -> Specification:
    """Give parameters new names."""
    edited = with_modifiers(model, names, lambda modifier, _: [replace(modifier, name=names[modifier.name])])
    return replace(
        edited,
        pois=[replace(poi, name=names.get(poi.name, poi.name)) for poi in model.pois],
        parameters={names.get(name, name): own for name, own in model.parameters.items()},
    )


def drop_modifiers(model: Specification, names: Collection[str]) -> Specification:
    """Remove uncertainties. The luminosity is fixed instead, where its value is a factor other than 1."""
    if "lumi" in names and isinstance(model.modifiers().get("lumi"), Lumi) and luminosity(model) != 1:
        model, names = fix_parameter(model, "lumi", luminosity(model), 1), set(names) - {"lumi"}
    return without_settings(with_modifiers(model, names, lambda *_: []), names)


def drop_channels(model: Specification, names: Collection[str]) -> Specification:
    edited = replace(model, channels=[channel for channel in model.channels if channel.name not in names])
    return without_settings(edited, model.modifiers().keys() - edited.modifiers().keys())


def luminosity(model: Specification) -> float:
    """Return the central value of `lumi`."""
    lumi = model.parameters.get("lumi", Parameter())
    centre = lumi.inits if lumi.fixed else lumi.auxdata
    return 1.0 if centre is None else float(centre[0])


def scale_uncertainties(model: Specification, factors: Mapping[str, float]) -> Specification:
    """Multiply the size of uncertainties. A normsys factor is raised to the power, so it stays positive."""
    modifiers = model.modifiers()
    for name in factors.keys() & model.parameters.keys():
        factor, given = factors[name], model.parameters[name]
        powers = {"sigmas": 1} | (
            {"factors": -2, "auxdata": -2} if isinstance(modifiers[name], Shapesys) else {}
        )
        for key, power in powers.items():
            if (values := getattr(given, key)) is not None:
                model = with_settings(model, name, **{key: np.multiply(values, factor**power)})
        if isinstance(modifiers[name], Lumi) and factor > 1 and given.bounds and given.auxdata is not None:
            ends = given.auxdata[0] + factor * np.subtract(given.bounds[0], given.auxdata[0])
            model = with_settings(model, name, bounds=[np.maximum(ends, 0.0)])
    return with_modifiers(
        model, factors, lambda own, sample: [own.widened(factors[own.name], sample.nominal)]
    )


def fix_parameter(model: Specification, name: str, value: float, size: int) -> Specification:
    """Hold all `size` parameters of a name at a value, inside their bounds or not."""
    bounds = [[value - 1.0, value + 1.0]] * size
    return with_settings(model, name, fixed=True, inits=[value] * size, bounds=bounds)


def fix_bin(model: Specification, name: str, value: float, index: int, size: int) -> Specification:
    """Hold one bin of a per-bin factor. It gets equal bounds, since `fixed` speaks for all bins."""
    modifier, given = model.modifiers()[name], model.parameters.get(name, Parameter())
    bounds = list(given.bounds or [[modifier.bounds[0], FAR]] * size)
    inside = [min(max(modifier.start, min(ends)), max(ends)) for ends in bounds]
    inits = inside if given.inits is None else list(given.inits)
    inits[index : index + 1], bounds[index : index + 1] = [value], [[value, value]]
    return with_settings(model, name, inits=inits, bounds=bounds)


def parameter_counts(model: Specification) -> dict[str, int]:
    """Return how many parameters each modifier name has."""
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for channel in model.channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                part = channel.name if isinstance(modifier, Staterror) else ""
                sizes[modifier.name][part] = len(sample.nominal) if modifier.is_per_bin else 1
    return {name: sum(parts.values()) for name, parts in sizes.items()}
