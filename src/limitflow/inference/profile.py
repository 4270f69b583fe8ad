"""The profile likelihood of one dataset in one parameter."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import copysign, inf, isnan, nan, sqrt

import numpy as np

from limitflow.engine import Box, Minima, Model, Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError
from limitflow.inference.inversion import ACCURACY, solve_rising

#: A conditional fit this far below the free one shows that the free one missed the minimum.
LOWER = 1e-5
#: A fit that ends this far above the minimum is approached in steps that grow at most by LEAP.
FAR_ABOVE, LEAP = 50.0, 8.0
#: On Asimov data, a search up to this rise, a little past the +2σ limit, stands for all lower values.
SURVEYED_RISE = 15.0
#: With more parameters in which a formula turns, looking along each costs dozens of fits.
FEW_TURNING = 2


def hasty_search(model: Model) -> Search:
    """Return the search for fits that a thorough one will check."""
    return Search.NEAREST if model.compiled.packed.turning > FEW_TURNING else Search.SCREENED


class Profile:
    """Conditional fits, each started from its neighbours, and a free fit that is never above them."""

    def __init__(self, model: Model, data: Floats, index: int, box: Box, free: Minima) -> None:
        self.model, self.data, self.index, self.box = model, data, index, box
        self.free = free.required(model.origin, "the fit")
        self._values: list[float] = []
        self._fits: list[Minima] = []
        self.is_rugged = self._is_hasty = False
        self._unconfirmed: set[float] = set()  # where the search for other minima was skipped
        self._is_exact = free.deviance[0] == 0.0  # as for Asimov data
        self._searched_up_to = -inf

    @property
    def best(self) -> float:
        return float(self.free.parameters[0, self.index])

    def fit_at(self, value: float) -> Minima:
        """Return the conditional fit. Its deviance is inf if the value makes the data impossible."""
        place, known = bisect(self._values, value), None
        is_thorough = not (self._is_hasty or self._is_surveyed(value))
        if place > 0 and self._values[place - 1] == value:
            if not (is_thorough and value in self._unconfirmed):
                return self._fits[place - 1]
            _, known = self._values.pop(place - 1), self._fits.pop(place - 1)
        start = self._start(value) if known is None else known.parameters[0]
        search = Search.THOROUGH if is_thorough else hasty_search(self.model)
        fit = minimise(self.model, self.data, start, self.box, held=self.index, search=search)
        if is_thorough:
            self._unconfirmed.discard(value)
            if fit.deviance[0] < SURVEYED_RISE:
                self._searched_up_to = max(self._searched_up_to, value)
        else:
            self._unconfirmed.add(value)
        self.is_rugged = self.is_rugged or fit.valleys[0] > 1
        if self._approach(value, fit) or self.is_rugged:
            fit = self._lowest(value, fit)
        if isnan(fit.deviance[0]):
            raise ComputationError(
                f"{self.model.origin}: the fit with {self.model.names[self.index]} = {value:g} "
                "did not converge. Run 'limitflow check' on the model."
            )
        if fit.deviance[0] < inf:
            place = bisect(self._values, value)
            self._values.insert(place, value)
            self._fits.insert(place, fit)
        inside = self.box.lower[self.index] <= value <= self.box.upper[self.index]
        if inside and fit.deviance[0] < self.free.deviance[0] - LOWER:
            self.free = minimise(self.model, self.data, fit.parameters, self.box).required(
                self.model.origin, "the fit"
            )
        return fit

    @contextmanager
    def hasty(self) -> Iterator[None]:
        """Skip the search for other minima. Outside, a fit at the same value makes up for it."""
        self._is_hasty = True
        try:
            yield
        finally:
            self._is_hasty = False

    def _is_surveyed(self, value: float) -> bool:
        """Data that the model fits exactly get further valleys only as the value moves away."""
        return self._is_exact and not self.is_rugged and self.best <= value <= self._searched_up_to

    def _confirm(self, answer: float) -> bool:
        """Search thoroughly where the fit nearest to an answer was made. Say whether nothing changed."""
        if not self._values:
            return True
        value = min(
            self._values,
            key=lambda own: abs(own - answer) if abs(answer) < inf else -own * copysign(1.0, answer),
        )
        before = self._fits[bisect(self._values, value) - 1].deviance[0], self.free
        return bool(self.fit_at(value).deviance[0] > before[0] - LOWER) and self.free is before[1]

    def _forget_unconfirmed(self) -> None:
        kept = [i for i, value in enumerate(self._values) if value not in self._unconfirmed]
        self._values, self._fits = [self._values[i] for i in kept], [self._fits[i] for i in kept]

    def fits_near(self, *values: float) -> Floats:
        """Return the free fit, and the conditional fit so far that is nearest to each finite value."""
        known = np.array(self._values)
        places = [int(np.abs(known - value).argmin()) for value in values if known.size and abs(value) < inf]
        return np.vstack([self.free.parameters, *(self._fits[place].parameters for place in places)])

    def _approach(self, value: float, fit: Minima) -> bool:
        """After one long leap uphill, which may land in any valley, make fits on the way there."""
        distance = value - self.best
        if not FAR_ABOVE < fit.deviance[0] - self.free.deviance[0] < inf or abs(distance) <= 1e-9 * abs(
            value
        ):
            return False
        if not any(1.0 / LEAP <= (known - self.best) / distance < 1.0 for known in self._values):
            with suppress(ComputationError):
                self.fit_at(self.best + 1.001 * distance / LEAP)
        return True

    def _lowest(self, value: float, fit: Minima) -> Minima:
        """Refit from both neighbours: the valley of either may be the deeper one here."""
        place = bisect(self._values, value)
        starts = np.vstack(
            [other.parameters for other in (self.free, *self._fits[max(place - 1, 0) : place + 1])]
        )
        starts[:, self.index] = value
        rivals = minimise(self.model, self.data, starts, self.box, held=self.index, search=Search.NEAREST)
        lowest = int(np.argmin(np.nan_to_num(rivals.deviance, nan=inf)))
        is_lower = isnan(fit.deviance[0]) or rivals.deviance[lowest] < fit.deviance[0] - LOWER
        return rivals[lowest : lowest + 1] if is_lower else fit

    def _start(self, value: float) -> Floats:
        """Interpolate between the two nearest fits, or go a little beyond them."""
        place = bisect(self._values, value)
        around = slice(max(place - 2, 0), place + 2)
        known = [(self.best, self.free), *zip(self._values[around], self._fits[around], strict=True)]
        (near, first), *others = sorted(known, key=lambda entry: abs(entry[0] - value))
        start: Floats = first.parameters[0].copy()
        for far, second in others[:2]:
            if abs(value - near) < abs(far - near):
                start += (value - near) / (far - near) * (second.parameters[0] - start)
                break
        start[self.index] = value
        return start

    def rise(self, value: float) -> tuple[float, float]:
        """Return -2 ln of the profile likelihood ratio, and its slope."""
        fit = self.fit_at(value)
        return max(float(fit.deviance[0] - self.free.deviance[0]), 0.0), float(fit.slope[0])

    def guess(self, rise: float) -> float | None:
        """Predict from the fits so far how far above the best value the profile rises by `rise`."""
        best, lowest = self.best, float(self.free.deviance[0])
        place = bisect(
            self._fits, lowest + rise, lo=bisect(self._values, best), key=lambda fit: fit.deviance[0]
        )
        nearby = [(value, *self.rise(value)) for value in self._values[max(place - 1, 0) : place + 1]]
        usable = [
            (abs(at - rise), value, at, slope)
            for value, at, slope in nearby
            if value > best and at * slope > 0
        ]
        if not usable:
            return None
        _, value, at, slope = min(usable)
        # A power law through that fit has its value and its slope.
        return (value - best) * float((rise / at) ** min(at / (slope * (value - best)), 2.0))

    def crossing(
        self, rise: float, guess: float, *, accuracy: float = ACCURACY, farthest: float = inf
    ) -> float:
        """Return where the profile has risen by `rise`, looking first at `best + guess`.

        That is the parameter's bound, which may be infinite, if the profile stays lower up to there
        or over the distance `farthest`.
        """
        best, side = self.best, copysign(1.0, guess)
        bound = float(self.box.upper[self.index] if side > 0 else self.box.lower[self.index])

        def root(distance: float) -> tuple[float, float]:  # nearly a straight line
            value, slope = self.rise(best + side * distance)
            return sqrt(value), side * slope / (2.0 * sqrt(value)) if value > 1e-8 else 0.0

        room = min(abs(bound - best), farthest)

        def solve() -> float:
            distance = solve_rising(root, sqrt(rise), abs(guess), bound=room, accuracy=accuracy)
            return bound if distance == room else best + side * distance

        answer = solved_on([self], solve) if room else bound
        if self.best != best:  # a lower minimum turned up
            return self.crossing(rise, guess, accuracy=accuracy, farthest=farthest)
        return answer


def solved_on(profiles: Sequence[Profile], solve: Callable[[], float]) -> float:
    """Find a value of the parameter with quick fits, and search for other minima only there.

    If that finds a lower one, solve again with a thorough search in every fit.
    """
    try:
        with ExitStack() as stack:
            for profile in profiles:
                stack.enter_context(profile.hasty())
            answer = solve()
    except ComputationError:
        answer = nan
    if not isnan(answer) and all(profile._confirm(answer) for profile in profiles):
        return answer
    for profile in profiles:
        profile._forget_unconfirmed()
    return solve()
