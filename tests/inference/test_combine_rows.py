"""The limits that Combine's validation suite records for one-bin models, and direct integration of those."""

import csv

import numpy as np
import pytest
from builders import modifier, normsys, sample, workspace
from scipy import optimize, stats

import limitflow as lf

#: The names of the 30% log-normal uncertainties on the signal and on the background.
SYSTEMATICS = {
    "StatOnly": ("", ""),
    "Syst30B": ("", "b"),
    "Syst30S": ("s", ""),
    "Syst30C": ("c", "c"),
    "Syst30U": ("s", "b"),
}
#: Combine quotes 3.851 ± 0.008 here, but the integral that its toys estimate is 3.760.
UNDERSTATED_ERROR = ("counting-B5p5-Obs1-Syst30U.txt", "HybridNew")


def parts(card):
    _, background, observed, systematics = card.removesuffix(".txt").split("-")
    return int(observed[3:]), {"B0": 1e-6, "B5p5": 5.5}[background], SYSTEMATICS[systematics]


def model(card):
    observed, background, names = parts(card)
    on_signal, on_background = ([normsys(name, 1.3, 1 / 1.3)] if name else [] for name in names)
    samples = [
        sample("S", 1, modifier("mu", "normfactor"), *on_signal),
        sample("B", background, *on_background),
    ]
    return lf.load(workspace({"bin": (samples, observed)}))


def integrated(card, method):
    """CLs+b is the average of P(<= n). The tail of a flat prior's posterior is that over the efficiency."""
    observed, background, (signal_name, background_name) = parts(card)
    first, second = np.meshgrid(*[np.linspace(-5, 5, 41)] * 2)
    efficiency = 1.3 ** (first * bool(signal_name))
    backgrounds = background * 1.3 ** (
        (first if signal_name == background_name else second) * bool(background_name)
    )
    weights = stats.norm.pdf(first) * stats.norm.pdf(second) / (efficiency if method == "bayes" else 1)

    def tail(mu):
        return np.sum(weights * stats.poisson.cdf(observed, mu * efficiency + backgrounds))

    return optimize.brentq(lambda mu: tail(mu) / tail(0) - 0.05, 0, 50)


def rows(data, method, count):
    with (data / "combine_cards" / "limits_by_combine.csv").open() as lines:
        found = [
            (r["card"], float(r["limit"]), float(r["error"]))
            for r in csv.DictReader(lines)
            if r["method"] == method
        ]
    assert len(found) == count
    return found


def test_bayesian_rows(data):
    for card, limit, _ in rows(data, "BayesianSimple", 10):
        result = lf.limit(model(card), method="bayes", toys=250)
        assert result.observed == pytest.approx(limit, rel=0.01), card
        assert result.observed == pytest.approx(
            integrated(card, "bayes"), abs=3 * result.observed_error + 0.002
        ), card


def test_hybrid_rows(data):
    for card, limit, error in rows(data, "HybridNew", 10):
        result = lf.limit(model(card), method="hybrid")
        assert result.observed == pytest.approx(integrated(card, "hybrid"), abs=3 * result.observed_error), (
            card
        )
        if (card, "HybridNew") != UNDERSTATED_ERROR:
            assert result.observed == pytest.approx(limit, abs=3 * np.hypot(error, result.observed_error)), (
                card
            )


def test_frequentist_rows(data):
    for card, limit, error in rows(data, "Freq_HybridNew", 5):
        result = lf.limit(model(card), calculator="toys")
        assert result.observed == pytest.approx(limit, abs=3 * np.hypot(error, result.observed_error)), card


def test_feldman_cousins_rows(data):
    both = zip(
        rows(data, "ZeroB_Lower_FeldmanCousins", 3), rows(data, "ZeroB_FeldmanCousins", 3), strict=True
    )
    for (card, lower, error), (_, upper, _) in both:
        exact = lf.count("poisson", observed=parts(card)[0], method="feldman-cousins")
        assert (exact.lower, exact.upper) == pytest.approx((lower, upper), abs=0.01)
        result = lf.interval(model(card), method="feldman-cousins", cl=0.95)
        assert result.lower == pytest.approx(lower, abs=3 * np.hypot(error, result.lower_error)), card
        assert result.upper == pytest.approx(upper, abs=3 * np.hypot(0.01, result.upper_error)), card
