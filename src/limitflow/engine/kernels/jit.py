"""How kernels are compiled, and how the compiled code is shared.

Some of this, and of `structs`, goes beyond numba's documented interface, so its version is bounded.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},  # the full set would break the checks for NaN
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing
}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def entry_point(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """Load a kernel that Python calls from numba's cache, or compile it into there."""
    if numba.config.DISABLE_JIT:
        return function
    # numba names its cache files after the function, and watches only the file that defines it.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder is writable
        _announce()
        dispatcher.compile(signature)
    if not dispatcher.overloads and not _load_quickly(dispatcher, signature):
        _load_or_compile(dispatcher, signature)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


def _load_quickly(dispatcher: Any, signature: Any) -> bool:
    """Take cached code as it is. numba's public way imports its whole compiler, and doubles our start."""
    with suppress(Exception):  # a damaged file makes pickle and LLVM raise errors of any type
        dispatcher.add_overload(dispatcher._cache._load_overload(signature, dispatcher.targetctx))
    return bool(dispatcher.overloads)


def _load_or_compile(dispatcher: Any, signature: Any) -> None:
    from filelock import FileLock

    folder, pattern = Path(dispatcher.stats.cache_path), f"*{dispatcher.py_func.__qualname__}*"
    if not any(folder.glob(pattern)):
        _announce()
    with FileLock(folder / f"{_fingerprint()}.lock"):  # jobs compile once
        try:
            dispatcher.compile(signature)
        except Exception:
            _announce()
            for damaged in folder.glob(pattern):
                damaged.unlink()
            dispatcher.compile(signature)


@cache
def _fingerprint() -> str:
    """Digest all kernels and this processor, so that no cache file is stale or has two writers."""
    digest = hashlib.sha256(f"{numba.__version__} {binding.get_host_cpu_name()}".encode())
    digest.update(binding.get_host_cpu_features().flatten().encode())
    kernels = Path(__file__).parent
    constants = [
        kernels / f"../../model/{name}.py" for name in ("constraints", "faddeeva", "interpolation", "tape")
    ]
    for source in (*sorted(kernels.glob("*.py")), kernels / "../minima.py", *constants):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


@cache
def _announce() -> None:
    logging.getLogger("limitflow.compiling").warning(
        "Compiling the fitting engine for this processor. That is done once and takes up to a minute."
    )
