"""Each picture shows the right numbers, and survives any name."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.datasets import make_classification, make_friedman1, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

from reweigh import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    HMMBoostClassifier,
    plot,
)

X, y = make_moons(200, noise=0.25, random_state=0)


@pytest.fixture(scope="module")
def model():
    return AdaBoostClassifier(n_estimators=20).fit(X, y)


@pytest.fixture
def ax():
    return Figure().subplots()


def by_label(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def test_error_curve(model, ax):
    assert plot.error_curve(model, X[:50], y[:50], ax=ax) is ax
    curves = by_label(ax)
    np.testing.assert_allclose(1 - curves["training"], list(model.staged_score(X, y)))
    np.testing.assert_allclose(1 - curves["test"], list(model.staged_score(X[:50], y[:50])))
    np.testing.assert_array_equal(curves["bound on training error"], model.history_["bound"])


def test_cv_curve(ax):
    search = AdaBoostClassifierCV(algorithm="samme", max_depth=[1, 2], max_estimators=20).fit(X, y)
    curves = by_label(plot.cv_curve(search, ax=ax))
    drawn = [line.get_ydata().tolist() for line in ax.lines[:-1]]
    assert sorted(drawn) == sorted(mean.tolist() for mean in search.cv_results_["mean_test_score"])
    assert drawn[0] == search.cv_results_["mean_test_score"][search.best_index_].tolist()
    assert f"max_depth={search.best_params_['max_depth']}" in ax.lines[0].get_label()
    assert curves[f"chosen: {search.n_estimators_} rounds"] == [search.best_score_]


def test_margins_cross_zero_at_the_error(model, ax):
    margin, share = plot.margins(model, X, y, ax=ax).lines[0].get_data()
    assert share[np.less(margin, 0)].max() == pytest.approx(1 - model.score(X, y))


def test_importances(model, ax):
    plot.importances(model, top=1, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [model.gain_importances_.max()]
    assert ax.get_yticklabels()[0].get_text() == f"x{model.gain_importances_.argmax()}"


def test_a_feature_curve_is_that_column_s_contribution(model, ax):
    edges, points = plot.feature_curve(model, 1, ax=ax).lines[-1].get_data()
    middles = (edges[1:] + edges[:-1]) / 2
    expected = model.contributions(np.column_stack([middles, middles]))[:, 1]
    np.testing.assert_allclose(points[:-1], expected)


def test_confusion_matrix(model, ax):
    counts = [int(text.get_text()) for text in plot.confusion_matrix(model, X, y, ax=ax).texts]
    assert counts == metrics.confusion_matrix(y, model.predict(X)).ravel().tolist()


def test_roc_and_calibration(model):
    first, second = Figure().subplots(2)
    area = metrics.roc_auc_score(y, model.decision_function(X))
    assert plot.roc_curve(model, X, y, ax=first).get_title() == f"area {area:.3f}"
    said, seen = plot.calibration_curve(model, X, y, ax=second).lines[0].get_data()
    rows = pd.DataFrame({"said": model.predict_proba(X)[:, 1], "seen": y})
    edges = rows["said"].quantile(np.arange(1, 10) / 10)
    means = rows.groupby(np.searchsorted(edges, rows["said"])).mean()
    np.testing.assert_allclose([said, seen], means.T)


def test_residuals(ax):
    rows, truth = make_friedman1(50, random_state=0)
    regressor = AdaBoostRegressor(n_estimators=3).fit(rows, truth)
    predicted, miss = plot.residuals(regressor, rows, truth, ax=ax).collections[0].get_offsets().T
    np.testing.assert_allclose(predicted + miss, truth)


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_the_boundary_shows_predictions_and_weights(learner, ax):
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitted = AdaBoostClassifier(learner, n_estimators=3).fit(frame, y)
    plot.decision_boundary(fitted, frame, y, ax=ax)
    areas = np.sort(ax.collections[0].get_sizes())
    np.testing.assert_allclose(areas / areas.sum(), np.sort(fitted.row_weights(frame, y)))
    (left, right, bottom, top), pixels = ax.images[0].get_extent(), ax.images[0].get_array()
    across, up = ((X - [left, bottom]) / [right - left, top - bottom] * len(pixels)).astype(int).T
    is_orange = pixels[up, across, 0] > pixels[up, across, 2]
    assert (is_orange == fitted.predict(frame)).mean() > 0.98


@pytest.mark.parametrize("algorithm", ["samme", "logit", "robust"])
def test_each_round_s_boundary_is_that_of_its_stage(algorithm):
    weight = 1.0 + np.arange(len(X)) % 2
    fitted = AdaBoostClassifier(algorithm=algorithm, n_estimators=20).fit(X, y, weight)
    grid = plot.boundary_by_round(fitted, X, y, weight, rounds=[1, 7], ax=Figure().subplots(1, 2))
    stages = list(fitted.staged_predict(X))
    for each, n, name in zip(grid, [1, 7], ["1 round", "7 rounds"], strict=True):
        right = np.average(stages[n - 1] == y, weights=weight)
        assert each.get_title() == f"{name}: {right:.0%} right"
        (left, right, bottom, top), pixels = each.images[0].get_extent(), each.images[0].get_array()
        across, up = ((X - [left, bottom]) / [right - left, top - bottom] * 400).astype(int).T
        assert ((pixels[up, across, 0] > pixels[up, across, 2]) == stages[n - 1]).mean() > 0.98


def test_the_rounds_areas_are_their_weights_on_one_scale():
    labels = np.where(np.arange(len(X)) == X[:, 1].argmax(), 1, X[:, 1] < 0)  # one heavy row
    fitted = AdaBoostClassifier(n_estimators=3).fit(X, labels)
    grid = plot.boundary_by_round(fitted, X, labels, ax=Figure().subplots(1, 3))
    weights = [fitted.truncated(n).row_weights(X, labels) for n in (1, 2, 3)]
    areas = np.array([each.collections[0].get_sizes() for each in grid])
    expected = np.sort(weights)[:, ::-1] * 600 / np.max(weights)
    np.testing.assert_allclose(areas, expected.clip(3))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "residual", "loss": "poisson"},
        {"estimator": ExtraTreeRegressor(max_depth=3)},
    ],
)
def test_a_regression_curve_is_each_stage_s_prediction(options):
    table, target = pd.DataFrame({"$x$": X[:, 0]}), pd.Series(np.exp(X[:, 0]), name="price")
    table.iloc[0] = np.nan
    fitted = AdaBoostRegressor(n_estimators=8, random_state=0, **options).fit(table, target)
    grid = plot.regression_by_round(fitted, table, target, rounds=[1, 3], ax=Figure().subplots(2))
    for each, n in zip(grid, [1, 3], strict=True):
        across, up = each.lines[0].get_data()
        stages = list(fitted.staged_predict(pd.DataFrame({"$x$": across})))
        np.testing.assert_array_equal(up, stages[n - 1])
        dots = np.column_stack([table, target])[1:]
        np.testing.assert_array_equal(each.collections[0].get_offsets(), dots)
        assert each.get_title().endswith(f"R² {[*fitted.staged_score(table, target)][n - 1]:.2f}")
        assert (each.get_xlabel(), each.get_ylabel()) == (r"\$x\$", "price")


def test_the_rounds_run_from_the_first_to_the_last_by_default(model):
    pyplot.switch_backend("agg")
    for n, expected in (20, [1, 3, 7, 20]), (2, [1, 2]), (1, [1]):
        grid = plot.boundary_by_round(model.truncated(n), X, y)
        assert [int(each.get_title().split()[0]) for each in grid] == expected
    pyplot.close("all")


@pytest.mark.parametrize("n_classes", [2, 26])
def test_names_stay_text(n_classes):
    rows, labels = make_classification(
        400, 6, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=0
    )
    frame = pd.DataFrame({r"$\frac{$": rows[:, 0], "long " * 40: rows[:, 1]})
    frame["line\nbreak\x07"] = np.where(rows[:, 2] > 0, "$1_$2", "_a")
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows[:, 3].round(1), "D")
    labels = np.array([f"_{k} $^$" for k in labels])
    fitted = AdaBoostClassifier(algorithm="gentle", n_estimators=12).fit(frame, labels)
    figure, image = Figure((20, 10)), io.StringIO()
    panels = figure.subplots(2, 4)
    plot.feature_curves(fitted, list(frame), ax=panels[0])
    plot.importances(fitted, ax=panels[1, 0])
    functions = plot.confusion_matrix, plot.roc_curve, plot.calibration_curve
    for function, each in zip(functions, panels[1, 1:], strict=True):
        function(fitted, frame, labels, ax=each)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    for text in (r"$\frac{$", "line break ", "_1 $^$"):
        assert f">{text}<" in image.getvalue()


def test_long_names_stay_distinct(ax):
    names = np.array([f"{'start ' * 9}{k}{' end' * 9}" for k in range(3)] + ["other"])
    labels = names[np.arange(len(X)) % 4]
    plot.confusion_matrix(AdaBoostClassifier(n_estimators=2).fit(X, labels), X, labels, ax=ax)
    shown = {label.get_text() for label in ax.get_yticklabels()}
    assert len(shown) == 4
    assert max(map(len, shown)) < 20


def test_without_axes_a_figure_is_made(model):
    pyplot.switch_backend("agg")
    assert plot.error_curve(model).figure is pyplot.gcf()
    assert len({each.get_ylim() for each in plot.feature_curves(model)}) == 1
    pyplot.close("all")


def test_clear_errors(model, ax):
    regressor = AdaBoostRegressor(n_estimators=2).fit(X, X[:, 0])
    for draw, message in [
        (lambda: plot.cv_curve(model, ax=ax), "needs an AdaBoostClassifierCV"),
        (lambda: plot.margins(regressor, X, y, ax=ax), "needs a classifier"),
        (lambda: plot.residuals(model, X, y, ax=ax), "needs a regressor"),
        (lambda: plot.decision_boundary(regressor, X, y, ax=ax), "two columns"),
        (lambda: plot.regression_by_round(regressor, X, y, ax=ax), "one column"),
        (lambda: plot.boundary_by_round(model, X, y, rounds=[21], ax=ax), "<= 20"),
        (lambda: plot.boundary_by_round(model, X, y, rounds=[], ax=ax), "rounds is empty"),
        (lambda: plot.boundary_by_round(model, X, y, rounds=[1, 2], ax=ax), "too few"),
        (lambda: plot.roc_curve(model, X, 0 * y, ax=ax), "two classes"),
        (lambda: plot.error_curve(model, X, ax=ax), "together"),
        (lambda: plot.feature_curves(model, [0, 1], ax=ax), "too few"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
    with pytest.raises(NotFittedError):
        plot.importances(AdaBoostClassifier(), ax=ax)


@pytest.mark.parametrize("name", plot.__all__)
def test_another_kind_of_estimator_is_told_what_to_pass(name):
    X, y = [[0, 1], [1, 0]], [0, 1]
    alone = {"cv_curve": (), "importances": (), "feature_curves": (), "feature_curve": (0,)}
    pipeline = make_pipeline(AdaBoostClassifier()).fit(X, y)
    with pytest.raises(TypeError, match="pass the last step"):
        getattr(plot, name)(pipeline, *alone.get(name, (X, y)))


def test_the_error_curve_takes_sequences_of_any_lengths():
    X, y = [[1, 2, 1], [2, 1], [3, 3, 3, 3], [3]], [0, 0, 1, 1]
    model = HMMBoostClassifier(n_restarts=2, random_state=0).fit(X, y)
    ax = plot.error_curve(model, X, [0, 1, 1, 1], ax=Figure().subplots())
    assert ax.lines[1].get_ydata()[-1] == 0.25


@pytest.mark.parametrize(("largest", "unit"), [(1.79e308, 1e300), (1e-310, 1e-300)])
def test_extreme_values_are_drawn_in_a_unit(model, ax, largest, unit):
    far = X / abs(X).max() * largest
    extreme = AdaBoostClassifier(n_estimators=20).fit(far, y)
    usual = plot.decision_boundary(model, X, y, ax=Figure().subplots())
    plot.decision_boundary(extreme, far, y, ax=ax)
    assert (ax.images[0].get_array() == usual.images[0].get_array()).mean() > 0.999
    assert np.abs(ax.collections[0].get_offsets()).max() == pytest.approx(largest / unit)
    for drawn in ax, plot.feature_curve(extreme, 0, ax=Figure().subplots()):
        drawn.figure.savefig(io.BytesIO())
        assert f"units of {unit}".replace("+", "") in drawn.get_xlabel()


def test_every_picture_honours_the_threshold():
    model = AdaBoostClassifier(n_estimators=20, algorithm="logit", learning_rate=0.3).fit(X, y)
    by_vote, predicted = model.predict(X), model.set_threshold(0.95).predict(X)
    assert (by_vote != predicted).mean() > 0.1
    counts, error = metrics.confusion_matrix(y, predicted), (predicted != y).mean()

    def drawn(function):
        return function(model, X, y, ax=Figure().subplots())

    cells = [int(text.get_text()) for text in drawn(plot.confusion_matrix).texts]
    assert cells == counts[counts > 0].tolist()
    (dot,) = drawn(plot.roc_curve).collections[0].get_offsets()
    np.testing.assert_allclose(dot, counts[:, 1] / counts.sum(axis=1))
    ax = plot.roc_curve(model, X, y, pos_label=0, ax=Figure().subplots())
    np.testing.assert_allclose(ax.collections[0].get_offsets()[0], 1 - dot[::-1])
    curves = by_label(drawn(plot.error_curve))
    np.testing.assert_allclose(1 - curves["test"], list(model.staged_score(X, y)))
    assert curves["training, without the threshold"][-1] == pytest.approx((by_vote != y).mean())
    margin, share = drawn(plot.margins).lines[0].get_data()
    assert share[np.less(margin, 0)].max() == pytest.approx(error)
    assert drawn(plot.calibration_curve).lines[-1].get_xdata() == [0.95, 0.95]
    image = drawn(plot.decision_boundary).images[0]
    (left, right, bottom, top), pixels = image.get_extent(), image.get_array()
    across, up = ((X - [left, bottom]) / [right - left, top - bottom] * len(pixels)).astype(int).T
    assert ((pixels[up, across, 0] > pixels[up, across, 2]) == predicted).mean() > 0.98


def drawn(ax):
    dots = [each.get_offsets() for each in ax.collections]
    images = [each.get_array() for each in ax.images]
    words = [ax.get_title(), *(each.get_text() for each in ax.texts)]
    return [each.get_xydata() for each in ax.lines] + dots + images, words


@pytest.mark.parametrize(
    "draw", [plot.error_curve, plot.confusion_matrix, plot.roc_curve, plot.calibration_curve]
)
def test_a_whole_weight_is_drawn_as_repeats(model, draw):
    weight = np.random.default_rng(0).integers(0, 4, len(y)) * (1 + 2 * y)
    first, second = Figure().subplots(2)
    shapes, words = drawn(draw(model, X, y, weight, ax=first))
    expected = drawn(draw(model, X.repeat(weight, axis=0), y.repeat(weight), ax=second))
    assert words == expected[1]
    for ours, theirs in zip(shapes, expected[0], strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_weighted_margins_reach_the_weighted_error_at_zero(model, ax):
    weight = np.random.default_rng(0).random(len(y)) * (1 + 5 * y)
    margin, share = plot.margins(model, X, y, weight, ax=ax).lines[0].get_data()
    assert share[margin < 0].max() == pytest.approx(1 - model.score(X, y, weight))
