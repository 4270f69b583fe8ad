"""True values of the nuisance parameters that bracket what the data allow."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option
from limitflow.inference.calculators.toys import random_stream
from limitflow.inference.fisher_information import covariance_root, prior_widths
from limitflow.inference.hypotheses import Hypotheses

_BRACKETED = 3  # parameters, unless the user names them

Kind = Annotated[
    Literal["bracket", "random"],
    Option(
        "Beside the conditional fit, bracket moves each varied parameter up and down, and random draws them "
        "uniformly within that range."
    ),
]
Vary = Annotated[
    str | Sequence[str] | None,
    Option(
        "A nuisance parameter to move. By default, bracket takes the three most correlated with the POI, "
        "and random takes all."
    ),
]
Width = Annotated[float, Option("How far they move, in errors.", between=(0, 100))]
Draws = Annotated[int, Option("The number of random configurations.", within=(1, 10**4))]


class Truth(NamedTuple):
    label: str
    moved: dict[str, float]  # the parameters that were moved on purpose
    theta: Floats


class Configurations:
    """Moves some parameters. The others follow, so that the data stay described."""

    def __init__(self, tested: Hypotheses, kind: str, vary: Vary, width: float, draws: int) -> None:
        self._tested, self._kind, self._width, self._draws = tested, kind, width, draws
        model = tested.model
        self._varied = [model.index(name) for name in ([vary] if isinstance(vary, str) else vary or ())]
        if model.poi in self._varied:
            raise InputError(f"'{tested.name}' is the parameter of interest. Vary a nuisance parameter.")
        if kind == "bracket" and not self._varied:
            self._varied = _most_correlated(tested)

    def around(self, centre: Floats) -> list[Truth]:
        """Return the conditional fit `centre`, and then the others."""
        model, box, varied, width = self._tested.model, self._tested.box, self._varied, self._width
        root = covariance_root(model, centre, box.fixing(model.poi))
        # A fixed parameter is one that the fit does not know about. It moves alone, within its constraint.
        alone = (prior_widths(model)[i] * (np.arange(centre.size) == i) for i in varied if box.fixed[i])
        root = np.vstack([root, *alone])
        axes = (root[:, varied] / np.maximum(np.linalg.norm(root[:, varied], axis=0), 1e-300)).T @ root
        moves: dict[str, tuple[list[int], Floats]] = {"fitted": ([], np.zeros(centre.size))}
        if self._kind == "bracket":
            for i, axis in zip(varied, axes, strict=True):
                moves |= {
                    f"{model.names[i]} down": ([i], -width * axis),
                    f"{model.names[i]} up": ([i], width * axis),
                }
        elif len(root):
            rng, axes = random_stream(self._tested.options.seed, "configurations"), axes if varied else root
            for number in range(1, self._draws + 1):
                moves[f"random {number}"] = varied, rng.uniform(-width, width, len(axes)) @ axes
        truths = []
        for label, (moved, step) in moves.items():
            theta = _allowed(model, centre, step)
            truths.append(Truth(label, {model.names[i]: float(theta[i]) for i in moved}, theta))
        return truths


def _most_correlated(tested: Hypotheses) -> list[int]:
    model = tested.model
    root = covariance_root(model, tested.truth(tested.observed.best), tested.box)
    errors = np.linalg.norm(root, axis=0)
    order = np.argsort(-np.abs(root[:, model.poi] @ root) / np.maximum(errors, 1e-300), kind="stable")
    return [int(index) for index in order if errors[index] > 0.0 and index != model.poi][:_BRACKETED]


def _allowed(model: Model, centre: Floats, step: Floats) -> Floats:
    """Take as much of a step as the bounds and the rates allow."""
    thetas = np.where(
        step == 0.0, centre, np.clip(centre + np.linspace(1.0, 0.0, 21)[:, None] * step, *model.box[:2])
    )
    possible = model.rates(thetas).min(axis=1) >= 0.0
    return np.asarray(thetas[possible.argmax()]) if possible.any() else centre
