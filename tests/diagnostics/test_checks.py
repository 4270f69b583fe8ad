"""Pulls, yields, the goodness of fit, injection, fits per channel, templates and findings."""

import json
from math import log, sqrt
from pathlib import Path

import numpy as np
import pytest
from builders import counting, histosys, modifier, normsys, random_workspace, sample, workspace
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import limitflow as lf
from limitflow.model.specification import Axis, Binning

MU = modifier("mu", "normfactor")


def fixed_poi(document):
    document["measurements"][0]["config"]["parameters"] = [{"name": "mu", "fixed": True}]
    return lf.load(document)


def test_a_pull_is_the_weighted_mean_of_datum_and_constraint():
    """The count measures alpha = 1 ± 1, and the constraint 0 ± 1."""
    result = lf.pulls(
        lf.load(counting(1e6 + 1e3, 1e6, 1, histosys("shift", 1e6 + 1e3, 1e6 - 1e3))), fix={"mu": 0}
    )
    assert list(result.pulls) == ["shift"]
    assert (result.pulls["shift"].pull, result.pulls["shift"].constraint) == approx(
        (0.5, sqrt(0.5)), rel=1e-3
    )


def test_correlations_keep_the_poi_and_the_strongest(workspaces):
    model = lf.load(workspaces / "search.json")
    result = lf.correlations(model, most=3)
    assert result.names == ["mu", "top_norm", "fake_rate"]
    assert result.matrix == approx(lf.fit(model).correlations(result.names))
    assert lf.correlations(model, threshold=0.9).names == ["mu"]


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_yield_errors_are_those_of_the_jacobian_and_the_variations(seed):
    model = lf.load(random_workspace(seed))
    result, best = lf.yields(model), lf.fit(model)
    jacobian = model.jacobian(best.values)
    after = [channel.postfit.distributions[0] for channel in result.channels.values()]
    assert np.concatenate([each.total for each in after]) == approx(model.rates(best.values))
    variances = np.diag(jacobian @ best.covariance.matrix() @ jacobian.T)
    assert np.concatenate([each.error for each in after]) ** 2 == approx(variances, rel=1e-4, abs=1e-8)

    parameters = model.layout.parameters
    steps = np.diag(
        [
            1 / sqrt(w) if k == "shapesys" else w
            for w, k in zip(model.constraints.width, parameters.kinds, strict=True)
        ]
    )
    halves = (model.rates(model.start + steps) - model.rates(model.start - steps)) / 2
    before = [channel.prefit.distributions[0].error for channel in result.channels.values()]
    assert np.concatenate(before) == approx(np.linalg.norm(halves, axis=0))


def test_a_grid_with_omitted_bins_is_projected_with_its_correlations():
    modifiers = (normsys("rate", 1.1, 0.9), modifier("mc", "staterror", [3.0, 4.0, 1.0]))
    model = lf.load(counting([11, 22, 33], [10, 20, 30], [0, 0, 1], *modifiers))
    binning = Binning((Axis("x", (0, 1, 5)), Axis("y", (0, 2, 3))), kept=(0, 1, 3))
    x, y = lf.yields(model, binning={"SR": binning}).channels["SR"].prefit.distributions
    assert (x.edges, x.observed, y.observed, y.samples["background"]) == (
        [0, 1, 5],
        [33, 33],
        [11, 55],
        [10, 50],
    )
    assert x.error == approx([sqrt(3**2 + 5**2), sqrt(3**2 + 1)])
    stale = Binning((Axis("x", (0, 1, 5)),))
    assert lf.yields(model, binning={"SR": stale}).channels["SR"].prefit.distributions[0].observed == [
        11,
        22,
        33,
    ]


def test_gof_is_the_g_test():
    counts, shape = np.array([95, 230, 280, 0]), np.array([100, 200, 300, 0])
    result = lf.gof(lf.load(workspace({"SR": ([sample("all", shape, MU)], counts)})))
    expected = stats.power_divergence(counts[:3], shape[:3] * 605 / 600, lambda_="log-likelihood")
    assert (result.degrees_of_freedom, result.calculator) == (2, "asymptotic")
    assert (result.statistic, result.p_value) == approx(tuple(expected))


def test_gof_takes_toys_for_low_counts_and_matches_the_poisson_sum():
    model = fixed_poi(counting(3, 0.4, 0.3))
    result = lf.gof(model, toys=20_000)
    assert (result.calculator, result.statistic) == ("toys", approx(2 * (0.7 - 3 + 3 * log(3 / 0.7))))
    assert result.p_value == approx(stats.poisson.sf(2, 0.7), abs=3 * result.observed_error)
    assert lf.gof(fixed_poi(counting(30, 0.4, 0.3)), toys=100).is_bound


def test_gof_passes_over_the_constraint_of_a_fixed_parameter():
    model = lf.load(counting([110, 230], [100, 200], [1, 0], normsys("rate", 1.1, 0.9)))
    scaled = lf.load(counting([110, 230], [110, 220], [1, 0]))
    options = {"calculator": "toys", "toys": 4000}
    fixed, plain = (
        lf.gof(model, fix={"rate": 1, "mu": 0}, **options),
        lf.gof(scaled, fix={"mu": 0}, **options),
    )
    assert fixed.statistic == approx(plain.statistic)
    assert fixed.p_value == approx(plain.asymptotic, abs=0.03)


def test_gof_has_no_p_value_without_freedom():
    assert lf.gof(lf.load(counting(120, 100, 10))).p_value is None


def test_an_injected_signal_comes_back():
    model = lf.load(counting(90, 100, 10))
    result = lf.injection(model, injected=[3, 0])
    assert (result.fitted, result.error) == (approx([0, 3], abs=1e-4), approx([1, sqrt(130) / 10], rel=1e-4))
    assert result.z[1] == approx(sqrt(2 * (130 * log(1.3) - 30)))
    assert result.limit[0] == approx(lf.limit(model, calculator="asymptotic").expected[2], rel=1e-3)


def test_each_channel_gets_its_own_strength():
    def channel(count):
        return [sample("signal", 100, MU), sample("background", 10_000)], count

    control = [sample("background", 50)], 50
    result = lf.per_channel(lf.load(workspace({"A": channel(10_300), "B": channel(9_900), "C": control})))
    assert {name: each.value for name, each in result.channels.items()} == approx({"A": 3, "B": -1}, abs=1e-4)
    assert (result.channels["A"].up, result.combined.value) == approx((1.018, 1), abs=2e-3)
    assert result.p_value == approx(stats.power_divergence([10_300, 9_900], lambda_="log-likelihood").pvalue)


def test_a_control_region_that_cannot_tell_signal_from_background_is_not_split():
    def channel(signal):
        return [sample("signal", signal, MU), sample("background", 100, modifier("norm", "normfactor"))], 130

    channels = {"A": channel(30), "B": channel(20), "control": channel(5)}
    assert list(lf.per_channel(lf.load(workspace(channels))).channels) == ["A", "B"]
    del channels["B"]
    with pytest.raises(lf.InputError, match="fewer than two"):
        lf.per_channel(lf.load(workspace(channels)))


def test_templates_join_rate_and_shape():
    modifiers = (histosys("jes", [12, 18], [9, 21]), normsys("jes", 1.5, 0.5), normsys("small", 1.01, 0.99))
    result = lf.templates(lf.load(counting([10, 20], [10, 20], [1, 1], *modifiers)))
    (variation,) = result.variations["jes"]
    assert list(result.variations) == ["jes", "small"]
    assert result.summed().variations["jes"][0].up == approx([19, 28])
    assert (result.nominals[variation.nominal].values, variation.up, variation.down) == (
        [10, 20],
        approx([18, 27]),
        approx([4.5, 10.5]),
    )


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (counting(120, 100, 10, normsys("rate", 1.1, 0.9)), {}),
        (counting(80, 100, 10), {"at bound": ["mu"]}),
        (
            counting([200, 1300], [100, 1000], [10, 0], normsys("rate", 1.1, 0.9)),
            {"pull": ["rate"], "constraint": ["rate"]},
        ),
        (counting(120, 100, 10, modifier("norm", "normfactor")), {"degenerate": ["norm", "mu"]}),
        (counting(2000, 1000, 100, normsys("rate", 1.5, 0.6)), {"degenerate": ["mu", "rate"]}),
        (counting(150, 100, 10, histosys("shape", 108, 105)), {"one-sided": ["shape"]}),
    ],
)
def test_findings(document, expected):
    found = lf.findings(lf.load(document)).findings
    assert {finding.kind: finding.parameters for finding in found} == expected
    assert all(name in finding.message for finding in found for name in finding.parameters)


def test_the_minimum_in_which_pyhf_ends_is_found():
    found = lf.findings(lf.load(Path(__file__).parent.parent / "cases" / "second-minimum.json")).findings
    assert (found[0].kind, "mu = 1.36" in found[0].message) == ("second minimum", True)


def test_blind_counts_change_no_diagnostic(workspaces):
    document = json.loads((workspaces / "search.json").read_text())

    def diagnosed():
        return {
            key: part.to_dict() for key, part in lf.diagnose(lf.load(document, blind="SR")).results.items()
        }

    before = diagnosed()
    document["observations"][0]["data"] = [1, 2, 3, 400]
    assert diagnosed() == before
    assert [channel["observed"] for channel in before["yields"]["channels"].values()] == [1125, None]
    assert before["gof"]["degrees_of_freedom"] == 1


def test_a_background_without_a_poi_gets_the_diagnostics_that_apply(workspaces):
    diagnosis = lf.diagnose(lf.load(workspaces / "background.json"))
    assert set(diagnosis.skipped) == {"impacts", "injection", "per_channel"}


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.sampled_from([1.0, 30.0]))
def test_every_result_is_finite_and_survives_json(seed, scale):
    diagnosis = lf.diagnose(lf.load(random_workspace(seed, scale)), gof_toys=50)
    assert set(diagnosis.skipped) <= {"per_channel"}
    for result in diagnosis.results.values():
        assert type(result).from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False))) == result
