import csv
import io
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from limitflow.foundation.errors import InputError
from limitflow.foundation.yaml_files import YamlFile
from limitflow.present.canvas import save, save_both
from limitflow.present.settings import PlotSettings
from limitflow.present.style import Style
from limitflow.present.tables.csv_files import Table, write_csv


def drawn_text(figure):
    """The strings that matplotlib draws as plain text. Math comes out in single letters."""
    figure.settings = figure.settings | {"svg.fonttype": "none"}
    figure.savefig(image := io.StringIO(), format="svg")
    elements = ElementTree.fromstring(image.getvalue()).iter("{http://www.w3.org/2000/svg}text")
    return [element.text.lstrip("\u200b") for element in elements if element.text]


def with_legend(label, style):
    with style.figure(2, 1) as figure:
        axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
        axes.plot([], label=label)
        axes.legend(loc="center")
        style.header(axes)
        figure.set_layout_engine(None)
    return figure


@given(st.text("$_\\^{}<>&\"'%#éa", min_size=1, max_size=8))
@example("$a_b$")
@example("_hidden")
def test_names_show_as_typed(name):
    assert drawn_text(with_legend(Style().label(name), Style())) == [name]


def test_math_is_asked_for_with_round_brackets():
    style = Style(labels={"m": r"$5 for \(m_A\)"}, units={"m": "GeV"})
    assert style.axis_label("m") == r"\$5 for $m_A$ [GeV]"


def test_broken_math_is_refused_with_its_line(tmp_path):
    (tmp_path / "plots.yaml").write_text("energy: 13\nlabels:\n  mass: '\\(\\tlide m\\)'\n")
    with pytest.raises(InputError, match=r"line 3.*tlide"):
        YamlFile(tmp_path / "plots.yaml").validate(PlotSettings)


def test_no_experiment_is_named_unless_it_is_set():
    assert drawn_text(with_legend("x", Style(mplhep="ATLAS"))) == ["x"]
    assert {"R&D", "Draft"} < set(drawn_text(with_legend("x", Style(experiment="R&D", status="Draft"))))


def test_the_same_figure_gives_the_same_bytes_whatever_the_global_settings(tmp_path, monkeypatch):
    first = save_both(with_legend("x", Style()), tmp_path, "first")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    with matplotlib.rc_context({"text.usetex": True, "savefig.dpi": 30}):
        second = save_both(with_legend("x", Style()), tmp_path, "second")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        save(with_legend("x", Style()), tmp_path / "figure.pgn")
    assert not list(tmp_path.iterdir())


def test_csv_keeps_text_from_running_and_numbers_whole(tmp_path):
    rows = [("=1+1", -1 / 3), (" @SUM(A1)", None), ('a,"b"\né', 1e-300)]
    write_csv(tmp_path / "table.csv", Table(("-name", "value"), rows))
    with (tmp_path / "table.csv").open(newline="", encoding="utf-8") as table:
        assert list(csv.reader(table)) == [
            ["'-name", "value"],
            ["'=1+1", repr(-1 / 3)],
            ["' @SUM(A1)", ""],
            ['a,"b"\né', "1e-300"],
        ]
