"""The examples in the README and the docs run as they stand."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from limitflow.cli.main import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "workspaces" / "README.md"]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ limitflow (.*)", re.MULTILINE)


def needs_only_committed_files(arguments):
    return arguments[0] == "count" or any(
        word.startswith("workspaces/") and Path(word).is_file() for word in arguments[1:2]
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "workspaces").mkdir()
    for workspace in ROOT.glob("workspaces/*.json"):
        shutil.copy(workspace, tmp_path / "workspaces")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
            continue
        for line in COMMAND.findall(text.replace("\\\n", " ")):
            arguments = shlex.split(re.split(r" [|>] ", line)[0], comments=True)
            if needs_only_committed_files(arguments):
                assert run(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "docs" / "generate.py")["generated"]().items():
        assert path.read_text("utf-8") == text, "Run python docs/generate.py"


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("src/**/analysis.yaml")],
    ids=lambda path: path.parent.name,
)
def test_the_schema_takes_every_example_and_no_misspelt_key(path):
    schema = jsonschema_rs.validator_for(json.loads((ROOT / "docs/analysis.schema.json").read_text("utf-8")))
    text = re.sub(r"\b(\d)e(\d)", r"\1.0e+\2", path.read_text("utf-8"))  # editors read 1e6 as a number
    schema.validate(json.loads(json.dumps(yaml.safe_load(text))))
    assert not schema.is_valid({"model": "a.json", "calculater": "toys"})
