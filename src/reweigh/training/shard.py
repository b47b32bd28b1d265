"""One worker's part of a fit on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.model.schema import Schema
from reweigh.runtime.collective import Communicator
from reweigh.runtime.threads import count_threads
from reweigh.tables import Matrix
from reweigh.training.data import TrainingTable
from reweigh.training.inputs import usable
from reweigh.training.session import FitResult
from reweigh.training.targets import Target
from reweigh.training.tree_options import tree_params


@dataclass(frozen=True)
class Shard:
    """Some of the rows, already encoded.

    Attributes
    ----------
    comm : Communicator
    schema : Schema
        The same on every shard.
    X : ndarray or csr_array
        At least one row. It is sparse on all the shards or on none.
    target : Target
        With the classes of all the shards.
    sample_weight : ndarray or None
    validation : tuple or None
        The X and target of the rows to watch, which may be none on this shard.
    resumed : FitResult or None
        The rounds of an attempt that was interrupted.
    offer : callable
        Each round, it is handed a function that builds what a later attempt could resume.
    """

    comm: Communicator
    schema: Schema
    X: Matrix
    target: Target
    sample_weight: np.ndarray | None
    validation: tuple[Matrix, Target] | None
    resumed: FitResult | None
    offer: Callable[[Callable[[], FitResult]], None]


class ShardTable(TrainingTable):
    """A shard as a training table."""

    def __init__(self, params: dict[str, Any], shard: Shard) -> None:
        self._params, self._tree = params, tree_params(params)
        self._n_threads, self.comm = count_threads(params["n_jobs"]), shard.comm
        self.schema, self.X, self.n_rows = shard.schema, shard.X, shard.X.shape[0]
        weight = shard.sample_weight
        self.sample_weight = None if weight is None else usable(weight, shard.comm)

    def convert(self, X: Any, name: str) -> Any:
        """Pass on rows, which are encoded already."""
        return X
