"""Ensemble tests: the bias, the spread and the pulls of the fitted POI."""

from math import sqrt

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA
from limitflow.engine import Covariance, LoadedModel, Search, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.options import Progress, Threads, public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Asimov, Calculation, Seed, Toys
from limitflow.inference.calculators.toys import Ensemble, report_failures
from limitflow.inference.calibration.configurations import Configurations, Draws, Kind, Vary, Width
from limitflow.inference.calibration.coverage import Mus, true_values
from limitflow.inference.intervals.two_sided import measurement
from limitflow.inference.statistics import Statistic, poi_box
from limitflow.results.fits import EnsembleTest, Universe

TOYS = 1000


@public
def ensemble(
    model: LoadedModel,
    *,
    mus: Mus = None,
    configurations: Kind = "bracket",
    vary: Vary = None,
    width: Width = 1.0,
    draws: Draws = 6,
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

    Examples
    --------
    >>> fitted = ensemble(load("workspaces/search.json"), mus=[1], toys=500).ensembles[0]
    >>> round(fitted.pull_width, 1)
    1.0
    """
    tested = measurement(model, Calculation(asimov=asimov, seed=seed, threads=threads, progress=progress))
    toys, box, poi = toys or TOYS, poi_box(model, Statistic.T), model.poi
    chosen = Configurations(tested, configurations, vary, width, draws)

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
        for label, true, truth in chosen.around(tested.truth(mu)):
            sample = Ensemble(model, truth, measure, tested.options, f"ensemble {mu!r} {label}").take(toys)
            report_failures(model, sample.failed_data, toys, "are left out")
            truths.append(truth)
            failed += len(sample.failed_data)
            universes.append(_summary(mu, label, true, *sample.values[~np.isnan(sample.values[:, 0])].T))
    return EnsembleTest(
        tested.name, universes, toys, failed, active_bounds=active_bounds(model, box, *truths)
    )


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
