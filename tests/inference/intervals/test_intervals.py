"""Intervals, regions, coverage and ensembles on models whose answers are known."""

import json

import numpy as np
import pytest
from builders import as_workspace, counting, histosys, modifier, normsys, on_off, sample, workspace
from scipy import special, stats

import limitflow as lf
from limitflow.cli.main import run
from limitflow.results.fits import ConfidenceRegion, Coverage, EnsembleTest, Interval


def two_signals(first, second):
    """Two bins in which each signal strength is measured with a unit Gaussian error."""
    channels = {
        name: (
            [sample("signal", 1000, modifier(name, "normfactor")), sample("background", 1e6)],
            1e6 + 1000 * x,
        )
        for name, x in (("mu", first), ("nu", second))
    }
    return lf.load(workspace(channels, [{"name": "nu", "bounds": [[0, 50]]}]))


@pytest.mark.parametrize("x", [-2.0, 0.5, 1.6, 4.0])
def test_the_construction_of_a_bounded_gaussian(x):
    result = lf.interval(lf.load(counting(1e6 + 1000 * x, 1e6, 1000)), method="feldman-cousins", cl=0.9)
    exact = lf.count("gaussian", observed=x, method="feldman-cousins", cl=0.9)
    assert result.lower == pytest.approx(exact.lower, abs=3 * result.lower_error + 0.005)
    assert result.upper == pytest.approx(exact.upper, abs=3 * result.upper_error + 0.005)
    assert result.upper_error < 0.04


@pytest.mark.parametrize(
    ("n", "b", "ends"),
    [(1, 3.0, (0, 1.88)), (2, 3.0, (0, 3.04)), (6, 3.0, (0.15, 8.47)), (10, 1.0, (4.5, 15.5))],
)
def test_the_construction_of_a_count(n, b, ends):
    result = lf.interval(lf.load(counting(n, b)), method="feldman-cousins", cl=0.9)
    assert result.lower == pytest.approx(ends[0], abs=3 * result.lower_error + 0.01)
    assert result.upper == pytest.approx(ends[1], abs=3 * result.upper_error + 0.01)


def test_the_errors_of_the_construction_are_honest():
    model = lf.load(counting(1e6 + 5000, 1e6, 1000))
    results = [lf.interval(model, method="feldman-cousins", toys=1000, seed=seed) for seed in range(20)]
    pulls = np.array(
        [[(r.lower - 3.9978) / r.lower_error, (r.upper - 6.0028) / r.upper_error] for r in results]
    )
    assert abs(pulls.mean()) < 0.5 and 0.6 < pulls.std() < 1.3


def test_auto_trusts_minos_only_where_wilks_holds():
    regular = lf.interval(lf.load(counting(1400, 1000, 100, normsys("rate", 1.03, 1 / 1.03))))
    assert regular.method == "minos" and regular.wilks.trusted
    assert (regular.upper - regular.lower) / 2 == pytest.approx(np.hypot(1400**0.5, 29.56) / 100, rel=2e-3)
    for model in (counting(1, 0.5), counting(1000, 1000, 100)):  # few events, and the boundary
        result = lf.interval(lf.load(model))
        assert result.method == "feldman-cousins" and not result.wilks.trusted


@pytest.mark.parametrize(
    "model",
    [
        lambda: on_off(14, 1, 0.05),
        lambda: lf.load(counting(9, 3.0, 1.0, *(normsys(name, 1.3, 0.8) for name in "abcd"))),
    ],
)
def test_safer_treatments_of_nuisance_parameters_widen_the_interval(model):
    plug_in, berger_boos, supremum = (
        lf.interval(model(), method="feldman-cousins", nuisances=nuisances, toys=500)
        for nuisances in ("plug-in", "berger-boos", "supremum")
    )
    for wider in (berger_boos, supremum):
        assert wider.lower <= plug_in.lower and wider.upper >= plug_in.upper
        assert "points" in wider.search
    assert berger_boos.beta == 0.003


def test_the_default_goes_on_to_berger_boos_only_where_plug_in_undercovers():
    assert lf.interval(on_off(13, 0, 0.05)).nuisances == "berger-boos"
    assert lf.interval(on_off(13, 0, 0.05), nuisances="plug-in").nuisances == "plug-in"
    assert lf.interval(on_off(13, 12, 1.0), method="feldman-cousins").nuisances == "plug-in"
    options = {"mus": [1], "true": {"b": 12}, "toys": 300, "inner_toys": 1000}
    assert lf.coverage(on_off(13, 1, 0.05), method="feldman-cousins", **options).points[0].coverage > 0.68


def test_plug_in_undercovers_where_berger_boos_does_not():
    """A control region with a twentieth of the background. The exact plug-in coverage is a double sum."""
    tau, signal, background, cl = 0.05, 1.0, 12.0, 0.6827
    n, m = (counts.ravel() for counts in np.meshgrid(np.arange(60.0), np.arange(9.0)))

    def profiled(s):
        half = ((n + m) / (1 + tau) - s) / 2
        b = half + np.sqrt(half**2 + m * s / (1 + tau))
        return b, 2 * (special.kl_div(n, s + b) + special.kl_div(m, tau * b))

    def probabilities(b):
        return stats.poisson.pmf(n, signal + b) * stats.poisson.pmf(m, tau * b)

    fitted, deviance = profiled(signal)
    ratios = deviance - np.where(n > m / tau, 0, profiled(0)[1])
    p_values = np.sum(probabilities(fitted[:, None]) * (ratios >= ratios[:, None] - 1e-7), axis=1)
    exact = probabilities(background) @ (p_values >= 1 - cl)

    plug_in, berger_boos = (
        lf.coverage(
            on_off(13, 1, tau),
            method="feldman-cousins",
            nuisances=nuisances,
            mus=[signal],
            true={"b": background},
            toys=1000,
            inner_toys=1000,
        ).points[0]
        for nuisances in ("plug-in", "berger-boos")
    )
    assert plug_in.coverage == pytest.approx(exact, abs=3 * plug_in.error)
    assert plug_in.coverage < cl - 5 * plug_in.error
    assert berger_boos.coverage > cl


@pytest.mark.parametrize(
    ("method", "exact"),
    [
        ("feldman-cousins", "feldman-cousins"),
        ("bayes-limit", "bayes"),
        ("bayes", "bayes-central"),
        ("cls", "cls"),
    ],
)
def test_measured_coverage_of_a_count_is_the_exact_one(method, exact):
    point = lf.coverage(lf.load(counting(3, 3.0)), method=method, mus=[4.5], cl=0.9).points[0]
    curve = lf.count_coverage("poisson", background=3.0, method=exact, cl=0.9, up_to=4.5, points=2)
    assert point.coverage == pytest.approx(curve.coverage[1], abs=3 * point.error)


def test_minos_overcovers_on_the_boundary():
    result = lf.coverage(lf.load(counting(1e6, 1e6, 1000)), mus=[0.0, 5.0])
    for point, exact in zip(result.points, (0.8413, 0.6827), strict=True):
        assert point.coverage == pytest.approx(exact, abs=3 * point.error)
    assert not result.wilks.trusted


def test_likelihood_regions():
    model = two_signals(5.0, 6.0)
    one = lf.region(model, "nu", cl=0.95)
    assert (*one.lower, *one.upper) == pytest.approx((6 - 1.96, 6 + 1.96), abs=0.01)
    two = lf.region(model, "mu", "nu", cl=0.9)
    assert np.sum((np.array(two.contours[0]) - (5, 6)) ** 2, axis=1) == pytest.approx(4.605, rel=0.01)


def test_a_constructed_region_is_wilks_far_from_the_bounds_and_smaller_on_them():
    far = lf.region(two_signals(6.0, 6.0), "mu", "nu", method="feldman-cousins", toys=2000)
    assert np.hypot(*(np.array(far.contours[0]) - 6).T) == pytest.approx(2.296**0.5, abs=0.08)

    # At (mu, 0) with mu well above zero, the ratio is half a chi-square of one and half of two degrees.
    edge = lf.region(two_signals(6.0, -0.01), "mu", "nu", method="feldman-cousins", toys=2000)
    radii = np.linspace(1, 2, 1001)
    exact = np.interp(0.6827, (stats.chi2.cdf(radii**2, 1) + stats.chi2.cdf(radii**2, 2)) / 2, radii)
    line = np.array(edge.contours[0])
    assert np.ptp(line[line[:, 1] == 0, 0]) / 2 == pytest.approx(exact, abs=0.08)


def test_an_ensemble_is_unbiased_unless_the_fit_misses_a_shift():
    spec = counting(1050, 1000, 50, normsys("rate", 1.02, 1 / 1.02), normsys("ignored", 1.05, 0.95))
    spec["measurements"][0]["config"]["parameters"] = [{"name": "ignored", "fixed": True}]
    result = lf.ensemble(lf.load(spec), mus=[0.0], vary=["rate", "ignored"])
    expected = {"fitted": 0, "rate down": 0, "rate up": 0, "ignored down": -1, "ignored up": 1}
    assert [entry.configuration for entry in result.ensembles] == list(expected)
    for entry in result.ensembles:
        assert entry.bias == pytest.approx(expected[entry.configuration], abs=3 * entry.bias_error + 0.02)
        assert entry.spread == pytest.approx(np.hypot(1000**0.5, 20) / 50, rel=0.1)
        assert entry.pull_width == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    "line",
    [
        "interval --method minos",
        "interval --method bayes --prior sqrt",
        "interval --method feldman-cousins --nuisances berger-boos --toys 250",
        "region",
        "region mu b",
        "coverage --mu 0 --mu 2 --true b=1,4 --toys 100",
        "ensemble --configurations random --draws 2 --toys 100",
    ],
)
def test_commands_print_draw_and_come_back_from_json(line, tmp_path, capsys, drawings):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(as_workspace(on_off(9, 8, 2.0))))
    command, *options = line.split()
    assert run([command, str(path), *options, "--json", "--plot", str(tmp_path / "figure.png")]) == 0
    record = json.loads(capsys.readouterr().out)
    kind, drawn = {
        "interval": (Interval, lambda result: result.upper),
        "region": (ConfidenceRegion, lambda result: result.best),
        "coverage": (Coverage, lambda result: [own.coverage for own in result.points]),
        "ensemble": (EnsembleTest, lambda result: result.ensembles[0].pull_mean),
    }[command]
    assert drawings[0].shows(drawn(kind.from_dict(record)))
    assert "mu" in repr(kind.from_dict(record))


@pytest.mark.parametrize(
    ("function", "options", "word"),
    [
        (lf.interval, {"method": "minos", "nuisances": "supremum"}, "feldman-cousins"),
        (lf.interval, {"method": "feldman-cousins", "cl": 0.999, "toys": 100}, "toys"),
        (lf.interval, {"nuisances": "berger-boos", "beta": 0.5}, "beta"),
        (lf.coverage, {"true": {"c": 1}}, "no parameter"),
        (lf.coverage, {"true": {"b": -1}}, "bounds"),
        (lf.coverage, {"mus": [-1]}, "lower bound"),
        (lf.ensemble, {"vary": "mu"}, "nuisance parameter"),
    ],
)
def test_bad_input(function, options, word):
    with pytest.raises(lf.InputError, match=word):
        function(on_off(9, 8, 2.0), **options)


@pytest.mark.parametrize(
    ("n", "background", "cl", "seed", "lower", "upper"),
    [(0, 25, 0.9, 0, 0, 0.894), (21, 18.57, 0.6827, 7, 0.0145, 7.738)],  # from exact sums
)
def test_errors_cover_values_that_are_only_just_accepted(n, background, cl, seed, lower, upper):
    for offset in range(4):
        model = lf.load(counting(n, background))
        result = lf.interval(model, method="feldman-cousins", cl=cl, seed=seed + offset)
        assert result.lower == pytest.approx(lower, abs=3 * result.lower_error)
        assert result.upper == pytest.approx(upper, abs=3 * result.upper_error)


@pytest.fixture(scope="module")
def hidden_signal():
    """The efficiency is 2.1σ from zero, so the likelihood has a plateau."""
    signal = sample("signal", 3, modifier("mu", "normfactor"), histosys("efficiency", 4.4, 1.6))
    return lf.load(workspace({"SR": ([signal, sample("background", 4)], 6)}))


def test_a_plateau_has_no_end(hidden_signal):
    with pytest.raises(lf.ComputationError, match="has no end"):
        lf.interval(hidden_signal, method="feldman-cousins", cl=0.99, toys=2000)


def test_a_limit_that_does_not_exist_covers(hidden_signal, caplog):
    result = lf.coverage(hidden_signal, method="pcl", calculator="asymptotic", mus=[1], toys=60)
    assert result.points[0].coverage > 0.9
    assert not caplog.records


def test_beta_without_berger_boos_is_refused(hidden_signal):
    with pytest.raises(lf.InputError, match="beta belongs"):
        lf.interval(hidden_signal, method="minos", beta=0.001)
