"""On a worker: from pieces of the inputs to the arrays of its shard."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse, vstack
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import _check_sample_weight, _num_samples

from reweigh.model.schema import Schema
from reweigh.runtime.collective import Communicator
from reweigh.tables import Matrix, column_names, encode
from reweigh.tables.checks import check_names
from reweigh.tables.labels import join_classes
from reweigh.training.progress import warn
from reweigh.training.targets import Target, classes
from reweigh.training.weights import usable

T = TypeVar("T")


@dataclass
class Piece:
    """Some rows of each input.

    Dask keeps a task's arguments until it ends, so a fit frees the rows by emptying its pieces.
    """

    start: int
    stop: int
    X: Any
    y: Any
    weight: Any = None
    groups: Any = None
    times: Any = None

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self, field: str, convert: Callable[[Any], T], keep: bool = False) -> T:
        """Convert one input, and free it unless `keep` is set."""
        value = getattr(self, field)
        setattr(self, field, value if keep else None)
        try:
            return convert(value)
        except (TypeError, ValueError) as error:  # whose row numbers count from this piece's start
            error.add_note(f"In the partition that starts at row {self.start:,}.")
            raise


def take_vector(pieces: list[Piece], field: str, convert: Callable[[Any], Any]) -> Any:
    """Join the pieces' weights, groups or times; None if they have none."""
    parts = [piece.read(field, convert) for piece in pieces if getattr(piece, field) is not None]
    return np.concatenate(parts) if parts else None


def take_weights(pieces: list[Piece], comm: Communicator) -> np.ndarray | None:
    """Check and join the pieces' weights. A shard may have no validation rows."""
    weight = take_vector(pieces, "weight", check_some_weights)
    if comm.max(weight is not None):
        return usable(np.empty(0) if weight is None else weight, comm)
    return None


def check_some_weights(weight: Any) -> np.ndarray:
    """Check the weights of some of the rows, which may all be 0."""
    padded = np.insert(np.asarray(weight, float), len(weight), 1, 0)
    return _check_sample_weight(padded, padded, ensure_non_negative=True)[:-1]


def learn_target(
    pieces: list[Piece], is_regressor: bool, multilabel: bool, comm: Communicator
) -> Target:
    """Give a target of no rows, with the classes of all the shards."""

    def classes_of(piece: Piece) -> Target:
        target = piece.read(
            "y", lambda y: classes(_as_vector(y), len(piece), multilabel), keep=True
        )
        return replace(target, values=target.values[:0].copy())

    def join(first: Target, second: Target) -> Target:
        if first.values.shape != second.values.shape:
            raise ValueError("The partitions of y must have the same columns.")
        return replace(first, classes=join_classes(first.classes, second.classes))

    if is_regressor:
        return Target("regression", np.empty(0), np.empty(0))
    return comm.allreduce(reduce(join, map(classes_of, pieces)), join)


def take_target(pieces: list[Piece], empty: Target) -> Target:
    """Encode the pieces' y."""
    parts = [p.read("y", lambda y: empty.like(_as_vector(y), _num_samples(y))) for p in pieces]
    values = [each.values for each in (empty, *parts)]
    return replace(empty, values=np.concatenate(values, dtype=empty.values.dtype))


def take_matrix(pieces: list[Piece], schema: Schema, name: str) -> Matrix:
    """Encode the pieces' X into one matrix, freeing each piece as soon as it is copied."""

    def take(piece: Piece) -> Matrix:
        check_names(column_names(piece.X), schema, name)
        return piece.read("X", lambda X: encode(X, schema))

    n_rows = sum(map(len, pieces))
    matrix, filled = np.empty((0, schema.n_features), np.float32), 0
    for at, piece in enumerate(pieces):
        if issparse(rows := take(piece)):
            parts = [matrix[:filled], rows, *map(take, pieces[at + 1 :])]
            return vstack([csr_array(part) for part in parts], format="csr")
        if not filled or rows.itemsize > matrix.itemsize:
            narrow, matrix = matrix, np.empty((n_rows, schema.n_features), rows.dtype)
            matrix[:filled] = narrow[:filled]
            del narrow
        matrix[filled : filled + len(piece)] = rows
        filled += len(piece)
    return matrix


def _as_vector(y: Any) -> Any:
    """Flatten a single column, so that the warning is the client's and not every worker's."""
    if getattr(y, "shape", ())[1:] != (1,) or issparse(y):
        return y
    message = "A column-vector y was passed when a 1d array was expected."
    warn(DataConversionWarning(message))
    return y.iloc[:, 0] if hasattr(y, "iloc") else np.asanyarray(y)[:, 0]
