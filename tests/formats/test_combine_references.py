"""Real datacards against the numbers that Combine gives for them."""

import csv
from pathlib import Path

import pytest
import yaml

import limitflow as lf
from limitflow.study.loading import load_points

QUANTITIES = ("observed", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")
EXAMPLE = Path(__file__).parents[2] / "examples" / "cms_htt_combined" / "analysis.yaml"


def test_asymptotic_limits_match_combine(data):
    with (data / "combine_cards" / "limits_by_combine.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["method"] == "Asymptotic"]
    assert len(rows) == 60
    for row in rows:
        result = lf.limit(lf.load(data / "combine_cards" / row["card"]), calculator="asymptotic")
        ours = dict(zip(QUANTITIES, (result.observed, *result.expected), strict=True))
        assert ours[row["quantity"]] == pytest.approx(float(row["limit"]), rel=0.03), row


def test_toy_limit_of_the_template_card_matches_combine(data):
    model = lf.load(data / "combine_cards" / "datacard-2-template-analysis.txt")
    result = lf.limit(model, calculator="toys", seed=1)
    assert abs(result.observed - 0.332) < 3 * (0.014**2 + result.observed_error**2) ** 0.5


def test_btag_card_fits_as_in_combine(data):
    card = data / "cms_mssm_htt" / "common" / "template-analysis_shapeInterp.txt"
    wider = [{"op": "replace", "path": "/measurements/0/config/parameters/0/bounds", "value": [[-5, 5]]}]
    r = lf.fit(lf.load(card, mass=200, patch=wider), minos=["r"]).parameters["r"]
    assert (r.value, *r.minos) == pytest.approx((0.619, -0.601, 0.608), abs=0.004)


def test_combined_card_is_refused_until_its_two_decisions_are_made(data):
    with pytest.raises(lf.InputError) as refusal:
        lf.load(data / "cms_mssm_htt" / "200" / "combined.txt", mass=500)
    assert "line 113: 'CMS_htt_ttbarShape_13TeV' is a flat shape" in str(refusal.value)
    assert "line 22: 'bbH' in 'htt_tt_8_13TeV' has the rate 528.31" in str(refusal.value)


def test_a_card_without_a_mass_lists_the_masses(data):
    with pytest.raises(lf.InputError, match=r"line 7: \$MASS has no value.* 90, 100, .* 3200"):
        lf.load(data / "cms_mssm_htt" / "200" / "combined.txt")


def test_combined_example_gives_limits_at_all_masses(data):
    example = yaml.safe_load(EXAMPLE.read_text())
    options = {key: example[key] for key in ("drop", "rates_from_histograms")}
    card = data / example["model"].partition("shared/data/")[2]
    points = load_points(card, mass=example["masses"], **options)
    limits = {point.values["mass"]: lf.limit(point.model(), calculator="asymptotic") for point in points}
    assert len(limits) == 28
    assert all(
        0 < result.expected[0] < result.expected[4] and result.observed > 0 for result in limits.values()
    )

    alone = lf.load(card, mass=500, **options)
    assert len(alone.names) == 165 + 3 + 1  # nuisances less the shapeU and one without effect; rateParams; r
    assert alone.layout.observed.sum() == 18_356_672
    assert lf.limit(alone, calculator="asymptotic").observed == pytest.approx(limits[500].observed, rel=1e-6)
    assert lf.verify(alone).agrees
