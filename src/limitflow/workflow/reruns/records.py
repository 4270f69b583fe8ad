"""The JSON files under results/: each has a format, a version and a provenance."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from limitflow.foundation.digests import digest
from limitflow.foundation.errors import InputError
from limitflow.foundation.files import keep_file, read_json, write_file
from limitflow.results.provenance import code_digest

VERSION = 1
_LOG = logging.getLogger("limitflow")

Record: TypeAlias = dict[str, Any]


def write_record(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    write_file(path, _as_bytes(kind, content))


def read_record(path: Path) -> Record:
    """Return the content of a record, without its format and version."""
    record: Record = read_json(path)
    if record.pop("version", None) != VERSION or not record.pop("format", None):
        raise InputError(
            f"{path} is not a result that this limitflow can read. Upgrade it, or use --forceall."
        )
    return record


def earlier(path: Path) -> Record:
    """Return a record that an earlier run left, or nothing if it is absent or damaged."""
    try:
        record: Record = orjson.loads(path.read_bytes())
        return record if (record.pop("version"), bool(record.pop("format"))) == (VERSION, True) else {}
    except (OSError, ValueError, LookupError, AttributeError, TypeError):
        return {}


def stored(path: Path, kind: str, provenance: Record) -> Record | None:
    """Return the record at `path`, if it is whole and computing it again would give the same."""
    record = earlier(path)
    content = {key: value for key, value in record.items() if key != "checksum"}
    is_current = record.get("provenance") == _signed(provenance) and record.get("status") != "failed"
    return content if is_current and path.read_bytes() == _as_bytes(kind, _checked(content)) else None


def reused(
    path: Path, kind: str, provenance: Record, compute: Callable[[], Record], *, afresh: bool = False
) -> Record:
    """Return the stored record, or compute and store it. Either way, its notices are logged."""
    if not afresh and (record := stored(path, kind, provenance)):
        keep_file(path)
        for notice in record["notices"]:
            _LOG.warning("%s", notice)
        return record
    with logged() as said:
        found = compute()
    content: Record = orjson.loads(_dumped(found | {"notices": said, "provenance": _signed(provenance)}))
    write_record(path, kind, _checked(content))
    return content


@contextmanager
def logged(logger: logging.Logger = _LOG, level: int = logging.WARNING) -> Iterator[list[str]]:
    """Collect the messages that are logged inside the block. The list is filled when it ends."""
    found: list[str] = []
    handler = BufferingHandler(capacity=10**9)
    handler.setLevel(level)
    handler.addFilter(lambda record: record.name != "limitflow.compiling")  # that is about the machine
    logger.addHandler(handler)
    try:
        yield found
    finally:
        found += dict.fromkeys(record.getMessage() for record in handler.buffer)
        logger.removeHandler(handler)


def _signed(provenance: Record) -> Record:
    signed: Record = orjson.loads(_dumped(provenance | {"code": code_digest()}))
    return signed


def _checked(content: Record) -> Record:
    return content | {"checksum": digest(content)}


def _as_bytes(kind: str, content: Mapping[str, Any]) -> bytes:
    return _dumped({"format": f"limitflow.{kind}", "version": VERSION, **content})


def _dumped(value: Any) -> bytes:
    return orjson.dumps(
        value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    )
