"""What a stored result records about how it was made."""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from limitflow import __version__

FORMAT_VERSION = 1
_PACKAGES = ("numpy", "numba", "scipy", "iminuit", "pyhf")
_WITHOUT_EFFECT = ("threads", "progress", "store")  # they never change a number


def provenance(inputs: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `provenance` of a result, from the digests of its inputs and the options of its call."""
    return {
        "format": FORMAT_VERSION,
        "inputs": dict(inputs),
        "settings": {key: value for key, value in settings.items() if key not in _WITHOUT_EFFECT},
        "seed": settings.get("seed", 0),
        "versions": _versions(),
    }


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


@cache
def _versions() -> dict[str, str]:
    ours = {"limitflow": __version__, "python": platform.python_version()}
    return ours | {package: version(package) for package in _PACKAGES}


@cache
def code_digest(*packages: str) -> str:
    """Identify limitflow's source, or that of some of its packages, and the libraries that compute."""
    top = Path(__file__).parent
    files = (path for package in packages or [""] for path in sorted((top / package).rglob("*")))
    sources = [path.read_bytes() for path in files if path.suffix in (".py", ".html", ".css", ".js")]
    return digest(repr(_versions()).encode() + b"".join(sources))[:16]


def toy_folder(model_digest: str) -> str:
    """Name the folder of a model's toys in a store. Toys that other numerical code made are never found."""
    return digest([model_digest, code_digest("engine", "inference")])[:20]
