"""The draft for ROOT files describes the same model, whatever the naming convention."""

import pytest
from pytest import approx

from limitflow import InputError
from limitflow.building.build import build_study
from limitflow.building.config import HistogramAnalysis
from limitflow.building.draft import draft_analysis
from limitflow.foundation.yaml_files import YamlFile

#: The nominal name, the varied name, the endings, and the name of the data if it follows no sample.
CONVENTIONS = [
    ("in.root:{c}/{s}", "in.root:{c}/{s}_{v}", "Up Down", "in.root:{c}/data_obs"),
    ("in.root:{c}_{s}", "in.root:{c}_{s}_{v}", "_up _down", None),
    ("in.root:h_{s}_{c}", "in.root:h_{s}_{c}_{v}", "_UP _DOWN", None),
    ("in.root:h_{s}_{c}", "in.root:h_{s}_{v}_{c}", "Up Down", None),
    ("in.root:{c}_{s}_Nominal", "in.root:{c}_{s}_{v}", "_Up _Down", None),
    ("in.root:{c}/{s}/nominal", "in.root:{c}/{s}/{v}", "__1up __1down", "in.root:{c}/data"),
    ("in.root:{s}/{c}/mass", "in.root:{s}/{c}/mass_{v}", "_up _dn", None),
    ("in.root:nominal/{c}/{s}", "in.root:{v}/{c}/{s}", "Up Down", None),
    ("in.root:{c}__{s}", "in.root:{c}__{s}__{v}", "__plus __minus", "in.root:{c}__DATA"),
    (
        "in.root:h{s}Nom_{c}_obs_mass",
        "in.root:h{s}{v}_{c}_obs_mass",
        "High Low",
        "in.root:hData_{c}_obs_mass",
    ),
    ("in.root:{c}/{s}_{c}", "in.root:{c}/{s}_{c}_{v}", "Up Down", None),
    ("{s}.root:{c}", "{s}.root:{c}_{v}", "Up Down", None),
    ("{s}.root:{c}/mass", "{s}_{v}.root:{c}/mass", "Up Down", None),
    ("{s}.root:{c}_{s}", "{s}.root:{c}_{s}_{v}", "Up Down", None),
    ("{c}.root:{s}", "{c}.root:{s}_{v}", "Up Down", None),
    ("nominal.root:{c}/{s}", "{v}.root:{c}/{s}", "_up _down", None),
    ("nominal/{s}.root:{c}", "{v}/{s}.root:{c}", "_up _down", None),
]
YIELDS = {"ttbar": 40, "ttbar_W": 3, "W2jets": 20, "Zprime_M500": 5, "Zprime_M1000": 2}


def drafted(folder, paths):
    path = folder.path / "out" / "analysis.yaml"
    path.parent.mkdir()
    path.write_text(draft_analysis(paths, path.parent), encoding="utf-8")
    return build_study(YamlFile(path).validate(HistogramAnalysis), path.parent)


@pytest.mark.parametrize("channels", [["SR", "SR_high", "CR"], ["SR"]])
@pytest.mark.parametrize(("nominal", "varied", "endings", "data_name"), CONVENTIONS)
def test_naming_conventions(folder, nominal, varied, endings, data_name, channels):
    histograms = {}
    for c in channels:
        histograms[(data_name or nominal).format(c=c, s="data")] = [60]
        for s, size in YIELDS.items():
            if c != "CR" or "Zprime" not in s:
                histograms[nominal.format(c=c, s=s)] = [size]
                for ending, factor in zip(endings.split(), (1.1, 0.8), strict=True):
                    histograms[varied.format(c=c, s=s, v="jes" + ending)] = [size * factor]
    files = {}
    for address, values in histograms.items():
        file, _, name = address.partition(":")
        files.setdefault(file, {})[name] = values
    region = drafted(folder, [folder.write(own, file) for file, own in files.items()]).regions[0]
    assert [entry["data"] for entry in region.background["observations"]] == [[60]] * len(channels)
    rate = {"name": "jes", "type": "normsys", "data": approx({"hi": 1.1, "lo": 0.8})}
    for channel in region.background["channels"]:
        assert {s["name"]: s["data"][0] for s in channel["samples"]} == {
            "ttbar": 40,
            "ttbar_W": 3,
            "W2jets": 20,
        }
        assert all(sample["modifiers"] == [rate] for sample in channel["samples"])
    assert [point.values for point in region.points] == [(500,), (1000,)]
    signals = [step["value"] for step in region.points[1].patch]
    assert [(s["data"], s["modifiers"][1:]) for s in signals] == [([2], [rate])] * min(len(channels), 2)


def test_totals_are_left_out_and_no_data_means_blind(folder):
    path = folder.write({"no/signal": [1], "no/top": [5], "no/total_background": [5], "no/top_pdfUp": [6]})
    study = drafted(folder, [path])
    samples = study.regions[0].background["channels"][0]["samples"]
    assert study.blind == ("no",)
    assert [(sample["name"], len(sample["modifiers"])) for sample in samples] == [("top", 1), ("signal", 1)]


def test_a_file_without_samples(folder):
    with pytest.raises(InputError, match="by hand"):
        draft_analysis([folder.write({"data": [1]})], folder.path)


def test_many_observables_without_data_are_not_guessed_at(folder, data):
    with pytest.raises(InputError, match="no histogram is named like data"):
        draft_analysis(sorted(data.glob("cms_h4l/*.root")), folder.path)


def test_the_cms_file(folder, data):
    study = drafted(folder, [data / "cms_mssm_htt/common/htt_input.root"])
    assert len(study.regions[0].background["channels"]) == 5
    assert len(study.regions[0].points) == 28
    assert not [note for note in study.notes if "No uncertainty uses" in note]


def test_mixed_endings_other_data_and_channels_named_like_variations(folder):
    contents = {"data2018": 9, "data_obs": 9, "signal": 1, "top": 5}
    contents |= {"top_jesUp": 6, "top_jesDown": 4, "top_pdf_up": 7, "top_pdf_down": 3}
    path = folder.write({f"{c}/{name}": [n] for c in ("SR_high", "SR_low") for name, n in contents.items()})
    channels = drafted(folder, [path]).regions[0].background["channels"]
    assert [channel["name"] for channel in channels] == ["SR_high", "SR_low"]
    found = {s["name"]: {entry["name"] for entry in s["modifiers"]} for s in channels[0]["samples"]}
    assert found == {"top": {"jes", "pdf"}, "signal": {"mu"}}


def test_a_grid_of_signals_in_their_own_files(folder):
    paths = [folder.write({"SR/data": [9], "SR/top": [5], "SR/DY_HT100": [2], "SR/DY_HT200": [1]})]
    for name in ("susy_300_0", "susy_300_300", "susy_1000_50"):
        paths.append(folder.write({f"SR/{name}": [1]}, f"grid/{name}.root"))
    study = drafted(folder, paths)
    assert study.axes == ("m1", "m2")
    assert [point.values for point in study.regions[0].points] == [(300, 0), (300, 300), (1000, 50)]
    assert len(study.regions[0].background["channels"][0]["samples"]) == 3


def test_two_masses_are_a_series_where_nothing_else_looks_like_signal(folder):
    study = drafted(folder, [folder.write({f"SR/{name}": [5] for name in ("data", "top", "X_500", "X_900")})])
    assert [point.values for point in study.regions[0].points] == [(500,), (900,)]
