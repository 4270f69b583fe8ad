"""Real datacards against the numbers that Combine gives for them."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml

import limitflow as lf
from limitflow.workflow.loading import load_points

CASES = Path(__file__).parents[1] / "cases" / "datacards"
EXAMPLE = Path(__file__).parents[2] / "examples" / "cms_htt_combined" / "analysis.yaml"
LIMITS = ("observed", "expected_2.5", "expected_16", "expected_50", "expected_84", "expected_97.5")
#: Combine's search for these +2σ limits stops short. Its own likelihood has the wanted rise at these.
HIGHEST = {"param_two.txt": 6.977, **{f"counting-B0-Obs{n}-StatOnly.txt": 6.5416 for n in (0, 2, 6)}}


def answers(path):
    with path.open() as table:
        return list(csv.DictReader(table))


def assert_matches(card, row):
    model = lf.load(card, mass=float(row["mass"]), bands="percent")
    result, limits = lf.limit(model, calculator="asymptotic"), [float(row[key]) for key in LIMITS]
    limits[-1] = HIGHEST.get(card.name, limits[-1])
    assert [result.observed, *result.expected] == pytest.approx(limits, rel=0.003), card
    assert lf.significance(model, calculator="asymptotic").z == pytest.approx(float(row["z"]), abs=0.01), card


@pytest.mark.parametrize("row", answers(CASES / "answers.csv"), ids=lambda row: row["card"])
def test_the_cases_match_combine(row):
    assert_matches(CASES / row["card"], row)


def test_published_cards_match_combine(data):
    rows = answers(data / "combine_cards" / "answers_by_combine_10.6.csv")
    cards = [(data / "combine_cards" / Path(row["card"]).name, row) for row in rows]
    cards += [
        (data / "cms_hh_met" / row["card"], row) for row in answers(data / "cms_hh_met" / "answers.csv")
    ]
    present = [(card, row) for card, row in cards if card.exists()]
    assert len(present) >= 19
    for card, row in present:
        assert_matches(card, row)


def test_several_strengths_are_fitted_as_in_combine(data):
    maps = [".*/ggH:r_ggH[1,-10,10]", ".*/qqH:r_qqH[1,-10,20]"]
    best = lf.fit(
        lf.load(data / "combine_cards" / "datacard-5-multi-signal.txt", map=maps), minos=["r_ggH", "r_qqH"]
    )
    found = [(best.parameters[name].value, *best.parameters[name].minos) for name in ("r_ggH", "r_qqH")]
    assert np.ravel(found) == pytest.approx([0.881, -0.748, 0.795, 4.684, -2.746, 3.464], abs=0.01)


def test_toy_limit_of_the_template_card_matches_combine(data):
    model = lf.load(data / "combine_cards" / "datacard-2-template-analysis.txt")
    result = lf.limit(model, calculator="toys", seed=1)
    assert abs(result.observed - 0.332) < 3 * (0.014**2 + result.observed_error**2) ** 0.5


def test_btag_card_fits_as_in_combine(data):
    card = data / "cms_mssm_htt" / "common" / "template-analysis_shapeInterp.txt"
    r = lf.fit(lf.load(card, mass=200, bounds={"r": (-5, 5)}), minos=["r"]).parameters["r"]
    assert (r.value, *r.minos) == pytest.approx((0.619, -0.601, 0.608), abs=0.004)


def test_rates_of_another_mass_are_refused(data):
    with pytest.raises(lf.InputError, match=r"line 22: 'bbH' in 'htt_tt_8_13TeV' has the rate 528\.31"):
        lf.load(data / "cms_mssm_htt" / "200" / "combined.txt", mass=500)


def test_a_card_without_a_mass_lists_the_masses(data):
    with pytest.raises(lf.InputError, match=r"line 7: \$MASS has no value.* 90, 100, .* 3200"):
        lf.load(data / "cms_mssm_htt" / "200" / "combined.txt")


def test_combined_example_gives_limits_at_all_masses(data):
    example = yaml.safe_load(EXAMPLE.read_text())
    options = {key: example[key] for key in ["rates_from_histograms"]}
    card = data / example["model"].partition("shared/data/")[2]
    points = load_points(card, mass=example["masses"], **options)
    limits = {point.values["mass"]: lf.limit(point.model(), calculator="asymptotic") for point in points}
    assert len(limits) == 28
    assert all(
        0 < result.expected[0] < result.expected[4] and result.observed > 0 for result in limits.values()
    )

    alone = lf.load(card, mass=500, **options)
    assert len(alone.names) == 167 + 3 + 1  # nuisances, rateParams and r
    assert alone.layout.observed.sum() == 18_356_672
    assert lf.limit(alone, calculator="asymptotic").observed == pytest.approx(limits[500].observed, rel=1e-6)
    assert lf.verify(alone).agrees
