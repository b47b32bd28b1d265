"""Fitting candidates side by side, dropping those that fall behind, and averaging the best."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import methodcaller
from typing import Any

from reweigh.estimators.tuning.scoring import FoldScorer, Point
from reweigh.estimators.tuning.trial import Stage, Trial
from reweigh.model.algorithms import traits_of
from reweigh.runtime.threads import thread_map
from reweigh.training.options import Options

_POINTS_PER_DOUBLING = 8
_CUTS = (64, 128, 256)  # rounds after which the less promising half leaves
_LEAST_ROUNDS = 64  # before a candidate can be said to have stalled
_LEAST_GAIN = 0.005  # of the loss, for twice the rounds
_MOST_BOOSTERS = 3  # in an average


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

    def extrapolated_score(self) -> float:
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
        if not (running := [candidate for candidate in contenders if candidate.trials]):
            return
        trials = [trial for candidate in running for trial in candidate.trials]
        reached = iter(thread_map(methodcaller("advance", n_rounds), trials, n_threads))
        for candidate in running:
            stages = list(islice(reached, len(candidate.trials)))
            candidate.curve.append(point := scorer(stages, n_rounds, candidate.curve))
            if point is candidate.best(least_rounds):
                candidate.stages = stages
            if n_rounds == rounds[-1] or candidate.is_done(least_rounds):
                candidate.trials = []
        if n_rounds in _CUTS and n_rounds < rounds[-1]:
            contenders.sort(key=Candidate.extrapolated_score, reverse=True)
            for _ in range(len(contenders) // 2):
                contenders.pop().trials = []
        on_checkpoint(n_rounds)


def best_average(
    candidates: list[Candidate], scorer: FoldScorer, least_rounds: int, max_rounds: int
) -> Candidate | None:
    """Start from the best candidate, if it can be averaged, and add whichever other helps most."""

    def rounds(candidate: Candidate) -> int:
        return candidate.best(least_rounds).n_rounds

    def merit(candidate: Candidate) -> tuple[float, ...]:
        return candidate.best(least_rounds).merit

    def average(first: Candidate, *others: Candidate) -> Candidate:
        total = sum(map(rounds, (first, *others)))
        stages = list(map(Stage.mean, *(each.stages for each in (first, *others))))
        # A partner takes the first booster's options, unless it names its own.
        reset = {name: getattr(Options, name) for name in first.options}
        partners = [reset | c.options | {"share": round(rounds(c) / total, 4)} for c in others]
        for partner in partners:
            del partner["algorithm"]
        options = first.options | {"average_with": partners}
        return Candidate(options, [], [scorer(stages, total, [])], stages)

    left = [
        each
        for each in candidates
        if traits_of(each.options["algorithm"]).can_average and not each.curve[-1].stopped
    ]
    # The best of many averages is too hopeful to be set against another algorithm.
    if (best := max(candidates, key=merit)) not in left:
        return None
    chosen = [best]
    while len(chosen) < _MOST_BOOSTERS:
        room = max_rounds - sum(map(rounds, chosen))
        tried = {c: average(*chosen, c) for c in left if c not in chosen and rounds(c) <= room}
        partner = max(tried, key=lambda each: merit(tried[each]), default=None)
        if partner is None or merit(tried[partner]) <= merit(best):
            break
        chosen, best = [*chosen, partner], tried[partner]
    return best if len(chosen) > 1 else None
