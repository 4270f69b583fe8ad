import pytest
from pytest import approx

from limitflow import InputError
from limitflow.formats.cross_sections import read_cross_sections, read_published

CLEAN = "mass,cross_section_fb,uncertainty_fb\n100,1600,160\n1000,0.25,0.05\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Cross sections, 13 TeV\n\n" + CLEAN.replace("\n", "\n,,\n") + "From a simulation\n",
        "# mass [GeV]   xsec [fb]   unc [%]\n  1000  2.5e-1  20\n  100  1600  10  # checked\n",
        'Mass (GeV), σ (fb), Error (pb)\n100, "1,600.0", 0.16\n"1,000", 0.25, 5E-5\n',
        "m;Cross section [fb];Uncertainty [fb]\n100;1.600;160\n1.000;0,25;0,05\n",
        "| mass | sigma_fb | unc_% |\n|---|---|---|\n| 100 | 1600 | 10% |\n| 1000 | 0.25 | 20% |\n",
    ],
)
def test_cross_sections_as_people_save_them(saved, text):
    table = read_cross_sections(saved(text), ["mass"])
    assert table.unit == "fb"
    assert table.at({"mass": 1000}) == approx((0.25, 0.05))
    assert table.at({"mass": 550}) == approx((20, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("100,1\n", "no header"),
        ("mass,cross_section\n100,1\n", "no unit"),
        ("mass,xsec_pb,unc\n100,1,2\n", "unit of the column 'unc'"),
        ("mass;xsec_pb\n100;1,234\n", "line 2: '1,234'.*decimal mark or a thousands"),
        ("mass,xsec_pb\n100,1,5\n", "line 2: 3 cells under 2 headings"),
        ("mass;xsec_pb\n100;1,5\n200;0.5\n", "line 2: '1,5'"),
        ("mass,xsec_pb\n100,1\n100,2\n", "line 3: an earlier row"),
        ("mass;xsec_pb\n100;2\n1.000;1\n", "line 3: '1.000'"),
        ("mass,xsec_pb\n100,1\n#DIV/0!,2\n", "line 3.*no number"),
        ("mass,xsec_pb\n100,0\n", "line 2.*above 0"),
        ("mass,xsec_pb\n,1\n", "line 2: fill in mass"),
        ("a,b,xsec_pb\n1,1,1\n", "name a column after an axis"),
        ("mass,xsec_pb\n200,1\n300,2\n", "do not reach mass = 100"),
    ],
)
def test_what_is_unclear_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_cross_sections(saved(text), ["mass"]).at({"mass": 100})


def test_cross_sections_on_two_axes(saved):
    table = read_cross_sections(saved("m1,m2,xsec_pb\n0,0,1\n2,0,100\n0,2,0.01\n"), ["m1", "m2"])
    assert table.at({"m1": 1, "m2": 0.5})[0] == approx(10**0.5)


def test_published_limits_may_have_gaps(saved):
    table = read_published(saved("M1,M2,Observed (pb),Expected (fb)\n1,2,3,4000\n1,3,-,500\n"), ["m1", "m2"])
    assert table.unit == "pb"
    assert [table.at({"m1": 1, "m2": m2}) for m2 in (2, 3, 4)] == [(3, 4), (None, 0.5), None]
    assert read_published(saved("mass,observed\n1,2\n"), ["mass"]).unit is None


def test_public_tables(data):
    axes = ["m1", "m2"]
    assert read_cross_sections(data / "wino_cross_sections.csv", axes).at({"m1": 125}) == (10.035, 0.4579)
    published = read_published(data / "atlas_1Lbb/published_limits.csv", axes)
    assert published.at({"m1": 150, "m2": 0}) == (2.1021, None)
