"""How much of a fit more cores would not shorten, measured on one core.

The work is cut as for some number of threads, but one thread does every task, and times it. Each
task is then handed to the imagined thread that is free first. Waking threads and contention for
memory are not seen, so the time on that many cores is an estimate.
"""

import heapq
import time
from collections.abc import Callable
from typing import NamedTuple

from reweigh.runtime import threads


class Shares(NamedTuple):
    """Two parts of a fit's time on one core, and its estimated seconds on many."""

    outside: float  # of any shared job
    excess: float  # of each job's busiest thread over an equal share
    seconds: float

    @property
    def serial(self) -> float:
        """The serial share."""
        return self.outside + self.excess


class _Stopwatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.outside, self.jobs, self._tasks = 0.0, [], []
        self._clock, self._in_task, self._since = clock, False, clock()

    def __call__(self, n_threads: int, n_left: int) -> None:
        elapsed = self._clock() - self._since
        if self._in_task:
            self._tasks.append(elapsed)
        else:
            self.outside += elapsed
        if self._in_task and not n_left:
            self.jobs.append((n_threads, self._tasks))
            self._tasks = []
        self._in_task, self._since = n_left > 0, self._clock()


def serial_share(
    fit: Callable[[int], object], n_threads: int, clock: Callable[[], float] = time.perf_counter
) -> Shares:
    """Measure `fit(n_jobs)`, whose kernels must be compiled already."""
    threads.observer = watch = _Stopwatch(clock)
    try:
        fit(n_threads)
        watch(n_threads, 0)
    finally:
        threads.observer = None
    work = longest = 0.0
    for size, tasks in watch.jobs:
        free_at = [0.0] * size
        for seconds in tasks:
            heapq.heapreplace(free_at, free_at[0] + seconds)
        work, longest = work + sum(tasks), longest + max(free_at)
    total = watch.outside + work
    return Shares(
        watch.outside / total, (longest - work / n_threads) / total, watch.outside + longest
    )
