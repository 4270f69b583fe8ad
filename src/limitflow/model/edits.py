"""Common changes to a model. Each returns a new one, which shares what it does not change.

A name that a model lacks changes nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from limitflow.foundation.arrays import Ints
from limitflow.model.constraints import NORMAL, POISSON
from limitflow.model.formula_words import AXIS, spelled, substituted
from limitflow.model.layout import ParameterTable
from limitflow.model.modifiers import FAR, Lumi, McStatistics, Modifier, Normfactor, Shapesys, Staterror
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
    texts = {old: spelled(new) for old, new in names.items()}

    def setting(own: Parameter) -> Parameter:
        known = texts if own.edges is None else texts | {AXIS: AXIS}
        formulas, own = (
            [substituted(text, known) for text in own.formulas],
            replace(own, index=own.index and names.get(own.index, own.index)),
        )
        return replace(own, formula=formulas[0] if isinstance(own.formula, str) else formulas or None)

    return replace(
        edited,
        pois=[replace(poi, name=names.get(poi.name, poi.name)) for poi in model.pois],
        parameters={names.get(name, name): setting(own) for name, own in model.parameters.items()},
    )


def drop_modifiers(model: Specification, names: Collection[str]) -> Specification:
    """Remove uncertainties. The luminosity is fixed instead, where its value is a factor other than 1."""
    if "lumi" in names and isinstance(model.modifiers().get("lumi"), Lumi) and luminosity(model) != 1:
        model, names = fix_parameter(model, "lumi", luminosity(model), 1), set(names) - {"lumi"}
    for name in model.formula_inputs() & set(names):  # a formula still needs its value
        model = fix_parameter(model, name, _centre(model.parameters[name]), 1)
    gone = set(names) - model.formula_inputs()
    for name, modifier in model.modifiers().items():
        if name in gone and isinstance(modifier, Normfactor):  # its central value need not be 1
            model, gone = fix_parameter(model, name, _centre(model.parameters[name]), 1), gone - {name}
    return without_settings(with_modifiers(model, gone, lambda *_: []), gone)


def _centre(setting: Parameter) -> float:
    """Return the value that a parameter's constraint prefers."""
    datum = 0.0 if setting.auxdata is None else setting.auxdata[0]
    return float(datum if setting.factors is None else datum / setting.factors[0])


def drop_channels(model: Specification, names: Collection[str]) -> Specification:
    edited = replace(model, channels=[channel for channel in model.channels if channel.name not in names])
    return without_settings(
        edited, model.modifiers().keys() - edited.modifiers().keys() - model.formula_inputs()
    )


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
        if given.constraint is POISSON and given.factors is not None:  # its central value stays
            scaled = {key: np.multiply(getattr(given, key), factor**-2) for key in ("factors", "auxdata")}
            model = with_settings(model, name, **scaled, bounds=[[0.0, np.inf]] * len(given.factors))
            continue
        if given.constraint and given.bounds and given.auxdata is not None and len(given.bounds) == 1:
            reach = np.subtract(given.bounds[0], given.auxdata[0]) * max(factor, 1.0)
            model = with_settings(model, name, bounds=[given.auxdata[0] + reach])
        is_shapesys = isinstance(modifiers.get(name), Shapesys)
        powers = {"sigmas": 1} | ({"factors": -2, "auxdata": -2} if is_shapesys else {})
        for key, power in powers.items():
            if (values := getattr(given, key)) is not None:
                model = with_settings(model, name, **{key: np.multiply(values, factor**power)})
        if (
            isinstance(modifiers.get(name), Lumi)
            and factor > 1
            and given.bounds
            and given.auxdata is not None
        ):
            ends = given.auxdata[0] + factor * np.subtract(given.bounds[0], given.auxdata[0])
            model = with_settings(model, name, bounds=[np.maximum(ends, 0.0)])
    by_effect = [name for name in factors if not model.parameters.get(name, Parameter()).constraint]
    return with_modifiers(
        model, by_effect, lambda own, sample: [own.widened(factors[own.name], sample.nominal)]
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


def with_held(model: Specification, table: ParameterTable, indices: Ints) -> Specification:
    """Write into the settings that these parameters are fixed as the table has them."""
    keys = [
        name if kind == McStatistics.kind else stem
        for name, stem, kind in zip(table.names, table.stems, table.kinds, strict=True)
    ]
    members: dict[str, list[int]] = {keys[index]: [] for index in indices}
    for index, key in enumerate(keys):
        members.get(key, []).append(index)
    settings = dict(model.parameters)
    for key, own in members.items():
        inits, fixed = table.inits[own, None], table.fixed[own, None]
        ends = np.column_stack([table.lower[own], table.upper[own]]).clip(-FAR, FAR)
        bounds = np.hstack([inits - 1.0, inits + 1.0]) if fixed.all() else np.where(fixed, inits, ends)
        changes = {
            "inits": inits[:, 0].tolist(),
            "bounds": bounds.tolist(),
            "fixed": bool(fixed.all()) or None,
        }
        settings[key] = replace(settings.get(key, Parameter()), **changes)
    return replace(model, parameters=settings)


def parameter_counts(model: Specification) -> dict[str, int]:
    """Return how many parameters each name has. Those of MC statistics each have their own name."""
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for channel in model.channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                if isinstance(modifier, McStatistics):
                    sizes |= {name: {"": 1} for name in modifier.parameter_names(sample.name) if name}
                    continue
                part = channel.name if isinstance(modifier, Staterror) else ""
                sizes[modifier.name][part] = len(sample.nominal) if modifier.is_per_bin else 1
    counts = {name: sum(parts.values()) for name, parts in sizes.items()}
    counts |= dict.fromkeys(sorted(model.formula_inputs() & model.parameters.keys() - counts.keys()), 1)
    return {
        name: count for name, count in counts.items() if not model.parameters.get(name, Parameter()).formula
    }


def with_settings_in_use(model: Specification) -> Specification:
    """Keep only the settings that the samples and the penalties need, less what a variation has anyway."""
    modifiers, settings = model.modifiers(), dict(model.parameters)
    needed = [*modifiers, *(poi.name for poi in model.pois)]
    needed += [name for name, own in settings.items() if own.formula and own.constraint]
    used: set[str] = set()
    while needed:
        if (name := needed.pop()) not in used and name in settings:
            used.add(name)
            needed += [
                own.partition("[")[0] if own not in settings else own for own in settings[name].formula_names
            ]
    for name in used & modifiers.keys():
        own = settings[name]
        if (
            not modifiers[name].is_factor
            and own.constraint is NORMAL
            and (own.auxdata, own.sigmas) == ([0], [1])
        ):
            inits = None if own.inits == [0] else own.inits
            settings[name] = replace(own, inits=inits, constraint=None, auxdata=None, sigmas=None)
    return replace(model, parameters={name: own for name, own in settings.items() if name in used})
