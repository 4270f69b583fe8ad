import json

import numpy as np
import pyhf
import pytest
from builders import counting, modifier, random_workspace, sample, workspace

import limitflow as lf
from limitflow.engine.reference import reference_rates


def assert_matches_pyhf(spec):
    layout = lf.load(spec).layout
    reference = pyhf.Workspace(spec, validate=False)
    model = reference.model(validate=False)
    config, parameters = model.config, layout.parameters
    assert list(parameters.names) == config.par_names
    assert layout.poi == config.poi_index
    assert parameters.inits.tolist() == config.suggested_init()
    assert parameters.fixed.tolist() == config.suggested_fixed()
    bounds = np.array(config.suggested_bounds())
    bounds[(bounds[:, 1] == 10) & ~parameters.has_written_bounds, 1] = np.inf  # nobody chose that one
    np.testing.assert_array_equal(np.c_[parameters.lower, parameters.upper], bounds)
    constrained = layout.constraints.is_constrained
    np.testing.assert_allclose(
        [*layout.observed, *layout.constraints.auxdata[constrained]], reference.data(model)
    )
    widths = [
        getattr(entry, "factors", None) or entry.width()
        for entry in map(config.param_set, config.auxdata_order)
    ]
    np.testing.assert_allclose(layout.constraints.width[constrained], np.concatenate([[], *widths]))
    rng = np.random.default_rng(0)
    theta = rng.uniform(1.0, 1.2, config.npars) * rng.choice([-1, 1], config.npars)
    np.testing.assert_allclose(reference_rates(layout, theta), model.expected_actualdata(theta))
    for order in (layout.histosys.cell, layout.normsys.sample, layout.factors.cell):
        assert (np.diff(order) >= 0).all()


@pytest.mark.parametrize("seed", range(25))
def test_random_workspaces_match_pyhf(seed):
    assert_matches_pyhf(random_workspace(seed))


@pytest.mark.parametrize(
    "name", ["sbottom", "1Lbb", "3L_eRJR", "ttZ_3l", "tHu", "sleptons", "3L_offshell", "lhcb_rdst", "wide"]
)
def test_published_workspaces_match_pyhf(data, name):
    assert_matches_pyhf(json.loads((data / "benchmarks" / f"{name}.json").read_text()))


def test_per_bin_names_shared_between_channels_match_pyhf():
    def channel(scale):
        shared = [modifier("stat", "staterror", [1.0, scale]), modifier("shape", "shapefactor")]
        samples = [sample("s", [1, 2], modifier("mu", "normfactor")), sample("b", [9, 7 * scale], *shared)]
        return samples, [10, 12]

    assert_matches_pyhf(workspace({"b": channel(1.0), "A": channel(2.0)}))


@pytest.mark.parametrize(
    "settings",
    [
        [],
        [{"name": "stat", "sigmas": [0.1, 0.2, 0.3], "auxdata": [1.1, 1.0, 0.9], "fixed": False}],
        [{"name": "shape", "factors": [5, 6, 7], "inits": [1.0, 2.0, 3.0], "bounds": [[0, 4]] * 3}],
        [{"name": "shape", "auxdata": [5, 6, 7], "fixed": True}, {"name": "mu", "bounds": [[-3, 3]]}],
    ],
)
def test_overrides_and_empty_bins_match_pyhf(settings):
    per_bin = modifier("stat", "staterror", [1.0, 0.0, 1.0]), modifier("shape", "shapesys", [0.0, 2.0, 1.0])
    spec = counting([5, 6, 0], [5.0, 7.0, 0.0], [1, 1, 1], *per_bin)
    spec["measurements"][0]["config"]["parameters"] = settings
    assert_matches_pyhf(spec)
