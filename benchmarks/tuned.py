"""A tuned fit beside early-stopped LightGBM, and both at equal rounds, on large real tables.

python benchmarks/tuned.py DATA [--threads 1] [--sets adult movies] [--only tuned rounds limit]
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import large_tables
import lightgbm
import numpy as np
from datasets import Split
from peers import best_time
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import reweigh

PEER = {"num_leaves": 63, "learning_rate": 0.1, "reg_lambda": 1, "colsample_bytree": 0.8}


def kind_of(data: Split) -> str:
    return "Regressor" if data.y_train.dtype.kind == "f" else "Classifier"


def loss_of(model: Any, data: Split) -> float:
    """Give the RMSE or the log loss on the test rows."""
    if kind_of(data) == "Regressor":
        return root_mean_squared_error(data.y_test, model.predict(data.X_test))
    return log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_)


def tuned(data: Split, n_jobs: int) -> list[float]:
    """Seconds and loss of the CV estimator and of LightGBM, then our two ratios to its."""
    ours = getattr(reweigh, f"AdaBoost{kind_of(data)}CV")(n_jobs=n_jobs)
    peer = getattr(lightgbm, f"LGBM{kind_of(data)}")(n_estimators=5000, n_jobs=n_jobs, verbose=-1)

    def fit_peer() -> None:
        X, X_val, y, y_val = train_test_split(*data[:2], test_size=0.1, random_state=0)
        stop = lightgbm.early_stopping(30, verbose=False)
        peer.set_params(**PEER).fit(X, y, eval_set=[(X_val, y_val)], callbacks=[stop])

    mine, theirs = (best_time(fit, 1.0, 3) for fit in (lambda: ours.fit(*data[:2]), fit_peer))
    losses = loss_of(ours, data), loss_of(peer, data)
    return [mine, losses[0], theirs, losses[1], mine / theirs, losses[0] / losses[1]]


def rounds(data: Split, n_jobs: int) -> list[float]:
    """Seconds for about 60 trees of 63 leaves: ours, LightGBM's, and how many times as fast."""
    n_classes = len(np.unique(data.y_train)) if kind_of(data) == "Classifier" else 0
    size = {"n_estimators": -(-60 // n_classes) if n_classes > 2 else 60, "n_jobs": n_jobs}
    ours = getattr(reweigh, f"AdaBoost{kind_of(data)}")(max_leaf_nodes=63, max_bins=255, **size)
    ours.set_params(algorithm="logit" if n_classes else "residual", learning_rate=0.1)
    peer = getattr(lightgbm, f"LGBM{kind_of(data)}")(num_leaves=63, verbose=-1, **size)
    mine, theirs = (best_time(lambda m=m: m.fit(*data[:2]), 0.6, 3) for m in (ours, peer))
    return [mine, theirs, theirs / mine]


def limit(data: Split, n_jobs: int) -> list[float]:
    """Over the true time left, the least and greatest estimate; over a limit, the time and loss."""
    model, calls = getattr(reweigh, f"AdaBoost{kind_of(data)}CV")(n_jobs=n_jobs), []
    start = time.perf_counter()
    model.fit(*data[:2], monitor=lambda *call: calls.append((time.perf_counter() - start, *call)))
    spent, done, total = np.transpose(calls)
    judged = (spent > spent[-1] / 10) & (spent < spent[-1] * 0.8)
    ratios = (spent * (total / done - 1))[judged] / (spent[-1] - spent[judged])
    unlimited, seconds = loss_of(model, data), spent[-1] / 3
    took = best_time(lambda: model.set_params(time_limit=seconds).fit(*data[:2]), most=1)
    return [ratios.min(), ratios.max(), took / seconds, loss_of(model, data) / unlimited]


def main() -> None:
    """Print a row for each table, and the geometric means."""
    parts = {part.__name__: part for part in (tuned, rounds, limit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=large_tables.TABLES)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {name: large_tables.load(options.data, name) for name in options.sets}
    for data in tables.values():  # compiles the kernels, or loads them
        model = getattr(reweigh, f"AdaBoost{kind_of(data)}CV")(max_estimators=4)
        model.set_params(n_jobs=options.threads).fit(*data[:2])
    for part in map(parts.get, options.only):
        print(f"\n{part.__doc__}")
        results = []
        for name, data in tables.items():
            results.append(part(data, options.threads))
            print(f"| {name} |", " | ".join(f"{each:.4g}" for each in results[-1]), "|", flush=True)
        print("| geometric mean |", " | ".join(f"{each:.4g}" for each in gmean(results)), "|")


if __name__ == "__main__":
    main()
