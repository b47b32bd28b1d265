"""Choosing candidates whose average does better than any one of them."""

from reweigh.estimators.tuning.race import Candidate
from reweigh.estimators.tuning.scoring import FoldScorer
from reweigh.estimators.tuning.trial import Stage
from reweigh.model.algorithms import traits_of
from reweigh.training.tree_options import TREE_DEFAULTS

_MOST_BOOSTERS = 3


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
        reset = {name: TREE_DEFAULTS.get(name) for name in first.options}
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
