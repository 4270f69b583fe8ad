"""The look-elsewhere effect: how often the background gives as large an excess at any point of a scan."""

import logging
from collections.abc import Sequence
from math import exp, log, sqrt
from typing import Annotated, Any

import numpy as np

from limitflow.engine import TOY_TOLERANCE, Model, Search, minimise, with_value
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import Option, Progress, Threads, public
from limitflow.inference.calculation import Asimov, Calculation, Calculator, Seed, Toys
from limitflow.inference.calculators.toys import Ensemble, report_failures
from limitflow.inference.discovery import significance
from limitflow.inference.excursions import by_excursions
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import log_tail, z_value
from limitflow.inference.statistics import Statistic, at_least, poi_box
from limitflow.results.hypothesis_tests import GlobalSignificance

TOYS = 10_000
#: So many toys are fitted at every point. They count the upcrossings, and calibrate the `_Screen`.
FULLY_FITTED = 500
#: A signal that becomes this much more like an earlier one again shows that the points form a grid.
_RETURN = 0.2


@public
def global_significance(
    models: Sequence[Model],
    *,
    coordinates: Annotated[Sequence[Any] | None, Option(is_python_only=True)] = None,
    calculator: Calculator = "auto",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> GlobalSignificance:
    """Correct the largest excess of a scan for the look-elsewhere effect.

    Background toys are fitted wherever they could reach that excess. Beside that stands a formula: on a line,
    equation 3 of Gross and Vitells, Eur. Phys. J. C 70 (2010) 525, and in a plane the Euler characteristic
    (Vitells and Gross, Astropart. Phys. 35 (2011) 230). The calculator is that of the local p-value.

    Parameters
    ----------
    models
        The points. They share their data and their background.
    coordinates
        A number or several for each point. By default, those of their study, or else their order.

    Examples
    --------
    >>> points = load_points("workspaces/background.json", patch="workspaces/signals.json")
    >>> result = global_significance([point.model() for point in points], toys=500)
    >>> result.most_significant, result.global_z < result.local_z
    ('mass_400', True)
    """
    settings, toys = Calculation(asimov=asimov, seed=seed, threads=threads, progress=progress), toys or TOYS
    _require_one_experiment(models)
    places = _places(models, coordinates)
    tested = [Hypotheses(model, settings) for model in models]
    observed = [point.discovery_statistic() for point in tested]
    peak = int(np.argmax(observed))
    reference, largest = models[peak], observed[peak]
    local = significance(reference, calculator=calculator, asimov=asimov, seed=seed, threads=threads)
    assert local.p0 is not None and local.z is not None  # blind models were refused
    truth = tested[peak].truth(tested[peak].null)
    points = [_SharedToys(model, reference, truth) for model in models]

    box = poi_box(reference, Statistic.Q0)

    def background_fits(data: Floats, starts: Floats) -> Floats:
        fits = minimise(reference, data, starts, box, held=reference.poi, search=Search.TOY)
        return np.where(np.isfinite(fits.deviance)[:, None], fits.parameters, starts)

    def scores(data: Floats, fitted: Floats) -> Floats:
        rates = reference.rates(fitted)
        return np.asarray((data[:, : reference.bins] / np.maximum(rates, 1e-9) - 1.0) @ signals)

    def everywhere(data: Floats, starts: Floats) -> Floats:
        fitted = background_fits(data, starts)
        return np.column_stack([*(point.q0(data, fitted) for point in points), scores(data, fitted)])

    def where_needed(data: Floats, starts: Floats) -> Floats:
        """Return the largest q0, or any that reaches the observed one."""
        fitted, maxima = background_fits(data, starts), np.zeros(len(data))
        possible = at_least(screen.highest_q0(scores(data, fitted)), largest)
        for column, point in enumerate(points):
            if (rows := np.flatnonzero(possible[:, column] & ~at_least(maxima, largest))).size:
                maxima[rows] = np.maximum(maxima[rows], point.q0(data[rows], fitted[rows]))
        return maxima

    signals = np.column_stack([point.signal(truth) for point in points])
    first = Ensemble(reference, truth, everywhere, settings, "look elsewhere").take(min(toys, FULLY_FITTED))
    q0, first_scores = np.split(first.values, 2, axis=1)
    maxima, failed = q0.max(axis=1), first.failed_data
    if places is None:
        _announce_if_no_line(reference, signals / np.sqrt(np.maximum(reference.rates(truth), 1e-9))[:, None])
    places = np.arange(len(models), dtype=float)[:, None] if places is None else places
    formula = by_excursions(q0, first_scores, places, largest, seed)
    if toys > FULLY_FITTED:
        screen = _Screen(q0, first_scores)
        others = Ensemble(reference, truth, where_needed, settings, "look further").take(toys - FULLY_FITTED)
        maxima, failed = np.append(maxima, others.values), np.vstack([failed, others.failed_data])
    failed_data = report_failures(reference, failed, toys)
    reached = int(np.count_nonzero(at_least(maxima, largest)))
    p = (reached or 3.0) / maxima.size
    log_trials = log(p) - log_tail(local.z) if reached else None
    if not reached and formula.log_p is not None:
        log_trials = formula.log_p - log_tail(sqrt(largest))
    return GlobalSignificance(
        most_significant=reference.point,
        local_p=local.p0,
        local_z=local.z,
        global_p=p,
        global_p_error=sqrt(p * (1.0 - p) / maxima.size),
        global_z=max(0.0, z_value(log(p))),
        is_bound=reached == 0,
        trials_factor=None if log_trials is None else exp(min(log_trials, 700.0)),
        upcrossings=formula.upcrossings,
        gross_vitells_p=None if formula.log_p is None else exp(formula.log_p),
        gross_vitells_z=None if formula.log_p is None else max(0.0, z_value(formula.log_p)),
        toys=toys,
        failed_toys=len(failed),
        failed_data=failed_data,
        active_bounds=local.active_bounds,
    )


def _places(models: Sequence[Model], given: Sequence[Any] | None) -> Floats | None:
    """Return a row of coordinates for each point, if they are known."""
    if given is None:
        own = [model.usage.coordinates for model in models]
        if not all(own) or len(set(map(len, own))) > 1:
            return None
        varying = [axis for axis in zip(*own, strict=True) if len(set(axis)) > 1]
        if not varying or any(isinstance(value, str) for axis in varying for value in axis):
            return None
        return np.array(varying, float).T
    try:
        places = np.array(given, float).reshape(len(given), -1)
    except (TypeError, ValueError):
        places = np.empty((0, 0))
    if len(places) != len(models) or not np.isfinite(places).all():
        raise InputError(
            f"coordinates need as many numbers for each of the {len(models)} models. Correct them."
        )
    return places


def _announce_if_no_line(model: Model, signals: Floats) -> None:
    """Along a line, two signals are the less alike the further they are apart."""
    units = signals / np.maximum(np.linalg.norm(signals, axis=0), 1e-300)
    overlaps = units.T @ units
    if any(np.max(row[i:] - np.minimum.accumulate(row[i:])) > _RETURN for i, row in enumerate(overlaps)):
        logging.getLogger("limitflow").warning(
            "%s: in their order, the points do not lie along a line, so the Gross-Vitells value is only a "
            "loose upper bound. The toys are right. For a grid, give the points' coordinates.",
            model.origin,
        )


class _Screen:
    """Bounds a toy's q0 at each point by its score there, which needs no fit.

    In a linear model, √q0 is the score in units of its spread. The bound allows for a quarter more than the
    largest departure from that in the fully fitted toys.
    """

    def __init__(self, q0: Floats, scores: Floats) -> None:
        self._spreads = np.maximum(scores.std(axis=0), 1e-100)
        ratios = np.nan_to_num((np.sqrt(q0) + 1.0) / self._linear(scores), nan=1.0)
        self._stretch = 1.25 * max(ratios.max(), 1.0) - 0.2

    def _linear(self, scores: Floats) -> Floats:
        return np.asarray(np.maximum(scores / self._spreads, 0.0) + 1.0)

    def highest_q0(self, scores: Floats) -> Floats:
        return (self._stretch * self._linear(scores) - 1.0) ** 2


class _SharedToys:
    """One model's view of the toys of a reference model. Parameters are matched by name."""

    def __init__(self, model: Model, reference: Model, truth: Floats) -> None:
        self._model, self._box = model, poi_box(model, Statistic.Q0)
        places = {name: i for i, name in enumerate(reference.names)}
        pairs = np.array([(i, places[name]) for i, name in enumerate(model.names) if name in places])
        own, theirs = model.constraints, reference.constraints
        codes, widths = own.codes[pairs[:, 0]], own.width[pairs[:, 0]]
        other_widths = theirs.width[pairs[:, 1]]
        # The signal can change a constraint. A Gaussian one is stretched; others belong to the signal alone.
        alike = (codes == theirs.codes[pairs[:, 1]]) & (
            own.is_continuous[pairs[:, 0]] | (widths == other_widths)
        )
        shared = alike & ~model.box.fixed[pairs[:, 0]]
        self._own, self._theirs = pairs[shared].T
        self._stretch = np.divide(widths, other_widths, out=np.ones(widths.size), where=other_widths > 0.0)[
            shared
        ]
        self._centre = truth[self._theirs]

    def signal(self, truth: Floats) -> Floats:
        """Return the slope of each rate in the POI, without signal."""
        model, theta = self._model, self._model.start.copy()
        theta[self._own], theta[model.poi] = truth[self._theirs], model.hypotheses.background_only
        return model.jacobian(theta)[:, model.poi]

    def q0(self, toys: Floats, background_fits: Floats) -> Floats:
        model, bins = self._model, self._model.bins
        data, starts = np.tile(model.data, (len(toys), 1)), np.tile(model.start, (len(toys), 1))
        data[:, :bins] = toys[:, :bins]
        data[:, bins + self._own] = self._centre + self._stretch * (
            toys[:, bins + self._theirs] - self._centre
        )
        starts[:, self._own], starts[:, model.poi] = (
            background_fits[:, self._theirs],
            model.hypotheses.background_only,
        )
        held = minimise(
            model, data, starts, self._box, held=model.poi, search=Search.NEAREST, tolerance=TOY_TOLERANCE
        )
        fitted = np.isfinite(held.deviance)
        starts[fitted] = held.parameters[fitted]
        free = minimise(model, data, starts, self._box, search=Search.TOY)
        q0 = np.maximum(np.where(fitted, held.deviance, np.nan) - free.deviance, 0.0)
        return np.asarray(q0 * (free.parameters[:, model.poi] > model.hypotheses.background_only))


def _require_one_experiment(models: Sequence[Model]) -> None:
    if not models:
        raise InputError("A global significance needs at least one signal point.")
    first = models[0]
    for model in models:
        if model.blind:
            raise InputError(f"{model.origin}: a blind analysis has no observed significance.")
        same = np.array_equal(model.layout.observed, first.layout.observed)
        if not same or not np.allclose(_background(model), _background(first), rtol=1e-3, atol=1e-6):
            raise InputError(
                f"{model.origin}: its bins, data or background differ from those of "
                f"{first.layout.origin}, so one toy cannot serve both. Choose points that share them."
            )


def _background(model: Model) -> Floats:
    return model.rates(with_value(model.start, model.poi, model.hypotheses.background_only))
