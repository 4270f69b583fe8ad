"""Fits, scans and asymptotic tests, against pyhf and closed forms."""

import json
from math import log, sqrt

import numpy as np
import pyhf
import pytest
from builders import counting, modifier, normsys, random_workspace, sample, workspace
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

import limitflow as lf
from limitflow.foundation.errors import NoLimitError
from limitflow.inference.normal import log_tail, z_value

FORMULAE = {"calculator": "asymptotic"}
BENCHMARKS = ("sbottom", "3L_eRJR", "1Lbb", "ttZ_3l", "wide", "tHu", "sleptons", "3L_offshell", "lhcb_rdst")


def deviance(count, rate):
    return 2 * (rate - count + count * log(count / rate))


@given(st.floats(-5, 300))
def test_normal_tails(z):
    assert log_tail(z) == pytest.approx(norm.logsf(z), rel=1e-9, abs=1e-15)
    assert z_value(norm.logsf(z)) == pytest.approx(z, abs=1e-8)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks_match_pyhfs_reference(data, name):
    lines = (data / "benchmarks" / "reference.jsonl").read_text().splitlines()
    reference = next(row for row in map(json.loads, lines) if row["name"] == name)
    model = lf.load(data / "benchmarks" / f"{name}.json")
    fit = lf.fit(model, minos=[reference["poi"]])
    assert fit.twice_nll == pytest.approx(reference["twice_nll"], abs=0.01 if name == "3L_eRJR" else 0.002)
    assert fit.parameters[fit.poi].value == pytest.approx(reference["mu_hat"], abs=2e-4)
    if "minos" in reference:
        assert fit.parameters[fit.poi].minos == pytest.approx(reference["minos"], rel=1e-3)
        return
    limit = lf.limit(model, **FORMULAE)
    assert limit.observed == pytest.approx(reference["limit"]["observed"], rel=0.005)
    # At the two highest limits of sleptons, pyhf's polynomial takes a sample to -1.8 events, and ours stops.
    same = 3 if name == "sleptons" else 5
    assert limit.expected[:same] == pytest.approx(reference["limit"]["expected"][:same], rel=0.005)
    for ours, theirs in zip(limit.expected[same:], reference["limit"]["expected"][same:], strict=True):
        assert 0.98 * theirs < ours < theirs
    assert lf.significance(model, **FORMULAE).z == pytest.approx(reference["z"], abs=0.002)
    assert lf.cls(model, **FORMULAE).expected == pytest.approx(reference["cls"]["expected"], rel=0.005)


def test_sleptons_has_a_lower_conditional_minimum_than_pyhf_finds(data):
    """That is why its observed CLs is 2.5% above the reference."""
    spec = json.loads((data / "benchmarks" / "sleptons.json").read_text())
    ours = lf.fit(lf.load(spec), fix={"mu_SIG": 1.0})
    theirs = pyhf.Workspace(spec)
    model = theirs.model()
    assert -2 * model.logpdf(ours.values, theirs.data(model))[0] == pytest.approx(ours.twice_nll, abs=1e-5)
    assert ours.deviance < 26.103


@pytest.mark.parametrize(("seed", "test_stat"), [(3, "qtilde"), (11, "qtilde"), (6, "q")])
def test_cls_and_p0_match_pyhf(seed, test_stat):
    spec = random_workspace(seed, 100.0)
    theirs = pyhf.Workspace(spec)
    model = theirs.model()
    bounds = model.config.suggested_bounds()
    bounds[model.config.poi_index] = (-3 if test_stat == "q" else 0, 20)
    start = lf.fit(lf.load(spec), fix={"mu": 0.0}).values.tolist()  # pyhf stays in the valley it starts in
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-11))
    try:
        observed, expected = pyhf.infer.hypotest(
            1.8, theirs.data(model), model, start, bounds, test_stat=test_stat, return_expected_set=True
        )
        p0 = pyhf.infer.hypotest(0.0, theirs.data(model), model, start, test_stat="q0")
    finally:
        pyhf.set_backend("numpy", "scipy")
    ours = lf.cls(lf.load(spec), mu=1.8, test_stat=test_stat, **FORMULAE)
    assert [ours.observed, *ours.expected] == pytest.approx(
        [float(observed), *map(float, expected)], rel=2e-3
    )
    assert lf.significance(lf.load(spec), **FORMULAE).p0 == pytest.approx(float(p0), rel=2e-3)


@given(st.integers(0, 2**32), st.sampled_from([0.68, 0.9, 0.95, 0.9999]))
def test_cls_at_each_limit_is_the_level(seed, cl):
    model = lf.load(random_workspace(seed, 100.0))
    limit = lf.limit(model, cl=cl, **FORMULAE)
    assert lf.cls(model, mu=limit.observed, **FORMULAE).observed == pytest.approx(1 - cl, rel=2e-3)
    for index, mu in enumerate(limit.expected):
        assert lf.cls(model, mu=mu, **FORMULAE).expected[index] == pytest.approx(1 - cl, rel=2e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e-6, 1e6, 1e9])
def test_limits_need_no_hint_of_their_scale(unit):
    plain, scaled = (lf.load(counting(57, 50.0, size, normsys("b", 1.1, 0.9))) for size in (1.0, unit))
    assert lf.limit(scaled).observed * unit == pytest.approx(lf.limit(plain).observed, rel=1e-4)
    assert lf.significance(scaled, **FORMULAE).z == pytest.approx(
        lf.significance(plain, **FORMULAE).z, rel=1e-4
    )


def test_significance_of_a_counting_experiment():
    result = lf.significance(lf.load(counting(130, 100.0, 20.0)), **FORMULAE)
    assert result.z == pytest.approx(sqrt(deviance(130, 100)))
    assert result.expected_z == pytest.approx(sqrt(deviance(120, 100)))


def test_clsb_and_power_constrained_limits():
    model = lf.load(counting(9850, 10_000.0))
    clsb, pcl = (lf.limit(model, method=method, test_stat="q", **FORMULAE) for method in ("clsb", "pcl"))
    assert clsb.observed == pytest.approx(
        brentq(lambda s: deviance(9850, 1e4 + s) - 1.64485**2, 0, 500), rel=1e-3
    )
    assert clsb.expected[0] == 0
    assert pcl.observed == pytest.approx(100 * (1.64485 + norm.ppf(0.16)), rel=0.01)
    assert pcl.expected[0] == pcl.observed


def test_pre_fit_asimov_data_ignore_the_observation():
    few, many = (lf.load(counting(n, 100.0, 10.0, normsys("b", 1.2, 0.8))) for n in (80, 130))
    assert lf.limit(few, asimov="pre-fit", **FORMULAE).expected == pytest.approx(
        lf.limit(many, asimov="pre-fit", **FORMULAE).expected
    )
    assert lf.limit(few).expected[2] < 0.9 * lf.limit(many).expected[2]


def test_a_limit_that_does_not_exist_is_none():
    """With a 40% Gaussian uncertainty, no signal is more than 2.5σ from the background."""
    signal = sample("signal", 10, modifier("mu", "normfactor"), modifier("stat", "staterror", [4.0]))
    limit = lf.limit(lf.load(workspace({"SR": ([signal, sample("background", 100)], 100)})), **FORMULAE)
    assert [value is None for value in limit.expected] == [False, False, False, True, True]


def test_cls_stays_on_its_plateau_far_beyond_the_limits(data):
    """One leap to this value lands where a staterror, at 200 times the cost, hides the signal."""
    archive = data / "atlas_sbottom" / "sbottom-likelihoods.tar.gz"
    model = lf.load(archive, region="RegionB", point="sbottom_600_131_1")
    near, far = (lf.cls(model, mu=mu, **FORMULAE).observed for mu in (1e3, 3e4))
    assert far == pytest.approx(near, rel=0.05)


def test_a_signal_with_a_free_twin_has_no_limit():
    signal = sample("signal", 10, modifier("mu", "normfactor"), modifier("twin", "normfactor"))
    with pytest.raises(NoLimitError, match="'mu'"):
        lf.limit(lf.load(workspace({"SR": ([signal, sample("background", 100)], 100)})))


def test_errors_and_minos_of_a_counting_experiment():
    mu = lf.fit(lf.load(counting(9, 4.0)), minos="all").parameters["mu"]
    ends = [brentq(lambda rate: deviance(9, rate) - 1, *span) - 9 for span in ((4, 9), (9, 20))]
    assert (mu.value, mu.error, mu.at_bound) == (pytest.approx(5), pytest.approx(3), False)
    assert mu.minos == pytest.approx(ends, rel=1e-4)


def test_minos_stops_at_a_bound():
    mu = lf.fit(lf.load(counting(90, 100.0)), minos=["mu"]).parameters["mu"]
    upper = brentq(lambda s: deviance(90, 100 + s) - deviance(90, 100) - 1, 0, 50)
    assert mu.at_bound
    assert mu.minos == pytest.approx((0, upper), rel=1e-4)


def test_correlation_of_signal_and_background():
    model = lf.load(counting(120, 100.0, 1.0, modifier("stat", "staterror", [10.0])))
    assert lf.fit(model).correlations(["mu", "stat[0]"])[0, 1] == pytest.approx(-10 / sqrt(220), rel=1e-4)


def test_scans_in_one_and_two_parameters():
    model = lf.load(counting(120, 100.0, 1.0, modifier("stat", "staterror", [10.0])))
    plane = lf.scan(model, "mu", "stat[0]", points=5, ranges=[(0, 40), (0.8, 1.2)])
    expected = [
        [deviance(120, mu + 100 * g) + 100 * (g - 1) ** 2 for g in plane.values[1]] for mu in plane.values[0]
    ]
    assert np.array(plane.delta_twice_nll) == pytest.approx(np.array(expected), abs=1e-6)
    line = lf.scan(model, "stat[0]")
    inside = np.array(line.values) < 1.2
    assert np.array(line.delta_twice_nll)[inside] == pytest.approx(
        100 * (np.array(line.values)[inside] - 1) ** 2, abs=1e-6
    )
    assert line.interval == pytest.approx((0.9, 1.1))


@pytest.mark.parametrize(
    "options",
    [{"cl": 95}, {"calculator": "toy"}, {"test_stat": "q0"}, {"toys": 0}, {"seed": -1}, {"method": "CLs"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(lf.InputError, match=next(iter(options))):
        lf.limit(lf.load(counting(3, 3.0)), **options)
