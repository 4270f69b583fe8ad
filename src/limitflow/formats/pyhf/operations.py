"""RFC 6902 operations that copy only the containers they change."""

import re
from typing import Any

import orjson

from limitflow.foundation.size_limits import SizeLimit

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_NEEDS = {
    "add": "value",
    "replace": "value",
    "test": "value",
    "remove": "path",
    "move": "from",
    "copy": "from",
}


class OperationError(ValueError):
    """An operation does not fit the document."""


class PatchTarget:
    """A JSON value being patched. The original stays as it is, and shares what is not touched."""

    def __init__(self, root: Any, origin: str) -> None:
        self._top = {"": root}  # so that the root has a parent like everything else
        self._origin = origin
        self._owned: dict[int, Any] = {}
        self._copied = 0

    @property
    def root(self) -> Any:
        return self._top.get("")

    def get(self, pointer: str) -> Any:
        value: Any = self._top
        for token in tokens(pointer):
            value = value[_key(value, token)]
        return value

    def check(self, operation: dict[str, Any]) -> None:
        """Raise an error unless the places that an operation goes through exist."""
        for key in pointer_keys(operation):
            self.get(operation[key].rpartition("/")[0] if inserts(operation, key) else operation[key])

    def apply(self, operation: dict[str, Any]) -> None:
        path = operation["path"]
        match operation["op"]:
            case "add":
                self._add(path, operation["value"])
            case "remove":
                self._remove(path)
            case "replace":
                parent, token = self._parent(path)
                parent[_key(parent, token)] = operation["value"]
            case "move":
                if path.startswith(operation["from"] + "/"):
                    raise OperationError("it moves a value into itself")
                self._add(path, self._remove(operation["from"]))
            case "copy":
                text = orjson.dumps(self.get(operation["from"]))
                self._copied += len(text)
                SizeLimit.COPIED_SIZE.enforce(self._copied, self._origin)
                self._add(path, orjson.loads(text))
            case _:
                if self.get(path) != operation["value"]:
                    raise OperationError("the workspace has another value there")

    def _add(self, pointer: str, value: Any) -> None:
        parent, token = self._parent(pointer)
        if isinstance(parent, dict):
            parent[token] = value
        else:
            parent.insert(len(parent) if token in ("-", str(len(parent))) else _key(parent, token), value)

    def _remove(self, pointer: str) -> Any:
        parent, token = self._parent(pointer)
        return parent.pop(_key(parent, token))

    def _parent(self, pointer: str) -> tuple[Any, str]:
        """Return the container that holds a place, made safe to change, and the place's key in it."""
        *way, last = tokens(pointer)
        parent: Any = self._top
        for token in way:
            key = _key(parent, token)
            child = parent[key]
            if not isinstance(child, dict | list):
                raise OperationError(f"'{token}' is neither a list nor an object")
            if id(child) not in self._owned:
                child = parent[key] = child.copy()
                self._owned[id(child)] = child
            parent = child
        return parent, last


def check_operation(operation: Any) -> None:
    if not isinstance(operation, dict) or str(operation.get("op")) not in _NEEDS:
        raise OperationError(f"it needs an 'op', one of {', '.join(_NEEDS)}")
    for key in ("path", _NEEDS[operation["op"]]):
        if key not in operation:
            raise OperationError(f"it lacks the key '{key}'")
    for key in pointer_keys(operation):
        if not isinstance(operation[key], str) or operation[key][:1] not in ("", "/"):
            raise OperationError(f"its '{key}' must be text that starts with /")


def pointer_keys(operation: dict[str, Any]) -> tuple[str, ...]:
    return ("from", "path") if operation["op"] in ("move", "copy") else ("path",)


def inserts(operation: dict[str, Any], key: str) -> bool:
    """Tell whether a pointer of the operation ends in a place that need not exist yet."""
    return key == "path" and operation["op"] in ("add", "move", "copy")


def tokens(pointer: str) -> list[str]:
    """Split a JSON pointer. The first token is empty, and stands for the root."""
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")]


def _key(container: Any, token: str) -> Any:
    if isinstance(container, dict) and token in container:
        return token
    if isinstance(container, list) and _INDEX.fullmatch(token) and int(token) < len(container):
        return int(token)
    if isinstance(container, list):
        raise OperationError(f"there is no item '{token}' in a list of {len(container)}")
    raise OperationError(f"there is no key '{token}'")
