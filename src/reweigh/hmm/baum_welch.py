"""Training and scoring a batch of models. No result depends on the threads or on the batch.

The forward and backward passes take `WIDTH` models at once. Each of their arrays ends in an axis
of that many, which is read and written as one SIMD vector.

Nothing underflows while no probability is below `FLOOR`: each token's row is scaled by a power of
two, which needs neither a division nor a logarithm, and loses no bits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from reweigh.hmm.sequences import Sequences
from reweigh.runtime.jit import Array, inline, kernel
from reweigh.runtime.simd import aligned_empty, constructors, store, unit_scale
from reweigh.runtime.threads import blocks, thread_map

WIDTH = 32
FLOOR = 1e-40
_SPAN = 2048  # tokens whose forward probabilities are held at once
_TERMS_PER_TASK = 100_000  # less work than this is not worth handing over

load, broadcast = constructors(WIDTH)


@dataclass(frozen=True, eq=False)
class Models:
    """Hidden Markov models, or their expected counts.

    With N states, row `i < N` of a model's table holds the transitions from state i, row N the
    start, and row `N + 1 + s` each state's emission of symbol s.
    """

    table: Array  # (n_models, N + 1 + n_symbols, N)

    @classmethod
    def of(cls, start: Array, transition: Array, emission: Array) -> "Models":
        """Put the three kinds of parameter together."""
        return cls(np.concatenate([transition, start[:, None], emission.swapaxes(1, 2)], axis=1))

    @classmethod
    def random(
        cls, n_models: int, n_states: int, n_symbols: int, random: np.random.RandomState
    ) -> "Models":
        """Draw every distribution uniformly from all that are possible."""
        shape = (n_models, n_states + 1 + n_symbols, n_states)
        return cls(random.standard_exponential(shape)).normalised()

    def __len__(self) -> int:
        return len(self.table)

    @property
    def transition(self) -> Array:
        """Of shape (n_models, from state, to state)."""
        return self.table[:, : self.table.shape[2]]

    @property
    def start(self) -> Array:
        """Of shape (n_models, n_states)."""
        return self.table[:, self.table.shape[2]]

    @property
    def emission(self) -> Array:
        """Of shape (n_models, n_states, n_symbols)."""
        return self.table[:, self.table.shape[2] + 1 :].swapaxes(1, 2)

    def normalised(self, smoothing: float = 0.0) -> "Models":
        """Turn counts into probabilities, after adding `smoothing` to each."""
        parts = self.start, self.transition, self.emission
        least = smoothing or 1e-300  # a state that is never visited becomes uniform
        counts = (np.add(part, least, order="C") for part in parts)
        return Models.of(*(part / part.sum(axis=-1, keepdims=True) for part in counts))


def log_likelihoods(models: Models, sequences: Sequences, n_threads: int = 1) -> Array:
    """Give each sequence's under each model, of shape (n_sequences, n_models). Always finite."""
    return expect(models, sequences, np.zeros(len(sequences)), n_threads)[1]


def expect(
    models: Models, sequences: Sequences, weight: Array, n_threads: int = 1
) -> tuple[Models, Array]:
    """Give the expected counts over weighted sequences, and their `log_likelihoods`."""
    _, n_rows, n_states = models.table.shape
    symbols, longest = sequences.symbols, int(sequences.lengths.max(initial=1))
    if symbols.size and not 0 <= symbols.min() <= symbols.max() < n_rows - n_states - 1:
        raise ValueError("A sequence has a symbol that the models lack.")
    n_batches, states, bounds = -(-len(models) // WIDTH), (0,) * n_states, sequences.bounds
    padded = np.full((n_batches * WIDTH, n_rows, n_states), 1 / n_states)
    np.maximum(models.table, FLOOR, out=padded[: len(models)])
    tables, counts = aligned_empty(np.float64, 2, n_batches, n_rows, n_states, width=WIDTH)
    tables[...] = np.moveaxis(padded.reshape(n_batches, WIDTH, n_rows, n_states), 1, -1)
    counts[...], logs = 0.0, np.empty((len(sequences), n_batches, WIDTH))

    def run(part: slice) -> None:
        sizes = min(longest, _SPAN) + 1, longest // _SPAN + 1, 2
        scratch = tuple(aligned_empty(np.float64, n, n_states, width=WIDTH) for n in sizes)
        found = np.zeros((part.stop - part.start, len(sequences), 2, WIDTH))
        found[:, :, 0] = 1.0
        for table, sums, out in zip(tables[part], counts[part], found, strict=True):
            _forward_backward(states, table, (symbols, bounds, weight), scratch, sums, out)
        logs[:, part] = (np.log(found[:, :, 0]) - math.log(2) * found[:, :, 1]).swapaxes(0, 1)

    per_task = 1 + _TERMS_PER_TASK // (1 + len(symbols) * n_states**2)
    thread_map(run, blocks(n_batches, per_task), n_threads)
    counted = np.moveaxis(counts, -1, 1).reshape(padded.shape)[: len(models)]
    return Models(counted), logs.reshape(len(sequences), len(padded))[:, : len(models)]


def train(
    models: Models,
    sequences: Sequences,
    weight: Array,
    max_iter: int,
    tol: float = 0.0,
    smoothing: float = 0.0,
    n_threads: int = 1,
    on_iteration: Callable[[], object] = lambda: None,
) -> tuple[Models, Array]:
    """Run Baum-Welch from each model. Give the results, and how many iterations each took.

    A model stops once an iteration changes its log likelihood per token by less than `tol`. Later
    iterations spend no time on it.
    """
    table, n_iter = models.table.copy(), np.zeros(len(models), np.int64)
    active, before = np.arange(len(models)), np.full(len(models), -np.inf)
    least_change = tol * (weight * sequences.lengths).sum()
    for _ in range(max_iter):
        if active.size:
            counts, logs = expect(Models(table[active]), sequences, weight, n_threads)
            table[active] = counts.normalised(smoothing).table
            n_iter[active] += 1
            now = np.einsum("s,sm->m", weight, logs)
            going = np.abs(now - before) >= least_change
            active, before = active[going], now[going]
        on_iteration()
    return Models(table), n_iter


@inline
def _add(array: Array, value: Any) -> None:
    store(array, load(array) + value)


@inline
def _total(states: tuple, row: Array) -> Any:
    total = load(row[0])
    for i in range(1, len(states)):
        total = total + load(row[i])
    return total


@inline
def _copy(states: tuple, row: Array, out: Array) -> None:
    for i in range(len(states)):
        store(out[i], load(row[i]))


@inline
def _forward(states: tuple, table: Array, symbols: Array, alpha: Array) -> Any:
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
    states: tuple, table: Array, symbols: Array, alpha: Array, beta: Array, counts: Array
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
def _forward_backward(
    states: tuple, table: Array, data: tuple, scratch: tuple, counts: Array, likelihood: Array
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
    (symbols, bounds, weight), (alpha, saved, beta) = data, scratch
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
