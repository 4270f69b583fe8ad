"""Likelihood sets with gaps, as formulas with mirror minima have."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf, sqrt

import scipy

from limitflow.engine import Search, minimise
from limitflow.inference.profile import Profile

Piece = tuple[float, float]

#: The profile is looked at over distances that grow by this factor, out to so many times the first
#: interval, and over a finite range in at least so many steps.
_GROWTH, _FARTHEST, _STEPS = 1.3, 3000.0, 40
#: It is not followed beyond this rise, unless a formula can bring it back.
_HOPELESS = 50.0


def may_have_gaps(profile: Profile) -> bool:
    return profile.is_rugged or profile.model.compiled.packed.turning > 0


def likelihood_set(profile: Profile, rise: float, interval: Piece) -> list[Piece]:
    """Return all pieces in which the profile rises by less than `rise`. `interval` is the best fit's.

    The profile may find a lower minimum on the way. The pieces are then measured from that.
    """
    if not may_have_gaps(profile):
        return [interval]
    if not profile.is_rugged:
        best = profile.best
        with profile.hasty():
            is_one_piece = all(
                (profile.rise(value)[0] <= rise) == (interval[0] <= value <= interval[1])
                for value in landmarks(profile, interval)
            )
        if is_one_piece and profile.best == best:
            return [interval]
    return pieces_below(profile, rise, landmarks(profile, interval))


def landmarks(profile: Profile, interval: Piece) -> list[float]:
    """Return values, in order, between which the profile has no further valley."""
    model, index, best = profile.model, profile.index, profile.best
    lower, upper = float(profile.box.lower[index]), float(profile.box.upper[index])
    unit = min((abs(end - best) for end in interval if 0.0 < abs(end - best) < inf), default=1.0)
    values = {best}
    for side, bound in ((-1, lower), (1, upper)):
        room, distance = min(abs(bound - best), _FARTHEST * unit), 0.0
        while distance < room:
            distance += min(max((_GROWTH - 1.0) * distance, 0.7 * unit), (upper - lower) / _STEPS)
            values.add(value := min(max(best + side * distance, lower), upper))
            if (height := profile.rise(value)[0]) == inf or (
                height > _HOPELESS and not model.is_turning(index)
            ):
                break
    heights = [inf, *(profile.rise(value)[0] for value in sorted(values)), inf]
    for before, here, after, value in zip(heights, heights[1:], heights[2:], sorted(values), strict=False):
        if before > here <= after and value != best:
            start = profile.fit_at(value).parameters
            bottom = minimise(model, profile.data, start, profile.box, search=Search.NEAREST)
            values |= {float(bottom.parameters[0, index])} if bottom.deviance[0] < inf else set()
    return sorted(values)


def pieces_below(profile: Profile, rise: float, values: Sequence[float]) -> list[Piece]:
    def excess(value: float) -> float:
        return sqrt(min(max(profile.rise(value)[0], 0.0), 1e6)) - sqrt(rise)

    list(map(excess, values))  # any of them may lower the minimum
    values = sorted({*values, profile.best})
    ends = [float(profile.box.lower[profile.index])] * (excess(values[0]) < 0.0)
    for left, right in pairwise(values):
        if (excess(left) < 0.0) != (excess(right) < 0.0):
            ends.append(scipy.optimize.brentq(excess, left, right, xtol=1e-5 * (right - left)))
    ends += [float(profile.box.upper[profile.index])] * (excess(values[-1]) < 0.0)
    return list(zip(ends[::2], ends[1::2], strict=True))


def outer_ends(profile: Profile, rise: float, interval: Piece) -> Piece:
    pieces = likelihood_set(profile, rise, interval)
    return pieces[0][0], pieces[-1][1]
