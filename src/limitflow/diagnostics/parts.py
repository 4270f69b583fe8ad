"""The analyses of a combination, each on its own, and their compatibility."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from limitflow.diagnostics.measuring import Errorbars
from limitflow.engine import LoadedModel, Model
from limitflow.foundation.errors import InputError, NoLimitError
from limitflow.foundation.options import public
from limitflow.foundation.problems import Problems
from limitflow.inference.asimov_counts import as_measurement
from limitflow.inference.fitting import fit
from limitflow.inference.limits import limit
from limitflow.model.assembly import assemble
from limitflow.model.combining import with_separate_pois
from limitflow.model.masking import masked
from limitflow.results.base import finite
from limitflow.results.measurements import Part, Parts


@public
def parts(model: LoadedModel) -> Parts:
    """Fit each analysis of a combination on its own, and test whether they agree.

    The test gives each analysis POIs of its own, with the correlated parameters still shared, and compares
    what that gains with χ².

    Examples
    --------
    >>> from dataclasses import replace
    >>> search = load("workspaces/search.json").specification
    >>> combination = load(replace(search, parts={"signal": ["SR"], "control": ["CR"]}))
    >>> round(parts(combination).combined.values["mu"], 2)
    0.78
    """
    if len(channels := model.specification.parts) < 2:
        raise InputError(f"{model.origin}: this is no combination. List several models in analysis.yaml.")
    found = {}
    for name, own in channels.items():
        layout = masked(model.layout, set(model.layout.channels) - set(own))
        with suppress(InputError):  # it measures no POI
            found[name] = _part(model.changed(model.specification, layout))
    together = as_measurement(model)
    separate = with_separate_pois(together.specification)
    apart = together.changed(separate, assemble(separate, Problems(model.origin)))
    best, free = fit(together), [_free_pois(own) for own in (together, apart)]
    gain, freedom = max(best.deviance - fit(apart).deviance, 0.0), free[1] - free[0]
    p_value = float(chdtrc(freedom, gain)) if freedom and not model.blind else None
    return Parts(found, _part(model), freedom, p_value, active_bounds=best.active_bounds)


def _free_pois(model: Model) -> int:
    acting = model.layout.acting_on(model.layout.cells_with_yield())
    return int(np.count_nonzero((acting & ~model.box.fixed)[model.pois]))


def _part(model: Model) -> Part:
    bars = Errorbars(as_measurement(model))
    names = [model.names[index] for index in bars.pois]
    errors = [(finite(down), finite(up)) for down, up in bars.total.tolist()]
    part = Part(
        dict(zip(names, bars.best.values[bars.pois].tolist(), strict=True)),
        dict(zip(names, errors, strict=True)),
    )
    if model.usage.goal == "search" and len(model.pois) == 1:
        with suppress(NoLimitError):
            found = limit(model, calculator="asymptotic")
            return replace(part, limits=(found.observed, found.expected[2]))
    return part
