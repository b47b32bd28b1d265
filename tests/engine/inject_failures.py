"""Make fits and predictions fail at random points, on the calling thread and on the others.

Usage: python inject_failures.py N_FAILURES SEED

N_FAILURES come at calls of the package's functions, after some at lazy compiles. Each
failure must come out as its own error, and the estimator must then give the right answer.
It is a script because a lazy callee can fail to compile only until a process has first reached it,
and so that a hang can be ended.
"""

import faulthandler
import inspect
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.engine import allocate
from reweigh.engine.predict import predictor
from reweigh.explain import shapley

PACKAGE = os.path.dirname(reweigh.__file__)
PATIENCE = 300  # seconds without progress that count as a hang; a job may have to compile first
REACHED_BY_ALL = ".add_rows", ".bound_columns", ".subtract"


class CompileFailed(Exception):
    pass


def on_leader():
    return threading.current_thread() is threading.main_thread()


class Fault:
    """Strikes once: at the n-th point that the leader passes, or that the other threads do."""

    armed = None

    def __init__(self, error, place, countdown, leader):
        self.error, self.place, self.countdown, self.leader = error, place, countdown, leader
        self.lock, self.struck, self.over = threading.Lock(), threading.Event(), threading.Event()
        self.struck_at = None

    @classmethod
    def point(cls, place):
        self = cls.armed
        if self is None or (self.place, self.leader) != (place, on_leader()):
            return
        with self.lock:
            self.countdown -= 1
            if self.countdown != -1 or self.over.is_set():
                return
            self.struck_at = time.perf_counter()
            self.struck.set()
            if self.error is not KeyboardInterrupt:
                raise self.error
            signal.raise_signal(signal.SIGINT)
        if place == "compile":  # the leader must hear Ctrl-C while this worker is stuck
            self.over.wait()

    def run(self, job):
        """Give the seconds that the error took to come out, or None if the job finished."""
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        try:
            try:
                Fault.armed = self
                watched(job) if self.place == "call" else job()
            finally:
                with self.lock:
                    self.over.set()
            time.sleep(0)  # for a Ctrl-C that came at the very end
        except self.error:
            return time.perf_counter() - self.struck_at
        finally:
            self.over.set()
        assert self.struck_at is None or self.may_be_missed, f"{self.error.__name__} was lost"
        return None

    @property
    def awaits_worker(self):
        return self.place == "compile" and not self.leader and not self.over.is_set()

    @property
    def may_be_missed(self):
        """A worker that fails as it starts has no section, and the fit may finish without it."""
        return self.place == "call" and not self.leader and self.error is not KeyboardInterrupt


def watched(function, *arguments):
    """Make each call of one of the package's functions a point."""

    def hook(frame, event, _):
        code = frame.f_code
        is_ours = code.co_filename.startswith(PACKAGE) and code.co_name != "_work"
        if event == "call" and is_ours and not code.co_flags & inspect.CO_GENERATOR:
            Fault.point("call")

    sys.setprofile(hook)
    try:
        return function(*arguments)
    finally:
        sys.setprofile(None)


def install():
    """Put points on the other threads, and at lazy compiles if there are any."""
    submit = ThreadPoolExecutor.submit
    ThreadPoolExecutor.submit = lambda self, *task: submit(self, watched, *task)
    allocate._CELLS_PER_THREAD = 1000
    predictor._WORK_PER_TASK = shapley._WORK_PER_TASK = 1 << 13
    if lazy := sys.modules.get("reweigh.runtime.compiler.lazy"):
        address = lazy._address

        @wraps(address)  # cached machine code calls it by this name
        def request(name, signature):
            Fault.point("compile")
            if on_leader() and Fault.armed.awaits_worker:  # let one reach this callee too
                Fault.armed.struck.wait(60 if name.endswith(REACHED_BY_ALL) else 0.01)
            return address(name, signature)

        lazy._address = request


def problems():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3200, 20))
    y = X[:, 0] + X[:, 1] * X[:, -1] + rng.normal(size=len(X))
    holed, classes = np.where(rng.random(X.shape) < 0.1, np.nan, X), np.digitize(y, [-1, 1])
    shared = {"n_estimators": 3, "n_jobs": 3, "random_state": 0}
    plain = shared | {"calibration": None}
    return [
        (AdaBoostClassifier(**shared), X, y > 0),
        (AdaBoostClassifier(max_depth=9, **plain), holed, classes),
        (AdaBoostClassifier(max_leaf_nodes=9, criterion="entropy", **plain), X, classes),
        (AdaBoostClassifier(max_depth=2, **plain), sparse.csr_array(X), y > 0),
        (AdaBoostRegressor(algorithm="residual", min_samples_leaf=5, **shared), X, y),
    ]


def main(n_failures, seed):
    install()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    draw, delays, raised = random.Random(seed), [], Counter()

    def attempt(fault, job):
        if (delay := fault.run(job)) is not None:
            delays.append(delay)
            raised[fault.error.__name__, fault.place, "leader" if fault.leader else "worker"] += 1
        elif fault.struck_at:
            raised["finished without the worker",] += 1
        return delay is not None

    # Workers' faults take turns to go first, as each attempt leaves fewer callees to compile.
    faults = [(CompileFailed, False), (KeyboardInterrupt, False), (MemoryError, True)]
    cases = []
    for model, X, y in problems():
        for error, leader in faults * (1 + n_failures // 50):
            attempt(
                Fault(error, "compile", draw.randrange(3) * leader, leader),
                partial(model.fit, X, y),
            )
        expected = clone(model).set_params(n_jobs=1).fit(X, y).contributions(X[:400])
        assert_array_equal(model.fit(X, y).contributions(X[:400]), expected)
        cases.append((model, X, y, expected))
        faults[:2] = faults[1::-1]

    n_failures += len(delays)
    while len(delays) < n_failures:
        model, X, y, expected = draw.choice(cases)
        job = partial(
            *draw.choice([(model.fit, X, y), (model.predict, X), (model.contributions, X[:400])])
        )
        leader = draw.random() < 0.5
        counter = Fault(MemoryError, "call", -1, leader)
        counter.run(job)
        countdown = draw.randrange(max(1, -1 - counter.countdown))
        attempt(
            Fault(draw.choice([MemoryError, KeyboardInterrupt]), "call", countdown, leader), job
        )
        if job.func == model.fit:
            job()
        assert_array_equal(model.contributions(X[:400]), expected)

    for kind, count in sorted(raised.items()):
        print(count, *kind)
    print(f"{len(delays)} errors came out, the slowest after {max(delays):.3f} seconds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))  # Python then waits for the workers, so they must have left
