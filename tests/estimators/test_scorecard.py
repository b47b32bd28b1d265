"""A model that is its printed table: its limits, edits to it, and its SQL."""

import io
import json
import pickle
import re
import sqlite3
from contextlib import closing
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from loans import DIRECTIONS, loans
from numpy.testing import assert_allclose, assert_array_equal
from runtimes import DATABASES, RUNTIMES, on_thresholds
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import reweigh
from reweigh import AdaBoostClassifierCV, ScorecardClassifier
from reweigh.explain.steps import _best_starts
from reweigh.export import to_sql
from reweigh.export.sql.query import Query

X, y = loans(3000)
NEW, NEW_Y = loans(2000, seed=1)
SPLITS = KFold(3, shuffle=True, random_state=0)
WEIGHT = np.arange(len(y)) % 4


@pytest.fixture(scope="module", params=[20, -35])
def model(request):
    scale = {"pdo": request.param, "base_odds": 50 if request.param > 0 else 1 / 50}
    fitted = ScorecardClassifier(monotonic_cst=DIRECTIONS, **scale).fit(X, y, WEIGHT)
    return fitted.set_threshold(costs={"bad": 4, "good": 1})


@pytest.fixture(scope="module")
def table():
    return ScorecardClassifier().fit(X, y).scorecard().to_frame()


def rows_of(step, frame):
    """Mark the rows of one line of the table, as its reader would."""
    if step.column == "(base)":
        return np.ones(len(frame), bool)
    cells = frame[step.column]
    if pd.isna(step.levels):
        return ((step.above < cells) & (cells <= step.up_to)).to_numpy()
    levels = json.loads(step.levels)
    return (cells.isin(levels) | (cells.isna() & (None in levels))).to_numpy()


def by_hand(table, frame):
    """Give each column's points for each row."""
    steps = ((step.column, step.points * rows_of(step, frame)) for step in table.itertuples())
    names, points = zip(*steps, strict=True)
    return pd.DataFrame(points, names).groupby(level=0).sum().T


def assert_same_answers(first, second, frame=NEW):
    for method in ("predict", "predict_proba", "reasons"):
        assert_array_equal(getattr(first, method)(frame), getattr(second, method)(frame))


def test_the_printed_card_is_the_model(model):
    card = model.scorecard()
    table, sign = card.to_frame(), np.sign(model.pdo)
    points = by_hand(table, NEW)
    total, cutoff = points.sum(axis=1), int(table["cutoff"][0])
    assert_array_equal(card.score(NEW), total)
    assert f" {cutoff} means good" in str(card)
    assert {cutoff, cutoff + sign} <= set(total)
    assert_array_equal(model.predict(NEW) == "good", sign * total > sign * cutoff)
    chance = model.predict_proba(NEW)[:, 1]
    assert_array_equal(model.predict(NEW) == "good", chance >= 0.8)
    assert (pd.Series(chance).groupby(total).nunique() == 1).all()
    assert_allclose(chance / (1 - chance), model.base_odds * 2 ** ((total - 600) / model.pdo))
    average = (table["points"] * table["share"]).groupby(table["column"]).sum().round()
    harm = (sign * (average - points))[[name for name in X if name in points]][:100]
    expected = [[*row[row > 0].nlargest(2).index, None, None][:2] for _, row in harm.iterrows()]
    assert model.reasons(NEW[:100], 2).tolist() == expected


def test_counts_and_rates_survive_saving(model, tmp_path):
    model.save(tmp_path / "model.json")
    adverse = "bad" if model.pdo > 0 else "good"
    for opened in (reweigh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_same_answers(opened, model)
        table = opened.scorecard().to_frame()
        weights = np.array([rows_of(step, X) * WEIGHT for step in table.itertuples()])
        assert_array_equal(table["count"], weights.sum(axis=1))
        rows = table[f"rate({adverse})"].fillna(0) * table["count"]
        assert_allclose(rows, weights @ (y == adverse))


@pytest.mark.parametrize(("max_steps", "min_share"), [(6, 0.05), (3, 0.2), (2, 0)])
def test_the_limits_hold(max_steps, min_share):
    random = np.random.default_rng(0)
    town = random.integers(40, size=len(y))
    is_good = (y == "good") & (random.random(len(y)) > town / 60)
    frame = X.assign(town=town.astype(str), same=1, rare=is_good & (town == 0))
    frame["seldom"] = np.where(is_good & (town == 1), 1, np.nan)
    model = ScorecardClassifier(max_steps=max_steps, min_share=min_share, monotonic_cst=DIRECTIONS)
    card = model.fit(frame, is_good, WEIGHT).scorecard()
    steps = card.to_frame()[1:].query("levels != '[null]'")
    assert steps.groupby("column").size().max() == max_steps
    assert "town" in set(steps["column"])
    assert steps.dropna(subset="above")["share"].min() >= min_share
    assert "same" not in set(steps["column"])
    for name, sign in DIRECTIONS.items():
        assert (sign * np.diff(card[name].points) >= 0).all()
    assert model.predict_proba(frame)[:, 1] @ WEIGHT == pytest.approx(is_good @ WEIGHT, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_steps_are_the_best_within_the_limits(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(1, 20, 9)
    sums = rows * random.normal(size=9)

    def gain(step):
        size, total = np.bincount(step, rows), np.bincount(step, sums)
        return (total**2 / size - 1).sum() if len(size) <= 4 and size.min() >= 15 else -np.inf

    best = max(gain(np.cumsum([0, *cuts])) for cuts in product([0, 1], repeat=8))
    step = _best_starts(rows, sums, 4, 15).searchsorted(range(9), "right") - 1
    assert gain(step) == pytest.approx(best)


def test_it_ranks_nearly_as_well_as_tuned_stumps(model):
    tuned = AdaBoostClassifierCV(max_depth=1).fit(X, y, WEIGHT)
    ours, theirs = (roc_auc_score(NEW_Y, each.decision_function(NEW)) for each in (model, tuned))
    assert ours > theirs - 0.01


def test_what_was_never_missing_gets_the_average_points():
    frame = X.assign(purpose=[f"once {at}" if at < 20 else x for at, x in enumerate(X["purpose"])])
    model = ScorecardClassifier().fit(frame, np.where(np.arange(len(y)) < 20, "bad", y))
    score = model.scorecard().score
    for name, value in [("purpose", None), ("purpose", "boat"), ("debt", np.nan)]:
        changed = NEW.assign(**{name: value})
        found = np.concatenate([score(changed[at : at + 1]) for at in range(50)])
        curve = model.scorecard()[name]
        assert curve.missing == 0 < np.ptp(curve.points)
        assert abs(curve.shares @ curve.all_points) <= 0.5
        assert_array_equal(found, score(NEW[:50].assign(**{name: None})))
        assert name not in model.reasons(changed[:4], 7)


def test_a_card_of_noise_is_only_its_base():
    model = ScorecardClassifier().fit(np.ones((40, 2)), np.arange(40) % 4 > 0)
    assert len(model.scorecard().to_frame()) == 1
    for run in RUNTIMES.values():
        assert_allclose(run(model, np.ones((3, 2)))[1][:, :2], [[0.25, 0.75]] * 3, atol=0.01)


def test_dates_large_numbers_and_other_containers():
    rank = X["debt"].rank().to_numpy(int)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2024") + pd.to_timedelta(rank * 1001, "ms"),
            "large": 2**60 + 10**6 * X["late payments"],
            "code": pd.Categorical(X["purpose"].str.len()),
        }
    )
    model = ScorecardClassifier().fit(frame, y)
    assert {curve.name for curve in model.scorecard().curves} == set(frame)
    again = clone(model).fit(frame, y, card=model.scorecard().to_frame())
    assert_same_answers(model, again, frame)
    for run in RUNTIMES.values():
        assert_allclose(
            run(model, frame[:300])[1][:, :2], model.predict_proba(frame[:300]), rtol=1e-12
        )
    dense = X[["debt", "late payments"]].to_numpy()
    cards = [clone(model).fit(each, y).scorecard() for each in (dense, sparse.csr_array(dense))]
    assert str(cards[0]) == str(cards[1])


def test_scikit_learns_checks():
    check_estimator(ScorecardClassifier(n_jobs=1), on_skip=None)


def test_an_unedited_table_gives_the_same_model(model):
    table = model.scorecard().to_frame()
    text = table.to_csv(index=False, float_format="%.15g")
    backwards = pd.read_csv(io.StringIO(text))[::-1]
    padded = table.assign(column=table["column"] + " ").rename(columns=str.title)
    for card in (table, backwards, padded, pl.read_csv(text.encode()), model.scorecard()):
        again = ScorecardClassifier().fit(X, y, WEIGHT, card=card)
        assert_same_answers(model, again)
        pd.testing.assert_frame_equal(again.scorecard().to_frame(), table)


def test_edits(table):
    card = table[table["column"] != "owner"].copy()
    first, second, third = card.index[card["column"] == "debt"][:3]
    card.loc[first, "up_to"] = card.loc[third, "above"] = 0.2500000001
    card.loc[card["step"] == "business", "points"] = -40
    card.loc[0, "cutoff"] = 530
    card = card.drop(second)
    model = ScorecardClassifier().fit(X, y, card=card)
    total = by_hand(card, NEW).sum(axis=1)
    assert_array_equal(model.scorecard().score(NEW), total)
    assert_array_equal(model.predict(NEW) == "good", total > 530)
    assert "<= 0.2500000001 " in str(model.scorecard())
    assert model.scorecard()["debt"].counts[0].sum() == (X["debt"] <= 0.25).sum()
    assert model.feature_importances_[list(X).index("owner")] == 0
    drift = model.drift(NEW.assign(income=NEW["income"] * 3))
    assert set(drift) == set(card["column"][1:])
    assert drift.pop("income") > 1 > 0.1 > max(drift.values())


@pytest.mark.parametrize(
    ("column", "at", "head", "value", "reason"),
    [
        ("debt", 0, "up_to", 0.01, "'debt' has a gap from 0.01 to"),
        ("debt", 0, "above", 0.01, "'debt' has a gap from -inf to 0.01"),
        ("debt", 0, "up_to", 0.99, "'debt' has an overlap"),
        ("debt", 1, "up_to", 0.01, "'debt' has an empty step from .* to 0.01"),
        ("debt", 1, "up_to", "high", "'debt' has 'high' under up_to"),
        ("debt", 0, "points", 1.5, "'debt' has '1.5' under points"),
        ("debt", 0, "points", None, "'debt' has '' under points"),
        ("debt", 0, "points", 10**6, "odds beyond"),
        ("debt", 0, "column", "dept", "a column 'dept'"),
        ("debt", -1, "levels", None, "'debt' has no step for missing"),
        ("purpose", 0, "levels", '["car"]', "'purpose' has no step for the level 'home'"),
        ("purpose", 0, "levels", '["boat"]', "'purpose' has a level 'boat'"),
        ("purpose", 0, "levels", '["business"]', "'purpose' has \"business\" in two steps"),
        ("purpose", 0, "levels", "car, home", "'purpose' has the levels car, home"),
        ("purpose", 0, "up_to", 3, "'purpose' holds categories"),
        ("(base)", 0, "cutoff", 500.5, "'500.5' under cutoff"),
        ("(base)", 0, "pdo", 0, "pdo must be"),
        ("debt", 0, "column", "(base)", "one row for"),
    ],
)
def test_a_faulty_card_is_refused_by_name(table, column, at, head, value, reason):
    card = table.astype(object)
    card.loc[card.index[card["column"] == column][at], head] = value
    with pytest.raises(ValueError, match=reason):
        ScorecardClassifier().fit(X, y, card=card)


def test_other_refusals(model, table, tmp_path):
    with pytest.raises(ValueError, match="'debt' has a gap from -inf to inf"):
        ScorecardClassifier().fit(X, y, card=table.query("column != 'debt' or step == 'missing'"))
    with pytest.raises(ValueError, match="lacks the heading 'points'"):
        ScorecardClassifier().fit(X, y, card=table.drop(columns="points"))
    with pytest.raises(ValueError, match="scale was set"):
        model.scorecard(pdo=7)
    model.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["model"]["card"]["counts"]["0"].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(reweigh.ModelFileError, match="counts do not fit"):
        reweigh.load(path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports_agree_on_and_beside_the_edges(model, runtime):
    rows = pd.concat([on_thresholds(model, NEW), NEW[:300]], ignore_index=True)
    labels, chances = RUNTIMES[runtime](model, rows)
    assert_array_equal(labels, model.predict(rows))
    assert_allclose(chances[:, :2], model.predict_proba(rows), rtol=1e-12)


@pytest.mark.parametrize("dialect", DATABASES)
def test_sql_gives_the_points_and_reasons(model, dialect):
    rows = pd.concat([on_thresholds(model, NEW), NEW[:300]], ignore_index=True)
    rows["points(debt)"] = range(len(rows))
    query = to_sql(model, dialect=dialect, reasons=3, keep=["points(debt)"])
    with DATABASES[dialect](rows) as connection:
        found = np.array(sorted(connection.execute(query).fetchall()), object)
    assert_array_equal(found[:, 4], model.scorecard().score(rows[list(X)]))
    assert_array_equal(found[:, 5:], model.reasons(rows[list(X)], 3))


def test_sql_has_one_case_of_the_cards_numbers_for_each_column(model):
    query, card = to_sql(model), model.scorecard()
    cases = re.findall(
        r'^  (CASE.*\n(?:    WHEN.*\n)+    ELSE .*) AS "points\((.*)\)"', query, re.M
    )
    assert [name for _, name in cases] == [curve.name for curve in card.curves]
    for case, name in cases:
        assert {*map(int, re.findall(r"(?:THEN|ELSE) (\S+)", case))} == {*card[name].all_points}
        assert [*map(float, re.findall(r"<= (\S+)", case))] == card[name].thresholds.tolist()
    assert len(query.splitlines()) < 3 * len(card.to_frame())


def test_sqlite_reads_each_decimal_exactly():
    random = np.random.default_rng(0)
    values = random.integers(10**9, size=50_000) / 10.0 ** random.integers(1, 13, 50_000)
    with closing(sqlite3.connect(":memory:")) as database:
        for part in values.reshape(-1, 1000).tolist():
            query = f"SELECT {', '.join(map(Query.number, part))}"
            assert list(database.execute(query).fetchone()) == part


@pytest.mark.parametrize("seed", range(3))
def test_columns_of_noise_are_left_out(seed):
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(len(y), 4))).add_prefix("noise ")
    card = ScorecardClassifier().fit(X.join(noise), y).scorecard()
    assert {curve.name for curve in card.curves} == set(X) - {"noise"}


@pytest.mark.parametrize("ordered", [False, True])
def test_an_effect_in_too_few_rows_gets_a_wider_step(ordered):
    rank = np.arange(3000) // 10
    is_bad = np.random.default_rng(0).random(3000) < np.where(rank >= 294, 0.95, 0.05)
    frame = pd.DataFrame({"rank": pd.Categorical(rank, ordered=True) if ordered else rank})
    table = ScorecardClassifier().fit(frame, is_bad).scorecard().to_frame()[1:]
    assert table.loc[table["points"].idxmax(), "share"] == 0.05
    assert table["points"].max() > 20


def test_columns_that_say_the_same_share_the_card():
    rows, labels = load_wine(return_X_y=True)
    chances = cross_val_predict(
        ScorecardClassifier(), rows, labels == 1, cv=SPLITS, method="predict_proba"
    )
    assert roc_auc_score(labels == 1, chances[:, 1]) > 0.97


def test_a_card_is_no_surer_than_its_steps_allow():
    rows = np.random.default_rng(0).normal(size=(4000, 3))
    labels = rows.sum(axis=1) > 0
    model = ScorecardClassifier().fit(rows, labels)
    sure = model.predict_proba(rows).max(axis=1).mean()
    assert sure == pytest.approx(model.score(rows, labels), abs=0.01)


def test_the_edges_of_dates_are_round_times():
    days = pd.Timestamp("2024") + pd.to_timedelta((X["debt"] * 100).round(), "D")
    card = ScorecardClassifier().fit(pd.DataFrame({"day": days}), y).scorecard()
    assert len(edges := card["day"].thresholds + card["day"].column.offset) > 1
    assert not (edges % 43_200).any()
    zoned = pd.DataFrame({"day": days.dt.tz_localize("America/Denver")})
    assert ":00:00Z" in str(ScorecardClassifier().fit(zoned, y).scorecard())
