"""Turning a fitted scikit-learn AdaBoost into one of ours."""

from copy import copy
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.validation import check_is_fitted

from reweigh.estimators.classifier import AdaBoostClassifier
from reweigh.estimators.methods import BaseClassifier
from reweigh.estimators.regressor import AdaBoostRegressor
from reweigh.model.document import check_forest, check_model
from reweigh.model.forest import LEAF, Forest
from reweigh.model.model import Labels, Model, StopReason
from reweigh.model.outputs import find_cutoff, with_cutoff
from reweigh.model.schema import Schema
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options

_VOTING_TREES = (tree.DecisionTreeClassifier, tree.ExtraTreeClassifier)
_NUMBER_TREES = (tree.DecisionTreeRegressor, tree.ExtraTreeRegressor)


def from_sklearn(fitted: Any) -> AdaBoostClassifier | AdaBoostRegressor:
    """Convert a fitted scikit-learn AdaBoost over trees, without training it again.

    Parameters
    ----------
    fitted : sklearn.ensemble.AdaBoostClassifier or AdaBoostRegressor
        Over scikit-learn's decision trees or extra trees. It is left as it is. Or else a
        `FixedThresholdClassifier` or `TunedThresholdClassifierCV` around such a classifier or one
        of reweigh's, whose threshold the result then holds.

    Returns
    -------
    AdaBoostClassifier or AdaBoostRegressor
        With the same predictions, scores and probabilities. It can be saved, explained and
        exported like any other.
    """
    if isinstance(fitted, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _with_its_threshold(fitted)
    classifies = isinstance(fitted, ensemble.AdaBoostClassifier)
    if not classifies and not isinstance(fitted, ensemble.AdaBoostRegressor):
        raise TypeError(
            "from_sklearn takes scikit-learn's AdaBoostClassifier or AdaBoostRegressor, not "
            f"{type(fitted).__module__}.{type(fitted).__name__}. Of a pipeline or a search, pass "
            "the last step or best_estimator_."
        )
    check_is_fitted(fitted)
    if getattr(fitted, "algorithm", None) == "SAMME.R":
        raise ValueError(
            "This model was fitted with SAMME.R, which scikit-learn itself can no longer run. "
            "Fit it again with reweigh's algorithm='samme.r'."
        )
    for learner in fitted.estimators_:
        if type(learner) not in (_VOTING_TREES if classifies else _NUMBER_TREES):
            raise ValueError(
                f"Only a model over scikit-learn's trees can be converted, and this "
                f"{type(fitted).__name__} is over {type(learner).__name__}."
            )
        if getattr(learner, "is_categorical_", None) is not None:
            raise ValueError(
                "Trees with categorical_features cannot be converted. Fit the model again with "
                "reweigh, which takes categorical_features too."
            )
    model = _model(fitted, classifies)
    trees = [_tree(*pair) for pair in zip(fitted.estimators_, model.alphas, strict=True)]
    forest = Forest.of_trees(trees)
    check_model(model)
    check_forest(forest, model)
    booster = _unfitted(fitted, classifies)
    return booster._finish(FittedModel.of_forest(model, forest), booster._check_params())


def _with_its_threshold(wrapper: Any) -> Any:
    """Find the score at which the wrapper's own prediction changes, whatever its options."""
    check_is_fitted(inner := getattr(wrapper, "estimator_", wrapper.estimator))
    inner = inner.estimator if isinstance(inner, FrozenEstimator) else inner
    booster: Any = copy(inner) if isinstance(inner, BaseClassifier) else from_sklearn(inner)
    fitted, asked = booster._binary("A threshold"), copy(wrapper)
    asked.estimator_ = copy(booster)
    asked.estimator_._scores = np.asarray  # so that it takes scores in place of X
    cutoff = find_cutoff(lambda score: asked.predict(score)[0] == booster.classes_[1])
    booster._adopt(fitted._replace(model=with_cutoff(fitted.model, cutoff)))
    booster.notes_ = dict(booster.notes_)
    return booster


def _unfitted(fitted: Any, classifies: bool) -> AdaBoostClassifier | AdaBoostRegressor:
    """Give the booster that would train most like the original."""
    names = ("estimator", "n_estimators", "learning_rate", "random_state")
    shared = {name: getattr(fitted, name) for name in names}
    own = {} if classifies else {"loss": fitted.loss, "resample": True}
    booster = clone((AdaBoostClassifier if classifies else AdaBoostRegressor)(**shared, **own))
    if Options.of(booster.get_params(deep=False)).tree is None:  # options that our trees lack
        size = {name: getattr(fitted.estimator, name) for name in ("max_depth", "max_leaf_nodes")}
        booster.set_params(estimator=None, **size)
    return booster


def _model(fitted: Any, classifies: bool) -> Model:
    n_rounds, names = len(fitted.estimators_), getattr(fitted, "feature_names_in_", None)
    alphas = fitted.estimator_weights_[:n_rounds]
    n_classes = fitted.n_classes_ if classifies else 1
    # scikit-learn's probabilities are a softmax too, of votes that are divided by their total.
    scale = n_classes / (n_classes - 1) ** 2 / alphas.sum() if n_classes > 1 else 1.0
    return Model(
        task="classification" if classifies else "regression",
        algorithm="samme" if classifies else "r2",
        schema=Schema(fitted.n_features_in_, None if names is None else tuple(map(str, names))),
        classes=Labels.of(fitted.classes_) if classifies else None,
        alphas=alphas.tolist(),
        errors=fitted.estimator_errors_[:n_rounds].tolist(),
        round_sizes=[1] * n_rounds,
        validation_losses=[],
        planned_rounds=len(fitted.estimator_weights_),
        stop_reason=_stop_reason(fitted, classifies),
        base=[0.0] * (n_classes if n_classes > 2 else 1),
        probability_scale=float(scale),
        step_shares={},
    )


def _stop_reason(fitted: Any, classifies: bool) -> StopReason:
    n_rounds = len(fitted.estimators_)
    if fitted.estimator_errors_[n_rounds - 1] == 0:
        return "perfect_learner"
    if n_rounds == len(fitted.estimator_weights_):
        return "n_estimators"
    if not classifies:
        return "loss_too_high"
    overflowed = fitted.estimator_weights_[n_rounds - 1] > np.log(np.finfo(float).max)
    return "weight_overflow" if overflowed else "chance_learner"


def _tree(learner: Any, alpha: float) -> dict[str, Any]:
    """Give one tree's part of each of a forest's arrays."""
    old = learner.tree_
    (splits,) = (old.children_left >= 0).nonzero()
    children = np.column_stack([old.children_left[splits], old.children_right[splits]])
    order = np.append(0, children)  # which puts each right child after its left
    is_leaf, place = old.children_left[order] < 0, order.argsort()
    impurity = old.impurity.clip(0) * old.weighted_n_node_samples / old.weighted_n_node_samples[0]
    gain = np.zeros(len(order))
    gain[splits] = (impurity[splits] - impurity[children].sum(axis=1)).clip(0)
    output, value, shares = _outcomes(learner, old.value[order, 0], alpha)
    mixed = shares * (old.weighted_n_node_samples[order] * is_leaf)[:, None]
    return {
        "size": [len(order)],
        "seed": [learner.random_state],
        "column": np.where(is_leaf, LEAF, old.feature[order]),
        "threshold": np.where(is_leaf, 0.0, _before_rounding(old.threshold[order])),
        "missing_left": ~is_leaf & (old.missing_go_to_left[order] != 0),
        "left": np.where(is_leaf, 0, place[old.children_left[order]]),
        "cover": old.n_node_samples[order],
        "impurity": impurity[order],
        "gain": gain[order],
        "output": np.where(is_leaf, output, 0),
        "value": np.where(is_leaf, value, 0.0)[:, None],
        "n_levels": np.zeros(len(order)),
        "levels": [],
        "n_mixed": (mixed > 0).sum(axis=1),
        "mixed_class": (mixed > 0).nonzero()[1],
        "mixed_weight": mixed[mixed > 0],
    }


def _outcomes(learner: Any, values: np.ndarray, alpha: float) -> tuple[Any, Any, np.ndarray]:
    """Give the score that each node would add to, what it would add, and its classes' shares."""
    if isinstance(learner, _NUMBER_TREES):
        return 0, values[:, 0], np.ones_like(values)
    votes = values.argmax(axis=1)
    if values.shape[1] > 2:
        return votes, alpha, values
    return 0, np.where(votes, alpha, -alpha), values


def _before_rounding(threshold: np.ndarray) -> np.ndarray:
    """Find the greatest float64 that goes left, given that scikit-learn first rounds to float32."""
    below = threshold.astype(np.float32)
    with np.errstate(over="ignore"):
        below = np.where(below > threshold, np.nextafter(below, np.float32("-inf")), below)
        halfway = below.astype(float) / 2 + np.nextafter(below, np.float32("inf")).astype(float) / 2
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
