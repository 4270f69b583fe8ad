"""JSON laid out for people: one line for each modifier, list of yields or setting."""

import json
from typing import Any

_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def readable_json(value: Any) -> str:
    return _text(value, "") + "\n"


def _text(value: Any, indent: str) -> str:
    if not _is_tall(value):
        return _one_line(value)
    inner = indent + "  "
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key != "name")
        lines = ",\n".join(f"{inner}{_one_line(key)}: {_text(value[key], inner)}" for key in keys)
        return f"{{\n{lines}\n{indent}}}"
    lines = ",\n".join(inner + _text(_name_first(item), inner) for item in value)
    return f"[\n{lines}\n{indent}]"


def _is_tall(value: Any) -> bool:
    """Tell whether a value holds a list of objects."""
    if isinstance(value, dict):
        return "type" not in value and any(map(_is_tall, value.values()))
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], dict)


def _name_first(item: Any) -> Any:
    """Start a line with the words that people search for."""
    if isinstance(item, dict) and "name" in item and "type" in item:
        return {"name": item["name"], "type": item["type"], **item}
    return item
