"""RobustBoost (Freund, 2009), which gives up on rows that are far on the wrong side."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import erfc, erfinv

from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, beat_chance, vote
from reweigh.learners.protocol import GeneralLearner, Member, WeakFit

_FINAL_WIDTH = 0.1
_NEARLY_DONE = 1e-3  # of the clock
_STALLED = 1e-7
_OUT_OF_SIGHT = 4.0  # in widths; a higher row has next to no weight
_HALVINGS = 7
_NEARLY_ALL = 0.85
_MOST_SINGLE_ROWS, _N_BANDS = 5000, 1024


def _width(clock: float) -> float:
    return math.sqrt((1 + _FINAL_WIDTH**2) * math.exp(2 * (1 - clock)) - 1)


class Robust:
    """Each round moves a clock from 0 towards 1, keeping the mean potential at the error goal.

    Earlier votes shrink as the clock runs. Each is stored as it will stand when the clock
    reaches 1, so that a model's first rounds are that model's earlier self, up to a scale.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self.clock = problem, 0.0
        self._share = problem.weight / problem.comm.sum(problem.weight.sum())
        self._margin = np.zeros(len(self._share))
        self._is_few = problem.comm.sum(np.count_nonzero(problem.weight)) <= _MOST_SINGLE_ROWS
        self._widest = 0.0  # the margin of a row that every learner gets right
        self._drift = _width(0) * erfinv(1 - problem.error_goals[0]) / (math.e - 1)

    def next_round(self, random: np.random.RandomState) -> Round:
        fit, error = beat_chance(self._attempt, 0.5, self._problem.learner, random)
        if error > 0.5 - NEGLIGIBLE:
            return Round([Member.of(fit, partial(vote, alpha=0.0))], 0.0, error, "chance_learner")
        step, time = self._solve(*self._margin_bands())
        self._margin = self._margin * math.exp(-time) + step * self._right
        self.clock += time
        self._widest = self._widest * math.exp(-time) + step
        alpha = step * math.exp(self.clock - 1)
        played = Round([Member.of(fit, partial(vote, alpha=alpha))], alpha, error)
        if self.clock > 1 - _NEARLY_DONE:
            return played._replace(stop="goal_reached")
        return played._replace(stop="stalled") if time < _STALLED else played

    def replay(self, step: np.ndarray) -> None:
        raise TypeError("The clock cannot be read from a model, so RobustBoost starts afresh.")

    def row_weights(self) -> list[np.ndarray]:
        return [self._share * _weight(self._height(self._margin, self.clock))]

    def _attempt(self, random: np.random.RandomState) -> tuple[WeakFit, float]:
        problem, (weight,) = self._problem, self.row_weights()
        fit = problem.learner.classify(problem.target, weight, random)
        self._wrong = fit.votes.take(problem.learner.groups()) != problem.target
        self._right = 1.0 - 2 * self._wrong
        return fit, problem.fraction(weight, self._wrong)

    def _margin_bands(self) -> list[np.ndarray]:
        """List margins, whether the learner is right there, and their shares of the weight.

        A step is solved for in some dozens of passes, so many rows are first merged into bands.
        """
        comm, margin, share = self._problem.comm, self._margin, self._share
        if self._is_few:
            return comm.allgather(margin[share > 0], self._right[share > 0], share[share > 0])
        place = (margin * (_N_BANDS / 2 / (self._widest or 1.0)) + (_N_BANDS + 1) / 2).astype(int)
        place = 2 * place + self._wrong
        sums = [np.bincount(place, each, 2 * _N_BANDS + 2) for each in (share, share * margin)]
        share, moment = comm.sum(np.array(sums))
        (place,) = share.nonzero()
        return [moment[place] / share[place], 1.0 - 2 * (place % 2), share[place]]

    def _height(self, margin: np.ndarray, clock: float) -> np.ndarray:
        """How far, in widths, each margin is above the point where its row is given up."""
        return (margin + self._drift * (math.exp(1 - clock) - 1)) / _width(clock)

    def _solve(
        self, margin: np.ndarray, right: np.ndarray, share: np.ndarray
    ) -> tuple[float, float]:
        """Find the step that leaves the learner no edge, and the time that it pays for."""
        start = _potential(self._height(margin, self.clock), share)
        pull, guess = share * right, 0.05
        affordable = {0.0: 0.0}  # steps by time

        def rise(time: float) -> float:
            """Say by how much the potential would rise in a time, given that time's step."""
            nonlocal guess
            height = self._height(margin * math.exp(-time), self.clock + time)
            limit = np.abs(height).max() + _OUT_OF_SIGHT
            guess = _first_root(
                lambda step: -(pull * _weight(height + step * right)).sum(), guess, limit
            )
            step = guess * min(self._problem.learning_rate, 1.0)
            risen = _potential(height + step * right, share) - start
            if risen < NEGLIGIBLE:
                affordable[time] = step * _width(self.clock + time)
            return risen

        # The edge can have several roots, so the rise may jump over 0: stay on the safe side.
        _first_root(rise, 0.002, 1 - self.clock)
        time = max(affordable)
        return affordable[time], time


def _potential(height: np.ndarray, share: np.ndarray) -> float:
    return float((share * erfc(np.maximum(height, 0))).sum())


def _weight(height: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(height * height, 400)) * (height > 0)


def _first_root(function: Callable[[float], float], guess: float, limit: float) -> float:
    """Find where, between 0 and `limit`, a function stops being negative."""
    function = cache(function)
    low, high = 0.0, min(max(1.5 * guess, 1e-3), limit)
    while function(high) < 0:
        if high == limit:
            return limit
        low, high = high, min(3 * high, limit)
    if low == 0 and function(low) >= 0:
        return 0.0
    return brentq(function, low, high, xtol=1e-10, rtol=1e-8)


def find_error_goal(problem: Problem, n_rounds: int, seed: int) -> float:
    """Find, by halving, about the least error goal whose clock runs out within `n_rounds`."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        goal = (low + high) / 2
        rule, rounds = Robust(replace(problem, error_goals=[goal])), Rounds()
        for _ in boost(rule, np.random.RandomState(seed), rounds, n_rounds):
            pass
        low, high = (low, goal) if rounds.stop_reason == "goal_reached" else (goal, high)
    # A goal near the rarer class's share is met by giving up on that whole class.
    share = problem.fraction(problem.weight, problem.target == 1)
    rarer = min(share, 1 - share)
    return rarer / 2 if 0 < _NEARLY_ALL * rarer < high else min(high, 0.99)
