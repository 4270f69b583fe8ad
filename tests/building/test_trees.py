"""Templates from simulated event trees, against plain loops over the events and against cabinetry."""

import json
from itertools import pairwise
from pathlib import Path

import awkward as ak
import iminuit
import numpy as np
import pytest
import uproot
import yaml

import limitflow as lf
from limitflow.building.trees import filled_files, filling
from limitflow.workflow.first_draft import init
from limitflow.workflow.jobs.build import build_now
from limitflow.workflow.launch import run

BINS = [0, 60, 120, 200, 400]
QUICK = {"inference": {"calculator": "asymptotic"}, "diagnostics": {"points": [], "verify": 0}}


def simulated(count, scale, seed):
    rng = np.random.default_rng(seed)
    jets = rng.poisson(2.5, count)
    columns = {
        "mT": rng.exponential(scale, count),
        "w": rng.normal(0.5, 0.2, count),
        "sf_up": rng.normal(1.1, 0.1, count),
    }
    columns |= {
        "mT_up": 1.05 * columns["mT"],
        "njets": jets.astype(np.int32),
        "met": rng.exponential(80, count),
    }
    return columns | {"jet_pt": ak.unflatten(20 + rng.exponential(50, jets.sum()), jets)}


EVENTS = {"top": simulated(3000, 90, 1), "stop": simulated(400, 160, 2), "data": simulated(1650, 135, 3)}
SHIFTED = {side: simulated(3000, scale, 4) for side, scale in (("Up", 97), ("Down", 84))}


def write(path, trees, kind="TTree"):
    if kind == "parquet":
        ak.to_parquet(ak.Array(trees["events"]), path, extensionarray=False, row_group_size=500)
        return
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            (file.mktree if kind == "TTree" else file.mkrntuple)(name, columns)
        file["cutflow"] = np.array([len(trees["events"]["w"]), 7.0]), np.arange(3.0)


@pytest.fixture
def trees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, events in EVENTS.items():
        write(
            f"{name}.root", {"events": events} | {f"events_jes{side}": own for side, own in SHIFTED.items()}
        )
    channels = {"SR": {"select": "njets >= 3", "observable": "mT", "bins": BINS}}
    return {
        "trees": "{sample}.root:events",
        "weight": "w",
        "channels": channels,
        "signal": ["stop"],
        "backgrounds": ["top"],
    }


def by_loop(events, passes, weight=lambda event: event["w"], observable="mT"):
    chosen = []
    for event in ak.Array(events).to_list():
        try:
            chosen += [event] * bool(passes(event))
        except (IndexError, ValueError):
            continue
    return np.histogram([own[observable] for own in chosen], BINS, weights=list(map(weight, chosen)))[0]


def sample_of(analysis, name="top"):
    return next(own for own in lf.load(analysis).specification.channels[0].samples if own.name == name)


@pytest.mark.parametrize("kind", ["TTree", "RNTuple", "parquet"])
@pytest.mark.parametrize(
    ("select", "passes"),
    [
        ("jet_pt[1] > 50 and met > 20", lambda e: e["jet_pt"][1] > 50 and e["met"] > 20),
        ("njets < 2 or jet_pt[1] < 40", lambda e: e["njets"] < 2 or e["jet_pt"][1] < 40),
        ("not jet_pt[2] > 50", lambda e: not e["jet_pt"][2] > 50),
        (
            "count(jet_pt > met) == 1 or sum(jet_pt) > 300",
            lambda e: sum(pt > e["met"] for pt in e["jet_pt"]) == 1 or sum(e["jet_pt"]) > 300,
        ),
        ("min(jet_pt) < 40 and len(jet_pt) != 2", lambda e: min(e["jet_pt"]) < 40 and len(e["jet_pt"]) != 2),
        ("all(jet_pt < 90) and not any(jet_pt < 25)", lambda e: all(25 <= pt < 90 for pt in e["jet_pt"])),
    ],
)
def test_selections_are_those_of_a_loop(trees, monkeypatch, kind, select, passes):
    pytest.importorskip("pyarrow") if kind == "parquet" else None
    monkeypatch.setattr(filling, "_MOST_EVENTS", 700)
    suffix = "parquet" if kind == "parquet" else "root"
    for number, part in enumerate((slice(1000), slice(1000, None))):
        write(
            f"part{number}.{suffix}", {"events": {key: own[part] for key, own in EVENTS["top"].items()}}, kind
        )
    trees["channels"]["SR"]["select"], trees["backgrounds"] = select, {"top": {"file": f"part*.{suffix}"}}
    assert sample_of(trees).nominal == pytest.approx(by_loop(EVENTS["top"], passes))


def has_jets(event):
    return event["njets"] >= 3


@pytest.mark.parametrize(
    ("variation", "wanted"),
    [
        (
            {"weight": {"up": "w * sf_up"}},
            lambda: by_loop(EVENTS["top"], has_jets, lambda e: e["w"] * e["sf_up"]),
        ),
        ({"tree": {"up": "events_jesUp"}}, lambda: by_loop(SHIFTED["Up"], has_jets)),
        ({"file": {"up": "other.root"}}, lambda: by_loop(SHIFTED["Down"], has_jets)),
        ({"branch": {"up": {"mT": "mT_up"}}}, lambda: by_loop(EVENTS["top"], has_jets, observable="mT_up")),
    ],
)
def test_variations_and_normalisation(trees, variation, wanted):
    write("other.root", {"events": SHIFTED["Down"]})
    trees["trees"] = {
        "file": "{sample}.root",
        "tree": "events",
        "luminosity": 3,
        "sum_of_weights": "cutflow[1]",
    }
    trees |= {
        "backgrounds": {"top": {"cross_section": 2, "weight": 1.5}},
        "signal": {"stop": {"scale": 1}},
        "uncertainties": {"v": variation | {"one_sided": "nominal"}},
    }
    own = {type(modifier).__name__: modifier for modifier in sample_of(trees).modifiers}
    assert own["Histosys"].up * own["Normsys"].up == pytest.approx(2 * 1.5 * wanted())
    assert lf.load(trees).layout.observed == pytest.approx(by_loop(EVENTS["data"], has_jets, lambda _: 1))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"select": "njet > 1"},
            "top.root:events has no branch 'njet'. Did you mean 'njets'|data.root.*'njets'",
        ),
        ({"weight": "sqrt(w)"}, r"the weight 'sqrt\(w\)' is NaN or infinite in entry \d+"),
        ({"select": "(met > 50) * sf_up"}, "is a weight"),
        ({"select": "(met > 50) & (njets > 1)"}, "Write `and`"),
        ({"weight": "jet_pt[4]"}, "lacks an element"),
        ({"select": "jet_pt > 30"}, "several values in an event"),
        ({"trees": "{sample}.root:Events"}, "no tree 'Events'. Did you mean 'events'"),
        ({"backgrounds": {"top": {"weight": "w * 2"}}}, "'w' would count twice"),
        ({"backgrounds": {"top": {"file": "*top.root"}}}, "stop.root would count for"),
        ({"backgrounds": {"top": {"file": "cut.root"}}}, "cut.root is damaged"),
        ({"backgrounds": {"top": {"cross_section": 1}}}, "needs `luminosity`"),
        (
            {"uncertainties": {"v": {"branch": {"up": {"mt": "mT_up"}}, "one_sided": "mirror"}}},
            "changes no formula",
        ),
    ],
)
def test_faults_are_named(trees, keys, message):
    Path("cut.root").write_bytes(Path("top.root").read_bytes()[:30_000])
    with pytest.raises(lf.InputError, match=message):
        lf.load(trees | keys)


@pytest.mark.parametrize(("select", "is_shared"), [("njets <= 3", True), ("njets < 3", False)])
def test_shared_events_are_noticed(trees, select, is_shared):
    trees["channels"]["CR"] = {"select": select, "observable": "met", "bins": {"n": 2, "from": 0, "to": 300}}
    assert any("share events" in note for note in lf.load_points(trees)[0].notes) == is_shared


def test_automatic_bins_are_the_finest_that_have_enough(trees):
    trees["channels"]["SR"] |= {
        "bins": {"n": 80, "from": 0, "to": 800},
        "rebin": {"min_background": 20, "max_error": "12%"},
    }
    model, events = lf.load(trees), ak.Array(EVENTS["top"])[EVENTS["top"]["njets"] >= 3]

    def suffices(low, high):
        weights = events.w[(events.mT >= low) & (events.mT < high)].to_numpy()
        return weights.sum() >= 20 and np.sqrt(weights @ weights) <= 0.12 * weights.sum()

    edges = model.specification.channels[0].binning.axes[0].edges
    assert (edges[0], edges[-1]) == (0, 800) and all(map(suffices, edges, edges[1:]))
    assert not any(suffices(low + 10, high) for low, high in pairwise(edges[1:]))


def test_a_run_refills_only_what_a_change_touches_and_no_blind_data(trees, monkeypatch):
    trees["channels"]["CR"] = {"select": "njets < 2", "observable": "met", "bins": [0, 500]}
    Path("analysis.yaml").write_text(yaml.safe_dump(trees | QUICK | {"name": "a"}))
    assert run() == 0
    asked, fill_file = [], filled_files.fill_file
    monkeypatch.setattr(
        filled_files, "fill_file", lambda path, own: asked.extend(own) or fill_file(path, own)
    )
    trees["channels"]["CR"]["select"] = "njets < 3"
    Path("analysis.yaml").write_text(yaml.safe_dump(trees | QUICK | {"name": "a", "blind": "SR"}))
    build_now()
    assert {own.label for own in asked} == {"CR/top", "CR/stop", "CR/data", "overlap"}
    (path,) = Path("results/a/histograms").glob("data_*")
    assert [name.split("/")[0] for name in uproot.open(path).keys(filter_classname="TH1D")] == ["CR"]
    write("top.root", {"events": SHIFTED["Up"]})
    assert run() == 0
    top = next(
        own
        for own in lf.load("workspaces/a").specification.samples
        if own.name == "top" and len(own.nominal) > 1
    )
    assert top.nominal == pytest.approx(by_loop(SHIFTED["Up"], has_jets))


def test_a_draft_from_trees_builds(trees):
    init(Path("top.root"), Path("stop.root"), Path("data.root"))
    drafted = yaml.safe_load(Path("analysis.yaml").read_text())
    assert (drafted["weight"], drafted["channels"]["SR"]["observable"], list(drafted["uncertainties"])) == (
        "w",
        "mT",
        ["jes"],
    )
    assert "jes" in lf.load("analysis.yaml").names


def test_a_converted_configuration_gives_cabinetrys_model_and_fit(trees):
    cabinetry = pytest.importorskip("cabinetry")
    shape = {"Type": "NormPlusShape"}
    config = {
        "General": {
            "Measurement": "m",
            "POI": "mu",
            "HistogramFolder": "h/",
            "InputPath": "{SamplePath}.root",
        },
        "Regions": [
            {"Name": "SR", "Variable": "mT", "Filter": "(njets >= 3) & ~(met < 30)", "Binning": BINS},
            {
                "Name": "CR",
                "Variable": "met / 2",
                "Filter": "(((njets & 2) > 0) ^ (njets == 1)) & (njets < 3)",
                "Binning": [0, 30, 300],
            },
        ],
        "Samples": [
            {"Name": "Data", "Tree": "events", "SamplePath": "data", "Data": True},
            {"Name": "stop", "Tree": "events", "SamplePath": "stop", "Weight": "w * 0.3", "Regions": "SR"},
            {"Name": "top", "Tree": "events", "SamplePath": ["top"], "Weight": "w"},
        ],
        "Systematics": [
            {
                "Name": "lumi2",
                "Type": "Normalization",
                "Up": {"Normalization": 0.05},
                "Down": {"Normalization": -0.04},
            },
            {
                "Name": "jes",
                "Up": {"Tree": "events_jesUp"},
                "Down": {"Tree": "events_jesDown"},
                "Samples": "top",
            }
            | shape,
            {"Name": "btag", "Up": {"Weight": "w * sf_up"}, "Down": {"Symmetrize": True}, "Samples": "top"}
            | shape,
            {"Name": "mt", "Up": {"Variable": "mT_up"}, "Down": {"Symmetrize": True}, "Regions": "SR"}
            | shape,
        ],
        "NormFactors": [
            {"Name": "mu", "Samples": "stop", "Nominal": 1, "Bounds": [-10, 10]},
            {"Name": "k", "Samples": "top"},
        ],
    }
    Path("config.yml").write_text(yaml.safe_dump(config))
    cabinetry.templates.build(config)
    cabinetry.templates.postprocess(config)
    workspace = cabinetry.workspace.build(config)
    init(Path("config.yml"))
    ours, theirs = lf.load("analysis.yaml"), lf.load(json.loads(json.dumps(workspace)))
    assert sorted(ours.names) == sorted(theirs.names) and ours.layout.observed == pytest.approx(
        theirs.layout.observed
    )
    moved = dict(
        zip(ours.names, ours.start + np.random.default_rng(0).uniform(0, 0.9, ours.start.size), strict=True)
    )
    assert ours.twice_nll(np.array([*moved.values()])) == pytest.approx(
        theirs.twice_nll(np.array([moved[own] for own in theirs.names])), rel=1e-9
    )
    fitted, mu = (
        cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(workspace)),
        lf.fit(ours).parameters["mu"],
    )
    iminuit.Minuit(lambda x: x**2, x=0.0).print_level = 0  # cabinetry raises it for the whole process
    index = fitted.labels.index("mu")
    assert (mu.value, mu.error) == pytest.approx((fitted.bestfit[index], fitted.uncertainty[index]), rel=0.02)


def test_a_general_variation_spares_what_comes_from_data(trees):
    trees["backgrounds"] = {"top": None, "fakes": {"id": "data", "simulated": False, "weight": 0.1}}
    trees["uncertainties"] = {"v": {"weight": {"up": "w * sf_up"}, "one_sided": "mirror"}}
    assert [
        any(own.name == "v" for own in sample_of(trees, name).modifiers) for name in ("top", "fakes")
    ] == [True, False]
