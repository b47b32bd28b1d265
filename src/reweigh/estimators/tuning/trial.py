"""One candidate's staged fit on one fold."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.loop import Rounds, boost_in_runs
from reweigh.learners.protocol import Member
from reweigh.model.model import Model
from reweigh.runtime.jit import working_time
from reweigh.training.data import TrainingData
from reweigh.training.folds import Split
from reweigh.training.options import Options
from reweigh.training.progress import silenced
from reweigh.training.session import FitSession, start_fit
from reweigh.training.validation import ValidationRows

_SHORTEST_LEG = 16  # rounds


class Fold:
    """A split of the rows. `held` is a copy of those held out, and `held_rows` says which."""

    def __init__(self, data: TrainingData, split: Split) -> None:
        (rows,) = (data.weight * split.held).nonzero()
        weight = (data.given_weight * split.held)[rows]
        self.held, self.held_rows = ValidationRows(data.take(rows), data.target[rows], weight), rows
        self.data, self.split = data, split

    @cached_property
    def train(self) -> TrainingData:
        """A copy of the rows to train on, for all the candidates."""
        return self.data.part(self.split.train)


class Stage(NamedTuple):
    """What a booster makes of a fold's held-out rows after some rounds."""

    model: Model  # as it is before the first round
    scores: np.ndarray  # (n_held_rows, n_outputs)
    total_alpha: float
    stopped: bool  # whether boosting has ended by itself

    @classmethod
    def mean(cls, *stages: "Stage") -> "Stage":
        """Give the stage of the boosters' average."""
        model, each = stages[0].model, [stage.scores for stage in stages]
        scores = np.exp(np.log(each).mean(axis=0)) if model.link == "exp" else np.mean(each, axis=0)
        return cls(model, scores, fmean(stage.total_alpha for stage in stages), stopped=False)


class Trial:
    """Boosts on a fold's training rows, and keeps the held-out rows' scores.

    `start_seconds` is the time that it took to start, and `round_seconds` that of a round.
    """

    def __init__(self, options: Options, fold: Fold) -> None:
        self._options, self._fold, self._rounds, self._seconds = options, fold, Rounds(), 0.0
        began = working_time()
        session = self._start()
        self._model, self._random = session.blank_model(), session.random
        self._running = running_scores(self._model, len(fold.held_rows))
        self.start_seconds, self.round_seconds = working_time() - began, 0.0

    def advance(self, n_rounds: int) -> Stage:
        """Boost until there are `n_rounds` rounds."""
        began, rounds = working_time(), self._rounds
        for member in boost_in_runs(self._rule, self._random, rounds, n_rounds):
            self._add(member)
        self._seconds += working_time() - began
        self.round_seconds = self._seconds / len(rounds)
        return Stage(self._model, self._running.scores(), sum(rounds.alphas), rounds.stopped)

    def _add(self, member: Member) -> None:
        self._running.add_member(self._learner, member, self._fold.held.X, self._rounds.alphas[-1])

    def _start(self, train: TrainingData | None = None) -> FitSession:
        with silenced():  # the final fit gives the warnings
            session = start_fit(self._options, train or self._fold.train, self._fold.held)
        self._learner, self._rule = session.problem.learner, session.make_rule(session.problem)
        return session


class FrugalTrial(Trial):
    """Holds its rows and their bins only while it boosts, for tables too large to hold many times.

    It runs ahead to twice the rounds. To go on from there, it starts anew and replays its members.
    """

    def __init__(self, options: Options, fold: Fold, checkpoints: Sequence[int]) -> None:
        self._checkpoints, self._members = checkpoints, list[Member]()
        self._ahead: dict[int, Stage] = {}
        super().__init__(options, fold)
        del self._learner, self._rule

    def advance(self, n_rounds: int) -> Stage:
        if n_rounds not in self._ahead:
            X, rounds, members = self._start().train.X, self._rounds, iter(self._members)
            for size in rounds.sizes:
                step = np.zeros((X.shape[0], len(self._model.base)))
                for _ in range(size):
                    self._learner.add_step(next(members), X, step)
                self._rule.replay(step)
            leg = [n for n in self._checkpoints if 0 <= n - n_rounds < max(n_rounds, _SHORTEST_LEG)]
            self._ahead = {n: Trial.advance(self, n) for n in leg}
            del self._learner, self._rule
        return self._ahead.pop(n_rounds)

    def _add(self, member: Member) -> None:
        super()._add(member)
        self._members.append(member)

    def _start(self, train: TrainingData | None = None) -> FitSession:
        session = super()._start(self._fold.data.part(self._fold.split.train))
        self._learner.longest_run = 0  # rounds are replayed one by one
        return session
