"""Agreement with cabinetry 0.6 (JAX, Minuit at strategy 1), whose rankings take too long to rerun."""

import pytest
from pytest import approx

import limitflow as lf


@pytest.fixture
def ttz(data):
    return lf.load(data / "benchmarks" / "ttZ_3l.json")


@pytest.fixture
def htt(example):
    return lf.load(example("cms_htt"), point="mass_200")


def check_impacts(model, reference):
    result = lf.impacts(model)
    for name, shifts in reference.items():
        impact = result.impacts[name]
        ours = [impact.up, impact.down, impact.prefit_up, impact.prefit_down]
        assert ours == approx(shifts, abs=0.005 * result.error), name


def test_ttz_impacts(ttz):
    reference = {
        "tZ_XS": [-0.04251, 0.04271, -0.04396, 0.04381],
        "WZbUnc50": [-0.03518, 0.0309, -0.03749, 0.0325],
        "tWZ_modelling": [0.03287, -0.0324, 0.03378, -0.03366],
        "mu_WZ": [0.00823, -0.00033, 0.0, 0.0],
    }
    check_impacts(ttz, reference)


def test_ttz_yields_and_goodness_of_fit(ttz):
    channels = lf.yields(ttz).channels.values()
    assert [each.prefit.total.error for each in channels] == approx([394.19576, 31.31649, 20.92939])
    assert [each.postfit.total.value for each in channels] == approx([1568.852, 285.0322, 331.6318], rel=1e-4)
    control, *signal = (each.postfit.total.error for each in channels)
    assert signal == approx([13.40562, 16.61918], rel=0.05)
    # cabinetry gives 1026, from a parameter on its bound. A free factor fits this count, which leaves √n.
    assert control == approx(1569**0.5, rel=1e-3)
    goodness = lf.gof(ttz)  # the factor on its bound leaves a degree of freedom, which cabinetry removes
    assert (goodness.statistic, goodness.degrees_of_freedom) == (approx(2 * 0.954951, abs=1e-4), 1)


def test_htt_impacts(htt):
    reference = {
        "rate_TT": [-0.26237, 0.27278, 0.0, 0.0],
        "ff_norm_syst_tt": [-0.2361, 0.2267, -0.33283, 0.31427],
        "staterror_btag[8]": [-0.15104, 0.15433, -0.15884, 0.16241],
        "CMS_scale_t_1prong1pi0_13TeV": [-0.00284, -0.02163, -0.01072, -0.04045],
    }
    check_impacts(htt, reference)


def test_htt_yields_and_goodness_of_fit(htt):
    channel = lf.yields(htt).channels["btag"]
    after = channel.postfit.distributions[0]
    assert channel.prefit.total.error == approx(311.39197)
    assert after.total[::3] == approx([21.73958, 252.35061, 596.48562, 212.60531, 31.5173, 1.61167], rel=1e-4)
    assert after.error[::3] == approx([3.41194, 12.53155, 19.3221, 10.70526, 4.05779, 0.73678], rel=0.08)
    assert channel.postfit.samples["jetFakes"].value == approx(1949.266, rel=1e-4)
    assert lf.gof(htt, calculator="asymptotic").p_value == approx(0.4337988, abs=1e-5)
