"""Every boosting rule in plain NumPy, to hold the library against.

A rule here is a generator of scores, round by round. It computes its own weights and leaf values.
Its splits come from the fitted model, but only after an exhaustive search has found none better.
"""

from itertools import count

import numpy as np
from reference import FLOOR, GRAIN, TIE, every_split, side_cost
from scipy.special import erfc, erfinv, expit, log_expit, logsumexp, softmax

from reweigh import AdaBoostClassifier, AdaBoostRegressor

CLASSIFIERS = ["samme", "samme.r", "real", "gentle", "logit", "newton", "mh", "mada", "robust"]
REGRESSORS = ["r2", "residual"]
ALGORITHMS = CLASSIFIERS + REGRESSORS


def booster(algorithm, **options):
    """A small, seeded model. RobustBoost is given a goal, as finding one takes more fits."""
    kind = AdaBoostRegressor if algorithm in REGRESSORS else AdaBoostClassifier
    usual = {"n_estimators": 8, "random_state": 0, "n_jobs": 1}
    goal = {"error_goal": 0.15} if algorithm == "robust" else {}
    return kind(algorithm=algorithm, **usual | goal | options)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def trees_of(model):
    return [tree for item in model for tree in (item if isinstance(item, tuple) else [item])]


class Auditor:
    """Hands out a model's trees in turn, as (a leaf's rows, its sibling's rows, is it left)."""

    def __init__(self, trees, X, categorical=()):
        self.trees, self.X, self.categorical = iter(trees), X, categorical

    def __call__(self, criterion, weight, target):
        tree = next(self.trees)
        nodes, inside = tree.tree_, tree.decision_path(self.X).toarray().T > 0
        weight = (np.maximum(weight / weight.sum(), FLOOR) * (weight > 0)).astype(np.longdouble)
        leaves, waiting = [], [(0, None, 0)]
        while waiting:
            node, sibling, depth = waiting.pop()
            left, right = nodes.children_left[node], nodes.children_right[node]
            rows = inside[node] & (weight.reshape(len(weight), -1).sum(axis=1) > 0)
            if depth < (tree.max_depth or np.inf) and (left > 0 or not tree.max_leaf_nodes):
                self._check(tree, node, inside[left][rows], rows, criterion, weight, target)
            else:
                assert left < 0, "a node at the greatest depth was split"
            if left < 0:
                others = inside[sibling] if node else ~inside[0]
                leaves.append((inside[node], others, not node or node < sibling))
            else:
                waiting += [(left, right, depth + 1), (right, left, depth + 1)]
        return leaves

    def _check(self, tree, node, goes_left, rows, criterion, weight, target):
        mass, split_cost, impurity, scale = _costs(criterion, weight[rows], target[rows])

        def cost(left, right):
            lighter = np.minimum(left[..., 0], right[..., 0])
            allowed = (lighter > 0) & (lighter >= tree.min_weight_fraction_leaf * (1 - TIE))
            with np.errstate(all="ignore"):
                return np.where(allowed, split_cost(left[..., 1:], right[..., 1:]), np.inf)

        mass = np.c_[weight[rows].reshape(len(mass), -1).sum(axis=1), mass]
        X = self.X[rows].astype(float)
        splits = every_split(X, mass, cost, tree.min_samples_leaf, self.categorical)
        best, column = splits.cost.min(initial=np.inf), tree.tree_.feature[node]
        grain = 4 * len(X) * GRAIN
        slack = 1e-9 * scale + (np.sqrt(grain) if criterion == "z" else 0)
        slack += 0 if criterion == "squared_error" else grain
        if column < 0:
            useless = criterion == "hamming" and best >= impurity - 4 * slack
            assert useless or best == np.inf or impurity <= slack, "a split was left unmade"
            return
        assert min(goes_left.sum(), (~goes_left).sum()) >= tree.min_samples_leaf
        made = cost(mass[goes_left].sum(axis=0), mass[~goes_left].sum(axis=0))
        assert made <= best + slack, "a cheaper split exists"
        assert criterion != "hamming" or made < impurity, "a split gains nothing"
        if mass[:, 0].min() > 1e-4:  # lighter rows are rounded by more than a tie's width
            tied = splits.cost <= made + 0.01 * TIE * scale
            assert not (tied & (splits.column < column)).any(), "a tie went the wrong way"


def _costs(criterion, weight, target):
    """Give what is summed on each side, a split's cost, the cost of none, and their scale."""
    if criterion == "hamming":
        mass, total = weight * target, weight.sum()
        unsplit = total - abs(mass.sum(axis=0)).sum()
        return mass, lambda a, b: total - abs(a - b).sum(axis=-1), unsplit, total
    if criterion == "squared_error":
        z = target - target[0]
        z = z - np.average(z, weights=weight)
        mass, unsplit = np.c_[weight, weight * z], (weight * z * z).sum()

        def cost(*sides):
            return unsplit - sum(side[..., 1] ** 2 / side[..., 0] for side in sides)

        return mass, cost, unsplit, unsplit
    mass = weight[:, None] * (target[:, None] == np.arange(max(2, target.max() + 1)))

    def side(sums):
        return 2 * np.sqrt(sums.prod(axis=-1)) if criterion == "z" else side_cost(sums, criterion)

    unsplit = side(mass.sum(axis=0))
    return mass, lambda a, b: side(a) + side(b), unsplit, unsplit


def leaf_sums(leaves, values):
    """Give each row the sum of `values` over its leaf."""
    out = np.zeros(values.shape)
    for rows, *_ in leaves:
        out[rows] = values[rows].sum(axis=0)
    return out


def class_weights(audit, criterion, w, y):
    return leaf_sums(audit(criterion, w, y), (w / w.sum())[:, None] * np.eye(y.max() + 1)[y])


def least_squares(audit, w, z):
    sums = leaf_sums(audit("squared_error", w, z), np.c_[w * z, w])
    return sums[:, 0] / sums[:, 1]


def exponential(s, exponent):
    """Give weights in proportion to `s * exp(exponent)`, which in a long fit would underflow."""
    return s * np.exp(exponent - np.max(exponent))


def real(audit, y, s, rate):
    F, sign, delta = 0.0, 2 * y - 1, 0.5 / max(s.sum(), len(s))
    while True:
        negative, positive = class_weights(audit, "z", exponential(s, -sign * F), y).T
        F = F + rate * np.log((positive + delta) / (negative + delta)) / 2
        yield F


def gentle(audit, y, s, rate):
    F, sign = 0.0, 2.0 * y - 1
    while True:
        F = F + rate * least_squares(audit, exponential(s, -sign * F), sign)
        yield F


def samme_r(audit, y, s, rate):
    F, w, K, delta = 0.0, s, y.max() + 1, 0.5 / max(s.sum(), len(s))
    while True:
        q = class_weights(audit, "gini", w, y)
        is_small = K == 2 or len(np.unique(q, axis=0)) < 2 * K
        logs = np.log(q + delta if is_small else np.maximum(q / q.sum(axis=1, keepdims=True), 1e-8))
        h = (K - 1) * (logs - logs.mean(axis=1, keepdims=True))
        F, w = F + rate * h, w / w.sum() * np.exp(-rate * h[np.arange(len(y)), y] / (K - 1))
        yield F if K > 2 else F[:, 1]


def mada(audit, y, s, rate):
    F, sign = 0.0, 2 * y - 1
    while True:
        w = exponential(s, np.minimum(0, -sign * F))
        h = 2 * class_weights(audit, "gini", w, y).argmax(axis=1) - 1
        error = np.average(h != sign, weights=w)
        F = F + rate * np.log((1 - error) / error) / 2 * h
        yield F


def logit(audit, y, s, rate):
    K = y.max() + 1
    F = np.zeros((len(y), K))

    def newton(t, odds):  # the log of p / (1 - p), from which neither is found by subtraction
        sign = 2 * t - 1
        z = sign / np.maximum(expit(sign * odds), 1 / 3)
        return least_squares(audit, exponential(s, log_expit(-sign * odds)) / abs(z), z)

    while K == 2:
        F = F + rate * newton(y, 2 * F[:, 0])[:, None] / 2
        yield F[:, 0]
    while True:
        rest = [logsumexp(np.delete(F, k, axis=1), axis=1) for k in range(K)]
        f = np.transpose([newton(y == k, F[:, k] - rest[k]) for k in range(K)])
        F = F + rate * (K - 1) / K * (f - f.mean(axis=1, keepdims=True))
        yield F


def newton(audit, y, s, rate):
    K, ridge = y.max() + 1, s.sum() / max(s.sum(), len(s))
    own = np.eye(K)[y]
    F = np.tile(np.log(s @ own), (len(y), 1))
    for n_rounds in count():
        p = softmax(F, axis=1)
        u = np.random.default_rng(n_rounds).normal(size=K) if K > 2 else np.arange(2)
        slope = (own - p) @ u
        curvature = np.maximum(p @ u**2 - (p @ u) ** 2, abs(slope) / 3)
        leaves = audit("squared_error", s * curvature, slope / curvature)
        G, H = (leaf_sums(leaves, s[:, None] * each) for each in (own - p, p * (1 - p)))
        F = F + rate * (K - 1) / K * (G / (H + ridge)).clip(-3, 3)
        yield F - F.mean(axis=1, keepdims=True) if K > 2 else F[:, 1] - F[:, 0]


def mh(audit, y, s, rate):
    has = y == 1 if y.ndim == 2 else y[:, None] == np.arange(y.max() + 1)
    Y, n_has = np.where(has, 1, -1), has.sum(axis=1, keepdims=True)
    w = np.where(has, 1 / np.maximum(n_has, 1), 1 / np.maximum(has.shape[1] - n_has, 1))
    w = s[:, None] * w / w.sum(axis=1, keepdims=True)
    F, delta = 0.0, 0.01 / max(s.sum(), len(s))
    while True:
        w, h = w / w.sum(), np.zeros(Y.shape)
        for rows, others, is_left in audit("hamming", w, Y):
            edge = (w * Y)[rows].sum(axis=0) - (w * Y)[others].sum(axis=0)
            h[rows] = np.where(abs(edge) < 1e-14, 2 * is_left - 1, np.sign(edge))
        alpha = rate * np.log((w[h == Y].sum() + delta) / (w[h != Y].sum() + delta)) / 2
        F, w = F + alpha * h, w * np.exp(-alpha * Y * h)
        yield F[:, 1] if y.ndim == 1 and y.max() == 1 else F


def against_rest(rule, audit, y, s, rate):
    each = [rule(audit, (y == k) * 1, s, rate) for k in range(y.max() + 1)]
    yield from map(np.column_stack, zip(*each, strict=True))


def residual(audit, y, s, rate):
    F = np.average(y, weights=s)
    while True:
        F = F + rate * least_squares(audit, s, y - F)
        yield F


def r2(audit, y, s, rate, loss="linear"):
    """Yield the median so far, and the round's alpha."""
    w, outputs, alphas = s, [], []
    while True:
        outputs.append(least_squares(audit, w := w / w.sum(), y))
        r = abs(y - outputs[-1]) / abs(y - outputs[-1]).max()
        L = {"linear": r, "square": r**2, "exponential": 1 - np.exp(-r)}[loss]
        beta = (w @ L) / (1 - w @ L)
        alphas.append(rate * np.log(1 / beta))
        w = w * beta ** (rate * (1 - L))
        reached = np.take(alphas, np.argsort(outputs, axis=0)).cumsum(axis=0) >= sum(alphas) / 2
        yield np.sort(outputs, axis=0)[reached.argmax(axis=0), np.arange(len(y))], alphas[-1]


def robust_terms(margin, t, goal, b=0.1):
    """Give RobustBoost's potential and weight, for a margin goal of 0."""

    def S(t):
        return np.sqrt((1 + b**2) * np.exp(2 * (1 - t)) - 1)

    rho = S(0) * erfinv(1 - goal) / (2 * (np.e - 1))
    z = (margin + 2 * rho * np.exp(1 - t) - 2 * rho) / S(t)
    return np.minimum(1, erfc(z)), np.exp(-(z**2)) * (z > 0)


RULES = {
    "samme.r": samme_r,
    "real": real,
    "gentle": gentle,
    "logit": logit,
    "newton": newton,
    "mh": mh,
    "mada": mada,
    "residual": residual,
    "r2": r2,
}
