"""Global p-values of scans whose trials factors are known."""

import json
from pathlib import Path

import numpy as np
import pytest
from builders import counting, normsys
from scipy import stats

import limitflow as lf
from limitflow.cli.main import run

BACKGROUND = 1e6


def scan(signals, excess, *modifiers):
    background = np.full(len(excess), BACKGROUND)
    observed = background + 1000 * np.array(excess)
    return [lf.load(counting(observed, background, 1000 * signal, *modifiers)) for signal in signals]


def test_independent_bins_multiply_the_chances():
    result = lf.global_significance(scan(np.eye(10), [0, 0, 2.5, *[0] * 7]))
    assert result.local_z == pytest.approx(2.5, abs=0.002)
    assert result.global_p == pytest.approx(1 - stats.norm.cdf(2.5) ** 10, abs=3 * result.global_p_error)
    assert result.trials_factor == pytest.approx(result.global_p / result.local_p)


def test_copies_of_one_point_cost_nothing():
    result = lf.global_significance(
        scan([np.array([1.0, 0.0])] * 3, [1.5, -1.5], normsys("rate", 1.001, 0.999))
    )
    assert result.global_p == pytest.approx(result.local_p, abs=3 * result.global_p_error)
    assert result.upcrossings == 0


def test_upcrossings_follow_rices_formula():
    bins, masses, width = np.arange(40), np.linspace(8, 32, 49), 2.0
    peaks = np.exp(-0.5 * ((bins - masses[:, None]) / width) ** 2)
    result = lf.global_significance(scan(peaks, 2.6 * peaks[20] / np.linalg.norm(peaks[20])), toys=4000)
    assert result.upcrossings == pytest.approx(24 / (2 * np.pi * width * 2**0.5) * np.exp(-0.25), rel=0.04)
    assert result.gross_vitells_p == pytest.approx(result.global_p, abs=3 * result.global_p_error)


def test_an_excess_beyond_the_toys_gives_a_bound():
    result = lf.global_significance(scan(np.eye(3), [0, 6, 0]), toys=500)
    assert result.is_bound and result.global_p == 3 / 500
    assert 5 < result.gross_vitells_z < 6


def test_points_with_different_data_are_refused():
    with pytest.raises(lf.InputError, match="differ"):
        lf.global_significance([lf.load(counting(3, 3.0)), lf.load(counting(4, 3.0))])


def test_the_command(capsys):
    folder = Path(__file__).parents[2] / "workspaces"
    line = ["global-significance", str(folder / "background.json"), "-p", str(folder / "signals.json")]
    assert run([*line, "--toys", "500", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["most_significant"].startswith("mass_") and record["global_p"] > record["local_p"]


def test_one_point_with_few_events_has_no_trials_factor():
    result = lf.global_significance([lf.load(counting(3, 0.5))], toys=20_000)
    assert result.local_p == pytest.approx(stats.poisson.sf(2, 0.5), rel=0.12)
    assert result.trials_factor == pytest.approx(1, abs=0.2)


def test_events_without_any_background_are_an_error():
    with pytest.raises(lf.ComputationError, match="infinite"):
        lf.global_significance([lf.load(counting(3, 0.0))], toys=100)


def plane(height):
    """Peaks of width 1.5 on a grid of 10 by 10, in a histogram that reaches well beyond it."""
    x, y = np.mgrid[:18, :18].reshape(2, -1)
    places = np.mgrid[4:14, 4:14].reshape(2, -1).T
    peaks = np.exp(-0.5 * ((x - places[:, :1]) ** 2 + (y - places[:, 1:]) ** 2) / 1.5**2)
    return scan(peaks, height * peaks[44] / np.linalg.norm(peaks[44])), places, peaks


def test_the_euler_characteristic_of_a_plane(caplog):
    models, places, peaks = plane(3.0)
    units = peaks / np.linalg.norm(peaks, axis=1, keepdims=True)
    exact = np.mean((np.random.default_rng(0).normal(size=(40_000, 324)) @ units.T).max(axis=1) > 3.0)
    result = lf.global_significance(models, coordinates=places, toys=2000)
    assert result.global_p == pytest.approx(exact, abs=3 * result.global_p_error)
    assert result.gross_vitells_p == pytest.approx(exact, rel=0.1)
    assert result.upcrossings is None and not caplog.records
    lf.global_significance(models, toys=10)
    assert "do not lie along a line" in caplog.text


def test_coordinates_order_a_line_and_three_axes_have_no_formula():
    models, order = scan(np.eye(8) + np.eye(8, k=1), [0, 0, 2.5, *[0] * 5]), [3, 0, 6, 1, 7, 4, 2, 5]
    line = lf.global_significance(models, toys=200)
    curve = lf.global_significance(
        [models[i] for i in order], coordinates=[(i, i**2) for i in order], toys=200
    )
    assert curve.upcrossings == line.upcrossings
    cube = lf.global_significance(models, coordinates=np.mgrid[:2, :2, :2].reshape(3, -1).T, toys=200)
    assert cube.gross_vitells_p is None and cube.global_p == line.global_p


def test_a_coarse_grid_has_a_trial_for_each_point():
    places = np.mgrid[:4, :4].reshape(2, -1).T * [100, 1] ** np.array([1, 2])
    result = lf.global_significance(scan(np.eye(16), [5, *[0] * 15]), coordinates=places, toys=300)
    assert result.gross_vitells_p == pytest.approx(16 * result.local_p, rel=0.01)
