"""LogitBoost."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from reweigh.boosting.rule import NEGLIGIBLE, Problem, Round, Rule, Run, at_chance, greatest, scaled
from reweigh.engine.tree.runs import RunBuffers, regress_next
from reweigh.engine.workspace import Workspace
from reweigh.learners.protocol import Arrays, GeneralLearner, Member
from reweigh.learners.tree import TreeLearner
from reweigh.runtime.crew import add_blocks, block_sums, row_pass
from reweigh.runtime.intrinsics import exp
from reweigh.runtime.jit import Array, kernel

_LARGEST_RESPONSE = 3.0
_LEAST_RESIDUAL = 1e-200
_SAFE_LEAD = 100.0  # in log odds: a probability is 1, and the others are far from underflow


class Logit(Rule):
    """Newton steps on the log loss, by least squares: a learner for each score in each round.

    With many classes the scores are kept uncentred, which changes no probability.
    """

    def __init__(self, problem: Problem[GeneralLearner]) -> None:
        self._problem, n_classes = problem, len(problem.present)
        classes = problem.present[-len(problem.base) :]
        self._outputs = classes if problem.n_classes > 2 else [0]
        self._is_class = problem.target == np.array(classes)[:, None]
        self._scores = np.zeros(self._is_class.shape)
        self._least_weight = problem.comm.sum(problem.weight.sum()) * math.exp(-2 * _SAFE_LEAD)
        self._factor = problem.learning_rate * (n_classes - 1) / n_classes
        n_rows = len(problem.target)
        response, weight = np.empty((2, n_rows))
        top, others = np.empty((2, n_rows if len(classes) > 1 else 0))
        self._rows = top, others, problem.weight, response, weight

    def next_round(self, random: np.random.RandomState) -> Round:
        problem, negligible = self._problem, NEGLIGIBLE * self._factor
        members, totals, reach = [], np.empty((len(self._scores), 2)), 0.0
        for k, (response, weight) in enumerate(self._newton_problems()):
            fit = problem.learner.regress(response, weight, random)
            members.append(Member.of(fit, scaled, factor=self._factor, output=self._outputs[k]))
            steps = members[-1].step.value.ravel()
            rows = problem.learner.groups(), self._is_class[k], weight
            totals[k] = problem.sum(_advance, self._scores[k], rows, steps, negligible, shape=(2,))
            reach = max(reach, greatest(abs(steps)))
        (error,) = self._errors(totals[None])
        if reach < negligible:
            return at_chance(members, error)
        return Round(members, self._factor, error)

    def next_run(self, random: np.random.RandomState, n_rounds: int) -> Run | None:
        learner, size = cast(TreeLearner, self._problem.learner), len(self._scores)
        if not (n_rounds := min(n_rounds, learner.longest_run // size)):
            return None
        totals, sums = np.empty((n_rounds, size, 2)), block_sums(self._scores.shape[1], (2,))
        state = self._scores, self._is_class, self._rows
        given = self._factor, self._least_weight, state, (sums, totals)
        fit = learner.run(_logit_rounds, random, n_rounds, size, *given)
        sizes = np.diff(fit.hypothesis.root)
        outputs = np.resize(self._outputs, len(sizes)).repeat(sizes)
        errors = self._errors(totals[: len(sizes) // size])
        member = Member.of(fit, scaled, factor=self._factor, output=outputs)
        return Run(member, [self._factor] * len(errors), errors, size)

    def _errors(self, totals: Array) -> list[float]:
        """Give some rounds' errors, from each learner's wrong weight and whole weight."""
        if len(totals) and greatest(totals[-1, :, 1]) < self._least_weight:
            self._shorten_leads()
        return ((totals[..., 0] / totals[..., 1]).sum(axis=1) / totals.shape[1]).tolist()

    def replay(self, step: Array) -> None:
        self._scores += step.T[self._outputs]
        self._shorten_leads()

    def row_weights(self) -> list[Array]:
        return [weight.copy() for _, weight in self._newton_problems()]

    def _newton_problems(self) -> Iterator[tuple[Array, Array]]:
        """Yield each score's targets and weights, in the same two arrays.

        All come from the scores as they stand now, though those already yielded may change.
        """
        crew, (top, others, _, response, weight) = self._problem.crew, self._rows
        if len(self._scores) > 1:
            _sum_odds(crew, top, others, self._scores)
        for scores, is_class in zip(self._scores, self._is_class, strict=True):
            _respond(crew, scores, is_class, self._rows)
            yield response, weight

    def _shorten_leads(self) -> None:
        """Once every row is surely right, take the same from all their leads.

        That multiplies all the weights alike, and keeps them from underflowing.
        """
        scores, is_class, problem = self._scores, self._is_class, self._problem
        if len(scores) == 1:
            direction = is_class - 0.5
            leads = 4 * direction[0] * scores[0]
        else:
            direction = is_class
            leads = scores.sum(0, where=is_class) - scores.max(0, initial=-np.inf, where=~is_class)
        least = problem.comm.min(leads.min(initial=np.inf, where=problem.weight > 0))
        scores -= direction * max(0.0, least - _SAFE_LEAD)


@row_pass
def _sum_odds(start: int, stop: int, sums: Array, top: Array, others: Array, scores: Array) -> None:
    """Find each row's top score, and sum the other classes' odds against that class.

    Its own odds of 1 are left out, as beside them the others could be rounded away.
    """
    for row in range(start, stop):
        top[row], others[row] = scores[0, row], 0.0
    for k in range(1, len(scores)):
        for row in range(start, stop):
            lead, so_far = scores[k, row] - top[row], others[row]
            odds = exp(-abs(lead))
            others[row] = (so_far + 1) * odds if lead > 0 else so_far + odds
            top[row] = max(top[row], scores[k, row])


@row_pass
def _respond(
    start: int, stop: int, sums: Array, scores: Array, is_class: Array, rows: Arrays
) -> None:
    """Fill in the targets and weights of a Newton step. For two classes, `top` is empty."""
    top, others, given, response, weight = rows
    # Short loops, each over few arrays, are vectorised. `response` first holds the odds.
    if len(top):
        for row in range(start, stop):
            own, other = exp(scores[row] - top[row]), others[row]
            response[row] = own / (other if own == 1 else 1 - own + other)
    else:
        for row in range(start, stop):
            response[row] = exp(2 * scores[row])
    for row in range(start, stop):
        odds = response[row]
        residual = (1.0 if is_class[row] else odds) / (1 + odds)
        shrinkage = max(1 - residual, 1 / _LARGEST_RESPONSE)
        response[row] = (1.0 if is_class[row] else -1.0) / shrinkage
        weight[row] = given[row] * max(residual, _LEAST_RESIDUAL) * shrinkage


@row_pass
def _advance(
    start: int, stop: int, sums: Array, scores: Array, rows: Arrays, steps: Array, negligible: float
) -> None:
    """Add each group's step to its rows. Weigh those that it moves the wrong way, and all."""
    groups, is_class, weight = rows
    wrong = total = 0.0
    for row in range(start, stop):
        step = steps[groups[row]]
        scores[row] += step
        wrong += weight[row] * ((step > negligible) ^ is_class[row])  # 0 may have either sign
        total += weight[row]
    sums[0], sums[1] = wrong, total


_sum_all_odds, _respond_all = _sum_odds.in_kernel, _respond.in_kernel
_advance_all = _advance.in_kernel


@kernel
def _logit_rounds(
    work: Workspace, run: RunBuffers, factor: float, least_weight: float, state: tuple, out: Arrays
) -> int:
    (scores, is_class, rows), (sums, totals) = state, out
    crew, negligible, (top, others, _, response, weight) = work.crew, NEGLIGIBLE * factor, rows
    for i in range(len(totals)):
        reach = heaviest = 0.0
        if len(scores) > 1:
            _sum_all_odds(crew, sums, (top, others, scores))
        for k in range(len(scores)):
            own, is_own = scores[k], is_class[k]
            _respond_all(crew, sums, (own, is_own, rows))
            steps = regress_next(work, run, i * len(scores) + k, response, weight, factor)
            _advance_all(crew, sums, (own, (run.leaves, is_own, weight), steps, negligible))
            add_blocks(sums, totals[i, k])
            heaviest = max(heaviest, totals[i, k, 1])
            for step in steps:
                reach = max(reach, abs(step))
        if reach < negligible or heaviest < least_weight:
            return i + (reach >= negligible)
    return len(totals)
