"""One sample, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from limitflow.foundation.arrays import Bools, Floats, Ints
from limitflow.foundation.problems import Problem, Problems, repeated
from limitflow.model.modifiers import (
    MODIFIERS,
    Histosys,
    McStatistics,
    Modifier,
    Normsys,
    Numbers,
    Shapesys,
    Staterror,
)


class Morphing(NamedTuple):
    """How a sample's histosys act. The defaults are pyhf's."""

    floor: float | None = None  # the least yield of a bin, before any factor
    keeps_total: bool = False  # whether the yields are then scaled back to their nominal total
    is_logarithmic: bool = False  # whether the shifts are those of ln(yield). It needs `keeps_total`


@dataclass(frozen=True, slots=True)
class SampleArrays:
    """They do not depend on the rest of the model, so every signal point can share them."""

    nominal: Floats
    names: dict[type[Modifier], list[str]]  # sorted
    errors: dict[str, Floats]  # of each shapesys and staterror
    rate_modifier: Ints  # indices into the normsys names, of those with an effect
    hi: Floats
    lo: Floats
    is_lognormal: Bools
    shape_bin: Ints  # one entry for each bin that a histosys moves, sorted by bin
    shape_modifier: Ints  # indices into the histosys names
    up: Floats
    down: Floats
    width: Floats
    morphing: Morphing
    mc_statistics: McStatistics | None


class PlacedSample(NamedTuple):
    channel: str
    name: str
    is_signal: bool
    arrays: SampleArrays


def sample_arrays(
    nominal: Numbers, modifiers: Sequence[Modifier], morphing: Morphing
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
    if len(by_kind[McStatistics]) > 1:
        problems.error("the sample has several mc_statistics", "Keep one.", modifier=names[McStatistics][1])
    try:
        return _arrays(np.array(nominal, dtype=float), by_kind, names, morphing, problems), problems.found
    except OverflowError:
        problems.error("a number is too large", "Write a finite number.")
        return None, problems.found


def _arrays(
    nominal: Floats,
    by_kind: dict[type[Modifier], list[Any]],
    names: dict[type[Modifier], list[str]],
    morphing: Morphing,
    problems: Problems,
) -> SampleArrays | None:
    rates, shapes, statistics = by_kind[Normsys], by_kind[Histosys], by_kind[McStatistics]
    per_bin = by_kind[Shapesys] + by_kind[Staterror] + statistics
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
    sizes = [*map(len, rows), *(len(own.terms) for own in statistics)]
    if set(sizes) - {nominal.size}:
        owners = (modifier.name for modifier in shapes + shapes + per_bin + statistics)
        for owner, size in dict.fromkeys(zip(owners, sizes, strict=True)):
            if size != nominal.size:
                message = f"it has {size} values where the sample has {nominal.size} bins"
                problems.error(message, "Give one value per bin.", modifier=owner)
        return None

    table = np.array(rows, dtype=float).reshape(-1, nominal.size)
    highs, lows, errors = table[: len(shapes)], table[len(shapes) : 2 * len(shapes)], table[2 * len(shapes) :]
    if not _can_morph(nominal, highs, lows, morphing, problems):
        return None
    up, down = _shifts(nominal, highs, morphing).T, -_shifts(nominal, lows, morphing).T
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
        np.array([rate.is_lognormal for rate in rates], bool)[effective],
        bins,
        shifts,
        up[moved],
        down[moved],
        np.array([shape.width for shape in shapes], float)[shifts],
        morphing,
        statistics[0] if statistics else None,
    )


def _can_morph(nominal: Floats, highs: Floats, lows: Floats, morphing: Morphing, problems: Problems) -> bool:
    if morphing.is_logarithmic and not morphing.keeps_total:
        problems.error("logarithmic morphing needs a total that is kept", 'Add "keeps_total": true.')
    elif morphing.keeps_total and np.vstack([nominal, highs, lows]).sum(axis=1).min() <= 0.0:
        message = "it keeps its total, but that of its yields or of a variation is not positive"
        problems.error(message, 'Correct them, or remove "keeps_total".')
    else:
        return True
    return False


def _shifts(nominal: Floats, varied: Floats, morphing: Morphing) -> Floats:
    """Return how far each row of `varied` moves the yields, or their logarithms."""
    if morphing.is_logarithmic:
        usable = (varied > 0.0) & (nominal > 0.0)
        return np.log(np.divide(varied, nominal, out=np.ones(varied.shape), where=usable))
    if morphing.keeps_total:  # the kernels count on shifts that add up to zero
        varied = varied * (nominal.sum() / varied.sum(axis=1, keepdims=True))
    return varied - nominal
