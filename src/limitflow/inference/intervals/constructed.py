"""Intervals by a Neyman construction: the values of the POI that toys accept."""

import logging
from collections.abc import Sequence
from math import exp, inf, log, pi, sqrt
from typing import Any

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.construction import Construction, PValue
from limitflow.inference.intervals.minos import minos_ends
from limitflow.inference.intervals.pieces import landmarks, may_have_gaps, pieces_below
from limitflow.inference.inversion import FEW_COUNTS, bracket_crossings, interpolate_crossing

#: Where the construction looks first: offsets from Wilks' end, in standard deviations.
_COMB = (-0.5, -0.25, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3)
#: With only a few counts in the data, narrow islands are accepted beyond the main interval.
_FINE_COMB = tuple(np.arange(-0.7, 1.3, 0.02).tolist())
_FARTHEST = 30.0  # times the end of the comb, from where an interval counts as endless
_RESOLUTION = 0.2  # in ln p. A steeper drop is a step of a discrete count, and is closed in on.
_STEP_ERROR = 1e-3  # the relative width to which it is closed in on


def feldman_cousins(tested: Hypotheses, construction: Construction) -> dict[str, Any]:
    """Return the fields of the interval."""
    tests: dict[float, PValue] = {}
    gaps = _accepted_pieces(tested, construction, tests)
    lower, upper = (
        (gaps[0][0], gaps[-1][1]) if gaps else (_end(tested, construction, side, tests) for side in (-1, 1))
    )
    if safer := _safer(tested, construction, [lower[0], upper[0]]):
        return feldman_cousins(tested, safer)
    pieces = [(low[0], high[0]) for low, high in gaps] or [(lower[0], upper[0])]
    curve = {tested.observed.best: 1.0} | {mu: test.value for mu, test in tests.items()}
    return construction.summary(list(tests.values())) | _fields(lower, upper, curve) | {"pieces": pieces}


def with_tails(tested: Hypotheses, constructions: Sequence[Construction]) -> dict[str, Any]:
    """Return the fields of an interval whose ends each have a one-sided test.

    The fits of `tested` know no bound of the POI, so the outcomes are ordered by their estimate.
    """
    model, tests = tested.model, dict[float, PValue]()
    lowest, highest = float(model.box.lower[model.poi]), float(model.box.upper[model.poi])
    ends = {-1: (lowest, 0.0), 1: (highest, 0.0)}
    for own in constructions:
        if own.side * (ends[own.side][0] - tested.observed.best) > 0.0:
            ends[own.side] = _end(tested, own, own.side, tests, ends[own.side][0])
            if _safer(tested, own, [ends[own.side][0]]):
                return with_tails(tested, [each.with_berger_boos() for each in constructions])
    lower, upper = ends[-1], ends[1]
    if is_empty := upper[0] < lowest or lower[0] > highest:
        lower = upper = (lowest if upper[0] < lowest else highest), 0.0
        logging.getLogger("limitflow").warning(
            "%s: the interval is empty, since the data reject every allowed value of '%s'. "
            "A Feldman-Cousins interval never is.",
            model.origin,
            tested.name,
        )
    fields = _fields(lower, upper, {mu: test.value for mu, test in tests.items()})
    return constructions[0].summary(list(tests.values())) | fields | ({"pieces": []} if is_empty else {})


def _safer(tested: Hypotheses, construction: Construction, ends: Sequence[float]) -> Construction | None:
    profile, lowest = tested.observed, tested.model.box.lower[tested.model.poi]
    inside = [mu for mu in ends if lowest < mu < inf]
    fits = np.array([profile.fit_at(mu).parameters[0] for mu in inside])
    return construction.safer(profile.data, fits, [profile.rise(mu)[0] for mu in inside])


def _fields(
    lower: tuple[float, float], upper: tuple[float, float], curve: dict[float, float]
) -> dict[str, Any]:
    """Each end comes with its error."""
    return {
        "calculator": "toys",
        **dict(zip(("lower", "lower_error", "upper", "upper_error"), (*lower, *upper), strict=True)),
        "mus": tuple(sorted(curve)),
        "curve": tuple(curve[mu] for mu in sorted(curve)),
    }


def _accepted_pieces(
    tested: Hypotheses, construction: Construction, tests: dict[float, PValue]
) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Return the ends of each piece, with their errors, or nothing if the likelihood has one valley.

    Toys are thrown where the profile crosses each level of the comb, and at its valleys and ridges.
    """
    profile, z = tested.observed, construction.critical_root
    if not may_have_gaps(profile):
        return []
    marks = landmarks(profile, minos_ends(tested, ONE_SIGMA))
    sets = [pieces_below(profile, max(z + offset, 0.3 * z) ** 2, marks) for offset in _COMB[::2]]
    if max(map(len, sets)) == 1:
        return []
    rises, ends = np.array([profile.rise(mu)[0] for mu in marks]), np.concatenate(sets).ravel()
    turns = np.flatnonzero(np.diff(np.sign(np.diff(rises.clip(max=1e6))))) + 1
    nodes = np.unique([*ends[np.isfinite(ends)], *np.array(marks)[[0, *turns, -1]]])
    logs = np.full(nodes.size, log(1e-6 * construction.alpha))
    for i, mu in enumerate(nodes.tolist()):
        if (rise := profile.rise(mu)[0]) <= 1.01 * (z + _COMB[-1]) ** 2:
            tests[mu] = construction.p_value(
                profile.data, profile.fit_at(mu).parameters[0], rise, "construction"
            )
            logs[i] = log(tests[mu].value)
    depth = logs - log(construction.alpha)
    found = [(float(tested.box.lower[profile.index]), 0.0)] * bool(depth[0] > 0.0)
    for i in np.flatnonzero(np.diff(depth > 0.0)).tolist():
        run = (nodes[i + 1] - nodes[i]) / (depth[i + 1] - depth[i])
        found.append((float(nodes[i] - depth[i] * run), float(abs(run) * construction.error)))
    found += [(float(tested.box.upper[profile.index]), 0.0)] * bool(depth[-1] > 0.0)
    return list(zip(found[::2], found[1::2], strict=True))


def _end(
    tested: Hypotheses,
    construction: Construction,
    side: int,
    tests: dict[float, PValue],
    bound: float | None = None,
) -> tuple[float, float]:
    """Return the outermost accepted value on one side of the best fit, and its error."""
    profile, best = tested.observed, tested.observed.best
    if bound is None:
        bound = float((tested.box.upper if side > 0 else tested.box.lower)[profile.index])
    room = abs(bound - best)
    if room == 0.0:
        return bound, 0.0

    def log_p(distance: float) -> Any:
        mu = bound if distance == room else best + side * distance
        if (rise := profile.rise(mu)[0]) == inf:
            return np.array([-inf])
        tests[mu] = construction.p_value(profile.data, profile.fit_at(mu).parameters[0], rise, "construction")
        return np.array([log(tests[mu].value)])

    def by_wilks(root: float) -> float:
        return abs(profile.crossing(root**2, side * root * tested.scale / 2, accuracy=0.01) - best)

    z = construction.critical_root
    if by_wilks(z) == inf:  # far out on a plateau, the toys' fits stall and would fake an end
        return bound, 0.0
    fine = tested.model.bins <= FEW_COUNTS and not tested.model.constraints.kinds
    roots = {max(z + offset, 0.3 * z) for offset in (_FINE_COMB if fine else _COMB)}
    guesses = [guess for root in sorted(roots) if 0.0 < (guess := by_wilks(root)) < inf] or [tested.scale]
    level = log(construction.alpha)
    resolution = max(_RESOLUTION, 5.0 * construction.error)
    reach = room if room < inf else _FARTHEST * max(guesses)
    nodes, (curve,) = bracket_crossings(log_p, level, guesses, bound=reach, resolution=resolution)

    def crossing(shift: float) -> float:
        return float(
            min(interpolate_crossing(nodes, curve, level + shift * construction.error)[0], nodes[-1])
        )

    if curve[-1] >= level:
        doubtful = curve[-1] < level + 2.0 * construction.error and room < inf
        return bound, (room - crossing(2.0)) / 2 if doubtful else 0.0
    distance = crossing(0.0)
    smooth = construction.error * construction.alpha * sqrt(pi / 2) * exp(z**2 / 2) * distance / z
    smooth *= 2.0 if construction.side else 1.0
    on_step = np.count_nonzero(np.abs(nodes - distance) < 2e-3 * distance) >= 2
    least = _STEP_ERROR * distance if on_step else smooth  # noise may fake a steep slope
    # A shift by more than three smooth errors is a jump, to an island that only just passes or fails.
    shift = max(abs(crossing(k) - distance) for k in (-3.0, 3.0))
    return best + side * distance, max(least, shift / 3, (shift - smooth) / 2)
