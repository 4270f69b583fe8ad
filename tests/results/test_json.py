"""A result goes to JSON and comes back."""

import json
import tarfile
from pathlib import Path

import pytest

import limitflow as lf
from limitflow.results.analyses import PointAnswers, Summary
from limitflow.results.fits import FitResult

FUNCTIONS = "fit cls limit significance scan interval pulls correlations impacts yields gof injection"


@pytest.mark.parametrize(
    "name", [*FUNCTIONS.split(), "cls_curve", "templates", "findings", "verify", "diagnose"]
)
def test_a_result_comes_back_equal_and_prints_the_same(workspaces, name):
    result = getattr(lf, name)(lf.load(workspaces / "search.json"))
    kind = FitResult if name == "fit" else type(result)
    back = kind.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))
    assert back == result
    assert repr(back) == repr(result)


@pytest.mark.parametrize(
    ("name", "kind"), [("points/mass_100.json", PointAnswers), ("results.json", Summary)]
)
def test_results_of_the_first_release_open(name, kind):
    with tarfile.open(Path(__file__).parents[1] / "workflow" / "run_by_0.1.0.tar.gz") as archive:
        stored = json.load(archive.extractfile(f"results/old/{name}"))
    assert len(numbers(stored)) > 10
    assert numbers(stored) <= numbers(kind.from_dict(stored).to_dict())


def numbers(document):
    if isinstance(document, dict):
        document = [value for key, value in document.items() if key != "provenance"]
    if isinstance(document, list):
        return set().union(*map(numbers, document))
    return {document} if isinstance(document, float) else set()
