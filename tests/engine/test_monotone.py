"""Under monotone constraints, every node has the best of the splits that are allowed."""

import numpy as np
import pytest
from awkward import problem
from numpy.testing import assert_allclose, assert_array_equal
from reference import every_split, side_cost
from scipy import sparse
from shards import together
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reweigh.engine.grower import Grower
from reweigh.runtime.collective import LOCAL
from reweigh.training.options import engine_options

PLAIN = {"max_depth": 5, "max_leaf_nodes": None, "min_samples_leaf": 1, "max_features": None}


def prepare(X, y, weight, comm=LOCAL, **params):
    options = engine_options(PLAIN | {"min_weight_fraction_leaf": 0.0} | params, *X.shape)
    grower = Grower(X, np.zeros(X.shape[1], bool), 2, None, options, 1, comm)
    (grower.set_targets if params["criterion"] == "squared_error" else grower.set_classes)(
        y, weight
    )
    return grower


def grow(*data, **params):
    return prepare(*data, **params).grow(0).nodes.copy()


def task(n_rows, kind, criterion):
    """The true effects are +, -, +, with a wave that goes against the first."""
    X, y, rng = problem(n_rows, 2, kind)
    y = np.where(np.sin(4 * np.nan_to_num(X[:, 0].clip(-9, 9))) > 0.7, 1 - y, y)
    noise = rng.normal(size=n_rows) if criterion == "squared_error" else 0
    return X, y + noise, rng.lognormal(0, 1, n_rows)


def check(nodes, X, y, weight, criterion, directions, at=0, lowest=-np.inf, highest=np.inf):
    node, mass = nodes[at], np.c_[weight * (1 - y), weight * y, weight * y * y]

    def value(sums):
        return sums[..., 1] / (sums[..., 0] + sums[..., 1])

    def cost(left, right):
        if criterion != "squared_error":
            return side_cost(left[..., :2], criterion) + side_cost(right[..., :2], criterion)
        return sum(side[..., 2] - side[..., 1] * value(side) for side in (left, right))

    with np.errstate(all="ignore"):
        splits = every_split(X, mass, cost)
        on_left = every_split(X, mass, lambda left, _: value(left)).cost
        on_right = every_split(X, mass, lambda _, right: value(right)).cost
    free = splits.low == np.fmax.reduce(X)[splits.column]  # it parts the missing from the rest
    direction = np.take(directions, splits.column) * ~free
    allowed = direction * (on_right - on_left) > 1e-11
    allowed &= np.minimum(on_left, on_right) > lowest + 1e-11
    allowed &= np.maximum(on_left, on_right) < highest - 1e-11
    allowed |= direction == 0
    best = splits.cost[allowed].min(initial=np.inf)
    if not node["left"]:
        unsplit = cost(mass.sum(0) / 2, mass.sum(0) / 2)
        assert node["depth"] == 5 or best > unsplit - 1e-8, "a split was left unmade"
        return
    values = X[:, node["column"]]
    left = np.where(np.isnan(values), node["missing"] == 1, values <= node["threshold"])
    sides = mass[left].sum(0), mass[~left].sum(0)
    assert cost(*sides) == pytest.approx(best, rel=1e-9, abs=1e-9)
    one, other = map(value, sides)
    direction = directions[node["column"]] * (node["threshold"] < np.inf)
    assert direction * (other - one) >= 0
    assert not direction or lowest < min(one, other) <= max(one, other) < highest
    lower, upper = (lowest, (one + other) / 2), ((one + other) / 2, highest)
    limits = {1: (lower, upper), -1: (upper, lower), 0: [(lowest, highest)] * 2}[direction]
    for i, rows in enumerate((left, ~left)):
        given = X[rows], y[rows], weight[rows], criterion, directions
        check(nodes, *given, node["left"] + i, *limits[i])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error", "squared_error"])
@pytest.mark.parametrize("kind", ["smooth", "tied", "mostly zero", "missing", "missing by value"])
def test_against_an_exhaustive_search(kind, criterion):
    for n_rows, directions in [(40, [1, -1, 1]), (1500, [1, 0, -1]), (1500, [-1, 1, -1])]:
        X, y, weight = task(n_rows, kind, criterion)
        nodes = grow(X, y, weight, criterion=criterion, monotonic_cst=directions)
        check(nodes, X, y, weight, criterion, directions)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_tree_is_scikit_learns(criterion):
    X, y, weight = task(3000, "float32", criterion)
    given = {"criterion": criterion, "monotonic_cst": [1, -1, 0], "max_depth": 4}
    grower = prepare(X, y, weight, **given)
    grown, leaves = grower.grow(0), grower.leaves()
    if criterion == "gini":
        theirs = DecisionTreeClassifier(**given, random_state=0).fit(X, y, weight)
        estimate = grown.estimate[leaves]
        assert (estimate != grown.class_weight[leaves]).any()
        assert_allclose(estimate / estimate.sum(1)[:, None], theirs.predict_proba(X), atol=1e-9)
        assert_array_equal(grown.nodes["vote"][leaves], theirs.predict(X))
    else:
        theirs = DecisionTreeRegressor(**given, random_state=0).fit(X, y, weight)
        assert_allclose(grown.nodes["mean"][leaves] * grower.target_unit, theirs.predict(X))


@pytest.mark.parametrize("max_bins", [None, 30])
@pytest.mark.parametrize("criterion", ["z", "squared_error"])
def test_storage_and_shards_do_not_matter(criterion, max_bins):
    X, y, weight = task(9000, "missing", criterion)
    params = {"criterion": criterion, "monotonic_cst": [1, 1, 0], "max_bins": max_bins}

    def on_shard(comm):
        return grow(*(part[comm.rank :: 3].copy() for part in (X, y, weight)), comm, **params)

    alone = grow(X, y, weight, **params)
    for other in (grow(sparse.csr_array(X), y, weight, **params), together(on_shard, 3)[0][0]):
        assert_array_equal(other["left"], alone["left"])
        for name in ("column", "threshold", "missing"):
            assert_array_equal(other[name][alone["left"] > 0], alone[name][alone["left"] > 0])
