"""Finding a node's exact split when its rows are on several shards.

No shard can walk through a bin, since it has only some of the rows. So each bin that may hold the
best split is cut into sub-bins, whose sums the shards add up, until every such bin has one value.
The ordinary search then needs no rows.
"""

import numpy as np

from reweigh.engine.allocate import Sizes, allocate, measure, new_scratch
from reweigh.engine.arrays import copy, fill
from reweigh.engine.constants import NONE
from reweigh.engine.data.binning import BinnedData, BinRanges, SortedColumns, code_cells
from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.distributed import sub_bins
from reweigh.engine.distributed.sub_bins import LOW, PLACE, SIZE, SOURCE, SUMS, TOP, WHOLE, SubBins
from reweigh.engine.split.splitter import bound_columns, choose, prepare, scan_columns
from reweigh.engine.workspace import (
    NodeSearch,
    ThreadScratch,
    TreeBuffers,
    has_channel,
    has_rows,
    histogram_of,
)
from reweigh.runtime.jit import kernel

# Bins are cut into about as many parts as take half the bytes of a histogram.
_BINS_PER_PART, _FEWEST_PARTS, _MOST_PARTS = 8, 16, 256
_MOST_BINS_AT_ONCE = 4096


class BinRefiner:
    """Runs the ordinary search on sub-bins, in a `NodeSearch` of its own that is like `local`."""

    def __init__(self, local: NodeSearch, sizes: Sizes, ranges: BinRanges) -> None:
        self._local, self._sizes = local, sizes
        self._whole = SubBins(
            np.empty((SUMS, sizes["bins"]), np.int64), np.array([ranges.low, ranges.top])
        )
        integers = self._whole.integers
        integers[SOURCE], integers[PLACE], integers[SIZE] = (
            np.arange(sizes["bins"]),
            WHOLE,
            ranges.sizes,
        )
        self._allocate(sizes["bins"])

    def begin(self, search: NodeSearch) -> tuple[SubBins, SubBins]:
        """Divide the bins of a node that has just been bounded, as `try_to_settle` does."""
        return self._divide(search, self._whole)

    def try_to_settle(
        self, tree: TreeBuffers, node: int, bins: SubBins
    ) -> tuple[SubBins, SubBins] | None:
        """Record the node's best split in the tree, if the bins are fine enough.

        If not, give the bins to keep, with those that are ruled out merged, and the bins to cut.
        """
        if bins.ends.shape[1] > self._out.ends.shape[1]:
            self._allocate(2 * bins.ends.shape[1])
        search = self._search
        _load(search.data, search.histograms[0], self._local.data.bin_column, *bins)
        if _settle(search, self._scratch, tree, node, bins.ends.shape[1]):
            return None
        return self._divide(search, bins)

    def _divide(self, search: NodeSearch, bins: SubBins) -> tuple[SubBins, SubBins]:
        integers, ends = self._out.first(_condense(search, *bins, *self._out))
        (multivalued,) = (ends[LOW] < ends[TOP]).nonzero()
        likeliest = search.bound[multivalued].argsort(kind="stable")[:_MOST_BINS_AT_ONCE]
        chosen = np.zeros(ends.shape[1], bool)
        chosen[multivalued[likeliest]] = True
        to_keep, to_cut = (
            SubBins(integers.compress(which, 1), ends.compress(which, 1))
            for which in (~chosen, chosen)
        )
        return to_keep, to_cut

    def cut(self, search: NodeSearch, bins: SubBins) -> SubBins:
        """Sum this shard's rows of a node in the parts of some bins."""
        affordable = self._sizes["bins"] // _BINS_PER_PART // bins.ends.shape[1]
        n_parts = min(max(affordable, _FEWEST_PARTS), _MOST_PARTS)
        return sub_bins.cut(search, bins, n_parts, self._sizes["threads"])

    def _allocate(self, n_bins: int) -> None:
        local, n_channels, n_columns = self._local, self._sizes["channels"], self._sizes["columns"]
        counts = np.ones(n_columns, np.int64)
        counts[0] += n_bins - n_columns  # any one column may have nearly all of them
        ranges = BinRanges(counts, np.zeros(n_bins, np.int64), np.zeros(n_bins), np.zeros(n_bins))
        matrix, no_rows = InputMatrix.of(np.empty((0, n_columns))), np.empty(0, np.uint32)
        data = code_cells(
            SortedColumns(matrix, no_rows, no_rows), ranges, local.data.categorical, 1
        )
        sizes = measure(local.options, data, local.rows.n_classes, n_channels, 1, 1)
        sizes["levels"] = self._sizes["levels"]
        histograms = np.empty((1, n_channels, n_bins), np.int64)
        given = local.options, data, local.rows, local.partition, local.strips, histograms
        self._search, self._scratch = allocate(NodeSearch, sizes, *given), new_scratch(sizes, 0)
        self._out = SubBins.empty(n_channels, n_bins)


@kernel
def _load(
    data: BinnedData,
    histogram: np.ndarray,
    source_column: np.ndarray,
    integers: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Make sub-bins the bins of `data`, and their sums its histogram."""
    n_bins = ends.shape[1]
    for k in range(len(histogram)):
        copy(integers[SUMS + k], histogram[k, :n_bins])
    for b in range(n_bins):
        data.bin_top[b], data.bin_multivalued[b] = ends[TOP, b], ends[LOW, b] < ends[TOP, b]
    for b in range(n_bins):
        data.bin_column[b] = column = source_column[integers[SOURCE, b]]
        data.bin_opens[b], data.first_bin[column + 1] = 0, b + 1
    for column in range(len(data.categorical)):
        data.bin_opens[data.first_bin[column]] = 1
        data.has_missing[column] = np.isnan(ends[TOP, data.first_bin[column + 1] - 1])


@kernel
def _settle(
    search: NodeSearch, scratch: ThreadScratch, tree: TreeBuffers, node: int, n_bins: int
) -> bool:
    """Choose the node's split, unless a bin of several values may hold it. Say which."""
    multivalued = search.data.bin_multivalued[:n_bins]
    prepare(search, tree, node, True)
    search.node[0].histogram = 0  # this search has only one
    bound_columns(search, scratch, 0, len(search.cost))
    for b in range(n_bins):
        if search.bound[b] <= search.ceiling[0] and multivalued[b] and has_rows(search, b):
            return False
    fill(multivalued, False)
    scan_columns(search, scratch, 0, len(search.cost))
    choose(search, scratch, tree)
    return True


@kernel
def _condense(
    search: NodeSearch,
    integers: np.ndarray,
    ends: np.ndarray,
    out: np.ndarray,
    out_ends: np.ndarray,
) -> int:
    """Drop the empty bins, merge each run that is ruled out, and count what is left.

    Bounds move with their bins. Of a run, only the least value is kept, since the best threshold
    may lie just below it. That value is then one of the node's own: a bin of several values next
    to the best threshold is never ruled out.
    """
    bound, histogram, at, run_column = search.bound, histogram_of(search), -1, NONE
    for b in range(ends.shape[1]):
        stays = bound[b] <= search.ceiling[0] or np.isnan(ends[TOP, b])
        if stays or search.data.bin_column[b] != run_column:
            if not has_rows(search, b):
                continue
            at, run_column = at + 1, NONE if stays else search.data.bin_column[b]
            for line in range(len(out)):
                out[line, at] = integers[line, b] if line < SUMS else 0
            out_ends[LOW, at], out_ends[TOP, at] = ends[LOW, b], ends[TOP if stays else LOW, b]
            bound[at] = bound[b]
        for k in range(len(histogram)):
            if has_channel(search.options, search.sums, k):
                out[SUMS + k, at] += histogram[k, b]
    return at + 1
