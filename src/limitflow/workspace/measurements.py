"""A measurement's choice of POI and its settings for parameters."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from limitflow.errors import InputError, suggest
from limitflow.workspace.parameters import ParameterSets
from limitflow.workspace.problems import Findings, repeated, some
from limitflow.workspace.study import Workspace

#: A setting for this name, followed by a channel's, says that its counts are placeholders. pyhf ignores it.
BLIND_MARK = "limitflow_blind:"

_CONSTRAINT_KEYS = {
    "histosys": ("auxdata",),
    "normsys": ("auxdata",),
    "lumi": ("auxdata", "sigmas"),
    "staterror": ("auxdata", "sigmas"),
    "shapesys": ("auxdata", "factors"),
}
_LUMI = '{"name": "lumi", "auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.9, 1.1]]}'


def choose_measurement(workspace: Workspace, name: str | None, origin: str) -> dict[str, Any]:
    """Return the named measurement, or the first."""
    measurements: list[dict[str, Any]] = workspace["measurements"]
    if name is None:
        return measurements[0]
    matches = [entry for entry in measurements if entry["name"] == name]
    if not matches:
        known = (entry["name"] for entry in measurements)
        raise InputError(f"{origin}: there is no measurement '{name}'. {suggest(name, known)}")
    if any(entry != matches[0] for entry in matches):
        raise InputError(f"{origin}: several measurements are named '{name}'. Rename all but one.")
    return matches[0]


def with_measurement(workspace: Workspace, name: str | None, poi: str | None, origin: str) -> Workspace:
    """Return the workspace with the named measurement first, and with another POI if one is given."""
    chosen = choose_measurement(workspace, name, origin)
    others = [entry for entry in workspace["measurements"] if entry is not chosen]
    if poi is not None:
        chosen = chosen | {"config": chosen["config"] | {"poi": poi}}
    return workspace | {"measurements": [chosen, *others]}


def apply_settings(config: dict[str, Any], sets: ParameterSets, findings: Findings) -> None:
    """Write the measurement's settings over the defaults."""
    entries = config["parameters"]
    for name in repeated(entry["name"] for entry in entries):
        findings.error("the measurement has several entries for it", "Merge them into one.", modifier=name)
    for entry in entries:
        if entry["name"] in sets.first and _is_well_formed(entry, sets, findings):
            _apply(entry, sets, findings)
    if "lumi" in sets.first and sets.parameters.kinds[sets.first["lumi"]] == "lumi":
        _check_lumi(next((entry for entry in entries if entry["name"] == "lumi"), {}), findings)


def find_poi(config: dict[str, Any], sets: ParameterSets, findings: Findings) -> int | None:
    name = config["poi"]
    if name and name not in sets.first:
        remedy = (
            "That is right for a background-only model. Otherwise add a signal patch or correct the name."
        )
        findings.notice(f"no sample has the POI '{name}'", remedy)
    elif name and sets.size[name] > 1:
        message = f"the POI has {sets.size[name]} parameters, one per bin"
        findings.error(message, "Choose a POI with one parameter, such as a normfactor.", modifier=name)
    return sets.first.get(name)


def check_unused(
    config: dict[str, Any], sets: ParameterSets, findings: Findings, elsewhere: Callable[[], Collection[str]]
) -> None:
    """Refuse a setting that misses a parameter by a typing slip, which would otherwise float unnoticed.

    `elsewhere` gives the names that are real in other models of the same study.
    """
    unused = [entry["name"] for entry in config["parameters"] if entry["name"] not in sets.first]
    unused = [name for name in unused if name != config["poi"] and not name.startswith(BLIND_MARK)]
    if not unused:
        return
    real = elsewhere()
    by_length: dict[int, list[str]] = {}
    for name in sets.first:
        by_length.setdefault(len(name), []).append(name)
    harmless = []
    for name in (name for name in unused if name not in real):
        near = (other for size in range(len(name) - 1, len(name) + 2) for other in by_length.get(size, ()))
        if meant := next((other for other in near if _one_slip_apart(name, other)), None):
            message = f"the measurement has settings for '{name}', which no sample uses"
            findings.error(message, f"Did you mean '{meant}'? Correct the name, or remove the entry.")
        else:
            harmless.append(f"'{name}'")
    if harmless:
        message = f"the measurement has settings for {some(harmless)}, which no sample uses"
        findings.notice(message, "They have no effect, and can be removed.")


def _one_slip_apart(typed: str, real: str) -> bool:
    """Tell whether only letter case, and one wrong, missing, extra or swapped character, separate them."""
    typed, real, half = typed.casefold(), real.casefold(), len(typed) // 2
    if not (real.startswith(typed[:half]) or real.endswith(typed[half + 1 :])):
        return False
    same = next((i for i, (a, b) in enumerate(zip(typed, real, strict=False)) if a != b), len(typed))
    a, b = typed[min(same, len(real)) :], real[min(same, len(real)) :]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _is_well_formed(entry: dict[str, Any], sets: ParameterSets, findings: Findings) -> bool:
    name, before = entry["name"], len(findings.problems)
    kind, size = sets.parameters.kinds[sets.first[name]], sets.size[name]
    for key in ("inits", "bounds", "auxdata", "sigmas", "factors"):
        if key not in entry:
            continue
        if key not in ("inits", "bounds", *_CONSTRAINT_KEYS.get(kind, ())):
            message = f"the measurement gives it '{key}', which a {kind} does not have"
            findings.error(message, "Remove that key.", modifier=name)
        elif len(entry[key]) != size:
            message = f"the measurement gives it {len(entry[key])} '{key}' for {size} parameter(s)"
            findings.error(message, "Give one item per parameter.", modifier=name)
        elif key == "bounds" and any(len(pair) != 2 or pair[0] > pair[1] for pair in entry[key]):
            message = "its 'bounds' in the measurement are not ranges"
            findings.error(message, "Write each as [lower, upper].", modifier=name)
        elif key in ("sigmas", "factors") and min(entry[key]) <= 0:
            message = f"its '{key}' in the measurement are not all positive"
            remedy = 'Give positive values. To hold the parameter constant, set "fixed": true.'
            findings.error(message, remedy, modifier=name)
        elif key == "auxdata" and kind == "shapesys" and min(entry[key]) < 0:
            message = "its 'auxdata' in the measurement are counts, but one is negative"
            findings.error(message, "Correct it.", modifier=name)
    return len(findings.problems) == before


def _apply(entry: dict[str, Any], sets: ParameterSets, findings: Findings) -> None:
    name, parameters = entry["name"], sets.parameters
    span = slice(sets.first[name], sets.first[name] + sets.size[name])
    targets = {
        "inits": parameters.inits,
        "auxdata": parameters.auxdata,
        "sigmas": parameters.width,
        "factors": parameters.width,
        "fixed": parameters.fixed,
    }
    for key in targets.keys() & entry.keys():
        targets[key][span] = entry[key]
    if "bounds" in entry:
        parameters.lower[span], parameters.upper[span] = zip(*entry["bounds"], strict=True)
        parameters.has_written_bounds[span] = True
        if sets.size[name] > 1:  # the only way to hold some bins and not others
            parameters.fixed[span] |= parameters.lower[span] == parameters.upper[span]
    inits = parameters.inits[span]
    inside = np.clip(inits, parameters.lower[span], parameters.upper[span])
    if (inside == inits).all():
        return
    if "inits" in entry or entry.get("fixed"):
        index = span.start + int(np.argmax(inside != inits))
        message = (
            f"its initial value {parameters.inits[index]:g} lies outside its bounds "
            f"[{parameters.lower[index]:g}, {parameters.upper[index]:g}]"
        )
        findings.error(message, "Change 'inits' or 'bounds' in the measurement.", modifier=name)
    else:
        inits[:] = np.where(parameters.fixed[span], inits, inside)  # a default start is only a start


def _check_lumi(entry: dict[str, Any], findings: Findings) -> None:
    needed = ["auxdata", "inits", "bounds"] + ([] if entry.get("fixed") else ["sigmas"])
    if missing := [f"'{key}'" for key in needed if key not in entry]:
        message = f"the measurement gives no {some(missing)} for the luminosity"
        findings.error(message, f"Its parameters need an entry like {_LUMI}.", modifier="lumi")
