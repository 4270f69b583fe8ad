"""Berger-Boos, supremum and Cousins-Highland tests, against sums over the outcomes of small experiments."""

import numpy as np
import pytest
from builders import counting, modifier, normsys, on_off
from scipy import optimize, special, stats

import limitflow as lf

ON, OFF = np.mgrid[:90, :70].astype(float)
BOUNDS = 0.5, 12.0


def deviance(on, off, mu, b, tau):
    return 2 * (special.kl_div(on, mu + b) + special.kl_div(off, tau * b))


def profiled(on, off, mu, tau):
    linear = on + off - (1 + tau) * mu
    return np.clip((linear + np.sqrt(linear**2 + 4 * (1 + tau) * off * mu)) / (2 * (1 + tau)), *BOUNDS)


def statistic(on, off, mu, tau):
    """q̃, or q0 for mu = 0."""
    best = np.maximum(on - np.clip(off / tau, *BOUNDS), 0)
    held, free = (deviance(on, off, own, profiled(on, off, own, tau), tau) for own in (mu, best))
    return np.where((best <= mu) | (mu == 0), held - free, 0)


def tail(on, off, tau, mu, true_mu, b):
    inside = statistic(ON, OFF, mu, tau) >= statistic(on, off, mu, tau) - 1e-6
    return np.sum(inside * stats.poisson.pmf(ON, true_mu + b) * stats.poisson.pmf(OFF, tau * b))


def allowed(on, off, tau, mu, beta):
    backgrounds = np.linspace(*BOUNDS, 116)
    rises = deviance(on, off, mu, backgrounds, tau) - deviance(on, off, mu, profiled(on, off, mu, tau), tau)
    return backgrounds[rises <= stats.chi2.isf(beta, 1)]


@pytest.mark.parametrize(("nuisances", "beta"), [("berger-boos", 0.003), ("supremum", 0)])
@pytest.mark.parametrize("method", ["cls", "clsb"])
def test_the_worst_case_limit(method, nuisances, beta):
    def p_value(mu):
        clsb, clb = (max(tail(4, 3, 1, mu, true, b) for b in allowed(4, 3, 1, mu, beta)) for true in (mu, 0))
        plug_in = np.divide(*(tail(4, 3, 1, mu, true, profiled(4, 3, true, 1)) for true in (mu, 0)))
        return beta + (max(clsb / clb, plug_in) if method == "cls" else clsb)

    result = lf.limit(on_off(4, 3, 1, BOUNDS), method=method, nuisances=nuisances, toys=4000)
    exact = optimize.brentq(lambda mu: p_value(mu) - 0.05, 3, 15, xtol=0.01)
    assert result.observed == pytest.approx(exact, abs=3 * result.observed_error + 0.01 * exact)
    assert (result.nuisances, result.beta) == (nuisances, beta or None)


@pytest.mark.parametrize(
    ("nuisances", "beta"), [("berger-boos", 1e-8), ("berger-boos", 1e-3), ("supremum", None)]
)
@pytest.mark.parametrize(("on", "off"), [(9, 2), (24, 3)])
def test_the_worst_case_p0(on, off, nuisances, beta):
    result = lf.significance(on_off(on, off, 1.5, BOUNDS), nuisances=nuisances, beta=beta)
    exact = (beta or 0) + max(tail(on, off, 1.5, 0, 0, b) for b in allowed(on, off, 1.5, 0, beta or 0))
    assert result.p0 == pytest.approx(exact, abs=3 * result.observed_error + 0.03 * exact)


def test_cls_reports_the_worst_p_value_of_the_signal():
    result = lf.cls(on_off(5, 5, 1, BOUNDS), mu=8, nuisances="supremum")
    assert result.clsb == pytest.approx(
        max(tail(5, 5, 1, 8, 8, b) for b in np.linspace(*BOUNDS, 50)), rel=0.1
    )


def test_the_worst_case_band_under_an_uncertain_signal_is_stable():
    document = counting(6, 5, 1, normsys("rate", 1.4, 1 / 1.4))
    document["channels"][0]["samples"][0]["modifiers"].append(normsys("efficiency", 1.3, 1 / 1.3))
    first, second = (
        lf.limit(lf.load(document), nuisances="berger-boos", toys=1000, seed=seed) for seed in (0, 1)
    )
    errors = np.hypot(first.expected_error, second.expected_error)
    assert np.all(np.abs(np.subtract(first.expected, second.expected)) < 3 * errors)


def test_the_worst_case_limit_covers():
    model = on_off(4, 1, 0.3, BOUNDS)
    options = {"mus": [6], "true": {"b": 8}, "toys": 100, "inner_toys": 500}
    (point,) = lf.coverage(model, method="cls", cl=0.8, nuisances="berger-boos", **options).points
    assert point.coverage > 0.8 - 2 * point.error


def test_without_nuisance_parameters_every_treatment_is_exact():
    exact = lf.count("poisson", observed=2, background=3, method="cls")
    result = lf.limit(lf.load(counting(2, 3)), nuisances="berger-boos")
    assert (result.observed, *result.expected) == pytest.approx((exact.upper, *exact.expected), rel=0.03)
    assert result.beta is None


def test_cousins_and_highland_average_p0_over_the_prior():
    result = lf.significance(
        lf.load(counting(14, 4, 1, normsys("rate", 1.4, 1 / 1.4))), nuisances="cousins-highland"
    )
    exact = stats.norm.expect(lambda alpha: stats.poisson.sf(13, 4 * 1.4**alpha), lb=-5, ub=5)
    assert result.p0 == pytest.approx(exact, abs=3 * result.observed_error)


def test_cousins_and_highlands_central_interval():
    model = lf.load(counting(15, 4.0, 1.0, modifier("control", "shapesys", [2.0])))
    result = lf.interval(model, method="neyman", nuisances="cousins-highland", cl=0.9)
    background = stats.gamma(5)  # what four events in a control region of the same size leave
    lower = optimize.brentq(
        lambda mu: background.expect(lambda b: stats.poisson.sf(14, mu + b)) - 0.05, 0, 15
    )
    upper = optimize.brentq(
        lambda mu: background.expect(lambda b: stats.poisson.cdf(15, mu + b)) - 0.05, 5, 40
    )
    assert result.lower == pytest.approx(lower, abs=3 * result.lower_error)
    assert result.upper == pytest.approx(upper, abs=3 * result.upper_error)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"nuisances": "supremum", "calculator": "asymptotic"}, "needs toys"),
        ({"nuisances": "supremum", "method": "bayes"}, "nuisances has no effect"),
        ({"beta": 0.001}, "Berger-Boos"),
        ({"nuisances": "berger-boos", "beta": 0.2}, "beta"),
        ({"robustness": True}, "choose bayes"),
    ],
)
def test_options_that_contradict_each_other(options, word):
    with pytest.raises(lf.InputError, match=word):
        lf.limit(on_off(4, 3, 1), **options)
