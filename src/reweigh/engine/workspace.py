"""The arrays that tree growth works on.

Sums of weights are integers. They are exact, so they depend on no order of addition, and a
histogram can be updated or subtracted for ever without drift. An integer of class k stands for
`unit[k]` of weight, which lets a whole class be reweighted without touching its rows.

A *channel* is one sum. Each row adds its weight to the channel of its class, and its `extra`
amounts to all the channels after the classes'. When leaves have a least size, the last counts rows.
"""

from dataclasses import dataclass

import numpy as np

from reweigh.engine.data.binning import BinnedData
from reweigh.engine.split.criteria import SQUARED
from reweigh.runtime.intrinsics import call_back
from reweigh.runtime.jit import inline, signed
from reweigh.runtime.kernel_struct import KernelStruct

RIGHT, LEFT = 0, 1
LEFT_OUT = 2**31 - 1  # the tag of a row without weight


def _record(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


NODE = _record(
    start=np.int64,  # its rows are `members[start:stop]`
    stop=np.int64,
    n_rows=np.int64,  # on all the shards
    depth=np.int64,
    tag=np.int64,  # the larger child inherits its parent's, so only the smaller's rows change
    seed=np.int64,  # for `max_features`
    histogram=np.int64,  # its place in the pool, or NONE
    binned=np.bool_,  # whether that histogram is filled; small nodes go without
    every_column=np.bool_,  # whether `max_features` is set aside
    weight=np.float64,
    mean=np.float64,  # of its targets, for least squares
    impurity=np.float64,  # times its weight
    unsplit=np.float64,  # the cost of not splitting it
    reach=np.float64,  # at least its targets' distance from the centre
    scale=np.float64,  # of the rounding errors in its bounds
    cover=np.float64,
    column=np.int64,  # the best split, from here to `gain`; NONE if it has none
    threshold=np.float64,
    missing=np.int64,  # LEFT, RIGHT, or NONE until the split is made if the node has none
    gain=np.float64,
    left=np.int64,  # the right child is next to it; 0 for a leaf
    vote=np.int64,
)

PROGRESS = _record(
    n_active=np.int64,  # this shard's rows with weight
    n_changed=np.int64,  # rows whose change the root's histogram still lacks; NONE for all
    root_tag=np.int64,  # rises with each tree, so that older tags all mean the root
    centre=np.float64,  # the mean target
    target_unit=np.float64,  # what a target of 1 stands for
    meeting=np.int64,  # the address of the function that meets the other shards, or 0
    unfinished=np.bool_,
    n_nodes=np.int64,
    n_open=np.int64,
    # The search under way is for the two children of `parent`, or for the root.
    parent=np.int64,
    parent_histogram=np.int64,
    larger=np.int64,
    smaller=np.int64,
)


@dataclass(frozen=True, eq=False)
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
    max_features: int


@dataclass(frozen=True, eq=False)
class Rows(KernelStruct):
    """The rows' labels and weights."""

    n_classes: int
    weighed: np.ndarray  # the numbers of all the channels but the row count
    weight: np.ndarray  # (rows,) in its class's units
    label: np.ndarray  # (rows,) uint16
    tag: np.ndarray  # (rows,) int32: which node holds it; see `NODE`
    extra: np.ndarray  # (rows, channels - classes) int64
    target: np.ndarray  # (rows,) for least squares
    cover: np.ndarray  # (rows,) sample weights; empty when all are 1
    unit: np.ndarray  # (channels,)
    lightest: np.ndarray  # (classes,) at most the least weight in the class
    total: np.ndarray  # (channels,) int64
    tally: np.ndarray  # (2, 6) room for what two nodes' rows add up to; see `summary`
    active: np.ndarray  # (rows,) uint32, ascending
    members: np.ndarray  # (rows,) uint32, grouped by node and ascending within each
    changed: np.ndarray  # (rows,) uint32; doubles as room for dividing a node
    change: np.ndarray  # (rows,) int64, for each of `changed`
    codes: np.ndarray  # (rows,) uint16: room for one sparse column, made dense
    ways: np.ndarray  # uint8 room for the ways of a few rows at a split
    route: np.ndarray  # (most bins in a column,) room for each bin's way at a split


@dataclass(frozen=True, eq=False)
class TreeBuffers(KernelStruct):
    """The tree being grown."""

    nodes: np.ndarray  # (room,) NODE
    sums: np.ndarray  # (room, channels) int64
    left_sums: np.ndarray  # (room, channels) at each node's best split
    level_side: np.ndarray  # (room, levels) at a split by category: LEFT, RIGHT or NONE
    open: np.ndarray  # (room,) nodes that wait to be split
    class_weight: np.ndarray  # (room, classes) of the finished leaves; 0 for other nodes


@dataclass(frozen=True, eq=False)
class Search(KernelStruct):
    """Room for searching two nodes at once; the first axis is the node or the thread's share."""

    histograms: np.ndarray  # (pool, channels, bins) int64; the first is the root's, and is kept
    holder: np.ndarray  # (pool,) the node that has each, or NONE
    node: np.ndarray  # (2,) or NONE
    channels: np.ndarray  # (2, channels) those that are weighed, less absent classes
    n_channels: np.ndarray  # (2,)
    allowed: np.ndarray  # (2, columns)
    bound: np.ndarray  # (2, bins) at most the cost of any split in or just after the bin
    ceiling: np.ndarray  # (2,) at least the cost of the best split, and of all that tie with it
    contenders: np.ndarray  # (2, columns) each share lists its own from its first place
    cost: np.ndarray  # (2, columns) the least in each of those
    list_stop: np.ndarray  # (shares, 2 and padding) where those lists end
    share_start: np.ndarray  # (shares + 1,) columns
    left: np.ndarray  # (shares, channels and padding) int64: the sums that a sweep has passed
    after: np.ndarray  # the same, once it has passed the rows that were last priced
    listed: np.ndarray  # (shares, rows) uint32
    listed_key: np.ndarray  # (shares, rows) float64
    candidates: np.ndarray  # (shares, most bins in a column) the bins that a sweep visits
    candidate_stop: np.ndarray  # where the rows of each end in `listed`
    candidate_cost: np.ndarray  # the least in each
    wanted: np.ndarray  # (shares, most bins in a column) bool; all false between uses
    block: np.ndarray  # (shares, 4 * rows in a block) int64; see `adding`
    fours: np.ndarray  # (shares, 4 * bins in a strip) int64; all 0 between uses
    running: np.ndarray  # (shares, chunk) int64
    lanes: np.ndarray  # (shares, lanes, chunk) float64; see `corners`
    signals: np.ndarray  # see `crew`


@dataclass(frozen=True, eq=False)
class Workspace(KernelStruct):
    """All of it."""

    options: TreeOptions
    columns: BinnedData
    rows: Rows
    tree: TreeBuffers
    search: Search
    progress: np.ndarray  # (1,) PROGRESS


# What shards meet to do; see `sharding`.
ADD_TALLIES, FIND_SPLITS, ADD_LEAVES = range(3)


@inline
def meet(work: Workspace, topic: int, number: int) -> None:
    """Make this shard's part of something into the whole. Alone, it already is."""
    if work.progress[0].meeting:
        call_back(work.progress[0].meeting, topic, number)


@inline
def amount(weight: float) -> int:
    """Round a row's weight, which is in its class's units, to the integer that is summed."""
    return signed(weight + 0.5)


@inline
def members_of(work: Workspace, node: int) -> np.ndarray:
    """List a node's rows."""
    record = work.tree.nodes[node]
    return (work.rows.members if node else work.rows.active)[record.start : record.stop]


@inline
def has_channel(work: Workspace, node: int, channel: int) -> bool:
    """Say whether a node's histogram keeps a channel. That of an absent class is left as it was."""
    return work.tree.sums[node, channel] != 0 or work.options.criterion >= SQUARED


@inline
def holds(work: Workspace, node: int, row: int) -> bool:
    """Say whether a row is in a node that is being searched."""
    return max(work.rows.tag[row], work.progress[0].root_tag) == work.tree.nodes[node].tag


@inline
def value_bins(work: Workspace, column: int) -> tuple[int, int]:
    """Give the range of a column's bins, without the one for missing values."""
    columns = work.columns
    return columns.first_bin[column], columns.first_bin[column + 1] - columns.has_missing[column]
