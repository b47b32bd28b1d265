"""The smallest job that reaches every kernel. `.ci/parity` compares its results across machines.

Run as a script, it writes them to the .npz file that it is given. It needs no data frames, and
makes its tables by plain arithmetic, so that they are the same everywhere.
"""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from threading import Barrier

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from reweigh import AdaBoostClassifier, AdaBoostRegressor, HMMBoostClassifier, PoolBoostClassifier
from reweigh.runtime.collective import Communicator
from reweigh.tables import learn_schema
from reweigh.training import targets
from reweigh.training.data import TreeData
from reweigh.training.fit import fit_model
from reweigh.training.options import Options
from reweigh.training.progress import Progress
from reweigh.training.session import start_fit

N_ROWS, CATEGORY = 2400, 4
SPLITS = "size", "column", "threshold", "missing_left", "left", "levels"


def tables(random):
    """Give a table with ties, missing values and categories, a sparse one, and a noisy target."""
    X = random.random((N_ROWS, 6)) - 0.5
    X[:, 1], X[:, CATEGORY] = (X[:, 1] * 20).round(), random.integers(7, size=N_ROWS)
    target = X[:, 0] + X[:, 1] * X[:, 2] / 5 + X[:, CATEGORY] % 3 / 4 + random.random(N_ROWS) / 2
    stored = sparse.csr_array((X * (random.random(X.shape) < 0.5)).astype(np.float32))
    X[random.random(X.shape) < [0, 0.1, 0.1, 0, 0.1, 0]] = np.nan
    return X, stored, target


def in_classes(target, n_classes):
    return target.argsort().argsort() * n_classes // len(target)


def boosters(X, stored, target, n_jobs):
    """Yield a name, an unfitted model, and the arguments of its fit."""
    common = {"n_estimators": 4, "random_state": 0, "n_jobs": n_jobs}
    deep = common | {"max_depth": 6, "categorical_features": [CATEGORY]}
    two, three, weight = in_classes(target, 2), in_classes(target, 3), np.arange(N_ROWS) % 3
    for name in ("samme", "samme.r", "real", "gentle", "logit", "newton", "mh", "mada", "robust"):
        options = {"algorithm": name, "error_goal": 0.2 if name == "robust" else "auto"}
        yield f"{name}, stumps", AdaBoostClassifier(**common, **options), (X, two)
        yield f"{name}, deep", AdaBoostClassifier(**deep, **options), (X, three, weight)
    for name, options in {
        "entropy": {"criterion": "entropy", "min_samples_leaf": 5},
        "error": {"criterion": "error", "min_weight_fraction_leaf": 0.02},
        "penalty": {"level_penalty": 0.64},
        "best first": {"max_leaf_nodes": 9, "max_features": 0.5, "resample": True},
    }.items():
        yield name, AdaBoostClassifier(**deep, **options), (X, three)
    yield "sparse", AdaBoostClassifier(**common, max_depth=4), (stored, two)
    yield "few values", AdaBoostClassifier(**common), ((X * 9).round(), two)
    wide = np.hstack([np.roll(X, shift, axis=0) for shift in range(20)])
    yield "enough for threads", AdaBoostClassifier(**common, max_depth=3), (wide, two)
    long = np.vstack([X[:, :2] + shift for shift in range(12_000 // N_ROWS)])
    yield "enough to sample", AdaBoostClassifier(**common), (long, np.resize(two, len(long)))
    tall = np.vstack([X[:, :2] + shift for shift in range(27)]), np.tile(three, 27)
    yield "shared by rows", AdaBoostClassifier(**common, algorithm="gentle", max_depth=3), tall
    ordered = deep | {"monotonic_cst": [1, -1, 1, 0, 0, 0]}
    yield "monotone", AdaBoostClassifier(**ordered), (X, two)
    yield "monotone, numbers", AdaBoostRegressor(**ordered, algorithm="residual"), (X, target)
    for name in ("r2", "residual"):
        yield name, AdaBoostRegressor(**deep, algorithm=name), (X, target, weight)
        yield f"{name}, binned", AdaBoostRegressor(**deep, algorithm=name, max_bins=30), (X, target)
        yield f"{name}, sparse", AdaBoostRegressor(**common, algorithm=name), (stored, target)
    for loss in ("huber", "poisson", "tweedie"):
        yield loss, AdaBoostRegressor(**common, algorithm="residual", loss=loss), (X, abs(target))
    yield "r2, ridge", AdaBoostRegressor(Ridge(), **common), (np.nan_to_num(X), target)


def pools(random, target, n_jobs):
    for n_classes in (2, 3):
        y = in_classes(target, n_classes)
        guesses = random.integers(n_classes, size=(N_ROWS, 70))
        votes = np.where(random.random(guesses.shape) < 0.2, y[:, None], guesses).astype(float)
        votes[random.random(votes.shape) < 0.1] = np.nan
        votes[:, 0] = target + random.random(N_ROWS)
        model = PoolBoostClassifier(n_estimators=8, n_jobs=n_jobs)
        yield f"pool of {n_classes} classes", model, (votes, y)
    y = np.arange(40) % 2
    sequences = [random.integers(4 + label, size=30).tolist() for label in y]
    model = HMMBoostClassifier(n_restarts=3, n_states=2, max_iter=4, random_state=0, n_jobs=n_jobs)
    yield "Baum-Welch", model, (sequences, y)


class Shard(Communicator):
    """One of two threads."""

    size = 2

    def __init__(self, rank, barrier, parts):
        self.rank, self.barrier, self.parts = rank, barrier, parts

    def allreduce(self, part, combine):
        self.parts[self.rank] = part
        self.barrier.wait()
        whole = reduce(combine, self.parts)
        self.barrier.wait()
        return whole


def fit_in_shards(model, X, y):
    params, (schema, matrix) = model._check_params(), learn_schema(X, [CATEGORY], None)
    target, barrier, parts = targets.classes(y, len(y), True), Barrier(2), [None, None]

    def fit(rank):
        rows = np.arange(rank, len(y), 2)
        data = TreeData(schema, matrix[rows], target[rows], None, Shard(rank, barrier, parts))
        try:
            return fit_model(start_fit(Options.of(params), data), Progress())
        except Exception:
            barrier.abort()
            raise

    with ThreadPoolExecutor(2) as executor:
        fitted, _ = executor.map(fit, range(2))
    return model._finish(fitted, params)


def describe(name, model, X):
    """Name a model's results. Those of its splits, which must agree exactly, say so."""
    found = {"alphas": model.estimator_weights_, "errors": model.estimator_errors_}
    predict = getattr(model, "decision_function", model.predict)
    stages = getattr(model, "staged_decision_function", model.staged_predict)
    found |= {"scores": predict(X), "one score": predict(X[:1]), "stages": list(stages(X))}
    found |= model.history_
    if forest := model._fitted.ensemble.forest:
        found |= {f"splits' {field}": getattr(forest, field) for field in SPLITS}
        found["leaves"] = forest.value
        if getattr(model, "algorithm", None) in ("samme", "residual"):
            found["contributions"] = model.contributions(X[:70])
    return {f"{name}: {key}": np.asarray(value) for key, value in found.items()}


def results(n_jobs=2):
    random, found = np.random.default_rng(0), {}
    X, stored, target = tables(random)
    for name, model, data in (*boosters(X, stored, target, n_jobs), *pools(random, target, n_jobs)):
        found |= describe(name, model.fit(*data), data[0])
    texts = np.array([[f"Row {row % 7}, Größe {row * row % 11}!"] for row in range(77)], object)
    model = AdaBoostClassifier(n_estimators=3, text_features=[0], n_jobs=n_jobs)
    found |= describe("text", model.fit(texts, in_classes(target[:77], 2)), texts)
    model = AdaBoostClassifier(n_estimators=3, max_depth=3, random_state=0, n_jobs=1)
    return found | describe("shards", fit_in_shards(model, X, in_classes(target, 3)), X)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "RobustBoost did not reach")
    np.savez(sys.argv[1], **results())
