"""Marginalisation against closed forms."""

import numpy as np
import pytest
from builders import (
    counting,
    gaussian_signals,
    modifier,
    normsys,
    on_off,
    random_workspace,
    sample,
    workspace,
)
from scipy import stats

import limitflow as lf
from limitflow.inference.bayes.posterior import posterior_of
from limitflow.inference.calculation import Calculation, Priors
from limitflow.inference.hypotheses import Hypotheses
from limitflow.present.canvas import save
from limitflow.present.draw import draw


@pytest.mark.parametrize(("n", "b"), [(0, 0.5), (1, 1e-6), (3, 3), (0, 30), (1100, 1000)])
def test_every_prior_without_nuisance_parameters(n, b):
    result = lf.limit(lf.load(counting(n, b)), method="bayes", toys=250)
    for prior, limit in result.priors.items():
        assert limit == pytest.approx(
            lf.count("poisson", observed=n, background=b, method="bayes", prior=prior).upper, rel=2e-3
        )
    assert result.observed == result.priors["flat"]


@pytest.mark.parametrize("b", [0.5, 40])
def test_the_band_is_that_of_background_toys(b):
    exact = lf.count("poisson", observed=0, background=b, method="bayes").expected
    assert lf.limit(lf.load(counting(0, b)), method="bayes").expected == pytest.approx(exact, rel=0.06)


@pytest.mark.parametrize("method", ["bayes", "hybrid"])
def test_a_poisson_constraint_is_a_gamma_prior(method):
    model = lf.load(counting(6, 4.0, 1.0, modifier("control", "shapesys", [2.0])))
    result = lf.limit(model, method=method, toys=4000)
    assert result.observed == pytest.approx(
        lf.count_on_off(observed=6, off=4).upper, abs=3 * result.observed_error
    )


def test_the_errors_are_honest():
    exact = lf.count_on_off(observed=2, off=1, tau=0.5).upper
    results = [
        lf.limit(on_off(2, 1, 0.5), method="bayes", seed=seed, toys=50, precision=0.1) for seed in range(12)
    ]
    pulls = np.array([(result.observed - exact) / result.observed_error for result in results])
    assert abs(pulls.mean()) < 1 and 0.5 < pulls.std() < 1.7


def test_a_hundred_and_fifty_nuisance_parameters_sum_to_one_log_normal():
    small = [normsys(f"part{i}", np.exp(0.02), np.exp(-0.02)) for i in range(150)]
    result = lf.interval(lf.load(counting(60, 30, 1.0, *small)), method="bayes")
    mus, alpha = np.linspace(0, 100, 4001), np.linspace(-6, 6, 201)[:, None]
    density = np.sum(
        stats.norm.pdf(alpha) * stats.poisson.pmf(60, mus + 30 * np.exp(0.02 * 150**0.5 * alpha)), axis=0
    )
    exact = np.interp([0.15865, 0.84135], (np.cumsum(density) - density / 2) / density.sum(), mus)
    assert result.lower == pytest.approx(exact[0], abs=3 * result.lower_error + 0.02)
    assert result.upper == pytest.approx(exact[1], abs=3 * result.upper_error + 0.02)
    assert result.sampling.r_hat < 1.2


def test_an_interval_keeps_a_negative_lower_bound():
    spec = counting(9900, 10_000, 100.0)
    spec["measurements"][0]["config"]["parameters"] = [{"name": "mu", "bounds": [[-20, 20]]}]
    result = lf.interval(lf.load(spec), method="bayes")
    assert (result.lower, result.upper) == pytest.approx(
        (stats.gamma.ppf([0.15865, 0.84135], 9901) - 10_000) / 100, abs=2e-3
    )


@pytest.mark.parametrize("signal", [1e-6, 1e6])
def test_the_scale_of_the_signal_needs_no_hint(signal):
    assert lf.limit(
        lf.load(counting(3, 3, signal)), method="bayes", toys=50
    ).observed * signal == pytest.approx(5.395, rel=1e-3)


def test_threads_do_not_change_the_numbers():
    model = lf.load(random_workspace(3))
    one, two = (lf.limit(model, method="bayes", toys=250, precision=0.1, threads=n).to_dict() for n in (1, 2))
    assert one == two


def test_an_improper_posterior_is_refused():
    samples = [
        sample("signal", 1, modifier("mu", "normfactor"), modifier("free", "normfactor")),
        sample("b", 3),
    ]
    with pytest.raises(lf.ComputationError):
        lf.interval(lf.load(workspace({"SR": (samples, 3)})), method="bayes")


def uncertain_signal(uncertainty):
    samples = [sample("signal", 1, modifier("mu", "normfactor"), uncertainty), sample("background", 3)]
    return lf.load(workspace({"SR": (samples, 5)}))


def test_the_band_follows_an_uncertain_signal():
    """The right values are quantiles of the toys' own limits, each by quadrature."""
    found = lf.limit(uncertain_signal(normsys("efficiency", 2.0, 0.5)), method="bayes")
    assert found.observed == pytest.approx(21.24, rel=0.01)
    assert found.expected[4] == pytest.approx(63.8, rel=0.12)


def test_a_gaussian_signal_error_of_a_fifth_still_gives_a_limit():
    found = lf.limit(uncertain_signal(modifier("mc", "staterror", [0.2])), method="bayes")
    assert found.observed == pytest.approx(8.91, rel=0.01)  # by quadrature, up to 1e9


def test_the_error_of_the_band_shows_a_step_that_toys_cannot_resolve():
    found = lf.limit(lf.load(counting(1, 0.694)), method="bayes")  # P(0) is 0.4996
    assert found.expected_error[2] == pytest.approx(4.25 - 3.0, abs=0.02)


def limit_by_quadrature(n, backgrounds, weights):
    mus = np.linspace(0, 40, 4001)
    density = weights @ stats.poisson.pmf(n, mus + backgrounds[:, None])
    return np.interp(0.95, (density.cumsum() - density / 2 - density[0] / 2) / np.trapezoid(density), mus)


def test_the_priors_of_a_constraint():
    result = lf.limit(
        lf.load(counting(9, 8, 1, normsys("rate", 1.5, 1 / 1.5))), method="bayes", robustness=True
    )
    alpha = np.linspace(-5, 5, 2001)
    priors = {
        "flat": stats.norm(),
        "sqrt": stats.norm(),
        "uniform": stats.uniform(-(3**0.5), 12**0.5),
        "student": stats.t(4),
    }
    exact = {name: limit_by_quadrature(9, 8 * 1.5**alpha, own.pdf(alpha)) for name, own in priors.items()}
    assert result.nuisance_priors == pytest.approx(exact, rel=0.006)


def test_the_root_prior_of_a_free_factor():
    result = lf.limit(on_off(4, 1, 0.5), method="bayes", nuisance_prior="sqrt", toys=50)
    backgrounds = np.linspace(0.001, 6, 2001) ** 2  # evenly spaced in the root, so that is the prior
    exact = limit_by_quadrature(4, backgrounds, stats.poisson.pmf(1, 0.5 * backgrounds))
    assert result.observed == pytest.approx(exact, abs=4 * result.observed_error)


def test_unequal_tails_of_a_posterior():
    model, exact = lf.load(counting(7, 1e-9)), stats.gamma(8)
    both = lf.interval(model, method="bayes", tails=(0.01, 0.09))
    assert (both.lower, both.upper, both.cl) == pytest.approx((*exact.ppf([0.01, 0.91]), 0.9), rel=2e-3)
    lower = lf.interval(model, method="bayes", tails=(0.05, 0))
    assert (lower.lower, lower.upper) == (pytest.approx(exact.ppf(0.05), rel=2e-3), None)


def test_a_joint_gaussian_posterior_and_its_chains(tmp_path, drawings):
    import arviz

    response = np.array([[1, 0.8, 0], [0, 1, 0.5], [0.2, 0, 2]])
    covariance = np.linalg.inv(response.T @ response)
    errors = np.sqrt(np.diag(covariance))
    result = lf.posterior(
        gaussian_signals(response, response @ [1, 2, 3]), chains_file=tmp_path / "chains.nc"
    )
    for own, mean, error in zip(result.marginals.values(), [1, 2, 3], errors, strict=True):
        assert (own.lower, own.upper) == pytest.approx((mean - error, mean + error), abs=4 * own.error)
    assert result.correlations == pytest.approx(covariance / np.outer(errors, errors), abs=0.03)
    chains = arviz.from_netcdf(tmp_path / "chains.nc")
    assert np.array_equal(chains.posterior["mu1"], result.posterior["mu1"])
    assert float(arviz.rhat(chains)["mu"]) < 1.02
    save(draw(result), tmp_path / "corner.png")
    assert drawings[0].shows("Densest 68%")


def test_a_joint_posterior_weighs_mirror_minima():
    document = counting([130, 95], [100, 100], [10, 4])
    model = lf.load(document, strength={"signal": "c + c**2"}, poi="c", bounds={"c": (-5, 5)}, start={"c": 0})
    c = np.linspace(-5, 5, 2001)
    density = stats.poisson.pmf([130, 95], 100 + np.outer(c + c**2, [10, 4])).prod(axis=1)
    draws = np.ravel(lf.posterior(model).posterior["c"])
    for cut in (-2.0, -0.5, 1.0):
        assert np.mean(draws < cut) == pytest.approx(density[c < cut].sum() / density.sum(), abs=0.025)


def test_a_published_model_with_a_curved_ridge(data):
    tested = Hypotheses(lf.load(data / "benchmarks" / "ttZ_3l.json"), Calculation())
    assert posterior_of(tested, [0.95], Priors(), 0.01).ends[0] == pytest.approx(1.38, rel=0.015)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("low", [1.15, 1.25])
def test_both_sides_of_a_one_sided_variation_count(low, seed):
    model = lf.load(counting([170, 150], [100, 100], [5, 0], normsys("x", 1.3, low)))
    mus, x = np.meshgrid(np.linspace(0.02, 30.02, 751), np.linspace(-5, 5, 401), indexing="ij")
    thetas = np.zeros((x.size, 2))
    thetas[:, model.index("mu")], thetas[:, model.index("x")] = mus.ravel(), x.ravel()
    density = np.exp(-0.5 * model.deviance(thetas)).reshape(x.shape)
    exact = np.interp(0.95, density.sum(axis=1).cumsum() / density.sum(), mus[:, 0] + 0.02)
    result = lf.interval(model, method="bayes", tails=(0, 0.05), seed=seed)
    assert result.upper == pytest.approx(exact, abs=4 * result.upper_error + 0.01)
    draws = np.ravel(lf.posterior(model, "x", seed=seed).posterior["x"])
    assert np.mean(draws < 0) == pytest.approx(density[x < 0].sum() / density.sum(), abs=0.03)
