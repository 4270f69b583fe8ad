"""The Neyman construction on a grid, for any discrete or one-dimensional continuous model."""

from collections.abc import Callable
from dataclasses import field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from limitflow.foundation.arrays import Bools, Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Level, public
from limitflow.results.base import Result, Rows, show

_TIE = 1e-12


class Belt(Result):
    """The interval of each outcome. An empty one has its upper end below its lower end."""

    outcomes: Floats
    lower: Floats
    upper: Floats
    discrete: bool = field(kw_only=True)

    def interval(self, observed: ArrayLike) -> tuple[float, float] | None:
        """Return the smallest and largest accepted parameter, or None if none is accepted."""
        i = self._index(observed)
        return (float(self.lower[i]), float(self.upper[i])) if self.lower[i] <= self.upper[i] else None

    def rows(self) -> Rows:
        shown = self.outcomes[:: 1 + len(self.outcomes) // 40]
        return [
            ("outcome", "interval"),
            *((show(x.tolist()), show(self.interval(x) or "empty")) for x in shown),
        ]

    def _index(self, observed: ArrayLike) -> int:
        distances = np.abs(self.outcomes - np.asarray(observed)).reshape(len(self.outcomes), -1).max(axis=1)
        i = int(distances.argmin())
        if not distances[i] <= (1e-9 if self.discrete else np.gradient(self.outcomes)[i]):
            raise InputError(f"{observed!r} is not among the outcomes of the belt. Add it to them.")
        return i


class NeymanConstruction(Belt):
    """A belt with the acceptance regions that it was read from."""

    parameters: Floats
    accepted: Bools  # (parameters, outcomes)
    coverage: Floats  # (parameters,)

    def accepts(self, parameter: float) -> Floats:
        """Return the outcomes that the nearest parameter value of the grid accepts."""
        return np.asarray(self.outcomes[self.accepted[np.abs(self.parameters - parameter).argmin()]])

    def region(self, observed: ArrayLike) -> Floats:
        """Return every parameter value that accepts the observation. Unlike `interval`, it shows gaps."""
        return np.asarray(self.parameters[self.accepted[:, self._index(observed)]])


@public
def neyman(
    density: Callable[[Floats, float], ArrayLike],
    outcomes: ArrayLike,
    parameters: ArrayLike,
    *,
    ordering: Literal["upper", "lower", "central", "probability", "likelihood-ratio"] = "likelihood-ratio",
    cl: Level = 0.95,
    continuous: bool = False,
) -> NeymanConstruction:
    """Build the confidence belt of any small model (Neyman, Phil. Trans. R. Soc. A 236 (1937) 333).

    Parameters
    ----------
    density
        Takes the outcomes and one value of the parameter, and returns their probabilities.
    outcomes
        All that can be observed. A discrete outcome may be a row of several numbers.
    parameters
        The whole parameter space: likelihood ratios are taken to the best of these values.
    ordering
        Which outcomes are accepted first. upper and lower give limits of that name on a parameter with which
        the outcomes rise. likelihood-ratio is that of Feldman and Cousins, Phys. Rev. D 57 (1998) 3873.
    continuous
        Says that the outcomes are a fine, rising grid, and the probabilities a density.

    Examples
    --------
    >>> from scipy.stats import binom
    >>> belt = neyman(lambda k, p: binom.pmf(k, 10, p), range(11), [p / 100 for p in range(101)], cl=0.9)
    >>> belt.interval(3)
    (0.12, 0.61)
    """
    x, grid = np.asarray(outcomes, dtype=float), np.asarray(parameters, dtype=float)
    if (continuous or ordering in ("upper", "lower", "central")) and (x.ndim != 1 or np.any(np.diff(x) <= 0)):
        raise InputError("The outcomes must be single numbers in rising order for this construction.")
    densities = np.array([density(x, parameter) for parameter in grid], dtype=float)
    mass = densities * np.gradient(x) if continuous else densities
    totals = mass.sum(axis=1)
    if (wrong := ~(np.abs(totals - 1.0) < 0.02 * (1.0 - cl))).any():
        raise InputError(
            f"At the parameter value {grid[wrong][0]:g} the outcomes have a total probability of "
            f"{totals[wrong][0]:.6g}. Widen or refine them, and set continuous=True for a density."
        )

    if ordering == "central":
        accepted = _fill(mass, x, (1.0 + cl) / 2) & _fill(mass, -x, (1.0 + cl) / 2)
    else:
        ratios = densities / np.maximum(densities.max(axis=0), np.finfo(float).tiny)
        ranks = {"upper": x, "lower": -x, "probability": densities, "likelihood-ratio": ratios}
        accepted = _fill(mass, ranks[ordering], cl)
    lower = np.where(accepted, grid[:, None], grid.max() + 1.0).min(axis=0)
    upper = np.where(accepted, grid[:, None], grid.min() - 1.0).max(axis=0)
    return NeymanConstruction(
        x, lower, upper, grid, accepted, (mass * accepted).sum(axis=1), discrete=not continuous
    )


def _fill(mass: Floats, ranks: Floats, level: float) -> Bools:
    """Accept outcomes from the highest rank down, until they hold `level`. Ties enter together."""
    ranks = np.broadcast_to(ranks, mass.shape)
    order = np.argsort(-ranks, axis=1)
    held = np.cumsum(np.take_along_axis(mass, order, axis=1), axis=1)
    last = order[np.arange(len(mass)), (held >= level - _TIE).argmax(axis=1)]
    cut = np.take_along_axis(ranks, last[:, None], axis=1)
    return np.asarray(ranks >= cut - _TIE * np.abs(cut))
