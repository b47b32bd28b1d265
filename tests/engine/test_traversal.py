"""The predictor against a plain walk down random forests, at the edges of its blocks and keys."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from reweigh.boosting.aggregate import Median
from reweigh.engine.predict import predictor as predicting
from reweigh.engine.predict.predictor import Predictor
from reweigh.model.forest import LEAF, Forest

N_LEVELS = 70  # of the last of five columns
TINY = 5e-324
EDGES = np.array([-np.inf, -1e300, -1.5, -TINY, -0.0, 0.0, TINY, 0.1, 1.5, 1e300, np.inf])


def random_forest(sizes, n_outputs=1, width=1, by_category=True):
    """Trees with so many splits each. Leaves hold whole numbers, so ties are common."""
    rng, nodes = np.random.default_rng(len(sizes)), []
    for n_splits in sizes:
        tree = [{}]
        for _ in range(n_splits):
            leaves = [node for node in tree if not node]
            column = int(rng.integers(4 + by_category))
            n_listed = rng.choice([1, 2, 40]) if column == 4 else 0
            leaves[rng.integers(len(leaves))].update(
                column=column,
                threshold=rng.choice(EDGES) if rng.random() < 0.3 else rng.normal(),
                missing_left=rng.random() < 0.5,
                left=len(tree),
                listed=sorted(rng.choice(N_LEVELS, n_listed, replace=False)),
            )
            tree += [{}, {}]
        nodes += tree
    leaf = {"column": LEAF, "threshold": 0, "missing_left": False, "left": 0, "listed": []}
    arrays = {name: [node.get(name, blank) for node in nodes] for name, blank in leaf.items()}
    return Forest.of(
        **arrays,
        **dict.fromkeys(["seed", "cover", "impurity", "gain"], ()),
        **dict.fromkeys(["n_mixed", "mixed_class", "mixed_weight"], ()),
        size=2 * np.array(sizes) + 1,
        output=rng.integers(n_outputs - width + 1, size=len(nodes)),
        value=rng.integers(-9, 10, (len(nodes), width)),
        n_levels=list(map(len, arrays["listed"])),
        levels=[level for listed in arrays["listed"] for level in listed],
    )


def random_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 5))
    X = np.where(rng.random(X.shape) < 0.4, rng.choice(EDGES, X.shape), X)
    X[:, 4] = rng.choice([-0.0, *range(N_LEVELS)], n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def walk(forest, X):
    """Each tree's leaf for each row, as the model format describes it."""

    def leaf(root, row):
        node = root
        while forest.column[node] != LEAF:
            value, left = row[forest.column[node]], forest.missing_left[node]
            if forest.n_levels[node]:
                left ^= value in forest.levels[slice(*forest.level_start[node : node + 2])]
            elif value == value:
                left = value <= forest.threshold[node]
            node = root + forest.left[node] + (not left)
        return node

    return np.array([[leaf(root, row) for row in X.tolist()] for root in forest.root[:-1]])


def sums(forest, leaves, n_outputs):
    scores = np.zeros((leaves.shape[1], n_outputs))
    for (_, row), leaf in np.ndenumerate(leaves):
        scores[row, forest.output[leaf] :][: forest.value.shape[1]] += forest.value[leaf]
    return scores


@pytest.mark.parametrize("n_rows", [1, 12, 13, 64, 65, 150])
@pytest.mark.parametrize(("n_outputs", "width"), [(1, 1), (3, 1), (11, 11)])
@pytest.mark.parametrize("by_category", [False, True])
@pytest.mark.parametrize("sizes", [[1] * 40, [0, 1, 2, 7, 30, 1, 600]], ids=["stumps", "trees"])
def test_leaves_and_scores(sizes, by_category, n_outputs, width, n_rows):
    forest, X = random_forest(sizes, n_outputs, width, by_category), random_rows(n_rows)
    predictor, leaves = Predictor(forest, n_outputs), walk(forest, X)
    for stored in (X, np.asfortranarray(X), sparse.csr_array(X)):
        assert_array_equal(list(predictor.leaves(stored)), leaves)
        assert_array_equal(predictor.scores(stored), sums(forest, leaves, n_outputs))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [385, 389, 517])  # the last thread gets one row, few or many
def test_blocks_taken_together_and_shared_among_threads(monkeypatch, n_rows, store):
    monkeypatch.setattr(predicting, "_CACHE", 8000)
    monkeypatch.setattr(predicting, "_WORK_PER_TASK", 1)
    monkeypatch.setattr(predicting, "_LEAVES_AT_ONCE", 1000)
    forest, X = random_forest([400, 1, 500, 3, 300]), random_rows(n_rows)
    predictor, leaves = Predictor(forest, 1), walk(forest, X)
    assert predictor.plan.below.any()
    assert predictor._blocks_together == 3
    assert_array_equal(list(predictor.leaves(store(X), 3)), leaves)
    assert_array_equal(predictor.scores(store(X), 3), sums(forest, leaves, 1))
    medians = np.sort(forest.value[leaves, 0], axis=0)[2]
    assert_array_equal(predictor.medians(store(X), np.ones(5), 3), medians)
    assert_array_equal(list(predictor.staged_medians(store(X), np.ones(5), 3))[-1], medians)


def test_no_rows():
    predictor, X = Predictor(random_forest([1, 5]), 1), np.empty((0, 5))
    assert predictor.scores(X).shape == (0, 1)
    assert predictor.medians(X, np.ones(2)).shape == (0,)
    assert np.shape(list(predictor.staged_medians(X, np.ones(2)))) == (2, 0)
    assert np.shape(list(predictor.leaves(X))) == (2, 0)


def test_running_medians_outgrow_their_room():
    values = np.random.default_rng(0).normal(size=(151, 9)) + np.outer(range(151), range(-4, 5))
    running = Median(9)
    for n, line in enumerate(values):
        medians = running.add([(None, line[:, None])], 1.0)
        assert_array_equal(medians[:, 0], np.sort(values[: n + 1], axis=0)[n // 2])


def lower_median(values, weights):
    weights = [Fraction(weight).limit_denominator(10**6) for weight in weights]
    if not any(weights):
        return values[0]
    pairs = list(zip(values, weights, strict=True))
    return min(v for v in values if 2 * sum(w for u, w in pairs if u <= v) >= sum(weights))


@pytest.mark.parametrize("n_rows", [1, 70])
@pytest.mark.parametrize(
    "alphas",
    [[0.1] * 12, [0.1, 0.2, 0.3] * 4, [0, 0, 1, 0, 2, 1, 0], [0], [0.01, 5, 0.02, 0.03, 90, 1, 85]],
    ids=str,
)
def test_every_way_to_a_median(alphas, n_rows):
    forest, X = random_forest([5, 0, 1, 9] * 3), random_rows(n_rows)
    predictor, alphas = Predictor(forest, 1, summed=False), np.array(alphas, float)
    values = forest.value[walk(forest, X), 0]
    stages = list(predictor.staged_medians(X, alphas))
    running = Median(n_rows)
    assert len(stages) == len(alphas)
    for n, (stage, step) in enumerate(zip(stages, predictor.steps(X), strict=False), 1):
        expected = [lower_median(row, alphas[:n]) for row in values[:n].T]
        assert_array_equal(stage, expected)
        assert_array_equal(predictor.medians(X, alphas[:n]), expected)
        assert_array_equal(running.add([step], alphas[n - 1])[:, 0], expected)
