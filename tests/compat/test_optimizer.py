"""Unchanged pyhf code on the engine, against pyhf's own optimisers."""

import gc
import pickle
import weakref

import numpy as np
import pyhf
import pytest
from builders import random_workspace
from pyhf.infer import hypotest, mle
from pyhf.infer.intervals.upper_limits import upper_limit

import limitflow as lf


@pytest.fixture(autouse=True)
def restore_backend():
    yield
    pyhf.set_backend("numpy")


def both(call, reference=None):
    """Return the outcome with the engine, and with pyhf's optimiser at a tight tolerance."""
    outcomes = []
    for optimizer in (lf.pyhf_optimizer(), reference or pyhf.optimize.scipy_optimizer(tolerance=1e-11)):
        pyhf.set_backend("numpy", optimizer)
        outcomes.append(call())
    return outcomes


def build(seed=3, **options):
    workspace = pyhf.Workspace(random_workspace(seed))
    model = workspace.model(**options)
    return workspace.data(model), model


def simple(observed=(51, 48), **options):
    spec = pyhf.simplemodels.uncorrelated_background([12.0, 11.0], [50.0, 52.0], [3.0, 7.0]).spec
    model = pyhf.Model(spec, **options)
    return [*observed, *model.config.auxdata], model


@pytest.mark.parametrize("seed", [0, 3])
def test_fits(seed, caplog):
    data, model = build(seed)
    for call in (
        lambda: mle.fit(data, model, return_fitted_val=True),
        lambda: mle.fixed_poi_fit(2.0, data, model, return_fitted_val=True),
    ):
        (ours, minimum), (theirs, reference) = both(call)
        assert ours == pytest.approx(theirs, abs=2e-3)
        assert minimum == pytest.approx(reference, abs=1e-5)
        assert minimum == pytest.approx(mle.twice_nll(ours, data, model)[0], abs=1e-8)
    assert "own optimiser" not in caplog.text


def test_starts_bounds_fixed_parameters_and_auxiliary_data_are_honoured():
    data, model = simple((90, 95))
    data[-1] *= 1.2
    options = [0.3, 0.9, 1.0], [(0, 0.5), (1e-10, 10), (1e-10, 1.25)], [False, True, False]
    ours, theirs = both(lambda: mle.fit(data, model, *options))
    assert ours.tolist() == [0.5, 0.9, 1.25]
    assert ours == pytest.approx(theirs, abs=1e-6)
    assert options[0] == [0.3, 0.9, 1.0]


def test_every_return_option():
    data, model = simple((70, 65))
    bounds = [(-100, 100), (0.1, 10), (0.1, 10)]  # Minuit's errors are distorted near a bound
    names = ("return_uncertainties", "return_correlations", "return_fitted_val", "return_result_obj")
    ours, theirs = both(
        lambda: mle.fit(data, model, None, bounds, [False, True, False], **dict.fromkeys(names, True)),
        pyhf.optimize.minuit_optimizer(tolerance=1e-5),
    )
    for mine, reference in zip(ours[:3], theirs[:3], strict=True):
        assert np.shape(mine) == np.shape(reference)
        assert mine == pytest.approx(reference, abs=2e-3)
    assert ours[3].success
    for key in ("x", "fun", "unc", "corr", "hess_inv"):
        assert getattr(ours[3], key) == pytest.approx(np.array(theirs[3][key]), abs=2e-3)
    errors = [result.minuit.minos("mu").merrors["mu"] for result in (ours[3], theirs[3])]
    assert (errors[0].lower, errors[0].upper) == pytest.approx((errors[1].lower, errors[1].upper), rel=0.01)


@pytest.mark.parametrize("test_stat", ["qtilde", "q0"])
def test_hypotest(test_stat):
    data, model = build()
    mu = 0.0 if test_stat == "q0" else 2.0
    ours, theirs = both(lambda: hypotest(mu, data, model, test_stat=test_stat, return_expected_set=True))
    assert np.hstack(ours) == pytest.approx(np.hstack(theirs), rel=1e-3)


def test_upper_limit():
    data, model = simple()
    ours, theirs = both(lambda: upper_limit(data, model))
    assert np.hstack(ours) == pytest.approx(np.hstack(theirs), rel=1e-3)


def test_cls_at_the_bound_is_one_for_any_deficit():
    pyhf.set_backend("numpy", lf.pyhf_optimizer())
    data, model = build()
    for scale in np.linspace(0.3, 0.8, 12):
        fewer = [*np.floor(np.multiply(data[: model.config.nmaindata], scale)), *model.config.auxdata]
        assert hypotest(0.0, fewer, model) == pytest.approx(1.0)


def test_toys():
    data, model = simple()

    def distributions():
        np.random.seed(1)  # noqa: NPY002, since pyhf draws from the global generator
        calculator = pyhf.infer.calculators.ToyCalculator(data, model, ntoys=40, track_progress=False)
        return np.concatenate([toys.samples for toys in calculator.distributions(1.0)])

    ours, theirs = both(distributions)
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"modifier_settings": {"normsys": {"interpcode": "code1"}}}, "interpolation code"),
        ({"clip_sample_data": 0.0}, "clips"),
        ({"clip_bin_data": 0.0}, "clips"),
    ],
)
def test_inexact_models_go_to_pyhf_with_one_notice(options, reason, caplog):
    data, model = build(**options)
    ours, theirs = both(lambda: [mle.fit(data, model) for _ in range(2)], pyhf.optimize.scipy_optimizer())
    assert np.array_equal(ours, theirs)
    (notice,) = (record.message for record in caplog.records if record.name == "limitflow")
    assert reason in notice


def test_custom_modifiers_and_objectives_go_to_pyhf(caplog):
    builder, applier = pyhf.modifiers.histfactory_set["normfactor"]

    class Squared(applier):
        def apply(self, pars):
            return super().apply(pars) ** 2

    data, plain = simple((80, 85))
    _, squared = simple(modifier_set=pyhf.modifiers.histfactory_set | {"normfactor": (builder, Squared)})
    optimizer = lf.pyhf_optimizer()
    pyhf.set_backend("numpy", optimizer)
    assert mle.fit(data, squared, return_uncertainties=True)[0, 0] ** 2 == pytest.approx(
        mle.fit(data, plain)[0], 0.01
    )
    assert "custom modifier 'normfactor'" in caplog.text
    own = optimizer.minimize(lambda pars, *_: [((pars - 2) ** 2).sum()], data, plain, [1] * 3, [(0, 5)] * 3)
    assert own == pytest.approx([2] * 3, abs=1e-4)


def test_a_model_that_changes_is_never_fitted_as_it_was(caplog):
    pyhf.set_backend("numpy", lf.pyhf_optimizer())
    data, model = simple((80, 85))
    before = mle.fit(data, model)[0]
    model.main_model.nominal_rates[0, model.config.samples.index("signal")] *= 2
    assert mle.fit(data, model)[0] == pytest.approx(before / 2, rel=1e-3)

    data, model = simple((80, 85))
    model.spec["channels"][0]["samples"][0]["data"] = [1.0, 1.0]
    assert mle.fit(data, model)[0] == pytest.approx(before, rel=1e-3)
    assert "not the one that its specification describes" in caplog.text


def test_models_are_not_kept_alive_and_the_optimiser_pickles():
    pyhf.set_backend("numpy", optimizer := lf.pyhf_optimizer())
    data, model = simple()
    mle.fit(data, model)
    assert pickle.loads(pickle.dumps(optimizer)).name == "limitflow"
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_failures_are_pyhfs_exceptions():
    pyhf.set_backend("numpy", lf.pyhf_optimizer())
    data, model = simple()
    with pytest.raises(pyhf.exceptions.InvalidPdfData):
        mle.fit(data[:2], model)
    with pytest.raises(pyhf.exceptions.Unsupported):
        mle.fit(data, model, tolerence=1)
    with pytest.raises(pyhf.exceptions.FailedMinimization):
        mle.fit([np.nan, *data[1:]], model)


def narrow_constraints(model):
    model.constraint_model.constraints_gaussian.sigmas = (
        0.3 * model.constraint_model.constraints_gaussian.sigmas
    )


def swap_interpolator(model):
    applier = model.main_model.modifiers_appliers["histosys"]
    applier.interpolator = pyhf.interpolators.code0(applier._histosys_histoset)


def shift_templates(model):
    model.main_model.modifiers_appliers["histosys"].interpolator.S *= 2


@pytest.mark.parametrize("change", [narrow_constraints, swap_interpolator, shift_templates])
def test_a_model_that_a_script_changes_is_fitted_as_it_then_is(change):
    pyhf.set_backend("numpy", lf.pyhf_optimizer())
    data, model = build()
    before = mle.fit(data, model, return_fitted_val=True)[1]
    change(model)
    theta, value = mle.fit(data, model, return_fitted_val=True)
    assert value == pytest.approx(mle.twice_nll(theta, data, model)[0], abs=1e-6)
    assert abs(value - before) > 1e-3
