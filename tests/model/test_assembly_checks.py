import copy
import json
import re
from pathlib import Path

import numpy as np
import pyhf
import pytest
from builders import as_workspace, counting, histosys, modifier, normsys, random_workspace, sample, workspace
from hypothesis import given, settings
from hypothesis import strategies as st

import limitflow as lf

CASES = Path(__file__).parent.parent / "cases"
ALL_CASES = json.loads((CASES / "cases.json").read_text())


def with_settings(spec, *entries):
    spec["measurements"][0]["config"]["parameters"] += entries
    return spec


def messages(source, **options):
    return "\n".join(map(str, lf.check(source, **options).problems))


@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case["file"])
def test_check_refuses_exactly_the_faulty_cases(case):
    text = messages(CASES / case["file"])
    names = case["expect"].get("error_names", [])
    assert bool(text) == bool(names)
    assert all(re.search(rf"\b{name}\b", text.replace(case["file"], "")) for name in names)


@pytest.mark.parametrize("name", ["staterror-on-empty-bin", "staterror-on-negative-yield"])
def test_an_uncertainty_without_effect_is_named(name, caplog):
    lf.load(CASES / f"{name}.json")
    assert "staterror_SR[" in caplog.text


def test_all_problems_come_at_once():
    top = sample("top", [5, 5], normsys("jes", 1.1, 0.0), normsys("jes", 1.1, 0.9), histosys("jer", [1], [1]))
    fakes = sample("fakes", [1, 1], {"name": "rate", "type": "normsy", "data": None})
    spec = workspace({"SR": ([top, fakes], [1, 2]), "CR": ([sample("w", [3, 4])], [1, -2])})
    found = {(entry.channel, entry.sample, entry.modifier) for entry in lf.check(spec).problems}
    assert found == {("SR", "top", "jes"), ("SR", "top", "jer"), ("SR", "fakes", "rate"), ("CR", None, None)}
    assert "Did you mean 'normsys'?" in messages(spec)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"name": "jes", "sigmas": [2]}, "does not have"),
        ({"name": "jes", "inits": [0, 0]}, "one item per parameter"),
        ({"name": "jes", "bounds": [[1, -1]]}, "not ranges"),
        ({"name": "jes", "inits": [7]}, "outside its bounds"),
        ({"name": "JES", "fixed": True}, "Did you mean 'jes'"),
        ({"name": "jse", "fixed": True}, "Did you mean 'jes'"),
        ({"name": "jess", "fixed": True}, "Did you mean 'jes'"),
        ({"name": "es", "fixed": True}, "Did you mean 'jes'"),
    ],
)
def test_faulty_settings(entry, words):
    assert words in messages(with_settings(counting(5, 5, 1, normsys("jes", 1.1, 0.9)), entry))


def test_an_unused_setting_is_a_notice():
    report = lf.check(with_settings(counting(5, 5), {"name": "mu_BG", "fixed": True}))
    assert report.ok
    assert "mu_BG" in report.notices[0].message


def test_a_default_start_moves_inside_the_bounds():
    layout = lf.load(with_settings(counting(5, 5), {"name": "mu", "bounds": [[0, 0.5]]})).layout
    assert layout.parameters.inits.tolist() == [0.5]


@pytest.mark.parametrize(
    ("on_top", "on_both", "is_liftable"),
    [
        ([], [], False),
        ([normsys("rate", 1.01, 0.99)], [], False),
        (
            [],
            [normsys("rate", 2.0, 0.5), modifier("stat", "staterror", [0.1]), modifier("k", "normfactor")],
            False,
        ),
        ([normsys("rate", 1.5, 0.5)], [], True),
        ([modifier("k", "normfactor")], [], True),
        ([histosys("shape", 1.5, 0.5)], [], True),
    ],
)
def test_a_negative_background_is_refused_only_if_nothing_lifts_it(on_top, on_both, is_liftable):
    signal = sample("signal", 5, modifier("mu", "normfactor"))
    samples = [signal, sample("top", 1, *on_top, *on_both), sample("w", -2, *on_both)]
    assert lf.check(workspace({"SR": (samples, 1)})).ok == is_liftable


def test_events_in_a_bin_that_only_signal_or_a_variation_fills_are_accepted():
    assert lf.check(counting([3, 2], [3, 0], [1, 1])).ok
    assert lf.check(counting([3, 2], [3, 0], [1, 0], histosys("shape", [3, 1], [3, 0]))).ok


@pytest.mark.parametrize(
    ("value", "words"), [("NaN", "is NaN"), ("1e999", "infinite"), ('"4,5"', "the text")]
)
def test_what_is_no_number_is_refused_with_its_place(tmp_path, value, words):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(counting(5, 4.5)).replace("4.5", value))
    assert re.search(f"model.json: channel 'SR', sample 'background': data.0. .*{words}", messages(path))


@pytest.mark.parametrize(
    "slip",
    [lambda text: text.replace("4.5", "4.5,"), lambda text: text.replace('"mu",', '"mu", "name": "nu",', 1)],
)
def test_a_json_slip_gives_its_line(tmp_path, slip):
    clean = json.dumps(counting(5, 4.5), indent=1)
    (tmp_path / "model.json").write_text(slip(clean))
    pairs = zip(clean.splitlines(), slip(clean).splitlines(), strict=True)
    line = next(number for number, (before, after) in enumerate(pairs, start=1) if before != after)
    assert re.search(rf"line ({line}|{line + 1})\b", messages(tmp_path / "model.json"))


def test_other_ways_to_give_a_workspace_give_the_same_model(tmp_path):
    spec = counting(5, 0.001, 2.0, normsys("12", 1.25, 0.75))
    text = json.dumps(spec, indent="\t").replace("0.001", '"1e-3"').replace("1.25", '"1.25"')
    (tmp_path / "model").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with_arrays = copy.deepcopy(spec)
    with_arrays["observations"][0]["data"] = np.array([5.0, 6.0])[::2]
    with_arrays["channels"][0]["samples"][0]["data"] = [np.float64(2.0)]
    for source in (tmp_path / "model", pyhf.Workspace(spec), with_arrays):
        assert as_workspace(lf.load(source)) == spec


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    10**400,
    float("nan"),
    "",
    "mu",
    "lumi",
    "staterror",
    [],
    {},
    [[]],
    [1.0],
    ...,
]


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_workspace_gives_a_model_or_problems(tmp_path_factory, data):
    spec = random_workspace(data.draw(st.integers(0, 5)))
    for _ in range(data.draw(st.integers(1, 3))):
        by_shape = {
            (*(step for step in path if isinstance(step, str)), len(path)): path for path in places(spec)
        }
        *way, last = data.draw(st.sampled_from(list(by_shape.values())[1:]))
        parent = spec
        for step in way:
            parent = parent[step]
        if (value := data.draw(st.sampled_from(ODD_VALUES))) is ...:
            del parent[last]
        else:
            parent[last] = copy.deepcopy(value)
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(spec))
    report = lf.check(path, blind=data.draw(st.sampled_from([None, "SR"])))
    assert all(problem.message and problem.remedy for problem in report.problems)
    if report.ok:
        assert np.isfinite(lf.load(path).layout.nominal).all()
