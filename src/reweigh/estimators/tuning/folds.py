"""Dividing the training rows into folds."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from reweigh.boosting.sampling import DistinctRows
from reweigh.training.targets import Target

_N_PARTS = 5
_ENOUGH_HELD_OUT = 2400  # rows over all the folds, if no class is rare
_ENOUGH_TEXTS, _ENOUGH_RARE_TEXTS = 1500, 150
MOST_ROWS = 100_000  # that the default search looks at


class Split(NamedTuple):
    """The row numbers of one fold."""

    train: np.ndarray
    held: np.ndarray


def split_rows(
    cv: Any,
    X: Any,
    distinct: DistinctRows,
    target: Target,
    weight: np.ndarray,
    groups: Any,
    seed: int,
) -> list[Split]:
    """Give the folds that have weight on both sides, without their rows of weight 0."""
    if groups is not None and len(groups := np.asarray(groups)) != len(weight):
        raise ValueError(f"X has {len(weight)} rows, but groups has {len(groups)}.")
    if is_own := cv is None or isinstance(cv, Integral):
        if groups is None:
            splits = _by_content(cv, distinct)
        else:
            splits = _by_group(cv, groups, weight, seed, distinct.balanced_size)
    else:
        splits = check_cv(cv).split(X, target.values, groups)
    rows = np.arange(len(weight))
    folds = [Split(*(side[weight[side] > 0] for side in (rows[a], rows[b]))) for a, b in splits]
    folds = [fold for fold in folds if len(fold.train) and len(fold.held)]
    if not (folds or is_own):
        raise ValueError("cv gave no fold with rows both to train on and to hold out.")
    return folds


def fewer_for_text(splits: list[Split], target: Target) -> list[Split]:
    """Keep the first folds that will do. Text costs far more a round, and has few candidates."""
    for n_folds in range(1, len(splits)):
        held = np.concatenate([split.held for split in splits[:n_folds]])
        n_commonest = 0 if target.labels is None else np.bincount(target.labels[held]).max()
        if len(held) >= _ENOUGH_TEXTS and len(held) - n_commonest >= _ENOUGH_RARE_TEXTS:
            return splits[:n_folds]
    return splits


def _n_folds(n_rows: float) -> int:
    """Use as few of the parts as will hold out enough rows."""
    return min(_N_PARTS, math.ceil(_ENOUGH_HELD_OUT * _N_PARTS / n_rows))


def _by_content(cv: Any, distinct: DistinctRows) -> list[Any]:
    """Stratify, and keep each group of `distinct` together."""
    used = 1.0 if cv else min(1.0, MOST_ROWS / len(distinct))
    unused, width = distinct.held_out(used, 1), used / (cv or _N_PARTS)
    parts = range(cv or _n_folds(distinct.balanced_size * used))
    masks = (distinct.held_out(part * width, (part + 1) * width) for part in parts)
    return [(~(held | unused), held) for held in masks]


def _by_group(cv: Any, groups: np.ndarray, weight: np.ndarray, seed: int, size: float) -> list[Any]:
    (rows,) = weight.nonzero()
    if (n_groups := len(np.unique(groups[rows]))) < 2:
        raise ValueError("Cross-validation by groups needs at least two groups.")
    if cv is None and len(rows) > MOST_ROWS:
        sample = np.sort(np.random.default_rng(seed).choice(rows, MOST_ROWS, replace=False))
        if (n_sampled := len(np.unique(groups[sample]))) > 1:
            rows, n_groups = sample, n_sampled
    splits = list(GroupKFold(min(cv or _N_PARTS, n_groups)).split(rows, groups=groups[rows]))
    # Rows of one group are alike, so it takes more of them to be enough.
    n_folds = cv or _n_folds(min(size, 10 * n_groups))
    return [(rows[train], rows[held]) for train, held in splits[:n_folds]]
