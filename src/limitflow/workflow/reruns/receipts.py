"""What each job really read and wrote, and so whether it must run again.

Nothing is listed by hand. While a job runs, `foundation.files` reports every file that it opens and every
folder that it searches, and the job sees its analysis through a wrapper that notes each setting.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import orjson
from pydantic_core import to_json

from limitflow.foundation.digests import digest
from limitflow.foundation.files import find, stamp, witnessed, write_file
from limitflow.results.provenance import code_digest
from limitflow.workflow.analysis import Analysis
from limitflow.workflow.reruns.file_digests import FileDigests


@dataclass(slots=True)
class Receipt:
    """The digest of everything that one job depended on, and of the files that it made."""

    code: str
    settings: dict[str, str] = field(default_factory=dict)  # by the attribute of the analysis
    files: dict[str, str | None] = field(default_factory=dict)  # None if it was looked for, and absent
    stamps: dict[str, str | None] = field(default_factory=dict)  # of the files of events
    searches: dict[str, dict[str, str]] = field(default_factory=dict)  # by folder and pattern
    outputs: dict[str, str | None] = field(default_factory=dict)


class Receipts:
    """The receipts of one analysis in this working folder."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.digests = analysis, FileDigests(analysis.paths.local / "digests.json")

    def of(self, job: str) -> Receipt | None:
        with suppress(OSError, ValueError, TypeError):
            return Receipt(**orjson.loads(self._path(job).read_bytes()))
        return None

    def is_current(self, job: str) -> bool:
        """Say whether the job would read what it read last time, and its outputs are as it left them."""
        receipt = self.of(job)
        if receipt is None or receipt.code != code_digest():
            return False
        searches = ((Path(folder), *item) for folder, own in receipt.searches.items() for item in own.items())
        files = receipt.files | receipt.outputs
        return (
            all(self.setting(name) == known for name, known in receipt.settings.items())
            and all(self.search(folder, pattern) == known for folder, pattern, known in searches)
            and all(stamp(Path(name)) == known for name, known in receipt.stamps.items())
            and all(self.digests.of(Path(name)) == known for name, known in files.items())
        )

    def setting(self, name: str) -> str:
        with witnessed(None):
            return digest(to_json(attrgetter(name)(self.analysis)))

    def search(self, folder: Path, pattern: str) -> str:
        with witnessed(None):
            return digest([str(path) for path in find(folder, pattern)])

    def issue(self, job: str, receipt: Receipt) -> None:
        with witnessed(None):
            write_file(self._path(job), orjson.dumps(asdict(receipt)))
        self.digests.save()

    def withdraw(self, job: str) -> None:
        self._path(job).unlink(missing_ok=True)

    def jobs(self) -> list[str]:
        """Return the jobs that have a receipt, whether or not today's analysis has them."""
        return [path.stem for path in self._path("*").parent.glob("[!.]*.json")]

    def _path(self, job: str) -> Path:
        return self.analysis.paths.local / "receipts" / f"{job}.json"


class Recorder:
    """Fills a receipt while a job runs. `before_writing` is told of each output, and may refuse it."""

    def __init__(self, receipts: Receipts, before_writing: Callable[[Path], bool]) -> None:
        self._receipts, self._before_writing = receipts, before_writing
        self.receipt = Receipt(code_digest())
        self.analysis = cast(Analysis, _Noting(receipts.analysis, "", self._note_setting))

    def reading(self, path: Path) -> None:
        if str(path) not in self.receipt.files:  # before it is read, so that a change meanwhile is seen
            self.receipt.files[str(path)] = self._receipts.digests.of(path)

    def stamping(self, path: Path) -> None:
        self.receipt.stamps.setdefault(str(path), stamp(path))

    def searching(self, folder: Path, pattern: str) -> None:
        known = self.receipt.searches.setdefault(str(folder), {})
        if pattern not in known:
            known[pattern] = self._receipts.search(folder, pattern)

    def writing(self, path: Path) -> None:
        if self._before_writing(path):
            self.receipt.outputs[str(path)] = None

    def written(self, path: Path, content: Path) -> None:
        if str(path) in self.receipt.outputs:
            self.receipt.outputs[str(path)] = digest(content)

    def _note_setting(self, name: str) -> None:
        if name not in self.receipt.settings:
            self.receipt.settings[name] = self._receipts.setting(name)


class _Noting:
    """Hands out the attributes of an analysis, or of its `settings`, and notes which."""

    def __init__(self, whole: object, prefix: str, note: Callable[[str], None]) -> None:
        self._whole, self._prefix, self._note = whole, prefix, note

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._whole, name)
        if name == "settings":
            return _Noting(value, "settings.", self._note)
        if callable(value):  # the methods of an analysis resolve paths
            self._note("settings" if self._prefix else "folder")
        elif name not in ("paths", "yaml"):  # they name outputs, and the places of errors
            self._note(self._prefix + name)
        return value
