"""Histograms from ROOT files. Each file is opened once."""

import os
from collections.abc import Callable, Iterator, KeysView
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from limitflow.foundation.arrays import Floats
from limitflow.foundation.errors import InputError, suggest
from limitflow.foundation.files import note_reading
from limitflow.foundation.size_limits import SizeLimit

_OPEN_AT_ONCE = 200  # Systems limit open files. Past this, the file that has idled longest is closed.
_CAN_EXTEND = 0b10  # TAxis::kCanExtend
_HISTOGRAM_CLASSES = ("TH1", "TH2", "TH3")


class MissingHistogram(InputError):
    """The file is sound, but lacks the name."""


@dataclass(frozen=True, slots=True)
class Histogram:
    """Contents with one dimension per axis, and an underflow and an overflow bin on each."""

    origin: str  # "file.root:name", for messages
    contents: Floats
    sumw2: Floats | None  # None if the file has no sums of squared weights
    edges: tuple[Floats, ...]
    titles: tuple[str, ...]
    bin_labels: tuple[list[str] | None, ...]  # "" for a bin without one, and None if no bin has one

    @property
    def values(self) -> Floats:
        """The contents without underflow and overflow, flattened in C order."""
        return without_flow(self.contents).ravel()

    @property
    def variances(self) -> Floats:
        """The squared errors of `values`."""
        return without_flow(self.checked_sumw2()).ravel()

    def checked_sumw2(self) -> Floats:
        """Return the squared errors of `contents`. Without Sumw2 they are the contents, as in ROOT.

        They are checked only here, since a NaN does no harm in the errors of data or of a variation.
        """
        sumw2 = np.abs(self.contents if self.sumw2 is None else self.sumw2)
        _check_finite(sumw2, "error", self.origin)
        return sumw2

    def check_same_bins(self, other: "Histogram") -> None:
        """Raise InputError unless both have the same bins, up to single-precision round-off."""
        if self.contents.shape == other.contents.shape and all(map(same_edges, self.edges, other.edges)):
            labels = zip(self.bin_labels, other.bin_labels, strict=True)
            if all(ours == theirs for ours, theirs in labels if ours and theirs):
                return
        raise InputError(
            f"The binning differs: {self.origin} has {self._bins()}, but {other.origin} has "
            f"{other._bins()}. Give all histograms of a channel the same bins."
        )

    def _bins(self) -> str:
        return " × ".join(
            f"{len(edges) - 1} bins "
            + np.array2string(np.array(labels or edges), separator=", ", threshold=24, max_line_width=999)
            for edges, labels in zip(self.edges, self.bin_labels, strict=True)
        )


def without_flow(contents: Floats) -> Floats:
    return contents[(slice(1, -1),) * contents.ndim]


def same_edges(ours: Floats, theirs: Floats) -> bool:
    return bool(np.array_equal(ours, theirs) or np.all(np.abs(ours - theirs) <= edge_tolerance(ours)))


def edge_tolerance(edges: Floats) -> Floats:
    tolerance: Floats = 1e-4 * np.diff(edges).min() + 2e-7 * np.abs(edges)
    return tolerance


class RootFiles:
    """Reads histograms by file and name. Use it in a `with` block, which closes the files.

    Of a name with several cycles, ROOT reads the one that is listed first. That is the newest, unless uproot
    wrote the file. With `on_old_cycle` this does as ROOT does, and calls that with each such histogram.
    """

    def __init__(self, on_old_cycle: Callable[[str], None] | None = None) -> None:
        self._on_old_cycle = on_old_cycle
        self._listed_first: dict[Path, dict[str, Any]] = {}
        self._provided: dict[Path, dict[str, None]] = {}
        self._open: dict[Path, Any] = {}
        self._keys: dict[Path, dict[str, Any]] = {}
        self._histograms: dict[tuple[Path, str], Histogram] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def names(self, path: Path) -> KeysView[str]:
        """Return `folder/name` for every TH1, TH2 and TH3 in a file."""
        if path in self._provided and not path.is_file():
            return self._provided[path].keys()
        if path not in self._keys:
            self._file(path)
        return self._keys[path].keys()

    def read(self, path: Path, name: str) -> Histogram:
        """Return a histogram's newest cycle, or the one that the name asks for, as in `h;1`."""
        if (path, name) not in self._histograms:
            self._histograms[path, name] = self._read(path, name)
        return self._histograms[path, name]

    def provide(self, path: Path, name: str, histogram: Histogram) -> None:
        """Have a histogram that is in no file answer to this place."""
        _check_finite(histogram.contents, "content", histogram.origin)
        self._histograms[path, name] = histogram
        self._provided.setdefault(path, {})[name] = None

    def _file(self, path: Path) -> Any:
        import uproot

        if path in self._open:
            self._open[path] = self._open.pop(path)
            return self._open[path]
        if not os.path.isfile(note_reading(path)):  # noqa: PTH113 (never raises)
            nearest = suggest(path.name, sorted(file.name for file in path.parent.glob("*.root")))
            hint = nearest if path.parent.is_dir() else f"The folder {path.parent} does not exist."
            raise InputError(f"{path}: no such ROOT file. {hint}")
        if len(self._open) >= _OPEN_AT_ONCE:
            self._open.pop(next(iter(self._open))).close()
        with blaming(str(path)):
            top = uproot.open(path, handler=uproot.MemmapSource, object_cache=None, array_cache=None)
            self._open[path] = top
            if top.file.fEND > path.stat().st_size:
                raise EOFError("it ends too early")
            keys = list(_histogram_keys(top, ""))
            self._keys[path] = dict(keys)
            self._keys[path] |= sorted(keys, key=lambda pair: pair[1].fCycle)
            self._listed_first[path] = dict(reversed(keys))
        return top

    def _read(self, path: Path, name: str) -> Histogram:
        if path in self._provided and not path.is_file():
            raise MissingHistogram(f"there is no histogram '{name}'. {suggest(name, self._provided[path])}")
        top, origin = self._file(path), f"{path}:{name}"
        if name.partition(";")[0] not in self._keys[path]:
            with blaming(origin):
                kind = top.classnames(cycle=False).get(name)
            problem = f"'{name}' is a {kind}, not a TH1, TH2 or TH3" if kind else f"no histogram '{name}'"
            raise MissingHistogram(f"{path}: {problem}. {suggest(name, self._keys[path])}")
        if ";" in name and name not in top:
            raise InputError(f"{origin}: no such cycle. Leave the cycle out to read the newest.")
        key = top.key(name) if ";" in name else self._keys[path][name]
        if self._on_old_cycle and ";" not in name and (first := self._listed_first[path][name]) is not key:
            key = first
            self._on_old_cycle(f"{path.name}:{name};{key.fCycle}")
        SizeLimit.HISTOGRAM_SIZE.enforce(key.data_uncompressed_bytes, origin)
        with blaming(origin):
            found = key.get()
            axes = found.axes
            histogram = Histogram(
                origin,
                contents=np.array(found.values(flow=True), dtype=float),
                sumw2=_sumw2(found),
                edges=tuple(np.array(axis.edges(), dtype=float) for axis in axes),
                titles=tuple(str(axis.member("fTitle")) for axis in axes),
                bin_labels=tuple(map(_labels, axes)),
            )
            buffer = np.asarray(found.member("fBuffer", none_if_missing=True), dtype=float)
        if buffer.size > 1 and buffer[0] > 0:
            histogram = _with_buffer(
                histogram, buffer, [bool(axis.member("fBits2") & _CAN_EXTEND) for axis in axes]
            )
        _check_finite(histogram.contents, "content", origin)
        return histogram


def _labels(axis: Any) -> list[str] | None:
    """ROOT lists the labels in the order in which they were set, each with the number of its bin."""
    stored = list(axis.member("fLabels", none_if_missing=True) or ())
    numbers = [label.member("@fUniqueID", none_if_missing=True) for label in stored]
    by_bin = dict(zip(numbers if all(numbers) else range(1, len(stored) + 1), map(str, stored), strict=True))
    labels = [by_bin.get(number, "") for number in range(1, len(axis) + 1)] if stored else []
    return labels if any(labels) else None


def _with_buffer(histogram: Histogram, buffer: Floats, can_extend: list[bool]) -> Histogram:
    """Fill in the entries that were still in the histogram's buffer, as ROOT does when it reads one."""
    columns = len(histogram.edges) + 1
    weights, *coordinates = buffer[1 : 1 + int(buffer[0]) * columns].reshape(-1, columns).T
    bins = tuple(np.searchsorted(e, x, "right") for e, x in zip(histogram.edges, coordinates, strict=True))
    for edges, found, extends in zip(histogram.edges, bins, can_extend, strict=True):
        if edges[-1] <= edges[0] or (extends and not np.all((found > 0) & (found < edges.size))):
            raise InputError(
                f"{histogram.origin}: it was saved with its entries in a buffer, before ROOT had chosen "
                "its range. Give it a range, or call BufferEmpty() before Write()."
            )
    contents = histogram.contents.copy()
    sumw2 = np.abs(histogram.contents if histogram.sumw2 is None else histogram.sumw2)
    np.add.at(contents, bins, weights)
    np.add.at(sumw2, bins, weights**2)
    is_weighted = histogram.sumw2 is not None or np.any(weights != 1.0)
    return replace(histogram, contents=contents, sumw2=sumw2 if is_weighted else None)


def _check_finite(numbers: Floats, what: str, origin: str) -> None:
    if not np.isfinite(numbers).all():
        bin_number = ", ".join(map(str, np.argwhere(~np.isfinite(numbers))[0]))
        raise InputError(
            f"{origin}: the {what} of bin {bin_number} (0 is the underflow) is NaN or infinite. "
            "Check the event weights, and fill the histogram again."
        )


def _sumw2(found: Any) -> Floats | None:
    """Read Sumw2 as stored, since uproot's `variances` turns NaN into 0."""
    if not found.weighted:
        return None
    return np.array(found.member("fSumw2"), dtype=float).reshape(found.values(flow=True).shape, order="F")


def _histogram_keys(folder: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield every cycle, in the file's order."""
    for name, _, cycle in (own.rpartition(";") for own in folder.keys(recursive=False)):
        if "/" in name or ";" in name:  # ROOT itself cannot look these up
            continue
        key = folder.key(f"{name};{cycle}")
        if key.fClassName.startswith("TDirectory") and key is folder.key(name):
            yield from _histogram_keys(key.get(), f"{prefix}{name}/")
        elif key.fClassName[:-1] in _HISTOGRAM_CLASSES:
            yield prefix + name, key


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Damaged bytes make uproot and the decompressors raise errors of any type."""
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        kind = "Parquet" if ".parquet" in origin else "ROOT"
        raise InputError(
            f"{origin} is damaged or is not in {kind}'s format ({reason}). Copy or produce the file again."
        ) from error
