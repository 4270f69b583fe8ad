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


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_cache_file_that_is_cut_short_is_compiled_again(tmp_path, suffix):
    (tmp_path / "program.py").write_text(PROGRAM)

    def compiles():
        done = subprocess.run(
            [sys.executable, tmp_path / "program.py"],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
        )
        assert done.stdout == "42.0\n", done.stderr
        return "Compiling" in done.stderr

    assert compiles()
    (cached,) = tmp_path.rglob(f"*{suffix}")
    cached.write_bytes(cached.read_bytes()[:100])
    assert compiles()
    assert not compiles()
