"""On a worker: from pieces of the inputs to the arrays of its shard."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import _check_sample_weight

from reweigh.model.schema import Schema
from reweigh.runtime.collective import Communicator
from reweigh.tables import Matrix, column_names, encode
from reweigh.tables.checks import check_names
from reweigh.tables.labels import join_classes
from reweigh.training import targets
from reweigh.training.folds import as_times
from reweigh.training.progress import warn
from reweigh.training.targets import Target
from reweigh.training.weights import usable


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

    @contextmanager
    def named(self) -> Iterator[None]:
        """Name this piece in any error, since the error's row numbers count from its start."""
        try:
            yield
        except (TypeError, ValueError) as error:
            error.add_note(f"In the partition that starts at row {self.start:,}.")
            raise


def take_weights(pieces: list[Piece], comm: Communicator) -> np.ndarray | None:
    """Check and join the pieces' weights."""
    if not comm.max(any(piece.weight is not None for piece in pieces)):
        return None
    parts = [np.empty(0)]  # a shard may have no validation rows
    for piece in pieces:
        with piece.named():
            parts.append(check_some_weights(piece.weight))
        piece.weight = None
    return usable(np.concatenate(parts), comm)


def take_keys(pieces: list[Piece]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Join the pieces' groups and their times, whose types may differ from piece to piece."""
    groups = [
        np.asarray(piece.groups).astype(object) for piece in pieces if piece.groups is not None
    ]
    times = [as_times(piece.times) for piece in pieces if piece.times is not None]
    for piece in pieces:
        piece.groups = piece.times = None
    return np.concatenate(groups) if groups else None, np.concatenate(times) if times else None


def check_some_weights(weight: Any) -> np.ndarray:
    """Check the weights of some of the rows, which may all be 0."""
    padded = np.insert(np.asarray(weight, float), len(weight), 1, 0)
    return _check_sample_weight(padded, padded, ensure_non_negative=True)[:-1]


def learn_target(
    pieces: list[Piece], is_regressor: bool, multilabel: bool, comm: Communicator
) -> Target:
    """Give a target of no rows, with the classes of all the shards."""

    def classes_of(piece: Piece) -> Target:
        with piece.named():
            target = targets.classes(_as_vector(piece.y), len(piece), multilabel)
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
    parts = [empty.values]
    for piece in pieces:
        with piece.named():
            parts.append(empty.like(_as_vector(piece.y), len(piece)).values)
        piece.y = None
    return replace(empty, values=np.concatenate(parts, dtype=empty.values.dtype))


def take_matrix(pieces: list[Piece], schema: Schema, name: str) -> Matrix:
    """Encode the pieces' X into one matrix, freeing each piece as soon as it is copied."""

    def take(piece: Piece) -> Matrix:
        X, piece.X = piece.X, None
        check_names(column_names(X), schema, name)
        with piece.named():
            return encode(X, schema)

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
