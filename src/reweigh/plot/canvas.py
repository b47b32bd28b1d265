"""What all the pictures share: their axes, their colours, and keeping the user's text as text."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
STEPS = [1, 2, 5, 10]  # between ticks


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Give the caller's Axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    return ax


def panels(ax: Any, n: int, noun: str, size: tuple[float, float], per_row: int) -> np.ndarray:
    """Give the caller's Axes for `n` things, or a new figure's, each of some size."""
    if ax is None:
        from matplotlib import pyplot

        across, down = min(n, per_row), -(-n // per_row)
        figure = pyplot.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
        ax = [figure.add_subplot(down, across, at + 1) for at in range(n)]
    if (grid := np.ravel(ax)).size < n:
        raise ValueError(f"ax has {grid.size} Axes, which is too few for {n} {noun}.")
    return grid


def drawable(values: np.ndarray) -> tuple[float, str]:
    """Give a unit in which Matplotlib can lay out these numbers, and a note of it for the axis."""
    largest = np.abs(values).max()
    if largest == 0 or 1e-200 < largest < 1e200:
        return 1.0, ""
    return (1e300, " (in units of 1e300)") if largest > 1 else (1e-300, " (in units of 1e-300)")


def literal(text: object, longest: int = 28) -> str:
    """Make a name or a label fit on one line, and keep Matplotlib from reading it as a formula."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(shown) > longest:  # long names often differ only at the end
        shown = f"{shown[: longest // 2]}…{shown[-((longest - 1) // 2) :]}"
    return shown.replace("$", r"\$")


def literals(texts: Sequence[object], longest: int = 28) -> list[str]:
    """Apply `literal` to several names, and keep them distinct."""
    whole = list(map(str, texts))
    shown = [literal(text, longest) for text in whole]
    shared = list(takewhile(lambda letters: len(set(letters)) == 1, zip(*whole, strict=False)))
    if len(set(shown)) < len(set(whole)) and len(shared) > 1:
        shown = [literal(f"…{text[len(shared) :]}", longest) for text in whole]
    if len(set(shown)) < len(set(whole)):
        shown = [f"{at}. {text}" for at, text in enumerate(shown, 1)]
    return shown


def class_colours(n_classes: int) -> list[Any]:
    """Give each class a colour of its own."""
    if n_classes <= 10:
        return [f"C{k}" for k in range(n_classes)]
    return list(colormaps["turbo"](np.linspace(0, 1, n_classes)))


def class_legend(ax: Axes, handles: Sequence[Any], classes: Sequence[object]) -> None:
    """Name the classes: inside the axes if they are few, and beside them unless they are many."""
    names = literals(classes, 16)
    if len(names) <= 5:
        ax.legend(handles, names, fontsize="small")
    elif len(names) <= 30:
        place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        style: dict[str, Any] = {"handlelength": 1, "columnspacing": 0.8, "labelspacing": 0.2}
        ax.legend(handles, names, ncols=-(-len(names) // 15), fontsize="x-small", **place, **style)
