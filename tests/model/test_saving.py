"""A saved model predicts as before, and a damaged file is refused before it is used."""

import json
import os
import pickle
import random
from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reference import assert_same_model, blobs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from reweigh import AdaBoostClassifier, ModelFileError, load


def table(n_classes=3):
    """A column of each kind, all of them useful."""
    X, y = blobs(200, n_classes)
    columns = {
        "größe": np.where(np.arange(200) % 7, X[:, 0] / np.float64(3), np.nan),
        "edge": np.select([X[:, 1] < -2, X[:, 1] > -1], [-np.inf, np.inf], np.nan),
        "town": np.array(["a", 'b"', "", "ü", "e"])[(y + (X[:, 2] * 64).astype(int) % 3) % 5],
        "when": pd.Timestamp("2025-01-01") + pd.to_timedelta(X[:, 3] * 64, "ns"),
        "serial": 2**60 + (X[:, 4] * 64).astype(np.int64),
    }
    return pd.DataFrame(columns), y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def model():
    return AdaBoostClassifier(n_estimators=3, max_depth=3).fit(*table())


@pytest.fixture
def document(model, path):
    model.save(path)
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": None, "criterion": "entropy", "calibration": None},
        {"max_leaf_nodes": 5, "criterion": "error", "class_weight": {0: 2.5}},
        {"max_features": 1.0, "min_samples_leaf": 0.1, "categorical_features": ["town"]},
        {"n_estimators": np.int64(4), "learning_rate": np.float32(0.3), "random_state": 5},
        {"estimator": DecisionTreeClassifier(max_depth=2, min_samples_split=9)},
    ],
    ids=str,
)
def test_round_trip(options, n_classes, path):
    X, y = table(n_classes)
    model = AdaBoostClassifier(**{"n_estimators": 20} | options).fit(X, y)
    model.save(path)
    loaded, content = load(str(path)), path.read_bytes()
    assert_same_model(loaded, model)
    for name in ("predict", "predict_proba", "decision_function"):
        assert_array_equal(getattr(loaded, name)(X), getattr(model, name)(X), strict=True)
    for name in ("feature_importances_", "feature_names_in_", "stop_reason_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert list(map(str, loaded)) == list(map(str, model))
    assert loaded.get_params() | {"estimator": 0} == model.get_params() | {"estimator": 0}
    loaded.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([1, 2], np.float32),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array(["", "späm\n"]),
        np.array(["a", "b"], object),
        np.array([7]),
    ],
    ids=str,
)
def test_labels_keep_their_type(classes, path):
    X = np.arange(len(classes))[:, None]
    AdaBoostClassifier(class_weight={classes[0]: 2}).fit(X, classes).save(path)
    loaded = load(path)
    assert_array_equal(loaded.predict(X), classes, strict=True)
    assert_array_equal(clone(loaded).fit(X, classes).predict(X), classes, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"categorical_features": [0, 1]},
        {"categorical_features": np.array([True, False])},
        {"categorical_features": []},
        {"random_state": np.random.RandomState(0)},
        {"max_depth": 2**70},
    ],
    ids=["positions", "mask", "none", "generator", "huge depth"],
)
def test_a_loaded_model_can_be_fitted_again(options, path):
    X, y = blobs(100)
    X = X[:, :2].round()
    model = AdaBoostClassifier(n_estimators=5, **options).fit(X, y)
    model.save(path)
    assert_same_model(load(path).fit(X, y), model)


def test_no_training_rows_are_stored(path):
    X, y = blobs(5000)
    frame = pd.DataFrame(X).add_prefix("x").assign(name=[f"person {i}" for i in range(len(y))])
    with pytest.warns(UserWarning, match="'name' has levels too rare"):
        model = AdaBoostClassifier(n_estimators=5).fit(frame, y, np.linspace(1, 2, len(y)))
    model.save(path)
    for content in (path.read_bytes(), pickle.dumps(model)):
        assert len(content) < len(y)
        assert b"person" not in content


def test_a_failed_save_leaves_the_old_file_and_nothing_else(model, path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_what_cannot_be_saved_says_why(model, path):
    with pytest.raises(ValueError, match=r"GaussianNB.*pickle"):
        AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(*blobs()).save(path)
    with pytest.raises(NotFittedError):
        AdaBoostClassifier().save(path)
    with pytest.raises(FileNotFoundError, match=r"absent.model\.json"):
        model.save(path.parent / "absent" / "model.json")
    assert not list(path.parent.iterdir())


def test_a_newer_file_or_pickle_says_to_upgrade(model, document, path, monkeypatch):
    path.write_text(json.dumps(document | {"version": 999, "trees": "in another form"}))
    with pytest.raises(ModelFileError, match="upgrade"):
        load(path)
    with monkeypatch.context() as later:
        later.setattr("reweigh.model.document.VERSION", 999)
        newer = pickle.dumps(model)
    with pytest.raises(ModelFileError, match="upgrade"):
        pickle.loads(newer)


@pytest.mark.parametrize(
    "content",
    [b"", b"null", b"[]", b"{}", b"a,b\n1,2", b"\xff\xfe", b'{"a":' * 100_000, pickle.dumps({})],
    ids=lambda content: repr(content[:8]),
)
def test_other_files_are_refused_by_name(content, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=r"model\.json"):
        load(path)


@pytest.mark.usefixtures("document")
def test_a_truncated_file_is_refused(path):
    content = path.read_bytes().rstrip()
    for length in range(len(content) - 1, 0, -97):
        path.write_bytes(content[:length])
        with pytest.raises(ModelFileError):
            load(path)


def put(document, place, value):
    reduce(getitem, place[:-1], document)[place[-1]] = value


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("trees", "left", 0), 0),  # its own child
        (("trees", "left", 1), 1),
        (("trees", "left", 2), 1),
        (("trees", "left", 0), -1),
        (("trees", "left", 0), 10**6),
        (("trees", "left", 0), 2**32 + 1),
        (("trees", "column", 0), 5),
        (("trees", "column", 0), -2),
        (("trees", "output", -1), 3),
        (("trees", "levels", 0), 5),
        (("trees", "size", 0), 0),
        (("trees", "cover", 0), 5e-324),
        (("trees", "threshold", 0), "nan"),
        (("trees", "value"), []),
        (("trees",), None),
        (("model", "alphas"), []),
        (("model", "base"), [0.0]),
        (("model", "probability_scale"), -1),
        (("model", "classes", "values"), [0, 0, 1]),
        (("model", "schema", "n_columns"), 1),
        (("params", "n_jobs"), "all"),
        (("params", "estimator"), {"tree": "export_graphviz", "params": {}}),
        (("estimator",), "load"),
    ],
    ids=str,
)
def test_damage_is_refused(document, place, value, path):
    put(document, place, value)
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)


def test_a_file_without_an_option_is_refused_or_whole(document, path):
    del document["params"]["max_depth"]
    path.write_text(json.dumps(document))
    with suppress(ModelFileError):
        assert len(load(path).estimators_) == 3


def places(part, place=()):
    """Yield the path to each value of a document, but to only a few items of a long list."""
    if isinstance(part, dict | list):
        keys = part if isinstance(part, dict) else range(0, len(part), 1 + len(part) // 8)
        for key in keys:
            yield (*place, key)
            yield from places(part[key], (*place, key))


ODD_VALUES = [-1, 0, 1, 2, 3, 7, 2**31, 2**63, 10**30, 0.5, -1e308, 1e149, 5e-324]
ODD_VALUES += [None, True, "", "inf", "O", "V0", "category", [], [0], [[]], {}]


@pytest.mark.parametrize("depth", [1, 3])
def test_a_mutated_file_is_refused_or_predicts(depth, path):
    X, y = table()
    AdaBoostClassifier(n_estimators=3, max_depth=depth).fit(X, y).save(path)
    content, X, rng = path.read_bytes(), X[:20], random.Random(depth)
    everywhere, n_refused = list(places(json.loads(content))), 0
    for _ in range(600):
        document, place, value = json.loads(content), rng.choice(everywhere), rng.choice(ODD_VALUES)
        put(document, place, value)
        path.write_text(json.dumps(document))
        try:
            loaded = load(path)
        except ModelFileError:
            n_refused += 1
            continue
        if "schema" not in place:  # another schema may rightly refuse this table
            assert np.allclose(loaded.predict_proba(X).sum(axis=1), 1), (place, value)
            assert np.isin(loaded.predict(X), loaded.classes_).all(), (place, value)
        assert np.isfinite(loaded.feature_importances_).all(), (place, value)
        assert all(map(str, loaded)), (place, value)
    assert 300 < n_refused < 600


def test_a_file_names_only_the_tree_parameters_that_were_set(path):
    """Or an earlier scikit-learn, whose trees have fewer, could not open it."""
    AdaBoostClassifier(DecisionTreeClassifier(max_depth=2)).fit(*blobs(200)).save(path)
    assert "ccp_alpha" not in path.read_text()
    assert load(path).estimator.get_params() == DecisionTreeClassifier(max_depth=2).get_params()
