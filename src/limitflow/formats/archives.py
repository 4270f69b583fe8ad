"""The JSON files of a tar or zip archive, read in memory, or of a folder."""

import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import IO, Any

from limitflow.formats.compression import DAMAGE, check_compression, decompressed, is_compressed, opened
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import find, read_file
from limitflow.foundation.size_limits import SizeLimit

#: A function that returns each JSON file's bytes, by its path with `/` between the parts.
Members = dict[str, Callable[[], bytes]]

SUFFIXES = (".tar", ".gz", ".tgz", ".zip", ".bz2", ".xz")
_ZIP = b"PK"
_COMPRESSED_JSON = re.compile(r"(?<=\.json)\.(gz|bz2|xz)$", re.IGNORECASE)
_DAMAGE = (*DAMAGE, tarfile.TarError, zipfile.BadZipFile)


def is_archive(content: bytes) -> bool:
    """Tell from the first bytes whether a file is a zip or tar archive, or is compressed."""
    return is_compressed(content) or content.startswith(_ZIP + b"\x03\x04") or content[257:262] == b"ustar"


def compressed_text(content: bytes, origin: str) -> bytes:
    """Return the start of a compressed text, or nothing for an archive."""
    start = decompressed(content, origin, first=512) if is_compressed(content) else b""
    return b"" if b"\0" in start else start  # a tar header is padded with zeros


def archive_members(content: bytes, origin: str) -> Members:
    return _opened(_unpack(content, origin), origin)


def folder_members(folder: Path) -> Members:
    members: Members = {
        path.relative_to(folder).as_posix(): partial(read_file, path) for path in json_files(folder)
    }
    return _opened(members, str(folder))


def _opened(members: Members, origin: str) -> Members:
    """Look inside the only archive among files without JSON, as in a HEPData record."""
    if len(members) == 1 and not _json_members(members):
        ((name, read),) = members.items()
        members = _unpack(read(), f"{origin}/{name}")
    return _json_members(members)


def _json_members(members: Members) -> Members:
    """Name a compressed JSON file as the plain one, unless that is there too."""
    plain: Members = {}
    for name in sorted(members):
        plain.setdefault(_COMPRESSED_JSON.sub("", name), members[name])
    return {name: read for name, read in plain.items() if name.lower().endswith(".json")}


def _unpack(content: bytes, origin: str) -> Members:
    try:
        files = (_read_zip if content.startswith(_ZIP) else _read_tar)(content, _Budget(len(content), origin))
    except InputError:
        raise
    except (*_DAMAGE, RuntimeError, ValueError):  # zipfile's errors for passwords and odd headers
        raise InputError(
            f"{origin}: this is not a whole tar or zip archive that opens without a password. "
            "Download it again, or unpack it and give the folder or file."
        ) from None
    return {name: partial(files.__getitem__, name) for name in sorted(files)}


def json_files(folder: Path) -> list[Path]:
    """Return the files that reading a folder as a model depends on."""
    paths = find(folder, "**/*")
    return sorted(
        path for path in paths if _is_wanted(path.relative_to(folder).as_posix()) and not path.is_dir()
    )


class _Budget:
    """Counts what an archive says it holds, before any of it is unpacked."""

    def __init__(self, packed: int, origin: str) -> None:
        self._packed = packed
        self._origin = origin
        self._size = self._members = 0

    def spend(self, size: int) -> None:
        self._members += 1
        self._size += max(size, 0)
        SizeLimit.MEMBERS.enforce(self._members, self._origin)
        SizeLimit.UNPACKED_SIZE.enforce(self._size, self._origin)
        SizeLimit.FILE_SIZE.enforce(size, self._origin)
        check_compression(self._packed, self._size, self._origin)


def _read_zip(content: bytes, budget: _Budget) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for entry in archive.infolist():
            budget.spend(entry.file_size)
        files = {}
        for entry in archive.infolist():
            if _is_wanted(name := _normal(entry.filename)) and not entry.is_dir():
                with archive.open(entry) as stream:
                    files[name] = stream.read(entry.file_size + 1)  # a header may understate the size
        return files


class _CountedStream:
    """tarfile reads long names and attributes into memory by itself, so all that it reads is counted."""

    def __init__(self, stream: IO[bytes], budget: _Budget) -> None:
        self._stream, self._budget = stream, budget

    def read(self, size: int) -> bytes:
        self._budget.spend(len(block := self._stream.read(size)))
        return block


def _read_tar(content: bytes, budget: _Budget) -> dict[str, bytes]:
    files, links = {}, {}
    counted: Any = _CountedStream(opened(content), copy(budget))
    with tarfile.open(fileobj=counted, mode="r|", bufsize=2**16) as archive:
        for entry in archive:
            name = _normal(entry.name)
            budget.spend(entry.size)
            if entry.issym() or entry.islnk():
                start = posixpath.dirname(name) if entry.issym() else ""
                links[name] = _normal(posixpath.join(start, entry.linkname))
            elif _is_wanted(name) and entry.isfile() and (stream := archive.extractfile(entry)):
                files[name] = stream.read()
    while counted.read(2**20):  # the checksum of a compressed archive comes last
        pass
    for name, target in links.items():
        if _is_wanted(name) and target in files:
            budget.spend(len(files[target]))
            files[name] = files[target]
    return files


def _normal(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _is_wanted(name: str) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))
    return name.lower().endswith((".json", *SUFFIXES)) and not hidden
