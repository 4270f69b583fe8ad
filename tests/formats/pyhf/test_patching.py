import copy

import jsonpatch
import pytest
from builders import counting, normsys, random_workspace, sample
from hypothesis import given, settings
from hypothesis import strategies as st

import limitflow as lf
from limitflow import InputError
from limitflow.formats.pyhf.patching import apply_patch, by_name
from limitflow.formats.pyhf.splitting import split_background

POINTERS = st.sampled_from(
    ["/a", "/a/0", "/a/1/b", "/a/1/b/0", "/a/2", "/c", "/c/d~1e", "/c/new", "/a/7", "/x/y"]
)
OPERATIONS = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test"]),
        "path": POINTERS,
        "from": POINTERS,
        "value": st.sampled_from([1, [2, 3], {"b": [4]}]),
    }
)


@settings(max_examples=400)
@given(st.lists(OPERATIONS, min_size=1, max_size=3))
def test_patches_agree_with_jsonpatch_and_change_no_input(patch):
    document = {"a": [1, {"b": [2, 3]}], "c": {"d/e": 1}}
    before = copy.deepcopy((document, patch))
    try:
        expected = jsonpatch.apply_patch(document, [copy.deepcopy(operation) for operation in patch])
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        with pytest.raises(InputError, match=r"patch\.json: operation"):
            apply_patch(document, patch, "patch.json")
    else:
        if not any(step["op"] == "move" and step["path"].startswith(step["from"] + "/") for step in patch):
            assert apply_patch(document, patch, "patch.json") == expected
    assert (document, patch) == before


@pytest.mark.parametrize(
    "patch", [[1], [{}], [{"op": [], "path": "/a"}], [{"op": "add", "path": "a", "value": 1}], {}]
)
def test_malformed_patches_are_refused(patch):
    with pytest.raises(InputError):
        apply_patch({"a": 1}, patch, "patch.json")


def test_a_patch_that_doubles_the_document_is_stopped():
    with pytest.raises(InputError, match="past the limit"):
        apply_patch({"a": ["x" * 1000]}, [{"op": "copy", "from": "/a", "path": "/a/-"}] * 60, "patch.json")


def three_channels():
    spec = counting(5, 4, 1, normsys("jes", 1.1, 0.9), normsys("jer", 1.2, 0.8))
    for part in ("channels", "observations"):
        spec[part] = [copy.deepcopy(spec[part][0]) | {"name": name} for name in "ABC"]
    return spec


PATCH = [
    {"op": "add", "path": "/channels/2/samples/2", "value": sample("extra", 3)},
    {"op": "replace", "path": "/channels/1/samples/1/modifiers/1/data/hi", "value": 1.5},
    {"op": "remove", "path": "/channels/0"},
    {"op": "copy", "from": "/channels/1/samples/2", "path": "/channels/0/samples/0"},
    {"op": "replace", "path": "/observations/1/data/0", "value": 9},
]


def by_names(value):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {entry["name"]: by_names(entry) for entry in value}
    return {key: by_names(item) for key, item in value.items()} if isinstance(value, dict) else value


def reversed_lists(value):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [reversed_lists(entry) for entry in reversed(value)]
    return {key: reversed_lists(item) for key, item in value.items()} if isinstance(value, dict) else value


def test_a_patch_by_name_is_plain_json_patch_until_something_moves():
    patch = by_name(three_channels(), PATCH, "")
    assert jsonpatch.apply_patch(three_channels(), patch) == jsonpatch.apply_patch(three_channels(), PATCH)
    with pytest.raises(jsonpatch.JsonPatchTestFailed):
        jsonpatch.apply_patch(reversed_lists(three_channels()), patch)


def test_a_patch_by_name_follows_reordered_entries():
    patched = apply_patch(reversed_lists(three_channels()), by_name(three_channels(), PATCH, ""), "")
    assert by_names(patched) == by_names(jsonpatch.apply_patch(three_channels(), PATCH))


@pytest.mark.parametrize("removed", [0, 1])
def test_a_patch_by_name_skips_a_removed_channel(removed):
    edited = three_channels()
    name = edited["channels"].pop(removed)["name"]
    del edited["channels"][-1]["samples"][0]
    expected = by_names(jsonpatch.apply_patch(three_channels(), PATCH))
    expected["channels"].pop(name, None)
    del expected["channels"]["C"]["samples"]["signal"]
    assert by_names(apply_patch(edited, by_name(three_channels(), PATCH, ""), "")) == expected


def test_a_renamed_channel_does_not_silently_lose_its_signal():
    edited = three_channels()
    edited["channels"][2]["name"] = "SR"
    with pytest.raises(InputError, match="refers to 'C', but the background now has 'SR'"):
        apply_patch(edited, by_name(three_channels(), PATCH, ""), "")


def test_splitting_gives_each_workspace_back():
    workspaces = [random_workspace(seed) for seed in (0, 0, 1, 2, 3)]
    workspaces[1]["channels"][0]["samples"][0]["data"][0] += 1
    for chosen in (workspaces[:2], workspaces):
        background, patches = split_background(chosen)
        for spec, patch in zip(chosen, patches, strict=True):
            assert by_names(apply_patch(background, patch, "")) == by_names(spec)
            lf.load(apply_patch(background, patch, ""))
    assert len(split_background(workspaces[:2])[1][1]) == 1
