"""Category columns of many levels.

A tree that picks a subset of many small levels, on the rows that it is then scored on, fits noise.
So small levels are put into groups by their mean target, and a training row's group comes from the
other folds. The model lists each group's levels, so it needs to know nothing of this.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from reweigh.learners.levels import codes_in, with_columns
from reweigh.runtime.collective import Communicator
from reweigh.runtime.jit import Array
from reweigh.tables.columns import MOSTLY_RARE
from reweigh.training.data import TreeData
from reweigh.training.folds import Folds
from reweigh.training.options import Options
from reweigh.training.progress import warn
from reweigh.training.targets import Target

_FEW_LEVELS = 16  # whose subsets are too few to fit much noise
_ROWS_PER_LEVEL, _ENOUGH_ROWS = 3, 120  # to stand alone: for each further level, and at most
_PENALTY_WORTH = 4
_FEW_ROWS = 8
_N_FOLDS, _FOLDS_AS_IF_NEW = 10, 2
_MOST_OUTCOMES = 16
_OUTLIER = 6  # mean deviations
_SIGNIFICANT = 3  # standard errors
_GROUP_COST = 4  # in variances within a level: what one more group must explain


def group_levels(train: Any, folds: Folds, options: Options) -> Any:
    """Leave each level that has enough rows alone, and group the others out of fold.

    The more levels a column has, and the rarer a class is, the more rows it takes. A level that
    only one row has counts as missing, unless a monotone constraint must hold for it.
    """
    special = train.schema.special.items() if isinstance(train, TreeData) else ()
    columns = {at: column for at, column in special if column.categories}
    if columns and (signs := options.directions(train.schema)) is not None:
        columns = {at: column for at, column in columns.items() if not signs[at]}
    if not columns:
        return train
    comm, counts = train.comm, train.given_weight * (train.weight > 0)
    counts *= folds.n_rows / comm.sum(counts.sum())
    # A penalty keeps trees from fitting noise in levels, so smaller ones may stand alone.
    balance = _balance(train.target, counts, comm) * (1 + _PENALTY_WORTH * options.level_penalty)
    outcomes = cache(lambda: _outcomes(train.target, counts, comm))
    # Rows that recur cannot be held out one by one where a weight stands for them.
    in_sample = cache(lambda: folds.are_independent and folds.recur)
    one_fold = np.zeros(len(counts), int)
    numbers = cache(lambda: one_fold if in_sample() else folds.numbers(_N_FOLDS, False))
    groups, small_levels = {}, {}

    def regrouped() -> Iterator[tuple[int, Array]]:
        for at, column in columns.items():
            n_levels = len(column.categories)
            codes = codes_in(train.X, at, n_levels)
            totals = comm.sum(np.bincount(codes, counts, n_levels + 1)).round(6)
            rows, code = totals[:-1], np.arange(n_levels, dtype=float)
            single = _of_one_row(np.where(counts > 0, codes, n_levels), rows, folds, comm)
            share = rows / (rows.sum() or 1.0) * (1 - column.uncoded)
            if column.uncoded <= 0.5 < column.uncoded + share[single].sum():
                warn(f"Column {train.schema.name(at)!r} {MOSTLY_RARE}.")
            blank = single | (rows == 0)
            if column.ordered and 2 * single.sum() <= np.count_nonzero(rows):
                blank &= comm.sum(np.bincount(codes, None, n_levels + 1))[:-1] > 0  # only declared
            small = ~blank & (rows * balance < _rows_needed(rows) * (not column.ordered))
            if not (blank | small).any():
                continue
            code[blank] = np.nan
            by_fold = np.repeat(np.append(code, np.nan)[:, None], _N_FOLDS + 1, axis=1)
            if small.any():
                position = np.append(np.where(small, small.cumsum() - 1, -1), -1)[codes]
                sums = _sums(position, small.sum(), numbers(), counts, outcomes(), comm)
                found = _find_groups(small.nonzero()[0], sums, in_sample(), totals[-1] > _FEW_ROWS)
                code[small], by_fold[:-1][small] = found
            groups[at], spare = code, np.flatnonzero(blank | small)
            small_levels[at] = dict(zip(spare.tolist(), share[spare].tolist(), strict=True))
            yield at, by_fold[codes, numbers() if small.any() else 0]

    X = with_columns(train.X, regrouped())
    return replace(train, X=X, level_groups=groups, small_levels=small_levels) if groups else train


def _rows_needed(rows: Array) -> Array:
    """Give each level its own bar, so that levels of like size do not all cross it at once."""
    most = np.clip(_ROWS_PER_LEVEL * (np.count_nonzero(rows) - _FEW_LEVELS), 0, _ENOUGH_ROWS)
    return most * (1 + _lots(np.cumsum(rows > 0))) / 2


def _lots(numbers: Array) -> Array:
    """Spread whole numbers evenly over [0, 1), by the golden ratio."""
    return numbers * (5**0.5 - 1) / 2 % 1


def _balance(target: Target, counts: Array, comm: Communicator) -> float:
    """Say what a row is worth, beside one of two balanced classes."""
    if target.labels is None:
        return 1.0
    rows = comm.sum(np.bincount(target.labels, counts, len(target.classes)))
    return min(1.0, 2 * (1 - ((rows / rows.sum()) ** 2).sum()))


def _of_one_row(codes: Array, rows: Array, folds: Folds, comm: Communicator) -> Array:
    """Mark the levels of one row, or of its copies. In a frequency table those are many rows."""
    least, most = np.ones(len(rows) + 1), np.zeros(len(rows) + 1)
    np.minimum.at(least, codes, folds.hashes)
    np.maximum.at(most, codes, folds.hashes)
    single = (comm.min(least) == comm.max(most))[:-1]
    if (single & (rows > 1)).any() and (
        folds.recur or (len(rows) <= _FEW_LEVELS and folds.has_few_combinations)
    ):
        return single & (rows <= 1)
    return single


def _outcomes(target: Target, counts: Array, comm: Communicator) -> Array:
    """Give the target as a few rows of numbers. Many classes are projected at random."""
    if target.task == "regression":
        values, share = target.values.astype(float), counts / comm.sum(counts.sum())
        for _ in range(3):  # an outlier moves the mean, so it is drawn in by steps
            values -= comm.sum((share * values).sum())
            values /= comm.sum((share * np.abs(values)).sum()) or 1.0
            values.clip(-_OUTLIER, _OUTLIER, out=values)
        return values[None]
    axes = np.eye(min(target.n_outputs, _MOST_OUTCOMES), len(target.classes), dtype=np.float32)
    if target.n_outputs > _MOST_OUTCOMES:
        axes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), axes.shape)
    return axes @ target.values.T if target.labels is None else axes[:, target.labels]


def _sums(
    level: Array, n_levels: int, fold: Array, counts: Array, outcomes: Array, comm: Communicator
) -> tuple[Array, Array, Array]:
    """Sum the rows and their excess over the mean by level and fold, and its squares by level."""
    (rows,) = (level >= 0).nonzero()
    level, counts, excess = level[rows], counts[rows], outcomes[:, rows]
    excess = excess - comm.ratio((excess * counts).sum(axis=1), counts.sum())[:, None]
    cells, size = level * (_N_FOLDS + 1) + fold[rows], n_levels * (_N_FOLDS + 1)
    sums = np.stack([np.bincount(cells, counts * each, size) for each in (1, *excess)], axis=1)
    sums = comm.sum(sums.reshape(n_levels, _N_FOLDS + 1, -1))
    squares = comm.sum(np.bincount(level, counts * (excess**2).sum(axis=0), n_levels))
    return sums[..., 0], sums[..., 1:], squares


def _find_groups(
    codes: Array, sums: tuple[Array, ...], in_sample: bool, has_missing: bool
) -> tuple[Array, Array]:
    """Give the code that stands for each level's group: by all the rows, and without each fold."""
    rows, excess, squares = sums
    whole, total = rows.sum(axis=1), excess.sum(axis=1)
    # In noise, products of a level's independent parts, its folds or else its rows, average 0.
    pairs, noise = whole**2 - whole, squares**2 * (1 - 1 / whole.clip(1)) / total.shape[1]
    if not in_sample:
        cross = excess @ excess.transpose(0, 2, 1)
        own = cross.diagonal(axis1=1, axis2=2)
        squares, pairs = own.sum(axis=1), whole**2 - (rows**2).sum(axis=1)
        noise = (cross**2).sum(axis=(1, 2)) - (own**2).sum(axis=1)
    products = (total**2).sum() - squares.sum()
    doubt = _SIGNIFICANT * np.sqrt(2 * max(noise.sum(), 0)) + 1e-9
    if products <= doubt:
        code = np.full(len(codes), codes[0] if has_missing else np.nan)
        return code, code[:, None]
    between = products / pairs.sum()
    within = max((squares - between * (whole**2 - pairs)).sum() / whole.sum(), between / 100)
    # A level's mean is shrunk to the mean of all: the more, the fewer its rows and the weaker the
    # column's evidence. The last line is a new level's. Rounding hides the order of shards' sums.
    prior = within / between / (1 - (doubt / products) ** 2)
    means = np.vstack([total / (whole + prior)[:, None], 0 * total[0]]).round(6)
    held_rows, held_excess = (0 * rows, 0 * excess) if in_sample else (rows, excess)
    others = (total[:, None] - held_excess) / (whole[:, None] - held_rows + prior)[..., None]

    from sklearn.tree import DecisionTreeRegressor  # slow to import

    # A tree that predicts the means from themselves sorts them into groups of like means.
    cost = _GROUP_COST * within / means.shape[1] / whole.sum()
    tree = DecisionTreeRegressor(min_impurity_decrease=cost, random_state=0)
    group = tree.fit(means, means, np.append(whole, 1).round(6)).apply(means)
    code_of_group = np.full(group.max() + 1, np.nan)
    code_of_group[group[:-1]] = codes
    if not has_missing:  # which new levels count as
        code_of_group[group[-1]] = np.nan
    by_fold = code_of_group[tree.apply(np.vstack(others).round(6))].reshape(rows.shape)
    if not in_sample:  # where levels are rare, new ones will come, and trees must do without
        n_as_new = _FOLDS_AS_IF_NEW * np.minimum(1, _FEW_ROWS / whole) - _lots(codes)
        by_fold[np.arange(_N_FOLDS + 1) < n_as_new[:, None]] = np.nan
    return code_of_group[group[:-1]], by_fold
