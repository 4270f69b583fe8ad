"""The kernels against their twin in plain NumPy, for every kind of constraint."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders import differences, hessian_of, random_workspace, wild_workspace
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import limitflow as lf
from limitflow.engine.reference import reference_rates, reference_twice_nll
from limitflow.model.constraints import BIFURCATED, CONSTRAINTS
from limitflow.model.specification import Parameter

each_constraint = pytest.mark.parametrize("kind", CONSTRAINTS.values(), ids=lambda kind: type(kind).__name__)


def with_constraint(kind):
    """A model whose factor `top_norm` has this constraint, around 1.1."""
    specification, width = lf.load(random_workspace(1)).specification, 30.0 if kind.is_count else 0.2
    auxdata = kind.asimov(np.array([1.1]), np.array([width]))
    asymmetry = [1.7] if kind is BIFURCATED else None
    settings = Parameter(constraint=kind, auxdata=auxdata, asymmetry=asymmetry, **{kind.width_key: [width]})
    return lf.load(replace(specification, parameters={**specification.parameters, "top_norm": settings}))


@given(st.integers(0, 2**32), st.sampled_from([random_workspace, wild_workspace]))
def test_the_kernels_agree_with_their_twin(seed, builder):
    model, rng = lf.load(builder(seed)), np.random.default_rng(seed)
    theta = np.where(
        model.start == 0, rng.normal(size=model.start.size), rng.uniform(0.5, 2, model.start.size)
    )
    rates = reference_rates(model.layout, theta)
    assert model.rates(theta) == pytest.approx(rates, rel=1e-10, abs=1e-12)
    if rates.min() > 0:
        assert model.twice_nll(theta) == pytest.approx(reference_twice_nll(model.layout, theta, model.data))


@each_constraint
def test_a_constraint_has_the_value_and_the_derivatives_of_its_definition(kind):
    model = with_constraint(kind)
    theta = model.start + 0.3

    def defined(theta):
        return reference_twice_nll(model.layout, theta, model.data)

    assert model.constraints.codes[model.index("top_norm")] == kind.code
    assert model.twice_nll(theta) == pytest.approx(defined(theta), rel=1e-12)
    assert model.gradient(theta) == pytest.approx(differences(defined, theta), abs=1e-5)
    assert hessian_of(model, theta) == pytest.approx(differences(model.gradient, theta), abs=1e-4, rel=1e-6)


@each_constraint
def test_the_prior_of_a_constraint_is_its_likelihood(kind):
    model = with_constraint(kind)
    own = [model.index("top_norm")]
    kind = kind.with_asymmetry(model.constraints.asymmetry[own])
    auxdata, width = model.constraints.auxdata[own], model.constraints.width[own]
    levels = np.linspace(0.0, 1.0, 20_001)[1:-1]
    thetas = kind.prior_quantile(levels, auxdata, width)
    assert kind.prior_cdf(thetas, auxdata, width) == pytest.approx(levels)
    assert thetas.std() == pytest.approx(kind.prior_sigma(auxdata, width)[0], rel=0.01)
    likelihood = np.exp(-0.5 * kind.twice_nll(thetas, np.full(thetas.size, auxdata), width))
    assert stats.variation((np.gradient(levels, thetas) / likelihood)[500:-500]) < 1e-4


UNCOMPILED = """
import sys
from pathlib import Path

import limitflow as lf
from builders import random_workspace, wild_workspace
from random_cards import random_card

models = [lf.load(workspace) for workspace in (random_workspace(1), *map(wild_workspace, range(8)))]
for seed in range(3):
    models.append(lf.load(random_card(seed, Path(sys.argv[1]))[0], mass=125))
for model in models:
    best = lf.fit(model)
    print(best.twice_nll, best.parameters[best.poi].error or 0.0)
"""


def test_the_kernels_run_as_python_where_every_index_is_checked(tmp_path):
    def numbers(**environment):
        folder = Path(__file__).parents[1]
        done = subprocess.run(
            [sys.executable, "-c", UNCOMPILED, tmp_path],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return list(map(float, done.stdout.split()))

    assert numbers(NUMBA_DISABLE_JIT="1") == pytest.approx(numbers(), rel=1e-3)
