"""What a stored result records about how it was made."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from limitflow import __version__
from limitflow.foundation.digests import digest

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


@cache
def _versions() -> dict[str, str]:
    ours = {"limitflow": __version__, "python": platform.python_version()}
    return ours | {package: version(package) for package in _PACKAGES}


@cache
def code_digest(*packages: str) -> str:
    """Identify limitflow's source, or that of some of its packages, and the libraries that compute."""
    top = Path(__file__).parents[1]
    files = (path for package in packages or [""] for path in sorted((top / package).rglob("*")))
    sources = [path.read_bytes() for path in files if path.suffix in (".py", ".pyi", ".html", ".css", ".js")]
    return digest(repr(_versions()).encode() + b"".join(sources))[:16]


def toy_folder(model_digest: str) -> str:
    """Name the folder of a model's toys in a store. Toys that other numerical code made are never found."""
    return digest([model_digest, code_digest("model", "engine", "inference")])[:20]
