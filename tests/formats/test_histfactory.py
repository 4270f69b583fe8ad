"""HistFactory XML and HS3: ROOT's fits, ROOT's meaning, and round trips."""

import json

import numpy as np
import pyhf
import pyhf.readxml
import pytest
import uproot
from builders import as_workspace, counting, modifier, normsys, random_workspace, sample, workspace

import limitflow as lf
from limitflow.cli.main import run

FITS_BY_ROOT = {
    "xmlimport_input": ("config/example.xml", 1.12, 0.60),
    "xmlimport_input2": ("config/example.xml", 0.43, None),
    "xmlimport_input3": ("config/examples/example_ShapeSys.xml", 1.12, 0.71),
}
TOP = """<Combination><Input>./config/SR.xml</Input>
<Measurement Name="first" Lumi="1" LumiRelErr="0.02"><POI>mu</POI></Measurement></Combination>"""
CHANNEL = """<Channel Name="SR" InputFile="./h.root" HistoPath="SR/"><Data HistoName="data"/>
<StatErrorConfig RelErrorThreshold="0.05" ConstraintType="Poisson"/>
<Sample Name="signal" HistoName="signal"><NormFactor Name="mu" Val="1" Low="0" High="5"/></Sample>
<Sample Name="top" HistoName="top" NormalizeByTheory="False"><StatError Activate="True" HistoName="errors"/>
<HistoSys Name="jes" HistoNameHigh="up" HistoNameLow="down"/><OverallSys Name="lumi" High="1.1" Low="0.8"/>
</Sample></Channel>"""


def profile(model):
    """Return what does not depend on names, order and constants."""
    poi = model.names[model.poi]
    best = lf.fit(model)
    scan = [lf.fit(model, fix={poi: mu}).twice_nll - best.twice_nll for mu in (0.0, 0.7, 2.5)]
    return [best.parameters[poi].value, *scan, np.count_nonzero(~model.box.fixed)]


def value_of(model, array, name):
    table = model.constraints if array in ("auxdata", "width") else model.layout.parameters
    return getattr(table, array)[model.index(name)]


@pytest.mark.parametrize("name", FITS_BY_ROOT)
@pytest.mark.parametrize("form", ["xml", "hs3"])
def test_fits_match_root(data, name, form):
    top, value, error = FITS_BY_ROOT[name]
    path = data / "histfactory_xml" / name / top if form == "xml" else data / "hs3" / f"{name}.json"
    poi = lf.fit(lf.load(path)).parameters["SigXsecOverSM"]
    assert poi.value == pytest.approx(value, abs=0.02)
    assert error is None or poi.error == pytest.approx(error, abs=0.02)


@pytest.mark.parametrize("name", FITS_BY_ROOT)
def test_xml_hs3_and_their_round_trips_are_one_likelihood(data, name, tmp_path):
    model = lf.load(data / "histfactory_xml" / name / FITS_BY_ROOT[name][0])
    others = [
        data / "hs3" / f"{name}.json",
        lf.convert(model, to="hs3").document,
        lf.convert(model, to="xml", output=tmp_path).files[0],
    ]
    for other in others:
        assert profile(lf.load(other)) == pytest.approx(profile(model), abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("to", ["pyhf", "xml", "hs3"])
def test_round_trips_keep_the_likelihood(seed, to, tmp_path):
    model = lf.load(random_workspace(seed))
    output = tmp_path / ("model.xml" if to == "xml" else "model.json")
    again = lf.load(lf.convert(model, to=to, output=output).files[0])
    order = [model.index(name.replace("staterror_", "stat_")) for name in again.names]
    theta = model.start + np.random.default_rng(seed).uniform(-0.2, 0.2, len(order))
    assert len(order) == len(model.names)
    assert again.twice_nll(theta[order]) == pytest.approx(model.twice_nll(theta), abs=1e-8)


@pytest.mark.parametrize("to", ["xml", "hs3"])
def test_round_trips_keep_what_pyhf_would_lose(to, tmp_path):

    samples = [
        sample("signal", [5, 3], modifier("mu", "normfactor"), normsys("lumi", 1.1, 0.9)),
        sample("t/t+b", [20, 0], modifier("stat", "staterror", [1, 2]), normsys("jet-scale", 1.2, 0.9)),
        sample(
            "data", [9, 9], modifier("stat", "staterror", [0.1, 0.1]), modifier("own", "staterror", [2, 3])
        ),
    ]
    held = {"name": "jet-scale", "fixed": True, "inits": [0.5]}
    model = lf.load(workspace({"../1": (samples, [33, 14])}, [held]))
    converted = lf.convert(
        model, to=to, output=tmp_path / "out" / f"my model.{'xml' if to == 'xml' else 'json'}"
    )
    assert "jet-scale to jet_scale" in " ".join(converted.notes)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert list(tmp_path.iterdir()) == [moved]
    again = lf.load(next(moved.glob("my model.*")))
    assert profile(again) == pytest.approx(profile(model), abs=1e-6)


@pytest.mark.parametrize("to", ["xml", "hs3"])
def test_a_staterror_reused_in_another_channel_stays_uncorrelated(to, tmp_path):
    def channel(errors, observed):
        own = sample(
            "top", [20, 10], modifier("own", "staterror", errors), modifier("stat", "staterror", [1, 2])
        )
        return [sample("signal", [5, 3], modifier("mu", "normfactor")), own], observed

    model = lf.load(workspace({"B": channel([4, 1], [35, 9]), "A": channel([1, 3], [22, 19])}))
    again = lf.load(lf.convert(model, to=to, output=tmp_path / "model").files[0])
    assert profile(again) == pytest.approx(profile(model), abs=1e-6)


def test_pyhf_reads_the_xml_that_we_write(tmp_path):
    model = lf.load(random_workspace(1))
    lf.convert(model, to="xml", output=tmp_path / "model.xml")
    try:
        theirs = pyhf.readxml.parse(tmp_path / "model.xml", tmp_path)
    finally:
        pyhf.readxml.clear_filecache()
    assert profile(lf.load(theirs)) == pytest.approx(profile(model), abs=1e-6)


def test_what_a_format_cannot_hold_is_refused_before_anything_is_written(tmp_path):
    shifted = counting(5, 4, 1, normsys("jes", 1.1, 0.9))
    shifted["measurements"][0]["config"]["parameters"] = [{"name": "jes", "auxdata": [0.5]}]
    with pytest.raises(lf.InputError, match="XML cannot hold the 'auxdata' of 'jes'"):
        lf.convert(lf.load(shifted), to="xml", output=tmp_path)
    assert value_of(lf.load(lf.convert(lf.load(shifted), to="hs3").document), "auxdata", "jes") == 0.5
    assert not list(tmp_path.iterdir())


def test_convert_prints_json(data, capsys):
    card = data / "combine_cards" / "datacard-1-counting-experiment.txt"
    assert run(["convert", str(card), "--to", "pyhf"]) == 0
    assert pyhf.Workspace(json.loads(capsys.readouterr().out)).model().config.poi_name == "r"


@pytest.fixture
def load_xml(tmp_path):
    values = {"data": [30, 25], "signal": [2, 6], "top": [25, 20], "up": [28, 21], "down": [23, 18]}
    with uproot.recreate(tmp_path / "h.root") as file:
        for name, bins in (values | {"errors": [0.01, 0.1]}).items():
            file[f"SR/{name}"] = np.array(bins, float), np.arange(3.0)
        file["top"] = np.ones(2), np.arange(3.0)  # pyhf would take this one
    (tmp_path / "config").mkdir()

    def load(top=TOP, channel=CHANNEL, **options):
        (tmp_path / "config" / "top.xml").write_text(top)
        (tmp_path / "config" / "SR.xml").write_text(channel)
        return lf.load(tmp_path / "config" / "top.xml", **options)

    return load


def inside_measurement(text):
    return TOP.replace("</POI>", f"</POI>{text}")


def test_xml_has_roots_meaning(load_xml):
    model = load_xml(TOP.replace('Lumi="1"', 'Lumi="3"'))
    assert model.rates(model.start) == pytest.approx([3 * 27, 3 * 26])
    assert model.jacobian(model.start)[:, model.index("lumi")] == pytest.approx([27, 26])
    assert value_of(model, "width", "lumi") == pytest.approx(0.06)
    assert value_of(model, "kinds", "alpha_lumi") == "normsys"
    assert value_of(model, "fixed", "staterror_SR[0]")
    assert value_of(model, "kinds", "staterror_SR[1]") == "shapesys"
    assert value_of(model, "auxdata", "staterror_SR[1]") == pytest.approx(100)


def test_xml_keeps_its_luminosity_when_written_again(load_xml, tmp_path):
    model = load_xml(TOP.replace('Lumi="1"', 'Lumi="0.9"'))
    again = lf.load(lf.convert(model, to="xml", output=tmp_path / "again.xml").files[0])
    assert profile(again) == pytest.approx(profile(model), abs=1e-6)


def test_a_blind_xml_channel_needs_no_data(load_xml):
    model = load_xml(channel=CHANNEL.replace('<Data HistoName="data"/>', ""), blind="SR")
    assert as_workspace(model) == as_workspace(load_xml(blind="SR"))


def test_hs3_with_only_asimov_data_is_not_taken_for_observed(document):
    document["analyses"][0]["name"] = "asimov"
    with pytest.raises(lf.InputError, match="--measurement asimov"):
        lf.load(document)
    assert lf.load(document, measurement="asimov").bins == 4


def test_xml_parameter_settings(load_xml):
    model = load_xml(
        inside_measurement(
            '<ParamSetting Const="true" Val="1">\n alpha_jes\n gamma_stat_SR_bin_1</ParamSetting>'
        )
    )
    assert value_of(model, "fixed", "jes") and value_of(model, "inits", "jes") == 1
    assert not any(name.startswith("staterror") for name in model.names)


def test_a_mistyped_xml_setting_is_refused(load_xml):
    with pytest.raises(lf.InputError, match="Did you mean 'jes'"):
        load_xml(inside_measurement('<ParamSetting Const="True">alpha_jse</ParamSetting>'))


@pytest.mark.parametrize(
    ("kind", "notice"), [("Gamma", "leaves a HistoSys as it is"), ("NoConstraint", "does nothing")]
)
def test_constraint_terms_that_root_ignores_get_a_notice(load_xml, caplog, kind, notice):
    term = f'<ConstraintTerm Type="{kind}" RelativeUncertainty=".3">jes</ConstraintTerm>'
    assert profile(load_xml(inside_measurement(term))) == profile(load_xml())
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<OverallSys", "<OveralSys", "Did you mean 'OverallSys'"),
        ('High="1.1"', 'High="1,1"', r'<OverallSys Name="lumi">: High="1,1" is not a number'),
        ('HistoNameLow="down"', "", "HistoNameLow is missing"),
        ('"down"', '"dwon"', r"sample 'top'.*no histogram 'SR/dwon'\. Did you mean 'SR/down'"),
        ("h.root", "g.root", "no such ROOT file"),
        ("</Sample></Channel>", "</Channel>", r"SR\.xml is not well-formed.*line 6"),
        ('<Data HistoName="data"/>', "", "no <Data>"),
    ],
)
def test_xml_slips_are_named(load_xml, old, new, message):
    with pytest.raises(lf.InputError, match=message):
        load_xml(channel=CHANNEL.replace(old, new))


def test_nested_xml_entities_are_refused(load_xml):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    with pytest.raises(lf.InputError, match="not well-formed"):
        load_xml(f'<!DOCTYPE Combination [<!ENTITY e0 "x">{entities}]>' + TOP.replace("mu", "&e12;"))


@pytest.fixture
def document():
    """Four bins, with a shapesys and a normsys on the background."""
    modifiers = modifier("shape", "shapesys", [1, 4, 9, 16]), normsys("jes", 1.1, 0.9)
    return lf.convert(
        lf.load(counting([11, 22, 33, 44], [10, 20, 30, 40], [1] * 4, *modifiers)), to="hs3"
    ).document


def background_modifiers(document):
    return document["distributions"][0]["samples"][1]["modifiers"]


def test_hs3_errors_are_relative_and_run_along_the_first_axis(document):
    assert background_modifiers(document)[0]["data"]["vals"] == pytest.approx([0.1, 0.2, 0.3, 0.4])
    document["distributions"][0]["axes"] = [{"name": name, "min": 0, "max": 2, "nbins": 2} for name in "xy"]
    entries = {"entries": [[1.5, 0.5], [0.5, 0.5]], "weights": [7, 5]}
    document["data"] = [{"name": "obsData_SR", "type": "unbinned", **entries}]
    model = lf.load(document)
    assert model.layout.observed.tolist() == [5, 0, 7, 0]
    assert [value_of(model, "width", f"shape[{index}]") ** -0.5 for index in range(4)] == pytest.approx(
        [0.1, 0.3, 0.2, 0.4]
    )


@pytest.mark.parametrize(
    ("code", "alpha", "factor"),
    [
        ("lin", 0.5, 1.05),
        ("lin", -2, 0.8),
        ("log", 0.5, 1.1**0.5),
        (2, 0.5, 1.05),
        (6, 2, 1.2),
        (4, -2, 0.81),
    ],
)
def test_hs3_interpolation_codes(document, code, alpha, factor):
    background_modifiers(document)[1]["interpolation"] = code
    model = lf.load(document)
    theta = model.start.copy()
    theta[model.index("jes")] = alpha
    assert model.rates(theta) == pytest.approx(1 + factor * np.array([10, 20, 30, 40]))


def test_hs3_custom_modifiers_may_depend_on_the_axis(document):
    background_modifiers(document).append({"name": "tilt", "type": "custom"})
    with pytest.raises(lf.InputError, match="'tilt' is neither a function nor a parameter"):
        lf.load(document)
    document["functions"] = [{"name": "tilt", "type": "generic_function", "expression": "1+mu*obs_x_SR"}]
    model = lf.load(document)
    assert model.rates(model.start) == pytest.approx([16, 51, 106, 181])


def paths(value, above=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*above, key)
        if isinstance(item, dict | list) and key != "misc":
            yield from paths(item, (*above, key))


@pytest.mark.parametrize("junk", [None, "x", -1, [], {}, ...])
def test_damaged_hs3_gives_a_model_or_a_clear_error(document, junk):
    outcomes = set()
    for *above, key in paths(document):
        place = damaged = json.loads(json.dumps(document))
        for step in above:
            place = place[step]
        if junk is ...:
            del place[key]
        else:
            place[key] = junk
        try:
            outcomes.add(lf.load(damaged).bins)
        except lf.InputError:
            outcomes.add("refused")
    assert outcomes == {4, "refused"}


def test_an_hs3_constraint_may_have_its_numbers_in_quotes():
    spec = counting(22, 20, 5, normsys("jes", 1.1, 0.9))
    spec["measurements"][0]["config"]["parameters"] = [{"name": "jes", "auxdata": [0.5]}]
    document = lf.convert(lf.load(spec), to="hs3").document
    quoted = json.loads(json.dumps(document), parse_float=str)
    assert lf.load(quoted).data.tolist() == lf.load(spec).data.tolist()
