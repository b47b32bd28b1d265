"""The threshold of least weighted error in each column of scores.

The two sides vote for different classes, or a good detector could be spent as a constant. Only a
column with a single value votes alike everywhere. Ties go to the lowest threshold.
"""

import numpy as np

from reweigh.learners.pool.votes import ABSTAIN, Voter
from reweigh.learners.protocol import Arrays
from reweigh.runtime.jit import Array, hot, inner, kernel
from reweigh.runtime.threads import blocks, thread_map

_CELLS_PER_TASK = 1 << 17
_TIE = 1e-13  # of weights that sum to 1


class ThresholdSearch:
    """Columns of scores, of shape (n_scores, n_rows), sorted once over the rows that count."""

    def __init__(
        self, scores: Array, labels: Array, n_classes: int, active: Array, n_threads: int
    ) -> None:
        self._scores, self._labels = scores, labels.astype(np.int32)
        self._n_classes, self._n_threads = n_classes, n_threads
        (rows,) = active.nonzero()
        self._order = np.empty((len(scores), len(rows)), np.uint32)
        self._rises = np.zeros(self._order.shape, bool)  # whether the next value is greater
        self._n_present = np.empty(len(scores), np.int64)
        self._parts = blocks(len(scores), 1 + _CELLS_PER_TASK // len(rows))
        self._chosen = np.zeros((len(scores), 3), np.int64)

        def sort(part: slice) -> None:
            values = scores[part][:, rows]
            order = values.argsort(axis=1)
            values = np.take_along_axis(values, order, axis=1)
            self._order[part], self._rises[part, :-1] = rows[order], values[:, 1:] > values[:, :-1]
            self._n_present[part] = (values == values).sum(axis=1)

        thread_map(sort, self._parts, n_threads)

    def search(self, weight: Array, wanted: Array) -> tuple[Array, Array]:
        """Give the weight that each wanted column gets right and wrong, at its best threshold."""
        sums = np.zeros((len(wanted), 2))
        if len(wanted) and self._n_classes == 2:
            weight = weight * (2 * self._labels - 1)

        def run(part: slice) -> None:
            columns = self._order[part], self._rises[part], self._n_present[part] * wanted[part]
            sides = np.empty((2, self._n_classes))
            _search(columns, self._labels, weight, sides, sums[part], self._chosen[part])

        thread_map(run, self._parts, self._n_threads)
        return sums[:, 0], sums[:, 1]

    def voter(self, place: int, column: int) -> Voter:
        """Give what the last search found in a row of `scores`, which is the pool's `column`."""
        cut, below, above = self._chosen[place]
        threshold = np.inf
        if below != above:
            low, high = self._scores[place, self._order[place, cut : cut + 2]].tolist()
            threshold = middle if (middle := low / 2 + high / 2) < high else low
        return Voter(column, np.array([ABSTAIN, below, above]), threshold)


@kernel
def _search(
    columns: Arrays, labels: Array, weight: Array, sides: Array, sums: Array, chosen: Array
) -> None:
    """Fill `chosen` with each column's last place below the threshold, and each side's class.

    With two classes, the weights of class 0 come negated. `sides` is scratch.
    """
    order, rises, n_present = columns
    for j in range(len(order)):
        if sides.shape[1] == 2:
            found = _cut_two(order, rises, j, n_present[j], weight)
        else:
            found = _cut_many(order, rises, j, n_present[j], labels, weight, sides)
        right, total, chosen[j, 0], chosen[j, 1], chosen[j, 2] = found
        sums[j, 0], sums[j, 1] = right, max(total - right, 0.0)


@hot
def _cut_two(order: Array, rises: Array, j: int, n: int, weights: Array) -> tuple:
    """Follow the lead of class 1 over class 0. The best cut is at its lowest or its highest."""
    lead, total, lowest, highest, at_lowest, at_highest = 0.0, 0.0, np.inf, -np.inf, -1, -1
    for i in range(n):
        weight = weights[order[j, i]]
        lead, total = lead + weight, total + abs(weight)
        if rises[j, i]:
            if lead < lowest - _TIE:
                lowest, at_lowest = lead, i
            if lead > highest + _TIE:
                highest, at_highest = lead, i
    if at_lowest < 0:
        return (total + abs(lead)) / 2, total, 0, int(lead > _TIE), int(lead > _TIE)
    rising, falling = lead - 2 * lowest, 2 * highest - lead
    if rising > falling + _TIE or (rising >= falling - _TIE and at_lowest <= at_highest):
        return (total + rising) / 2, total, at_lowest, 0, 1
    return (total + falling) / 2, total, at_highest, 1, 0


@inner
def _two_heaviest(sides: Array, side: int) -> tuple[int, int]:
    first, second = 0, -1
    for k in range(1, sides.shape[1]):
        if sides[side, k] > sides[side, first] + _TIE:
            first, second = k, first
        elif second < 0 or sides[side, k] > sides[side, second] + _TIE:
            second = k
    return first, second


@hot
def _cut_many(
    order: Array, rises: Array, j: int, n: int, labels: Array, weight: Array, sides: Array
) -> tuple:
    total = 0.0
    for k in range(sides.shape[1]):
        sides[0, k] = sides[1, k] = 0.0
    for i in range(n):
        sides[1, labels[order[j, i]]] += weight[order[j, i]]
        total += weight[order[j, i]]
    below = above = _two_heaviest(sides, 1)[0]
    right, cut, slack = sides[1, above], -1, 0.0
    for i in range(n):
        row = order[j, i]
        sides[0, labels[row]] += weight[row]
        sides[1, labels[row]] -= weight[row]
        slack -= weight[row]  # a row can make a cut better by no more than its weight
        if rises[j, i] and slack <= 0:
            (a, other_a), (b, other_b) = _two_heaviest(sides, 0), _two_heaviest(sides, 1)
            if a == b:
                keep_a = sides[0, a] + sides[1, other_b] + _TIE >= sides[0, other_a] + sides[1, b]
                a, b = (a, other_b) if keep_a else (other_a, b)
            if cut < 0 or sides[0, a] + sides[1, b] > right + _TIE:
                right, cut, below, above = sides[0, a] + sides[1, b], i, a, b
            slack = right - sides[0, a] - sides[1, b]
    return right, total, cut, below, above
