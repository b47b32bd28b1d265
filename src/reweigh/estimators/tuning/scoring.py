"""Scoring a candidate on the rows that its folds hold out."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.link import FittedLink, LinkFitter
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.losses import best_constant, mean_loss
from reweigh.estimators.tuning.trial import Fold, Stage
from reweigh.model.model import Model
from reweigh.model.outputs import probabilities
from reweigh.training.data import TrainingData
from reweigh.training.options import Options
from reweigh.training.scorer import StageScorer

_LINK_TOLERANCE = 1e-3  # Newton's last step leaves about the square of this


class Point(NamedTuple):
    """How a candidate stands after some rounds."""

    n_rounds: int
    fold_scores: list[float]  # NaN where a fold's rows leave the score undefined
    score: float  # their mean
    loss: float  # the held-out rows' Brier score, or a regressor's loss as a share of a constant's
    steady_loss: float  # its mean over the last third of the rounds, so that no lucky dip is chosen
    merit: tuple[float, ...]  # what is to be greatest; rounded, so that rounding settles no tie
    link: FittedLink | None  # suits those rows' scores, once divided by the sum of the alphas
    stopped: bool  # whether boosting has ended by itself on every fold

    def standing(self, least_rounds: int) -> tuple[bool, tuple[float, ...]]:
        """Give what is to be greatest, where no point before `least_rounds` is to be trusted."""
        return self.stopped or self.n_rounds >= least_rounds, self.merit


class FoldScorer:
    """Scores by accuracy or R², but ranks by the loss, which is far less noisy.

    Given a scikit-learn `scoring`, it scores and ranks by that, and the loss only breaks ties.
    `data` has all the rows, whose weights stand for `n_rows`. `weight` is that of the folds'
    held-out rows, end to end, counted in rows.
    """

    fault = "too few rows, or too few of some class, are held out."  # why a score may be NaN

    def __init__(
        self, folds: list[Fold], data: TrainingData, options: Options, n_rows: float, scoring: Any
    ) -> None:
        target, weight = data.target, data.weight
        problem = Problem(None, target.values, weight, 0, 1.0, n_rows, [], options.objective)
        self._problem = problem
        self._held = target[np.concatenate([fold.held_rows for fold in folds])]
        self._parts = [
            (held.target, data.class_weighted(held.sample_weight, held.target))
            for held in (fold.held for fold in folds)
        ]
        self.weight = np.concatenate([each for _, each in self._parts]) * (n_rows / weight.sum())
        self._scorers = [
            StageScorer(scoring, data.take_given(rows, scoring), held.target, held.sample_weight)
            for held, rows in ((fold.held, fold.held_rows) for fold in folds)
            if scoring is not None
        ]
        self._unit = self._own_unit = 1.0
        if target.task != "regression":
            self._fitter = LinkFitter(
                self._held.values, self.weight, len(target.classes), target.absent
            )
        else:
            mean = np.average(target.values, weights=weight)
            self._unit = target.loss(np.full((len(weight), 1), mean), weight) or 1.0
            if not problem.loss.is_squared:
                constant = np.full(len(weight), best_constant(problem, float(mean)))
                self._own_unit = mean_loss(problem, target.values, constant, weight) or 1.0

    def __call__(self, stages: Sequence[Stage], n_rounds: int, curve: list[Point]) -> Point:
        """Give the next point of a candidate's curve. Its stages are in the order of the folds."""
        if last := curve[-1].link if curve else None:  # the votes shrink as the rounds grow
            last = last._replace(scale=last.scale * (n_rounds / curve[-1].n_rounds) ** 0.7)
        loss, link = self._loss(stages, last)
        scores = self._by_scorers(stages, link) if self._scorers else self._by_errors(stages)
        score = fmean([each for each in scores if not np.isnan(each)] or [np.nan])
        stopped = all(stage.stopped for stage in stages)
        recent = [point.loss for point in curve if 3 * point.n_rounds > 2 * n_rounds]
        steady = loss if stopped else max(loss, fmean([*recent, loss]))
        ranks = [-np.inf if np.isnan(score) else score, -steady] if self._scorers else [-steady]
        merit = tuple(float(f"{value:.10g}") for value in ranks)
        return Point(n_rounds, scores, score, loss, steady, merit, link, stopped)

    def _loss(
        self, stages: Sequence[Stage], last: FittedLink | None
    ) -> tuple[float, FittedLink | None]:
        held, weight = self._held, self.weight
        if held.task == "regression":
            scores = np.concatenate([stage.scores for stage in stages])
            if not self._problem.loss.is_squared:
                loss = mean_loss(self._problem, held.values, scores[:, 0], weight)
                return loss / self._own_unit, None
            relative = held.loss(scores, weight) / self._unit
            return relative * relative, None
        # Alphas differ from fold to fold, and most of all where one fold has a perfect learner.
        votes = np.concatenate([stage.scores / (stage.total_alpha or 1.0) for stage in stages])
        link = self._fitter.fit(votes, last, _LINK_TOLERANCE)
        miss = probabilities(stages[0].model.calibrated(link.scale, link.intercepts), votes)
        if held.labels is None:
            return float(np.average((miss - held.values) ** 2, 0, weight).mean()), link
        miss[np.arange(len(miss)), held.labels] -= 1
        return float(np.average(np.einsum("ij,ij->i", miss, miss), weights=weight) / 2), link

    def _by_errors(self, stages: Sequence[Stage]) -> list[float]:
        errors = [
            target.loss(stage.scores, weight)
            for (target, weight), stage in zip(self._parts, stages, strict=True)
        ]
        if self._held.task == "regression":
            errors = [(error / self._unit) * (error / self._unit) for error in errors]
        return [1 - error for error in errors]

    def _by_scorers(self, stages: Sequence[Stage], link: FittedLink | None) -> list[float]:
        scores = []
        for scorer, stage in zip(self._scorers, stages, strict=True):
            model = with_link(stage.model, link, stage.total_alpha)
            try:
                scores.append(scorer(model, stage.scores, stage.total_alpha))
            except ValueError as error:
                scores.append(np.nan)
                self.fault = str(error)
        return scores


def with_link(model: Model, link: FittedLink | None, total_alpha: float) -> Model:
    """Give a model the link of a `Point`."""
    if link is None or not total_alpha:
        return model
    return model.calibrated(link.scale / total_alpha, link.intercepts)
