"""What happens around the jobs: choosing the analysis, checking and locking it, and tidying up."""

import sys
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote, unquote

from limitflow.foundation.errors import InputError
from limitflow.foundation.files import write_file
from limitflow.workflow import demo
from limitflow.workflow.analysis import Analysis, read_analysis
from limitflow.workflow.paths import Paths
from limitflow.workflow.reruns import ownership
from limitflow.workflow.reruns.receipts import Receipts
from limitflow.workflow.reruns.records import write_record

#: A failed job leaves its exit status beside its log, in a file with this suffix.
FAILED = ".failed"
_KEY = "analysis_file"


def override_for(analysis: Analysis) -> str:
    """Name the file in a `--config` entry, since Snakemake cannot read all the YAML that we can."""
    return f"{_KEY}={quote(str(analysis.file))}"


def chosen_analysis(configfiles: Sequence[Path], overrides: Mapping[str, Any]) -> Analysis:
    """Read the file given to Snakemake afresh, since Snakemake takes `1e-3` for text and `no` for False."""
    files = [*configfiles, *(Path(unquote(value)) for key, value in overrides.items() if key == _KEY)]
    if set(overrides) - {_KEY} or len(files) > 1:
        _refuse("limitflow takes all its settings from one --configfile. Put them there, without --config.")
    with _refusing():
        analysis = read_analysis(Path(files[0]) if files else demo.ANALYSIS)
        analysis.check_owner()
    return analysis


class Run:
    """One run of Snakemake on an analysis."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.paths, self.receipts = analysis, analysis.paths, Receipts(analysis)
        shares = analysis.settings.jobs
        counts = {"pilot": shares.points * bool(shares.toys), "toys": shares.toys, "points": shares.points}
        self.jobs = [
            *["simulate"] * analysis.is_demo,
            *(f"fill_{share}" for share in range(analysis.fill_jobs)),
            *("compile", "build", "check"),
            *(f"{stage}_{share}" for stage, count in counts.items() for share in range(count)),
            *("collect", "diagnostics", "look_elsewhere", "verify", "changes"),
            *("overview", "details", "report", "summary"),
        ]

    def aim_at(self, targets: Collection[str]) -> None:
        """The HEPData submission is an output only of a run that asks for it."""
        if {"hepdata", str(self.paths.submission)} & set(targets):
            self.jobs.append("hepdata")

    def outdated(self) -> list[str]:
        """Return the jobs that must run. Snakemake adds those that come after them."""
        jobs = [job for job in self.jobs if not self.receipts.is_current(job)]
        self.receipts.digests.save()
        return jobs if jobs or ownership.is_tidy(self.receipts, self.jobs) else ["summary"]

    def touch_triggers(self) -> None:
        """Each rule has a trigger among its inputs, which changes whenever the rule must run."""
        outdated = {*self.outdated(), *["hepdata"] * (not self.receipts.is_current("hepdata"))}
        for job in (*self.jobs, "hepdata"):
            if job in outdated or not self.paths.trigger(job).exists():
                write_file(self.paths.trigger(job), uuid.uuid4().hex)

    def start(self, *, afresh: bool) -> None:
        """Check the analysis, and keep other runs out until `finish`. `afresh` reuses only toys."""
        from limitflow.study.store import read_stored
        from limitflow.workflow.gate import check_analysis

        with _refusing(), ExitStack() as held:
            held.enter_context(self.analysis.lock())
            for marker in self.paths.local.glob(f"logs/*{FAILED}"):
                marker.unlink()
            if "hepdata" in self.jobs and self.analysis.blind:
                raise InputError(f"{self.analysis.name} is blind. Unblind it before publishing.")
            if self.receipts.is_current("build"):  # or else that job checks, once it has the new model
                check_analysis(self.analysis, read_stored(self.paths.workspaces))
            self._held = held.pop_all()
        write_record(self.paths.run, "run", {"token": uuid.uuid4().hex, "afresh": afresh})

    def finish(self) -> None:
        """Remove what is out of date, and print each distinct error last, wherever its job ran."""
        failed = failures(self.paths)
        if self.paths.job_log("build") not in failed:  # which would have refused the run, and changed nothing
            ownership.sweep(self.receipts, self.jobs)
            for log in failed:
                ownership.claim(self.paths, "failures", [self.paths.logs / log.name])
                write_file(self.paths.logs / log.name, log.read_bytes())
        self.receipts.digests.save()
        self._held.close()
        errors = {}
        for log, status in failed.items():
            text = "\n" + log.read_text(errors="replace")
            begin = text.rfind("\nTraceback") if "\nTraceback" in text else text.find("\nerror: ")
            errors[
                text[begin:].strip() if begin >= 0 else f"error: {log.stem} ended with status {status}."
            ] = log
        for error, log in errors.items():
            print(f"\n{error}\n(from the job {log.stem})", file=sys.stderr)


def failures(paths: Paths) -> dict[Path, int]:
    """Return the logs of the jobs that failed in this run, each with its exit status."""
    markers = sorted(paths.local.glob(f"logs/*{FAILED}"))
    return {marker.with_suffix(""): int(marker.read_text() or 1) for marker in markers}


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _refuse(str(error))


def _refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(2)
