"""Choosing RobustBoost's error goal: about the least whose clock runs out in the rounds allowed.

A high goal is met in a few rounds, and the rounds grow about as a power of the goal as it falls.
So trials come down from above, and only the last one or two are long.
"""

import math
from dataclasses import replace

import numpy as np

from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.robust import Robust

_RESOLUTION = 1 / 128
_NEARLY_ALL = 0.85  # of the rarer class
_AIM, _ENOUGH = 0.95, 0.8  # shares of the rounds
_GROWTH = 5  # in rounds, from one trial to the next
_SPURT = 10  # how much faster than lately a clock may yet run


def find_error_goal(problem: Problem, n_rounds: int, seed: int) -> float:
    """Find a goal that takes most of `n_rounds` to reach, or that is next to one out of reach."""
    share = problem.fraction(problem.weight, problem.target == 1)
    rarer = min(share, 1 - share)
    # A goal near the rarer class's share is met by giving up on that whole class.
    low, high, power = 0.0, _NEARLY_ALL * rarer, 8.0
    if high < _RESOLUTION or not (best := _try_goal(problem, high, n_rounds, seed)):
        return rarer / 2 or _RESOLUTION
    while len(best) < _ENOUGH * n_rounds and high - low > _RESOLUTION:
        growth = min(_GROWTH, _AIM * n_rounds / len(best))
        goal = min(high / growth ** (1 / power), 1.1 * best.errors[0])
        goal = max(goal, (low + high) / 2 if low else _RESOLUTION)
        if rounds := _try_goal(problem, goal, n_rounds, seed):
            if len(best) > 1:
                power = max(math.log(len(rounds) / len(best)) / math.log(high / goal), power / 3)
            high, best = goal, rounds
        else:
            low = goal
    return high


def _try_goal(problem: Problem, goal: float, n_rounds: int, seed: int) -> Rounds | None:
    """Give the rounds that reach a goal. Give up once the clock is far too slow."""
    rule, rounds, clocks = Robust(replace(problem, error_goals=[goal])), Rounds(), [0.0]
    for _ in boost(rule, np.random.RandomState(seed), rounds, n_rounds):
        clocks.append(rule.clock)
        lately = len(rounds) // 3 + 1
        pace = (rule.clock - clocks[-1 - lately]) / lately
        if len(rounds) > 5 and rule.clock + _SPURT * pace * (n_rounds - len(rounds)) < 1:
            break
    return rounds if rounds.stop_reason == "goal_reached" else None
