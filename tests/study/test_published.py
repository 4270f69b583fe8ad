import bz2
import gzip
import io
import json
import lzma
import shutil
import tarfile
import zipfile

import jsonpatch
import pyhf
import pytest
from builders import as_workspace, background_only, counting, normsys, signal_patch, write_study

import limitflow as lf
from limitflow.formats.point_names import values_in_name
from limitflow.study.sources import Reading, read_study


def patchset(background, signals, labels=("m1", "m2")):
    return {
        "version": "1.0.0",
        "metadata": {
            "description": "simulated",
            "digests": {name: pyhf.utils.digest(background, name) for name in ("sha256", "md5")},
            "labels": list(labels),
            "references": {"hepdata": "ins0000000"},
        },
        "patches": [
            {"metadata": {"name": f"s_{mass}_0", "values": [mass, 0]}, "patch": signal_patch(events)}
            for mass, events in signals.items()
        ],
    }


def pack(path, files):
    """Write a folder, a zip or a tar archive, as the suffix says."""
    contents = {
        name: value if isinstance(value, bytes) else json.dumps(value).encode()
        for name, value in files.items()
    }
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    elif path.suffix:
        with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
            for name, content in contents.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
    else:
        for name, content in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path


def found(source, **options):
    """Return the region, name, values and yields in the signal region of each point."""
    return [
        (point.region, point.name, tuple(point.values.values()), point.model().layout.nominal[1:].tolist())
        for point in lf.load_points(source, **options)
    ]


A, B = background_only(20), background_only(30)
TWO_POINTS = [(None, "s_90_0", (90, 0), [5, 20]), (None, "s_100_0", (100, 0), [3, 20])]
TWO_REGIONS = [("A", "s_90_0", (90, 0), [5, 20]), ("B", "s_90_0", (90, 0), [6, 30])]
FORMS = {
    "patchset": ({"BkgOnly.json": A, "patchset.json": patchset(A, {90: 5, 100: 3})}, TWO_POINTS),
    "loose": (
        {
            "x/BkgOnly.json": A,
            "x/patch.s_90_0.json": signal_patch(5),
            "x/patch.s_100_0.json": signal_patch(3),
        },
        TWO_POINTS,
    ),
    "loose below": (
        {"model.json": A, "signals/s_90_0.json": signal_patch(5), "signals/s_100_0.json": signal_patch(3)},
        TWO_POINTS,
    ),
    "complete": (
        {
            f"s_{mass}_0.json": jsonpatch.apply_patch(A, signal_patch(events))
            for mass, events in ((90, 5), (100, 3))
        }
        | {"bkg.json": A},
        TWO_POINTS,
    ),
    "subfolders": (
        {
            "top/A/BkgOnly.json": A,
            "top/A/patch.s_90_0.json": signal_patch(5),
            "top/B/BkgOnly.json": B,
            "top/B/patch.s_90_0.json": signal_patch(6),
        },
        TWO_REGIONS,
    ),
    "prefixes": (
        {
            "A_bkgonly.json": A,
            "B_bkgonly.json": B,
            "A_patchset.json": patchset(A, {90: 5}),
            "B_patchset.json": patchset(B, {90: 6}),
        },
        TWO_REGIONS,
    ),
    "two patchsets": (
        {"bkg.json": A, "A_patchset.json": patchset(A, {90: 5}), "B_patchset.json": patchset(A, {90: 6})},
        [TWO_REGIONS[0], ("B", "s_90_0", (90, 0), [6, 20])],
    ),
    "one workspace": ({"model.json": A}, [(None, None, (), [20])]),
}


@pytest.mark.parametrize("container", ["folder", "a.tar", "a.tar.gz", "a.tar.xz", "a.zip"])
@pytest.mark.parametrize("form", FORMS)
def test_every_published_form(tmp_path, form, container):
    files, expected = FORMS[form]
    clutter = {"README.md": b"# Read me", "__MACOSX/._BkgOnly.json": b"\0\5", "._patchset.json": b"\0\5"}
    assert found(pack(tmp_path / container, files | clutter)) == expected


def test_an_archive_inside_a_record(tmp_path):
    inner = pack(tmp_path / "inner.tar.gz", FORMS["patchset"][0]).read_bytes()
    assert found(pack(tmp_path / "record.zip", {"submission.yaml": b"", "inner.tar.gz": inner})) == TWO_POINTS


def test_choosing_regions_points_and_measurements(tmp_path):
    archive = pack(tmp_path / "a.zip", FORMS["subfolders"][0])
    assert found(archive, region="B", point="s_90_0") == TWO_REGIONS[1:]
    for options, words in [
        ({"region": "b2"}, "no region"),
        ({"point": "s_90_1"}, "mean 's_90_0'"),
        ({}, "region="),
    ]:
        with pytest.raises(lf.InputError, match=words):
            lf.load(archive, **options)
    spec = background_only()
    spec["measurements"].append({"name": "top", "config": {"poi": "top_norm", "parameters": []}})
    for model in (lf.load(spec, measurement="top"), lf.load(spec, poi="top_norm")):
        assert model.names[model.poi] == "top_norm"
    for options in ({"measurement": "tpo"}, {"poi": "tpo"}, {"mass": 125}):
        with pytest.raises(lf.InputError, match=r"tpo|datacard"):
            lf.load(spec, **options)


def test_a_wrong_digest_is_refused_with_the_way_to_edit(tmp_path):
    with pytest.raises(lf.InputError, match=r"digest.*workspaces/"):
        read_study(pack(tmp_path / "a.zip", {"BkgOnly.json": B, "patchset.json": patchset(A, {90: 5})}))
    with pytest.raises(lf.InputError, match="digest"):
        read_study(B, Reading(patch=patchset(A, {90: 5})))


def test_patches_compose_and_never_move_a_patchset_s_signal():
    swap = [{"op": "move", "from": "/channels/1", "path": "/channels/0"}]
    more_top = [{"op": "replace", "path": "/channels/1/samples/0/data/0", "value": 25}]
    assert found(A, patch=[signal_patch(5), more_top]) == [(None, None, (), [5, 25])]
    assert found(A, patch=[swap, patchset(A, {90: 5})]) == TWO_POINTS[:1]
    assert found(A, patch=[patchset(A, {90: 5}), more_top])[0][3] == [5, 25]
    assert found(A, patch=[patchset(A, {90: 5}), patchset(A, {100: 3})]) == TWO_POINTS


def test_one_bad_point_loses_no_other(tmp_path):
    patches = {"1": signal_patch(5), "2": b"[{,", "3": [], "4": signal_patch([1, 2]), "5": signal_patch(0)}
    files = {"BkgOnly.json": A} | {f"patch.s_{mass}.json": patch for mass, patch in patches.items()}
    good, damaged, empty, misfit, zero = lf.load_points(pack(tmp_path / "a.tar.gz", files))
    assert [point.has_signal for point in (good, damaged, empty, misfit, zero)] == [
        True,
        True,
        False,
        True,
        False,
    ]
    assert good.model().point == "s_1"
    for point in (damaged, misfit):
        with pytest.raises(lf.InputError, match=point.name):
            point.model()
    assert len(lf.check(tmp_path / "a.tar.gz").problems) >= 2


def test_a_notice_is_given_once_for_all_points(caplog):
    spec = background_only()
    spec["measurements"][0]["config"]["parameters"].append({"name": "leftover", "fixed": True})
    found(spec, patch=patchset(spec, {90: 5, 100: 3}))
    assert caplog.text.count("leftover") == 1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("C1N2_Wh_hbb_152p5_22.5", (152.5, 22.5)),
        ("m1_300_m2_100", (300, 100)),
        ("mZ200-mX50", (200, 50)),
        ("x", ()),
    ],
)
def test_masses_in_names(name, values):
    assert values_in_name(name) == values


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_a_damaged_archive_is_refused(tmp_path, name):
    path = pack(tmp_path / name, FORMS["patchset"][0])
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-6], whole[:99] + b"XXXX" + whole[103:], b"<html>", b""):
        path.write_bytes(content)
        with pytest.raises(lf.InputError, match=name):
            read_study(path)


def test_a_huge_member_is_refused_from_its_header(tmp_path):
    header = tarfile.TarInfo("BkgOnly.json")
    header.size = 5 * 10**9
    (tmp_path / "a.tar").write_bytes(header.tobuf())
    with pytest.raises(lf.InputError, match="past the limit"):
        read_study(tmp_path / "a.tar")


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_a_huge_name_or_attribute_is_refused(tmp_path, kind):
    header = tarfile.TarInfo("BkgOnly.json")
    header.size, header.type = 60_000_000, kind
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header.tobuf() + bytes(header.size)))
    with pytest.raises(lf.InputError, match="past the limit"):
        read_study(tmp_path / "a.tar.gz")


def test_other_limits(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2 * 10**9)
    (tmp_path / "deep.json").write_text("[" * 10_000)
    pack(tmp_path / "bomb.zip", {"BkgOnly.json": b" " * 60_000_000})
    for name in ("huge.json", "deep.json", "bomb.zip"):
        with pytest.raises(lf.InputError, match="limit"):
            read_study(tmp_path / name)
    with pytest.raises(lf.InputError, match="1,000,000 bins"):
        lf.load(counting(*[[1.0] * 1_000_001] * 3))


def test_the_sbottom_archive(data):
    points = lf.load_points(data / "atlas_sbottom" / "sbottom-likelihoods.tar.gz")
    assert len(points) == 650
    assert [(point.region, point.name) for point in points if not point.has_signal] == [
        ("RegionB", "sbottom_1500_1495_60")
    ]
    assert points[0].values == {"m1": 300, "m2": 205, "m3": 60}


def test_a_published_patchset_agrees_with_pyhf(data):
    folder = data / "atlas_3L_eRJR"
    background, patches = (
        json.loads((folder / name).read_text()) for name in ("BkgOnly.json", "patchset.json")
    )
    points = lf.load_points(folder)
    assert len(points) == 64
    for point, entry in zip(points[::9], patches["patches"][::9], strict=True):
        shared, afresh = point.model(), lf.load(jsonpatch.apply_patch(background, entry["patch"]))
        assert as_workspace(shared) == as_workspace(afresh)
        assert shared.twice_nll(shared.start + 0.1) == afresh.twice_nll(afresh.start + 0.1)


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_json_is_read_wherever_json_is(tmp_path, suffix, packer):
    plain = FORMS["patchset"][0]
    files = {f"{name}.{suffix}": packer.compress(json.dumps(value).encode()) for name, value in plain.items()}
    folder = pack(tmp_path / "folder", files)
    background, patches = (folder / name for name in files)
    assert found(folder) == found(pack(tmp_path / "a.zip", files)) == TWO_POINTS
    assert found(background, patch=patches) == TWO_POINTS
    background.write_bytes(background.read_bytes()[:-9])
    with pytest.raises(lf.InputError, match="damaged"):
        read_study(background)


def test_compressed_json_is_held_to_the_limits(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b"[" + b" " * 60_000_000))
    with pytest.raises(lf.InputError, match="past the limit of 400"):
        read_study(tmp_path / "a.json.gz")


def test_a_large_root_file_is_known_without_reading_it(tmp_path):
    with (tmp_path / "huge.root").open("wb") as file:
        file.truncate(2 * 10**9)
    with pytest.raises(lf.InputError, match="limitflow init"):
        read_study(tmp_path / "huge.root")


def test_workspaces_with_signal_are_points_whatever_their_names(tmp_path):
    files = {f"sig_bkg_{mass}.json": counting(22, 20, mass / 100) for mass in (300, 400)}
    points = lf.load_points(pack(tmp_path / "folder", files))
    assert [(point.region, point.values) for point in points] == [
        (None, {"mass": 300}),
        (None, {"mass": 400}),
    ]


@pytest.mark.parametrize(("end", "value"), [("data", ["7.5"]), ("data/0", "7.5")])
def test_a_patch_may_give_numbers_in_quotes(end, value):
    patch = [{"op": "replace", "path": f"/observations/0/{end}", "value": value}]
    assert lf.load(counting(22, 20, 5), patch=patch).layout.observed.tolist() == [7.5]


def test_an_edited_setting_reaches_every_complete_workspace(tmp_path):
    files = {f"ws_{mass}.json": counting(22, 20, mass / 100, normsys("jes", 1.1, 0.9)) for mass in (300, 400)}
    for bound, spec in enumerate(files.values(), start=5):
        spec["measurements"][0]["config"]["parameters"] = [{"name": "mu", "bounds": [[0, bound]]}]
    write_study(read_study(pack(tmp_path / "folder", files)), stored := tmp_path / "stored")
    background = json.loads((stored / "background.json").read_text())
    background["measurements"][0]["config"]["parameters"].append({"name": "jes", "fixed": True})
    (stored / "background.json").write_text(json.dumps(background))
    parameters = [point.model().layout.parameters for point in lf.load_points(stored)]
    assert [(own.upper[0], own.fixed[1]) for own in parameters] == [(5, True), (6, True)]


def test_complete_workspaces_may_have_no_sample_in_common(tmp_path):
    files = {f"ws_{mass}.json": counting(22, mass / 10, mass / 100) for mass in (300, 400)}
    points = lf.load_points(pack(tmp_path / "folder", files), blind="SR")
    assert [point.model().layout.observed.tolist() for point in points] == [[30], [40]]
    assert all(point.has_signal for point in points)


def test_placeholder_counts_stay_blind_however_the_stored_study_is_given(tmp_path):
    stored = tmp_path / "workspaces" / "search"
    write_study(read_study(A, Reading(patch=patchset(A, {90: 5}), blind="SR")), stored)
    for source in (stored.parent, shutil.make_archive(tmp_path / "shared", "gztar", stored)):
        assert lf.load(source).blind == ("SR",)
    copy = shutil.copy(stored / "background.json", stored / "trial.json")
    assert lf.load(copy, patch=signal_patch(5)).blind == ("SR",)


def test_a_damaged_record_is_made_again(tmp_path):
    write_study(read_study(A), tmp_path)
    record = (tmp_path / ".written.json").read_bytes()
    (tmp_path / ".written.json").write_text("[]")
    assert write_study(read_study(A), tmp_path) == []
    assert (tmp_path / ".written.json").read_bytes() == record
