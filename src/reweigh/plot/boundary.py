"""The classes' regions in a plane of two columns, with each row as large as its weight."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy.sparse import issparse

from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.model.outputs import winners
from reweigh.plot.canvas import axes, class_colours, class_legend, drawable, literal

_PIXELS = 400  # along each side
_MEAN_AREA, _LARGEST_AREA = 24, 600  # square points


def decision_boundary(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by predicted class, and draw each row with an area by its boosting weight.

    Parameters
    ----------
    model : classifier fitted to two columns of numbers
    X, y, sample_weight
        As given to `fit`.
    ax : Axes, optional
    """
    fitted = fitted_model(model)
    schema = model.schema_
    if fitted.model.task != "classification" or schema.n_columns != 2 or schema.special:
        raise ValueError("decision_boundary needs a classifier fitted to two columns of numbers.")
    given = encode_rows(model, X)
    rows = np.asarray(given.toarray() if issparse(given) else given, float)
    truth = fitted.target(y, len(rows)).values
    even = np.full(len(rows), 1 / len(rows))  # for RobustBoost, whose weights are not kept
    weight = even if fitted.model.traits.has_goal else model.row_weights(X, y, sample_weight)
    if not (placed := np.isfinite(rows).all(axis=1)).any():
        raise ValueError("decision_boundary needs a row without a missing value.")
    rows, truth, weight = rows[placed], truth[placed], weight[placed]

    units, notes = zip(*map(drawable, rows.T), strict=True)
    rows = rows / units
    margin = [np.ptp(column) / 20 or abs(column[0]) / 2 or 1 for column in rows.T]
    low, high = rows.min(axis=0) - margin, rows.max(axis=0) + margin
    centres = low + (high - low) * ((np.arange(_PIXELS)[:, None] + 0.5) / _PIXELS)
    with np.errstate(over="ignore"):  # the margin may overflow to infinity
        grid = np.stack(np.meshgrid(*centres.T), axis=2).reshape(-1, 2) * units
    if (frame := nw.from_native(given, pass_through=True)) is not given:  # as the learners had
        grid = nw.from_numpy(grid, frame.columns, backend=frame.implementation).to_native()
    scores = fitted.scores(grid, model.n_jobs)
    colours = to_rgba_array(class_colours(model.n_classes_))
    regions = colours[
        winners(scores - fitted.model.cutoff, model.n_classes_).reshape(_PIXELS, _PIXELS)
    ]

    ax, extent = axes(ax), (low[0], high[0], low[1], high[1])
    ax.imshow(
        regions, extent=extent, origin="lower", aspect="auto", alpha=0.2, interpolation="none"
    )
    area = weight * min(_MEAN_AREA / weight.mean(), _LARGEST_AREA / weight.max())
    order = np.argsort(-area, kind="stable")  # so that large rows hide no small ones
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3, "alpha": 0.85}
    across, up = rows[order].T
    ax.scatter(across, up, np.maximum(area[order], 3), colours[truth[order]], **style)
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    class_legend(ax, dots, model.classes_)
    ax.set(
        xlabel=literal(schema.name(0), 40) + notes[0], ylabel=literal(schema.name(1), 40) + notes[1]
    )
    return ax
