"""Labelled bins, unflushed buffers, and histograms that could be used twice."""

from pathlib import Path

import boost_histogram as bh
import numpy as np
import pytest

import limitflow as lf
from limitflow.building.build import build_study
from limitflow.workflow.analysis import read_analysis

CASES = Path(__file__).parent.parent / "cases" / "histograms"


def case(name):
    return lf.load(build_study(read_analysis(CASES / name).source, CASES).regions[0].background)


def categories(**contents):
    histogram = bh.Histogram(bh.axis.StrCategory(list(contents)), storage=bh.storage.Weight())
    histogram[...] = np.column_stack([list(contents.values()), np.zeros(len(contents))])
    return histogram


def test_partly_labelled_bins_are_matched_by_label():
    model = case("labels.yaml")
    assert model.data[: model.bins].tolist() == [100, 60, 30, 0]
    assert lf.significance(model).z == pytest.approx(0, abs=1e-3)


def test_a_buffer_is_flushed():
    model = case("buffered.yaml")
    assert lf.significance(model).z == pytest.approx(0, abs=1e-3)
    assert lf.limit(model, calculator="asymptotic").observed == pytest.approx(1.258, abs=2e-3)


def test_a_sample_may_lack_a_category(folder):
    bkg, sig = categories(mm=5), categories(ee=1, mm=2)
    folder.write({"bkg": bkg, "sig": sig, "data": categories(mm=6, ee=1)})
    background = folder.build().regions[0].background
    assert [entry["data"] for entry in background["channels"][0]["samples"]] == [[0, 5], [1, 2]]
    assert background["observations"][0]["data"] == [1, 6]


@pytest.mark.parametrize(
    ("data", "message"), [(categories(ee=6, tt=1), "binning differs"), ([6, 1], "has no bin labels")]
)
def test_labels_that_cannot_be_matched_are_refused(folder, data, message):
    folder.write({"bkg": categories(mm=5, ee=3), "sig": categories(ee=1, mm=2), "data": data})
    with pytest.raises(lf.InputError, match=message):
        folder.build()


@pytest.mark.parametrize(
    ("entries", "names"),
    [
        (
            "'*': [{up: '{name}up', down: '{name}down'}, {up: '{name}_up', down: '{name}_down'}]",
            {"jes", "pdf"},
        ),
        ("jet: {up: jes_up, down: jes_down}\n  '*': {up: '{name}up', down: '{name}down'}", {"jet", "pdf"}),
    ],
)
def test_a_wildcard_takes_no_histogram_that_another_name_has(folder, plain, entries, names):
    up, down = [55, 31, 20, 10], [45, 29, 20, 10]
    folder.write(plain | {"bkg_jes_up": up, "bkg_jes_down": down, "bkg_pdfup": up, "bkg_pdfdown": down})
    sample = folder.samples(f"uncertainties:\n  {entries}")["bkg"]
    assert {key[1] for key in sample if key != "data"} == names


def test_a_free_factor_cannot_take_the_name_of_the_poi(folder, plain):
    folder.write(plain)
    with pytest.raises(lf.InputError, match="'mu_sig', which is the POI"):
        folder.build('poi: mu_sig\nfree: {"mu_{sample}": signal}')


def test_what_a_fit_would_refuse_is_not_built(folder, plain):
    folder.write(plain)
    with pytest.raises(lf.InputError, match="k_bkg"):
        folder.build('free: {"k_{sample}": bkg}\nuncertainties: {k_bkg: 10%}')


def test_a_free_factor_without_a_range_has_no_upper_bound(folder):
    folder.write({"data": [1500, 30], "bkg": [100, 2], "sig": [0, 5]})
    best = lf.fit(lf.load(folder.build("free: {k: bkg}").regions[0].background))
    assert best.parameters["k"].value == pytest.approx(15, rel=1e-3)


def test_the_histogram_with_all_labels_may_come_last(folder):
    folder.write(
        {"bkg": categories(mm=5, tt=1), "sig": categories(ee=1, mm=2), "data": categories(ee=1, mm=6, tt=2)}
    )
    samples = folder.build().regions[0].background["channels"][0]["samples"]
    assert [entry["data"] for entry in samples] == [[0, 5, 1], [1, 2, 0]]
