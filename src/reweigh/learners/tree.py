"""Our own exact trees as the weak learner."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reweigh.engine.constants import NONE, TIE
from reweigh.engine.data.matrix import InputMatrix
from reweigh.engine.grower import Grower, GrownTree, WeightsAside
from reweigh.engine.predict.predictor import Predictor
from reweigh.engine.tree.leaves import route_unmarked
from reweigh.engine.workspace import NODE
from reweigh.learners.cover import count_cover
from reweigh.learners.levels import LevelCodes, recoded
from reweigh.learners.protocol import Member, Step, WeakFit, draw_seed
from reweigh.learners.to_forest import Tree, listed_levels, to_forest
from reweigh.learners.weights import RowWeights, Sampler
from reweigh.runtime.collective import Communicator


class TreeLearner:
    """Grows trees on columns that are sorted once. Its groups are a tree's nodes.

    Parameters
    ----------
    grower : Grower
    codes : LevelCodes
    cover : ndarray of sample weights, or None
    sampler : callable or None
    comm : Communicator
    """

    has_free_leaves = True

    def __init__(
        self,
        grower: Grower,
        codes: LevelCodes,
        cover: np.ndarray | None,
        sampler: Sampler | None,
        comm: Communicator,
    ) -> None:
        self.grower, self.resamples, self._comm = grower, sampler is not None, comm
        self._matrix, self._sampler, self._cover = grower.matrix, sampler, cover
        self._codes, self.crew = codes, grower.crew
        n_covered = self._matrix.n_rows if cover is None else np.count_nonzero(cover)
        self._n_covered = comm.sum(n_covered)
        self.in_engine: Callable[[], _EngineWeights | None] = lambda: None
        self._groups: np.ndarray | None = None
        self._watched: tuple[Any, InputMatrix] = None, self._matrix

    def classify(
        self, labels: np.ndarray, weight: np.ndarray, random: np.random.RandomState
    ) -> WeakFit:
        """Fit class numbers."""
        seed = draw_seed(random)
        self.grower.set_classes(labels, self._sample(labels, weight, random))
        return self._covered(self.grow_classes(seed)[0])

    def grow_classes(self, seed: int) -> tuple[WeakFit, np.ndarray]:
        """Fit the classes and weights that the grower holds, and weigh the classes in each leaf."""
        grown = self.grower.grow(seed)
        tree = self._record(grown, grown.estimate)
        return WeakFit(tree, grown.estimate, tree.nodes["vote"]), grown.class_weight

    def regress(
        self, target: np.ndarray, weight: np.ndarray, random: np.random.RandomState
    ) -> WeakFit:
        """Fit numbers by least squares."""
        seed = draw_seed(random)
        self.grower.set_targets(target, self._sample(target, weight, random))
        nodes, unit = self._record_numbers(self.grower.grow(seed)).nodes, self.grower.target_unit
        nodes["gain"] *= unit**2
        nodes["impurity"] *= unit**2
        return self._covered(WeakFit(self._last, nodes["mean"][:, None] * unit, nodes["vote"]))

    def separate(self, cells: np.ndarray, random: np.random.RandomState) -> WeakFit:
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
        return self._covered(WeakFit(self._record_numbers(grown), signs, grown.nodes["vote"]))

    def weigh(self, labels: np.ndarray, weight: np.ndarray) -> RowWeights:
        """Keep weights for a series of fits."""
        kind = _DrawnWeights if self.resamples else _EngineWeights
        return kind(self, labels, weight, self._comm)

    def groups(self) -> np.ndarray:
        """Give each training row's leaf in the last tree. The next fit overwrites the array."""
        if self._groups is None:
            self._groups = self.grower.leaves()
            if self.grower.leaves_out_rows:
                self._route(self._last, self._matrix, self._groups)
        return self._groups

    def step(self, member: Member, X: Any) -> Step:
        """Apply a member to any rows."""
        if X is not self._watched[0]:  # the same rows come every round, and wrapping them is slow
            self._watched = X, InputMatrix.of(recoded(X, self._codes.groups))
        unmarked = np.full(X.shape[0], NONE)
        return member.step.take(self._route(member.hypothesis, self._watched[1], unmarked))

    def keep(self, member: Member) -> tuple[Tree, Step]:
        """Give what `assemble` will need of a member."""
        return member.hypothesis, member.step

    def assemble(
        self, kept: Sequence[Any], n_outputs: int, summed: bool, earlier: Any = None
    ) -> Predictor:
        """Lay the trees out as one forest, after those of an earlier one."""
        if not kept:
            return earlier
        forest = self._codes.spell_out(to_forest(kept, self.grower.n_levels))
        return Predictor(earlier.forest + forest if earlier else forest, n_outputs, summed)

    def skip(self, random: np.random.RandomState) -> None:
        """Draw the random numbers of one fit, without fitting."""
        draw_seed(random)
        random.random_sample(self._matrix.n_rows if self.resamples else 0)

    def _sample(
        self, target: np.ndarray, weight: np.ndarray, random: np.random.RandomState
    ) -> np.ndarray:
        if self._sampler is None:
            return weight
        rows, drawn_weight = self._sampler(target, weight, random.random_sample(len(weight)))
        return np.bincount(rows, drawn_weight, len(weight)).astype(float)

    def _covered(self, fit: WeakFit) -> WeakFit:
        """Make the cover count every training row, also those that this tree was not grown on."""
        nodes = fit.hypothesis.nodes
        if nodes["n_rows"][0] < self._n_covered:
            count_cover(nodes, self.groups(), self._cover, self.crew, self._comm)
        return fit

    def _record(self, grown: GrownTree, class_weight: np.ndarray) -> Tree:
        weight = class_weight.ravel()
        (mixed,) = weight.nonzero()
        width = class_weight.shape[1]
        nodes = np.frombuffer(bytearray(grown.nodes.tobytes()), NODE)  # `copy` goes field by field
        self._last = Tree(nodes, listed_levels(grown), width, mixed, weight[mixed])
        self._groups = None
        return self._last

    def _record_numbers(self, grown: GrownTree) -> Tree:
        return self._record(grown, (grown.nodes["weight"] * (grown.nodes["left"] == 0))[:, None])

    def _route(self, tree: Tree, matrix: InputMatrix, leaves: np.ndarray) -> np.ndarray:
        given = tree.nodes, tree.listed_levels, self.grower.n_levels, matrix, leaves
        self.crew.run(route_unmarked, self.crew, *given)
        return leaves


class _DrawnWeights(RowWeights):
    """A draw shapes the tree, but all rows weigh its leaves, which a draw makes seem too pure."""

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, np.ndarray]:
        fit, class_weight = super().fit(random)
        return fit._replace(estimate=class_weight), class_weight


class _EngineWeights(RowWeights):
    """Weights that stay in the engine, which then touches only the rows whose weight changes.

    With a rule for each class, several take turns there: the one that is displaced copies its
    weights out. The learner refers to the present one weakly, so that no cycle keeps the rows.
    """

    _learner: TreeLearner
    _aside: WeightsAside | None = None

    def fit(self, random: np.random.RandomState) -> tuple[WeakFit, np.ndarray]:
        if (in_engine := self._learner.in_engine()) is not self:
            self._take_over(in_engine)
        return self._learner.grow_classes(draw_seed(random))

    def scale(self, factor: np.ndarray) -> None:
        self._learner.grower.scale_weights(factor)

    def _take_over(self, in_engine: "_EngineWeights | None") -> None:
        grower, self._learner.in_engine = self._learner.grower, weakref.ref(self)
        if in_engine:
            in_engine._aside = grower.set_aside()
        if self._aside:
            grower.take_up(self._aside)
            self._aside = None
        else:
            grower.set_classes(self._labels, self.weight)
            del self.weight  # the engine has them from now on
