"""On real worker processes, the model is the one that a single machine fits."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of, wait
from loans import DIRECTIONS, loans
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from texts import messages

import reweigh
from reweigh.dask import AdaBoostClassifier, AdaBoostRegressor
from reweigh.dask.driver import assign_rows
from reweigh.export import to_sql

pytestmark = pytest.mark.slow

UNEVEN = (1, 0, 700, 1299, 0, 1000)


def lazy(array, rows=UNEVEN):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


def frame_of(parts):
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)


@pytest.mark.parametrize("n_workers", [1, 2, 3, 4])
@pytest.mark.parametrize("depth", [1, 4])
def test_any_number_of_workers(client, data, assert_same, n_workers, depth):
    X, _, y = data
    workers = list(client.nthreads())[:n_workers]
    parts = [
        client.scatter(part, workers=[worker], hash=False)
        for part, worker in zip(np.array_split(X, n_workers), workers, strict=True)
    ]
    placed = da.concatenate([da.from_delayed(part, (np.nan, 5), float) for part in parts])
    model = AdaBoostClassifier(n_estimators=12 // depth, max_depth=depth).fit(placed, lazy(y))
    assert model.traffic_["workers"] == n_workers  # rows that are placed stay there
    assert_same(model, clone(model.to_local()).fit(X, y), X)


def test_text_beside_categories_and_a_warm_start(client, assert_same):
    X, y = messages(600)
    X = X.assign(colour=np.array(["red", "green", "blue"])[np.arange(600) % 3])
    X.loc[0, "message"] = None
    y = (y == "spam") ^ (X["colour"] == "green").to_numpy() ^ (np.arange(600) % 17 == 0)
    spread = frame_of([X[:1], X[1:300], X[300:]]), lazy(y, (1, 299, 300))
    model = AdaBoostClassifier(n_estimators=2, max_depth=3, warm_start=True).fit(*spread)
    model.set_params(n_estimators=4).fit(*spread)
    local = clone(model.to_local()).set_params(n_estimators=2).fit(X, y)
    assert_same(model, local.set_params(n_estimators=4).fit(X, y), X)
    assert model.schema_.column(0).derived == local.schema_.column(0).derived != ()
    assert (model.predict(spread[0]).compute() == local.predict(X)).all()


@pytest.mark.parametrize("depth", [1, 3])
def test_a_monotone_card(client, assert_same, depth):
    X, y = loans(900)
    spread, options = frame_of([X[:1], X[1:300], X[300:]]), {"monotonic_cst": DIRECTIONS}
    model = AdaBoostClassifier(algorithm="real", n_estimators=6, max_depth=depth, **options)
    local = clone(model.fit(spread, lazy(y, (1, 299, 600))).to_local()).fit(X, y)
    assert_same(model, local, X)
    assert model._fitted.model.step_shares == local._fitted.model.step_shares
    assert model.reasons(spread, 2).compute().tolist() == local.reasons(X, 2).tolist()


def test_the_parts_of_dates(client, assert_same):
    X = pd.DataFrame({"when": pd.date_range("2020", periods=900, freq="17h", tz="Europe/Paris")})
    y = (X["when"].dt.day_of_week >= 5) | (X["when"].dt.hour < 6)
    spread = frame_of([X[:1], X[1:300], X[300:]])
    model = AdaBoostClassifier(n_estimators=4).fit(spread, lazy(y.to_numpy(), (1, 299, 600)))
    assert_same(model, clone(model.to_local()).fit(X, y), X)
    assert model.contributions(spread, detailed=True).compute().shape == (900, 5)


@pytest.mark.parametrize(
    "algorithm",
    ["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust", "r2", "residual"],
)
def test_every_algorithm(client, data, assert_same, algorithm):
    X, score, _ = data
    order = np.argsort(score)  # so that most workers lack a class, and one has no weight
    X, y, weight = X[order], score[order], np.random.default_rng(1).random(len(X))
    weight[:750] = 0
    if algorithm in ("r2", "residual"):
        model = AdaBoostRegressor()
    else:
        y = np.array(["low", "middle", "high"])[np.digitize(y, [0, 1.5])]
        model = AdaBoostClassifier(error_goal=0.3, class_weight="balanced")
    model.set_params(algorithm=algorithm, n_estimators=4, max_depth=2)
    model.fit(lazy(X), lazy(y, 900), lazy(weight, 3000))
    assert model.traffic_["workers"] == 4
    assert_same(model, clone(model.to_local()).fit(X, y, weight), X)


@pytest.mark.parametrize("loss", ["tweedie", "gamma"])
def test_losses_with_a_log_link(client, data, assert_same, loss):
    X, score, _ = data
    order, weight = np.argsort(score), np.random.default_rng(1).random(len(X))
    X, y = X[order], np.exp(score[order] / 2)
    y[: 1500 if loss == "tweedie" else 750] = 0  # all of some workers' rows
    weight[:750] = 0
    model = AdaBoostRegressor(algorithm="residual", loss=loss, n_estimators=5, max_depth=2)
    for n_iter_no_change in None, 2:
        model.set_params(n_iter_no_change=n_iter_no_change, random_state=0)
        model.fit(lazy(X), lazy(y, 900), lazy(weight, 3000))
        assert_same(model, clone(model.to_local()).fit(X, y, weight), X)
    with pytest.raises(ValueError, match=f"loss='{loss}'.* but it has -1"):
        model.set_params(n_iter_no_change=None).fit(lazy(X), lazy(np.append(y[:-1], -1)))


def test_frames_with_different_categories(client, data, assert_same):
    X, score, _ = data
    table = pd.DataFrame(X).add_prefix("x")
    table["city"] = np.array(list("abcdefgh"))[np.arange(3000) // 500 + (score > 0.5) * 2]
    table["code"] = np.random.default_rng(2).zipf(1.5, 3000).astype(str)
    table["digits"] = score.astype(str)
    table["label"] = np.where(score > 0, "yes", "no")
    parts = [table[a:b].astype({"city": "category"}) for a, b in [(0, 9), (9, 9), (9, 1700)]]
    parts.append(table[1700:].astype({"x0": "Float64"}))
    frame = frame_of(parts)
    with pytest.warns(UserWarning, match="'digits' seems to hold numbers") as caught:
        model = AdaBoostClassifier(n_estimators=8).fit(frame.drop(columns="label"), frame.label)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match="'digits' seems to hold numbers"):
        plain = clone(model.to_local()).fit(table.drop(columns="label"), table.label)
    assert_same(model, plain, table.drop(columns="label"))
    predicted = model.predict(frame.drop(columns="label")).compute()
    np.testing.assert_array_equal(predicted, plain.predict(table.drop(columns="label")))


def test_a_shuffle_keeps_rows_with_their_labels(client, data, assert_same):
    X, _, y = data
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, key=np.arange(len(y)) % 97)
    frame = dd.from_pandas(table, npartitions=5).shuffle("key", ignore_index=True)
    model = AdaBoostClassifier(n_estimators=5).fit(frame[["x0", "x1"]], frame.y)
    assert_same(model, clone(model.to_local()).fit(table[["x0", "x1"]], y), table[["x0", "x1"]])


def test_separate_shuffles_are_refused(client, data, tmp_path):
    X, _, y = data
    table = pd.DataFrame(np.tile(X, 4)).add_prefix("x").assign(y=y, key=np.arange(len(y)) % 97)
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    source, names = dd.read_parquet(tmp_path), [f"x{at}" for at in range(8)]
    frame, model = source.set_index("key"), AdaBoostClassifier(n_estimators=3)
    lookup = dd.from_pandas(pd.DataFrame({"key": range(97)}), npartitions=6)
    for arguments in [
        (frame[names].values, frame.y.values),  # each is optimised, and so partitioned, its own way
        (source.merge(lookup, how="left", broadcast=False)[names], source.y),
        (frame[names], y),
    ]:
        with pytest.raises(ValueError, match="X and y do not go through the same shuffle"):
            model.fit(*arguments)
    predicted = model.fit(frame[names], frame.y).predict(frame[names]).compute()
    np.testing.assert_array_equal(predicted, model.predict(frame[names].compute()))


def test_persisted_frames_stay_where_they_are(client, data, assert_same):
    X, _, y = data
    only = list(client.nthreads())[:1]
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y).rename(columns=str), npartitions=3)
    frame = client.persist(frame, workers=only)
    wait(frame)
    model = AdaBoostClassifier(n_estimators=3).fit(frame.drop(columns="y"), frame.y)
    assert model.traffic_["workers"] == 1
    assert [part.status for part in futures_of(frame)] == ["finished"] * 3
    table = frame.compute().drop(columns="y")
    assert_same(model, clone(model.to_local()).fit(table, y), table)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame)


def test_arrays_of_any_chunks(client, data, assert_same):
    X, _, y = data
    model, keep = AdaBoostClassifier(n_estimators=5), X[:, 3] > -1
    blocks = da.from_array(X, chunks=(800, 2))
    model.fit(blocks[lazy(keep, 800)], y[keep].tolist())
    assert_same(model, clone(model.to_local()).fit(X[keep], y[keep]), X)
    narrow = X[:1000].astype(np.float32)
    widths = [da.from_delayed(dask.delayed(x), x.shape, float) for x in (narrow, X[1000:])]
    with pytest.warns(DataConversionWarning):
        model.fit(da.concatenate(widths), lazy(y[:, None]))
    assert_same(model, clone(model.to_local()).fit(np.vstack([narrow, X[1000:]]), y), X)
    sparse = np.where(X > 0.5, X, 0)
    model.fit(da.from_array(sparse, chunks=(800, 3)).map_blocks(csr_array), lazy(y))
    assert_same(model, clone(model.to_local()).fit(csr_array(sparse), y), sparse)
    model.fit(lazy(X[:2], 2), np.array([False, True]))
    assert model.traffic_["workers"] == 2
    assert model.predict(X[:2]).tolist() == [False, True]


def test_validation_warm_start_and_several_labels(client, data, assert_same):
    X, _, y = data
    X_val, y_val = X[:3] + 0.1, y[:3]  # too few for every worker
    for model, validation in [
        (AdaBoostClassifier(n_estimators=20), {"X_val": X_val, "y_val": y_val}),
        (AdaBoostClassifier(n_iter_no_change=3, max_features=2, random_state=3), {}),
    ]:
        plain = clone(model.to_local()).fit(X, y, **validation)
        model.fit(lazy(X), lazy(y), **{name: lazy(v, 2) for name, v in validation.items()})
        assert_same(model, plain, X)
        np.testing.assert_allclose(*(m.history_["validation_loss"] for m in (model, plain)))
    model = AdaBoostClassifier(n_estimators=3, warm_start=True, algorithm="mh")
    labels = np.column_stack([y, X[:, 1] > 0])
    model.fit(lazy(X), lazy(labels)).set_params(n_estimators=6).fit(lazy(X), lazy(labels))
    assert_same(model, clone(model.to_local()).fit(X, labels), X)


def test_workers_share_a_random_state(client, data, assert_same):
    X, _, y = data
    ours, theirs = (
        kind(n_estimators=8, max_features=1, random_state=np.random.RandomState(5))
        for kind in (AdaBoostClassifier, reweigh.AdaBoostClassifier)
    )
    assert_same(ours.fit(lazy(X), lazy(y)), theirs.fit(X, y), X)
    ours.set_params(random_state=None, n_estimators=60)  # enough to draw the column that counts
    assert ours.fit(lazy(X), lazy(y)).score(X, y) > 0.55


def test_prediction_is_lazy_and_the_model_is_ordinary(client, data, tmp_path):
    X, score, y = data
    model = AdaBoostClassifier(n_estimators=6, max_depth=2)
    with pytest.raises(NotFittedError):
        model.predict(lazy(X))
    model.client = client
    plain = model.fit(lazy(X), lazy(np.digitize(score, [-1, 1]))).to_local()
    assert type(plain) is reweigh.AdaBoostClassifier
    methods = "predict", "predict_proba", "predict_log_proba", "decision_function", "contributions"
    results = {method: getattr(model, method)(lazy(X)) for method in methods}
    assert sum("reweigh-model" in str(key) for key in results["predict"].dask) == 1
    model.save(tmp_path / "model.json")
    for other in reweigh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.predict_proba(X), plain.predict_proba(X))
    assert (other.client, clone(model).client) == (None, client)
    assert to_sql(model) == to_sql(plain)
    with pytest.raises(TypeError, match="takes no Dask collection"):
        model.margins(lazy(X), y)
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(lazy(X[:, 1:]))
    model.fit(X, y)  # on this machine, and too late to change the results
    for method, result in results.items():
        expected = getattr(plain, method)(X)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(result.compute(), expected)


def test_scores(client, data):
    X, score, y = data
    weight = np.append(np.zeros(800), np.random.default_rng(0).random(2200))
    for model, truth in (AdaBoostClassifier(), y), (AdaBoostRegressor(), score + 1e6):
        model.set_params(n_estimators=5).fit(X, truth)
        for ours, theirs in (None, None), (lazy(weight, 500), weight):
            found = model.score(lazy(X), lazy(truth, 1100), ours)
            assert found == pytest.approx(model.score(X, truth, theirs), abs=1e-9)
        with pytest.raises(ValueError, match="Negative values"):
            model.score(lazy(X), truth, np.append(weight[:-1], -1))
        with pytest.raises(TypeError, match="sample_weight must have an entry for each row"):
            model.score(lazy(X), truth, 2.0)


def test_bad_input_is_raised_as_itself(client, data, assert_clean):
    X, _, y = data
    model, gap, series = AdaBoostClassifier(), np.append(y[:-1], np.nan), pd.Series(y)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=1)
    for arguments, message in [
        ((lazy(X), lazy(y[1:], 500)), "X has 3000 rows, but y has 2999"),
        ((lazy(X), lazy(gap)), "missing label"),
        ((lazy(X), lazy(y), lazy(y * 0)), "at least one non-zero"),
        ((lazy(X), lazy(y), lazy(np.append(y[1:], -1))), "Negative values"),
        ((lazy(X[:0], 1), y[:0]), "no rows"),
        ((lazy(y), y), "cannot have 1 dimension"),
        ((frame, dd.from_pandas(series[::-1], npartitions=3, sort=False)), "in another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match=r"y_val has labels that y lacks: \[2\]"):
        model.fit(lazy(X), lazy(y), X_val=lazy(X), y_val=lazy(y + 1))
    with pytest.raises(ZeroDivisionError):
        model.fit(lazy(X).map_blocks(lambda x: 1 // 0, meta=X[:0]), y)
    assert not hasattr(model, "classes_")
    assert_clean()


def test_refusals_need_no_cluster(data):
    X, _, y = data
    for params, message in [
        ({"resample": True}, "resample=True"),
        ({"resample": "balanced"}, "resample='balanced'"),
        ({"estimator": LogisticRegression()}, "estimator=LogisticRegression"),
    ]:
        with pytest.raises(ValueError, match=message):
            AdaBoostClassifier(**params).fit(lazy(X), y)
    with pytest.raises(ValueError, match="callback cannot stop"):
        AdaBoostClassifier().fit(X, y=lazy(y), callback=print)
    with pytest.raises(TypeError, match="'weights'"):
        AdaBoostClassifier().fit(lazy(X), y, weights=y)
    with pytest.raises(reweigh.dask.ClusterError, match="no Dask client"):
        AdaBoostClassifier().fit(lazy(X), y)


def test_metadata_is_routed_as_for_the_plain_estimator():
    ours, plain = (kind.AdaBoostClassifier() for kind in (reweigh.dask, reweigh))
    assert ours.get_metadata_routing().fit.requests == plain.get_metadata_routing().fit.requests
    assert "sample_weight" in ours.get_metadata_routing().fit.requests


def test_placement_evens_out_the_rows_and_moves_the_fewest():
    spans, homes = [range(80), range(80, 90), range(90, 100)], [["a"], ["b"], ["gone"]]
    assigned = assign_rows(spans, homes, ["a", "b", "c"], stay=False)
    assert sorted(row for own in assigned.values() for span in own for row in span) == [*range(100)]
    assert assigned["a"] == [range(34)]
    assert range(80, 90) in assigned["b"]
    assert max(sum(map(len, own)) for own in assigned.values()) == 34
    kept = assign_rows(spans, homes, ["a", "b", "c"], stay=True)
    assert kept == {worker: [span] for worker, span in zip("abc", spans, strict=True)}
