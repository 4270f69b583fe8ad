"""The minimiser, against closed forms, SciPy and iminuit."""

from math import sqrt

import numpy as np
import pytest
from builders import (
    counting,
    hessian_of,
    histosys,
    modifier,
    normsys,
    random_workspace,
    sample,
    wild_workspace,
    workspace,
)
from hypothesis import given
from hypothesis import strategies as st
from iminuit import Minuit
from scipy.optimize import minimize

import limitflow as lf
from limitflow.engine import Search
from limitflow.engine.minimiser import PRECISE, minimise
from limitflow.inference.calculation import Calculation
from limitflow.inference.calculators.toys import ToySource
from limitflow.inference.hypotheses import Hypotheses
from limitflow.inference.statistics import Statistic, poi_box, profile_ratios


def migrad(model, data, start):
    minuit = Minuit(
        lambda theta: min(model.deviance(theta, data)[0], 1e9),
        np.clip(start, model.box.lower, model.box.upper),
        grad=lambda theta: np.nan_to_num(model.gradient(theta, data)),
    )
    minuit.limits, minuit.fixed = np.column_stack(model.box[:2]), model.box.fixed
    minuit.strategy, minuit.tol = 0, 0.01
    return minuit.migrad(ncall=4000, iterate=1).fval


def toys(model, truth, count, seed=0):
    return ToySource(model).draw(truth[None], np.zeros(count, int), np.random.default_rng(seed))


@given(st.integers(0, 2**32), st.sampled_from([1.0, 30.0, 1e6]))
def test_iminuit_finds_nothing_lower(seed, scale):
    model = lf.load(random_workspace(seed, scale))
    ours = minimise(model, model.data, model.start, model.box)
    assert model.deviance(ours.parameters)[0] == pytest.approx(ours.deviance[0], abs=1e-5)
    assert ours.deviance[0] < migrad(model, model.data, model.start) + 1e-5


@pytest.mark.parametrize("seed", range(40))
def test_toys_of_wild_models_converge_at_possible_rates(seed):
    model = lf.load(wild_workspace(seed))
    data = toys(model, model.start, 25, seed)
    for box in (model.box, poi_box(model, Statistic.Q)):
        fits = minimise(model, data, model.start, box, search=Search.TOY)
        assert model.deviance(fits.parameters, data) == pytest.approx(fits.deviance, abs=5e-3)


def test_an_empty_bin_stops_the_poi_at_zero_rate():
    model = lf.load(counting([0, 9], [2.0, 10.0], [4.0, 1.0]))
    fit = minimise(model, model.data, model.start, poi_box(model, Statistic.Q))
    assert fit.parameters[0, 0] == pytest.approx(-0.5, abs=1e-6)
    assert model.rates(fit.parameters).min() >= 0


def test_a_fit_slides_along_a_curved_wall():
    variations = histosys("shape", [0.9, 22.0], [0.01, 17.0]), normsys("rate", 1.3, 0.8)
    model = lf.load(counting([0, 6], [0.2, 20.0], [0.01, 1.0], *variations))
    ours = minimise(model, model.data, model.start, model.box)
    theirs = minimize(
        model.twice_nll,
        model.start,
        method="SLSQP",
        bounds=np.column_stack(model.box[:2]),
        constraints={"type": "ineq", "fun": model.rates},
        tol=1e-12,
    )
    assert 0 <= model.rates(ours.parameters)[0, 0] < 1e-6
    assert ours.deviance[0] + model.constant == pytest.approx(theirs.fun, abs=1e-5)


def test_an_empty_bin_may_be_switched_off_by_its_factor():
    """With the factor on its bound of 1e-10, a negative yield makes a rate that is zero but for rounding."""
    variations = histosys("shape", [1.4, 24.0], [-0.6, 16.0]), modifier("stat", "staterror", [0.4, 0.2])
    model = lf.load(counting([0, 9], [0.4, 20.0], [0.0, 1.0], *variations))
    data = model.data.copy()
    data[model.bins + model.index("stat[0]")] = -0.2
    first = minimise(model, data, model.start, model.box, held=model.poi, search=Search.TOY)
    again = model.compiled.minimise(data, first.parameters, model.box, model.poi, PRECISE, Search.NEAREST)
    assert again.deviance[0] == pytest.approx(first.deviance[0], abs=1e-3)
    assert model.rates(first.parameters).min() > -1e-9


def test_a_start_at_a_negative_rate_is_repaired():
    model = lf.load(counting(5, 2.0, 3.0))
    fit = minimise(model, model.data, np.array([-4.0]), poi_box(model, Statistic.Q))
    assert fit.parameters[0, 0] == pytest.approx(1.0)


def test_impossible_data_give_an_infinite_deviance():
    model = lf.load(counting(2, 0.0, 1.0))
    assert minimise(model, model.data, np.zeros(1), model.box, held=0).deviance[0] == np.inf


def test_thousands_of_factors_reach_their_bound_together():
    counts = np.random.default_rng(0).poisson(0.7, 5000)
    samples = [sample("free", np.ones(5000), modifier("shape", "shapefactor"))]
    model = lf.load(
        workspace({"CR": (samples, counts), "SR": ([sample("s", 2, modifier("mu", "normfactor"))], 3)})
    )
    assert lf.fit(model).values == pytest.approx([1.5, *counts], abs=sqrt(2 * PRECISE))


def test_a_large_model_that_reuses_its_factors_ends_at_the_minimum():
    rng = np.random.default_rng(0)
    background = rng.uniform(50, 500, 160)
    shifts = 0.02 * rng.normal(size=(200, 2, 160))
    shapes = [histosys(f"shape_{i}", *background * (1 + shift)) for i, shift in enumerate(shifts)]
    model = lf.load(counting(rng.poisson(background + 9), background, rng.uniform(0, 20, 160), *shapes))
    fit = minimise(model, model.data, model.start, model.box, search=Search.NEAREST)
    gradient, hessian = model.gradient(fit.parameters[0]), hessian_of(model, fit.parameters[0])
    assert model.compiled.packed.is_large
    assert 0 <= gradient @ np.linalg.solve(hessian, gradient) < 1e-5


def test_a_jacobian_that_would_fill_the_memory_is_refused():
    tied = [sample("free", np.ones(20_000), modifier("shape", "shapefactor"), modifier("mu", "normfactor"))]
    model = lf.load(workspace({name: (tied, np.ones(20_000)) for name in ("A", "B")}))
    with pytest.raises(lf.InputError, match="past the limit"):
        lf.fit(model)


def test_a_symmetric_one_sided_variation_leaves_its_saddle():
    model = lf.load(counting([150, 100], [100.0, 100.0], [0.0, 10.0], histosys("a", [120, 100], [120, 100])))
    alphas = np.linspace(0, 3, 3001)
    lowest = model.deviance(np.column_stack([alphas, 0 * alphas])).min()
    assert lf.fit(model).deviance == pytest.approx(lowest, abs=1e-4)


def test_the_slope_is_that_of_the_profile():
    model = lf.load(random_workspace(5, 1e5))
    starts = np.tile(model.start, (3, 1))
    starts[:, model.poi] = 1.499, 1.5, 1.501
    fits = minimise(model, model.data, starts, model.box, held=model.poi)
    assert fits.slope[1] == pytest.approx((fits.deviance[2] - fits.deviance[0]) / 0.002, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 300) for name in ("sbottom", "3L_eRJR", "1Lbb", "ttZ_3l", "wide", "tHu", "3L_offshell")),
        ("sleptons", 50),
        ("lhcb_rdst", 50),
    ],
)
def test_no_toy_of_a_real_model_fails(data, name, count):
    model = lf.load(data / "benchmarks" / f"{name}.json")
    tested = Hypotheses(model, Calculation())
    for mu in (0.0, tested.scale):
        truth = tested.truth(mu)
        assert np.isfinite(
            profile_ratios(model, toys(model, truth, count), [tested.scale], Statistic.QTILDE, truth)[0]
        ).all()


@pytest.mark.parametrize("name", ["sbottom", "3L_eRJR", "1Lbb"])
def test_toy_minima_are_no_higher_than_iminuits_from_several_starts(data, name):
    model = lf.load(data / "benchmarks" / f"{name}.json")
    truth, rng = Hypotheses(model, Calculation()).truth(0.0), np.random.default_rng(1)
    interpolates = np.isin(model.layout.parameters.kinds, ("normsys", "histosys"))
    for toy in toys(model, truth, 3):
        ours = minimise(model, toy, truth, model.box, search=Search.TOY).deviance[0]
        starts = [truth, model.start, truth + 0.5 * interpolates * rng.normal(size=truth.size)]
        assert ours < min(migrad(model, toy, start) for start in starts) + 1e-3


def fail_at_first(model, failures):
    """Make Newton's method fail in its first calls, where it starts. Return the starts of every call."""
    newton, starts = model.compiled.minimise, []

    def unreliable(data, start, *settings):
        starts.append(np.atleast_2d(start))
        fits = newton(data, start, *settings)
        if len(starts) <= failures:
            fits.parameters[:], fits.deviance[:] = start, np.nan
        return fits

    model.compiled.minimise = unreliable
    return starts


@pytest.mark.parametrize("failures", [1, 2])
def test_a_failed_fit_is_retried_from_other_starts_and_then_from_minuits_minimum(failures):
    model = lf.load(random_workspace(3))
    right = minimise(model, model.data, model.start, model.box, held=model.poi)
    starts = fail_at_first(model, failures)
    rescued = minimise(model, model.data, model.start, model.box, held=model.poi)
    assert rescued.rows == pytest.approx(right.rows, abs=1e-3)
    assert len(starts[1]) > 10
    assert model.deviance(starts[2])[0] == pytest.approx(right.deviance[0], abs=0.01)


def test_a_fit_that_nothing_rescues_is_an_error():
    model = lf.load(random_workspace(3))
    fail_at_first(model, np.inf)
    with pytest.raises(lf.ComputationError, match="did not converge"):
        lf.fit(model)
