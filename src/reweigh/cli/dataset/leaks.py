"""Finding a column that alone gives the target away."""

import numpy as np
import polars as pl
from scipy.stats import rankdata

from reweigh.cli.dataset.holdout import random_for
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import listed, quoted, say

_ROWS, _CELLS = (200, 20_000), 1_000_000  # the bounds on the sample that is examined
_LEAST_ROWS = 20  # among fewer, some column matches the target by chance
_REMEDY = "if that is known only after the fact, the scores are too good, so --drop it"


def warn_of_leaks(data: TrainingSet) -> None:
    """Name the columns that tell the target almost exactly, by value or by being filled."""
    n_rows = int(np.clip(_CELLS // data.X.width, *_ROWS))
    rows = random_for("leaks").permutation(len(data.y))[:n_rows]
    X, (classes, y) = data.X[rows], np.unique(data.y[rows], return_inverse=True)
    distinct = X.with_columns(X.hash_rows().alias(X.columns[0]) + y.astype(np.uint64)).to_series()
    # Copies of a row would make any column seem to tell the target, so they count once.
    if distinct.n_unique() > 5 * _LEAST_ROWS:
        first = distinct.is_first_distinct()
        X, y, rows = X.filter(first), y[first.to_numpy()], rows[first.to_numpy()]
    if len(y) < _LEAST_ROWS or not np.ptp(y):
        return
    by_class, leaks = data.task == "classification", []
    target = y if by_class else rankdata(y)
    # Honest columns of well-known tables leave 0.23 of two classes unexplained, and 0.12 of three.
    least = (0.15 if len(classes) == 2 else 0.08) if by_class else 0.02
    # Any date predicts a target that drifts. That is no leak, as the holdout is in time order.
    times = None if data.times is None else pl.Series(data.times[rows])
    drifts = times is not None and _unexplained(times, target, by_class) < 2 * least
    for column in X:
        if by_class and (found := _only_for_one_class(column, y)):
            state, only = found
            say(
                f"Warning: {quoted(column.name)} is {state} only for the class "
                f"{quoted(classes[only])}, which gives the target away; {_REMEDY}"
            )
            continue
        is_time = column.name == data.keys.time or (drifts and column.dtype == pl.Datetime)
        kind, *_ = data.forms[column.name]
        if not is_time and kind != "text" and _unexplained(column, target, by_class) < least:
            leaks.append(column.name)
    if leaks:
        each = "each of " * (len(leaks) > 1)
        say(f"Warning: {each}{listed(leaks)} alone gives the target away; {_REMEDY}")


def _unexplained(column: pl.Series, y: np.ndarray, by_class: bool) -> float:
    """Sort by the column, and compare how much neighbours differ in y with how much any rows do.

    That estimates the share of y's variance that no function of the column explains.
    """
    steps = np.diff(y[column.rank("ordinal").fill_null(0).to_numpy().argsort(kind="stable")])
    if by_class:
        return (steps != 0).mean() / (1 - np.square(np.bincount(y) / len(y)).sum())
    return np.square(steps).mean() / (2 * y.var())


def _only_for_one_class(column: pl.Series, y: np.ndarray) -> tuple[str, int] | None:
    """Tell whether a column is filled, empty or not zero for much of one class, and hardly else."""
    empty, sizes = column.is_null().to_numpy(), np.bincount(y)
    states = [("filled", ~empty, 0.25), ("empty", empty, 0.25)]
    if column.dtype.is_numeric():  # honest counts, as of a word, often mark a quarter of a class
        states.append(("other than 0", column.fill_null(0).to_numpy() != 0, 0.5))
    for state, marked, least_share in states:
        counts = np.bincount(y[marked], minlength=len(sizes))
        only, others = counts.argmax(), counts.sum() - counts.max()
        by_chance = (sizes[only] / len(y)) ** counts[only]
        rare_elsewhere = others <= 0.01 * min(counts[only], len(y) - sizes[only])
        if rare_elsewhere and counts[only] > least_share * sizes[only] and by_chance < 1e-6:
            return state, int(only)
    return None
