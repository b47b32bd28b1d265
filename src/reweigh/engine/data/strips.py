"""A dense table's codes by row, in the form in which histograms are summed fastest.

Each instruction in the innermost loop costs a tenth of its time, so a cell holds the very place to
add to. For that to fit in 16 bits, and the sums in the cache, the columns are taken in *strips*.
"""

from dataclasses import dataclass

import numpy as np

from reweigh.engine.data.binning import BinnedData
from reweigh.runtime.crew import Crew, block_of, count_row_blocks, shared
from reweigh.runtime.jit import hot, kernel
from reweigh.runtime.kernel_struct import KernelStruct

SUMS_IN_STRIP = 1 << 16


@dataclass(frozen=True, eq=False)
class Strips(KernelStruct):
    """Where each cell's bin lies in its strip. Each bin takes `1 << shift` places."""

    shift: int  # 1 or 2 where two or four channels are summed side by side, in *lanes*
    start: np.ndarray  # the first column of each strip, and then the number of columns
    places: np.ndarray  # (rows, columns) uint16


def cut_strips(data: BinnedData, n_classes: int, n_channels: int, crew: Crew) -> Strips:
    """Lay out a table for these channels. A sparse one needs nothing."""
    first_bin, most_bins = data.first_bin, int(np.diff(data.first_bin).max())
    shift = 1 if n_channels == 2 else 2
    # Lanes pay only if a row adds to most of the channels.
    has_lanes = n_classes == 0 or 1 < n_classes < n_channels <= 4
    shift *= has_lanes and most_bins << shift <= SUMS_IN_STRIP and not data.matrix.sparse
    most = SUMS_IN_STRIP // (1 << shift if shift else n_channels)
    most = min(most, first_bin[-1] // (1 + first_bin[-1] // (most + 1)) + most_bins)  # equal strips
    start = [0]
    while start[-1] < data.matrix.n_columns:
        end = first_bin.searchsorted(first_bin[start[-1]] + most, "right") - 1
        start.append(max(end, start[-1] + 1))
    strips = Strips(shift, np.array(start), np.empty(data.column_codes.shape[::-1], np.uint16))
    crew.run(_fill_places, crew, data, strips)
    return strips


@kernel
def _fill_places(crew: Crew, data: BinnedData, strips: Strips) -> None:
    _transpose_block(crew, count_row_blocks(len(strips.places)), data, strips)


@shared
@hot
def _transpose_block(task: int, thread: int, data: BinnedData, strips: Strips) -> None:
    """Take a few rows at a time, so that they stay in the cache."""
    start, stop = block_of(task, len(strips.places))
    for begin in range(start, stop, 128):
        for strip in range(len(strips.start) - 1):
            first = data.first_bin[strips.start[strip]]
            for column in range(strips.start[strip], strips.start[strip + 1]):
                codes, offset = data.column_codes[column], data.first_bin[column] - first
                for row in range(begin, min(begin + 128, stop)):
                    strips.places[row, column] = (offset + codes[row]) << strips.shift
