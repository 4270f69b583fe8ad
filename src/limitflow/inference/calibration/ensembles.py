"""Ensemble tests: the bias, the spread and the pulls of the fitted POI."""

from collections.abc import Sequence
from math import sqrt
from typing import Annotated, Literal

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA
from limitflow.engine import Covariance, LoadedModel, Model, Search, minimise
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option, Progress, Threads, public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Asimov, Calculation, Seed, Toys
from limitflow.inference.calculators.toys import Ensemble, random_stream, report_failures
from limitflow.inference.calibration.coverage import Mus, true_values
from limitflow.inference.fisher_information import covariance_root, prior_widths
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.intervals.two_sided import measurement
from limitflow.inference.statistics import Statistic, poi_box
from limitflow.results.fits import EnsembleTest, Universe

TOYS = 1000
_BRACKETED = 3  # parameters, unless the user names them


@public
def ensemble(
    model: LoadedModel,
    *,
    mus: Mus = None,
    configurations: Literal["bracket", "random"] = "bracket",
    vary: str | Sequence[str] | None = None,
    width: Annotated[float, Option(between=(0, 100))] = 1.0,
    draws: Annotated[int, Option(within=(1, 10**4))] = 6,
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> EnsembleTest:
    """Measure the bias, the spread and the pulls of the fitted POI.

    Toys are fitted at each true POI, by default the best fit, and each true configuration of the nuisance
    parameters. A pull is (fitted - true) / error (Demortier and Lyons, CDF note 5776). The POI may go
    negative as far as the rates allow.

    Parameters
    ----------
    configurations
        Beside the conditional fit, bracket moves each varied parameter up and down, and random draws them
        uniformly within that range.
    vary
        A nuisance parameter to move. By default, bracket takes the three most correlated with the POI,
        and random takes all.
    width
        How far they move, in errors.
    draws
        The number of random configurations.

    Examples
    --------
    >>> fitted = ensemble(load("workspaces/search.json"), mus=[1], toys=500).ensembles[0]
    >>> round(fitted.pull_width, 1)
    1.0
    """
    tested = measurement(model, Calculation(asimov=asimov, seed=seed, threads=threads, progress=progress))
    toys, box, poi = toys or TOYS, poi_box(model, Statistic.T), model.poi
    varied = np.array(
        [model.index(name) for name in ([vary] if isinstance(vary, str) else vary or ())], np.int64
    )
    if poi in varied:
        raise InputError(f"'{tested.name}' is the parameter of interest. Give its true values as mus.")

    def measure(data: Floats, truths: Floats) -> Floats:
        fits = minimise(model, data, np.where(box.fixed, model.start, truths), box, search=Search.TOY)
        good = np.isfinite(fits.deviance)
        errors = np.zeros(len(data))
        errors[good] = [
            Covariance(model, *toy, box).errors[poi]
            for toy in zip(fits.parameters[good], data[good], strict=True)
        ]
        return np.column_stack([np.where(good, fits.parameters[:, poi], np.nan), np.nan_to_num(errors)])

    universes, failed, truths = [], 0, []
    for mu in [tested.observed.best] if mus is None else true_values(tested, mus, 1):
        for label, moved, truth in _configurations(tested, mu, configurations, varied, width, draws):
            sample = Ensemble(model, truth, measure, tested.options, f"ensemble {mu!r} {label}").take(toys)
            report_failures(model, sample.failed_data, toys, "are left out")
            truths.append(truth)
            failed += len(sample.failed_data)
            true = {model.names[i]: float(truth[i]) for i in moved}
            universes.append(_summary(mu, label, true, *sample.values[~np.isnan(sample.values[:, 0])].T))
    return EnsembleTest(
        tested.name, universes, toys, failed, active_bounds=active_bounds(model, box, *truths)
    )


def _configurations(
    tested: Hypotheses, mu: float, kind: str, varied: Ints, width: float, draws: int
) -> list[tuple[str, Ints, Floats]]:
    """Return labels, moved parameters and true values. The others follow, so that the data stay described."""
    model, box, centre = tested.model, tested.box, tested.truth(mu)
    root = covariance_root(model, centre, box.fixing(model.poi))
    # A fixed parameter is one that the fit does not know about. It moves alone, within its constraint.
    root = np.vstack(
        [root, *(prior_widths(model)[i] * (np.arange(centre.size) == i) for i in varied if box.fixed[i])]
    )
    errors = np.linalg.norm(root, axis=0)
    moves: dict[str, tuple[Ints, Floats]] = {"fitted": (varied[:0], np.zeros(centre.size))}
    if kind == "bracket":
        for i in varied if varied.size else _most_correlated(model, centre, tested, errors):
            step = width * root[:, i] @ root / errors[i]
            moves |= {
                f"{model.names[i]} {side}": (np.array([i]), sign * step)
                for side, sign in (("down", -1), ("up", 1))
            }
    elif len(root):
        rng = random_stream(tested.options.seed, "configurations")
        axes = root[:, varied].T / errors[varied, None] @ root if varied.size else root
        moves |= {
            f"random {n + 1}": (varied, rng.uniform(-width, width, len(axes)) @ axes) for n in range(draws)
        }
    return [(label, moved, _allowed(model, centre, step)) for label, (moved, step) in moves.items()]


def _most_correlated(model: Model, centre: Floats, tested: Hypotheses, errors: Floats) -> Ints:
    root = covariance_root(model, centre, tested.box)
    correlation = np.abs(root[:, model.poi] @ root) / np.maximum(np.linalg.norm(root, axis=0), 1e-300)
    order = np.argsort(-correlation, kind="stable")
    return order[errors[order] > 0.0][:_BRACKETED]


def _allowed(model: Model, centre: Floats, step: Floats) -> Floats:
    """Take as much of a step as the bounds and the rates allow."""
    thetas = np.where(
        step == 0.0, centre, np.clip(centre + np.linspace(1.0, 0.0, 21)[:, None] * step, *model.box[:2])
    )
    possible = model.rates(thetas).min(axis=1) >= 0.0
    return np.asarray(thetas[possible.argmax()]) if possible.any() else centre


def _summary(mu: float, label: str, true: dict[str, float], fitted: Floats, errors: Floats) -> Universe:
    pulls = (fitted - mu)[errors > 0.0] / errors[errors > 0.0]
    spread = float(fitted.std(ddof=1))
    quantiles = np.quantile(fitted, [(1 - ONE_SIGMA) / 2, 0.5, (1 + ONE_SIGMA) / 2])
    pull_mean, pull_width = (
        (float(pulls.mean()), float(pulls.std(ddof=1))) if pulls.size > 1 else (None, None)
    )
    bias = float(fitted.mean()) - mu
    return Universe(
        mu,
        label,
        true,
        bias,
        spread / sqrt(fitted.size),
        spread,
        tuple(quantiles.tolist()),
        pull_mean,
        pull_width,
        fitted.size - pulls.size,
    )
