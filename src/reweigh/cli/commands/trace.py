"""`reweigh trace`."""

from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from reweigh.cli.dataset.training_set import TrainingSet, read_training_set
from reweigh.cli.fit_options import ColumnChoice
from reweigh.cli.messages import InputError, counted
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.terminal import cell_text, explain_compiling, show, show_table, stop_at_once

if TYPE_CHECKING:
    from reweigh.cli.commands.trace_rounds import Draw, Stump, TracedRound

_MOST_ROWS, _MOST_COLUMNS = 200, 30
_IMPURITIES = {"gini": "Gini", "entropy": "entropy", "error": "error"}


def run(
    path: str,
    reading: ReadOptions,
    choice: ColumnChoice,
    *,
    rounds: int,
    criterion: str,
    seed: int | None,
) -> None:
    """Print every step of boosting stumps on a small table; with a `seed`, by resampling."""
    with stop_at_once():
        data = read_training_set(path, reading, choice, "classification")
        if data.X.height > _MOST_ROWS or data.X.width > _MOST_COLUMNS:
            raise InputError(
                f"{data.source}: too large to follow by hand; trace takes up to {_MOST_ROWS} rows "
                f"and {_MOST_COLUMNS} features, so shorten the file or choose --columns"
            )
        from reweigh.cli.commands.trace_rounds import trace

        random = None if seed is None else np.random.RandomState(seed)
        _show_rows("The table", data, np.arange(len(data.y)))
        with explain_compiling():
            played = islice(trace(data.X, data.y, criterion, random), rounds)
            for number, each in enumerate(played, 1):
                show(f"=== Round {number} ===")
                if each.draw:
                    _show_draw(data, each.draw, each.before)
                _show_stumps(data, each, _IMPURITIES[criterion])
                _show_update(data, each)


def _show_rows(title: str, data: TrainingSet, rows: np.ndarray) -> None:
    show(title)
    show_table(
        ["row", *data.X.columns, str(data.notes.target)],
        ([row + 1, *map(cell_text, data.X.row(row)), data.y[row]] for row in rows.tolist()),
    )


def _show_draw(data: TrainingSet, draw: "Draw", weight: np.ndarray) -> None:
    show()
    show("Each row has a range as wide as its weight, and each random number picks a row.")
    ends = weight.cumsum()
    show_table(
        ["row", "weight", "range"],
        (
            [row + 1, _share(own), f"{abs(end - own):.4f} to {end:.4f}"]
            for row, (own, end) in enumerate(zip(weight, ends, strict=True))
        ),
    )
    picks = zip(draw.numbers, draw.rows, strict=True)
    show("The draws")
    show_table(["number", "picks row"], ([f"{number:.4f}", row + 1] for number, row in picks))
    _show_rows("The new table", data, draw.rows)
    show("The stump grows on the new table, whose rows weigh the same.")
    show("Its error is measured on the first table, with the weights above.")


def _show_stumps(data: TrainingSet, played: "TracedRound", impurity: str) -> None:
    def split(stump: "Stump") -> str:
        return stump.sides[0][0] if len(stump.sides) > 1 else "none"

    show_table(
        ["column", "best split", impurity],
        (
            [name, split(stump), f"{stump.impurity:.4f}"]
            for name, stump in zip(data.X.columns, played.by_column, strict=True)
        ),
    )
    show("The stump:")
    for condition, vote in played.stump.sides:
        show(f"  {condition}: {vote}")


def _show_update(data: TrainingSet, played: "TracedRound") -> None:
    error, alpha, wrong = played.error, played.alpha, played.stump.votes != data.y
    show(f"error = the weight of the {counted(int(wrong.sum()), 'wrong row')} = {_share(error)}")
    if not error:
        show("The stump is perfect, so it decides alone and boosting stops.")
        return
    if not alpha:
        then = "the next round draws again" if played.draw else "boosting stops"
        show(f"The stump is no better than chance, so it has no say and {then}.")
        show()
        return
    rivals = len(np.unique(data.y)) - 1
    more = f" * {rivals}" if rivals > 1 else ""
    show(f"alpha = 1/2 * ln((1 - error) / error{more}) = {alpha:.4f}")
    show(f"Wrong rows are multiplied by exp(alpha) = {np.exp(alpha):.4f},")
    show(f"right rows by exp(-alpha) = {np.exp(-alpha):.4f},")
    show(f"and then all are divided by their sum, {played.scaled.sum():.4f}.")
    show_table(
        ["row", "true", "stump", "", "weight before", "multiplied", "weight after"],
        zip(
            range(1, len(wrong) + 1),
            data.y,
            played.stump.votes,
            np.where(wrong, "wrong", ""),
            map(_share, played.before),
            map("{:.4f}".format, played.scaled),
            map(_share, played.scaled / played.scaled.sum()),
            strict=True,
        ),
    )
    show(f"Voting by alpha, the stumps so far get {played.n_right} of {len(wrong)} rows right.")
    show()


def _share(value: float) -> str:
    """Write a weight with its fraction, where that is a simple one."""
    fraction = Fraction(value).limit_denominator(1000)
    simple = fraction.denominator > 1 and abs(fraction - value) < 1e-12
    return f"{value:.4f} ({fraction})" if simple else f"{value:.4f}"
