"""Allocating the workspace: how long each of its axes is."""

from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from reweigh.engine.data.binning import BinnedData
from reweigh.engine.data.sorting import MOST_RANKED
from reweigh.engine.split.histogram import BLOCK, SUMS_IN_CACHE
from reweigh.engine.split.parallel import CACHE_LINE, N_SHARED_SIGNALS
from reweigh.engine.split.prune import CHUNK
from reweigh.engine.tree.node_stats import N_STATS
from reweigh.engine.workspace import (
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
from reweigh.runtime.kernel_struct import KernelStruct
from reweigh.runtime.simd import WIDTH, aligned_empty

_CELLS_PER_THREAD = 20_000  # a thread with less to do only gets in the way
_POOL_BYTES = 1 << 27

Struct = TypeVar("Struct", bound=KernelStruct)
Sizes = dict[str | int, int]


def measure(
    options: TreeOptions, data: BinnedData, n_classes: int, n_channels: int, n_threads: int
) -> Sizes:
    """Give the length of each axis that the workspace names."""
    n_rows, n_columns, n_bins = data.matrix.n_rows, data.matrix.n_columns, len(data.bin_top)
    most_bins = int(np.diff(data.first_bin).max())
    n_sections = max(1, min(n_threads, n_columns, len(data.order) // _CELLS_PER_THREAD))
    level_bins = data.categorical[data.bin_column] & ~np.isnan(data.bin_top)
    useful = options.max_leaf_nodes if options.best_first else options.max_depth
    affordable = max(2, _POOL_BYTES // (8 * n_channels * n_bins))
    return {
        **{n: n for n in (1, 2, 4)},
        "rows": n_rows,
        "padded_rows": n_rows + WIDTH,  # a SIMD vector may start at the last item
        "batch": 256,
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
        "histograms": 1 + (0 if options.max_depth == 1 else min(useful, affordable, 64)),
        "sections": n_sections,
        "cache_line": CACHE_LINE,
        "signals": (N_SHARED_SIGNALS + n_sections) * CACHE_LINE,
    }


def allocate(struct: type[Struct], sizes: Sizes, *given: Any) -> Struct:
    """Make a struct from its first fields, and from zeros for the arrays that it declares."""
    declared = (field.metadata for field in fields(struct)[len(given) :])
    return struct(*given, *(np.zeros(array["shape"](sizes), array["dtype"]) for array in declared))


def new_workspace(
    options: TreeOptions, data: BinnedData, sample_weight: np.ndarray, sizes: Sizes
) -> Workspace:
    """Allocate all that the leader needs."""
    channels = np.arange(sizes["channels"] - (options.min_samples_leaf > 1))
    rows = allocate(WeightedRows, sizes, sizes["classes"], channels, sample_weight)
    rows.extra[:, len(channels) - rows.n_classes :] = 1  # the row count, if there is one
    partition, pool = allocate(RowPartition, sizes), allocate(HistogramPool, sizes)
    # Each cell is summed and each bin is bounded, so sections get equal parts of both.
    load = data.bin_start[data.first_bin] + 50 * data.first_bin
    ends = np.arange(sizes["sections"] + 1) * (load[-1] / sizes["sections"])
    section_start = ((load[:-1] + load[1:]) / 2).searchsorted(ends)
    shared = options, data, rows, partition
    left = allocate(NodeSearch, sizes, *shared, pool.histograms, section_start)
    right = allocate(NodeSearch, sizes, *shared, pool.histograms, section_start)
    tree, splitter = allocate(TreeBuffers, sizes), allocate(Splitter, sizes, left, right)
    return allocate(Workspace, sizes, *shared, tree, pool, splitter, new_scratch(sizes))


def new_scratch(sizes: Sizes) -> ThreadScratch:
    """Allocate one thread's own arrays."""
    # Summing four channels at a time pays only if a row adds to most of them.
    by_fours = sizes["classes"] < min(sizes["channels"], 4)
    strip_bins = min(sizes["bins"], SUMS_IN_CACHE // 4 + sizes["column_bins"])
    block = aligned_empty(np.int64, 4 * BLOCK // WIDTH).ravel()
    fours = aligned_empty(np.int64, (1 + 4 * strip_bins // WIDTH) * by_fours).ravel()
    fours.fill(0)
    return allocate(ThreadScratch, sizes, allocate(Boxes, sizes), block, fours)
