"""Choosing the rows that `fit` keeps back for scoring, and the folds of its search."""

import math

import numpy as np
from sklearn.model_selection import train_test_split

from reweigh.cli.messages import InputError

_FOLD_STARTS = [0.55, 0.7, 0.85]  # shares of the rows that come before each fold in time


def held_rows(
    strata: np.ndarray, share: float, seed: int, source: str, groups: np.ndarray | None = None
) -> np.ndarray:
    """Mark a share of each class's rows, or of its groups. A class of one is kept for training."""
    unit = "row" if groups is None else "group"
    groups = np.arange(len(strata)) if groups is None else groups
    _, classes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    distinct, group_of = np.unique(groups, return_inverse=True)
    by_size, rarest = sizes.argsort(kind="stable"), np.full(len(distinct), len(sizes))
    np.minimum.at(rarest, group_of, by_size.argsort()[classes])  # a group's class is its rarest
    _, codes, counts = np.unique(by_size[rarest], return_inverse=True, return_counts=True)
    rows, n_classes = np.flatnonzero(counts[codes] > 1), np.count_nonzero(counts > 1)
    if not n_classes:
        raise InputError(
            f"{source}: {'each class has' if len(counts) > 1 else 'there is'} one {unit}, so none "
            "can be held out; check the --target, or give --holdout 0"
        )
    size = min(max(math.ceil(share * len(rows)), n_classes), len(rows) - n_classes)
    _, chosen = train_test_split(rows, test_size=size, stratify=codes[rows], random_state=seed)
    return np.isin(group_of, chosen)


def time_order(times: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Give numbers that rise with time. A group's rows share one, by the group's last time."""
    if groups is None:
        return times
    distinct, group_of = np.unique(groups, return_inverse=True)
    last = np.full(len(distinct), -np.inf)
    np.maximum.at(last, group_of, times)
    return last.argsort(kind="stable").argsort()[group_of]


def start_of_latest(order: np.ndarray, share: float) -> float:
    """Give the time from which on come about a `share` of the rows, but never all of them."""
    times, counts = np.unique(order, return_counts=True)
    later = len(order) - counts.cumsum()[:-1]
    return times[1 + np.abs(later - share * len(order)).argmin()] if len(later) else np.inf


def folds_in_time(order: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Give folds that each train on all the rows before their own; None if all are at one time."""
    starts = sorted({start_of_latest(order, 1 - before) for before in _FOLD_STARTS} - {np.inf})
    return [
        (np.flatnonzero(order < start), np.flatnonzero((start <= order) & (order < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=False)
    ] or None
