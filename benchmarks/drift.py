"""Measure how often `reweigh predict` reports drift where there is none, and the summary's time.

Usage: python benchmarks/drift.py [alarms | time]
"""

import io
import sys
import time
import warnings
from contextlib import redirect_stderr
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.cli import main
from reweigh.estimators import adaboost

SHAPES = (200, 10), (2000, 10), (2000, 30), (20_000, 20), (200_000, 20)
N_SPLITS, HELD_OUT = 5, (10, 30, 100, 300, None)  # None for all the test rows


def false_alarms() -> None:
    """Print the alarms of the command and of Python's `predict` on random holdouts."""
    import business

    alarms = {size: [] for size in HELD_OUT}
    for name in business.TABLES:
        booster = AdaBoostRegressor if name in business.NUMBERS else AdaBoostClassifier
        for seed in range(N_SPLITS):
            X, y, X_test, _ = business.load(name, seed)
            n_rows = 300 if seed == 0 else len(y)  # a small training table is noisy too
            with TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                model = booster(max_depth=3, n_estimators=30, random_state=0, n_jobs=1)
                model.fit(X[:n_rows], y[:n_rows]).save(saved := f"{folder}/model.json")
                for size in HELD_OUT:
                    caught.clear()
                    rows = X_test.sample(frac=1, random_state=size or 0)[:size]
                    model.predict(rows)
                    rows.to_csv(path := f"{folder}/new.csv", index=False)
                    with redirect_stderr(io.StringIO()) as said:
                        status = main(["predict", saved, path, "-o", f"{folder}/out.csv"])
                    assert status == 0, said.getvalue()
                    alarms[size].append(("since training" in said.getvalue(), bool(caught)))
                    if any(alarms[size][-1]):
                        print(name, seed, size, said.getvalue(), *(each.message for each in caught))
    for size, found in alarms.items():
        command, python = np.sum(found, axis=0)
        print(f"{size or 'all'} rows: of {len(found)} holdouts, {command} and in Python {python}")


def summary_time() -> None:
    """Print the least time of the summary, beside that of the rest of a fit."""
    random, summarise, spent = np.random.default_rng(0), adaboost.with_summary, []

    def timed(*arguments):
        start, result = time.perf_counter(), summarise(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    for n_rows, n_columns in SHAPES:
        X = random.normal(size=(n_rows, n_columns))
        y = X.sum(axis=1) + random.normal(size=n_rows)
        for booster in (
            AdaBoostClassifier(),
            AdaBoostClassifier(calibration=None),
            AdaBoostRegressor(),
        ):
            target = y if isinstance(booster, AdaBoostRegressor) else y > 0
            whole = []
            spent.clear()
            with patch.object(adaboost, "with_summary", timed):
                for _ in range(2 + 20_000 // n_rows):
                    start = time.perf_counter()
                    booster.set_params(n_jobs=1, random_state=0).fit(X, target)
                    whole.append(time.perf_counter() - start)
            own, rest = min(spent), min(np.subtract(whole, spent))
            print(booster, X.shape, f"{own:.5f} s on {rest:.4f} s, {own / rest:.1%}")


if __name__ == "__main__":
    for job in sys.argv[1:] or ["alarms", "time"]:
        {"alarms": false_alarms, "time": summary_time}[job]()
