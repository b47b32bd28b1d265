"""Pictures of fitted models, drawn with Matplotlib.

Each function takes a fitted `model`, and perhaps rows `X` with their targets `y` and their
`sample_weight`. It draws on the Axes given as `ax`, or on a new figure, and returns the Axes.
"""

from reweigh.plot.features import feature_curve, feature_curves, importances
from reweigh.plot.predictions import boundary_by_round, decision_boundary, regression_by_round
from reweigh.plot.scores import (
    calibration_curve,
    confusion_matrix,
    cv_curve,
    error_curve,
    margins,
    residuals,
    roc_curve,
)

__all__ = [
    "boundary_by_round",
    "calibration_curve",
    "confusion_matrix",
    "cv_curve",
    "decision_boundary",
    "error_curve",
    "feature_curve",
    "feature_curves",
    "importances",
    "margins",
    "regression_by_round",
    "residuals",
    "roc_curve",
]
