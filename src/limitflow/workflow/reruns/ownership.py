"""Which files under results/ and plots/ are ours, so that stale ones go and the user's stay.

Each of the two folders has a manifest. A job adds a file to its journal beside it before writing that
file, so an interrupted run leaves nothing unlisted. The journals go into the manifest when a run ends.
"""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from limitflow.foundation.files import is_draft, witnessed
from limitflow.workflow.paths import TABLES, Paths
from limitflow.workflow.reruns.receipts import Receipts
from limitflow.workflow.reruns.records import earlier, write_record

_MANIFEST, _JOURNALS = ".files.json", ".unfinished"
_TOY_BLOCK = re.compile(r"\d+_\d+\.npz")


def claim(paths: Paths, job: str, files: Iterable[Path]) -> None:
    """Add files to a job's journals."""
    for path in files:
        for home in _homes(paths):
            if path.is_relative_to(home):
                (home / _JOURNALS).mkdir(parents=True, exist_ok=True)
                with (home / _JOURNALS / job).open("ab") as journal:
                    journal.write(b"\n" + orjson.dumps(path.relative_to(home).as_posix()))


def owned(receipts: Receipts) -> set[Path]:
    """Return the files that any run has written, and that still exist."""
    paths = receipts.analysis.paths
    files = {Path(name) for job in receipts.jobs() if (found := receipts.of(job)) for name in found.outputs}
    for home in _homes(paths):
        names = list(earlier(home / _MANIFEST).get("files", ()))
        for journal in (home / _JOURNALS).glob("*"):
            for line in journal.read_bytes().splitlines():
                with suppress(ValueError):  # it may have been cut short
                    names.append(orjson.loads(line))
        files.update(home / str(name) for name in names)
    files.update(_of_first_release(paths))
    inside = (path for path in files if any(map(path.is_relative_to, _homes(paths))))
    return {path for path in inside if ".." not in path.parts and path.is_file()}


def is_tidy(receipts: Receipts, jobs: Collection[str]) -> bool:
    """Say whether the manifests list just the outputs of these jobs, and no run was cut short."""
    paths = receipts.analysis.paths
    outputs = {Path(name) for job in jobs if (found := receipts.of(job)) for name in found.outputs}
    listed = {home / name for home in _homes(paths) for name in earlier(home / _MANIFEST).get("files", ())}
    return listed == outputs and not any((home / _JOURNALS).exists() for home in _homes(paths))


def sweep(receipts: Receipts, jobs: Collection[str]) -> None:
    """Remove all that we wrote, but for the up-to-date outputs of these jobs.

    While a job is unfinished, the results of single points stay, so that it can resume. Each is checked
    before it is used.
    """
    paths, files = receipts.analysis.paths, owned(receipts)
    while True:  # removing a file outdates the jobs that read it
        current = [job for job in jobs if receipts.is_current(job)]
        wanted = {Path(name) for job in current if (found := receipts.of(job)) for name in found.outputs}
        if "collect" not in current:
            wanted |= {path for path in files if path.is_relative_to(paths.points)}
        if set(jobs) - {*current, "summary", "hepdata"}:
            wanted |= {path for path in files if path.is_relative_to(paths.reusable)}
        if not files - wanted:
            break
        _remove(files - wanted, paths)
        files &= wanted
    for job in set(receipts.jobs()) - set(current):
        receipts.withdraw(job)
    homes = (*_homes(paths), paths.workspaces)
    _remove([path for home in homes for path in home.rglob(".*") if is_draft(path)], paths)
    _write_manifests(paths, files, receipts.analysis.blind)


def forget_unblinded(receipts: Receipts) -> None:
    """Remove everything that a run wrote which saw a channel that is blind now."""
    paths, blind = receipts.analysis.paths, receipts.analysis.blind
    exposed = [home for home in _homes(paths) if not set(blind) <= set(_blind_in(home))]
    if not exposed:
        return
    files = owned(receipts)
    stale = {path for path in files if any(map(path.is_relative_to, exposed))}
    stale -= {*paths.simulation.glob("*"), *paths.filled.glob("*")}  # this run has just made those
    _remove([*stale, *(path for home in exposed for path in home.rglob(".*") if is_draft(path))], paths)
    if paths.folder in exposed:
        keep_toys(paths, ())
        for log in paths.local.glob("logs/*"):
            log.write_bytes(b"")
    _write_manifests(paths, files - stale, blind)


def note_unblinding(receipts: Receipts) -> None:
    """Before a run sees more channels, have the manifests say so."""
    paths, blind = receipts.analysis.paths, receipts.analysis.blind
    if any(set(_blind_in(home)) - set(blind) for home in _homes(paths)):
        _write_manifests(paths, owned(receipts), blind)


def keep_toys(paths: Paths, folders: Collection[str | None]) -> None:
    """Remove the stored toys of all models but those whose folders are named."""
    blocks = (path for path in paths.toys.rglob("*.npz") if _TOY_BLOCK.fullmatch(path.name) or is_draft(path))
    _remove([path for path in blocks if path.relative_to(paths.toys).parts[0] not in folders], paths)


def _homes(paths: Paths) -> tuple[Path, Path]:
    return paths.folder, paths.plots


def _blind_in(home: Path) -> list[str]:
    found: list[str] = earlier(home / _MANIFEST).get("blind", [])
    return found


def _write_manifests(paths: Paths, files: Collection[Path], blind: list[str]) -> None:
    for home in _homes(paths):
        names = sorted(path.relative_to(home).as_posix() for path in files if path.is_relative_to(home))
        content = {"blind": blind, "files": names}
        if earlier(home / _MANIFEST) != content:
            with witnessed(None):
                write_record(home / _MANIFEST, "files", content)
        shutil.rmtree(home / _JOURNALS, ignore_errors=True)


def _remove(files: Iterable[Path], paths: Paths) -> None:
    """Delete files, and the folders that this leaves empty."""
    for path in files:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for folder in path.parents:
                if folder in (*_homes(paths), paths.workspaces):
                    break
                folder.rmdir()


def _of_first_release(paths: Paths) -> Iterator[Path]:
    """Version 0.1 kept no manifest. It listed its figures, and the rest had fixed names."""
    bookkeeping = paths.folder / ".jobs"
    if not (bookkeeping / "blind.json").exists():
        return
    for stage in ("overview", "details"):
        yield from map(Path, earlier(bookkeeping / f"{stage}.json").get("files", ()))
    yield from bookkeeping.rglob("*.json")
    yield from (path for path in paths.points.rglob("*.json") if earlier(path))
    yield from (*map(paths.table, TABLES), *paths.logs.glob("*.log*"), *paths.hepdata.glob("table_*.yaml"))
    yield from (
        paths.hepdata / name for name in ("submission.yaml", "likelihoods.tar.gz", ".snakemake_timestamp")
    )
    yield from (paths.sources, paths.model, paths.results, paths.global_significance, paths.diagnostics)
    yield from (paths.verification, paths.changes, paths.report, paths.summary, paths.submission)
