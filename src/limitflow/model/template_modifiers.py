"""Modifiers from templates: shape variations and MC statistics."""

from collections.abc import Mapping

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.model.modifiers import Histosys, Modifier, Staterror

_ROUND_OFF = 1e-9


def split_rate(nominal: Floats, up: Floats, down: Floats) -> tuple[Floats, Floats, float, float]:
    """Return the up and down shapes at the nominal total, then the up and down rate factors.

    A ratio of totals means nothing if a total vanishes, or is what is left of positive and negative
    bins. Such variations stay whole, with factors of 1.
    """
    totals = [float(yields.sum()) for yields in (nominal, up, down)]
    sizes = [float(np.abs(yields).sum()) for yields in (nominal, up, down)]
    if any(total * np.sign(totals[0]) <= 0.5 * size for total, size in zip(totals, sizes, strict=True)):
        return up, down, 1.0, 1.0
    rate_up, rate_down = totals[1] / totals[0], totals[2] / totals[0]
    return up / rate_up, down / rate_down, rate_up, rate_down


def differs(nominal: Floats | float, *variations: Floats | float, by: float = _ROUND_OFF) -> bool:
    """Say whether any variation moves any bin by more than a fraction of its nominal yield."""
    return bool((np.abs(np.array(variations) - nominal) > by * np.abs(nominal)).any())


def whole_counts(counts: Floats) -> Floats:
    """Round counts that are whole but for round-off. Others, such as Asimov data, stay as they are."""
    whole = np.rint(counts) + 0.0  # the sum turns -0 into 0
    return whole if np.allclose(counts, whole, rtol=1e-6, atol=1e-6) else counts


def mc_statistics(
    name: str, yields: Mapping[str, Floats], variances: Mapping[str, Floats]
) -> dict[str, list[Modifier]]:
    """Give samples one parameter per bin for the MC uncertainty of their sum. Both take sample names.

    A staterror is a factor of at most 10, so it cannot carry the uncertainty of a sum that is negative,
    zero or far below its error. Such a bin gets a histosys `{name}_bin{i}`, which adds to the yield.
    """
    total, total_error = np.sum(list(yields.values()), axis=0), np.sqrt(np.sum(list(variances.values()), 0))
    additive = total_error > 2 * np.maximum(total, 0)
    needs_factor = bool(total_error[~additive].any())
    modifiers: dict[str, list[Modifier]] = {sample: [] for sample in yields}
    for sample, nominal in yields.items():
        if needs_factor:
            errors = np.where(additive, 0.0, np.sqrt(variances[sample]))
            modifiers[sample].append(Staterror(name, errors))
        for index in np.flatnonzero(additive & (variances[sample] > 0)):
            shift = np.zeros_like(nominal)
            shift[index] = variances[sample][index] / total_error[index]  # the shares add up to the error
            modifiers[sample].append(Histosys(f"{name}_bin{index}", up=nominal + shift, down=nominal - shift))
    return modifiers
