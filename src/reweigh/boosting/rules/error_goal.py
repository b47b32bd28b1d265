"""Choosing RobustBoost's error goal: about the least whose clock runs out in the rounds allowed.

A high goal is met in a few rounds, and the rounds grow about as a power of the goal as it falls.
So trials come down from above, and only the last one or two are long. The best is the fit.
"""

import math
from dataclasses import replace

import numpy as np

from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import Problem, Round
from reweigh.boosting.rules.one_against_rest import binary_problems
from reweigh.boosting.rules.robust import Robust
from reweigh.learners.protocol import draw_seed

_RESOLUTION = 1 / 128
_NEARLY_ALL = 0.85  # of the rarer class
_AIM, _ENOUGH = 0.95, 0.8  # shares of the rounds
_GROWTH = 5  # in rounds, from one trial to the next
_SPURT = 10  # how much faster than lately a clock may yet run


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
    """Find a goal that takes most of `n_rounds` to reach, or that is next to one out of reach."""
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
