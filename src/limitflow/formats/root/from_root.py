"""What XML and HS3 share on the way in: ROOT's per-bin factors and its names for parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats
from limitflow.model.constraints import NORMAL, POISSON
from limitflow.model.edits import renamed
from limitflow.model.modifiers import FAR, Histosys, Modifier, Shapesys, Staterror
from limitflow.model.sample_arrays import Morphing
from limitflow.model.specification import Parameter, Poi, Sample, Specification

ALPHA = "alpha_"
#: The rounded |α| of a histosys lies at most this far below the sharp one.
_OVERSHOOT = 0.15


class SampleDraft(NamedTuple):
    """A sample that may yet get per-bin factors, which depend on the other samples of its channel."""

    name: str
    nominal: Floats
    modifiers: list[Modifier]


def gamma_names(stem: str, *shape: int) -> list[str]:
    """Return ROOT's names for the factors of each bin, in C order."""
    return [f"gamma_{stem}_bin_{'_'.join(map(str, index))}" for index in np.ndindex(shape)]


def relative_errors(yields: Floats, errors: Floats) -> Floats:
    """Return the relative error of the sum over samples, which are the rows. It is 0 without a yield."""
    total = yields.sum(axis=0)
    relative: Floats = np.sqrt((errors**2).sum(axis=0)) / np.where(total > 0, total, np.inf)
    return relative


def shared_errors(yields: Floats, relative: Floats) -> Floats:
    """Return errors per sample, in proportion to the yields, whose `relative_errors` are those given."""
    size = np.sqrt((yields**2).sum(axis=0))
    errors: Floats = np.abs(yields * relative * yields.sum(axis=0)) / np.where(size > 0, size, np.inf)
    return errors


def is_beyond_pyhf(samples: Sequence[SampleDraft], relative: Floats) -> bool:
    """Say whether a bin without a positive yield has a factor that can still matter. pyhf would fix it."""
    nominals = [sample.nominal for sample in samples]
    shapes = (own for sample in samples for own in sample.modifiers if isinstance(own, Histosys))
    sides = [side for own in shapes for side in (own.up, own.down) if len(side) == relative.size]
    is_filled = np.array([*nominals, *sides]).any(axis=0)
    return bool(np.any((np.sum(nominals, axis=0) <= 0.0) & is_filled & (relative > 0.0)))


def add_bin_factors(
    name: str, samples: Sequence[SampleDraft], errors: Floats, *, poisson: bool, translation: Translation
) -> Parameter | None:
    """Give samples a constrained factor per bin, if any bin has an error, and return its settings then.

    `errors` is absolute, with a row for each sample.
    """
    yields = np.array([sample.nominal for sample in samples])
    if (errors.any(axis=0) & (yields.sum(axis=0) <= 0)).any():
        translation.note("As in ROOT, a bin without a positive yield has no factor", name)
    errors = np.where(yields.sum(axis=0) > 0, errors, 0.0)
    if not errors.any():
        return None
    kind = Shapesys if poisson and len(samples) == 1 else Staterror
    for sample, row in zip(samples, errors, strict=True):
        sample.modifiers.append(kind(name, row))
    return Parameter(constraint=POISSON if poisson and kind is Staterror else None)


def factors_with_errors(relative: Floats, *, poisson: bool) -> Parameter:
    """Return the settings that make a shapefactor, which channels can share, a constrained one."""
    usable = np.where(relative > 0.0, relative, 1.0)
    bounds = [[0.0, np.inf] if error > 0.0 else [1.0, 1.0] for error in relative]
    if poisson:
        return Parameter(bounds=bounds, constraint=POISSON, auxdata=usable**-2.0, factors=usable**-2.0)
    return Parameter(bounds=bounds, constraint=NORMAL, auxdata=np.ones(usable.size), sigmas=usable)


def can_reach_floor(sample: Sample, settings: Mapping[str, Parameter], floor: float = 0.0) -> bool:
    """Say whether any yield is below `floor` for some values of the histosys within their bounds."""
    lowest = np.array(sample.nominal, float)
    for own in sample.modifiers:
        if isinstance(own, Histosys) and len(own.up) == len(own.down) == lowest.size:
            bounds = np.array(settings.get(own.name, Parameter()).bounds or own.bounds)
            reach = max(1.0, np.abs(bounds).max())
            drop = np.subtract(sample.nominal, np.minimum(own.up, own.down))
            bend = np.add(own.up, own.down) / 2 - sample.nominal
            lowest -= min(reach, FAR) * np.maximum(drop, 0.0) + _OVERSHOOT * np.maximum(bend, 0.0)
    return bool(lowest.min() < floor)


def finished_model(model: Specification, pois: Sequence[str]) -> Specification:
    """Give a model its POIs and its floors, and rename ROOT's `alpha_jes` to `jes`, unless that is taken."""

    def floored(sample: Sample) -> Sample:
        has_shapes = any(isinstance(own, Histosys) for own in sample.modifiers)
        needs_floor = has_shapes and can_reach_floor(sample, model.parameters)
        return replace(sample, morphing=Morphing(floor=0.0)) if needs_floor else sample

    modifiers = model.modifiers()
    alphas = {name for name, modifier in modifiers.items() if not modifier.is_factor}
    alphas |= model.parameters.keys() - modifiers.keys()  # so that a slip in one is seen
    taken = {*modifiers, *model.parameters}
    short = {name: stem for name in alphas if (stem := name.removeprefix(ALPHA)) and stem not in taken}
    return renamed(model.with_samples(floored).with_pois(list(map(Poi, pois))), short)
