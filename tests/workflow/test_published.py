"""The published ATLAS likelihoods of examples/, against pyhf and the papers."""

from pathlib import Path

import numpy as np
import pyhf
import pytest
import yaml
from builders import as_workspace
from scipy.stats import norm

import limitflow
from limitflow.present.contours import contour_table, contours
from limitflow.present.views import lines_and_planes
from limitflow.results.analyses import Summary
from limitflow.workflow.analysis import read_analysis

EXAMPLES = Path(__file__).parents[2] / "examples"
BANDS = ("observed", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")


def example(project, data, name):
    text = (EXAMPLES / name / "analysis.yaml").read_text().replace("../../../shared/data", str(data))
    return project.write(**yaml.safe_load(text)).tables()


def reference(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def planes(project):
    summary = Summary.from_dict(project.record("results"))
    return lines_and_planes(summary, read_analysis(project.file).plot_settings)[1]


def ratios(project, kind):
    return np.array([float(row["ratio"]) for row in project.table("comparison") if row["kind"] == kind])


def asimov_statistic_by_pyhf(model):
    """Return q for mu = 1 on the background's Asimov data: pyhf's likelihood, at our two minima."""
    theirs = pyhf.Workspace(as_workspace(model)).model()
    poi = model.names[model.poi]

    def minimum(fitted, mu):
        parameters = limitflow.fit(fitted, fix={poi: mu}).parameters
        return np.array([parameters[name].value for name in model.names])

    background = minimum(model, 0.0)
    signal = minimum(model.with_data(model.expected_data(background)), 1.0)
    asimov = theirs.expected_data(background)
    return -2 * float(theirs.logpdf(signal, asimov)[0] - theirs.logpdf(background, asimov)[0])


def test_1lbb_agrees_with_pyhf_and_the_paper(project, data):
    ours = {row["point"]: row for row in example(project, data, "atlas_1Lbb").table("cls")}
    rows = reference(data / "atlas_1Lbb" / "cls_by_pyhf.csv")
    assert len(rows) == len(ours) == 125
    for row in rows:
        found = [float(ours[row["point"]][band]) for band in BANDS]
        if found == pytest.approx([row[band] for band in BANDS], rel=0.01, abs=1e-4):
            continue
        # Otherwise pyhf must have stopped early: its own likelihood is lower at our minimum.
        assert found[0] == pytest.approx(row["observed"], rel=0.01, abs=1e-4)
        confirmed = asimov_statistic_by_pyhf(
            limitflow.load(project.paths.workspaces, point=str(row["point"]))
        )
        assert confirmed == pytest.approx(norm.isf(found[3] / 2) ** 2, abs=1e-3)
        assert confirmed < norm.isf(row["expected"] / 2) ** 2

    (plane,) = planes(project)
    curves = contour_table(plane, contours(plane, 0.95)).rows
    assert max(row[2] for row in curves if row[0] == "observed") == pytest.approx(740, abs=10)
    assert ratios(project, "observed") == pytest.approx(np.ones(125), abs=0.06)
    for row in ours.values():
        assert float(row["observed_signal_up"]) < float(row["observed"]) < float(row["observed_signal_down"])


def test_sbottom_gives_every_patch_a_result_and_takes_the_best_region(project, data):
    rows = example(project, data, "atlas_sbottom").table("regions")
    ours = {(row["region"], row["point"]): row for row in rows}
    for row in reference(data / "atlas_sbottom" / "cls_by_pyhf.csv"):
        found = [float(ours[row["region"], row["point"]][f"cls_{band}"]) for band in BANDS]
        assert found == pytest.approx([row[band] for band in BANDS], rel=1e-3)
    assert sum(row["status"] == "ok" for row in rows) == 649
    left = [(place, row["status"]) for place, row in ours.items() if row["status"] != "ok"]
    assert left == [(("RegionB", "sbottom_1500_1495_60"), "no signal")]
    for point, limit in project.limits("expected").items():
        assert limit == min(
            float(row["expected"]) for row in rows if row["point"] == point and row["expected"]
        )
    assert len(planes(project)) == 2


def test_3l_is_right_where_pyhf_gives_one(project, data):
    ours = {row["point"]: row for row in example(project, data, "atlas_3L_eRJR").table("cls")}
    assert len(ours) == 64
    assert float(ours["ERJR_350p0_0p0"]["observed"]) == pytest.approx(0.059, abs=5e-4)
    for kind in ("observed", "expected"):
        assert len(ratios(project, kind)) == 64
        assert np.percentile(ratios(project, kind), [16, 50, 84]) == pytest.approx([1, 1, 1], abs=0.03)
