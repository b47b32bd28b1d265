"""What is to be predicted: classes, several labels at once, or numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d

from reweigh.model.model import Task
from reweigh.model.outputs import winners
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables import encode_labels
from reweigh.tables.checks import check_given, check_length
from reweigh.tables.labels import find_classes, refuse_hidden_gaps

_LARGEST_NUMBER = 1e100


@dataclass(frozen=True)
class Target:
    """y, checked and encoded."""

    task: Task
    values: np.ndarray  # class numbers, a table of whether each row has each label, or floats
    classes: np.ndarray  # empty for regression
    absent: tuple[int, ...] = ()  # weightless classes, which only keep their place in the outputs

    @property
    def labels(self) -> np.ndarray | None:
        """Each row's class number, if it has exactly one."""
        return self.values if self.task == "classification" else None

    @property
    def n_present(self) -> int:
        """The number of classes that have weight."""
        return len(self.classes) - len(self.absent)

    @property
    def n_outputs(self) -> int:
        """The number of scores: two classes need only one, the second's lead on the first."""
        return len(self.classes) if len(self.classes) > 2 or self.task == "multilabel" else 1

    def __getitem__(self, rows: np.ndarray | slice) -> "Target":
        return replace(self, values=self.values[rows])

    def like(self, y: Any, n_rows: int, name: str = "y_val", own: str = "y") -> "Target":
        """Encode the y of other rows in the same way. Errors call it `name`, and this `own`."""
        if self.task == "regression":
            return numbers(y, n_rows)
        other = classes(y, n_rows, multilabel=self.task == "multilabel")
        if other.values.shape[1:] != self.values.shape[1:]:
            raise ValueError(f"{name} must have the same columns as {own}.")
        if self.task == "multilabel":
            return other
        renumbered = find_classes(other.classes, self.classes)
        if unseen := other.classes[renumbered < 0].tolist():
            raise ValueError(f"{name} has labels that {own} lacks: {unseen[:10]}.")
        return replace(self, values=renumbered[other.values])

    def mean(self, weight: np.ndarray, comm: Communicator) -> float:
        """Give the weighted mean of numbers."""
        # Measured from the heaviest row, a constant's mean is exactly that constant.
        _, anchor = comm.allreduce((weight.max(), self.values[weight.argmax()]), max)
        return float(anchor + comm.ratio(((self.values - anchor) * weight).sum(), weight.sum()))

    def loss(self, scores: np.ndarray, weight: np.ndarray, comm: Communicator = LOCAL) -> float:
        """Give the weighted share of wrong labels or, for numbers, the root mean squared error."""
        return float(self.over_shards(partial(self._loss, scores), weight, comm))

    def over_shards(
        self, loss: Callable[[np.ndarray], Any], weight: np.ndarray, comm: Communicator
    ) -> Any:
        """Turn a function from this shard's weights to losses into the losses over all shards."""
        if comm.size == 1:
            return loss(weight)
        total = weight.sum()
        losses, totals = comm.allgather(np.array([loss(weight + (total == 0))]), np.array([total]))
        shares = totals / totals.sum()
        if self.task == "regression":
            return np.hypot.reduce(losses.T * np.sqrt(shares), axis=-1)
        return shares @ losses

    def _loss(self, scores: np.ndarray, weight: np.ndarray) -> float:
        if self.task == "classification":
            return float(np.average(winners(scores, len(self.classes)) != self.values, 0, weight))
        if self.task == "multilabel":
            return float(np.average((scores > 0) != self.values, 0, weight).mean())
        miss = np.abs(scores[:, 0] - self.values)
        largest = miss.max() or 1.0
        return float(largest * np.sqrt(np.average((miss / largest) ** 2, 0, weight)))


def classes(y: Any, n_rows: int, multilabel: bool) -> Target:
    """Read class labels or, if `multilabel` allows, a table of 0 and 1 with a column a label."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    if len(shape) != 2 or shape[1] < 2:
        found, labels = encode_labels(y, n_rows)
        return Target("classification", labels, found)
    if not multilabel:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {shape} instead. "
            "For several labels on each row, use algorithm='mh'."
        )
    refuse_hidden_gaps(y)
    table = check_array(y.toarray() if issparse(y) else y, input_name="y")
    check_length(len(table), n_rows)
    if not ((table == 0) | (table == 1)).all():
        raise ValueError(
            "A y with several columns must hold only 0 and 1: a column for each label."
        )
    return Target("multilabel", table == 1, np.arange(shape[1]))


def numbers(y: Any, n_rows: int) -> Target:
    """Read finite numbers."""
    check_given(y)
    refuse_hidden_gaps(y)
    values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    values = np.array(column_or_1d(values, warn=True))
    check_length(len(values), n_rows)
    if np.abs(values).max() > _LARGEST_NUMBER:
        raise ValueError(f"y has a value beyond the limit of {_LARGEST_NUMBER:g}. Rescale it.")
    return Target("regression", values, np.empty(0))
