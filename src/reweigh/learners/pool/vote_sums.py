"""The weight that each column of votes gets right and wrong, kept from round to round.

A round multiplies every weight by at least some least factor. The sums are multiplied by that, and
only the rows that gained more are visited. Nothing is subtracted, so rounding does not build up.
Votes are bits, and a row adds its gain to eight columns in one masked vector addition.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reweigh.engine.constants import FLOOR
from reweigh.learners.pool.votes import Votes
from reweigh.runtime.intrinsics import AHEAD, prefetch
from reweigh.runtime.jit import kernel, unsigned
from reweigh.runtime.threads import blocks, thread_map

_STRIPE = 8  # bytes of a row that are summed together
_CELLS_AT_ONCE = 1 << 19
_WORTH_SHARING = 1 << 16  # rows times stripes


class Marks:
    """Which votes are wrong and, if any classifier abstains, which are right.

    Attributes
    ----------
    bits : ndarray of uint8, of shape (1 or 2, n_stripes, n_rows, _STRIPE)
    """

    def __init__(self, votes: Votes, labels: np.ndarray, n_threads: int) -> None:
        (self.columns,) = (~votes.is_score).nonzero()
        n_rows, n_stripes = len(labels), -(-len(self.columns) // (8 * _STRIPE))
        bits = np.zeros((2, n_stripes, n_rows, _STRIPE), np.uint8)
        chosen = self.columns if votes.is_score.any() else slice(len(self.columns))
        truth = (labels + 1).astype(votes.codes.dtype)[:, None]

        def pack(rows: slice) -> bool:
            codes = votes.codes[rows][:, chosen]
            marked = np.zeros((2, len(codes), n_stripes * _STRIPE * 8), bool)
            wrong, right = marked[:, :, : codes.shape[1]]
            np.equal(codes, truth[rows], out=right)
            np.greater(codes != 0, right, out=wrong)
            packed = np.packbits(marked, bitorder="little")
            bits[:, :, rows] = packed.reshape(2, len(codes), n_stripes, _STRIPE).swapaxes(1, 2)
            return codes.min(initial=1) == 0

        parts = blocks(n_rows, 1 + _CELLS_AT_ONCE // votes.codes.shape[1])
        self.bits = bits if any(thread_map(pack, parts, n_threads)) else bits[:1]
        self._n_threads = n_threads

    def sums(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Add up some rows' weights by mark and column."""
        n_marks, n_stripes, n_rows, _ = self.bits.shape
        stripes = self.bits.reshape(n_marks * n_stripes, n_rows, _STRIPE)
        out = np.empty((len(stripes), 8 * _STRIPE))
        n_threads = self._n_threads if len(rows) * len(stripes) >= _WORTH_SHARING else 1

        def run(part: slice) -> None:
            _sum_bits(stripes[part], rows, weight, out[part])

        thread_map(run, blocks(len(out), -(-len(out) // n_threads) or 1), n_threads)
        return out.reshape(n_marks, n_stripes * 8 * _STRIPE)[:, : len(self.columns)]


class Tally:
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
        new = max(old * factor[unsigned(cells[row])], FLOOR) if old else 0.0
        extra = new - old * least
        weight[row], rows[unsigned(count)], gain[unsigned(count)] = new, row, extra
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
        sums[unsigned(group), unsigned(label), 0] += weight[row]
        sums[unsigned(group), unsigned(label), 1] += cover[row]


@intrinsic
def _sum_marked(_: Any, words: Any, rows: Any, weight: Any, out: Any) -> Any:
    """Set `out[b]` to the weight of the rows whose word has bit b. The sums stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words, rows, weight, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        floats, flags = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.IntType(1), 8)
        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(_STRIPE)]
        with cgutils.for_range(builder, rows.nitems) as loop:
            row, one = (builder.load(builder.gep(a.data, [loop.index])) for a in (rows, weight))
            first = builder.insert_element(floats(None), one, cgutils.int32_t(0))
            each = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, 8)(None))
            word = builder.gep(words.data, [builder.mul(row, row.type(_STRIPE))])
            for byte, total in enumerate(sums):
                marks = builder.bitcast(builder.load(builder.gep(word, [row.type(byte)])), flags)
                before = builder.load(total)
                builder.store(builder.select(marks, builder.fadd(before, each), before), total)
        for byte, total in enumerate(sums):
            place = builder.gep(builder.bitcast(out.data, floats.as_pointer()), [row.type(byte)])
            builder.store(builder.load(total), place, align=8)

    return types.void(words, rows, weight, out), generate


@kernel
def _sum_bits(stripes: np.ndarray, rows: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    for stripe in range(len(stripes)):
        _sum_marked(stripes[stripe], rows, weight, out[stripe])
