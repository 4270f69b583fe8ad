"""Two models as one likelihood, with common POIs."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from limitflow.foundation.problems import Problems, some
from limitflow.model.edits import (
    luminosity,
    parameter_counts,
    renamed,
    with_modifiers,
    with_settings,
    with_settings_in_use,
    without_settings,
)
from limitflow.model.modifiers import BinUncertainty, Lumi, Modifier, Normfactor, Normsys
from limitflow.model.specification import Channel, Parameter, Poi, Specification


def combine(
    first: Specification,
    second: Specification,
    correlated: Mapping[str, str],
    problems: Problems,
    suffix: str = "_second",
) -> Specification:
    """Join the channels of two models.

    `correlated` maps names of the second to the names of the first that they become. Any other
    parameter or channel of the second whose name is taken gets a suffix, and so stays separate.
    Two single POIs become one. Of several, those of one name do.
    """
    ours, theirs = _by_name(first), _by_name(second)
    pois = {own.name: own.name for own in second.pois}
    if len(first.pois) == len(second.pois) == 1:
        pois = {second.pois[0].name: first.pois[0].name}
    used = {*ours, *(poi.name for poi in first.pois)}
    names = (
        {name: _unused(name, {*used, *theirs}, suffix) for name in theirs if name in used}
        | dict(correlated)
        | pois
    )
    second = without_settings(
        second, second.parameters.keys() - theirs.keys() - parameter_counts(second).keys()
    )
    if names.get("lumi", "lumi") != "lumi" and isinstance(theirs.get("lumi"), Lumi):
        second = _without_lumi(second, names.pop("lumi"), problems)
    second = renamed(second, names)

    settings = {name: own for name, own in first.parameters.items() if name in ours}
    for name, own in second.parameters.items():
        kept = settings.setdefault(name, own)
        keys = ("auxdata", "sigmas", "factors", "fixed", "constraint", "is_constrained", "formula")
        differing = [key for key in keys if not np.array_equal(getattr(kept, key), getattr(own, key))]
        if differing and name not in pois.values():
            message = f"it is to be correlated, but the two measurements differ in its {some(differing)}"
            problems.error(message, "Make them agree, or leave it uncorrelated.", modifier=name)
    for name, common in correlated.items():
        if isinstance(theirs.get(name), BinUncertainty) or isinstance(ours.get(common), BinUncertainty):
            message = "per-bin uncertainties cannot be correlated between channels"
            problems.error(message, "Leave it out of `correlate`.", modifier=name)

    own_channels = {channel.name for channel in first.channels}
    taken = own_channels | {channel.name for channel in second.channels}
    twice = {
        own.name: _unused(own.name, taken, suffix) for own in second.channels if own.name in own_channels
    }
    if twice:
        remedy = f"The second's counts as other events, named {some(list(twice.values()))}."
        problems.notice(f"both workspaces have the channel {some(list(twice))}", remedy)
    second = second.with_channels(twice, lambda channel: replace(channel, name=twice[channel.name]))
    groups = {label: [*own] for label, own in first.groups.items()}
    for label, members in second.groups.items():
        groups[label] = sorted({*groups.get(label, ()), *(names.get(name, name) for name in members)})
    return replace(
        first,
        channels=[*first.channels, *second.channels],
        pois=[
            *first.pois,
            *(own for own in second.pois if all(own.name != other.name for other in first.pois)),
        ],
        parameters=settings,
        name="combination",
        groups=groups,
        spectra={**second.spectra, **first.spectra},
    )


def shared_names(first: Specification, second: Specification) -> list[str]:
    """Return the parameters that both have, and that could be correlated."""
    ours, theirs, pois = _by_name(first), _by_name(second), {own.name for own in (*first.pois, *second.pois)}
    names = (name for name in ours if name in theirs and name not in pois)
    return [
        name
        for name in names
        if not isinstance(ours[name], BinUncertainty) and not first.parameters.get(name, Parameter()).formula
    ]


def with_separate_pois(model: Specification) -> Specification:
    """Give each part of a combination its own copy of the POIs, and of the formulas that use them."""
    following = model.following(poi.name for poi in model.pois)
    channels, pois = list[Channel](), list[Poi]()
    settings = {key: own for key, own in model.parameters.items() if key not in following}
    for part, names in model.parts.items():
        own = replace(model, channels=[channel for channel in model.channels if channel.name in names])
        own = renamed(own, {name: f"{name} in {part}" for name in following})
        used = with_settings_in_use(replace(own, pois=())).parameters.keys() | own.modifiers().keys()
        channels += own.channels
        pois += [poi for poi in own.pois if poi.name in used]
        settings |= {key: setting for key, setting in own.parameters.items() if key in used}
    return replace(model, channels=channels, pois=pois, parameters=settings)


def _by_name(model: Specification) -> dict[str, Modifier | None]:
    """Return the names of the modifiers, and those that only formulas use."""
    formulas = (name for name, own in model.parameters.items() if own.formula)
    return {**dict.fromkeys([*sorted(model.formula_inputs()), *formulas]), **model.modifiers()}


def _without_lumi(model: Specification, name: str, problems: Problems) -> Specification:
    """Express the luminosity under another name, since a workspace has only one `lumi`."""
    lumi = model.parameters.get("lumi", Parameter())
    if lumi.inits is None or lumi.auxdata is None or (lumi.sigmas is None and not lumi.fixed):
        problems.error("the second workspace lacks its settings", "Add them.", modifier="lumi")
        return model
    centre = luminosity(model)
    modifiers: list[Modifier] = []
    if centre != 1:
        modifiers.append(Normfactor(f"{name}_value"))
        model = with_settings(model, f"{name}_value", fixed=True, inits=[centre], bounds=[[0, 2 * centre]])
    if lumi.sigmas is not None and not lumi.fixed:
        modifiers.append(Normsys(name, 1 + lumi.sigmas[0] / centre, 1 - lumi.sigmas[0] / centre))
        message = f"the second luminosity uncertainty is the normsys '{name}', as a workspace has one `lumi`"
        problems.notice(message, "It agrees with the Gaussian at ±1σ.")
    return without_settings(with_modifiers(model, ["lumi"], lambda *_: modifiers), ["lumi"])


def _unused(name: str, taken: Collection[str], suffix: str) -> str:
    """Return a new name, too far from the old one to be taken for a slip."""
    while name in taken:
        name += suffix
    return name
