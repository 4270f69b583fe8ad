"""The examples and the demo give their known numbers."""

import csv

from pytest import approx

import limitflow as lf
from limitflow.building.build import build_study
from limitflow.formats.cross_sections import read_cross_sections
from limitflow.workflow import demo
from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.demo.simulation import EXCESS_MASS, simulate
from limitflow.workflow.loading import load_points


def test_cms_htt_matches_pyhf_at_every_mass(example, data):
    with (data / "cms_mssm_htt/btag_limits_by_pyhf.csv").open() as file:
        reference = {float(row[0]): list(map(float, row[1:])) for row in list(csv.reader(file))[1:]}
    points = {point.values["mass"]: point for point in load_points(example("cms_htt"))}
    assert len(points) == 28
    limits = {mass: lf.limit(point.model(), calculator="asymptotic") for mass, point in points.items()}
    for mass, six in reference.items():
        assert [limits[mass].observed, *limits[mass].expected] == approx(six, rel=0.01)
    r = lf.fit(points[200].model(), minos=["r"]).parameters["r"]
    assert [r.value, *r.minos] == approx([0.568, -0.571, 0.563], abs=0.001)


def test_cms_h4l(example):
    study = example("cms_h4l")
    assert sum(study.regions[0].background["observations"][0]["data"]) == 102
    model = lf.load(study)
    mu = lf.fit(model, minos=["mu"]).parameters["mu"]
    assert [mu.value, *mu.minos] == approx([0.891, -0.361, 0.438], abs=0.002)
    assert lf.significance(model, calculator="asymptotic").z == approx(3.08, abs=0.005)


def test_lhcb_rdst(example):
    study = example("lhcb_rdst")
    assert len(study.binning["candidates"].kept) == 1558
    result = lf.fit(lf.load(study))
    assert result.parameters["R"].value == approx(0.034846, abs=5e-5)
    assert result.parameters["R"].error == approx(0.0030, abs=5e-5)


def test_the_demo_has_one_small_excess_and_excludes_low_masses(tmp_path):
    simulate(tmp_path)
    points = load_points(build_study(read_analysis(demo.ANALYSIS).source, tmp_path))
    models = {point.values["mass"]: point.model() for point in points}
    z = {mass: lf.significance(model, calculator="asymptotic").z for mass, model in models.items()}
    assert 2.5 < z[EXCESS_MASS] == max(z.values()) < 3.0
    lightest, heaviest = (lf.limit(models[f(models)], calculator="asymptotic").observed for f in (min, max))
    assert lightest < 1 < heaviest
    table = read_cross_sections(tmp_path / "cross_sections.csv", ["mass"])
    assert table.at({"mass": 1000})[0] == approx(1.8)
