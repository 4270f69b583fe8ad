"""The likelihood and its derivatives, against pyhf and finite differences."""

import pickle

import numpy as np
import pyhf
import pytest
from builders import counting, differences, hessian_of, modifier, normsys, random_workspace
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammaln

import limitflow as lf
from limitflow.engine.covariance import Covariance
from limitflow.engine.minimiser import minimise

seeds = st.integers(0, 2**32)


def somewhere(model, seed):
    """A point with parameters on both sides of ±1, and the POI at zero half of the time."""
    rng = np.random.default_rng(seed)
    interpolates = np.isin(model.layout.parameters.kinds, ("normsys", "histosys"))
    theta = np.where(
        interpolates, rng.uniform(-2, 2, interpolates.size), rng.uniform(0.6, 1.5, interpolates.size)
    )
    theta[model.poi] *= seed % 2
    return theta


@settings(max_examples=12)
@given(seeds)
def test_rates_and_twice_nll_are_pyhfs(seed):
    spec = random_workspace(seed)
    model, workspace = lf.load(spec), pyhf.Workspace(spec)
    theirs, theta = workspace.model(), somewhere(model, seed)
    assert model.rates(theta) == pytest.approx(theirs.expected_actualdata(theta), rel=1e-12)
    assert model.twice_nll(theta) == pytest.approx(
        -2 * theirs.logpdf(theta, workspace.data(theirs))[0], rel=1e-11
    )
    assert np.bincount(model.layout.cell_bin, model.yields(theta)) == pytest.approx(model.rates(theta))


@given(seeds)
def test_derivatives_match_finite_differences(seed):
    model = lf.load(random_workspace(seed))
    theta = somewhere(model, seed)
    assert model.jacobian(theta) == pytest.approx(differences(model.rates, theta).T, abs=1e-6)
    assert model.gradient(theta) == pytest.approx(differences(model.twice_nll, theta), abs=1e-5)
    assert hessian_of(model, theta) == pytest.approx(differences(model.gradient, theta), abs=1e-4, rel=1e-6)


@given(seeds)
def test_covariance_is_the_inverse_of_the_dense_hessian(seed):
    model = lf.load(random_workspace(seed))
    theta = model.start.copy()
    data = model.expected_data(theta)
    box = model.box.fixing([i for i, name in enumerate(model.names) if name in ("top_norm", "lumi")])
    free = np.flatnonzero(~box.fixed)
    hessian = hessian_of(model, theta, data)[np.ix_(free, free)]
    covariance = Covariance(model, theta, data, box)
    if np.linalg.cond(hessian) < 1e10:
        expected = 2 * np.linalg.inv(hessian)
        assert covariance.matrix(free) == pytest.approx(expected, abs=1e-8, rel=1e-6)
        assert covariance.errors[free] == pytest.approx(np.sqrt(np.diag(expected)))
    assert not covariance.errors[box.fixed].any()


@pytest.mark.parametrize("count", [0, 0.3, 1, 29.9, 30, 1e4])
def test_constant_of_a_poisson_term(count):
    model = lf.load(counting(count, 2 + count))
    rate = 3 + count
    expected = rate - count * np.log(rate) + gammaln(count + 1)
    assert model.twice_nll(np.ones(1)) == pytest.approx(2 * expected, rel=1e-9)


def test_huge_counts_keep_their_digits():
    model = lf.load(counting(1e14, 1e14, 1e7))
    assert model.deviance(np.array([1.0]))[0] == pytest.approx(1.0, rel=1e-6)
    assert model.twice_nll(np.zeros(1)) == pytest.approx(np.log(2 * np.pi * 1e14))


def test_negative_rate_has_no_likelihood():
    assert lf.load(counting(0, 1.0)).deviance(np.array([-2.0]))[0] == np.inf


def test_degenerate_parameters_have_no_error():
    model = lf.load(counting(12, 5.0, 5.0, modifier("norm", "normfactor"), normsys("jes", 1.1, 0.9)))
    parameters = lf.fit(model).parameters
    assert parameters["mu"].error is None
    assert parameters["norm"].error is None
    assert parameters["jes"].error == pytest.approx(1.0, rel=1e-3)


def test_rows_of_the_wrong_length_never_reach_a_kernel():
    model = lf.load(random_workspace(1))
    with pytest.raises(ValueError, match="values in each row"):
        minimise(model, model.data[:-1], model.start, model.box)


def test_a_used_model_can_be_pickled():
    model = lf.load(random_workspace(2))
    fitted = lf.fit(model).twice_nll
    assert lf.fit(pickle.loads(pickle.dumps(model))).twice_nll == fitted
