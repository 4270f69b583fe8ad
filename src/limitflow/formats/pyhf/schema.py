"""pyhf's own JSON schema, with its problems put into words."""

import json
import math
import reprlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import jsonschema_rs

from limitflow.formats.pyhf import additions
from limitflow.foundation.errors import suggest
from limitflow.foundation.problems import Problems

_MOST_FINDINGS = 100
_PLACES = {"channels": "channel", "observations": "channel", "samples": "sample", "modifiers": "modifier"}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_TYPES = {"array": "a list", "object": "an object", "string": "text", "boolean": "true or false"}


def conforms(
    document: Any, definition: str, problems: Problems, *, extended: bool = False, **place: str | None
) -> bool:
    """Check a document against one of pyhf's definitions, and record each departure.

    The definition `workspace` leaves out the samples, which are checked one by one as `sample`.
    With `extended`, or if the document says so itself, limitflow's additions are allowed.
    """
    validator = _validator(definition, extended or additions.are_in(document))
    if validator.is_valid(document):
        return True
    if definition == "sample":
        place["sample"] = str(document.get("name", "(unnamed)")) if isinstance(document, dict) else None
    is_unmarked = (
        definition == "workspace" and isinstance(document, dict) and document.get("version") == "1.0.0"
    )
    if _validator(definition, True).is_valid(additions.marked(document) if is_unmarked else document):
        remedy = f'To use them, write "version": "{additions.VERSION}" in the workspace.'
        problems.error("it has additions that pyhf does not know", remedy, **place)
        return False
    for error in islice(validator.iter_errors(document), _MOST_FINDINGS):
        names, rest, value = _follow(document, error.instance_path)
        path = error.instance_path
        may_hold_counts = definition == "workspace" and list(path[:1]) in ([], ["observations"])
        message, remedy = _explain(error, value, _outline(value) if may_hold_counts else _shown(value))
        problems.error(f"{rest or 'the entry'} {message}", remedy, **(place | names))
    return False


def check_form(workspace: Any, origin: str, *, samples: bool = False) -> None:
    """Refuse a workspace that departs from the schema. Its samples are looked at only on request."""
    problems = Problems(origin)
    if conforms(workspace, "workspace", problems) and samples:
        for channel in workspace["channels"]:
            for sample in channel["samples"]:
                conforms(
                    sample, "sample", problems, extended=additions.are_in(workspace), channel=channel["name"]
                )
    problems.raise_errors()


@cache
def _validator(definition: str, extended: bool) -> jsonschema_rs.Draft7Validator:
    return jsonschema_rs.Draft7Validator(
        {"$ref": f"#/definitions/{definition}", "definitions": _definitions(extended)}
    )


@cache
def _definitions(extended: bool) -> dict[str, Any]:
    pyhf = find_spec("pyhf")  # importing it would take longer than most fits
    assert pyhf is not None and pyhf.origin is not None
    text = (Path(pyhf.origin).parent / "schemas/1.0.0/defs.json").read_bytes()
    definitions: dict[str, Any] = json.loads(text)["definitions"]
    definitions["channel"]["properties"]["samples"]["items"] = True
    if extended:
        additions.extend(definitions)
    # Choosing the branch by type, in place of `anyOf`, makes an error name the faulty field.
    kinds = list(definitions["modifier"])
    branches: dict[str, Any] = {"properties": {"type": {"enum": kinds}}, "required": ["type"]}
    for kind in sorted(kinds, key=lambda kind: kind in ("histosys", "normsys", "lognormal")):
        is_kind = {"properties": {"type": {"const": kind}}, "required": ["type"]}
        branches = {"if": is_kind, "then": {"$ref": f"#/definitions/modifier/{kind}"}, "else": branches}
    definitions["sample"]["properties"]["modifiers"]["items"] = branches
    # Patchsets that people make for themselves have no HEPData record, and freer names.
    patchset = definitions["patchset"]
    patchset["metadata"]["required"] = ["labels"]
    patchset["metadata"]["properties"] |= {"references": True, "labels": _TEXTS}
    patchset["patch"]["properties"]["metadata"]["properties"]["name"] = {"type": "string"}
    patchset["patch"]["properties"]["patch"] = True  # a faulty patch fails its own point only
    return definitions


def _follow(document: Any, path: Sequence[str | int]) -> tuple[dict[str, str], str, Any]:
    """Return the names of the channel, sample and modifier on a path, the rest of it, and its value."""
    names: dict[str, str] = {}
    rest, parent = "", ""
    for step in path:
        document = document[step]
        name = document.get("name") if isinstance(document, dict) else None
        if isinstance(step, str):
            rest, parent = f"{rest}.{step}".lstrip("."), step
        elif isinstance(name, str) and parent in _PLACES:
            names[_PLACES[parent]] = name
            rest = "observations" if parent == "observations" else ""
        else:
            rest += f"[{name!r}]" if isinstance(name, str) else f"[{step}]"
    return names, rest, document


def _shown(value: Any) -> str:
    return "null" if value is None else reprlib.repr(value)


def _outline(value: Any) -> str:
    """Say only what kind of value it is, since it may hold blind counts."""
    kinds: dict[type, str] = {
        list: "a list",
        dict: "an object",
        str: "text",
        int: "a number",
        float: "a number",
    }
    return kinds.get(type(value)) or _shown(value)


def _explain(error: jsonschema_rs.ValidationError, value: Any, shown: str) -> tuple[str, str]:
    kind = error.kind.as_dict()
    match error.kind.name:
        case "type" if kind["types"] == ["number"]:
            if isinstance(value, float) and not math.isfinite(value):
                return f"is {'NaN' if math.isnan(value) else 'infinite'}", "Write a finite number."
            if isinstance(value, str):
                return (
                    "is text" if shown == "text" else f"is the text {shown}",
                    "Write a number, without quotes and with a decimal point.",
                )
            return f"is {'null or NaN' if value is None else shown}", "Write a finite number."
        case "type":
            return f"is {shown}", f"Write {_TYPES.get(kind['types'][0], kind['types'][0])}."
        case "required":
            return f"lacks the key '{kind['property']}'", "Add it."
        case "additionalProperties":
            return f"has the unknown key '{kind['unexpected'][0]}'", "Correct or remove it."
        case "enum":
            return f"is {shown}", suggest(str(value), kind["options"])
        case "const":
            return f"is {shown}", f'Write "{kind["expected_value"]}".'
        case "minItems":
            return "is empty", "Give it at least one item."
    return f"is {shown}", "See pyhf's description of the format."
