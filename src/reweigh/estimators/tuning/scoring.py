"""Scoring a candidate on the rows that its folds hold out."""

import warnings
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import softmax
from sklearn.metrics import get_scorer, log_loss, make_scorer
from sklearn.utils import _safe_indexing, indexable

from reweigh.boosting.calibration import Scored, fit_scale
from reweigh.estimators.base_classifier import BaseClassifier
from reweigh.estimators.base_regressor import BaseRegressor
from reweigh.estimators.tuning.trial import Fold, Trial
from reweigh.learners.protocol import Ensemble
from reweigh.model.model import Labels, Model
from reweigh.model.outputs import decision_values
from reweigh.training.data import TrainingData
from reweigh.training.fitted import FittedModel
from reweigh.training.inputs import count_rows
from reweigh.training.targets import Target


class Point(NamedTuple):
    """How a candidate stands after some rounds.

    Attributes
    ----------
    n_rounds : int
    fold_scores : list of float
        NaN where a fold's rows leave the score undefined.
    score : float
        Their mean.
    loss : float
        The Brier score, or the squared error as a share of the variance, of all held-out rows.
    steady_loss : float
        Its mean over the last third of the rounds, so that no lucky dip is chosen.
    merit : tuple of float
        What is to be greatest. It is rounded, so that rounding errors settle no tie.
    sharpness : float
        The probability scale that suits those rows, times the sum of the alphas.
    stopped : bool
        Whether boosting has ended by itself on every fold.
    """

    n_rounds: int
    fold_scores: list[float]
    score: float
    loss: float
    steady_loss: float
    merit: tuple[float, ...]
    sharpness: float
    stopped: bool


class FoldScorer:
    """Scores by accuracy or R², but ranks by the loss, which is far less noisy.

    Parameters
    ----------
    folds : list of Fold
    target : Target
    weight : ndarray
        Of all the rows, times their classes' weights.
    """

    fault = "too few rows, or too few of some class, are held out."  # why a score may be NaN

    def __init__(self, folds: list[Fold], target: Target, weight: np.ndarray) -> None:
        held = np.concatenate([fold.held_rows for fold in folds])
        self._folds, self._target, self._weight = folds, target, weight
        self._held = target[held]
        self._held_weight = weight[held] * (count_rows(weight[held]) / weight[held].sum())
        self._unit = 1.0
        if target.task == "regression":
            mean = np.average(target.values, weights=weight)
            self._unit = target.loss(np.full((len(weight), 1), mean), weight) or 1.0

    def __call__(self, trials: Sequence[Trial], n_rounds: int, curve: list[Point]) -> Point:
        """Give the next point of a candidate's curve. Its trials are in the order of the folds."""
        loss, sharpness = self._loss(trials)
        scores = self._fold_scores(trials, sharpness)
        score = fmean([each for each in scores if not np.isnan(each)] or [np.nan])
        stopped = all(trial.rounds.stopped for trial in trials)
        recent = [point.loss for point in curve if 3 * point.n_rounds > 2 * n_rounds]
        steady = loss if stopped else max(loss, fmean([*recent, loss]))
        merit = tuple(float(f"{value:.10g}") for value in self._merit(score, steady))
        return Point(n_rounds, scores, score, loss, steady, merit, sharpness, stopped)

    def _merit(self, score: float, loss: float) -> list[float]:
        return [-loss]

    def _loss(self, trials: Sequence[Trial]) -> tuple[float, float]:
        held, weight = self._held, self._held_weight
        if held.task == "regression":
            scores = np.concatenate([trial.scores for trial in trials])
            relative = held.loss(scores, weight) / self._unit
            return relative * relative, 1.0
        # Alphas differ from fold to fold, and most of all where one fold has a perfect learner.
        votes = np.concatenate([trial.scores / (trial.total_alpha or 1.0) for trial in trials])
        scored = Scored.of(votes, held.values, weight)
        sharpness = fit_scale(scored)
        miss = softmax(sharpness * scored.scores, axis=1)
        miss[np.arange(len(miss)), scored.labels] -= 1
        return float(np.average((miss**2).sum(axis=1), weights=scored.weight) / 2), sharpness

    def _fold_scores(self, trials: Sequence[Trial], sharpness: float) -> list[float]:
        errors = [
            self._target[fold.held_rows].loss(trial.scores, self._weight[fold.held_rows])
            for fold, trial in zip(self._folds, trials, strict=True)
        ]
        if self._target.task == "regression":
            errors = [(error / self._unit) * (error / self._unit) for error in errors]
        return [1 - error for error in errors]


class SklearnFoldScorer(FoldScorer):
    """Scores and ranks by a scikit-learn scorer; the loss only breaks ties."""

    def __init__(
        self,
        folds: list[Fold],
        target: Target,
        weight: np.ndarray,
        scoring: Any,
        X: Any,
        data: TrainingData,
    ) -> None:
        super().__init__(folds, target, weight)
        self._scorer, self._data = get_scorer(scoring), data
        if scoring == "neg_log_loss" and target.task == "classification":  # folds may lack a class
            self._scorer = make_scorer(
                log_loss,
                greater_is_better=False,
                response_method="predict_proba",
                labels=target.classes,
            )
        # Only a user's own function can look at the rows, and it expects them as they were given.
        self._X = [
            fold.held_X
            if isinstance(scoring, str)
            else _safe_indexing(indexable(X)[0], fold.held_rows)
            for fold in folds
        ]
        self._y = target.values if target.labels is None else target.classes[target.labels]

    def _merit(self, score: float, loss: float) -> list[float]:
        return [-np.inf if np.isnan(score) else score, -loss]

    def _fold_scores(self, trials: Sequence[Trial], sharpness: float) -> list[float]:
        weight, scores = self._data.sample_weight, []
        for fold, trial, X in zip(self._folds, trials, self._X, strict=True):
            rows, stage = fold.held_rows, self._stage(trial, X, sharpness)
            weighted = {} if weight is None else {"sample_weight": weight[rows]}
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    scores.append(float(self._scorer(stage, X, self._y[rows], **weighted)))
            except ValueError as error:
                scores.append(np.nan)
                self.fault = str(error)
        return scores

    def _stage(self, trial: Trial, X: Any, sharpness: float) -> Any:
        target = self._target
        stage = _RegressorStage() if target.task == "regression" else _ClassifierStage()
        stage._trial, stage._X = trial, X
        stage.classes_, stage.n_classes_ = target.classes, len(target.classes)
        model = Model(
            task=target.task,
            algorithm=trial.algorithm,
            schema=self._data.schema,
            classes=Labels.of(target.classes),
            alphas=[],
            errors=[],
            round_sizes=[],
            validation_losses=[],
            planned_rounds=len(trial.rounds),
            stop_reason="n_estimators",
            base=[],
            probability_scale=sharpness / (trial.total_alpha or 1.0),
        )
        stage._state = FittedModel(model, cast(Ensemble, None))  # only `_scores` would read it
        return stage


class _Stage:
    """Stands in for a fitted booster before a scorer, with the scores that a trial has kept."""

    _trial: Trial
    _X: Any

    def _scores(self, X: Any) -> np.ndarray:
        if X is not self._X:
            raise TypeError("A scoring function must predict on the very X that it is given.")
        return self._trial.scores


class _ClassifierStage(_Stage, BaseClassifier):
    def decision_function(self, X: Any) -> np.ndarray:
        return decision_values(self._fitted.model, self._scores(X), self._trial.total_alpha)


class _RegressorStage(_Stage, BaseRegressor):
    pass
