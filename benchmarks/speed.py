"""Time reweigh beside the gradient-boosting libraries, in one run, and print the ratios.

Run ``python benchmarks/speed.py [DATA] [--only PART ...]``. DATA is the folder of public data
sets; without it, only generated data is used. Every time is the best of a few warm runs, from the
raw array, with default settings but for the depth and the rounds.
"""

import argparse
import multiprocessing
import resource
import warnings
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from datasets import Split, load
from peers import best_time, peers
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, r2_score

from reweigh import AdaBoostClassifier, AdaBoostRegressor

N_TEST = 10_000
PATIENCE = 40  # seconds that a peer gets on the large sparse matrix


def generated(n_rows: int, n_columns: int, n_classes: int = 2) -> Split:
    """Float32 clusters, with half of the columns informative."""
    X, y = make_classification(
        n_rows + N_TEST,
        n_columns,
        n_informative=n_columns // 2,
        n_classes=n_classes,
        random_state=7,
    )
    return _split(X.astype(np.float32), y)


def _split(X: Any, y: np.ndarray) -> Split:
    return Split(X[:-N_TEST], y[:-N_TEST], X[-N_TEST:], y[-N_TEST:])


def large_sparse() -> Split:
    """200,000 x 100,000, with 50 values in each row."""
    random, n_rows = np.random.default_rng(7), 200_000 + N_TEST
    columns = random.integers(0, 100_000, 50 * n_rows, np.int32)
    parts = random.random(len(columns), np.float32), columns, 50 * np.arange(n_rows + 1, dtype="i4")
    X = scipy.sparse.csr_matrix(parts, (n_rows, 100_000))
    X.sum_duplicates()
    return _split(X, (X @ random.standard_cauchy(100_000) > 0) * 1)


def race(name: str, data: Split, depth: int, rounds: int = 200, **options: Any) -> float:
    """Print our time and test score beside the fastest peer's, and return our time."""
    regression = data.y_train.dtype.kind == "f"
    booster = AdaBoostRegressor if regression else AdaBoostClassifier
    ours, score = _time_fit(booster(n_estimators=rounds, max_depth=depth, **options), data)
    rivals = peers(depth, rounds, regression, data.X_train)
    timer = _time_fit_apart if getattr(data.X_train, "nnz", 0) > 10**6 else _time_fit
    results = {peer: timer(model, data) for peer, model in rivals.items()}
    fastest = min(results, key=lambda peer: results[peer][0])
    theirs, their_score = results[fastest]
    cut_off = ">" if np.isnan(their_score) else ""
    print(
        f"{name:34} depth {depth:<2} {ours:7.3f} s ({score:.3f})  "
        f"{fastest:>20} {cut_off}{theirs:7.3f} s ({their_score:.3f})  "
        f"{cut_off}{theirs / ours:.1f}x",
        flush=True,
    )
    return ours


def _time_fit(model: Any, data: Split) -> tuple[float, float]:
    if type(model).__module__.startswith("reweigh"):  # loads the kernels
        model.fit(data.X_train[:2000], data.y_train[:2000])
    seconds = best_time(partial(model.fit, data.X_train, data.y_train), budget=1.5)
    measure = r2_score if data.y_test.dtype.kind == "f" else accuracy_score
    return seconds, measure(data.y_test, model.predict(data.X_test))


def _time_fit_apart(model: Any, data: Split) -> tuple[float, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(int)  # waits for its imports
        try:
            return pool.apply_async(_time_fit, (model, data)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return PATIENCE - 5, np.nan  # allowing for the data's journey


def dense(folder: str | None) -> None:
    """Two classes, stumps and depth 4; and scikit-learn's AdaBoost, scaled up from a few rounds."""
    for shape, few in (((5_000, 50), 20), ((100_000, 50), 3), ((1_000_000, 28), 1)):
        data, name = generated(*shape), f"{shape[0]:,} x {shape[1]}"
        ours = race(name, data, 1)
        slow = ensemble.AdaBoostClassifier(n_estimators=few)
        theirs = best_time(partial(slow.fit, data.X_train, data.y_train), most=1) * 200 / few
        print(f"{'':43}{'scikit-learn':>40} {theirs:7.1f} s{'':10}{theirs / ours:.0f}x", flush=True)
        race(name, data, 4)


def tables(folder: str | None) -> None:
    """Sparse words, categories, and a large sparse matrix."""
    for name in ("sms-spam", "adult") if folder else ():
        race(name, load(folder, name), 1, 400)
    race("200,000 x 100,000 sparse", large_sparse(), 1)


def family(folder: str | None) -> None:
    """Other rules, many classes, regression, deep trees and small data."""
    data = generated(100_000, 50)
    for algorithm in ("real", "gentle", "logit", "mada", "mh"):
        race(f"100,000 x 50, {algorithm}", data, 1, algorithm=algorithm)
    race("20,000 x 20", generated(20_000, 20), 12, 50)
    race("20,000 x 20, 7 classes", generated(20_000, 20, 7), 4, 100)
    race("20,000 x 20, 7 classes, gentle", generated(20_000, 20, 7), 1, 100, algorithm="gentle")
    data = _split(*make_friedman1(100_000 + N_TEST, 20, noise=1, random_state=7))
    race("100,000 x 20, residual", data, 4, 100, algorithm="residual", learning_rate=0.1)
    race("100,000 x 20, r2", data, 4, 100)
    race("300 x 10", generated(300, 10), 1)


def memory(folder: str | None) -> None:
    """The rise in a new process's peak memory during a fit, as a multiple of the float32 X."""
    for shape in ((100_000, 50), (1_000_000, 28)):
        for depth in (1, 4):
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                ratio = pool.apply(_extra_memory, (shape, depth))
            print(f"{shape[0]:,} x {shape[1]}, depth {depth}: {ratio:.2f}x", flush=True)


def _extra_memory(shape: tuple[int, int], depth: int) -> float:
    X = np.random.default_rng(7).standard_normal(shape, np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] > X[:, 3] ** 3
    model = AdaBoostClassifier(n_estimators=30, max_depth=depth).fit(X[:2000], y[:2000])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.fit(X, y)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / X.nbytes


def main() -> None:
    """Run the parts that are asked for."""
    parts = {part.__name__: part for part in (dense, tables, family, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.only:
        print(f"\n{parts[name].__doc__}")
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
