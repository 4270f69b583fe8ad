"""Samples that are functions, against SciPy's integrals and fits, and published numbers."""

import csv
from itertools import pairwise, product

import boost_histogram as bh
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

import limitflow as lf
from limitflow.engine import Search, minimise
from limitflow.engine.reference import reference_rates
from limitflow.inference import look_elsewhere
from limitflow.present.draw import draw
from tests.builders import differences
from tests.conftest import ROOT

EDGES = np.linspace(100, 180, 41)


def histogram(values, edges=EDGES, label=""):
    made = bh.Histogram(bh.axis.Variable(edges))
    made[...], made.axes[0].label = values, label
    return made


def shares(density, edges=EDGES, breaks=()):
    integrals = np.array(
        [
            integrate.quad(
                density,
                a,
                b,
                points=[own for own in breaks if a < own < b] or None,
                epsabs=0,
                epsrel=1e-10,
                limit=200,
            )[0]
            for a, b in pairwise(edges)
        ]
    )
    return integrals / integrals.sum()


def falling(events=20_000, slope=-0.04):
    return events * shares(lambda x: np.exp(slope * x))


def bump_hunt(counts, background="exponential", **keys):
    signal = {"X": {"shape": "gaussian(130, 2)", "yield": 100}}
    analysis = {"channels": ["SR"], "data": histogram(counts), "signal": signal}
    return analysis | {"backgrounds": {"b": {"shape": background}}} | keys


def with_shape(formula, values, edges=EDGES):
    settings = [{"name": name, "inits": [value]} for name, value in values.items()]
    settings.append({"name": "f", "formula": formula, "edges": list(edges)})
    ones = [1.0] * (len(edges) - 1)
    modifiers = [{"name": "f", "type": "shapefactor", "data": None}]
    samples = [
        {"name": "s", "data": ones, "modifiers": modifiers},
        {"name": "b", "data": ones, "modifiers": []},
    ]
    return lf.load(
        {
            "version": "limitflow-1",
            "channels": [{"name": "SR", "samples": samples}],
            "observations": [{"name": "SR", "data": (3 * np.arange(len(ones)) % 4).tolist()}],
            "measurements": [{"name": "m", "config": {"poi": "", "parameters": settings}}],
        }
    )


def two_sided_ball(x, m, s, a, n, b, k):
    t = (x - m) / s
    alpha, power = (a, n) if t < 0 else (b, k)
    tail = (1 + alpha / power * max(abs(t) - alpha, 0)) ** -power
    return np.exp(-(min(abs(t), alpha) ** 2) / 2) * tail


def unit(x):
    return (x - 100) / 80


SHAPES = {
    "gaussian(m, s)": ({"m": 125.3, "s": 0.07}, lambda x, m, s: stats.norm.pdf(x, m, s)),
    "exp(-(x - m)**2 / (2 * s**2))": ({"m": 125.9, "s": 0.15}, lambda x, m, s: stats.norm.pdf(x, m, s)),
    "crystal_ball(m, s, a, n)": (
        {"m": 125, "s": 0.4, "a": 1.2, "n": 3},
        lambda x, m, s, a, n: stats.crystalball.pdf(x, a, n, m, s),
    ),
    "crystal_ball(m, s, -a, n)": (
        {"m": 125, "s": 2, "a": 0.9, "n": 1},
        lambda x, m, s, a, n: two_sided_ball(x, m, s, 99, 1, a, n),
    ),
    "double_crystal_ball(m, s, a, n, b, k)": (
        {"m": 130, "s": 1.5, "a": 1.1, "n": 4, "b": 1.8, "k": 0.7},
        two_sided_ball,
    ),
    "breit_wigner(m, w)": ({"m": 140.2, "w": 0.01}, lambda x, m, w: stats.cauchy.pdf(x, m, w / 2)),
    "voigtian(m, w, s)": (
        {"m": 140.2, "w": 2.5, "s": 0.3},
        lambda x, m, w, s: special.voigt_profile(x - m, s, w / 2),
    ),
    "voigtian(m, w / 100, s)": (
        {"m": 120, "w": 0.4, "s": 2},
        lambda x, m, w, s: special.voigt_profile(x - m, s, w / 200),
    ),
    "exponential(c)": ({"c": -0.3}, lambda x, c: np.exp(c * (x - 100))),
    "exponential(c - 1)": ({"c": 1}, lambda x, c: 1.0),
    "power_law(p)": ({"p": -1}, lambda x, p: x**p),
    "power_law(2 * p)": ({"p": -4.2}, lambda x, p: x ** (2 * p)),
    "bernstein(1, a, b)": (
        {"a": 0.3, "b": 2},
        lambda x, a, b: (1 - unit(x)) ** 2 + 2 * a * unit(x) * (1 - unit(x)) + b * unit(x) ** 2,
    ),
    "chebyshev(a, b, c)": (
        {"a": -0.6, "b": 0.2, "c": 0.1},
        lambda x, *c: np.polynomial.chebyshev.chebval(2 * unit(x) - 1, [1, *c]),
    ),
    "dijet(200, a, b, c)": (
        {"a": 9, "b": 5, "c": 0.3},
        lambda x, a, b, c: (1 - x / 200) ** a / (x / 200) ** (b + c * np.log(x / 200)),
    ),
    "g * gaussian(m, 1) + (1 - g) * gaussian(m, 3)": (
        {"g": 0.7, "m": 125},
        lambda x, g, m: g * stats.norm.pdf(x, m, 1) + (1 - g) * stats.norm.pdf(x, m, 3),
    ),
    "gaussian(m, 3) * (1 + erf((x - 125) / 4))": (
        {"m": 125},
        lambda x, m: stats.norm.pdf(x, m, 3) * special.erfc((125 - x) / 4),
    ),
    "sqrt(x - 100) * exp(-x / w)": ({"w": 20}, lambda x, w: np.sqrt(x - 100) * np.exp(-x / w)),
}


@pytest.mark.parametrize("formula", SHAPES)
def test_a_shape_is_integrated_over_each_bin_and_has_its_derivatives(formula):
    values, density = SHAPES[formula]
    model = with_shape(formula, values)
    wanted = shares(lambda x: density(x, *values.values()), breaks=[values.get("m", 0)])
    assert model.yields(model.start)[EDGES.size - 1 :] == pytest.approx(wanted, rel=1e-6, abs=1e-10)
    theta = model.start * 1.001
    assert model.rates(theta) == pytest.approx(reference_rates(model.layout, theta), rel=1e-9)
    assert model.gradient(theta) == pytest.approx(
        differences(model.twice_nll, theta, 1e-6), rel=1e-4, abs=2e-5
    )
    hessian = model.compiled.differentiate(model.data, theta, np.eye(theta.size))
    assert hessian == pytest.approx(differences(model.gradient, theta, 1e-6), rel=1e-3, abs=1e-3)


@given(st.floats(101, 179))
def test_a_narrow_peak_stays_accurate_wherever_it_moves(place):
    model = with_shape("exp(-(x - m)**2 / 0.08)", {"m": 125})
    wanted = np.diff(stats.norm.cdf(EDGES, place, 0.2))
    assert model.rates(np.array([place])) - 1 == pytest.approx(wanted / wanted.sum(), abs=1e-6)


def test_a_steep_fit_from_a_flat_start_is_integrated_accurately():
    edges = np.array([0, 1, 2, 4, 7, 10.0])
    document = lf.convert(with_shape("exp(-c * x)", {"c": 0.0}, edges), to="limitflow").document
    counts = 1e9 * shares(lambda x: np.exp(-1.5 * x), edges)
    document["observations"][0]["data"] = (counts + 1).tolist()
    next(own for own in document["channels"][0]["samples"] if own["name"] == "s")["data"] = [1e9] * 5
    assert lf.fit(lf.load(document)).parameters["c"].value == pytest.approx(1.5, rel=1e-6)


@settings(max_examples=12)
@given(st.floats(3, 14), st.floats(2, 7), st.floats(-0.3, 0.3), st.integers(4, 9), st.integers(3, 5))
def test_steep_spectra_are_fitted_from_nothing(p1, p2, p3, digits, order):
    edges = np.geomspace(1000, 8000, 51)
    means = 10**digits * shares(
        lambda x: (1 - x / 13e3) ** p1 / (x / 13e3) ** (p2 + p3 * np.log(x / 13e3)), edges
    )
    counts = np.random.default_rng(digits).poisson(means)
    shape = {"function": "dijet", "order": order, "energy": 13000}
    model = lf.load(
        {"channels": ["SR"], "data": histogram(counts, edges), "backgrounds": {"b": {"shape": shape}}}
    )
    best = lf.fit(model)
    assert best.converged and best.deviance <= 2 * special.kl_div(counts, means).sum()
    assert model.deviance(model.start)[0] == pytest.approx(best.deviance, abs=0.01)


def example(name, data, **keys):
    text = (ROOT / "examples" / name / "analysis.yaml").read_text().replace("../../../shared/data", str(data))
    return {key: own for key, own in (yaml.safe_load(text) | keys).items() if own is not None}


def test_the_dijet_limits_and_its_toys(data):
    rows = list(csv.DictReader((data / "cms_dijet/answers.csv").read_text().splitlines()))
    points = lf.load_points(example("cms_dijet", data, masses=[row["mass"] for row in rows]))
    for row, point in zip(rows, points, strict=True):
        limit, z = (
            lf.limit(model := point.model(), calculator="asymptotic"),
            lf.significance(model, calculator="asymptotic").z,
        )
        assert [limit.observed, limit.expected[2], z] == pytest.approx(
            [float(row[key]) for key in ("observed", "expected", "z")], rel=2e-3
        )
    assert lf.cls(model, mu=150, calculator="toys", toys=1000).failed_toys == 0


CHEBYSHEV = {"function": "chebyshev", "order": 4}


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ("exponential", [1.563, -0.222, 0.234, 7.918, 1.955, 0.3807, 0.1236, 0.2661]),
        ("power_law", [2.058, -0.237, 0.251, 10.474, 2.479, 0.3669, 0.1526, 0.2604]),
        (CHEBYSHEV, [1.545, -0.244, 0.256, 6.899, 1.974, 0.4352, 0.1355, 0.2866]),
        (
            ["exponential", "power_law", CHEBYSHEV],
            [1.563, -0.222, 0.234, 7.122, 1.955, 0.4352, 0.1355, 0.2867],
        ),
    ],
)
def test_the_diphoton_numbers_are_combines(data, shape, wanted):
    analysis = example("diphoton", data, masses=[125, 140], backgrounds={"b": {"shape": shape}})
    models = [point.model() for point in lf.load_points(analysis)]
    best, limits = lf.fit(models[0], minos="r"), [lf.limit(own, calculator="asymptotic") for own in models]
    found = [
        best.parameters["r"].value,
        *best.parameters["r"].minos,
        lf.significance(models[0], calculator="asymptotic").z,
    ]
    assert found + [number for own in limits for number in (own.observed, own.expected[2])] == pytest.approx(
        wanted, rel=5e-3
    )
    if isinstance(shape, list):
        rises = [lf.fit(models[0], fix={"r": r}).twice_nll - best.twice_nll for r in (0.5, 1, 3)]
        assert rises == pytest.approx([23.92, 6.89, 28.80], rel=5e-3)
        assert best.shapes == {"b_Tag0_shape": "exponential"}


def test_the_diphoton_mass_is_found_from_nothing(data):
    analysis = example(
        "diphoton", data, masses=None, poi=["r", "mass"], backgrounds={"b": {"shape": "exponential"}}
    )
    r, mass = lf.measure(lf.load(analysis)).pois.values()
    assert (r.value, mass.value - 125, *mass.error) == pytest.approx((1.560, 0.48, -0.52, 0.52), rel=0.01)


def test_many_envelopes_find_the_best_of_all_combinations():
    rng, names = np.random.default_rng(3), ["A", "B", "C", "D"]
    truths = [
        falling(3000),
        4000 * shares(lambda x: x**-5.0),
        falling(900, -0.01),
        2000 * shares(lambda x: 200 - x),
    ]
    data = {name: histogram(rng.poisson(own)) for name, own in zip(names, truths, strict=True)}
    shapes = ["exponential", "power_law", {"function": "bernstein", "order": 2}]
    model = lf.load(bump_hunt(falling(), shapes, channels=names, data=data))
    for mu in (0.0, 0.4):
        each = [
            lf.fit(
                model,
                fix={"mu": mu, **{f"b_{name}_shape": own for name, own in zip(names, choice, strict=True)}},
            ).twice_nll
            for choice in product(range(3), repeat=4)
        ]
        assert lf.fit(model, fix={"mu": mu}).twice_nll == pytest.approx(min(each), abs=1e-4)


def test_toys_of_an_envelope_take_their_own_best_shape():
    model = lf.load(bump_hunt(falling(1500), ["exponential", "power_law"]))
    toys = np.tile(model.data, (40, 1))
    toys[:, : model.bins] = np.random.default_rng(0).poisson(
        falling(1500) / 2 + 750 * shares(lambda x: x**-5.2), (40, model.bins)
    )
    index, each = model.index("b_SR_shape"), []
    for number in (0, 1):
        start = np.where(np.arange(model.start.size) == index, number, model.start)
        each.append(minimise(model, toys, start, model.box.fixing(index)).deviance)
    fits = minimise(model, toys, model.start, model.box, search=Search.TOY)
    assert fits.deviance == pytest.approx(np.min(each, axis=0), abs=2e-3)
    assert set(fits.parameters[:, index]) == {0, 1}


def test_the_f_test_finds_the_order_even_past_one_that_gains_nothing():
    counts = np.random.default_rng(1).poisson(
        1e5 * shares(lambda x: np.polynomial.chebyshev.chebval(2 * unit(x) - 1, [1, -0.3, 0, 0.1]))
    )
    (point,) = lf.load_points(bump_hunt(counts, {"function": "chebyshev", "order": "auto"}))
    assert any("The F-test chose chebyshev of order 3" in note for note in point.notes)
    assert len(point.model().names) == 5


def test_the_spurious_signal_is_that_of_a_separate_fit():
    counts, peak = falling(), 100 * np.diff(stats.norm.cdf(EDGES, 130, 2))
    pairs = {
        (own.generated, own.fitted): own
        for own in lf.bias(lf.load(bump_hunt(counts, ["exponential", "power_law"])), toys=400).pairs
    }

    def residuals(p):
        return np.sqrt(
            2
            * special.kl_div(
                counts, rates := p[0] * peak + p[1] * np.diff(EDGES ** p[2]) / np.diff(EDGES[[0, -1]] ** p[2])
            )
        ) * np.sign(counts - rates)

    wrong, right = pairs["exponential", "power_law"], pairs["exponential", "exponential"]
    assert wrong.spurious_signal == pytest.approx(
        optimize.least_squares(residuals, [0, 2e4, -4], x_scale="jac").x[0], rel=1e-3
    )
    assert wrong.mean_pull == pytest.approx(wrong.spurious_signal / wrong.error, abs=0.2)
    assert (
        abs(right.spurious_signal) < 1e-3 and abs(right.mean_pull) < 0.15 and abs(right.pull_width - 1) < 0.1
    )


def test_a_blind_window_is_predicted_by_the_sidebands_whatever_it_holds():
    bump = 5000 * (np.abs(EDGES[:-1] - 129) < 4)
    models = [
        lf.load(bump_hunt(falling() + own, channels={"SR": {"blind": [124, 136]}})) for own in (0, bump)
    ]
    assert lf.convert(models[0], to="limitflow").document == lf.convert(models[1], to="limitflow").document
    blind, opened = (
        lf.limit(own, calculator="asymptotic") for own in (models[1], lf.load(bump_hunt(falling())))
    )
    assert blind.observed is None and blind.expected == pytest.approx(opened.expected, rel=1e-4)
    assert "blind" in draw(lf.yields(models[1])).axes[0].get_legend().get_title().get_text()
    with pytest.raises(lf.InputError, match="Blind only a window"):
        lf.load(bump_hunt(falling(), channels={"SR": {"blind": True}}))


def test_a_signal_shape_is_fitted_to_simulation_and_interpolated():
    def peak(mass, shift=0.0):
        return (300 - mass) * np.diff(stats.norm.cdf(EDGES, mass * (1 + shift), mass / 50))

    simulated = {
        f"X_{mass}{key}": histogram(peak(mass, own))
        for mass in (115, 135, 155)
        for key, own in (("", 0), ("_scaleUp", 0.01), ("_scaleDown", -0.01))
    }
    keys = {
        "histograms": {"SR": simulated},
        "simulated_masses": [115, 135, 155],
        "signal": {"X": {"shape": "gaussian"}},
    }
    analysis = bump_hunt(falling() + 3 * peak(142), uncertainties={"scale": "shape"}, **keys)
    model = lf.load(analysis | {"masses": [128]})
    for alpha in (0, 1):
        theta = np.where(np.array(model.names) == "scale", alpha, model.start)
        assert model.yields(theta)[: model.bins] == pytest.approx(peak(128, alpha / 100), abs=2e-3)
    mu, mass = lf.measure(lf.load(analysis | {"poi": ["mu", "mass"]})).pois.values()
    assert (mu.value, mass.value) == pytest.approx((3, 142), rel=1e-3)
    assert mass.syst[1] == pytest.approx(1.42, rel=0.03)


def test_a_transfer_factor_multiplies_a_template_by_its_mean_in_each_bin():
    centres = (EDGES[1:] + EDGES[:-1]) / 2
    background = {"histogram": histogram(falling()), "transfer": "a + b * x**2", "mc_statistics": False}
    counts = falling() * (0.2 + 1e-5 * (centres**2 + 4 / 12))
    model = lf.load(bump_hunt(counts, backgrounds={"b": background}, parameters=["a", "b"]))
    best = lf.fit(model, fix={"mu": 0}).parameters
    assert (best["a"].value, best["b"].value) == pytest.approx((0.2, 1e-5), rel=1e-5)


def test_the_screen_loses_no_toy_that_reaches_the_excess(monkeypatch):
    counts = np.random.default_rng(5).poisson(
        falling(300, -0.08) + 9 * np.diff(stats.norm.cdf(EDGES, 140, 2))
    )
    signal = {"X": {"shape": "gaussian(mass, 2)"}}
    models = [
        own.model()
        for own in lf.load_points(bump_hunt(counts, signal=signal, masses=list(range(105, 176, 5))))
    ]
    screened = lf.global_significance(models, toys=3000, calculator="asymptotic")
    monkeypatch.setattr(look_elsewhere._Screen, "highest_q0", lambda _, scores: np.full(scores.shape, np.inf))
    assert (
        0.005
        < screened.global_p
        == lf.global_significance(models, toys=3000, calculator="asymptotic").global_p
        < 0.9
    )


@pytest.mark.parametrize(
    "background",
    [
        {"b": {"shape": "exponential"}},
        {"b": {"shape": {"function": "bernstein", "order": 3}}},
        {"b": {"shape": "exp(c * x) / x"}},
        {"b": {"shape": "power_law"}, "Z": {"shape": "voigtian(110, 2.5, 1 + 0.1 * a)", "yield": 50}},
        {"b": {"shape": "exponential"}, "t": histogram(falling(500))},
    ],
)
def test_shapes_survive_hs3(background):
    shape = "0.7 * crystal_ball(130 + a, 2, 1, 3) + 0.3 * double_crystal_ball(130, 4, 1, 2, 2, 5)"
    parameters = {"a": {"constraint": {"mean": 0, "width": 1}}} | (
        {"c": None} if "c * x" in str(background) else {}
    )
    keys = {
        "signal": {"X": {"shape": shape, "yield": 100}},
        "uncertainties": {"rate": {"rate": "10%", "samples": "X"}},
    }
    counts = np.random.default_rng(2).poisson(falling())
    model = lf.load(bump_hunt(counts, backgrounds=background, parameters=parameters, **keys))
    document = lf.convert(model, to="hs3").document
    assert ("crystalball_dist" in str(document)) == ("t" not in background)
    before, after = (lf.limit(own, calculator="asymptotic") for own in (model, lf.load(document)))
    assert [after.observed, *after.expected] == pytest.approx([before.observed, *before.expected], rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("exponential(slop)", "'slop' is not declared"),
        ("exponental(1)", "Did you mean 'exponential'"),
        ("gaussian(1)", r"gaussian\(mean, sigma\)"),
        ("chebyshev", "need an order"),
        ("gaussian(900, 1)", "outside the channel's range"),
    ],
)
def test_a_faulty_shape_is_explained(shape, message):
    with pytest.raises(lf.InputError, match=message):
        lf.load(bump_hunt(falling(), shape))


def test_histograms_in_memory_keep_their_edges_and_labels():
    analysis = {
        "channels": {"SR": {"rebin": 4}, "CR": None},
        "data": {"SR": histogram(np.rint(falling())), "CR": histogram([50], [0, 1])},
        "signal": {"X": {"histogram": histogram(falling(50, 0.01)), "channels": "SR"}},
        "backgrounds": {
            "top": {
                "label": "Top quarks",
                "histogram": {"SR": histogram(falling(), label="m [GeV]"), "CR": histogram([50], [0, 1])},
            }
        },
        "uncertainties": {
            "jes": {
                "up": histogram(falling(slope=-0.041)),
                "one_sided": "mirror",
                "samples": "top",
                "channels": "SR",
            }
        },
    }
    result = lf.yields(lf.load(analysis))
    (spectrum,) = result.channels["SR"].prefit.distributions
    assert (spectrum.label, spectrum.edges) == ("m [GeV]", EDGES[::4].tolist())
    assert spectrum.samples["top"] == pytest.approx(falling().reshape(-1, 4).sum(axis=1))
    assert "Top quarks" in [
        own.get_text() for axes in draw(result).axes if axes.get_legend() for own in axes.get_legend().texts
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_one_formula", [True, False])
def test_a_peak_in_the_background_is_found_from_nothing(seed, is_one_formula):
    rng = np.random.default_rng(seed)
    means = falling(18_000) + 2000 * np.diff(stats.norm.cdf(EDGES, rng.uniform(108, 170), rng.uniform(1, 4)))
    keys = {"backgrounds": {"Z": {"shape": "gaussian"}, "b": {"shape": "exponential"}}}
    if is_one_formula:
        shape = "f * gaussian(m, s) + (1 - f) * exponential(a)"
        keys = {"backgrounds": {"b": {"shape": shape}}, "parameters": ["f", "m", "s", "a"]}
    counts = rng.poisson(means)
    assert (
        lf.fit(lf.load(bump_hunt(counts, **keys)), fix={"mu": 0}).deviance
        <= 2 * special.kl_div(counts, means).sum()
    )


def test_two_like_terms_keep_their_parts_between_simulated_masses():
    def peak(mass):
        return np.diff(70 * stats.norm.cdf(EDGES, mass, 2) + 30 * stats.norm.cdf(EDGES, mass - 3, 5))

    names = ["f", "m1", "s1", "m2", "s2"]
    signal = {"X": {"shape": "f * gaussian(m1, s1) + (1 - f) * gaussian(m2, s2)", "from_simulation": names}}
    simulated = {"SR": {f"X_{mass}": histogram(peak(mass)) for mass in (125, 135, 145, 155)}}
    analysis = bump_hunt(
        falling(), signal=signal, histograms=simulated, simulated_masses=[125, 135, 145, 155]
    )
    for point in lf.load_points(analysis | {"masses": [130, 140, 150]}):
        model = point.model()
        assert model.yields(model.start)[: model.bins] == pytest.approx(peak(point.values["mass"]), abs=0.01)
    with pytest.raises(lf.InputError, match="one simulated mass"):
        lf.load_points(analysis | {"masses": [130, 140], "simulated_masses": [135]})


def test_blinding_on_loading_comes_before_any_fit():
    with pytest.raises(lf.InputError, match="No open data"):
        lf.load(bump_hunt(falling()), blind="SR")


def test_one_variation_does_not_stand_for_several_samples():
    keys = {"uncertainties": {"v": {"up": histogram(falling(110)), "one_sided": "mirror"}}}
    with pytest.raises(lf.InputError, match="Name its `samples`"):
        lf.load(
            bump_hunt(
                falling(), backgrounds={"b": histogram(falling(100)), "c": histogram(falling(10))}, **keys
            )
        )
