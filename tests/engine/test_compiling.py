"""The cache of compiled code, with a kernel that is quick to compile."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numba
from limitflow.engine.kernels.jit import entry_point

def double(x):
    return 2.0 * x

print(entry_point(double, (numba.float64,))(21.0))
"""
WITHOUT_INTERNALS = """
import runpy
from limitflow.engine.kernels import jit

jit._load_quickly = lambda dispatcher, signature: False
runpy.run_path("program.py", run_name="__main__")
"""


def compiles(folder, program="program.py"):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, program], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.stdout == "42.0\n", done.stderr
    return "Compiling" in done.stderr


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_cache_file_that_is_cut_short_is_compiled_again(tmp_path, suffix):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert compiles(tmp_path)
    (cached,) = tmp_path.rglob(f"*{suffix}")
    cached.write_bytes(cached.read_bytes()[:100])
    assert compiles(tmp_path)
    assert not compiles(tmp_path)


def test_the_cache_is_still_used_if_numba_changes_its_internals(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert compiles(tmp_path)
    (tmp_path / "other.py").write_text(WITHOUT_INTERNALS)
    assert not compiles(tmp_path, "other.py")
