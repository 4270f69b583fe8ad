"""A signal put into Asimov data must come back out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Any

from limitflow.engine.model import Model
from limitflow.errors import check_range
from limitflow.inference import asymptotic
from limitflow.inference.diagnostics.priors import released_fit
from limitflow.inference.fitting import finite
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.options import Options
from limitflow.results import Fitted, Tabular

_MULTIPLES = (0.0, 0.5, 1.0, 2.0, 3.0)  # of the median expected limit


@dataclass(frozen=True, repr=False)
class Injection(Tabular, Fitted):
    """The 95% CLs limit and the significance are asymptotic."""

    poi: str
    injected: list[float]
    fitted: list[float]
    error: list[float | None]
    limit: list[float | None]
    z: list[float | None]

    def table(self) -> list[tuple[Any, ...]]:
        columns = (self.injected, self.fitted, self.error, self.limit, self.z)
        return [("injected", "fitted", "error", "limit", "z"), *zip(*columns, strict=True)]


def injection(
    model: Model, *, injected: Sequence[float] | None = None, asimov: str = "post-fit"
) -> Injection:
    """Add signals to the fitted background, and analyse each sum as if it were data."""
    options = Options(asimov=asimov)
    tested = Hypotheses(model, options)
    if injected is None or len(injected) == 0:
        expected = float(f"{finite(asymptotic.expected_limit(tested, 0.05, 0)) or tested.scale:.2g}")
        injected = [float(f"{multiple * expected:.3g}") for multiple in _MULTIPLES]
    truth, poi = tested.truth(0.0), model.poi
    result = Injection(tested.name, sorted(map(float, injected)), [], [], [], [])
    fits = []
    for mu in result.injected:
        check_range("injected", mu, 0, inf)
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
        fits.append(analysed.observed.fits_near(0.0, result.limit[-1] or 0.0))
    return replace(result, active_bounds=tested.active_bounds(*fits))
