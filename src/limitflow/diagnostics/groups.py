"""Categories of nuisance parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Bools, Ints
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option

Groups = Annotated[
    Mapping[str, str | Sequence[str]] | None,
    Option(
        "A category of parameters, as in jets=JET_*,JER. By default, those of a datacard.", flags=("--group",)
    ),
]

_BY_KIND = {
    "staterror": "per-bin statistics",
    "shapesys": "per-bin statistics",
    "mc_statistics": "per-bin statistics",
    "lumi": "luminosity",
    "normfactor": "free factors",
    "shapefactor": "free factors",
}


def matching(model: Model, patterns: str | Sequence[str]) -> Bools:
    """Mark the parameters that names or shell patterns select. A per-bin name selects all its bins."""
    stems = model.layout.parameters.stems
    selected = np.zeros(len(stems), bool)
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        fitting = {stem for stem in set(stems) if stem == pattern or fnmatchcase(stem, pattern)}
        found = [stem in fitting or name == pattern for name, stem in zip(model.names, stems, strict=True)]
        if not any(found):
            hint = suggest(pattern, dict.fromkeys(stems))
            raise InputError(f"{model.origin}: '{pattern}' matches no parameter. {hint}")
        selected |= found
    return selected


def categories(model: Model, nuisances: Ints, groups: Mapping[str, str | Sequence[str]]) -> dict[str, Ints]:
    """Return the user's groups, then the other nuisances by their kind or by a shared prefix like `JET_`."""
    chosen = {label: nuisances[matching(model, patterns)[nuisances]] for label, patterns in groups.items()}
    rest = np.setdiff1d(nuisances, np.concatenate([nuisances[:0], *chosen.values()])).tolist()
    kinds = list(model.layout.parameters.kinds)
    for index in np.flatnonzero(model.constraints.is_constrained):
        kinds[index] = "constrained" if _BY_KIND.get(kinds[index]) == "free factors" else kinds[index]
    prefixes = {index: model.names[index].partition("_")[0] for index in rest if kinds[index] not in _BY_KIND}
    shared = {prefix for prefix, count in Counter(prefixes.values()).items() if count > 1 and not groups}
    members = {label: indices.tolist() for label, indices in chosen.items()}
    for index in rest:
        by_name = f"{prefixes[index]}_*" if prefixes.get(index) in shared else "other systematics"
        members.setdefault(_BY_KIND.get(kinds[index], by_name), []).append(index)
    return {label: np.array(indices) for label, indices in members.items() if indices}
