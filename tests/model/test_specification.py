"""Models that are built in Python, with what pyhf JSON cannot say."""

from math import log, sqrt

from pytest import approx

import limitflow as lf
from limitflow.model.constraints import NORMAL
from limitflow.model.modifiers import Normfactor
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification


def scaled(name, events, observed):
    return Channel(name, [Sample("signal", [events], [Normfactor(name)], is_signal=True)], [observed])


def test_the_background_only_hypothesis_need_not_be_zero():
    model = lf.load(Specification([scaled("k", 100.0, 130.0)], [Poi("k", background_only=1.0, nominal=1.2)]))
    result = lf.significance(model, calculator="asymptotic")
    assert result.z == approx(sqrt(2 * (130 * log(1.3) - 30)), rel=1e-5)
    assert result.expected_z == approx(sqrt(2 * (120 * log(1.2) - 20)), rel=1e-5)


def test_a_test_is_of_the_first_poi_with_the_others_profiled():
    channels = [scaled("a", 10.0, 25.0), scaled("b", 1.0, 400.0)]
    best = lf.fit(lf.load(Specification(channels, [Poi("b"), Poi("a")])))
    assert best.poi == "b"
    assert [best.parameters[name].value for name in "ab"] == approx([2.5, 400.0], rel=1e-4)


def test_a_free_factor_can_be_given_a_constraint():
    settings = {"k": Parameter(constraint=NORMAL, auxdata=[1.0], sigmas=[0.1])}
    model = lf.load(Specification([scaled("k", 100.0, 100.0)], [Poi("k")], settings))
    assert lf.fit(model).parameters["k"].error == approx(0.1 / sqrt(2), rel=1e-4)
    assert lf.fit(lf.load(lf.convert(model, to="limitflow").document)).twice_nll == lf.fit(model).twice_nll
