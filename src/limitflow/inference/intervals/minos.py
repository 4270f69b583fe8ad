"""MINOS intervals."""

from math import isfinite, sqrt

from limitflow.counting.likelihood_regions import delta_threshold
from limitflow.engine import Covariance
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.profile import Profile


def minos_interval(profile: Profile, error: float, rise: float = 1.0) -> tuple[float, float]:
    """Return the values at which the profile has risen by `rise`, or the parameter's bounds.

    `error` is the parabolic error, or NaN. Minuit sees a function of one parameter, because the engine
    profiles the others faster, and with the walls and second minima that Minuit does not know. MINOS
    stops within 1% of the rise, so a last Newton step sharpens each end.
    """
    step = sqrt(rise) * error if error > 0.0 else max(abs(profile.best), 1.0)
    down, up = _run_minos(profile, step, rise) if isfinite(error) else (-step, step)
    best = None
    while best != profile.best:  # one end may turn up a lower minimum, which moves the other
        best = profile.best
        interval = profile.crossing(rise, down), profile.crossing(rise, up)
    return interval


def _run_minos(profile: Profile, step: float, rise: float) -> tuple[float, float]:
    from iminuit import Minuit

    best = profile.best
    lower, upper = (float(bound[profile.index] - best) / step for bound in profile.box[:2])
    if lower > -0.01 or upper < 0.01:  # Minuit finds no valid minimum on a bound
        return -step, step
    minuit = Minuit(
        lambda x: min(profile.rise(best + step * x)[0], 1e9) / rise,
        0.0,
        grad=lambda x: [profile.rise(best + step * x)[1] * step / rise],
        hessian=lambda x: [[2.0]],
    )
    minuit.limits, minuit.errors, minuit.strategy = [(lower, upper)], [1.0], 0
    try:
        found = minuit.minos().merrors[0]
    except RuntimeError:  # a kink or a wall at the minimum
        return -step, step
    return step * (found.lower if found.lower < 0.0 else -1.0), step * (
        found.upper if found.upper > 0.0 else 1.0
    )


def minos_ends(tested: Hypotheses, cl: float) -> tuple[float, float]:
    """Return the POI's interval at a level."""
    model, profile = tested.model, tested.observed
    error = Covariance(model, profile.free.parameters[0], model.data, tested.box).errors[model.poi]
    return minos_interval(profile, float(error), delta_threshold(cl))
