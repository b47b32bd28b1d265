"""Scorecards: what their limits cost, and a lender's whole job on real loans.

    python benchmarks/lending.py cards   against tuned stumps and OptBinning, on the business tables
    python benchmarks/lending.py cost    of a monotone constraint, on generated loans
    python benchmarks/lending.py club    lending_club, from a monotone card to each database

It needs the `bench` and `test` extras. PostgreSQL is included if its programs are on the PATH.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from business import CLASSES, load
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, ScorecardClassifier
from reweigh.export import to_sql

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from loans import DIRECTIONS, loans
from runtimes import DATABASES

MODELS = {
    "200 stumps": AdaBoostClassifier(n_estimators=200),
    "200 stumps, logit": AdaBoostClassifier(n_estimators=200, algorithm="logit", learning_rate=0.3),
    "100 of depth 3, gentle": AdaBoostClassifier(
        n_estimators=100, algorithm="gentle", learning_rate=0.2, max_depth=3
    ),
    "tuned stumps": AdaBoostClassifierCV(max_depth=1),
}
CLUB = {"annual_inc": 1, "int_rate": -1, "sub_grade": -1, "inq_last_6mths": -1, "all_util": -1}


def timed(model: Any, X: Any, y: Any) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def optbinning_card(X: pd.DataFrame) -> Any:
    """Give OptBinning's card under our default limits: six steps of at least 5%, whole points."""
    from optbinning import BinningProcess, Scorecard

    levels = list(X.select_dtypes("category"))
    steps = BinningProcess(list(X), max_n_bins=6, min_bin_size=0.05, categorical_variables=levels)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    return Scorecard(steps, LogisticRegression(max_iter=1000), "pdo_odds", scale, rounding=True)


def cards(seeds: range = range(10, 15)) -> None:
    """Splits 0 and 1 shaped the card, so they are left out."""
    warnings.simplefilter("ignore")
    rows = []
    for name, seed in ((name, seed) for name in CLASSES for seed in seeds):
        X, y, X_test, y_test = load(name, seed)
        if y.max() > 1:
            continue
        ours, theirs = ScorecardClassifier(n_jobs=1), optbinning_card(X)
        stumps = AdaBoostClassifierCV(max_depth=1, n_jobs=1).fit(X, y)
        row = {"table": name, "seconds": timed(ours, X, y), "its seconds": timed(theirs, X, y)}
        scores = {
            "card": ours.decision_function(X_test),
            "stumps": stumps.decision_function(X_test),
            "OptBinning": -theirs.score(X_test),  # its high scores stand for the class 0
        }
        row |= {key: roc_auc_score(y_test, score) for key, score in scores.items()}
        row["steps"] = (ours.scorecard().to_frame()["count"][1:] > 0).sum()
        rows.append(row | {"its steps": (theirs.table("detailed")["Count"] > 0).sum()})
    means = pd.DataFrame(rows).groupby("table", sort=False).mean()
    print(pd.concat([means, means.mean().to_frame("mean").T]).round(4).to_string())


def cost() -> None:
    X_test, y_test = loans(100_000, seed=1)
    print(f"{'rows':>7} {'model':24} AUC: free, monotone   seconds: free, monotone")
    for n_rows in (5_000, 100_000):
        X, y = loans(n_rows)
        for name, model in MODELS.items():
            pair = [clone(model).set_params(monotonic_cst=c, n_jobs=1) for c in (None, DIRECTIONS)]
            seconds = np.min([[timed(each, X, y) for each in pair] for _ in range(3)], axis=0)
            aucs = [roc_auc_score(y_test, each.decision_function(X_test)) for each in pair]
            print(f"{n_rows:7} {name:24} {np.round(aucs, 4)}   {seconds.round(3)}")


def club() -> None:
    X, y, X_test, y_test = load("lending_club")
    X, X_test = (each.assign(sub_grade=each.sub_grade.cat.as_ordered()) for each in (X, X_test))
    for constraint in (None, CLUB):
        model = ScorecardClassifier(monotonic_cst=constraint).fit(X, y)
        auc = roc_auc_score(y_test, model.decision_function(X_test))
        print(f"{'monotone' if constraint else 'free'}: AUC {auc:.4f}")
    card = model.set_threshold(costs={0: 10, 1: 1}).scorecard()
    expected = np.c_[model.predict(X_test), card.score(X_test), model.reasons(X_test, 4)]
    for dialect, connect in DATABASES.items():
        with connect(X_test) as connection:
            rows = connection.execute(to_sql(model, dialect=dialect, reasons=4)).fetchall()
        found = pd.DataFrame(rows, dtype=object).drop(columns=[1, 2]).to_numpy()
        print(f"{dialect}: {(found != expected).any(axis=1).sum()} of {len(rows):,} rows differ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["cards", "cost", "club"])
    {"cards": cards, "cost": cost, "club": club}[parser.parse_args().job]()
