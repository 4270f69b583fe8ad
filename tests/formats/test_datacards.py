"""Each kind of datacard line against Combine's formula for it, on simulated histograms."""

import gzip
import json

import numpy as np
import pytest
import uproot
from builders import as_workspace
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import poisson

import limitflow as lf
from limitflow.cli.main import run
from limitflow.formats.root.writing import write_histograms
from limitflow.study.sources import Reading, read_study
from limitflow.workflow.loading import load_points

COUNTING = """\
A title line
imax 2
jmax 2
kmax *
---
bin          SR  CR
observation  7   50
---
bin      SR   SR   SR   CR   CR
process  sig  top  qcd  top  qcd
process  0    1    2    1    2
rate     3    4    2    40   8
---
"""
TEMPLATES = """\
shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
shapes sig * shapes.root $CHANNEL/sig$MASS $CHANNEL/sig$MASS_$SYSTEMATIC
bin SR
observation -1
bin      SR   SR   SR
process  sig  top  qcd
process  0    1    2
rate     -1   60   -1
"""
SIGNAL, TOP, QCD = np.array([1.0, 4, 9]), np.array([30.0, 20, 10]), np.array([8.0, 2, 0.5])
UP, DOWN, DATA = np.array([36.0, 22, 8]), np.array([25.0, 17, 12]), np.array([41.0, 30, 22])
ERRORS = {"sig125": 0.3 * SIGNAL, "top": np.array([3, 4, 5.2]), "qcd": np.array([2, 1, 0.9])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    values = {"sig125": SIGNAL, "sig130.5": SIGNAL[::-1], "top": TOP, "qcd": QCD, "data_obs": DATA}
    values |= {"top_jesUp": UP, "top_jesDown": DOWN, "nlo": np.array([9.0, -1, 2])}
    histograms = {
        f"SR/{name}": (np.array([0.0, 1, 3, 7]), bins, ERRORS.get(name, 0 * bins) ** 2)
        for name, bins in values.items()
    }
    write_histograms(folder / "shapes.root", histograms)
    return folder


@pytest.fixture
def load(folder):
    def load(text, **options):
        (folder / "card.txt").write_bytes(text.encode())
        return lf.load(folder / "card.txt", **({"mass": 125} if "$MASS" in text else {}) | options)

    return load


def at(model, **values):
    theta = model.start.copy()
    for name, value in values.items():
        theta[model.index(name)] = value
    return theta


def rates(model, **values):
    """Return the rates by channel."""
    parts = np.split(model.rates(at(model, **values)), model.layout.channel_start[1:-1])
    return dict(zip(model.layout.channels, parts, strict=True))


def test_log_normals(load):
    model = load(COUNTING + "lumi lnN 1.1 1.1 - 1.1 -\nfakes lnN - - 0.7/1.2 - 1 with a comment\n")
    assert rates(model, r=2, lumi=0.4)["SR"] == pytest.approx(10 * 1.1**0.4 + 2)
    assert rates(model, fakes=-2)["SR"] == pytest.approx(7 + 2 * 0.7**2)
    assert rates(model, fakes=1.5)["CR"] == pytest.approx(48)
    assert model.box.upper[model.index("lumi")] == 7


@pytest.mark.parametrize(
    ("line", "events", "weight"),
    [("gmN 4 - - 0.5 - -", 4, 0.5), ("gmN 4 - - 0.5 - 2", 4, 0.5), ("gmN 0 - - 0.5 - -", 0, 0.5)],
)
def test_gamma_is_a_poisson_measurement(load, line, events, weight):
    model = load(COUNTING.replace("4    2 ", f"4    {events * weight} ") + f"side {line}\n")

    def expected(mean):
        in_control = 2 * mean if line.endswith("2") else 8
        return -2 * poisson.logpmf([7, 50, events], [7 + weight * mean, 40 + in_control, mean]).sum()

    for mean in (0.3, 2.0, 6.5):
        assert model.twice_nll(at(model, side=mean)) == pytest.approx(expected(mean))


def test_rate_params_with_wildcards_ranges_and_constraints(load):
    model = load(COUNTING + "k rateParam * t?p 1.2 [0, 3]\nf rateParam SR qcd 1\nf param 2 0.5\n")
    assert model.box.upper[model.index("k")] == 3
    assert rates(model)["CR"] == pytest.approx(1.2 * 40 + 8)
    assert rates(model, k=1, f=1.2)["SR"] == pytest.approx(7 + 2 * 1.2)
    assert (model.start[model.index("f")], model.box.upper[model.index("f")]) == (2, 2 + 4 * 0.5)


def test_a_rate_param_without_a_range_is_not_capped(load):
    card = COUNTING.replace("7   50", "7   5e7") + "k rateParam CR top 1\n"
    assert lf.fit(load(card)).parameters["k"].value == pytest.approx((5e7 - 8) / 40)


@pytest.mark.parametrize(("scale", "theta"), [(1, 1), (1, -1), (1, 1.5), (0.5, 2), (0.5, -2), (0.5, 1)])
def test_shapes_are_split_from_their_rate(load, scale, theta):
    model = load(TEMPLATES + f"jes shape - {scale} -\n")
    varied, shift = UP if theta > 0 else DOWN, abs(theta) * scale
    ratio = varied.sum() / TOP.sum()
    top = (TOP + shift * (varied / ratio - TOP)) * ratio**shift
    assert rates(model, jes=theta)["SR"] == pytest.approx(SIGNAL + QCD + top)


def test_shape_with_a_question_mark_falls_back_to_log_normal(load):
    assert rates(load(TEMPLATES + "jes shape? 1.2 1 -\n"), jes=1)["SR"] == pytest.approx(
        1.2 * SIGNAL + UP + QCD
    )


def test_negative_bins_are_floored_and_the_rate_kept(load):
    model = load(TEMPLATES.replace("qcd", "nlo"))
    assert rates(model)["SR"] == pytest.approx(SIGNAL + TOP + np.array([9, 0, 2]) * 10 / 11)


def test_mc_statistics_follow_the_normalisations(load):
    model = load(TEMPLATES + "* autoMCStats 0\n")

    def combine(r):
        total = r * SIGNAL + TOP + QCD
        error = np.sqrt((r * ERRORS["sig125"]) ** 2 + ERRORS["top"] ** 2 + ERRORS["qcd"] ** 2)
        return sum(
            minimize_scalar(
                lambda x, n=n, v=v, e=e: x**2 - 2 * poisson.logpmf(n, v + e * x), bounds=(-2, 3)
            ).fun
            for n, v, e in zip(DATA, total, error, strict=True)
        )

    ours = [lf.fit(model, fix={"r": r}).twice_nll for r in (0.5, 3)]
    assert ours[1] - ours[0] == pytest.approx(combine(3) - combine(0.5), abs=1e-5)


def test_sparse_bins_get_poisson_constraints_with_whole_counts(load):
    model = load(TEMPLATES + "SR autoMCStats 10\n")
    counted = np.flatnonzero(model.constraints.is_count)
    assert {model.names[i]: model.constraints.auxdata[i] for i in counted} == {"prop_binSR_bin2_top": 4}
    assert "prop_binSR_bin2_qcd" in model.names  # a Gaussian, since its error is above its yield


def test_each_mass_is_a_point_on_one_background(folder, load):
    (folder / "masses.txt").write_text(TEMPLATES + "jes shape - 1 -\nacc lnN 1.1 - -\n* autoMCStats 0\n")
    study = read_study(folder / "masses.txt", Reading(mass=[130.5, 125]))
    assert [sample["name"] for sample in study.regions[0].background["channels"][0]["samples"]] == [
        "top",
        "qcd",
    ]
    assert study.binning["SR"].axes[0].edges == (0, 1, 3, 7)
    points = load_points(study)
    assert [point.name for point in points] == ["mass_125", "mass_130p5"]
    for point in points:
        alone = lf.load(folder / "masses.txt", mass=point.values["mass"])
        assert lf.fit(point.model()).twice_nll == pytest.approx(lf.fit(alone).twice_nll)


def test_a_rate_must_agree_with_its_histogram(load):
    with pytest.raises(
        lf.InputError, match=r"line 8: 'top' in 'SR' has the rate 70.*--rates-from-histograms"
    ):
        load(TEMPLATES.replace("60", "70"))
    assert rates(load(TEMPLATES.replace("60", "70"), rates_from_histograms=True), r=0)["SR"] == pytest.approx(
        TOP + QCD
    )
    assert rates(load(TEMPLATES.replace("60", "60.3")), r=0)["SR"] == pytest.approx(1.005 * TOP + QCD)


@pytest.mark.parametrize("card", [COUNTING.replace("7   50", "{} 50"), TEMPLATES.replace("n -1", "n {}")])
def test_blind_counts_are_never_read(load, card):
    card += "k rateParam * top 1\n"
    workspaces = [as_workspace(load(card.format(count), blind="SR")) for count in (-1, 7, 1e9)]
    assert workspaces[0] == workspaces[1] == workspaces[2]


def test_groups_are_categories_of_impacts(folder, capsys):
    (folder / "groups.txt").write_text(
        COUNTING + "a lnN 1.1 - - - -\nb lnN - 1.2 - - -\ntheory group = a b\n"
    )
    assert run(["impacts", str(folder / "groups.txt"), "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["groups"]) == ["theory"]


def test_keywords_fill_patterns(load):
    card = TEMPLATES.replace("shapes.root", "$FILE.root")
    with pytest.raises(lf.InputError, match="--keyword FILE=VALUE"):
        load(card)
    assert load(card, keywords={"FILE": "shapes"}).bins == 3


def test_edits(load):
    model = load(
        TEMPLATES
        + "jes shape - 1 -\nlumi lnN 1.1 1.1 1.1\nold lnU - - 2\n"
        + "nuisance edit rename t.* SR jes jes_top\nnuisance edit drop qcd * lumi\n"
        + "nuisance edit add sig * acc lnN 1.5\nnuisance edit freeze ac.\nnuisance edit changepdf old lnN\n"
    )
    assert rates(model, jes_top=1, lumi=1, old=1)["SR"] == pytest.approx(
        1.1 * (SIGNAL + UP) + 2 * QCD, rel=1e-6
    )
    assert model.box.fixed[model.index("acc")]


def test_parts_can_be_dropped_on_purpose(load, caplog):
    card = COUNTING + "flat lnU - 2 - - -\nk rateParam SR qcd 1\nbad group = flat\nbad group += k\n"
    assert set(load(card).names) == {"r", "flat", "k"}
    assert load(card, drop=["fl*", "k"]).names == load(card, drop="bad").names == ("r",)
    assert "Dropped on purpose" in caplog.text
    with pytest.raises(lf.InputError, match=r"no 'flatt' to drop\. Did you mean 'flat'"):
        load(card, drop=["bad", "flatt"])


ONE_BIN = "bin a\nobservation {}\nbin a a\nprocess s b\nprocess 0 1\nrate 1 {}\n"


def test_a_dropped_param_stays_at_its_mean(load):
    model = load(ONE_BIN.format(5, 10) + "k rateParam a b 1\nk param 1.2 0.05\n", drop="k")
    assert rates(model)["a"] == pytest.approx(13) and model.box.fixed[model.index("k")]


def test_a_sideband_without_events_can_be_the_only_background(load):
    model = load(ONE_BIN.format(2, 0) + "k gmN 0 - 0.8\n")
    q0 = 2 * (2 * np.log(2) - 2) - 2 * (2 * np.log(0.8 * 2 / 1.8) - 2)
    assert lf.significance(model, calculator="asymptotic").z == pytest.approx(q0**0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("count", "rate", "kappa", "limit"), [(100, 100, 2, 56.409), (100, 100, 1.2, 28.305), (5, 3, 2, 7.935)]
)
def test_a_flat_uncertainty_is_integrated_out(load, count, rate, kappa, limit):
    """The limits are by quadrature."""
    result = lf.limit(load(ONE_BIN.format(count, rate) + f"u lnU - {kappa}\n"), method="bayes", toys=200)
    assert result.observed == pytest.approx(limit, rel=0.004)


def test_formulas_and_external_arguments(load):
    lines = "a extArg 2 [0,5]\nc extArg 4 [const]\nabcd rateParam SR qcd (@0^2/TMath::Sqrt(@1)) a,c\n"
    model = load(COUNTING + lines)
    assert rates(model, a=3)["SR"] == pytest.approx(7 + 2 * 9 / 2)
    assert model.box.fixed[model.index("c")]


def test_a_gzipped_card_is_read(folder, load):
    (folder / "card.txt.gz").write_bytes(gzip.compress(COUNTING.encode()))
    assert as_workspace(lf.load(folder / "card.txt.gz")) == as_workspace(load(COUNTING))


def test_shapes_in_a_table_equal_those_in_histograms(folder, load):
    columns = {("sig", "nominal"): SIGNAL, ("top", "nominal"): TOP, ("qcd", "nominal"): QCD}
    columns |= {("top", "jesUp"): UP, ("top", "jesDown"): DOWN, ("data_obs", "nominal"): DATA}
    rows = [f"SR,{name},{side},{i},{x},0" for (name, side), own in columns.items() for i, x in enumerate(own)]
    (folder / "shapes.csv").write_text("\n".join(["channel,process,systematic,bin,sum_w,sum_ww", *rows]))
    card = TEMPLATES + "jes shape - 1 -\n"
    line = "shapes * * shapes.csv {0}nominal,{1} {0}$SYSTEMATIC,{1}".format(
        "$CHANNEL:$PROCESS:", "sum_w:sum_ww"
    )
    table = load(line + card[card.index("\nbin SR") :])
    assert rates(table, jes=0.6)["SR"] == pytest.approx(rates(load(card), jes=0.6)["SR"])


def test_the_cycle_that_is_listed_first_is_read_as_in_root(tmp_path, caplog):
    with uproot.recreate(tmp_path / "h.root") as file:
        for name, count in (("data_obs", 9), ("s", 2), ("b", 5), ("b", 50)):
            file[name] = np.array([float(count)]), np.arange(2.0)
    lines = "shapes * * h.root $PROCESS", "bin a", "observation -1", "bin a a", "process s b", "process 0 1"
    (tmp_path / "card.txt").write_text("\n".join([*lines, "rate -1 -1"]))
    assert rates(lf.load(tmp_path / "card.txt"))["a"] == [7]
    assert "h.root:b;1" in caplog.text


def test_maps_give_each_process_its_strength(load):
    model = load(COUNTING, map=[".*/sig:a[1,-5,5]", 'SR/qcd:b=expr;;b("@0*@0",a)'])
    assert rates(model, a=2)["SR"] == pytest.approx(2 * 3 + 4 + 4 * 2)
    assert model.names[model.poi] == "a"


def test_all_problems_are_reported_at_once(folder):
    lines = [
        "a lnN 1.1 -",
        "b lnM - - - - -",
        "c lnN 1,1 - - - -",
        "d rateParam SR tpo 1",
        "e gmN 9 - 1 - - -",
    ]
    (folder / "bad.txt").write_text(COUNTING + "\n".join(lines))
    problems = lf.check(folder / "bad.txt").to_dict()["problems"]
    assert [problem["file"][-7:] for problem in problems] == [f"line {line}" for line in range(14, 19)]


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (COUNTING.replace("kmax *", "kmax 2") + "a lnN 1.1 - - - -", "line 4: kmax is 2"),
        (COUNTING.replace("imax 2", "imax 3"), "line 2: imax is 3"),
        (COUNTING.replace("observation  7   50", ""), "'SR' has no observed count"),
        (COUNTING.replace("SR  CR\n", "SR  CRR\n"), "line 7: the channel 'CR' has no observation"),
        (COUNTING.replace("rate ", "a lnN 1.1 - - - -\nrate "), "line 12: 'a' stands above `rate`"),
        (COUNTING + "a lnN 1.1 - - - - 1.2", "6 entries for 5 columns"),
        (COUNTING + "a lnN 1.1 - - - -\na lnU 1.1 - - - -", "line 15: line 14 gives 'a' another constraint"),
        (COUNTING + "k rateParam * top @0/@1 a,b", "line 14: its formula has 'a', which no line defines"),
        (COUNTING + "a extArg 0\nk rateParam * top 1/@0 a", "line 15: .*'k' is undefined at the start"),
        (COUNTING + "a extArg 1\nk rateParam * top 1/2*@0 a", "rounds 1/2 down"),
        (COUNTING + "a extArg 1\nc constr @0-1 a 0.1", "line 15: Combine ignores a constr"),
        (COUNTING + "a lnN -0.1/0.1 - - - -", "not positive"),
        (COUNTING + "r lnN 1.1 - - - -", "signal strength"),
        (COUNTING + "g group = lumi", "line 14: the group 'g' lists 'lumi'"),
        (COUNTING + COUNTING, "belongs above"),
        (TEMPLATES.replace("shapes *", "shape *"), "Did you mean 'shapes'"),
        (
            TEMPLATES + "jer shape - 1 -",
            "line 9: .*no histogram 'SR/top_jerDown'. Did you mean 'SR/top_jesDown'",
        ),
        (TEMPLATES.replace("observation -1", "observation 80"), "line 4: 'SR' observes 80"),
        (TEMPLATES.replace("$CHANNEL/$PROCESS ", "w:$PROCESS ") + "a lnM", "^[^\n]*RooWorkspace[^\n]*$"),
        ("hello", "no line `rate`"),
    ],
)
def test_slips_are_named(load, card, message):
    with pytest.raises(lf.InputError, match=message):
        load(card)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " # note\n\n  ").replace("  ", "\t"),
        lambda text: (
            text.replace("lnN", "LNN").replace("rate ", "Rate ").replace("observation", "OBSERVATION")
        ),
        lambda text: text.replace(" - ", " – "),
        lambda text: text.replace("process  sig  top  qcd  top  qcd\n", "").replace(
            "rate ", "process sig top qcd top qcd\nrate "
        ),
    ],
)
def test_cards_as_people_type_them(load, retype):
    card = COUNTING + "lumi lnN 1.1 1.1 - 1.1 -\n"
    assert as_workspace(load(retype(card))) == as_workspace(load(card))


RICH = [
    COUNTING
    + "a lnN 1.1 0.9/1.2 - - -\ng gmN 4 - - 0.5 - 2\nk rateParam * top 1 [0,5]\nk param 1 -0.1/+0.2\n"
    "all group = a g\nnuisance edit rename sig SR a b\nnuisance edit add top * c lnN 1.1\n",
    TEMPLATES
    + "jes shape? 1.1 0.5 -\nk rateParam SR qcd 1\n* autoMCStats 10 1 2\nnuisance edit freeze jes\n",
]
NUMBERS = ["-", "0", "-1", "1e30", "1e-320", "nan", "0/0", "2/", "²", "٣", "[", "[1,0]"]
WORDS = [*NUMBERS, "*", "[[a]", "(", "@0", "$MASS", "$X", "/", "FAKE", "r", "#", "\n", "\0", "+=", "ifexists"]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_text_gives_a_model_or_a_clear_error(load, data):
    words = data.draw(st.sampled_from(RICH)).replace("\n", " \n ").split(" ")
    words = list(filter(None, words))
    others = st.sampled_from(WORDS) | st.sampled_from(words) | st.text(max_size=4) | st.floats().map(str)
    for _ in range(data.draw(st.integers(1, 3))):
        start = len(words) - 1 - data.draw(st.integers(0, len(words) - 1))
        words[start : start + data.draw(st.integers(0, 2))] = data.draw(st.lists(others, max_size=2))
    try:
        model = load(" ".join(words))
    except lf.InputError as error:
        assert "card.txt" in str(error)
    else:
        assert np.isfinite(model.layout.nominal).all()
