"""Deciding which levels are kept, and putting those that cannot stand alone into groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec import structs

from reweigh.learners.levels import codes_in, column_of, recoded, with_columns
from reweigh.model.schema import Column
from reweigh.tables.categories import ENOUGH_ROWS, FEWEST_ROWS, count_repeats
from reweigh.tables.columns import MOSTLY_RARE
from reweigh.training.data import TreeData
from reweigh.training.folds import Folds
from reweigh.training.levels.other_columns import OtherColumns
from reweigh.training.levels.statistics import LevelSums, Outcomes
from reweigh.training.options import Options
from reweigh.training.progress import warn
from reweigh.training.targets import Target

_FEW_LEVELS = 16  # whose subsets are too few to fit much noise
_ROWS_TO_STAND_ALONE = 200  # of two balanced classes; rarer classes need as much of the rare one
_BEYOND_HARM = 5  # times that: the mean rows of a level from which even noise does none
_EASIER_TO_INTERACT = 8
_SIGNAL_TO_STAND_ALONE = 50  # times the variance of a level's mean
_GROUP_COST = 4  # in variances within a level: what one more group must explain
_MOST_GROUPS = 32
_FOLDS_AS_IF_NEW = 2
_ORDERED_IDS = 100  # levels; an ordered column with more, of a row each, is an id


def drop_rare_levels(data: Any, validation: Any) -> tuple[Any, Any]:
    """Take the codes from the rare levels that say nothing. Also give each old code's new one.

    A rare level stays only if its rows differ, as an id's copies do not, and if its column's rare
    levels together bear on the target.
    """
    if not data.schema.special or not isinstance(data, TreeData):
        return data, validation
    target, weight = data.target, data.given_weight
    outcomes = cache(lambda: _outcomes(data, target, weight, data.hashes(0, 1)))
    special, new_codes = dict(data.schema.special), {}
    for at, column, codes, rows in _level_counts(data, weight, 0):
        n_uncoded = rows.sum() * column.uncoded / (1 - column.uncoded)
        rare = rows < np.clip((len(rows) + n_uncoded) / 2, FEWEST_ROWS, ENOUGH_ROWS)
        is_id = len(rows) > _ORDERED_IDS and (rows < FEWEST_ROWS).mean() > 0.9
        if not rare.any() or (column.ordered and not is_id):
            continue
        sums = outcomes().by_level(codes, len(rows))
        between, _ = sums.variances(rare | (rows < _rows_to_stand_alone(data, target, weight)))
        if not (dropped := rare & (sums.alike | (between == 0) | (rows == 0))).any():
            continue
        kept = tuple(
            level for level, gone in zip(column.categories, dropped, strict=True) if not gone
        )
        uncoded = round(float((n_uncoded + rows[dropped].sum()) / (n_uncoded + rows.sum())), 2)
        special[at] = Column("category", kept, holds=column.holds * bool(kept), uncoded=uncoded)
        new_codes[at] = np.where(dropped, np.nan, np.cumsum(~dropped) - 1)
        if column.uncoded <= 0.5 < uncoded:
            warn(f"Column {data.schema.name(at)!r} {MOSTLY_RARE}.")
    schema = structs.replace(data.schema, special=special)
    validation = validation and validation._replace(X=recoded(validation.X, new_codes))
    return replace(data, schema=schema, X=recoded(data.X, new_codes)), validation


def group_levels(data: Any, folds: Folds, options: Options) -> Any:
    """Give each row of a level that cannot stand alone its group, found without the row's fold.

    One of a group's levels stands for it. Rows of weight 0 play no part in the groups, and nor, for
    `stumps`, do other columns.
    """
    if not data.schema.special or not isinstance(data, TreeData):
        return data
    target, weight = data.target, data.weight
    stumps = (options.tree or {}).get("max_depth") == 1 and not options.partners
    hashes = cache(partial(data.hashes, 0, 1))
    outcomes = cache(lambda: _outcomes(data, target, weight, hashes()))
    columns, groups = {}, {}
    for at, column, codes, rows in _level_counts(data, weight, _FEW_LEVELS):
        if column.ordered:
            continue
        enough = _rows_to_stand_alone(data, target, weight)
        if not (pooled := rows < enough).any() and rows.mean() >= _BEYOND_HARM * enough:
            continue
        given = data, at, weight, _repeats(data, weight), hashes()
        others = OtherColumns(*given) if rows.mean() >= ENOUGH_ROWS and not stumps else None
        sums = outcomes().by_level(codes, len(rows), others)
        if not any(sums.variances(chosen)[0] for chosen in (pooled, rows > 0)):
            pooled[:] = True  # the column is noise
        elif sums.n_interactions and not sums.without_interactions().variances(rows > 0)[0]:
            # No first split gains from groups that act only with another column, so a tree would
            # come upon them by luck. Single levels, which differ by chance, lead it there.
            pooled = rows < enough / _EASIER_TO_INTERACT
        if not pooled.any():
            continue
        n_missing = data.comm.sum(np.count_nonzero(weight[codes == len(rows)]))
        groups[at], by_fold = _find_groups(sums, pooled, n_missing >= ENOUGH_ROWS)
        by_fold = np.vstack([by_fold, np.full(by_fold.shape[1], np.nan)]).astype(np.float32)
        columns[at] = by_fold[codes, outcomes().fold]
    return (
        replace(data, X=with_columns(data.X, columns.items()), level_groups=groups)
        if groups
        else data
    )


def _find_groups(
    sums: LevelSums, pooled: np.ndarray, has_missing: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give the code that stands for each level's group: by all the rows, and without each fold."""
    between, within = sums.variances(pooled)
    whole, excess = sums.weight.sum(axis=1), sums.excess.sum(axis=1)
    pooled = pooled & (
        (sums.rows < ENOUGH_ROWS) | (whole * between < _SIGNAL_TO_STAND_ALONE * within)
    )
    (levels,) = pooled.nonzero()
    group, by_fold = np.zeros(len(levels) + 1, int), np.zeros(sums.weight[levels].shape, int)
    if between and len(levels):
        from sklearn.tree import DecisionTreeRegressor  # slow to import

        # A level's mean is shrunk to the mean of all, the more the fewer rows it has. The last
        # line is that of a level without any. Rounding hides the order in which shards added up.
        prior = within / between
        means = np.vstack([(excess / (whole + prior)[:, None])[levels], 0 * excess[0]])
        means, weight = means.round(6), np.append(whole[levels], 1).round(6)
        apart = ~sums.alike[levels, None]
        others = excess[levels, None] - sums.excess[levels] * apart[..., None]
        others /= (whole[levels, None] - sums.weight[levels] * apart + prior)[..., None]
        # A tree that predicts the means from themselves sorts them into groups of like means.
        tree = DecisionTreeRegressor(
            max_leaf_nodes=max(_MOST_GROUPS, 2 * means.shape[1]),
            min_impurity_decrease=_GROUP_COST * within / means.shape[1] / weight.sum(),
            random_state=0,
        ).fit(means, means, weight)
        group = tree.apply(means)
        by_fold = tree.apply(others.reshape(-1, means.shape[1]).round(6)).reshape(by_fold.shape)
    # New levels count as missing. So the group of no evidence does too, unless that says something.
    code_of_group = np.full(group.max() + 1, np.nan)
    code_of_group[group[:-1]] = levels
    if not has_missing:
        code_of_group[group[-1]] = np.nan
    code = np.arange(len(pooled), dtype=float)
    code_by_fold = np.repeat(code[:, None], by_fold.shape[1], axis=1)
    code[levels], code_by_fold[levels] = code_of_group[group[:-1]], code_of_group[by_fold]
    # Where levels are rare, new ones will come, and the trees must learn to do without.
    code_by_fold[sums.rows < ENOUGH_ROWS, :_FOLDS_AS_IF_NEW] = np.nan
    return code, code_by_fold


def _level_counts(
    data: TreeData, weight: np.ndarray, more_than: int
) -> Iterator[tuple[int, Column, np.ndarray, np.ndarray]]:
    """Yield each category column, its codes with missing last, and its levels' rows."""
    repeats = cache(partial(_repeats, data, weight))
    for at, column in data.schema.special.items():
        if (n_levels := len(column.categories)) > more_than:
            codes = codes_in(data.X, at, n_levels)
            yield at, column, codes, data.comm.sum(np.bincount(codes, repeats(), n_levels + 1))[:-1]


def _repeats(data: TreeData, weight: np.ndarray) -> np.ndarray:
    repeats = count_repeats(data.sample_weight, data.comm)
    return (weight > 0) * (1.0 if repeats is None else repeats)


def _outcomes(data: TreeData, target: Target, weight: np.ndarray, hashes: np.ndarray) -> Outcomes:
    columns = range(data.schema.n_columns)
    numbers = (column_of(data.X, at) for at in columns if data.schema.column(at).kind != "category")
    return Outcomes(target, weight, _repeats(data, weight), hashes, numbers, data.comm)


def _rows_to_stand_alone(data: TreeData, target: Target, weight: np.ndarray) -> float:
    if target.labels is None:
        return _ROWS_TO_STAND_ALONE
    rows = data.comm.sum(np.bincount(target.labels, _repeats(data, weight), len(target.classes)))
    mixed = 1 - ((rows / rows.sum()) ** 2).sum()  # a half, for two balanced classes
    return _ROWS_TO_STAND_ALONE / max(min(2 * mixed, 1), 1e-9)
