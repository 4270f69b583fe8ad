"""The schema of what a workspace may hold beyond pyhf's. docs/workspaces.md says what it means."""

from copy import deepcopy
from typing import Any

from limitflow.formats.pyhf.documents import Workspace
from limitflow.model.constraints import CONSTRAINTS
from limitflow.model.modifiers import McTerm

#: pyhf has no schema of this version, so it refuses the file.
VERSION = "limitflow-1"
NO_CONSTRAINT = "none"

_NUMBER, _FLAG, _TEXT = {"type": "number"}, {"type": "boolean"}, {"type": "string"}


def are_in(document: Any) -> bool:
    """Say whether a workspace is marked as having additions."""
    return isinstance(document, dict) and document.get("version") == VERSION


def marked(workspace: Workspace) -> Workspace:
    return workspace | {"version": VERSION}


def extend(definitions: dict[str, Any]) -> None:
    """Add to pyhf's definitions."""
    modifiers = definitions["modifier"]
    definitions["workspace"]["properties"]["version"] = {"const": VERSION}
    definitions["sample"]["properties"] |= {
        "signal": _FLAG,
        "floor": _NUMBER | {"minimum": 0},
        "keeps_total": _FLAG,
        "logarithmic": _FLAG,
    }
    modifiers["histosys"]["properties"]["data"]["properties"]["width"] = _NUMBER | {"exclusiveMinimum": 0}
    modifiers["lognormal"] = deepcopy(modifiers["normsys"])
    modifiers["lognormal"]["properties"]["type"] = {"const": "lognormal"}
    statistics = _object(
        errors=_list(_NUMBER | {"minimum": 0}), terms=_list({"enum": list(map(str, McTerm))})
    )
    modifiers["mc_statistics"] = _object(name=_TEXT, type={"const": "mc_statistics"}, data=statistics)
    definitions["parameter"]["properties"] |= {
        "bounds": _list(_list({"type": ["number", "null"]})),
        "constraint": {"enum": [*(kind.name for kind in CONSTRAINTS.values()), NO_CONSTRAINT]},
        "asymmetry": _list(_NUMBER),
        "formula": {"type": ["string", "array"], "minLength": 1, "minItems": 1, "items": _TEXT},
        "edges": _list(_NUMBER),
        "is_factor": _FLAG,
        "bins": _list({"type": "integer"}),
        "index": _TEXT,
    }
    poi = _object(name=_TEXT, background_only=_NUMBER, nominal=_NUMBER) | {"required": ["name"]}
    definitions["config"]["properties"]["pois"] = _list(poi)


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": 1}


def _object(**keys: Any) -> dict[str, Any]:
    return {"type": "object", "properties": keys, "required": list(keys), "additionalProperties": False}
