"""One small update rule for each algorithm, and the average of several."""

import math
from pkgutil import resolve_name

import numpy as np

from reweigh.boosting.rule import Problem, Round, Rule
from reweigh.boosting.rules.one_against_rest import OneAgainstRest, binary_problems
from reweigh.learners.protocol import Step
from reweigh.model.algorithms import Algorithm


def make_rule(traits: Algorithm, problem: Problem) -> Rule:
    """Bind an algorithm's rule to a problem."""
    rule = resolve_name(f"{__name__}.{traits.rule}")
    if traits.many_classes == "against_rest" and problem.n_classes > 2:
        binary = binary_problems(problem)
        return OneAgainstRest({k: rule(binary[k]) for k in problem.present})
    return rule(problem)


class Average(Rule):
    """The mean of several rules, which take turns so that any prefix of the rounds is a model."""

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
