"""Choosing parameters by name, and holding them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from limitflow.engine import Box, Model, minimise
from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.options import Option
from limitflow.foundation.patterns import matches
from limitflow.model.edits import with_held

CONSTRAINED = "constrained"

Fix = Annotated[
    Mapping[str, float | None] | Iterable[str] | None,
    Option(
        "Holds parameters at a value or, without one, at the best fit. `constrained` means all that are.",
        as_text=dict[str, float],
        may_lack_value=True,
    ),
]


def matching(model: Model, patterns: str | Sequence[str]) -> Bools:
    """Mark the parameters that names, names with * and ?, or groups select.

    A per-bin name selects all its bins.
    """
    selected = np.zeros(len(model.names), bool)
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        selected |= _matching(model, pattern)
    return selected


def _matching(model: Model, pattern: str) -> Bools:
    stems, groups = model.layout.parameters.stems, model.specification.groups
    if pattern in model.names:
        return np.isin(np.arange(len(stems)), model.index(pattern))
    if pattern == CONSTRAINED and pattern not in (*stems, *groups):
        return model.constraints.is_constrained & ~np.isin(np.arange(len(stems)), model.pois)
    names = {*model.names, *stems}
    members = [pattern] if pattern in stems else groups.get(pattern)
    chosen = names & {*members} if members else {name for name in names if matches(name, [pattern])}
    if not chosen:
        hint = suggest(pattern, dict.fromkeys([*stems, *groups]))
        raise InputError(f"{model.origin}: there is no parameter '{pattern}'. {hint}")
    return np.array([name in chosen or stem in chosen for name, stem in zip(model.names, stems, strict=True)])


def as_mapping(fix: Fix) -> Mapping[str, float | None]:
    return fix if isinstance(fix, Mapping) else dict.fromkeys([fix] if isinstance(fix, str) else fix or ())


def with_values(model: Model, values: Mapping[str, float]) -> tuple[Floats, Bools]:
    """Return the start with these values in it, and which they are. A full name wins over a pattern."""
    theta, given = model.start.copy(), np.zeros(len(model.names), bool)
    for pattern in sorted(values, key=model.names.__contains__):
        chosen = matching(model, pattern)
        theta[chosen], given = values[pattern], given | chosen
    if not np.isfinite(theta).all():
        raise InputError(f"Parameters can only be set to finite values, not {dict(values)}.")
    return theta, given


def holding(model: Model, fix: Fix) -> tuple[Floats, Box]:
    """Return the start and the box of a fit in which some more parameters are fixed."""
    if not (fix := as_mapping(fix)):
        return model.start, model.box
    start, given = with_values(model, {name: value for name, value in fix.items() if value is not None})
    box = model.box.fixing(given)
    if others := [name for name, value in fix.items() if value is None]:
        chosen = matching(model, others)
        start = minimise(model, model.data, start, box).required(model.origin, "the fit").parameters[0]
        start, box = np.where(chosen | box.fixed, start, model.start), box.fixing(chosen)
    return start, box


def held(model: Model, fix: Fix) -> Model:
    """Return the model in which these parameters are fixed."""
    if not fix:
        return model
    start, box = holding(model, fix)
    table = replace(model.layout.parameters, inits=start, fixed=box.fixed)
    changed = np.flatnonzero((box.fixed & ~model.box.fixed) | (start != model.start))
    return model.changed(
        with_held(model.specification, table, changed), replace(model.layout, parameters=table)
    )


def held_at_best_fit(model: Model, names: list[str]) -> Model:
    """Return `held`, which keeps its origin: a fit that releases the POI's bound has another best fit."""
    if not names:
        return model
    other = held(model, names)
    other.held_from = model, names
    return other
