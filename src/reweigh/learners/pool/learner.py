"""A pool of classifiers that already exist as the weak learner: fitting is choosing one.

The weight that each column of votes gets right and wrong is kept from round to round. A round
multiplies every weight by at least some least factor. The sums are multiplied by that, and only
the rows that gained more are visited. Nothing is subtracted, so rounding does not build up.
Votes are bits, and a row adds its gain to 64 columns in one masked SIMD addition.
"""

from typing import Any

import numpy as np

from reweigh.engine import FLOOR
from reweigh.engine.predict.predictor import Predictor
from reweigh.learners.pool.thresholds import ThresholdSearch
from reweigh.learners.pool.votes import ABSTAIN, Chosen, Voter, Votes, to_forest
from reweigh.learners.protocol import Learner, Member, Step, WeakFit, Weights
from reweigh.learners.weights import normalised
from reweigh.runtime.crew import Crew
from reweigh.runtime.intrinsics import AHEAD, prefetch
from reweigh.runtime.jit import Array, kernel
from reweigh.runtime.simd import WIDTH, broadcast, load, store, where
from reweigh.runtime.threads import blocks, thread_map

_BITS = 1 << np.arange(WIDTH, dtype=np.uint64)  # a word holds a row's marks for `WIDTH` columns
_CELLS_AT_ONCE = 1 << 19
_WORDS_WORTH_THREADS = 1 << 16
_TIE, _ROUNDING = 1e-9, 1e-15  # of the best gain, and of the whole weight


class PoolLearner(Learner):
    """Chooses among the columns of a table of votes and scores: again and again, with `reuse`."""

    def __init__(
        self, votes: Votes, n_classes: int, cover: Array | None, reuse: bool, n_threads: int
    ) -> None:
        self.votes, self.n_classes, self.reuse, self.n_threads = votes, n_classes, reuse, n_threads
        self.cover = np.ones(len(votes.codes)) if cover is None else cover  # the sample weights
        self.crew = Crew.of(1)  # its own passes are long, and use `thread_map`

    def weigh(self, labels: Array, weight: Array) -> "PoolWeights":
        """Start a series of choices, with every column unused."""
        return PoolWeights(self, labels, weight)

    def step(self, member: Member, X: Array) -> Step:
        """Apply a member to rows of class numbers and scores."""
        voter = member.hypothesis.voter
        return member.step.take(voter.groups(X[:, voter.column]))

    def assemble(self, kept: list, n_outputs: int, summed: bool, earlier: Any) -> Predictor:
        return Predictor(to_forest(kept), n_outputs, summed)


class PoolWeights(Weights):
    """Row weights, and the columns that are still free. Ties go to the first column."""

    def __init__(self, pool: PoolLearner, labels: Array, weight: Array) -> None:
        votes, active = pool.votes, weight > 0
        self._pool, self._labels, self._free = pool, labels, np.ones(len(votes.is_score), bool)
        self._weight, self._cells = normalised(weight, active), np.empty(len(weight), np.int32)
        self._rows, self._gain = np.arange(len(weight)), np.empty(len(weight))
        self._marks = _Marks(votes, labels, pool.n_threads)
        self._sums = self._marks.sums(self._rows, self._weight)
        given = votes.scores, labels, pool.n_classes, active, pool.n_threads
        self._thresholds = ThresholdSearch(*given)

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, Array]:
        pool, voter = self._pool, self._choose()
        self._free[voter.column] = pool.reuse
        sums = np.zeros((len(voter.votes), pool.n_classes, 2))
        _count(pool.votes.groups(voter), self._labels, self._weight, pool.cover, self._cells, sums)
        self._class_weight = weight = sums[..., 0].copy()
        return WeakFit(Chosen(voter, weight, sums[..., 1].sum(axis=1)), weight, voter.votes), weight

    def scale(self, factor: Array) -> None:
        factor = factor / (factor * self._class_weight).sum()
        least = factor[self._class_weight > 0].min()
        count = _scale(self._weight, factor.ravel(), least, self._cells, self._rows, self._gain)
        self._sums = least * self._sums + self._marks.sums(self._rows[:count], self._gain[:count])

    def _choose(self) -> Voter:
        n_classes, is_score = self._pool.n_classes, self._pool.votes.is_score
        right, wrong = sums = np.empty((2, len(self._free)))
        missed, *hit = self._sums
        sums[:, ~is_score] = hit[0] if hit else (self._weight.sum() - missed).clip(0), missed
        sums[:, is_score] = self._thresholds.search(self._weight, self._free[is_score])
        gain = np.where(self._free, _gain(right, wrong, n_classes), -1.0)
        column = int((gain >= gain.max() * (1 - _TIE) - _ROUNDING).argmax())
        if is_score[column]:
            return self._thresholds.voter(self._pool.votes.place[column], column)
        flipped = n_classes == 2 and wrong[column] > right[column]
        return Voter(column, np.array([ABSTAIN, *((1, 0) if flipped else range(n_classes))]))


class _Marks:
    """Which votes are wrong and, if any classifier abstains, which are right."""

    def __init__(self, votes: Votes, labels: Array, n_threads: int) -> None:
        (self.columns,) = (~votes.is_score).nonzero()
        n_rows, n_words = len(labels), -(-len(self.columns) // WIDTH)
        bits = np.zeros((2, n_words, n_rows), np.uint64)  # wrong, then right
        chosen = self.columns if votes.is_score.any() else slice(len(self.columns))
        truth = (labels + 1).astype(votes.codes.dtype)[:, None]

        def pack(rows: slice) -> bool:
            codes = votes.codes[rows][:, chosen]
            marked = np.zeros((2, len(codes), n_words * WIDTH), bool)
            wrong, right = marked[:, :, : codes.shape[1]]
            np.equal(codes, truth[rows], out=right)
            np.greater(codes != 0, right, out=wrong)
            packed = np.packbits(marked, bitorder="little").view("<u8")
            bits[:, :, rows] = packed.reshape(2, len(codes), n_words).swapaxes(1, 2)
            return codes.min(initial=1) == 0

        parts = blocks(n_rows, 1 + _CELLS_AT_ONCE // votes.codes.shape[1])
        self.bits = bits if any(thread_map(pack, parts, n_threads)) else bits[:1]
        self._n_threads = n_threads

    def sums(self, rows: Array, weight: Array) -> Array:
        """Add up some rows' weights by mark and column."""
        n_marks, n_words, n_rows = self.bits.shape
        words = self.bits.reshape(n_marks * n_words, n_rows)
        out = np.empty((len(words), WIDTH))
        n_threads = self._n_threads if len(rows) * len(words) >= _WORDS_WORTH_THREADS else 1

        def run(part: slice) -> None:
            _sum_bits(words[part], rows, weight, out[part])

        thread_map(run, blocks(len(out), -(-len(out) // n_threads) or 1), n_threads)
        return out.reshape(n_marks, n_words * WIDTH)[:, : len(self.columns)]


def _gain(right: Array, wrong: Array, n_classes: int) -> Array:
    """Give the fall in the exponential loss under the best alpha.

    For two classes it is 1 - (W0 + 2 sqrt(right wrong)), which a flip leaves as it is. Among
    classifiers that never abstain, the greatest is that of the least error.
    """
    if n_classes == 2:
        return (np.sqrt(right) - np.sqrt(wrong)) ** 2
    each_wrong = wrong / (n_classes - 1)
    left = n_classes * right ** (1 / n_classes) * each_wrong ** (1 - 1 / n_classes)
    return np.where(right > each_wrong, (right + wrong - left).clip(0), 0.0)


@kernel
def _scale(
    weight: Array, factor: Array, least: float, cells: Array, rows: Array, gain: Array
) -> int:
    """Update the weights; list and count the rows that gain more than `least` gives them."""
    count = 0
    for row in range(len(weight)):
        old = weight[row]
        new = max(old * factor[cells[row]], FLOOR) if old else 0.0
        extra = new - old * least
        weight[row], rows[count], gain[count] = new, row, extra
        count += extra > 0
    return count


@kernel
def _count(
    groups: Array, labels: Array, weight: Array, cover: Array, cells: Array, sums: Array
) -> None:
    n_classes = sums.shape[1]
    for row in range(len(groups)):
        prefetch(groups, row + AHEAD)  # a column of codes has each on a cache line of its own
        group, label = groups[row], labels[row]
        cells[row] = group * n_classes + label
        sums[group, label, 0] += weight[row]
        sums[group, label, 1] += cover[row]


@kernel
def _sum_bits(words: Array, rows: Array, weight: Array, out: Array) -> None:
    """Set `out[w, b]` to the weight of those `rows` for which `words[w, row]` has bit b."""
    for w in range(len(words)):
        sums = broadcast(0.0)
        for i in range(len(rows)):
            is_marked = (load(_BITS) & words[w, rows[i]]) != 0
            sums = where(is_marked, sums + weight[i], sums)
        store(out[w], sums)
