"""One candidate's staged fit on one fold."""

from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.loop import Rounds, boost
from reweigh.training.data import TrainingData
from reweigh.training.session import FitSession
from reweigh.training.targets import Target


class Fold(NamedTuple):
    """The rows to train on, apart from those that are held out."""

    data: TrainingData
    target: Target
    held_rows: np.ndarray
    held_X: Any


class Trial:
    """Boosts on a fold's training rows, and keeps nothing but the held-out rows' scores.

    Attributes
    ----------
    model : Model
        As it is before the first round.
    scores : ndarray of shape (n_held_rows, n_outputs)
    rounds : Rounds
    total_alpha : float
    """

    def __init__(self, booster: Any, fold: Fold) -> None:
        session = FitSession(booster._check_params(), fold.data, fold.target)
        problem, n_held = session.problem, len(fold.held_rows)
        self._rule, self._learner = session.make_rule(problem), problem.learner
        self.model, self._random, self._X = session.blank_model(), session.random, fold.held_X
        self._running = running_scores(self.model, n_held)
        self.scores = np.zeros((n_held, len(problem.base)))
        self.rounds, self.total_alpha = Rounds(), 0.0

    def advance(self, n_rounds: int) -> None:
        """Boost until there are `n_rounds` rounds."""
        for played in boost(self._rule, self._random, self.rounds, n_rounds):
            steps = [self._learner.step(member, self._X) for member in played.members]
            self.scores = self._running.add(steps, played.alpha)
            self.total_alpha += played.alpha
