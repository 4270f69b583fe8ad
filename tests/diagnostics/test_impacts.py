from math import hypot, sqrt

import numpy as np
import pytest
from builders import counting, modifier, normsys, random_workspace, sample, workspace
from pytest import approx

import limitflow as lf


def released(document):
    document["measurements"][0]["config"]["parameters"].append({"name": "mu", "bounds": [[-50, 50]]})
    return document


def test_a_counting_experiment_has_its_closed_forms():
    """The POI absorbs the count, so mu = (n - b) / s whatever is done to b."""
    result = lf.impacts(lf.load(counting(120, 100, 10, normsys("rate", 1.2, 0.9))))
    impact = result.impacts["rate"]
    assert (impact.up, impact.down, impact.prefit_up, impact.prefit_down) == approx((-2, 1, -2, 1), abs=2e-3)
    assert impact["global"] == getattr(impact, "global") == approx(-1.5, abs=2e-3)
    assert result.statistical == approx(sqrt(120) / 10)
    assert hypot(result.statistical, result.systematic) == approx(result.error)
    assert result.groups == {"other systematics": approx(result.systematic)}


def test_the_poi_leaves_its_bound():
    result = lf.impacts(lf.load(counting(80, 100, 10, normsys("rate", 1.1, 0.9))))
    assert (result.value, result.impacts["rate"].up) == approx((-2, -1), abs=2e-3)


@pytest.mark.parametrize("seed", range(7))
def test_impacts_are_those_of_plain_fits(seed):
    document = released(random_workspace(seed, scale=300.0))
    model = lf.load(document)
    result, best = lf.impacts(model), lf.fit(model)
    parameters = model.layout.parameters
    assert not any(estimate.at_bound for estimate in best.parameters.values())

    def shift(model, **fix):
        return lf.fit(model, fix=fix).parameters["mu"].value - result.value

    close = {"abs": 2e-3 * result.error}
    for name, impact in result.impacts.items():
        index, estimate = model.index(name), best.parameters[name]
        assert impact.up == approx(shift(model, **{name: estimate.value + estimate.error}), **close)
        if impact.pull is not None:
            poisson = parameters.kinds[index] == "shapesys"
            sigma = sqrt(model.constraints.width[index]) if poisson else model.constraints.width[index]
            width = 1 / sigma if poisson else sigma
            assert impact.prefit_down == approx(shift(model, **{name: estimate.value - width}), **close)
            step = sigma * np.eye(model.data.size)[model.bins + index]
            up, down = shift(model.with_data(model.data + step)), shift(model.with_data(model.data - step))
            assert impact["global"] == approx((up - down) / 2, **close)


def test_groups_are_errors_of_fits_with_the_group_held(workspaces):
    model = lf.load(workspaces / "search.json")
    result, best = lf.impacts(model, groups={"mc": "stat_SR", "top": ["top_*"]}), lf.fit(model).parameters
    assert set(result.groups) == {"mc", "top", "luminosity", "other systematics"}
    held = lf.fit(model, fix={name: best[name].value for name in ("top_norm", "top_theory")})
    assert hypot(result.groups["top"], held.parameters["mu"].error) == approx(result.error, rel=1e-5)


def test_many_per_bin_parameters_and_a_cap_on_refits(caplog):
    bins = np.ones(450)
    model = lf.load(counting(110 * bins, 100 * bins, 10 * bins, modifier("mc", "staterror", list(5 * bins))))
    result = lf.impacts(model, refit=10)
    assert sum(impact.refitted for impact in result.impacts.values()) == 10
    assert "linear estimates" in caplog.text
    assert [impact.up for impact in result.impacts.values()] == approx(
        [result.impacts["mc[0]"].up] * 450, rel=0.05
    )
    assert (result.statistical, result.systematic) == approx((sqrt(110 / 450) / 10, 0.5 / sqrt(450)))


def test_degenerate_parameters_give_no_made_up_error():
    result = lf.impacts(lf.load(counting(120, 100, 10, modifier("norm", "normfactor"))))
    assert (result.error, result.statistical, result.groups) == (None, None, {"free factors": None})


def test_a_model_without_nuisances_or_events():
    assert lf.impacts(lf.load(counting(4, 1.0))).impacts == {}
    empty = lf.impacts(lf.load(counting(0, 2.0, 1.0, normsys("rate", 1.5, 0.5))))
    assert (empty.value, empty.error) == (approx(-2, abs=1e-3), approx(1, rel=0.2))  # the profile's is 1
    assert empty.impacts["rate"].prefit_up == approx(-1, abs=1e-2)


def test_another_factor_can_be_the_poi():
    channels = {
        "A": ([sample("a", 10, modifier("mu", "normfactor"))], 20),
        "B": ([sample("b", 10, modifier("nu", "normfactor"), normsys("rate", 1.25, 0.8))], 30),
    }
    result = lf.impacts(lf.load(workspace(channels), poi="nu"))
    assert (result.poi, result.impacts["rate"].up) == ("nu", approx(3 / 1.25 - 3, abs=1e-3))


def test_a_fixed_poi_is_refused():
    document = counting(4, 1.0)
    document["measurements"][0]["config"]["parameters"] = [{"name": "mu", "fixed": True}]
    with pytest.raises(lf.InputError, match="fixed"):
        lf.impacts(lf.load(document))
