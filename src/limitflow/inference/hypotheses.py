"""The fits to the observed data and to Asimov data on which every test of the POI rests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, sqrt

import numpy as np

from limitflow.engine import Minima, Model, minimise, with_value
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError
from limitflow.inference.bounds import active_bounds
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import ToySource
from limitflow.inference.inversion import FARTHEST
from limitflow.inference.profile import Profile
from limitflow.inference.statistics import Statistic, poi_box


class Hypotheses:
    """The values of the POI, each with the nuisance parameters that go with it."""

    def __init__(self, model: Model, options: Calculation) -> None:
        self.model, self.options = model, options
        self.statistic = Statistic[options.test_stat.upper()]
        self.box = poi_box(model, self.statistic)
        self.source = ToySource(model)
        self.name, self.null = model.hypotheses.name, model.hypotheses.background_only
        self._signal_fades = False
        self.scale = self._statistical_limit()
        # What is not excluded this far from no signal never is.
        self.farthest = min(FARTHEST * self.scale, self.box.upper[model.poi] - self.null)

    def _statistical_limit(self) -> float:
        """Guess roughly how far the limit lies from no signal, from the nominal yields alone."""
        model = self.model
        thetas = np.tile(np.where(model.box.fixed | (model.start != 0.0), model.start, 1e-3), (2, 1))
        thetas[:, model.poi] = self.null, model.hypotheses.nominal
        if model.in_formulas[model.poi]:
            return self._formula_scale(thetas[0])
        background, total = model.rates(thetas)
        signal = np.abs(total - background)
        if not signal.any():
            raise InputError(
                f"{model.origin}: no rate depends on '{self.name}', so nothing can be said about it. "
                "Give the signal a yield, or apply a signal patch."
            )
        signals = 2.0 / sqrt(np.sum(signal**2 / np.maximum(background, 1e-9))) + 2.0 / signal.sum()
        return float(signals * (model.hypotheses.nominal - self.null))

    def _formula_scale(self, theta: Floats) -> float:
        """Return the least distance from no signal at which the rates change by two statistical errors."""
        model, room = self.model, min(self.box.upper[self.model.poi] - self.null, 1e9)
        distances = np.append(0.0, np.geomspace(1e-9, room or 1.0, 120))
        rates = model.rates(np.array([with_value(theta, model.poi, self.null + own) for own in distances]))
        if not np.isfinite(rates[0]).all():
            raise InputError(
                f"{model.origin}: a formula is undefined at {self.name} = {self.null:g}, which stands for no "
                "signal. Choose a POI that is zero without signal, such as the inverse of this one."
            )
        with np.errstate(all="ignore"):
            changes = np.nan_to_num(np.sum((rates - rates[0]) ** 2 / np.maximum(rates[0], 1.0), axis=1))
        if not changes.any():
            raise InputError(f"{model.origin}: no rate depends on '{self.name}'. Check its formulas.")
        self._signal_fades = self.null != 0.0 and bool((np.diff(rates, axis=0) <= 1e-12 * rates[0]).all())
        return float(distances[np.argmax(np.minimum(changes, 4.0))])

    def _require_null(self) -> None:
        """Refuse a POI like the scale of new physics, whose start would be mistaken for no signal."""
        if self._signal_fades:
            raise InputError(
                f"{self.model.origin}: the signal fades as '{self.name}' grows, so no value stands for no "
                "signal. Test a POI that is zero without signal, such as its inverse, or use `interval`."
            )

    @cached_property
    def observed(self) -> Profile:
        model = self.model
        start = self._nominal(min(max(model.start[model.poi], self.null), self.null + 10.0 * self.scale))
        return Profile(model, model.data, model.poi, self.box, minimise(model, model.data, start, self.box))

    def truth(self, mu: float) -> Floats:
        """Return the parameters from which Asimov data and toys of a hypothesis are made."""
        model = self.model
        if self.options.asimov == "pre-fit":
            return self._nominal(mu)
        if self._before_projection is not None:
            return self._before_projection.truth(mu)
        fit = self.observed.fit_at(self.null if model.blind else mu)
        if fit.deviance[0] == inf:  # events were seen where the hypothesis expects none
            data = model.data.copy()
            data[: model.bins][model.rates(self._nominal(mu)) <= 0.0] = 0.0
            fit = minimise(model, data, self._nominal(mu), self.box, held=model.poi)
        fit.required(model.origin, f"the fit with {self.name} = {mu:g}")
        return with_value(fit.parameters[0], model.poi, mu)

    @cached_property
    def _before_projection(self) -> "Hypotheses | None":
        """A projection to another luminosity keeps the nuisance parameters that the real data gave."""
        original = self.model.projected_from
        return None if original is None else Hypotheses(original, self.options)

    def _nominal(self, mu: float) -> Floats:
        return with_value(self.model.start, self.model.poi, mu)

    def asimov(self, mu: float) -> Profile:
        """Return the profile of a hypothesis' Asimov data, whose best fit is known."""
        theta = self.truth(mu)
        model, data = self.model, self.model.expected_data(theta)
        is_off = model.layout.formulas.penalty.size > 0  # which pulls the fit away from the truth
        if self.options.asimov == "pre-fit":  # as in Combine, a gmN or gmM keeps its own datum
            kinds = np.array(model.layout.parameters.kinds)
            kept = model.bins + np.flatnonzero(model.constraints.is_count & (kinds == "normfactor"))
            data[kept], is_off = model.data[kept], is_off or kept.size > 0
        best = minimise(model, data, theta, self.box) if is_off else Minima.known(theta, 0.0)
        return Profile(model, data, model.poi, self.box, best)

    @cached_property
    def background(self) -> Profile:
        self._require_null()
        return self.asimov(self.null)

    @cached_property
    def signal(self) -> Profile:
        return self.asimov(self.model.hypotheses.nominal)

    def reaching(self, q0: float) -> Floats:
        """Return the parameters whose data look like the likeliest background toys with this q0.

        Such toys have more than an excess of events: their auxiliary data understate the background too.
        """
        signal = min(0.5 * sqrt(q0) * self.scale, self.farthest)
        background = self.truth(self.null)
        for _ in range(12):
            theta = self.background.fit_at(self.null + signal).parameters[0]
            reached = float(self.model.deviance(background, self.model.expected_data(theta))[0])
            if not 0.0 < reached < inf or abs(reached / q0 - 1.0) < 0.1:
                break
            signal = min(signal * np.clip((q0 / reached) ** 0.6, 0.2, 3.0), self.farthest)
        return np.asarray(theta) if np.isfinite(theta).all() else self.truth(self.null + signal)

    def exclusion_statistic(self, mu: float) -> tuple[float, float]:
        """Return the observed q or q̃, and its slope in mu."""
        rise = self.observed.rise(mu) if mu > self.observed.best else (0.0, 0.0)
        return rise if mu > self.observed.best else (0.0, 0.0)  # the fit may have moved the minimum

    def discovery_statistic(self) -> float:
        """Return the observed q0."""
        self._require_null()
        rise = self.observed.rise(self.null)[0]
        return rise if self.observed.best > self.null else 0.0

    def active_bounds(self, *fits: Floats) -> tuple[str, ...]:
        """Name the bounds that stopped a nuisance parameter in the background's fit, or in the given ones."""
        return active_bounds(self.model, self.box.fixing(self.model.poi), self.truth(self.null), *fits)

    def exclusion_fits(self, observed: Sequence[float], expected: Sequence[float]) -> Floats:
        """Return the fits behind observed and expected tests of these values of the POI."""
        fits = self.background.fits_near(*observed, *expected)
        return fits if self.model.blind else np.vstack([fits, self.observed.fits_near(*observed)])


class AtTruth(Hypotheses):
    """Hypotheses that all have the nuisance parameters of `theta`, whatever the data."""

    def __init__(self, model: Model, options: Calculation, theta: Floats) -> None:
        # A store names toys by the model alone.
        super().__init__(model, replace(options, asimov="post-fit", store=None))
        self._theta = theta

    def truth(self, mu: float) -> Floats:
        return with_value(self._theta, self.model.poi, mu)


def unless_blind(model: Model, observed: float) -> float | None:
    return None if model.blind or observed == inf else float(observed)
