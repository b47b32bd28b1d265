"""One candidate's staged fit on one fold."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.loop import Rounds, boost
from reweigh.model.model import Model
from reweigh.training.data import TrainingData
from reweigh.training.folds import Split
from reweigh.training.options import Options
from reweigh.training.progress import silenced
from reweigh.training.session import start_fit
from reweigh.training.validation import ValidationRows


class Fold(NamedTuple):
    """The rows to train on, and those that are held out, with their numbers."""

    train: TrainingData
    held: ValidationRows
    held_rows: np.ndarray

    @classmethod
    def of(cls, data: TrainingData, split: Split) -> "Fold":
        """Copy both sides of a split."""
        (rows,) = (data.weight * split.held).nonzero()
        weight = (data.given_weight * split.held)[rows]
        return cls(
            data.part(split.train), ValidationRows(data.take(rows), data.target[rows], weight), rows
        )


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

    def __init__(self, options: Options, fold: Fold) -> None:
        with silenced():  # the final fit gives the warnings
            session = start_fit(options, fold.train, fold.held)
        self._learner, self._rule = session.problem.learner, session.make_rule(session.problem)
        self._model, self._random = session.blank_model(), session.random
        self._X = fold.held.X
        self._running, self._rounds = running_scores(self._model, len(fold.held_rows)), Rounds()

    def advance(self, n_rounds: int) -> Stage:
        """Boost until there are `n_rounds` rounds."""
        rounds, learner = self._rounds, self._learner
        for new in boost(self._rule, self._random, rounds, n_rounds):
            steps = [learner.step(member, self._X) for member in new.members]
            self._scores = self._running.add(steps, new.alpha)
        return Stage(self._model, self._scores, sum(rounds.alphas), rounds.stopped)
