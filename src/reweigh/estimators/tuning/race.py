"""Fitting candidates side by side, dropping those that fall behind, and averaging the best."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import methodcaller
from typing import Any, NamedTuple

from reweigh.estimators.tuning.scoring import FoldScorer, Point
from reweigh.estimators.tuning.trial import Stage, Trial
from reweigh.model.algorithms import traits_of
from reweigh.runtime.threads import thread_map
from reweigh.training.options import Options

_POINTS_PER_DOUBLING = 4
_CUTS = (64, 128, 256)  # rounds after which the less promising half leaves
_CHEAP_TREES = 256  # with more, a candidate must gain in proportion, to pay for its time
_MOST_BOOSTERS = 3  # in an average


class Stalling(NamedTuple):
    """A candidate ends once it has had enough rounds, and the last third gained too little."""

    least_rounds: int  # before which no point of its curve is chosen
    patience: float  # the rounds that it gets in any case
    least_gain: float


@dataclass(eq=False)
class Candidate:
    """A set of options, its trial on each fold while it races, and its curve.

    `stages` are the folds' at the point of the curve that would be chosen. `seconds` is the
    time that a fit on one fold takes to start, and that for each round.
    """

    options: dict[str, Any]
    trials: list[Trial]
    curve: list[Point] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    seconds: tuple[float, float] = 0.0, 0.0
    is_cut_short: bool = False  # by a time limit

    def best(self, least_rounds: int = 1) -> Point:
        """Give the best point of the curve; the first, if several tie."""
        return max(self.curve, key=methodcaller("standing", least_rounds))

    def extrapolated_score(self) -> float:
        """Give the merit after twice the rounds, if it gains as in the last doubling."""
        now, before = (max(point.merit[0] for point in self._up_to(share)) for share in (1, 0.5))
        return 2 * now - before if self.trials else now

    def gain(self) -> float:
        """Give what the last third of the rounds gained, as a share of the loss.

        Where all the rounds together have gained less than is left, it is a share of that.
        """
        now, before = (min(p.steady_loss for p in self._up_to(share)) for share in (1, 2 / 3))
        return (before - now) / (min(now, self.curve[0].loss - now) or 1.0)

    def is_done(self, stalls: Stalling) -> bool:
        """Whether boosting has ended, or has stalled."""
        last = self.curve[-1]
        if last.stopped or last.n_rounds < max(stalls.least_rounds, stalls.patience):
            return last.stopped
        scorer_gains = len(last.merit) > 1 and 2 * self.best().n_rounds > last.n_rounds
        model = self.stages[0].model
        n_trees = last.n_rounds * (len(model.base) if model.member_per_class else 1)
        return (
            self.gain() <= stalls.least_gain * max(1, n_trees / _CHEAP_TREES) and not scorer_gains
        )

    def expected_rounds(self) -> float:
        """Guess at what round it will stall: the later, the more it still gains."""
        gain = max(self.gain(), 0) if len(self.curve) > 1 else 1.0
        return self.curve[-1].n_rounds * min(1 + 9 * gain**0.5, 14)

    def wanted_rounds(self, point: Point | None = None) -> float:
        """Give a point's rounds, by default the best's; more, if an unfinished curve ends there."""
        point = point or self.best()
        is_open = point is self.curve[-1] and (self.trials or self.is_cut_short)
        return self.expected_rounds() if is_open else point.n_rounds

    def _up_to(self, share: float) -> list[Point]:
        last = max(self.curve[0].n_rounds, share * self.curve[-1].n_rounds)
        return [point for point in self.curve if point.n_rounds <= last]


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
    stalls: Stalling,
    n_threads: int,
) -> Iterator[int]:
    """Fill in the candidates' curves by successive halving, and yield each of `rounds` in turn."""
    contenders = list(candidates)
    for n_rounds in rounds:
        if not (running := [candidate for candidate in contenders if candidate.trials]):
            return
        trials = [trial for candidate in running for trial in candidate.trials]
        reached = iter(thread_map(methodcaller("advance", n_rounds), trials, n_threads))
        for candidate in running:
            stages, first = list(islice(reached, len(candidate.trials))), candidate.trials[0]
            candidate.curve.append(point := scorer(stages, n_rounds, candidate.curve))
            candidate.seconds = first.start_seconds, first.round_seconds
            if point is candidate.best(stalls.least_rounds):
                candidate.stages = stages
            if n_rounds == rounds[-1] or candidate.is_done(stalls):
                candidate.trials = []
        if n_rounds in _CUTS:
            leader = max(contenders, key=lambda each: each.best().merit)
            contenders.sort(key=Candidate.extrapolated_score, reverse=True)
            for loser in contenders[(len(contenders) + 1) // 2 :]:
                if loser is not leader:
                    contenders.remove(loser)
                    loser.trials = []
        yield n_rounds


def best_average(
    candidates: list[Candidate],
    scorer: FoldScorer,
    least_rounds: int,
    max_rounds: int,
    price: float,
) -> Candidate | None:
    """Start from the best candidate, if it can be averaged, and add whichever other helps most.

    Each must lower the loss by the share `price`.
    """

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
        start = sum(each.seconds[0] for each in (first, *others))
        per_round = sum(each.seconds[1] * rounds(each) for each in (first, *others)) / total
        return Candidate(options, [], [scorer(stages, total, [])], stages, (start, per_round))

    best = max(candidates, key=merit)
    left = [
        each
        for each in candidates
        if each.options["algorithm"] == best.options["algorithm"] and not each.curve[-1].stopped
    ]
    # The best of many averages is too hopeful to be set against another algorithm.
    if best not in left or not traits_of(best.options["algorithm"]).can_average:
        return None
    chosen = [best]
    while len(chosen) < _MOST_BOOSTERS:
        room = max_rounds - sum(map(rounds, chosen))
        tried = {c: average(*chosen, c) for c in left if c not in chosen and rounds(c) <= room}
        partner = max(tried, key=lambda each: merit(tried[each]), default=None)
        bar = merit(best)[0] + price * abs(merit(best)[0]), *merit(best)[1:]
        if partner is None or merit(tried[partner]) <= bar:
            break
        chosen, best = [*chosen, partner], tried[partner]
    return best if len(chosen) > 1 else None
