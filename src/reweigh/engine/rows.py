"""What belongs to a node: its rows, and its channels."""

import numpy as np

from reweigh.engine.criteria import SQUARED
from reweigh.engine.jit import inline, signed
from reweigh.engine.state import Work


@inline
def amount(weight: float) -> int:
    """Round a row's weight, which is in its class's units, to the integer that is summed."""
    return signed(weight + 0.5)


@inline
def members_of(work: Work, node: int) -> np.ndarray:
    """List a node's rows."""
    record = work.tree.nodes[node]
    return (work.rows.members if node else work.rows.active)[record.start : record.stop]


@inline
def has_channel(work: Work, node: int, channel: int) -> bool:
    """Say whether a node's histogram keeps a channel. That of an absent class is left as it was."""
    return work.tree.sums[node, channel] != 0 or work.options.criterion >= SQUARED


@inline
def holds(work: Work, node: int, row: int) -> bool:
    """Say whether a row is in a node that is being searched."""
    return max(work.rows.tag[row], work.progress[0].root_tag) == work.tree.nodes[node].tag


@inline
def value_bins(work: Work, column: int) -> tuple[int, int]:
    """Give the range of a column's bins, without the one for missing values."""
    columns = work.columns
    return columns.first_bin[column], columns.first_bin[column + 1] - columns.has_missing[column]
