"""Playing candidates side by side, and dropping those that fall behind or stop improving."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import methodcaller
from typing import Any

from reweigh.estimators.tuning.scoring import FoldScorer, Point
from reweigh.estimators.tuning.trial import Stage, Trial
from reweigh.runtime.threads import thread_map

_POINTS_PER_DOUBLING = 8
_CUTS = (64, 128, 256)  # rounds after which the less promising half leaves
_LEAST_ROUNDS = 64  # before a candidate can be said to have stalled
_LEAST_GAIN = 0.005  # of the loss, for twice the rounds


@dataclass(eq=False)
class Candidate:
    """A set of options, its trial on each fold while it races, and its curve.

    `stages` are the folds' at the point of the curve that would be chosen.
    """

    options: dict[str, Any]
    trials: list[Trial]
    curve: list[Point] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)

    def best(self, least_rounds: int = 1) -> Point:
        """Give the best point of the curve; the first, if several tie."""
        return max(self.curve, key=methodcaller("standing", least_rounds))

    def promise(self) -> float:
        """Give the merit after twice the rounds, if it gains as in the last doubling."""
        now, before = (max(point.merit[0] for point in part) for part in self._now_and_before())
        return 2 * now - before if self.trials else now

    def is_done(self, least_rounds: int) -> bool:
        """Whether boosting has ended, or the last doubling of the rounds has gained too little."""
        last = self.curve[-1]
        if last.stopped or last.n_rounds < max(_LEAST_ROUNDS, least_rounds):
            return last.stopped
        now, before = (min(p.steady_loss for p in part) for part in self._now_and_before())
        # Ask more where doubling costs more, and less where a slow rate has gained little in all.
        cost = min(self.stages[0].scores.shape[1], 4) * max(1, last.n_rounds / 256)
        stalled = before - now <= _LEAST_GAIN * cost * min(now, self.curve[0].loss - now)
        scorer_gains = len(last.merit) > 1 and 2 * self.best().n_rounds > last.n_rounds
        return stalled and not scorer_gains

    def _now_and_before(self) -> tuple[list[Point], list[Point]]:
        half = max(1, self.curve[-1].n_rounds // 2)
        return self.curve, [point for point in self.curve if point.n_rounds <= half]


def checkpoints(max_rounds: int) -> list[int]:
    """List the rounds at which candidates are scored: each at first, then ever fewer."""
    rounds = [1]
    while rounds[-1] < max_rounds:
        step = max(1, 2 ** (rounds[-1].bit_length() - 1) // _POINTS_PER_DOUBLING)
        rounds.append(min(rounds[-1] + step, max_rounds))
    return rounds


def race(
    candidates: list[Candidate],
    scorer: FoldScorer,
    rounds: list[int],
    least_rounds: int,
    n_threads: int,
    on_checkpoint: Callable[[int], None],
) -> None:
    """Fill in the candidates' curves at `rounds`, by successive halving, and free their trials.

    None is taken to have stalled before `least_rounds`.
    """
    contenders = list(candidates)
    for n_rounds in rounds:
        if not (playing := [candidate for candidate in contenders if candidate.trials]):
            return
        trials = [trial for candidate in playing for trial in candidate.trials]
        reached = iter(thread_map(methodcaller("advance", n_rounds), trials, n_threads))
        for candidate in playing:
            stages = list(islice(reached, len(candidate.trials)))
            candidate.curve.append(point := scorer(stages, n_rounds, candidate.curve))
            if point is candidate.best(least_rounds):
                candidate.stages = stages
            if n_rounds == rounds[-1] or candidate.is_done(least_rounds):
                candidate.trials = []
        if n_rounds in _CUTS and n_rounds < rounds[-1]:
            contenders.sort(key=Candidate.promise, reverse=True)
            for _ in range(len(contenders) // 2):
                contenders.pop().trials = []
        on_checkpoint(n_rounds)
