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
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from datasets import Split, load
from lightgbm import LGBMRegressor
from peers import best_time, peers
from sklearn import ensemble, metrics, tree
from sklearn.datasets import make_classification, make_friedman1

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.model.algorithms import FOR_CLASSES, FOR_NUMBERS

N_TEST = 10_000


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
    max_bins: int | None = None

    def booster(self) -> Any:
        """Build our estimator."""
        kind = AdaBoostRegressor if self.algorithm in FOR_NUMBERS else AdaBoostClassifier
        rate = 0.1 if self.algorithm == "residual" else 1.0
        options = {"algorithm": self.algorithm, "max_depth": self.depth, "learning_rate": rate}
        return kind(n_estimators=self.rounds, max_bins=self.max_bins, **options)


MEDIUM, LARGE = Generated(100_000, 50), Generated(1_000_000, 28)
SEVEN, NUMBERS = Generated(50_000, 30, 7), Generated(200_000, 16, 0)
STUMPS = [
    *(
        Cell(table, name, 1, 200)
        for table in (MEDIUM, LARGE)
        for name in ("samme", "real", "gentle")
    ),
    Cell(Generated(2_000_000, 10), "samme", 1, 100),
]
RULES = [
    *(Cell(MEDIUM, name, 1, 100) for name in ("samme.r", "mada", "mh", "robust")),
    *(Cell(MEDIUM, name, 4, 100) for name in ("samme", "gentle")),
    Cell(MEDIUM, "samme", 12, 20),
    *(Cell(SEVEN, name, 1, 50) for name in ("gentle", "mh")),
    Cell(SEVEN, "samme", 4, 50),
]
SHAPES = [
    Cell(LARGE, "samme", 4, 100),
    Cell(Generated(500_000, 5), "samme", 4, 50),
    Cell(Generated(1000, 5000), "samme", 1, 50),
    *(Cell(Generated(5000, 50), "samme", *size) for size in ((1, 200), (4, 200), (1, 5000))),
]
KINDS = [
    *(
        Cell(Generated(150_000, 24, 2, kind), "samme", 4, 100)
        for kind in ("float64", "few values", "NaN", "categories")
    ),
    Cell(Generated(20_000, 1000, 2, "sparse"), "samme", 4, 100),
    Cell("sms-spam", "samme", 1, 400),
    Cell("adult", "samme", 1, 400),
    Cell("spambase", "gentle", 4, 100),
    Cell("letter", "samme", 12, 30),
    Cell("letter", "mh", 4, 50),
]
LEAST_SQUARES = [
    *(Cell(MEDIUM, "logit", depth, 100) for depth in (1, 4)),
    Cell(SEVEN, "logit", 1, 50),
    *(Cell(NUMBERS, "residual", *size) for size in ((1, 100), (4, 100), (8, 50))),
    Cell(NUMBERS, "r2", 4, 100),
    Cell("california-housing", "residual", 4, 200),
]
SMALL = [
    Cell(Generated(*shape, 0 if name == "residual" else 2), name, depth, 100)
    for shape in ((200, 10), (600, 20), (2000, 20))
    for name in ("samme", "logit", "residual")
    for depth in (1, 4)
]
THREADS = [
    *(Cell(Generated(100_000, 30), name, 1, 100) for name in FOR_CLASSES),
    *(Cell(Generated(100_000, 30), name, 4, 100) for name in ("samme", "gentle", "logit")),
    *(Cell(NUMBERS, name, 4, 50) for name in FOR_NUMBERS),
    *(Cell(Generated(1_000_000, 10), "samme", depth, 50) for depth in (1, 4)),
]
TO_LOSS = ["adult", "spambase", "satimage", "pendigits", "california-housing", "concrete"]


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


def read(table: Generated | str, folder: str | None) -> Split:
    """Generate a table, or load a public one."""
    return generate(table) if isinstance(table, Generated) else load(str(folder), table)


def race(cells: Iterable[Cell], folder: str | None) -> None:
    """Print a row of a Markdown table for each cell, and then the ratios' geometric mean."""
    ratios = []
    for cell in cells:
        if isinstance(cell.table, str) and not folder:
            continue
        data, model = read(cell.table, folder), cell.booster()
        ours = _time_fit(model, data)
        theirs, name, peer = _fastest_peer(cell.table, folder, cell.depth, cell.rounds)
        ratios.append(theirs / ours)
        print(
            f"| {cell.table} | `{cell.algorithm}` | {cell.depth} | {cell.rounds:,} "
            f"| {ours:.3g} ({_score(model, data):.3f}) "
            f"| {name} {theirs:.3g} ({_score(peer, data):.3f}) | {ratios[-1]:.1f} |",
            flush=True,
        )
    slower = sum(ratio < 1 for ratio in ratios)
    print(
        f"geometric mean {statistics.geometric_mean(ratios):.2f}; {slower} of {len(ratios)} slower"
    )


def _time_fit(model: Any, data: Split) -> float:
    fit = partial(model.fit, data.X_train, data.y_train)
    if type(model).__module__.startswith("reweigh"):  # compiles or loads the kernels
        fit()
    return best_time(fit, budget=0.4, most=5)


def _score(model: Any, data: Split) -> float:
    measure = metrics.r2_score if data.y_test.dtype.kind == "f" else metrics.accuracy_score
    return measure(data.y_test, model.predict(data.X_test))


@cache
def _fastest_peer(
    table: Generated | str, folder: str | None, depth: int, rounds: int, **options: Any
) -> tuple[float, str, Any]:
    """Give the least time of any peer, its name, and its model."""
    data = read(table, folder)
    models = peers(depth, rounds, data.y_train.dtype.kind == "f", data.X_train)
    return min(
        (_time_fit(model.set_params(**options), data), name, model)
        for name, model in models.items()
    )


def stumps(folder: str | None) -> None:
    """Two classes and stumps, on large tables."""
    race(STUMPS, folder)


def rules(folder: str | None) -> None:
    """Other rules, trees and many classes."""
    race(RULES, folder)


def shapes(folder: str | None) -> None:
    """Long, narrow and wide tables, and many rounds."""
    race(SHAPES, folder)


def kinds(folder: str | None) -> None:
    """Other kinds of column, and public tables."""
    race(KINDS, folder)


def regression(folder: str | None) -> None:
    """Regression and LogitBoost: exact, and then with max_bins=255."""
    for max_bins in (None, 255):
        race((cell._replace(max_bins=max_bins) for cell in LEAST_SQUARES), folder)


def losses(folder: str | None) -> None:
    """Other losses, against LightGBM's with the same one: exact, and 255 bins. Lower is better."""
    data = generate(NUMBERS)
    data = data._replace(y_train=data.y_train.clip(0), y_test=data.y_test.clip(0))
    common = {"max_depth": 4, "n_estimators": 100, "learning_rate": 0.1}
    for name, objective, measure in (
        ("absolute_error", "l1", metrics.mean_absolute_error),
        ("huber", "huber", metrics.mean_absolute_error),
        ("quantile", "quantile", partial(metrics.mean_pinball_loss, alpha=0.9)),
        ("poisson", "poisson", metrics.mean_poisson_deviance),
    ):
        level = 0.9 if name == "quantile" else 0.5
        ours = partial(AdaBoostRegressor, algorithm="residual", loss=name, quantile=level, **common)
        peer = LGBMRegressor(objective=objective, alpha=0.9, num_leaves=16, verbose=-1, **common)
        row = f"| `{name}` |"
        for model in (peer, ours(), ours(max_bins=255)):
            seconds = _time_fit(model, data)
            row += f" {seconds:.3g} ({measure(data.y_test, model.predict(data.X_test)):.3f}) |"
        print(row, flush=True)


def small(folder: str | None) -> None:
    """Tables of 200 to 2,000 rows."""
    race(SMALL, folder)


def scikit_learn(folder: str | None) -> None:
    """How many times as fast as scikit-learn's AdaBoost, scaled up from a few of its rounds."""
    for cell, few in ((STUMPS[0], 3), (Cell(MEDIUM, "samme", 4, 100), 1)):
        data = generate(MEDIUM)
        slow = ensemble.AdaBoostClassifier(
            tree.DecisionTreeClassifier(max_depth=cell.depth), n_estimators=few
        )
        ratio = _time_fit(slow, data) * cell.rounds / few / _time_fit(cell.booster(), data)
        print(f"{MEDIUM}, depth {cell.depth}, {cell.rounds} rounds: {ratio:.0f}", flush=True)


def loss(folder: str | None) -> None:
    """Seconds (and rounds) to the test loss of the fastest peer's 100 rounds: exact, and 255 bins.

    All have depth 4, a rate of 0.1, and no calibration.
    """
    for table in [*(TO_LOSS if folder else []), MEDIUM, Generated(20_000, 30, 5), NUMBERS]:
        data = read(table, folder)
        theirs, name, peer = _fastest_peer(table, folder, 4, 100, learning_rate=0.1)
        if data.y_test.dtype.kind == "f":
            model = AdaBoostRegressor(algorithm="residual")
            method, measure = "predict", metrics.mean_squared_error
        else:
            model = AdaBoostClassifier(algorithm="logit", calibration=None)
            method, measure = "predict_proba", metrics.log_loss
        goal = measure(data.y_test, getattr(peer, method)(data.X_test))
        row = f"| {table} | {goal:.4g} | {name} {theirs:.3g} |"
        for max_bins in (None, 255):
            model.set_params(max_depth=4, learning_rate=0.1, max_bins=max_bins)
            if rounds := _rounds_to_reach(goal, model, method, measure, data):
                ours = _time_fit(model.set_params(n_estimators=rounds), data)
                row += f" {ours:.3g} ({rounds}) | {theirs / ours:.1f} |"
            else:
                row += " not reached | |"
        print(row, flush=True)


def _rounds_to_reach(goal: float, model: Any, method: str, measure: Any, data: Split) -> int | None:
    for most in (120, 400):
        model.set_params(n_estimators=most).fit(data.X_train, data.y_train)
        for rounds, stage in enumerate(getattr(model, f"staged_{method}")(data.X_test), 1):
            if measure(data.y_test, stage) <= goal:
                return rounds
    return None


def threads(folder: str | None) -> None:
    """The gain from a second thread."""
    for cell in THREADS:
        fit = partial(_fit_on_threads, cell.booster(), generate(cell.table))
        fit(2)  # which may load kernels
        one, two = (best_time(partial(fit, n_jobs), budget=0.4) for n_jobs in (1, 2))
        print(f"| {cell.table} | `{cell.algorithm}` | {cell.depth} | {one / two:.2f} |", flush=True)


def _fit_on_threads(model: Any, data: Split, n_jobs: int) -> None:
    model.set_params(n_jobs=n_jobs).fit(data.X_train, data.y_train)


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
    races = stumps, rules, shapes, kinds, regression, losses, small, scikit_learn, loss
    parts = {part.__name__: part for part in (*races, threads, scaling, memory)}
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
