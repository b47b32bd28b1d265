"""Sorting: whole columns with NumPy's vectorised sort, and short lists inside kernels."""

import numpy as np

from reweigh.runtime.intrinsics import AHEAD, bits_of, from_bits, prefetch
from reweigh.runtime.jit import inline, inner, kernel, lazy, signed
from reweigh.runtime.simd import WIDTH, broadcast, load, store, where

_NAN = 0x7FF8 << 48  # the bits of a NaN that sorts last
_FEWEST_RANKED, MOST_RANKED = 4, 512


def sort_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the order that sorts a 1-D array, and its values in that order."""
    order, ascending = np.empty(len(values), np.uint32), np.empty(len(values))
    sort_lines(np.ascontiguousarray(values, np.float64)[None], order[None], ascending[None])
    return order, ascending


def sort_lines(values: np.ndarray, order: np.ndarray, ascending: np.ndarray) -> None:
    """Sort each line of the 2-D float64 `values` into `ascending`, NaN last, and fill `order`.

    Sorting integers that hold a value's leading bits and its position is several times
    quicker than `argsort`. Float32 values fit whole; others that share their leading
    bits are put in order afterwards.
    """
    keys = ascending.view(np.int64)
    position_mask = (1 << values.shape[1].bit_length()) - 1
    lost = _pack(values, position_mask, keys)
    keys.sort()
    if not _unpack(keys, position_mask, lost, values, order, ascending):
        repair = ascending.argsort(kind="stable")  # linear on nearly sorted input
        order[:] = np.take_along_axis(order, repair, 1)
        ascending[:] = np.take_along_axis(ascending, repair, 1)


@inline
def in_float_order(bits: int) -> int:
    """Turn a float64's bits into an integer that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@kernel
def _pack(values: np.ndarray, position_mask: int, keys: np.ndarray) -> bool:
    """Make keys that sort as the values do, and say whether any value lost digits."""
    lost = 0
    for line in range(values.shape[0]):
        for i in range(values.shape[1]):
            value = values[line, i]
            bits = bits_of(value) if value == value else _NAN
            keys[line, i] = in_float_order(bits) & ~position_mask | i
            lost |= bits & position_mask
    return lost != 0


@kernel
def _unpack(
    keys: np.ndarray,
    position_mask: int,
    lost: bool,
    values: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Turn sorted keys back into values, and say whether those are in order."""
    moves, length = 0, values.shape[1]
    for line in range(values.shape[0]):
        for i in range(0 if lost else length):
            key = keys[line, i]
            order[line, i] = key & position_mask
            out[line, i] = from_bits(in_float_order(key) & ~position_mask)
        for i in range(length if lost else 0):
            prefetch(values[line], keys[line, min(i + AHEAD, length - 1)] & position_mask)
            position = keys[line, i] & position_mask
            value, at = values[line, position], i
            # The few values that share their leading digits are put right by insertion.
            while at and value < out[line, at - 1] and moves < values.size:
                out[line, at], order[line, at] = out[line, at - 1], order[line, at - 1]
                at, moves = at - 1, moves + 1
            out[line, at], order[line, at] = value, position
    return moves < values.size


@lazy
@inner
def sort_by_key(keys: np.ndarray, items: np.ndarray, count: int, scratch: np.ndarray) -> None:
    """Sort the first `count` of `keys` and of the ascending `items` together, and stably.

    `keys` has WIDTH items to spare. `scratch` has four lines of MOST_RANKED floats.
    """
    if not _FEWEST_RANKED <= count <= MOST_RANKED:
        _shell_sort(keys, items, count)
        return
    # An item's rank is the number below it. Counting in SIMD vectors beats mispredicted branches.
    ranks, n_equal, old_keys, old_items = scratch[0], scratch[1], scratch[2], scratch[3]
    for start in range(0, count, WIDTH):
        own, below = load(keys[start:]), broadcast(0.0)
        for j in range(count):
            below = where(own > keys[j], below + 1.0, below)
        store(ranks[start:], below)
        store(old_keys[start:], own)
        store(n_equal[start:], 0.0)
    for i in range(count):
        old_items[i] = items[i]
    for i in range(count):
        rank = signed(ranks[i])
        at = rank + signed(n_equal[rank])
        keys[at], items[at] = old_keys[i], signed(old_items[i])
        n_equal[rank] += 1


@inline
def _shell_sort(keys: np.ndarray, items: np.ndarray, count: int) -> None:
    gap = 1
    while gap * 8 < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            key, item = keys[i], items[i]
            at = i
            while at >= gap and (
                keys[at - gap] > key or (keys[at - gap] == key and items[at - gap] > item)
            ):
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, item
        gap //= 3
