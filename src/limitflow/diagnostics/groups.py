"""Categories of nuisance parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Ints
from limitflow.foundation.options import Option
from limitflow.inference.holding import matching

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
