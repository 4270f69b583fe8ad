"""Applying a patch to a workspace, by position as published or by name as stored.

A patch *by name* is still plain RFC 6902. Before each operation, `test` operations state the name
of every entry on its path, so other programs refuse the patch once an entry has moved. Its first
operation, marked `by_name`, lets this module follow the names instead.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import orjson

from limitflow.formats.pyhf.documents import Patch, Workspace
from limitflow.formats.pyhf.operations import (
    OperationError,
    PatchTarget,
    check_operation,
    inserts,
    pointer_keys,
)
from limitflow.foundation.errors import InputError
from limitflow.foundation.problems import Problem, Problems

_IDENTITY = ("name", "type")


def apply_patch(
    workspace: Workspace, patch: Patch, origin: str, problems: Problems | None = None
) -> Workspace:
    """Return the patched workspace, which shares its untouched parts with the original."""
    document = PatchTarget(workspace, origin)
    for _ in steps(document, patch, problems or Problems(origin)):
        pass
    patched: Workspace = document.root
    return patched


def steps(document: PatchTarget, patch: Patch, problems: Problems) -> Iterator[dict[str, Any]]:
    """Apply a patch, yielding each operation, addressed by position, just before it takes effect.

    By then its paths are known to exist.
    """
    if not isinstance(patch, list):
        raise InputError(f"{problems.file}: a patch is a list of operations. Check that this file is one.")
    follower: _Follower | None = None
    for number, operation in enumerate(patch, start=1):
        try:
            check_operation(operation)
            if isinstance(known := operation.get("by_name"), list | bool):
                follower = _Follower(document, known, problems) if isinstance(known, list) else None
            elif located := follower.locate(operation) if follower else operation:
                document.check(located)
                yield located
                document.apply(located)
        except (OperationError, orjson.JSONEncodeError, RecursionError) as error:
            path = operation.get("path") if isinstance(operation, dict) else None
            message = f"operation {number} of the patch{f', at {path},' if path else ''} fails: {error}"
            remedy = "Correct it, or check that the patch belongs to this workspace."
            raise InputError(Problem(message, remedy, problems.file)) from None


def chained(first: Patch, second: Patch) -> Patch:
    """Return one patch that does what two do in turn."""
    return [*first, _marker(False), *second] if isinstance(first, list) else first


def by_name(workspace: Workspace, patch: Patch, origin: str) -> Patch:
    """Return the patch in a form that finds its places after entries are removed or reordered."""
    document = PatchTarget(workspace, origin)
    known: set[str] = set()
    seen = set()
    operations = []
    for operation in steps(document, patch, Problems(origin)):
        for key in pointer_keys(operation):
            for prefix, entry, siblings in _named_entries(document, operation, key):
                if (state := (id(siblings), len(siblings))) not in seen:
                    seen.add(state)
                    known.update(map(_name, siblings))
                operations += [
                    {"op": "test", "path": f"{prefix}/{part}", "value": entry[part]}
                    for part in _IDENTITY
                    if part in entry
                ]
        if not _is_guard(operation):
            operations.append(operation)
    return [_marker(sorted(known)), *operations] if known else operations


def _marker(known: list[str] | bool) -> dict[str, Any]:
    """Return an operation without effect that starts (given the names around) or ends a part by name."""
    return {"op": "move", "from": "/channels", "path": "/channels", "by_name": known}


def _named_entries(
    document: PatchTarget, operation: dict[str, Any], key: str
) -> Iterator[tuple[str, dict[str, Any], list[Any]]]:
    """Yield the pointer, value and list of each named list entry that an operation goes through."""
    prefixes = list(accumulate(operation[key].split("/"), lambda path, token: f"{path}/{token}"))
    for parent, prefix in pairwise(prefixes[:-1] if inserts(operation, key) else prefixes):
        siblings, entry = document.get(parent), document.get(prefix)
        if isinstance(siblings, list) and _name(entry):
            yield prefix, entry, siblings


class _Follower:
    """Redirects operations to the entries that the preceding `test` operations name."""

    def __init__(self, document: PatchTarget, known: list[str], problems: Problems) -> None:
        self._document = document
        self._known = set(map(str, known))
        self._problems = problems
        self._wanted: dict[str, dict[str, Any]] = {}

    def locate(self, operation: dict[str, Any]) -> dict[str, Any] | None:
        """Return the operation with today's positions, or None if there is nothing to do."""
        if _is_guard(operation):
            prefix, part = operation["path"].rsplit("/", 1)
            self._wanted.setdefault(prefix, {})[part] = operation["value"]
            return None
        pointers = {key: self._pointer(operation, key) for key in pointer_keys(operation)}
        self._wanted.clear()
        return None if None in pointers.values() else operation | pointers

    def _pointer(self, operation: dict[str, Any], key: str) -> str | None:
        written = found = ""
        for token in operation[key].split("/")[1:]:
            written += f"/{token}"
            siblings = self._document.get(found)
            if not isinstance(siblings, list):
                found += f"/{token}"
            elif written == operation[key] and inserts(operation, key):
                is_entry = isinstance(operation.get("value", {}), dict) and token.isdecimal()
                found += "/-" if is_entry and int(token[:10]) >= len(siblings) else f"/{token}"
            elif written not in self._wanted:
                found += f"/{token}"
            elif (index := self._find(siblings, self._wanted[written], token)) is not None:
                found += f"/{index}"
            else:
                return None
        return found

    def _find(self, siblings: list[Any], wanted: dict[str, Any], written: str) -> int | None:
        unmoved = [int(written[:10])] if written.isdecimal() and int(written[:10]) < len(siblings) else []
        for index in chain(unmoved, range(len(siblings))):
            if isinstance(siblings[index], dict) and wanted.items() <= siblings[index].items():
                return index
        name = wanted.get("name")
        if new := [other for other in map(_name, siblings) if other not in self._known]:
            raise InputError(
                f"{self._problems.file}: the patch refers to '{name}', but the background now has "
                f"'{new[0]}' and no '{name}'. If that is its new name, rename it in the patch too. If it "
                f"is not, add '{new[0]}' to the patch's `by_name` list."
            )
        message = f"'{name}' has been removed from the background"
        self._problems.notice(message, "What the patches do to it is left out.")
        return None


def _is_guard(operation: dict[str, Any]) -> bool:
    return operation["op"] == "test" and re.search(r"/[0-9]+/(name|type)$", operation["path"]) is not None


def _name(entry: Any) -> str:
    return str(entry.get("name", "")) if isinstance(entry, dict) else ""
