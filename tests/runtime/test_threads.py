"""How many threads are used, and work that goes on after the main thread has ended."""

import subprocess
import sys

import numba
import pytest

from reweigh.runtime import threads


@pytest.mark.parametrize(
    ("limit", "expected"), [("1", 1), (" 3,1", 3), ("99", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_openmps_limit_holds_unless_n_jobs_is_given(monkeypatch, limit, expected):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert [threads.count_threads(n_jobs) for n_jobs in (None, 4, -1)] == [expected, 4, 8]


OUTLIVING = """
import threading, numpy as np
from reweigh import AdaBoostClassifier

X = np.random.default_rng(0).random((20_000, 10))

def scores():
    model = AdaBoostClassifier(n_estimators=20, max_depth=3, n_jobs=2, random_state=0)
    return model.fit(X, X.sum(axis=1) > 5).decision_function(np.tile(X, (10, 1)))

def later(expected):
    threading.main_thread().join()
    print(np.array_equal(scores(), expected))

threading.Thread(target=later, args=[scores()]).start()
"""


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    done = subprocess.run([sys.executable, "-c", OUTLIVING], capture_output=True, timeout=600)
    assert done.stdout.strip() == b"True", done.stderr.decode()
