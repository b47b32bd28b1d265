"""Time and memory on awkward shapes: wide tables, many columns of many levels, many classes.

python benchmarks/hard_cases.py
"""

import multiprocessing
import resource
import time
import warnings

import numpy as np
import pandas as pd

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV


def seconds(model: AdaBoostClassifier, X: pd.DataFrame, y: np.ndarray) -> float:
    """Time a fit, once its kernels are loaded."""
    model.fit(X[:3000], y[:3000])
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def peak(model: AdaBoostClassifier, n_columns: int) -> tuple[float, float]:
    """Give the peak megabytes of a process that fits 300 rows, and the fit's seconds."""
    X = np.random.default_rng(0).normal(size=(300, n_columns))
    start = time.perf_counter()
    model.fit(X, X[:, :5].sum(axis=1) > 0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.perf_counter() - start


def main() -> None:
    """Print a line for each case."""
    warnings.simplefilter("ignore")
    for model in AdaBoostClassifier(), AdaBoostClassifierCV(max_estimators=20):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            megabytes, took = pool.apply(peak, (model, 20_000))
        print(f"{model}, 300 x 20,000: a peak of {megabytes:.0f} MB, {took:.1f} s")
    random = np.random.default_rng(0)
    for n_columns in 4, 40:
        X = pd.DataFrame(random.integers(10_000, size=(200_000, n_columns))).astype("category")
        y = random.normal(size=10_000)[X[0]] + random.normal(size=len(X)) > 0
        took = seconds(AdaBoostClassifier(max_depth=3), X, y)
        print(f"200,000 rows, {n_columns} columns of 10,000 levels: {took:.2f} s")
    y = random.integers(1000, size=20_000)
    X = pd.DataFrame(random.normal(size=(1000, 10))[y] + random.normal(size=(20_000, 10)))
    print(f"1,000 classes: {seconds(AdaBoostClassifier(), X, y):.2f} s")
    X[10] = pd.Categorical(y * 5 + random.integers(5, size=len(y)))
    print(f"and a column of 5,000 levels: {seconds(AdaBoostClassifier(), X, y):.2f} s")


if __name__ == "__main__":
    main()
