"""Workers die, pause and are busy, and clients leave."""

import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Status
from sklearn.base import clone

from reweigh.dask import AdaBoostClassifier, ClusterError, driver, supervisor

pytestmark = pytest.mark.slow

ENDLESS = 10**6


def lazy(*arrays):
    return [da.from_array(array, chunks=(500, *array.shape[1:])) for array in arrays]


def kill_after(client, n_rounds, rank, workers=None, n_merges=0):
    """Have the worker of a rank die in its next fit, some merges after a round."""

    def arm():
        from reweigh.dask import worker
        from reweigh.dask.allreduce import ClusterCommunicator

        def die():
            time.sleep(0.6)
            os.kill(os.getpid(), signal.SIGKILL)

        def deadly(comm, ordinary=ClusterCommunicator.end_round):
            ordinary(comm)
            if len(comm._by_round) == n_rounds:
                ClusterCommunicator.end_round, worker._CHECKPOINT_SECONDS = ordinary, 1.0
                if comm.rank == rank:
                    merge, left = comm.allreduce, iter(range(n_merges))
                    comm.allreduce = lambda *both: die() if next(left, -1) < 0 else merge(*both)

        ClusterCommunicator.end_round, worker._CHECKPOINT_SECONDS = deadly, 0

    client.run(arm, workers=workers)


@pytest.mark.parametrize(
    ("rank", "when", "n_merges"), [(0, 8, 0), (3, 12, 30)], ids=["boosting", "calibrating"]
)
def test_a_killed_worker_costs_only_time(
    client, data, assert_same, assert_clean, rank, when, n_merges, capsys
):
    X, _, y = data
    model = AdaBoostClassifier(n_estimators=12, max_features=3, random_state=0, calibration="cv")
    told, expected = [], []
    plain = clone(model.set_params(verbose=2).to_local())
    plain.fit(X, y, monitor=lambda *counts: expected.append(counts))
    printed = capsys.readouterr().out
    kill_after(client, when, rank, n_merges=n_merges)
    model.fit(*lazy(X, y), monitor=lambda *counts: told.append(counts))
    assert model.traffic_["attempts"] == 2
    assert_same(model, plain, X)
    refit = "calibration: refit 1 of 1\n"  # which, unlike a round, is begun again
    assert (told, capsys.readouterr().out.replace(2 * refit, refit)) == (expected, printed)
    assert_clean()


def test_lost_data_leaves_the_rounds_so_far(client, data, assert_same, tmp_path):
    X, _, y = data
    only = list(client.nthreads())[:1]
    array, frame = client.scatter([X, pd.DataFrame(X)], workers=only, hash=False)
    gone = da.from_delayed(array, X.shape, float)
    gone_too = dd.from_delayed([frame], meta=pd.DataFrame(X[:0]))
    model = AdaBoostClassifier(n_estimators=30)
    kill_after(client, 20, 0, only)
    with pytest.raises(ClusterError, match=r"Part of X is gone.*\n.* keeps the \d+ round"):
        model.fit(gone, y)
    plain = clone(model.to_local()).set_params(n_estimators=model.n_estimators_).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), plain.predict(X))
    model.save(tmp_path / "model.json")
    with pytest.raises(ClusterError, match="Part of X is gone"):
        model.fit(gone_too, y)
    model.set_params(warm_start=True).fit(*lazy(X, y))
    assert_same(model, plain.set_params(n_estimators=30).fit(X, y), X)


def test_deaths_while_loading(client, data, assert_same, tmp_path, monkeypatch):
    X, _, y = data

    def load(block, block_id=None):
        if block_id == (0, 0) and (lives := list(tmp_path.iterdir())):
            lives[0].unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    model, source = AdaBoostClassifier(n_estimators=5), lazy(X)[0].map_blocks(load, meta=X[:0])
    (tmp_path / "once").touch()
    assert_same(model.fit(source, y), clone(model.to_local()).fit(X, y), X)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(driver, "MAX_RETRIES", 0)
    (tmp_path / "again").touch()
    with pytest.raises(ClusterError, match=r"Gave up.*(died|answer).*memory"):
        model.fit(source, y)


def test_two_fits_at_once_and_one_within_a_task(client, data, assert_same):
    X, _, y = data
    models = [AdaBoostClassifier(n_estimators=n_rounds) for n_rounds in (20, 30, 40)]
    busy = client.map(time.sleep, [0.5] * 4, pure=False)
    inner = client.submit(lambda model: model.fit(da.from_array(X, 500), y), models.pop())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: model.fit(*lazy(X, y)), models))
    for model in *models, inner.result(timeout=60):
        assert_same(model, clone(model.to_local()).fit(X, y), X)
    client.gather(busy)


@pytest.mark.parametrize("how", ["Ctrl-C", "the client closes"])
def test_workers_stop_with_the_client(client, data, assert_clean, how):
    X, _, y = data

    def leave(done, total):
        if how == "Ctrl-C":
            raise KeyboardInterrupt
        client.close()

    with pytest.raises(KeyboardInterrupt if how == "Ctrl-C" else ClusterError):
        AdaBoostClassifier(n_estimators=ENDLESS).fit(*lazy(X, y), monitor=leave)
    assert_clean()


def test_no_workers_paused_workers_and_workers_in_this_process(data, assert_same, monkeypatch):
    X, _, y = data
    model = AdaBoostClassifier(n_estimators=5)
    options = {
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
        "memory_limit": None,
    }

    def pause(dask_worker):
        dask_worker.status = Status.paused

    with (
        LocalCluster(n_workers=0, threads_per_worker=2, processes=False, **options) as cluster,
        Client(cluster) as client,
        dask.config.set({"reweigh.patience": "0.5s"}),
    ):
        with pytest.raises(ClusterError, match="None joined"):
            model.fit(*lazy(X, y))
        cluster.scale(3)
        client.wait_for_workers(3)
        for n_running, address in zip([2, 1], client.nthreads(), strict=False):
            client.run(pause, workers=[address])
            assert_same(model.fit(*lazy(X, y)), clone(model.to_local()).fit(X, y), X)
            assert model.traffic_["workers"] == n_running
        with monkeypatch.context() as patch:
            patch.setattr(supervisor, "find_spec", lambda name: None)
            with pytest.raises(ClusterError, match="not installed on the worker"):
                model.fit(*lazy(X, y))
        client.run(pause)
        with pytest.raises(ClusterError, match="paused"):
            model.fit(*lazy(X, y))
