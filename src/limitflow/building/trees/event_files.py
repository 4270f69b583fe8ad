"""Reading TTrees, RNTuples and Parquet files, a few branches and a chunk of events at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from limitflow.building.trees.columns import EventValues
from limitflow.formats.root.histogram_files import blaming
from limitflow.foundation.errors import InputError, suggest

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple", "ROOT::Experimental::RNTuple")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


class EventFile:
    """`top` is uproot's folder, or pyarrow's file, which has one tree without a name."""

    def __init__(self, path: Path, top: Any) -> None:
        self.path, self.top = path, top
        self.classes: dict[str, str] = {"": "TTree"} if is_parquet(path) else top.classnames(cycle=False)
        self.trees = [name for name, kind in self.classes.items() if kind in _TREE_CLASSES]

    def tree_name(self, name: str) -> str:
        """A file's only tree needs no name."""
        if name in self.trees:
            return name
        if is_parquet(self.path) or (not name and len(self.trees) == 1):
            return self.trees[0]
        problem = f"it has no tree '{name}'" if name else "name its tree, as in file.root:events"
        raise InputError(f"{self.path}: {problem}. {suggest(name, self.trees)}")

    def branches(self, tree: str) -> list[str]:
        with blaming(str(self.path)):
            if is_parquet(self.path):
                paths = (self.top.schema.column(index).path for index in range(len(self.top.schema)))
                return [re.sub(r"\.list\.(item|element)", "", path) for path in paths]
            return [name.rpartition("/")[2] for name in self.top[self.tree_name(tree)].keys()]  # noqa: SIM118

    def chunks(
        self, tree: str, branches: Sequence[str], size: int
    ) -> Iterator[tuple[int, int, dict[str, EventValues]]]:
        """Yield the first entry, the number of entries, and the branches."""
        tree = self.tree_name(tree)
        origin, known = f"{self.path}:{tree}".rstrip(":"), self.branches(tree)
        for name in (name for name in branches if name not in known):
            raise InputError(f"{origin} has no branch '{name}'. {suggest(name, known)}")
        first, batches = 0, self._batches(tree, list(branches) or known[:1], size)
        while True:
            with blaming(origin):
                arrays = next(batches, None)
            if arrays is None:
                return
            yield first, len(arrays), {name: _column(arrays, name, origin) for name in branches}
            first += len(arrays)

    def _batches(self, tree: str, branches: list[str], size: int) -> Iterator[Any]:
        import awkward

        if is_parquet(self.path):
            fields = self.top.schema_arrow.names
            columns = dict.fromkeys(name if name in fields else name.partition(".")[0] for name in branches)
            yield from map(awkward.from_arrow, self.top.iter_batches(size, columns=list(columns)))
            return
        found = self.top[tree]
        for first in range(0, found.num_entries, size):
            yield found.arrays(
                filter_name=set(branches).__contains__, entry_start=first, entry_stop=first + size
            )

    def sum_of_weights(self, written: str) -> float:
        """Read what a `SumOfWeights` names."""
        name, _, number = written.removesuffix("]").partition("[")
        tree, _, branch = name.replace(":", "/").rpartition("/")
        kind = self.classes.get(name, "")
        if not kind and (tree in self.trees or is_parquet(self.path)):
            return float(sum(own[branch].values.sum() for *_, own in self.chunks(tree, [branch], 10**6)))
        if not kind.startswith(("TH1", "TParameter")):
            raise InputError(f"{self.path} has no sum of weights '{name}'. {suggest(name, self.classes)}")
        with blaming(f"{self.path}:{name}"):
            values = self.top[name].values() if kind.startswith("TH1") else [self.top[name].member("fVal")]
        if number.isdecimal() and 0 < int(number) <= len(values):
            return float(values[int(number) - 1])
        if number or len(values) > 1:
            raise InputError(
                f"{self.path}:{name} has {len(values)} bins. Name one from 1 on, as in {name}[1]."
            )
        return float(values[0])


@contextmanager
def opened(path: Path) -> Iterator[EventFile]:
    if is_parquet(path):
        try:
            from pyarrow.parquet import ParquetFile
        except ImportError:
            raise InputError(f"{path}: Parquet files need pyarrow. Install limitflow[parquet].") from None
        with blaming(str(path)):
            top = ParquetFile(path, page_checksum_verification=True)
    else:
        import uproot

        with blaming(str(path)):
            top = uproot.open({path: None}, handler=uproot.MultithreadedFileSource, array_cache=None)
    with top:
        with blaming(str(path)):
            if not is_parquet(path) and top.file.fEND > path.stat().st_size:
                raise EOFError("it ends too early")
            file = EventFile(path, top)
        yield file


def _column(arrays: Any, name: str, origin: str) -> EventValues:
    import awkward as ak

    try:
        array = arrays[name if name in arrays.fields else tuple(name.split("."))]
        lacking = (
            ak.to_numpy(ak.is_none(array)) if isinstance(array.type.content, ak.types.OptionType) else None
        )
        if array.ndim == 1:
            return EventValues(
                _numbers(ak.fill_none(array, 0) if lacking is not None else array), None, lacking
            )
        return EventValues(_numbers(ak.flatten(array)), ak.to_numpy(ak.fill_none(ak.num(array), 0)), lacking)
    except OverflowError:
        raise InputError(
            f"{origin}: '{name}' holds whole numbers beyond 2⁵³, too long to compute with."
        ) from None
    except (ValueError, TypeError, IndexError):
        raise InputError(
            f"{origin}: '{name}' holds neither numbers nor lists of them. Use another."
        ) from None


def _numbers(array: Any) -> Any:
    numbers = np.ma.filled(array.to_numpy().astype(np.float64, casting="same_kind"), np.nan)
    if numbers.ndim != 1:
        raise ValueError
    if array.to_numpy().dtype.kind in "iu" and np.abs(numbers).max(initial=0.0) > 2.0**53:
        raise OverflowError
    return numbers
