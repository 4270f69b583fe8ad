"""`limitflow init` writes an analysis.yaml that runs."""

import os
import tarfile
from pathlib import Path

import pytest
from builders import SHAPE_CARD, write_shapes

import limitflow
from limitflow.cli.main import run
from limitflow.workflow.analysis import read_analysis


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
    Path("card.txt").write_text(SHAPE_CARD)
    assert run(["init", "card.txt"]) == 0
    limit = project.tables().limits()["nominal"]
    assert limit == pytest.approx(limitflow.limit(limitflow.load("card.txt")).observed)
    write_shapes([10.0, 20.0])
    os.utime("shapes.root", (0, 0))
    assert project.tables().limits()["nominal"] == pytest.approx(limit / 2, rel=1e-3)


def test_two_files_of_one_name_become_two_analyses(project):
    for folder, model in (("one", "search.json"), ("two", "low_counts.json")):
        Path(folder).mkdir()
        Path(model).rename(f"{folder}/workspace.json")
        assert run(["init", f"{folder}/workspace.json", folder]) == 0
    assert [read_analysis(Path(folder)).name for folder in ("one", "two")] == ["workspace", "workspace_2"]
    assert [limitflow.load(f"workspaces/{name}").bins for name in ("workspace", "workspace_2")] == [6, 1]
