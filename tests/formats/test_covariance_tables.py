"""Simulated yields with a covariance, against the multivariate Gaussian itself and against spey."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, poisson

import limitflow as lf

OBSERVED, BACKGROUND, SIGNAL = np.array([[55, 18, 12], [50, 20, 8], [3, 5, 4]])
COVARIANCE = np.array([[36, 9, -1.2], [9, 9, 1.5], [-1.2, 1.5, 4]])
YIELDS = "bin,observed,background,signal\nlow,55,50,3\nmid,18,20,5\nhigh,12,8,4\n"
WITH_ERRORS = "bin,observed,background,error,signal\n1,55,50,6,3\n2,18,20,3,5\n3,12,8,2,4\n"
MATRIX = "36,9,-1.2\n9,9,1.5\n-1.2,1.5,4\n"


@pytest.fixture
def load(tmp_path):
    def load(yields=YIELDS, matrix=MATRIX, function=lf.load):
        (tmp_path / "yields.csv").write_text(yields)
        (tmp_path / "covariance.csv").write_text(matrix)
        return function(tmp_path / "yields.csv", covariance=tmp_path / "covariance.csv")

    return load


def rises(model):
    return [lf.fit(model, fix={"mu": mu}).twice_nll - lf.fit(model).twice_nll for mu in (0, 2)]


def test_the_backgrounds_follow_a_multivariate_gaussian(load):
    def profiled(mu):
        def twice_nll(b):
            prior = multivariate_normal.logpdf(b, BACKGROUND, COVARIANCE)
            return -2 * (poisson.logpmf(OBSERVED, b + mu * SIGNAL).sum() + prior)

        return minimize(twice_nll, BACKGROUND).fun

    assert np.diff(rises(load())) == approx(profiled(2) - profiled(0), abs=1e-6)
    assert lf.convert(load(), to="limitflow").document["version"] == "1.0.0"


def test_spey_finds_the_same(load):
    """The numbers are those of spey 0.2.7's `default.correlated_background`, with its a priori limit."""
    assert rises(load()) == approx([0.465070, 3.797284], abs=1e-5)
    assert lf.limit(load(), calculator="asymptotic", asimov="pre-fit").expected[2] == approx(
        1.46105, rel=1e-4
    )


@pytest.mark.parametrize(
    ("yields", "matrix"),
    [
        (YIELDS, "Covariance\n,low,mid,high\nlow,36,9,-1.2\nmid,9,9,1.5\nhigh,-1.2,1.5,4\n"),
        (YIELDS, ",1,2,3\n1,36,9,-1.2\n2,9,9,1.5\n3,-1.2,1.5,4\n"),
        (YIELDS.replace(",", ";"), MATRIX.replace(",", ";").replace(".", ",")),
        (YIELDS, "# pairs\ni,j,covariance\n1,1,36\n1,2,9\n1,3,-1.2\n2,2,9\n2,3,1.5\n3,3,4\n"),
        (YIELDS, ",high,low,mid\nhigh,4,-1.2,1.5\nlow,-1.2,36,9\nmid,1.5,9,9\n"),
        (YIELDS, "mid,mid,9\nlow,low,36\nlow,mid,9\nlow,high,-1.2\nmid,high,1.5\nhigh,high,4\n"),
        (WITH_ERRORS, ",3,1,2\n3,4,-1.2,1.5\n1,-1.2,36,9\n2,1.5,9,9\n"),
        (YIELDS, "high,low,mid\n4,-1.2,1.5\n-1.2,36,9\n1.5,9,9\n"),
        (WITH_ERRORS, MATRIX),
        (WITH_ERRORS, "1 0.5 -0.1\n0.5 1 0.25\n-0.1 0.25 1\n"),
    ],
)
def test_tables_as_they_are_published(load, yields, matrix):
    assert rises(load(yields, matrix)) == approx(rises(load()), abs=1e-6)


def test_each_signal_column_is_a_point(load):
    yields = "observed,background,signal_200,signal_300\n55,50,3,6\n18,20,5,10\n12,8,4,8\n"
    points = load(yields, function=lf.load_points)
    light, heavy = (lf.limit(point.model(), calculator="asymptotic").observed for point in points)
    assert [point.values for point in points] == [{"mass": 200}, {"mass": 300}]
    assert light == approx(2 * heavy, rel=1e-4)


@pytest.mark.parametrize(
    ("yields", "matrix", "message"),
    [
        (YIELDS, "36,9\n9,9\n", "2 rows of 2 numbers, for 3 bins"),
        (YIELDS, MATRIX.replace("36,9", "36,5"), "not symmetric"),
        (YIELDS, MATRIX.replace("1.5", "9"), "negative eigenvalue"),
        (YIELDS, "0.999,0.5,0\n0.5,1,0\n0,0,1\n", "looks like correlations"),
        (WITH_ERRORS.replace(",6,", ",4,"), MATRIX, "row 1 the error 6"),
        (YIELDS.replace(",20,", ",,"), MATRIX, "line 3: there is no number under 'background'"),
        (YIELDS.replace("observed", "seen"), MATRIX, "needs the columns"),
    ],
)
def test_slips_are_named(load, yields, matrix, message):
    with pytest.raises(lf.InputError, match=message):
        load(yields, matrix)
