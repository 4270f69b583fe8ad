"""What XML and HS3 share on the way in: ROOT's per-bin factors and its names for parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from limitflow.formats.translation import Translation
from limitflow.foundation.arrays import Floats
from limitflow.model.edits import renamed
from limitflow.model.modifiers import Modifier, Shapesys, Staterror
from limitflow.model.specification import Specification

ALPHA = "alpha_"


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


def add_bin_factors(
    name: str, samples: Sequence[SampleDraft], errors: Floats, *, poisson: bool, translation: Translation
) -> bool:
    """Give samples a constrained factor per bin, if any bin has an error, and tell whether one has.

    `errors` is absolute, with a row for each sample.
    """
    yields = np.array([sample.nominal for sample in samples])
    if (errors.any(axis=0) & (yields.sum(axis=0) <= 0)).any():
        translation.note("As in ROOT, a bin without a positive yield has no factor", name)
    errors = np.where(yields.sum(axis=0) > 0, errors, 0.0)
    if not errors.any():
        return False
    if poisson and len(samples) > 1:
        translation.note("A Poisson constraint shared by samples becomes a Gaussian of the same width", name)
    kind = Shapesys if poisson and len(samples) == 1 else Staterror
    for sample, row in zip(samples, errors, strict=True):
        sample.modifiers.append(kind(name, row))
    return True


def finished_model(model: Specification, pois: Sequence[str], translation: Translation) -> Specification:
    """Give a model its POI, and rename ROOT's `alpha_jes` to `jes`, unless that name is taken."""
    poi, *others = pois or [""]
    for name in others:
        translation.note(f"The POI is {poi}, so these float like nuisance parameters", name)
    modifiers = model.modifiers()
    alphas = {name for name, modifier in modifiers.items() if not modifier.is_factor}
    alphas |= model.parameters.keys() - modifiers.keys()  # so that a slip in one is seen
    short = {name: stem for name in alphas if (stem := name.removeprefix(ALPHA)) and stem not in modifiers}
    return renamed(model.with_poi(poi), short)
