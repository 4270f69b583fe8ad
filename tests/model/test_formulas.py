"""The language of formulas, against Python's own arithmetic."""

import math

import numpy as np
import pytest
from builders import differences, hessian_of
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import limitflow as lf
from limitflow.formats.root.formulas import to_root
from limitflow.model.modifiers import Normfactor
from limitflow.model.specification import Channel, Parameter, Poi, Sample, Specification

A, B = 0.7, 1.9


def model_of(formula, observed=10.0, **settings):
    """One bin, whose rate is 100 + a + b + 10 times the formula."""
    samples = [Sample(name, [size], [Normfactor(name)]) for name, size in (("a", 1), ("b", 1), ("f", 10))]
    parameters = {name: Parameter(inits=[start], bounds=[[-5, 5]]) for name, start in (("a", A), ("b", B))}
    channel = Channel("SR", [*samples, Sample("rest", [100.0])], [observed])
    return lf.load(
        Specification([channel], [Poi("a")], parameters | settings | {"f": Parameter(formula=formula)})
    )


def value_of(formula):
    model = model_of(formula)
    return (model.rates(model.start)[0] - 100 - A - B) / 10


VALUES = {
    "-a**2 + 2**-b": -(A**2) + 2**-B,
    "b^a^2": B ** (A**2),
    "a - b - 1 / a / b": A - B - 1 / A / B,
    "sqrt(b) * exp(a) + log(b) - erf(a)": math.sqrt(B) * math.exp(A) + math.log(B) - math.erf(A),
    "TMath::Power(b, a) + TMath::Abs(a - b)": B**A + B - A,
    "min(a, b, 1) + max(a, b)": A + B,
    "sin(a) + cos(b) * tan(a) + atan2(a, b)": math.sin(A) + math.cos(B) * math.tan(A) + math.atan2(A, B),
    "asin(a) + acos(a) * atan(b)": math.asin(A) + math.acos(A) * math.atan(B),
    "a < 1 < b": 1,
    "(a > 1 or b > 1) and not a == b": 1,
    "(a > 1 || b > 1) && !(a != b)": 0,
    "a if a > b else b * b": B * B,
    "a < b ? a * b : log(-a)": A * B,
    "1.5e-1 * a + .5": 0.15 * A + 0.5,
}


@pytest.mark.parametrize(("formula", "value"), VALUES.items())
def test_values_and_derivatives(formula, value):
    model = model_of(formula)
    assert value_of(formula) == approx(value, abs=1e-12)
    assert value_of(to_root(formula, {"a": "a", "b": "b"})) == approx(value, abs=1e-12)
    assert model.gradient(model.start) == approx(differences(model.twice_nll, model.start), abs=1e-5)
    assert hessian_of(model, model.start) == approx(differences(model.gradient, model.start), abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + c", "'c'"),
        ("log(a - b)", "'f': its formula is undefined at the start"),
        ("a +", "'f'"),
        ("sqr(a)", "Did you mean 'sqrt'"),
        ("2 * f", "depend on themselves"),
        ("__import__('os').getpid()", "'f'"),
        ("(" * 5000 + "a" + ")" * 5000, "nest"),
        ("-" * 5000 + "a", "nest"),
    ],
    ids=lambda text: text[:20],
)
def test_faulty_formulas_are_named(formula, message):
    with pytest.raises(lf.InputError, match=message):
        model_of(formula)


@given(st.lists(st.sampled_from([*"ab+-*/^(),?:<!.1 ", "if", "else", "max", "exp", "@0", "1e999", "`"])))
def test_any_text_gives_a_number_or_a_clear_error(words):
    try:
        assert np.isfinite(value_of("".join(words) or " "))
    except lf.InputError as error:
        assert "'f'" in str(error) or "rate" in str(error)


@pytest.mark.parametrize(("formula", "best"), [("a*a", 2.0), ("a*a + a*a*a*a / 4", 8**0.5 - 2)])
def test_a_fit_leaves_a_stationary_start(formula, best):
    samples = [Sample("signal", [10.0], [Normfactor("f")]), Sample("rest", [100.0])]
    settings = {"f": Parameter(formula=formula), "a": Parameter(inits=[0.0])}
    count = 140.0 if formula == "a*a" else 110.0
    model = lf.load(Specification([Channel("SR", samples, [count])], [Poi("a")], settings))
    found = lf.fit(model).parameters["a"].value
    assert abs(found) == approx(best if formula == "a*a" else best**0.5, rel=1e-3)


def test_the_mirror_minimum_of_a_quadratic_is_found():
    formulas = {"f": "1 + 39.54*c + 245.32*c**2", "g": "1 + 2*c"}
    truth = {"f": 1 - 39.54 * 0.17 + 245.32 * 0.17**2, "g": 1 - 2 * 0.17}
    channels = [
        Channel(
            name,
            [Sample("signal", [size], [Normfactor(name)]), Sample("rest", [size])],
            [size * (1 + truth[name])],
        )
        for name, size in (("f", 1e4), ("g", 100.0))
    ]
    settings = {name: Parameter(formula=text) for name, text in formulas.items()} | {
        "c": Parameter(inits=[0.0])
    }
    best = lf.fit(lf.load(Specification(channels, [Poi("c")], settings)))
    assert best.parameters["c"].value == approx(-0.17, abs=1e-5)
