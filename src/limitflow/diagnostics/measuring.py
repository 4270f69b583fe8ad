"""Measuring the POIs: their values, with total, statistical and systematic errors."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from limitflow.diagnostics.groups import Groups, categories
from limitflow.engine import LoadedModel, Minima, Model, minimise
from limitflow.engine.nearby import Neighbourhood, pays_off
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.errors import InputError
from limitflow.foundation.options import HidePois, Threads, public
from limitflow.foundation.problems import some
from limitflow.foundation.threads import spread
from limitflow.inference import asimov_counts
from limitflow.inference.bounds import active_bounds
from limitflow.inference.fitting import BestFit
from limitflow.inference.intervals.pieces import Piece, likelihood_set
from limitflow.inference.profile import Profile
from limitflow.model.specification import Spectrum
from limitflow.results.base import finite
from limitflow.results.measurements import Errors, Measured, Measurement, Unfolded

#: An end is accurate to about the square of the last step, as a fraction of the error.
_ACCURACY = 1e-2
_MOST_STEPS = 6
#: Starts predict nothing if a fit changes a rate by over this factor, and -2 ln L by over this.
_FAR, _PLAIN_GAIN = 2.0, 25.0
_NONE: Ints = np.empty(0, np.int64)


@public
def measure(
    model: LoadedModel, *, groups: Groups = None, hide_pois: HidePois = False, threads: Threads = None
) -> Measurement:
    """Measure each POI, with the others profiled. They may go negative, as far as the rates allow.

    An error ends where the profile of -2 ln L has risen by 1. The expected errors are those of Asimov data
    with all parameters at their starts. Blind channels get Asimov data at the nominal POIs.

    Examples
    --------
    >>> mu = measure(load("workspaces/search.json")).pois["mu"]
    >>> [round(number, 2) for number in (mu.value, *mu.error, *mu.stat)]
    [0.78, -0.52, 0.55, -0.4, 0.42]
    """
    model = asimov_counts.as_measurement(model)
    observed, expected = Errorbars(model), expected_errorbars(model)
    best, pois = observed.best, observed.pois
    if held := [model.names[index] for index in model.pois if index not in pois]:
        message = "%s: these POIs are fixed, or only in masked channels, and so are not measured: %s."
        logging.getLogger("limitflow").warning(message, model.origin, some(held))
    nuisances = np.setdiff1d(np.flatnonzero(~best.box.fixed), pois)
    members = categories(model, nuisances, model.specification.groups if groups is None else groups)
    constrained = nuisances[model.constraints.is_constrained[nuisances]]
    tasks = [(expected, constrained), *((observed, own) for own in (constrained, *members.values()))]
    expected_stat, stat, *without = spread(lambda task: task[0].holding(task[1]), tasks, threads)

    shares = {label: _rest(observed.total, own) for label, own in zip(members, without, strict=True)}
    syst, expected_syst = _rest(observed.total, stat), _rest(expected.total, expected_stat)
    measured = {}
    for row, index in enumerate(pois.tolist()):
        order = sorted(shares, key=lambda label: -np.nan_to_num(np.ptp(shares[label][row])))
        pieces = observed.pieces.get(index, [])
        measured[model.names[index]] = Measured(
            float(best.values[index]),
            error=_pair(observed.total[row]),
            stat=_pair(stat[row]),
            syst=_pair(syst[row]),
            expected_error=_pair(expected.total[row]),
            expected_stat=_pair(expected_stat[row]),
            expected_syst=_pair(expected_syst[row]),
            expected_at=float(model.nominal[index]),
            groups={label: _pair(shares[label][row]) for label in order},
            pieces=list(map(_pair, pieces)) if len(pieces) > 1 else None,
        )
    covariance = best.covariance.matrix(pois)
    result = Measurement(
        measured,
        _matrix(best.correlations(list(measured))),
        bool(model.blind),
        {
            name: _unfolded(own, measured, covariance)
            for name, own in model.specification.spectra.items()
            if measured.keys() >= set(own.pois)
        },
        active_bounds=active_bounds(model, best.box, *observed.fits),
    )
    return result.hidden() if hide_pois else result


def expected_errorbars(model: Model) -> "Errorbars":
    truth = _plausible(model)
    return Errorbars(model.with_data(model.expected_data(truth)), truth)


def _plausible(model: Model) -> Floats:
    """Return the nominal parameters, with the free ones fitted if their starts are no prediction at all."""
    nominal, held = model.nominal, model.constraints.is_constrained.copy()
    held[model.pois] = True
    if (held | model.box.fixed).all():
        return nominal
    fitted = minimise(model, model.data, nominal, model.box.fixing(held))
    theta, gain = fitted.parameters[0], model.deviance(nominal)[0] - fitted.deviance[0]
    before, after = model.rates(nominal), model.rates(theta)
    is_far = ((after > _FAR * before) | (before > _FAR * after)).any()
    return theta if is_far and gain > _PLAIN_GAIN else nominal


class Errorbars:
    """The best fit, and the POIs' errors as rows of [-down, +up]."""

    def __init__(self, model: Model, start: Floats | None = None) -> None:
        self.model, self.pois = (
            model,
            np.array([own for own in model.pois if not model.box.fixed[own]], np.int64),
        )
        if not self.pois.size:
            raise InputError(f"{model.origin}: there is no free POI to measure. Name one with --poi.")
        minimum = minimise(model, model.data, model.start if start is None else start, model.box)
        self._minimum = minimum.required(model.origin, "the fit")
        while True:
            minimum, self.best = self._minimum, BestFit(model, model.box, self._minimum, {})
            self.fits, self.pieces = [minimum.parameters], dict[int, list[Piece]]()
            vars(self).pop("_nearby", None)
            self.total = self.holding(_NONE)
            if self._minimum is minimum:  # or else a profile has found a lower one
                break

    def holding(self, indices: Ints) -> Floats:
        """Return the errors with these parameters at their best fit."""
        errors = np.full((self.pois.size, 2), np.nan)
        if self._nearby:
            errors = self._from_nearby(self._nearby.fixing(indices) if indices.size else self._nearby)
        for row in np.flatnonzero(np.isnan(errors).any(axis=1)):
            errors[row] = self._from_profile(int(self.pois[row]), indices)
        return errors

    @cached_property
    def _nearby(self) -> Neighbourhood | None:
        model = self.model
        is_simple = self._minimum.valleys[0] <= 1 and not model.compiled.packed.turning
        return (
            Neighbourhood(model, model.box, self.best.covariance) if is_simple and pays_off(model) else None
        )

    def _from_profile(self, index: int, held: Ints) -> Floats:
        model, value, error = self.model, self.best.values[index], self.best.covariance.errors[index]
        minimum = Minima.known(self.best.values, self.best.deviance)
        profile = Profile(model, model.data, index, model.box.fixing(held), minimum)
        profile.is_rugged = self._minimum.valleys[0] > 1 and not held.size
        step = error if error > 0.0 else 1e-3 * max(abs(value), 1.0)
        ends = profile.crossing(1.0, -step), profile.crossing(1.0, step)
        if not held.size:
            self.pieces[index] = pieces = likelihood_set(profile, 1.0, ends)
            ends = next((piece for piece in pieces if piece[0] <= value <= piece[1]), ends)
            self.fits.append(profile.fits_near(*ends))
            if profile.free.deviance[0] < self._minimum.deviance[0]:
                self._minimum = profile.free
        return np.array([end - value for end in ends])

    def _from_nearby(self, nearby: Neighbourhood) -> Floats:
        """Take Newton steps on the root of every profile at once. An end that does not settle is NaN."""
        best, held = self.best, self.pois.repeat(2)
        variances = np.diag(nearby.matrix)[held]
        errors, rows = np.full(held.size, np.nan), np.flatnonzero(variances > 0.0)
        follow = nearby.matrix[held[rows]] / variances[rows, None]
        shifts = np.sqrt(variances[rows]) * np.tile([-1.0, 1.0], self.pois.size)[rows]
        for _ in range(_MOST_STEPS if rows.size else 0):
            fits = nearby.minimise(self.model.data, best.values + shifts[:, None] * follow, held[rows])
            with np.errstate(all="ignore"):
                roots = np.sqrt(fits.deviance - best.deviance)
                steps = 2.0 * roots * (1.0 - roots) / fits.slope
            follow, sizes, shifts = (
                (fits.parameters - best.values) / shifts[:, None],
                np.abs(steps / shifts),
                shifts + steps,
            )
            ends = best.values[held[rows]] + shifts
            is_sound = (
                (sizes < 0.5) & (ends > best.box.lower[held[rows]]) & (ends < best.box.upper[held[rows]])
            )
            errors[rows[is_sound & (sizes < _ACCURACY)]] = shifts[is_sound & (sizes < _ACCURACY)]
            if not (is_open := is_sound & (sizes >= _ACCURACY)).any():
                break
            rows, follow, shifts = rows[is_open], follow[is_open], shifts[is_open]
        return errors.reshape(-1, 2)


def _rest(whole: Floats, part: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sqrt(np.maximum(whole**2 - part**2, 0.0)) * [-1.0, 1.0] + 0.0)


def _pair(numbers: Floats | Sequence[float]) -> Errors:
    return finite(numbers[0]), finite(numbers[1])


def _matrix(numbers: Floats) -> list[list[float | None]]:
    return [list(map(finite, row)) for row in numbers.tolist()]


def _unfolded(spectrum: Spectrum, measured: dict[str, Measured], covariance: Floats) -> Unfolded:
    truth, own = np.array(spectrum.truth), [measured[name] for name in spectrum.pois]
    places = list(map(list(measured).index, spectrum.pois))

    def scaled(errors: list[Errors]) -> list[Errors]:
        return list(map(_pair, np.array(errors, float) * truth[:, None]))

    return Unfolded(
        spectrum.axis.label,
        list(spectrum.axis.edges),
        list(spectrum.pois),
        truth.tolist(),
        (truth * np.array([each.value for each in own], float)).tolist(),
        scaled([each.error for each in own]),
        scaled([each.stat for each in own]),
        _matrix(covariance[np.ix_(places, places)] * np.outer(truth, truth)),
    )
