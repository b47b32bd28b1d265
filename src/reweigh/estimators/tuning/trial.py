"""One candidate's staged fit on one fold."""

from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.sampling import DistinctRows
from reweigh.model.model import Model
from reweigh.training.data import TrainingData
from reweigh.training.session import FitSession
from reweigh.training.targets import Target


class Fold(NamedTuple):
    """The rows to train on, apart from those that are held out."""

    data: TrainingData
    target: Target
    held_rows: np.ndarray
    held_X: Any


class Stage(NamedTuple):
    """What a booster makes of a fold's held-out rows after some rounds.

    Attributes
    ----------
    model : Model
        As it is before the first round.
    scores : ndarray of shape (n_held_rows, n_outputs)
    total_alpha : float
    stopped : bool
        Whether boosting has ended by itself.
    """

    model: Model
    scores: np.ndarray
    total_alpha: float
    stopped: bool

    @classmethod
    def mean(cls, *stages: "Stage") -> "Stage":
        """Give the stage of the boosters' average."""
        model, each = stages[0].model, [stage.scores for stage in stages]
        scores = np.exp(np.log(each).mean(axis=0)) if model.link == "exp" else np.mean(each, axis=0)
        return cls(model, scores, fmean(stage.total_alpha for stage in stages), stopped=False)


class Trial:
    """Boosts on a fold's training rows, and keeps nothing but the held-out rows' scores."""

    def __init__(self, booster: Any, fold: Fold) -> None:
        session = FitSession(booster._check_params(), fold.data, fold.target)
        self._learner, self._rule = session.problem.learner, session.make_rule(session.problem)
        self._model, self._random, self._X = session.blank_model(), session.random, fold.held_X
        self._running, self._rounds = running_scores(self._model, len(fold.held_rows)), Rounds()

    def advance(self, n_rounds: int) -> Stage:
        """Boost until there are `n_rounds` rounds."""
        rounds, learner = self._rounds, self._learner
        for played in boost(self._rule, self._random, rounds, n_rounds):
            steps = [learner.step(member, self._X) for member in played.members]
            self._scores = self._running.add(steps, played.alpha)
        return Stage(self._model, self._scores, sum(rounds.alphas), rounds.stopped)


def out_of_fold(
    booster: Any, data: TrainingData, y: np.ndarray, rows: DistinctRows, rounds: list[int]
) -> np.ndarray:
    """Predict each row's number without a third of the rows, after each of some `rounds`."""
    target, predicted = (
        Target("regression", y, np.empty(0)),
        np.full((len(rounds), len(y)), y.mean()),
    )
    for part in range(3):
        if (is_held := rows.held_out(part / 3, (part + 1) / 3)).any():
            held, train = np.flatnonzero(is_held), np.flatnonzero(~is_held)
            trial = Trial(booster, Fold(data.part(train), target[train], held, data.take(held)))
            predicted[:, held] = [trial.advance(n_rounds).scores[:, 0] for n_rounds in rounds]
    return predicted
