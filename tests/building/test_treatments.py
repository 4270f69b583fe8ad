"""Histograms as they come, and what analysis.yaml can do to them."""

import numpy as np
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import ndtr

import limitflow as lf
from limitflow.building.morphing import morph
from limitflow.building.smoothing import smooth
from limitflow.workflow.jobs.changes import measure_changes


def varied(sample, name):
    """Return the up and down yields, with the shape and the rate put together again."""
    shape = sample.get(("histosys", name), {"hi_data": sample["data"], "lo_data": sample["data"]})
    rate = sample.get(("normsys", name), {"hi": 1, "lo": 1})
    return np.array([np.multiply(shape[f"{side}_data"], rate[side]) for side in ("hi", "lo")])


def expected_limit(study, **options):
    return lf.limit(lf.load(study, **options), calculator="asymptotic").expected[2]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.float32, np.float64])
def test_any_storage_type(folder, plain, dtype):
    folder.write({name: folder.th1(values, dtype=dtype) for name, values in plain.items()})
    assert folder.samples(backgrounds="{bkg: {scale: 100}}")["bkg"]["data"] == [5000, 3000, 2000, 1000]


def test_the_newest_cycle_is_read_unless_one_is_named(folder, plain):
    with uproot.update(folder.write(plain)) as file:
        file["bkg"] = folder.th1([9, 9, 9, 9])
    assert folder.samples()["bkg"]["data"] == [9, 9, 9, 9]
    assert folder.samples(backgrounds="{bkg: 'bkg;1'}")["bkg"]["data"] == plain["bkg"]


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2)])
def test_several_axes_are_flattened_and_can_be_put_back(folder, shape):
    contents = np.arange(np.prod(shape), dtype=float).reshape(shape)
    contents[:2, 0] = 0
    edges = [np.arange(size + 1.0) for size in shape]
    folder.write({name: (contents * scale, *edges) for name, scale in (("data", 2), ("bkg", 2), ("sig", 1))})
    study = folder.build(channels="{SR: {axis: [{label: x, rebin: 2}, {label: y, range: [0, 2]}]}}")
    binning, merged = study.binning["SR"], (contents[0::2] + contents[1::2])[:, :2]
    assert [(axis.label, axis.edges) for axis in binning.axes[:2]] == [("x", (0, 2, 4)), ("y", (0, 1, 2))]
    restored = np.zeros(merged.size)
    restored[list(binning.kept)] = study.regions[0].background["observations"][0]["data"]
    assert restored.reshape(merged.shape) == approx(2 * merged)
    assert len(binning.kept) == np.count_nonzero(merged)


@pytest.mark.parametrize(
    ("settings", "yields", "edges", "note"),
    [
        ("", [50, 30, 20, 10], (0, 1, 3, 7, 20), "left out: SR (bkg underflow 7, bkg overflow 3)"),
        ("flow: fold", [57, 30, 20, 13], (0, 1, 3, 7, 20), "added to the outer bins"),
        ("flow: Fold-Overflow, rebin: 2", [80, 33], (0, 3, 20), "Rebinned: SR (4 to 2 bins)"),
        ("flow: fold, range: [1, 20]", [30, 20, 13], (1, 3, 7, 20), "range: SR (1 to 20)"),
        ("rebin: [1, 7]", [50], (1, 7), "range: SR (1 to 7)"),
    ],
)
def test_ranges_rebinning_and_flow(folder, plain, settings, yields, edges, note):
    flows = {"bkg": (7, 3)}
    folder.write(
        {
            name: folder.th1(values, np.sqrt(values), [0, 1, 3, 7, 20], flows.get(name, (0, 0)))
            for name, values in plain.items()
        }
    )
    study = folder.build(channels=f"{{SR: {{{settings}}}}}")
    assert study.regions[0].background["channels"][0]["samples"][0]["data"] == yields
    assert study.binning["SR"].axes[0].edges == edges
    assert note in " ".join(study.notes)


def test_without_sumw2_only_whole_numbers_are_event_counts(folder, plain):
    folder.write(plain | {"bkg": folder.th1([100, 25, 16, 4]), "sig": folder.th1([0.5, 1, 1, 0.5])})
    sections = {"backgrounds": "{bkg: {scale: 0.5}}"}
    samples = folder.samples(**sections)
    assert samples["bkg"]["staterror", "staterror_SR"] == [5, 2.5, 2, 1]
    assert list(samples["sig"]) == ["data", ("normfactor", "mu")]
    assert "no known MC uncertainty, and get none: sig." in " ".join(folder.build(**sections).notes)


@pytest.mark.parametrize("continuum", ["{}", "{mc_statistics: false}"])
@pytest.mark.parametrize(("steady", "noisy"), [(240, -32), (208, 0), (207.999, 0.001)])
def test_the_mc_uncertainty_of_a_negative_or_zero_yield_survives(folder, continuum, steady, noisy):
    """The model is 208 ± 14 however it is written, whose limit by pyhf is 2.865."""
    folder.write({"data": [212], "sig": [15], "steady": [steady], "noisy": folder.th1([noisy], [14])})
    study = folder.build(backgrounds=f"{{steady: {continuum}, noisy: {{}}}}")
    assert lf.limit(lf.load(study), calculator="asymptotic").observed == approx(2.865, rel=1e-3)


def test_errors_per_bin_replace_mc_statistics(folder, plain):
    folder.write(plain | {"bkg": folder.th1([50, 30, 20, 0], [5, 3, 2, 1])})
    bkg = folder.samples("uncertainties: {stat: {per_bin: errors, samples: bkg}}")["bkg"]
    assert list(bkg) == ["data", ("shapesys", "stat_SR_bkg"), ("histosys", "stat_SR_bkg_bin3")]
    assert bkg["shapesys", "stat_SR_bkg"] == [5, 3, 2, 0]


def test_a_threshold_for_mc_statistics(folder, plain):
    folder.write(plain | {"bkg": folder.th1(plain["bkg"], [2, 1, 2, 1])})
    assert folder.samples("mc_statistics: {threshold: 5%}")["bkg"]["staterror", "staterror_SR"] == [
        0,
        0,
        2,
        1,
    ]


def test_negative_bins_stay_unless_asked(folder, plain):
    folder.write(plain | {"sig": [1, -1, 4, 1]})
    assert folder.samples()["sig"]["data"] == [1, -1, 4, 1]
    assert folder.samples("negative_bins: zero")["sig"]["data"] == [1, 0, 4, 1]


@pytest.mark.parametrize(
    ("entry", "up", "down"),
    [
        ("x: {symmetrise: true}", [53, 30.5, 20, 11], [47, 29.5, 20, 9]),
        ("x: {keep: rate}", np.array([50, 30, 20, 10]) * 118 / 110, np.array([50, 30, 20, 10]) * 109 / 110),
        ("one: {one_sided: mirror}", [46, 30, 20, 8], [54, 30, 20, 12]),
        ("one: {one_sided: nominal}", [50, 30, 20, 10], [54, 30, 20, 12]),
        ("y: {up: xDown, down: xUp}", [48, 31, 20, 10], [54, 32, 20, 12]),
        ("y: {alternative: herwig, samples: bkg}", [40, 35, 20, 15], [60, 25, 20, 5]),
        ("y: {alternative: other.root, samples: bkg}", [51, 31, 21, 11], [49, 29, 19, 9]),
        ("y: {up: {id: herwig}, down: other.root, samples: bkg}", [40, 35, 20, 15], [51, 31, 21, 11]),
    ],
)
def test_kinds_of_variation(folder, plain, entry, up, down):
    others = {"bkg_xUp": [54, 32, 20, 12], "bkg_xDown": [48, 31, 20, 10], "bkg_oneDown": [54, 30, 20, 12]}
    folder.write(plain | others | {"herwig": [40, 35, 20, 15]})
    folder.write({"bkg": [51, 31, 21, 11]}, "other.root")
    bkg = folder.samples(f"uncertainties: {{{entry}}}")["bkg"]
    assert varied(bkg, entry.partition(":")[0]) == approx(np.array([up, down]))


def test_pruning_judges_the_rate_and_the_shape_apart(folder, plain):
    folder.write(plain | {"bkg_xUp": [49, 30, 20, 11.1], "bkg_xDown": [51, 30, 20, 8.9]})
    text = "uncertainties: {x: shape, small: 0.4%, large: 0.6%}\nprune: 0.5%"
    assert set(folder.samples(text)["bkg"]) == {"data", ("histosys", "x"), ("normsys", "large")}
    assert "Negligible rate pruned: small (SR/bkg, SR/sig)." in folder.build(text).notes


def test_smoothing_keeps_a_trend_and_the_total_and_removes_noise():
    nominal, trend = np.geomspace(1000, 10, 30), np.linspace(0.9, 1.2, 30)
    assert smooth(nominal, nominal * trend) == approx(nominal * trend)
    noisy = nominal * (trend + np.random.default_rng(0).normal(0, 0.05, 30))
    smoothed = smooth(nominal, noisy)
    assert smoothed.sum() == approx(noisy.sum())
    assert np.std(smoothed / nominal - trend) < 0.75 * np.std(noisy / nominal - trend)


EDGES = np.linspace(0, 400, 201)


def peak(mass):
    return 1e4 * np.exp(-mass / 50) * np.diff(ndtr((EDGES - mass) / (0.08 * mass)))


@pytest.fixture
def peaks(folder):
    contents = {f"sig{mass}": peak(mass) for mass in (100, 150, 200)}
    contents |= {f"sig{mass}_scale{side}": peak(mass * k) for mass in (100, 150, 200) for side, k in SCALES}
    contents |= {"bkg": np.full(200, 50.0), "data": np.full(200, 50.0)}
    folder.write({name: folder.th1(own, np.zeros(200), EDGES) for name, own in contents.items()})
    text = """
        simulated_masses: [200, 100, 150]
        masses: {first: 100, last: 200, step: 12.5}
        uncertainties: {scale: shape}
    """
    return folder, text


SCALES = [("Up", 1.02), ("Down", 0.98)]


def test_interpolated_signals_match_the_true_ones(peaks):
    folder, text = peaks
    points = folder.build(text).regions[0].points
    assert len(points) == 9
    for point in points:
        mass, sample = point.values[0], point.patch[0]["value"]
        assert sample["data"] == approx(peak(mass), abs=0.01 * peak(mass).max())
        shape, rate = (
            next(m["data"] for m in sample["modifiers"] if m["type"] == t) for t in ("histosys", "normsys")
        )
        assert np.multiply(shape["hi_data"], rate["hi"]) == approx(
            peak(1.02 * mass), abs=0.01 * peak(mass).max()
        )


contents = st.lists(st.just(0.0) | st.floats(1e-20, 1e3), min_size=7, max_size=7).map(np.array)


@given(contents, contents, st.floats(0.01, 0.99))
def test_morphing_keeps_signs_totals_and_equal_templates(low, high, weight):
    edges = np.array([0.0, 1, 2, 4, 8, 9])
    assert morph(low, low, weight, edges) == approx(low, abs=1e-9)
    result = morph(low, high, weight, edges)
    totals = sorted([low[1:-1].sum(), high[1:-1].sum()])
    assert result.min() >= 0
    assert totals[0] * (1 - 1e-9) <= result[1:-1].sum() <= totals[1] * (1 + 1e-9)
    assert morph(-low, -high, weight, edges) == approx(-result)


def test_each_change_is_listed_with_its_effect_on_the_expected_limit(folder, plain):
    folder.write(plain)
    rate, merged = "uncertainties: {x: 20%}\n", {"channels": "{SR: {rebin: 2}}"}
    rows = measure_changes(folder.config(rate + "prune: 30%", **merged), folder.path)
    assert {row["expected_with"] for row in rows} == {expected_limit(folder.build(**merged))}
    assert {row["change"]: row["expected_without"] for row in rows} == {
        "Rebinned: SR (4 to 2 bins).": expected_limit(folder.build()),
        "Negligible rate pruned: x (SR/bkg, SR/sig).": expected_limit(folder.build(rate, **merged)),
        "All of these together.": expected_limit(folder.build(rate)),
    }


def test_interpolation_is_checked_on_a_simulated_mass(peaks):
    folder, text = peaks
    (row,) = measure_changes(folder.config(text), folder.path)
    assert row["point"] == "mass_150"
    assert row["expected_with"] == approx(row["expected_without"], rel=0.02)
    assert row["expected_with"] != row["expected_without"]
