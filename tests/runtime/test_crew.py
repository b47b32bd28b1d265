"""A crew does each task of each job once, whichever threads turn up."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reweigh.runtime import threads
from reweigh.runtime.crew import Crew, shared
from reweigh.runtime.jit import inner, kernel


@shared
@inner
def add(task: int, thread: int, counts, amount: int) -> None:
    if counts[thread, task] < 0:
        raise ArithmeticError
    counts[thread, task] += amount


@kernel
def play(crew, counts, n_jobs):
    for job in range(n_jobs):
        add(crew, job % (counts.shape[1] + 1), counts, job)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_each_task_is_done_once(n_threads):
    crew, counts, jobs = Crew.of(n_threads), np.zeros((n_threads, 12), int), np.arange(50_000)
    for _ in range(4):
        crew.run(play, crew, counts, len(jobs))
    assert_array_equal(counts.sum(0), [4 * jobs[jobs % 13 > task].sum() for task in range(12)])


@pytest.mark.parametrize("thread", [0, 1])
def test_an_error_on_either_thread_is_raised(thread):
    crew, counts = Crew.of(2), np.zeros((2, 12), int)
    counts[thread] = -1
    with pytest.raises(ArithmeticError):
        crew.run(play, crew, counts, 10**9)


def test_an_observer_sees_every_task_that_is_shared(monkeypatch):
    seen = []
    monkeypatch.setattr(threads, "observer", lambda *event: seen.append(event))
    crew, counts = Crew.of(8), np.zeros((8, 3), int)
    crew.run(play, crew, counts, 4)
    assert_array_equal(counts.sum(0), [6, 5, 3])
    assert threads.thread_map(abs, [-1, -2], 4) == [1, 2]
    assert seen == [(8, left) for left in (2, 1, 0, 3, 2, 1, 0)] + [(4, 2), (4, 1), (4, 0)]
