"""Setting and updating the rows' weights, which always sum to about 1."""

import numpy as np

from reweigh.engine.criteria import ABOVE, BELOW
from reweigh.engine.intrinsics import AHEAD, bits_of, from_bits, prefetch
from reweigh.engine.jit import inline, kernel, relaxed
from reweigh.engine.rows import amount, members_of
from reweigh.engine.state import NONE, Rows, Work

FLOOR = 2.0**-52  # as in scikit-learn, no weight falls below this unless it began at 0
_FRESH_UNIT, _COARSEST_UNIT, _LARGEST_SUM = 2.0**-60, 2.0**-57, 2.0**62


@kernel
def set_classes(work: Work, labels: np.ndarray, weight: np.ndarray, total: float) -> None:
    """Start from the weights `weight / total`; rows of weight 0 are left out."""
    rows = _restart(work)
    for row in range(len(weight)):
        own = _units(weight[row], total)
        _enter(work, row, labels[row], own)
        if own and own < rows.lightest[labels[row]]:
            rows.lightest[labels[row]] = own


@kernel
def largest_target(target: np.ndarray, weight: np.ndarray) -> float:
    """Give the greatest magnitude among the targets that have weight."""
    largest = 0
    for row in range(len(weight)):  # compared as integers, they are vectorised
        largest = max(largest, bits_of(abs(target[row])) if weight[row] else 0)
    return from_bits(largest)


@kernel
def deviations(
    target: np.ndarray, weight: np.ndarray, total: float, unit: float, centre: float
) -> tuple[float, float]:
    """Average the distance of `target / unit` from a centre, with its sign and without."""
    return _deviations(target, weight, total, unit, centre)


@relaxed
def _deviations(
    target: np.ndarray, weight: np.ndarray, total: float, unit: float, centre: float
) -> tuple[float, float]:
    mean = spread = 0.0
    for row in range(len(weight)):
        share = max(weight[row] * (1 / total), FLOOR)
        part = share * (target[row] * (1 / unit) - centre) if weight[row] else 0.0
        mean, spread = mean + part, spread + abs(part)
    return mean, spread


@kernel
def set_targets(
    work: Work,
    target: np.ndarray,
    weight: np.ndarray,
    total: float,
    unit: float,
    centre: float,
    spread: float,
) -> None:
    """Start from weighted targets, which in the given unit have this mean and mean deviation."""
    rows, progress = _restart(work), work.progress[0]
    progress.target_unit, progress.centre = unit, centre
    rows.unit[BELOW] = rows.unit[ABOVE] = _FRESH_UNIT * spread
    for row in range(len(weight)):
        rows.extra[row, 0] = amount(_units(weight[row], total))
        rows.target[row] = target[row] * (1 / unit) if weight[row] else 0.0
        deviation = rows.target[row] - centre
        own = max(1.0, rows.extra[row, 0] * abs(deviation) * (1 / spread)) if weight[row] else 0.0
        _enter(work, row, deviation > 0, own)


@kernel
def set_cells(work: Work, cells: np.ndarray, total: float) -> None:
    """Start from a weight for each row and label, negative where the row lacks the label."""
    rows = _restart(work)
    for row in range(len(cells)):
        own = 0.0
        for k in range(cells.shape[1]):
            cell = _units(abs(cells[row, k]), total)
            rows.extra[row, k] = amount(cell) if cells[row, k] > 0 else -amount(cell)
            own += cell
        _enter(work, row, 0, own)


@inline
def _units(weight: float, total: float) -> float:
    return max(weight / total, FLOOR) / _FRESH_UNIT if weight > 0 else 0.0


@inline
def _restart(work: Work) -> Rows:
    rows, progress = work.rows, work.progress[0]
    for k in range(len(rows.total)):
        rows.unit[k], rows.total[k] = _FRESH_UNIT, 0
    for k in range(rows.n_classes):
        rows.lightest[k] = np.inf
    progress.n_active, progress.n_changed, progress.target_unit = 0, NONE, 1.0
    return rows


@inline
def _enter(work: Work, row: int, label: int, weight: float) -> None:
    rows, progress = work.rows, work.progress[0]
    rows.records[row].weight, rows.records[row].label = weight, label
    if weight:
        rows.total[label] += amount(weight)
        for e in range(rows.extra.shape[1]):
            rows.total[rows.n_classes + e] += rows.extra[row, e]
        rows.active[progress.n_active] = row
        progress.n_active += 1


@kernel
def scale_weights(work: Work, factor: np.ndarray) -> None:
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
            prefetch(rows.records, members[min(i + AHEAD, len(members) - 1)])
            record = rows.records[members[i]]
            k = record.label
            weight = max(record.weight * factor[node, k], FLOOR / rows.unit[k])
            change = amount(weight) - amount(record.weight)
            record.weight = weight
            rows.total[k] += change
            if weight < rows.lightest[k]:
                rows.lightest[k] = weight
            rows.changed[count], rows.change[count] = members[i], change
            rows.changed_label[count] = k
            count += change != 0
    progress.n_changed = count


@inline
def _fold_into_unit(work: Work, factor: np.ndarray, k: int, total: float) -> bool:
    """Change class k's unit and factors to match; say whether untouched rows may hit the floor."""
    rows, tree = work.rows, work.tree
    # A weighted majority vote over the leaves, by the class's estimated rows in each.
    common, lead, mass = 1.0, 0.0, FLOOR * tree.nodes[0].n_rows
    for node in range(len(factor)):
        if tree.class_weight[node, k] > 0:
            weight = 0.0
            for other in range(factor.shape[1]):
                weight += tree.class_weight[node, other]
            votes = tree.nodes[node].n_rows * tree.class_weight[node, k] / weight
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
