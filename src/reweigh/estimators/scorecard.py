"""A model that is its printed table of whole points."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from msgspec import structs
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.utils._param_validation import Interval

from reweigh.estimators.adaboost import COUNT, BaseAdaBoost
from reweigh.estimators.cv import AdaBoostClassifierCV
from reweigh.estimators.methods import BaseClassifier
from reweigh.explain.card_model import card_model
from reweigh.explain.card_table import read_card
from reweigh.explain.curves import Curve
from reweigh.explain.scorecard import Scorecard, whole
from reweigh.explain.steps import Limits, fit_steps
from reweigh.learners.levels import column_of
from reweigh.model.forest import by_columns
from reweigh.model.model import Card
from reweigh.model.outputs import with_cutoff
from reweigh.tables.categories import distinct
from reweigh.tables.containers import as_table
from reweigh.training.data import TrainingData, read_data
from reweigh.training.drift import with_summary
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.progress import Monitor
from reweigh.training.weights import count_rows

_SCALE = ("pdo", "base_points", "base_odds")
_SHARED = ("monotonic_cst", "categorical_features", "random_state", "n_jobs")


@dataclass(eq=False, repr=False, kw_only=True)
class ScorecardClassifier(BaseClassifier):
    """A short card of whole points for two classes, from boosted stumps.

    Its decisions, probabilities, reasons and exports all follow from the table that `scorecard`
    gives. `decision_function` is a row's lead, in points, over the total for even odds.

    Parameters
    ----------
    max_steps : int, default=6
        The most steps of a column, besides the one for missing values.
    min_share : float, default=0.05
        The least share of the rows, by weight, in a step of a number, date or ordered category.
    monotonic_cst : array-like of shape (n_columns,), or dict by column name, optional
        As a column rises, the probability of `classes_[1]` never falls (1), never rises (-1), or
        is free (0).
    pdo, base_points, base_odds : float, default=20, 600 and 50
        Odds of `base_odds` to 1 on `classes_[1]` score `base_points`, and `pdo` more points double
        the odds. A negative `pdo` gives the high scores to `classes_[0]`.
    categorical_features : "from_dtype", None, or positions, names or a mask of columns
    random_state : int, optional
        Varies the folds on which the number of rounds is chosen.
    n_jobs : int, optional
        Threads; by default the cores that the process may use. They never change the model.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_, schema_, notes_
        As in `AdaBoostClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_steps": [COUNT],
        "min_share": [Interval(Real, 0, 0.5, closed="both")],
        **{name: [Real] for name in _SCALE},
        **{name: BaseAdaBoost._parameter_constraints[name] for name in _SHARED},
    }
    __metadata_request__fit: ClassVar = {"groups": False, "times": False}

    max_steps: int = 6
    min_share: float = 0.05
    monotonic_cst: Any = None
    pdo: float = 20
    base_points: float = 600
    base_odds: float = 50
    categorical_features: Any = "from_dtype"
    random_state: Any = None
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        card: Any = None,
        groups: Any = None,
        times: Any = None,
        monitor: Monitor | None = None,
    ) -> Self:
        """Boost stumps and cut them down to a card, or take a card as it is given.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
        card : data frame or Scorecard, optional
            A table from `Scorecard.to_frame`, edited or not. Its steps, points, scale and cutoff
            become the model, whatever the limits; the rows are only counted.
        groups, times, monitor : optional
            As in `AdaBoostClassifierCV.fit`.

        Returns
        -------
        self
        """
        params = self._check_params()
        options = Options.of(params | {"text_features": None})
        data = _own_columns(read_data(options, X, y, sample_weight).with_keys(None, times, 0))
        totals = np.bincount(data.target.values, data.given_weight)
        if (n_classes := np.count_nonzero(totals)) != 2 or len(totals) > 2:
            found = "one class" if n_classes == 1 else f"{len(totals)} classes"
            raise ValueError(f"Only binary classification is supported. A card's y has {found}.")
        table = card.to_dict() if isinstance(card, Scorecard) else card
        base, curves, settings = (0, [], {}) if card is None else read_card(table, data.schema)
        scale = {name: float(settings.get(name, params[name])) for name in _SCALE}
        record = Card(**scale, totals=tuple(totals.tolist()), counts={})
        if card is None:
            base, curves = _in_points(data, self._learn_curves(data, groups, monitor), record)
        # A column whose steps all have the same points only moves the base.
        base += sum(int(curve.missing) for curve in curves if not np.ptp(curve.all_points))
        curves = [curve.converted(whole) for curve in curves if np.ptp(curve.all_points)]
        record.counts.update({curve.position: _count_classes(data, curve) for curve in curves})
        model, forest = card_model(record, base, curves, data.schema, data.target.classes)
        if lead := record.sign * (settings.get("cutoff", record.even) - record.even):
            model = with_cutoff(model, lead + 0.5)
        self._finish(fitted := FittedModel.of_forest(model, forest), params)
        self._state = with_summary(self._fitted, fitted, data, data.folds(options))
        return self

    def _learn_curves(
        self, data: TrainingData, groups: Any, monitor: Monitor | None
    ) -> list[Curve]:
        """Boost stumps, and cut each column's effect down to a few steps of log-odds."""
        schema, X, weight = data.schema, data.X, data.given_weight
        columns = [*map(schema.column, range(schema.n_columns))]
        booster = AdaBoostClassifierCV(
            max_depth=1,
            categorical_features=[each.kind == "category" and not each.ordered for each in columns],
            monotonic_cst=Options(monotonic_cst=self.monotonic_cst).directions(schema),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        times = data.with_sorted_date_as_time().times if groups is None else data.times
        booster.fit(X, data.target.values, data.sample_weight, groups, monitor, times=times)
        rate = np.average(data.target.values, weights=weight)
        n_rows, table = count_rows(weight), cast(Any, as_table(data.given))
        limits = Limits(self.max_steps, self.min_share * n_rows, rate * (1 - rate))
        rows, kept, curves = weight * (n_rows / weight.sum()), weight > 0, []
        X, recoded = by_columns(X), by_columns(booster._prepare(X))
        for boosted in booster.scorecard().curves:
            values = column_of(X, at := boosted.position)
            effects = boosted.points_of(recoded) * booster._fitted.model.probability_scale
            n_missing = rows[np.isnan(values)].sum()
            if columns[at].kind == "category":  # levels too rare for a code are not missing
                n_missing = round(n_rows - distinct(table.cells(at)).totals(rows).sum(), 6)
            edges, log_odds = fit_steps(
                columns[at], values[kept], effects[kept], rows[kept], n_missing, limits
            )
            curves.append(Curve.of(schema, at, edges, log_odds))
        return curves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the variance of the training rows' points."""
        return self.gain_importances_

    def row_weights(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """Give LogitBoost's weights, p (1 - p) times the sample weight, scaled to sum to 1."""
        weight = self.predict_proba(X).prod(axis=1)
        weight *= 1 if sample_weight is None else sample_weight
        return weight / weight.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _own_columns(data: TrainingData) -> TrainingData:
    """Leave out the parts of dates, so that each column has one curve."""
    special = {at: structs.replace(each, derived=()) for at, each in data.schema.special.items()}
    schema = structs.replace(data.schema, special=special)
    return replace(data, schema=schema, X=data.X[:, : schema.n_columns])


def _in_points(data: TrainingData, curves: list[Curve], card: Card) -> tuple[int, list[Curve]]:
    """Give the base and the curves in whole points that suit the training rows' classes."""
    X, y, weight = by_columns(data.X), data.target.values, data.given_weight
    sums = sum((curve.points_of(X) for curve in curves), np.zeros(len(y)))

    def intercept(log_odds: np.ndarray) -> float:
        reach = np.abs(log_odds).max() + 100
        return brentq(lambda shift: weight @ (expit(log_odds + shift) - y), -reach, reach)

    def gradient(slope: float) -> float:
        return (weight * sums) @ (expit(slope * sums + intercept(slope * sums)) - y)

    # A few steps tell less than the boosted curves did, and may have to be less sure.
    slope = brentq(gradient, 0, 1, xtol=1e-6) if gradient(0) < 0 < gradient(1) else 1
    per_unit = card.pdo / math.log(2)
    curves = [curve.converted(lambda x: whole(x * slope * per_unit)) for curve in curves]
    points = sum((curve.points_of(X) for curve in curves), np.zeros(len(y)))
    return round(per_unit * intercept(card.log_odds(points))), curves


def _count_classes(data: TrainingData, curve: Curve) -> list[tuple[float, float]]:
    """Sum the weight of each class in each of a curve's steps."""
    cells = 2 * curve.step_of(data.X) + data.target.values
    counts = np.bincount(cells, data.given_weight, 2 * len(curve.all_points)).tolist()
    return list(zip(counts[::2], counts[1::2], strict=True))
