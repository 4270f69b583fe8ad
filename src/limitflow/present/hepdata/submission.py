"""Writing and validating the files of a submission."""

import gzip
import io
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from limitflow import __version__
from limitflow.formats.pyhf import additions
from limitflow.formats.pyhf.patchsets import Patchset, write_patchset
from limitflow.formats.pyhf.readable import readable_json
from limitflow.foundation.errors import ComputationError, InputError
from limitflow.foundation.files import file_name, replacing, write_file
from limitflow.present.hepdata.data_tables import contour_tables, point_tables
from limitflow.present.hepdata.measurement_tables import measurement_tables
from limitflow.present.settings import PlotSettings
from limitflow.present.text import literal
from limitflow.results.analyses import Diagnosis, Summary
from limitflow.study.regions import Study

_ARCHIVE = "likelihoods.tar.gz"
_CONTENTS = "the background, and a patch for each signal point."
_AS_PYHF = {"description": f"The statistical model as pyhf JSON: {_CONTENTS}", "type": "HistFactory"}
_WITH_ADDITIONS = {"description": f"The statistical model as JSON for limitflow: {_CONTENTS}"}


def write_submission(
    summary: Summary,
    study: Study,
    settings: PlotSettings,
    folder: Path,
    *,
    inspire: int = 0,
    diagnoses: Sequence[Diagnosis] = (),
) -> list[Path]:
    """Write the submission into `folder`, and beside it as the zip file that HEPData takes.

    `inspire` is the number of the paper's INSPIRE record, which a patchset must name.
    """
    if summary.blind:
        raise InputError(
            f"{summary.analysis} is blind in {', '.join(summary.blind)}, so its workspace holds no observed "
            "counts there. Unblind it before publishing."
        )
    if failed := [point.point for point in summary.points if point.status == "failed"]:
        raise ComputationError(f"There is no result to publish for {', '.join(failed)}. Mend or remove them.")
    is_plain = not any(additions.are_in(region.background) for region in study.regions)
    resource = {"location": _ARCHIVE} | (_AS_PYHF if is_plain else _WITH_ADDITIONS)
    files = {
        **_tables(summary, diagnoses, settings, resource),
        _ARCHIVE: _tarred(_models(summary, study, inspire)),
    }
    _validate(files)
    for name, content in files.items():
        write_file(folder / name, content)
    upload = folder.with_name(f"{folder.name}.zip")
    with replacing(upload) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return [*(folder / name for name in files), upload]


def _tables(
    summary: Summary, diagnoses: Sequence[Diagnosis], settings: PlotSettings, resource: dict[str, str]
) -> dict[str, bytes]:
    keywords, qualifiers = [], []
    if settings.energy:
        keywords.append({"name": "cmenergies", "values": [1000 * settings.energy]})
        qualifiers.append({"name": "SQRT(S)", "value": 1000 * settings.energy, "units": "GEV"})
    if settings.luminosity:
        qualifiers.append({"name": "LUMINOSITY", "value": settings.luminosity, "units": "fb$^{-1}$"})
    comment = f"Results of {literal(summary.analysis)}, computed with limitflow {__version__}."
    entries: list[dict[str, Any]] = [{"comment": comment, "additional_resources": [resource]}]
    files = {}
    searched = (
        (*point_tables(summary, settings), *contour_tables(summary, settings))
        if summary.goal == "search"
        else ()
    )
    for table in (*searched, *measurement_tables(summary, diagnoses)):
        file = f"table_{len(entries)}.yaml"
        entries.append(
            {"name": table.name, "description": table.description, "keywords": keywords, "data_file": file}
        )
        dependent = [variable | {"qualifiers": qualifiers} for variable in table.dependent]
        files[file] = _yaml({"independent_variables": table.independent, "dependent_variables": dependent})
    return {"submission.yaml": _yaml(*entries), **files}


def _yaml(*documents: Any) -> bytes:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump_all(documents, Dumper=dumper, sort_keys=False, default_flow_style=None).encode()


def _models(summary: Summary, study: Study, inspire: int) -> Iterator[tuple[str, Any]]:
    for region in study.regions:
        folder = f"{file_name(region.name)}/" if region.name else ""
        if region.points:
            yield f"{folder}BkgOnly.json", region.background
            patchset = Patchset(region.origin, study.axes, region.points)
            about = {
                "description": f"The signal points of {summary.analysis}",
                "inspire": f"ins{inspire:07d}",
            }
            yield f"{folder}patchset.json", write_patchset(patchset, region.background, **about)
        else:
            yield f"{folder}workspace.json", region.background


def _tarred(documents: Iterator[tuple[str, Any]]) -> bytes:
    """Pack JSON documents without dates, so that the same ones give the same bytes."""
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for name, document in documents:
            content = readable_json(document).encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _validate(files: Mapping[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the validator's own deprecations and unclosed files
        from hepdata_validator.full_submission_validator import FullSubmissionValidator

        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        validator = FullSubmissionValidator(autoload_remote_schemas=False)
        if not validator.validate(directory=folder):
            problems = [entry.message for entries in validator.get_messages().values() for entry in entries]
            raise ComputationError("hepdata-validator refuses the submission:\n" + "\n".join(problems))
