"""What the jobs of the workflow compute, keep and refuse."""

import json
import shutil
from pathlib import Path

import pytest
from builders import as_workspace

import limitflow
from limitflow.cli.main import run
from limitflow.foundation.errors import InputError
from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.supervision import Run

MASSES = ["mass_200", "mass_300", "mass_400", "mass_500", "mass_600"]
PATCH = Path("workspaces/a/patches/mass_300.json")
BACKGROUND = Path("workspaces/a/background.json")


def signal(patch):
    return next(operation["value"] for operation in patch if operation["op"] == "add")


def double_signal(patch):
    signal(patch)["data"] = [2 * count for count in signal(patch)["data"]]


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def direct(point, **options):
    model = limitflow.load("background.json", patch="signals.json", point=point)
    return limitflow.limit(model, **{"calculator": "asymptotic"} | options)


def test_tables_have_the_fixed_columns_and_the_numbers_of_the_functions(project):
    limits = project.scan().tables().table("limits")
    bands = ["observed", "expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2"]
    assert list(limits[0]) == ["point", "mass", *bands, "calculator"]
    assert list(project.table("significance")[0]) == ["point", "mass", "p0", "z", "expected_z", "calculator"]
    assert [row["mass"] for row in limits] == ["200", "300", "400", "500", "600"]
    for row in limits:
        found = direct(row["point"])
        assert [float(row[band]) for band in bands] == pytest.approx([found.observed, *found.expected])
    made = project.record("points/mass_200")["provenance"]
    assert set(made["inputs"]) == {"background", "patch"}
    assert (made["seed"], made["settings"]["cl"]) == (0, 0.95)
    assert made["versions"]["limitflow"] == limitflow.__version__


@pytest.mark.parametrize(
    "options",
    [
        {"method": "clsb", "cl": 0.9},
        {"method": "pcl", "min_power": 0.5},
        {"method": "bayes"},
        {"test_stat": "q"},
    ],
)
def test_methods_are_choices(project, options):
    project.scan(points="mass_400", inference={"calculator": "asymptotic", **options}).tables()
    assert project.limits() == {"mass_400": pytest.approx(direct("mass_400", **options).observed)}


def test_a_hand_edit_is_used_recomputes_one_point_and_can_be_dropped(project):
    before, written = project.scan().tables().limits(), times(project.paths.points)
    project.edit(PATCH, double_signal)
    assert project.tables().limits() == pytest.approx(before | {"mass_300": before["mass_300"] / 2}, rel=1e-3)
    assert [path.stem for path, time in times(project.paths.points).items() if time != written[path]] == [
        "mass_300"
    ]
    assert str(PATCH) in project.record("results")["notes"][-1]
    PATCH.unlink()
    assert project.tables().limits() == before
    assert PATCH.exists()


def test_an_edit_and_a_changed_source_stop_the_run_until_the_user_decides(project, capsys):
    project.write(model="search.json", inference={"calculator": "asymptotic"}).tables()
    stored = Path("workspaces/a/workspace.json")
    project.edit(stored, lambda workspace: workspace["observations"][0].update(data=[120, 80, 50, 30]))
    edited, limits = stored.read_bytes(), project.tables().limits()
    project.edit("search.json", lambda workspace: workspace["observations"][1].update(data=[600, 400]))
    assert project.run() == 2
    assert "--keep-edits" in capsys.readouterr().err
    assert run(["build", "--keep-edits"]) == 0
    assert (project.tables().limits(), stored.read_bytes()) == (limits, edited)


def test_a_failing_point_is_named_and_loses_no_other(project, capsys):
    project.scan().tables()
    project.edit(PATCH, lambda patch: signal(patch).update(data=[1.0]))
    project.edit(PATCH.with_stem("mass_500"), lambda patch: signal(patch).update(data=[0.0] * 4))
    assert list(project.tables().limits()) == ["mass_200", "mass_400", "mass_600"]
    capsys.readouterr()
    assert project.finish() == 2
    output = capsys.readouterr()
    assert "mass_300 failed" in output.err
    assert "No signal: mass_500" in output.out
    PATCH.unlink()
    assert project.tables().finish() == 0


def test_a_broken_background_stops_the_run_with_all_its_problems(project, capsys):
    def spoil(workspace):
        workspace["channels"][0]["samples"][0]["modifiers"][2]["data"]["lo"] = 0.0
        workspace["observations"][1]["data"] = [1]

    project.scan().tables().edit(BACKGROUND, spoil)
    assert project.run() == 2
    message = capsys.readouterr().err
    assert "top_theory" in message
    assert "'CR'" in message


def test_what_ifs_show_limits_before_and_after(project):
    what_if = {"no <fakes> error": {"drop_uncertainty": "fake_*"}, "more data": {"luminosity_scale": 4}}
    rows = project.scan(what_if=what_if).tables().table("what_if")
    assert len(rows) == 10
    for row in rows:
        assert float(row["observed_before"]) == project.limits()[row["point"]]
        assert (row["observed_after"] == "") == (row["what_if"] == "more data")
    model = limitflow.load("background.json", patch="signals.json", point="mass_200")
    fixed = json.loads(json.dumps(as_workspace(model)))
    fixed["measurements"][0]["config"]["parameters"].append({"name": "fake_rate", "fixed": True})
    by_hand = limitflow.limit(limitflow.load(fixed), calculator="asymptotic")
    assert float(rows[0]["observed_after"]) == pytest.approx(by_hand.observed, rel=1e-3)
    assert float(rows[1]["expected_after"]) < float(rows[1]["expected_before"])
    project.write(what_if={}).tables()
    assert not project.paths.table("what_if").exists()
    assert len(times(project.paths.points)) == 5


def test_cross_sections_scale_the_limits_and_vary_the_signal(project):
    Path("theory.csv").write_text("mass,cross_section_fb,uncertainty_fb\n200,40,8\n600,10,2\n")
    Path("paper.csv").write_text("mass,observed_pb\n200,0.01\n")
    project.scan(cross_sections={"file": "theory.csv", "scale": 0.5}, published="paper.csv").tables()
    limit = project.limits()["mass_200"]
    assert float(project.table("cross_section_limits")[0]["observed_fb"]) == pytest.approx(20 * limit)
    assert [float(row["ratio"]) for row in project.table("comparison")] == pytest.approx([20 * limit / 10])
    workspace = json.loads(
        json.dumps(as_workspace(limitflow.load("background.json", patch="signals.json", point="mass_200")))
    )
    sample = workspace["channels"][0]["samples"][0]
    sample["data"] = [1.2 * count for count in sample["data"]]
    scaled = limitflow.cls(limitflow.load(workspace), calculator="asymptotic").observed
    assert float(project.table("cls")[0]["observed_signal_up"]) == pytest.approx(scaled, rel=1e-3)


def test_toys_are_the_same_for_any_split_and_more_can_be_added(project):
    inference = {"calculator": "asymptotic", "toys_at": 400, "toys": 1000, "seed": 3}
    whole = project.scan(points=MASSES[1:3], inference=inference).tables().table("limits")
    assert [row["calculator"] for row in whole] == ["asymptotic", "toys"]
    shutil.rmtree("results")
    assert project.write(jobs={"points": 1, "toys": 3}).tables().table("limits") == whole

    thrown = times(project.paths.toys)
    project.write(inference=inference | {"toys": 2000}).tables()
    assert thrown.items() < times(project.paths.toys).items()
    assert project.limits()["mass_400"] == direct("mass_400", calculator="toys", toys=2000, seed=3).observed


def test_the_merging_job_throws_no_toy_of_the_limit_itself(project):
    inference = {"calculator": "toys", "toys": 2000}
    project.scan(points="mass_400", inference=inference, jobs={"points": 1, "toys": 2})
    for name, share in (("build", None), ("check", None), ("pilot", 0), ("toys", 0), ("toys", 1)):
        assert project.stage(name, share) == 0
    thrown = times(project.paths.toys)
    limitflow.limit(limitflow.load("workspaces/a", point="mass_400"), store=project.paths.toys, **inference)
    assert times(project.paths.toys) == thrown


def test_diagnostics_the_global_significance_and_a_submission_that_reads_back(project):
    asked = {
        "points": 400,
        "verify": 2,
        "scans": ["top_norm", ["mu", "top_norm"]],
        "interval": {"method": "minos"},
    }
    limits = project.scan(diagnostics=asked).tables().limits()
    assert project.finish(figures=True) == 0
    (point,) = project.record("diagnostics")["points"]
    assert point["point"] == "mass_400"
    assert list(point["skipped"]) == ["per_channel"]  # only one channel has signal
    for name in ("scan", "scan_top_norm", "scan_mu_top_norm", "cls_curve", "impacts"):
        assert (project.paths.plots / "mass_400" / f"{name}.pdf").exists()
    assert [entry["agrees"] for entry in project.record("verification")["points"]] == [True, True]
    excess = project.record("global_significance")["result"]
    assert excess["local_z"] == pytest.approx(max(float(row["z"]) for row in project.table("significance")))

    assert project.stage("hepdata") == 0
    assert run(["init", "results/a/hepdata.zip", "back"]) == 0
    project.file = Path("back/analysis.yaml")
    assert project.tables().limits() == pytest.approx(limits)


def test_each_setting_reruns_only_the_stages_that_read_it(project):
    Path("paper.csv").write_text("mass,observed\n200,1\n")
    settings = dict(
        project.scan(points="mass_200", jobs={"points": 1}, diagnostics={"points": [], "verify": 1}).settings
    )
    assert project.run() == 0
    assert Run(read_analysis(project.file)).outdated() == []
    for change, rerun, spared in (
        ({"plots": {"labels": {"mass": "Mass"}}}, "overview", "collect"),
        ({"diagnostics": {"points": [], "verify": 2}}, "verify", "points_0"),
        ({"inference": settings["inference"] | {"cl": 0.9}}, "points_0", "verify"),
        ({"what_if": {"x": {"drop_channel": "CR"}}}, "points_0", "build"),
        ({"published": "paper.csv"}, "collect", "build"),
        ({"blind": "SR"}, "build", "compile"),
    ):
        project.settings = settings | change
        outdated = Run(read_analysis(project.write().file)).outdated()
        assert rerun in outdated
        assert spared not in outdated


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: m.json\ninferenc: {}", "line 2: inferenc: unknown key. Did you mean 'inference'"),
        ("model: m.json\ninference:\n  cl: 95", "line 3: inference.cl"),
        ("model: m.json\ninference: {prior: flat}", "method: bayes"),
        ("model: m.json\nchannels: [a]", "Keep one of the two"),
        ("model: m.json\nname: ../up", "names folders"),
        ("model: m.json\nversion: 2", "reads version 1"),
        ("patches: p.json", "beside `model`"),
        ("", "limitflow init"),
    ],
)
def test_a_faulty_analysis_is_refused_with_its_line(project, text, message):
    project.file.write_text(text)
    with pytest.raises(InputError, match=message):
        read_analysis(project.file)


def test_values_are_read_as_people_type_them(project):
    project.file.write_text(
        "model: m.json\nname: no\nblind: on\ninference: {toys: 1e4, cl: 90%, calculator: Toys}"
    )
    analysis = read_analysis(project.file)
    inference = analysis.settings.inference
    assert (analysis.name, analysis.blind) == ("no", ["on"])
    assert (inference.toys, inference.cl, inference.calculator) == (10_000, 0.9, "toys")
