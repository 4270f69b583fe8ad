"""One-sided constructions, bracketing and regions in three parameters, against closed forms."""

import numpy as np
import pytest
from builders import counting, gaussian_signals, normsys, on_off
from scipy import optimize, stats

import limitflow as lf
from limitflow.present.canvas import save
from limitflow.present.draw import draw


def poisson_ends(n, below, above):
    return stats.gamma.ppf(below, n), stats.gamma.isf(above, n + 1)


@pytest.mark.parametrize(("n", "b"), [(9, 2.0), (3, 2.0), (120, 50.0)])
@pytest.mark.parametrize("tails", [(0.16, 0.16), (0.01, 0.09)])
def test_neymans_interval_of_a_count(n, b, tails):
    result = lf.interval(lf.load(counting(n, b)), method="neyman", tails=tails)
    lower, upper = np.maximum(np.array(poisson_ends(n, *tails)) - b, 0)
    assert result.lower == pytest.approx(lower, abs=3 * result.lower_error + 1e-9)
    assert result.upper == pytest.approx(upper, abs=3 * result.upper_error)
    assert result.cl == pytest.approx(1 - sum(tails))


def test_no_event_gives_a_short_interval_or_an_empty_one(caplog):
    short = lf.interval(lf.load(counting(0, 2.5)), method="neyman", tails=(0, 0.05))
    assert (short.lower, short.upper) == (0, pytest.approx(0.496, abs=3 * short.upper_error))
    empty = lf.interval(lf.load(counting(0, 4.0)), method="neyman", tails=(0, 0.1))
    assert (empty.pieces, empty.upper) == ([], 0) and "empty" in caplog.text and "empty" in repr(empty)


def test_a_lower_limit():
    result = lf.interval(lf.load(counting(12, 3.0)), method="lower", cl=0.95)
    assert result.lower == pytest.approx(poisson_ends(12, 0.05, 0.5)[0] - 3, abs=3 * result.lower_error)
    assert result.upper is None and result == type(result).from_dict(result.to_dict())


@pytest.mark.parametrize("method", ["neyman", "lower"])
def test_they_cover_with_a_nuisance_parameter(method):
    options = {"cl": 0.8, "mus": [5], "true": {"b": 4}, "toys": 200, "inner_toys": 500}
    (point,) = lf.coverage(on_off(9, 4, 1), method=method, **options).points
    assert 0.8 - 2.5 * point.error < point.coverage < 0.95


def bracketed(n, **options):
    return lf.bracket(
        lf.load(counting(n, 10, 1, normsys("rate", 1.3, 0.8)), fix={"rate": 0}), vary="rate", **options
    )


def test_bracketing_a_background_that_the_fit_ignores():
    result, (lower, upper) = bracketed(30), poisson_ends(30, 0.15865, 0.15865)
    assert result.lower == pytest.approx(lower - 13, abs=3 * result.lower_error)
    assert result.upper == pytest.approx(upper - 8, abs=3 * result.upper_error)
    assert result.fitted_only == pytest.approx((lower - 10, upper - 10), abs=3 * result.upper_error)
    assert result.systematic == pytest.approx((-3, 2), abs=1e-3)


def test_the_bracket_covers_in_each_configuration():
    counts = np.arange(6, 40)
    results = [bracketed(n, toys=500) for n in counts]
    holds = np.array([own.lower <= 10 <= own.upper and not own.is_empty for own in results])
    assert min(stats.poisson.pmf(counts, 10 + b) @ holds for b in (8, 10, 13)) >= 0.6827


RESPONSE = np.array([[1, 0.8, 0], [0, 1, 0.5], [0.2, 0, 2]])


@pytest.mark.parametrize(("method", "tolerance"), [("likelihood", 0.005), ("feldman-cousins", 0.04)])
def test_an_ellipsoid_and_its_projections(method, tolerance, drawings, tmp_path):
    names, centre, covariance = (
        ("mu", "mu1", "mu2"),
        np.array([1, 2, 3]),
        np.linalg.inv(RESPONSE.T @ RESPONSE),
    )
    result = lf.region(gaussian_signals(RESPONSE, RESPONSE @ centre), *names, cl=0.9, method=method)
    assert result.upper - centre == pytest.approx(np.sqrt(6.251 * np.diag(covariance)), rel=tolerance)
    for projection in result.projections:
        pair = [names.index(name) for name in projection.names]
        offsets = np.vstack(projection.contours) - centre[pair]
        radii = np.sqrt(np.sum(offsets @ np.linalg.inv(covariance[np.ix_(pair, pair)]) * offsets, axis=1))
        assert radii == pytest.approx(6.251**0.5, rel=tolerance)
    save(draw(result), tmp_path / "region.png")
    assert drawings[0].shows(result.projections[2].contours[0][:3])


def test_a_region_in_the_corner_of_three_bounds():
    result = lf.region(
        gaussian_signals(np.eye(3), [0, 0, 0], 0), "mu", "mu1", "mu2", cl=0.9, method="feldman-cousins"
    )
    noise = np.random.default_rng(0).normal(size=(40_000, 3))

    def p_value(truth):
        return np.mean(
            np.sum(noise**2 - np.minimum(noise + truth, 0) ** 2, axis=1) >= np.sum(np.square(truth))
        )

    exact = max(
        optimize.brentq(lambda mu, x=x: p_value([mu, x, x]) - 0.1, 0.5, 4) for x in (0, 0.2, 0.4, 0.6, 0.8)
    )
    assert result.lower == (0, 0, 0) and result.upper == pytest.approx([exact] * 3, rel=0.04)


def test_the_region_of_a_function_of_three_parameters():
    result = lf.likelihood_region(
        lambda x, y, z: x**2 + (y - x) ** 2 + 4 * z**2, dict.fromkeys("xyz", 1.0), cl=0.9
    )
    assert result.upper == pytest.approx(6.251**0.5 * np.array([1, 2**0.5, 0.5]), rel=0.01)
    x, z = np.transpose(result.projections[1].contours[0])
    assert x**2 + 4 * z**2 == pytest.approx(6.251, rel=0.02)
