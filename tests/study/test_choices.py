"""--bounds, --start, --strength and --bands, and patterns of files."""

import json

import numpy as np
import pytest
from builders import counting, normsys
from pytest import approx
from scipy.stats import norm

import limitflow as lf
from limitflow.cli.main import run

WORKSPACE = counting(130, 100, 10, normsys("jes", 1.01, 0.99))


def test_bounds_and_starts_replace_the_models():
    model = lf.load(WORKSPACE, bounds={"j?s": (-0.01, 0.01)}, start={"mu": 2.5})
    assert model.start[model.poi] == 2.5
    assert lf.fit(model, fix={"mu": 0}).active_bounds == ("jes",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"jse": (0, 1)}}, "'jse' matches no parameter. Did you mean 'jes'"),
        ({"bounds": {"jes": (1, 0)}}, "no range"),
        ({"start": {"jes": 9}}, "jes"),
        ({"strength": {"signl": "mu"}}, "Did you mean 'signal'"),
        ({"strength": {"signal": "c"}}, "--poi"),
        ({"strength": {"signal": "c * d"}, "poi": "c"}, "'d'"),
    ],
)
def test_slips_are_named(options, message):
    with pytest.raises(lf.InputError, match=message):
        lf.load(WORKSPACE, **options)


def test_a_strength_takes_the_place_of_the_poi(tmp_path, capsys):
    (path := tmp_path / "model.json").write_text(json.dumps(WORKSPACE))
    options = ["--strength", "SR*/sig*=c**2", "--poi", "c", "--bounds", "c=0,9", "--calculator", "asymptotic"]
    assert run(["limit", str(path), *options, "--json"]) == 0
    plain = lf.limit(lf.load(WORKSPACE), calculator="asymptotic")
    assert json.loads(capsys.readouterr().out)["observed"] == approx(plain.observed**0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("bands", "levels"),
    [("sigma", norm.cdf([-2, -1, 0, 1, 2])), ("percent", [0.025, 0.16, 0.5, 0.84, 0.975])],
)
def test_bands_are_at_their_quantiles(bands, levels):
    expected = lf.limit(lf.load(counting(1e10, 1e10, 1e5), bands=bands), calculator="asymptotic").expected
    assert expected == approx(norm.ppf(levels) + norm.isf(0.05 * np.array(levels)), rel=1e-4)


def test_a_pattern_of_files_gives_a_point_for_each(tmp_path):
    for mass, signal in ((1000, 2), (200, 5), (450.5, 10)):
        lines = "bin a", "observation 130", "bin a a", "process s b", "process 0 1", f"rate {signal} 100"
        (tmp_path / f"card_{mass}.txt").write_text("\n".join(lines))
    points = lf.load_points(tmp_path / "card_{mass}.txt")
    assert [point.values["mass"] for point in points] == [200, 450.5, 1000]
    assert [lf.fit(point.model()).parameters["r"].value for point in points] == approx([6, 3, 15], rel=1e-4)
    with pytest.raises(lf.InputError, match="no file"):
        lf.load_points(tmp_path / "cards_{mass}.txt")
