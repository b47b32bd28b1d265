"""One set of threads for kernels, which release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib
import numba

T = TypeVar("T")
R = TypeVar("R")


@cache
def executor() -> ThreadPoolExecutor:
    """Return the process's executor. Its threads start when first needed."""
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="reweigh")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=executor.cache_clear)  # threads do not survive a fork

_usable_cores = cache(joblib.cpu_count)  # honours affinity and container quotas


def count_threads(n_jobs: int | None) -> int:
    """Turn scikit-learn's `n_jobs` into a number of threads."""
    if n_jobs is None:
        # joblib sets NUMBA_NUM_THREADS in each worker process to that worker's part of the cores.
        return min(_usable_cores(), numba.config.NUMBA_NUM_THREADS)
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def thread_map(function: Callable[[T], R], items: Sequence[T], n_threads: int) -> list[R]:
    """Apply `function` to each item on up to `n_threads` threads, this one included."""
    results: dict[int, R] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave the others nothing to start
                pass

    helpers = [executor().submit(work) for _ in range(min(n_threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


def blocks(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
