import csv
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from limitflow.cli.main import run
from limitflow.foundation.files import write_file
from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.supervision import FAILED, Run, chosen_analysis

WORKSPACES = Path(__file__).parents[2] / "workspaces"


class Project:
    """A working folder with an analysis.yaml, whose stages run in this process to save its start."""

    def __init__(self, folder):
        self.file = folder / "analysis.yaml"
        self.settings = {"name": "a"}
        for name in ("background.json", "signals.json", "search.json", "low_counts.json"):
            shutil.copy(WORKSPACES / name, folder)

    def write(self, **settings):
        self.settings |= settings
        self.file.write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def scan(self, **settings):
        """Describe a search at five masses."""
        inference = {"calculator": "asymptotic", "look_elsewhere": {"toys": 100}}
        source = {"model": "background.json", "patches": "signals.json"}
        return self.write(**source | {"inference": inference, "diagnostics": {"verify": 1}} | settings)

    @property
    def paths(self):
        return read_analysis(self.file).paths

    def stage(self, name, share=None):
        return run(
            ["stage", name, str(self.file), "--threads", "1", *["--share", str(share)] * (share is not None)]
        )

    def run(self, *targets, until=None, without=(), afresh=False):
        """Do what the Snakefile does, one job after the other, and return the exit status."""
        try:
            planned = Run(chosen_analysis([self.file], {}))
            planned.aim_at(targets)
            planned.start(afresh=afresh)
        except SystemExit as refusal:
            return refusal.code
        status = 0
        with planned._held:
            for job in (job for job in planned.jobs if job not in without):
                if status := self.stage(*re.fullmatch(r"(\D+?)(?:_(\d+))?", job).groups()):
                    log = planned.paths.job_log(job)
                    write_file(log, "error: see above")
                    write_file(log.with_name(log.name + FAILED), str(status))
                if status or job == until:
                    break
            planned.finish()
        return status

    def tables(self):
        assert self.run(until="collect") == 0
        return self

    def finish(self, *, figures=False):
        """Run to the end, and return the exit status."""
        return self.run(without=() if figures else ("changes", "overview", "details", "report"))

    def outputs(self):
        """Return the bytes of every file that a run makes, and that users keep or edit."""
        files = (path for top in ("workspaces", "results", "plots") for path in Path(top).rglob("*"))
        return {path: path.read_bytes() for path in files if path.is_file()}

    def fresh(self, monkeypatch, edits=None, targets=()):
        """Return the outputs of a first run on the same inputs and hand edits, in another folder."""
        with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as elsewhere:
            for path in filter(Path.is_file, Path().iterdir()):
                shutil.copy(path, folder)
            elsewhere.chdir(folder)
            elsewhere.setattr(self, "file", Path(folder, self.file.name))
            assert run(["build"]) == 0
            for path, content in (edits or {}).items():
                path.write_bytes(content)
            assert self.run(*targets) == 0
            return self.outputs()

    def table(self, name):
        with self.paths.table(name).open(newline="") as file:
            return list(csv.DictReader(file))

    def limits(self, column="observed"):
        return {row["point"]: float(row[column]) for row in self.table("limits")}

    def record(self, name):
        return json.loads((self.paths.folder / f"{name}.json").read_text())

    def edit(self, path, change):
        document = json.loads(Path(path).read_text())
        change(document)
        Path(path).write_text(json.dumps(document))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
