"""Reading a file within the size limits, and writing one whole or not at all."""

import codecs
import gc
import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import jiter

from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problem
from limitflow.foundation.size_limits import SizeLimit


class Witness(Protocol):
    """Is told of every file that is read or written, and of every folder that is searched."""

    def reading(self, path: Path) -> None: ...

    def stamping(self, path: Path) -> None: ...

    def searching(self, folder: Path, pattern: str) -> None: ...

    def writing(self, path: Path) -> None: ...

    def written(self, path: Path, content: Path) -> None: ...


_witnesses: list[Witness | None] = [None]  # one for all threads, since a job's threads read for it
_readers: list[list[Path]] = []


@contextmanager
def witnessed(witness: Witness | None) -> Iterator[None]:
    """Report to this witness alone, or to none, inside the block."""
    _witnesses.append(witness)
    try:
        yield
    finally:
        _witnesses.pop()


def note_reading(path: Path) -> Path:
    """Say that what follows depends on a file, or on its absence. For files that a library opens."""
    if witness := _witnesses[-1]:
        witness.reading(path)
    for found in _readers:
        found.append(path)
    return path


def note_stamp(path: Path) -> str | None:
    """Say that what follows depends on a file that is too large to digest, and return its `stamp`."""
    if witness := _witnesses[-1]:
        witness.stamping(path)
    return stamp(path)


def stamp(path: Path) -> str | None:
    """Return what changes whenever a file does. Programs cannot set the time of the last status change."""
    try:
        found = path.stat()
    except OSError:
        return None
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


@contextmanager
def files_read() -> Iterator[list[Path]]:
    """Collect the files that are read inside the block, or looked for. The list grows as they are."""
    found: list[Path] = []
    _readers.append(found)
    try:
        yield found
    finally:
        _readers.pop()


def from_here(path: Path) -> Path:
    """Return a path inside the working folder as a relative one, so that no output tells where that is."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def find(folder: Path, pattern: str) -> list[Path]:
    """Return the paths that match, in order."""
    if witness := _witnesses[-1]:
        witness.searching(folder, pattern)
    paths = list(islice(folder.glob(pattern), SizeLimit.MEMBERS.most + 1))
    SizeLimit.MEMBERS.enforce(len(paths), folder)
    return sorted(paths)


def read_file(path: Path, limit: SizeLimit = SizeLimit.FILE_SIZE, *, first: int | None = None) -> bytes:
    """Return the bytes of a file or pipe, or the `first` so many. Any failure is an InputError."""
    note_reading(path)
    try:
        limit.enforce(first or path.stat().st_size, path)
        with path.open("rb") as stream:
            content = stream.read(first or (-1 if path.is_file() else limit.most + 1))
    except FileNotFoundError:
        nearest = get_close_matches(path.name, [entry.name for entry in path.parent.glob("*")], n=1)
        hint = f"Did you mean '{nearest[0]}'?" if nearest else "Check the path."
        raise InputError(Problem("there is no such file", hint, str(path))) from None
    except OSError as error:
        raise InputError(
            Problem(f"cannot be read ({error.strerror})", "Check the path.", str(path))
        ) from None
    limit.enforce(len(content), path)
    return content


def parse_json(content: bytes, origin: object) -> Any:
    """Parse JSON. NaN is let through, for the caller to refuse with the name of its place."""
    if len(content) > SizeLimit.JSON_CONTAINERS.most:
        SizeLimit.JSON_CONTAINERS.enforce(content.count(b"[") + content.count(b"{"), origin)
    try:
        with collection_paused():
            return jiter.from_json(content.removeprefix(codecs.BOM_UTF8), catch_duplicate_keys=True)
    except ValueError as error:
        remedy = "Correct it there, and save the file as UTF-8 JSON."
        raise InputError(Problem(str(error), remedy, str(origin))) from None


def read_json(path: Path) -> Any:
    return parse_json(read_file(path), path)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would walk a growing JSON document again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def file_name(text: str) -> str:
    """Turn any name into one harmless path component. Different names stay different."""
    name = re.sub(r"^\.|[^\w.+=-]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)
    if not 0 < len(name.encode()) <= 200:
        return f"{name[:40]}~{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that takes the place of `path` on success."""
    if witness := _witnesses[-1]:
        witness.writing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        if witness:
            witness.written(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_draft(path: Path) -> bool:
    """Say whether a file is one that a killed `replacing` has left behind."""
    return re.fullmatch(r"\.[0-9a-f]{32}(\.\w+)?", path.name) is not None


def keep_file(path: Path) -> None:
    """Say that a file is already what would be written."""
    if witness := _witnesses[-1]:
        witness.writing(path)
        witness.written(path, path)


def write_file(path: Path, content: str | bytes) -> None:
    """Write text as UTF-8, or bytes as they are."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
