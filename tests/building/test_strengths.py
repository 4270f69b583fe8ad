"""Strengths, tables of coefficients, interpolated templates and unfolding."""

import runpy
import shutil

import numpy as np
import pytest

import limitflow as lf
from limitflow.building.build import build_study
from limitflow.workflow.analysis import read_analysis
from tests.conftest import ROOT


def built(folder, *text, **sections):
    return lf.load(folder.build(*text, **sections).regions[0].background)


def rates(model, **values):
    return model.rates(
        np.array([values.get(name, start) for name, start in zip(model.names, model.start, strict=True)])
    )


def test_a_strength_is_a_formula_of_declared_names(folder, plain):
    folder.write(plain)
    model = built(folder, "poi: c\nparameters: {c: 0}", signal="{sig: {strength: 1 + 2*c + c**2}}")
    assert rates(model, c=2) == pytest.approx([59, 66, 56, 19])
    with pytest.raises(lf.InputError, match="'d' is not declared"):
        folder.config("poi: c", signal="{sig: {strength: c * d}}")


def test_two_pois_without_strengths_are_refused(folder):
    with pytest.raises(lf.InputError, match="Give each signal a `strength`"):
        folder.config("poi: [a, b]", signal="[ggF, VBF]")


def test_a_table_gives_each_bin_its_polynomial(folder, plain):
    folder.write(plain)
    (folder.path / "eft.csv").write_text("bin,a,B,a*B\n2,1,0,0\n1,0,0,0\n3,0,1,0\n4,1,1,1\n")
    text = "poi: [a, B]\nparameters: {a: 0, B: 0}"
    model = built(folder, text, signal="{sig: {coefficients: eft.csv}}")
    assert rates(model, a=2, B=3) == pytest.approx([51, 42, 36, 22])
    for rows, words in (("1,0\n2,1", "one row for each bin"), ("1,0\n2,nan\n3,1\n4,1", "line 3")):
        (folder.path / "eft.csv").write_text(f"bin,a\n{rows}\n")
        with pytest.raises(lf.InputError, match=words):
            built(folder, text, signal="{sig: {coefficients: eft.csv}}")


def test_a_mass_is_measured_between_its_templates(folder):
    def peak(mass):
        return (1e4 * np.exp(-0.5 * ((np.arange(165.5, 180) - mass) / 4) ** 2)).tolist()

    templates = {f"top{mass}": peak(mass) for mass in (170, 172, 174, 176)}
    folder.write(templates | {"data": peak(172.7)})
    signal = "{top172: {interpolate: {m: {170: top170, 172: top172, 174: top174, 176: top176}}}}"
    model = built(folder, "poi: m", signal=signal, backgrounds="")
    assert lf.measure(model).pois["m"].value == pytest.approx(172.7, abs=0.01)


@pytest.mark.parametrize("regularisation", [0, 30])
def test_unfolding_is_penalised_least_squares(folder, regularisation):
    response, edges = 1e6 * np.array([[5, 1, 0], [1, 4, 1], [0, 1, 3], [0, 0, 1.0]]), np.arange(5.0)
    counts, truth = response @ [1.0, 1.002, 0.999], np.array([8e6, 7e6, 6e6])
    folder.write(
        {"sig": (response, edges, edges[:4]), "truth": truth.tolist(), "data": counts.round().tolist()}
    )
    signal = f"{{sig: {{unfold: {{truth: 'in.root:truth', regularisation: {regularisation}0}}}}}}"
    model = built(folder, "mc_statistics: false", signal=signal, backgrounds="")
    curvature = 10 * regularisation * np.array([1, -2, 1])
    matrix = response.T @ (response / counts[:, None]) + np.outer(curvature, curvature)
    found = lf.measure(model).pois.values()
    assert [own.value for own in found] == pytest.approx(np.linalg.solve(matrix, response.sum(0)), abs=1e-5)
    assert [own.error[1] for own in found] == pytest.approx(np.diag(np.linalg.inv(matrix)) ** 0.5, rel=3e-3)


@pytest.mark.parametrize(("name", "poi", "truth"), [("unfolding", "mu_20", 1.3), ("eft", "c3", 0)])
def test_the_simulated_examples_find_their_truth(tmp_path, name, poi, truth):
    for file in ("analysis.yaml", "simulate.py"):
        shutil.copy(ROOT / "examples" / name / file, tmp_path)
    runpy.run_path(str(tmp_path / "simulate.py"), run_name="__main__")
    study = build_study(read_analysis(tmp_path / "analysis.yaml").source, tmp_path)
    found = lf.fit(lf.load(study.regions[0].background)).parameters[poi]
    assert found.value == pytest.approx(truth, abs=2 * found.error)
    assert found.error < 0.15
