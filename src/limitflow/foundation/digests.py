"""Digests, which tell whether two inputs are the same."""

import hashlib
import json
from pathlib import Path
from typing import Any

import orjson


def digest(content: Any) -> str:
    """Return the SHA-256 of a file, of bytes, or of a JSON value with its keys sorted."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not isinstance(content, bytes):
        try:
            content = orjson.dumps(content, option=orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY)
        except orjson.JSONEncodeError:  # JSON allows integers beyond 64 bits
            content = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()
