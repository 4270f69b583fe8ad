import json

import jsonpatch
import numpy as np
import pytest
from builders import (
    as_workspace,
    background_only,
    counting,
    histosys,
    modifier,
    normsys,
    random_workspace,
    sample,
    signal_patch,
)
from pydantic import ValidationError

import limitflow as lf
from limitflow.formats.pyhf.patchsets import Point
from limitflow.study.regions import Region, Study
from limitflow.study.what_if import WhatIf

SEARCH = jsonpatch.apply_patch(background_only(), signal_patch(5.0))


def changed(source, **changes):
    return lf.load_points(source)[0].model(WhatIf.model_validate(changes))


def limits(model):
    result = lf.limit(model, calculator="asymptotic")
    return [result.observed, *result.expected]


def with_uncertainties(size):
    spec = counting(
        [12, 7], [10, 8], [3, 4],
        normsys("jes", 1.1**size, 0.8**size),
        histosys("jes", [10 + size, 8], [10, 8 - 0.5 * size]),
        modifier("stat", "staterror", [size * 1.0, size * 0.5]),
        modifier("shape", "shapesys", [size * 2.0, size * 1.0]),
        modifier("lumi", "lumi"),
    )  # fmt: skip
    lumi = {
        "auxdata": [1],
        "inits": [1],
        "sigmas": [0.02 * size],
        "bounds": [[1 - 0.1 * size, 1 + 0.1 * size]],
    }
    spec["measurements"][0]["config"]["parameters"] = [{"name": "lumi", **lumi}]
    return spec


@pytest.mark.parametrize(
    ("changes", "by_hand"),
    [
        ({"drop_uncertainty": "*"}, counting([12, 7], [10, 8], [3, 4])),
        ({"scale_uncertainty": {"*": 2}}, with_uncertainties(2)),
        ({"fix": {"jes": 1, "s*": 1, "lumi": 1.5}}, counting([12, 7], [11 * 1.65, 8 * 1.65], [3, 4])),
        ({"drop_uncertainty": "*", "observed": {"SR": [1, 2]}}, counting([1, 2], [10, 8], [3, 4])),
    ],
)
def test_a_what_if_equals_the_model_written_by_hand(changes, by_hand):
    assert limits(changed(with_uncertainties(1), **changes)) == pytest.approx(
        limits(lf.load(by_hand)), rel=1e-4
    )


def test_dropping_a_channel():
    model = changed(SEARCH, drop_channel="CR", fix={"top_norm": 1})
    assert limits(model) == pytest.approx(
        limits(lf.load(counting(22, 20, 5, normsys("jes", 1.1, 0.9)))), rel=1e-4
    )


def test_a_projection_scales_the_fitted_background_and_gives_expected_results_only():
    observed, *expected = limits(changed(SEARCH, luminosity_scale=1))
    assert observed is None
    assert expected == pytest.approx(limits(lf.load(SEARCH))[1:], rel=1e-4)
    before, after = lf.load(with_uncertainties(1)), changed(with_uncertainties(1), luminosity_scale=4)
    np.testing.assert_allclose(after.rates(after.start + 0.3), 4 * before.rates(before.start + 0.3))
    np.testing.assert_allclose(after.constraints.width, before.constraints.width)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"drop_uncertainty": "jez"}, "mean 'jes'"),
        ({"drop_uncertainty": "top_norm"}, "use `fix`"),
        ({"drop_channel": "VR"}, "no channel"),
        ({"observed": {"SR": [1, 2]}}, "2 bins"),
    ],
)
def test_a_what_if_that_does_not_fit_is_refused(changes, words):
    with pytest.raises(lf.InputError, match=words):
        changed(SEARCH, **changes)


def test_an_empty_what_if_is_refused():
    with pytest.raises(ValidationError, match="changes nothing"):
        WhatIf()


def test_a_name_need_not_be_in_every_point():
    special = [
        *signal_patch(5),
        {"op": "add", "path": "/channels/1/samples/1/modifiers/-", "value": normsys("pdf", 2, 0.5)},
    ]
    points = (Point("plain", (), signal_patch(5)), Point("special", (), special))
    for point in lf.load_points(Study((Region(background_only(), "source", points),))):
        assert point.model(WhatIf(drop_uncertainty=["pdf"])).names == lf.load(SEARCH).names


@pytest.mark.parametrize(
    ("correlate", "separate"),
    [
        ([], {"jes_second", "lumi_second"}),
        ("jes", {"lumi_second"}),
        ("*", set()),
        ({"lumi": "lumi"}, {"jes_second"}),
    ],
)
def test_combining_multiplies_the_likelihoods(tmp_path, correlate, separate):
    other = json.dumps(with_uncertainties(1)).replace('"mu"', '"r"')
    (tmp_path / "other.json").write_text(other)
    single = lf.load(with_uncertainties(1))
    model = changed(with_uncertainties(1), combine={"model": tmp_path / "other.json", "correlate": correlate})
    assert {name for name in model.names if name.endswith("_second")} == separate
    assert model.layout.channels == ("SR", "SR_second")
    values = {"mu": 0.7, "jes": 0.4, "jes_second": 0.4, "lumi": 1.02, "lumi_second": 1.0}
    together, alone = (np.array([values.get(name, 1.0) for name in entry.names]) for entry in (model, single))
    np.testing.assert_allclose(model.rates(together), np.tile(single.rates(alone), 2))
    assert lf.verify(model).agrees


def test_blinded_counts_come_from_the_control_region():
    def blind(count):
        (point,) = lf.load_points(background_only(observed=(count, 48)), patch=signal_patch(5.0), blind="SR")
        return point.digests, as_workspace(point.model()), point.model().data.tolist()

    assert blind(22) == blind(900)
    assert blind(22)[2][:2] == pytest.approx([48, 20 * 48 / 40])
    assert lf.load(SEARCH, blind=["SR", "CR"]).layout.observed == pytest.approx([40, 20])
    with pytest.raises(lf.InputError, match="no channel 'sr'"):
        lf.load(SEARCH, blind="sr")


def test_a_negative_prediction_for_a_blind_channel_is_refused():
    spec = background_only(observed=(22, 10))
    spec["channels"][0]["samples"].append(sample("fakes", 30))
    spec["measurements"][0]["config"]["parameters"] = [{"name": "top_norm", "bounds": [[-5, 5]]}]
    with pytest.raises(lf.InputError, match="'SR' a negative yield"):
        lf.load(spec, blind="SR")


def test_made_up_counts_are_not_blinded():
    model = lf.load_points(SEARCH, blind="SR")[0].model(WhatIf(observed={"SR": [30]}))
    assert (model.blind, model.layout.observed.tolist()) == ((), [48, 30])


@pytest.mark.parametrize("seed", range(3))
def test_pyhf_verifies_our_minima(seed):
    result = lf.verify(lf.load(random_workspace(seed)), refit=seed == 0)
    assert result.agrees
    assert [fit.name for fit in result.fits] == ["free", "mu = 0", "mu = 1"]


def test_verification_notices_another_likelihood():
    model = lf.load(SEARCH)
    model.specification.source["observations"][0]["data"] = [49.0]
    assert not lf.verify(model).agrees


def test_dropping_the_luminosity_keeps_its_value():
    spec = with_uncertainties(1)
    spec["measurements"][0]["config"]["parameters"][0] |= {"auxdata": [2], "inits": [2], "bounds": [[1, 3]]}
    by_hand = lf.load(counting([12, 7], [20, 16], [3, 4]))
    assert limits(changed(spec, drop_uncertainty="*")) == pytest.approx(limits(by_hand), rel=1e-4)


def test_fixing_one_bin():
    spec = counting([12, 7], [10, 8], [3, 4], modifier("stat", "staterror", [2.0, 1.0]))
    by_hand = counting([12, 7], [10, 12], [3, 4], modifier("stat", "staterror", [2.0, 0.0]))
    model = changed(spec, fix={"stat[1]": 1.5})
    assert model.box.fixed.tolist() == [False, False, True]
    assert limits(model) == pytest.approx(limits(lf.load(by_hand)), rel=1e-4)
    assert changed(spec, fix={"stat[1]": 1.5, "stat": 0.5}).start.tolist() == [1, 0.5, 1.5]
    with pytest.raises(lf.InputError, match="'stat' has 2 parameter"):
        changed(spec, fix={"stat[2]": 1})


def test_a_negative_blind_bin_gets_a_notice(caplog):
    model = lf.load(counting([12, 0], [10, -1], [3, 4], histosys("jes", [10, 1], [10, -3])), blind="SR")
    assert model.layout.observed.tolist() == [10, 0]
    assert "negative in 1 blind bin" in caplog.text


def test_wildcards_cannot_be_paired():
    with pytest.raises(ValidationError, match="each pair in full"):
        WhatIf.model_validate({"combine": {"model": "other.json", "correlate": {"JET_*": "jet_*"}}})


@pytest.mark.parametrize("observed", [100, 125])
def test_a_projection_keeps_the_convention_of_the_expected_significance(observed):
    (point,) = lf.load_points(counting(observed, 100.0, 60.0, normsys("x", 1.2, 0.8)))
    models = [point.model(), *(point.model(WhatIf(luminosity_scale=scale)) for scale in (1, 2, 10))]
    before, same, twice, tenfold = (lf.significance(m, calculator="asymptotic").expected_z for m in models)
    assert same == pytest.approx(before, rel=1e-4)
    assert same < twice < tenfold
