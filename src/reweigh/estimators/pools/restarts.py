"""Training the restarts, and scoring the training sequences as if they were new.

A model likes the very sequences that it was trained on, so thresholds and probabilities learned
from their scores would be too sure. Each is therefore scored by models that lack its fold. Leaving
the fold out of the last iteration is free, but the states still remember some of it. So a class
whose lead does not dwarf what memory could give is trained again without each fold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from reweigh.estimators.pools.restart_votes import leads
from reweigh.hmm.baum_welch import Models, expect, log_likelihoods, train
from reweigh.hmm.sequences import Sequences
from reweigh.model.restarts import Restarts
from reweigh.runtime.threads import count_threads
from reweigh.training.folds import Folds
from reweigh.training.targets import Target
from reweigh.training.weights import count_rows

N_FOLDS = 3
_CLEAR_LEAD = 10  # times the optimism; training again takes three times as long


def per_symbol(models: Models, sequences: Sequences, n_threads: int) -> np.ndarray:
    """Give log likelihoods per symbol, of shape (n_sequences, n_models). Empty ones get NaN."""
    lengths = sequences.lengths[:, None]
    return log_likelihoods(models, sequences, n_threads) / np.where(lengths, lengths, np.nan)


def train_restarts(
    params: dict[str, Any],
    sequences: Sequences,
    alphabet: list[Any],
    target: Target,
    weight: np.ndarray,
    groups: np.ndarray,
    on_iteration: Callable[[], object],
) -> tuple[Restarts, np.ndarray]:
    """Train each class's models from random starts. `groups` has a hash for each sequence.

    Give the restarts, likeliest first, and their scores out of fold.
    """
    random, n_threads = check_random_state(params["random_state"]), count_threads(params["n_jobs"])
    weight = weight * (count_rows(weight) / weight.sum())  # smoothing is counted in tokens
    labels, counted = target.values, weight * (sequences.lengths > 0)
    folds = Folds(groups, target, counted, groups=groups)
    fold = np.full(len(labels), N_FOLDS)  # which is never left out
    for number, (_, held) in enumerate(folds.splits(N_FOLDS)):
        fold[held] = number
    parts = [sequences.where(fold == number) for number in range(N_FOLDS + 1)]
    members = [(labels == k) & (counted > 0) for k in range(len(target.classes))]
    scores = np.empty((len(labels), len(members), params["n_restarts"]))

    def score(k: int, lacking: Callable[[int], Models]) -> None:
        for number, part in enumerate(parts):
            scores[fold == number, k] = per_symbol(lacking(number), part, n_threads)

    classes = []
    for k, own in enumerate(members):
        starts = Models.random(params["n_restarts"], params["n_states"], len(alphabet) + 1, random)
        sample = _shortened(sequences.where(own), params["max_tokens"])
        classes.append(_ClassModels(params, starts, sample, weight[own], fold[own], n_threads))
        classes[k].train(on_iteration)
        score(k, classes[k].recounted)
    typical = leads(scores.mean(axis=2))
    for k, own in enumerate(members):
        # By Akaike's rule, how much better a token scores for having been trained on.
        distinct = np.unique(groups[own], return_index=True)[1]
        optimism = starts.table[0].size / sequences.lengths[own][distinct].sum()
        if abs(np.average(typical[own, k], weights=weight[own])) < _CLEAR_LEAD * optimism:
            score(k, classes[k].retrained)
    order = np.argsort(-np.sum([each.likelihood for each in classes], axis=0), kind="stable")
    table = np.ravel([each.recounted(N_FOLDS).table[order] for each in classes]).tolist()
    n_iter = np.ravel([each.n_iter[order] for each in classes]).tolist()
    shape = len(classes), params["n_restarts"], params["n_states"]
    return Restarts(alphabet, *shape, table, n_iter), scores[..., order]


@dataclass
class _ClassModels:
    """One class's models, as they are without one fold. Fold `N_FOLDS` is never left out."""

    params: dict[str, Any]
    starts: Models
    sample: Sequences
    weight: np.ndarray
    fold: np.ndarray
    n_threads: int

    def train(self, on_iteration: Callable[[], object]) -> None:
        """Train on all the folds, and keep the last iteration's counts apart for each."""
        sample, weight, max_iter = self.sample, self.weight, self.params["max_iter"]
        models, n_iter = self._run(sample, weight, max_iter - 1, on_iteration=on_iteration)
        self.n_iter, self.likelihood, self._counts = n_iter + 1, np.zeros(len(models)), []
        for part in (self.fold == number for number in range(N_FOLDS + 1)):
            counts, logs = expect(models, sample.where(part), weight[part], self.n_threads)
            self._counts.append(counts.table)
            self.likelihood += np.einsum("s,sm->m", weight[part], logs)
        on_iteration()

    def recounted(self, number: int) -> Models:
        """Leave a fold out of the last iteration."""
        others = [counts for f, counts in enumerate(self._counts) if f != number or f == N_FOLDS]
        return Models(np.sum(others, axis=0)).normalised(self.params["smoothing"])

    def retrained(self, number: int) -> Models:
        """Leave a fold out from the start."""
        if (kept := self.fold != number).all() or number == N_FOLDS:
            return self.recounted(number)
        return self._run(self.sample.where(kept), self.weight[kept], self.params["max_iter"])[0]

    def _run(self, sample: Sequences, weight: np.ndarray, max_iter: int, **more: Any) -> tuple:
        settings = self.params["tol"], self.params["smoothing"], self.n_threads
        return train(self.starts, sample, weight, max_iter, *settings, **more)


def _shortened(sequences: Sequences, max_tokens: int | None) -> Sequences:
    """Keep the same share of every sequence, as one stretch from a place that its hash picks."""
    if max_tokens is None or len(sequences.symbols) <= max_tokens:
        return sequences
    lengths, hashes = sequences.lengths, sequences.hashes()
    kept = np.ceil(lengths * (max_tokens / lengths.sum())).clip(2, None).clip(None, lengths)
    starts = (hashes * 2**16 % 1 * (lengths - kept + 1)).astype(int)  # the top bits chose the fold
    stops = starts + kept.astype(int)
    return Sequences.of([sequences[s][starts[s] : stops[s]] for s in range(len(sequences))])
