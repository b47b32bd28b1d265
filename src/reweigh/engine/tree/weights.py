"""Setting and updating the rows' weights, which always sum to about 1.

There is a `set_` function for each kind of criterion: classes, least squares and Hamming.
"""

import numpy as np

from reweigh.engine.arrays import fill
from reweigh.engine.constants import FLOOR, NONE
from reweigh.engine.split.criteria import ABOVE, BELOW, WEIGHT
from reweigh.engine.workspace import (
    RowPartition,
    TreeBuffers,
    WeightedRows,
    Workspace,
    amount,
    indices_of,
)
from reweigh.runtime.intrinsics import AHEAD, bits_of, from_bits, prefetch
from reweigh.runtime.jit import inline, kernel, relaxed_kernel

# A unit is reset if it gets so coarse that sums lose digits, or so fine that they could overflow.
_FRESH_UNIT, _COARSEST_UNIT, _LARGEST_SUM = 2.0**-60, 2.0**-57, 2.0**62
_LEFT_OUT = 2**31 - 1  # the tag of a row without weight


@kernel
def set_classes(
    rows: WeightedRows,
    partition: RowPartition,
    labels: np.ndarray,
    weight: np.ndarray,
    total: float,
) -> None:
    """Start from the weights `weight / total`; rows of weight 0 are left out."""
    _restart(rows, partition, weight)
    for row in range(len(weight)):
        rows.weight[row] = _units(weight[row], total)
    for row in range(len(weight)):
        rows.label[row] = labels[row]
    for row in partition.active[: partition.n_active[0]]:
        own, label = rows.weight[row], rows.label[row]
        rows.total[label] += amount(own)
        if own < rows.lightest[label]:
            rows.lightest[label] = own


@kernel
def largest_target(target: np.ndarray, weight: np.ndarray) -> float:
    """Give the greatest magnitude among the targets that have weight."""
    largest = 0
    for row in range(len(weight)):  # the loop compares integers, to be vectorised
        largest = max(largest, bits_of(abs(target[row])) if weight[row] else 0)
    return from_bits(largest)


@relaxed_kernel
def total_magnitude(values: np.ndarray) -> float:
    """Add up absolute values."""
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i])
    return total


@relaxed_kernel
def deviations(
    target: np.ndarray, weight: np.ndarray, total: float, unit: float, centre: float
) -> tuple[float, float]:
    """Average the distance of `target / unit` from a centre, with its sign and without."""
    mean = spread = 0.0
    for row in range(len(weight)):
        share = max(weight[row] * (1 / total), FLOOR)
        part = share * (target[row] * (1 / unit) - centre) if weight[row] else 0.0
        mean, spread = mean + part, spread + abs(part)
    return mean, spread


@kernel
def set_targets(
    rows: WeightedRows,
    partition: RowPartition,
    target: np.ndarray,
    weight: np.ndarray,
    total: float,
    unit: float,
    centre: float,
    spread: float,
) -> None:
    """Start from weighted targets, which in the given unit have this mean and mean deviation."""
    _restart(rows, partition, weight)
    rows.target_unit[0], rows.centre[0] = unit, centre
    rows.unit[BELOW] = rows.unit[ABOVE] = _FRESH_UNIT * spread
    # Short loops, each over few arrays, are vectorised.
    all_weight = both = above = 0
    for row in range(len(weight)):
        rows.target[row] = target[row] * (1 / unit) if weight[row] else 0.0
    for row in range(len(weight)):
        rows.extra[row, 0] = units = amount(_units(weight[row], total))
        all_weight += units
    for row in range(len(weight)):
        share, deviation = _units(weight[row], total), rows.target[row] - centre
        own = max(share * abs(deviation) * (1 / spread), 1.0) if share else 0.0
        rows.weight[row] = own
        both, above = both + amount(own), above + (amount(own) if deviation > 0 else 0)
    for row in range(len(weight)):
        rows.label[row] = rows.target[row] > centre
    rows.total[BELOW], rows.total[ABOVE], rows.total[WEIGHT] = both - above, above, all_weight


@kernel
def set_cells(rows: WeightedRows, partition: RowPartition, cells: np.ndarray, total: float) -> None:
    """Start from a weight for each label and row, negative where the row lacks the label."""
    _restart(rows, partition, cells[0])
    for row in range(cells.shape[1]):
        rows.weight[row], rows.label[row] = 0.0, 0
    for start in range(0, cells.shape[1], 1024):  # a block of `extra` stays in the cache
        for k in range(len(cells)):
            lead = 0
            for row in range(start, min(start + 1024, cells.shape[1])):
                cell = _units(abs(cells[k, row]), total)
                rows.extra[row, k] = part = amount(cell) if cells[k, row] > 0 else -amount(cell)
                rows.weight[row] += cell
                lead += part
            rows.total[1 + k] += lead
    all_weight = 0
    for row in range(cells.shape[1]):
        all_weight += amount(rows.weight[row])
    rows.total[0] = all_weight


@inline
def _units(weight: float, total: float) -> float:
    return max(weight * (1 / total), FLOOR) * (1 / _FRESH_UNIT) if weight > 0 else 0.0


@inline
def _restart(rows: WeightedRows, partition: RowPartition, weight: np.ndarray) -> None:
    """Forget all the weights, and note which rows will have one."""
    n_active = 0
    for row in range(len(weight)):
        n_active += weight[row] != 0
    if not n_active == partition.n_active[0] == len(weight):
        at = 0
        for row in range(len(weight)):
            partition.tag[row], partition.active[at] = 0 if weight[row] else _LEFT_OUT, row
            at += weight[row] != 0
    for k in range(len(rows.total)):
        rows.unit[k], rows.total[k] = _FRESH_UNIT, 0 if k < len(rows.channels) else n_active
    fill(rows.lightest, np.inf)
    partition.n_active[0], rows.n_changed[0], rows.target_unit[0] = n_active, NONE, 1.0


@kernel
def scale_weights(work: Workspace, factor: np.ndarray) -> None:
    """Multiply each row's weight by `factor[leaf, class]` of the last tree, and renormalise.

    Each class's commonest factor goes into its unit. Only rows with another factor are touched,
    and their changes are listed for the root's histogram. `factor` is overwritten.
    """
    rows, tree, total = work.rows, work.tree, 0.0
    n_nodes, n_classes = factor.shape
    for node in range(n_nodes):
        for k in range(n_classes):
            total += tree.class_weight[node, k] * factor[node, k]
    any_floored = False
    for k in range(n_classes):
        any_floored |= _fold_into_unit(rows, tree, factor, k, total)
    if any_floored:
        fill(rows.lightest, np.inf)
    count = 0
    for node in range(n_nodes):
        touched = any_floored
        for k in range(n_classes):
            touched |= tree.sums[node, k] != 0 and factor[node, k] != 1.0
        if tree.nodes[node].left or not touched:
            continue
        indices = indices_of(work.partition, tree.nodes[node])
        for i in range(len(indices)):
            later, row = indices[min(i + AHEAD, len(indices) - 1)], indices[i]
            prefetch(rows.weight, later)
            prefetch(rows.label, later)
            k = rows.label[row]
            weight = rows.weight[row] * factor[node, k]
            if weight * rows.unit[k] < FLOOR:
                weight = FLOOR / rows.unit[k]
            change = amount(weight) - amount(rows.weight[row])
            rows.weight[row] = weight
            rows.total[k] += change
            if weight < rows.lightest[k]:
                rows.lightest[k] = weight
            rows.changed[count], rows.change[count] = row, change
            count += change != 0
    rows.n_changed[0] = count


@inline
def _fold_into_unit(
    rows: WeightedRows, tree: TreeBuffers, factor: np.ndarray, k: int, total: float
) -> bool:
    """Change class k's unit and factors to match; say whether untouched rows may hit the floor."""
    # The leaves elect the common factor (Boyer-Moore), each with its estimated rows of the class.
    common, lead, mass = 1.0, 0.0, FLOOR * tree.nodes[0].n_rows
    for node in range(len(factor)):
        if tree.class_weight[node, k] > 0:
            votes = tree.nodes[node].n_rows * tree.class_weight[node, k] / tree.nodes[node].weight
            lead += votes if factor[node, k] == common else -votes
            if lead < 0:
                common, lead = factor[node, k], -lead
            mass += tree.class_weight[node, k] * factor[node, k] / total
    unit = rows.unit[k] * common / total
    if not mass / _LARGEST_SUM < unit < _COARSEST_UNIT:
        unit, common = _FRESH_UNIT, _FRESH_UNIT / rows.unit[k] * total
    for node in range(len(factor)):
        factor[node, k] /= common
    rows.unit[k] = unit
    return rows.lightest[k] * unit < FLOOR
