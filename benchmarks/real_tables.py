"""Seeded sweeps over what real tables have: rare classes, and columns of many levels.

python benchmarks/real_tables.py probabilities   the default fit's log loss, against the base rate's
python benchmarks/real_tables.py stopping        an early-stopped fit's AUC, against the unstopped
python benchmarks/real_tables.py levels          the AUC that a column of noise levels costs

Each figure is a mean over the seeds, on new rows. The worst cases are printed last.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from reweigh import AdaBoostClassifier
from reweigh.model.algorithms import FOR_CLASSES

N_TEST = 20_000


def draw(n_rows: int, share: float, seed: int) -> tuple[np.ndarray, ...]:
    """Give training rows with that share of positives, and test rows with their probabilities."""
    random = np.random.default_rng([seed, n_rows])
    X = random.normal(size=(n_rows + N_TEST, 8))
    signal = X[:, :4] @ [0.9, 0.7, -0.5, 0.4] + 0.8 * (np.abs(X[:, 4]) > 1) + X[:, 0] * X[:, 5] / 3
    chance = expit(signal + brentq(lambda shift: expit(signal + shift).mean() - share, -30, 30))
    y = np.zeros(n_rows, bool)
    odds = random.logistic(size=n_rows) + signal[:n_rows]
    y[odds.argsort()[-max(1, round(share * n_rows)) :]] = True
    return X[:n_rows], y, X[n_rows:], chance[n_rows:]


def auc(scores: np.ndarray, chance: np.ndarray) -> float:
    """Give the expected AUC: each test row counts as both classes, by their probabilities."""
    truth = np.repeat([1, 0], len(chance))
    return roc_auc_score(truth, np.tile(scores, 2), sample_weight=np.r_[chance, 1 - chance])


def log_loss(predicted: np.ndarray, chance: np.ndarray) -> float:
    return -np.mean(chance * np.log(predicted) + (1 - chance) * np.log1p(-predicted))


def probabilities(algorithm: str, n_rows: int, share: float, seed: int) -> Iterator[tuple]:
    X, y, X_test, chance = draw(n_rows, share, seed)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X, y)
    ours = log_loss(model.predict_proba(X_test)[:, 1].clip(1e-15, 1 - 1e-15), chance)
    yield "log loss over the base rate's", ours / log_loss(np.array(y.mean()), chance)


def stopping(algorithm: str, n_rows: int, share: float, seed: int) -> Iterator[tuple]:
    X, y, X_test, chance = draw(n_rows, share, seed)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=200, calibration="train")
    whole = auc(model.fit(X, y).decision_function(X_test), chance)
    model.set_params(n_iter_no_change=20).fit(X, y)
    watched = "30 or more" if 0.1 * y.sum() >= 30 else "under 30"
    yield f"AUC lost, {watched} watched", whole - auc(model.decision_function(X_test), chance)


def levels(algorithm: str, n_rows: int, share: float, seed: int) -> Iterator[tuple]:
    X, y, X_test, chance = draw(n_rows, share, seed)
    model, random = (
        AdaBoostClassifier(algorithm=algorithm, calibration="train"),
        np.random.default_rng(seed),
    )
    without = auc(model.fit(X, y).decision_function(X_test), chance)
    for n_levels in (20, 100, 1000, 10_000):
        train, test = (
            pd.DataFrame(rows)
            .assign(code=pd.Categorical(random.integers(n_levels, size=len(rows))))
            .rename(columns=str)
            for rows in (X, X_test)
        )
        scores = model.fit(train, y).decision_function(test)
        yield f"AUC lost to {n_levels} levels", without - auc(scores, chance)


def main() -> None:
    sweeps = {each.__name__: each for each in (probabilities, stopping, levels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=sweeps)
    parser.add_argument("--algorithms", nargs="+", default=FOR_CLASSES)
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 5000, 50_000])
    parser.add_argument("--shares", nargs="+", type=float, default=[0.002, 0.01, 0.05, 0.2, 0.5])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = product(options.algorithms, options.rows, options.shares, options.seeds)
    results = pd.DataFrame(
        [(*case[:3], *result) for case in cases for result in sweeps[options.sweep](*case)],
        columns=["algorithm", "rows", "share", "measure", "value"],
    )
    means = results.groupby(["measure", "rows", "share", "algorithm"])["value"].mean()
    print(means.unstack().round(4).to_string(), end="\n\n")
    for _, part in means.groupby("measure"):
        print(part.nlargest(3).round(4).to_string(header=False))


if __name__ == "__main__":
    main()
