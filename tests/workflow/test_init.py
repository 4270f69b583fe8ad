"""`limitflow init` writes an analysis.yaml that runs."""

import os
import tarfile
from pathlib import Path

import numpy as np
import pytest

import limitflow
from limitflow.cli.main import run
from limitflow.inputs.root_writing import write_histograms
from limitflow.stages import reruns
from limitflow.stages.analysis import read_analysis

CARD = """imax 1
jmax 1
kmax 1
shapes * * shapes.root $CHANNEL/$PROCESS
bin SR
observation -1
bin SR SR
process signal top
process 0 1
rate -1 -1
lumi lnN 1.1 1.1
"""


def write_shapes(signal):
    counts = {"SR/data_obs": [110.0, 52.0], "SR/top": [100.0, 50.0], "SR/signal": signal}
    edges = np.array([0.0, 1.0, 2.0])
    write_histograms(
        Path("shapes.root"), {name: (edges, np.array(v), np.array(v) / 100) for name, v in counts.items()}
    )


def test_an_archive_is_listed_and_stored(project, capsys):
    with tarfile.open("my $search #1.tar.gz", "w:gz") as archive:
        archive.add("background.json", "BkgOnly.json")
        archive.add("signals.json", "patchset.json")
    assert run(["init", "my $search #1.tar.gz", "sub folder"]) == 0
    listed = capsys.readouterr().out
    assert "5 signal points" in listed
    assert "mass: 200 to 600" in listed
    project.file = Path("sub folder/analysis.yaml")
    assert read_analysis(project.file).settings.inference.calculator == "auto"
    assert (project.paths.workspaces / "patches" / "mass_200.json").exists()
    assert len(project.tables().limits()) == 5


def test_an_existing_analysis_is_never_overwritten(project):
    project.file.write_text("mine")
    assert run(["init", "search.json"]) == 2
    assert project.file.read_text() == "mine"


def test_a_broken_model_leaves_no_analysis_behind(project):
    Path("broken.json").write_text('{"channels": 3}')
    assert run(["init", "broken.json"]) == 2
    assert not project.file.exists()


def test_root_files_give_a_working_draft(project):
    write_shapes([5.0, 10.0])
    assert run(["init", "shapes.root"]) == 0
    assert list(project.tables().limits()) == ["nominal"]


def test_a_datacard_is_built_again_when_its_shapes_change_even_to_an_older_file(project):
    write_shapes([5.0, 10.0])
    Path("card.txt").write_text(CARD)
    assert run(["init", "card.txt"]) == 0
    limit = project.tables().limits()["nominal"]
    assert limit == pytest.approx(limitflow.limit(limitflow.load("card.txt")).observed)
    stamp = reruns.stamp(read_analysis(project.file), "build")
    write_shapes([10.0, 20.0])
    os.utime("shapes.root", (0, 0))
    assert reruns.stamp(read_analysis(project.file), "build") != stamp
    assert project.tables().limits()["nominal"] == pytest.approx(limit / 2, rel=1e-3)
