import csv
import json
import shutil
import subprocess
import sys

import pytest
from pytest import approx

import limitflow as lf
from limitflow.cli.commands import COMMANDS
from limitflow.cli.main import run

MASSES = [f"mass_{mass}" for mass in (200, 300, 400, 500, 600)]
GRID = ("background.json", "-p", "signals.json")


@pytest.fixture(autouse=True)
def folder(workspaces, tmp_path, monkeypatch):
    for file in workspaces.glob("*.json"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(capsys):
    def call(*arguments):
        try:
            status = run(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def records(command):
    def call(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return call


def test_every_command_has_help(command):
    for path in ["", *COMMANDS, "count poisson", "count coverage gaussian"]:
        status, out, _ = command(*path.split(), "--help")
        assert status == 0
        assert out.startswith(f"Usage: limitflow {path}")


def test_the_manual_names_every_command(workspaces):
    page = (workspaces.parent / "docs" / "commands.md").read_text("utf-8")
    assert [name for name, (line, _) in COMMANDS.items() if line and f"`{name}" not in page] == []


#: What each command's figure must show of its result: numbers as coordinates, or words.
DRAWN = {
    "fit": lambda result: result["parameters"]["top_theory"]["value"],
    "cls": lambda result: "From toys",
    "limit": lambda result: result["observed"],
    "significance": lambda result: result["p0"],
    "scan": lambda result: result["delta_twice_nll"],
    "interval": lambda result: result["curve"],
    "toy-distributions": lambda result: result["signal"][:4],
    "power": lambda result: result["curves"][0]["power"],
    "bracket": lambda result: result["upper"],
    "posterior": lambda result: result["marginals"]["mu"]["upper"],
    "findings": lambda result: "Nothing",
    "pulls": lambda result: result["pulls"]["jes"]["pull"],
    "correlations": lambda result: result["matrix"],
    "impacts": lambda result: result["impacts"]["jes"]["up"],
    "yields": lambda result: result["channels"]["SR"]["postfit"]["distributions"][0]["total"],
    "gof": lambda result: result["statistic"],
    "injection": lambda result: result["limit"],
    "templates": lambda result: result["variations"]["jes"][0]["up"],
}


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ("fit --minos mu --fix jes=0.5", {"minos": ["mu"], "fix": {"jes": 0.5}}),
        ("cls --mu 2 --test-stat q --asimov pre-fit", {"mu": 2.0, "test_stat": "q", "asimov": "pre-fit"}),
        ("cls --calculator toys --toys 2e2 --seed 3", {"calculator": "toys", "toys": 200, "seed": 3}),
        ("limit --cl 90% --method pcl --min-power 0.5", {"cl": 0.9, "method": "pcl", "min_power": 0.5}),
        ("significance", {}),
        ("scan --points 5 --range -1 2", {"points": 5, "ranges": [(-1, 2)]}),
        ("interval --method minos --cl 0.9", {"method": "minos", "cl": 0.9}),
        ("toy-distributions --toys 100", {"toys": 100}),
        (
            "interval --method neyman --tails 0.1 0.2 --toys 200",
            {"method": "neyman", "tails": (0.1, 0.2), "toys": 200},
        ),
        ("interval --method lower --toys 200", {"method": "lower", "toys": 200}),
        (
            "power --mu 1 --mu 2 --luminosity 3 --calculator asymptotic",
            {"mus": [1, 2], "luminosities": [3], "calculator": "asymptotic"},
        ),
        ("bracket --vary jes --toys 100", {"vary": "jes", "toys": 100}),
        ("posterior --draws 100", {"draws": 100}),
        ("findings", {}),
        ("pulls --fix mu=0", {"fix": {"mu": 0}}),
        ("correlations --most 3", {"most": 3}),
        ("impacts --group theory=top_t*,jes", {"groups": {"theory": ["top_t*", "jes"]}}),
        ("yields", {}),
        ("gof", {}),
        ("injection --injected 1 --injected 2", {"injected": [1, 2]}),
        ("templates --name jes", {"names": "jes"}),
    ],
)
def test_a_command_prints_and_draws_what_its_function_returns(records, drawings, arguments, keywords):
    name, *options = arguments.split()
    (record,) = records(name, "search.json", *options, "--plot", "figure.svg")
    assert record.pop("point") is None
    assert record.pop("provenance")["versions"]["limitflow"] == lf.__version__
    assert record == getattr(lf, name.replace("-", "_"))(lf.load("search.json"), **keywords).to_dict()
    assert drawings[0].shows(DRAWN[name](record))


def test_scans_and_regions_take_names(records):
    assert records("scan", "search.json", "mu", "jes", "--points", "3")[0]["names"] == ["mu", "jes"]
    assert records("region", "search.json", "top_norm")[0]["names"] == ["top_norm"]


def test_a_mass_scan_has_one_global_significance(records):
    (record,) = records("global-significance", *GRID, "--toys", "200")
    assert record["global_p"] > record["local_p"]
    assert len(set(record["provenance"]["inputs"].values())) == 1 + len(MASSES)


def test_points_come_in_order_whatever_the_threads(records):
    one = records("limit", *GRID, "--threads", "1")
    assert [record["point"] for record in one] == MASSES
    assert one == records("limit", *GRID, "--threads", "3")
    assert one[2]["observed"] == approx(lf.limit(lf.load("search.json")).observed, rel=1e-6)
    assert len({record["provenance"]["inputs"]["patch"] for record in one}) == 5


def test_many_points_share_one_table(command, folder):
    lines = command("fit", *GRID, "--minos", "mu")[1].splitlines()
    assert [line.split()[0] for line in lines[2:]] == MASSES
    assert {"value", "minos_down", "minos_up"} <= set(lines[1].split())
    assert command("limit", *GRID, "--output", "deep/limits.csv")[:2] == (0, "")
    rows = list(csv.DictReader((folder / "deep/limits.csv").read_text().splitlines()))
    assert float(rows[2]["expected_p1"]) == approx(lf.limit(lf.load("search.json")).expected[3], rel=1e-6)


def test_a_broken_point_loses_no_other_and_an_empty_one_is_no_failure(command, folder):
    patchset = json.loads((folder / "signals.json").read_text())
    patchset["patches"][3]["patch"][0]["value"]["data"] = [0.0] * 4
    (folder / "signals.json").write_text(json.dumps(patchset))
    status, out, _ = command("cls", *GRID)
    assert status == 0
    assert out.splitlines()[-2].split() == ["mass_500", "no", "signal"]

    patchset["patches"][1]["patch"][0]["value"]["data"] = [1.0]
    (folder / "signals.json").write_text(json.dumps(patchset))
    status, out, err = command("cls", *GRID, "--json")
    states = [json.loads(line).get("status") for line in out.splitlines()]
    assert (status, states) == (2, [None, "failed", None, "no signal", None])
    assert "mass_300" in err


def test_a_failed_computation_exits_with_1(command, monkeypatch):
    def failing(model):
        raise lf.ComputationError("no minimum")

    monkeypatch.setattr("limitflow.fit", failing)
    assert command("fit", "search.json") == (1, "", "error: no minimum\n")


def test_regions_are_named_when_there_are_several(records, folder):
    for region in ("A", "B"):
        (folder / "archive" / region).mkdir(parents=True)
        shutil.copy("background.json", folder / "archive" / region / "BkgOnly.json")
        shutil.copy("signals.json", folder / "archive" / region / "patchset.json")
    assert [record["region"] for record in records("cls", "archive", "--point", "mass_300")] == ["A", "B"]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("fit absent.json", "absent.json"),
        ("fit search.json --fix jess=1", "'jes'"),
        ("fit search.json --start jes", "NAME=VALUE"),
        ("fit search.json --fix jes=1 --fix jes=2", "two different"),
        ("limit search.json --cl 95", "0.95"),
        ("cls search.json --mu nan", "finite"),
        ("cls search.json --toys 2.5", "whole"),
        ("cls search.json --blind sr", "SR"),
        ("cls search.json --plot figure.doc", "format"),
        ("cls search.json --output .", "folder"),
        ("cls search.json --output ./search.json", "input"),
        ("cls search.json --output table.tex", "yields"),
        ("cls background.json -p signals.json --point mass200", "mass_200"),
        ("convert background.json -p signals.json", "--point"),
        ("impacts search.json --group a=jse", "'jse'"),
    ],
)
def test_bad_input_exits_with_2_and_a_remedy(command, arguments, word):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert word in err


def test_check_convert_and_verify(command, records, folder):
    assert records("check", *GRID)[0]["problems"] == []
    assert records("verify", "search.json")[0]["agrees"]
    assert command("convert", "search.json", "--to", "hs3", "--output", "hs3.json")[0] == 0
    assert records("cls", "hs3.json")[0]["observed"] == approx(records("cls", "search.json")[0]["observed"])
    assert json.loads(command("convert", *GRID, "--point", "mass_400")[1])["channels"][0]["name"] == "SR"
    (folder / "broken.json").write_text((folder / "counting.json").read_text().replace("[55]", "[55, 1]"))
    status, out, _ = command("check", "broken.json", "--json")
    assert (status, len(json.loads(out)["problems"])) == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"numpy", "numba", "pydantic"}),
        ("cls search.json", {"pyhf", "pydantic", "matplotlib", "iminuit", "uproot", "scipy.stats"}),
    ],
)
def test_a_process_imports_only_what_it_needs(arguments, unwanted):
    line = [sys.executable, "-X", "importtime", "-m", "limitflow", *arguments.split()]
    process = subprocess.run(line, capture_output=True, text=True, check=True)
    assert process.stdout
    assert unwanted.isdisjoint(row.rpartition("|")[2].strip() for row in process.stderr.splitlines())
