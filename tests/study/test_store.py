import json
from dataclasses import replace

import pyhf
import pytest
from builders import background_only, signal_patch, write_study

import limitflow as lf
from limitflow.formats.pyhf.patchsets import Point
from limitflow.foundation.files import write_file
from limitflow.model.specification import Axis, Binning
from limitflow.study import rebuilding
from limitflow.study.regions import Region, Study
from limitflow.study.store import read_stored


def study(top=20.0, signals=(5.0, 3.0), observed=(22, 48)):
    points = tuple(
        Point(f"mass_{100 * number}", (100.0 * number,), signal_patch(events))
        for number, events in enumerate(signals, start=1)
    )
    binning = {"SR": Binning((Axis("m [GeV]", (0.0, 1.0)),), "Signal region")}
    return Study(
        (Region(background_only(top, observed), "source", points),), ("mass",), binning, ("A note.",)
    )


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
    return path.read_bytes()


def reverse_channels(spec):
    spec["channels"].reverse()


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def yields(folder, point="mass_100"):
    return lf.load(folder, point=point).layout.nominal.tolist()


def test_a_stored_study_comes_back_whole_and_pyhf_reads_it(tmp_path):
    write_study(study(), tmp_path)
    stored = read_stored(tmp_path)
    assert replace(stored, regions=()) == replace(study(), regions=())
    assert yields(tmp_path) == [40, 5, 20]
    spec, patch = (
        json.loads((tmp_path / name).read_text()) for name in ("background.json", "patches/mass_100.json")
    )
    assert pyhf.Workspace(spec).model(patches=[patch]).config.samples == ["signal", "top"]
    (point,) = lf.load_points(tmp_path / "background.json", patch=tmp_path / "patches/mass_100.json")
    assert point.binning == study().binning


def test_only_what_changed_is_written(tmp_path):
    write_study(study(), tmp_path)
    before = snapshot(tmp_path)
    write_study(study(), tmp_path)
    assert snapshot(tmp_path) == before
    write_study(study(signals=(5.0, 4.0)), tmp_path)
    changed = {path.name for path, state in snapshot(tmp_path).items() if state != before[path]}
    assert changed == {"mass_200.json", ".written.json"}
    write_study(study(signals=(5.0,)), tmp_path)
    assert not (tmp_path / "patches/mass_200.json").exists()


def test_an_edit_is_used_and_outlives_a_rebuild(tmp_path):
    write_study(study(), tmp_path)
    edited = edit(tmp_path / "background.json", reverse_channels)
    assert write_study(study(signals=(5.0, 3.0, 1.0)), tmp_path) == [tmp_path / "background.json"]
    assert (tmp_path / "background.json").read_bytes() == edited
    assert yields(tmp_path, "mass_300") == [40, 1, 20]


@pytest.mark.parametrize("changed", [{"top": 25.0}, {"signals": (6.0, 3.0)}])
def test_an_edit_and_a_changed_source_stop_the_build(tmp_path, changed):
    write_study(study(), tmp_path)
    edited = edit(tmp_path / "background.json", reverse_channels)
    before = snapshot(tmp_path)
    with pytest.raises(lf.InputError, match=r"(?s)background\.json was edited.*To drop.*To keep"):
        write_study(study(**changed), tmp_path)
    assert snapshot(tmp_path) == before
    write_study(study(**changed), tmp_path, keep_edits=True)
    write_study(study(**changed), tmp_path)
    assert (tmp_path / "background.json").read_bytes() == edited
    (tmp_path / "background.json").unlink()
    write_study(study(**changed), tmp_path)
    assert yields(tmp_path) == lf.load(study(**changed), point="mass_100").layout.nominal.tolist()


def test_an_edited_patch_of_a_dropped_point_is_not_deleted(tmp_path):
    write_study(study(), tmp_path)
    edit(tmp_path / "patches/mass_200.json", lambda patch: patch[-1]["value"].update(data=[9.0]))
    with pytest.raises(lf.InputError, match="mass_200"):
        write_study(study(signals=(5.0,)), tmp_path)
    write_study(study(signals=(5.0,)), tmp_path, keep_edits=True)
    assert yields(tmp_path, "mass_200") == [40, 9, 20]
    assert lf.load_points(tmp_path)[1].values == {"mass": 200}


def test_a_file_that_was_there_first_is_not_overwritten(tmp_path):
    (tmp_path / "background.json").write_text("mine")
    with pytest.raises(lf.InputError, match="edited by hand"):
        write_study(study(), tmp_path)


def test_a_faulty_patch_fails_only_its_own_point(tmp_path):
    region = study().regions[0]
    broken = Point("broken", (1.0,), [{"op": "remove", "path": "/channels/9"}])
    write_study(replace(study(), regions=(replace(region, points=(broken, *region.points)),)), tmp_path)
    assert yields(tmp_path) == [40, 5, 20]
    with pytest.raises(lf.InputError, match="/channels/9"):
        yields(tmp_path, "broken")


def test_names_never_lead_out_of_the_folder(tmp_path):
    names = ["../../up", "/etc/x", "..", "", "a b", "a%20b", "é" * 300, "x\0y"]
    points = tuple(Point(name, (), signal_patch(number + 1.0)) for number, name in enumerate(names))
    regions = tuple(Region(background_only(), "source", points, name) for name in ("..", "../side"))
    folder = tmp_path / "deep" / "down" / "here"
    write_study(Study(regions), folder)
    assert all(folder in path.parents for path in snapshot(tmp_path))
    loaded = lf.load_points(folder, region="..")
    assert [(point.name, point.model().layout.nominal[1]) for point in loaded] == list(
        zip(names, range(1, 9), strict=True)
    )


def test_blinded_counts_reach_no_stored_file(tmp_path):
    def stored(count):
        region = study(observed=(count, 48)).regions[0]
        patches = [
            [{"op": "replace", "path": "/observations/1/data/0", "value": count + 1}],
            [{"op": "replace", "path": "/observations/1", "value": {"name": "SR", "data": [count]}}],
            [{"op": "replace", "path": "/observations", "value": region.background["observations"]}],
            [{"op": "replace", "path": "", "value": region.background}],
            [{"op": "test", "path": "/observations/1/data", "value": [count]}],
        ]
        points = tuple(
            Point(str(number), (), patch + signal_patch(5)) for number, patch in enumerate(patches)
        )
        write_study(Study((replace(region, points=points),)).blinded(["SR"]), tmp_path / str(count))
        return sorted((path.name, content) for path, (content, _) in snapshot(tmp_path / str(count)).items())

    assert stored(777) == stored(31)
    assert [point.model().blind for point in lf.load_points(tmp_path / "31")] == [("SR",)] * 5
    assert lf.load(tmp_path / "31" / "background.json").blind == ("SR",)


def test_an_edited_placeholder_is_never_kept_as_data(tmp_path):
    write_study(study().blinded(["SR"]), tmp_path)
    edit(tmp_path / "background.json", reverse_channels)
    with pytest.raises(lf.InputError, match="blinded channels have changed"):
        write_study(study(), tmp_path, keep_edits=True)


def test_what_a_killed_build_wrote_is_not_taken_for_a_hand_edit(tmp_path, monkeypatch):
    def killed_at_the_second_patch(path, content):
        if path.name == "mass_200.json":
            raise KeyboardInterrupt
        write_file(path, content)

    write_study(study(), tmp_path)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(rebuilding, "write_file", killed_at_the_second_patch)
        write_study(study(signals=(7.0, 8.0)), tmp_path)
    assert write_study(study(), tmp_path) == []
    assert yields(tmp_path) == [40, 5, 20]


@pytest.mark.parametrize(("to", "name"), [("pyhf", "a.json"), ("hs3", "a.json"), ("xml", "a.xml")])
def test_a_blind_model_stays_blind_in_every_format(tmp_path, to, name):
    model = lf.load(study(), point="mass_100", blind="SR")
    lf.convert(model, to=to, output=tmp_path / name)
    found = lf.limit(lf.load(tmp_path / name), calculator="asymptotic")
    assert found.observed is None
    assert found.expected == pytest.approx(lf.limit(model, calculator="asymptotic").expected, rel=1e-3)
    if to == "pyhf":
        assert pyhf.Workspace(json.loads((tmp_path / name).read_text())).model().config.poi_name == "mu"


def test_a_copy_of_a_stored_blind_workspace_stays_blind(tmp_path):
    write_study(study().blinded(["SR"]), tmp_path / "stored")
    assert lf.load((tmp_path / "stored/background.json").rename(tmp_path / "copy.json")).blind == ("SR",)


@pytest.mark.parametrize(
    "observations",
    [
        [{"name": "SR", "data": data}, {"name": "CR", "data": [48]}]
        for data in ("7771 ", [[7771]], 7771, [-7771], [7771, 7771], {"bin": 7771}, ["n=7771"])
    ]
    + [{"SR": [7771]}, [{"name": "sr", "data": "7771 "}], [{"data": "7771 "}], [["SR", 7771]]],
)
def test_no_message_shows_malformed_blind_counts(observations):
    workspace = background_only() | {"observations": observations}
    assert "7771" not in str(lf.check(workspace, blind="SR").to_dict())
