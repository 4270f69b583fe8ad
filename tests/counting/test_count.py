"""The exact models against published tables, the lectures' numbers and closed forms."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import limitflow as lf
from limitflow.counting.recipes import METHODS, Recipe


def ends(model, observed, method, **settings):
    return [float(end[0]) for end in Recipe(model, method, **settings).ends(np.array([float(observed)]))]


def table(path):
    with path.open() as lines:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(lines)]


def test_all_poisson_entries_of_feldman_and_cousins(data):
    rows = table(data / "feldman_cousins" / "poisson.csv")
    assert len(rows) == 420
    for row in rows:
        found = ends("poisson", row["n"], "feldman-cousins", background=row["b"], cl=row["cl"])
        assert found == pytest.approx([row["lower"], row["upper"]], abs=0.01), row


def test_all_gaussian_entries_of_feldman_and_cousins(data):
    rows = table(data / "feldman_cousins" / "gaussian.csv")
    assert len(rows) == 244
    for row in rows:
        found = ends("gaussian", row["x"], "feldman-cousins", cl=row["cl"])
        assert found == pytest.approx([row["lower"], row["upper"]], abs=0.01), row


@pytest.mark.parametrize("x", [-2.0, 0.0, 1.8, 5.0])
def test_the_unified_interval_of_large_counts_is_the_gaussian_one(x):
    found = np.array(ends("poisson", 1e8 + x * 1e4, "feldman-cousins", background=1e8, cl=0.9))
    assert found / 1e4 == pytest.approx(ends("gaussian", x, "feldman-cousins", cl=0.9), abs=1e-3)


def test_a_goodness_of_fit_below_one_percent_is_flagged():
    flagged = lf.count("gaussian", observed=-4.8, sigma=2.0, method="feldman-cousins")
    assert flagged.poor_fit and "below 1%" in repr(flagged)
    assert not lf.count("gaussian", observed=-4.6, sigma=2.0, method="feldman-cousins").poor_fit


def test_three_of_ten():
    result = lf.count("binomial", observed=3, trials=10, cl=0.6827)
    assert (result.lower, result.upper) == pytest.approx((0.142, 0.508), abs=5e-4)


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_clopper_pearson_is_the_beta_quantile(trials, fraction):
    k = round(fraction * trials)
    lower = stats.beta.ppf(0.025, k, trials - k + 1) if k else 0.0
    upper = stats.beta.ppf(0.975, k + 1, trials - k) if k < trials else 1.0
    assert ends("binomial", k, None, trials=trials) == pytest.approx([lower, upper], rel=1e-7, abs=1e-14)


def test_classical_limits_near_the_boundary():
    at_90 = lf.count("poisson", observed=0, background=2.5, method="classical", cl=0.9)
    assert at_90.empty and "empty" in repr(at_90)
    assert at_90.upper == pytest.approx(-0.197, abs=5e-4)
    at_95 = lf.count("poisson", observed=0, background=2.5, method="classical")
    assert not at_95.empty
    assert at_95.upper == pytest.approx(0.496, abs=5e-4)
    assert at_95.mean_upper == pytest.approx(4.44, abs=0.01)
    assert lf.count("poisson", observed=0, method="classical").upper == pytest.approx(3.00, abs=0.005)


@pytest.mark.parametrize("method", ["cls", "bayes"])
@pytest.mark.parametrize(
    ("n", "b", "limit"), [(0, 0.5, 2.996), (3, 3, 5.395), (1, 5.5, 3.418), (6, 5.5, 7.013), (0, 5000, 2.996)]
)
def test_cls_and_the_flat_prior_give_the_same_limits(method, n, b, limit):
    assert lf.count("poisson", observed=n, background=b, method=method).upper == pytest.approx(
        limit, abs=1e-3
    )


def test_priors():
    assert ends("poisson", 4, "bayes", prior="jeffreys")[1] == pytest.approx(
        stats.gamma.ppf(0.95, 4.5), rel=1e-4
    )
    assert ends("poisson", 0, "bayes", prior="sqrt", background=3)[1] == pytest.approx(1.92073, rel=1e-4)
    falling = lf.count("poisson", observed=2, method="bayes", prior=lambda s: np.exp(-s))
    assert falling.upper == pytest.approx(stats.gamma.ppf(0.95, 3) / 2, rel=1e-4)
    central = ends("binomial", 10, "bayes-central", trials=10, prior="jeffreys")
    assert central == pytest.approx(stats.beta.ppf([0.025, 0.975], 10.5, 0.5), rel=1e-4)


def test_the_power_constraint_stops_at_the_minus_one_sigma_limit():
    assert ends("gaussian", -3, "pcl")[1] == pytest.approx(stats.norm.ppf(0.95) + stats.norm.ppf(0.16))
    assert ends("gaussian", 1, "pcl")[1] == pytest.approx(1 + stats.norm.ppf(0.95))
    assert ends("poisson", 0, "pcl", background=5, min_power=0.5) == ends(
        "poisson", 5, "classical", background=5
    )


def test_p_values():
    assert lf.count("binomial", observed=17, trials=20).two_sided_p_value == pytest.approx(0.0026, abs=5e-5)
    peak = lf.count("poisson", observed=11, background=3.2)
    assert peak.p_value == pytest.approx(5e-4, abs=1e-5)
    assert peak.z == pytest.approx(stats.norm.isf(stats.poisson.sf(10, 3.2)))
    assert 60 < lf.count("poisson", observed=1000, background=10).z < 90
    assert lf.count("poisson", observed=0, background=10).z == 0


def test_power():
    result = lf.count("poisson", observed=3, background=3.2, signal=8.0, size=1e-3)
    assert result.power == pytest.approx(stats.poisson.sf(10, 11.2))
    gaussian = lf.count("gaussian", observed=0, sigma=2.0, signal=6.0)
    assert (gaussian.power, gaussian.expected_z) == pytest.approx(
        (stats.norm.sf(stats.norm.ppf(0.95) - 3), 3)
    )


def test_expected_gaussian_limits():
    band = np.arange(-2, 3)
    expected = stats.norm.isf(0.05 * stats.norm.cdf(band)) + band
    assert lf.count("gaussian", observed=0.3, sigma=2.0).expected == pytest.approx(2 * expected)


@pytest.mark.parametrize(
    ("n", "b", "error"), [(6, 5.5, 1.65), (0, 2, 1), (80, 100, 30), (10500, 10000, 1000)]
)
def test_cousins_highland_against_adaptive_integration(n, b, error):
    def tail(s):
        integrand = lambda t: stats.poisson.cdf(n, s + t) * np.exp(-0.5 * ((t - b) / error) ** 2)  # noqa: E731
        return integrate.quad(integrand, max(b - 9 * error, 0), b + 9 * error)[0]

    limit = lf.count(
        "poisson", observed=n, background=b, background_error=error, method="cousins-highland"
    ).upper
    assert tail(limit) / tail(0) == pytest.approx(0.05, rel=1e-3)


def test_cousins_and_highlands_formula_for_a_small_efficiency_error():
    assert ends("poisson", 0, "cousins-highland", signal_error=0.1, cl=0.9)[1] == pytest.approx(
        2.3026 * (1 + 2.3026 * 0.01 / 2), rel=5e-4
    )


@pytest.mark.parametrize("method", ["cousins-highland", "convolution", "quadrature"])
def test_hybrids_reach_the_known_limits(method):
    assert ends("poisson", 6, method, background=5.5)[1] == pytest.approx(7.013, abs=1e-3)
    gaussian = 3000 + stats.norm.ppf(0.95) * np.hypot(np.sqrt(103_000), 400)
    found = ends("poisson", 103_000, method, background=100_000, background_error=400)[1]
    assert found == pytest.approx(gaussian, rel=2e-3)


@pytest.mark.parametrize(
    ("n", "m", "tau"), [(4, 5, 5.0), (0, 40, 1.0), (140, 100, 1.2), (3, 0, 0.1), (2, 900, 10.0)]
)
def test_on_off(n, m, tau):
    def tail(s):  # the background count is negative binomial
        k = np.arange(n + 1)
        return stats.nbinom.pmf(k, m + 1, tau / (1 + tau)) @ stats.poisson.cdf(n - k, s)

    result = lf.count_on_off(observed=n, off=m, tau=tau)
    assert result.upper == pytest.approx(
        optimize.brentq(lambda s: tail(s) / tail(0) - 0.05, 0, 500), rel=1e-4
    )
    assert result.p_value == pytest.approx(stats.binom.sf(n - 1, n + m, 1 / (1 + tau)))


def test_on_off_profile():
    result = lf.count_on_off(observed=150, off=100, method="profile", cl=0.6827)
    li_ma = np.sqrt(2 * (150 * np.log(2 * 150 / 250) + 100 * np.log(2 * 100 / 250)))
    assert result.likelihood_ratio_z == pytest.approx(li_ma)
    assert (result.upper - result.lower) / 2 == pytest.approx(np.sqrt(250), rel=0.005)


@pytest.mark.parametrize("method", ["classical", "central", "probability", "feldman-cousins", "cls", "pcl"])
@pytest.mark.parametrize(("model", "settings"), [("poisson", {"background": 3.0}), ("gaussian", {})])
def test_frequentist_methods_cover(model, settings, method):
    assert min(lf.count_coverage(model, method=method, cl=0.9, points=101, **settings).coverage) > 0.9 - 1e-5


def test_flip_flopping_undercovers_and_the_unified_interval_does_not():
    flipping = lf.count_coverage("gaussian", method="flip-flop", cl=0.9, up_to=6, points=61)
    assert flipping.coverage[14:43] == pytest.approx([0.85] * 29, abs=1e-5)  # 1.36 < mu < 4.28
    unified = lf.count_coverage("gaussian", method="feldman-cousins", cl=0.9, points=11)
    assert unified.coverage == pytest.approx([0.9] * 11, abs=1e-5)
    assert min(lf.count_coverage("poisson", method="flip-flop", background=3, cl=0.9).coverage) < 0.89


@pytest.mark.parametrize(
    ("model", "method"), [(model, method) for model in METHODS for method in METHODS[model]]
)
def test_extreme_inputs_give_finite_ordered_answers(model, method):
    cases = {
        "poisson": [{"observed": n, "background": b} for n, b in [(0, 0), (3, 0), (0, 900), (10**5, 99_000)]],
        "binomial": [{"observed": k, "trials": n} for k, n in [(0, 1), (1, 1), (0, 10**6), (5000, 5000)]],
        "gaussian": [{"observed": x, "sigma": s} for x, s in [(-50, 1), (1e-7, 1e-7), (1e9, 1e4)]],
    }
    for case in cases[model]:
        result = lf.count(model, method=method, **case)
        json.dumps(result.to_dict(), allow_nan=False)
        assert result.upper is None or result.empty or 0 <= result.lower <= result.upper, case


@pytest.mark.parametrize(
    ("model", "options", "word"),
    [
        ("poisson", {"observed": 2.5}, "whole"),
        ("poisson", {"observed": 2, "background": float("nan")}, "background"),
        ("poisson", {"observed": 2, "background_error": 1.0}, "cousins-highland"),
        ("poisson", {"observed": 2, "cl": 95}, "cl"),
        ("poisson", {"observed": 2, "method": "bayes", "prior": "flatt"}, "flat"),
        ("binomial", {"observed": 11, "trials": 10}, "observed"),
        ("binomial", {"observed": 1}, "trials"),
        ("gaussian", {"observed": 1, "sigma": 0.0}, "sigma"),
        ("poison", {"observed": 1}, "poisson"),
    ],
)
def test_bad_input(model, options, word):
    with pytest.raises(lf.InputError, match=word):
        lf.count(model, **options)
