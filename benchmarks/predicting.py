"""Time all that a fitted model does, and its predictions beside the gradient-boosting libraries'.

    python benchmarks/predicting.py [--only PART ...] [--cpu]

Every time is the best of a few warm runs, on generated data. `--cpu` counts processor time instead,
which suits a busy machine if the process is kept to one core, as by `taskset -c 0`.
"""

import argparse
import io
import pickle
import tempfile
import time
import timeit
import tracemalloc
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from peers import peers
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1

import reweigh
from reweigh import cli

N_CELLS = 1_000_000  # in a batch, at most
N_TRAINING_CELLS = 150_000
clock = time.perf_counter


class Case(NamedTuple):
    """A model and its table. There are no classes in regression."""

    depth: int
    rounds: int = 200
    algorithm: str = "samme"
    n_classes: int = 2
    n_columns: int = 20
    storage: str = "float32"

    def __str__(self) -> str:
        task = f"{self.n_classes:2} classes" if self.n_classes else "regression"
        model = f"depth {self.depth:2}, {self.rounds:6,} rounds, {self.algorithm:8}"
        return f"{model} {task} {self.n_columns:6,} columns {self.storage:10}"

    def table(self, n_rows: int) -> tuple[Any, np.ndarray]:
        """Generate X and y."""
        if self.n_classes:
            sizes = {"n_informative": min(self.n_columns, 15), "n_classes": self.n_classes}
            X, y = make_classification(
                n_rows, self.n_columns, n_redundant=0, random_state=7, **sizes
            )
        else:
            X, y = make_friedman1(n_rows, self.n_columns, noise=1, random_state=7)
        return STORAGES[self.storage](X), y

    def fit(self, X: Any, y: np.ndarray) -> Any:
        """Fit our model."""
        options = {"n_estimators": self.rounds, "max_depth": self.depth}
        if not self.n_classes:
            return reweigh.AdaBoostRegressor(algorithm=self.algorithm, **options).fit(X, y)
        booster = reweigh.AdaBoostClassifier(algorithm=self.algorithm, **options)
        return booster.set_params(calibration="train").fit(X, y)

    def data(self) -> tuple[tuple[Any, np.ndarray], Any]:
        """Give the training rows, and a batch of other rows."""
        n_training = max(300, min(N_TRAINING_CELLS // self.n_columns, 3_000_000 // self.rounds))
        work = max(self.n_columns, self.rounds // 20, 4 * self.n_classes)  # for each row
        X, y = self.table(n_training + max(1000, N_CELLS // work))
        return (X[:n_training], y[:n_training]), X[n_training:]


def _with_categories(X: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(X).add_prefix("x")
    levels = frame.iloc[:, ::2].round().astype(str).astype("category")
    return frame.assign(**levels)


STORAGES: dict[str, Callable[[np.ndarray], Any]] = {
    "float32": lambda X: X.astype(np.float32),
    "float64": np.ascontiguousarray,
    "NaN": lambda X: np.where(np.random.default_rng(7).random(X.shape) < 0.1, np.nan, X),
    "sparse": lambda X: scipy.sparse.csr_matrix(X * (abs(X) > 2)),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
    "categories": _with_categories,
}
GRID = [
    *(Case(depth, n_columns=50) for depth in (1, 4)),
    Case(12, 50),
    *(Case(depth, 50, "real", n_columns=5, storage="float64") for depth in (1, 4)),
    Case(1, 100, n_classes=7),
    Case(4, 50, "gentle", 7),
    Case(4, 50, "samme.r", 7),
    Case(1, 50, "mh", 26),
    Case(4, 50, n_classes=26),
    *(Case(depth, 200, "r2", 0) for depth in (1, 4)),
    Case(4, 200, "residual", 0),
    Case(4, storage="NaN"),
    *(Case(depth, storage="categories") for depth in (1, 4)),
    Case(1, storage="pandas"),
    Case(1, storage="Polars"),
    Case(4, 100, n_columns=500, storage="sparse"),
    Case(4, 30, n_columns=2000),
    Case(1, 10_000, "gentle", n_columns=10),
    Case(4, 2000, "gentle", n_columns=10),
]


def seconds(work: Callable[[], object], budget: float = 0.15) -> float:
    """Give the least time of some runs, each of which repeats `work` for a few milliseconds."""
    time.sleep(0.02)  # lets the last library's threads stop spinning
    timer = timeit.Timer(work, timer=clock)
    if (first := timer.timeit(1)) > 3 * budget:
        return min(first, timer.timeit(1))
    once = timer.timeit(1)
    number = int(0.003 / once) + 1
    return min(timer.repeat(max(2, int(budget / (number * once))), number)) / number


def ratios() -> None:
    """How many times as fast `predict` is as each peer's, for a batch and for one row."""
    print(f"{'rows':>78}{'reweigh':>11} LightGBM  XGBoost CatBoost     Hist")
    for case in GRID:
        training, batch = case.data()
        rivals = peers(case.depth, case.rounds, not case.n_classes, batch)
        rivals["CatBoost"].set_params(border_count=32 if case.depth > 8 else None)  # for time
        models = [case.fit(*training), *(model.fit(*training) for model in rivals.values())]
        for title, X in (case, batch), ("", batch[:1]):
            ours, *theirs = (seconds(partial(model.predict, X), 0.08) for model in models)
            line = "".join(f"{each / ours:8.1f}x" for each in theirs)
            print(f"{title!s:70} {X.shape[0]:7,} {ours * 1e3:7.3f} ms{line}", flush=True)
    for rounds in 50, 200:
        case = Case(1, rounds)
        (X, y), batch = case.data()
        models = (
            case.fit(X, y),
            ensemble.AdaBoostClassifier(n_estimators=rounds).fit(X[:500], y[:500]),
        )
        ours, theirs = (seconds(partial(model.predict, batch[:1])) for model in models)
        print(f"One row, {rounds} stumps: {theirs / ours:.0f}x scikit-learn's AdaBoost")


def methods() -> None:
    """Milliseconds for the other methods: on 10,000 rows, but for contributions on 1,000."""
    for case in Case(1), Case(4), Case(12, 50), Case(4, 50, "samme.r", 7), Case(4, 200, "r2", 0):
        training, batch = case.data()
        work = _methods_of(case.fit(*training), batch[:10_000])
        times = (f"{name} {seconds(each, 0.05) * 1e3:.1f}" for name, each in work.items())
        print(f"{case}\n    {', '.join(times)}", flush=True)


def _methods_of(model: Any, X: Any) -> dict[str, Callable[[], object]]:
    names = ["predict", "decision_function", "predict_proba"]
    work = {name: partial(getattr(model, name), X) for name in names if hasattr(model, name)}
    for name in "staged_predict", "staged_predict_proba":
        if hasattr(model, name):
            work[name] = partial(lambda stages: deque(stages(X), 0), getattr(model, name))
    if model.algorithm != "r2":
        work["contributions"] = partial(model.contributions, X[:1000])
    return work | {
        "save": partial(model.save, "model.json"),
        "load": partial(reweigh.load, "model.json"),
        "pickle and back": lambda: pickle.loads(pickle.dumps(model)),
    }


def scaling() -> None:
    """What ten times the rows, columns or rounds multiplies `predict`'s time and memory by."""
    for case in Case(1, 1000, "gentle"), Case(4, 300, "gentle"), Case(4, 100, "r2", 0):
        pairs = {
            "rows": [(case, 50_000), (case, 500_000)],
            "columns": [(case._replace(n_columns=n, rounds=100), 1000) for n in (1000, 10_000)],
            "rounds": [(case, 10_000), (case._replace(rounds=10 * case.rounds), 10_000)],
        }
        costs = {
            name: np.divide(_cost(*big), _cost(*small)) for name, (small, big) in pairs.items()
        }
        shown = (f"{name} {t:.1f}x and {m:.1f}x" for name, (t, m) in costs.items())
        print(f"depth {case.depth}, {case.algorithm}: {', '.join(shown)}", flush=True)


def _cost(case: Case, n_rows: int) -> tuple[float, float]:
    X, y = case.table(n_rows)
    n_training = 2000 if case.n_columns < 1000 else 100
    model = case.fit(X[:n_training], y[:n_training])
    taken = seconds(partial(model.predict, X))
    tracemalloc.start()
    model.predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return taken, peak


def commands() -> None:
    """Seconds for each command after start-up, on a CSV file of 200,000 x 20 with categories."""
    X, y = Case(4, storage="categories").table(200_000)
    table = pl.from_pandas(X.round(4)).with_columns(label=y)
    table.write_csv("table.csv")
    table.head(5000).write_csv("head.csv")
    print(f"{seconds(partial(pl.read_csv, 'table.csv')):6.2f}  polars.read_csv")
    for command in (
        "fit table.csv --no-tuning --depth 4 --rounds 100 -o model.json",
        "predict model.json table.csv -o out.csv",
        "predict model.json table.csv --proba -o out.csv",
        "evaluate model.json table.csv",
        "explain model.json head.csv",
        "export model.json --to c",
    ):
        print(f"{seconds(partial(_run, command)):6.2f}  reweigh {command}", flush=True)


def _run(command: str) -> None:
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()) as notes:
        status = cli.main(command.split())
    assert not status, notes.getvalue()


def main() -> None:
    """Run the parts that are asked for."""
    global clock
    parts = {part.__name__: part for part in (ratios, methods, scaling, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else clock
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in arguments.only:
            print(f"\n{parts[name].__doc__}")
            parts[name]()


if __name__ == "__main__":
    main()
