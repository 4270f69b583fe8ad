"""Histograms that an analysis is given as Python objects, by the UHI protocol of hist and boost-histogram."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from limitflow.building.addresses import MEMORY, Address
from limitflow.formats.root.histogram_files import Histogram
from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError

_PATTERN = "{channel}/{sample}_{mass}_{variation}"


def without_objects(content: Mapping[str, Any]) -> tuple[dict[str, Any], dict[Address, Histogram]]:
    """Return the analysis with a place for each object, and the histogram that is at each place."""
    found: dict[Address, Histogram] = {}

    def placed(name: str, given: Any) -> dict[str, str]:
        found[Address(Path(MEMORY), name)] = _histogram(given, name)
        return {"file": MEMORY, "histogram": name}

    def plain(value: Any, place: str) -> Any:
        if _is_histogram(value):
            return placed(place.replace("{", "(").replace("}", ")"), value)
        if isinstance(value, list | tuple):
            return [plain(own, f"{place}.{index}") for index, own in enumerate(value)]
        if not isinstance(value, Mapping):
            return (
                os.fspath(value)
                if isinstance(value, os.PathLike)
                else getattr(value, "tolist", lambda: value)()
            )
        entries = {str(key): plain(own, f"{place}.{key}".lstrip(".")) for key, own in value.items()}
        if value and entries.keys() <= channels and all(map(_is_histogram, value.values())):
            return {"sum": [own | {"channels": name} for name, own in entries.items()]}
        return entries | entries.pop("histogram") if isinstance(entries.get("histogram"), dict) else entries

    content = dict(content)
    listed = content.get("channels") or ()
    channels = {
        str(key)
        for own in ([listed] if isinstance(listed, str) else listed)
        for key in (own if isinstance(own, Mapping) else [own])
    }
    if isinstance(given := content.get("histograms"), Mapping) and (objects := dict(_flattened(given))):
        for name, own in objects.items():
            placed(name, own)
        others = {key: own for key, own in given.items() if isinstance(own, str)}
        content["histograms"] = {"file": MEMORY, "histogram": _PATTERN} | others
    return plain(content, ""), found


def _flattened(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if _is_histogram(value):
            yield str(key), value
        elif isinstance(value, Mapping):
            yield from ((f"{key}/{name}", own) for name, own in _flattened(value))


def _is_histogram(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("axes", "values", "variances"))


def _histogram(given: Any, name: str) -> Histogram:
    if getattr(given, "kind", "COUNT") == "MEAN":
        raise InputError(f"{name} holds means, and not counts of events. Give a histogram of those.")
    axes, edges, labels = list(given.axes), [], []
    for axis in axes:
        bins = [axis[index] for index in range(len(axis))]
        is_continuous = isinstance(bins[0], tuple)
        numbers = np.ndim(bins[0]) == 0 and not isinstance(bins[0], str) and (np.diff(bins) == 1).all()
        ends = (
            [*(own[0] for own in bins), bins[-1][1]]
            if is_continuous
            else np.arange(len(bins) + 1) + (bins[0] if numbers else 0)
        )
        edges.append(np.array(ends, float))
        labels.append(None if is_continuous or numbers else list(map(str, bins)))
    titles = tuple(str(getattr(axis, "label", "") or "") for axis in axes)
    contents, variances = (_with_flow(own, axes) for own in (given.values, given.variances))
    assert contents is not None
    return Histogram(name, contents, variances, tuple(edges), titles, tuple(labels))


def _with_flow(read: Any, axes: list[Any]) -> Floats | None:
    """The protocol has no underflow and overflow, but most objects give what they have."""
    if (inner := read()) is None:
        return None
    try:
        values = np.array(read(flow=True), float)
    except TypeError:
        values = np.array(inner, float)
    extra = np.subtract(values.shape, np.shape(inner))
    below = [
        int(own == 2 or (own == 1 and axis.traits.underflow)) for own, axis in zip(extra, axes, strict=True)
    ]
    return np.pad(values, [(1 - low, 1 - (own - low)) for own, low in zip(extra, below, strict=True)])
