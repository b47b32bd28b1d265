"""A crew does each task of each job once, whichever threads turn up."""

import time
from types import FunctionType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reweigh.runtime import crew as crew_module
from reweigh.runtime.crew import Crew, shared
from reweigh.runtime.intrinsics import clock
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


@kernel
def read_clock():
    return clock()


def test_kernels_read_the_clock_in_seconds():
    assert time.time() - 1e-4 <= read_clock() <= time.time() + 1e-4


def count_yields(seconds_each, leader_stays_for=0):
    """Run an idle worker's loop as Python, on a clock that only its yields move."""
    crew, yields = Crew.of(2), []

    def yield_core():
        yields.append(seconds_each)
        crew.signals[crew_module._LEADING] = len(yields) < leader_stays_for

    names = vars(crew_module) | {
        "atomic_load": lambda array, index: array[index],
        "clock": lambda: 1000 + sum(yields),
        "yield_core": yield_core,
    }
    names["_wait"] = FunctionType(crew_module._wait.__code__, names)
    FunctionType(crew_module._worker_loop.py_func.__code__, names)(crew, 1)
    return len(yields)


@pytest.mark.parametrize("seconds_each", [3e-5, 0.003, 5, -5], ids=str)
def test_an_idle_worker_leaves_by_the_clock_however_long_a_yield_lasts(seconds_each):
    expected = np.ceil(crew_module._IDLE_BEFORE_LEAVING / abs(seconds_each))
    assert count_yields(seconds_each) == expected


def test_a_worker_stays_while_the_leader_is_in_a_kernel():
    assert count_yields(seconds_each=5, leader_stays_for=100) == 100
