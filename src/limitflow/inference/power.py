"""The power of a search: its chance to find a signal, or to exclude one that is absent."""

from collections.abc import Callable, Sequence
from itertools import product
from math import exp, inf, log, sqrt
from typing import Annotated, Self

import numpy as np
import scipy

from limitflow.engine import LoadedModel
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, NoLimitError
from limitflow.foundation.options import Level, Option, Progress, Threads, public
from limitflow.inference.asimov_counts import at_luminosity
from limitflow.inference.calculation import Asimov, Calculation, Calculator, Seed, Toys
from limitflow.inference.calculators import asymptotic
from limitflow.inference.calculators.asymptotic_validity import exclusion_needs_toys, reach_needs_toys
from limitflow.inference.calculators.toy_limits import ToyLimits, ToyTest
from limitflow.inference.calculators.toys import report_failures
from limitflow.inference.calculators.weighted_toys import FIRST_TOYS, ToyMixture, WeightedToys, until_precise
from limitflow.inference.hypotheses import AtTruth, Hypotheses
from limitflow.inference.inversion import bracket_crossings, interpolate_crossing
from limitflow.inference.normal import log_tail, tail
from limitflow.inference.statistics import Statistic
from limitflow.results.base import finite
from limitflow.results.hypothesis_tests import Power, PowerCurve

#: The significance that each claim takes. The third claim is the exclusion.
SIGMAS = {"evidence": 3.0, "discovery": 5.0}
#: The luminosity that a claim needs is sought within this factor of the present one.
MOST_LUMINOSITY = 1e6
#: A curve ends at this multiple of its reach, and has so many points by the formulae, and by toys.
_BEYOND, _POINTS, _TOY_POINTS = 2.2, 45, 12
#: The backgrounds that toys are tested against are fitted to these multiples of the reach.
_ANCHORS = np.array([0.3, 0.55, 0.8, 1.05, 1.35, 1.8])
_PARTS = 8  # of the toys, whose scatter gives the errors


@public
def power(
    model: LoadedModel,
    *,
    mus: Annotated[Sequence[float] | None, Option(within=(0, 1e300), flags=("--mu",))] = None,
    luminosities: Annotated[
        Sequence[float] | None, Option(within=(1 / MOST_LUMINOSITY, MOST_LUMINOSITY), flags=("--luminosity",))
    ] = None,
    cl: Level = 0.95,
    calculator: Calculator = "auto",
    asimov: Asimov = "post-fit",
    toys: Toys = None,
    seed: Seed = 0,
    threads: Threads = None,
    progress: Progress = None,
) -> Power:
    """Give the chance of 3σ evidence, of a 5σ discovery and of an exclusion, against the signal.

    The reach is the signal that has an even chance. The result also has the luminosity at which the nominal
    signal has one. The formulae are in section 4 of Cowan, Cranmer, Gross and Vitells, Eur. Phys. J. C 71
    (2011) 1554.

    Parameters
    ----------
    mus
        A value of the POI. By default they run from no signal to well beyond the reach.
    luminosities
        A multiple of the present luminosity. Every yield scales, and relative uncertainties stay.

    Examples
    --------
    >>> result = power(load("workspaces/search.json"), calculator="asymptotic")
    >>> [round(curve.reach, 1) for curve in result.curves], round(result.luminosity_needed["evidence"], 1)
    ([1.7, 3.0, 1.0], 5.3)
    """
    options = Calculation(calculator, asimov=asimov, toys=toys, seed=seed, threads=threads, progress=progress)
    tested = Hypotheses(model, options)
    theta = tested.truth(tested.null)
    if mus is not None and not all(tested.null <= mu <= tested.box.upper[model.poi] for mu in mus):
        raise InputError(f"{model.origin}: mus must lie between no signal and the bound of '{tested.name}'.")

    def at(scale: float) -> AtTruth:
        return AtTruth(at_luminosity(model, scale, theta), options, theta)

    claims = {name: _Discovery(z) for name, z in SIGMAS.items()} | {"exclusion": _Exclusion(1.0 - cl)}
    curves = []
    for scale in sorted(set(luminosities or [1.0])):
        scaled = at(scale)
        curves += [_curve(claim, name, scaled, scale, mus) for name, claim in claims.items()]
    needed = {name: _luminosity_needed(claim, at) for name, claim in claims.items()}
    return Power(
        poi=tested.name,
        cl=cl,
        curves=curves,
        nominal=model.hypotheses.nominal,
        luminosity_needed={name: finite(value) for name, (value, _) in needed.items()},
        luminosity_error={name: error for name, (_, error) in needed.items() if error},
        active_bounds=tested.active_bounds(),
    )


class _Discovery:
    def __init__(self, z: float) -> None:
        self._z, self.log_level = z, log_tail(z)

    def _median_z(self, tested: AtTruth, mu: float) -> float:
        return sqrt(tested.asimov(mu).rise(tested.null)[0]) if mu > tested.null else 0.0

    def chance(self, tested: AtTruth, mu: float) -> float:
        return tail(self._z - self._median_z(tested, mu))

    def median_log_p(self, tested: AtTruth, mu: float) -> float:
        return log_tail(min(self._median_z(tested, mu), 1e3))

    def reach(self, tested: AtTruth) -> float:
        def excess(signal: float) -> float:
            return min(self._median_z(tested, tested.null + signal), 1e3) - self._z

        return tested.null + _root(excess, self._z / 2 * tested.scale, 1e-3 * tested.scale, tested.farthest)

    def needs_toys(self, tested: AtTruth, mu: float) -> bool:
        return reach_needs_toys(tested, mu, self._z)

    def mixture(self, tested: AtTruth, mus: Sequence[float]) -> ToyMixture:
        """After the signals come the backgrounds that their data would be tested against, and their tails.

        An analysis fits its nuisance parameters without signal, and so takes part of an excess for
        background.
        """
        reach = min(max(self.reach(tested) - tested.null, 0.5 * tested.scale), 30.0 * tested.scale)
        fitted = []
        for signal in np.minimum(reach * _ANCHORS, tested.farthest):
            fit = tested.asimov(tested.null + signal).fit_at(tested.null)
            theta = fit.parameters[0] if fit.deviance[0] < inf else tested.truth(tested.null)
            fitted.append(AtTruth(tested.model, tested.options, theta))
        truths = [*map(tested.truth, mus), *(own.truth(tested.null) for own in fitted)]
        truths += [own.reaching(self._z**2) for own in fitted]
        others = range(len(mus) + 1, len(truths) + 1)
        turns = [turn for pair in product(range(1, len(mus) + 1), others) for turn in pair]
        turns = np.random.default_rng(0).permutation(turns).tolist()  # so that any part has all
        return ToyMixture(tested, Statistic.Q0, [tested.null], truths, turns, "power")

    def chances(self, sample: WeightedToys) -> Floats:
        """Each toy is tested against the background that fits it best."""
        first = len(sample.log_weights) - 2 * _ANCHORS.size
        backgrounds = [0, *range(first, first + _ANCHORS.size)]
        log_p = np.choose(
            sample.log_weights[backgrounds].argmax(axis=0), [sample.log_tails(0, own) for own in backgrounds]
        )
        return np.asarray(np.exp(sample.log_weights[1:first]) @ (log_p <= self.log_level))

    def reach_by_toys(self, tested: AtTruth, guess: float) -> tuple[float, float]:
        """Return the reach and its error. With its threshold fixed, the power is smooth in the signal."""
        signals = max(guess - tested.null, 0.5 * tested.scale) * np.geomspace(0.3, 2.5, _TOY_POINTS)
        signals = np.append(0.1 * signals[0], signals[signals < tested.farthest])
        sample = _sample(self.mixture(tested, (tested.null + signals).tolist()), tested)

        def even_chance(toys: WeightedToys) -> float:
            sigmas = scipy.special.ndtri(np.maximum.accumulate(self.chances(toys)).clip(1e-9, 1.0 - 1e-9))
            return float(np.interp(0.0, sigmas, np.sqrt(signals), right=inf)) ** 2

        parts = np.minimum([*map(even_chance, sample.parts(_PARTS))], signals[-1])
        return tested.null + even_chance(sample), float(parts.std(ddof=1) / sqrt(_PARTS))


class _Refitted(AtTruth):
    """The hypotheses as an analysis would fit them to data without signal."""

    @classmethod
    def of(cls, tested: AtTruth) -> Self:
        return cls(tested.model, tested.options, tested.truth(tested.null))

    def truth(self, mu: float) -> Floats:
        return super().truth(mu) if mu == self.null else np.asarray(self.background.fit_at(mu).parameters[0])


class _Exclusion:
    def __init__(self, alpha: float) -> None:
        self._alpha, self.log_level = alpha, log(alpha)

    def chance(self, tested: AtTruth, mu: float) -> float:
        """The background is excluded at `mu` if it fluctuates up by less than some number of σ."""

        def margin(sigmas: float) -> float:
            return float(np.subtract(*asymptotic.expected_log_p(tested, mu, sigmas))) - self.log_level

        if margin(-8.0) >= 0.0 or margin(8.0) <= 0.0:
            return float(margin(8.0) <= 0.0)
        return tail(-scipy.optimize.brentq(margin, -8.0, 8.0))

    def median_log_p(self, tested: AtTruth, mu: float) -> float:
        return max(float(np.subtract(*asymptotic.expected_log_p(tested, mu, 0.0))), -1e6)

    def reach(self, tested: AtTruth) -> float:
        return asymptotic.expected_limit(tested, self._alpha, 0.0)

    def needs_toys(self, tested: AtTruth, mu: float) -> bool:
        return exclusion_needs_toys(tested, min(self._alpha, 0.32))

    def mixture(self, tested: AtTruth, mus: Sequence[float]) -> ToyMixture:
        return ToyTest(
            _Refitted.of(tested), [mu - tested.null for mu in mus], range(len(mus)), "power"
        ).mixture

    def chances(self, sample: WeightedToys) -> Floats:
        weights, found = np.exp(sample.log_weights[0]), []
        for column in range(len(sample.statistics)):
            log_cls = sample.log_tails(column, column + 1) - np.maximum(sample.log_tails(column, 0), -1e300)
            found.append(weights @ (log_cls <= self.log_level))
        return np.array(found)

    def reach_by_toys(self, tested: AtTruth, guess: float) -> tuple[float, float]:
        try:
            toys = ToyLimits(_Refitted.of(tested), self._alpha, [0.0], [guess], True)
        except NoLimitError:
            return inf, 0.0
        limits, errors = until_precise(toys.test.mixture, tested.options, toys.estimate, toys.first_toys)[0]
        return float(limits[1]), float(errors[1])


_Claim = _Discovery | _Exclusion


def _sample(mixture: ToyMixture, tested: AtTruth) -> WeightedToys:
    toys = tested.options.toys or FIRST_TOYS * (24 if tested.model.compiled.packed.is_small else 3)
    sample = mixture.sample(toys)
    report_failures(tested.model, sample.failed_data, 2 * toys)
    return sample


def _chances_by_toys(claim: _Claim, tested: AtTruth, mus: Sequence[float]) -> tuple[Floats, Floats]:
    sample = _sample(claim.mixture(tested, mus), tested)
    errors = np.std([*map(claim.chances, sample.parts(_PARTS))], axis=0, ddof=1) / sqrt(_PARTS)
    return np.minimum(claim.chances(sample), 1.0), errors


def _curve(
    claim: _Claim, name: str, tested: AtTruth, scale: float, mus: Sequence[float] | None
) -> PowerCurve:
    reach, reach_error = claim.reach(tested), None
    by_toys = claim.needs_toys(tested, reach) if reach < inf else tested.options.calculator == "toys"
    if by_toys and reach < inf:
        reach, reach_error = claim.reach_by_toys(tested, reach)
    if mus is None:
        top = min(_BEYOND * (reach - tested.null) if reach < inf else 5.0 * tested.scale, tested.farthest)
        mus = (tested.null + np.linspace(0.0, top, 1 + (_TOY_POINTS if by_toys else _POINTS))).tolist()
    mus = sorted(set(map(float, mus)))
    if not by_toys:
        chances, errors = [claim.chance(tested, mu) for mu in mus], None
    else:
        chances, errors = (own.tolist() for own in _chances_by_toys(claim, tested, mus))
    calculator = "toys" if by_toys else "asymptotic"
    return PowerCurve(
        name, scale, finite(reach), calculator, mus, chances, reach_error=reach_error, errors=errors
    )


def _luminosity_needed(claim: _Claim, at: Callable[[float], AtTruth]) -> tuple[float, float]:
    """Return the multiple of the luminosity from which the median nominal signal suffices, and its error."""
    nominal, noise = at(1.0).model.hypotheses.nominal, {}

    def margin(scale: float) -> float:
        return sqrt(-claim.median_log_p(at(scale), nominal)) - sqrt(-claim.log_level)

    def by_toys(scale: float) -> Floats:
        """Return ln of the chance to miss the claim."""
        chance, error = _chances_by_toys(claim, at(scale), [nominal])
        noise[scale] = 2.0 * float(error[0])
        return np.log(np.maximum(1.0 - chance, 1e-6))

    scale = _root(margin, 1.0, 1.0 / MOST_LUMINOSITY, MOST_LUMINOSITY)
    if scale == inf or not claim.needs_toys(at(scale), nominal):
        return scale, 0.0
    guess = max(scale, 0.2 * at(1.0).scale / nominal if scale <= 1.0 / MOST_LUMINOSITY else 0.0)
    guesses, level = (guess * np.array([0.9, 1.05, 1.2])).tolist(), log(0.5)
    nodes, (curve,) = bracket_crossings(by_toys, level, guesses, bound=MOST_LUMINOSITY, resolution=0.6)
    if curve[-1] >= level:
        return inf, 0.0
    scale = interpolate_crossing(nodes, curve, level)[0]
    error = float(np.interp(scale, nodes, [noise[own] for own in nodes]))
    high, low = (interpolate_crossing(nodes, curve, level + side * error)[0] for side in (-1, 1))
    return scale, min(max(abs(high - low) / 2, 0.01 * scale), scale)


def _root(rising: Callable[[float], float], guess: float, lowest: float, highest: float) -> float:
    """Return where a function of x > 0 turns positive: at least `lowest`, and inf beyond `highest`."""
    low = high = min(guess, highest)
    while rising(low) > 0.0:
        if low == lowest:
            return lowest
        low, high = max(low / 4.0, lowest), low
    while rising(high) <= 0.0:
        if high == highest:
            return inf
        low, high = high, min(4.0 * high, highest)
    return exp(scipy.optimize.brentq(lambda x: rising(exp(x)), log(low), log(high), xtol=1e-5))
