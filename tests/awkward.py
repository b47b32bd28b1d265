"""Small tables whose columns are hard to split."""

import numpy as np

HUGE = np.finfo(float).max
EXTREMES = [-np.inf, -HUGE, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, HUGE, np.inf]

# Each turns standard normal columns into awkward ones, mostly keeping their order.
COLUMNS = {
    "smooth": lambda X, rng: X,
    "float32": lambda X, rng: X.astype(np.float32),
    "tied": lambda X, rng: (X * [1, 3, 30]).round(),
    "copies": lambda X, rng: np.c_[-X[:, 0], X, X[:, 1]].round(1),
    "constant": lambda X, rng: np.c_[np.ones(len(X)), X[:, :2], np.full(len(X), np.nan)],
    "mostly zero": lambda X, rng: X * (abs(X) > 1),
    "extreme": lambda X, rng: np.take(EXTREMES, (X * 3 + 5).astype(int), mode="clip"),
    "neighbours": lambda X, rng: 1 + (X * 40).round() * 2.0**-52,
    "missing": lambda X, rng: np.where(rng.random(X.shape) < [0.05, 0.3, 0.9], np.nan, X),
    "missing by value": lambda X, rng: np.where(abs(X - [1, -1, 0]) < 0.6, np.nan, X.round(2)),
    "missing and infinite": lambda X, rng: np.select(
        [X > 1, X < -1, abs(X) < 0.3], [np.inf, -np.inf, np.nan], X
    ),
}


def problem(n_rows, n_classes, kind="smooth", seed=0):
    rng = np.random.default_rng([n_rows, seed])
    X = rng.normal(size=(n_rows, 3))
    y = (X @ [1, -0.7, 0.4] + rng.normal(size=n_rows)).argsort().argsort() * n_classes // n_rows
    return COLUMNS[kind](X, rng), y, rng
