"""Marginalisation against closed forms."""

import numpy as np
import pytest
from builders import counting, modifier, normsys, random_workspace, sample, workspace
from scipy import stats

import limitflow as lf


def on_off(on, off, tau):
    background = modifier("b", "normfactor")
    channels = {
        "on": ([sample("signal", 1, modifier("mu", "normfactor")), sample("background", 1, background)], on),
        "off": ([sample("background", tau, background)], off),
    }
    return lf.load(workspace(channels, [{"name": "b", "bounds": [[0, 500]]}]))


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
