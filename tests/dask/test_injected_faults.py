"""Faults at random points of a fit end it at once, or cost only another attempt."""

import asyncio
import inspect
import os
import signal
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed.comm.tcp import TCP
from distributed.scheduler import WorkerState
from numba.core.dispatcher import Dispatcher
from numba.core.errors import LoweringError
from sklearn.base import clone

import reweigh
from reweigh.dask import AdaBoostClassifier, ClusterError, allreduce, worker

pytestmark = pytest.mark.slow

# For each place: the error that `fit` must raise, and how often a short fit passes it at least.
FAULTS = {
    "any call": (MemoryError, 3000),
    "compile": (LoweringError, 8),
    "connect": (MemoryError, 1),
    "read": (MemoryError, 200),
    "write": (MemoryError, 200),
    "drop": (None, 200),
}


def lazy(*arrays):
    return [da.from_array(array, chunks=(750, *array.shape[1:])) for array in arrays]


def sabotage(client, address, fault, when):
    """Make something go wrong once on a worker, the `when`-th time that it comes to a place."""

    def arm(dask_worker):
        from reweigh.dask import allreduce, worker

        dask_worker.faulted, passes, undo = None, iter(range(when, 0, -1)), []

        def is_due():
            if next(passes, 0) != 1:
                return False
            dask_worker.faulted = time.time()
            return True

        def wrap(owner, name, wrapper):
            original = getattr(owner, name)
            undo.append(lambda: setattr(owner, name, original))
            setattr(owner, name, lambda *given, **named: wrapper(original, *given, **named))

        def on_call(frame, event, _):
            code = frame.f_code
            # Python ignores an error as it closes a generator, or enters a callback from a kernel.
            can_fail = not code.co_flags & inspect.CO_GENERATOR and code.co_name != "sync"
            is_ours = code.co_filename.startswith(os.path.dirname(reweigh.__file__))
            if event == "call" and can_fail and is_ours and is_due():
                raise MemoryError("injected")

        def profiled(fit, *arguments):
            sys.setprofile(on_call)
            try:
                return fit(*arguments)
            finally:
                sys.setprofile(None)

        def compile_(original, *arguments):
            if is_due():
                raise LoweringError("injected")
            return original(*arguments)

        async def on_loop(original, comm, *arguments, **options):
            is_ours = fault == "connect" or any(
                comm in each._comms.values() for each in allreduce._OPEN.values()
            )
            if is_ours and is_due():
                if fault != "drop":
                    raise MemoryError("injected")
                comm.abort()
            return await original(comm, *arguments, **options)

        places = {
            "any call": (worker, "_fit", profiled),
            "compile": (Dispatcher, "_compile_for_args", compile_),  # as if both compilers failed
            "connect": (allreduce, "connect", on_loop),
            "read": (TCP, "read", on_loop),
        }
        wrap(*places.get(fault, (TCP, "write", on_loop)))
        dask_worker.repair = undo.pop()

    client.run(arm, workers=[address])


def repair(client, address):
    """Undo `sabotage`, and give the time of the fault."""
    undo = lambda dask_worker: dask_worker.repair() or dask_worker.faulted  # noqa: E731
    return client.run(undo, workers=[address])[address]


def fit_with_fault(client, data, assert_same, fault, seed):
    """Give the seconds from a fault to the error, or to the end of the fit that recovered."""
    (X, _, y), random, (error, passes) = data, np.random.default_rng(seed), FAULTS[fault]
    if fault == "compile":  # a new process has yet to compile its kernels, or to load them
        old = set(client.nthreads())
        client.restart_workers(sorted(old)[:1])
        client.wait_for_workers(len(old))
        (address,) = set(client.nthreads()) - old
    else:  # the first rank connects to nobody
        address = sorted(client.nthreads())[random.integers(fault == "connect", 4)]
    model = AdaBoostClassifier(n_estimators=10, max_depth=3, random_state=0)
    if fault == "any call":  # not in the compiler, which would turn the error into its own
        model.fit(*lazy(X, y))
    sabotage(client, address, fault, int(random.integers(passes)) + 1)
    try:
        if error:
            with pytest.raises(error, match="injected"):
                model.fit(*lazy(X, y))
        else:
            assert model.fit(*lazy(X, y)).traffic_["attempts"] == 2
    finally:
        ended, faulted = time.time(), repair(client, address)
    if error:
        model.fit(*lazy(X, y))
    assert_same(model, clone(model.to_local()).fit(X, y), X)
    return ended - faulted


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_on_a_worker(client, data, assert_same, assert_clean, fault):
    fit_with_fault(client, data, assert_same, fault, seed=0)
    assert_clean()


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself SIGINT")
def test_ctrl_c_while_a_worker_is_stuck(client, data, assert_clean):
    X, _, y = data
    stuck = sorted(client.nthreads())[-1]

    def block(dask_worker):
        dask_worker.gate, fit = threading.Event(), worker._fit
        worker._fit = lambda *arguments: dask_worker.gate.wait(60) and fit(*arguments)
        dask_worker.repair = lambda: (setattr(worker, "_fit", fit), dask_worker.gate.set())

    client.run(block, workers=[stuck])
    timer = threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            AdaBoostClassifier().fit(*lazy(X, y))
    finally:
        timer.cancel()
        client.run(lambda dask_worker: dask_worker.repair(), workers=[stuck])
    assert_clean()


def test_a_scheduler_that_stops_answering(client, data, monkeypatch):
    X, _, y = data
    identity = WorkerState.identity  # the scheduler is in this process, and caches its handlers
    monkeypatch.setattr(WorkerState, "identity", lambda self: time.sleep(0.3) or identity(self))
    with (
        dask.config.set({"reweigh.patience": "0.3s", "distributed.comm.timeouts.tcp": "0.3s"}),
        pytest.raises(ClusterError, match="lost its scheduler"),
    ):
        AdaBoostClassifier(n_estimators=2).fit(*lazy(X, y))


@pytest.fixture
def patch_workers(client):
    """Wrap a method on every worker, for the length of a test."""

    def patch(owner, name, wrap):
        def apply(dask_worker):
            original = getattr(owner, name)
            setattr(owner, name, wrap(original))
            dask_worker.repair = lambda: setattr(owner, name, original)

        client.run(apply)

    yield patch
    client.run(lambda dask_worker: dask_worker.repair())


def test_a_slow_message_is_not_overtaken(client, data, assert_same, patch_workers):
    """Dask may suspend a write, as when it hands a large message to a thread."""
    X, _, y = data

    def wrap(write):
        random = np.random.default_rng(0)

        async def sometimes_slow(comm, *arguments, **options):
            if random.random() < 0.1:
                await asyncio.sleep(0.02)
            return await write(comm, *arguments, **options)

        return sometimes_slow

    patch_workers(TCP, "write", wrap)
    model = AdaBoostClassifier(n_estimators=4, max_depth=2)
    assert_same(model.fit(*lazy(X, y)), clone(model.to_local()).fit(X, y), X)


def test_a_message_out_of_step_is_refused(client, data, patch_workers):
    X, _, y = data

    def wrap(send):
        def twice(comm, peer, part):
            for _ in range(2 if comm._n_allreduces == 20 else 1):
                send(comm, peer, part)

        return twice

    patch_workers(allreduce.ClusterCommunicator, "_send", wrap)
    with pytest.raises(RuntimeError, match=r"out of step.* 21, .* 20"):
        AdaBoostClassifier(n_estimators=4).fit(*lazy(X, y))


def test_an_error_within_a_closure_frees_the_rows(client, data, patch_workers, assert_clean):
    X, _, y = data

    def wrap(_):
        def fit_model(session, *earlier):
            return next(session.data.X[row] for row in [10**6])

        return fit_model

    patch_workers(worker, "fit_model", wrap)
    with pytest.raises(IndexError) as raised:
        AdaBoostClassifier().fit(*lazy(X, y))
    assert "fit_model" in [entry.name for entry in raised.traceback]
    assert_clean()
