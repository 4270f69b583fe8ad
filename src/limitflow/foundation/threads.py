"""Spreading work over cores. The engine's kernels release the GIL, so plain threads suffice."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def available_threads() -> int:
    """Count the cores that this process may use, which on a cluster node are not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spread(work: Callable[[Item], Answer], items: Sequence[Item], threads: int | None) -> Iterator[Answer]:
    """Yield `work(item)` for each item, in order. By default every core takes part."""
    threads = min(threads or available_threads(), len(items))
    if threads < 2:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items)
    finally:  # after an error or Ctrl-C, nothing more starts
        pool.shutdown(wait=False, cancel_futures=True)
