"""The weight that each column of votes gets right and wrong, kept from round to round.

A round multiplies every weight by at least some least factor. The sums are multiplied by that, and
only the rows that gained more are visited. Nothing is subtracted, so rounding does not build up.
Votes are bits, and a row adds its gain to 64 columns in one masked SIMD addition.
"""

import numpy as np

from reweigh.engine import FLOOR
from reweigh.learners.pool.votes import Votes
from reweigh.runtime.intrinsics import AHEAD, prefetch
from reweigh.runtime.jit import kernel
from reweigh.runtime.simd import WIDTH, broadcast, load, store, where
from reweigh.runtime.threads import blocks, thread_map

_BITS = 1 << np.arange(WIDTH, dtype=np.uint64)  # a word holds a row's marks for `WIDTH` columns
_CELLS_AT_ONCE = 1 << 19
_WORDS_WORTH_THREADS = 1 << 16


class Marks:
    """Which votes are wrong and, if any classifier abstains, which are right.

    Attributes
    ----------
    bits : ndarray of uint64, of shape (1 or 2, n_words, n_rows)
    """

    def __init__(self, votes: Votes, labels: np.ndarray, n_threads: int) -> None:
        (self.columns,) = (~votes.is_score).nonzero()
        n_rows, n_words = len(labels), -(-len(self.columns) // WIDTH)
        bits = np.zeros((2, n_words, n_rows), np.uint64)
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

    def sums(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Add up some rows' weights by mark and column."""
        n_marks, n_words, n_rows = self.bits.shape
        words = self.bits.reshape(n_marks * n_words, n_rows)
        out = np.empty((len(words), WIDTH))
        n_threads = self._n_threads if len(rows) * len(words) >= _WORDS_WORTH_THREADS else 1

        def run(part: slice) -> None:
            _sum_bits(words[part], rows, weight, out[part])

        thread_map(run, blocks(len(out), -(-len(out) // n_threads) or 1), n_threads)
        return out.reshape(n_marks, n_words * WIDTH)[:, : len(self.columns)]


class VoteSums:
    """Row weights that sum to 1, and their sums for each column of votes."""

    def __init__(self, marks: Marks, weight: np.ndarray) -> None:
        self.weight, self._marks, self._cells = weight, marks, np.empty(len(weight), np.int32)
        self._rows, self._gain = np.arange(len(weight)), np.empty(len(weight))
        self._sums = marks.sums(self._rows, weight)

    def right_and_wrong(self) -> tuple[np.ndarray, np.ndarray]:
        """Give both weights for each column of votes."""
        wrong = self._sums[0]
        return self._sums[1] if len(self._sums) > 1 else (self.weight.sum() - wrong).clip(0), wrong

    def count(
        self, groups: np.ndarray, labels: np.ndarray, cover: np.ndarray, shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the weight of each group's rows of each class, and each group's cover."""
        sums = np.zeros((*shape, 2))
        _count(groups, labels, self.weight, cover, self._cells, sums)
        self._class_weight = sums[..., 0].copy()
        return self._class_weight, sums[..., 1].sum(axis=1)

    def scale(self, factor: np.ndarray) -> None:
        """Multiply weights by `factor[group, class]` of the last count, and renormalise."""
        factor = factor / (factor * self._class_weight).sum()
        least = factor[self._class_weight > 0].min()
        count = _scale(self.weight, factor.ravel(), least, self._cells, self._rows, self._gain)
        self._sums = least * self._sums + self._marks.sums(self._rows[:count], self._gain[:count])


@kernel
def _scale(
    weight: np.ndarray,
    factor: np.ndarray,
    least: float,
    cells: np.ndarray,
    rows: np.ndarray,
    gain: np.ndarray,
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
    groups: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    cover: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
) -> None:
    n_classes = sums.shape[1]
    for row in range(len(groups)):
        prefetch(groups, row + AHEAD)  # a column of codes has each on a cache line of its own
        group, label = groups[row], labels[row]
        cells[row] = group * n_classes + label
        sums[group, label, 0] += weight[row]
        sums[group, label, 1] += cover[row]


@kernel
def _sum_bits(words: np.ndarray, rows: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """Set `out[w, b]` to the weight of those `rows` for which `words[w, row]` has bit b."""
    for w in range(len(words)):
        sums = broadcast(0.0)
        for i in range(len(rows)):
            is_marked = (load(_BITS) & words[w, rows[i]]) != 0
            sums = where(is_marked, sums + weight[i], sums)
        store(out[w], sums)
