"""What a pool of classifiers says of the training rows, and how one of them votes.

A member is kept as a small tree, so that it predicts, saves and exports as any other does. The
tree is a chain. Split g, which is node 2 g, sends group g + 1 to the leaf on its left, and the rest
on. The last leaf abstains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reweigh.learners.protocol import Step
from reweigh.model.forest import LEAF, Forest

ABSTAIN = -1
_TRACE = 1e-30  # of the whole weight; a forest's nodes are never empty, but a group may be


class Voter(NamedTuple):
    """A column, and the class that each of its groups of rows votes for.

    Group 0 abstains. A column of votes has a group for each class. A column of scores has one
    for the values up to its threshold, and one for those above.
    """

    column: int
    votes: np.ndarray
    threshold: float | None = None

    def groups(self, values: np.ndarray) -> np.ndarray:
        """Sort class numbers or scores into groups. NaN abstains."""
        voiced = values if self.threshold is None else values > np.float64(self.threshold)
        return np.where(np.isnan(values), 0, voiced + 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Votes:
    """A row for each sample and a column for each classifier."""

    # 1 plus the class voted for, or 0: unsigned, in C order, and padded to a multiple of 8 columns.
    codes: np.ndarray
    is_score: np.ndarray  # (n_columns,) these columns' codes mean nothing
    scores: np.ndarray  # (n_scores, n_rows)

    @cached_property
    def place(self) -> np.ndarray:
        """Each score column's row in `scores`."""
        return self.is_score.cumsum() - 1

    def groups(self, voter: Voter) -> np.ndarray:
        """Give each row's group."""
        if voter.threshold is None:
            return self.codes[:, voter.column]
        return voter.groups(self.scores[self.place[voter.column]])

    def matrix(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Give some rows as class numbers and scores. Only `columns` are filled."""
        votes, scores = columns[~self.is_score[columns]], columns[self.is_score[columns]]
        matrix = blank_matrix(len(rows), len(self.is_score), scores.size > 0)
        matrix[:, votes] = class_numbers(np.asfortranarray(self.codes[rows].take(votes, axis=1)))
        matrix[:, scores] = self.scores[np.ix_(self.place[scores], rows)].T
        return matrix


def blank_codes(n_rows: int, n_columns: int, n_classes: int) -> np.ndarray:
    """Make `Votes.codes` in which all abstain."""
    return np.zeros((n_rows, n_columns + -n_columns % 8), np.min_scalar_type(n_classes))


def blank_matrix(n_rows: int, n_columns: int, has_scores: bool) -> np.ndarray:
    """Make room for a forest's input. Columns that are never written take no memory."""
    return np.zeros((n_rows, n_columns), np.float64 if has_scores else np.float32, order="F")


def class_numbers(codes: np.ndarray) -> np.ndarray:
    """Turn codes into floats, with NaN for abstentions."""
    numbers = codes - np.float32(1)
    numbers[codes == 0] = np.nan
    return numbers


class Chosen(NamedTuple):
    """A voter, with each group's boosting weight by class and its sample weight."""

    voter: Voter
    class_weight: np.ndarray
    cover: np.ndarray


def to_forest(kept: Sequence[tuple[Chosen, Step]]) -> Forest:
    """Lay the members' chains end to end."""
    return Forest.of_trees([_chain(*member) for member in kept])


def side_votes(forest: Forest, n_classes: int) -> np.ndarray:
    """Give, for each chain, the classes that its first two groups vote for."""
    leaves = forest.root[:-1, None] + [1, 3]
    return (forest.value[leaves, 0] > 0).astype(int) if n_classes == 2 else forest.output[leaves]


def silences(forest: Forest) -> np.ndarray:
    """Give the share of the training rows, by weight, on which each member abstained."""
    shares = forest.cover[forest.root[1:] - 1] / forest.cover[forest.root[:-1]]
    return np.where(shares > 2 * _TRACE, shares, 0.0)


def _chain(chosen: Chosen, step: Step) -> dict[str, Any]:
    voter, n_splits = chosen.voter, len(chosen.voter.votes) - 1
    node = np.arange(2 * n_splits + 1)
    is_split = (node % 2 == 0) & (node < 2 * n_splits)
    group = (node // 2 + 1) % (n_splits + 1)  # of a leaf, or the first under a split

    def by_node(per_group: np.ndarray) -> np.ndarray:
        values = per_group[group]
        values[is_split] = per_group[:0:-1].cumsum(axis=0)[::-1] + per_group[0]
        return values

    class_weight = chosen.class_weight.copy()
    class_weight[~class_weight.any(axis=1), 0] = _TRACE
    weight = by_node(class_weight)
    total = weight.sum(axis=1)
    impurity = (total - (weight**2).sum(axis=1) / total).clip(0)
    gain, threshold = np.zeros((2, len(node)))
    gain[is_split] = (impurity[is_split] - impurity[1::2] - impurity[2::2]).clip(0)
    by_vote = voter.threshold is None
    threshold[is_split] = 0.0 if by_vote else np.array([voter.threshold, np.inf])
    mixed = (weight > 0) & ~is_split[:, None]
    return {
        "size": [len(node)],
        "seed": [0],
        "column": np.where(is_split, voter.column, LEAF),
        "threshold": threshold,
        "missing_left": np.zeros(len(node), bool),
        "left": np.where(is_split, node + 1, 0),
        "cover": by_node(np.maximum(chosen.cover, _TRACE * chosen.cover.sum())),
        "impurity": impurity,
        "gain": gain,
        "output": np.where(is_split, 0, step.output[group]),
        "value": np.where(is_split[:, None], 0.0, step.value[group]),
        "n_levels": is_split & by_vote,
        "levels": np.arange(n_splits * by_vote),
        "n_mixed": mixed.sum(axis=1),
        "mixed_class": mixed.nonzero()[1],
        "mixed_weight": weight[mixed],
    }
