"""Trees as CASE expressions."""

from typing import NamedTuple

import numpy as np

from reweigh.export.link import Value
from reweigh.export.sql.query import Query
from reweigh.model.forest import LEAF
from reweigh.runtime.threads import blocks

_VOTES_AT_ONCE = 250  # each takes a column, and SQLite allows 2,000


class Case(NamedTuple):
    """A subtree's value: WHEN clauses, if it has splits, and what is left for ELSE."""

    whens: str
    otherwise: str
    nesting: int = 0

    def __str__(self) -> str:
        return f"CASE {self.whens}ELSE {self.otherwise} END" if self.whens else self.otherwise


class TreeWriter:
    """Writes a model's trees, given the name of each feature."""

    def __init__(self, ops: Query, features: dict[int, str]) -> None:
        self._ops, self._prepared, self._number = ops, ops.prepared, ops.number
        used = ops.prepared.features
        if tokens := {at: ops.token(x, features[at]) for at, x in used.items() if x.codes}:
            features = features | dict(zip(tokens, ops.bind([*tokens.values()]), strict=True))
        self._columns = [features[at] for at in used]  # by slot

    def sums(self) -> list[Value]:
        """Add up the trees for each score. Stumps are merged, as they are for prediction."""
        packed = self._prepared.packed
        terms = [[self._number(constant)] for constant in packed.constant.tolist()]
        for step in packed.stumps:
            x, missing_left = self._columns[step["slot"]], not step["missing_right"]
            _, right = self._by_threshold(x, step["threshold"], missing_left)
            terms[step["output"]].append(self._only_if(right, step["gain"]))
        voting = []
        for tree in packed.unfolded:
            outputs = set(packed.output[self._leaves(tree)].tolist())
            if len(outputs) > 1:
                voting.append(tree)
                continue
            for k, values in enumerate(packed.value.T):
                terms[min(outputs) + k].append(self._case(tree, values))
        for part in blocks(len(voting), _VOTES_AT_ONCE):
            terms = [[total] for total in self._ops.bind([self._ops("Sum", *t) for t in terms])]
            self._count_votes(voting[part], terms)
        return [self._ops("Sum", *each) for each in terms]

    def median(self) -> str:
        """Write the trees' weighted median as a subquery."""
        weights, half = self._prepared.median_weights
        leaf_values = self._prepared.packed.value[:, 0]
        values = [self._case(tree, leaf_values) for tree in range(len(weights))]
        rounds = ", ".join(f"({t}, {self._number(weight)})" for t, weight in enumerate(weights))
        return (
            f"(WITH rounds (tree, weight) AS (VALUES {rounds})\n"
            "  SELECT min(vote) FROM (\n"
            "    SELECT vote, sum(weight) OVER (ORDER BY vote) AS so_far\n"
            f"    FROM (SELECT weight, {_pick(values, 0)} AS vote FROM rounds) AS votes\n"
            f"  ) AS ranked WHERE so_far >= {self._number(half)})"
        )

    def _count_votes(self, trees: list[int], terms: list[list[str]]) -> None:
        """Write each tree once, to give its vote, rather than once for each class."""
        packed = self._prepared.packed
        outcomes, choices = np.zeros(len(packed.output)), []
        for tree in trees:
            leaves = self._leaves(tree)
            pairs = np.column_stack([packed.output[leaves], packed.value[leaves, 0]])
            distinct, which = np.unique(pairs, axis=0, return_inverse=True)
            outcomes[leaves] = which.ravel()
            choices.append(distinct)
        votes = self._ops.bind([self._case(tree, outcomes) for tree in trees])
        for vote, distinct in zip(votes, choices, strict=True):
            for at, (output, value) in enumerate(distinct):
                terms[int(output)].append(self._only_if(f"{vote} = {self._number(at)}", value))

    def _leaves(self, tree: int) -> np.ndarray:
        nodes = np.arange(*self._prepared.forest.root[tree : tree + 2])
        return nodes[self._prepared.forest.column[nodes] == LEAF]

    def _case(self, tree: int, values: np.ndarray) -> str:
        """Write a tree that gives `values[leaf]`."""
        forest = self._prepared.forest
        root, end = forest.root[tree : tree + 2]
        cases: dict[int, Case] = {}
        for node in reversed(range(root, end)):
            if forest.column[node] == LEAF:
                cases[node] = Case("", self._number(values[node]))
            else:
                left, right = cases.pop(forest.child[node]), cases.pop(forest.child[node] + 1)
                cases[node] = _branch(self._conditions(node), left, right)
        return str(cases[root])

    def _conditions(self, node: int) -> tuple[str, str]:
        forest = self._prepared.forest
        x = self._columns[self._prepared.packed.splits[node]["slot"]]
        missing_left = forest.missing_left[node]
        if not forest.n_levels[node]:
            return self._by_threshold(x, forest.threshold[node], missing_left)
        found = self._ops.find(x, *forest.listed(node))
        listed, others = f"{found} > 0", f"{found} = 0 OR {x} IS NULL"
        return (others, listed) if missing_left else (listed, others)

    def _only_if(self, condition: str, value: float) -> str:
        return f"CASE WHEN {condition} THEN {self._number(value)} ELSE 0e0 END"

    def _by_threshold(self, x: str, threshold: float, missing_left: bool) -> tuple[str, str]:
        """Say which rows go left, and which go right."""
        value, missing = self._number(threshold), f" OR {x} IS NULL"
        left, right = f"{x} <= {value}", f"{x} > {value}"
        return (left + missing, right) if missing_left else (left, right + missing)


def _branch(conditions: tuple[str, str], left: Case, right: Case) -> Case:
    """Nest the simpler side, and go on with the other side's clauses.

    The nesting then stays below log2 of the leaves, however deep the tree. SQLite's parser can
    take about 16 levels.
    """
    if left == right:
        return left
    sides = zip(conditions, (left, right), strict=True)
    (condition, inner), (_, rest) = sorted(sides, key=lambda side: (side[1].nesting, len(side[0])))
    whens = f"WHEN {condition} THEN {inner} {rest.whens}"
    return Case(whens, rest.otherwise, max(inner.nesting + 1, rest.nesting))


def _pick(values: list[str], first: int) -> str:
    """Write `values[tree - first]` as nested CASEs of up to 32 branches each."""
    if len(values) == 1:
        return values[0]
    size = -(-len(values) // 32)
    whens = (
        f"\n    WHEN tree < {first + at + size} THEN {_pick(values[at : at + size], first + at)}"
        for at in range(0, len(values), size)
    )
    return f"CASE{''.join(whens)} END"
