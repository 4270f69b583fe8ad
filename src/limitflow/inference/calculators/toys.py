"""Drawing toys and measuring them, in seeded blocks.

A block's random numbers depend only on the seed, the name of its stream and its position. So
threads, jobs and later additions change no toy, and a store of blocks is merely a cache.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from limitflow.engine import Model
from limitflow.foundation.arrays import Floats, Ints
from limitflow.foundation.digests import digest
from limitflow.foundation.errors import ComputationError
from limitflow.foundation.files import replacing
from limitflow.foundation.threads import spread
from limitflow.inference.calculation import Calculation
from limitflow.results.provenance import toy_folder

BLOCK = 250
FORMAT_VERSION = 1
#: With more failed fits than this fraction, the rest cannot be trusted.
MOST_FAILURES = 0.01
#: The data of so many failed toys go into a result. A store keeps them all.
FAILURES_SHOWN = 20

#: Takes rows of data and the parameters that each was drawn from, and returns a few numbers per row.
Measure = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, slots=True)
class MeasuredToys:
    values: Floats  # (toys, numbers), with NaN where a fit failed
    failed_data: Floats  # the data vectors of those toys


def random_stream(seed: int, stream: str, block: int = 0) -> np.random.Generator:
    name = int.from_bytes(hashlib.sha256(stream.encode()).digest()[:8])
    return np.random.default_rng(np.random.SeedSequence(int(seed), spawn_key=(name, block)))


def draw_data(model: Model, means: Floats, rng: np.random.Generator) -> Floats:
    """Draw counts and auxiliary data around each row of expected data."""
    constraints = model.constraints
    data = rng.poisson(np.maximum(means, 0.0) * model.is_count).astype(np.float64)
    for kind, own in constraints.kinds:
        if not kind.is_count:
            data[:, model.bins + own] = kind.draw(means[:, model.bins + own], constraints.width[own], rng)
    return data


class ToySource:
    """How toys come about. This one is frequentist: it draws the counts and the auxiliary data."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def draw(self, truths: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
        """Draw one data vector for each of the given rows of parameters."""
        return draw_data(self.model, self.model.expected_data(truths)[rows], rng)

    def as_fitted(self, data: Floats) -> Floats:
        """Return the data from which a toy's test statistic is computed."""
        return data

    def log_likelihood(self, truth: Floats, data: Floats) -> Floats:
        """Return ln of each toy's probability to be drawn from `truth`, up to a constant of the toy."""
        return -0.5 * self.model.deviance(truth, data)


class Ensemble:
    """An endless, reproducible sequence of measured toys. Toy i is drawn from row i % n of `truths`.

    `stream` names the random numbers. With a store, `purpose` must name all that `measure` depends on,
    besides the model.
    """

    def __init__(
        self,
        model: Model,
        truths: Floats,
        measure: Measure,
        options: Calculation,
        stream: str,
        purpose: Any = None,
        source: ToySource | None = None,
    ) -> None:
        self.model, self.truths, self.measure = model, np.atleast_2d(truths), measure
        self.options, self.stream = options, stream
        self.source = source or ToySource(model)
        self._blocks: dict[tuple[int, int], MeasuredToys] = {}
        self._folder = None
        if options.store is not None and purpose is not None:
            name = repr((int(options.seed), stream, purpose, type(self.source).__name__))
            self._folder = Path(options.store, toy_folder(model.digest), digest(name.encode())[:20])

    def take(self, count: int) -> MeasuredToys:
        """Return the first `count` toys."""
        blocks = list(self._run(self._plan(count)))
        return MeasuredToys(np.vstack([b.values for b in blocks]), np.vstack([b.failed_data for b in blocks]))

    def prepare(self, count: int, job: int, jobs: int) -> None:
        """Put one job's share of the first `count` toys into the store."""
        list(self._run(self._plan(count)[job::jobs]))

    def _plan(self, count: int) -> list[tuple[int, int]]:
        return [(first, min(BLOCK, int(count) - first)) for first in range(0, int(count), BLOCK)]

    def _run(self, plan: list[tuple[int, int]]) -> Iterator[MeasuredToys]:
        missing = [block for block in plan if block not in self._blocks]
        for block, toys in zip(missing, spread(self._stored, missing, self.options.threads), strict=True):
            self._blocks[block] = toys
            if self.options.progress is not None:
                self.options.progress(len(toys.values))
        return (self._blocks[block] for block in plan)

    def _stored(self, block: tuple[int, int]) -> MeasuredToys:
        if self._folder is None:
            return self._make(*block)
        path = self._folder / f"{block[0]}_{block[1]}.npz"
        if (toys := _read(path)) is not None:
            return toys
        toys = self._make(*block)
        with replacing(path) as draft:
            np.savez(draft, version=FORMAT_VERSION, values=toys.values, failed_data=toys.failed_data)
        return toys

    def _make(self, first: int, size: int) -> MeasuredToys:
        rows = np.arange(first, first + BLOCK) % len(self.truths)
        rng = random_stream(self.options.seed, self.stream, first // BLOCK)
        data = self.source.draw(self.truths, rows, rng)[:size]  # a short block is a long one's start
        values = self.measure(data, self.truths[rows[:size]]).reshape(size, -1)
        return MeasuredToys(values, data[np.isnan(values).any(axis=1)])


def _read(path: Path) -> MeasuredToys | None:
    """Return None for a block that is absent or damaged, and so must be thrown."""
    from zipfile import BadZipFile

    try:
        with path.open("rb") as file, np.load(file) as stored:
            return MeasuredToys(stored["values"], stored["failed_data"])
    except (BadZipFile, EOFError, KeyError, ValueError, OSError):
        return None


def report_failures(
    model: Model, failed_data: Floats, total: int, fate: str = "count against the claim"
) -> list[list[float]] | None:
    """Say how many toys failed, refuse too many, and return the data of the first few."""
    if len(failed_data) == 0:
        return None
    message = f"{model.origin}: the fits of {len(failed_data)} of {total} toys failed"
    if len(failed_data) > MOST_FAILURES * total:
        raise ComputationError(f"{message}. Run 'limitflow check' on the model.")
    logging.getLogger("limitflow").warning("%s. They %s; see 'failed_data' in the result.", message, fate)
    return failed_data[:FAILURES_SHOWN].tolist()  # type: ignore[no-any-return]
