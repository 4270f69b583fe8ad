"""Common changes to a workspace. Each returns a new one, which shares what it does not change.

The workspaces must conform to the schema. A name that a workspace lacks changes nothing.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from limitflow.workspace.parameters import DEFAULTS, FAR, PER_BIN
from limitflow.workspace.study import Workspace

Entry: TypeAlias = dict[str, Any]

CONSTRAINED = ("histosys", "lumi", "normsys", "shapesys", "staterror")


def all_samples(workspace: Workspace) -> Iterator[Entry]:
    return (sample for channel in workspace["channels"] for sample in channel["samples"])


def modifier_kinds(workspace: Workspace) -> dict[str, str]:
    """Return the type of each modifier name."""
    return {
        entry["name"]: entry["type"] for sample in all_samples(workspace) for entry in sample["modifiers"]
    }


def poi_name(workspace: Workspace) -> str:
    return str(workspace["measurements"][0]["config"]["poi"])


def is_signal(sample: Entry, poi: str) -> bool:
    return any(modifier["name"] == poi for modifier in sample["modifiers"])


def drop_modifiers(workspace: Workspace, names: Collection[str]) -> Workspace:
    """Remove uncertainties. The luminosity is fixed instead, where its value is a factor other than 1."""
    if (
        "lumi" in names
        and modifier_kinds(workspace).get("lumi") == "lumi"
        and (value := luminosity(workspace)) != 1
    ):
        workspace, names = fix_parameters(workspace, {"lumi": value}), set(names) - {"lumi"}
    edited = map_modifiers(workspace, names, lambda modifier, sample: [])
    return map_settings(edited, names, lambda setting: [])


def luminosity(workspace: Workspace) -> float:
    """Return the central value of `lumi` in the first measurement."""
    settings = workspace["measurements"][0]["config"]["parameters"]
    setting: Entry = next((entry for entry in settings if entry["name"] == "lumi"), {})
    return float((setting.get("inits" if setting.get("fixed") else "auxdata") or [1.0])[0])


def scale_uncertainties(workspace: Workspace, factors: Mapping[str, float]) -> Workspace:
    """Multiply the size of uncertainties. A normsys factor is raised to the power, so it stays positive."""

    def scaled(modifier: Entry, sample: Entry) -> list[Entry]:
        data, factor = modifier["data"], factors[modifier["name"]]
        if modifier["type"] == "normsys":
            data = {side: value**factor if value > 0 else value for side, value in data.items()}
        elif modifier["type"] == "histosys":
            data = {side: _stretched(values, sample["data"], factor) for side, values in data.items()}
        elif data is not None:
            data = _times(data, factor)
        return [modifier | {"data": data}]

    def widened(setting: Entry) -> list[Entry]:
        factor, kind = factors[setting["name"]], kinds.get(setting["name"])
        powers = {"sigmas": 1} | ({"factors": -2, "auxdata": -2} if kind == "shapesys" else {})
        changed = {
            key: _times(setting[key], factor**power) for key, power in powers.items() if key in setting
        }
        if kind == "lumi" and factor > 1 and {"bounds", "auxdata"} <= setting.keys():
            ends = _stretched(setting["bounds"][0], setting["auxdata"] * 2, factor)
            changed["bounds"] = [[max(end, 0.0) for end in ends]]
        return [setting | changed]

    kinds = modifier_kinds(workspace)
    return map_settings(map_modifiers(workspace, factors, scaled), factors, widened)


def fix_parameters(workspace: Workspace, values: Mapping[str, float]) -> Workspace:
    """Hold parameters at values, inside their bounds or not. A per-bin name holds all its bins."""
    sizes = parameter_counts(workspace)

    def held(setting: Entry) -> Entry:
        value, size = values[setting["name"]], sizes[setting["name"]]
        return setting | {
            "fixed": True,
            "inits": [value] * size,
            "bounds": [[value - 1.0, value + 1.0]] * size,
        }

    return _update_settings(workspace, [name for name in values if name in sizes], held)


def fix_bin(workspace: Workspace, name: str, index: int, value: float) -> Workspace:
    """Hold one bin of a per-bin factor. It gets equal bounds, since `fixed` speaks for all bins."""
    size, (start, lower, upper, *_) = (
        parameter_counts(workspace)[name],
        DEFAULTS[modifier_kinds(workspace)[name]],
    )

    def held(setting: Entry) -> Entry:
        bounds = list(setting.get("bounds", [[lower, min(upper, FAR)]] * size))
        inits = list(setting.get("inits", [min(max(start, min(ends)), max(ends)) for ends in bounds]))
        inits[index : index + 1], bounds[index : index + 1] = [value], [[value, value]]
        return setting | {"inits": inits, "bounds": bounds}

    return _update_settings(workspace, [name], held)


def parameter_counts(workspace: Workspace) -> dict[str, int]:
    """Return how many parameters each modifier name has."""
    sizes: dict[str, dict[str, int]] = {}
    for channel in workspace["channels"]:
        for sample in channel["samples"]:
            for modifier in sample["modifiers"]:
                part = channel["name"] if modifier["type"] == "staterror" else ""
                size = len(sample["data"]) if modifier["type"] in PER_BIN else 1
                sizes.setdefault(modifier["name"], {})[part] = size
    return {name: sum(parts.values()) for name, parts in sizes.items()}


def _update_settings(
    workspace: Workspace, names: Collection[str], change: Callable[[Entry], Entry]
) -> Workspace:
    """Change each measurement's entries of these names, which are added where they are missing."""

    def completed(measurement: Entry) -> Entry:
        settings = measurement["config"]["parameters"]
        given = {setting["name"] for setting in settings}
        missing = [{"name": name} for name in names if name not in given]
        return measurement | {"config": measurement["config"] | {"parameters": settings + missing}}

    complete = workspace | {"measurements": list(map(completed, workspace["measurements"]))}
    return map_settings(complete, set(names), lambda setting: [change(setting)])


def drop_channels(workspace: Workspace, names: Collection[str]) -> Workspace:
    edited = workspace | {
        part: [entry for entry in workspace[part] if entry["name"] not in names]
        for part in ("channels", "observations")
    }
    orphans = modifier_kinds(workspace).keys() - modifier_kinds(edited).keys()
    return map_settings(edited, orphans, lambda setting: [])


def replace_observed(workspace: Workspace, counts: Mapping[str, Sequence[float]]) -> Workspace:
    observations = [
        entry | {"data": list(counts.get(entry["name"], entry["data"]))}
        for entry in workspace["observations"]
    ]
    return workspace | {"observations": observations}


def scale_yields(workspace: Workspace, factor: float) -> Workspace:
    return _map_samples(workspace, lambda sample: scale_sample(sample, factor))


def scale_sample(sample: Entry, factor: float) -> Entry:
    """Multiply the expected yields, and keep their relative uncertainties."""

    def scaled(modifier: Entry) -> Entry:
        data = modifier["data"]
        if modifier["type"] == "histosys":
            return modifier | {"data": {side: _times(values, factor) for side, values in data.items()}}
        return modifier | {"data": _times(data, factor)} if isinstance(data, list) else modifier

    return sample | {
        "data": _times(sample["data"], factor),
        "modifiers": list(map(scaled, sample["modifiers"])),
    }


def map_modifiers(
    workspace: Workspace, names: Collection[str], change: Callable[[Entry, Entry], list[Entry]]
) -> Workspace:
    """Replace each modifier of these names by the list `change(modifier, sample)`."""

    def changed(sample: Entry) -> Entry:
        if not any(modifier["name"] in names for modifier in sample["modifiers"]):
            return sample
        lists = (
            change(entry, sample) if entry["name"] in names else [entry] for entry in sample["modifiers"]
        )
        return sample | {"modifiers": [modifier for found in lists for modifier in found]}

    return _map_samples(workspace, changed)


def map_settings(
    workspace: Workspace, names: Collection[str], change: Callable[[Entry], list[Entry]]
) -> Workspace:
    """Replace each measurement's entries of these names by the list `change(entry)`."""

    def changed(measurement: Entry) -> Entry:
        config = measurement["config"]
        lists = (change(entry) if entry["name"] in names else [entry] for entry in config["parameters"])
        return measurement | {
            "config": config | {"parameters": [entry for found in lists for entry in found]}
        }

    return workspace | {"measurements": list(map(changed, workspace["measurements"]))}


def _map_samples(workspace: Workspace, change: Callable[[Entry], Entry]) -> Workspace:
    channels = [
        channel | {"samples": list(map(change, channel["samples"]))} for channel in workspace["channels"]
    ]
    return workspace | {"channels": channels}


def _times(values: Sequence[float], factor: float) -> list[Any]:
    return [value * factor for value in values]


def _stretched(values: Sequence[float], centres: Sequence[float], factor: float) -> list[float]:
    """Move values away from their centres. Surplus values stay, for the checks to find."""
    moved = [centre + factor * (value - centre) for value, centre in zip(values, centres, strict=False)]
    return [*moved, *values[len(centres) :]]
