"""Whole points, the card as a table, log-odds, reasons, and explanations for SHAP."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from loans import held_model, loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from texts import messages

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor, from_sklearn

X, y = loans()
NEW = loans(400, seed=1)[0]
NUMBERS = ["debt", "late payments", "noise"]


def log_odds(model, rows):
    return np.diff(model.predict_log_proba(rows))[:, 0]


def rows_of(step, frame):
    """Mark the rows that one line of `to_frame` describes, as its reader would."""
    if step.column == "(base)":
        return np.ones(len(frame), bool)
    cells, levels = frame[step.column], step.step.split(", ")
    if not np.isnan(step.above):
        return ((step.above < cells) & (cells <= step.up_to)).to_numpy()
    return (cells.isin(levels) | (cells.isna() & step.step.endswith("missing"))).to_numpy()


@pytest.mark.parametrize("algorithm", ["samme", "real", "gentle", "logit", "mh", "mada"])
def test_whole_points_add_up_and_agree_with_the_probabilities(algorithm):
    model = AdaBoostClassifier(algorithm=algorithm).fit(X, y).set_threshold(0.8)
    card = model.scorecard(pdo=20, base_points=600, base_odds=50)
    score, table = card.score(NEW), card.to_frame()
    assert score.dtype == table["points"].dtype == np.int64
    assert_array_equal(score, sum(s.points * rows_of(s, NEW) for s in table.itertuples()))
    exact = 600 + 20 * np.log2(np.exp(log_odds(model, NEW)) / 50)
    assert_allclose(score, exact, rtol=0, atol=(X.shape[1] + 1) / 2)
    assert all(np.diff(curve.points).all() for curve in card.curves if len(curve.thresholds))
    assert_array_equal(score, model.scorecard(pdo=20).score(NEW))


def test_a_card_that_has_learned_its_own_intercept_needs_no_rule_for_even_odds():
    rows, labels = loans(3000)
    model = AdaBoostClassifier(algorithm="gentle").fit(rows, labels)
    assert model.scorecard(pdo=20).even_odds is None
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(np.mean(labels == "good"), 0.02)


@pytest.mark.parametrize("pdo", [1e5, -1e5])
@pytest.mark.parametrize("flipped", [False, True])
def test_points_follow_a_probability_that_is_held_at_even_odds(pdo, flipped):
    rows, labels = loans(3000)
    model = held_model(rows, (labels == "good") ^ flipped)
    card = model.scorecard(pdo=pdo, base_points=0, base_odds=1)
    assert_allclose(card.score(rows), pdo * log_odds(model, rows) / np.log(2), rtol=0, atol=4)
    assert "counts as 0: even odds" in str(card)
    parts = model.contributions(rows, log_odds=True)
    assert_allclose(parts.sum(axis=1), log_odds(model, rows), atol=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"n_iter_no_change": 20}, {"resample": True}]
)
@pytest.mark.parametrize("columns", [NUMBERS, list(X)])
def test_shares_count_the_training_rows(options, columns, tmp_path):
    weight = np.arange(len(y)) % 3
    AdaBoostClassifier(random_state=0, **options).fit(X[columns], y, weight).save(tmp_path / "m")
    for scale in ({}, {"pdo": 5}):
        table = reweigh.load(tmp_path / "m").scorecard(**scale).to_frame()
        counted = [np.average(rows_of(step, X), weights=weight) for step in table.itertuples()]
        assert_allclose(table["share"], counted, atol=1e-9)


def test_shares_of_sparse_rows_a_warm_start_and_a_converted_model():
    dense = X[NUMBERS].to_numpy()
    warm = AdaBoostClassifier(n_estimators=5, warm_start=True).fit(dense[:100], y[:100])
    for model in (
        AdaBoostClassifier(class_weight="balanced").fit(sparse.csr_array(dense), y),
        warm.set_params(n_estimators=20).fit(dense, y),
        from_sklearn(ensemble.AdaBoostClassifier(n_estimators=9).fit(dense, y)),
    ):
        card, frame = model.scorecard(), pd.DataFrame(dense).add_prefix("x")
        table = card.to_frame()
        assert_allclose(table["share"], [rows_of(s, frame).mean() for s in table.itertuples()])
        assert_allclose(card.score(sparse.csr_array(dense)), model.decision_function(dense))


def test_a_plain_card_scores_any_task_and_outlives_a_refit():
    three = np.digitize(X["debt"], [0.2, 0.4])
    regressor = AdaBoostRegressor(algorithm="residual", max_depth=1).fit(X, three)
    assert_allclose(regressor.scorecard().score(NEW), regressor.predict(NEW), atol=1e-12)
    model = AdaBoostClassifier().fit(X, three)
    card, expected = model.scorecard(), model.decision_function(NEW)
    model.fit(X[NUMBERS], y)
    assert_allclose(pickle.loads(pickle.dumps(card)).score(NEW), expected, atol=1e-12)
    assert list(card.to_frame())[-4:] == ["points(0)", "points(1)", "points(2)", "share"]


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_a_card_with_a_log_link_shows_multipliers(loss):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"young": random.integers(2, size=2000)})
    amount = random.gamma(20, 1 / 20, 2000) * np.where(frame["young"], 3000, 1000)
    model = AdaBoostRegressor(algorithm="residual", loss=loss, max_depth=1).fit(frame, amount)
    card = model.scorecard()
    table = card.to_frame()
    start, old, young, _ = table["multiplier"]
    assert young / old == pytest.approx(3, rel=0.05)
    assert_allclose(model.predict(frame), start * np.where(frame["young"], young, old))
    assert_allclose(np.exp(card.score(frame)), model.predict(frame))
    assert_allclose(np.exp(table["points"]), table["multiplier"])
    assert f"Start at {start:,.0f}\n\nyoung\n  <= 0.5   {old:.4f}\n  > 0.5    {young:.3f}" in str(
        card
    )
    assert f"<td>{young:.3f}</td>" in card._repr_html_()
    assert "<th>multiplier</th>" in card._repr_html_()


def test_a_notebook_shows_users_text_as_text():
    frame = pd.DataFrame({"<script>": ["<b>", "<b>", "a&b", "a&b"]})
    card = AdaBoostClassifier().fit(frame, ["<i>", "<i>", "<u>", "<u>"]).scorecard(pdo=20)
    page = card._repr_html_()
    assert not any(text in page for text in ("<script>", "<b>", "<i>", "<u>", "a&b"))
    assert "<td>&lt;script&gt;</td>" in page
    assert "<td>50.0%</td>" in page


def test_refusals():
    model, three = AdaBoostClassifier().fit(X, y), AdaBoostClassifier().fit(X, X["purpose"])
    for call, reason in [
        (lambda: model.scorecard(pdo=0), "pdo cannot be 0"),
        (lambda: model.scorecard(base_odds=-1), "above 0"),
        (lambda: model.scorecard(base_points=np.nan), "must be a number"),
        (lambda: model.scorecard().score(X.iloc[:, ::-1]), "feature names"),
        (lambda: model.reasons(X, 0), "n == 0"),
        (lambda: model.reasons(X, adverse="ugly"), "bad or good"),
        (lambda: three.scorecard(pdo=20), "need two"),
        (lambda: three.reasons(X), "two classes"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


def test_many_classes_logits():
    model = AdaBoostClassifier(max_depth=2).fit(X, X["late payments"].clip(0, 2) * (y == "bad"))
    logits = model.contributions(NEW, log_odds=True).sum(axis=1)
    assert_allclose(softmax(logits, axis=1), model.predict_proba(NEW), atol=1e-12)


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(("adverse", "sign"), [(None, -1), ("bad", -1), ("good", 1)])
def test_reasons_are_the_largest_adverse_contributions(depth, adverse, sign):
    model = AdaBoostClassifier(max_depth=depth).fit(X, y)
    harm = pd.DataFrame(sign * model.contributions(NEW[:50])[:, :-1], columns=X.columns)
    expected = [
        [*row[row > 1e-12].nlargest(9).index, *[None] * 9][:9] for _, row in harm.iterrows()
    ]
    assert model.reasons(NEW[:50], 9, adverse=adverse).tolist() == expected


def test_a_dates_parts_are_credited_to_the_date():
    days = pd.date_range("2024-01-01", periods=len(X))
    frame = X[["debt"]].assign(day=days)
    model = AdaBoostClassifier().fit(frame, (days.day_of_week < 5) & (X["debt"] < 0.6))
    assert set(model.reasons(frame[(days.day_of_week >= 5) & (X["debt"] < 0.6)], 1)[:, 0]) == {
        "day"
    }
    assert_allclose(model.scorecard().score(frame), model.decision_function(frame), atol=1e-12)


@pytest.mark.filterwarnings("ignore:::shap")
def test_shaps_plots_draw_an_explanation(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    import shap
    from matplotlib import pyplot

    model = AdaBoostClassifier(max_depth=2, n_estimators=10).fit(X, y)
    explanation = model.explanation(NEW[:40])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, log_odds(model, NEW[:40]), atol=1e-12)
    texts = shap.plots.waterfall(explanation[0], show=False).figure.axes[0].get_yticklabels()
    assert f"{NEW['purpose'][0]} = purpose" in [text.get_text() for text in texts]
    for draw in (shap.plots.beeswarm, shap.plots.bar):
        pyplot.close("all")
        draw(explanation, show=False)
    shap.plots.scatter(explanation[:, "debt"], show=False)
    dated = X.assign(day=pd.date_range("2024", periods=len(X)))
    explanation = AdaBoostClassifier(n_estimators=300).fit(dated, y).explanation(dated[:1])
    shap.plots.force(explanation[0], matplotlib=True, show=False)
    pyplot.close("all")
    many = AdaBoostClassifier().fit(X, X["purpose"]).explanation(NEW[:5])
    assert many[:, :, "car"].shape == (5, X.shape[1])


@pytest.mark.filterwarnings("ignore:::shap")
def test_an_explanation_of_any_container(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    import shap
    from matplotlib import pyplot

    dated = X.assign(day=pd.date_range("2024", periods=len(X)))
    model = AdaBoostClassifier(max_depth=2, n_estimators=10).fit(dated, y)
    expected = model.explanation(dated[:5])
    for frame in (pl.from_pandas(dated[:5]), pa.table(dated[:5])):
        found = model.explanation(frame)
        assert_array_equal(found.values, expected.values)
        assert_array_equal(found.display_data.astype(str), expected.display_data.astype(str))
    texts, labels = messages(100)
    texts = texts["message"].tolist()
    explanation = AdaBoostClassifier().fit(texts, labels).explanation(texts[:3])
    assert explanation.display_data.tolist() == [[text] for text in texts[:3]]
    shap.plots.force(explanation[0], matplotlib=True, show=False)
    pyplot.close("all")
