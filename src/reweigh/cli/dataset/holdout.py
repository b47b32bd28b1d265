"""Choosing the rows that `fit` keeps back for scoring."""

from collections.abc import Hashable, Iterable

import numpy as np

from reweigh.cli.messages import InputError
from reweigh.model.model import Task
from reweigh.training.folds import Folds, as_times, hash_groups
from reweigh.training.targets import Target


def held_rows(
    y: np.ndarray,
    task: Task,
    share: float,
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Mark a share of the rows: the latest, or else some of each class."""
    classes, values = (y[:0], y) if task == "regression" else np.unique(y, return_inverse=True)
    hashes = np.random.default_rng(seed).random(len(y))
    groups = None if groups is None else hash_groups(groups, seed)
    times = None if times is None else as_times(times)
    target = Target(task, values, classes)
    folds = Folds(hashes, target, np.ones(len(y)), groups=groups, times=times)
    return folds.holdout(share).held if times is None else folds.latest(share)


def first_copies(rows: Iterable[Hashable]) -> np.ndarray:
    """Number each row by its first copy, so that copies make a group."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(row, at) for at, row in enumerate(rows)])


def check_held(held: np.ndarray, source: str, unit: str) -> None:
    """Refuse a holdout of nothing."""
    if not held.any():
        raise InputError(
            f"{source}: each class has too few {unit}s to hold any out; check the --target, or "
            "give --holdout 0"
        )
