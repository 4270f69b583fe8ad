"""The look-elsewhere effect: how often the background gives as large an excess at any point of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import exp, log, sqrt
from typing import Any

import numpy as np

from limitflow.arrays import Floats
from limitflow.engine.minimise import TOY_TOLERANCE, Search, minimise
from limitflow.engine.model import Model
from limitflow.errors import InputError
from limitflow.inference.discovery import significance
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.normal import log_tail, z_value
from limitflow.inference.options import Options
from limitflow.inference.statistics import at_least, poi_box
from limitflow.inference.toys import Ensemble, report_failures
from limitflow.results import OPTIONAL, Fitted, Rows
from limitflow.workspace.layout import Constraint

TOYS = 10_000
#: The q0 at which upcrossings are counted.
REFERENCE = 0.5


@dataclass(frozen=True, repr=False)
class GlobalSignificance(Fitted):
    most_significant: str | None  # the point with the largest q0
    local_p: float  # as `significance` gives it
    local_z: float
    global_p: float  # the fraction of toys with as large a q0 anywhere
    global_p_error: float
    global_z: float
    is_bound: bool  # no toy reached the data: global_p is a 95% upper bound, and global_z a lower one
    trials_factor: float  # global over local p; from the upcrossings if the toys give only a bound
    upcrossings: float  # their mean number in the toys
    gross_vitells_p: float
    gross_vitells_z: float
    toys: int
    failed_toys: int
    failed_data: list[list[float]] | None = field(default=None, metadata=OPTIONAL)

    def rows(self) -> Rows:
        return [row for row in super().rows() if row[0] != "failed_data"]


def global_significance(models: Sequence[Model], **options: Any) -> GlobalSignificance:
    """Fit background toys at every point. The keywords are those of `Options`.

    `models` are the points in the order of their mass. They share their data and their background.
    """
    settings = Options(**options)
    toys = int(settings.toys or TOYS)
    _require_one_experiment(models)
    tested = [Hypotheses(model, settings) for model in models]
    observed = [point.discovery_statistic() for point in tested]
    peak = int(np.argmax(observed))
    reference, largest = models[peak], observed[peak]
    local = significance(reference, **options | {"toys": None, "progress": None})
    assert local.p0 is not None and local.z is not None  # blind models were refused
    truth = tested[peak].truth(0.0)
    points = [_Point(model, reference, truth) for model in models]

    def measure(data: Floats, starts: Floats) -> Floats:
        box = poi_box(reference, "q0")
        background = minimise(reference, data, starts, box, held=reference.poi, search=Search.TOY)
        fitted = np.where(np.isfinite(background.deviance)[:, None], background.parameters, starts)
        q0 = np.column_stack([point.q0(data, fitted) for point in points])
        above = q0 > REFERENCE
        return np.column_stack([q0.max(axis=1), np.sum(above[:, 1:] & ~above[:, :-1], axis=1)])

    sample = Ensemble(reference, truth, measure, settings, "look elsewhere").take(toys)
    failed_data = report_failures(reference, sample.failed_data, toys)
    maxima, upcrossings = sample.values.T
    reached = int(np.count_nonzero(at_least(maxima, largest)))
    p = (reached or 3.0) / maxima.size
    log_formula = log_tail(sqrt(largest))
    # Gross and Vitells, Eur. Phys. J. C 70, 525: upcrossings become rarer as exp(-q0 / 2).
    trials = 1.0 + upcrossings.mean() * exp((REFERENCE - largest) / 2 - log_formula)
    log_bound = min(log_formula + log(trials), 0.0)
    return GlobalSignificance(
        most_significant=reference.point,
        local_p=local.p0,
        local_z=local.z,
        global_p=p,
        global_p_error=sqrt(p * (1.0 - p) / maxima.size),
        global_z=max(0.0, z_value(log(p))),
        is_bound=reached == 0,
        trials_factor=exp(min(log(p) - log_tail(local.z), 700.0)) if reached else float(trials),
        upcrossings=float(upcrossings.mean()),
        gross_vitells_p=exp(log_bound),
        gross_vitells_z=max(0.0, z_value(log_bound)),
        toys=toys,
        failed_toys=len(sample.failed_data),
        failed_data=failed_data,
        active_bounds=local.active_bounds,
    )


class _Point:
    """One model's view of the toys of a reference model. Parameters are matched by name."""

    def __init__(self, model: Model, reference: Model, truth: Floats) -> None:
        self._model, self._box = model, poi_box(model, "q0")
        places = {name: i for i, name in enumerate(reference.names)}
        pairs = np.array([(i, places[name]) for i, name in enumerate(model.names) if name in places])
        own, theirs = model.layout.parameters, reference.layout.parameters
        kinds, widths = own.constraint[pairs[:, 0]], own.width[pairs[:, 0]]
        other_widths = theirs.width[pairs[:, 1]]
        # The signal can change a constraint. A Gaussian one is stretched; others belong to the signal alone.
        alike = (kinds == theirs.constraint[pairs[:, 1]]) & (
            (kinds == Constraint.NORMAL) | (widths == other_widths)
        )
        shared = alike & ~model.box.fixed[pairs[:, 0]]
        self._own, self._theirs = pairs[shared].T
        self._stretch = np.divide(widths, other_widths, out=np.ones(widths.size), where=other_widths > 0.0)[
            shared
        ]
        self._centre = truth[self._theirs]

    def q0(self, toys: Floats, background_fits: Floats) -> Floats:
        model, bins = self._model, self._model.bins
        data, starts = np.tile(model.data, (len(toys), 1)), np.tile(model.start, (len(toys), 1))
        data[:, :bins] = toys[:, :bins]
        data[:, bins + self._own] = self._centre + self._stretch * (
            toys[:, bins + self._theirs] - self._centre
        )
        starts[:, self._own], starts[:, model.poi] = background_fits[:, self._theirs], 0.0
        held = minimise(
            model, data, starts, self._box, held=model.poi, search=Search.NEAREST, tolerance=TOY_TOLERANCE
        )
        fitted = np.isfinite(held.deviance)
        starts[fitted] = held.parameters[fitted]
        free = minimise(model, data, starts, self._box, search=Search.TOY)
        q0 = np.maximum(np.where(fitted, held.deviance, np.nan) - free.deviance, 0.0)
        return np.asarray(q0 * (free.parameters[:, model.poi] > 0.0))


def _require_one_experiment(models: Sequence[Model]) -> None:
    if not models:
        raise InputError("A global significance needs at least one signal point.")
    first = models[0]
    for model in models:
        if model.blind:
            raise InputError(f"{model.layout.origin}: a blind analysis has no observed significance.")
        same = np.array_equal(model.layout.observed, first.layout.observed)
        if not same or not np.allclose(_background(model), _background(first), rtol=1e-3, atol=1e-6):
            raise InputError(
                f"{model.layout.origin}: its bins, data or background differ from those of "
                f"{first.layout.origin}, so one toy cannot serve both. Choose points that share them."
            )


def _background(model: Model) -> Floats:
    return model.rates(np.where(np.arange(model.start.size) == model.poi, 0.0, model.start))
