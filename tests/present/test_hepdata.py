import json
import tarfile

import pyhf
import pytest
import yaml
from builders import counting, modifier, normsys, sample, workspace
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from summaries import point, results, triangle, unanswered, with_limit

import limitflow as lf
from limitflow.formats.pyhf.patchsets import Point
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.present.hepdata.submission import write_submission
from limitflow.present.settings import PlotSettings
from limitflow.study.regions import Region, Study
from limitflow.workflow.loading import load_points

# The validator leaves its files open.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

SETTINGS = PlotSettings(energy=13, luminosity=139, labels={"m1": r"\(m_1\) in $"}, units={"m1": "GeV"})
POINTS = [
    entry | {"cross_section": {"value": 0.5}} for entry in triangle(lambda m1, _: 4 - m1 / 100, steps=4)
]
RESULTS = results(POINTS, cross_section_unit="pb")


def region(name=None, observed=12):
    def signal(m1, m2):
        added = sample("signal", (3000 - m2) / m1, modifier("mu", "normfactor"))
        return [{"op": "add", "path": "/channels/0/samples/0", "value": added}]

    background = workspace({"SR": ([sample("top", 10, normsys("rate", 1.2, 0.8))], observed)})
    points = (
        Point(entry["point"], tuple(entry["values"].values()), signal(**entry["values"])) for entry in POINTS
    )
    return Region(background, "simulated", tuple(points), name)


STUDY = Study((region(),), ("m1", "m2"))


def tables(folder):
    _, *entries = yaml.safe_load_all((folder / "submission.yaml").read_text())
    return {entry["name"]: yaml.safe_load((folder / entry["data_file"]).read_text()) for entry in entries}


def test_the_submission_is_valid_and_holds_the_results(tmp_path):
    write_submission(RESULTS, STUDY, SETTINGS, tmp_path / "hepdata")
    assert FullSubmissionValidator(autoload_remote_schemas=False).validate(
        archive=str(tmp_path / "hepdata.zip")
    )
    found = tables(tmp_path / "hepdata")
    limits = found["Upper limits on the cross section"]
    assert limits["independent_variables"][0]["header"] == {"name": r"$m_1$ in \$", "units": "GeV"}
    observed = [cell["value"] for cell in limits["dependent_variables"][0]["values"]]
    assert observed == [0.5 * entry["limit"]["observed"] for entry in POINTS]
    reach = [cell["value"] for cell in found["Contour observed"]["independent_variables"][0]["values"]]
    assert reach == pytest.approx([100 * (4 - 1.644854)] * len(reach))


def test_a_point_without_a_limit_shifts_no_row(tmp_path):
    unbounded = with_limit(POINTS[1], observed=None, expected=[1.0, 2.0, None, None, None])
    points = [POINTS[0] | {"limit": None}, unbounded, POINTS[2]]
    write_submission(results(points), STUDY, SETTINGS, tmp_path / "hepdata")
    limits = tables(tmp_path / "hepdata")["Upper limits"]
    m2, observed = limits["independent_variables"][1]["values"], limits["dependent_variables"][0]["values"]
    assert [cell["value"] for cell in m2] == [0, 100]
    assert [cell["value"] for cell in observed] == ["-", POINTS[2]["limit"]["observed"]]


def test_pyhf_applies_the_patchset(tmp_path):
    write_submission(RESULTS, STUDY, SETTINGS, tmp_path / "hepdata", inspire=1234567)
    with tarfile.open(tmp_path / "hepdata" / "likelihoods.tar.gz") as archive:
        background, patchset = (
            json.load(archive.extractfile(name)) for name in ("BkgOnly.json", "patchset.json")
        )
    assert patchset["metadata"]["references"] == {"hepdata": "ins1234567"}
    assert pyhf.PatchSet(patchset).apply(background, (200, 100)).samples == ["signal", "top"]


@pytest.mark.parametrize("source", ["hepdata", "hepdata.zip", "hepdata/likelihoods.tar.gz"])
@pytest.mark.parametrize(
    "study",
    [
        STUDY,
        Study((region("A"), region("B", 7)), ("m1", "m2")),
        Study((Region(counting(12, 10), "simulated"),)),
    ],
    ids=["patchset", "regions", "one workspace"],
)
def test_the_likelihoods_read_back_to_the_same_limits(study, source, tmp_path):
    def limits(model):
        points = load_points(model)
        return [
            (p.region, p.name, p.values, lf.limit(p.model(), calculator="asymptotic").observed)
            for p in points
        ]

    write_submission(RESULTS if study.axes else results([point(1)]), study, SETTINGS, tmp_path / "hepdata")
    assert limits(tmp_path / source) == limits(study)


def test_a_second_export_is_the_same(tmp_path):
    first = [path.read_bytes() for path in write_submission(RESULTS, STUDY, SETTINGS, tmp_path / "hepdata")]
    assert first == [
        path.read_bytes() for path in write_submission(RESULTS, STUDY, SETTINGS, tmp_path / "hepdata")
    ]


def test_blind_or_incomplete_results_are_not_published(tmp_path):
    with pytest.raises(InputError, match="blind in SR"):
        write_submission(results(POINTS, blind=["SR"]), STUDY, SETTINGS, tmp_path / "hepdata")
    with pytest.raises(ComputationError, match="no result to publish for failed"):
        write_submission(
            results([*POINTS, unanswered("failed", m1=1, m2=1)]), STUDY, SETTINGS, tmp_path / "hepdata"
        )
    assert not list(tmp_path.iterdir())
