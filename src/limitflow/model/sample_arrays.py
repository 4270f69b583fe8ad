"""One sample, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.problems import Problem, Problems, repeated
from limitflow.model.modifiers import MODIFIERS, Histosys, Modifier, Normsys, Numbers, Shapesys, Staterror


@dataclass(frozen=True, slots=True)
class SampleArrays:
    """They do not depend on the rest of the model, so every signal point can share them."""

    nominal: Floats
    names: dict[type[Modifier], list[str]]  # sorted
    errors: dict[str, Floats]  # of each shapesys and staterror
    rate_modifier: Ints  # indices into the normsys names, of those with an effect
    hi: Floats
    lo: Floats
    shape_bin: Ints  # one entry for each bin that a histosys moves, sorted by bin
    shape_modifier: Ints  # indices into the histosys names
    up: Floats
    down: Floats


def sample_arrays(
    nominal: Numbers, modifiers: Sequence[Modifier]
) -> tuple[SampleArrays | None, list[Problem]]:
    """Return the arrays, unless the sample's problems prevent them, and those problems."""
    problems = Problems("")
    by_kind: dict[type[Modifier], list[Any]] = {kind: [] for kind in MODIFIERS}
    for modifier in sorted(modifiers, key=attrgetter("name")):
        by_kind[type(modifier)].append(modifier)
    names = {kind: [modifier.name for modifier in found] for kind, found in by_kind.items()}
    for kind, listed in names.items():
        for name in repeated(listed) if len(set(listed)) < len(listed) else ():
            remedy = "Keep one of them, or rename one if they are separate uncertainties."
            problems.error(f"the sample has this {kind.kind} more than once", remedy, modifier=name)
    try:
        return _arrays(np.array(nominal, dtype=float), by_kind, names, problems), problems.found
    except OverflowError:
        problems.error("a number is too large", "Write a finite number.")
        return None, problems.found


def _arrays(
    nominal: Floats,
    by_kind: dict[type[Modifier], list[Any]],
    names: dict[type[Modifier], list[str]],
    problems: Problems,
) -> SampleArrays | None:
    rates, shapes, per_bin = by_kind[Normsys], by_kind[Histosys], by_kind[Shapesys] + by_kind[Staterror]
    rows = [shape.up for shape in shapes] + [shape.down for shape in shapes]
    rows += [modifier.errors for modifier in per_bin]
    hi, lo = np.array([[rate.up for rate in rates], [rate.down for rate in rates]], dtype=float)

    for index in np.flatnonzero((hi <= 0) | (lo <= 0)):
        problems.error(
            f"the normsys has hi = {hi[index]:g} and lo = {lo[index]:g}, but its exponential "
            "interpolation needs positive factors",
            "Use a small positive factor, or a histosys if the yield really can vanish.",
            modifier=names[Normsys][index],
        )
    if set(map(len, rows)) - {nominal.size}:
        owners = (modifier.name for modifier in shapes + shapes + per_bin)
        for owner, size in dict.fromkeys(zip(owners, map(len, rows), strict=True)):
            if size != nominal.size:
                message = f"it has {size} values where the sample has {nominal.size} bins"
                problems.error(message, "Give one value per bin.", modifier=owner)
        return None

    table = np.array(rows, dtype=float).reshape(-1, nominal.size)
    highs, lows, errors = table[: len(shapes)], table[len(shapes) : 2 * len(shapes)], table[2 * len(shapes) :]
    up, down = (highs - nominal).T, (nominal - lows).T
    moved = bins, shifts = np.nonzero((up != 0) | (down != 0))
    effective = np.flatnonzero((hi != 1) | (lo != 1))
    errors_by_name = {modifier.name: row for modifier, row in zip(per_bin, errors, strict=True)}
    return SampleArrays(
        nominal,
        names,
        errors_by_name,
        effective,
        hi[effective],
        lo[effective],
        bins,
        shifts,
        up[moved],
        down[moved],
    )
