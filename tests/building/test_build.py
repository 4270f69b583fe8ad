"""From analysis.yaml and ROOT files to pyhf JSON."""

import jsonpatch
import numpy as np
import pyhf
import pytest
import uproot
from pytest import approx

import limitflow as lf
from limitflow.building.build import build_study
from limitflow.foundation.files import files_read

SEARCH = {
    "histograms": "in.root:{channel}/{sample}[_m{mass}]_{variation}",
    "channels": "[SR, CR]",
    "signal": "{sig: {channels: SR}}",
    "backgrounds": "[top, fakes]",
    "masses": "[100, 125p5]",
}


@pytest.fixture
def search(folder):
    histograms = {"SR/sig_m100": folder.th1([5, 1], [0.5, 0.1]), "SR/sig_m125p5": [1, 5]}
    for channel in ("SR", "CR"):
        histograms |= {
            f"{channel}/data": [50, 29],
            f"{channel}/top": folder.th1([40, 20], [2, 1]),
            f"{channel}/top_jesUp": [42, 24],
            f"{channel}/top_jesDown": [39, 18],
            f"{channel}/fakes": folder.th1([10, 8], [3, 2]),
        }
    folder.write(histograms)
    return folder


def test_pyhf_loads_and_fits_all_seven_modifiers(search):
    text = """
        free:
          top_norm: {samples: top, start: 1.1, range: [0, 5]}
          fake_shape: {samples: fakes, per_bin: true, channels: CR}
          acceptance: {samples: signal, start: 0.8, fixed: true}
        uncertainties:
          lumi: {luminosity: 2%, samples: signal}
          "*": shape
          closure: {per_bin: 30%, samples: fakes, channels: SR}
          "trigger_{channel}": 3%
    """
    study = search.build(text, **SEARCH)
    region = study.regions[0]
    assert [(point.name, point.values) for point in region.points] == [
        ("mass_100", (100,)),
        ("mass_125p5", (125.5,)),
    ]
    workspace = pyhf.Workspace(jsonpatch.apply_patch(region.background, region.points[0].patch))
    model = workspace.model()
    assert set(model.config.modifiers) == {
        ("mu", "normfactor"),
        ("top_norm", "normfactor"),
        ("acceptance", "normfactor"),
        ("fake_shape", "shapefactor"),
        ("lumi", "lumi"),
        ("jes", "histosys"),
        ("jes", "normsys"),
        ("closure_SR_fakes", "shapesys"),
        ("trigger_SR", "normsys"),
        ("trigger_CR", "normsys"),
        ("staterror_SR", "staterror"),
        ("staterror_CR", "staterror"),
        ("staterror_SR_signal", "staterror"),
    }
    start = model.config.suggested_init()
    assert model.expected_actualdata(start) == approx([54, 30, 58, 30.8])
    start[model.config.par_slice("jes").start] = 1.0
    assert model.expected_actualdata(start)[:2] == approx([1.1 * 42 + 10, 1.1 * 24 + 8])
    _, twice_nll = pyhf.infer.mle.fit(workspace.data(model), model, return_fitted_val=True)
    assert lf.fit(lf.load(study, point="mass_100")).twice_nll == approx(twice_nll, abs=1e-3)
    assert study.binning["SR"].axes[0].edges == (0, 1, 2)


def test_each_file_is_opened_once(search, monkeypatch):
    opened, real = [], uproot.open
    monkeypatch.setattr(uproot, "open", lambda path, **options: opened.append(path) or real(path, **options))
    search.build("uncertainties: {jes: shape}", **SEARCH)
    assert len(opened) == 1


def test_a_shape_is_split_from_its_rate(folder, plain):
    folder.write(plain | {"bkg_jesUp": [60, 30, 20, 11], "bkg_jesDown": [45, 27, 18, 9]})
    bkg = folder.samples("uncertainties: {jes: shape}")["bkg"]
    assert bkg["normsys", "jes"] == approx({"hi": 1.1, "lo": 0.9})
    assert bkg["histosys", "jes"]["hi_data"] == approx(np.array([60, 30, 20, 11]) / 1.1)
    assert bkg["histosys", "jes"]["lo_data"] == approx(plain["bkg"])


@pytest.mark.parametrize("up", [[0, 0, 0, 0], [5, -5, 1, -1.5]])
def test_a_variation_without_a_meaningful_total_stays_whole(folder, plain, up):
    folder.write(plain | {"bkg_jesUp": up, "bkg_jesDown": [45, 27, 18, 9]})
    bkg = folder.samples("uncertainties: {jes: shape}")["bkg"]
    assert bkg["histosys", "jes"] == {"hi_data": up, "lo_data": [45, 27, 18, 9]}
    assert ("normsys", "jes") not in bkg


@pytest.mark.parametrize(
    ("typed", "lo", "hi"),
    [
        ("5%", 0.95, 1.05),
        ("±5 %", 0.95, 1.05),
        ("1.25", 0.8, 1.25),
        ("1.10", 1 / 1.1, 1.1),
        ("0.98/1.01", 0.98, 1.01),
        ("[0.9, 1.20]", 0.9, 1.2),
        ("[-3%, +5%]", 0.97, 1.05),
        ("[+3%, 5%]", 1.03, 1.05),
        ("{rate: {bkg: 10%, sig: 1%}}", 0.9, 1.1),
        ("[{rate: 10%, samples: backgrounds}, {rate: 1%, samples: signal}]", 0.9, 1.1),
    ],
)
def test_spellings_of_a_rate(folder, plain, typed, lo, hi):
    folder.write(plain)
    bkg = folder.samples(f"uncertainties:\n  x: {typed}")["bkg"]
    assert bkg["normsys", "x"] == approx({"hi": hi, "lo": lo})


def test_a_sum_of_scaled_histograms_from_several_files(folder, plain):
    folder.write(plain)
    folder.write(
        {"a": folder.th1([1, 2, 3, 4], [1] * 4), "a_xUp": [2, 4, 6, 8], "a_xDown": [1, 2, 3, 4]}, "a.root"
    )
    folder.write({"deep/er/b": folder.th1([4, 4, 4, 4], [2] * 4)}, "b.root")
    parts = "[{file: a.root, id: a, scale: 3}, 'b.root:deep/er/b']"
    bkg = folder.samples("uncertainties: {x: shape}", backgrounds=f"{{bkg: {{scale: 2, sum: {parts}}}}}")[
        "bkg"
    ]
    assert bkg["data"] == [14, 20, 26, 32]
    assert bkg["staterror", "staterror_SR"] == approx([2 * np.hypot(3, 2)] * 4)
    assert bkg["normsys", "x"] == approx({"hi": 152 / 92, "lo": 1})


def test_one_file_per_sample_and_variation(folder, plain):
    files = {f"{name}/nominal.root": values for name, values in plain.items()}
    files |= {"bkg/jes__1up.root": [55, 33, 22, 11], "bkg/jes__1down.root": [45, 27, 18, 9]}
    paths = sorted(folder.write({"h": values}, file) for file, values in files.items())
    histograms = (
        "{file: '{sample}/{variation}.root', histogram: h, nominal: nominal, up: __1up, down: __1down}"
    )
    text = "uncertainties: {'*': shape}"
    assert folder.samples(text, histograms=histograms)["bkg"]["normsys", "jes"] == approx(
        {"hi": 1.1, "lo": 0.9}
    )
    config = folder.config(text, histograms=histograms)
    with files_read() as read:
        build_study(config, folder.path, ["SR"])
    assert {path for path in read if path.exists()} == {path for path in paths if path.parent.name != "data"}


def test_a_wildcard_leaves_the_variations_of_a_longer_name_alone(folder, plain):
    other = {"bkg_fake": [1, 1, 1, 1], "bkg_fake_jesUp": [2, 2, 2, 2], "bkg_fake_jesDown": [1, 1, 1, 0]}
    folder.write(plain | other)
    samples = folder.samples("uncertainties: {'*': shape}", backgrounds="[bkg, bkg_fake]")
    assert list(samples["bkg"]) == ["data"]
    assert ("normsys", "jes") in samples["bkg_fake"]


def test_variations_that_nothing_uses_are_listed_unless_ignored(folder, plain):
    varied = {
        f"bkg_{name}{side}": [51, 30, 20, 10] for name in ("jes", "jer", "pdf") for side in ("Up", "Down")
    }
    folder.write(plain | varied)
    notes = folder.build("uncertainties: {'je*': shape, jer: ignore}").notes
    assert notes == ("No uncertainty uses these variations: pdfDown, pdfUp.",)


def test_points_on_several_axes(folder, plain):
    folder.write(plain | {"sig_300_0": [1, 0, 0, 0], "sig_300_50": [2, 0, 0, 0]})
    study = folder.build("points: [{m1: 300, m2: 0}, {m2: 50, m1: 300}]", signal="{sig: 'sig_{m1}_{m2}'}")
    assert study.axes == ("m1", "m2")
    points = study.regions[0].points
    assert [(p.name, p.values, p.patch[0]["value"]["data"][0]) for p in points] == [
        ("m1_300_m2_0", (300, 0), 1),
        ("m1_300_m2_50", (300, 50), 2),
    ]


@pytest.mark.parametrize("how", [{"blind": ["SR"]}, {"channels": "{SR: {blind: yes}}"}])
def test_the_data_of_a_blind_channel_are_never_read(folder, plain, how):
    folder.write(plain | {"data": [np.nan, 1, 2]})
    study = folder.build(**how)
    assert study.blind == ("SR",)
    assert study.regions[0].background["observations"][0]["data"] == plain["bkg"]


def test_categories_group_parameters_by_the_most_specific_name(folder):
    text = """
        free: {norm: {samples: bkg, category: Free}}
        uncertainties:
          "*": {shape: true, category: Theory}
          "jet_*": {shape: true, category: Jets}
          "trigger_{channel}": {rate: 1%, category: Trigger}
          closure: {per_bin: 10%, category: Fakes}
          other: 1%
    """
    names = ["mu", "norm", "pdf", "jet_1", "trigger_SR", "closure_SR_bkg[0]", "other", "staterror_SR[1]"]
    assert folder.config(text).categories(names) == {
        "Free": ["norm"],
        "Theory": ["pdf"],
        "Jets": ["jet_1"],
        "Trigger": ["trigger_SR"],
        "Fakes": ["closure_SR_bkg[0]"],
        "MC statistics": ["staterror_SR[1]"],
    }


@pytest.mark.parametrize(
    ("histograms", "text", "sections", "message"),
    [
        ({}, "", {"backgrounds": "bgk"}, "Sample 'bgk' in channel 'SR'.*in.root.*Did you mean 'bkg'"),
        ({}, "", {"histograms": "inn.root:{sample}"}, "inn.root: no such ROOT file. Did you mean 'in.root'"),
        ({}, "", {"histograms": "in.root:{sampel}"}, "unknown placeholder .sampel.*'sample'"),
        ({}, "", {"histograms": None}, "has no file"),
        ({}, "", {"channels": "[SR, CR]"}, "read twice"),
        ({}, "masses: [1, 2]", {"histograms": "in.root:{sample}"}, "read twice.*at 1.*at 2"),
        ({"sig": [1, 2]}, "", {}, "binning differs.*sig has 2 bins.*bkg has 4 bins"),
        ({"bkg": [1, np.nan, 1, 1]}, "", {}, "in.root:bkg: the content of bin 2"),
        ({"data": [1, -1, 1, 1]}, "", {}, "negative in bin 2"),
        ({"sig": "text"}, "", {}, "'sig' is a TObjString"),
        ({"bkg_jesUp": [1] * 4}, "uncertainties: {'*': shape}", {}, "no variation 'jesDown'.*one_sided"),
        ({"bkg_jesUp": [1] * 4}, "uncertainties: {jez: shape}", {}, "jezUp.*Did you mean 'jesUp'"),
        ({}, "uncertainties: {x: {shape: true, samples: bkg}}", {}, "no variation 'xUp'"),
        ({}, "uncertainties: {x: [{rate: 1%}, {rate: 2%}]}", {}, "two values"),
        ({}, "uncertainties: {x: 0.05}", {}, "line 5: uncertainties.x: 0.05 could be"),
        ({}, "uncertainties:\n x: 1,05", {}, "line 6.*'1,05' is no number"),
        ({}, "uncertainties: {x: 100%}", {}, "above 0"),
        ({}, "uncertainties: {x: [3%, 5%]}", {}, "Write the signs"),
        ({}, "uncertainties: {x: [0.03, 0.05]}", {}, "more than halve"),
        ({}, "uncertainties:\n x:\n  rate: 1%\n  samples: bgk", {}, "line 8.*Did you mean 'bkg'"),
        ({}, "uncertainties: {x: {samples: bkg}}", {}, "give one of"),
        ({}, "uncertainties: {x: {luminosity: 1%}}", {}, "named `lumi`"),
        ({}, "uncertainties: {mu: 1%}", {}, "already has this name"),
        ({}, "masses: [100, 100.0]", {}, "listed 2 times"),
        ({}, "masses: 100, 200", {}, "no mass"),
        ({}, "masses: [50]\nsimulated_masses: [100, 200]", {}, "from 100 to 200"),
        ({}, "", {"channels": "{SR: {rebin: 3}}"}, "4 bins do not divide"),
        ({}, "", {"channels": "{SR: {range: [0.4, 3]}}"}, "0.4 is no bin edge. The nearest is 0"),
    ],
)
def test_errors_name_the_place_and_the_remedy(folder, plain, histograms, text, sections, message):
    folder.write(plain | histograms)
    with pytest.raises(lf.InputError, match=message):
        folder.build(text, **sections)


@pytest.mark.parametrize("keep", [0, 60, 0.5])
def test_a_damaged_file(folder, plain, keep):
    path = folder.write(plain)
    content = path.read_bytes()
    path.write_bytes(content[: keep if keep != 0.5 else len(content) // 2])
    with pytest.raises(lf.InputError, match=r"in\.root.* is damaged"):
        folder.build()


def test_a_nan_error_matters_only_where_it_is_used(folder, plain):
    folder.write(plain | {"bkg": folder.th1(plain["bkg"], [1, 1, np.nan, 1])})
    with pytest.raises(lf.InputError, match="the error of bin 3"):
        folder.build()
    assert folder.samples("mc_statistics: no")["bkg"] == {"data": plain["bkg"]}


def test_mixed_endings_do_not_split_an_uncertainty(folder, plain):
    varied = {f"{stem}{side}": plain[stem[:3]] for stem in ("bkg_jes", "sig_jes_") for side in ("Up", "Down")}
    folder.write(plain | varied)
    with pytest.raises(lf.InputError, match="'jes' and 'jes_', which look like one"):
        folder.build("uncertainties: {'*': shape}")
    folder.build("uncertainties: {'*': [{shape: true}, {up: '{name}_Up', down: '{name}_Down'}]}")
