"""The one round loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reweigh.boosting.early_stopping import EarlyStopping
from reweigh.boosting.rule import Round, Rule
from reweigh.learners.protocol import Learner
from reweigh.model.model import StopReason


@dataclass
class Rounds:
    """The rounds so far, and why there are no more.

    `kept` holds what the learner keeps of each member, but for those of an earlier fit.
    """

    alphas: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    kept: list[Any] = field(default_factory=list)
    stop_reason: StopReason = "n_estimators"

    def first(self, n_rounds: int) -> "Rounds":
        """Copy the first `n_rounds` rounds."""
        kept = self.kept[: len(self.kept) - sum(self.sizes[n_rounds:])]
        first = slice(n_rounds)
        return Rounds(
            self.alphas[first], self.errors[first], self.sizes[first], kept, self.stop_reason
        )


def boost(
    rule: Rule,
    learner: Learner,
    n_rounds: int,
    random: np.random.RandomState,
    on_round: Callable[[Round], None],
    stopping: EarlyStopping | None = None,
    earlier: Rounds | None = None,
) -> Rounds:
    """Play until there are `n_rounds` rounds, the rule stops, or the watch loses patience."""
    rounds = earlier or Rounds()
    n_earlier = len(rounds.alphas)
    while len(rounds.alphas) < n_rounds and rounds.stop_reason == "n_estimators":
        played = rule.next_round(random)
        on_round(played)
        rounds.stop_reason = played.stop or "n_estimators"
        if not played.alpha and rounds.alphas:
            continue  # a round without a say stays only where the model would otherwise be empty
        rounds.kept += map(learner.keep, played.members)
        rounds.alphas.append(played.alpha)
        rounds.errors.append(played.error)
        rounds.sizes.append(len(played.members))
        if stopping:
            stopping.add(
                [learner.step(member, stopping.X) for member in played.members], played.alpha
            )
            if stopping.should_stop and not played.stop:
                rounds.stop_reason = "no_improvement"
    if stopping and stopping.best_round < len(rounds.alphas):
        rounds = rounds.first(max(stopping.best_round, n_earlier))
        if rounds.stop_reason in ("perfect_learner", "goal_reached"):  # in a round now dropped
            rounds.stop_reason = "no_improvement"
    return rounds
