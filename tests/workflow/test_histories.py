"""Random histories of edits, interruptions and damage, after which a run must equal a fresh one.

For a long test, set LIMITFLOW_HISTORIES to a number of histories. With LIMITFLOW_PROCESSES set too, each
run is a real `limitflow run`, and each interruption a signal.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from builders import SHAPE_CARD, write_counts, write_shapes

from limitflow.cli.main import run

HISTORIES = int(os.environ.get("LIMITFLOW_HISTORIES", "2"))
RUNS = 6 if "LIMITFLOW_HISTORIES" in os.environ else 3
AS_PROCESSES = "LIMITFLOW_PROCESSES" in os.environ
WORKSPACES = Path("workspaces/a")
TOYS = {"calculator": "asymptotic", "toys_at": 100, "toys": 500, "look_elsewhere": {"toys": 0}}
CHOICES = {
    "blind": [[], "SR", ["SR", "CR"]],
    "masses": [[100], [100, 200], [100, 200, 300]],
    "channels": [{"SR": {"axis": title}, "CR": {}} for title in ("Mass", "Energy")],
    "uncertainties": [{}, {"lumi": {"rate": "5%"}}, {"lumi": {"rate": "9%"}}],
    "inference": [
        TOYS,
        TOYS | {"seed": 1},
        {"calculator": "asymptotic", "cl": 0.9, "look_elsewhere": {"toys": 50}},
    ],
    "what_if": [
        {},
        {"more": {"luminosity_scale": 2}},
        {"both": {"combine": {"model": "card.txt", "correlate": []}}},
    ],
    "cross_sections": [{}, "theory.csv"],
    "diagnostics": [{"points": [], "verify": 0}] * 3 + [{"points": 100, "verify": 1}] * (RUNS > 3),
    "jobs": [{"points": 1}, {"points": 2, "toys": 2}],
    "plots": [{}, {"labels": {"mass": "Heavy"}}],
}


class History:
    """A user at work. `edits` and `own` are what no run may lose."""

    def __init__(self, project, seed, monkeypatch):
        self.project, self.random, self.monkeypatch = project, random.Random(seed), monkeypatch
        self.edits, self.own = {}, {}
        self.lost_toys = set()  # the store is a cache, so these are thrown again only when they are needed
        self.counts = {"SR/top": [100, 50], "CR/top": [300], "SR/data": [104, 58], "CR/data": [310]}
        self.counts |= {f"SR/signal_{mass}": [10, mass / 20] for mass in (100, 200, 300)}
        Path("card.txt").write_text(SHAPE_CARD)
        self.change_histogram(), self.change_card(), self.change_table()
        project.write(
            histograms="in.root:{channel}/{sample}_{mass}",
            signal={"signal": {"channels": "SR"}},
            backgrounds="top",
            **{key: self.random.choice(values) for key, values in CHOICES.items()},
        )

    def change_histogram(self):
        self.counts[self.random.choice(list(self.counts))][0] += self.random.randint(1, 4)
        write_counts("in.root", self.counts)
        os.utime("in.root", (0, 0))

    def change_card(self):
        write_shapes([5, self.random.randint(5, 30)])

    def change_table(self):
        Path("theory.csv").write_text(f"mass,cross_section_fb\n100,{self.random.randint(20, 90)}\n300,10\n")

    def change_setting(self):
        key = self.random.choice(list(CHOICES))
        self.project.write(**{key: self.random.choice(CHOICES[key])})

    def edit_by_hand(self):
        path = self.random.choice([WORKSPACES / "background.json", WORKSPACES / "patches/mass_100.json"])
        if path.exists():
            document = json.loads(path.read_text())
            sample = (
                document["channels"][0]["samples"][0] if "channels" in document else document[-1]["value"]
            )
            sample["data"][0] += 0.25
            path.write_text(json.dumps(document))
            self.edits[path] = path.read_bytes()

    def drop_an_edit(self):
        if self.edits:
            self.edits.popitem()[0].unlink()

    def add_own_file(self):
        path = Path(
            self.random.choice(["plots/a/talk.pdf", "results/a/points/notes.json", "results/a/toys/x.txt"])
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        self.own[path] = b"mine"

    def damage(self):
        made = [path for top in ("results", "plots", ".snakemake/limitflow") for path in Path(top).rglob("*")]
        made = sorted(path for path in made if path.is_file() and path not in self.own)
        for path in self.random.sample(made, min(len(made), 4)):
            path.write_bytes(path.read_bytes()[:30]) if self.random.random() < 0.5 else path.unlink()
            self.lost_toys |= {path} if path.suffix == ".npz" else set()

    def delete_a_folder(self):
        folder = Path(self.random.choice(["results", "plots", ".snakemake"]))
        shutil.rmtree(folder, ignore_errors=True)
        self.own = {path: content for path, content in self.own.items() if path.exists()}

    def interrupt(self):
        if AS_PROCESSES:
            with subprocess.Popen(
                [sys.executable, "-m", "limitflow", "run"], start_new_session=True
            ) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self.random.uniform(1, 15))
                with suppress(ProcessLookupError):
                    stop = self.random.choice([os.kill, os.killpg])  # the first leaves the jobs running
                    stop(process.pid, self.random.choice([signal.SIGKILL, signal.SIGINT]))
            return
        replace, writes, last = Path.replace, count(), self.random.randint(0, 60)

        def until_killed(draft, path):
            if next(writes) >= last:
                raise KeyboardInterrupt
            return replace(draft, path)

        with self.monkeypatch.context() as patched, suppress(KeyboardInterrupt):
            patched.setattr(Path, "replace", until_killed)
            self.project.run()

    def run(self, targets):
        if not AS_PROCESSES:
            return self.project.run(*targets)
        return subprocess.run(
            [sys.executable, "-m", "limitflow", "run", *(f"--{t}" for t in targets)]
        ).returncode

    def run_and_compare(self):
        targets = ["hepdata"] * (self.random.random() < 0.3 and not self.project.settings["blind"])
        if self.run(targets) == 2:  # an edit clashes with its source, and the user decides
            assert self.edits
            assert {path: path.read_bytes() for path in self.edits} == self.edits
            if self.random.random() < 0.5 or run(["build", "--keep-edits"]):
                while self.edits:
                    self.drop_an_edit()
            assert self.run(targets) == 0
        outputs = self.project.outputs()
        fresh = self.project.fresh(self.monkeypatch, self.edits, targets) | self.own
        assert [path for path in fresh.keys() - self.lost_toys if outputs.get(path) != fresh[path]] == []
        assert [path for path in outputs.keys() - fresh if path.suffix != ".npz"] == []  # more toys may hold


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_after_any_history_a_run_equals_a_fresh_one(project, monkeypatch, seed):
    history = History(project, seed, monkeypatch)
    steps = [
        *[history.change_setting] * 4,
        *[history.change_histogram, history.edit_by_hand, history.damage, history.interrupt] * 2,
        *(history.change_card, history.change_table, history.drop_an_edit),
        *(history.add_own_file, history.delete_a_folder),
    ]
    assert history.run([]) == 0
    for _ in range(RUNS):
        for step in history.random.choices(steps, k=5):
            print(f"== {step.__name__}")
            step()
        history.run_and_compare()
