"""Time reweigh's fits beside the gradient-boosting libraries', in one run, and print the ratios.

Run ``python benchmarks/speed.py [DATA] [--only PART ...]``. DATA is the folder of public data
sets; without it, only generated data is used. Every time is the best of a few warm runs, from the
raw table, with default settings but for the depth and the rounds.
"""

import argparse
import multiprocessing
import resource
import statistics
import tracemalloc
import warnings
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from datasets import Split, load
from peers import best_time, peers
from sklearn import ensemble, tree
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, r2_score

from reweigh import AdaBoostClassifier, AdaBoostRegressor

N_TEST = 10_000
CELLS_FOR_SCIKIT_LEARN = 5_000_000  # it plays as many rounds as come to this, and at least one


class Generated(NamedTuple):
    """A generated table. With no classes, its target is a number."""

    n_rows: int
    n_columns: int
    n_classes: int = 2
    kind: str = "float32"

    def __str__(self) -> str:
        classes = f", {self.n_classes} classes" * (self.n_classes > 2)
        kind = f", {self.kind}" * (self.kind != "float32")
        return f"{self.n_rows:,} × {self.n_columns:,}{classes}{kind}"  # noqa: RUF001


class Cell(NamedTuple):
    """One race, on a generated table or a named public one."""

    table: Generated | str
    algorithm: str
    depth: int
    rounds: int

    def booster(self) -> Any:
        """Build our estimator."""
        kind = AdaBoostRegressor if self.algorithm in ("r2", "residual") else AdaBoostClassifier
        rate = 0.1 if self.algorithm == "residual" else 1.0
        options = {"algorithm": self.algorithm, "max_depth": self.depth, "learning_rate": rate}
        return kind(n_estimators=self.rounds, **options)


MEDIUM, LARGE = Generated(100_000, 50), Generated(1_000_000, 28)
SEVEN, NUMBERS = Generated(50_000, 30, 7), Generated(200_000, 16, 0)
HEADLINE = [
    *(
        Cell(table, name, 1, 200)
        for table in (MEDIUM, LARGE)
        for name in ("samme", "real", "gentle")
    ),
    Cell(Generated(5_000_000, 10), "samme", 1, 100),
]
OTHERS = [
    *(Cell(MEDIUM, name, 1, 100) for name in ("samme.r", "logit", "mada", "mh", "robust")),
    *(Cell(MEDIUM, name, 4, 100) for name in ("samme", "gentle", "logit")),
    Cell(MEDIUM, "samme", 12, 30),
    Cell(LARGE, "samme", 4, 100),
    *(Cell(SEVEN, name, 1, 50) for name in ("gentle", "logit", "mh")),
    Cell(SEVEN, "samme", 4, 50),
    *(Cell(NUMBERS, "residual", depth, rounds) for depth, rounds in ((1, 100), (4, 100), (12, 20))),
    Cell(NUMBERS, "r2", 4, 50),
    *(
        Cell(Generated(150_000, 24, 2, kind), "samme", 4, 100)
        for kind in ("float64", "few values", "NaN", "categories")
    ),
    Cell(Generated(50_000, 1000, 2, "sparse"), "samme", 4, 100),
    Cell(Generated(500_000, 5), "samme", 4, 50),
    Cell(Generated(1000, 10_000), "samme", 1, 50),
    Cell(Generated(5000, 50), "samme", 1, 200),
    Cell(Generated(5000, 50), "samme", 4, 200),
    Cell(Generated(5000, 50), "samme", 1, 10_000),
    Cell(Generated(200, 10), "samme", 1, 50),
    Cell(Generated(200, 10), "samme", 4, 50),
    Cell("sms-spam", "samme", 1, 400),
    Cell("adult", "samme", 1, 400),
    Cell("spambase", "gentle", 4, 100),
    Cell("letter", "samme", 12, 30),
    Cell("letter", "mh", 4, 50),
    Cell("california-housing", "residual", 4, 200),
    Cell("concrete", "r2", 4, 50),
]


@lru_cache(1)
def generate(table: Generated) -> Split:
    """Make clusters with up to 25 informative columns, or Friedman's first function."""
    n_rows, n_columns = table.n_rows + N_TEST * (table.n_columns < 5000) + 500, table.n_columns
    if table.n_classes:
        informative = max(3, min(n_columns // 2, 25))
        X, y = make_classification(
            n_rows, n_columns, n_informative=informative, n_classes=table.n_classes, random_state=7
        )
    else:
        X, y = make_friedman1(n_rows, n_columns, noise=1, random_state=7)
    X = X if table.kind == "float64" else _dress(X.astype(np.float32), table.kind)
    return Split(X[: table.n_rows], y[: table.n_rows], X[table.n_rows :], y[table.n_rows :])


def _dress(X: np.ndarray, kind: str) -> Any:
    random = np.random.default_rng(7)
    if kind == "few values":
        return np.round(2 * X / X.std(axis=0))
    if kind == "NaN":
        return np.where(random.random(X.shape) < 0.2, np.float32("nan"), X)
    if kind == "sparse":  # the highest twentieth of each column
        return scipy.sparse.csr_matrix(X * (np.quantile(X, 0.95, axis=0) < X))
    if kind == "categories":
        frame = pd.DataFrame(X).rename(columns=str)
        for name in frame.columns[::2]:
            frame[name] = pd.Categorical(random.permutation(20)[pd.qcut(frame[name], 20, False)])
        return frame
    return X


def race(cells: Iterable[Cell], folder: str | None) -> None:
    """Print a row of a Markdown table for each cell, and then the ratios' geometric mean."""
    ratios = []
    for cell in cells:
        if isinstance(cell.table, str) and not folder:
            continue
        data = load(folder, cell.table) if isinstance(cell.table, str) else generate(cell.table)
        ours, score = _time_fit(cell.booster(), data)
        theirs, their_score, peer = _fastest_peer(cell, data)
        ratios.append(theirs / ours)
        slow = _scikit_learns_time(cell, data)
        print(
            f"| {cell.table} | `{cell.algorithm}` | {cell.depth} | {cell.rounds:,} "
            f"| {ours:.3g} ({score:.3f}) | {peer} {theirs:.3g} ({their_score:.3f}) "
            f"| {ratios[-1]:.1f} | {f'{slow / ours:.0f}' if slow else ''} |",
            flush=True,
        )
    slower = sum(ratio < 1 for ratio in ratios)
    print(
        f"geometric mean {statistics.geometric_mean(ratios):.2f}; {slower} of {len(ratios)} slower"
    )


def _time_fit(model: Any, data: Split) -> tuple[float, float]:
    fit = partial(model.fit, data.X_train, data.y_train)
    if type(model).__module__.startswith("reweigh"):  # compiles or loads the kernels
        fit()
    seconds = best_time(fit, budget=0.7)
    measure = r2_score if data.y_test.dtype.kind == "f" else accuracy_score
    return seconds, measure(data.y_test, model.predict(data.X_test))


def _fastest_peer(cell: Cell, data: Split) -> tuple[float, float, str]:
    """Time each peer, unless a tenth of its rounds takes longer than another's whole fit."""
    best, regression = (np.inf, np.nan, ""), data.y_train.dtype.kind == "f"
    trials = peers(cell.depth, cell.rounds // 10, regression, data.X_train)
    for name, model in peers(cell.depth, cell.rounds, regression, data.X_train).items():
        trial = partial(trials[name].fit, data.X_train, data.y_train)
        if not best[2] or best_time(trial, most=1) < best[0]:
            best = min(best, (*_time_fit(model, data), name))
    return best


def _scikit_learns_time(cell: Cell, data: Split) -> float | None:
    """Scale up a few rounds, where its AdaBoost has the algorithm and takes the table."""
    X = data.X_train
    if cell.algorithm not in ("samme", "r2") or X.shape[0] < 5000 or hasattr(X, "columns"):
        return None
    if not hasattr(X, "nnz") and np.isnan(X).any():
        return None
    few = min(max(1, CELLS_FOR_SCIKIT_LEARN // (X.size * cell.depth)), cell.rounds)
    kind = "Regressor" if cell.algorithm == "r2" else "Classifier"
    learner = getattr(tree, f"DecisionTree{kind}")(max_depth=cell.depth)
    slow = getattr(ensemble, f"AdaBoost{kind}")(learner, n_estimators=few)
    return best_time(partial(slow.fit, X, data.y_train), most=1) * cell.rounds / len(slow)


def stumps(folder: str | None) -> None:
    """Two classes and stumps, on large tables."""
    race(HEADLINE, folder)


def others(folder: str | None) -> None:
    """Other rules, trees, many classes, regression, and other kinds and sizes of table."""
    race(OTHERS, folder)


def scaling(folder: str | None) -> None:
    """By what factor ten times the rows, columns or rounds raises a fit's time and memory."""
    for algorithm, depth, n_classes in (("samme", 1, 2), ("samme", 4, 2), ("residual", 4, 0)):
        base = Cell(Generated(100_000, 20, n_classes), algorithm, depth, 50)
        costs = {
            name: _cost(cell)
            for name, cell in {
                "": base,
                "rows": base._replace(table=Generated(1_000_000, 20, n_classes)),
                "columns": base._replace(table=Generated(100_000, 200, n_classes)),
                "rounds": base._replace(rounds=500),
            }.items()
        }
        unit = costs.pop("")
        factors = (
            " and ".join(f"{factor:.1f}" for factor in cost / unit) for cost in costs.values()
        )
        print(f"| `{algorithm}` | {depth} | {' | '.join(factors)} |", flush=True)


def _cost(cell: Cell) -> np.ndarray:
    data = generate(cell.table)
    fit = partial(cell.booster().fit, data.X_train, data.y_train)
    fit()  # which may load kernels
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([best_time(fit), peak])


def memory(folder: str | None) -> None:
    """The rise in a new process's peak memory during a fit, as a multiple of the float32 X."""
    for table in (MEDIUM, LARGE):
        for depth in (1, 4):
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                ratio = pool.apply(_extra_memory, (table[:2], depth))
            print(f"{table}, depth {depth}: {ratio:.2f}", flush=True)


def _extra_memory(shape: tuple[int, int], depth: int) -> float:
    X = np.random.default_rng(7).standard_normal(shape, np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] > X[:, 3] ** 3
    model = AdaBoostClassifier(n_estimators=30, max_depth=depth).fit(X[:2000], y[:2000])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.fit(X, y)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / X.nbytes


def main() -> None:
    """Run the parts that are asked for."""
    parts = {part.__name__: part for part in (stumps, others, scaling, memory)}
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
