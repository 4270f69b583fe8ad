"""The default calculator, against exact answers."""

import numpy as np
import pytest
from builders import counting, normsys
from scipy.optimize import brentq
from scipy.stats import norm, poisson

import limitflow as lf
from benchmarks.calculators import ALLOWED, misses
from benchmarks.random_models import non_gaussian


@pytest.mark.parametrize("b", [0.1, 0.3, 1, 2.5, 5, 8, 12, 15, 17, 20, 25, 40, 100])
def test_counting_models(b):
    low, high = max(np.ceil(b - 2 * b**0.5), 0), np.floor(b + 2 * b**0.5)
    for n in np.unique(np.linspace(low, high, 6).round()):
        model = lf.load(counting(n, b))
        exact = brentq(lambda s, n=n: poisson.cdf(n, s + b) / poisson.cdf(n, b) - 0.05, 0, 100)
        assert lf.limit(model, threads=1).observed == pytest.approx(exact, rel=0.1)
        if n > b:
            assert lf.significance(model, threads=1).z == pytest.approx(
                norm.isf(poisson.sf(n - 1, b)), abs=0.15
            )


def test_a_few_empty_bins_that_carry_a_large_model():
    background, signal = [*[5000.0] * 60, 0.2, 0.1], [*[0.01] * 60, 0.6, 0.4]
    model = lf.load(counting([*[5000] * 60, 0, 0], background, signal, normsys("b", 1.1, 0.9)))
    limit = lf.limit(model)
    assert limit.calculator == "toys"
    assert limit.asymptotic < 2.3
    assert limit.observed == pytest.approx(np.log(20), rel=0.1)
    assert lf.significance(model).calculator == "toys"


def test_empty_bins_without_sensitivity_need_no_toys():
    model = lf.load(counting([1010, 0, 1], [1000.0, 0.2, 0.5], [60.0, 0.001, 0.002]))
    assert {test(model).calculator for test in (lf.cls, lf.limit, lf.significance)} == {"asymptotic"}


@pytest.mark.parametrize("seed", [3, 16, 42, 130, 449])
def test_models_that_are_not_gaussian_match_a_long_run_of_toys(seed):
    for name, miss in misses(lf.load(non_gaussian(seed)), toys=10_000).items():
        assert abs(miss.default) < ALLOWED[name], name


def test_mild_uncertainties_keep_the_formulae():
    model = lf.load(counting([520, 290], [500.0, 300.0], [30.0, 40.0], normsys("b", 1.05, 0.95)))
    assert {test(model).calculator for test in (lf.cls, lf.limit, lf.significance)} == {"asymptotic"}


def test_a_toy_result_carries_that_of_the_formulae():
    model = lf.load(counting(1, 0.8, 2.0))
    for test in (lf.cls, lf.limit):
        toys, formulae = test(model), test(model, calculator="asymptotic")
        assert toys.asymptotic == pytest.approx(formulae.observed)
        assert toys.asymptotic_expected == pytest.approx(formulae.expected)


def test_a_toy_limit_is_the_last_crossing():
    """Plain toys give a median CLs of 0.055 at 0.24, 0.018 at 0.3, 0.061 at 0.5 and 0.045 at 0.56."""
    assert lf.limit(lf.load(non_gaussian(1_000_008)), seed=1).expected[2] == pytest.approx(0.545, rel=0.07)
