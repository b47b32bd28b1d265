"""The mean of several boosters, which take turns so that any prefix of the rounds is a model."""

import math

import numpy as np

from reweigh.boosting.rule import Round, Rule
from reweigh.learners.protocol import Step


class Average:
    """Each rule sees only its own rounds, and has its share of them. Their steps are averaged."""

    def __init__(self, rules: list[Rule], shares: list[float]) -> None:
        self._rules, self._gaps = rules, [1 / share for share in shares]
        self._due = [gap / 2 for gap in self._gaps]

    def next_round(self, random: np.random.RandomState) -> Round:
        turn, n_rules = self._take_turn(), len(self._rules)
        members, alpha, error, stop = self._rules[turn].next_round(random)
        if stop and stop != "weight_overflow":  # the others go on
            self._due[turn] = math.inf
            stop = stop if min(self._due) == math.inf else None
        members = [m._replace(step=Step(m.step.output, m.step.value / n_rules)) for m in members]
        return Round(members, alpha / n_rules, error, stop)

    def replay(self, step: np.ndarray) -> None:
        self._rules[self._take_turn()].replay(step * len(self._rules))

    def row_weights(self) -> list[np.ndarray]:
        return [weight for rule in self._rules for weight in rule.row_weights()]

    def _take_turn(self) -> int:
        turn = self._due.index(min(self._due))
        self._due[turn] += self._gaps[turn]
        return turn
