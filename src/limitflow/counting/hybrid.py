"""Poisson limits that fold in the uncertainties of the background and of the signal efficiency."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from limitflow.counting.families import Poisson
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError

_REACH = 6.0  # standard deviations of a prior that are integrated over
_MOST_NODES = 400


@dataclass(frozen=True)
class Nodes:
    """A quadrature rule for a prior."""

    values: Floats
    log_weights: Floats


def averaged_cls_limit(n: float, cl: float, backgrounds: Nodes, efficiencies: Nodes | None = None) -> float:
    """Return the CLs limit of a count whose distribution is averaged over the priors."""
    from scipy.optimize import brentq

    efficiencies = efficiencies or Nodes(np.ones(1), np.zeros(1))
    log_weights = efficiencies.log_weights[:, None] + backgrounds.log_weights

    def log_tail(signal: float) -> float:
        rates = signal * efficiencies.values[:, None] + backgrounds.values
        return float(np.logaddexp.reduce(Poisson().log_at_most(n, rates) + log_weights, axis=None))

    level = log_tail(0.0) + np.log1p(-cl)
    for high in (n + 3.0) * 2.0 ** np.arange(40):
        if log_tail(high) < level:
            return float(brentq(lambda signal: log_tail(signal) - level, 0.0, high, rtol=1e-8))
    raise ComputationError("No signal is excluded: the efficiency may well be zero.")


def cousins_highland(
    n: float, cl: float, background: float, background_error: float, signal_error: float
) -> float:
    """Average over Gaussian priors, cut off at zero, of the background and the relative efficiency."""
    spread = np.sqrt(n + 1.0 + background_error**2)
    low, high = max(1.0 - _REACH * signal_error, 0.0), 1.0 + _REACH * signal_error
    efficiencies = _normal_nodes(1.0, signal_error, low, high, spread / max(n - background, spread))
    return averaged_cls_limit(n, cl, _background_nodes(n, background, background_error, 0.0), efficiencies)


def convolution(n: float, cl: float, background: float, systematic: float) -> float:
    """Convolve the likelihood of the signal with a Gaussian, and integrate it from zero to the limit."""
    return averaged_cls_limit(n, cl, _background_nodes(n, background, systematic, -np.inf))


def quadrature(n: float, cl: float, background: float, systematic: float, statistical_limit: float) -> float:
    """Add the systematic error in quadrature to the distance from the estimate to the limit."""
    estimate = n - background
    return float(estimate + np.hypot(statistical_limit - estimate, special.ndtri(cl) * systematic))


def averaged_log_tails(n: float, signal: float, background: float, error: float) -> tuple[float, float]:
    """Return ln P(N >= n) and ln P(N <= n), averaged over the background's prior."""
    nodes = _background_nodes(n, background, error, 0.0)
    log_weights = nodes.log_weights - np.logaddexp.reduce(nodes.log_weights)
    above, below = (
        min(float(np.logaddexp.reduce(tail(n, signal + nodes.values) + log_weights)), 0.0)
        for tail in (Poisson().log_at_least, Poisson().log_at_most)
    )
    return above, below


def legendre_rule(low: float, high: float, detail: float) -> tuple[Floats, Floats]:
    """Return nodes and log weights that resolve features of size `detail`."""
    nodes, weights = special.roots_legendre(int(min(24 + (high - low) / detail, _MOST_NODES)))
    return low + (high - low) * (nodes + 1.0) / 2, np.log(weights)


def _background_nodes(n: float, background: float, error: float, floor: float) -> Nodes:
    # The count draws the integrand from the prior's centre towards itself.
    drawn = background + (n - background) * error**2 / (error**2 + min(n, background) + 1.0)
    low, high = min(background, drawn) - _REACH * error, max(background, drawn) + _REACH * error
    return _normal_nodes(background, error, max(low, floor), high, np.sqrt(n + 1.0))


def _normal_nodes(centre: float, width: float, low: float, high: float, detail: float) -> Nodes:
    if width == 0.0:
        return Nodes(np.array([centre]), np.zeros(1))
    values, log_weights = legendre_rule(low, high, min(detail, width))
    return Nodes(values, log_weights - 0.5 * ((values - centre) / width) ** 2)
