"""AdaBoost for classification."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from reweigh.estimators.adaboost import BaseAdaBoost
from reweigh.estimators.methods import BaseClassifier
from reweigh.model.algorithms import ALGORITHMS, FOR_CLASSES


@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostClassifier(BaseClassifier, BaseAdaBoost):
    """The AdaBoost family, over trees with exact splits or over any classifier.

    Parameters
    ----------
    estimator : estimator, optional
        The weak learner; by default our own tree. A plain scikit-learn tree runs on the engine.
    n_estimators : int, default=50
        The most rounds to fit.
    learning_rate : float, default=1.0
        Multiplies each round's step.
    random_state : int, RandomState or None
        Seeds `max_features`, resampling and other learners. An int also varies the rows held out.
    algorithm : {"samme", "samme.r", "real", "gentle", "logit", "newton", "mh", "mada", "robust"}
        In any letter case. "samme" is discrete AdaBoost. Only "mh" takes multilabel targets.
    max_depth : int, None or "auto"
        "auto" is 1, or no limit when `max_leaf_nodes` is set. None is no limit.
    max_leaf_nodes : int, optional
        Grows trees best split first.
    min_samples_leaf : int or float, default=1
        A number of rows, or a fraction of them.
    min_weight_fraction_leaf : float, default=0
        The least share of a round's boosting weight that a leaf may hold.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns, drawn at random, each split may choose from.
    max_bins : int, optional
        Allows thresholds only between this many bins of each column, of about equal weight.
        255 makes least squares ("logit") faster. By default every threshold is tried.
    level_penalty : float, default=0
        Makes a split by category gain more than other splits must: for each level beyond two, by
        this many times what a split gains by chance. The CV estimators use 0.64, which is 2 / pi.
    criterion : {"auto", "gini", "entropy", "error"}
        "auto" is the algorithm's own. "error" is the least weighted error.
    resample : bool or "balanced", default=False
        True draws rows by weight each round, which serves learners that take no weights.
        "balanced" is RUSBoost: it draws every class down to the size of the smallest.
    calibration : {"auto", "train", "cv"} or None
        How the link to the probabilities is fitted: on the training rows, on held-out rows, or
        whichever the model needs. None uses the loss's own link.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights, once. Probabilities then describe the reweighted classes.
    average_with : list of dict, optional
        For "logit" and "newton": boosters whose scores are averaged with these. Each dict has its
        "share" of the rounds, and its learning rate and tree options. The CV estimators set it.
    categorical_features : "from_dtype", None, or positions, names or a mask of columns
    text_features : "auto", None, or positions, names or a mask of columns
        The columns of free text, of which trees ask whether they contain a term. "auto" takes
        those that hold sentences, or phrases that seldom recur.
    monotonic_cst : array-like of shape (n_columns,), or dict by column name, optional
        For two classes. As a column rises, the probability of `classes_[1]` never falls (1), never
        rises (-1), or is free (0).
    error_goal : float or "auto"
        The share of rows that RobustBoost may give up on. "auto" finds about the least that can
        be reached within `n_estimators` rounds.
    n_iter_no_change : int, optional
        Stops after this many rounds without a new least loss, and keeps the best round.
    validation_fraction : float or None, default=0.1
        The share of rows held out for `n_iter_no_change`. None uses the training rows.
    scoring : "loss", str, callable or None, default="loss"
        What early stopping goes by. "loss" is the log loss of calibrated probabilities, and
        "accuracy" or None the error. Any other scikit-learn name, or a function
        `(model, X, y)`, is maximised. It is given the sample weights, but not the class weights.
    warm_start : bool, default=False
        Makes `fit` add rounds to the fitted model.
    n_jobs : int, optional
        Threads; by default the cores that the process may use. They never change the model.
    verbose : int, default=0
        1 prints some rounds, and 2 all of them.

    Attributes
    ----------
    classes_, n_classes_, n_features_in_, feature_names_in_, estimator_, feature_importances_
        As in scikit-learn.
    estimators_ : list
        A fitted learner for each round, or a tuple where a round has one for each class.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    n_estimators_, best_iteration_ : int
        The number of rounds kept, and of those that have weight.
    stop_reason_ : str
    error_goal_ : float or ndarray
        RobustBoost's; one for each class if there are more than two.
    schema_ : Schema
        How each column is read.
    notes_ : dict
        Anything that JSON can hold; it is saved with the model.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from reweigh import AdaBoostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> AdaBoostClassifier().fit(X, y).predict(X[[0, 149]])
    array([0, 2])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseAdaBoost._parameter_constraints,
        "criterion": [StrOptions({"auto", "gini", "entropy", "log_loss", "error"})],
        "resample": ["boolean", StrOptions({"balanced"})],
        "calibration": [StrOptions({"auto", "train", "cv"}), None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "error_goal": [Interval(Real, 0, 1, closed="neither"), StrOptions({"auto"})],
    }
    _algorithms = FOR_CLASSES

    algorithm: str = "samme"
    calibration: str | None = "auto"
    class_weight: Any = None
    error_goal: float | str = "auto"

    @property
    def error_goal_(self) -> float | np.ndarray:
        """RobustBoost's error goal; one for each class if there are more than two."""
        if not (goals := self._fitted.model.error_goals):
            raise AttributeError("Only algorithm='robust' has an error goal.")
        return goals[0] if len(goals) == 1 else np.array(goals)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        traits = ALGORITHMS.get(str(self.algorithm).lower())
        tags.classifier_tags.multi_label = bool(traits and traits.multilabel)
        return tags
