"""The YAML in the pages on histograms is what the schema takes."""

import re
from pathlib import Path

from limitflow.building.build import build_study
from limitflow.workflow.analysis import read_analysis
from limitflow.workflow.demo.simulation import simulate

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_first_analysis_builds(tmp_path):
    simulate(tmp_path / "results/demo/inputs")
    path = tmp_path / "my_search/analysis.yaml"
    path.parent.mkdir()
    path.write_text(blocks("first-analysis.md")[0], encoding="utf-8")
    study = build_study(read_analysis(path).source, path.parent)
    assert (len(study.regions[0].points), study.notes) == (5, ())


def test_the_reference_examples_are_valid(folder):
    for block in blocks("histograms.md"):
        keys = re.findall(r"^(\w+):", block, re.MULTILINE)
        sections = {"channels": "[SR, CR]", "backgrounds": "[top, diboson, fakes]"} | dict.fromkeys(keys)
        assert folder.config(block, **sections).model_fields_set >= set(keys)
