"""RobustBoost (Freund, 2009), which gives up on rows that are far on the wrong side."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
from scipy.optimize import brentq
from scipy.special import erfinv

from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule
from reweigh.boosting.rules.discrete import Margins, voting_round
from reweigh.boosting.rules.one_against_rest import binary_problems
from reweigh.learners.protocol import Arrays, GeneralLearner, draw_seed
from reweigh.runtime.crew import row_pass
from reweigh.runtime.intrinsics import exp
from reweigh.runtime.jit import Array, inline, relaxed_kernel, signed

_FINAL_WIDTH = 0.1
_NEARLY_DONE = 1e-3  # of the clock
_STALLED = 1e-7
_OUT_OF_SIGHT = 4.0  # in widths; a higher row has next to no weight
_MOST_SINGLE_ROWS, _N_BANDS = 5000, 1024
_RESOLUTION = 1 / 128  # of the search for an error goal
_NEARLY_ALL = 0.85  # of the rarer class
_AIM, _ENOUGH = 0.95, 0.8  # shares of the rounds
_GROWTH = 5  # in rounds, from one trial to the next
_SPURT = 10  # how much faster than lately a clock may yet run


def _width(clock: float) -> float:
    return math.sqrt((1 + _FINAL_WIDTH**2) * math.exp(2 * (1 - clock)) - 1)


class Robust(Rule):
    """Each round moves a clock from 0 towards 1, keeping the mean potential at the error goal.

    Earlier votes shrink as the clock runs. Each is stored as it will stand when the clock
    reaches 1, so that a model's first rounds are that model's earlier self, up to a scale.
    The clock cannot be read from a model, so rounds cannot be replayed.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, self.clock = problem, 0.0
        self._goal_rounds = chain(*problem.goal_rounds)
        self._share = problem.weight / problem.comm.sum(problem.weight.sum())
        self._rows, self._weighed = Margins(problem), None
        if problem.comm.sum(np.count_nonzero(problem.weight)) <= _MOST_SINGLE_ROWS:
            (self._weighed,) = problem.weight.nonzero()
        self._widest = 0.0  # the margin of a row that every learner gets right
        self._drift = _width(0) * erfinv(1 - problem.error_goals[0]) / (math.e - 1)
        self._advance(0.0, 0.0)

    def next_round(self, random: np.random.RandomState) -> Round:
        if new := next(self._goal_rounds, None):
            return new
        fit, error = self._rows.fit(random)
        if error > 0.5 - NEGLIGIBLE:
            return voting_round(fit, 0.0, error, "chance_learner")
        step, time = self._solve(*self._margin_bands())
        self._advance(step, time)
        alpha = step * math.exp(self.clock - 1)
        if self.clock > 1 - _NEARLY_DONE:
            return voting_round(fit, alpha, error, "goal_reached")
        return voting_round(fit, alpha, error, "stalled" if time < _STALLED else None)

    def _advance(self, step: float, time: float) -> None:
        """Take a step and move the clock, and weigh the rows."""
        self.clock += time
        decay, rows = math.exp(-time), self._rows
        self._widest = self._widest * decay + step
        move = decay, step, self._cutoff(self.clock), _width(self.clock)
        _reweigh(self._problem.crew, rows.margin, (rows.right, self._share, rows.weight), move)

    def _cutoff(self, clock: float) -> float:
        """Give the margin below which a row is given up. Its *height* is measured from there."""
        return self._drift * (1 - math.exp(1 - clock))

    def _margin_bands(self) -> list[Array]:
        """List margins, whether the learner is right there, and their shares of the weight.

        A step is solved for in some dozens of passes, so many rows are first merged into bands.
        """
        problem, widest = self._problem, self._widest or 1.0
        given = self._rows.margin, self._rows.right, self._share
        if self._weighed is not None:
            return problem.comm.allgather(*(each.take(self._weighed) for each in given))
        share, moment = problem.sum(_sum_bands, *given, widest, shape=(2, 2 * _N_BANDS + 2))
        (place,) = share.nonzero()
        return [moment[place] / share[place], 1.0 - 2 * (place & 1), share[place]]

    def _solve(self, margin: Array, right: Array, share: Array) -> tuple[float, float]:
        """Find the step that leaves the learner no edge, and the time that it pays for."""

        def height_after(time: float) -> Array:
            clock = self.clock + time
            return (margin * math.exp(-time) - self._cutoff(clock)) / _width(clock)

        start = _potential(height_after(0.0), right, share, 0.0)
        affordable, guess = {0.0: 0.0}, 0.0  # steps by time

        def rise(time: float) -> float:
            """Say by how much the potential would rise in a time, given that time's step."""
            nonlocal guess
            height = height_after(time)
            guess = _step_without_edge(height, right, share, guess)
            step = guess * min(self._problem.learning_rate, 1.0)
            risen = _potential(height, right, share, step) - start
            if risen < NEGLIGIBLE:
                affordable[time] = step * _width(self.clock + time)
            return risen

        # The edge can have several roots, so the rise may jump over 0: stay on the safe side.
        _first_root(rise, 0.002, 1 - self.clock)
        time = max(affordable)
        return affordable[time], time


@inline
def _weight(height: float) -> float:
    return exp(-min(height * height, 400.0)) * (height > 0)


@row_pass
def _reweigh(start: int, stop: int, sums: Array, margin: Array, rows: Arrays, move: tuple) -> None:
    (right, share, weight), (decay, step, cutoff, width) = rows, move
    for row in range(start, stop):
        margin[row] = margin[row] * decay + step * right[row]
    for row in range(start, stop):
        weight[row] = share[row] * _weight((margin[row] - cutoff) * (1 / width))


@row_pass
def _sum_bands(
    start: int, stop: int, sums: Array, margin: Array, right: Array, share: Array, widest: float
) -> None:
    """Sum shares, and shares times margins, by band. Wrong rows take the odd places."""
    for row in range(start, stop):
        band = signed(margin[row] * (_N_BANDS / 2 / widest) + (_N_BANDS + 1) / 2)
        place = 2 * band + (right[row] < 0)
        sums[0, place] += share[row]
        sums[1, place] += share[row] * margin[row]


@relaxed_kernel
def _potential(height: Array, right: Array, share: Array, step: float) -> float:
    potential = 0.0
    for i in range(len(height)):
        potential += share[i] * math.erfc(max(height[i] + step * right[i], 0.0))
    return potential


@relaxed_kernel
def _step_without_edge(height: Array, right: Array, share: Array, step: float) -> float:
    """Find, from a guess, a step that leaves no edge: by Newton's method, or else by halving."""
    low = high = 0.0
    for i in range(len(height)):
        high = max(high, abs(height[i]) + _OUT_OF_SIGHT)
    step = min(step, high)
    for _ in range(200):
        edge = fall = 0.0
        for i in range(len(height)):
            moved = height[i] + step * right[i]
            weight = share[i] * _weight(moved)
            edge, fall = edge + weight * right[i], fall + 2 * weight * moved
        low, high = (step, high) if edge > 0 else (low, step)
        change = edge / fall if fall else high
        if abs(change) < 1e-8 or high - low < 1e-10:
            return min(max(step + change, low), high)
        step = step + change if low < step + change < high else (low + high) / 2
    return step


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


def with_error_goals(
    problem: Problem, goal: float | str, n_rounds: int, random: np.random.RandomState
) -> Problem:
    """Give each score the goal or, for "auto", its own, and the rounds that reached it."""
    binary = binary_problems(problem)
    if goal != "auto":
        return replace(problem, error_goals=[float(goal)] * len(binary))
    seed = draw_seed(random)
    goals, goal_rounds = zip(*(_find_goal(each, n_rounds, seed) for each in binary), strict=True)
    return replace(problem, error_goals=list(goals), goal_rounds=list(goal_rounds))


def _find_goal(problem: Problem, n_rounds: int, seed: int) -> tuple[float, list[Round]]:
    """Find a goal that takes most of `n_rounds` to reach, or that is next to one out of reach.

    A high goal is met in a few rounds, and the rounds grow about as a power of the goal as it
    falls. So trials come down from above, and only the last one or two are long.
    """
    share = problem.fraction(problem.weight, problem.target == 1)
    rarer = min(share, 1 - share)
    # A goal near the rarer class's share is met by giving up on that whole class.
    low, high, power = 0.0, _NEARLY_ALL * rarer, 8.0
    if high < _RESOLUTION or not (best := _try_goal(problem, high, n_rounds, seed)):
        return rarer / 2 or _RESOLUTION, []
    while len(best) < _ENOUGH * n_rounds and high - low > _RESOLUTION:
        growth = min(_GROWTH, _AIM * n_rounds / len(best))
        goal = min(high * growth ** (-1 / power), 1.1 * best[0].error)
        goal = max(goal, (low + high) / 2 if low else _RESOLUTION)
        if rounds := _try_goal(problem, goal, n_rounds, seed):
            if len(best) > 1:
                power = max(math.log(len(rounds) / len(best)) / math.log(high / goal), power / 3)
            high, best = goal, rounds
        else:
            low = goal
    return high, best if best[0].members else []


def _try_goal(problem: Problem, goal: float, n_rounds: int, seed: int) -> list[Round]:
    """Give the rounds that reach a goal, or none. Give up once the clock is far too slow."""
    rule, so_far = Robust(replace(problem, error_goals=[goal])), Rounds()
    rounds, clocks = list[Round](), [0.0]
    for new in boost(rule, np.random.RandomState(seed), so_far, n_rounds):
        # Another estimator's steps are as long as the table, which is too much to keep.
        rounds.append(new if problem.learner.has_free_leaves else new._replace(members=[]))
        clocks.append(rule.clock)
        lately = len(rounds) // 3 + 1
        pace = (rule.clock - clocks[-1 - lately]) / lately
        if len(rounds) > 5 and rule.clock + _SPURT * pace * (n_rounds - len(rounds)) < 1:
            break
    if so_far.stop_reason != "goal_reached":
        return []
    # The round that ran the clock out was dropped if it had no weight.
    return [*rounds[:-1], rounds[-1]._replace(stop="goal_reached")]
