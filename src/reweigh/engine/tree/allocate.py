"""Allocating the arrays that tree growth works on."""

import numpy as np

from reweigh.engine.data.binning import BinnedData
from reweigh.engine.split import parallel
from reweigh.engine.split.box_bounds import LOW
from reweigh.engine.split.histogram import BLOCK, SUMS_IN_CACHE
from reweigh.engine.split.prune import CHUNK
from reweigh.engine.workspace import NODE, Rows, Search, TreeBuffers, TreeOptions
from reweigh.runtime.simd import WIDTH, aligned_empty

_CELLS_PER_THREAD = 20_000  # a thread with less to do only gets in the way
_POOL_BYTES = 1 << 27


def new_rows(
    columns: BinnedData, n_classes: int, n_weighed: int, n_channels: int, cover: np.ndarray | None
) -> Rows:
    """Make room for the rows' weights."""
    n_rows = columns.matrix.n_rows
    return Rows(
        n_classes=n_classes,
        weighed=np.arange(n_weighed),
        weight=np.empty(n_rows),
        label=np.empty(n_rows, np.uint16),
        tag=np.empty(n_rows, np.int32),
        extra=np.ones((n_rows, n_channels - n_classes), np.int64),
        target=np.empty(n_rows),
        cover=np.empty(0) if cover is None else np.ascontiguousarray(cover),
        unit=np.empty(n_channels),
        lightest=np.empty(n_classes),
        total=np.empty(n_channels, np.int64),
        tally=np.empty((2, 6)),
        active=np.empty(n_rows, np.uint32),
        members=np.empty(n_rows, np.uint32),
        changed=np.empty(n_rows, np.uint32),
        change=np.empty(n_rows, np.int64),
        codes=np.empty(n_rows, np.uint16),
        ways=np.empty(256, np.uint8),
        route=np.empty(np.diff(columns.first_bin).max() + 1, np.uint8),
    )


def new_sapling(room: int, n_classes: int, n_channels: int, n_levels: int) -> TreeBuffers:
    """Make room for a tree of `room` nodes."""
    return TreeBuffers(
        nodes=np.zeros(room, NODE),
        sums=np.empty((room, n_channels), np.int64),
        left_sums=np.empty((room, n_channels), np.int64),
        level_side=np.empty((room, n_levels), np.int8),
        open=np.empty(room, np.int64),
        class_weight=np.empty((room, n_classes)),
    )


def new_pool(columns: BinnedData, options: TreeOptions, n_channels: int) -> np.ndarray:
    """Make room for as many histograms as a tree can use, within reason."""
    wanted = options.max_leaf_nodes if options.best_first else options.max_depth
    affordable = max(2, _POOL_BYTES // (8 * n_channels * len(columns.bin_top)))
    n_histograms = 1 + (0 if options.max_depth == 1 else min(wanted, affordable, 64))
    return np.zeros((n_histograms, n_channels, len(columns.bin_top)), np.int64)


def new_search(
    columns: BinnedData, histograms: np.ndarray, n_threads: int, by_fours: bool = False
) -> Search:
    """Make room for searching a pool of histograms, and share the columns among threads.

    `by_fours` is whether a row adds to so many of the channels that they are summed four at a time.
    """
    n_histograms, n_channels, n_bins = histograms.shape
    n_rows, n_columns = columns.matrix.n_rows, columns.matrix.n_columns
    most_bins = int(np.diff(columns.first_bin).max())
    n_shares = max(1, min(n_threads, n_columns, len(columns.order) // _CELLS_PER_THREAD))
    # Each cell is summed and each bin is scanned; shares get equal parts of both.
    load = columns.bin_start[columns.first_bin] + 50 * columns.first_bin
    share_start = np.searchsorted(
        (load[:-1] + load[1:]) / 2, np.linspace(0, load[-1], n_shares + 1)
    )
    chunk = (CHUNK + most_bins + 8) // 8 * 8
    longest_list = max(n_rows, most_bins) + WIDTH
    strip_blocks = 1 + 4 * min(n_bins, SUMS_IN_CACHE // 4 + most_bins) // WIDTH
    fours = aligned_empty(np.int64, n_shares, strip_blocks * by_fours).reshape(n_shares, -1)
    fours.fill(0)
    return Search(
        histograms=histograms,
        holder=np.empty(n_histograms, np.int64),
        node=np.empty(2, np.int64),
        channels=np.empty((2, n_channels), np.int64),
        n_channels=np.empty(2, np.int64),
        allowed=np.ones((2, n_columns), bool),
        bound=np.empty((2, n_bins)),
        ceiling=np.empty(2),
        contenders=np.empty((2, n_columns), np.int64),
        list_stop=np.empty((n_shares, parallel.SPACING), np.int64),
        cost=np.empty((2, n_columns)),
        share_start=share_start,
        left=np.empty((n_shares, n_channels + parallel.SPACING), np.int64),
        after=np.empty((n_shares, n_channels + parallel.SPACING), np.int64),
        listed=np.empty((n_shares, longest_list), np.uint32),
        listed_key=np.empty((n_shares, longest_list)),
        candidates=np.empty((n_shares, most_bins + 64), np.int64),
        candidate_stop=np.empty((n_shares, most_bins + 64), np.int64),
        candidate_cost=np.empty((n_shares, most_bins + 64)),
        wanted=np.zeros((n_shares, most_bins + 64), bool),
        block=aligned_empty(np.int64, n_shares, 4 * BLOCK // WIDTH).reshape(n_shares, -1),
        fours=fours,
        running=np.empty((n_shares, chunk + n_channels), np.int64),
        lanes=np.empty((n_shares, LOW + 2 * n_channels, chunk)),
        signals=np.zeros((parallel.N_SHARED_SIGNALS + n_shares) * parallel.SPACING, np.int64),
    )
