"""Workspaces on which other tools go wrong give their stated outcome on the command line."""

import json
import re
from pathlib import Path

import pytest

from limitflow.cli.main import run

CASES = Path(__file__).parent.parent / "cases"
VALUES = {
    "observed": lambda record: record["observed"],
    "z": lambda record: record["z"],
    "expected_median": lambda record: record["expected"][2],
    "mu_hat": lambda record: record["parameters"][record["poi"]]["value"],
}


@pytest.mark.parametrize(
    "case", json.loads((CASES / "cases.json").read_text()), ids=lambda case: case["file"]
)
def test_case(case, capsys, monkeypatch):
    expected = dict(case["expect"])
    # On standard input, the file's name cannot stand in for a name that the message must give.
    with (CASES / case["file"]).open() as file:
        monkeypatch.setattr("sys.stdin", file)
        status = run([case["command"], "-", *case["options"], "--json"])
    printed = capsys.readouterr()
    if "error_names" in expected:
        assert (status, printed.out) == (2, "")
        for name in expected["error_names"]:
            assert re.search(rf"\b{name}\b", printed.err), printed.err
    elif "path" in expected:
        assert status == 0, printed.err
        found = json.loads(printed.out)
        for step in expected["path"].split("."):
            found = found[int(step) if isinstance(found, list) else step]
        assert found == pytest.approx(expected["value"], abs=expected["within"])
    else:
        assert status == 0, printed.err
        tolerance = expected.pop("tolerance")
        ((key, value),) = expected.items()
        assert VALUES[key](json.loads(printed.out)) == pytest.approx(value, rel=tolerance)
