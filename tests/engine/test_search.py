"""The search for the lowest minimum, and minima on a floor."""

import numpy as np
import pyhf
import pytest
from builders import counting, histosys, modifier, normsys, sample, workspace
from scipy.optimize import minimize_scalar

import limitflow as lf
from benchmarks.minima import gains_on_results, toy_errors
from benchmarks.random_models import rugged


@pytest.mark.parametrize("seed", range(2_000_000, 2_000_025))
def test_random_starts_beat_no_fit_behind_a_result(seed):
    assert max(gains_on_results(lf.load(rugged(seed)), starts=100)) < 0.01


def test_random_starts_change_no_toy():
    errors = np.concatenate([toy_errors(lf.load(rugged(2_000_000 + seed)), 10, 50) for seed in range(25)])
    assert np.abs(errors).max() < 0.1


def test_a_free_factor_has_a_second_valley_in_a_real_card(data):
    model = lf.load(data / "cms_vhbb" / "vhbb_Zmm_SR_250_400_13TeV.txt")
    limit = lf.limit(model, calculator="asymptotic")
    assert limit.expected[2] == pytest.approx(7.61, rel=0.01)  # by Combine
    assert "SF_TT_Zmm_2016" in limit.active_bounds


def pyhf_factor(alpha, hi, lo):
    return float(pyhf.interpolators.code4([[[[lo], [1.0], [hi]]]])(np.array([[alpha]])).item())


def test_a_normsys_stops_at_zero_and_the_fit_can_end_there():
    samples = [
        sample("signal", [0, 5], modifier("mu", "normfactor")),
        sample("main", [10, 10]),
        sample("wild", [4, 0], normsys("jes", 1.0, 200.0)),
    ]
    source = workspace({"SR": (samples, [3, 15])})
    model = lf.load(source)
    for alpha in (-1.5, -0.3, 0.005, 0.5, 0.95):
        factor = max(pyhf_factor(alpha, 1.0, 200.0), 0.0)
        assert model.rates(np.array([1.0, alpha]))[0] == pytest.approx(10 + 4 * factor)
    best = lf.fit(model)
    assert pyhf_factor(best.parameters["jes"].value, 1.0, 200.0) == pytest.approx(0, abs=1e-4)
    assert best.converged
    assert [notice.modifier for notice in lf.check(source).notices] == ["jes"]


def test_huge_factors_let_a_root_set_the_yield_for_free():
    huge = [normsys(f"huge_{i}", 1e4, 1e4) for i in range(6)]
    samples = [
        sample("signal", [0, 5], modifier("mu", "normfactor")),
        sample("main", [10, 10]),
        sample("wild", [1, 0], normsys("jes", 1.0, 200.0), *huge),
    ]
    held = [{"name": entry["name"], "inits": [1.0], "auxdata": [1.0]} for entry in huge]
    model = lf.load(workspace({"SR": (samples, [25, 15])}, held))
    best = lf.fit(model)
    assert model.rates(best.values) == pytest.approx([25, 15], rel=1e-3)
    assert best.deviance < 1e-3


@pytest.mark.parametrize("count", [2, 7, 9, 12])
def test_a_large_normsys_cannot_blow_up_a_negative_yield(count):
    wild = histosys("shape", [0, 0], [4, 0]), normsys("large", 10.0, 0.9)
    samples = [
        sample("signal", [0, 5], modifier("mu", "normfactor")),
        sample("main", [10, 10]),
        sample("wild", [2, 0], *wild),
    ]
    model = lf.load(workspace({"SR": (samples, [count, 15])}))

    def profile(shape):
        def deviance(large):
            rate = 10 + max(2 - 2 * shape, 0) * pyhf_factor(large, 10.0, 0.9)
            return 2 * (rate - count + count * np.log(count / rate)) + shape**2 + large**2

        return minimize_scalar(deviance, bounds=(-1, 1), options={"xatol": 1e-7}).fun

    lowest = minimize_scalar(profile, bounds=(-1, 2), options={"xatol": 1e-7}).fun
    assert lf.fit(model).deviance == pytest.approx(lowest, abs=1e-5)


def test_verify_says_where_a_floor_makes_us_differ_from_pyhf():
    source = counting(8, 10.0, 5.0, normsys("jes", 1.0, 200.0))
    source["measurements"][0]["config"]["parameters"] = [{"name": "jes", "inits": [0.5], "fixed": True}]
    verification = lf.verify(lf.load(source))
    assert verification.agrees
    assert verification.fits[0].floored == ["SR/background"]
    assert "stops SR/background at zero" in repr(verification)


def test_no_sample_of_3l_erjr_turns_negative_in_toys(data):
    path = data / "benchmarks" / "3L_eRJR.json"
    assert lf.limit(lf.load(path), calculator="toys").expected[4] == pytest.approx(1.7, abs=0.15)
    assert "MUON_ID" in [notice.modifier for notice in lf.check(path).notices]


def test_free_factors_may_trade_places_under_a_one_sided_variation():
    first, second = [368.67, 85.3, 18.65], [96.67, 62.1, 38.4]
    one_sided = histosys("a", first, first), normsys("a", 1.028, 1.028)
    samples = [
        sample("signal", [15.17, 37.58, 2.73], modifier("mu", "normfactor")),
        sample("b0", [274.04, 86.0, 26.99], modifier("k0", "normfactor"), *one_sided),
        sample("b1", [83.37, 61.29, 45.06], modifier("k1", "normfactor"), histosys("a", second, second)),
    ]
    model = lf.load(workspace({"SR": (samples, [332, 227, 80])}))
    assert lf.significance(model, calculator="asymptotic").z == pytest.approx(3.568, abs=0.005)  # 300 starts


def test_a_minimum_on_a_floor_is_found_though_steps_run_into_bounds():
    shape, rate = modifier("sf", "shapefactor"), modifier("k", "normfactor")
    vanishing = normsys("a", 3.386, 0.295), histosys("a", [100.386, 13.259, 32.314], [0, 21.267, 37.182])
    first = [
        sample("signal", [20.406, 14.256, 25.108], modifier("mu", "normfactor")),
        sample("b1", [27.979, 22.831, 21.033], shape, normsys("a", 1.953, 0.976)),
        sample("b2", [48.295, 17.263, 34.748], *vanishing),
    ]
    second = [
        sample("signal", [2.884, 1.687, 2.685], modifier("mu", "normfactor")),
        sample("b1", [46.727, 8.293, 43.818], shape),
        sample(
            "b2",
            [10.947, 10.41, 64.847],
            rate,
            histosys("a", [13.321, 9.666, 51.032], [8.573, 11.154, 78.662]),
        ),
        sample("b3", [56.989, 56.363, 64.007]),
    ]
    model = lf.load(workspace({"c0": (first, [53, 55, 113]), "c1": (second, [115, 60, 167])}))
    assert lf.fit(model, fix={"mu": 2.89356}).deviance == pytest.approx(12.6472, abs=1e-3)  # 60 starts
