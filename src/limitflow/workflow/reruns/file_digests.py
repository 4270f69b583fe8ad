"""The SHA-256 of files, remembered for as long as a file is untouched."""

import time
from contextlib import suppress
from pathlib import Path

import orjson

from limitflow.foundation.digests import digest
from limitflow.foundation.files import witnessed, write_file

#: A file that changed this recently could change again within the file system's tick, and look the same.
_SETTLED_SECONDS = 2.0


class FileDigests:
    """A file counts as untouched while its size, inode and both times stay the same.

    Programs can set the time of modification, but not that of the last status change.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._known: dict[str, list[str]] = {}
        self._learned: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            self._known = dict(orjson.loads(memory.read_bytes()))

    def of(self, path: Path) -> str | None:
        """Return None if there is no such file."""
        try:
            found = path.stat()
            state = f"{found.st_size} {found.st_ino} {found.st_mtime_ns} {found.st_ctime_ns}"
            if (known := self._known.get(str(path))) and known[0] == state:
                return known[1]
            is_settled = time.time() - found.st_ctime > _SETTLED_SECONDS
            content = digest(path) if path.is_file() else "not a file"
        except (OSError, ValueError):
            return None
        if is_settled:
            self._known[str(path)] = self._learned[str(path)] = [state, content]
        return content

    def save(self) -> None:
        """Add to what other jobs have saved meanwhile. An entry that gets lost costs only time."""
        if self._learned:
            with witnessed(None):
                write_file(self._memory, orjson.dumps(FileDigests(self._memory)._known | self._learned))
            self._learned = {}
