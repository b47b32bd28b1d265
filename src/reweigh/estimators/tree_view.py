"""The trees of a fitted model, as the items of `estimators_`."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reweigh.engine import TIE
from reweigh.estimators.persistence import HoldsModel
from reweigh.explain.importances import split_importances
from reweigh.explain.wording import describe_tree
from reweigh.model.forest import LEAF, Forest
from reweigh.model.model import Model
from reweigh.training.fitted import FittedModel


class TreeView(HoldsModel):
    """A fitted weak learner. Printing it shows its splits; `sklearn.tree.plot_tree` draws it.

    Attributes
    ----------
    tree_ : namespace
        The arrays of scikit-learn's `tree_`, under that round's boosting weights.
        `n_node_samples` sums the sample weights.
    column_, threshold_ : int and float
        The root's split: values up to the threshold go left. -2 if there is no split.
    alpha_ : float
        Its round's entry in `estimator_weights_`. For SAMME that is twice the classic alpha.
    """

    plain: ClassVar[type]
    _values: Callable[..., np.ndarray]  # `tree_.value`
    _outcomes: Callable[..., Any]  # what is printed for each leaf

    @classmethod
    def each(cls, model: Model, forest: Forest, params: Any) -> list[Any]:
        """View every tree of a forest."""
        of_all = dict.fromkeys(["step_shares", "intervals", "summary", "card", "threshold"])
        trees = []
        for t, at in enumerate(np.repeat(np.arange(len(model.alphas)), model.round_sizes)):
            alone = model.with_rounds(slice(at, at + 1), round_sizes=[1], cutoff=0.0, **of_all)
            trees.append(cls(**params, random_state=int(forest.seed[t])))  # type: ignore[call-arg]
            trees[-1]._adopt(FittedModel.of_forest(alone, forest[t : t + 1]))
        return trees

    @classmethod
    def unfitted(cls, params: Any) -> Any:
        """Make a scikit-learn tree, with its default criterion in place of one that it lacks."""
        lacked = params.get("criterion") in ("error", "z", "hamming")
        return cls.plain(**params | ({"criterion": cls.plain().criterion} if lacked else {}))

    def fit(self, *arguments: Any, **keywords: Any) -> Any:
        """Fit anew, as a plain scikit-learn tree."""
        for name in self._derived():
            vars(self).pop(name, None)
        vars(self).update(self.unfitted(self.get_params()).get_params())  # type: ignore[attr-defined]
        self.__class__ = self.plain
        return self.fit(*arguments, **keywords)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Give the leaf that each row reaches."""
        if type(X) is not np.ndarray:  # scikit-learn's ensembles fit their trees to arrays
            self._check_names(X)
        return next(self._predictor.leaves(self._encode(X))).astype(np.intp)

    def decision_path(self, X: Any, check_input: bool = True) -> csr_array:
        """Mark, in a sparse matrix, the nodes that each row passes."""
        parent, node = self._forest.parent, self.apply(X)
        ends = (self._forest.depth[node] + 1).cumsum()
        nodes, at = np.zeros(ends[-1], np.intp), ends - 1
        while len(node):  # from each row's leaf up to the root
            nodes[at] = node
            node, at = parent[node[node > 0]], at[node > 0] - 1
        return csr_array((np.ones_like(nodes), nodes, np.append(0, ends)), (len(ends), len(parent)))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the tree's fall in impurity."""
        return split_importances(self._forest, np.ones(1), self.schema_)

    @cached_property
    def tree_(self) -> SimpleNamespace:
        forest, value = self._forest, self._values()
        is_leaf, weight = forest.column == LEAF, self._class_weight.sum(axis=1)
        whole = (forest.cover == np.rint(forest.cover)).all() and forest.cover.max() < 2**62
        return SimpleNamespace(
            node_count=len(is_leaf),
            n_leaves=int(is_leaf.sum()),
            max_depth=int(forest.depth.max()),
            n_features=self.n_features_in_,
            n_outputs=value.shape[1],
            n_classes=np.full(value.shape[1], value.shape[2]),
            children_left=np.where(is_leaf, -1, forest.left),
            children_right=np.where(is_leaf, -1, forest.left + 1),
            feature=np.where(is_leaf, -2, self.schema_.sources(forest.column)),
            threshold=np.where(is_leaf, -2.0, forest.threshold),
            missing_go_to_left=forest.missing_left.astype(np.uint8),
            value=value,
            impurity=forest.impurity / weight,
            n_node_samples=forest.cover.astype(np.intp) if whole else forest.cover,
            weighted_n_node_samples=weight,
        )

    n_outputs_ = property(lambda self: self.tree_.n_outputs)
    column_ = property(lambda self: int(self.tree_.feature[0]))
    threshold_ = property(lambda self: float(self.tree_.threshold[0]))
    alpha_ = property(lambda self: self._fitted.model.alphas[0])
    _predictor = property(lambda self: self._fitted.predictor)
    _forest = property(lambda self: self._predictor.forest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A later scikit-learn than the pickle's may have more parameters.
        super().__setstate__(self.plain().get_params() | state)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        return describe_tree(self._forest, self.schema_, self._outcomes())

    def _subtree_sums(self, of_leaves: np.ndarray) -> np.ndarray:
        """Give each split the sum of its leaves' values, in place. Children follow their parent."""
        for node in self._forest.splits[::-1].tolist():
            left = self._forest.left[node]
            of_leaves[node] = of_leaves[left] + of_leaves[left + 1]
        return of_leaves

    @cached_property
    def _class_weight(self) -> np.ndarray:
        forest = self._forest
        parts = forest.mixed_weight, forest.mixed_class, forest.mixed_start
        in_leaves = csr_array(parts, (len(forest.left), self._fitted.model.learner_classes))
        return self._subtree_sums(in_leaves.toarray())


class TreeClassifier(TreeView, DecisionTreeClassifier):
    """A tree that votes. Where it tells one class from the rest, its classes are False and True.

    Attributes
    ----------
    polarity_ : int
        For a stump: +1 if its right leaf votes for a later class than its left, -1 if for an
        earlier one, and 0 if they agree.
    """

    plain = DecisionTreeClassifier
    polarity_ = property(lambda self: int(np.sign(np.diff(self._votes[1:3]).sum())))

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Give the class that each row's leaf votes for."""
        return self.classes_[self._votes[self.apply(X)]]

    def predict_proba(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Give the classes' shares of the boosting weight in each row's leaf."""
        return self.tree_.value[self.apply(X), 0]

    def _adopt(self, fitted: FittedModel) -> None:
        super()._adopt(fitted)
        if fitted.model.member_per_class:
            self.classes_, self.n_classes_ = np.array([False, True]), 2

    @cached_property
    def _votes(self) -> np.ndarray:
        weight = self._class_weight
        return (weight >= weight.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)

    def _values(self) -> np.ndarray:
        return (self._class_weight / self._class_weight.sum(axis=1, keepdims=True))[:, None]

    def _outcomes(self) -> Any:
        return self.classes_[self._votes].astype(str)


class TreeRegressor(TreeView, DecisionTreeRegressor):
    """A tree that predicts numbers; AdaBoost.MH's predict -1 or +1 for each label."""

    plain = DecisionTreeRegressor

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Give the number in each row's leaf, before the learning rate or alpha is applied."""
        values = self._leaf_values[self.apply(X)]
        return values[:, 0] if values.shape[1] == 1 else values

    @cached_property
    def _leaf_values(self) -> np.ndarray:
        return self._forest.value / ((self.alpha_ or 1.0) if self._fitted.model.summed else 1.0)

    def _values(self) -> np.ndarray:
        weight = self._class_weight
        return (self._subtree_sums(weight * self._leaf_values) / weight)[:, :, None]

    def _outcomes(self) -> Any:
        return [", ".join(f"{value:.6g}" for value in leaf) for leaf in self._leaf_values]


def view_type(model: Model) -> type[TreeView]:
    """Choose the class that shows a model's trees."""
    return TreeRegressor if model.traits.answer == "numbers" else TreeClassifier
