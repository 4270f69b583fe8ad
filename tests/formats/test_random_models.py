"""Random datacards and XML models against the real programs, and through each way of storing them.

`recorded.json` holds what Combine 10.6 and ROOT 6.40 gave for -2 ln L at `random_points`, less its value at
the start.
"""

import csv
import json
from pathlib import Path

import numpy as np
import pyhf
import pytest
from builders import differences, hessian_of
from random_cards import random_card, random_points
from random_xml import random_xml

import limitflow as lf
from limitflow.engine import Search, minimise
from limitflow.engine.reference import reference_twice_nll

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())
CASES = Path(__file__).parents[1] / "cases" / "root"
each_kind = pytest.mark.parametrize("kind", ["datacard", "xml"])


@pytest.fixture
def model(kind, seed, tmp_path):
    if kind == "xml":
        return lf.load(random_xml(seed, tmp_path))
    card, maps = random_card(seed, tmp_path)
    return lf.load(card, mass=125, map=maps)


def profile(model):
    poi, best = model.names[model.poi], lf.fit(model)
    return [
        best.parameters[poi].value,
        *(lf.fit(model, fix={poi: mu}).twice_nll - best.twice_nll for mu in (0, 2)),
    ]


@each_kind
@pytest.mark.parametrize("seed", range(30))
def test_the_likelihood_is_that_of_the_real_program(model, kind, seed):
    values = model.deviance(random_points(model, seed))
    assert values[1:] - values[0] == pytest.approx(RECORDED[kind][seed], rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("row", [*csv.DictReader((CASES / "answers.csv").read_text().splitlines())])
def test_the_cases_are_fitted_as_in_root(row):
    wanted = [float(row[key]) for key in ("mu_hat", "rise_at_0", "rise_at_2")]
    assert profile(lf.load(CASES / row["model"])) == pytest.approx(wanted, abs=1e-3)


@each_kind
@pytest.mark.parametrize("seed", range(12))
def test_the_kernels_have_the_value_and_the_derivatives_of_their_twin(model, seed):
    theta = random_points(model, seed)[1]
    assert model.twice_nll(theta) == pytest.approx(reference_twice_nll(model.layout, theta, model.data))
    assert model.gradient(theta) == pytest.approx(differences(model.twice_nll, theta, 1e-6), 1e-5, 1e-4)
    assert hessian_of(model, theta) == pytest.approx(differences(model.gradient, theta, 1e-6), 1e-5, 1e-4)
    assert lf.verify(model).agrees


@each_kind
@pytest.mark.parametrize("seed", [*range(6), 301, 410, 420, 494])
def test_no_random_start_finds_a_lower_minimum(model, seed):
    others = minimise(model, model.data, random_points(model, seed, 30), model.box, search=Search.NEAREST)
    assert lf.fit(model).deviance < others.deviance.min() + 1e-3
    assert lf.limit(model, calculator="asymptotic").observed > 0


@each_kind
@pytest.mark.parametrize("seed", range(12))
def test_our_json_holds_the_model_and_pyhf_never_misreads_it(model, seed):
    document = json.loads(json.dumps(lf.convert(model, to="limitflow").document))
    again, points = lf.load(document), random_points(model, seed)
    assert again.names == model.names
    assert np.array_equal(again.box, model.box)
    assert np.array_equal(again.layout.is_signal, model.layout.is_signal)
    assert again.deviance(points) == pytest.approx(model.deviance(points), rel=1e-12)
    if document["version"] != "1.0.0":
        with pytest.raises((pyhf.exceptions.SchemaNotFound, pyhf.exceptions.InvalidSpecification)):
            pyhf.Workspace(document)


@each_kind
@pytest.mark.parametrize("seed", range(10, 20))
def test_hs3_holds_the_model(model):
    assert profile(lf.load(lf.convert(model, to="hs3").document)) == pytest.approx(profile(model), abs=2e-3)
