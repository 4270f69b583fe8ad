"""Toy results, against exact Poisson sums."""

import numpy as np
import pytest
from builders import counting, modifier, normsys, random_workspace, sample, workspace
from scipy.optimize import brentq
from scipy.stats import norm, poisson

import limitflow as lf
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators import toys
from limitflow.inference.calculators import weighted_toys as pool
from limitflow.inference.limits import prepare_toys
from limitflow.results import provenance

TOYS = {"calculator": "toys", "threads": 1}


def exact_limit(n, b, alpha=0.05):
    return brentq(lambda s: poisson.logcdf(n, s + b) - poisson.logcdf(n, b) - np.log(alpha), 0, 300)


@pytest.mark.parametrize(
    ("n", "b", "exact"), [(0, 0.5, 2.996), (3, 3, 5.395), (1, 5.5, 3.418), (6, 5.5, 7.013)]
)
def test_exact_limits(n, b, exact):
    limit = lf.limit(lf.load(counting(n, b)), **TOYS)
    assert abs(limit.observed - exact) < 3 * limit.observed_error < 0.061 * exact
    assert limit.failed_toys == 0


@pytest.mark.parametrize(("n", "b"), [(2, 0.0), (2, 30.0), (400, 100.0), (40, 200.0)])
def test_limits_far_from_the_background(n, b):
    limit = lf.limit(lf.load(counting(n, b)), **TOYS)
    exact = brentq(lambda s: poisson.logcdf(n, s + b) - poisson.logcdf(n, b) - np.log(0.05), 0, 400)
    assert abs(limit.observed - exact) < 3 * limit.observed_error < 0.1 * exact


@pytest.mark.parametrize(("n", "b", "mu"), [(4, 0.0, 15.0), (15, 0.5, 40.0), (6, 0.01, 22.0), (3, 20.0, 5.0)])
def test_cls_of_data_far_from_both_hypotheses(n, b, mu):
    result = lf.cls(lf.load(counting(n, b)), mu=mu, **TOYS)
    exact = poisson.cdf(n, b + mu) / poisson.cdf(n, b)
    assert abs(result.observed - exact) < 3 * result.observed_error < 0.6 * exact


def test_the_error_of_an_expected_limit_shows_a_nearby_jump():
    """At b = 1.3, two events or fewer have a probability of 0.857, just above the +1σ quantile."""
    counts = [5, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), 1.3)]
    found = pulls(lf.load(counting(5, 1.3)), [exact_limit(n, 1.3) for n in counts], 40)
    assert np.mean(np.abs(found[:, 4]) < 3) > 0.94


def pulls(model, exact, seeds):
    limits = [lf.limit(model, seed=seed, **TOYS) for seed in range(seeds)]
    values = np.array([[limit.observed, *limit.expected] for limit in limits])
    errors = np.array([[limit.observed_error, *limit.expected_error] for limit in limits])
    return (values - (values.mean(axis=0) if exact is None else exact)) / errors


def test_errors_are_honest_for_discrete_data():
    counts = [4, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), 3.1)]
    found = pulls(lf.load(counting(4, 3.1)), [exact_limit(n, 3.1) for n in counts], 60)
    assert 0.7 < np.sqrt(np.mean(found[:, 0] ** 2)) < 1.3
    assert np.mean(np.abs(found) < 2) > 0.92


def test_errors_are_honest_with_nuisance_parameters():
    model = lf.load(counting([5, 9], [4.0, 11.0], [3.0, 2.0], normsys("b", 1.3, 0.75)))
    assert pulls(model, None, 50).std(axis=0) == pytest.approx(np.ones(6), abs=0.35)


def test_expected_limits_rise_gently_on_a_large_model():
    """Empty tails once sent the search for the lowest limits to 1e10."""
    model = lf.load(random_workspace(3, 300.0))
    by_toys, by_formulae = lf.limit(model, **TOYS), lf.limit(model, calculator="asymptotic")
    assert by_toys.expected == pytest.approx(by_formulae.expected, rel=0.12)
    assert by_toys.asymptotic == pytest.approx(by_formulae.observed)


def test_five_sigma_by_importance_sampling():
    """Two groups of five bins, each with one ratio of signal to background, so two totals are sufficient."""
    background = np.array([1.0, 2, 3, 1, 1, 0.2, 0.4, 0.1, 0.2, 0.1])
    signal = background * np.repeat([0.5, 6.0], 5)
    model = lf.load(counting([2, 3, 5, 1, 2, 2, 4, 1, 1, 1], background, signal))

    first, second = np.meshgrid(np.arange(70), np.arange(40), indexing="ij")
    mus = np.linspace(0, 10, 4001)[:, None, None]
    q0 = 2 * (first * np.log1p(0.5 * mus) + second * np.log1p(6 * mus) - 10 * mus).max(axis=0)
    exact = (poisson.pmf(first, 8) * poisson.pmf(second, 1))[q0 >= q0[13, 9] - 1e-9].sum()

    result = lf.significance(model, **TOYS)
    assert norm.isf(exact) > 4.9
    assert abs(result.p0 - exact) < 3 * result.observed_error < 0.3 * exact
    assert not result.is_bound


def test_an_empty_tail_is_a_bound():
    result = lf.significance(lf.load(counting(30, 1.0, 1.0)), toys=10, **TOYS)
    assert result.is_bound
    assert result.p0 == pytest.approx(0.3)


def test_a_bound_is_not_passed_off_as_an_expected_value():
    model = lf.load(counting([100, 95], [100.0, 100.0], [600.0, 10.0], normsys("b", 1.3, 0.7)))
    formulae = {"calculator": "asymptotic"}
    assert lf.significance(model, **TOYS).expected_z == pytest.approx(
        lf.significance(model, **formulae).expected_z, rel=0.05
    )
    assert max(lf.cls(model, toys=100, **TOYS).expected) < 1e-6


def test_no_excess_is_half_with_either_calculator():
    for calculator in ("toys", "asymptotic"):
        result = lf.significance(lf.load(counting(1, 2.0)), calculator=calculator)
        assert (result.p0, result.z) == (0.5, 0.0)


@pytest.mark.parametrize("test_stat", ["q", "qtilde"])
def test_on_off_distributions_lie_on_the_asymptotic_curves(test_stat):
    norm_factor = modifier("b", "normfactor")
    on = [sample("signal", 50, modifier("mu", "normfactor")), sample("background", 100, norm_factor)]
    model = lf.load(workspace({"on": (on, 100), "off": ([sample("background", 100, norm_factor)], 100)}))
    found = lf.toy_distributions(model, test_stat=test_stat, toys=20_000, threads=1)
    for counted, curve in (
        (found.signal, found.signal_asymptotic),
        (found.background, found.background_asymptotic),
    ):
        assert np.abs(np.cumsum(counted) - np.cumsum(curve)).max() < 0.025


def test_curve_from_toys():
    curve = lf.cls_curve(lf.load(counting(3, 3.0)), toys=4000, **TOYS)
    mus = np.array(curve.mus)
    assert curve.observed[1:] == pytest.approx((poisson.cdf(3, 3 + mus) / poisson.cdf(3, 3))[1:], abs=0.02)


def test_threads_jobs_and_additions_change_nothing(tmp_path):
    model, options = lf.load(random_workspace(4, 3.0)), {"calculator": "toys", "toys": 1000, "seed": 7}
    alone = lf.limit(model, threads=1, **options)
    assert lf.limit(model, threads=3, **options) == alone
    assert lf.limit(model, **options | {"seed": 8}) != alone

    lf.limit(model, store=tmp_path, **options | {"toys": 500})
    first = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    for job in range(3):
        prepare_toys(model, Calculation(store=tmp_path, **options), (job, 3), "cls", 0.95, 0.16)
    every = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    assert first.items() <= every.items()
    assert len(every) == len(first) + 4
    assert lf.limit(model, store=tmp_path, **options) == alone
    assert set(tmp_path.rglob("*.npz")) == set(every)


def test_stored_toys_of_another_model_are_not_used(tmp_path):
    lf.limit(lf.load(counting(3, 3.0)), store=tmp_path)
    other = lf.load(counting(3, 3.1))
    assert lf.limit(other, store=tmp_path) == lf.limit(other)


def test_damaged_toys_and_those_of_other_code_are_thrown_again(tmp_path, monkeypatch):
    model = lf.load(counting(3, 3.0))
    first = lf.cls(model, store=tmp_path).observed
    damaged = next(tmp_path.rglob("*.npz"))
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:50])
    assert lf.cls(model, store=tmp_path).observed == first
    assert damaged.read_bytes() == whole
    monkeypatch.setattr(provenance, "code_digest", lambda *_: "a later version")
    lf.cls(model, store=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("every", [toys.BLOCK, 10])
def test_failed_toys_are_counted_and_kept_or_refused(monkeypatch, caplog, every):
    def failing(*arguments):
        values, best = ratios(*arguments)
        values[::every] = np.nan
        return values, best

    ratios = pool.profile_ratios
    monkeypatch.setattr(pool, "profile_ratios", failing)
    model = lf.load(counting(3, 3.0))
    if every == 10:
        with pytest.raises(lf.ComputationError, match="200 of 2000 toys failed"):
            lf.cls(model, toys=1000)
    else:
        result = lf.cls(model, toys=1000)
        assert result.failed_toys == len(result.failed_data) == 8
        assert "8 of 2000 toys failed" in caplog.text


def test_toys_that_stop_short_of_the_precision_say_so(caplog):
    model = lf.load(counting(2, 3.0, 4.0, normsys("b", 1.3, 0.7)))
    assert lf.cls(model).precision_reached
    assert not caplog.text
    assert lf.cls(model, precision=1e-4).precision_reached is False
    assert "the toys stopped at 10000" in caplog.text


def test_failed_toys_weaken_an_exclusion_and_an_excess(monkeypatch):
    model = lf.load(counting(12, 4.0, 14.0, normsys("b", 1.2, 0.8)))
    options = {"calculator": "toys", "toys": 2000, "threads": 1}
    cls, significance = lf.cls(model, mu=1.3, **options), lf.significance(model, **options)
    fitted = pool.profile_ratios

    def sometimes_failing(*arguments):
        ratios, best = fitted(*arguments)
        ratios[::125] = np.nan
        return ratios, best

    monkeypatch.setattr(pool, "profile_ratios", sometimes_failing)
    assert lf.cls(model, mu=1.3, **options).observed > cls.observed
    assert lf.significance(model, **options).z < significance.z
