"""Allocating the workspace: how long each of its axes is."""

import math
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from reweigh.engine.data.codes import SUMS_IN_STRIP, BinnedData, cut_strips
from reweigh.engine.data.sorting import MOST_RANKED
from reweigh.engine.split.criteria import SQUARED
from reweigh.engine.split.prune import CHUNK
from reweigh.engine.tree.node_stats import N_STATS
from reweigh.engine.workspace import (
    Batch,
    Boxes,
    HistogramPool,
    NodeSearch,
    RowPartition,
    Splitter,
    ThreadScratch,
    TreeBuffers,
    TreeOptions,
    WeightedRows,
    Workspace,
)
from reweigh.runtime.crew import CACHE_LINE, ROW_BLOCK, Crew
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.simd import WIDTH, aligned_empty

_CELLS_PER_THREAD = 12_000  # that could be visited in the time that one more thread costs a tree
_POOL_BYTES = 1 << 27
_BINS_PER_SECTION = 4096
_MOST_PARENTS = 32
_PARENTS_ON_SHARDS = 16  # the same on each, whatever its threads

Struct = TypeVar("Struct", bound=KernelStruct)
Sizes = dict[str | int, int]
State = tuple[WeightedRows, RowPartition, Crew, TreeBuffers]  # what does not depend on the bins


def measure(
    options: TreeOptions, data: BinnedData, n_channels: int, n_threads: int, n_shards: int
) -> Sizes:
    """Give the length of each axis that the workspace names."""
    n_rows, n_columns, n_bins = data.matrix.n_rows, data.matrix.n_columns, len(data.bin_top)
    n_classes = n_channels - (options.min_samples_leaf > 1) if options.criterion < SQUARED else 0
    most_bins = int(np.diff(data.first_bin).max())
    # With n threads a tree takes `n_visits / n + n * _CELLS_PER_THREAD`: least at this n.
    n_visits = int(data.bin_start[-1]) * min(options.max_depth, 4)
    n_threads = max(1, min(n_threads, math.isqrt(n_visits // _CELLS_PER_THREAD)))
    level_bins = data.categorical[data.bin_column] & ~np.isnan(data.bin_top)
    # A wide table's nodes mostly sort their few rows, and need no histogram.
    n_bytes = max(_POOL_BYTES >> 4, 4 * n_rows * n_columns)
    n_bytes = _POOL_BYTES if data.matrix.sparse or n_shards > 1 else min(n_bytes, _POOL_BYTES)
    affordable = max(2, n_bytes // (8 * n_channels * n_bins))
    widest = 2 ** min(options.max_depth - 1, 30)  # the most nodes that are searched at one depth
    # One thread does best with one parent at a time, whose rows and histogram are in its cache.
    n_parents = _PARENTS_ON_SHARDS if n_shards > 1 else 1 if n_threads == 1 else 2 * n_threads
    n_parents = 1 if options.best_first else min(n_parents, widest, affordable // 2, _MOST_PARENTS)
    n_searches = min(2 * n_parents, widest)
    useful = options.max_leaf_nodes if options.best_first else n_parents * options.max_depth
    return {
        **{n: n for n in (1, 2, 4)},
        "rows": n_rows,
        "padded_rows": n_rows + WIDTH,  # a SIMD vector may start at the last item
        "labelled": n_rows * (n_classes > 0),
        "targets": n_rows * (options.criterion == SQUARED),
        "sparse_rows": n_rows * data.matrix.sparse,
        "row_block": ROW_BLOCK,
        "ranked": MOST_RANKED,
        "classes": n_classes,
        "channels": n_channels,
        "extra_channels": n_channels - n_classes,
        "padded_channels": n_channels + CACHE_LINE,  # keeps two threads' arrays apart
        "columns": n_columns,
        "levels": int(data.bin_top[level_bins].max(initial=-1)) + 1,
        "bins": n_bins,
        "column_bins": most_bins + WIDTH,
        "chunk": (CHUNK + most_bins + 8) // 8 * 8,
        "nodes": 256,  # a power of two, doubled whenever a tree needs more
        "tournament": 512,  # twice that
        "stats": N_STATS,
        "parents": n_parents,
        "children": 2 * n_parents,
        "child_ends": 2 * n_parents + 1,
        "blocks": n_rows // ROW_BLOCK + 2 * n_parents,
        "searches": n_searches,
        "histograms": 1 + max(n_searches, min(useful, widest, affordable, 64)),
        "spares": min(n_threads - 1, affordable // 2),
        "cache_line": CACHE_LINE,
        "threads": n_threads,
        "sections": min(n_columns, n_threads * (1 + n_bins // (n_threads * _BINS_PER_SECTION))),
    }


def allocate(struct: type[Struct], sizes: Sizes, *given: Any) -> Struct:
    """Make a struct from its first fields, and from zeros for the arrays that it declares."""
    declared = (field.metadata for field in fields(struct)[len(given) :])
    return struct(*given, *(np.zeros(array["shape"](sizes), array["dtype"]) for array in declared))


def new_state(options: TreeOptions, sample_weight: np.ndarray, sizes: Sizes) -> State:
    """Allocate the parts of a workspace that do not depend on the bins."""
    channels = np.arange(sizes["channels"] - (options.min_samples_leaf > 1))
    rows = allocate(WeightedRows, sizes, sizes["classes"], channels, sample_weight)
    rows.extra[:, len(channels) - rows.n_classes :] = 1  # the row count, if there is one
    crew = Crew.of(sizes["threads"])
    return rows, allocate(RowPartition, sizes), crew, allocate(TreeBuffers, sizes)


def new_workspace(options: TreeOptions, data: BinnedData, sizes: Sizes, state: State) -> Workspace:
    """Allocate the rest of what a fit needs."""
    rows, partition, crew, tree = state
    pool, batch = allocate(HistogramPool, sizes), allocate(Batch, sizes)
    strips = cut_strips(data, sizes["classes"], sizes["channels"], crew)
    n_lanes = min(sizes["bins"] << strips.shift, SUMS_IN_STRIP) if strips.shift else 0
    scratch = tuple(new_scratch(sizes, n_lanes) for _ in range(crew.size))
    shared = options, data, rows, partition
    searches = tuple(
        allocate(NodeSearch, sizes, *shared, strips, pool.histograms)
        for _ in range(sizes["searches"])
    )
    ends = np.arange(sizes["sections"] + 1) * (sizes["bins"] / sizes["sections"])
    section_start = ((data.first_bin[:-1] + data.first_bin[1:]) / 2).searchsorted(ends)
    splitter = allocate(Splitter, sizes, crew, scratch, searches, section_start)
    return allocate(Workspace, sizes, *shared, crew, scratch, tree, batch, pool, splitter)


def new_scratch(sizes: Sizes, n_lanes: int) -> ThreadScratch:
    """Allocate one thread's own arrays."""
    lanes = aligned_empty(np.int64, 1, width=n_lanes).ravel()
    lanes.fill(0)
    return allocate(ThreadScratch, sizes, allocate(Boxes, sizes), lanes)
