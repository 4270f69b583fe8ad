"""Whether Markov chains agree with each other."""

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError
from limitflow.results.hypothesis_tests import Sampling

CHAINS = 32
#: Chains aim at the first R-hat, and fail above the second.
MIXED_R_HAT, MOST_R_HAT = 1.08, 1.2


class Mixing:
    """Compares the chains' first and second halves with each other, without keeping their draws."""

    def __init__(self) -> None:
        self._sums: list[Floats] = []  # of each stretch: of the draws and of their squares
        self._origin: Floats | None = None
        self.draws = 0

    def add(self, draws: Floats) -> None:
        """Stretches have the same even length, and the shape (draws, chains, parameters)."""
        self._origin = draws[0, 0] if self._origin is None else self._origin
        self._sums += [
            np.array([own.sum(axis=0), (own**2).sum(axis=0)]) for own in np.split(draws - self._origin, 2)
        ]
        self.draws += len(draws)

    def statistics(self) -> tuple[Floats, Floats]:
        """Return each parameter's split R-hat (Gelman and Rubin), and its effective number of draws."""
        halves = np.reshape(self._sums, (2, -1, *self._sums[0].shape)).sum(axis=1) / (self.draws / 2)
        means, squares = (np.vstack(own) for own in halves.swapaxes(0, 1))
        between = means.var(axis=0, ddof=1) + 1e-300
        share = between / (between + np.maximum(np.mean(squares - means**2, axis=0), 0.0))
        return np.maximum(1.0 - share, 1e-6) ** -0.5, 2 * CHAINS / share

    def summary(self) -> Sampling:
        if not self.draws:  # there was nothing to sample
            return Sampling(CHAINS, 0, 1.0, None)
        r_hats, effective = self.statistics()
        return Sampling(CHAINS, CHAINS * self.draws, float(r_hats.max()), float(effective.min()))


def check_mixed(model: Model, sampling: Sampling) -> None:
    if sampling.r_hat > MOST_R_HAT:
        raise ComputationError(
            f"{model.origin}: the Markov chains did not mix (R-hat is {sampling.r_hat:.2f}). "
            "Fix parameters that are degenerate, or use a method that profiles them."
        )
