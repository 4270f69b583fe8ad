"""Parsing workspaces and patches as people type them."""

import codecs
import re
from pathlib import Path
from typing import Any, TypeAlias

from limitflow.formats.compression import decompressed
from limitflow.foundation.files import parse_json, read_file

Workspace: TypeAlias = dict[str, Any]
#: RFC 6902 operations.
Patch: TypeAlias = list[dict[str, Any]]

_NUMBER = r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_QUOTED_NUMBER = re.compile(f'"(?=[-0-9]){_NUMBER}"'.encode())
_NUMERIC_KEYS = {"data", "hi", "lo", "hi_data", "lo_data", "inits", "bounds", "auxdata", "sigmas", "factors"}
_NUMERIC_KEYS |= {"errors", "floor", "width", "asymmetry", "background_only", "nominal"}


def parse_document(content: bytes, origin: object) -> Any:
    """Parse JSON, compressed or not. A number in quotes is that number wherever the format wants one."""
    content = decompressed(content, origin)
    document = parse_json(content, origin)
    return _unquoted(document, is_numeric=False) if _QUOTED_NUMBER.search(content) else document


def looks_like_json(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))


def read_document(path: Path) -> Any:
    return parse_document(read_file(path), path)


def _unquoted(value: Any, *, is_numeric: bool) -> Any:
    if isinstance(value, dict):
        target = str(value.get("path", "")).rstrip("/-0123456789").rpartition("/")[2]  # of a patch operation
        return {
            key: _unquoted(item, is_numeric=(target if key == "value" else key) in _NUMERIC_KEYS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [item if type(item) is float else _unquoted(item, is_numeric=is_numeric) for item in value]
    if is_numeric and isinstance(value, str) and re.fullmatch(_NUMBER, value):
        return parse_json(value.encode(), "")
    return value
