"""The exact models through the command line, their figures and the lectures' example."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from limitflow.cli.main import run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("count poisson --observed 3 --background 3", {"lower": 0, "upper": 5.395}),
        ("count poisson --observed 6 --method feldman-cousins", {"lower": 2.21, "upper": 12.75}),
        ("count binomial --observed 3 --trials 10 --cl 0.6827", {"lower": 0.142, "upper": 0.508}),
        ("count gaussian --observed -0.25 --sigma 0.5 --method feldman-cousins --cl 0.9", {"upper": 0.59}),
        ("count on-off --observed 4 --off 5 --tau 5", {"z": 1.66}),
        ("count coverage gaussian --method central --up-to 4 --points 2", {"coverage": [0.95, 0.95]}),
        ("threshold --cl 0.9 --parameters 3", {"delta": 6.25}),
    ],
)
def test_commands(line, expected, capsys):
    assert run([*line.split(), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    for key, value in expected.items():
        assert record[key] == pytest.approx(value, abs=0.006)


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("poisson --observed 2 --method lower", "lower"),
        ("gaussian --observed 1.3 --method classical", "upper"),
        ("coverage poisson", "coverage"),
    ],
)
def test_a_figure_shows_its_result(line, key, tmp_path, capsys, drawings):
    assert run(["count", *line.split(), "--json", "--plot", str(tmp_path / "figure.png")]) == 0
    assert drawings[0].shows(json.loads(capsys.readouterr().out)[key])


def test_the_example_draws_its_four_comparisons(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["draw.py", str(tmp_path)])
    runpy.run_path(Path(__file__).parents[2] / "examples" / "lectures" / "draw.py", run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) == len(list(tmp_path.glob("*.pdf"))) == 4
