"""The goals of analysis.yaml besides a search, and combinations."""

import csv
import json
from math import hypot
from pathlib import Path

import pytest
from scipy.stats import chi2

import limitflow as lf
from tests.builders import background_only, counting, normsys

QUICK = {"gof_toys": 20, "verify": 1}


def written(project):
    files = [path for path in project.outputs() if path.suffix in (".csv", ".json", ".html", ".txt", ".yaml")]
    return "".join(path.read_text("utf-8") for path in files if path.parts[0] != "workspaces")


def test_a_measurement_is_headlined_drawn_exported_and_can_be_hidden(project, capsys):
    assert project.write(model="search.json", goal="measurement", diagnostics=QUICK).run("hepdata") == 0
    assert "mu: 0.783 −0.520 +0.554" in capsys.readouterr().out
    (row,), mu = project.table("measurement"), lf.measure(lf.load("search.json")).pois["mu"]
    assert [float(cell) for cell in list(row.values())[1:]] == pytest.approx(mu.numbers)
    assert {"measurement.png", "profile_mu.png", "impacts.png"} <= {path.name for path in project.outputs()}
    assert not project.paths.table("limits").exists()

    digits = f"{mu.value:.7f}"[:6]
    assert digits in written(project)
    assert project.write(hide_pois=True).run() == 0
    assert "mu: hidden −0.520 +0.554" in capsys.readouterr().out
    assert digits not in written(project)
    assert f"{lf.fit(lf.load('search.json')).twice_nll:.7f}"[:6] not in written(project)


def test_a_background_only_fit_predicts_its_validation_region(project):
    Path("model.json").write_text(json.dumps(background_only(observed=(30, 48))))
    diagnostics = QUICK | {"model_independent": "SR"}
    assert (
        project.write(model="model.json", goal="background-only", mask="SR", diagnostics=diagnostics).run()
        == 0
    )
    (row,) = csv.DictReader(Path("results/a/tables/nominal/model_independent.csv").read_text().splitlines())
    assert (float(row["background"]), float(row["background_error"])) == pytest.approx(
        (24, hypot(48**0.5 / 2, 2.4)), 1e-3
    )


@pytest.mark.parametrize(("correlate", "shared_variance"), [(["rate"], 1e6), ([], 0)])
def test_a_combination_is_the_weighted_mean_of_its_parts(project, capsys, correlate, shared_variance):
    for name, count in (("one", 1_010_000), ("two", 1_013_000)):
        Path(f"{name}.json").write_text(json.dumps(counting(count, 1e6, 1e4, normsys("rate", 1.001, 0.999))))
    project.write(model=["one.json", "two.json"], correlate=correlate, goal="measurement", diagnostics=QUICK)
    assert project.finish() == 0
    assert ("are not correlated: rate" in capsys.readouterr().out) == (not correlate)
    (row,), own_variance = project.table("measurement"), 1.0115e6 + 1e6 - shared_variance
    error = (own_variance / 2 + shared_variance) ** 0.5 / 1e4
    assert (float(row["value"]), float(row["up"])) == pytest.approx((1.15, error), rel=2e-3)
    parts = lf.parts(lf.load("workspaces/a"))
    assert [own.values["mu"] for own in parts.parts.values()] == pytest.approx([1, 1.3], abs=1e-3)
    assert parts.p_value == pytest.approx(chi2.sf(3000**2 / (2 * own_variance), 1), rel=0.01)


def test_the_workspaces_of_a_blind_measurement_remember_their_goal(project):
    assert (
        project.write(model="search.json", goal="measurement", blind="SR", diagnostics=QUICK).run("build")
        == 0
    )
    for source in ("workspaces/a", "workspaces/a/workspace.json"):
        assert lf.fit(lf.load(source)).parameters["mu"].value == pytest.approx(1, abs=0.01)
    assert lf.fit(lf.load("workspaces/a", goal="search")).parameters["mu"].value == pytest.approx(0, abs=0.01)


def test_a_combination_does_not_show_what_a_part_hides(project, capsys):
    Path("part.yaml").write_text("version: 1\nmodel: search.json\ngoal: measurement\nhide_pois: true\n")
    assert project.write(model=["part.yaml", "search.json"], correlate=[], goal="measurement").run() != 0
    assert "hides its POIs" in capsys.readouterr().err
