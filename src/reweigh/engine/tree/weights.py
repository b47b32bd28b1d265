"""Setting and updating the rows' weights, which always sum to about 1.

There is a `set_` function for each kind of criterion: classes, least squares and Hamming. Each
thread adds up its own rows' amounts in its scratch, and `_collect` then adds those to the totals.
"""

import math

import numpy as np

from reweigh.engine import FLOOR, NONE
from reweigh.engine.arrays import copy, fill
from reweigh.engine.split.criteria import DEVIATION, DISTANCE, WEIGHT
from reweigh.engine.tree.node_stats import COUNT, COVER, HIGHEST, MOMENT, SQUARE, add_blocks
from reweigh.engine.tree.partition import count_ranges, in_range
from reweigh.engine.workspace import ThreadScratch, Topic, WeightedRows, Workspace, amount, sync
from reweigh.runtime.crew import ROW_BLOCK, block_of, count_row_blocks, shared
from reweigh.runtime.intrinsics import atomic_add, bits_of, from_bits
from reweigh.runtime.jit import Array, hot, inline, inner, kernel, lazy, relaxed, signed

# A unit is reset if it gets so coarse that sums lose digits, or so fine that they could overflow.
_FRESH_UNIT, _COARSEST_UNIT, _LARGEST_SUM = 2.0**-60, 2.0**-57, 2.0**62
_LEFT_OUT = 2**31 - 1  # the tag of a row without weight


@kernel
def set_classes(work: Workspace, labels: Array, weight: Array) -> None:
    """Start from rows with these class numbers and weights. Those of weight 0 are left out."""
    n_blocks = count_row_blocks(len(weight))
    _weigh_block(work.crew, n_blocks, work, weight)
    _set_classes(work.crew, n_blocks, work, labels, weight, _restart(work, weight))
    _collect(work)


@shared
@inner
def _weigh_block(task: int, thread: int, work: Workspace, weight: Array) -> None:
    _weigh(weight[block_of(task, len(weight))], work.batch.block_stats[task])


@relaxed
def _weigh(weight: Array, stats: Array) -> None:
    """Count the rows that have weight, and add it up."""
    count, total = 0, 0.0
    for i in range(len(weight)):
        count, total = count + (weight[i] != 0), total + abs(weight[i])
    stats[COUNT], stats[COVER] = count, total


@shared
@hot
def _set_classes(
    task: int, thread: int, work: Workspace, labels: Array, weight: Array, total: float
) -> None:
    block, scratch = block_of(task, len(weight)), work.scratch[thread]
    given, own, classes = weight[block], work.rows.weight[block], labels[block]
    label = work.rows.label[block]
    for i in range(len(own)):
        own[i] = _units(given[i], total)
    for i in range(len(own)):
        label[i] = classes[i]
    for i in range(len(own)):
        scratch.total[label[i]] += amount(own[i])
        if own[i] < scratch.by_class[label[i]] and own[i] > 0:
            scratch.by_class[label[i]] = own[i]


@lazy
@inner
def set_targets(work: Workspace, target: Array, weight: Array) -> None:
    """Start from weighted targets. They are summed as distances from their mean."""
    rows, stats, n_blocks = work.rows, work.batch.stats[0], count_row_blocks(len(weight))
    _weigh_targets(work.crew, n_blocks, work, target, weight)
    total = _restart(work, weight)
    # A power of two rounds nothing.
    rows.target_unit[0] = 2 * from_bits(bits_of(max(stats[HIGHEST], 1e-300)) >> 52 << 52)
    rows.centre[0] = 0.0
    for stat in (MOMENT, SQUARE):
        _deviations(work.crew, n_blocks, work, target, weight, total)
        add_blocks(work.batch.block_stats, 0, n_blocks, stats)
        sync(work, Topic.STATS, 1)
        if stat == MOMENT:
            rows.centre[0] = stats[MOMENT]
    fill(rows.unit[DEVIATION : len(rows.channels)], _FRESH_UNIT * max(stats[SQUARE], 1e-100))
    _set_targets(work.crew, n_blocks, work, target, weight, total)
    _collect(work)


@shared
@hot
def _weigh_targets(task: int, thread: int, work: Workspace, target: Array, weight: Array) -> None:
    """Also find the greatest magnitude among the targets that have weight."""
    block, stats, largest = block_of(task, len(weight)), work.batch.block_stats[task], 0
    given, targets = weight[block], target[block]
    _weigh(given, stats)
    for i in range(len(given)):  # the loop compares integers, to be vectorised
        size = bits_of(abs(targets[i]))
        largest = max(largest, size if given[i] else 0)
    stats[HIGHEST] = from_bits(largest)


@shared
@relaxed
def _deviations(
    task: int, thread: int, work: Workspace, target: Array, weight: Array, total: float
) -> None:
    """Average the targets' distance from the centre, with its sign and without."""
    block, stats = block_of(task, len(weight)), work.batch.block_stats[task]
    given, targets = weight[block], target[block]
    per_unit, centre, mean, spread = 1 / work.rows.target_unit[0], work.rows.centre[0], 0.0, 0.0
    for i in range(len(given)):
        share, scaled = max(given[i] * (1 / total), FLOOR), targets[i] * per_unit
        part = share * (scaled - centre) if given[i] else 0.0
        mean, spread = mean + part, spread + abs(part)
    stats[MOMENT], stats[SQUARE] = mean, spread


@shared
@hot
def _set_targets(
    task: int, thread: int, work: Workspace, target: Array, weight: Array, total: float
) -> None:
    rows, block, scratch = work.rows, block_of(task, len(weight)), work.scratch[thread]
    given, targets, own, extra = weight[block], target[block], rows.target[block], rows.extra[block]
    shares, moments, centre = scratch.floats[0], scratch.floats[1], rows.centre[0]
    unit, spread = rows.target_unit[0], rows.unit[DEVIATION] / _FRESH_UNIT
    # Short loops, each over few arrays, are vectorised.
    for i in range(len(given)):
        scaled = targets[i] * (1 / unit)
        own[i] = scaled if given[i] else 0.0
    for i in range(len(given)):
        share = _units(given[i], total)
        moment = share * (own[i] - centre) * (1 / spread)
        shares[i], moments[i] = share + 0.5, moment + math.copysign(0.5, moment)
    all_weight = deviation = distance = 0
    has_distance = len(rows.channels) > DISTANCE
    for i in range(len(given)):
        units, moved = signed(shares[i]), signed(moments[i])
        extra[i, WEIGHT], extra[i, DEVIATION] = units, moved
        all_weight, deviation = all_weight + units, deviation + moved
        if has_distance:
            extra[i, DISTANCE], distance = abs(moved), distance + abs(moved)
    scratch.total[WEIGHT] += all_weight
    scratch.total[DEVIATION] += deviation
    scratch.total[DISTANCE] += distance


@kernel
def set_cells(work: Workspace, cells: Array) -> None:
    """Start from a weight for each label and row, negative where the row lacks the label."""
    n_blocks = count_row_blocks(cells.shape[1])
    _weigh_cells(work.crew, n_blocks, work, cells)
    _set_cells(work.crew, n_blocks, work, cells, _restart(work, cells[0]))
    _collect(work)


@shared
@inner
def _weigh_cells(task: int, thread: int, work: Workspace, cells: Array) -> None:
    block, stats, total = block_of(task, cells.shape[1]), work.batch.block_stats[task], 0.0
    for k in range(len(cells) - 1, -1, -1):  # the first label's cells tell which rows have weight
        _weigh(cells[k][block], stats)
        total += stats[COVER]
    stats[COVER] = total


@shared
@hot
def _set_cells(task: int, thread: int, work: Workspace, cells: Array, total: float) -> None:
    block, scratch = block_of(task, cells.shape[1]), work.scratch[thread]
    extra, weight, rounded = work.rows.extra[block], scratch.floats[0], scratch.floats[1]
    fill(weight[: len(extra)], 0.0)
    for k in range(len(cells)):
        given, lead = cells[k][block], 0
        for i in range(len(given)):
            cell = _units(abs(given[i]), total)
            weight[i], rounded[i] = weight[i] + cell, math.copysign(cell + 0.5, given[i])
        for i in range(len(given)):
            extra[i, 1 + k] = part = signed(rounded[i])
            lead += part
        scratch.total[1 + k] += lead
    all_weight = 0
    for i in range(len(extra)):
        extra[i, WEIGHT] = part = amount(weight[i])
        all_weight += part
    scratch.total[WEIGHT] += all_weight


@inline
def _units(weight: float, total: float) -> float:
    return max(weight * (1 / total), FLOOR) * (1 / _FRESH_UNIT) if weight > 0 else 0.0


@inner
def _restart(work: Workspace, weight: Array) -> float:
    """Forget all the weights, and note which rows will have one. Give the blocks' total weight."""
    rows, partition, stats = work.rows, work.partition, work.batch.stats[0]
    add_blocks(work.batch.block_stats, 0, count_row_blocks(len(weight)), stats)
    n_active = signed(stats[COUNT])
    if not n_active == partition.n_active[0] == len(weight):
        before = 0
        for task in range(count_row_blocks(len(weight))):
            work.batch.blocks[task].left_before = before
            before += signed(work.batch.block_stats[task, COUNT])
        _list_active(work.crew, count_row_blocks(len(weight)), work, weight)
    for k in range(len(rows.total)):
        rows.unit[k], rows.total[k] = _FRESH_UNIT, 0 if k < len(rows.channels) else n_active
    fill(rows.lightest, np.inf)
    partition.n_active[0], rows.n_changed[0], rows.target_unit[0] = n_active, NONE, 1.0
    _clear_threads(work)
    sync(work, Topic.STATS, 1)
    return stats[COVER]


@shared
@inner
def _list_active(task: int, thread: int, work: Workspace, weight: Array) -> None:
    listed, count, at = work.scratch[thread].changed, 0, work.batch.blocks[task].left_before
    block = block_of(task, len(weight))
    for row in range(block.start, block.stop):
        work.partition.tag[row], listed[count] = _LEFT_OUT * (weight[row] == 0), row
        count += weight[row] != 0
    copy(listed, work.partition.active[at : at + count])


@inner
def _clear_threads(work: Workspace) -> None:
    for thread in range(work.crew.size):
        fill(work.scratch[thread].total, 0)
        fill(work.scratch[thread].by_class, np.inf)


@inner
def _collect(work: Workspace) -> None:
    """Add each thread's amounts to the totals, and note the lightest rows that it met."""
    rows = work.rows
    for thread in range(work.crew.size):
        for k in rows.channels:
            rows.total[k] += work.scratch[thread].total[k]
        for k in range(rows.n_classes):
            rows.lightest[k] = min(rows.lightest[k], work.scratch[thread].by_class[k])


@lazy
@inner
def scale_weights(work: Workspace, factor: Array) -> None:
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
        any_floored |= _fold_into_unit(work, factor, k, total)
    if any_floored:
        fill(rows.lightest, np.inf)
    rows.n_changed[0] = 0
    _clear_threads(work)
    _scale_range(work.crew, count_ranges(work), work, factor, any_floored)
    _collect(work)


@shared
@inner
def _scale_range(task: int, thread: int, work: Workspace, factor: Array, any_floored: bool) -> None:
    rows, tree, scratch, n_ranges = work.rows, work.tree, work.scratch[thread], count_ranges(work)
    for node in range(len(factor)):
        touched = any_floored
        for k in range(rows.n_classes):
            touched |= tree.sums[node, k] != 0 and factor[node, k] != 1.0
        if tree.nodes[node].left or not touched:
            continue
        indices = in_range(work, tree.nodes[node], task, n_ranges)
        for start in range(0, len(indices), ROW_BLOCK):
            count = _scale_rows(rows, scratch, indices[start : start + ROW_BLOCK], factor[node])
            at = atomic_add(rows.n_changed, 0, count)  # integer sums need the list in no order
            copy(scratch.changed, rows.changed[at : at + count])
            copy(scratch.change, rows.change[at : at + count])


@hot
def _scale_rows(rows: WeightedRows, scratch: ThreadScratch, indices: Array, factor: Array) -> int:
    """Reweight some rows of one leaf. List those whose amount changes, and count them."""
    count = 0
    for row in indices:
        k, old = rows.label[row], rows.weight[row]
        weight = old * factor[k]
        if weight * rows.unit[k] < FLOOR:
            weight = FLOOR / rows.unit[k]
        change = amount(weight) - amount(old)
        rows.weight[row] = weight
        scratch.total[k] += change
        if weight < scratch.by_class[k]:
            scratch.by_class[k] = weight
        scratch.changed[count], scratch.change[count] = row, change
        count += change != 0
    return count


@inline
def _fold_into_unit(work: Workspace, factor: Array, k: int, total: float) -> bool:
    """Change class k's unit and factors to match; say whether untouched rows may hit the floor."""
    rows, tree = work.rows, work.tree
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
