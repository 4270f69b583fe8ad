import re
import shutil

import pytest
from builders import modifier, normsys, sample, workspace
from summaries import look_elsewhere, point, results, unanswered

import limitflow as lf
from limitflow.diagnostics.findings import findings
from limitflow.diagnostics.pulls import pulls
from limitflow.diagnostics.yields import yields
from limitflow.present.details import draw_details
from limitflow.present.overview import draw_overview
from limitflow.present.report.page import write_report
from limitflow.present.settings import PlotSettings
from limitflow.results.analyses import Diagnosis, LargestExcess

ODD = "<b>é&amp;$x_1$\"'</script>"


def diagnostics_of_300_parameters():
    rates = [normsys(f"rate_{index}", 1.001, 0.999) for index in range(298)]
    signal = sample("signal", [5, 0], modifier("mu", "normfactor"))
    background = sample(ODD, [100, 1000], normsys(ODD, 1.1, 0.9), *rates)
    model = lf.load(workspace({"SR": ([signal, background], [140, 1300])}))
    found = {"fit": lf.fit(model, minos=["mu"]), "scan": lf.scan(model, points=9)}
    found |= {check.__name__: check(model) for check in (findings, pulls, yields)}
    return [Diagnosis(found, {}, ODD)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The report of 600 points and 300 parameters, with nothing else left in its folder."""
    folder = tmp_path_factory.mktemp("report")
    points = [
        point(4.5 - m1 / 500 - m2 / 400, m1=m1, m2=m2)
        for m1 in range(50, 1501, 50)
        for m2 in range(0, 1000, 50)
    ]
    points[1]["point"] = ODD
    points[2]["significance"] |= {"p0": 1e-3, "z": 3.09}
    points[3] = unanswered("failed", **points[3]["values"])
    summary = results(points, notes=[ODD], provenance={"seed": 7, "inputs": {ODD: "0" * 64}}, analysis=ODD)
    diagnostics, settings, drawn = diagnostics_of_300_parameters(), PlotSettings(), folder / "drawn"
    figures = draw_overview(summary, None, settings, drawn, drawn) + draw_details(
        diagnostics, settings, drawn, drawn
    )
    assert all(drawn in path.resolve().parents for path in figures)
    write_report(
        summary,
        LargestExcess(look_elsewhere(0.02)),
        diagnostics,
        [],
        [],
        figures,
        settings,
        folder / "report.html",
    )
    shutil.rmtree(drawn)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, report):
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 800}) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url == report.as_uri() or problems.append(request.url))
        page.goto(report.as_uri())
        yield page
    assert not problems


def test_the_answer_comes_first(report):
    text = report.read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', text) == ["answer", "diagnostics", "provenance"]
    opening = text.partition("<img")[0]
    for statement in (
        "m1 up to 1428",
        "3.09σ",
        "m1_50_m2_100",
        "p = 0.02 (2.1σ)",
        "1 of the computations failed",
    ):
        assert statement in opening


def test_a_blind_report_has_expected_results_only(tmp_path):
    summary = results([point(z, blind=True, mass=z) for z in (1, 2, 3)], blind=["SR"])
    write_report(summary, LargestExcess(), [], [], [], [], PlotSettings(), tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mass 1.64–3" in text
    assert not re.search("Observed|Excluded|excess", text)


def test_names_show_as_typed_and_every_figure_is_inside(page):
    for place in ("h1", "#answer td", "#answer li", ".point h2", "#provenance td"):
        assert any(ODD in text for text in page.locator(place).all_text_contents()), place
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) > 8
    assert all(widths)


def test_tables_sort_by_number_and_filter(page):
    table = page.locator(".table", has_text="Upper limits on mu")
    column = table.locator("th").all_inner_texts().index("CLs") + 1
    cells = table.locator(f"tbody tr:not([hidden]) td:nth-child({column})")
    for falling in (False, True):
        table.get_by_role("button", name=re.compile("^CLs")).click()
        *numbers, failed = cells.all_text_contents()
        assert failed == "-"
        assert numbers == sorted(numbers, key=float, reverse=falling)
    table.locator("input").fill("M1_1500 asym")
    assert cells.count() == 20
    assert table.locator("output").inner_text() == "20 of 600 rows"


@pytest.mark.parametrize("width", [400, 1280])
def test_long_tables_stay_within_the_window(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.eval_on_selector_all("details", "all => all.forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.eval_on_selector_all(".scroll", "all => Math.max(...all.map(box => box.offsetHeight))") < 800
