"""The arrays that tree growth works on, in one struct for each job.

Weights are summed as integers. Such sums are exact, so they depend on no order of addition, and a
histogram can be updated or subtracted without drift.

A *channel* is one such sum. A row adds its weight to the channel of its class, if the criterion has
classes, and its `extra` amounts to the others. If leaves have a least size, the last counts rows.
A 1 in channel k stands for `unit[k]` of weight, so a class is reweighted without touching its rows.

A struct's fields cannot be assigned, so a number that changes lives in an array of one item.
"""

from dataclasses import field
from enum import IntEnum
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from reweigh.engine.data.codes import BinnedData, Strips
from reweigh.engine.split.criteria import SQUARED
from reweigh.runtime.crew import Crew
from reweigh.runtime.intrinsics import call_back
from reweigh.runtime.jit import Array, inline, inner, signed
from reweigh.runtime.kernel_struct import KernelStruct

RIGHT, LEFT = 0, 1


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def zeros(dtype: Any, *axes: str | int) -> Any:
    """Declare an array by its type and the names of its axes, from which `allocate` makes it."""
    return field(metadata={"dtype": dtype, "shape": itemgetter(*axes)})


NODE = _record(
    start=np.int64,  # where its rows lie in the `RowPartition`
    stop=np.int64,
    n_rows=np.int64,  # on all the shards
    depth=np.int64,
    tag=np.int64,  # see `RowPartition`
    seed=np.int64,  # draws its columns, for `max_features`
    histogram=np.int64,  # its place in the `HistogramPool`, or NONE
    parent_histogram=np.int64,  # the place from which its own is found by subtraction, or NONE
    binned=np.bool_,  # whether it is searched by its histogram; a small node sorts its rows
    every_column=np.bool_,  # whether `max_features` is set aside
    weight=np.float64,
    mean=np.float64,  # of its targets, for least squares
    impurity=np.float64,  # times its weight
    unsplit=np.float64,  # the cost of not splitting it
    reach=np.float64,  # no target of its rows is further from the centre
    scale=np.float64,  # the rounding errors in its bounds are in proportion to this
    lowest=np.float64,  # the limits on its value, from monotone constraints
    highest=np.float64,
    cover=np.float64,  # the sum of its rows' sample weights
    column=np.int64,  # the best split, from here to `penalty`; NONE if it has none
    threshold=np.float64,  # NaN at a split by category
    missing=np.int64,  # LEFT or RIGHT; if it has no missing values, NONE until the split is made
    gain=np.float64,
    penalty=np.float64,  # what `level_penalty` takes from that gain where splits compete
    left=np.int64,  # its left child, which the right one follows; 0 for a leaf
    vote=np.int64,  # a leaf's heaviest class
)
Node: TypeAlias = Any  # one NODE record

BLOCK = _record(
    seat=np.int64,  # its node's place in the batch
    start=np.int64,  # among the node's rows
    stop=np.int64,
    offset=np.int64,  # its place in `RowPartition.divided`
    n_left=np.int64,  # how many of its rows go left, and how many of the blocks before it
    left_before=np.int64,
)


class TreeOptions(KernelStruct):
    """How trees are grown. Every limit is a number; a huge one is no limit."""

    criterion: int
    max_depth: int
    max_leaf_nodes: int
    best_first: bool
    min_samples_leaf: int
    min_samples_split: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    level_penalty: float  # times a node's impurity over its cover, for each level beyond two
    max_features: int
    max_bins: int  # 0 for exact splits
    monotonic: Array  # int8: 1, -1 or 0 for each column, or empty; see `split.monotone`


class WeightedRows(KernelStruct):
    """What each row adds to the channels. Only `tree.weights` changes it."""

    n_classes: int  # 0 for least squares and Hamming
    channels: Array  # those that the criterion reads: all but the row count
    sample_weight: Array  # empty when all are 1
    weight: Array = zeros(np.float64, "labelled")  # in its class's unit
    label: Array = zeros(np.uint16, "labelled")
    extra: Array = zeros(np.int64, "rows", "extra_channels")
    target: Array = zeros(np.float64, "targets")  # for least squares
    target_unit: Array = zeros(np.float64, 1)  # what a target of 1 stands for
    centre: Array = zeros(np.float64, 1)  # the mean target
    unit: Array = zeros(np.float64, "channels")
    total: Array = zeros(np.int64, "channels")
    lightest: Array = zeros(np.float64, "classes")  # no row of the class weighs less
    # The changes of weight that the root's histogram lacks. A count of NONE asks for a new one.
    n_changed: Array = zeros(np.int64, 1)
    changed: Array = zeros(np.uint32, "labelled")
    change: Array = zeros(np.int64, "labelled")


class RowPartition(KernelStruct):
    """Which rows are in which node. `indices_of` lists a node's rows, and `holds` tests one row.

    A row is in the node whose tag it has. The larger child inherits its parent's tag, so only the
    smaller one's rows are tagged anew. Tags rise from tree to tree, and old ones all mean the root.
    """

    n_active: Array = zeros(np.int64, 1)
    active: Array = zeros(np.uint32, "rows")  # the root's rows: those that have weight
    indices: Array = zeros(np.uint32, "rows")  # the other nodes' rows, ascending in each
    tag: Array = zeros(np.int32, "rows")
    root_tag: Array = zeros(np.int64, 1)
    divided: Array = zeros(np.uint32, "rows")  # scratch for making splits


class TreeBuffers(KernelStruct):
    """The tree being grown."""

    n_nodes: Array = zeros(np.int64, 1)
    nodes: Array = zeros(NODE, "nodes")
    sums: Array = zeros(np.int64, "nodes", "channels")
    left_sums: Array = zeros(np.int64, "nodes", "channels")  # at each node's best split
    level_side: Array = zeros(np.int8, "nodes", "levels")  # LEFT, RIGHT, or NONE if absent
    queue_length: Array = zeros(np.int64, 1)
    queue: Array = zeros(np.int64, "nodes")  # the nodes that wait to be split
    best_gain: Array = zeros(np.float64, "tournament")  # see `tree.growth`
    class_weight: Array = zeros(np.float64, "nodes", "classes")  # 0 but for finished leaves
    estimate: Array = zeros(np.float64, "nodes", "classes")  # those, within monotone limits
    number: Array = zeros(np.int64, "nodes")  # scratch for `renumber`


class Batch(KernelStruct):
    """The nodes that are being split together, and then their children. Each has a *seat*."""

    parents: Array = zeros(np.int64, "parents")
    bin_side: Array = zeros(np.uint8, "parents", "column_bins")
    codes: Array = zeros(np.uint16, "parents", "sparse_rows")  # in a sparse column
    visited: Array = zeros(np.bool_, "children")  # whether its rows' targets are to be read
    stats: Array = zeros(np.float64, "children", "stats")  # see `tree.node_stats`
    first_block: Array = zeros(np.int64, "child_ends")
    blocks: Array = zeros(BLOCK, "blocks")
    task_block: Array = zeros(np.int64, "blocks")
    block_stats: Array = zeros(np.float64, "blocks", "stats")


class HistogramPool(KernelStruct):
    """Histograms to lend to nodes. The first is the root's, and is kept from tree to tree."""

    histograms: Array = zeros(np.int64, "histograms", "channels", "bins")
    owner: Array = zeros(np.int64, "histograms")  # a node, or NONE


class NodeSearch(KernelStruct):
    """The search for one node's best split. It works on a copy of the node, not on the tree."""

    options: TreeOptions
    data: BinnedData
    rows: WeightedRows
    partition: RowPartition
    strips: Strips
    histograms: Array  # the pool's
    number: Array = zeros(np.int64, 1)  # the node's, or NONE if it is not to be searched
    node: Array = zeros(NODE, 1)
    sums: Array = zeros(np.int64, "channels")
    level_side: Array = zeros(np.int8, "levels")
    n_channels: Array = zeros(np.int64, 1)
    channels: Array = zeros(np.int64, "channels")  # see `channels_of`
    excluded: Array = zeros(np.bool_, "columns")  # by `max_features`
    bound: Array = zeros(np.float64, "bins")  # no split in or just after the bin costs less
    ceiling: Array = zeros(np.float64, 1)  # no split that costs more can win or tie
    cost: Array = zeros(np.float64, "columns")  # the least in each, if under the ceiling


class Boxes(KernelStruct):
    """The input and the output of `box_bounds`, for a chunk of bins.

    Line c of `low` and of `high` has the sum of the node's c-th channel left of each bin, and left
    of the next. A bin of one value cannot be split inside, so its `low` is set to its `high`.
    """

    low: Array = zeros(np.float64, "channels", "chunk")
    high: Array = zeros(np.float64, "channels", "chunk")
    edge: Array = zeros(np.float64, "chunk")  # the cost of the split just after the bin
    bound: Array = zeros(np.float64, "chunk")  # no split inside the bin costs less
    temporary: Array = zeros(np.float64, 2, "chunk")


class ThreadScratch(KernelStruct):
    """One thread's own arrays. Most carry nothing from one job to the next."""

    boxes: Boxes
    # For summing histograms.
    lanes: Array  # a histogram of a few channels, interleaved; all 0 between uses
    added: Array = zeros(np.int64, "padded_channels")  # by a list of sparse rows
    saving: Array = zeros(np.float64, "cache_line")  # the first item; see `splitter.note_saving`
    # For passes over rows.
    changed: Array = zeros(np.uint32, "row_block")
    change: Array = zeros(np.int64, "row_block")
    floats: Array = zeros(np.float64, 2, "row_block")
    by_class: Array = zeros(np.float64, "padded_channels")
    total: Array = zeros(np.int64, "padded_channels")
    # For bounding bins.
    running: Array = zeros(np.int64, "chunk")  # one channel's sum up to each bin
    # For scanning a column: the sums left of the threshold, and either side of the screened rows.
    left: Array = zeros(np.int64, "padded_channels")
    next_left: Array = zeros(np.int64, "padded_channels")
    next_right: Array = zeros(np.int64, "padded_channels")
    bins: Array = zeros(np.uint32, "column_bins")  # to visit, in order
    bin_key: Array = zeros(np.float64, "column_bins")  # gives that order to levels
    bin_cost: Array = zeros(np.float64, "column_bins")  # the least in each
    bin_stop: Array = zeros(np.int64, "column_bins")  # where its rows end in `sorted_rows`
    wanted: Array = zeros(np.bool_, "column_bins")  # by code; all False between uses
    sorted_rows: Array = zeros(np.uint32, "padded_rows")
    sorted_values: Array = zeros(np.float64, "padded_rows")
    sorting: Array = zeros(np.float64, 4, "ranked")  # see `sort_by_key`


class Splitter(KernelStruct):
    """The searches of a batch: of pairs of siblings, side by side, or of the root alone."""

    crew: Crew
    scratch: tuple[ThreadScratch, ...]
    searches: tuple[NodeSearch, ...]
    section_start: Array  # the first column of each section, and then the number of columns
    row_start: Array = zeros(np.int64, "child_ends")  # see `split.histogram`
    saving: Array = zeros(np.float64, 1)  # see `splitter.note_saving`
    spares: Array = zeros(np.int64, "spares", "channels", "bins")


class Workspace(KernelStruct):
    """Everything that tree growth works with."""

    options: TreeOptions
    data: BinnedData
    rows: WeightedRows
    partition: RowPartition
    crew: Crew
    scratch: tuple[ThreadScratch, ...]  # for each thread
    tree: TreeBuffers
    batch: Batch
    pool: HistogramPool
    splitter: Splitter
    # The address that `sync` calls, which is 0 on one machine, and whether that call failed.
    callback: Array = zeros(np.int64, 2)


Topic = IntEnum("Topic", "STATS ROOT HISTOGRAMS SPLITS LEAVES")  # what a `sync` combines


class SyncFailed(Exception):
    """Takes a shard out of compiled code, so that it can raise the error that `sync` met."""


@inner
def sync(work: Workspace, topic: int, count: int) -> None:
    """Combine this shard's results with the other shards', if any; see `shard`."""
    if is_shard(work):
        call_back(work.callback[0], topic, count)
        if work.callback[1]:
            raise SyncFailed


@inline
def is_shard(work: Workspace) -> bool:
    """Say whether other shards have rows too."""
    return work.callback[0] != 0


@inline
def amount(weight: float) -> int:
    """Round a row's weight, which is in its class's unit, to the integer that is summed."""
    return signed(weight + 0.5)


@inline
def add_row(rows: WeightedRows, row: int, sums: Array) -> None:
    """Add a row to a sum for each channel."""
    if rows.n_classes:
        sums[rows.label[row]] += amount(rows.weight[row])
    for e in range(rows.extra.shape[1]):
        sums[rows.n_classes + e] += rows.extra[row, e]


@inline
def indices_of(partition: RowPartition, node: Node) -> Array:
    """List a node's rows."""
    return (partition.indices if node.depth else partition.active)[node.start : node.stop]


@inline
def holds(search: NodeSearch, row: int) -> bool:
    """Say whether a row is in the node."""
    return max(search.partition.tag[row], search.partition.root_tag[0]) == search.node[0].tag


@inline
def has_channel(options: TreeOptions, sums: Array, channel: int) -> bool:
    """Say whether a node with these sums uses a channel. Those of absent classes go stale."""
    return sums[channel] != 0 or options.criterion >= SQUARED


@inline
def channels_of(search: NodeSearch) -> Array:
    """List the channels that the criterion reads, less those of classes that the node lacks."""
    return search.channels[: search.n_channels[0]]


@inline
def histogram_of(search: NodeSearch) -> Array:
    """Give the node's histogram, of shape (channels, bins)."""
    return search.histograms[search.node[0].histogram]


@inline
def has_rows(search: NodeSearch, b: int) -> bool:
    """Say whether the node has rows in a bin."""
    found = False
    for k in channels_of(search):
        found |= histogram_of(search)[k, b] != 0
    return found
