"""Baum-Welch against hmmlearn, against a sum over all paths, and at its extremes."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reweigh.hmm.baum_welch import Models, expect, log_likelihoods, train
from reweigh.hmm.sequences import Sequences, Tokens


def sticky_sequences(lengths, n_symbols, seed=0):
    random = np.random.RandomState(seed)
    emission = random.dirichlet(np.full(n_symbols, 0.5), 2)
    parts = []
    for length in lengths:
        state = (random.rand(length) < 0.1).cumsum() % 2
        parts.append((random.rand(length, 1) > emission.cumsum(axis=1)[state, :-1]).sum(axis=1))
    return Sequences.of(parts)


def peer_of(models, m, n_iter):
    _, n_states, n_symbols = models.emission.shape
    hmm = pytest.importorskip("hmmlearn.hmm")
    peer = hmm.CategoricalHMM(n_states, n_features=n_symbols, init_params="", n_iter=n_iter, tol=-1)
    peer.startprob_, peer.transmat_ = models.start[m].copy(), models.transition[m].copy()
    peer.emissionprob_ = models.emission[m].copy()
    return peer


@pytest.mark.parametrize("n_states", [1, 2, 3])
def test_matches_hmmlearn_from_the_same_start(n_states):
    # Lengths on both sides of the span, and more models than one vector holds.
    sequences = sticky_sequences([1, 2, 300, 2048, 2049, 2050, 4200], 7)
    starts = Models.random(35, n_states, 7, np.random.RandomState(1))
    ours, n_iter = train(starts, sequences, np.ones(7), 25)
    logs, X = log_likelihoods(ours, sequences), sequences.symbols[:, None]
    assert (n_iter == 25).all()
    for m in (0, 34):
        peer = peer_of(starts, m, 25).fit(X, sequences.lengths)
        assert_allclose(ours.start[m], peer.startprob_, atol=1e-8, rtol=0)
        assert_allclose(ours.transition[m], peer.transmat_, atol=1e-8, rtol=0)
        assert_allclose(ours.emission[m], peer.emissionprob_, atol=1e-8, rtol=0)
        assert logs[:, m].sum() == pytest.approx(peer.score(X, sequences.lengths), abs=1e-8)


def test_likelihood_is_the_sum_over_all_paths():
    models, symbols = Models.random(1, 3, 4, np.random.RandomState(0)), [3, 0, 0, 2, 1]
    start, transition, emission = models.start[0], models.transition[0], models.emission[0]
    total = sum(
        start[path[0]] * transition[path[:-1], path[1:]].prod() * emission[path, symbols].prod()
        for path in product(range(3), repeat=5)
    )
    found = log_likelihoods(models, Sequences.of([[], symbols]))
    assert_allclose(found[:, 0], [0, np.log(total)], atol=1e-13)


def test_a_million_tokens_do_not_underflow():
    sequences = sticky_sequences([1_000_000], 5)
    starts = Models.random(2, 2, 5, np.random.RandomState(0))
    ours, _ = train(starts, sequences, np.ones(1), 1)
    peer = peer_of(starts, 1, 1).set_params(implementation="scaling")
    peer.fit(sequences.symbols[:, None])
    assert_allclose(ours.emission[1], peer.emissionprob_, atol=1e-8, rtol=0)
    expected = peer.score(sequences.symbols[:, None])
    assert log_likelihoods(ours, sequences)[0, 1] == pytest.approx(expected, rel=1e-11)


def test_an_impossible_sequence_scores_low_and_can_be_learned():
    only_zeros = Models.of(np.eye(2)[None, 0], np.eye(2)[None], np.eye(3)[None, :2])
    sequences = Sequences.of([[0] * 5000, [0, 1] * 2500, [2] * 5000])
    possible, *impossible = log_likelihoods(only_zeros, sequences)[:, 0]
    assert possible == pytest.approx(0, abs=1e-9)
    assert all(-1e7 < log < -1e5 for log in impossible)
    trained, _ = train(only_zeros, sequences, np.ones(3), 3)
    assert_allclose(trained.emission.sum(axis=2), 1)
    assert log_likelihoods(trained, sequences).min() > -1e4


def test_a_model_does_not_depend_on_threads_or_on_its_batch():
    sequences, weight = sticky_sequences([3000, 3000], 6), np.ones(2)
    starts = Models.random(70, 2, 6, np.random.RandomState(0))
    together, n_iter = train(starts, sequences, weight, 60, tol=1e-5, n_threads=3)
    assert len(set(n_iter)) > 5  # so the lanes were packed anew
    for m in (3, 69):
        alone, _ = train(Models(starts.table[[m]]), sequences, weight, 60, tol=1e-5)
        assert_array_equal(alone.table[0], together.table[m])


def test_a_weight_counts_as_repeats():
    a, b, c = sticky_sequences([50, 80, 30], 4)[0], [1, 2, 3], [0, 0]
    models = Models.random(3, 2, 4, np.random.RandomState(0))
    weighed, _ = expect(models, Sequences.of([a, b, c]), np.array([2.0, 1, 0]))
    repeated, _ = expect(models, Sequences.of([a, a, b]), np.ones(3))
    assert_allclose(weighed.table, repeated.table)
    assert_allclose(weighed.emission.sum(axis=(1, 2)), 103)


def test_a_symbol_outside_the_table_is_refused():
    with pytest.raises(ValueError, match="symbol"):
        log_likelihoods(Models.random(1, 2, 3, np.random.RandomState(0)), Sequences.of([[3]]))


def test_rare_and_unseen_tokens_share_the_last_symbol():
    tokens = Tokens.read([["b", "a", "b", ("x", 1)], "ab", np.array([7, 7, 7, 7])])
    assert tokens.commonest(2, np.ones(3)) == [7, "b"]
    assert tokens.commonest(9, np.array([0, 1.0, 0])) == ["a", "b"]
    assert Tokens.read([["b", "a", "new", 7]]).encode([7, "b"])[0].tolist() == [1, 2, 2, 0]
