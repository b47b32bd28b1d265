"""The rows that early stopping watches: those that the user gives, or some of the training rows."""

from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.sampling import MANY_REPEATS, DistinctRows, tell_twins_apart
from reweigh.runtime.collective import Communicator
from reweigh.tables.checks import check_paired
from reweigh.training.data import TrainingData
from reweigh.training.inputs import check_weights
from reweigh.training.targets import Target


class LabelledRows(NamedTuple):
    """Encoded rows, with their targets and weights.

    A scorer sees `given`, which is X as the user gave it, and `sample_weight`, which lacks the
    class weights.
    """

    X: Any
    target: Target
    weight: np.ndarray
    given: Any = None
    sample_weight: np.ndarray | None = None


def read_validation(
    data: TrainingData, target: Target, X_val: Any, y_val: Any, sample_weight_val: Any
) -> LabelledRows | None:
    """Check and encode the rows that the user gives to watch, if any."""
    check_paired(X_val, y_val, sample_weight_val)
    if X_val is None:
        return None
    X = data.encode(X_val, "X_val")
    weight = check_weights(sample_weight_val, X)
    weight = np.ones(X.shape[0]) if weight is None else weight
    return LabelledRows(X, target.like(y_val, X.shape[0]), weight, X_val, weight)


def rows_to_divide(
    hashes: np.ndarray, target: Target, weight: np.ndarray, comm: Communicator | None = None
) -> DistinctRows:
    """Group the rows that must be held out together, lest a copy in training give one away.

    Where rows recur often, new rows will be copies too, and each row is a group of its own.
    """
    distinct = DistinctRows(hashes, target.labels, weight, comm=comm)
    if distinct.comm.sum(np.count_nonzero(weight)) < MANY_REPEATS * len(distinct):
        return distinct
    content = np.column_stack([hashes, target.values, weight > 0])
    return DistinctRows(tell_twins_apart(content, distinct.comm), target.labels, weight, comm=comm)
