import gc
import logging
import time

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

import reweigh
from reweigh.dask.loading import Piece
from reweigh.training.data import TreeData
from reweigh.training.session import FitSession

N_WORKERS = 4


@pytest.fixture(scope="module")
def cluster():
    """Worker processes with one thread each. A nanny starts a new one for any that is killed."""
    reweigh.AdaBoostClassifier().fit([[0], [1]], [0, 1]).predict([[0]])  # compiles for them all
    options = {
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
        "memory_limit": None,
    }
    # A client that is closed during a fit can leave "scheduler" set, so that is restored too.
    config = {"distributed.worker.multiprocessing-method": "forkserver", "scheduler": None}
    with dask.config.set(config):
        get_mp_context().set_forkserver_preload(["reweigh.dask"])  # so that restarts are quick
        with LocalCluster(n_workers=N_WORKERS, threads_per_worker=1, **options) as cluster:
            yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(N_WORKERS, timeout=60)
        yield client


@pytest.fixture
def data():
    """Numbers without ties, some missing; a score that they explain; and its sign."""
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 5))
    score = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    X[random.random(X.shape) < 0.05] = np.nan
    return X, score, (score > 0).astype(int)


@pytest.fixture
def assert_same():
    def check(ours, theirs, X):
        assert ours.schema_ == theirs.schema_
        assert ours.n_estimators_ == theirs.n_estimators_
        np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, 1e-9, 1e-12)
        if hasattr(theirs, "classes_"):
            np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
            np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
        else:
            np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)

    return check


@pytest.fixture
def assert_clean(cluster):
    """Check that the workers soon hold nothing of a fit. No collection of garbage may be needed."""

    def leftovers(dask_worker):
        held = [each for each in gc.get_objects() if type(each) in (Piece, TreeData, FitSession)]
        alive = [type(each) for each in held if getattr(each, "X", True) is not None]
        calls = [op for op in dask_worker._comms.values() if op == "reweigh_connect"]
        return [*alive, *calls, *dask_worker.state.tasks]

    def check():
        with Client(cluster, set_as_default=False) as other:
            deadline = time.monotonic() + 10
            while any((found := other.run(leftovers, on_error="ignore")).values()):
                assert time.monotonic() < deadline, found

    return check
