"""A first analysis.yaml, written from files of events."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from limitflow.building.roles import assign_roles
from limitflow.building.survey import is_data
from limitflow.building.treatments import listing
from limitflow.building.trees.event_files import opened
from limitflow.foundation.errors import InputError
from limitflow.model.formula_words import spelled

_VARIED = re.compile(
    r"(?P<nominal>.+?)_+(?P<name>[^_]+?)_*(?P<side>up|down)(?P<ending>\d*sigma)?", re.IGNORECASE
)
_WEIGHT = re.compile(r"(?i)^(w|wgt|(total|event|evt|gen|mc)?_?weight)$")
_OBSERVABLE = re.compile(r"(?i)mass|^m_?[a-z]{0,3}$|bdt|score|nn")
_SAMPLED_EVENTS, _BINS = 20_000, 20


def has_trees(paths: Sequence[Path]) -> bool:
    """Say whether the files are meant for their events: they have some, and next to no histograms."""
    trees = histograms = 0
    for path in paths:
        with opened(path) as file:
            trees += len(file.trees)
            histograms += sum(kind.startswith("TH") for kind in file.classes.values())
    return trees > 0 and histograms <= 3 * len(paths)


def draft_from_trees(paths: Sequence[Path], folder: Path) -> str:
    """Return the sections for one channel, as YAML to be saved in `folder`."""
    places, branches = _samples(paths)
    varied = {
        name: found for name in places if (found := _VARIED.fullmatch(name)) and found["nominal"] in places
    }
    data = [name for name in places if is_data(name) or name.lower().startswith("data")]
    simulated = [name for name in places if name not in (*varied, *data)]
    if not simulated:
        raise InputError(f"{listing(map(str, paths))}: no tree of simulation is there. Name those files too.")
    roles, common = (
        assign_roles(simulated),
        [own for own in branches[simulated[0]] if all(own in branches[name] for name in simulated)],
    )
    weights = list(filter(_WEIGHT.match, common))[:1]
    observable, bins = _observable(
        places[simulated[0]],
        [own for own in common if own not in weights and all(own in branches[name] for name in data)],
    )

    def source(name: str) -> dict[str, Any]:
        path, tree = places[name]
        return {"file": os.path.relpath(path.resolve(), folder.resolve())} | ({"tree": tree} if tree else {})

    signals = [name for family in roles.signals for name in list(family.members.values())[:1]]
    backgrounds = {family.name: source(family.id) for family in roles.backgrounds}
    uncertainties: dict[str, list[dict[str, Any]]] = {}
    for (key, nominal), sides in _by_uncertainty(varied).items():
        if nominal in (*signals, *backgrounds):
            entry = {"samples": nominal} | {side: source(name) for side, name in sides.items()}
            uncertainties.setdefault(key, []).append(
                entry | ({"one_sided": "mirror"} if len(sides) < 2 else {})
            )
    sections = {
        **({"weight": spelled(weights[0])} if weights else {}),
        "channels": {
            "SR": {"observable": spelled(observable), "bins": bins} | ({} if data else {"blind": True})
        },
        **({"data": source(data[0]) if len(data) == 1 else list(map(source, data))} if data else {}),
        "signal": {name: source(name) for name in signals},
        "backgrounds": backgrounds or {"background": {"shape": "exponential"}},
        **({"uncertainties": uncertainties} if uncertainties else {}),
    }
    left_out = [name for name in simulated if name not in (*signals, *backgrounds)]
    remarks = [
        "The observable, its bins, the weight and the samples' roles are guesses. Add `select`.",
        f"Branches: {', '.join(common[:200])}",
        *([f"Left out: {listing(left_out)}"] if left_out else []),
    ]
    head = "".join(f"# {' '.join(line.split())}\n" for line in remarks)
    return head + yaml.safe_dump(
        sections, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )


def _samples(paths: Sequence[Path]) -> tuple[dict[str, tuple[Path, str]], dict[str, list[str]]]:
    """Name each tree after itself or, where files share the name, after its file."""
    found: dict[tuple[Path, str], list[str]] = {}
    for path in paths:
        with opened(path) as file:
            trees = [name for name in file.trees if name not in ("Runs", "LuminosityBlocks", "sumWeights")]
            found |= {(path, name): file.branches(name) for name in trees}
    trees = [tree for _, tree in found]
    usual = min(trees, key=lambda tree: (-trees.count(tree), len(tree)))
    by_file = trees.count(usual) > 1 or not usual
    names = {
        (path, tree): path.stem + (tree.removeprefix(usual) if tree.startswith(usual) else f"_{tree}")
        if by_file
        else tree
        for path, tree in found
    }
    return {name: place for place, name in names.items()}, {
        name: found[place] for place, name in names.items()
    }


def _by_uncertainty(varied: dict[str, re.Match[str]]) -> dict[tuple[str, str], dict[str, str]]:
    found: dict[tuple[str, str], dict[str, str]] = {}
    for name, own in varied.items():
        found.setdefault((own["name"], own["nominal"]), {})[own["side"].lower()] = name
    return found


def _observable(place: tuple[Path, str], branches: list[str]) -> tuple[str, dict[str, float]]:
    """Take the first branch that holds one real number for each event, a mass or a score if there is one."""
    with opened(place[0]) as file:
        for name in sorted(branches, key=lambda name: not _OBSERVABLE.search(name)):
            for *_, columns in file.chunks(place[1], [name], _SAMPLED_EVENTS):
                values, sizes, _ = columns[name]
                if sizes is None and (values[np.isfinite(values)] % 1).any():
                    low, high = np.quantile(values[np.isfinite(values)], [0.002, 0.998])
                    digits = 1 - int(np.floor(np.log10(high - low or 1.0)))
                    return name, {
                        "n": _BINS,
                        "from": round(float(low), digits),
                        "to": round(float(high), digits),
                    }
                break
    raise InputError(f"{place[0]}: no branch suits as an observable. Write analysis.yaml by hand.")
