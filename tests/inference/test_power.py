"""Power, reach and the luminosity that a claim needs, against Poisson sums and closed forms."""

import numpy as np
import pytest
from builders import counting, histosys, on_off
from scipy import optimize, special, stats

import limitflow as lf

SIGMAS = {"evidence": 3, "discovery": 5}


def exact_power(claim, s, b):
    if claim in SIGMAS:
        return stats.poisson.sf(stats.poisson.isf(stats.norm.sf(SIGMAS[claim]), b), s + b)
    n = np.arange(200)
    return stats.poisson.pmf(n, b) @ (stats.poisson.cdf(n, s + b) <= 0.05 * stats.poisson.cdf(n, b))


def test_few_events_take_toys():
    result = lf.power(lf.load(counting(1, 1.5, 2.0)), mus=[1, 2, 4, 5], luminosities=[1, 2])
    for curve in result.curves:
        s, b = 2.0 * curve.luminosity, 1.5 * curve.luminosity
        exact = [exact_power(curve.claim, mu * s, b) for mu in curve.mus]
        assert curve.calculator == "toys"
        assert np.all(np.abs(np.subtract(curve.power, exact)) <= 4 * np.array(curve.errors) + 0.003)
        reach = optimize.brentq(
            lambda mu, own=(curve.claim, s, b): exact_power(own[0], mu * own[1], own[2]) - 0.5, 0, 20
        )
        assert curve.reach == pytest.approx(reach, abs=4 * curve.reach_error + 0.005 * reach)
    scales = np.linspace(0.5, 20, 1000)
    for claim, needed in result.luminosity_needed.items():  # the power is a saw, with several crossings
        suffices = np.array([exact_power(claim, 2.0 * scale, 1.5 * scale) >= 0.5 for scale in scales])
        assert 0.97 * scales[suffices].min() < needed < 1.03 * scales[~suffices].max()


def test_without_background_one_event_is_a_discovery():
    _, discovery, exclusion = lf.power(lf.load(counting(0, 0.0))).curves
    assert (discovery.reach, exclusion.reach) == pytest.approx((np.log(2), np.log(20)), rel=0.04)


def test_a_systematic_uncertainty_ends_the_gain_from_luminosity():
    model = lf.load(counting(1e6, 1e6, 4000, histosys("rate", 1e6 + 1000, 1e6 - 1000)))
    result, sigma = lf.power(model, mus=[0.5, 1]), 2**0.5 / 4
    evidence, discovery, exclusion = result.curves
    assert evidence.calculator == "asymptotic"
    assert [own.reach for own in result.curves] == pytest.approx(sigma * np.array([3, 5, 1.96]), rel=3e-3)
    assert discovery.power == pytest.approx(stats.norm.cdf(np.array([0.5, 1]) / sigma - 5), rel=0.02)
    k = stats.norm.ppf(exclusion.power[1])
    assert stats.norm.cdf(k - 1 / sigma) / stats.norm.cdf(k) == pytest.approx(0.05, rel=0.01)
    needed = {"evidence": 1 / (16 / 9 - 1), "exclusion": 1 / (16 / 1.96**2 - 1)}
    assert result.luminosity_needed.pop("discovery") is None
    assert result.luminosity_needed == pytest.approx(needed, rel=0.01)


def test_toys_find_the_tail_where_auxiliary_data_fluctuate():
    document = counting(1e6, 1e6, 12_000, histosys("rate", 1e6 + 3000, 1e6 - 3000))
    sigma = 10**0.5 / 12
    evidence = lf.power(lf.load(document), calculator="toys", mus=[1], toys=4000).curves[0]
    assert evidence.reach == pytest.approx(3 * sigma, rel=0.03)
    blind = lf.load(document, blind="SR")
    assert lf.significance(blind, calculator="toys").expected_z == pytest.approx(1 / sigma, abs=0.15)
    assert lf.significance(blind).calculator == lf.limit(blind).calculator == "asymptotic"


def test_an_excess_raises_the_background_that_it_is_tested_against():
    """With a weak control region, the plug-in test takes most of a small excess for background."""
    on, off = np.mgrid[:200, :60].astype(float)
    fitted = (on + off) / 1.2
    q0 = 2 * (special.kl_div(on, fitted) + special.kl_div(off, 0.2 * fitted)) * (on > 5 * off)
    is_evidence = np.zeros(on.shape, bool)
    for total in range(1, 110):  # the fitted background depends on the sum of both counts alone
        chances = stats.poisson.pmf(on, total / 1.2) * stats.poisson.pmf(off, 0.2 * total / 1.2)
        for place in zip(*np.nonzero(on + off == total), strict=True):
            is_evidence[place] = chances[q0 >= q0[place] - 1e-9].sum() <= stats.norm.sf(3)

    def exact(signal):
        return np.sum(is_evidence * stats.poisson.pmf(on, 5 + signal) * stats.poisson.pmf(off, 1))

    evidence = lf.power(on_off(5, 1, 0.2, (0, 1000)), mus=[20, 35, 50], toys=12_000).curves[0]
    assert evidence.reach == pytest.approx(optimize.brentq(lambda s: exact(s) - 0.5, 10, 60), rel=0.05)
    assert evidence.power == pytest.approx([*map(exact, evidence.mus)], abs=0.06)
