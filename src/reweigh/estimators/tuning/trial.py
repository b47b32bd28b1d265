"""One candidate's staged fit on one fold."""

from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.aggregate import new_tally
from reweigh.training.data import TrainingTable
from reweigh.training.progress import Progress
from reweigh.training.session import FitSession
from reweigh.training.targets import Target


class Fold(NamedTuple):
    """The rows to train on, apart from those that are held out."""

    table: TrainingTable
    target: Target
    held_rows: np.ndarray
    held_X: Any


class Trial:
    """Boosts on a fold's training rows, and keeps nothing but the held-out rows' scores.

    Attributes
    ----------
    algorithm : str
    scores : ndarray of shape (n_held_rows, n_outputs)
    n_rounds : int
    total_alpha : float
    stopped : bool
        Whether the rule can play no more rounds.
    """

    def __init__(self, booster: Any, fold: Fold) -> None:
        params = booster._check_params()
        table, algorithm = fold.table.under(params), params["algorithm"].lower()
        session = FitSession(params, algorithm, table, fold.target, (None, None), Progress(None, 0))
        make_rule, base, _ = booster._start(session)
        self._rule, self._learner = make_rule(session.problem), session.problem.learner
        self.algorithm, self._random, self._X = algorithm, session.random, fold.held_X
        self._tally = new_tally(algorithm, len(fold.held_rows), base)
        self.scores = np.tile(base, (len(fold.held_rows), 1))
        self.n_rounds, self.total_alpha, self.stopped = 0, 0.0, False

    def advance(self, n_rounds: int) -> None:
        """Play until there are `n_rounds` rounds."""
        while self.n_rounds < n_rounds and not self.stopped:
            played = self._rule.next_round(self._random)
            self.stopped = played.stop is not None
            if played.alpha or not self.n_rounds:
                steps = [self._learner.step(member, self._X) for member in played.members]
                self.scores = self._tally.add(steps, played.alpha)
                self.n_rounds += 1
                self.total_alpha += played.alpha
