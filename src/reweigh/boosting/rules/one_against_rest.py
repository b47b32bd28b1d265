"""Many classes for rules that know only two."""

from dataclasses import replace
from functools import partial

import numpy as np

from reweigh.boosting.rule import Problem, Round, Rule
from reweigh.learners.protocol import Member, Step, StepFunction, WeakFit
from reweigh.model.model import StopReason

_WORST_FIRST = ("stalled", "chance_learner", "goal_reached", "perfect_learner")


def binary_problems(problem: Problem) -> list[Problem]:
    """Pose each class against the rest; two classes are one problem as they are."""
    if problem.n_classes <= 2:
        return [problem]
    return [
        replace(
            problem,
            target=(problem.target == k).view(np.int8),
            n_classes=2,
            absent=(),
            base=problem.base[k : k + 1],
            error_goals=problem.error_goals[k : k + 1],
            goal_rounds=problem.goal_rounds[k : k + 1],
        )
        for k in range(problem.n_classes)
    ]


def for_class(fit: WeakFit, say: StepFunction, k: int) -> Step:
    """Send the two-class steps of the function `say` to one class's score."""
    step = say(fit)
    return Step(step.output + k, step.value)


class OneAgainstRest(Rule):
    """A round has a member for each class whose rule has not stopped."""

    def __init__(self, rules: dict[int, Rule]) -> None:
        self._rules, self._stops = rules, set[StopReason]()

    def next_round(self, random: np.random.RandomState) -> Round:
        rounds = {k: rule.next_round(random) for k, rule in self._rules.items()}
        self._rules = {k: self._rules[k] for k in rounds if not rounds[k].stop}
        useful = {k: new for k, new in rounds.items() if new.alpha} or rounds
        members = [
            Member(hypothesis, partial(for_class, say=function, k=k), Step(output + k, value))
            for k, new in useful.items()
            for hypothesis, function, (output, value) in new.members
        ]
        alpha, error = np.mean([(r.alpha, r.error) for r in useful.values()], axis=0).tolist()
        self._stops |= {new.stop for new in rounds.values() if new.stop}
        stop = None if self._rules else min(self._stops, key=_WORST_FIRST.index)
        return Round(members, alpha, error, stop)

    def replay(self, step: np.ndarray) -> None:
        for k, rule in self._rules.items():
            rule.replay(step[:, k : k + 1])

    def row_weights(self) -> list[np.ndarray]:
        return [weight for rule in self._rules.values() for weight in rule.row_weights()]
