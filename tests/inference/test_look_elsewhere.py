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
