"""Test loss and fit time of the CV estimators beside gradient boosting, all with no arguments.

python benchmarks/accuracy.py DATA [--sets sonar taxi] [--threads 1] [--cache peers.json]
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import business
import catboost
import datasets
import lightgbm
import numpy as np
import xgboost
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error

import reweigh

# The default candidates were shaped on all but the sets that are held apart.
GROUPS = {
    "business": list(business.TABLES),
    "classic, shaping": [
        "adult",
        "glass",
        "satimage",
        "sonar",
        "spambase",
        "splice",
        "vowel",
        "abalone",
        "concrete",
    ],
    "classic, held apart": [
        "breast-cancer-wisconsin",
        "covertype",
        "ionosphere",
        "letter",
        "mammography",
        "pendigits",
        "segment",
        "california-housing",
    ],
}
REGRESSION = (*datasets.REGRESSION, *business.NUMBERS)
# Their test sets are tiny, so errors are averaged over several random splits.
SMALL = ("breast-cancer-wisconsin", "concrete", "glass", "sonar")
SMALL += ("CreditCard", "BEPS", "SaratogaHouses", "Wage", "RecreationDemand")
PEERS = ("LightGBM", "XGBoost", "CatBoost")


def build(library: str, regression: bool, X: Any, n_threads: int | None) -> Any:
    """Make a library's default model, told only of categories and threads."""
    kind = "Regressor" if regression else "Classifier"
    if library == "LightGBM":
        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=n_threads, verbose=-1)
    if library == "XGBoost":
        return getattr(xgboost, f"XGB{kind}")(n_jobs=n_threads, enable_categorical=True)
    if library == "CatBoost":
        text = [name for name in getattr(X, "columns", []) if X[name].dtype == "category"]
        return getattr(catboost, f"CatBoost{kind}")(
            thread_count=n_threads, cat_features=text, verbose=0, allow_writing_files=False
        )
    return getattr(reweigh, f"AdaBoost{kind}CV")(n_jobs=n_threads)


def loss_of(model: Any, name: str, X: Any, y: np.ndarray) -> float:
    """Give the RMSE for numbers, log loss on business tables, and the error in % on the rest."""
    if name in REGRESSION:
        return root_mean_squared_error(y, model.predict(X))
    if name in business.TABLES:
        return log_loss(y, model.predict_proba(X))
    return 100 * np.mean(model.predict(X).ravel() != y)


def measure(library: str, folder: Path, name: str, n_threads: int | None) -> list[float]:
    """Give the mean test loss and seconds of a fit; CPU seconds for one thread."""
    clock, results = time.process_time if n_threads == 1 else time.perf_counter, []
    for seed in range(3 if name in SMALL else 1):
        is_business = name in business.TABLES
        X, y, *test = (
            business.load(name, seed) if is_business else datasets.load(folder, name, seed)
        )
        model, start = build(library, name in REGRESSION, X, n_threads), clock()
        model.fit(X, y)
        seconds = clock() - start
        results.append((loss_of(model, name, *test), seconds))
    return np.mean(results, axis=0).tolist()


def summarise(title: str, rows: dict[str, dict[str, list[float]]]) -> None:
    """Print geometric means of loss ratios, and total times."""
    for task, regression in ("classification", False), ("regression", True):
        if part := [row for name, row in rows.items() if (name in REGRESSION) == regression]:
            ours, theirs = (sum(row[who][1] for row in part) for who in ("reweigh", "CatBoost"))
            print(
                f"{title}, {task}, {len(part)} sets: ratio {gmean(list(map(ratio, part))):.3f}, "
                f"{ours:.1f} s against CatBoost's {theirs:.1f} s"
            )


def ratio(row: dict[str, list[float]]) -> float:
    """Divide our loss by the least of the peers'."""
    return row["reweigh"][0] / min(row[peer][0] for peer in PEERS)


def main() -> None:
    """Print a line for each set, and a summary of each group."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[s for each in GROUPS.values() for s in each])
    parser.add_argument("--threads", type=int, help="by default all; 1 reports CPU time")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' results")
    options = parser.parse_args()
    cache = options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    for regression in False, True:  # compiles the kernels, or loads them
        build("reweigh", regression, None, 1).fit(np.eye(20), np.arange(20) % 2)
    libraries, rows = (*PEERS, "reweigh"), {}
    print(f"{'loss (seconds)':24}", *(f"{library:>18}" for library in libraries), " ratio")
    for name in options.sets:
        row = rows[name] = {}
        for peer in PEERS:
            if (key := f"{peer}, {name}, threads={options.threads}") not in known:
                known[key] = measure(peer, options.data, name, options.threads)
                if cache:
                    cache.write_text(json.dumps(known, indent=1))
            row[peer] = known[key]
        row["reweigh"] = measure("reweigh", options.data, name, options.threads)
        cells = (f"{error:10.5g} ({seconds:5.1f})" for error, seconds in row.values())
        print(f"{name:24}", *cells, f"{ratio(row):6.3f}", flush=True)
    for title, names in GROUPS.items():
        summarise(title, {name: rows[name] for name in names if name in rows})


if __name__ == "__main__":
    main()
