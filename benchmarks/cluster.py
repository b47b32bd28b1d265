"""Measure fits on a local Dask cluster of one-thread worker processes, on generated rows.

Run ``python benchmarks/cluster.py [--only PART ...] [--scale FACTOR]``. The parts are:

memory   A table larger than a worker's memory limit, and one a tenth of its size.
speed    Our time and test accuracy beside those of XGBoost's and LightGBM's Dask interfaces.
traffic  Allreduces and bytes in a round, by depth, rows and workers.
latency  The time of one allreduce.
"""

import argparse
import logging
import multiprocessing
import os
import time
import tracemalloc
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, get_worker, wait

from reweigh.dask import AdaBoostClassifier
from reweigh.dask.allreduce import ClusterCommunicator
from reweigh.dask.worker import keeping_freed_memory, prepare

N_COLUMNS, CHUNK_ROWS = 28, 250_000


def rows(seed: int, n_rows: int, dtype: Any = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Normal columns, half of which bear on the class: alone, squared and in pairs."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, N_COLUMNS), dtype)
    score = X[:, :8] @ np.linspace(1, 0.3, 8) + (X[:, 8] ** 2 + X[:, 9] ** 2 - 2) / 2
    score += X[:, 10] * X[:, 11] + X[:, 12] * X[:, 13] + random.normal(size=n_rows)
    return X, (score > 0).astype(np.int32)


def table(n_rows: int, dtype: Any = np.float32) -> tuple[da.Array, da.Array]:
    """Rows that the workers generate, in at least four partitions."""
    n_parts = max(4, n_rows // CHUNK_ROWS)
    size = n_rows // n_parts
    parts = [dask.delayed(rows)(seed, size, dtype) for seed in range(1, n_parts + 1)]
    X = [da.from_delayed(part[0], (size, N_COLUMNS), dtype) for part in parts]
    y = [da.from_delayed(part[1], (size,), np.int32) for part in parts]
    return da.concatenate(X), da.concatenate(y)


@contextmanager
def workers(n_workers: int, memory_limit: int | None = None) -> Iterator[Client]:
    """Start a cluster, and load the engine on it."""
    options = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(None, n_workers, 1, memory_limit=memory_limit, **options) as cluster,
        Client(cluster) as client,
    ):
        AdaBoostClassifier(n_estimators=3, max_depth=2).fit(*table(20_000))
        yield client


def _peak_megabytes() -> float:
    with open("/proc/self/status") as status:  # getrusage would count the parent's peak too
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6


def _fit_from_new_client(address: str, n_rows: int) -> dict[str, Any]:
    with Client(address):
        tracemalloc.start()
        model = AdaBoostClassifier(n_estimators=50).fit(*table(n_rows, np.float64))
        found = {"allocated": tracemalloc.get_traced_memory()[1] / 1e6, "peak": _peak_megabytes()}
        tracemalloc.stop()
    return model.traffic_ | found | {"accuracy": model.score(*rows(0, 100_000))}


def memory(scale: float) -> None:
    """Fit 50 stumps to float64 rows on four workers, from a client in a process of its own."""
    limit, spawn = 1_700_000_000, multiprocessing.get_context("spawn")
    with workers(4, limit) as client:
        for n_rows in int(800_000 * scale), int(8_000_000 * scale):
            with ProcessPoolExecutor(1, spawn) as process:
                fit = process.submit(
                    _fit_from_new_client, client.scheduler.address, n_rows
                ).result()
            print(
                f"{n_rows:,} rows, {n_rows * N_COLUMNS * 8 / 1e6:,.0f} MB: "
                f"worker peak {max(client.run(_peak_megabytes).values()):,.0f} MB of "
                f"{limit / 1e6:,.0f}, client peak {fit['peak']:.0f} MB "
                f"({fit['allocated']:.1f} allocated in fit), {fit['bytes_per_round']:,.0f} bytes a "
                f"round, {fit['attempts']} attempt(s), test accuracy {fit['accuracy']:.4f}"
            )


def speed(scale: float) -> None:
    """Time 200 rounds on two workers, from persisted arrays: the better of two warm runs."""
    from lightgbm import DaskLGBMClassifier
    from xgboost.dask import DaskXGBClassifier

    warnings.simplefilter("ignore")  # the peers' advice about their own settings
    n_rows, (X_test, y_test) = int(4_000_000 * scale), rows(0, 100_000)
    with workers(2) as client:
        client.run(_silence)
        X, y = _persist_evenly(client, n_rows)
        for depth in 1, 4:
            shared = {"n_estimators": 200, "max_depth": depth}
            models = {
                "reweigh": AdaBoostClassifier(**shared),
                "XGBoost": DaskXGBClassifier(**shared, verbosity=0),
                "LightGBM": DaskLGBMClassifier(**shared, num_leaves=2**depth, verbose=-1),
            }
            times = {}
            for name, model in models.items():
                times[name] = min(_time_fit(model, X, y) for _ in range(2))
                accuracy = np.mean(model.predict(da.from_array(X_test)).compute() == y_test)
                print(
                    f"{n_rows:,} rows, depth {depth}, {name}: {times[name]:.2f} s, {accuracy:.4f}"
                )
            ours = times.pop("reweigh")
            peer, best = min(times.items(), key=itemgetter(1))
            print(f"  {best / ours:.2f} times as fast as {peer}")


def _silence() -> None:
    """Keep the peers' chatter on a worker out of the results."""
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _persist_evenly(client: Client, n_rows: int) -> tuple[da.Array, da.Array]:
    """Give each worker half of the partitions, as none of the libraries will move them."""
    X, y = table(n_rows)
    addresses, half = list(client.nthreads()), X.numblocks[0] // 2
    halves = [
        client.persist([X.blocks[blocks], y.blocks[blocks]], workers=[address])
        for address, blocks in zip(addresses, (slice(half), slice(half, None)), strict=True)
    ]
    wait(halves)
    X, y = map(da.concatenate, zip(*halves, strict=True))
    return X, y


def _time_fit(model: Any, X: da.Array, y: da.Array) -> float:
    start = time.perf_counter()
    with redirect_stdout(None):
        model.fit(X, y)
    return time.perf_counter() - start


def traffic(scale: float) -> None:
    """Count what the busiest worker sends in 50 rounds."""
    for n_workers, sizes in (2, [100_000, 1_000_000, 4_000_000]), (4, [1_000_000]):
        with workers(n_workers):
            for n_rows, depth in [(int(n * scale), depth) for n in sizes for depth in (1, 4)]:
                model = AdaBoostClassifier(n_estimators=50, max_depth=depth)
                sent = model.fit(*table(n_rows)).traffic_
                once = sent["bytes"] - 50 * sent["bytes_per_round"]
                print(
                    f"{n_workers} workers, {n_rows:,} rows, depth {depth}: "
                    f"{sent['merges_per_round']:.1f} allreduces and "
                    f"{sent['bytes_per_round'] / 1e3:,.0f} kB a round, {once / 1e3:,.0f} kB besides"
                )


def _time_allreduce(name: str, addresses: list[str], rank: int, size: int) -> float:
    comm = ClusterCommunicator(get_worker(), name, addresses, rank)
    part, times = np.ones(size // 8), []
    comm.open()
    with keeping_freed_memory():
        for _ in range(1000):
            start = time.perf_counter()
            comm.sum(part)
            times.append(time.perf_counter() - start)
    comm.close()
    return float(np.median(times))


def latency(scale: float) -> None:
    """Time sums between two workers."""
    with workers(2) as client:
        client.run(prepare)
        addresses = list(client.nthreads())
        for size in 8, 100_000, 1_000_000:
            name = f"sums-{uuid.uuid4().hex}"
            tasks = [
                client.submit(
                    _time_allreduce, name, addresses, n, size, key=f"{name}-{n}", workers=at
                )
                for n, at in enumerate(addresses)
            ]
            print(f"{size:,} bytes: {max(client.gather(tasks)) * 1e3:.2f} ms an allreduce")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, speed, traffic, latency)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    arguments = parser.parse_args()
    for part in arguments.only:
        print(f"# {part}")
        parts[part](arguments.scale)
