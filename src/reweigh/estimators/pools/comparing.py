"""How each restart fares alone, and beside the team.

Scores have the shape (sequences, classes, restarts).
"""

import numpy as np
from scipy.stats import rankdata

from reweigh.estimators.pools.restart_votes import leads, verdicts
from reweigh.model.restarts import Cut, Restarts
from reweigh.training.targets import winners


def best_restart(
    scores: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> tuple[int, list[Cut]]:
    """Find the restart with the least error. Also give the threshold that each was judged by."""
    cuts = _learn_cuts(scores, labels, weight)
    wrong = _lone_predictions(scores, cuts) != labels[:, None]
    return int(np.average(wrong, axis=0, weights=weight).round(12).argmin()), cuts


def compare(
    scores: np.ndarray, team: np.ndarray, restarts: Restarts, labels: np.ndarray
) -> dict[str, dict[str, float]]:
    """Give the accuracy and AUC of the average restart, of the best, and of the team's scores."""
    accuracy = (_lone_predictions(scores, restarts.cuts) == labels[:, None]).mean(axis=0)
    auc = _mean_auc(scores, labels)
    by_class = np.hstack([-team, team]) if restarts.n_classes == 2 else team
    rows = {
        "average": (accuracy.mean(), auc.mean()),
        "best": (accuracy[restarts.best], auc[restarts.best]),
        "boosted": (
            (winners(team, restarts.n_classes) == labels).mean(),
            _mean_auc(by_class[..., None], labels)[0],
        ),
    }
    return {name: {"accuracy": float(a), "auc": float(b)} for name, (a, b) in rows.items()}


def _learn_cuts(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> list[Cut]:
    """Give each restart the threshold of least error, above which it votes for the second class.

    The sides are never swapped: a few outliers of a rare class would turn its ranking upside down.
    """
    if scores.shape[1] > 2:
        return []
    lead, signed = np.nan_to_num(verdicts(scores[weight > 0])), weight * (2.0 * labels - 1)
    order = lead.argsort(axis=0)
    lead, signed = np.take_along_axis(lead, order, axis=0), signed[weight > 0]
    errors = (signed[order].cumsum(axis=0) / weight.sum()).round(12)  # less a constant
    above = np.vstack([lead[1:], lead[-1:]])
    at = np.where(above > lead, errors, np.inf).argmin(axis=0)[None]
    return [Cut(t, 0, 1) for t in np.take_along_axis((lead + above) / 2, at, axis=0)[0].tolist()]


def _lone_predictions(scores: np.ndarray, cuts: list[Cut]) -> np.ndarray:
    """Give the class number that each restart predicts, of shape (sequences, restarts)."""
    if not cuts:
        return np.nan_to_num(verdicts(scores))
    threshold, below, above = np.array([(c.threshold, c.below, c.above) for c in cuts], float).T
    return below + (verdicts(scores) > threshold) * (above - below)


def _mean_auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each restart's area under the ROC curve, for a class's lead over its best rival.

    It is the mean over the classes that `labels` holds, and NaN if that is only one.
    """
    areas, lead = [], np.nan_to_num(leads(scores))
    for k in range(scores.shape[1]):
        n_own, n_others = (labels == k).sum(), (labels != k).sum()
        if n_own and n_others:
            ranks = rankdata(lead[:, k], axis=0)[labels == k].sum(axis=0)
            areas.append((ranks - n_own * (n_own + 1) / 2) / (n_own * n_others))
    return np.mean(areas, axis=0) if areas else np.full(scores.shape[2], np.nan)
