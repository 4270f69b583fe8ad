"""An interval and a systematic uncertainty from extreme configurations of the nuisance parameters."""

from math import isfinite

import numpy as np

from limitflow.counting.likelihood_regions import ONE_SIGMA
from limitflow.engine import LoadedModel, minimise
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import ComputationError
from limitflow.foundation.options import Level, Progress, Threads, public
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Calculation, Seed, Toys
from limitflow.inference.calibration.configurations import Configurations, Draws, Kind, Vary, Width
from limitflow.inference.intervals.constructed import with_tails
from limitflow.inference.intervals.two_sided import measurement, one_sided_tests, without_bounds
from limitflow.results.fits import Bracket, Configuration

_SHARED = ("lower", "upper", "lower_error", "upper_error", "calculator", "toys", "failed_toys", "failed_data")


@public
def bracket(
    model: LoadedModel,
    *,
    cl: Level = ONE_SIGMA,
    configurations: Kind = "bracket",
    vary: Vary = None,
    width: Width = 1.0,
    draws: Draws = 6,
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Bracket:
    """Give an interval that covers in each configuration of `ensemble`, and a systematic uncertainty.

    The interval is Neyman's central one (Phil. Trans. R. Soc. A 236 (1937) 333), with a belt that holds those
    of all configurations. The systematic uncertainty is the largest shift of the fitted POI on their Asimov
    data.

    Examples
    --------
    >>> result = bracket(load("workspaces/search.json", fix={"jes": 0}), vary="jes", toys=500)
    >>> result.lower < result.fitted_only[0], [round(side, 1) for side in result.systematic]
    (True, [-0.3, 0.3])
    """
    options = Calculation(toys=toys, seed=seed, threads=threads, progress=progress)
    physical, tested, tail = measurement(model, options), without_bounds(model, options), (1.0 - cl) / 2
    chosen = Configurations(physical, configurations, vary, width, draws)

    def around(centre: Floats) -> Floats:
        return np.array([truth.theta for truth in chosen.around(centre)])

    fitted, widest = (
        with_tails(tested, one_sided_tests(tested, tail, tail, "plug-in", None, truths))
        for truths in (None, around)
    )
    if not isfinite(widest["lower"] + widest["upper"]):
        raise ComputationError(
            f"{model.origin}: the interval of '{tested.name}' has no end. Lower the width."
        )
    centre = physical.observed.free.parameters[0]
    truths = chosen.around(centre)
    asimov = model.expected_data(np.array([truth.theta for truth in truths]))
    fits = minimise(model, asimov, centre, tested.box).required(model.origin, "a fit to Asimov data")
    shifts = (fits.parameters[:, model.poi] - fits.parameters[0, model.poi]).tolist()
    return Bracket(
        poi=tested.name,
        cl=cl,
        best=physical.observed.best,
        fitted_only=(fitted["lower"], fitted["upper"]),
        systematic=(0.0 - max(shifts), 0.0 - min(shifts)),
        configurations=[
            Configuration(own.label, own.moved, shift) for own, shift in zip(truths, shifts, strict=True)
        ][1:],
        is_empty="pieces" in widest,
        active_bounds=active_bounds(model, physical.box, *(truth.theta for truth in truths)),
        **{key: widest[key] for key in _SHARED},
    )
