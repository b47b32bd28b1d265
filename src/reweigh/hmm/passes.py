"""The forward and backward passes, for `WIDTH` models at once.

Every array ends in an axis of `WIDTH` models, which is read and written as one SIMD vector.

The models come as one table, and their expected counts go to another of the same shape. With N
states, row `i < N` holds the transitions from state i, row N the start, and row `N + 1 + s` each
state's emission of symbol s.

Nothing underflows while no probability is below `FLOOR`: each token's row is scaled by a power of
two, which needs neither a division nor a logarithm, and loses no bits.
"""

from functools import partial
from typing import Any

import numpy as np

from reweigh.runtime.jit import inline, kernel
from reweigh.runtime.simd import constructors, store, unit_scale

WIDTH = 32
FLOOR = 1e-40

load, broadcast = constructors(WIDTH)


@inline
def _add(array: np.ndarray, value: Any) -> None:
    store(array, load(array) + value)


@inline
def _total(states: tuple, row: np.ndarray) -> Any:
    total = load(row[0])
    for i in range(1, len(states)):
        total = total + load(row[i])
    return total


@inline
def _copy(states: tuple, row: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        store(out[i], load(row[i]))


@inline
def _forward(states: tuple, table: np.ndarray, symbols: np.ndarray, alpha: np.ndarray) -> Any:
    """Fill a row of alpha for each symbol, after row 0, and sum the exponents of their scales."""
    n, exponents = len(states), broadcast(0.0)
    for row in range(len(symbols)):
        exponent, scale = unit_scale(_total(states, alpha[row]))
        exponents = exponents + exponent
        emission = n + 1 + symbols[row]
        for j in range(n):
            reached = load(alpha[row, 0]) * load(table[0, j])
            for i in range(1, n):
                reached = reached + load(alpha[row, i]) * load(table[i, j])
            store(alpha[row + 1, j], reached * (scale * load(table[emission, j])))
    return exponents


@inline
def _backward(
    states: tuple,
    table: np.ndarray,
    symbols: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Go back over `_forward`'s rows, adding to the counts. Row 1 of beta is scratch."""
    n = len(states)
    for row in range(len(symbols) - 1, -1, -1):
        _, scale = unit_scale(_total(states, alpha[row]))
        emission = n + 1 + symbols[row]
        for j in range(n):
            later = load(beta[0, j])
            store(beta[1, j], later * (scale * load(table[emission, j])))
            _add(counts[emission, j], later * load(alpha[row + 1, j]))
        for i in range(n):
            here, earlier = load(alpha[row, i]), broadcast(0.0)
            for j in range(n):
                path = load(table[i, j]) * load(beta[1, j])
                _add(counts[i, j], here * path)
                earlier = earlier + path
            store(beta[0, i], earlier)


@partial(kernel, fastmath={"contract"})  # here and in the callees, products fuse with sums
def forward_backward(
    states: tuple,
    table: np.ndarray,
    symbols: np.ndarray,
    bounds: np.ndarray,
    weight: np.ndarray,
    alpha: np.ndarray,
    saved: np.ndarray,
    beta: np.ndarray,
    counts: np.ndarray,
    likelihood: np.ndarray,
) -> None:
    """Find each sequence's likelihood, and add to the expected counts of those with weight.

    states : tuple of N zeros, so that N is known when the loops are compiled
    table, counts : (N + 1 + n_symbols, N, WIDTH)
    symbols, bounds, weight : sequence s is `symbols[bounds[s]:bounds[s + 1]]`
    alpha : (span + 1, N, WIDTH)
        A longer sequence is taken a span at a time, and its spans are run again on the way back.
    saved : (the most spans in a sequence, N, WIDTH), for the alpha before each span
    beta : (2, N, WIDTH)
    likelihood : (n_sequences, 2, WIDTH)
        Receives m and e, for a likelihood of `m / 2**e`. Empty sequences are passed over.
    """
    n, span = len(states), len(alpha) - 1
    for s in range(len(weight)):
        first, end = bounds[s], bounds[s + 1]
        if first == end:
            continue
        opening = n + 1 + symbols[first]
        for j in range(n):
            store(alpha[0, j], load(table[n, j]) * load(table[opening, j]))
        n_spans, exponents, last = (end - first + span - 2) // span, broadcast(0.0), 0
        for part in range(n_spans):
            start = first + 1 + part * span
            _copy(states, alpha[last], alpha[0])
            _copy(states, alpha[0], saved[part])
            last = min(span, end - start)
            exponents = exponents + _forward(states, table, symbols[start : start + last], alpha)
        total = _total(states, alpha[last])
        store(likelihood[s, 0], total)
        store(likelihood[s, 1], exponents)
        if not weight[s]:
            continue
        for j in range(n):
            store(beta[0, j], broadcast(weight[s]) / total)
        for part in range(n_spans - 1, -1, -1):
            start = first + 1 + part * span
            stop = min(start + span, end)
            if stop < end:
                _copy(states, saved[part], alpha[0])
                _forward(states, table, symbols[start:stop], alpha)
            _backward(states, table, symbols[start:stop], alpha, beta, counts)
        for j in range(n):
            posterior = load(alpha[0, j]) * load(beta[0, j])
            _add(counts[n, j], posterior)
            _add(counts[opening, j], posterior)
