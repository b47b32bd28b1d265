"""Choosing the rows that `fit` keeps back for scoring."""

import math

import numpy as np
from sklearn.model_selection import train_test_split

from reweigh.cli.messages import InputError


def held_rows(strata: np.ndarray, share: float, seed: int, source: str) -> np.ndarray:
    """Mark a share of each class. A class of one row is kept for training."""
    _, codes, counts = np.unique(strata, return_inverse=True, return_counts=True)
    rows, n_classes = np.flatnonzero(counts[codes] > 1), np.count_nonzero(counts > 1)
    if not n_classes:
        raise InputError(
            f"{source}: each class has one row, so none can be held out; "
            "check the --target, or give --holdout 0"
        )
    size = min(max(math.ceil(share * len(rows)), n_classes), len(rows) - n_classes)
    _, chosen = train_test_split(rows, test_size=size, stratify=codes[rows], random_state=seed)
    held = np.zeros(len(codes), dtype=bool)
    held[chosen] = True
    return held
