"""A signal put into Asimov data must come back out of the fit."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import Annotated

from limitflow.diagnostics.released_fit import released_fit
from limitflow.engine import LoadedModel
from limitflow.foundation.options import Option, public
from limitflow.inference.calculation import Asimov, Calculation
from limitflow.inference.calculators import asymptotic
from limitflow.inference.hypotheses import Hypotheses
from limitflow.results.base import finite
from limitflow.results.diagnostics import Injection

Injected = Annotated[
    Sequence[float] | None,
    Option("A signal to inject. By default, five around the expected limit.", within=(0, inf)),
]

_MULTIPLES = (0.0, 0.5, 1.0, 2.0, 3.0)  # of the median expected limit


@public
def injection(model: LoadedModel, *, injected: Injected = None, asimov: Asimov = "post-fit") -> Injection:
    """Inject a signal into Asimov data, and fit it back.

    Each signal is added to the fitted background, and analysed as if the sum were data, by the asymptotic
    formulae of `limit` and `significance`.

    Examples
    --------
    >>> [round(mu, 2) for mu in injection(load("workspaces/search.json"), injected=[0, 2]).fitted]
    [0.0, 2.0]
    """
    options = Calculation(asimov=asimov)
    tested = Hypotheses(model, options)
    if injected is None or len(injected) == 0:
        expected = float(f"{finite(asymptotic.expected_limit(tested, 0.05, 0)) or tested.scale:.2g}")
        injected = [float(f"{multiple * expected:.3g}") for multiple in _MULTIPLES]
    truth, poi = tested.truth(tested.null), model.poi
    result = Injection(tested.name, sorted(map(float, injected)), [], [], [], [])
    fits = []
    for mu in result.injected:
        truth[poi] = mu
        simulated = model.with_data(model.expected_data(truth))
        best, analysed = released_fit(simulated), Hypotheses(simulated, options)
        error = finite(best.covariance.errors[poi])
        # Round-off must not show as a fitted signal.
        result.fitted.append(
            0.0 if abs(best.values[poi]) < 1e-4 * (error or 0.0) else float(best.values[poi])
        )
        result.error.append(error)
        result.limit.append(finite(asymptotic.observed_limit(analysed, 0.05)))
        result.z.append(finite(sqrt(analysed.discovery_statistic())))
        fits.append(analysed.observed.fits_near(tested.null, result.limit[-1] or tested.null))
    return replace(result, active_bounds=tested.active_bounds(*fits))
