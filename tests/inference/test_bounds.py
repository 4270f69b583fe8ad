"""Bounds that nobody wrote stop nothing, and results name those that did."""

from pathlib import Path

import numpy as np
import pytest
from builders import counting, modifier, normsys, sample, workspace
from scipy.special import kl_div

import limitflow as lf
from limitflow.engine import Minima
from limitflow.inference.fitting import BestFit

CASES = Path(__file__).parent.parent / "cases"


def controlled(kind="normfactor", bounds=None):
    """A background that needs a factor of 15 in both channels."""
    factor = modifier("k", kind)
    signal = sample("signal", 10, modifier("mu", "normfactor"))
    channels = {"CR": ([sample("top", 20, factor)], 300), "SR": ([signal, sample("top", 4, factor)], 60)}
    return lf.load(workspace(channels, [{"name": "k", "bounds": [bounds]}] if bounds else []))


@pytest.mark.parametrize("kind", ["normfactor", "shapefactor"])
def test_a_factor_passes_ten(kind):
    best = lf.fit(controlled(kind))
    assert sorted(best.values) == pytest.approx([0, 15], abs=1e-3)
    assert best.active_bounds == ()


@pytest.mark.parametrize("kind", ["staterror", "shapesys"])
def test_a_per_bin_factor_passes_ten(kind):
    best = lf.fit(lf.load(counting([30, 5], [1.0, 5.0], [0.0, 1.0], modifier("mc", kind, [20.0, 0.5]))))
    assert best.parameters["mc[0]"].value > 25


@pytest.mark.parametrize(
    "compute",
    [
        *(
            lf.fit,
            lf.scan,
            lf.cls,
            lf.cls_curve,
            lf.limit,
            lf.significance,
            lf.interval,
            lf.region,
            lf.verify,
        ),
        *(lf.gof, lf.impacts, lf.pulls, lf.correlations, lf.yields, lf.findings, lf.injection),
        *(lf.toy_distributions, lf.coverage, lambda model: lf.ensemble(model, toys=20)),
        lambda model: lf.limit(model, method="bayes", toys=200, precision=0.2),
    ],
)
def test_every_result_names_a_written_bound_that_shaped_it(compute):
    capped = compute(controlled(bounds=[0, 12]))
    assert capped.to_dict()["active_bounds"] == ["k"]
    assert "depends on the bounds of k" in repr(capped)
    assert compute(controlled(bounds=[0, 100])).to_dict()["active_bounds"] == []


def test_a_bayesian_limit_rests_on_no_implicit_bound():
    free, wide = (lf.limit(controlled(bounds=bounds), method="bayes") for bounds in (None, [0, 1000]))
    assert free.observed == pytest.approx(wide.observed, rel=0.02)


def test_a_scan_below_the_lower_bound_releases_it():
    scan = lf.scan(lf.load(counting(5, 10.0, 2.0)), ranges=[(-4, 2)], points=7)
    assert scan.best == pytest.approx((-2.5,))
    assert scan.delta_twice_nll == pytest.approx(2 * kl_div(5, 10 + 2 * np.arange(-4, 3)), abs=1e-5)


def test_errors_on_a_bound_are_those_of_the_profile():
    model = lf.load(CASES / "errors-at-a-wall.json")
    best = lf.fit(model, minos="mu").parameters["mu"]
    assert best.error == pytest.approx(best.minos[1], rel=0.05)
    # In the empty bin, -2 ln L rises by 1 with half an event.
    assert lf.yields(model).channels["SR"].postfit.distributions[0].error[2] == pytest.approx(0.5, rel=0.2)


def test_converged_is_false_away_from_a_minimum():
    best = lf.fit(lf.load(counting(12, 10.0, 2.0, normsys("b", 1.2, 0.8))))
    elsewhere = best.values + 0.3
    assert best.converged
    assert not BestFit(
        best.model, best.box, Minima.known(elsewhere, best.model.deviance(elsewhere)[0]), {}
    ).converged
