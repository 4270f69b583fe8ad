"""Measurements, masks, formulas as POIs and model-independent limits, against independent answers."""

from math import asin, sqrt

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import poisson

import limitflow as lf
from benchmarks.simulated import differential
from tests.builders import counting, modifier, normsys, sample, workspace
from tests.conftest import ROOT


def poisson_ends(count):
    """The means at which -2 ln L of one count has risen by 1."""

    def excess(mean):
        return 2 * (mean - count + count * np.log(count / mean)) - 1

    return np.array([brentq(excess, 1e-9, count), brentq(excess, count, 10 * count + 10)])


def with_strength(formula, bounds, start):
    options = {"strength": {"signal": formula}, "bounds": {"g": bounds}, "start": {"g": start}}
    return lf.load(counting(130, 100, 10), poi="g", **options)


@given(st.integers(5, 400), st.floats(1, 200), st.floats(1, 50))
def test_one_count_is_measured_as_in_closed_form_also_below_zero(count, background, signal):
    mu = lf.measure(lf.load(counting(count, background, signal))).pois["mu"]
    nominal = background + signal
    assert mu.value == pytest.approx((count - background) / signal, abs=1e-3)
    assert mu.error == mu.stat == pytest.approx((poisson_ends(count) - count) / signal, rel=2e-3)
    assert mu.expected_error == pytest.approx((poisson_ends(nominal) - nominal) / signal, rel=2e-3)


def test_errors_add_in_quadrature_and_a_hidden_value_changes_none():
    model = lf.load(counting(1_200_000, 1e6, 2e5, normsys("rate", 1.002, 0.998)))
    mu, hidden = (lf.measure(model, hide_pois=hide).pois["mu"] for hide in (False, True))
    assert mu.stat == pytest.approx((-sqrt(1.2e6) / 2e5, sqrt(1.2e6) / 2e5), rel=2e-3)
    assert mu.syst == pytest.approx((-0.01, 0.01), rel=3e-3)
    assert (hidden.value, hidden.error) == (None, mu.error)


def test_two_pois_have_the_covariance_of_least_squares():
    a, b = np.array([4e4, 1e4]), np.array([2e4, 3e4])
    samples = [sample("a", a, modifier("mu", "normfactor")), sample("b", b, modifier("nu", "normfactor"))]
    result = lf.measure(lf.load(workspace({"SR": (samples, a + b)}), poi=["mu", "nu"]))
    design = np.column_stack([a, b])
    covariance = np.linalg.inv(design.T @ (design / (a + b)[:, None]))
    errors = np.sqrt(np.diag(covariance))
    assert [own.error[1] for own in result.pois.values()] == pytest.approx(errors, rel=3e-3)
    assert result.correlations[0][1] == pytest.approx(covariance[0, 1] / errors.prod(), abs=1e-4)


def test_the_shortcut_for_large_models_gives_the_minos_errors():
    model = lf.load(differential(10, 400, 400), poi="mu_*")
    assert model.compiled.packed.is_large
    minos = lf.fit(model, minos=["mu_3"]).parameters["mu_3"].minos
    assert lf.measure(model).pois["mu_3"].error == pytest.approx(minos, rel=1e-3)


def test_a_blind_measurement_and_expect_fit_what_was_put_in():
    document = counting(500, 100, 50, normsys("rate", 1.1, 0.9))
    (channel,) = document["channels"]
    blind = lf.measure(lf.load(document, blind=channel["name"], goal="measurement")).pois["mu"]
    assert blind.value == pytest.approx(1, abs=1e-4)
    assert blind.error == pytest.approx(blind.expected_error, rel=1e-3)
    assert lf.measure(lf.load(document, expect={"mu": 2.5})).pois["mu"].value == pytest.approx(2.5, abs=1e-4)


def test_the_top_cross_section_is_cabinetrys(example):
    document = example("agc_ttbar").regions[0].background
    mu = lf.measure(lf.load(document)).pois["ttbar_norm"]
    assert (mu.value, *mu.error) == pytest.approx((0.959, -0.116, 0.141), rel=0.01)
    blind = lf.measure(lf.load(document, blind=["4j1b", "4j2b"], goal="measurement")).pois["ttbar_norm"]
    assert np.round((blind.value, *blind.error), 2).tolist() == [1, -0.13, 0.16]


def test_five_pois_are_combines(data):
    maps = yaml.safe_load((ROOT / "examples/cms_vhbb/analysis.yaml").read_text("utf-8"))["map"]
    result = lf.measure(lf.load(data / "cms_vhbb/combined_ratesOnly.txt", mass=125, map=maps))
    by_combine = [
        [6.359, -6.747, 7.012, -1.941, 1.957, -6.578, 6.748],
        [5.809, -2.448, 2.946, -2.185, 2.231, -2.164, 2.331],
        [12.845, -5.181, 6.106, -3.726, 3.820, -4.511, 4.778],
        [5.989, -2.566, 2.815, -2.181, 2.276, -2.320, 2.474],
        [-5.697, -3.618, 4.081, -3.473, 3.978, -4.212, 4.765],
    ]
    ours = [[own.value, *own.error, *own.stat, *own.expected_error] for own in result.pois.values()]
    np.testing.assert_allclose(ours, by_combine, rtol=0.01)


def test_a_masked_channel_is_predicted_with_the_control_regions_error():
    norm = modifier("top", "normfactor")
    channels = {"CR": ([sample("top", 300, norm)], 400), "SR": ([sample("top", 30, norm)], 999)}
    channels["SR"][0].append(sample("signal", 5, modifier("mu", "normfactor")))
    total = lf.yields(lf.load(workspace(channels), mask="SR", fix={"mu": 0})).totals["SR"]
    assert (total.value, total.error, total.observed) == pytest.approx((40, 2, 999), rel=1e-4)


def test_a_pattern_fixes_all_that_it_matches():
    document = counting(130, 100, 10, normsys("jet_a", 1.1, 0.9), normsys("jet_b", 1.2, 0.8))
    best = lf.fit(lf.load(document, fix={"jet_*": 1}))
    assert best.parameters["mu"].value == pytest.approx(0, abs=1e-4)  # 132 are expected without signal
    assert lf.measure(lf.load(document, fix={"jet_*": 1})).pois["mu"].value == pytest.approx(-0.2, abs=1e-4)


def test_mirror_minima_give_an_interval_in_pieces():
    low, high = (poisson_ends(130) - 100) / 10
    square = lf.interval(with_strength("g**2", (-10, 10), 1), method="minos").pieces
    np.testing.assert_allclose(square, np.sqrt([[high, low], [low, high]]) * [[-1], [1]], rtol=1e-3)
    a, b = asin(sqrt(low / 5)), asin(sqrt(high / 5))
    waves = lf.interval(with_strength("5*sin(g)**2", (0, 3), 0.5), method="minos").pieces
    np.testing.assert_allclose(waves, [[a, b], [np.pi - b, np.pi - a]], rtol=1e-3)


@pytest.mark.parametrize(("formula", "power"), [("g**2", 2), ("sqrt(g)", 0.5)])
def test_a_limit_on_a_formulas_poi_is_that_of_the_strength(formula, power):
    plain = lf.limit(lf.load(counting(130, 100, 10)), calculator="asymptotic")
    found = lf.limit(with_strength(formula, (0, 100), 1), calculator="asymptotic")
    assert found.observed**power == pytest.approx(plain.observed, rel=2e-3)


def test_no_limit_is_given_where_a_formula_turns_back_or_fades():
    with pytest.raises(lf.ComputationError, match="no upper limit"):
        lf.limit(with_strength("50*sin(g)**2", (0, 3), 0.5), calculator="asymptotic")
    with pytest.raises(lf.InputError, match="fades"):
        lf.significance(with_strength("1/g**4", (0.1, 100), 1))


def test_the_model_independent_limit_is_that_of_the_summed_count():
    document = counting([3, 2], [1.5, 1.0], [7, 1])
    name = document["channels"][0]["name"]
    found = lf.model_independent(lf.load(document), channel=name, luminosity=10, precision=0.01)
    exact = brentq(lambda s: poisson.cdf(5, 2.5 + s) / poisson.cdf(5, 2.5) - 0.05, 0, 30)
    assert (found.s95_observed, 10 * found.visible_cross_section) == pytest.approx((exact, exact), rel=0.03)
    assert found.p0 == pytest.approx(poisson.sf(4, 2.5), rel=0.1)


def test_what_is_held_at_the_best_fit_does_not_move_a_negative_poi():
    model = lf.load(counting(60, 100, 20, normsys("rate", 1.2, 1 / 1.2)), fix="constrained")
    mu = lf.measure(model).pois["mu"]
    assert mu.value == pytest.approx(-2, abs=1e-3)
    assert mu.error == pytest.approx((poisson_ends(60) - 60) / 20, rel=2e-3)
    assert lf.impacts(model).value == pytest.approx(-2, abs=1e-3)


def test_a_root_bounds_its_parameter_at_zero():
    model = lf.load(counting(104, 100, 10), poi="g", strength={"signal": "sqrt(g)"})
    g = lf.measure(model).pois["g"]
    assert g.value == pytest.approx(0.16, abs=1e-3)
    assert g.value + np.array(g.error) == pytest.approx(
        [0, ((poisson_ends(104)[1] - 100) / 10) ** 2], abs=3e-3
    )


def two_bins(counts, background, mu, k):
    scaled = [sample(name, own, modifier(name, "normfactor")) for name, own in (("mu", mu), ("k", k))]
    return workspace({"SR": ([*scaled, sample("rest", background)], counts)})


def test_the_expected_error_does_not_trust_a_start_that_predicts_nothing():
    model = lf.load(two_bins([10_400, 10_000], [0, 0], [400, 0], [1, 1]))
    assert lf.measure(model).pois["mu"].expected_error[1] == pytest.approx(sqrt(20_400) / 400, rel=0.01)


def test_a_further_poi_on_its_bound_is_named():
    model = lf.load(two_bins([150, 60], [100, 100], [20, 0], [10, 10]), poi=["mu", "k"])
    assert lf.interval(model).active_bounds == ("k",)
