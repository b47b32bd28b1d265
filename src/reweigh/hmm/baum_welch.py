"""Training and scoring a batch of models. No result depends on the threads or on the batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh.hmm.passes import FLOOR, WIDTH, forward_backward
from reweigh.hmm.sequences import Sequences
from reweigh.runtime.simd import aligned_empty
from reweigh.runtime.threads import blocks, thread_map

_SPAN = 2048  # tokens whose forward probabilities are held at once
_TERMS_PER_TASK = 100_000  # less work than this is not worth handing over


@dataclass(frozen=True, eq=False)
class Models:
    """Hidden Markov models, or their expected counts.

    Attributes
    ----------
    table : ndarray of shape (n_models, n_states + 1 + n_symbols, n_states)
        Laid out as in `reweigh.hmm.passes`.
    """

    table: np.ndarray

    @classmethod
    def of(cls, start: np.ndarray, transition: np.ndarray, emission: np.ndarray) -> "Models":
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
    def transition(self) -> np.ndarray:
        """Of shape (n_models, from state, to state)."""
        return self.table[:, : self.table.shape[2]]

    @property
    def start(self) -> np.ndarray:
        """Of shape (n_models, n_states)."""
        return self.table[:, self.table.shape[2]]

    @property
    def emission(self) -> np.ndarray:
        """Of shape (n_models, n_states, n_symbols)."""
        return self.table[:, self.table.shape[2] + 1 :].swapaxes(1, 2)

    def normalised(self, smoothing: float = 0.0) -> "Models":
        """Turn counts into probabilities, after adding `smoothing` to each."""
        parts = self.start, self.transition, self.emission
        least = smoothing or 1e-300  # a state that is never visited becomes uniform
        counts = (np.add(part, least, order="C") for part in parts)
        return Models.of(*(part / part.sum(axis=-1, keepdims=True) for part in counts))


def log_likelihoods(models: Models, sequences: Sequences, n_threads: int = 1) -> np.ndarray:
    """Give each sequence's under each model, of shape (n_sequences, n_models). Always finite."""
    return expect(models, sequences, np.zeros(len(sequences)), n_threads)[1]


def expect(
    models: Models, sequences: Sequences, weight: np.ndarray, n_threads: int = 1
) -> tuple[Models, np.ndarray]:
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
        alpha, saved, beta = (aligned_empty(np.float64, n, n_states, width=WIDTH) for n in sizes)
        found = np.zeros((part.stop - part.start, len(sequences), 2, WIDTH))
        found[:, :, 0] = 1.0
        for table, sums, out in zip(tables[part], counts[part], found, strict=True):
            forward_backward(states, table, symbols, bounds, weight, alpha, saved, beta, sums, out)
        logs[:, part] = (np.log(found[:, :, 0]) - math.log(2) * found[:, :, 1]).swapaxes(0, 1)

    per_task = 1 + _TERMS_PER_TASK // (1 + len(symbols) * n_states**2)
    thread_map(run, blocks(n_batches, per_task), n_threads)
    counted = np.moveaxis(counts, -1, 1).reshape(padded.shape)[: len(models)]
    return Models(counted), logs.reshape(len(sequences), len(padded))[:, : len(models)]


def train(
    models: Models,
    sequences: Sequences,
    weight: np.ndarray,
    max_iter: int,
    tol: float = 0.0,
    smoothing: float = 0.0,
    n_threads: int = 1,
    on_iteration: Callable[[], object] = lambda: None,
) -> tuple[Models, np.ndarray]:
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
