"""AdaBoost that chooses its own rounds and options, by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.methods import BaseClassifier, BaseRegressor
from reweigh.estimators.regressor import AdaBoostRegressor
from reweigh.estimators.tuning.base import BaseCV
from reweigh.model.algorithms import ALGORITHMS


@dataclass(init=False, eq=False, repr=False)
class _SharedParameters(BaseCV):
    """The parameters that both estimators have."""

    estimator: Any = None
    _: KW_ONLY
    algorithm: Any = "auto"
    max_depth: Any = "auto"
    learning_rate: Any = "auto"
    max_estimators: int = 1000
    cv: Any = None
    scoring: Any = None
    time_limit: Any = None
    max_leaf_nodes: Any = "auto"
    min_samples_leaf: Any = "auto"
    min_weight_fraction_leaf: Any = "auto"
    max_features: Any = "auto"
    max_bins: Any = "auto"
    level_penalty: Any = "auto"
    criterion: str = "auto"
    resample: bool | str = False
    categorical_features: Any = "from_dtype"
    text_features: Any = "auto"
    monotonic_cst: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostClassifierCV(BaseClassifier, _SharedParameters):
    """`AdaBoostClassifier`, with its rounds, algorithm, trees and learning rate chosen for you.

    Each candidate is boosted once on each fold and scored as it goes. The best, or an average of
    the best, is refitted on all the rows. This object then has that booster's methods and
    attributes.

    Parameters
    ----------
    estimator : estimator, optional
        The weak learner; by default our own tree.
    algorithm, max_depth, learning_rate : "auto", a value, or a list of values
        A value fixes the option, a list is searched, and "auto" takes it from a short built-in
        list. The values are those of `AdaBoostClassifier`.
    max_estimators : int, default=1000
        The most rounds to try.
    cv : int, splitter or iterable of splits, optional
        By default five stratified folds, of which fewer are used as the rows grow.
    scoring : str or callable, optional
        A scikit-learn scorer. By default accuracy is reported, and the Brier score chooses.
    time_limit : float, optional
        Seconds, once the engine is compiled. The search and the final fit end early to keep to it.
    max_leaf_nodes, min_samples_leaf, min_weight_fraction_leaf, max_features, max_bins
        "auto", a value, or a list. Once a tree size is given, "auto" is the booster's default.
    level_penalty : "auto", float or list
    criterion, resample, class_weight, error_goal, categorical_features, text_features, n_jobs
        As for `AdaBoostClassifier`.
    monotonic_cst : array-like or dict, optional
        As for `AdaBoostClassifier`. It holds for every candidate.
    calibration : {"auto", "train", "cv"} or None
        "auto" and "cv" fit the scale of the probabilities to the folds' held-out rows.
    random_state : int, RandomState or None
        Seeds the folds and the trees. None is 0, so that a fit can be repeated.
    verbose : int, default=0
        1 prints each candidate's result.

    Attributes
    ----------
    best_params_ : dict
        The options chosen, with `n_estimators`.
    best_score_ : float
        Their mean score over the folds; NaN if there were too few rows or classes to hold any out.
    best_index_ : int
        Their place in `cv_results_`.
    best_estimator_ : AdaBoostClassifier
    cv_results_ : dict of lists, with an item for each candidate
        "params" has its options, and "n_estimators" the rounds at which it was scored. For those
        rounds, "mean_test_score" is its curve, "split_test_scores" has a row for each fold, and
        "test_loss" is the Brier score. A candidate that fell behind has a shorter curve.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from reweigh import AdaBoostClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> AdaBoostClassifierCV().fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    _booster = AdaBoostClassifier

    calibration: str | None = "auto"
    class_weight: Any = None
    error_goal: float | str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        name = str(self.algorithm).lower()
        may_take_labels = name == "auto" or (name in ALGORITHMS and ALGORITHMS[name].multilabel)
        tags.classifier_tags.multi_label = self.estimator is None and may_take_labels
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostRegressorCV(BaseRegressor, _SharedParameters):
    """`AdaBoostRegressor`, with its rounds, algorithm, trees and learning rate chosen for you.

    Parameters and attributes are those of `AdaBoostClassifierCV`, but for those about classes.
    By default R² is reported, and the `loss` chooses. `trim="auto"` is "cap", unless X tells
    which rows are outliers. The held-out rows also give `predict_interval`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from reweigh import AdaBoostRegressorCV
    >>> X, y = make_friedman1(400, random_state=0)
    >>> AdaBoostRegressorCV().fit(X, y).best_score_ > 0.8
    True
    """

    _booster = AdaBoostRegressor

    loss: str = "linear"
    quantile: float = 0.5
    power: float = 1.5
    trim: bool | str = "auto"
