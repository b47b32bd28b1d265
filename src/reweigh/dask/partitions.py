"""Dask collections as lists of partitions, which are cut so that the inputs' rows line up."""

import uuid
from bisect import bisect_right
from collections.abc import Sequence, Sized
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias
from distributed import Future, futures_of
from distributed.shuffle._shuffle import DataFrameShuffleSpec
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series
from scipy.sparse import csr_array, hstack, issparse
from sklearn.utils.validation import _num_samples

from reweigh.dask.supervisor import Supervisor


class Partitions(list[Delayed]):
    """An input that is already a list of delayed tables, or of delayed targets."""


def is_lazy(data: Any) -> bool:
    """Tell an input that lies on the cluster from one that the client holds."""
    return isinstance(data, Partitions) or dask.is_dask_collection(data)


def stored_keys(data: Any) -> list:
    """List the results on the cluster, persisted or scattered, that an input is made from."""
    if not dask.is_dask_collection(data):
        return []
    graph = dict(data.__dask_graph__())
    # dask.dataframe.from_delayed keeps only the keys of its futures.
    targets = {node.target for node in graph.values() if type(node) is Alias}
    return [*(part.key for part in futures_of(graph)), *targets.difference(graph)]


def shuffles_of(data: Any) -> set:
    """Name the shuffles that an input has yet to go through, as in a sort or a merge."""
    graph = data.__dask_graph__() if dask.is_dask_collection(data) else {}
    specs = (getattr(node, "spec", None) for node in graph.values())
    return {spec.id for spec in specs if isinstance(spec, DataFrameShuffleSpec)}


def partitions_of(data: Any, name: str) -> list[Delayed]:
    """List a collection's partitions, each with all the columns.

    The graph is left as it is. Optimised apart, X and y would each get a copy of a shuffle that
    they share, and the two copies may order the rows differently.
    """
    if isinstance(data, Partitions):
        return data
    if not hasattr(data, "ndim") or isinstance(data, Delayed):
        kind = type(data).__name__
        raise TypeError(f"{name} must be a Dask array, data frame or series, not a {kind}.")
    if data.ndim not in ((2,) if name.startswith("X") else (1, 2)):
        raise ValueError(f"{name} cannot have {data.ndim} dimension(s).")
    if isinstance(data, da.Array):
        blocks = data.to_delayed(optimize_graph=False).reshape(data.numblocks[0], -1)
        return [row[0] if len(row) == 1 else dask.delayed(_side_by_side)(*row) for row in blocks]
    # dask.dataframe.from_delayed gives aliases the wrong key, which breaks Dask's task fusion.
    nodes = data.__dask_graph__().items()
    graph = {key: Alias(key, node.target) if type(node) is Alias else node for key, node in nodes}
    layer = f"partitions-{uuid.uuid4().hex}"
    layers = HighLevelGraph.from_collections(layer, graph)
    return [Delayed(key, layers, layer=layer) for key in data.__dask_keys__()]


class AlignedInputs:
    """Several inputs, computed on the cluster, and matched row for row by position.

    Each input is lazy or local, and any but the first may be None. `spans` are the rows, cut
    wherever a partition of any input ends.
    """

    def __init__(self, supervisor: Supervisor, inputs: dict[str, Any]) -> None:
        self.supervisor, client = supervisor, supervisor.client
        lazy = {name: partitions_of(data, name) for name, data in inputs.items() if is_lazy(data)}
        _check_shuffles(inputs)
        # In one graph, so that what they share is computed once.
        tasks = [part for parts in lazy.values() for part in parts]
        computed = iter(supervisor.hold(client.compute(tasks, optimize_graph=False)))
        self._parts = {name: [next(computed) for _ in parts] for name, parts in lazy.items()}
        for name, data in inputs.items():
            if name not in lazy and data is not None:
                if not isinstance(data, Sized):
                    kind = type(data).__name__
                    raise TypeError(f"{name} must have an entry for each row. Got {kind}.")
                scattered = supervisor.call(partial(client.scatter, [data], hash=False))
                self._parts[name] = supervisor.hold(scattered)
        asked = {
            name: supervisor.hold(client.map(_fingerprint, parts, pure=False))
            for name, parts in self._parts.items()
        }
        found = {name: supervisor.gather(each) for name, each in asked.items()}
        self._names = first, *_ = list(inputs)
        _check_rows({name: reduce(_Fingerprint.then, each) for name, each in found.items()}, first)
        self._starts = {
            name: [0, *accumulate(part.n_rows for part in each)] for name, each in found.items()
        }
        cuts = sorted(set().union(*self._starts.values()))
        self.spans = [range(*ends) for ends in pairwise(cuts)]
        if not self.spans:
            raise ValueError(f"Found array with 0 sample(s): {first} has no rows.")

    def locations(self) -> list[tuple[str, ...]]:
        """Give the workers that hold each span of the first input."""
        first = self._names[0]
        where = self.supervisor.call(partial(self.supervisor.client.who_has, self._parts[first]))
        return [tuple(where.get(self._find(first, span)[0].key, ())) for span in self.spans]

    def pieces(self, spans: Sequence[range]) -> list[list[Future | None]]:
        """Give, for each input, its rows in each span. A span lies within one of `spans`."""
        return [[self._cut(name, span) for span in spans] for name in self._names]

    def _find(self, name: str, span: range) -> tuple[Future, range]:
        starts = self._starts[name]
        at = bisect_right(starts, span.start) - 1
        return self._parts[name][at], range(starts[at], starts[at + 1])

    def _cut(self, name: str, span: range) -> Future | None:
        if name not in self._parts:
            return None
        part, whole = self._find(name, span)
        if whole == span:
            return part
        ends = span.start - whole.start, span.stop - whole.start
        task = self.supervisor.client.submit(_slice, part, *ends, pure=False)
        return self.supervisor.hold([task])[0]


class _Fingerprint(NamedTuple):
    """A count of rows, and two checksums of any index: of its labels, and of their order."""

    n_rows: int
    labels: int = 0
    order: int = 0

    def then(self, other: "_Fingerprint") -> "_Fingerprint":
        order = self.order + other.order + self.n_rows * other.labels
        labels = self.labels + other.labels
        return _Fingerprint(self.n_rows + other.n_rows, labels % 2**64, order % 2**64)


def _fingerprint(part: Any) -> _Fingerprint:
    if not is_pandas_dataframe(part) and not is_pandas_series(part):
        return _Fingerprint(_num_samples(part))
    hashes = get_pandas().util.hash_pandas_object(part.index).to_numpy()
    order = hashes @ np.arange(len(part), dtype="u8")
    return _Fingerprint(len(part), int(hashes.sum()), int(order))


def _check_shuffles(inputs: dict[str, Any]) -> None:
    (first, ours), *others = ((k, shuffles_of(v)) for k, v in inputs.items() if v is not None)
    for name, theirs in others:
        if theirs != ours:
            raise ValueError(
                f"{first} and {name} do not go through the same shuffle (a sort, merge or new "
                "index), so their rows may come in different orders. Pass columns of one data "
                "frame, without .values or to_dask_array, or else persist that frame first."
            )


def _check_rows(fingerprints: dict[str, _Fingerprint], first: str) -> None:
    ours = fingerprints[first]
    for name, theirs in fingerprints.items():
        if theirs.n_rows != ours.n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"{first} has {ours.n_rows} rows, but {name} has {theirs.n_rows}."
            )
        if theirs.labels == ours.labels and theirs.order != ours.order:
            raise ValueError(
                f"{name} has the index of {first} in another order, but rows are matched by "
                "position. Take both from the same data frame."
            )


def _slice(part: Any, start: int, stop: int) -> Any:
    if issparse(part):
        part = csr_array(part)
    return getattr(part, "iloc", part)[start:stop]


def _side_by_side(*blocks: Any) -> Any:
    if any(map(issparse, blocks)):
        return hstack(list(map(csr_array, blocks)), format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, blocks)) else np).concatenate(blocks, axis=1)
