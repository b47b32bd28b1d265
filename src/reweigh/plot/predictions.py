"""Pictures of what a model of one or two columns predicts everywhere, and at chosen rounds."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy.sparse import issparse

from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.model.outputs import labels
from reweigh.plot.canvas import axes, class_colours, class_legend, drawable, literal, panels

_PIXELS = 400  # along each side
_MEAN_AREA, _LARGEST_AREA = 24, 600  # square points
_REGIONS = {"origin": "lower", "aspect": "auto", "interpolation": "none", "alpha": 0.2}
_DOTS = {"edgecolors": "white", "linewidths": 0.3, "alpha": 0.85}


def decision_boundary(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by predicted class, and draw each row with an area by its boosting weight.

    `model` is a classifier that was fitted to this `X`, of two columns of numbers.
    """
    space = _Space(model, X, y, "classification")
    space.draw_boundaries([model], [ax := axes(ax)], sample_weight)
    return ax


def boundary_by_round(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, rounds: Any = None, ax: Any = None
) -> np.ndarray:
    """Draw `decision_boundary` after each of some `rounds`, and return an array of Axes.

    The areas are on one scale. `ax` has Axes for each round. `rounds` by default run from the
    first to the last: four, or as many as there are Axes.
    """
    space = _Space(model, X, y, "classification")
    stages, grid = _stages(model, rounds, ax, "{:.0%} right", X, y, sample_weight)
    space.draw_boundaries(stages, grid, sample_weight)
    return grid


def regression_by_round(
    model: Any, X: Any, y: Any, *, rounds: Any = None, ax: Any = None
) -> np.ndarray:
    """Draw a regressor of one column over its rows, at `rounds` as `boundary_by_round` does."""
    space = _Space(model, X, y, "regression")
    stages, grid = _stages(model, rounds, ax, "R² {:.2f}", X, y)
    for stage, each in zip(stages, grid, strict=False):
        each.scatter(space.rows, space.truth, 10, "0.6", alpha=0.6, linewidths=0)
        each.step(space.centres, space.scores(stage), "C1", where="mid")
        each.set(xlabel=space.names[0], ylabel=literal(getattr(y, "name", None) or "y"))
    return grid


def _stages(model: Any, rounds: Any, ax: Any, score: str, *rows: Any) -> tuple[list, np.ndarray]:
    """Give the model after each of some rounds, and Axes whose titles score it on the rows."""
    if rounds is None:
        spread = np.geomspace(model.best_iteration_, 1, 4 if ax is None else np.size(ax))
        rounds = np.unique(spread.round().astype(int))
    if not (stages := [*map(model.truncated, np.ravel(rounds))]):
        raise ValueError("rounds is empty, so there is nothing to draw.")
    grid = panels(ax, len(stages), "rounds", (3.0, 2.9), per_row=4)
    for stage, each in zip(stages, grid, strict=False):
        title = f"{len(stage)} round{'s' * (len(stage) > 1)}: {score.format(stage.score(*rows))}"
        each.set_title(title, fontsize="medium")
    return stages, grid


class _Space:
    """The rows that have no missing value, and a grid around them, in units that can be drawn."""

    def __init__(self, model: Any, X: Any, y: Any, task: str) -> None:
        fitted, schema, n_columns = fitted_model(model), model.schema_, 1 + (task != "regression")
        if fitted.model.task != task or schema.n_columns != n_columns or schema.special:
            needed = "regressor fitted to one column", "classifier fitted to two columns"
            raise ValueError(f"This picture needs a {needed[n_columns - 1]} of numbers.")
        self._given, given = (X, y), encode_rows(model, X)
        rows = np.asarray(given.toarray() if issparse(given) else given, float)
        self._placed = placed = np.isfinite(rows).all(axis=1)
        if not placed.any():
            raise ValueError("This picture needs a row without a missing value.")
        units, notes = zip(*map(drawable, rows[placed].T), strict=True)
        self.truth, self.rows = fitted.target(y, len(rows)).values[placed], rows[placed] / units
        self.names = [literal(schema.name(at), 40) + note for at, note in enumerate(notes)]
        margin = [np.ptp(column) / 20 or abs(column[0]) / 2 or 1 for column in self.rows.T]
        low, high = self.rows.min(axis=0) - margin, self.rows.max(axis=0) + margin
        self._extent = tuple(np.column_stack([low, high]).flat)
        self.centres = low + (high - low) * ((np.arange(_PIXELS)[:, None] + 0.5) / _PIXELS)
        with np.errstate(over="ignore"):  # the margin may overflow to infinity
            grid = np.stack(np.meshgrid(*self.centres.T), axis=-1).reshape(-1, n_columns) * units
        if (frame := nw.from_native(given, pass_through=True)) is not given:  # learners need frames
            grid = nw.from_numpy(grid, frame.columns, backend=frame.implementation).to_native()
        self._grid = grid

    def scores(self, model: Any) -> np.ndarray:
        return fitted_model(model).scores(self._grid, model.n_jobs)

    def draw_boundaries(self, models: Sequence[Any], grid: Any, sample_weight: Any) -> None:
        weights = np.ones((len(models), len(self.rows)))  # for RobustBoost, which keeps none
        if not fitted_model(models[0]).model.traits.has_goal:
            weights[:] = [m.row_weights(*self._given, sample_weight)[self._placed] for m in models]
        areas = weights * min(_MEAN_AREA / weights.mean(), _LARGEST_AREA / weights.max())
        colours = to_rgba_array(class_colours(models[0].n_classes_))
        for model, area, ax in zip(models, areas, grid, strict=False):
            picked = labels(fitted_model(model).model, self.scores(model), np.arange(len(colours)))
            ax.imshow(colours[picked.reshape(_PIXELS, -1)], extent=self._extent, **_REGIONS)
            order = np.argsort(-area, kind="stable")  # so that large rows hide no small ones
            across, up = self.rows[order].T
            ax.scatter(across, up, area[order].clip(3), colours[self.truth[order]], **_DOTS)
            ax.set(xlabel=self.names[0], ylabel=self.names[1])
        dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        class_legend(grid[len(models) - 1], dots, models[0].classes_)
