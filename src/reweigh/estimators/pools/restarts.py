"""Training the restarts, and scoring the training sequences as if they were new.

A model likes the very sequences that it was trained on, so thresholds and probabilities learned
from their scores would be too sure. Each is therefore scored by models that lack its fold. Leaving
the fold out of the last iteration is free, but the states still remember some of it. So a class
whose lead does not dwarf what memory could give is trained again without each fold.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from reweigh.estimators.pools.restart_votes import leads
from reweigh.hmm.baum_welch import Models, expect, log_likelihoods, train
from reweigh.hmm.sequences import Sequences
from reweigh.runtime.threads import count_threads
from reweigh.training.folds import Folds
from reweigh.training.targets import Target
from reweigh.training.weights import count_rows

N_FOLDS = 3
_CLEAR_LEAD = 10  # times the optimism


class Trained(NamedTuple):
    """Restarts, likeliest first."""

    table: np.ndarray  # (classes, restarts, rows, states)
    n_iter: np.ndarray  # (classes, restarts)
    scores: np.ndarray  # (sequences, classes, restarts), out of fold


def per_symbol(models: Models, sequences: Sequences, n_threads: int) -> np.ndarray:
    """Give log likelihoods per symbol, of shape (n_sequences, n_models). Empty ones get NaN."""
    lengths = sequences.lengths[:, None]
    return log_likelihoods(models, sequences, n_threads) / np.where(lengths, lengths, np.nan)


def train_restarts(
    params: dict[str, Any],
    sequences: Sequences,
    n_symbols: int,
    labels: np.ndarray,
    weight: np.ndarray,
    hashes: np.ndarray,
    on_iteration: Callable[[], object],
) -> Trained:
    """Train each class's models from random starts, and score each sequence without its fold.

    `hashes` are equal for sequences that must share a fold.
    """
    random, n_threads = check_random_state(params["random_state"]), count_threads(params["n_jobs"])
    weight = weight * (count_rows(weight) / weight.sum())  # smoothing is counted in tokens
    counted = weight * (sequences.lengths > 0)
    fold = folds(hashes, labels, counted)
    parts = [sequences.where(fold == number) for number in range(N_FOLDS + 1)]
    members = [(labels == k) & (counted > 0) for k in range(labels.max() + 1)]
    scores = np.empty((len(labels), len(members), params["n_restarts"]))

    def score(k: int, lacking: Callable[[int], Models]) -> None:
        for number, part in enumerate(parts):
            scores[fold == number, k] = per_symbol(lacking(number), part, n_threads)

    classes = []
    for k, own in enumerate(members):
        starts = Models.random(params["n_restarts"], params["n_states"], n_symbols, random)
        classes.append(_ClassModels(params, starts, sequences.where(own), weight[own], fold[own]))
        classes[k].train(on_iteration)
        score(k, classes[k].recounted)
    typical = leads(scores.mean(axis=2))
    for k, own in enumerate(members):
        # By Akaike's rule, how much better a token scores for having been trained on.
        distinct = np.unique(hashes[own], return_index=True)[1]
        optimism = starts.table[0].size / sequences.lengths[own][distinct].sum()
        if abs(np.average(typical[own, k], weights=weight[own])) < _CLEAR_LEAD * optimism:
            score(k, classes[k].retrained)
    order = np.argsort(-np.sum([each.likelihood for each in classes], axis=0), kind="stable")
    tables = np.array([each.recounted(N_FOLDS).table[order] for each in classes])
    return Trained(tables, np.array([each.n_iter[order] for each in classes]), scores[..., order])


class _ClassModels:
    """One class's models, as they are without one fold. Fold `N_FOLDS` is never left out."""

    def __init__(
        self,
        params: dict[str, Any],
        starts: Models,
        sequences: Sequences,
        weight: np.ndarray,
        fold: np.ndarray,
    ) -> None:
        hashes, self._n_threads = sequences.hashes(), count_threads(params["n_jobs"])
        self._params, self._starts, self._weight, self._fold = params, starts, weight, fold
        self._sample = _shortened(sequences, hashes, params["max_tokens"])
        self._run = partial(
            train, tol=params["tol"], smoothing=params["smoothing"], n_threads=self._n_threads
        )

    def train(self, on_iteration: Callable[[], object]) -> None:
        """Train on all the folds, and keep the last iteration's counts apart for each."""
        sample, weight, max_iter = self._sample, self._weight, self._params["max_iter"]
        models, n_iter = self._run(
            self._starts, sample, weight, max_iter - 1, on_iteration=on_iteration
        )
        self.n_iter, self.likelihood, self._counts = n_iter + 1, np.zeros(len(models)), []
        for part in (self._fold == number for number in range(N_FOLDS + 1)):
            counts, logs = expect(models, sample.where(part), weight[part], self._n_threads)
            self._counts.append(counts.table)
            self.likelihood += np.einsum("s,sm->m", weight[part], logs)
        on_iteration()

    def recounted(self, number: int) -> Models:
        """Leave a fold out of the last iteration."""
        others = [counts for f, counts in enumerate(self._counts) if f != number or f == N_FOLDS]
        return Models(np.sum(others, axis=0)).normalised(self._params["smoothing"])

    def retrained(self, number: int) -> Models:
        """Leave a fold out from the start."""
        kept, max_iter = self._fold != number, self._params["max_iter"]
        if kept.all() or number == N_FOLDS:
            return self.recounted(number)
        return self._run(self._starts, self._sample.where(kept), self._weight[kept], max_iter)[0]


def folds(hashes: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Number the folds; copies share one. `N_FOLDS` marks sequences that cannot be held out."""
    target = Target("classification", labels, np.arange(labels.max() + 1))
    return Folds(hashes, target, weight, groups=hashes).numbers(N_FOLDS)


def _shortened(sequences: Sequences, hashes: np.ndarray, max_tokens: int | None) -> Sequences:
    """Keep the same share of every sequence, as one stretch from a place that its hash picks."""
    if max_tokens is None or len(sequences.symbols) <= max_tokens:
        return sequences
    lengths = sequences.lengths
    kept = np.ceil(lengths * (max_tokens / lengths.sum())).clip(2, None).clip(None, lengths)
    starts = (hashes * 2**16 % 1 * (lengths - kept + 1)).astype(int)  # the top bits chose the fold
    stops = starts + kept.astype(int)
    return Sequences.of([sequences[s][starts[s] : stops[s]] for s in range(len(sequences))])
