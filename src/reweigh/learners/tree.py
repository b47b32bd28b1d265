"""Our own exact trees as the weak learner."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reweigh.engine import NONE, TIE
from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.grower import Grower, WeightsAside
from reweigh.engine.predict.predictor import Predictor
from reweigh.engine.tree.routing import Trees, route
from reweigh.engine.tree.runs import to_target_unit
from reweigh.engine.workspace import LEFT, NODE
from reweigh.learners.levels import LevelCodes, recoded
from reweigh.learners.protocol import Learner, Member, Step, WeakFit, draw_seed
from reweigh.learners.weights import RowWeights, Sampler
from reweigh.model.forest import LEAF, Forest
from reweigh.runtime.crew import row_pass
from reweigh.runtime.jit import Array, for_python, kernel

_NO_LEVELS = np.empty(0, np.int64)
_to_target_unit = for_python(to_target_unit)


def listed_levels(nodes: Array, level_side: Array) -> Array:
    """Find the levels that part from the missing values, at each split by category."""
    if not level_side.size:
        return _NO_LEVELS
    (splits,) = ((nodes["left"] != 0) & np.isnan(nodes["threshold"])).nonzero()
    other_way = (1 - nodes["missing"][splits, None]).astype(np.int8)
    split, level = np.divmod(np.flatnonzero(level_side[splits] == other_way), level_side.shape[1])
    return splits[split] * level_side.shape[1] + level


def to_forest(kept: Sequence[tuple[Trees, Step]]) -> Forest:
    """Lay trees end to end, with their steps in their leaves."""
    trees, steps = zip(*kept, strict=True)
    roots, nodes, n_levels, listed, n_classes, mixed, mixed_weight = zip(*trees, strict=True)
    outputs, values = zip(*steps, strict=True)
    length, size = np.array([len(tree) for tree in nodes]), np.diff(np.concatenate(roots))
    size = size[size > 0]
    # Joined as bytes: NumPy would compare the fields of every pair of record arrays.
    node = np.frombuffer(b"".join(nodes), nodes[0].dtype)
    is_leaf, value = node["left"] == 0, np.concatenate(values)
    value[~is_leaf] = 0.0
    n_listed, levels = _by_node(listed, length, max(n_levels[0], 1))
    n_mixed, mixed_class = _by_node(mixed, length, n_classes[0])
    return Forest.of(
        size=size,
        seed=node["seed"][size.cumsum() - size],
        column=np.where(is_leaf, LEAF, node["column"]),
        threshold=np.where(is_leaf | (n_listed > 0), 0.0, node["threshold"]),
        missing_left=~is_leaf & (node["missing"] == LEFT),
        left=node["left"],
        cover=node["cover"],
        impurity=node["impurity"],
        gain=np.where(is_leaf, 0.0, node["gain"]),
        output=np.where(is_leaf, np.concatenate(outputs), 0),
        value=value,
        n_levels=n_listed,
        levels=levels,
        n_mixed=n_mixed,
        mixed_class=mixed_class,
        mixed_weight=np.concatenate(mixed_weight),
    )


def _by_node(places: Sequence[Array], size: Array, width: int) -> tuple[Array, Array]:
    """Turn each tree's flat places in a (nodes, width) table into counts by node, and columns."""
    node, column = np.divmod(np.concatenate(places), width)
    node += np.repeat(size.cumsum() - size, [len(part) for part in places])
    return np.bincount(node, minlength=size.sum()), column


class TreeLearner(Learner):
    """Grows trees on columns that are sorted once. Its groups are a tree's nodes."""

    has_free_leaves = True

    def __init__(self, grower: Grower, codes: LevelCodes, sampler: Sampler | None) -> None:
        self.grower, self.resamples, self._comm = grower, sampler is not None, grower.comm
        self._matrix, self._sampler = grower.matrix, sampler
        self._codes, self.crew = codes, grower.crew
        self.longest_run = 0 if sampler else grower.longest_run
        n_covered = np.count_nonzero(grower.cover) if len(grower.cover) else self._matrix.n_rows
        self._n_covered = self._comm.sum(n_covered)
        self.in_engine: Callable[[], _EngineWeights | None] = lambda: None
        self._groups: Array | None = None
        self._held: tuple[Any, InputMatrix] = None, self._matrix

    def classify(self, labels: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        seed = draw_seed(random)
        self.grower.set_classes(labels, self._sample(labels, weight, random))
        return self._covered(self.grow_classes(seed)[0])

    def grow_classes(self, seed: int) -> tuple[WeakFit, Array]:
        """Fit the classes and weights that the grower holds, and weigh the classes in each leaf."""
        grown = self.grower.grow(seed)
        return self._record(grown.nodes, grown.level_side, grown.estimate), grown.class_weight

    def regress(self, target: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        """Fit numbers by least squares."""
        seed = draw_seed(random)
        self.grower.set_targets(target, self._sample(target, weight, random))
        grown = self.grower.grow(seed)
        _to_target_unit(grown.nodes, self.grower.target_unit)
        return self._covered(self._record(grown.nodes, grown.level_side))

    def run(
        self, rounds: Any, random: np.random.RandomState, n_rounds: int, size: int, *arguments: Any
    ) -> WeakFit:
        """Have a rule's kernel fit up to so many rounds of `size` trees, and give all the trees.

        The kernel takes the workspace, the run and the arguments. It returns how many rounds it
        has fitted, which is fewer if it leaves an unusual one to Python.
        """
        state = random.get_state()
        n_done, run = self.grower.run(rounds, draw_seed(random, n_rounds * size), *arguments)
        if n_done < n_rounds:
            random.set_state(state)
            draw_seed(random, n_done * size)
        root = run.root[: n_done * size + 1].copy()
        weight = run.class_weight[: root[-1]] if run.class_weight.size else None
        return self._record(run.nodes[: root[-1]], run.level_side[: root[-1]], weight, root)

    def separate(self, cells: Array, random: np.random.RandomState) -> WeakFit:
        """Fit a Hamming tree to weights by label and row. Sibling leaves vote in opposite ways."""
        seed = draw_seed(random)
        if self.resamples:
            weight = np.abs(cells).sum(axis=0)
            cells = cells * (self._sample(weight, weight, random) / np.where(weight, weight, 1))
        self.grower.set_cells(cells)
        grown = self.grower.grow(seed)
        sums = grown.sums[:, 1 : 1 + len(cells)]
        tie = grown.sums[:, :1] * TIE
        signs = np.where(sums >= -tie, 1.0, -1.0)
        signs[1::2] = np.where(sums[1::2] - sums[2::2] >= -tie[1::2] - tie[2::2], 1.0, -1.0)
        signs[2::2] = -signs[1::2]
        return self._covered(self._record(grown.nodes, grown.level_side)._replace(estimate=signs))

    def weigh(self, labels: Array, weight: Array) -> RowWeights:
        kind = _DrawnWeights if self.resamples else _EngineWeights
        return kind(self, labels, weight, self._comm)

    def groups(self) -> Array:
        """Give each training row's leaf in the last tree. The next fit overwrites the array."""
        if self._groups is None:
            self._groups = self.grower.leaves()
            if self.grower.leaves_out_rows:
                route(self.crew, self._last, self._matrix, self._groups)
        return self._groups

    def step(self, member: Member, X: Any) -> Step:
        leaves = np.full(X.shape[0], NONE)
        route(self.crew, member.hypothesis, self._wrap(X), leaves)
        return member.step.take(leaves)

    def add_step(self, member: Member, X: Any, scores: Array) -> None:
        """Add what a member, or a whole run, makes of any rows to their scores."""
        steps = *map(np.ascontiguousarray, member.step), scores
        route(self.crew, member.hypothesis, self._wrap(X), steps=steps)

    def assemble(self, kept: list, n_outputs: int, summed: bool, earlier: Any) -> Predictor:
        if not kept:
            return earlier
        forest = self._codes.spell_out(to_forest(kept))
        return Predictor(earlier.forest + forest if earlier else forest, n_outputs, summed)

    def skip(self, random: np.random.RandomState) -> None:
        draw_seed(random)
        random.random_sample(self._matrix.n_rows if self.resamples else 0)

    def _sample(self, target: Array, weight: Array, random: np.random.RandomState) -> Array:
        if self._sampler is None:
            return weight
        rows, drawn_weight = self._sampler(target, weight, random.random_sample(len(weight)))
        return np.bincount(rows, drawn_weight, len(weight)).astype(float)

    def _covered(self, fit: WeakFit) -> WeakFit:
        """Make the cover count every training row, also those that this tree was not grown on."""
        nodes = fit.hypothesis.nodes
        if nodes["n_rows"][0] < self._n_covered:
            sums = _weigh_leaves(self.crew, self.groups(), self.grower.cover, shape=nodes.shape)
            _add_upwards(nodes, self._comm.sum(sums.sum(axis=0)))
        return fit

    def _record(
        self, nodes: Array, level_side: Array, class_weight: Array | None = None, root: Any = None
    ) -> WeakFit:
        """Copy the newest tree, or a run. One that fits numbers has no `class_weight`."""
        nodes = np.frombuffer(bytearray(nodes.tobytes()), NODE)  # `copy` goes field by field
        if class_weight is None:
            estimate, weight = nodes["mean"][:, None].copy(), nodes["weight"] * (nodes["left"] == 0)
        else:
            estimate, weight = class_weight, class_weight.ravel()
        (mixed,), root = weight.nonzero(), np.array([0, len(nodes)]) if root is None else root
        levels = level_side.shape[1], listed_levels(nodes, level_side)
        self._groups = None
        self._last = Trees(root, nodes, *levels, estimate.shape[1], mixed, weight[mixed])
        return WeakFit(self._last, estimate, nodes["vote"])

    def _wrap(self, X: Any) -> InputMatrix:
        if X is not self._held[0]:  # the same rows come every round, and wrapping them is slow
            self._held = X, InputMatrix.of(recoded(X, self._codes.groups))
        return self._held[1]


class _DrawnWeights(RowWeights):
    """A draw shapes the tree, but all rows weigh its leaves, which a draw makes seem too pure."""

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, Array]:
        fit, class_weight = super().fit(random)
        return fit._replace(estimate=class_weight), class_weight


class _EngineWeights(RowWeights):
    """Weights that stay in the engine, which then touches only the rows whose weight changes.

    With a rule for each class, several take turns there: the one that is displaced copies its
    weights out. The learner refers to the present one weakly, so that no cycle keeps the rows.
    """

    _learner: TreeLearner
    _aside: WeightsAside | None = None

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, Array]:
        self.enter()
        return self._learner.grow_classes(draw_seed(random))

    def scale(self, factor: Array) -> None:
        self._learner.grower.scale_weights(factor)

    def enter(self) -> None:
        """Put these weights in the engine."""
        if (in_engine := self._learner.in_engine()) is self:
            return
        grower, self._learner.in_engine = self._learner.grower, weakref.ref(self)
        if in_engine:
            in_engine._aside = grower.set_aside()
        if self._aside:
            grower.take_up(self._aside)
            self._aside = None
        else:
            grower.set_classes(self._labels, self.weight)
            del self.weight  # the engine has them from now on


@row_pass
def _weigh_leaves(start: int, stop: int, sums: Array, leaves: Array, weight: Array) -> None:
    for row in range(start, stop):
        sums[leaves[row]] += weight[row] if len(weight) else 1.0


@kernel
def _add_upwards(nodes: Array, of_leaf: Array) -> None:
    for node in range(len(nodes) - 1, -1, -1):  # children follow their parent
        left = nodes[node].left
        nodes[node].cover = nodes[left].cover + nodes[left + 1].cover if left else of_leaf[node]
