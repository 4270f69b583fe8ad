"""A rerun gives what a fresh run gives: the known ways in which that can fail, one by one."""

import json
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pyhf
import pytest
from builders import SHAPE_CARD, write_counts, write_shapes

import limitflow
from limitflow.cli.main import run
from limitflow.foundation import files
from limitflow.foundation.errors import ComputationError
from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.jobs import points
from limitflow.workflow.jobs.job import run_job
from limitflow.workflow.reruns import file_digests as digests
from limitflow.workflow.supervision import Run

QUICK = {"inference": {"calculator": "asymptotic"}, "diagnostics": {"points": [], "verify": 0}}


@pytest.fixture
def search(project):
    return project.write(model="search.json", jobs={"points": 1}, **QUICK)


def observe(project, counts):
    project.edit("search.json", lambda workspace: workspace["observations"][0].update(data=counts))


def outdated(project):
    return Run(read_analysis(project.file)).outdated()


def test_a_what_if_follows_the_root_file_behind_its_datacard(search):
    write_shapes([5, 10])
    Path("card.txt").write_text(SHAPE_CARD)
    search.write(what_if={"both": {"combine": {"model": "card.txt", "correlate": []}}}).tables()
    before = float(search.table("what_if")[0]["expected_after"])
    write_shapes([500, 1000])
    assert float(search.tables().table("what_if")[0]["expected_after"]) < before / 10


def test_a_change_is_seen_though_size_and_time_stay(search, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1.0)
    observe(search, [131, 84, 60, 31])
    before, found = search.tables().limits(), Path("search.json").stat()
    observe(search, [171, 94, 60, 31])
    os.utime("search.json", ns=(found.st_atime_ns, found.st_mtime_ns))
    assert Path("search.json").stat().st_size == found.st_size
    assert search.tables().limits() != before


def test_untouched_inputs_are_not_read_again(search, monkeypatch, capsys):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1.0)
    assert search.run() == 0
    assert outdated(search) == []
    read = []
    monkeypatch.setattr(digests, "digest", read.append)
    assert run(["run"]) == 0
    assert "up to date" in capsys.readouterr().out
    assert read == []


def test_blind_runs_give_the_same_bytes_whatever_ran_before(project, monkeypatch):
    project.write(
        model="search.json", diagnostics={"verify": 1}, inference={"toys": 500, "calculator": "toys"}
    )
    assert project.run("hepdata") == 0
    shutil.rmtree("results")  # and with it the list of the figures
    shutil.rmtree(".snakemake")
    assert project.write(blind="SR").run() == 0
    after_unblinded = project.outputs()
    assert project.table("limits")[0]["observed"] == project.table("significance")[0]["z"] == ""
    assert project.run("hepdata") == 2

    observe(project, [17, 4040, 0, 9])
    fresh = project.fresh(monkeypatch)
    assert set(fresh) == set(after_unblinded)
    assert [path for path in fresh if fresh[path] != after_unblinded[path]] == []


def test_figures_of_an_interrupted_run_go_as_soon_as_a_channel_is_blind(search):
    def draw_and_stop(job):
        files.write_file(job.paths.plots / "nominal" / "SR.png", "the observed counts")
        raise KeyboardInterrupt

    search.tables()
    with pytest.raises(KeyboardInterrupt):
        run_job(draw_and_stop, read_analysis(search.file), "details")
    (search.paths.plots / "mine.png").write_text("mine")
    search.write(blind="SR")
    assert search.stage("build") == 0
    assert [path.name for path in search.paths.plots.rglob("*.png")] == ["mine.png"]
    assert not search.paths.limits.exists()


def test_a_job_that_outlives_its_run_writes_nothing(search, monkeypatch):
    record = points._record

    def overtaken(*arguments):
        old = record(*arguments)
        monkeypatch.setattr(points, "_record", record)
        observe(search, [171, 94, 60, 31])
        with files.witnessed(None):
            search.tables()
        return old

    assert search.run(until="check") == 0
    monkeypatch.setattr(points, "_record", overtaken)
    with pytest.raises(ComputationError, match="newer run"):
        run_job(points.points, read_analysis(search.file), "points", share=0)
    right = limitflow.limit(limitflow.load("search.json"), calculator="asymptotic").observed
    assert search.tables().limits() == {"nominal": pytest.approx(right)}


def test_a_second_run_at_the_same_time_is_refused(search, capsys):
    with read_analysis(search.file).lock():
        assert search.run() == 2
    assert "Another run" in capsys.readouterr().err


def test_a_submission_is_never_left_behind_and_pyhf_reads_it(project):
    project.scan(axes="m(chi)", points="mass_400", **QUICK)
    assert project.run("hepdata") == 0
    with (
        zipfile.ZipFile(project.paths.submission) as upload,
        tarfile.open(fileobj=upload.open("likelihoods.tar.gz")) as likelihoods,
    ):
        assert pyhf.PatchSet(json.load(likelihoods.extractfile("patchset.json"))).labels == ["m_chi"]
    project.write(points="mass_300").tables()
    assert not project.paths.submission.exists()
    assert not project.paths.hepdata.exists()


def test_a_smaller_submission_keeps_no_table_of_the_last(project):
    assert project.scan(**QUICK).run("hepdata") == 0
    before = {path.name for path in project.paths.hepdata.iterdir()}
    assert project.write(points="mass_400").run("hepdata") == 0
    with zipfile.ZipFile(project.paths.submission) as upload:
        assert {path.name for path in project.paths.hepdata.iterdir()} == set(upload.namelist()) <= before


def test_figures_follow_the_title_of_an_axis(project):
    write_counts("in.root", {"SR/data": [110, 52], "SR/top": [100, 50], "SR/signal": [5, 10]})
    source = {"histograms": "in.root:{channel}/{sample}", "signal": "signal", "backgrounds": "top"}
    project.write(**source, channels={"SR": {"axis": "Old title"}}, diagnostics={"verify": 0})
    assert project.run(until="diagnostics") == 0
    assert project.write(channels={"SR": {"axis": "New title"}}).run(until="diagnostics") == 0
    text = project.paths.diagnostics.read_text()
    assert "New title" in text
    assert "Old title" not in text


def test_two_analyses_of_one_name_do_not_share_folders(project, capsys):
    for year in ("2017", "2018"):
        Path(year, "search").mkdir(parents=True)
        Path(year, "search", "analysis.yaml").write_text("model: ../../search.json\n")
    project.file = Path("2017/search/analysis.yaml")
    before = project.tables().outputs()
    assert run(["run", "2018/search"]) == run(["build", "2018/search"]) == 2
    assert "name: search_2" in capsys.readouterr().err
    assert project.outputs() == before
    Path("2017").rename("moved")
    project.file = Path("moved/search/analysis.yaml")
    assert project.run(until="collect") == 0


@pytest.mark.parametrize(
    "slip",
    [
        {"blind": "SSR"},
        {"what_if": {"x": {"drop_channel": "CR1"}}},
        {"inference": {"toys_at": 401}},
        {"diagnostics": {"scans": "top_nrom"}},
        {"cross_sections": "absent.csv"},
        {"measurement": "other"},
        {"blind": "SR", "points": "mass_401"},
    ],
)
def test_a_refused_run_changes_nothing(project, slip):
    inference = {"calculator": "toys", "toys": 250}
    before = project.scan(points="mass_400", inference=inference).tables().outputs()
    assert any(path.suffix == ".npz" for path in before)
    assert project.write(**slip).run() == 2
    assert project.outputs() == before


def test_whatever_is_missing_or_damaged_is_made_again(search):
    assert search.run() == 0
    whole = search.outputs()
    search.paths.table("cls").unlink()
    for path in (search.paths.limits, search.paths.point("nominal", None), search.paths.report):
        path.write_bytes(path.read_bytes()[:40])
    assert search.run() == 0
    assert search.outputs() == whole
    point = search.paths.point("nominal", None)
    point.write_text(point.read_text().replace('"observed": ', '"observed": 1', 1))
    assert search.tables().limits() == {
        "nominal": pytest.approx(json.loads(whole[point])["limit"]["observed"])
    }


def test_an_analysis_of_the_first_release_runs_with_its_hand_edits(project, monkeypatch):
    """The archive is a simulated analysis as 0.1.0 left it, with toys. Its figures have been emptied."""
    with tarfile.open(Path(__file__).with_name("run_by_0.1.0.tar.gz")) as archive:
        archive.extractall(filter="data")
    edited = [Path("workspaces/old", name) for name in ("background.json", "patches/mass_200.json")]
    edits, before = {path: path.read_bytes() for path in edited}, project.limits("expected")
    assert project.run() == 0
    assert {path: path.read_bytes() for path in edited} == edits
    assert project.limits("expected") == pytest.approx(before, rel=0.1)
    assert project.outputs() == project.fresh(monkeypatch, edits)
