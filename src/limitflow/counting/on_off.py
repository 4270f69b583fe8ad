"""The on/off problem: n ~ Poisson(s + b) in the signal region, m ~ Poisson(tau * b) in a control region."""

from typing import Annotated, Literal

import numpy as np
from scipy import special

from limitflow.counting.bisection import edge
from limitflow.counting.experiments import excess_z
from limitflow.counting.families import Binomial
from limitflow.counting.hybrid import Nodes, averaged_cls_limit, legendre_rule
from limitflow.counting.likelihood_regions import delta_threshold
from limitflow.counting.recipes import MOST_EVENTS
from limitflow.foundation.arrays import Floats
from limitflow.foundation.options import Level, Option, public
from limitflow.results.base import Result


class OnOff(Result):
    method: str
    cl: float
    estimate: float  # of the signal, physical or not
    lower: float
    upper: float
    p_value: float  # exact: without signal, the split of n + m is binomial
    z: float | None
    likelihood_ratio_z: float  # the asymptotic root of q0
    fits_on_one_line = True


@public
def count_on_off(
    *,
    observed: Annotated[int, Option(within=(0, MOST_EVENTS))],
    off: Annotated[int, Option(within=(0, MOST_EVENTS))],
    tau: Annotated[float, Option(within=(1e-6, 1e6))] = 1.0,
    method: Literal["bayes", "profile"] = "bayes",
    cl: Level = 0.95,
) -> OnOff:
    """Analyse a count whose background is measured by a second count.

    The p-value is the exact binomial one (Cousins, Linnemann and Tucker, Nucl. Instrum. Meth. A 595
    (2008) 480).

    Parameters
    ----------
    observed
        The events in the signal region.
    off
        The events in the control region.
    tau
        The control region's background over the signal region's.
    method
        bayes is the upper limit with flat priors, which is also the Cousins-Highland CLs limit. profile is
        the two-sided interval from the profile likelihood.

    Examples
    --------
    >>> round(count_on_off(observed=4, off=5, tau=5).z, 2)
    1.66
    """
    n, m = float(observed), float(off)

    def deviance(signal: Floats | float) -> Floats:
        half = (n + m) / (1.0 + tau) / 2 - signal / 2
        background = half + np.sqrt(half**2 + m * signal / (1.0 + tau))
        return np.asarray(2 * (special.kl_div(n, signal + background) + special.kl_div(m, tau * background)))

    best = max(n - m / tau, 0.0)
    if method == "bayes":
        lower, upper = 0.0, averaged_cls_limit(n, cl, _background_posterior(n, m, tau))
    else:
        cut, step = deviance(best) + delta_threshold(cl), np.sqrt(n + 1.0)
        lower = float(edge(lambda signal: deviance(signal) < cut, best, -step, 0.0))
        upper = float(edge(lambda signal: deviance(signal) < cut, best, step))
    log_p = float(Binomial(int(n + m)).log_at_least(n, 1.0 / (1.0 + tau)))
    asymptotic = float(np.sqrt(max(float(deviance(0.0)), 0.0))) if best > 0.0 else 0.0
    return OnOff(method, cl, n - m / tau, lower, upper, float(np.exp(log_p)), excess_z(log_p), asymptotic)


def _background_posterior(n: float, m: float, tau: float) -> Nodes:
    """Return the control region's posterior for b, over the range that n leaves open for some signal."""
    tails = np.array([1e-10, 1.0 - 1e-10])
    alone = special.gammaincinv(m + 1.0, tails) / tau
    jointly = special.gammaincinv(n + m + 1.0, tails) / (1.0 + tau)
    detail = min(np.sqrt(n + 1.0), np.sqrt(m + 1.0) / tau)
    low = max(min(alone[0], jointly[0]) - 10.0 * detail, 0.0)
    high = min(alone[1], max(jointly[1], special.gammaincinv(n + 1.0, tails[1])))
    values, log_weights = legendre_rule(low, high, detail)
    return Nodes(values, log_weights + special.xlogy(m, values) - tau * values)
