"""One set of threads for kernels, which release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import joblib
import numba

T = TypeVar("T")
R = TypeVar("R")


class _Executor(ThreadPoolExecutor):
    def submit(self, *task: Any, **keywords: Any) -> Future[Any]:
        """Offer a task. It may never start, so the caller must be able to do the work itself."""
        try:
            return super().submit(*task, **keywords)
        except RuntimeError as error:
            # Python shuts executors down when the main thread ends, though others may go on.
            if "shutdown" not in str(error):
                raise
            return Future()


@cache
def executor() -> ThreadPoolExecutor:
    """Return the process's executor. Its threads start when first needed."""
    return _Executor(max(32, os.cpu_count() or 1), thread_name_prefix="reweigh")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=executor.cache_clear)  # threads do not survive a fork

_usable_cores = cache(joblib.cpu_count)  # honours affinity and container quotas


def count_threads(n_jobs: int | None) -> int:
    """Turn scikit-learn's `n_jobs` into a number of threads."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)
    # Users and schedulers set these limits, and joblib does so in each of its worker processes.
    n_threads = min(_usable_cores(), numba.config.NUMBA_NUM_THREADS)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(n_threads, int(outermost) or n_threads) if outermost.isdecimal() else n_threads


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
