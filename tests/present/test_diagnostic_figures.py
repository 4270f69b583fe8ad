import re

import numpy as np
from builders import histosys, modifier, normsys, sample, workspace
from pytest import approx

import limitflow as lf
from limitflow.model.specification import Axis, Binning
from limitflow.present.canvas import save
from limitflow.present.details import report_figures
from limitflow.present.figures.distributions import poisson_interval
from limitflow.present.rounding import with_error
from limitflow.present.style import Style
from limitflow.present.tables.latex_yields import as_latex

ODD = "_a$\\b$ <é> & 5%"
BINNING = {ODD: Binning((Axis(ODD, (0, 1, 2, 5, 10, 100)),))}


def odd_model(**options):
    counts = np.array([500, 200, 50, 5, 0.5])
    modifiers = (histosys(ODD, 1.1 * counts, 0.95 * counts), normsys("rate", 1.2, 0.8))
    signal = modifier("mu", "normfactor")
    channels = {
        ODD: (
            [sample("signal", [0, 5, 20, 5, 1], signal), sample(ODD, counts, *modifiers)],
            [520, 190, 70, 9, 0],
        ),
        "one bin": ([sample("signal", 8, signal), sample(ODD, 30, modifiers[1]), sample("negative", -2)], 38),
    }
    return lf.load(workspace(channels), **options)


def test_every_diagnostic_is_drawn_with_names_as_typed(tmp_path):
    drawn = {}
    for key, result in lf.diagnose(odd_model(), binning=BINNING).results.items():
        for name, figure in report_figures(key, result, Style(experiment="Test", luminosity=10)):
            save(figure, tmp_path / "figure.svg")
            drawn[name] = (tmp_path / "figure.svg").read_text("utf-8")
    assert set(drawn) >= {
        "pulls",
        "correlations",
        "impacts",
        "error_breakdown",
        "gof",
        "injection",
        "per_channel",
    }
    for name in ("pulls", "impacts", "per_channel", "templates", f"yields_{ODD}", "yields_regions"):
        assert "_a$\\b$ &lt;é&gt; &amp; 5%" in drawn[name], name


def test_a_blind_channel_shows_no_data():
    result = lf.yields(odd_model(blind=ODD), binning=BINNING)
    shown = {
        name: [line.get_label() for line in figure.axes[0].lines]
        for name, figure in report_figures("yields", result, Style())
    }
    assert shown == {f"yields_{ODD}": [], "yields_regions": ["Data"]}
    assert "Observed & blind & 38" in as_latex(result)


def test_latex_tables_escape_names():
    text = as_latex(lf.yields(odd_model()))
    assert r"\_a\$\textbackslash{}b\$ \textless{}é\textgreater{} \& 5\% & " in text
    assert r"negative & -- & $-2.00$ \\" in text
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if line.endswith(r"\\")} == {2}


def test_error_bars_and_rounding():
    low, high = poisson_interval(np.array([0.0, 1.0, 10.0]))
    assert (low, high) == (approx([0, 0.173, 6.891], abs=1e-3), approx([1.841, 3.300, 14.267], abs=1e-3))
    assert [with_error(1.0584, 0.048), with_error(-1234.5, 310), with_error(-1e-9, 0.5)] == [
        "1.058 ± 0.048",
        "−1234 ± 310",
        "0.00 ± 0.50",
    ]
