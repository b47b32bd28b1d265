"""The round loop, which every fit, search and trace runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from reweigh.boosting.rule import Round, Rule
from reweigh.learners.protocol import Member
from reweigh.model.model import StopReason


@dataclass
class Rounds:
    """The rounds so far. `stop_reason` is "n_estimators" for as long as more may follow."""

    alphas: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # how many members each has
    stop_reason: StopReason = "n_estimators"

    def __len__(self) -> int:
        return len(self.alphas)

    @property
    def stopped(self) -> bool:
        """Whether no more rounds may follow."""
        return self.stop_reason != "n_estimators"


def boost(
    rule: Rule, random: np.random.RandomState, rounds: Rounds, n_rounds: int
) -> Iterator[Round]:
    """Add to `rounds` until there are `n_rounds` or they have stopped, and yield each new one.

    The caller may stop them too, by setting `rounds.stop_reason`.
    """
    while len(rounds) < n_rounds and not rounds.stopped:
        new = rule.next_round(random)
        rounds.stop_reason = new.stop or "n_estimators"
        # A round of no weight is kept only where the model would otherwise be empty.
        if new.alpha or not len(rounds):
            rounds.alphas.append(new.alpha)
            rounds.errors.append(new.error)
            rounds.sizes.append(len(new.members))
            yield new


def boost_in_runs(
    rule: Rule, random: np.random.RandomState, rounds: Rounds, n_rounds: int
) -> Iterator[Member]:
    """Do as `boost` does, but yield only members, of which one may hold a whole `Run`.

    This is for callers that need not look at each round.
    """
    while len(rounds) < n_rounds and not rounds.stopped:
        if (run := rule.next_run(random, n_rounds - len(rounds))) and run.alphas:
            rounds.alphas += run.alphas
            rounds.errors += run.errors
            rounds.sizes += [run.size] * len(run.alphas)
            rounds.stop_reason = run.stop or "n_estimators"
            yield run.member
        else:
            for new in boost(rule, random, rounds, len(rounds) + 1):
                yield from new.members
