"""Setting and updating the rows' weights, which always sum to about 1."""

import numpy as np

from reweigh.engine.constants import FLOOR, NONE
from reweigh.engine.split.criteria import ABOVE, BELOW, WEIGHT
from reweigh.engine.workspace import LEFT_OUT, Rows, Workspace, amount, members_of
from reweigh.runtime.intrinsics import AHEAD, bits_of, from_bits, prefetch
from reweigh.runtime.jit import inline, kernel, relaxed_kernel

_FRESH_UNIT, _COARSEST_UNIT, _LARGEST_SUM = 2.0**-60, 2.0**-57, 2.0**62


@kernel
def set_classes(work: Workspace, labels: np.ndarray, weight: np.ndarray, total: float) -> None:
    """Start from the weights `weight / total`; rows of weight 0 are left out."""
    rows = _restart(work, weight)
    for row in range(len(weight)):
        rows.weight[row] = _units(weight[row], total)
    for row in range(len(weight)):
        rows.label[row] = labels[row]
    for row in rows.active[: work.progress[0].n_active]:
        own, label = rows.weight[row], rows.label[row]
        rows.total[label] += amount(own)
        if own < rows.lightest[label]:
            rows.lightest[label] = own


@kernel
def largest_target(target: np.ndarray, weight: np.ndarray) -> float:
    """Give the greatest magnitude among the targets that have weight."""
    largest = 0
    for row in range(len(weight)):  # compared as integers, they are vectorised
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
    work: Workspace,
    target: np.ndarray,
    weight: np.ndarray,
    total: float,
    unit: float,
    centre: float,
    spread: float,
) -> None:
    """Start from weighted targets, which in the given unit have this mean and mean deviation."""
    rows, progress = _restart(work, weight), work.progress[0]
    progress.target_unit, progress.centre = unit, centre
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
def set_cells(work: Workspace, cells: np.ndarray, total: float) -> None:
    """Start from a weight for each label and row, negative where the row lacks the label."""
    rows = _restart(work, cells[0])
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
def _restart(work: Workspace, weight: np.ndarray) -> Rows:
    """Forget all the weights, and note which rows will have one."""
    rows, progress, n_active = work.rows, work.progress[0], 0
    for row in range(len(weight)):
        n_active += weight[row] != 0
    if not n_active == progress.n_active == len(weight):
        at = 0
        for row in range(len(weight)):
            rows.tag[row], rows.active[at] = 0 if weight[row] else LEFT_OUT, row
            at += weight[row] != 0
    for k in range(len(rows.total)):
        rows.unit[k], rows.total[k] = _FRESH_UNIT, 0 if k < len(rows.weighed) else n_active
    for k in range(rows.n_classes):
        rows.lightest[k] = np.inf
    progress.n_active, progress.n_changed, progress.target_unit = n_active, NONE, 1.0
    return rows


@kernel
def scale_weights(work: Workspace, factor: np.ndarray) -> None:
    """Multiply each row's weight by `factor[leaf, class]` of the last tree, and renormalise.

    Each class's commonest factor goes into its unit. Only rows with another factor are touched,
    and their changes are listed for the root's histogram. `factor` is overwritten.
    """
    rows, tree, progress = work.rows, work.tree, work.progress[0]
    n_nodes, n_classes = factor.shape
    total = 0.0
    for node in range(n_nodes):
        for k in range(n_classes):
            total += tree.class_weight[node, k] * factor[node, k]
    any_floored = False
    for k in range(n_classes):
        any_floored |= _fold_into_unit(work, factor, k, total)
    for k in range(n_classes if any_floored else 0):
        rows.lightest[k] = np.inf
    count = 0
    for node in range(n_nodes):
        touched = any_floored
        for k in range(n_classes):
            touched |= tree.sums[node, k] != 0 and factor[node, k] != 1.0
        if tree.nodes[node].left or not touched:
            continue
        members = members_of(work, node)
        for i in range(len(members)):
            later, row = members[min(i + AHEAD, len(members) - 1)], members[i]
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
    progress.n_changed = count


@inline
def _fold_into_unit(work: Workspace, factor: np.ndarray, k: int, total: float) -> bool:
    """Change class k's unit and factors to match; say whether untouched rows may hit the floor."""
    rows, tree = work.rows, work.tree
    # A weighted majority vote over the leaves, by the class's estimated rows in each.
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
